"""Run complete episodes of a resolved fish, under a policy or with random exploration."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from navigation.fish.episode import FISH, Episode, Resolved, task_for
from navigation.policy import Policy, load_policy
from navigation.swimmers.integrator import OUTCOMES, RUNNING
from navigation.task.cases import validate_cases
from navigation.trajectory import Trajectory
from solver.bodies.fish import Fish
from solver.common.parallel import map_in_parallel, resolve_worker_count
from solver.errors import InputError
from wakes import Flow, load

# Random exploration, which must resemble purposeful swimming; see `at_random`.
HOLD_STEP_RANGE = 3, 10  # minimum and maximum steps for which a random set point is held
HEADING_DEVIATION = 0.7  # standard deviation of the heading set point about upstream, in radians
HEADING_GAIN = 1.5  # bend for each radian of heading error


def build_fish_trajectory(poses: np.ndarray, actions: np.ndarray, outcome: str) -> Trajectory:
    """Return the trajectory of a fish's episode. The controls in its last row are 0.

    Parameters
    ----------
    poses : ndarray, shape (steps + 1, 4)
        x, y, theta and t, at the start and after each step.
    actions : ndarray, shape (steps, 2)
        The bend and the beat of each step.
    outcome : str
    """
    x, y, theta, t = poses.T
    bend, beat = np.vstack([actions, np.zeros(2)]).T
    return Trajectory(t, x, y, theta, {"bend": bend, "beat": beat}, outcome=outcome)


def run_fish_episode(
    episode: Episode, choose_action: Callable[[Episode], np.ndarray]
) -> Trajectory:
    """Step `episode` to its end with the actions of `choose_action`, and return its trajectory."""
    poses, actions = [episode.pose], []
    while episode.outcome == RUNNING:
        episode.step(choose_action(episode))
        poses.append(episode.pose)
        actions.append(episode.action)
    outcome = OUTCOMES[episode.outcome]
    trajectory = build_fish_trajectory(np.array(poses), np.array(actions), outcome)
    return trajectory.with_flow(episode.flow)


def at_random(episode: Episode) -> Trajectory:
    """Run an episode with random set points, to collect data for `reduce_fish`.

    A proportional controller turns the fish to random headings around upstream, mostly at the full
    beat. Independent random actions would make it tumble, and a model fitted to such data
    overestimates its progress.

    Parameters
    ----------
    episode : Episode
        A new episode, whose generator supplies the set points.

    Returns
    -------
    Trajectory
    """
    random, count = episode.random, episode.task.max_steps
    headings = random.normal(0, HEADING_DEVIATION, count)
    beats = random.uniform(0, 6, count).clip(max=1)  # five in six are at the full beat
    hold_steps = random.integers(*HOLD_STEP_RANGE, count, endpoint=True)
    set_points = np.column_stack([headings, beats]).repeat(hold_steps, axis=0)

    def choose_action(episode: Episode) -> np.ndarray:
        heading, beat = set_points[episode.steps]
        return np.array([HEADING_GAIN * math.remainder(heading - episode.theta, math.tau), beat])

    return run_fish_episode(episode, choose_action)


def swim_resolved(
    policy: Policy | str | Path,
    flow: Flow | str | Path,
    cases: Any,
    *,
    fish: Fish = FISH,
    resolution: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> list[Trajectory]:
    """Control a resolved fish with a policy that was trained for the swimmer `undulating`.

    Parameters
    ----------
    policy : Policy or path
    flow : Flow, str or path
        A computed wake of fixed bodies.
    cases : path, DataFrame or array_like of shape (n, 6)
    fish : Fish
        Its half beat must equal the policy's `time_step`.
    resolution : float, optional
        The solver's cells per unit length; by default as for the `swim` command.
    workers : int, optional
        The number of processes; by default one for each core. It does not affect the results.
    executor : Executor, optional
        Runs the episodes in place of local processes.

    Returns
    -------
    list of Trajectory
        One for each case, with its `outcome` and `time`.
    """
    policy, flow = policy if isinstance(policy, Policy) else load_policy(policy), load(flow)
    task = task_for(fish, policy.task)
    if not np.isclose(task.time_step, policy.task.time_step):
        raise InputError(
            f"the policy has time_step={policy.task.time_step:g}, and this fish's half beat is "
            f"{task.time_step:g}; train the policy with that time_step"
        )
    resolved, cases = Resolved(flow, task, fish, resolution), validate_cases(cases, flow, task)
    for case in cases:
        resolved.build_solver_case(*case[:3])  # rejects a start near a body before any work
    run_case = functools.partial(_run_policy, resolved, policy, cases)
    worker_count = workers if executor and workers else resolve_worker_count(workers)
    trajectories = map_in_parallel(run_case, range(len(cases)), worker_count, executor, "episode")
    return [trajectory.with_flow(flow) for trajectory in trajectories]


def _run_policy(resolved: Resolved, policy: Policy, cases: np.ndarray, index: int) -> Trajectory:
    """Run one case in a worker. The result is detached from the flow, to keep its pickle small."""
    episode = Episode(resolved, cases[index], np.random.default_rng(index))
    return run_fish_episode(episode, lambda episode: policy.act(episode.readings)).with_flow(None)
