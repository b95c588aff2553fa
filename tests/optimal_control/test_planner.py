"""Plans in flows without an exact solution, checked against independent integration."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import navigation
import wakes
from navigation.task.cases import is_in_free_space
from navigation.task.task import Task
from optimal_control import Trajectory, plan, plan_many, replay
from optimal_control.collocation import refinement
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.transcription import Relaxation, Transcription
from optimal_control.objectives.minimum_time import _RouteSearch
from optimal_control.problem_setup import build_problem
from optimal_control.simulation import get_route_scales, simulate_route
from solver.errors import ComputationError, InputError
from wakes.street import Street, compute_smoothed_velocity


@pytest.fixture(scope="module")
def street_plan():
    return plan("street", (-12, -2, 0), (-12, 2), t0=1.0)


@pytest.fixture(scope="module")
def obstacle_plan(eddies):
    return plan(eddies, (-2, 0.2, 3), (2, 0), t0=0.7)


@pytest.fixture(scope="module")
def spheroid_plan(eddies):
    return plan(eddies, (-2, 0.2, 3), (2, 0), task=Task(swimmer="spheroid"))


def assert_matches_integration(result):
    """Integrate the plan's headings with SciPy, and check the route and its constraints."""
    assert (result.status, result.reason) == ("solved", "")
    problem, route = result.problem, result.route

    def compute_rates(t, position):
        theta = np.interp(t, route.t, route.theta)
        swimming_velocity = problem.task.speed * np.array([np.cos(theta), np.sin(theta)])
        return problem.flow.velocity(*position, problem.t0 + t) + swimming_velocity

    options = {"t_eval": route.t, "max_step": 0.02, "rtol": 1e-9, "atol": 1e-9}
    x, y = solve_ivp(compute_rates, (0, result.time), problem.start[:2], **options).y
    assert np.hypot(x - route.x, y - route.y).max() < 1e-4
    assert math.dist((x[-1], y[-1]), problem.target) == pytest.approx(result.miss, abs=1e-4)
    assert 0.1499 < result.miss <= 0.15
    assert is_in_free_space(problem.flow, problem.task, x, y).all()
    assert route.theta[0] == problem.start[2]
    assert np.abs(route.turn_rate).max() <= problem.task.turn_limit
    assert result.lower_bound < result.time
    assert math.isfinite(result.front_time) and result.time <= result.front_time


def test_route_across_the_street_matches_integration(street_plan):
    assert_matches_integration(street_plan)
    assert street_plan.gap < 0.02


def test_route_round_an_obstacle_matches_integration(obstacle_plan):
    assert_matches_integration(obstacle_plan)


def test_narrow_region_constrains_the_route(linear_flow):
    shear, start, target = linear_flow([[0, 1], [0, 0]]), (0, 0, 0), (4, 0)
    result = plan(shear, start, target, task=Task(region={"x": (-1, 5), "y": (-1, 0.4)}))
    assert_matches_integration(result)
    assert result.route.y.max() == pytest.approx(0.4, abs=1e-3)
    assert result.time > 1.03 * plan(shear, start, target).time


@pytest.mark.parametrize("case_index", range(4))
def test_relaxing_the_heading_never_increases_the_time(eddies, case_index):
    area = {"x": (-3, 3), "y": (-3, 3)}
    task = Task(start=area, target=area, turn_limit=2, speed=0.6)
    x, y, theta, t0, *target = navigation.test_cases(eddies, task, 4)[case_index]
    fixed, free, control = (
        plan(eddies, (x, y, theta), target, t0, task, heading)
        for heading in ("given", "free", "control")
    )
    assert control.lower_bound < control.time < free.time + 1e-3 < fixed.time + 2e-3
    assert control.gap < 0.02


@pytest.mark.parametrize("plan_name", ["street_plan", "obstacle_plan", "spheroid_plan"])
def test_jacobian_and_hessian_match_finite_differences(plan_name, request):
    result = request.getfixturevalue(plan_name)
    problem, route, mesh = result.problem, result.route, np.linspace(0, result.time, 30)
    equations = Equations(problem, route, get_route_scales(problem, route))
    nlp = Transcription(equations, mesh, route.resample, Relaxation(smoothing=0.05)).nlp
    nlp.run_solver()
    rng = np.random.default_rng(0)
    direction, weights = rng.normal(size=len(nlp.z)), rng.normal(size=len(nlp.g_low))
    evaluate_constraints = nlp.solver.get_function("nlp_jac_g")
    (g0, dg0), (_, dg), (g1, dg1) = (
        [output.full() for output in evaluate_constraints(nlp.z + step * direction, [])]
        for step in (-1e-6, 0, 1e-6)
    )
    upper_triangle = nlp.solver.get_function("nlp_hess_l")(nlp.z, [], 1, weights).full()
    hessian = upper_triangle + np.triu(upper_triangle, 1).T
    assert dg @ direction == pytest.approx((g1 - g0).ravel() / 2e-6, abs=1e-5)
    assert hessian @ direction == pytest.approx(weights @ (dg1 - dg0) / 2e-6, abs=1e-3)


