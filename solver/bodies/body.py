"""`Body`: the base class of all shapes, with their kinematics and their demands on the solver.

A *pose* is the position (x, y) of a body's pivot and its pitch angle in radians. Points in the
plane are complex numbers x + iy, unless they are described as rows.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pydantic
import shapely

from solver.bodies.geometry import (
    MAX_COORDINATE,
    build_solid_polygon,
    measure_breadth,
    measure_extents,
    to_complex,
    to_polygon,
)
from solver.bodies.motions import AnyMotion, Motion, Spring
from solver.common.registry import Registry
from solver.common.settings import Settings, normalize_keys
from solver.errors import InputError

REYNOLDS_LIMITS = (5, 2000)  # based on the size of the largest rigid body
SPRING_TRAVEL = 1.0  # in body sizes, either way: assumed for a spring, whose amplitude is unknown
_MOTION_FIELDS = "surge", "heave", "pitch", "pivot", "spring"

SHAPES: Registry[type[Body]] = Registry("shape")
shape = SHAPES.add


class MotionEnvelope(NamedTuple):
    """Bounds on a body's motion over a run, known before the run starts."""

    region: shapely.Geometry  # that the body sweeps
    breadth: float  # the largest in any pose
    wall_speed: float  # of its fastest point, relative to the grid
    relative_speed: float  # the same, relative to the free stream
    lateral_speed: float  # the same, along y
    period: float  # of a sinusoid with the same ratio of rms speed to rms acceleration


class LocalRefinement(NamedTuple):
    """A body's request for finer mesh levels than its wake needs, in cells per unit length."""

    body_resolution: float
    wake_resolution: float


