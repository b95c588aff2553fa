"""Flows that are periodic in space."""

import numpy as np
import pytest

import wakes
from solver.errors import InputError
from wakes.paraview import export_series


def compute_waves(x, y, t=0.0):
    return np.sin(np.pi * x - t) * np.cos(2 * np.pi * y), np.cos(np.pi * x + t) + 0 * y


POINTS = np.random.default_rng(0).uniform(-300, 300, (3, 500))


@pytest.mark.parametrize("includes_far_edge", [True, False])
def test_tile_may_include_or_omit_its_far_edge(includes_far_edge, tmp_path):
    x, y = (
        np.linspace(a, a + size, 40, endpoint=includes_far_edge) for a, size in ((3, 2), (-1, 1))
    )
    t = np.linspace(0, 2 * np.pi, 41)
    u, v = compute_waves(x, y[:, None], t[:, None, None])
    original = wakes.tiled(wakes.from_arrays(x, y, u, v, t, period=2 * np.pi))
    flow = wakes.load(original.save(tmp_path / "tile.h5").name)
    assert flow.tile == pytest.approx((3, 5, -1, 0))
    assert flow.velocity(*POINTS) == pytest.approx(np.array(compute_waves(*POINTS)), abs=1e-4)


def test_channel_is_periodic_along_one_axis_only(tmp_path):
    @wakes.formula(x=(0, 2), y=(0, 1), tiled="x")
    def parabolic_channel(x, y, t):
        return y * (1 - y) + y * np.sin(np.pi * x), 0 * x

    flow = wakes.load("parabolic_channel")
    assert flow.velocity(-99.5, 0.5)[0] == pytest.approx(0.75, abs=1e-4)
    with pytest.raises(InputError, match=r"y = 1\.5 is outside"):
        flow.velocity(0, 1.5)
    assert export_series(flow, tmp_path)[0].exists()
    cropped = wakes.perturbed(flow, 0, 0.5, bounds=(10, 14, 0, 1))
    assert cropped.velocity(12.5, 0.5)[0] == pytest.approx(0.75, abs=1e-3)


def test_flow_that_cannot_be_tiled_is_rejected():
    x = np.linspace(0, 1.6, 33)
    flow = wakes.from_arrays(x, x[:21], *compute_waves(x, x[:21, None]))
    assert wakes.tiled(flow, "y").tile == pytest.approx((0, 1.6, 0, 1))
    for invalid_flow, along, message in (
        (flow, "xy", "does not repeat along x"),
        (flow, "z", "give 'x', 'y' or 'xy'"),
        (wakes.load("street"), "x", "on one grid"),
        (wakes.load("uniform"), "x", "on one grid"),
    ):
        with pytest.raises(InputError, match=message):
            wakes.tiled(invalid_flow, along)
