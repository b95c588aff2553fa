"""Analysis of the bodies' forces: shedding cycles, convergence and statistics."""

from bisect import bisect
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Any, Self

import numpy as np

from solver.simulation import Simulation
from wakes.preprocessing.axes import compute_cubic_weights

SIGNAL_WINDOW = 100.0  # the time over which the body with the strongest shedding is chosen
CONSTANT_FORCE_TOLERANCE = 1e-3  # on a unit circle's force coefficients
PHASE_COUNT = 32  # samples in a cycle, at which two cycles are compared
# In units of the forces' rms variation: the largest change in a cycle, the largest change that may
# remain of a slow convergence, and a drift in a cycle that is too slow to wait for.
CYCLE_TOLERANCE, REMAINDER_TOLERANCE, NEGLIGIBLE_DRIFT = 3e-3, 0.02, 5e-4
# A shedding peak has this fraction of the lift's power within this relative distance of it.
PEAK_POWER_FRACTION, PEAK_HALF_WIDTH = 0.7, 0.15

Statistics = list[dict[str, Any]]  # for each body


def interpolate_history(times: np.ndarray, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Interpolate `rows`, which are sampled at `times`, to `t` with local cubics."""
    indices, weights = compute_cubic_weights(times, t)
    return np.einsum("tk,tk...->t...", weights, rows[indices])


class ForceHistory:
    """The forces on fixed bodies, whose cycles are those of the strongest lift.

    Parameters
    ----------
    history
        Rows of t, then each body's drag and lift coefficients.
    start_time
        Earlier rows are ignored, as long as eight rows remain.
    time_scale, force_scale
        The case's times and forces, over those of a unit circle.

    Attributes
    ----------
    times, forces
        Shapes (n,) and (n, 2 × bodies).
    signal
        Shape (n,): the quantity that defines the cycles.
    compared
        Like `forces`: the quantities that must repeat from cycle to cycle.
    """

    may_be_periodic = True

    def __init__(
        self,
        history: Sequence[np.ndarray],
        start_time: float,
        time_scale: float = 1,
        force_scale: float = 1,
    ) -> None:
        self.time_scale, self.tolerance = time_scale, CONSTANT_FORCE_TOLERANCE * force_scale
        first_row = min(bisect(history, start_time, key=itemgetter(0)), len(history) - 8)
        rows = np.array(history[first_row:])
        self.times, self.forces = rows[:, 0], rows[:, 1:]
        self.signal = self.select_strongest(self.forces[:, 1::2])
        self.compared = self.forces

    @classmethod
    def from_simulation(cls, simulation: Simulation, start_time: float) -> Self:
        case = simulation.case
        force_scale = case.breadth * case.reference_speed**2
        return cls(simulation.force_history, start_time, case.time_scale, force_scale)

    def select_recent(self, duration: float, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the last `duration` × `time_scale` of `forces`, or of `rows` at the same times."""
        rows = self.forces if rows is None else rows
        return rows[self.times > self.times[-1] - duration * self.time_scale]

    def select_strongest(self, columns: np.ndarray) -> np.ndarray:
        """Return the one of `columns` that has recently varied most."""
        return columns[:, self.select_recent(SIGNAL_WINDOW, columns).std(axis=0).argmax()]

    @cached_property
    def crossings(self) -> np.ndarray:
        """The cycles' start times: upward crossings of the signal's mid-range, with hysteresis."""
        recent = self.select_recent(25, self.signal)
        recent = recent[len(recent) // 3 :]
        signal = self.signal - (recent.max() + recent.min()) / 2
        rising = np.flatnonzero((signal[:-1] < 0) & (signal[1:] >= 0))
        hysteresis = max(np.ptp(recent) / 8, self.tolerance / 10)
        is_valid = [signal[a : b + 1].min() < -hysteresis for a, b in pairwise([0, *rising])]
        k = rising[np.array(is_valid, bool)]
        return self.times[k] - signal[k] * np.diff(self.times)[k] / np.diff(signal)[k]

    @property
    def is_constant(self) -> bool:
        """Whether the forces have stopped changing."""
        recent = self.select_recent(10)
        return len(recent) < len(self.times) and np.ptp(recent, axis=0).max() < 5 * self.tolerance

    @property
    def is_oscillating(self) -> bool:
        """Whether the signal has had enough cycles to show a trend, and still oscillates."""
        recent_time = self.times[-1] - 25 * self.time_scale
        return len(self.crossings) > 12 and self.crossings[-2] > recent_time

    @property
    def may_be_growing(self) -> bool:
        """Whether an oscillation, however small, may be growing from an unstable steady flow."""
        if len(self.select_recent(30)) == len(self.times):
            return True
        a, b, c = map(np.ptp, np.array_split(self.select_recent(30, self.signal), 3))
        return a < b < c and c > self.tolerance / 100

    @property
    def has_trend(self) -> bool:
        """Whether the forces are drifting to new values, and not returning to earlier ones.

        The first quarter of the history is ignored. The last quarter of the rest is compared with
        its first half and its third quarter.
        """
        bounds = self.crossings[self.crossings > np.interp(0.25, [0, 1], self.times[[0, -1]])]
        if len(bounds) < 9:
            return True
        cycles = self._resample_cycles(bounds)
        fundamental = np.fft.rfft(cycles[:, :, 1::2], axis=1)[:, 1] / PHASE_COUNT  # of each lift
        features = np.hstack([cycles.mean(1), cycles.std(1), fundamental.real, fundamental.imag])
        early, middle, late = np.split(features, [len(features) // 2, 3 * len(features) // 4])
        has_risen = (late.min(0) > early.max(0) + CYCLE_TOLERANCE) & (late.mean(0) > middle.mean(0))
        has_fallen = (late.max(0) < early.min(0) - CYCLE_TOLERANCE) & (
            late.mean(0) < middle.mean(0)
        )
        # Decaying beats stay within their earlier range, but successive cycles become more alike.
        changes = _compute_rms_difference(cycles[1:], cycles[:-1])
        a, b, c, d = map(np.median, np.array_split(changes, 4))
        is_locking = a > b > c > d > NEGLIGIBLE_DRIFT and d < 0.7 * a
        return bool(has_risen.any() or has_fallen.any() or is_locking)

    @property
    def status(self) -> str:
        """How far the forces are from converging, for a progress bar."""
        if len(self.crossings) < 3 or self.is_constant:
            return f"forces vary by {np.ptp(self.select_recent(10), axis=0).max():.1g}"
        change = _compute_rms_difference(*self._resample_cycles(self.crossings[-3:]))
        return f"forces change {change:.1%} per cycle (tolerance {CYCLE_TOLERANCE:.1%})"

    def get_period(self, cycle_count: int) -> float:
        """Return the duration of the last `cycle_count` cycles."""
        return self.crossings[-1] - self.crossings[-1 - cycle_count]

    def has_settled_amplitude(self, tolerance: float, cycle_count: int = 1) -> bool:
        """Return whether the signal's amplitude changed by under `tolerance` in `cycle_count`."""
        if len(self.crossings) < cycle_count + 2:
            return False

        def measure_range(k: int) -> float:
            t = self._choose_times(*self.crossings[[k - 1, k]])
            return np.ptp(interpolate_history(self.times, self.signal, t))

        return abs(measure_range(-1) / measure_range(-1 - cycle_count) - 1) < tolerance

    def has_converged(self, cycle_count: int = 1) -> bool:
        """Return whether all forces repeat after `cycle_count` cycles, and are not drifting.

        Weakly coupled bodies take hundreds of cycles to lock in phase, and change little in any
        one. So the change that remains, extrapolated as a geometric series, must be small too.
        """
        bounds = self.crossings[::-cycle_count][:18][::-1]
        lag = (len(bounds) - 2) // 2
        if lag < 2:
            return False
        cycles = self._resample_cycles(bounds)
        last_change, late_change, early_change = (
            _compute_rms_difference(cycles[-1 - a], cycles[-1 - b])
            for a, b in ((0, 1), (0, lag), (lag, 2 * lag))
        )
        is_negligible = late_change < NEGLIGIBLE_DRIFT * lag
        is_noise = lag >= 4 and late_change < 2 * last_change  # a drift would accumulate
        is_decaying = late_change**2 < REMAINDER_TOLERANCE * (early_change - late_change)
        return bool(last_change < CYCLE_TOLERANCE and (is_negligible or is_noise or is_decaying))

    def compute_statistics(self, start: float, end: float) -> tuple[Statistics, np.ndarray]:
        """Return each body's statistics between two times, and the sample times used.

        The interval is shortened to whole cycles if those cover most of it. It may be empty.
        """
        crossings = self.crossings[(start <= self.crossings) & (self.crossings <= end)]
        start = max(start, self.times[0])
        lifts = self._interpolate_forces(self._choose_times(start, end)).T[1::2]
        frequencies = [self._find_peak_frequency(lift, end - start) for lift in lifts]
        if len(crossings) > 1 and crossings[-1] - crossings[0] > (end - start) / 2:
            start, end = crossings[[0, -1]]
        t = self._choose_times(start, end)
        return _summarize_forces(self._interpolate_forces(t), frequencies), t

    def compute_periodic_statistics(self, period: float) -> tuple[Statistics, np.ndarray]:
        """Like `compute_statistics`, over the last `period` of a periodic flow.

        A body's frequency is that of its lift's strongest harmonic.
        """
        t = self._choose_times(self.crossings[-1] - period, self.crossings[-1])
        forces = self._interpolate_forces(t)
        frequencies = [
            (1 + np.abs(np.fft.rfft(lift)[1:]).argmax()) / period
            if self._is_varying(lift)
            else None
            for lift in forces.T[1::2]
        ]
        return _summarize_forces(forces, frequencies), t

    def _is_varying(self, lift: np.ndarray) -> bool:
        return np.ptp(lift) > self.tolerance / 10

    def _find_peak_frequency(self, lift: np.ndarray, duration: float) -> float | None:
        """Return the frequency of the spectral peak, if it is distinct and spans several cycles."""
        if not self._is_varying(lift):
            return None
        padding_factor = 64  # zero padding interpolates the spectrum
        windowed = (lift - lift.mean()) * np.hanning(len(lift))
        power = np.abs(np.fft.rfft(windowed, padding_factor * len(lift))) ** 2
        cycle_counts = np.arange(len(power)) / padding_factor
        peak = cycle_counts[power.argmax()]
        is_near = np.abs(cycle_counts - peak) < max(PEAK_HALF_WIDTH * peak, 1)
        is_distinct = peak > 4 and power[is_near].sum() > PEAK_POWER_FRACTION * power.sum()
        return peak / duration if is_distinct else None

    def _interpolate_forces(self, t: np.ndarray) -> np.ndarray:
        return interpolate_history(self.times, self.forces, t)

    def _choose_times(self, start: float, end: float) -> np.ndarray:
        """Return even times as dense as the history's, and at least 50 in a `time_scale`."""
        row_count = np.diff(np.searchsorted(self.times, [start, end])).item()
        count = max(50 * int((end - start) / self.time_scale + 1), row_count)
        return np.linspace(start, end, count, endpoint=False)

    def _resample_cycles(self, bounds: np.ndarray) -> np.ndarray:
        """Return `compared` with shape (cycles, phases, columns), over its recent rms variation."""
        t = np.linspace(bounds[:-1], bounds[1:], PHASE_COUNT, endpoint=False, axis=1)
        cycles = interpolate_history(self.times, self.compared, t.ravel()).reshape(*t.shape, -1)
        return cycles / np.sqrt(cycles[-4:].var(axis=1).sum(axis=1).mean())


def _compute_rms_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(((a - b) ** 2).sum(axis=-1).mean(axis=-1))


def _summarize_forces(forces: np.ndarray, frequencies: Sequence[float | None]) -> Statistics:
    return [
        {
            "strouhal": frequency,
            "drag_mean": drag.mean(),
            "lift_mean": lift.mean(),
            "lift_amplitude": np.ptp(lift) / 2,
            "lift_rms": lift.std(),
        }
        for drag, lift, frequency in zip(forces.T[::2], forces.T[1::2], frequencies, strict=True)
    ]