class Body(Settings):
    """A solid body. A new shape is a subclass that defines `corners`, decorated with `shape`.

    Parameters
    ----------
    centre
        Position of the origin of `corners`, at rest.
    angle
        Rotation about the centre at rest, in degrees anticlockwise.
    surge, heave
        Prescribed displacement toward +x and toward +y: a dict of a motion's settings, a table, or
        a function of time.
    pitch
        Prescribed rotation about the pivot, in degrees anticlockwise. It adds to `angle`.
    pivot
        Offset of the pivot from the centre, before `angle` is applied.
    spring
        An elastic mounting, which leaves the heave free.
    """

    # Whether the body's trajectory is a result of the flow, so that no final state is approached.
    is_self_propelled: ClassVar[bool] = False
    # Estimated cells around the body and in its wake, per squared bounding diameter in cells.
    mesh_area_factor: ClassVar[float] = 20

    centre: tuple[float, float] = (0.0, 0.0)
    angle: float = 0.0
    surge: AnyMotion = None
    heave: AnyMotion = None
    pitch: AnyMotion = None
    pivot: tuple[float, float] = (0.0, 0.0)
    spring: Spring | None = None

    def corners(self) -> np.ndarray:
        """Return the outline as rows of (x, y), relative to the centre and before rotation."""
        raise NotImplementedError

    def surface_velocity(self, points: np.ndarray) -> np.ndarray:
        """Return the velocity with which the wall slides along itself at `points`, shape (n, 2)."""
        return np.zeros_like(points)

    # Geometry at rest

    @cached_property
    def polygon(self) -> shapely.Polygon:
        """The outline at rest, in the domain's coordinates."""
        return build_solid_polygon(self._to_domain_coordinates(self.corners()))

    @cached_property
    def pivot_point(self) -> np.ndarray:
        """The pivot's (x, y) at rest."""
        return self._to_domain_coordinates(np.array(self.pivot))

    def _to_domain_coordinates(self, points: np.ndarray) -> np.ndarray:
        cos, sin = np.cos(np.radians(self.angle)), np.sin(np.radians(self.angle))
        return points @ np.array([[cos, sin], [-sin, cos]]) + self.centre

    @cached_property
    def outline_points(self) -> np.ndarray:
        """The vertices of `polygon`, with the first repeated at the end."""
        return to_complex(np.array(self.polygon.exterior.coords))

    @cached_property
    def hull_points(self) -> np.ndarray:
        """The vertices of a simplified convex hull."""
        hull = self.polygon.convex_hull.simplify(1e-3 * self.bounding_diameter)
        return to_complex(np.array(hull.exterior.coords))

    @cached_property
    def bounding_diameter(self) -> float:
        """The diameter of the smallest enclosing circle."""
        return 2 * shapely.minimum_bounding_radius(self.polygon)

    @cached_property
    def bounding_centre(self) -> complex:
        """The centre of the smallest enclosing circle."""
        return complex(*shapely.minimum_bounding_circle(self.polygon).centroid.coords[0])

    @property
    def size(self) -> float:
        """The larger of the extents along and across the stream."""
        return max(measure_extents(self.polygon))

    @property
    def breadth(self) -> float:
        """The length scale of the shed vortices: the width, or half the length if larger."""
        return measure_breadth(self.polygon)

    @property
    def is_foil(self) -> bool:
        """Whether the body is under about 25 % thick, and within about 25° of the stream."""
        length, width = measure_extents(self.polygon)
        return length > 2 * width and self.polygon.area < 0.2 * length**2

    # Kinematics

    @property
    def motions(self) -> dict[int, Motion]:
        """The prescribed motions, by their index in a pose."""
        motions = enumerate((self.surge, self.heave, self.pitch))
        return {index: motion for index, motion in motions if motion}

    @property
    def moves(self) -> bool:
        return bool(self.motions or self.spring)

    def compute_kinematics(self, t: np.ndarray) -> np.ndarray:
        """Return the prescribed pose and its rate of change, with shape (2, 3, len(t))."""
        kinematics = np.zeros((2, 3, len(t)))
        for index, motion in self.motions.items():
            kinematics[:, index] = motion.evaluate_with_rate(t)
        kinematics[0, :2] += self.pivot_point[:, None]
        kinematics[:, 2] *= np.pi / 180
        return kinematics

    def transform_points(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Move n `points` of the body at rest to `pose`.

        A pose of shape (3,) gives shape (n,), and poses of shape (3, m) give shape (m, n).
        """
        x, y, pitch = pose[..., None]
        return x + 1j * y + np.exp(1j * pitch) * (points - complex(*self.pivot_point))

    def get_polygon(self, pose: np.ndarray) -> shapely.Polygon:
        return to_polygon(self.transform_points(self.outline_points, pose))

    def get_bounds(self, pose: np.ndarray) -> tuple[float, float, float, float]:
        """Return (left, bottom, right, top) in `pose`."""
        points = self.transform_points(self.outline_points, pose)
        return points.real.min(), points.imag.min(), points.real.max(), points.imag.max()

    def compute_envelope(self, times: np.ndarray, stream: float) -> MotionEnvelope:
        """Return bounds on the motion, sampled at `times`, in a free stream of speed `stream`."""
        if not self.moves:
            return MotionEnvelope(self.polygon, self.breadth, 0.0, stream, 0.0, math.inf)
        pose, rates = self.compute_kinematics(times)
        if not np.abs([pose, rates]).max() < MAX_COORDINATE:
            raise InputError(
                f"a body's displacement or speed exceeds {MAX_COORDINATE:g}; check its motion"
            )
        points = self.transform_points(self.hull_points, pose)
        offsets = points - (pose[0] + 1j * pose[1])[:, None]
        velocity = (rates[0] + 1j * rates[1])[:, None] + 1j * rates[2][:, None] * offsets
        travel = SPRING_TRAVEL * self.size if self.spring else 0.0
        x, y = points.real, points.imag
        region = shapely.box(x.min(), y.min() - travel, x.max(), y.max() + travel)
        largest_extents = shapely.box(0, 0, np.ptp(x, axis=1).max(), np.ptp(y, axis=1).max())
        periods = [1 / self.spring.frequency] if self.spring and self.spring.frequency else []
        for rate in rates[list(self.motions)]:
            if acceleration := np.linalg.norm(np.gradient(rate, times)):
                periods.append(2 * np.pi * np.linalg.norm(rate) / acceleration)
        speeds = [abs(values).max() for values in (velocity, velocity + stream, velocity.imag)]
        scales = (float(f"{scale:.3g}") for scale in (*speeds, min(periods, default=math.inf)))
        return MotionEnvelope(region, measure_breadth(largest_extents), *scales)

    # Demands on the solver

    @property
    def is_aperiodic(self) -> bool:
        """Whether the body's motion never repeats."""
        return any(not motion.cycle_time for motion in self.motions.values())

    @property
    def default_run_time(self) -> float | None:
        """The duration of a run without `run_time`, if the body determines it."""
        return None

    def get_local_refinement(self, re: float, stream: float) -> LocalRefinement | None:
        """Return the body's request for levels of its own, or None to share its wake's finest."""
        return None

    def check_reynolds_number(self, re: float) -> None:
        """Raise `InputError` if the body's own Reynolds number is outside the solver's range."""
        size, (low, high) = self.size, REYNOLDS_LIMITS
        if not low <= round(re * size, 6) <= high:
            on_body = "" if size == 1 else f", which is {re * size:g} on a body of size {size:g},"
            raise InputError(
                f"Re {re:g}{on_body} is outside the solver's range; "
                f"choose Re from {low / size:.4g} to {high / size:.4g}"
            )

    # Serialisation and validation

    @classmethod
    def get_shape_name(cls) -> str:
        """Return the name in `SHAPES`, or else the qualified class name; never a base class's."""
        names = [name for name, registered in SHAPES.items() if registered is cls]
        return names[0] if names else f"{cls.__module__}.{cls.__qualname__}"

    @pydantic.model_serializer(mode="wrap")
    def _serialize_with_shape(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = Body.model_fields
        unused = {key for key in _MOTION_FIELDS if getattr(self, key) == fields[key].default}
        values = {key: value for key, value in dump(self).items() if key not in unused}
        return values | {"shape": self.get_shape_name()}

    @pydantic.model_validator(mode="after")
    def _check_heave(self) -> Body:
        if self.spring and self.heave:
            raise InputError("a spring leaves the heave free; omit either spring or heave")
        return self

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_shape_key(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("shape") == cls.get_shape_name():
            return {key: value for key, value in values.items() if key != "shape"}
        return values


def compute_frontal_width(bodies: Sequence[Body], times: np.ndarray) -> float:
    """Return the largest length of the y axis that the bodies cover together at any of `times`."""
    ranges = np.empty((2, len(bodies), len(times)))  # lowest and highest y
    for index, body in enumerate(bodies):
        if body.motions:
            y = body.transform_points(body.hull_points, body.compute_kinematics(times)[0]).imag
            ranges[:, index] = y.min(axis=1), y.max(axis=1)
        else:
            ranges[:, index].T[:] = body.polygon.bounds[1::2]
    # Sorting the ends separately does not change the union of the intervals.
    bottoms, tops = np.sort(ranges, axis=1)
    overlaps = np.maximum(tops[:-1] - bottoms[1:], 0)
    return float(((tops - bottoms).sum(axis=0) - overlaps.sum(axis=0)).max())


def _parse_body(value: Any) -> Any:
    """Construct the registered shape that a dict of settings names."""
    if not isinstance(value, dict):
        return value
    settings = normalize_keys(value)
    name = settings.pop("shape", "outline" if "points" in settings else "circle")
    return SHAPES[str(name)](**settings)


AnyBody = Annotated[pydantic.SerializeAsAny[Body], pydantic.BeforeValidator(_parse_body)]
