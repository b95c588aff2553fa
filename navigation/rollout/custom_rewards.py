"""The rewards that the compiled step does not compute: energy, proximity and a user's function."""

import numpy as np

from navigation.task.rewards import Move, RewardFunction
from navigation.task.task import Task
from solver.errors import InputError


def add_energy_and_proximity(
    rewards: np.ndarray, task: Task, move: Move, steps: np.ndarray
) -> None:
    """Add to `rewards` (n,) in place. `steps` (n,) counts each episode's steps so far."""
    if "speed" in move.action:
        # A failure is charged full power up to the discount's horizon. Otherwise a policy could
        # save energy by ending its episode early.
        horizon = np.minimum(task.max_steps - steps, 1 / (1 - task.reward.discount + 1e-9))
        failure_energy = move.failed * horizon * task.time_step * task.power(task.speed)
        rewards -= task.reward.energy * (move.energy + failure_energy)
    if task.goal_type.rewards_proximity:
        distance_scale = max(task.arrival_radius, 2 * task.speed * task.time_step)
        rewards += task.reward.nearness / (1 + move.distance / distance_scale) * ~move.failed


def call_reward_function(function: RewardFunction, task: Task, move: Move) -> np.ndarray:
    """Return a user's rewards, after checking that they are finite and have shape () or (n,)."""
    rewards = np.asarray(function(move), float)
    if rewards.shape not in ((), move.x.shape) or not np.isfinite(rewards).all():
        raise InputError(
            f"the reward function '{task.reward.function}' returned NaN, infinity or the shape "
            f"{rewards.shape}; return one finite number for each swimmer, in the shape "
            f"{move.x.shape}"
        )
    return rewards
