"""Detection of zeros that mark missing data in some frames: a blank patch, frame or component.

Such a zero is a velocity if the same node's adjacent frames explain it, as at the turn of a tide.
Values are (t, x, y) arrays of u + iv, with NaN where there is no valid vector.
"""

import math

import numpy as np

from solver.common.jit import inner_kernel, kernel
from wakes.preprocessing.zeros import estimate_quantum

U, V, VECTOR = range(3)  # which part of a vector is zero
# A zero is unexplained if its distance from the prediction is this multiple of the prediction's
# largest hold-out error. A sinusoid that starts at 0 gives at most 1, however it is sampled.
_ERROR_FACTOR = 1.5
# Both components are seldom 0 by chance, so then this fraction of the adjacent speed suffices.
_VECTOR_FRACTION = 0.25
_MIN_SPEED_FRACTION = 0.05  # of the rms speed; a smaller difference is immaterial
_TEST_COUNT = 4  # hold-out samples on each side of a run of zeros
_MIN_ZERO_NEIGHBOURS = 3  # of 8, as at a patch's corner; a line where the sign changes has 2
# Sums over a frame's zeros: their count, and the squared prediction, error and adjacent speed.
_COUNT, _PREDICTION, _ERROR, _ADJACENT = range(4)


def find_dropouts(values: np.ndarray, nodes: np.ndarray, rms_speed: float) -> np.ndarray:
    """Return (frame, part): whether a frame's patches of zeros among `nodes` are placeholders.

    Each row of `nodes` holds i, j, and a flag for each part that is sometimes zero at that node.
    """
    totals = _sum_zero_runs(values, nodes)
    prediction, error, adjacent = np.sqrt(totals[_PREDICTION:] / totals[_COUNT].clip(1))
    is_unexplained = prediction > _ERROR_FACTOR * error
    # Not in the first frame, since a model may start from rest.
    is_unexplained[1:, VECTOR] |= (prediction > _VECTOR_FRACTION * adjacent)[1:, VECTOR]
    if not is_unexplained.any():
        return is_unexplained
    quantum = estimate_quantum(values[len(values) // 2], rms_speed)
    return is_unexplained & (prediction > _MIN_SPEED_FRACTION * rms_speed + 2 * quantum)


@kernel
def locate_dropouts(frame: np.ndarray, nodes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Return which `nodes` lie in a patch in which one of `parts` is zero."""
    is_dropout = np.zeros(len(nodes), np.bool_)
    for k in range(len(nodes)):
        for part in parts:
            if nodes[k, 2 + part] and _is_in_patch(frame, nodes[k, 0], nodes[k, 1], part):
                is_dropout[k] = True
    return is_dropout


@inner_kernel
def _get_part(value: complex, part: int) -> complex:
    return complex(value.real if part != V else 0.0, value.imag if part != U else 0.0)


@inner_kernel
def _is_in_patch(frame: np.ndarray, i: int, j: int, part: int) -> bool:
    """Return whether `part` is zero at a node, and at enough of its neighbours or all valid ones.

    An isolated zero vector counts too, since packing rounds single components to 0 far more often.
    """
    if _get_part(frame[i, j], part) != 0:
        return False
    zero_count = valid_count = -1
    for p in range(max(i - 1, 0), min(i + 2, frame.shape[0])):
        for q in range(max(j - 1, 0), min(j + 2, frame.shape[1])):
            zero_count += _get_part(frame[p, q], part) == 0
            valid_count += not math.isnan(frame[p, q].real)
    return part == VECTOR or zero_count >= min(_MIN_ZERO_NEIGHBOURS, valid_count)


@kernel
def _sum_zero_runs(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the sums (term, frame, part) over each node's runs of consecutive zero frames."""
    totals = np.zeros((4, len(values), 3))
    for k in range(len(nodes)):
        i, j = nodes[k, 0], nodes[k, 1]
        series = values[:, i, j]
        for part in range(3):
            before = -1
            for after in range(len(series) + 1 if nodes[k, 2 + part] else 0):
                if after < len(series) and not _is_nonzero(series[after], part):
                    continue
                if after > before + 1:
                    _add_run(values, i, j, part, before, after, totals)
                before = after
    return totals


@inner_kernel
def _is_nonzero(value: complex, part: int) -> bool:
    return not math.isnan(value.real) and _get_part(value, part) != 0


@inner_kernel
def _add_run(
    values: np.ndarray, i: int, j: int, part: int, before: int, after: int, totals: np.ndarray
) -> None:
    """Add a node's zeros between two frames to `totals`. Either may lie outside the record."""
    series, is_predicted = values[:, i, j], False
    first = last = 0j
    error = adjacent = 0.0
    for n in range(before + 1, after):
        if not _is_in_patch(values[n], i, j, part):
            continue
        if not is_predicted:
            first, last, error, adjacent = _predict_run(series, part, before, after)
            is_predicted = True
        prediction = first + (last - first) * (n - before) / (after - before)
        totals[_COUNT, n, part] += 1
        totals[_PREDICTION, n, part] += abs(prediction) ** 2
        totals[_ERROR, n, part] += error**2
        totals[_ADJACENT, n, part] += adjacent


@inner_kernel
def _predict_run(
    series: np.ndarray, part: int, before: int, after: int
) -> tuple[complex, complex, float, float]:
    """Return a linear prediction's end values, hold-out error, and mean squared end speed."""
    first = _get_part(series[before if before >= 0 else after], part)
    last = _get_part(series[after if after < len(series) else before], part)
    adjacent = (abs(first) ** 2 + abs(last) ** 2) / 2
    step, curvature = _measure_differences(series, part, before, after)
    if before >= 0 and after < len(series):
        error = (
            min(step, curvature * (after - before) ** 2 / 8) if curvature >= 0 else max(step, 0.0)
        )
        return first, last, error, adjacent
    if after - before == 2 and 0 <= curvature < step:  # an end frame, which the trend predicts best
        trend = 2 * first - _get_part(series[before - 1 if before >= 0 else after + 1], part)
        return trend, trend, curvature, adjacent
    return first, last, step if step >= 0 else abs(first), adjacent


@inner_kernel
def _measure_differences(
    series: np.ndarray, part: int, before: int, after: int
) -> tuple[float, float]:
    """Return the largest first and second difference in the frames beside a run; -1 if none."""
    max_step = max_curvature = -1.0
    for start, direction in (before, -1), (after, 1):
        previous_step = 0j
        for count in range(_TEST_COUNT):
            n = start + direction * count
            if not 0 <= n + direction < len(series) or not _is_nonzero(series[n + direction], part):
                break
            step = _get_part(series[n + direction] - series[n], part)
            max_step = max(max_step, abs(step))
            if count:
                max_curvature = max(max_curvature, abs(step - previous_step))
            previous_step = step
    return max_step, max_curvature
