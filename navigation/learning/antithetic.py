"""Antithetic sampling: pairs of environments that share a state and explore with opposite noise.

The flow and the critic's errors affect both members of a pair alike. The difference between their
returns is therefore due to their actions, and has a much lower variance than either return.
"""

import numpy as np

from navigation.learning.environments import TrainingEnvironments


class AntitheticPairs:
    """Pairs the second half of each flow's environments with the first half.

    Arrays have one entry for each environment along their last axis. With an odd count, a flow's
    last environment is its own partner.
    """

    def __init__(self, environments: TrainingEnvironments) -> None:
        self.environments = environments
        self.partner_indices = np.arange(environments.count)
        for flow_slice in environments.flow_slices:
            leaders, followers = _split_halves(self.partner_indices[flow_slice])
            leaders[:], followers[:] = followers.copy(), leaders.copy()

    def synchronize_states(self, *extra_arrays: np.ndarray) -> None:
        """Copy each leader's state to its follower, in the environments and in `extra_arrays`."""
        environments = self.environments
        for batch, flow_slice in zip(environments.batches, environments.flow_slices, strict=True):
            arrays = [getattr(batch, name) for name in batch.REMEMBER]
            arrays += [array[..., flow_slice] for array in (environments.returns, *extra_arrays)]
            for leaders, followers in map(_split_halves, arrays):
                followers[:] = leaders

    def mirror_noise(self, noise: np.ndarray) -> np.ndarray:
        """Return `noise` with each follower's entry replaced by the negative of its leader's."""
        is_follower = self.partner_indices < np.arange(len(self.partner_indices))
        return np.where(is_follower, -noise.take(self.partner_indices, -1), noise)

    def subtract_pair_mean(self, values: np.ndarray) -> np.ndarray:
        """Return each value minus the mean of its pair."""
        return (values - values.take(self.partner_indices, -1)) / 2


def _split_halves(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the two halves of the last axis, without an odd last entry."""
    pair_count = array.shape[-1] // 2
    return array[..., :pair_count], array[..., pair_count : 2 * pair_count]
