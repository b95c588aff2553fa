"""V-RACER's replay buffer: a float32 table with one row for each transition."""

import numpy as np

from solver.common.checkpoints import Stateful

# The first columns of a transition:
#   VALUE            V of its state, when the transition was last sampled
#   RATIO            the importance ratio ρ = π / behaviour of its action, at that time
#   REWARD, OUTCOME  of its step
#   BOOTSTRAP_VALUE  V of the next state if the episode was truncated there, and otherwise 0
#   RETURN           the Retrace estimate Q
# From BEHAVIOUR on, each action dimension has three columns: the ACTION, and the MEAN and SIGMA of
# the behaviour policy. Then come the observation and, in an episode's last row, the next one.
VALUE, RATIO, REWARD, OUTCOME, BOOTSTRAP_VALUE, RETURN, BEHAVIOUR = range(7)
ACTION, MEAN, SIGMA = range(3)


class ReplayBuffer(Stateful):
    """The fewest recent complete episodes that hold at least `capacity` transitions.

    Episodes are contiguous and oldest first, so that returns are computed in one backward pass.
    `far_count` is the number of far-policy transitions; see `count_far_policy`.
    """

    REMEMBER = ("table", "start", "stop", "far_count")

    def __init__(self, capacity: int, max_episode_steps: int, column_count: int) -> None:
        self.capacity = capacity
        # Twice the necessary size, so that the rows seldom have to be moved to the front.
        self.table = np.zeros((2 * (capacity + max_episode_steps), column_count), np.float32)
        self.start = self.stop = 0
        self.far_count = 0

    @property
    def transitions(self) -> np.ndarray:
        """A view of the rows in use."""
        return self.table[self.start : self.stop]

    def add_episode(self, episode: np.ndarray, ratio_cutoff: float) -> None:
        """Append an episode whose ratios are all 1, and evict the oldest surplus episodes."""
        if self.stop + len(episode) > len(self.table):
            size = self.stop - self.start
            self.table[:size] = self.transitions
            self.start, self.stop = 0, size
        self.table[self.stop : self.stop + len(episode)] = episode
        self.stop += len(episode)
        surplus = self.transitions[: max(len(self.transitions) - self.capacity, 0)]
        if len(episode_ends := surplus[:, OUTCOME].nonzero()[0]):
            evicted_count = int(episode_ends[-1]) + 1
            self.far_count -= count_far_policy(surplus[:evicted_count], ratio_cutoff)
            self.start += evicted_count


def count_far_policy(transitions: np.ndarray, ratio_cutoff: float) -> int:
    """Count the transitions whose ratio is outside [1 / `ratio_cutoff`, `ratio_cutoff`]."""
    ratios = transitions[:, RATIO]
    return int(np.count_nonzero((ratios < 1 / ratio_cutoff) | (ratios > ratio_cutoff)))
