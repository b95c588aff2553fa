"""Map projections from user coordinates to the plane in which kernels work.

A plane flow has the identity projection. On the globe, user coordinates are longitude and latitude
in degrees, and projected coordinates are metres on a Mercator projection of the WGS 84 ellipsoid.
That is conformal, so it preserves headings and small circles, and the equations of motion gain only
the scale factor k(y):  x' = k (u + V cos θ).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from solver.common.jit import inner_kernel, jitable
from wakes.fields import VectorSplines

Limits = tuple[float, float, float, float]  # x min, x max, y min, y max
EQUATOR_RADIUS, ECCENTRICITY = 6378137.0, 0.0818191908426215  # WGS 84; metres
MAX_LATITUDE = 85.0  # degrees; the projection is singular at the poles
_E2 = ECCENTRICITY**2
# Latitude from conformal latitude χ, as a series in sin 2χ, sin 4χ and sin 6χ (Snyder 1987, 3-5).
_LATITUDE_SERIES = (
    _E2 / 2 + 5 * _E2**2 / 24 + _E2**3 / 12,
    7 * _E2**2 / 48 + 29 * _E2**3 / 240,
    7 * _E2**3 / 120,
)


class IdentityProjection:
    """The projection of a plane flow. `Mercator` describes the methods."""

    def project(self, x: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
        return x, y

    def unproject(self, x: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
        return x, y

    def wrap_x(self, x: Any) -> Any:
        return x

    def get_scale(self, y: Any) -> Any:
        return 1.0

    def rescale_derivatives(self, values: np.ndarray, y: np.ndarray, order: int) -> None:
        pass


class Mercator(NamedTuple):
    """A Mercator projection that is true to scale on the parallel through its origin."""

    longitude: float  # of the origin, in degrees
    psi: float  # isometric latitude ψ of the origin
    radius: float  # of the origin's parallel, in metres

    @classmethod
    def from_bounds(cls, bounds: Limits) -> Mercator:
        """Return the projection whose origin is the centre of `bounds`, which are in degrees."""
        west, east, south, north = bounds
        psi = float(_to_isometric_latitude(south) + _to_isometric_latitude(north)) / 2
        return cls((west + east) / 2, psi, EQUATOR_RADIUS / float(_compute_radius_ratio(psi)))

    def wrap_x(self, longitude: Any) -> Any:
        """Return the equivalent longitude within 180° of the origin."""
        return wrap_longitude(longitude, self.longitude)

    def project(self, longitude: ArrayLike, latitude: ArrayLike) -> tuple[Any, Any]:
        """Convert degrees to projected metres. The arguments need not have the same shape."""
        angle = np.radians(self.wrap_x(np.asarray(longitude, float)) - self.longitude)
        return self.radius * angle, self.radius * (_to_isometric_latitude(latitude) - self.psi)

    def unproject(self, x: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
        """Convert projected metres to longitude and latitude in degrees."""
        psi = self.psi + np.asarray(y) / self.radius
        longitude = self.longitude + np.degrees(np.asarray(x) / self.radius)
        return longitude, np.degrees(_to_geodetic_latitude(psi))

    def get_scale(self, y: Any) -> Any:
        """Return k, projected metres per true metre, at a projected `y` (which may be symbolic)."""
        return _compute_scale_factor(self, y)

    def rescale_derivatives(self, values: np.ndarray, y: np.ndarray, order: int) -> None:
        """Convert spatial derivatives of this `order` from projected to true metres, in place."""
        if order:
            values *= self.get_scale(y) ** order


class UnwrappedMercator(Mercator):
    """The projection of a global flow. It never wraps longitude, so trajectories are continuous."""

    def wrap_x(self, longitude: Any) -> Any:
        return longitude


Projection = IdentityProjection | Mercator


def wrap_longitude(longitude: Any, reference: Any) -> Any:
    """Return the equivalent longitude within 180° of `reference`, both ends included."""
    turns = (np.asarray(longitude) - reference) / 360
    return longitude - 360 * np.round(turns * (1 - 1e-12))  # so that rounding moves neither end


def project_limits(projection: Projection, limits: Limits) -> Limits:
    """Convert a rectangle from user coordinates to projected coordinates."""
    (left, right), (bottom, top) = projection.project(limits[:2], limits[2:])
    return float(left), float(right), float(bottom), float(top)


class GlobeSplines(NamedTuple):
    """Eastward and northward velocity, fitted in degrees and evaluated in projected metres."""

    splines: VectorSplines
    projection: Mercator

    @property
    def constant(self) -> tuple[float, float]:
        return self.splines.constant

    @property
    def has_uniform_scale(self) -> bool:
        return False

    def evaluate(
        self, x: float, y: float, t: float, nx: int, ny: int, nt: int
    ) -> tuple[float, float]:
        per_metre = 1 / self.projection.radius
        latitude = _look_up_latitude(self.projection.psi + y * per_metre)
        point = self.projection.longitude + math.degrees(x * per_metre), math.degrees(latitude), t
        weights = _compute_chain_rule_weights(latitude, ny)
        u = v = 0.0
        for order in range(min(ny, 1), ny + 1):
            du, dv = self.splines.evaluate(point[0], point[1], point[2], nx, order, nt)
            weight = weights[order] * (180 / math.pi) ** (nx + order) * per_metre ** (nx + ny)
            u, v = u + weight * du, v + weight * dv
        return u, v

    def scale(self, y: float) -> float:
        return _compute_scale_factor(self.projection, y)


@inner_kernel
def _compute_chain_rule_weights(latitude: float, order: int) -> tuple[float, float, float, float]:
    """Return the weights of f, f_φ, f_φφ and f_φφφ in the derivative of f by ψ of this `order`."""
    if order == 0:
        return 1.0, 0.0, 0.0, 0.0
    sin, cos = math.sin(latitude), math.cos(latitude)
    g = cos * (1 - _E2 * sin**2) / (1 - _E2)  # dφ/dψ; g1 and g2 are its derivatives by φ
    g1 = -sin * (1 - _E2 * sin**2 + 2 * _E2 * cos**2) / (1 - _E2)
    g2 = -cos * (1 + 2 * _E2 - 9 * _E2 * sin**2) / (1 - _E2)
    if order == 1:
        return 0.0, g, 0.0, 0.0
    if order == 2:
        return 0.0, g * g1, g * g, 0.0
    return 0.0, g * (g1 * g1 + g * g2), 3 * g * g * g1, g**3


def _to_isometric_latitude(latitude: ArrayLike) -> Any:
    """Return ψ for a latitude in degrees."""
    sin = np.sin(np.radians(np.clip(latitude, -89.9, 89.9)))
    return np.arctanh(sin) - ECCENTRICITY * np.arctanh(ECCENTRICITY * sin)


def _to_geodetic_latitude(psi: Any) -> Any:
    """Return the latitude φ in radians for an isometric latitude ψ."""
    e = np.exp(psi)
    sin, cos = (e - 1 / e) / (e + 1 / e), 2 / (e + 1 / e)  # of χ
    sin2, cos2 = 2 * sin * cos, cos * cos - sin * sin
    series = (
        _LATITUDE_SERIES[0]
        + 2 * cos2 * _LATITUDE_SERIES[1]
        + (4 * cos2 * cos2 - 1) * _LATITUDE_SERIES[2]
    )
    return np.arctan(sin / cos) + sin2 * series


# φ(ψ) as a piecewise cubic, accurate to 10⁻¹¹. Kernels would spend half their time on the series.
_TABLE_DENSITY = 128  # intervals per unit of ψ
_TABLE_MAX_PSI = 4  # a latitude of 88°
_LATITUDE_TABLE = np.polynomial.polynomial.polyfit(
    np.linspace(0, 1, 4),
    _to_geodetic_latitude(
        np.add.outer(np.linspace(0, 1, 4), np.arange(_TABLE_DENSITY * _TABLE_MAX_PSI))
        / _TABLE_DENSITY
    ),
    3,
).T.copy()


@inner_kernel
def _look_up_latitude(psi: float) -> float:
    index = abs(psi) * _TABLE_DENSITY
    n = int(index) if index < len(_LATITUDE_TABLE) else len(_LATITUDE_TABLE) - 1
    s, c = min(index - n, 1.0), _LATITUDE_TABLE[n]
    return math.copysign(c[0] + s * (c[1] + s * (c[2] + s * c[3])), psi)


@jitable
def _compute_radius_ratio(psi: Any) -> Any:
    """Return the equator's radius divided by that of the parallel at ψ, to a relative 10⁻⁵."""
    e = np.exp(psi)
    return (e + 1 / e) / 2 * (1 + _E2 / 2 * ((e - 1 / e) / (e + 1 / e)) ** 2)


@jitable
def _compute_scale_factor(projection: Mercator, y: Any) -> Any:
    return (
        projection.radius
        / EQUATOR_RADIUS
        * _compute_radius_ratio(projection.psi + y / projection.radius)
    )
