"""A lower bound never exceeds the time of a simulated route, and refinement makes it tight."""

import math

import numpy as np
import pytest
import shapely

import navigation
import wakes
from benchmarks.bounds import compute_all_bounds, create_random_problem
from navigation import Task
from optimal_control import Trajectory, plan
from optimal_control.planner import solve_problem
from optimal_control.problem_setup import build_problem
from optimal_control.reachability import bound_refinement, corridor_sweep, forward_sweep
from optimal_control.reachability.bound_refinement import (
    REFINEMENT_LEVELS,
    compute_corridor_bound,
    refine_lower_bound,
)
from optimal_control.reachability.forward_sweep import compute_lower_bound, sweep_forward
from optimal_control.reachability.heading_sectors import SectorSets
from optimal_control.reachability.propagation import COARSE, get_step_end, propagate_set
from optimal_control.scales import get_problem_scales
from optimal_control.simulation import simulate_route


@pytest.mark.slow
@pytest.mark.parametrize("flow_name", ["eddies", "street"])
def test_bound_is_below_the_duration_of_random_rollouts(flow_name, eddies):
    """The speeds go down to 1 % of the current's, and the arrival radius down to 0."""
    flow, centre = (eddies, 0) if flow_name == "eddies" else (wakes.load(flow_name), -12)
    rng, checked_count = np.random.default_rng(0), 0
    for radius in 12 * [0, 0.01, 0.5]:
        speed, turn_limit, duration = 10 ** rng.uniform((-2, -0.5, -1.5), (0.4, 1.2, 0.5))
        task = Task(speed=speed, turn_limit=turn_limit, arrival_radius=0)
        start, t = rng.uniform(-2, 2, 3) + np.array([centre, 0, 0]), np.linspace(0, duration, 4)
        turns = np.append(0, rng.choice([-1, 0, 1], 3) * turn_limit * t[1])
        route = Trajectory(t, 0 * t, 0 * t, turns.cumsum())
        problem = build_problem(flow, task, (*start, 0, centre + 3.9, 3.9))
        rollout = simulate_route(problem, route, start)
        if rollout.outcome != "missed":
            continue
        end = complex(*rollout.route.states[-1, :2])
        target = end + 0.999 * radius * np.exp(7j * rng.random())
        task = task.replace(arrival_radius=radius)
        problem = build_problem(flow, task, (*start, 0, target.real, target.imag))
        assert compute_lower_bound(problem) <= duration
        if problem.distance:
            corridor = corridor_sweep.Corridor.from_deadline(problem, 1.01 * duration)
            assert compute_corridor_bound(corridor, REFINEMENT_LEVELS[:1], duration) <= duration
        checked_count += 1
    assert checked_count > 25


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_every_bound_is_below_the_plan_in_random_flows_with_obstacles(seed, monkeypatch):
    """The planner's route is the strictest test of a bound, since it is the fastest known."""
    # `benchmarks.bounds` checks the other levels.
    monkeypatch.setattr(bound_refinement, "REFINEMENT_LEVELS", REFINEMENT_LEVELS[:1])
    result = solve_problem(create_random_problem(seed))
    if result.status == "solved":
        bounds = compute_all_bounds(result, 1)
        assert 0.5 * result.time < min(bounds) and max(bounds) < result.time
    else:
        assert (result.status, seed) == ("unreachable", 18)  # obstacles enclose its start


@pytest.mark.parametrize("swimmer", ["point", "throttled"])
@pytest.mark.parametrize("turn_limit", [1, 4])
def test_sector_sets_contain_rollouts_with_bang_bang_controls(swimmer, turn_limit, eddies):
    task, start = Task(swimmer=swimmer, turn_limit=turn_limit), (-2, 1.5, 1)
    problem, rng = build_problem(eddies, task, (*start, 0, 3.9, -3.9)), np.random.default_rng(0)
    duration, level = min(5 / turn_limit, 2), REFINEMENT_LEVELS[0]
    scales, times = get_problem_scales(problem, duration), np.linspace(0, duration, 101)
    paths = []
    for _ in range(200):
        # Controls at their bounds, with a few switches, trace the boundary of the exact set.
        segments = np.searchsorted(np.sort(rng.uniform(0, 2 * duration, 3)), times[1:])
        controls = np.column_stack(
            [rng.choice([-turn_limit, 0, turn_limit], 4), rng.choice([0, 0.8, 0.8], 4)]
        )[segments, : len(problem.dynamics.inputs)]
        states = np.tile(start, (len(times), 1))
        route = Trajectory.from_states(problem.dynamics, times, states, controls)
        if (rollout := simulate_route(problem, route)).outcome == "missed":
            paths.append(rollout.route.states[:, :2])
    assert len(paths) > 100

    sectors, t = SectorSets(problem, scales, level.resolution, level.sector_count), 0.0
    max_step = min(scales.step, 0.2 / turn_limit)
    for row in range(10, len(times), 10):
        while t < times[row]:
            end_time = get_step_end(t, max_step, min(times[row], sectors.stage_end))
            sectors.propagate_sets(t, end_time, shapely.box(-4, -4, 4, 4))
            t = end_time
        reached = shapely.union_all(list(sectors.sets.values()))
        assert shapely.intersects_xy(reached, np.array(paths)[:, row]).all()


