"""Classification of a recorded flow as steady, periodic, irregular or transient.

Velocity tolerances apply to the largest difference anywhere, in units of `Case.reference_speed`.
"""

import math
from typing import NamedTuple

import numpy as np

from wakes.solver_run.force_history import ForceHistory
from wakes.solver_run.recording import Recording

PERIODIC_TOLERANCE = 0.015  # between velocities one period apart
STEADY_TOLERANCE = 1e-3  # between velocities STEADY_LAG apart
STEADY_LAG = 5.0  # about one shedding period
CYCLES_PER_PERIOD = 1, 2  # some wakes repeat only every other shedding cycle
OBSERVATION_TIME = 130.0  # for which a wake is recorded before it may be called irregular
# A wake that repeats within this tolerance is observed this many times as long, since oscillations
# of its far wake may still be decaying.
NEARLY_PERIODIC_TOLERANCE, EXTENDED_OBSERVATION_FACTOR = 0.2, 4


class Classification(NamedTuple):
    """The field names are keys of a wake file's results."""

    regime: str
    period: float | None
    loop_mismatch: float


def classify_converged_flow(forces: ForceHistory, recording: Recording) -> Classification | None:
    """Return "steady" or "periodic", if both the forces and the whole field have converged."""
    if forces.is_constant and not forces.may_be_growing:
        change = recording.measure_mismatch(STEADY_LAG * forces.time_scale, 0)
        if change < STEADY_TOLERANCE:
            return Classification("steady", None, change)
    for cycles in CYCLES_PER_PERIOD if forces.may_be_periodic else ():
        is_locked = forces.has_settled_amplitude(0.002, cycles) and forces.has_converged(cycles)
        if is_locked and (result := _classify_as_periodic(forces.get_period(cycles), recording)):
            return result
    return None


def classify_observed_flow(
    forces: ForceHistory, recording: Recording, cycle_changes: np.ndarray, observed_time: float
) -> Classification | None:
    """Classify a flow after `OBSERVATION_TIME` or more, unless it is still in a transient.

    `cycle_changes` has rows of t and `measure_cycle_change` at that time.
    """
    min_time = OBSERVATION_TIME * forces.time_scale
    recent = _select_recent(cycle_changes, 0.75 * min_time)
    # Under constant forces the field changes smoothly, so even a slight trend is real.
    if _has_trend(recent, 0.99 if forces.is_constant else 0.8) or not are_forces_stationary(forces):
        return None
    # Discretisation noise can hide a steady or periodic flow from `classify_converged_flow`.
    if forces.is_constant and recent.max() < PERIODIC_TOLERANCE / 3:
        return Classification("steady", None, recent[-1])
    for cycles in CYCLES_PER_PERIOD if forces.may_be_periodic else ():
        is_regular = forces.has_settled_amplitude(0.02, cycles)
        if is_regular and (result := _classify_as_periodic(forces.get_period(cycles), recording)):
            return result
    extended_time = EXTENDED_OBSERVATION_FACTOR * min_time
    if np.median(recent) < NEARLY_PERIODIC_TOLERANCE and (
        observed_time < extended_time
        or _has_trend(_select_recent(cycle_changes, extended_time), 0.8)
    ):
        return None
    return classify_as_aperiodic("irregular", forces, recording)


def classify_as_aperiodic(
    regime: str, forces: ForceHistory, recording: Recording
) -> Classification:
    """Return `regime`, with the largest change in velocity over one cycle as its mismatch."""
    lag = min(_estimate_cycle_time(forces), (recording.times[-1] - recording.times[0]) / 2)
    return Classification(regime, None, recording.measure_mismatch(lag, lag))


def are_forces_stationary(forces: ForceHistory) -> bool:
    """Return whether the forces are constant, periodic, or irregular without a trend."""
    if forces.is_constant and not forces.is_oscillating:
        return not forces.may_be_growing
    return any(map(forces.has_converged, CYCLES_PER_PERIOD)) or not forces.has_trend


def measure_cycle_change(forces: ForceHistory, recording: Recording) -> float:
    """Return the largest change in velocity since one cycle ago; infinite if it is not recorded."""
    if not recording.times:
        return math.inf
    return recording.measure_mismatch(_estimate_cycle_time(forces), 0)


def _select_recent(cycle_changes: np.ndarray, duration: float) -> np.ndarray:
    return cycle_changes[cycle_changes[:, 0] >= cycle_changes[-1, 0] - duration, 1]


def _has_trend(values: np.ndarray, ratio: float) -> bool:
    """Compare the medians of the thirds of `values`, and of the thirds of their later half.

    A trend is a change by `ratio` from each third to the next, or by a factor of 2 overall.
    """
    for part in values, values[len(values) // 2 :]:
        a, b, c = np.median(np.repeat(part, 3).reshape(3, -1), axis=1)
        if c < ratio * b < ratio**2 * a or a < ratio * b < ratio**2 * c or not a / 2 <= c <= 2 * a:
            return True
    return False


def _estimate_cycle_time(forces: ForceHistory) -> float:
    if len(forces.crossings) < 3 or forces.is_constant:
        return STEADY_LAG * forces.time_scale
    return min(np.median(np.diff(forces.crossings[-4:])), 3 * STEADY_LAG * forces.time_scale)


def _classify_as_periodic(period: float, recording: Recording) -> Classification | None:
    # One instant is a cheap test, so it precedes that of the whole period.
    if recording.measure_mismatch(period, 0) >= PERIODIC_TOLERANCE:
        return None
    mismatch = recording.measure_mismatch(period, period)
    return Classification("periodic", period, mismatch) if mismatch < PERIODIC_TOLERANCE else None
