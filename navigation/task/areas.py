"""`Disc` and `Box`: the areas from which starts and targets are drawn.

On the globe, positions are in degrees and a radius is in metres. An area must then be projected
before points are sampled from it.
"""

import math
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import Field

from solver.common.quantities import Length
from solver.common.settings import Settings, normalize_keys
from solver.errors import InputError
from wakes.projection import Limits, Projection


class Disc(Settings):
    """A circular area.

    Parameters
    ----------
    centre : (float, float)
        x and y; longitude and latitude in degrees on the globe.
    radius : float
        In the flow's unit of length, or text with a unit such as "20 km". It may be 0.
    """

    centre: tuple[Length, Length]
    radius: Length = Field(ge=0)

    def sample_points(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map two uniform variates in [0, 1] to x and y that are uniform over the area."""
        distance, angle = self.radius * np.sqrt(a), 2 * np.pi * b
        return self.centre[0] + distance * np.cos(angle), self.centre[1] + distance * np.sin(angle)

    def contains_points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return whether each point is in the area, on a plane."""
        return np.hypot(x - self.centre[0], y - self.centre[1]) <= self.radius

    def wrap_longitudes(self, projection: Projection) -> Disc:
        """Return the same area in the projection's range of longitudes."""
        return self.replace(centre=(projection.wrap_x(self.centre[0]), self.centre[1]))

    def shift_x(self, dx: float) -> Disc:
        """Return the area translated by `dx`."""
        return self.replace(centre=(self.centre[0] + dx, self.centre[1]))

    def to_projected(self, projection: Projection) -> Disc:
        """Return the area in projected coordinates."""
        x, y = projection.project(*self.centre)
        return Disc(centre=(x, y), radius=self.radius * projection.get_scale(y))

    def get_outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Return x and y of a closed polygon along the boundary."""
        return self.sample_points(np.ones(101), np.linspace(0, 1, 101))


class Box(Settings):
    """A rectangular area whose sides are parallel to the axes.

    Parameters
    ----------
    x, y : (float, float)
        The two limits along each axis, in either order; in degrees on the globe.
    """

    x: tuple[Length, Length]
    y: tuple[Length, Length]

    @pydantic.field_validator("x", "y")
    @classmethod
    def _sort_limits(cls, limits: tuple[float, float]) -> tuple[float, float]:
        return min(limits), max(limits)

    def sample_points(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map two uniform variates in [0, 1] to x and y that are uniform over the area."""
        return np.interp(a, (0, 1), self.x), np.interp(b, (0, 1), self.y)

    def contains_points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return whether each point is in the area, on a plane."""
        return (self.x[0] <= x) & (x <= self.x[1]) & (self.y[0] <= y) & (y <= self.y[1])

    def wrap_longitudes(self, projection: Projection) -> Box:
        """Return the same area in the projection's range of longitudes."""
        return self.replace(x=tuple(projection.wrap_x(self.x)))

    def shift_x(self, dx: float) -> Box:
        """Return the area translated by `dx`."""
        return self.replace(x=(self.x[0] + dx, self.x[1] + dx))

    def to_projected(self, projection: Projection) -> Box:
        """Return the area in projected coordinates."""
        x, y = projection.project(self.x, self.y)
        return Box(x=tuple(x), y=tuple(y))

    def get_outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Return x and y of a closed polygon along the boundary."""
        return self.sample_points(np.array([0, 1, 1, 0, 0]), np.array([0, 0, 1, 1, 0]))

    @property
    def centre(self) -> tuple[float, float]:
        """The midpoint."""
        return sum(self.x) / 2, sum(self.y) / 2

    @property
    def radius(self) -> float:
        """Half the diagonal."""
        return math.dist(self.centre, (self.x[0], self.y[0]))


def _parse_area(value: Any) -> Any:
    """Select the shape by its keys, so that a validation error refers to the intended shape."""
    if isinstance(value, Disc | Box):
        return value
    if not isinstance(value, dict):
        raise InputError("give a disc (centre = [x, y], radius = r) or a box (x = [a, b], y = …)")
    return Box(**value) if normalize_keys(value).keys() & {"x", "y"} else Disc(**value)


Area = Annotated[Disc | Box, pydantic.BeforeValidator(_parse_area)]


def get_distance_between_areas(start: Disc | Box, target: Disc | Box) -> float:
    """Return a typical distance: that between the centres, plus the mean of the radii."""
    return math.dist(start.centre, target.centre) + (start.radius + target.radius) / 2


def format_limits(limits: Limits) -> str:
    """Return a rectangle's limits as text for a message."""
    return "x = [{:g}, {:g}], y = [{:g}, {:g}]".format(*limits)
