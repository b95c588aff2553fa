"""Run a batch of episodes to their end under one controller, and measure or record them."""

import math

import numpy as np

from navigation.controllers.base import Controller, PoseController
from navigation.rollout.batch import SwimmerBatch
from navigation.sensors.base import reading_names
from navigation.sensors.case_noise import CaseNoise
from navigation.swimmers.integrator import OUTCOMES, RUNNING, TIMEOUT
from navigation.swimmers.state import EXTRA, GOAL_DISTANCE, TIME
from navigation.trajectory import Trajectory
from solver.errors import InputError
from wakes.projection import project_limits


class TrajectoryRecorder:
    """Collects one row for each running swimmer and step, and sorts the rows into trajectories."""

    def __init__(self, swimmers: SwimmerBatch) -> None:
        self._swimmers = swimmers
        self._blocks: list[np.ndarray] = []

    def record_step(
        self, case_indices: np.ndarray, actions: np.ndarray, mask: np.ndarray | slice = slice(None)
    ) -> None:
        """Append the current state of the swimmers in `mask`, with the actions that follow it."""
        swimmers = self._swimmers
        parts = swimmers.get_poses(), actions, swimmers.state[EXTRA:], swimmers.readings
        self._blocks.append(np.vstack([case_indices, *parts])[:, mask].T)

    def build_trajectories(self, outcomes: np.ndarray) -> list[Trajectory]:
        """Return the trajectory of each case, given the codes of the cases' outcomes."""
        swimmers = self._swimmers
        control_names, state_names = swimmers.control_names, swimmers.task.swimmer.extra_states
        names = tuple(reading_names(swimmers.task))
        column_splits = np.cumsum([1, 4, len(control_names), len(state_names)])
        table = np.concatenate(self._blocks)
        table = table[np.argsort(table[:, 0], kind="stable")]
        case_tables = np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1)
        trajectories = []
        for rows, outcome in zip(case_tables, outcomes, strict=True):
            _, poses, actions, extra_states, readings = np.split(rows, column_splits, axis=1)
            x, y, theta, t = poses.T
            trajectory = Trajectory(
                t,
                x,
                y,
                theta,
                dict(zip(control_names, actions.T, strict=True)),
                dict(zip(state_names, extra_states.T, strict=True)),
                readings=readings,
                reading_names=names,
                outcome=OUTCOMES[outcome],
                flow=swimmers.flow,
            )
            trajectories.append(trajectory)
        return trajectories


def run_episodes(
    controller: Controller,
    swimmers: SwimmerBatch,
    noise: CaseNoise,
    recorder: TrajectoryRecorder | None,
) -> dict[str, np.ndarray]:
    """Step until every episode has ended, and return the `measures` of an `Evaluation`.

    Each swimmer is removed from `swimmers` and `noise` as its episode ends.
    """
    task, initial_state = swimmers.task, swimmers.state.copy()
    count = initial_state.shape[1]
    case_indices = np.arange(count)  # of the swimmers that are still running
    final_state, outcomes = np.empty_like(initial_state), np.zeros(count, np.int8)
    totals = np.zeros((5, count))
    discount = 1.0
    while len(case_indices):
        actions = _compute_actions(controller, swimmers)
        previous_time = swimmers.state[TIME].copy()
        if recorder:
            recorder.record_step(case_indices, actions)
        rewards = swimmers.step(actions)
        dt, distance = swimmers.state[TIME] - previous_time, swimmers.state[GOAL_DISTANCE]
        energy, on_station = swimmers.compute_power(actions) * dt, distance <= task.arrival_radius
        increments = rewards, discount * rewards, energy, distance * dt, on_station * dt
        totals[:, case_indices] += increments
        discount *= task.reward.discount

        if (has_ended := swimmers.outcomes != RUNNING).any():
            if recorder:
                recorder.record_step(case_indices, 0 * actions, has_ended)
            outcomes[case_indices] = swimmers.outcomes
            final_state[:, case_indices[has_ended]] = swimmers.state[:, has_ended]
            running = np.flatnonzero(~has_ended)
            swimmers.keep_swimmers(running)
            noise.keep_streams(running)
            case_indices = case_indices[running]
    return _compute_measures(swimmers, initial_state, final_state, outcomes, totals)


def _compute_measures(
    swimmers: SwimmerBatch,
    initial_state: np.ndarray,
    final_state: np.ndarray,
    outcomes: np.ndarray,
    totals: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the `measures` of an `Evaluation`, each of shape (n,).

    The states have shape (rows, n). `totals` (5, n) holds the sums that `run_episodes` accumulates.
    """
    task, flow = swimmers.task, swimmers.flow
    reward, value, energy, distance_integral, time_on_station = totals
    # Remove rounding errors, so that eleven steps of 0.1 last exactly 1.1 for any start time.
    time = np.round((final_state[TIME] - initial_state[TIME]) / task.time_step, 8) * task.time_step
    time = np.round(time, 12 - math.floor(math.log10(task.time_limit)))
    available_time = np.minimum(task.time_limit, flow.end - initial_state[TIME])
    left, right, bottom, top = project_limits(flow.projection, swimmers.limits)
    diagonal = math.hypot(right - left, top - bottom)
    failure_penalty = np.where(outcomes == TIMEOUT, 0, available_time - time) * diagonal
    return {
        "outcome": outcomes,
        "time": time,
        "allowed": available_time,
        "range": task.speed * available_time,
        "reward": reward,
        "value": value,
        "energy": energy,
        "gain": initial_state[GOAL_DISTANCE] - final_state[GOAL_DISTANCE],
        "distance": (distance_integral + failure_penalty) / available_time,
        "on_station": time_on_station / available_time,
    }


def _compute_actions(controller: Controller, swimmers: SwimmerBatch) -> np.ndarray:
    """Call the controller, and return its checked and clipped actions with shape (controls, n)."""
    names = swimmers.control_names
    expected_shape = len(swimmers.steps), len(names)
    uses_poses = isinstance(controller, PoseController)
    observations = swimmers.get_poses() if uses_poses else swimmers.readings.copy()
    actions = np.asarray(controller(observations.T), float)
    actions = actions[:, None] if actions.ndim == 1 else actions
    # Clipping makes any other infinite action finite.
    has_infinite_heading = swimmers.has_heading_control and np.isinf(actions).any()
    if actions.shape != expected_shape or np.isnan(actions).any() or has_infinite_heading:
        raise InputError(
            f"the policy returned NaN or the shape {actions.shape}, and the expected shape is "
            f"{expected_shape}; return a finite {' and '.join(names)} for each row of readings"
        )
    return swimmers.clip_actions(actions.T)
