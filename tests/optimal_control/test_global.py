"""Routes across the seam of a global grid, against closed forms and the same route elsewhere."""

import dataclasses

import gymnasium
import numpy as np
import pytest

import navigation
import optimal_control
import wakes
from navigation import Task
from solver.errors import InputError

METRES_PER_DEGREE = 111_319.5
LATITUDES = np.arange(-10, 11.0)
TASK = Task(speed=0.4, arrival_radius=1000)


def build_flow(longitudes, is_land=None):
    u = np.full((len(LATITUDES), len(longitudes)), 0.1)
    mask = is_land and is_land((longitudes + 180) % 360 - 180, LATITUDES[:, None])
    return wakes.from_arrays(longitudes, LATITUDES, u, 0 * u, mask=mask, on_globe=True)


@pytest.mark.parametrize(
    ("longitudes", "start", "target", "ground_speed"),
    [
        (np.arange(360.0), -2, 2, 0.5),
        (np.arange(361.0), 2, 358, 0.3),
        (np.arange(-180, 180.0), 178, -178, 0.5),
    ],
)
def test_plans_and_episodes_cross_the_seam(longitudes, start, target, ground_speed):
    flow = build_flow(longitudes)
    expected = (4 * METRES_PER_DEGREE - 1000) / ground_speed
    plan = optimal_control.plan(flow, (start, 0), (target, 0), task=TASK)
    assert plan.time == pytest.approx(expected, rel=1e-3)
    assert 0.9 * expected < plan.lower_bound <= plan.time
    assert np.ptp(plan.route.x) < 4
    case = [start, 0, 0 if ground_speed > 0.4 else np.pi, 0, target, 0]
    result = navigation.evaluate("toward-target", flow, task=TASK, cases=[case])
    assert result.time[0] == pytest.approx(expected, rel=1e-3)


def test_island_on_the_seam_gives_the_same_time_as_in_a_regional_grid():
    def is_land(x, y):
        return np.hypot(x, y) < 1.5

    times = []
    for longitudes in np.arange(360.0), np.arange(-20, 21.0):
        flow = build_flow(longitudes, is_land)
        plan = optimal_control.plan(flow, (356, 0.2), (4, 0), task=TASK)
        assert flow.clearance(plan.route.x, plan.route.y).min() > 0
        times.append(plan.time)
    assert times[0] == pytest.approx(times[1], rel=0.005)
    assert times[0] > 1.05 * 8 * METRES_PER_DEGREE / 0.5


def test_reachable_set_and_map_cross_the_seam():
    flow, task = build_flow(np.arange(360.0)), TASK.replace(time_limit="12 days")
    x = [354, 356, -2, 4, 6]  # 12 days cover 4.7° eastward and 2.8° westward
    expected = [False, False, True, True, False]
    np.testing.assert_array_equal(
        optimal_control.reachable(flow, x, 0, (2, 0), task=task), expected
    )
    times = optimal_control.time_map(flow, target=(2, 0), task=task).time(x, 0)
    np.testing.assert_array_equal(np.isfinite(times), expected)
    assert times[2] == pytest.approx(4 * METRES_PER_DEGREE / 0.5, rel=0.03)


@pytest.mark.parametrize(
    ("is_land", "start", "target", "degrees"),
    [(None, 170, 0, 190), (lambda x, y: (abs(x) < 30) & (y < 90), 40, -40, 280)],
    ids=["current", "land"],
)
def test_plan_takes_the_longer_direction_round_the_globe_if_it_is_faster(
    is_land, start, target, degrees
):
    flow, task = build_flow(np.arange(0, 360.0, 4), is_land), Task(speed=0.4, time_limit=8e7)
    plan = optimal_control.plan(flow, (start, 0), (target, 0), task=task)
    assert plan.route.x[-1] - plan.route.x[0] == pytest.approx(degrees, rel=0.05)
    assert plan.lower_bound <= plan.time <= 1.001 * degrees * METRES_PER_DEGREE / 0.5
    assert optimal_control.replay(plan).route.x[-1] == pytest.approx(plan.route.x[-1], abs=0.1)


def test_gymnasium_episode_crosses_the_seam():
    flow = build_flow(np.arange(360.0))
    areas = {
        "start": {"centre": (359, 0), "radius": 1e4},
        "target": {"centre": (1, 0), "radius": 1e4},
    }
    env = gymnasium.make("navigation:WakeNav-v0", flow=flow, speed=0.4, **areas)
    observation, info = env.reset(seed=0, options={"start": (359, 0, 0.0)})
    assert np.hypot(*observation[:2]) == pytest.approx(2 * METRES_PER_DEGREE, rel=0.05)
    for _ in range(env.unwrapped.task.max_steps):
        *_, terminated, truncated, info = env.step(np.zeros(1))
        if terminated or truncated or info["x"] > 0.5:
            break
    assert 0.5 < info["x"] < 1.5


def test_region_may_span_the_seam():
    flow = build_flow(np.arange(-180, 180.0))
    areas = {
        "start": {"centre": (179, 0), "radius": 0},
        "target": {"centre": (-179, 0), "radius": 0},
    }
    task = TASK.replace(region={"x": (175, -175), "y": (-5, 5)}, **areas)
    assert task.get_limits(flow) == (175, 185, -5, 5)
    plan = optimal_control.plan(flow, (179, 0), (-179, 0), task=task)
    assert plan.time == pytest.approx((2 * METRES_PER_DEGREE - 1000) / 0.5, rel=1e-3)


def test_route_across_the_edge_of_a_global_flow_from_an_earlier_release_is_rejected():
    """Release 0.2.0 stored such a grid as a regional one, a column short of the circle."""
    flow = build_flow(np.arange(360.0))
    field = flow.field._replace(splines=flow.splines._replace(wraps=False))
    stored = dataclasses.replace(flow, field=field, bounds=(0, 359, -10, 10))
    with pytest.raises(InputError, match="import its files again"):
        optimal_control.plan(stored, (-2, 0), (2, 0), task=TASK)
