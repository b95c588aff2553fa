import numpy as np
import pytest

import wakes


@pytest.fixture
def create_flow():
    """Returns a factory of small unsteady flows, which differ in their `speed`."""

    def create_small_flow(speed=1.0):
        x, t = np.linspace(0, 1, 4), np.arange(3.0)
        u = speed * np.arange(48.0).reshape(3, 4, 4) / 48
        return wakes.from_arrays(x, x, u, -u, t)

    return create_small_flow
