"""The reward and the timeout of one step, shared by the compiled swimmers and the resolved fish."""

import math
from typing import NamedTuple

from navigation.swimmers.integrator import ARRIVED, RUNNING, TIMEOUT
from navigation.task.task import MAX_STEPS, Task
from solver.common.jit import jitable
from solver.errors import InputError


class StepRules(NamedTuple):
    """A task's horizon and reward weights, as plain numbers that kernels can read."""

    time_step: float
    max_steps: float  # fractional if the time limit shortens the last step
    last_start_time: float  # a step that starts later would run past the end of the record
    progress_reward: float
    arrival_reward: float
    failure_reward: float
    step_reward: float

    @classmethod
    def from_task(cls, task: Task, end_time: float = math.inf) -> StepRules:
        """Return the rules of `task` in a flow that is defined up to `end_time`."""
        if task.max_steps > MAX_STEPS:
            raise InputError(
                f"time_limit = {task.time_limit:g} is {task.max_steps:,} steps of time_step = "
                f"{task.time_step:g}, and the maximum is {MAX_STEPS:,}; "
                "raise `time_step` or lower `time_limit`"
            )
        # The tolerances keep rounding errors from adding or removing a step.
        max_steps = max(round(task.time_limit / task.time_step, 9), 1e-9)
        last_start_time = end_time - task.time_step * (1 - 1e-6)
        weights = task.reward.progress, task.reward.arrival, task.reward.failure, task.reward.step
        return cls(*map(float, (task.time_step, max_steps, last_start_time, *weights)))


@jitable
def score_step(
    rules: StepRules, outcome: int, progress: float, step_count: int, total_steps: int, t: float
) -> tuple[float, int]:
    """Return the reward for a move, and its outcome after applying the time limits.

    Parameters
    ----------
    rules : StepRules
    outcome : int
        The terminal event of the move, from `detect_termination`, or RUNNING.
    progress : float
        The decrease in the distance to the goal.
    step_count : int
        The number of time steps in the move.
    total_steps : int
        The number of time steps in the episode, including the move.
    t : float
        The flow's time after the move.
    """
    reward = rules.progress_reward * progress + rules.step_reward * step_count
    if outcome == ARRIVED:
        reward += rules.arrival_reward
    elif outcome != RUNNING:
        reward += rules.failure_reward
    elif total_steps >= rules.max_steps or t > rules.last_start_time:
        outcome = TIMEOUT
    return reward, outcome
