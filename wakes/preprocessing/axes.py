"""Uniform axes for non-uniform data, which splines need, and Lagrange interpolation onto them."""

import math

import numpy as np

from solver.common.jit import kernel
from solver.errors import InputError

# An interpolation operator: node indices and their weights, each of shape (points, width).
Stencil = tuple[np.ndarray, np.ndarray]

_MAX_REFINEMENT = 4  # a uniform axis has at most this many times the intervals of the source's
# Deviations from a uniform axis, in steps, that are put down to rounding: always, and if they look
# like the rounding of printed coordinates.
_AXIS_TOLERANCE, _ROUNDED_AXIS_TOLERANCE = 0.01, 0.1
_MAX_NOISE_GAIN = 3  # the sum of a cubic's absolute weights; on a uniform axis it is below 1.7


def validate_axis(label: str, values: np.ndarray) -> np.ndarray:
    """Return a monotonic axis as float64, made exactly uniform if it is so except for rounding."""
    axis = np.asarray(values, float)
    if axis.ndim != 1 or len(axis) < 2 or not np.isfinite(axis).all():
        raise InputError(f"{label} must be a one-dimensional array of at least two finite numbers")
    steps = np.diff(axis)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise InputError(f"{label} is not strictly monotonic; sort it, and remove repeated values")
    uniform = np.linspace(axis[0], axis[-1], len(axis))
    error, step = axis - uniform, abs(steps.mean())
    # Rounding errors oscillate and give few distinct steps, whereas a stretched axis drifts.
    oscillates = np.abs(np.diff(error)).max() >= np.abs(error).max() and len(axis) > 5
    is_rounded = oscillates and len(np.unique(np.round(steps / step, 3))) <= 3
    tolerance = _ROUNDED_AXIS_TOLERANCE if is_rounded else _AXIS_TOLERANCE
    return uniform if np.abs(error).max() <= step * tolerance else axis


def build_uniform_axis(axis: np.ndarray) -> np.ndarray:
    """Return a uniform axis with the smallest step of `axis`, limited by `_MAX_REFINEMENT`."""
    steps, span = np.diff(axis), axis[-1] - axis[0]
    median = np.median(steps)
    if np.abs(steps / median - np.maximum(np.round(steps / median), 1)).max() < 0.02:
        count = int(np.round(steps / median).sum())  # uniform but for absent nodes: keep the others
    else:
        count = math.ceil(span / steps.min() - 0.01)
    return np.linspace(axis[0], axis[-1], min(count, _MAX_REFINEMENT * len(steps)) + 1)


def is_same_axis(axis: np.ndarray, uniform: np.ndarray) -> bool:
    """Return whether `axis` equals `uniform` to within rounding."""
    return len(axis) == len(uniform) and np.abs(axis - uniform).max() <= 1e-9 * np.ptp(uniform)


def compute_cubic_weights(axis: np.ndarray, points: np.ndarray) -> Stencil:
    """Return the four nodes of `axis` around each point, and their Lagrange weights."""
    width = min(4, len(axis))
    first = np.clip(np.searchsorted(axis, points) - 2, 0, len(axis) - width)
    nodes = first[:, None] + np.arange(width)
    weights = np.ones(nodes.shape)
    for k in range(width):
        for other in set(range(width)) - {k}:
            root = axis[nodes[:, other]]
            weights[:, k] *= (points - root) / (axis[nodes[:, k]] - root)
    return nodes, weights


def compute_stable_weights(axis: np.ndarray, points: np.ndarray) -> Stencil:
    """Return cubic weights, or linear ones where closely spaced nodes would amplify noise."""
    nodes, weights = compute_cubic_weights(axis, points)
    left = np.clip(np.searchsorted(axis, points) - 1, 0, len(axis) - 2)[:, None]
    fraction = (points[:, None] - axis[left]) / (axis[left + 1] - axis[left])
    linear = (nodes == left) * (1 - fraction) + (nodes == left + 1) * fraction
    return nodes, np.where(np.abs(weights).sum(1, keepdims=True) > _MAX_NOISE_GAIN, linear, weights)


def resample_axis(values: np.ndarray, axis: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate `values` along their first dimension, from `axis` to `points`."""
    nodes, weights = compute_stable_weights(axis, points)
    return np.einsum("nk,nk...->n...", weights.astype(np.float32), values[nodes])


@kernel
def combine_frames(
    values: np.ndarray, indices: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Set out[n] = Σ weights[n, k] values[indices[n, k]]. The arrays (t, x, y) may share memory."""
    rows = np.empty((len(values), values.shape[2]), np.complex64)
    for i in range(values.shape[1]):
        for n in range(len(values)):
            for j in range(values.shape[2]):
                rows[n, j] = values[n, i, j]
        for n in range(len(out)):
            for j in range(values.shape[2]):
                out[n, i, j] = 0
            for k in range(indices.shape[1]):
                weight, row = np.float32(weights[n, k]), rows[indices[n, k]]
                for j in range(len(row) if abs(weight) > 1e-9 else 0):
                    out[n, i, j] += weight * row[j]
