"""Plans and lower bounds for problems whose minimum time is known exactly."""

import dataclasses
import math

import numpy as np
import pytest

import wakes
from navigation.task.task import Task
from optimal_control import closed_forms, plan, reachable
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.transcription import Relaxation, Transcription
from optimal_control.problem_setup import create_problem
from optimal_control.reachability.forward_sweep import compute_lower_bound
from optimal_control.simulation import get_route_scales
from wakes.readers.arrays import fit_distance_field
from wakes.splines import Grid
from workflows.validation.references import ROUTES
from workflows.validation.routes import CASES

POINT_TARGET = Task(arrival_radius=0)
# Rows of (dx, dy, speed). In the grazing case, the time rises by 90 per unit that the radius falls.
RANDOM_CASES = np.random.default_rng(0).uniform((-5, -4, 0.3), (5, 4, 2), (30, 3)).tolist()
GRAZING_CASE = (0, 2, 1)
ZERMELO_TIME = 5.264932


@pytest.fixture(scope="module")
def zermelo_plan(linear_flow):
    shear = linear_flow([[0, -1], [0, 0]])
    return plan(shear, (3.5, -1.8), (0, 0), 0, POINT_TARGET.replace(speed=1), "control")


def assert_optimal(result, expected_time, max_gap=0.01):
    assert (result.status, result.reason) == ("solved", "")
    assert result.time == pytest.approx(expected_time, rel=1e-4)
    assert (1 - max_gap) * expected_time < result.lower_bound < expected_time


@pytest.mark.parametrize(
    ("heading", "theta", "radius", "expected_time"),
    [
        ("control", 0, 0, 3.76180191),
        ("control", 0, 0.15, 3.59630045),
        ("free", 0, 0, 3.76180191),
        ("given", 0, 0, 3.91129974),
        ("given", -math.pi / 2, 0, 4.53944270),
    ],
)
def test_time_in_a_uniform_stream(heading, theta, radius, expected_time):
    task = Task(arrival_radius=radius)
    result = plan("uniform", (-8, 0, theta), (-12, 3), task=task, heading=heading)
    assert_optimal(result, expected_time)


def test_target_straight_across_a_faster_stream_is_unreachable():
    result = plan("uniform", (-8, 0), (-8, 4.3), heading="control")
    assert (result.status, result.lower_bound, result.route) == ("unreachable", math.inf, None)


def test_time_and_headings_in_zermelos_shear(zermelo_plan):
    assert_optimal(zermelo_plan, ZERMELO_TIME)
    headings = np.degrees(zermelo_plan.route.theta[[0, -1]]) % 360
    assert headings == pytest.approx([105.51, 238.96], abs=0.2)


def test_time_in_a_rigid_rotation(linear_flow):
    rotation = linear_flow([[0, -1], [1, 0]])
    assert_optimal(plan(rotation, (1, 0), (-1, 0), 0, POINT_TARGET, "control"), 1.67412154)


@pytest.mark.parametrize("name", ROUTES)
def test_routetools_problems_pass_validation(name):
    assert [check["verdict"] for check in CASES[name]().checks] == 3 * ["pass"]


def test_collocation_converges_at_fourth_order(zermelo_plan):
    problem, route = zermelo_plan.problem, zermelo_plan.route
    equations = Equations(problem, route, get_route_scales(problem, route))
    interval_counts, times = [6, 12, 24, 200], []
    for count in interval_counts:
        mesh = np.linspace(0, zermelo_plan.time, count + 1)
        transcription = Transcription(equations, mesh, route.resample, Relaxation())
        assert transcription.solve_nlp() == ""
        times.append(transcription.route.t[-1])
    errors = np.abs(np.subtract(times[:-1], times[-1]))
    order = -np.polyfit(np.log(interval_counts[:-1]), np.log(errors), 1)[0]
    print(f"errors {errors}, order {order:.2f}")
    assert times[-1] == pytest.approx(ZERMELO_TIME, rel=2e-7)
    assert 3.7 < order < 4.6


def test_time_round_a_circular_obstacle(still):
    axis = np.linspace(-2, 2, 101)
    circle = fit_distance_field(Grid(axis, axis), np.hypot(axis, axis[:, None]) - 1)
    result = plan(dataclasses.replace(still, obstacles=circle), (-3, 0), (3, 0), heading="free")
    tangents_and_arc = 2 * math.sqrt(8) + 2 * math.asin(1 / 3)
    assert_optimal(result, (tangents_and_arc - 0.15) / 0.8)


