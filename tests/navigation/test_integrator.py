"""Integration, termination and rewards, compared with exact and reference solutions."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import navigation
import wakes
from navigation import Box, Task
from navigation.swimmers.integrator import NEXT_STATE, allocate_workspace, step_runge_kutta
from solver.errors import InputError


def make_constant_policy(rate):
    return lambda readings: np.full(len(readings), rate)


def make_still_flow(mask=None, n=201):
    x = np.linspace(-5, 5, n)
    return wakes.from_arrays(x, x, np.zeros((n, n)), np.zeros((n, n)), mask=mask)


def test_constant_turn_in_stream_is_trochoid():
    case = [-10, 0, 0.3, 0, -2, 5]
    (path,) = navigation.evaluate(
        make_constant_policy(9), "uniform", case, max_steps=40, record=True
    ).paths
    theta = 0.3 + 4 * path.t  # the rate was clipped to the limit
    assert path.theta == pytest.approx(theta)
    assert path.x == pytest.approx(-10 - path.t + 0.2 * (np.sin(theta) - np.sin(0.3)), abs=1e-5)
    assert path.y == pytest.approx(-0.2 * (np.cos(theta) - np.cos(0.3)), abs=1e-5)
    assert path.turn_rate.tolist() == [4] * 40 + [0]


def solve_step_accurately(flow, x, y, theta, t, rate, dt):
    def compute_velocity(s, point):
        heading = theta + rate * (s - t)
        return flow.velocity(*point, s) + 0.8 * np.array([np.cos(heading), np.sin(heading)])

    return solve_ivp(compute_velocity, (t, t + dt), [x, y], rtol=1e-11, atol=1e-12).y[:, -1]


def test_integrator_is_fourth_order():
    flow = wakes.load("street")
    start = -12.0, 1.4, 0.5, 0.2, 3.0  # where the street's velocity is not clipped
    dynamics, work, errors = Task().dynamics.compiled, allocate_workspace(3), []
    for dt in 0.1, 0.05:
        step_runge_kutta(
            flow.field, dynamics, np.array(start[:3]), np.array(start[4:]), start[3], dt, work
        )
        errors.append(np.hypot(*(work[NEXT_STATE, :2] - solve_step_accurately(flow, *start, dt))))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(5, abs=0.3)  # the local error


def test_steps_agree_with_solve_ivp_among_the_vortices():
    flow, task = wakes.load("street"), Task(start=Box(x=(-14, -10), y=(-0.5, 0.5)), max_steps=1)
    result = navigation.evaluate(
        make_constant_policy(-3), flow, navigation.test_cases(flow, task, 40), task, record=True
    )
    errors = [
        np.hypot(*(solve_step_accurately(flow, *case[:4], -3, 0.1) - (path.x[1], path.y[1])))
        for case, path in zip(result.cases, result.paths, strict=True)
    ]
    assert np.median(errors) < 1e-5
    assert max(errors) < 2e-3  # the clipped velocity has kinks


def test_outcomes_times_and_rewards_are_exact():
    cases = [
        [-10, 0, np.pi, 0, -12, 0],  # gains 0.18 a step: within 0.15 after 11
        [-23, 0, np.pi, 0, -12, 0],
        [-10, 0, 0, 0, -5, 0],
    ]
    result = navigation.evaluate(make_constant_policy(0), "uniform", cases, arrival="step-end")
    assert result.outcome.tolist() == ["arrived", "left", "timeout"]
    assert result.time.tolist() == [1.1, 0.3, 59.5]
    assert result.reward == pytest.approx([1.98 + 200, -0.54, -11.9])
    assert result.mean_time == 1.1

    reward = {"progress": 0, "arrival": 1, "failure": -7, "step": -0.1}
    result = navigation.evaluate(make_constant_policy(0), "uniform", cases, reward=reward)
    assert result.reward == pytest.approx([1 - 1.1, -7.3, -59.5])


def test_upstream_goal_ends_at_line_and_hides_target():
    task = Task(goal="upstream", speed=2)
    assert navigation.reading_names(task) == ["u_b", "v_b", "du_dn", "dv_dn"]
    assert Task().replace(goal="upstream", speed=2) == task
    result = navigation.evaluate(make_constant_policy(0), "uniform", [-10, 3, 0, 0, -4, 0], task)
    assert (result.outcome[0], result.time[0]) == ("arrived", 5.85)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("speed", [0.8, 30])
def test_swimmer_collides_with_wall_one_node_thick(speed, diagonal):
    x = np.linspace(-5, 5, 201)
    wall = np.isclose(x, x[:, None] if diagonal else np.zeros((201, 1)))
    random = np.random.default_rng(0)
    cases = np.tile([0.0, 0, 0, 0, 4, 0], (300, 1))
    cases[:, :3] = random.uniform((-2, -0.5, -0.3), (-1, 0.5, 0.3), (300, 3))
    result = navigation.evaluate(
        make_constant_policy(0), make_still_flow(wall), cases, speed=speed, record=True
    )
    assert set(result.outcome) == {"collided"}
    clearances = [(path.y[-1] if diagonal else 0) - path.x[-1] for path in result.paths]
    assert -0.01 < min(clearances) <= max(clearances) < 0.06


def test_episode_times_out_at_end_of_record():
    x, y, t = np.linspace(-24, 0, 9), np.linspace(-6, 6, 9), np.linspace(0, 70, 8)
    flow = wakes.from_arrays(x, y, np.zeros((8, 9, 9)), np.zeros((8, 9, 9)), t)
    assert 10 < navigation.test_cases(flow, Task(max_steps=595))[:, 3].max() <= 70 - 59.5
    cases = [[-12, 0, 0, t0, -2, 0] for t0 in (69, 68.95, 69.99)]
    result = navigation.evaluate(make_constant_policy(4), flow, cases, record=True)
    assert result.outcome.tolist() == ["timeout"] * 3
    assert result.time.tolist() == [1, 1, 0]
    with pytest.raises(InputError, match="outside the record"):
        navigation.evaluate(make_constant_policy(4), flow, [-12, 0, 0, 71, -2, 0])


def test_default_region_of_other_flow_is_its_bounds():
    result = navigation.evaluate(
        make_constant_policy(0), make_still_flow(n=5), [0.02, 0, 0, 0, -3, 0]
    )
    assert (result.outcome[0], result.time[0]) == ("left", 6.3)
    with pytest.raises(InputError, match="set the task's start"):
        navigation.evaluate(make_constant_policy(0), make_still_flow(n=5))


def test_paper_baselines_reach_only_downstream_targets():
    heading = np.arctan2(3, -4) - np.arcsin(0.6 / 0.8)  # equation 5
    case = [-10, 0, heading, 0, -14, 3]
    result = navigation.evaluate("uniform-stream", "uniform", case, record=True)
    assert result.time[0] == pytest.approx(3.649, abs=1e-3)  # along a straight line
    assert result.paths[0].theta == pytest.approx(heading)
    assert navigation.evaluate("toward-target", "uniform", [-5, 0, 0, 0, -15, 1]).arrived.all()
    for name in "toward-target", "uniform-stream":
        assert navigation.evaluate(name, "street").success_rate < 0.15
