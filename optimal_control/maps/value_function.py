"""The value stored at a map's nodes, and its interpolation.

The time to go T is discontinuous at obstacles, and wherever a small error costs a detour around
another eddy. Interpolating T would corrupt the fast side of each discontinuity, where the optimal
routes run. The nodes therefore store a Kruzhkov-type transform of T,

    W = 1 / (1 + T / c)²,    c = TRANSFORM_STEPS × Δt,

in which long times have little weight. W is 1 at the target and decreases with T, so dynamic
programming maximises it. Grids of values are float32.
"""

import math

import numpy as np

from solver.common.jit import inner_kernel, kernel

TRANSFORM_STEPS = 2  # c in time steps; stored maps depend on it
ZERO, ONE, THREE = map(np.float32, (0, 1, 3))  # Python literals would promote to float64


@inner_kernel
def time_to_value(time: float, time_step: float) -> float:
    """Return the transformed value W of the time to go T."""
    return 1 / (1 + time / (TRANSFORM_STEPS * time_step)) ** 2


@inner_kernel
def value_to_time(value: float, time_step: float) -> float:
    """Return the time to go T of the transformed value W; inf for W = 0."""
    return TRANSFORM_STEPS * time_step * (1 / math.sqrt(value) - 1) if value > 0 else math.inf


@inner_kernel
def add_step_cost(value: np.float32) -> np.float32:
    """Return the transform of T + Δt, from the transform of T."""
    return value / (ONE + np.sqrt(value) * np.float32(1 / TRANSFORM_STEPS)) ** 2


@kernel
def compute_slopes(values: np.ndarray, stride: int, slopes: np.ndarray) -> None:
    """Fill `slopes` with the derivative of `values` per cell, along the axis with this `stride`.

    Both arrays are flattened grids. The slopes at the two outermost nodes of each end are invalid.
    As in WENO schemes, the slopes of three parabolas are weighted by their smoothness, so that a
    discontinuity does not distort its neighbours. Hyman's (1983) limiter then keeps the Hermite
    cubics monotone.
    """
    count = len(values) - 4 * stride
    a, b, c, d = values, values[stride:], values[2 * stride :], values[3 * stride :]
    e, interior = values[4 * stride :], slopes[2 * stride :]
    for n in range(count):
        scale = ONE / c[n]  # keeps the squares of small values from underflowing
        d0, d1, d2, d3 = b[n] - a[n], c[n] - b[n], d[n] - c[n], e[n] - d[n]
        left, right = _get_weno_weight(scale * (d1 - d0)), _get_weno_weight(scale * (d3 - d2))
        middle = np.float32(4) * _get_weno_weight(scale * (d2 - d1))
        slope = left * (THREE * d1 - d0) + middle * (d1 + d2) + right * (THREE * d2 - d3)
        slope /= np.float32(2) * (left + middle + right)
        left_limit, right_limit = THREE * d1, THREE * d2
        min_slope = fast_min(fast_max(left_limit, right_limit), ZERO)
        max_slope = fast_max(fast_min(left_limit, right_limit), ZERO)
        interior[n] = fast_min(fast_max(slope, min_slope), max_slope)


@inner_kernel
def _get_weno_weight(second_difference: np.float32) -> np.float32:
    return ONE / (second_difference * second_difference + np.float32(1e-12))


@inner_kernel
def compute_hermite_weights(s: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Return the weights of f(0), f(1), f'(0) and f'(1) in the cubic Hermite interpolant at `s`."""
    r = ONE - s
    return r * r * (ONE + s + s), s * s * (ONE + r + r), s * r * r, -s * s * r


@inner_kernel
def interpolate_cubic(
    values: np.ndarray,
    x_slopes: np.ndarray,
    y_slopes: np.ndarray,
    column_count: int,
    node: int,
    x: np.float32,
    y: np.float32,
) -> np.float32:
    """Return the cubic Hermite interpolant in one cell, clamped to the range of its corners.

    The arrays are flattened grids. `node` is the cell's lower left corner, and `x` and `y` are
    fractions of the cell.
    """
    a, b = np.uint64(node), np.uint64(node + 1)  # unsigned, so Numba omits negative-index checks
    c, d = np.uint64(node + column_count), np.uint64(node + column_count + 1)
    w0, w1, w2, w3 = compute_hermite_weights(x)
    lower = w0 * values[a] + w1 * values[b] + w2 * x_slopes[a] + w3 * x_slopes[b]
    upper = w0 * values[c] + w1 * values[d] + w2 * x_slopes[c] + w3 * x_slopes[d]
    lower_slope = y_slopes[a] + x * (y_slopes[b] - y_slopes[a])
    upper_slope = y_slopes[c] + x * (y_slopes[d] - y_slopes[c])
    w0, w1, w2, w3 = compute_hermite_weights(y)
    min_value = fast_min(fast_min(values[a], values[b]), fast_min(values[c], values[d]))
    max_value = fast_max(fast_max(values[a], values[b]), fast_max(values[c], values[d]))
    return fast_max(
        fast_min(w0 * lower + w1 * upper + w2 * lower_slope + w3 * upper_slope, max_value),
        min_value,
    )


@inner_kernel
def interpolate_bilinear(values: np.ndarray, position: complex) -> float:
    """Interpolate `values` (rows, columns) at column + i row. Return 0 outside the grid."""
    x, y = position.real, position.imag
    if not (0 <= x < values.shape[1] - 1 and 0 <= y < values.shape[0] - 1):
        return 0.0
    row, column = int(y), int(x)
    x, y = x - column, y - row
    lower = (1 - x) * values[row, column] + x * values[row, column + 1]
    upper = (1 - x) * values[row + 1, column] + x * values[row + 1, column + 1]
    return (1 - y) * lower + y * upper


# The built-in `max` and `min` handle NaN, which prevents the vectorisation of their loops.
@inner_kernel
def fast_max(a: np.float32, b: np.float32) -> np.float32:
    return a if a > b else b


@inner_kernel
def fast_min(a: np.float32, b: np.float32) -> np.float32:
    return a if a < b else b
