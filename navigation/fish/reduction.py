"""Fit the reduced model `undulating` to the trajectories of a resolved fish."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from navigation.swimmers.kinds import Undulating
from navigation.trajectory import Trajectory
from wakes import Flow

SUBSTEP_COUNT = 4  # explicit Euler substeps of the model in each half beat

FlowSamples = list[tuple[float, SimpleNamespace]]  # the heading and the local flow in each substep


class ReducedModel(NamedTuple):
    """A fitted swimmer, with the rms errors of its mean velocity and turn rate over one beat."""

    swimmer: Undulating
    speed_error: float
    turn_error: float


def reduce_fish(
    swims: Sequence[Trajectory], flow: Flow, speed: float, length: float = 1.0
) -> ReducedModel:
    """Fit `Undulating` by nonlinear least squares on each beat's displacement and rotation.

    The model is driven by the stored flow along the recorded path, so its errors do not accumulate.

    Parameters
    ----------
    swims : sequence of Trajectory
        Episodes of the resolved fish, such as those of `at_random`.
    flow : Flow
        The stored wake from which those episodes started.
    speed : float
        The fish's top speed in still water.
    length : float
        The fish's length. An error of one radian has the weight of half this length.

    Returns
    -------
    ReducedModel
        The swimmer's parameters are rounded to three significant digits.
    """
    from scipy.optimize import least_squares  # slow to import

    names, defaults = list(Undulating.model_fields), Undulating()
    swims = [_drop_shortened_step(trajectory) for trajectory in swims]
    samples = [_sample_flow_along(trajectory, flow) for trajectory in swims]

    def compute_errors(values: np.ndarray) -> np.ndarray:
        swimmer = Undulating(**dict(zip(names, values, strict=True))).with_limits(speed, 1.0)
        pairs = zip(swims, samples, strict=True)
        return np.vstack([_compute_rate_errors(swimmer, *pair) for pair in pairs])

    # A time constant below the substep would make the Euler integration overshoot.
    substep = np.diff(swims[0].t[:2]).item() / SUBSTEP_COUNT
    lower_bounds = [substep if name.endswith("_time") else 0.0 for name in names]
    guess = np.maximum([getattr(defaults, name) for name in names], np.add(lower_bounds, 1e-3))
    fit = least_squares(
        lambda values: (compute_errors(values) * (1, 1, length / 2)).ravel(),
        guess,
        bounds=(lower_bounds, np.inf),
    )
    u_error, v_error, turn_error = np.sqrt((compute_errors(fit.x) ** 2).mean(axis=0))
    rounded = {name: float(f"{value:.3g}") for name, value in zip(names, fit.x, strict=True)}
    return ReducedModel(Undulating(**rounded), float(np.hypot(u_error, v_error)), float(turn_error))


def _drop_shortened_step(trajectory: Trajectory) -> Trajectory:
    """Remove a last step that the time limit shortened, since the fit assumes equal steps."""
    durations = np.diff(trajectory.t)
    if trajectory.outcome == "timeout" and durations[-1] < durations[0] * (1 - 1e-6):
        return trajectory.resample(trajectory.t[:-1])
    return trajectory


def _sample_flow_along(trajectory: Trajectory, flow: Flow) -> FlowSamples:
    """Return the heading and the local flow at the midpoint of each substep."""
    rows = np.arange(len(trajectory.t))
    midpoints = (np.arange(SUBSTEP_COUNT * (len(rows) - 1)) + 0.5) / SUBSTEP_COUNT
    t, x, y, theta = (np.interp(midpoints, rows, column) for column in trajectory)
    table = np.vstack(flow.derivatives(x, y, np.minimum(t, flow.end))[:3]).T
    names = "u", "v", "du_dx", "dv_dx", "du_dy", "dv_dy"
    samples = (SimpleNamespace(**dict(zip(names, row, strict=True))) for row in table.tolist())
    return list(zip(theta.tolist(), samples, strict=True))


def _compute_rate_errors(
    swimmer: Undulating, trajectory: Trajectory, samples: FlowSamples
) -> np.ndarray:
    """Return the errors in the mean dx/dt, dy/dt and dθ/dt over each beat: shape (steps - 1, 3)."""
    time_step = np.diff(trajectory.t[:2]).item()
    actions = trajectory.interval_controls.repeat(SUBSTEP_COUNT, 0)
    surge, yaw, pose_rates = 0.0, 0.0, []
    for (theta, water), (bend, beat) in zip(samples, actions, strict=True):
        state = SimpleNamespace(theta=theta, surge=surge, yaw=yaw)
        control = SimpleNamespace(bend=bend, beat=beat)
        *pose_rate, surge_rate, yaw_rate = swimmer.rates(state, control, water)
        surge += surge_rate * time_step / SUBSTEP_COUNT
        yaw += yaw_rate * time_step / SUBSTEP_COUNT
        pose_rates.append(pose_rate)
    predicted = np.reshape(pose_rates, (-1, SUBSTEP_COUNT, 3)).mean(axis=1)
    step_errors = predicted - np.diff(trajectory.poses[:, :3], axis=0) / time_step
    return (step_errors[1:] + step_errors[:-1]) / 2  # a beat is two consecutive steps
