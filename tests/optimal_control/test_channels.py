"""Plans pass any channel that the grid resolves."""

import math

import numpy as np
import pytest
from scipy import ndimage

import wakes
from navigation import Task
from navigation.task.derived import get_flow_cell_size
from optimal_control import plan, replay
from wakes.transforms.margins import inflate_obstacles

TASK = Task(speed=1.0, arrival_radius=0.1, time_limit=60)
X, Y = np.linspace(0, 30, 301), np.linspace(0, 15, 151)


def make_dogleg_mask(shape, row, column, arm_length):
    """Return a wall with a one-node channel that runs along x, then y, then x again."""
    mask = np.zeros(shape, bool)
    mask[:, column - arm_length : column + arm_length + 1] = True
    mask[row, : column + 1] = mask[row + arm_length, column:] = False
    mask[row : row + arm_length, column] = False
    return mask


@pytest.mark.parametrize("has_detour", [False, True])
def test_route_through_dogleg_matches_shortest_path(has_detour):
    mask = make_dogleg_mask((151, 301), row=30, column=150, arm_length=20)
    mask[130:] &= not has_detour
    flow = wakes.from_arrays(X, Y, 0 * mask, 0 * mask, mask=mask, exact=True)
    result = plan(flow, (5, 3), (25, 5), task=TASK)
    # The shortest path touches the two inner corners, which the spline rounds by under 0.02 each.
    expected = 2 * math.hypot(9.95, 0.05) + math.hypot(0.1, 1.9) - 0.1
    assert expected - 0.08 < result.time < expected + 0.01
    assert result.reason == "" and replay(result).outcome == "arrived"


def test_route_circles_until_the_tide_opens_a_dogleg():
    mask = make_dogleg_mask((151, 301), row=30, column=150, arm_length=20)
    t = np.linspace(0, 24, 12, endpoint=False)
    # In the middle arm the current opposes the swimmer, and exceeds its speed until t = 10.4.
    v = -2.5 * np.sin(2 * np.pi * t / 24)[:, None, None] * np.exp(-((X - 15) ** 2) / 0.5) + 0 * mask
    flow = wakes.from_arrays(X, Y, 0 * v, v, t, period=24, mask=mask, exact=True)
    result = plan(flow, (12, 3), (18, 5), task=TASK)
    assert (
        result.status == "solved" and result.lower_bound < result.time < 1.05 * result.lower_bound
    )
    assert result.route.t[result.route.y > 4].min() > 10.4


@pytest.mark.parametrize("seed", range(6))
def test_default_margin_leaves_a_one_cell_channel_open(seed):
    rng = np.random.default_rng(seed)
    step, row = rng.uniform(0.05, 0.4), rng.integers(3, 50)
    lon, lat = 10 + step * np.arange(21), rng.uniform(-70, 45) + step * np.arange(61)
    mask = make_dogleg_mask((61, 21), row, column=10, arm_length=4)
    flow = wakes.from_arrays(lon, lat, 0 * mask + 0.05, 0 * mask, mask=mask, on_globe=True)

    def count_basins(margin_in_cells):
        x, y = np.linspace(lon[1], lon[-2], 400), np.linspace(lat[row - 2], lat[row + 6], 200)
        clearance = inflate_obstacles(flow, margin_in_cells * get_flow_cell_size(flow)).clearance(
            x, y[:, None]
        )
        labels, _ = ndimage.label(clearance > 0)
        return len({labels[0, 0], labels[-1, -1]})

    assert (count_basins(0.45), count_basins(1.0)) == (1, 2)


def test_route_through_dogleg_on_the_globe():
    lon, lat = np.linspace(10, 12, 41), np.linspace(40, 42, 41)
    mask = make_dogleg_mask((41, 41), row=15, column=20, arm_length=8)
    flow = wakes.from_arrays(lon, lat, 0 * mask + 0.05, 0 * mask, mask=mask, on_globe=True)
    result = plan(flow, (10.3, 40.75), (11.7, 41.15), task=Task(speed="0.5 m/s"))
    assert result.status == "solved" and result.gap < 0.05
    assert flow.clearance(result.route.x, result.route.y).min() > 0.6 * result.problem.task.margin
