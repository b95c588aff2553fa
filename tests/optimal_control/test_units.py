"""Neither a plan nor its cost depends on units, axes, or distant parts of the problem."""

import numpy as np
import pytest

import wakes
from benchmarks.planning_cases import Frame, create_eddy_problem
from navigation import Task
from optimal_control import plan, plan_many
from optimal_control.collocation import taylor_flow
from optimal_control.planner import solve_problem
from optimal_control.reachability import polygons
from optimal_control.search import beam_search
from solver.errors import InputError

# For each stage, its main kernel and the index of the argument whose length is its work.
KERNELS = (
    (polygons, "_advect_ring", 1),
    (beam_search, "_integrate_states", 5),
    (taylor_flow, "_sample_field", 1),
)


@pytest.fixture
def measure_work(monkeypatch):
    """Calls a function. Returns its result, and the vertices, states and points processed."""
    counts = []
    for module, name, index in KERNELS:
        kernel = getattr(module, name)

        def count_and_call(*arguments, index=index, kernel=kernel):
            counts.append(len(arguments[index]))
            return kernel(*arguments)

        monkeypatch.setattr(module, name, count_and_call)

    def call_function(function, *arguments, **options):
        counts.clear()
        return function(*arguments, **options), sum(counts)

    return call_function


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_plan_and_work_are_invariant_under_units_and_axes(seed, measure_work):
    frame = Frame.from_rng(np.random.default_rng(seed))
    expected, expected_work = measure_work(solve_problem, create_eddy_problem(seed, Frame()))
    result, work = measure_work(solve_problem, create_eddy_problem(seed, frame))
    assert result.time / frame.time == pytest.approx(expected.time, rel=1e-3)
    assert result.lower_bound / frame.time == pytest.approx(expected.lower_bound, rel=5e-3)
    assert 1 / 1.5 < work / expected_work < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["spheroid", "inertial", "throttled", "direct"])
def test_time_of_every_swimmer_is_invariant_under_units(kind):
    def compute_time(frame):
        settings = {"response_time": 0.2 * frame.time} if kind == "inertial" else {}
        problem = create_eddy_problem(0, frame, swimmer={"kind": kind} | settings)
        return solve_problem(problem).time / frame.time

    frame = Frame(1e6, 1e-3, 40 + 9j, 1j, True)
    assert compute_time(frame) == pytest.approx(compute_time(Frame()), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("goal", "target"), [("target", (-12, 2)), ("upstream", (-11, 0))])
def test_large_region_and_time_limit_add_little_work(goal, target, measure_work):
    large = {"region": {"x": (-1e4, 1e4), "y": (-1e4, 1e4)}, "time_step": 100, "max_steps": 100_000}
    (expected, expected_work), (result, work) = (
        measure_work(plan, "street", (-12, -0.5, 0), target, task=Task(goal=goal, **settings))
        for settings in ({}, large)
    )
    assert result.time == pytest.approx(expected.time, rel=1e-3)
    assert work < 1.5 * expected_work


def test_long_time_limit_adds_little_work_to_an_unreachable_plan(linear_flow, measure_work):
    sink = linear_flow(-np.eye(2))  # confines the swimmer to within 0.8 of the origin
    (expected, expected_work), (result, work) = (
        measure_work(plan, sink, (0, 0, 0), (2, 0), task=Task(max_steps=max_steps))
        for max_steps in (595, 100_000)
    )
    assert result.reason == expected.reason and "current" in result.reason
    assert work < 1.5 * expected_work


def test_defaults_that_do_not_suit_the_scale_of_the_flow_are_rejected():
    ocean = wakes.from_arrays([0, 1e6], [0, 1e6], *np.full((2, 2, 2), 300.0))
    with pytest.raises(InputError, match="default"):
        plan(ocean, (1e5, 1e5, 0), (5e5, 5e5))
    with pytest.raises(InputError, match="default"):
        plan_many(ocean, [[1e5, 1e5, 0, 0, 5e5, 5e5]])
