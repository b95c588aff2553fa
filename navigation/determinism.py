"""Detect user functions that draw random numbers that the seed does not control."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

CALL_COUNT = 200  # enough to see an event of probability 5 % from a private generator


def is_deterministic(call: Callable[[], Any], call_count: int = CALL_COUNT) -> bool:
    """Return whether `call` repeats its result and leaves the global generators unchanged.

    The generators' states reveal draws that seldom affect the result, such as rare tumbles.
    """
    initial_states = _get_generator_states()
    with np.errstate(all="ignore"):
        results = {np.asarray(call(), float).tobytes() for _ in range(call_count)}
    return len(results) == 1 and _get_generator_states() == initial_states


def _get_generator_states() -> tuple[Any, ...]:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(key).tobytes(), position
