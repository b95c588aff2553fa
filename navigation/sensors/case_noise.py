"""Gaussian noise that depends on the seed and the case, and not on the rest of the batch."""

import math
from typing import Any

import numpy as np

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # the increment of SplitMix64


class CaseNoise(np.random.Generator):
    """A generator whose `standard_normal` has a counter-based stream for each swimmer.

    That applies if the last axis of `size` has one entry for each of `keys`, which come from
    `hash_cases`. Other shapes and methods draw from the bit generator `shared`.
    """

    def __init__(self, keys: np.ndarray, shared: np.random.BitGenerator) -> None:
        super().__init__(shared)
        self.keys, self.draw_count = keys, 0

    def keep_streams(self, indices: np.ndarray) -> None:
        """Keep only the streams of the swimmers with these `indices`."""
        self.keys = self.keys[indices]

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        shape = () if size is None else tuple(np.atleast_1d(size).tolist())
        if out is not None or shape[-1:] != self.keys.shape:
            return super().standard_normal(size, dtype, out)
        first, self.draw_count = self.draw_count, self.draw_count + math.prod(shape[:-1])
        counters = np.arange(first, self.draw_count, dtype=np.uint64)
        bits = _mix_bits(self.keys + _GOLDEN_GAMMA * counters[:, None])
        # Box-Muller transform of the two 32-bit halves of each word.
        radius = np.sqrt(-2 * np.log(((bits >> 32) + 0.5) / 2**32))
        angle = (bits & 0xFFFFFFFF) * (2 * np.pi / 2**32)
        return (radius * np.cos(angle)).reshape(shape).astype(dtype, copy=False)


def hash_cases(cases: np.ndarray, seed: int) -> np.ndarray:
    """Return a uint64 key for each row of `cases`. Duplicate rows get distinct keys, in order."""
    keys = np.repeat(np.random.SeedSequence(seed).generate_state(1, np.uint64), len(cases))
    for column in np.ascontiguousarray(cases, float).view(np.uint64).T:
        keys = _mix_bits(keys + column)
    order = np.argsort(keys, kind="stable")
    repeat_indices = np.empty(len(keys), np.uint64)
    repeat_indices[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return _mix_bits(keys + repeat_indices)


def _mix_bits(words: np.ndarray) -> np.ndarray:
    """Apply the output function of SplitMix64."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)
