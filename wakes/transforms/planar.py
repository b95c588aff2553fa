"""A flow on the globe, re-expressed in projected metres for algorithms that work on a plane."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from wakes.fields import ScalarSplines
from wakes.flow import Flow
from wakes.geometry import Geometry, PlaneGeometry
from wakes.projection import GlobeSplines, Mercator, Projection, UnwrappedMercator, project_limits
from wakes.splines import get_layer_coefficients


class ProjectedFlow(Flow):
    """A flow whose positions and distances are in projected metres.

    Its velocities remain true ones, so a position changes at `field.scale(y)` times the velocity.
    """

    @functools.cached_property
    def geometry(self) -> Geometry:
        return PlaneGeometry(self.bounds)


def project_to_plane(
    flow: Flow, latitude: float, longitudes: tuple[float, float] | None = None
) -> tuple[Flow, Projection]:
    """Return a plane flow that is equivalent to `flow`, and the projection onto it.

    Parameters
    ----------
    flow
        Any flow. A plane one is returned unchanged, with the identity projection.
    latitude
        Where the Mercator projection is true to scale, in degrees.
    longitudes
        The western and eastern edges to which a global flow is cut. They may span over 360°.
    """
    if not isinstance(field := flow.field, GlobeSplines):
        return flow, flow.projection
    west, east = longitudes if longitudes and flow.is_global else flow.bounds[:2]
    projection = Mercator.from_bounds((west, east, latitude, latitude))
    bounds = project_limits(UnwrappedMercator(*projection), (west, east, *flow.bounds[2:]))
    obstacles = _reproject_distance(flow.obstacles, field.projection, projection)
    changes: dict[str, Any] = {
        "field": GlobeSplines(field.splines, projection),
        "bounds": bounds,
        "obstacles": _unroll_field(obstacles, *bounds[:2]),
    }
    attributes = {each.name: getattr(flow, each.name) for each in dataclasses.fields(flow)}
    return ProjectedFlow(**attributes | changes), projection


def _reproject_distance(distance: ScalarSplines, old: Mercator, new: Mercator) -> ScalarSplines:
    """Convert exactly: two Mercator projections differ only by a translation and a scaling."""
    ratio, layers = new.radius / old.radius, distance.layers.copy()
    layers["x"] = ratio * layers["x"] + new.radius * math.radians(old.longitude - new.longitude)
    layers["y"] = ratio * layers["y"] + new.radius * (old.psi - new.psi)
    layers["per_dx"] /= ratio
    layers["per_dy"] /= ratio
    return distance._replace(
        constant=ratio * distance.constant,
        layers=layers,
        coefficients=ratio * distance.coefficients,
    )


def _unroll_field(field: ScalarSplines, left: float, right: float) -> ScalarSplines:
    """Return a field that `wraps` as a non-periodic one whose nodes cover x = `left` to `right`."""
    if not field.wraps:
        return field
    layers = field.layers.copy()
    (layer,) = layers
    first = math.floor((left - layer["x"]) * layer["per_dx"])
    last = math.ceil((right - layer["x"]) * layer["per_dx"])
    rows = np.arange(first, last + 3) % (layer["rows"] - 3)
    coefficients = np.take(get_layer_coefficients(field, 0), rows, axis=1).ravel()
    layers["x"], layers["rows"] = layer["x"] + first / layer["per_dx"], len(rows)
    return field._replace(layers=layers, coefficients=coefficients, wraps=False)
