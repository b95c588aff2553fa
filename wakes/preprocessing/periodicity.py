"""Periodic flows: estimating the period, phase-averaging a record, and verifying the cycle.

A `series` holds the fluctuations of u + iv at a sample of nodes, with the shape (t, nodes). Its
power is its mean squared modulus.
"""

import math
from typing import Any

import numpy as np

from solver.errors import InputError
from wakes.preprocessing.axes import build_uniform_axis, compute_stable_weights, resample_axis

_SAMPLE_NODE_COUNT = 2000  # bounds the cost on a large grid
_MODE_COUNT = 6  # leading POD modes in which the period is estimated; they exclude most noise
_MAX_LAG_FRACTION = 0.7  # of the record, so that about one and a half cycles suffice
_MAX_LAG_COUNT = 4000  # bounds the cost of the scan, which otherwise steps by a quarter of a frame
# The mismatch at a lag is 0 for identical frames and 1 for uncorrelated ones. A period is a local
# minimum below this fraction of the largest mismatch at shorter lags, and below this value.
_MAX_RELATIVE_MISMATCH, _MAX_MISMATCH = 0.4, 0.5
# The mismatch allowed between cycles. Real wakes differ from cycle to cycle.
_CYCLE_TOLERANCE, _MEASURED_CYCLE_TOLERANCE = 0.1, 0.5


