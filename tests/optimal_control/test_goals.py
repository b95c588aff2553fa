"""The goals other than a target, against exact solutions."""

import cmath
import math

import numpy as np
import pytest

import wakes
from navigation import Task, evaluate
from optimal_control import fly_plans, plan, replay


@pytest.mark.parametrize("degrees", [0, 130, 270])
def test_upstream_time_is_exact_for_any_stream_direction(degrees):
    downstream = cmath.rect(1, math.radians(degrees))
    u, v = (np.full((2, 2), 0.5 * component) for component in (downstream.real, downstream.imag))
    flow = wakes.from_arrays([-6, 6], [-6, 6], u, v)
    target = (-2 + 1.5j) * downstream
    result = plan(flow, (0, 0), (target.real, target.imag), task=Task(goal="upstream"))
    assert result.time == pytest.approx((2 - 0.15) / (0.8 - 0.5), rel=1e-4)
    assert 0 < result.gap < 0.02


def test_upstream_in_a_faster_stream_is_reachable_only_in_a_wake():
    task = Task(goal="upstream")
    assert "current" in plan("uniform", (-6, 0, 0), task=task).reason
    result = plan("street", (-6, 0, 0), task=task)
    assert result.route.x[-1] == pytest.approx(-4.15, abs=1e-3)
    assert result.lower_bound < result.time == pytest.approx(replay(result).time)


def test_direction_score_is_exact_in_a_shear(linear_flow):
    # In (y, 0) the heading follows the costate p = (1, T − t), and the displacement is V ∫ |p| dt.
    task = Task(goal="direction", direction=0, swimmer="direct", max_steps=30)
    result = plan(linear_flow([[0, 1], [0, 0]]), (-3, 0), task=task)
    assert (result.time, result.reason) == (pytest.approx(3), "")
    assert result.score == pytest.approx((3 * math.sqrt(10) + math.asinh(3)) / 6, rel=1e-4)
    assert math.isnan(result.lower_bound)
    assert replay(result).outcome == "timeout"


def test_direction_score_is_limited_by_the_region(still):
    result = plan(still, (0, 4, 0), task=Task(goal="direction", max_steps=60))
    assert result.score == pytest.approx(2 / (0.8 * 6), rel=1e-3)


def test_station_distance_is_exact_in_a_faster_stream():
    result = plan("uniform", (-12, 0, 0), task=Task(goal="station", max_steps=20))
    assert result.mean_distance == pytest.approx((1 - 0.8) * 2 / 2, rel=1e-4)


@pytest.mark.slow
def test_throttled_swimmer_stops_at_the_station(still):
    task = Task(goal="station", swimmer="throttled", turn_limit=4, max_steps=50)
    result = plan(still, (2, 0), (0, 0), task=task)
    assert result.mean_distance == pytest.approx(2 * 2.5 / 2 / 5, rel=1e-3)


@pytest.fixture(scope="module")
def fast_river():
    """A current of 1.5 along x in [0, 20] × [0, 10]."""
    u = np.full((2, 2), 1.5)
    return wakes.from_arrays([0, 20], [0, 10], u, 0 * u)


@pytest.mark.parametrize(("degrees", "displacement"), [(0, 15), (90, 5), (45, 20 / math.sqrt(2))])
def test_direction_scores_the_displacement_until_leaving(fast_river, degrees, displacement):
    task = Task(speed=1, goal="direction", direction=degrees, max_steps=400)
    result = plan(fast_river, (5, 5, 0), task=task)
    assert result.status == "solved" and "leaves the region" in result.reason
    assert result.score == pytest.approx(displacement / 40, rel=2e-3)
    assert result.route.x.max() <= 20 + 1e-9 and result.route.y.max() <= 10 + 1e-9
    assert replay(result).outcome == "left"
    assert fly_plans(result).summary()["mean_score"] == pytest.approx(result.score, rel=1e-4)


def test_station_after_leaving_is_scored_as_in_evaluation(fast_river):
    # The swimmer loses 0.5 per unit of time and leaves at t = 30; then the diagonal counts.
    task = Task(speed=1, goal="station", max_steps=400)
    result = plan(fast_river, (5, 5, math.pi), task=task)
    expected = (7.5 * 30 + math.hypot(20, 10) * 10) / 40
    assert result.mean_distance == pytest.approx(expected, rel=1e-3)
    assert result.time == pytest.approx(30, rel=1e-3)
    cases = [[5, 5, math.pi, 0, 5, 5]]
    straight = evaluate(lambda observations: 0 * observations[:, 0], fast_river, cases, task)
    assert straight.summary()["mean_distance"] == pytest.approx(expected, rel=0.01)


def test_route_that_leaves_in_its_first_step_has_a_score(fast_river):
    task = Task(speed=1, goal="direction", direction=0, max_steps=200)
    assert plan(fast_river, (19.99, 5, 0), task=task).score == pytest.approx(0.01 / 20)
