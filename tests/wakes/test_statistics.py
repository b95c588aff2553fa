"""The scales and directions that are estimated from a flow."""

import numpy as np
import pytest

import wakes
from wakes.statistics import compute_flow_statistics


def test_statistics_recover_axis_width_and_advection_speed_of_oblique_wake():
    direction, axis, t = np.exp(2j), np.linspace(-10, 10, 161), np.arange(24) / 6
    z = (axis + 1j * axis[:, None] - 3j) / direction
    wave = np.exp(-(z.imag**2)) * np.sin(np.pi / 2 * (z.real / 0.7 - t[:, None, None]))
    w = direction * (1 + 0.5j * wave)
    flow = wakes.from_arrays(axis, axis, w.real, w.imag, t, period=4)
    statistics = compute_flow_statistics(flow, flow.bounds)
    assert statistics.downstream == pytest.approx(direction, abs=0.01)
    assert ((statistics.centre - 3j) / direction).imag == pytest.approx(0, abs=0.05)
    assert (statistics.width, statistics.slowness) == pytest.approx((0.5, 1 / 0.7), rel=0.08)
