"""Interpolation of missing vectors in time, and its hold-out test.

Values are (t, x, y) arrays of u + iv, with NaN where there is no valid vector.
"""

import math

import numpy as np

from solver.common.jit import inner_kernel, kernel

# Order k is the polynomial through the k nearest valid frames on each side. Order 3 follows an
# hourly tide across three missing frames to 1 %; order 1 amplifies noise least.
ORDER_COUNT = 3
MAX_FRAME_DISTANCE = 64  # no frame further away is used, which bounds the cost of a long gap
_TEST_COUNT = 8  # hold-out samples for each node and order
_MAX_SHORT_GAP = 3  # frames; a longer gap must fit into the record a second time to be tested


def interpolate_in_time(
    values: np.ndarray, t: np.ndarray, n: int, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return estimates and mean squared hold-out errors, (node, order), for `nodes` of frame `n`.

    The test shifts a node's stencil in time, and predicts valid vectors of the same node with it.
    An order that cannot be tested repeats the one below it; if none can, the error is NaN.
    """
    estimates = np.full((len(nodes), ORDER_COUNT), np.nan, np.complex64)
    errors = np.full((len(nodes), ORDER_COUNT), np.nan, np.float32)
    if len(t) > 1:
        is_uniform = bool(np.ptp(np.diff(t)) < 1e-3 * (t[1] - t[0]))
        stencil, weights = np.empty(2 * ORDER_COUNT, np.int64), np.empty(2 * ORDER_COUNT)
        _fill_and_test(values, t, is_uniform, n, nodes, stencil, weights, estimates, errors)
    return estimates, errors


@kernel
def _fill_and_test(
    values: np.ndarray,
    t: np.ndarray,
    is_uniform: bool,
    n: int,
    nodes: np.ndarray,
    stencil: np.ndarray,
    weights: np.ndarray,
    estimates: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Write `estimates` and `errors`. `stencil` and `weights` are work arrays."""
    for k in range(len(nodes)):
        series = values[:, nodes[k, 0], nodes[k, 1]]
        # Alternately before and after frame n, and further away each time; -1 where there is none.
        for slot in range(len(stencil)):
            stencil[slot] = _find_valid_frame(
                series, stencil[slot - 2] if slot > 1 else n, slot % 2 * 2 - 1
            )
        for order in range(ORDER_COUNT):
            size, error = 2 * order + 2, np.nan
            if order == 0 and min(stencil[0], stencil[1]) < 0:  # at an end
                stencil[0], size = max(stencil[0], stencil[1]), 1
            if min(stencil[max(size - 2, 0)], stencil[size - 1]) >= 0:
                estimate, error = _test_stencil(series, t, is_uniform, n, stencil[:size], weights)
                estimates[k, order] = estimate
                if size == 2 and math.isnan(error):
                    error = _test_in_short_record(series, t, n, stencil)
            if order > 0 and math.isnan(error):
                estimates[k, order], error = estimates[k, order - 1], errors[k, order - 1]
            errors[k, order] = error


@inner_kernel
def _find_valid_frame(series: np.ndarray, start: int, step: int) -> int:
    """Return the next valid frame from `start` in the direction `step`, or -1."""
    frame = start + step
    while start >= 0 and 0 <= frame < len(series) and abs(frame - start) <= MAX_FRAME_DISTANCE:
        if not math.isnan(series[frame].real):
            return frame
        frame += step
    return -1


@inner_kernel
def _compute_weights(
    t: np.ndarray, stencil: np.ndarray, n: int, shift: int, weights: np.ndarray
) -> None:
    """Write the Lagrange weights of the frames `stencil + shift` for frame `n + shift`."""
    for k in range(len(stencil)):
        numerator = denominator = 1.0
        for other in range(len(stencil)):
            if other != k:
                numerator *= t[n + shift] - t[stencil[other] + shift]
                denominator *= t[stencil[k] + shift] - t[stencil[other] + shift]
        weights[k] = numerator / denominator


@inner_kernel
def _test_stencil(
    series: np.ndarray,
    t: np.ndarray,
    is_uniform: bool,
    n: int,
    stencil: np.ndarray,
    weights: np.ndarray,
) -> tuple[complex, float]:
    """Return the estimate, and the mean squared error at the nearest shifts that have data."""
    first = last = n
    for frame in stencil:
        first, last = min(first, frame), max(last, frame)
    estimate, total, count = 0j, 0.0, 0
    for attempt in range(2 * min(len(series), 3 * MAX_FRAME_DISTANCE)):
        shift = (attempt + 1) // 2 * (attempt % 2 * 2 - 1)  # 0, 1, -1, 2, -2, …
        if first + shift < 0 or last + shift >= len(series):
            continue
        if shift == 0 or not is_uniform:
            _compute_weights(t, stencil, n, shift, weights)
        prediction = 0j
        for k in range(len(stencil)):
            prediction += weights[k] * series[stencil[k] + shift]
        error = prediction - series[n + shift]
        if shift == 0:
            estimate = prediction
        elif not math.isnan(error.real):
            total, count = total + error.real**2 + error.imag**2, count + 1
            if count == _TEST_COUNT:
                break
    return estimate, total / count if count else np.nan


@inner_kernel
def _test_in_short_record(series: np.ndarray, t: np.ndarray, n: int, stencil: np.ndarray) -> float:
    """Return the squared error of linear interpolation where the stencil fits nowhere else.

    A frame beside the gap is withheld instead, and its error is scaled up to the gap's width.
    With no third frame, the error is taken as half the change across the gap.
    """
    before, after = stencil[0], stencil[1]
    if after - before - 1 > _MAX_SHORT_GAP:
        return np.nan
    width, max_error = (t[n] - t[before]) * (t[after] - t[n]), -1.0
    for a, withheld, b in (stencil[2], before, after), (before, after, stencil[3]):
        if min(a, b) >= 0:
            fraction = (t[withheld] - t[a]) / (t[b] - t[a])
            error = abs(series[a] + fraction * (series[b] - series[a]) - series[withheld])
            scale = width / ((t[withheld] - t[a]) * (t[b] - t[withheld]))
            max_error = max(max_error, error * max(scale, 1.0))
    return max_error**2 if max_error >= 0 else abs(series[after] - series[before]) ** 2 / 4