def test_smoothed_street_converges_to_the_exact_one():
    x, y, t = np.random.default_rng(0).uniform((-20, -3, 0), (0, 3, 9), (2000, 3)).T
    induced = wakes.load("street").velocity(x, y, t) + np.array([[1], [0]])
    smoothed = compute_smoothed_velocity(Street.from_parameters(), x, y, t, 1e-9, np)
    assert np.array(smoothed) == pytest.approx(induced, abs=1e-7)


def test_replay_reproduces_the_plan_and_misses_from_another_heading(street_plan):
    assert replay(street_plan).time == pytest.approx(street_plan.time, rel=1e-9)
    perturbed = replay(street_plan, (-12, -2, 0.3))
    assert perturbed.outcome in ("missed", "left")
    assert perturbed.miss > 0.15
    assert perturbed.route.theta[0] == 0.3


def test_simulation_detects_collisions_and_leaving_the_region(obstacle_plan):
    straight = Trajectory(np.array([0, 2.9]), *np.zeros((3, 2)))
    assert simulate_route(obstacle_plan.problem, straight, (-0.7, 0, 0)).outcome == "collided"
    assert simulate_route(obstacle_plan.problem, straight, (3.9, 0, 0)).outcome == "left"


def test_start_inside_the_target_set_takes_no_time():
    result = plan("street", (-12, 2, 0), (-12, 2.1))
    assert (result.status, result.time, result.gap) == ("solved", 0, 0)
    assert replay(result).outcome == "arrived"


def test_beam_route_is_returned_with_a_reason_if_collocation_fails(monkeypatch):
    def raise_error(*_):
        raise ComputationError("collocation failed")

    monkeypatch.setattr(refinement, "refine_seed", raise_error)
    result = plan("uniform", (-8, 0, 0), (-12, 3))
    assert result.status == "solved"
    assert "search's route" in result.reason
    assert result.time == pytest.approx(result.front_time, abs=0.02)


def test_lost_seed_is_retried_and_ends_in_the_exact_target_set(still):
    search = _RouteSearch(build_problem(still, Task(), (0, 0, 0, 0, 4, 0)))
    search.best = replay(plan(still, (0, 0, 3), (4, 0)))  # slower, since it turns round first
    t = np.linspace(0, 4.7, 48)
    search.lost_seeds = [Trajectory(t, 0.8 * t, 0 * t, 0 * t)]
    search.retry_lost_seeds()
    assert search.best.time == pytest.approx(3.85 / 0.8, rel=1e-4) and search.best.miss <= 0.15


def test_flow_that_varies_too_fast_for_the_distance_is_rejected():
    with pytest.raises(InputError, match="varies on a time scale"):
        plan("double-gyre,period=1e-6", (1.5, 0.5, 0), (0.5, 0.5))


def test_case_that_is_too_long_fails_alone_wherever_it_is_in_a_batch():
    flow = wakes.load("double-gyre,period=1e-6")
    too_long, at_target = [1.5, 0.5, 0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0, 0.5, 0.5]
    task = Task(speed=0.8, arrival_radius=0.05, time_limit=10)
    statuses = [result.status for result in plan_many(flow, [too_long, at_target], task)]
    assert statuses == ["failed", "solved"]
    with pytest.raises(InputError, match="varies on a time scale"):
        plan_many(flow, [too_long, too_long], task)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": (0, 0, 0)}, "starts inside a body"),
        ({"target": (5, 0)}, "has its target"),
        ({"start": (-2, 0), "heading": "given"}, "theta"),
        ({"target": None}, "needs a target"),
        ({"start": (-2, 0, math.nan)}, "not finite"),
        ({"target": "there"}, "`target` must be a point"),
        ({"t0": 1e15}, "use t0 = 1, which has the same phase"),
        ({"heading": "fre"}, "did you mean 'free'"),
        ({"task": Task(goal="upstream")}, "no mean stream"),
        ({"task": Task(goal="station", max_steps=100_000)}, "lower `time_limit`"),
    ],
)
def test_invalid_arguments_are_rejected(eddies, changes, message):
    with pytest.raises(InputError, match=message):
        plan(eddies, **{"start": (-2, 0, 0), "target": (2, 0)} | changes)
