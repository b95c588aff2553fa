"""The vectorised training environments, with automatic resets and the curriculum."""

from functools import partial

import numpy as np

from navigation.policy import EPISODE_DTYPE, convert_outputs_to_actions
from navigation.rollout.batch import SwimmerBatch
from navigation.swimmers.integrator import RUNNING
from navigation.task import paper
from navigation.task.areas import Area, Disc
from navigation.task.cases import TRAINING_STREAM, draw_cases, is_in_free_space, make_random_stream
from navigation.task.rewards import Power
from navigation.task.task import Task
from solver.common.checkpoints import Stateful
from solver.errors import InputError
from wakes import Flow

# The start curriculum (`grow_from`) reaches the task's start area at this fraction of training.
START_GROWTH_END = 0.6
# This fraction of starts stays in the initial area, so that the policy does not forget it.
INITIAL_START_FRACTION = 0.25
# Exploration may never find a small target area, so targets are first scattered over this radius,
# in the task's length scale. The scatter shrinks to zero at the second fraction of training.
TARGET_SCATTER_RADIUS, TARGET_SCATTER_END = 1.5, 0.4
# Reward weights are rescaled only if a scale of the task differs from the paper's by this factor.
REWARD_RESCALING_THRESHOLD = 5.0
CASE_BUFFER_SIZE = 1000  # cases drawn per call in all flows, which amortises the cost of drawing


