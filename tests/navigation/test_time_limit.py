"""The horizon of a task, and the defaults that are derived outside the paper's flows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import navigation
import optimal_control
import wakes
from navigation import Task
from navigation.task.derived import derive_episode_task, derive_planning_task, get_derived_settings
from solver.common.provenance import to_json_value
from solver.errors import InputError
from workflows.runners.task_setup import build_task


def make_still_flow(size=10.0, **options):
    return wakes.from_arrays([0, size], [0, size], *np.zeros((2, 2, 2)), **options)


def steer_east(observations):
    return np.zeros(len(observations))


def get_horizon(task):
    return task.time_step, task.max_steps, task.time_limit


def test_any_two_horizon_settings_determine_the_third():
    assert get_horizon(Task(time_step=2, max_steps=5)) == (2, 5, 10)
    assert get_horizon(Task(time_step=2, time_limit=10)) == (2, 5, 10)
    assert get_horizon(Task(max_steps=5, time_limit=10)) == (2, 5, 10)
    assert Task(time_limit="30 days").time_limit == 30 * 86400
    with pytest.raises(InputError, match="time_limit or max_steps"):
        Task(time_step=2, max_steps=6, time_limit=10)


@pytest.mark.parametrize("restore", [False, True])
def test_replace_keeps_the_latest_horizon(restore):
    by_limit, by_steps = Task(time_step=2, time_limit=10), Task(time_step=2, max_steps=5)
    if restore:
        by_limit, by_steps = (
            Task.restore(to_json_value(by_limit)),
            Task.restore(to_json_value(by_steps)),
        )
    assert get_horizon(by_limit.replace(time_step=1)) == (1, 10, 10)
    assert get_horizon(by_limit.replace(max_steps=7)) == (2, 7, 14)
    assert get_horizon(by_steps.replace(time_step=1)) == (1, 5, 5)
    assert get_horizon(by_steps.replace(time_limit=20)) == (2, 10, 20)


def test_time_limit_option_overrides_max_steps_in_toml(tmp_path):
    (config := tmp_path / "task.toml").write_text("max_steps = 5\ntime_step = 2")
    assert get_horizon(build_task({"config": config, "time_limit": "20"})) == (2, 10, 20)


@given(st.floats(0.05, 3), st.floats(0.05, 1))
def test_episode_ends_exactly_at_time_limit(time_limit, time_step):
    task = Task(swimmer="direct", speed=1, time_limit=time_limit, time_step=time_step)
    result = navigation.evaluate(steer_east, "uniform", [[-9, 0, 0, 0, -5, 4]], task, speed=1.5)
    assert result.outcome[0] == "timeout"
    assert result.time[0] == pytest.approx(time_limit, abs=1e-7)


@pytest.mark.parametrize("derive", [derive_episode_task, derive_planning_task])
@pytest.mark.parametrize("settings", [{}, {"time_step": "7 min"}, {"max_steps": 300}])
def test_time_limit_survives_derivation(derive, settings):
    task = Task(speed=0.4, time_limit="30 days", **settings)
    derived_task = derive(
        task, make_still_flow(1e5, units="SI"), np.array([[1e3, 1e3, 0, 0, 9e4, 1e3]])
    )
    assert derived_task.time_limit == pytest.approx(30 * 86400, rel=1e-14)
    assert "time_limit" not in get_derived_settings(task, derived_task)


@pytest.mark.parametrize(("size", "speed"), [(10, 20), (1000, 4), (1e-3, 1e-4), (100, 0.3)])
def test_paper_limits_do_not_apply_to_unitless_flows(size, speed):
    flow, task = make_still_flow(size), Task(speed=speed)
    case = size * np.array([[0.1, 0.5, 0, 0, 0.9, 0.5]])
    result = navigation.evaluate("toward-target", flow, case, task)
    expected = (0.8 * size - result.task.arrival_radius) / speed
    assert result.arrived[0] and result.time[0] == pytest.approx(expected, rel=1e-3)
    assert result.task.arrival_radius < size / 40
    problem = optimal_control.problem_setup.create_problem(
        flow, case[0, :2], case[0, 4:], task=task
    )
    assert problem.turn_limit == np.inf and problem.horizon > 10 * expected
    assert {"arrival_radius", "time_limit"} <= get_derived_settings(task, problem.task).keys()


def test_paper_scale_keeps_and_reports_paper_values():
    task = Task(start={"centre": (2, 2), "radius": 1}, target={"centre": (6, 2), "radius": 1})
    assert get_derived_settings(task, derive_episode_task(task, make_still_flow())) == {
        **{"speed": 0.8, "time_step": 0.1, "max_steps": 595, "time_limit": 59.5},
        **{"turn_limit": 4, "arrival_radius": 0.15, "probe_spacing": 0.1},
    }
    assert derive_episode_task(Task(), wakes.load("street")) == Task()
