"""`reachable` and the causes of `unreachable`, beside thin walls and under a turn limit."""

import math

import numpy as np
import pytest

import wakes
from navigation import Task
from optimal_control import plan, reachable

TASK = Task(speed=1, arrival_radius=0.1)


def make_flow(is_solid, current=0.0, shape=(41, 61)):
    """Return a uniform current on [0, 6] × [0, 4], which also flows through the obstacles."""
    x, y = np.meshgrid(np.linspace(0, 6, shape[1]), np.linspace(0, 4, shape[0]))
    u = np.full(shape, float(current))
    return wakes.from_arrays(x[0], y[:, 0], u, 0 * u, mask=is_solid(x, y), exact=True)


@pytest.mark.parametrize("slope", [0, 1])
def test_reachable_matches_shortest_paths_around_a_wall_one_node_thick(slope):
    tip, target = 3 + 3j, 4 + 1j
    flow = make_flow(lambda x, y: (abs(x - 3 - slope * (y - 3)) < 0.01) & (y < 3.01))
    starts = np.random.default_rng(0).uniform((0, 0), (3, 2.5), (200, 2)) @ [1, 1j]
    starts = starts[starts.real < 2.8 + slope * (starts.imag - 3)]
    times = abs(starts - tip) + abs(tip - target) - 0.1
    task = TASK.replace(time_limit=4.5)
    result = reachable(flow, starts.real, starts.imag, (4, 1), task=task)
    # The wall's half thickness lengthens the path by at most 0.15.
    assert result[times < 4.35].all() and not result[times > 4.55].any()
    assert 10 < result.sum() < len(starts) - 10


@pytest.mark.slow
def test_current_does_not_carry_a_swimmer_through_a_wall():
    flow = make_flow(lambda x, y: (abs(x - 3) < 0.01) & (abs(y - 2) < 1.5), current=3)
    assert reachable(flow, [2, 4], 2, (5.5, 2), task=TASK).tolist() == [False, True]
    result = plan(flow, (2, 2), (5.5, 2), task=TASK.replace(time_limit=3))
    assert result.status == "unreachable" and result.reason.startswith("obstacles")


def test_reachable_waits_for_a_thin_gate_to_open():
    x, y, t = np.linspace(0, 6, 61), np.linspace(0, 1, 11), np.arange(9.0)
    is_solid = (abs(x - 3) < 0.01) & (t[:, None, None] < 6) & (y[:, None] >= 0)
    u = np.zeros(is_solid.shape)
    flow = wakes.from_arrays(x, y, u, u, t, mask=is_solid, exact=True)
    task = TASK.replace(speed=2, turn_limit=40)
    assert not reachable(flow, 2, 0.5, (4, 0.5), task=task.replace(time_limit=3))
    assert reachable(flow, 2, 0.5, (4, 0.5), task=task.replace(time_limit=7.5))


@pytest.mark.parametrize("max_points", [0, 1_000_000])
@pytest.mark.parametrize("shape", [(41, 61), (21, 61), (41, 31)])
def test_diagonal_wall_separates_the_domain(shape, max_points, monkeypatch):
    monkeypatch.setattr("optimal_control.obstacles.MAX_CONTOUR_POINTS", max_points)
    flow = make_flow(lambda x, y: np.eye(*shape, dtype=bool) | (y > 3) & (x > 5.9), shape=shape)
    assert flow.clearance(3 / (shape[1] - 1) * 11, 2 / (shape[0] - 1) * 11) < 0
    assert not reachable(flow, 0.3, 3.5, (5, 0.5), task=TASK)


def test_result_for_a_point_does_not_depend_on_the_query():
    # With units, the default time limit and arrival radius depend on the distance.
    axis = np.linspace(0, 1e4, 5)
    flow = wakes.from_arrays(axis, axis, np.full((5, 5), -0.99), np.zeros((5, 5)), units="SI")
    x, task = [4900, 4000, 100], Task(speed=1)
    together = reachable(flow, x, 5000, (5000, 5000), task=task)
    assert together.tolist() == [reachable(flow, each, 5000, (5000, 5000), task=task) for each in x]
    assert together.tolist() == [True, True, False]


def test_turn_limit_is_named_and_raising_it_solves_the_problem():
    case, task = ("uniform", (-12, 0, -math.pi / 2), (-12, 2)), Task(speed=2, turn_limit=0.1)
    result = plan(*case, task=task)
    assert result.status == "unreachable" and "current" not in result.reason
    assert "raise `turn_limit`" in result.reason
    assert plan(*case, task=task.replace(turn_limit=4)).status == "solved"


def test_constraints_that_bind_together_are_both_named():
    flow = make_flow(lambda x, y: (abs(x - 3) < 0.2) & (y < 3))
    task = TASK.replace(time_limit=3, region={"x": (0, 6), "y": (0, 2)})
    assert "raise `time_limit` and widen the region" in plan(flow, (2, 1), (4, 1), task=task).reason


def test_time_limit_is_not_the_reason_in_a_current_as_fast_as_the_swimmer():
    result = plan("uniform", (-12, 0), (-11, 0), task=Task(speed=1, time_limit=5))
    assert result.status == "unreachable" and "raise `speed`" in result.reason
