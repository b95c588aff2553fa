"""`Flow`: a velocity field in space and time, with its obstacles, geometry and units."""

import dataclasses
import datetime
import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from solver.common.dates import parse_date
from solver.common.files import get_base_name, lock_output, make_overwrite_error
from solver.common.provenance import Provenance
from solver.common.quantities import convert_quantity, has_unit
from solver.common.storage import check_reusable
from solver.errors import InputError
from wakes import storage
from wakes.fields import ScalarSplines, TiledScalars, TiledSplines, VectorSplines
from wakes.geometry import Geometry, GlobalGeometry, PlaneGeometry, RegionalGeometry
from wakes.kinds import FlowKind
from wakes.projection import GlobeSplines, Limits, Projection, UnwrappedMercator
from wakes.sampler import ScalarField, VelocityField, sample_derivatives
from wakes.street import Street, StreetPressure

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

    from wakes.plotting import Quantity

CLEARANCE_CAP = 0.5  # the signed distance is exact up to this value, for bodies of size 1
_SAVE_TOLERANCE = 1e-6  # relative; a stored flow that agrees this well differs only by rounding


class Units(NamedTuple):
    """Unit labels for messages and figures. Each is empty if the flow does not state it."""

    length: str = ""
    time: str = ""
    speed: str = ""
    rate: str = ""
    pressure: str = ""


