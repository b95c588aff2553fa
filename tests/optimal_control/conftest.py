import numpy as np
import pytest

import wakes


@pytest.fixture(scope="session")
def linear_flow():
    """Builds the steady flow (u, v) = matrix @ (x, y) on [-6, 6]², which splines fit exactly."""

    def build_flow(matrix):
        axis = np.linspace(-6, 6, 13)
        return wakes.from_arrays(axis, axis, *np.tensordot(matrix, np.meshgrid(axis, axis), 1))

    return build_flow


@pytest.fixture(scope="session")
def still(linear_flow):
    """Fluid at rest."""
    return linear_flow(np.zeros((2, 2)))


@pytest.fixture(scope="session")
def eddies():
    """Travelling eddies round a square obstacle, with a period of 3."""
    axis, t = np.linspace(-4, 4, 81), np.linspace(0, 3, 24, endpoint=False)
    x, y = np.meshgrid(axis, axis)
    phase = 1.5 * x + 2 * np.pi * t[:, None, None] / 3
    u, v = np.sin(phase) * np.cos(1.5 * y), -np.cos(phase) * np.sin(1.5 * y)
    return wakes.from_arrays(axis, axis, u, v, t, period=3, mask=np.maximum(abs(x), abs(y)) < 0.55)
