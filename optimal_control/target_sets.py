"""The sets of positions at which a route ends. Positions are complex numbers x + iy."""

import dataclasses
import math
from abc import ABC, abstractmethod

import numpy as np
import shapely
from shapely import Geometry

from navigation.task import goals
from navigation.task.task import Task
from solver.errors import InputError


@dataclasses.dataclass(frozen=True)
class TargetSet(ABC):
    """The positions within `radius` of `target`, or of the line through it normal to `axis`."""

    target: complex
    axis: complex  # the unit normal that points into a half-plane; 0 for a disc
    radius: float

    @abstractmethod
    def find_nearest_point(self, z: complex) -> complex:
        """Return the point of the set that is nearest to `z`."""

    @abstractmethod
    def build_polygon(self, dilation: float, domain: Geometry) -> Geometry:
        """Return a polygon that contains every point of `domain` within `dilation` of the set."""

    @abstractmethod
    def find_nearest_pair(self, points: Geometry) -> tuple[complex, complex]:
        """Return the point of `points` and the point of the set that are nearest to each other."""


class TargetDisc(TargetSet):
    """The target set of the goals `target` and `source`."""

    def find_nearest_point(self, z: complex) -> complex:
        offset = z - self.target
        return z if abs(offset) <= self.radius else self.target + self.radius * offset / abs(offset)

    def build_polygon(self, dilation: float, domain: Geometry) -> Geometry:
        # A regular 32-gon that circumscribes the dilated disc.
        return self._centre.buffer((self.radius + dilation) / math.cos(math.pi / 32), quad_segs=8)

    def find_nearest_pair(self, points: Geometry) -> tuple[complex, complex]:
        z = complex(*shapely.get_coordinates(shapely.shortest_line(points, self._centre))[0])
        return z, self.find_nearest_point(z)

    @property
    def _centre(self) -> Geometry:
        return shapely.Point(self.target.real, self.target.imag)


class TargetHalfPlane(TargetSet):
    """The target set of the goal `upstream`."""

    def find_nearest_point(self, z: complex) -> complex:
        return z + self.axis * max(((self.target - z) / self.axis).real - self.radius, 0.0)

    def build_polygon(self, dilation: float, domain: Geometry) -> Geometry:
        left, bottom, right, top = domain.bounds
        centre = complex(left + right, bottom + top) / 2
        near = ((self.target - centre) / self.axis).real - self.radius - dilation
        size = math.hypot(right - left, top - bottom)
        far = max(near, 0.0) + size
        corners = np.array([near, far, far, near]) + 1j * size * np.array([-1, -1, 1, 1])
        corners = centre + self.axis * corners
        return shapely.Polygon(np.column_stack([corners.real, corners.imag]))

    def find_nearest_pair(self, points: Geometry) -> tuple[complex, complex]:
        vertices = shapely.get_coordinates(points) @ [1, 1j]
        z = complex(vertices[(vertices / self.axis).real.argmax()])
        return z, self.find_nearest_point(z)


_TARGET_SET_TYPES: dict[type[goals.Goal], type[TargetSet] | None] = {
    goals.Target: TargetDisc,
    goals.Source: TargetDisc,
    goals.Upstream: TargetHalfPlane,
    goals.Direction: None,
    goals.Station: None,
}


def get_target_set_type(task: Task) -> type[TargetSet] | None:
    """Return the type of the goal's target set, or None if routes run until the time limit."""
    if task.goal_type not in _TARGET_SET_TYPES:
        raise InputError(
            f"the planner has no objective for the custom goal '{task.goal}'; "
            "set `goal` to target, upstream, direction or station"
        )
    return _TARGET_SET_TYPES[task.goal_type]