class TrainingEnvironments(Stateful):
    """`count` environments that step together, divided evenly among the training flows.

    An environment whose episode has ended uses its next step to reset, as in Gymnasium's
    next-step autoreset. Arrays have one entry for each environment along their last axis.

    Parameters
    ----------
    flows
        The training flows. Each gets one `SwimmerBatch`.
    task
        The task. The attribute `task` is this one after `rescale_reward`.
    count
        The number of environments.
    seed
        The seed of `random`, which draws the cases and the sensor noise.
    grow_from
        The initial start area of a curriculum, or None for no start curriculum.
    total_steps
        The length of training, in steps of all environments together. It defines `progress`.
    squash
        The key in `SQUASHES` of the function that maps a network output to a control's range.
    """

    REMEMBER = (
        "random",
        "batches",
        "case_buffers",
        "steps",
        "returns",
        "episode_log",
        "episode_count",
    )

    def __init__(
        self,
        flows: list[Flow],
        task: Task,
        count: int,
        seed: int = 0,
        grow_from: Area | None = None,
        total_steps: int = 1,
        squash: str = "tanh",
    ) -> None:
        if len(flows) > count:
            raise InputError(
                f"`flow` lists {len(flows)} flows, but this learner has only {count} "
                f"environments; pass at most {count} flows"
            )
        self.flows, self.task, self.count = flows, rescale_reward(task), count
        self.grow_from, self.total_steps, self.squash = grow_from, total_steps, squash
        self.random = make_random_stream(TRAINING_STREAM, seed)
        self.steps = 0
        self.case_buffers = [np.empty((0, 6)) for _ in flows]
        edges = np.linspace(0, count, len(flows) + 1).astype(int)
        self.flow_slices = list(map(slice, edges[:-1], edges[1:], strict=True))
        self.batches = [
            SwimmerBatch(flow, self.task, self._take_cases(flow_index, size), self.random)
            for flow_index, (flow, size) in enumerate(zip(flows, np.diff(edges), strict=True))
        ]
        self.returns = np.zeros(count)  # the undiscounted return of each current episode
        self.episode_log, self.episode_count = np.zeros(0, EPISODE_DTYPE), 0

    @property
    def progress(self) -> float:
        """The completed fraction of training, from 0 to 1."""
        return min(self.steps / self.total_steps, 1.0)

    @property
    def episodes(self) -> np.ndarray:
        """One `EPISODE_DTYPE` record for each finished episode."""
        return self.episode_log[: self.episode_count]

    def gather(self, name: str) -> np.ndarray:
        """Return the `SwimmerBatch` array `name` for all environments.

        "readings" gives the observations, of shape (observation size, count).
        """
        return np.concatenate([getattr(batch, name) for batch in self.batches], axis=-1)

    def step(self, outputs: np.ndarray, repeat_count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Apply one action in every environment.

        Parameters
        ----------
        outputs
            The network's outputs plus any exploration noise, of shape (outputs, count).
        repeat_count
            The action repeat: the number of time steps for which the action is held.

        Returns
        -------
        rewards
            The reward summed over those time steps, of shape (count,).
        outcomes
            0 while an episode is running, and otherwise its index in `OUTCOMES`.
        """
        controls = self.batches[0].controls
        actions = np.array(convert_outputs_to_actions(controls, outputs, self.squash))
        rewards = np.empty(self.count)
        for flow_index, batch in enumerate(self.batches):
            flow_slice = self.flow_slices[flow_index]
            take_cases = partial(self._take_cases, flow_index)
            rewards[flow_slice] = batch.step(actions[:, flow_slice], take_cases, repeat_count)
        self.steps += self.count * repeat_count
        self.returns += rewards
        outcomes = self.gather("outcomes")
        if len(done_indices := (outcomes != RUNNING).nonzero()[0]):
            self._log_episodes(done_indices, outcomes)
            self.returns[done_indices] = 0
        return rewards, outcomes

    def _log_episodes(self, done_indices: np.ndarray, outcomes: np.ndarray) -> None:
        new_count = self.episode_count + len(done_indices)
        if new_count > len(self.episode_log):
            self.episode_log = np.resize(self.episode_log, 2 * new_count)
        records = self.episode_log[self.episode_count : new_count]
        records["step"] = self.steps
        records["reward"] = self.returns[done_indices]
        records["length"] = self.gather("steps")[done_indices]
        records["outcome"] = outcomes[done_indices]
        self.episode_count = new_count

    def _take_cases(self, flow_index: int, count: int) -> np.ndarray:
        """Remove `count` cases from a flow's buffer, which is replaced if it has too few."""
        buffer = self.case_buffers[flow_index]
        if len(buffer) < count:
            flow, size = self.flows[flow_index], max(count, CASE_BUFFER_SIZE // len(self.flows))
            buffer = draw_cases(flow, self.task, size, self.random)
            self._apply_start_curriculum(flow, buffer)
            self._scatter_targets(flow, buffer)
        self.case_buffers[flow_index] = buffer[count:]
        return buffer[:count]

    def _apply_start_curriculum(self, flow: Flow, cases: np.ndarray) -> None:
        """Interpolate each start, in place, between `grow_from` and the task's start area."""
        if self.grow_from is None:
            return
        initial_task = self.task.replace(start=self.grow_from)
        initial_starts = draw_cases(flow, initial_task, len(cases), self.random)[:, :2]
        growth = min(self.progress / START_GROWTH_END, 1)
        starts = initial_starts + growth * (cases[:, :2] - initial_starts)
        is_free = is_in_free_space(flow, self.task, starts[:, 0], starts[:, 1], cases[:, 3])
        is_moved = is_free & (self.random.random(len(cases)) > INITIAL_START_FRACTION)
        cases[:, :2] = np.where(is_moved[:, None], starts, initial_starts)

    def _scatter_targets(self, flow: Flow, cases: np.ndarray) -> None:
        """Add a random offset to each target, in place, if the target area is small."""
        task, projection = self.task, flow.projection
        if task.goal != "target" or task.target is None:
            return
        area = task.target.to_projected(projection)
        radius = TARGET_SCATTER_RADIUS * task.scales.length * projection.get_scale(area.centre[1])
        max_offset = (radius - area.radius) * (1 - self.progress / TARGET_SCATTER_END)
        if radius > area.radius and max_offset > 0:
            offset_disc = Disc(centre=(0, 0), radius=max_offset)
            dx, dy = offset_disc.sample_points(*self.random.random((2, len(cases))))
            x, y = projection.project(*cases[:, 4:].T)
            targets = np.array(projection.unproject(x + dx, y + dy))
            is_free = is_in_free_space(flow, task, *targets)
            cases[:, 4:] = np.where(is_free, targets, cases[:, 4:].T).T


def rescale_reward(task: Task) -> Task:
    """Return the task with reward terms in the same proportions as the paper's, in any units.

    The weights of progress and energy are dimensional, while the other terms are not. If the task's
    scales are far from the paper's, a weight that is still 1 is divided by the matching scale.
    """
    scales, reward, threshold = task.scales, task.reward, REWARD_RESCALING_THRESHOLD
    if reward.function or all(1 / threshold < scale < threshold for scale in scales):
        return task
    weights = {}
    if reward.progress == 1:
        weights["progress"] = 1 / scales.length
    if reward.energy == 1 and task.power(task.speed):
        weights["energy"] = Power()(paper.SPEED) / task.power(task.speed) / scales.time
    return task.replace(reward=weights)