def test_target_inside_the_turning_circle_takes_a_dubins_path(still):
    # The path turns away from the target, and then back along the circle that passes through it.
    radius, offset = 1.6, 1.0
    distance = radius + offset  # from the centre of the first turn to the target
    first_turn = math.acos((3 * radius**2 + distance**2) / (4 * radius * distance))
    second_turn = 2 * math.pi - math.acos((5 * radius**2 - distance**2) / (4 * radius**2))
    result = plan(still, (0, 0, 0), (0, offset), task=POINT_TARGET.replace(turn_limit=0.8 / radius))
    assert_optimal(result, radius * (first_turn + second_turn) / 0.8, max_gap=0.7)


def test_time_in_a_finite_record_of_an_accelerating_stream():
    axis, t = np.linspace(-6, 6, 5), np.linspace(0, 5, 6)
    u = np.broadcast_to(0.2 * t[:, None, None], (6, 5, 5))
    record = wakes.from_arrays(axis, axis, u, 0 * u, t)
    # From t0 = 1, x = (0.2 + 0.8) T + 0.1 T².
    assert_optimal(plan(record, (0, 0, 0), (3.15, 0), t0=1), max(np.roots([0.1, 1, -3])))
    assert plan(record, (0, 0, 0), (3.15, 0), t0=4).status == "unreachable"


@pytest.mark.parametrize(("dx", "dy", "speed"), [*RANDOM_CASES, GRAZING_CASE])
def test_closed_forms_agree_with_the_planner(dx, dy, speed):
    task = Task(speed=speed, max_steps=150)
    result = plan("uniform", (-12, 0), (-12 + dx, dy), task=task, heading="control")
    expected = closed_forms.direct_time(dx, dy, speed, 0.15)
    if expected > task.time_limit:
        assert result.status == "unreachable"
    else:
        assert result.lower_bound <= expected <= result.time + 1e-9 <= expected * 1.0001 + 1e-3


def test_crossing_headings_of_equation_4_are_optimal():
    theta = np.linspace(0.01, 3.13, 100_000)
    fastest_heading = theta[np.sin(theta).argmax()]
    assert fastest_heading == pytest.approx(closed_forms.TIME_OPTIMAL_HEADING, abs=1e-4)
    for speed in 0.5, 0.8:
        drift = (1 - speed * np.cos(theta)) / np.sin(theta)
        expected = theta[drift.argmin()]
        assert closed_forms.drift_optimal_heading(speed) == pytest.approx(expected, abs=1e-4)
    assert 1.7 * math.cos(closed_forms.drift_optimal_heading(1.7)) == pytest.approx(1)


@pytest.mark.parametrize("speed", [0.5, 0.8, 1.7])
def test_direct_heading_of_equation_5_reaches_the_point(speed):
    dx, dy = np.random.default_rng(0).uniform(-5, 5, (2, 500))
    heading = closed_forms.direct_heading(dx, dy, speed)
    end = closed_forms.direct_time(dx, dy, speed) * (speed * np.exp(1j * heading) - 1)
    is_reachable = (speed > 1) | (dx < 0) & (np.abs(dy) < speed * np.hypot(dx, dy))
    assert (np.isfinite(heading) == is_reachable).all()
    assert end[is_reachable] == pytest.approx((dx + 1j * dy)[is_reachable])


@pytest.mark.parametrize("strain", [0.5, 3, 10])
def test_lower_bound_is_valid_in_strong_strain(linear_flow, strain):
    # From a stagnation point, x = V (exp(S t) - 1) / S.
    flow = linear_flow(np.diag([strain, -strain]))
    problem = create_problem(flow, (0, 0), (4, 0), 0, POINT_TARGET, "free")
    expected = math.log(1 + 4 * strain / 0.8) / strain
    assert 0.98 * expected < compute_lower_bound(problem) < expected


def test_reachable_set_matches_the_closed_form_in_a_uniform_stream():
    x, y = np.meshgrid(np.arange(-23, -0.9, 0.1), np.arange(-5, 5.1, 0.1))
    is_reachable = reachable("uniform", x, y, (-12, 2.15), task=Task(max_steps=80))
    assert is_reachable[closed_forms.direct_time(-12 - x, 2.15 - y, 0.8, 0.15) <= 8].all()
    assert not is_reachable[closed_forms.direct_time(-12 - x, 2.15 - y, 0.8, 0.21) > 8].any()
