"""A gate that opens and closes in still fluid: episodes, plans and maps must wait for it."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage

import navigation
import optimal_control
import wakes
from navigation import Task
from solver.errors import InputError
from wakes.splines import Grid, fit_scalar_field

X, Y, PERIOD = np.linspace(-3, 3, 121), np.linspace(-1, 1, 41), 8.0
TASK = Task(
    swimmer="direct",
    speed=1,
    arrival_radius=0.1,
    max_steps=200,
    start={"centre": (-1, 0), "radius": 0.5},
    target={"centre": (2, 0), "radius": 0},
)


def compute_gate_distance(x, y, t):
    """Return the signed distance from a vertical piston with a round tip of radius 0.3."""
    tip_y = -0.2 - 1.2 * np.cos(2 * np.pi * t / PERIOD)
    return np.hypot(x, np.minimum(y - tip_y, 0)) - 0.3


@pytest.fixture(scope="module")
def flow():
    zeros = np.zeros((8, 5, 5))
    still_flow = wakes.from_arrays(X[::30], Y[::10], zeros, zeros, np.arange(8), period=PERIOD)
    frames = fit_scalar_field(
        [Grid(X, Y)], lambda _, k: compute_gate_distance(X[:, None], Y, k / 10), 80, 0.1, True
    )
    return dataclasses.replace(still_flow, obstacles=frames)


def compute_reference_time(start, t0):
    """Return the minimum time, by dilating the reachable set on a fine grid."""
    x, y = np.meshgrid(np.arange(-1.2, 2.3, 0.01), np.arange(-1, 1.001, 0.01), indexing="ij")
    reached, t = np.hypot(x - start[0], y - start[1]) < 0.006, 0.0
    while not reached[np.hypot(x - 2, y) <= 0.1].any():
        t += 0.05
        dilated = ndimage.distance_transform_edt(~reached) <= 5.3
        reached = dilated & (compute_gate_distance(x, y, t0 + t) > 0)
    return t


def test_moving_obstacle_collides_with_a_stationary_swimmer(flow):
    task = TASK.replace(speed=1e-3, arrival_radius=1e-3, length_scale=1, time_step=1.0)
    result = navigation.evaluate("toward-target", flow, [[0, 0, 0, 4, 2, 0]], task)
    t = np.linspace(4, 8, 4001)
    assert result.outcome[0] == "collided"
    assert result.time[0] == pytest.approx(
        t[np.argmax(compute_gate_distance(0, 0, t) < 0)] - 4, abs=1.0
    )


def test_start_is_checked_against_the_obstacle_at_its_departure_time(flow):
    x, y, _, t0, *_ = navigation.test_cases(
        flow, TASK.replace(start={"radius": 0.5, "centre": (0, 0)})
    ).T
    assert (
        compute_gate_distance(x, y, t0).min() > -0.01 and (compute_gate_distance(x, y, 0) < 0).any()
    )
    with pytest.raises(InputError, match="inside a body"):
        optimal_control.plan(flow, (0, 0), (2, 0), t0=0, task=TASK)


@pytest.mark.slow
@pytest.mark.parametrize("t0", [3.0, 7.5])
def test_plans_and_maps_wait_for_the_gate(flow, t0):
    plan, expected = (
        optimal_control.plan(flow, (-1, 0), (2, 0), t0, TASK),
        compute_reference_time((-1, 0), t0),
    )
    assert plan.status == "solved" and plan.time == pytest.approx(expected, rel=0.03)
    assert 0.95 * plan.time < plan.lower_bound <= plan.time
    assert compute_gate_distance(plan.route.x, plan.route.y, t0 + plan.route.t).min() > -0.005
    assert (plan.time > 4) == (t0 > 7)

    value_map = optimal_control.time_map(flow, (2, 0), TASK)
    assert value_map.time(-1, 0, t0) == pytest.approx(plan.time, rel=0.06)
    evaluation = navigation.evaluate(value_map, flow, [[-1, 0, 0, t0, 2, 0]])
    assert evaluation.arrived[0] and evaluation.time[0] < 1.12 * plan.time
