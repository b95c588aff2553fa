"""Kernels that sample the flow at a probe on each of n swimmers.

A probe's offset (`ahead`, `left`) is a true distance in the body frame.
"""

import numpy as np

from navigation.swimmers.state import COS, SIN, TIME, X, Y
from solver.common.jit import inner_kernel, kernel
from wakes.sampler import ScalarField, VelocityField, derivative, velocity


@kernel
def sample_velocity(
    field: VelocityField, state: np.ndarray, ahead: float, left: float
) -> np.ndarray:
    """Return the velocity in the body frame, with shape (2, n)."""
    values = np.empty((2, state.shape[1]))
    for n in range(state.shape[1]):
        cos, sin = state[COS, n], state[SIN, n]
        x, y = _locate_probe(field, state, n, ahead, left)
        u, v = velocity(field, x, y, state[TIME, n])
        values[0, n], values[1, n] = u * cos + v * sin, v * cos - u * sin
    return values


@kernel
def sample_pressure(
    pressure_field: ScalarField, field: VelocityField, state: np.ndarray, ahead: float, left: float
) -> np.ndarray:
    """Return the pressure, with shape (n,). `field` supplies the projection's scale."""
    values = np.empty(state.shape[1])
    for n in range(state.shape[1]):
        x, y = _locate_probe(field, state, n, ahead, left)
        values[n] = pressure_field.evaluate(x, y, state[TIME, n], 0, 0, 0)[0]
    return values


@kernel
def sample_gradient(field: VelocityField, state: np.ndarray) -> np.ndarray:
    """Return ∂uᵢ/∂xⱼ at the swimmers' centres, in the flow's frame, with shape (2, 2, n)."""
    values = np.empty((2, 2, state.shape[1]))
    for n in range(state.shape[1]):
        x, y, t, scale = state[X, n], state[Y, n], state[TIME, n], field.scale(state[Y, n])
        for axis in range(2):
            du, dv = derivative(field, x, y, t, 1 - axis, axis, 0)
            values[0, axis, n], values[1, axis, n] = scale * du, scale * dv
    return values


@inner_kernel
def _locate_probe(
    field: VelocityField, state: np.ndarray, n: int, ahead: float, left: float
) -> tuple[float, float]:
    cos, sin, scale = state[COS, n], state[SIN, n], field.scale(state[Y, n])
    return (
        state[X, n] + scale * (ahead * cos - left * sin),
        state[Y, n] + scale * (ahead * sin + left * cos),
    )
