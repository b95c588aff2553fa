"""Compiled evaluation of any field, and of its derivatives, at any (x, y, t).

Each type of field is a named tuple, and Numba compiles a kernel once for each type that it meets.
Positions are projected coordinates (see `wakes.projection`). A field has these members:

evaluate(x, y, t, nx, ny, nt)
    A tuple of its components, differentiated nx times in x, ny times in y and nt times in t.
constant
    Its uniform part, with one number for each component.
scale(y), has_uniform_scale
    For a velocity field, the projection's scale factor, and whether that is independent of y.
"""

from typing import Any

import numpy as np

from solver.common.jit import inner_kernel, inner_method, kernel
from wakes.fields import ScalarSplines, TiledScalars, TiledSplines, VectorSplines
from wakes.projection import GlobeSplines
from wakes.street import Street, StreetPressure

VelocityField = VectorSplines | Street | GlobeSplines | TiledSplines
ScalarField = ScalarSplines | StreetPressure | TiledScalars


# These two let compiled code call the Python methods of a field's named tuple class.
@inner_method("evaluate")
def _resolve_evaluate(self: Any, x: float, y: float, t: float, nx: int, ny: int, nt: int) -> Any:
    return self.instance_class.evaluate


@inner_method("scale")
def _resolve_scale(self: Any, y: float) -> Any:
    return self.instance_class.scale


@inner_kernel
def velocity(field: VelocityField, x: float, y: float, t: float) -> tuple[float, float]:
    """Return (u, v) at one point."""
    return field.evaluate(x, y, t, 0, 0, 0)


@kernel
def derivative(
    field: VelocityField | ScalarField, x: float, y: float, t: float, nx: int, ny: int, nt: int
) -> tuple[float, ...]:
    """Return each component at one point, differentiated nx times in x, ny in y and nt in t.

    The total order may be up to 3 for splines, and up to 2 for the vortex street.
    """
    return field.evaluate(x, y, t, nx, ny, nt)


@inner_kernel
def sample_clearance(obstacles: ScalarSplines, x: float, y: float, t: float) -> float:
    """Return the signed distance to the nearest obstacle: negative inside, and capped far away."""
    return obstacles.evaluate(x, y, t, 0, 0, 0)[0]


@kernel
def sample_derivatives(
    field: VelocityField | ScalarField,
    points: np.ndarray,
    nx: int,
    ny: int,
    nt: int,
    values: np.ndarray,
) -> None:
    """Write `derivative` at `points`, of shape (3, n), to `values`, of shape (components, n)."""
    for n in range(points.shape[1]):
        components = derivative(field, points[0, n], points[1, n], points[2, n], nx, ny, nt)
        for index in range(len(components)):
            values[index, n] = components[index]
