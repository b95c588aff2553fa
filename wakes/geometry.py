"""The surface that a flow lies on: a plane, a region of the globe, or the whole globe.

`Flow.geometry` holds one of these classes. They share one interface, so callers need no special
case for longitudes. All positions are in user coordinates, which are degrees on the globe.
"""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from solver.errors import InputError
from wakes.projection import (
    IdentityProjection,
    Limits,
    Mercator,
    Projection,
    UnwrappedMercator,
    wrap_longitude,
)

MAX_SEAM_STEPS = 1.5  # a grid is global if its seam is narrower, so that no column is missing
_MAX_ABS_LONGITUDE = 720  # a larger value is probably in metres, and must not be wrapped silently


@dataclasses.dataclass(frozen=True)
class Geometry:
    """The domain of a flow. The methods of this base class are those of a plane."""

    bounds: Limits
    projection: Projection = dataclasses.field(default_factory=IdentityProjection)

    on_globe: ClassVar[bool] = False
    is_global: ClassVar[bool] = False
    # Terms for tables and messages.
    coordinate_names: ClassVar[tuple[str, str]] = ("x", "y")
    point_description: ClassVar[str] = "x and y"
    obstacle_phrase: ClassVar[str] = "inside a body"

    @property
    def x_range(self) -> tuple[float, float]:
        """The values of x at which the flow is defined, after `projection.wrap_x`."""
        return self.bounds[:2]

    def wrap_x(self, x: Any, reference: Any) -> Any:
        """Return `x` in the flow's range of longitudes; in a global flow, nearest `reference`."""
        return self.projection.wrap_x(x)

    def clip_x(self, x: Any) -> Any:
        """Return `x` in the flow's range of longitudes, clipped to its bounds."""
        return np.clip(self.projection.wrap_x(x), *self.bounds[:2])

    def normalize_x(self, x: Any) -> Any:
        """Return `x` for export: a longitude in [-180, 180), or unchanged on a plane."""
        return x

    def to_true_heading(self, theta: ArrayLike) -> np.ndarray | None:
        """Convert θ to degrees clockwise from true north; None on a plane, which has no north."""
        return None

    def unwrap_projection(self, projection: Projection) -> Projection:
        """Return `projection`, extended beyond ±180° from its origin if longitude is periodic."""
        return projection

    def is_full_circle(self, limits: Limits) -> bool:
        """Return whether `limits` circle a global flow, and so have no east or west edge."""
        return False

    def centre_limits(self, limits: Limits, longitude: float) -> Limits:
        """Return `limits`, centred on `longitude` if they are a full circle."""
        if self.is_full_circle(limits):
            return longitude - 180, longitude + 180, limits[2], limits[3]
        return limits

    def contains(self, limits: Limits, x: Any, y: Any) -> np.ndarray:
        """Return whether each point lies within `limits`, with longitudes taken modulo 360°."""
        left, right, bottom, top = limits
        x, y = np.asarray(self.wrap_x(x, (left + right) / 2)), np.asarray(y)
        within_x = np.isfinite(x) if self.is_full_circle(limits) else (left <= x) & (x <= right)
        return within_x & (bottom <= y) & (y <= top)

    def align_longitudes(self, limits: Limits, x: Any, target_x: Any) -> tuple[Any, Any]:
        """Return `x` and `target_x` such that a route within `limits` has no jump of 360°."""
        if self.is_full_circle(limits):
            return wrap_longitude(x, target_x), target_x
        centre = (limits[0] + limits[1]) / 2
        return self.wrap_x(x, centre), self.wrap_x(target_x, centre)

    def clip_region(self, region: Limits | None, start_x: float) -> Limits:
        """Return the part of a region that the flow covers.

        Parameters
        ----------
        region
            The requested rectangle, or None for the whole flow.
        start_x
            The start's longitude. Two meridians bound two regions of a global flow, and the wider
            is chosen only if it contains the start.

        Raises
        ------
        InputError
            If the intersection is empty.
        """
        x_min, x_max, y_min, y_max = self.bounds
        left, right = (x_min, x_max) if region is None else self._clip_x_range(*region[:2], start_x)
        bottom, top = self.bounds[2:] if region is None else region[2:]
        bottom, top = max(bottom, y_min), min(top, y_max)
        if left >= right or bottom >= top:
            x_name, y_name = self.coordinate_names
            raise InputError(
                f"the region is empty in this flow; set a `region` that overlaps {x_name} in "
                f"[{x_min:g}, {x_max:g}] and {y_name} in [{y_min:g}, {y_max:g}]"
            )
        return float(left), float(right), float(bottom), float(top)

    def check_coordinates(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        """Raise `InputError` if the position or area called `name` is not in the flow's units."""

    def check_seam_crossing(self, start_x: float, target_x: float) -> None:
        """Raise `InputError` if the shorter route crosses the seam of a non-periodic grid."""

    def _clip_x_range(self, left: float, right: float, start_x: float) -> tuple[float, float]:
        return max(left, self.bounds[0]), min(right, self.bounds[1])


class PlaneGeometry(Geometry):
    """A plane with Cartesian coordinates."""


class _GlobeGeometry(Geometry):
    """The WGS 84 ellipsoid, where x and y are longitude and latitude."""

    on_globe = True
    coordinate_names = ("longitude", "latitude")
    point_description = "longitude and latitude in degrees"
    obstacle_phrase = "on land"

    def normalize_x(self, x: Any) -> Any:
        return (x + 180) % 360 - 180

    def to_true_heading(self, theta: ArrayLike) -> np.ndarray:
        return (90 - np.degrees(theta)) % 360 % 360  # the first modulo rounds -1e-15 to 360

    def check_coordinates(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        if np.abs(x).max() > _MAX_ABS_LONGITUDE or np.abs(y).max() > 90:
            raise InputError(
                f"the {name} is not on the globe (x = {np.ravel(x)[0]:g}, y = {np.ravel(y)[0]:g}); "
                f"give its {self.point_description}"
            )


@dataclasses.dataclass(frozen=True)
class RegionalGeometry(_GlobeGeometry):
    """A part of the globe that has a western and an eastern edge."""

    longitude_step: float = 0.0  # of the flow's grid, in degrees

    def check_seam_crossing(self, start_x: float, target_x: float) -> None:
        # Release 0.2.0 stored global grids as regional ones.
        west, east = self.bounds[:2]
        covers_globe = 0 < 360 - (east - west) < MAX_SEAM_STEPS * self.longitude_step
        if covers_globe and abs(target_x - start_x) > 270:
            raise InputError(
                f"this flow was stored with an edge at longitude {west:g}, which the route "
                "crosses; import its files again to make it periodic"
            )

    def _clip_x_range(self, left: float, right: float, start_x: float) -> tuple[float, float]:
        west, east = sorted(self.projection.wrap_x(np.array([left, right], float)))
        # Two meridians bound two regions, and a wide one may contain the whole flow.
        is_disjoint = east <= self.bounds[0] or west >= self.bounds[1]
        if right - left >= 360 or (right - left > 180 and is_disjoint):
            return self.bounds[:2]
        return super()._clip_x_range(west, east, start_x)


class GlobalGeometry(_GlobeGeometry):
    """The globe between two parallels. Longitude is periodic, and `bounds` spans 360°."""

    is_global = True

    @property
    def x_range(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def wrap_x(self, x: Any, reference: Any) -> Any:
        return wrap_longitude(x, reference)

    def clip_x(self, x: Any) -> Any:
        return x

    def unwrap_projection(self, projection: Projection) -> Projection:
        return UnwrappedMercator(*projection) if isinstance(projection, Mercator) else projection

    def is_full_circle(self, limits: Limits) -> bool:
        return limits[1] - limits[0] > 360 - 1e-6

    def _clip_x_range(self, left: float, right: float, start_x: float) -> tuple[float, float]:
        if self.is_full_circle((left, right, *self.bounds[2:])):
            return self.bounds[:2]
        if right - left > 180 and (start_x - left) % 360 > right - left:
            return right, left + 360
        return left, right