def sample_fluctuations(values: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Return the series of a record (t, x, y) at a fixed random sample of its fluid nodes."""
    fluid_nodes = np.argwhere(~solid)
    indices = np.random.default_rng(0).permutation(len(fluid_nodes))[:_SAMPLE_NODE_COUNT]
    sample = values[:, *fluid_nodes[indices].T].astype(complex)
    series = sample - sample.mean(axis=0)
    # The fluctuations of a steady flow are rounding errors, so set them to 0.
    return series * (_compute_power(series) > 1e-12 * _compute_power(sample))


def find_period(series: np.ndarray, t: np.ndarray) -> float:
    """Return the shortest lag at which the series nearly best matches itself.

    A scan finds that minimum of the mismatch, and Brent's method refines it over multiple cycles.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    uniform_t = build_uniform_axis(t)
    record = resample_axis(series, t, uniform_t)
    vectors, singular_values, _ = np.linalg.svd(
        np.hstack([record.real, record.imag]), full_matrices=False
    )
    modes = (vectors * singular_values)[:, :_MODE_COUNT]
    step, max_lag = uniform_t[1], _MAX_LAG_FRACTION * uniform_t[-1]

    def compute_mismatch(lag: float) -> float:
        return _compute_difference_power(modes, uniform_t, lag) / (2 * _compute_power(modes) or 1)

    lags = np.arange(1, max_lag / step, max(0.25, len(uniform_t) / _MAX_LAG_COUNT)) * step
    mismatches = np.array([compute_mismatch(lag) for lag in lags])
    minima = [
        n
        for n in range(1, len(lags) - 1)
        if mismatches[n - 1] > mismatches[n] <= mismatches[n + 1]
        and mismatches[n] < _MAX_RELATIVE_MISMATCH * mismatches[:n].max()
    ]
    if not minima or mismatches[minima].min() > _MAX_MISMATCH:
        raise InputError(
            "no period was found in these frames; give at least one and a half cycles, "
            "or omit `period` to keep them as a record"
        )
    # Multiples of the period match about equally well, so take the first that is near the best.
    threshold = 1.5 * mismatches[minima].min() + 0.03
    period, cycle_count = next(lags[n] for n in minima if mismatches[n] <= threshold), 1
    while cycle_count * period <= max_lag:  # each doubling of the lag halves the error
        bracket = cycle_count * period - step, cycle_count * period + step
        best = minimize_scalar(compute_mismatch, bounds=bracket, options={"xatol": 1e-4 * step})
        period, cycle_count = best.x / cycle_count, 2 * cycle_count
    return float(period)


def compute_phase_average(t: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the stencil that averages the record's complete cycles at uniform phases.

    Returns
    -------
    indices, weights : numpy.ndarray
        The frames and their weights, each of shape (phases, width).
    cycle_count : int
        The number of cycles in the average.
    """
    step = float(np.median(np.diff(t)))
    if not 0 < period <= t[-1] + 1.6 * step:
        raise InputError(
            f"{len(t)} frames {step:g} apart do not span the period {period:g}; "
            "give at least one period"
        )
    if period < 1.9 * step:
        raise InputError(
            f"the period {period:g} is under two frames, which are {step:g} apart; check its unit"
        )
    phase_count = math.ceil(period / build_uniform_axis(t)[1] - 0.01)
    if abs(period - phase_count * step) < step / 100:  # then the frames need no interpolation
        period = phase_count * step
    cycle_count = max(1, int((t[-1] + 1.01 * step) / period))
    times = (
        np.arange(phase_count)[:, None] / phase_count + np.arange(cycle_count)
    ).ravel() * period
    frames, span = np.arange(len(t)), cycle_count * period
    if (
        t[-1] < span - step / 4
    ):  # the record stops short of a cycle's end, so continue it periodically
        frames, t = np.tile(frames, 3), np.r_[t - span, t, t + span]
    nodes, weights = compute_stable_weights(t, times)
    return (
        frames[nodes].reshape(phase_count, -1),
        weights.reshape(phase_count, -1) / cycle_count,
        cycle_count,
    )


def check_periodicity(series: np.ndarray, t: np.ndarray, period: float, measured: bool) -> None:
    """Raise `InputError` if cycles differ, cancel in the average, or end in a discontinuity."""
    indices, weights, cycle_count = compute_phase_average(t, period)
    cycle = sum(weights[:, k, None] * series[indices[:, k]] for k in range(indices.shape[1]))
    cycle, power = np.asarray(cycle), _compute_power(series)
    # Fourth differences suppress a smooth signal, and multiply the power of white noise by 70.
    uniform = resample_axis(series, t, build_uniform_axis(t))
    noise = (
        float(np.median(_compute_power(np.diff(uniform, 4, axis=0), 1))) / 70
        if len(uniform) > 4
        else 0.0
    )
    tolerance = _MEASURED_CYCLE_TOLERANCE if measured else _CYCLE_TOLERANCE
    max_difference = 2 * (2 * noise + tolerance * power)
    differs = t[-1] >= period and _compute_difference_power(series, t, period) > max_difference
    cancels = cycle_count > 1 and _compute_power(cycle) < (0.7 - tolerance) * (power - 2 * noise)
    if power and (differs or cancels or _has_discontinuity(cycle, (3 * tolerance) ** 2 * power)):
        raise InputError(
            f"the flow does not repeat after {period:g}, so its loop would jump; give the true "
            'period, estimate it with `period="auto"`, or omit `period` to keep a record'
        )


def _has_discontinuity(cycle: np.ndarray, min_power: float) -> bool:
    """Return whether a difference of order 1 to 4 is 3 times larger at the wrap than elsewhere."""
    for order in range(1, min(4, len(cycle) - 2) + 1 if len(cycle) > 3 else 0):
        powers = _compute_power(np.diff(np.vstack([cycle, cycle[:order]]), order, axis=0), 1)
        if powers[-order:].max() > max(9 * powers[:-order].max(), min_power):
            return True
    return False


def _compute_difference_power(series: np.ndarray, t: np.ndarray, lag: float) -> float:
    """Return the power of series(t + lag) − series(t)."""
    has_partner = t + lag <= t[-1] * (1 + 1e-12)
    return _compute_power(resample_axis(series, t, t[has_partner] + lag) - series[has_partner])


def _compute_power(values: np.ndarray, axis: int | None = None) -> Any:
    return np.mean(np.abs(values) ** 2, axis)