def test_refined_bound_includes_the_time_to_turn_back(still):
    # The route follows the turning circle until the target is straight ahead, then the tangent.
    radius, distance = 0.8 / 4, 0.5
    expected = (radius * (math.pi + 2 * math.atan(radius / distance)) + distance) / 0.8
    result = plan(still, (0, 0, 0), (-distance, 0), task=Task(arrival_radius=0))
    assert compute_lower_bound(result.problem) < 0.9 * expected
    assert 0.97 * expected < result.lower_bound < expected


@pytest.mark.slow
@pytest.mark.parametrize("current", [0, 0.5])
def test_refined_bound_does_not_cross_a_wall_one_cell_thick(current):
    axis = np.linspace(-4, 4, 321)
    x, y = np.meshgrid(axis, axis)
    flow = wakes.from_arrays(axis, axis, 0 * x + current, 0 * x, mask=(x == 0) & (abs(y) < 2))
    result = plan(flow, (-2, 0), (2, 0), heading="control")
    assert compute_lower_bound(result.problem) < 0.8 * result.time
    assert 0 < result.gap < 0.01


@pytest.mark.slow
def test_refined_bound_excludes_a_pass_that_only_the_first_sweep_makes():
    street = wakes.load("street")
    result = solve_problem(build_problem(street, Task(), navigation.test_cases(street)[115]))
    assert compute_lower_bound(result.problem) < 0.9 * result.time
    assert 0 < result.gap < 0.01


@pytest.mark.parametrize(("miss", "arrives"), [(-2e-5, True), (1e-4, False)])
def test_grazing_contact_is_excluded_only_if_it_misses(linear_flow, miss, arrives):
    # In a rigid rotation the reachable set is a disc of radius V t that circles the origin.
    speed, t = 0.05, np.linspace(2, 4, 200_001)
    distances = abs(np.exp(1j * t) + 1.5) - speed * t
    task = Task(swimmer="direct", speed=speed, arrival_radius=distances.min() - miss)
    problem = build_problem(linear_flow([[0, -1], [1, 0]]), task, (1, 0, 0, 0, -1.5, 0))
    first_pass = t[distances.argmin()]
    first_bound = compute_lower_bound(problem)
    assert first_bound < first_pass
    bound = refine_lower_bound(problem, first_bound, 3 * math.pi)
    assert bound < first_pass if arrives else bound > first_pass + math.pi


@pytest.mark.slow
def test_grazing_contact_that_needs_a_faster_initial_turn_is_excluded(wake_400):
    # One pass, at t = 16, misses the target by 0.005.
    case = -12.1429385, -0.4611247, -1.8007976, 3.023904, -13.2380138, 3.1969024
    assert 0 < solve_problem(build_problem(wake_400, Task(), case)).gap < 0.05


def test_long_sweep_propagates_only_its_front(monkeypatch):
    x, y = np.meshgrid(np.linspace(0, 70, 141), np.linspace(0, 3, 7))
    flow = wakes.from_arrays(x[0], y[:, 0], -np.cos(x) * np.sin(y), np.sin(x) * np.cos(y))
    task, widths = Task(swimmer="direct", time_limit=200), []
    problem = build_problem(flow, task, (1, 1.5, 0, 0, 69, 1.5))

    def record_width(problem, points, *arguments):
        widths.append(points.bounds[2] - points.bounds[0])
        return propagate_set(problem, points, *arguments)

    monkeypatch.setattr(forward_sweep, "propagate_set", record_width)
    bound = sweep_forward(problem, COARSE).bound
    assert max(widths[-20:]) < 15
    monkeypatch.setattr(forward_sweep, "MIN_REPEATS_TO_PRUNE", math.inf)
    assert bound == pytest.approx(sweep_forward(problem, COARSE).bound, rel=1e-3)
    assert widths[-1] > 60


def test_refined_bound_can_exceed_the_route_time_passed_to_it(still):
    problem = build_problem(still, Task(arrival_radius=0), (0, 0, 0, 0, 4, 0))
    assert 4.9 < refine_lower_bound(problem, 4.0, 4.9) < 4 / 0.8


def test_refinement_that_exceeds_its_vertex_limit_keeps_the_bound(still, monkeypatch):
    monkeypatch.setattr(corridor_sweep, "MAX_VERTEX_COUNT", 1000)
    problem = build_problem(still, Task(arrival_radius=0), (0, 0, 0, 0, 4, 0))
    assert refine_lower_bound(problem, 4.0, 5.0) == 4.0


def test_bound_allows_a_throttled_swimmer_to_turn_at_rest(still):
    result = plan(still, (0, 0, 0), (-1, 0), task=Task(swimmer="throttled", turn_limit=1))
    assert result.lower_bound < result.time < math.pi + 0.85 / 0.8