UNITS = {
    "": Units(),
    "D": Units("D", "D / U", "U", "U / D", "ρ U²"),
    "SI": Units("m", "s", "m/s", "1/s"),
    "pixel": Units("px", "s", "px/s", "1/s"),
    "pixel-frame": Units("px", "frames", "px/frame", "1/frame"),
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Flow:
    """A two-dimensional velocity field in space and time, with the obstacles in it.

    Create one with `wakes.load`, `wakes.from_arrays` or `wakes.from_files`. A flow is steady,
    periodic in time, or a record of 0 ≤ t ≤ `duration`. On the globe, x and y are longitude and
    latitude in degrees, and everything else is in SI units.

    The sampling methods broadcast x, y and t, where t may be anything that `time_of` accepts. They
    raise `InputError` for a point outside the bounds or the record.

    Attributes
    ----------
    name
        The argument for which `wakes.load` returns this flow; empty if it was never saved.
    field
        The velocity field, which compiled code reads through `wakes.sampler`.
    period, duration
        The period of a periodic flow, and the length of a record; otherwise None.
    bounds
        The domain: x min, x max, y min, y max.
    obstacles
        The signed distance to the nearest obstacle, in projected coordinates.
    settings, code
        The flow's inputs and the hashes of the code that made it, as in a `Provenance`.
    unit_system
        The key of `UNITS` that the flow's source states.
    epoch
        The date of t = 0 in UTC, if the flow has dates.
    pressure_field
        The stored pressure, if there is one.
    results, tables
        Statistics of a computed or imported flow; see docs/reference/files.md.
    kind
        How the velocities were obtained.
    """

    name: str
    field: VelocityField
    period: float | None = None
    duration: float | None = None
    bounds: Limits = (-math.inf, math.inf, -math.inf, math.inf)
    obstacles: ScalarSplines = dataclasses.field(default=ScalarSplines(CLEARANCE_CAP))
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    code: dict[str, Any] = dataclasses.field(default_factory=dict)
    unit_system: str = ""
    epoch: datetime.datetime | None = None
    pressure_field: ScalarSplines | None = None
    results: dict[str, Any] = dataclasses.field(default_factory=dict)
    tables: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    kind: FlowKind = FlowKind.IMPORTED

    def __repr__(self) -> str:
        parts = [f"{self.kind}, perturbed" if self.is_perturbed else str(self.kind)]
        if self.name:
            parts.insert(0, repr(get_base_name(self.name)))
        for name, low, high in zip(
            self.geometry.coordinate_names, self.bounds[::2], self.bounds[1::2], strict=True
        ):
            if math.isfinite(low):
                parts.append(f"{name} {low:.5g} to {high:.5g}")
        if self.period is not None:
            parts.append(f"period {self.period:.4g}")
        elif self.duration is None:
            parts.append("steady")
        elif self.epoch is None:
            parts.append(f"t 0 to {self.duration:.5g}")
        else:
            parts.append(f"{self.date_of(0)} to {self.date_of(self.duration)}")
        return f"Flow({', '.join(parts)})"

    # Sampling

    def velocity(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return (u, v) with shape (2, ...), where ... is the broadcast shape of x, y and t."""
        return self._sample_field(self.field, x, y, t, (0, 0, 0))[0]

    def gradient(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return ((∂u/∂x, ∂u/∂y), (∂v/∂x, ∂v/∂y)) with shape (2, 2, ...)."""
        return np.stack(self._sample_field(self.field, x, y, t, (1, 0, 0), (0, 1, 0)), axis=1)

    def vorticity(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return ∂v/∂x − ∂u/∂y."""
        d_dx, d_dy = self._sample_field(self.field, x, y, t, (1, 0, 0), (0, 1, 0))
        return d_dx[1] - d_dy[0]

    def derivatives(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> list[np.ndarray]:
        """Return four arrays shaped like `velocity`: (u, v) and its derivatives in x, y and t."""
        return self._sample_field(self.field, x, y, t, (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1))

    def pressure(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return (p − p∞) / (ρ U²), or raise `InputError` unless `has_pressure`."""
        return self._sample_field(self.sampled_pressure, x, y, t, (0, 0, 0))[0][0]

    def clearance(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return the signed distance to the nearest obstacle: negative inside, capped far away."""
        projected_distance = self._sample_field(self.obstacles, x, y, t, (0, 0, 0))[0][0]
        return projected_distance / self.projection.get_scale(self.projection.project(x, y)[1])

    def _sample_field(
        self,
        field: VelocityField | ScalarField,
        x: ArrayLike,
        y: ArrayLike,
        t: ArrayLike,
        *orders: tuple[int, int, int],
    ) -> list[np.ndarray]:
        """Return an array (components, ...) for each order of derivative (nx, ny, nt).

        Positions are in user coordinates. On the globe, spatial derivatives are per metre.
        """
        projection = self.projection
        axes = [
            np.asarray(axis, float) for axis in (projection.wrap_x(x), y, self.convert_times(t))
        ]
        t_range = (-math.inf, math.inf) if self.duration is None else (0.0, self.duration)
        for label, axis, (low, high) in zip(
            "xyt", axes, (self.geometry.x_range, self.bounds[2:], t_range), strict=True
        ):
            for value in (axis.min(), axis.max()) if axis.size else ():
                tolerance = 1e-10 * max(abs(low), abs(high))
                if not (math.isfinite(value) and low - tolerance <= value <= high + tolerance):
                    raise InputError(
                        f"{label} = {value:g} is outside this flow; keep it in [{low:g}, {high:g}]"
                    )
        points = np.empty((3, *np.broadcast(*axes).shape))
        points[0], points[1], points[2] = *projection.project(*axes[:2]), axes[2]
        values = np.empty((len(orders), np.size(field.constant), points[0].size))
        for order, out in zip(orders, values, strict=True):
            sample_derivatives(field, points.reshape(3, -1), *order, out)
            projection.rescale_derivatives(out, points[1].ravel(), sum(order[:2]))
        return list(values.reshape(*values.shape[:2], *points.shape[1:]))

    # Contents

    @property
    def splines(self) -> VectorSplines | None:
        """The gridded velocity, in user coordinates; None for the street and the uniform stream."""
        field = getattr(self.field, "splines", self.field)
        return field if isinstance(field, VectorSplines) and len(field.layers) else None

    @property
    def has_pressure(self) -> bool:
        """Whether `pressure` is available."""
        return self.pressure_field is not None or isinstance(self.field, Street)

    @property
    def sampled_pressure(self) -> ScalarField:
        """The field from which kernels read the pressure."""
        if isinstance(self.field, Street):
            return StreetPressure(self.field)
        if self.pressure_field is None:
            reason = self.kind.missing_pressure_reason
            if self.is_perturbed:
                reason = "its random eddies obey no equation of motion; use the unperturbed flow"
            raise InputError(f"this flow has no pressure: {reason}")
        if isinstance(self.field, TiledSplines):
            return TiledScalars(self.pressure_field, self.field.tile, self.field.repeats)
        return self.pressure_field

    @property
    def obstacles_move(self) -> bool:
        """Whether `clearance` depends on t."""
        return self.obstacles.frames > 0

    @property
    def has_coastline(self) -> bool:
        """Whether there is land, whose edge is known only to half a cell."""
        return self.on_globe and len(self.obstacles.layers) > 0

    @property
    def is_perturbed(self) -> bool:
        """Whether `wakes.perturbed` has added random eddies."""
        return "errors" in self.settings

    @property
    def units(self) -> Units:
        """The labels of the units of length, time, speed, rate and pressure."""
        return UNITS["D" if self.kind.is_nondimensional else self.unit_system]

    def get_mesh_patches(self, t: float) -> np.ndarray:
        """Return the solver's mesh patches at `t`, coarsest first.

        The shape is (patches, 5), with the columns level, x min, x max, y min and y max.
        """
        mesh = self.tables.get("mesh", np.empty((0, 6)))
        regrid_time = mesh[mesh[:, 0] <= t, 0].max(initial=-math.inf)
        return mesh[mesh[:, 0] == regrid_time, 1:]

    # Space

    @functools.cached_property
    def geometry(self) -> Geometry:
        """The plane or globe that the flow lies on, with its operations on coordinates."""
        if not isinstance(self.field, GlobeSplines):
            return PlaneGeometry(self.bounds)
        splines, projection = self.field
        if splines.wraps:
            return GlobalGeometry(self.bounds, UnwrappedMercator(*projection))
        return RegionalGeometry(self.bounds, projection, 1 / splines.layers[0]["per_dx"])

    @property
    def projection(self) -> Projection:
        """The map from user coordinates to the projected coordinates that kernels use."""
        return self.geometry.projection

    @property
    def on_globe(self) -> bool:
        """Whether x and y are longitude and latitude."""
        return self.geometry.on_globe

    @property
    def is_global(self) -> bool:
        """Whether the flow is periodic in longitude. Its `bounds` then span 360°."""
        return self.geometry.is_global

    @property
    def coordinate_unit(self) -> str:
        """The unit of x and y."""
        return "degrees" if self.on_globe else self.units.length

    @property
    def is_tiled(self) -> bool:
        """Whether the flow is a plane one that is periodic in space."""
        return isinstance(self.field, TiledSplines)

    @property
    def tile(self) -> Limits:
        """One spatial period of a tiled flow, or else `bounds`."""
        return self.field.tile if isinstance(self.field, TiledSplines) else self.bounds

    # Time

    @property
    def steady(self) -> bool:
        """Whether the flow is independent of t."""
        return self.period is None and self.duration is None

    @property
    def end(self) -> float:
        """The last time at which the flow is defined; infinite unless it is a record."""
        return math.inf if self.duration is None else self.duration

    def time_of(self, when: Any) -> float:
        """Return the flow's t for a number, a duration with its unit such as "3 h", or a date."""
        if (date := parse_date(when)) is None:
            if has_unit(when) and self.units.time != "s":
                raise InputError(
                    f"'{when}' has a unit, but this flow has no unit of time; give a number"
                )
            return float(convert_quantity(when, "s"))
        if self.epoch is None:
            if self.steady:
                return 0.0
            raise InputError(f"'{when}' is a date, but this flow has no dates; give its time t")
        t = (date - self.epoch).total_seconds()
        if self.duration is not None and not 0 <= t <= self.duration:
            raise InputError(
                f"{when} is outside this flow; "
                f"choose from {self.date_of(0)} to {self.date_of(self.end)}"
            )
        return t

    def convert_times(self, when: ArrayLike) -> np.ndarray:
        """Apply `time_of` to each element of an array."""
        if np.asarray(when).dtype.kind in "UMO":
            return np.reshape([self.time_of(each) for each in np.ravel(when)], np.shape(when))
        return np.asarray(when, float)

    def date_of(self, t: float) -> str | None:
        """Return the date at `t` in ISO 8601 form, to the second; None if the flow has no dates."""
        if self.epoch is None:
            return None
        date = self.epoch + datetime.timedelta(seconds=round(t))
        return date.isoformat(timespec="seconds") + "Z"

    def to_datetimes(self, t: ArrayLike) -> np.ndarray | None:
        """Return the dates at `t` as datetime64[us] in UTC; None if the flow has no dates.

        A time that is not finite gives NaT.
        """
        if self.epoch is None:
            return None
        microseconds = np.round(1e6 * np.asarray(t, float))
        offsets = np.where(np.isfinite(microseconds), microseconds, np.nan).astype("m8[us]")
        return np.datetime64(self.epoch, "us") + offsets

    def get_time_offset(self, other: Flow) -> float:
        """Return this flow's t minus `other`'s at the same date; 0 unless both have dates.

        Raises `InputError` if the two flows' coordinates have different units.
        """
        unit, other_unit = (
            flow.coordinate_unit.strip("D") or "no stated unit" for flow in (self, other)
        )
        if unit != other_unit:
            raise InputError(
                f"one flow's positions are in {other_unit}, the other's in {unit}; "
                "use flows with the same coordinates"
            )
        return (other.epoch - self.epoch).total_seconds() if self.epoch and other.epoch else 0.0

    # Output

    def to_xarray(
        self, x: ArrayLike | None = None, y: ArrayLike | None = None, t: ArrayLike = 0.0
    ) -> xarray.Dataset:
        """Sample the flow on a rectilinear grid, as a dataset with CF attributes.

        Parameters
        ----------
        x, y
            One-dimensional axes or scalars; by default, the nodes of the flow's coarsest grid.
        t
            Times or dates, as a one-dimensional array or a scalar.

        Returns
        -------
        xarray.Dataset
            `u`, `v`, `vorticity` and any `pressure`, which are NaN inside obstacles. The dimensions
            are (time, y, x), or (time, latitude, longitude) on the globe; a scalar argument gives a
            scalar coordinate. `time` holds dates if the flow has them.
        """
        from wakes.xarray_export import build_dataset  # xarray is slow to import

        return build_dataset(self, x, y, t)

    def plot(
        self,
        t: float | str = 0,
        ax: Axes | None = None,
        *,
        view: Limits | None = None,
        quantity: Quantity = "vorticity",
    ) -> Axes:
        """Plot the flow and its obstacles at one time, with a colour bar.

        Parameters
        ----------
        t
            A time or a date.
        ax
            The Matplotlib axes to draw on; by default, those of a new pyplot figure.
        view
            The rectangle to show: x min, x max, y min, y max. By default it is the whole flow.
        quantity
            "vorticity" or "pressure". On the globe the current's speed and direction are shown.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from wakes.plotting import plot_flow  # Matplotlib is slow to import

        return plot_flow(self, self.time_of(t), ax, view, quantity)

    def save(self, path: str | Path, force: bool = False) -> Flow:
        """Write a wake file, which `wakes.load` and every command accept as a flow.

        Parameters
        ----------
        path
            The HDF5 file. It is left as it is if it holds this flow already.
        force
            Whether to replace a file that holds anything else.

        Returns
        -------
        Flow
            The same flow, with the file's absolute path as its `name`.
        """
        path = Path(path)
        with lock_output(path):
            if not force and (stored := self._load_if_equal(path)):
                return stored
            if check_reusable(path, Provenance("wake", self.settings, self.code), force):
                raise make_overwrite_error(path, "holds other velocities or obstacles")
            storage.write_flow(self, path, force=force)
        return dataclasses.replace(self, name=str(path.resolve()))

    def _load_if_equal(self, path: Path) -> Flow | None:
        """Return the flow in `path` if it equals this one to within rounding."""
        try:
            stored = Flow(**storage.read_flow_fields(path))
        except InputError:
            return None
        values, stored_values = (
            [
                *(flow.splines or flow.field),
                *flow.obstacles,
                *(flow.pressure_field or ()),
                flow.bounds,
                flow.period or 0,
                flow.duration or 0,
                flow.on_globe,
                flow.units,
                str(flow.epoch),
            ]
            for flow in (self, stored)
        )
        is_equal = len(values) == len(stored_values) and all(
            map(_is_close, values, stored_values, strict=True)
        )
        return stored if is_equal else None


def _is_close(a: Any, b: Any) -> bool:
    """Compare finite floats relative to their largest magnitude, and anything else exactly."""
    a, b = np.asarray(a), np.asarray(b)
    if a.shape != b.shape or a.dtype.kind != "f" or not np.isfinite(a).all():
        return np.array_equal(a, b)
    return bool(np.abs(a - b).max(initial=0) <= _SAVE_TOLERANCE * np.abs(a).max(initial=0))
