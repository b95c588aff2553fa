"""Minimum-energy plans, against closed forms and independent integration."""

import csv
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import navigation
import wakes
from navigation import Task
from optimal_control import load_plans, plan, plan_many, replay, time_energy_curve, waypoints
from optimal_control.closed_forms import direct_time
from optimal_control.reachability import corridor_sweep
from solver.errors import InputError
from workflows.plan import plan as run_plan_command
from workflows.plot import plot
from workflows.runners.plan_report import format_plan_summary

UNIFORM_CASE = "uniform", (-8, 0), (-12, 3)


def plan_minimum_energy(*arguments, within, **task_settings):
    return plan(*arguments, task=Task(**task_settings), objective="energy", within=within)


def compute_exact_energy(offset, current, within, task):
    """In a uniform current the optimal velocity is constant, so only the duration is free."""
    t = np.linspace(0, within, 200_001)[1:]
    speed = np.maximum(abs(offset - current * t) - task.arrival_radius, 0) / t
    return (t * task.power(speed))[speed <= task.speed].min()


def integrate_controls(velocity, route):
    """Return the final position under the route's controls, computed by SciPy."""

    def compute_rates(t, state, turn_rate, speed):
        x, y, theta = state
        return *(velocity(x, y, t) + speed * np.array([np.cos(theta), np.sin(theta)])), turn_rate

    state = route.states[0]
    for span, controls in zip(itertools.pairwise(route.t), route.interval_controls, strict=True):
        state = solve_ivp(compute_rates, span, state, args=controls, rtol=1e-9, atol=1e-11).y[:, -1]
    return state[:2]


@pytest.mark.parametrize("seed", range(8))
def test_energy_matches_the_closed_form_in_any_uniform_current_and_units(seed):
    rng = np.random.default_rng(seed)
    length, speed = 10 ** rng.uniform(-2, 4), 10 ** rng.uniform(-2, 1)
    offset, current = np.exp(2j * np.pi * rng.random(2)) * (length, 0.6 * speed)
    axis = length * np.linspace(-3, 3, 7)
    flow = wakes.from_arrays(
        axis, axis, np.full((7, 7), current.real), np.full((7, 7), current.imag)
    )
    exponent, idle = rng.choice([1.5, 2, 3]), seed % 2 * rng.uniform(0, 0.5)
    within = length / speed * rng.uniform(2.6, 5)
    task = Task(
        speed=speed,
        turn_limit=5 * speed / length,
        time_step=0.01 * length / speed,
        arrival_radius=length * rng.choice([0, 0.03]),
        power={"idle": idle * speed**exponent, "drag": 1, "exponent": exponent},
    )
    target = offset.real, offset.imag
    result = plan(flow, (0, 0), target, task=task, objective="energy", within=within)
    expected = compute_exact_energy(offset, current, within, task)
    assert result.energy == pytest.approx(expected, rel=1e-3)
    assert result.time <= within and replay(result).outcome == "arrived"


@pytest.mark.slow
@pytest.mark.parametrize(("min_y", "max_energy"), [(-2, 4.2), (-9, 2.0)])
def test_route_of_ferraros_problem_is_valid_in_the_analytic_flow(min_y, max_energy):
    """The analytic flow is unbounded, and a wider region contains a cheaper route."""

    def get_velocity(x, y, t=0):
        return np.array(np.broadcast_arrays(np.cos(2 * x - y - 6), 2 / 3 * np.sin(y) + x - 3))

    x, y = np.arange(-2, 8, 0.05), np.arange(min_y, 7, 0.05)
    flow = wakes.from_arrays(x, y, *get_velocity(x, y[:, None]))
    result = plan_minimum_energy(
        flow, (0, 0), (6, 5), within=30, swimmer="direct", speed=4, arrival_radius=0
    )
    route, speeds = result.route, result.route.controls["speed"][:-1]
    assert result.energy == pytest.approx(speeds**2 / 2 @ np.diff(route.t))
    assert result.energy < max_energy
    assert integrate_controls(get_velocity, route) == pytest.approx((6, 5), abs=0.01)
    assert speeds.max() < 3.5 and route.y.min() > min_y + 0.3  # so neither limit is active


@pytest.mark.slow
def test_longer_deadline_never_needs_more_energy_among_eddies(eddies):
    arguments = eddies, (-2, -0.3, 2.0), (2, 0.4)
    min_time = plan(*arguments, task=Task(swimmer="throttled")).time
    plans = [plan_minimum_energy(*arguments, within=k * min_time) for k in (1.01, 1.4, 2.5)]
    energies = np.array([0.32 * min_time, *(result.energy for result in plans)])
    assert np.all(energies[1:] <= 1.001 * energies[:-1]) and energies[-1] < 0.7 * energies[0]
    route = plans[1].route
    assert route.theta[0] == 2.0 and abs(route.turn_rate).max() <= 4
    assert 0 <= route.controls["speed"].min() <= route.controls["speed"].max() <= 0.8
    assert eddies.clearance(route.x, route.y).min() > 0
    assert np.hypot(*(integrate_controls(eddies.velocity, route) - (2, 0.4))) < 0.151


def test_drifting_to_a_downstream_target_needs_no_energy():
    result = plan_minimum_energy("uniform", (-8, 0, 1), (-12, 0), within=10)
    assert result.energy < 1e-5 and result.time == pytest.approx(3.85, abs=0.1)
    assert waypoints(result).speed.max() < 0.01


def test_optimal_upstream_speed_is_twice_the_current():
    result = plan_minimum_energy("uniform", (-12, 0), (-10, 0), within=9, goal="upstream", speed=3)
    assert result.energy == pytest.approx(2 * 1.85, rel=1e-3)
    assert result.route.controls["speed"] == pytest.approx(2, rel=0.01)


def test_fastest_route_is_optimal_without_drag_or_without_distance():
    result = plan_minimum_energy(*UNIFORM_CASE, within=9, power={"idle": 2, "drag": 0})
    assert result.energy == pytest.approx(2 * direct_time(-4, 3, 0.8, 0.15), rel=1e-3)
    assert plan_minimum_energy("street", (-12, 2), (-12, 2.1), within=3).energy == 0


def test_custom_swimmer_needs_only_a_speed_control():
    @navigation.swimmer
    class Motorboat(navigation.Swimmer):
        extra_states = ("yaw_rate",)

        def controls(self):
            return [navigation.Control("speed", 0, self.speed), navigation.Control("rudder", -1, 1)]

        def rates(self, state, control, water):
            return (
                water.u + control.speed * np.cos(state.theta),
                water.v + control.speed * np.sin(state.theta),
                state.yaw_rate,
                (4 * control.rudder - state.yaw_rate) / 0.2,
            )

    result = plan_minimum_energy(*UNIFORM_CASE, within=9, swimmer="motorboat")
    assert result.energy == pytest.approx(compute_exact_energy(-4 + 3j, -1, 9, Task()), rel=1e-3)


def test_infeasible_deadline_reports_the_minimum_time():
    result = plan_minimum_energy(*UNIFORM_CASE, within=3)
    assert result.status == "unreachable" and np.isnan(result.energy)
    assert "takes 3.596" in result.reason and 3 < result.lower_bound < 3.5963
    assert "current" in plan_minimum_energy("uniform", (-12, 0), (-8, 0), within=9).reason


def test_deadline_is_unreachable_only_below_a_lower_bound(monkeypatch):
    # The exact minimum time is 3.5963, and the first lower bound is 0.5 % less.
    assert plan_minimum_energy(*UNIFORM_CASE, within=3.59).status == "unreachable"
    monkeypatch.setattr(corridor_sweep, "MAX_VERTEX_COUNT", 0)
    result = plan_minimum_energy(*UNIFORM_CASE, within=3.595)
    assert result.status == "failed" and result.lower_bound < 3.595


def test_deadline_overrides_the_time_limit_of_the_task():
    result = plan_minimum_energy(*UNIFORM_CASE, within=4, max_steps=5)
    assert result.time == pytest.approx(4, rel=1e-4)


@pytest.mark.parametrize(
    ("task_settings", "options", "message"),
    [
        ({}, {"within": None}, "needs a deadline"),
        ({}, {"objective": "time"}, "both or neither"),
        ({}, {"objective": "fuel"}, "objective"),
        ({}, {"within": -1}, "above 0"),
        ({}, {"within": np.nan}, "above 0"),
        ({}, {"within": "2030-01-01"}, "set it to a duration"),
        ({}, {"within": "3 h"}, "no unit of time"),
        ({}, {"within": 1e7}, "lower `within`"),
        ({"swimmer": "spheroid"}, {}, "cannot choose its speed"),
        ({"goal": "station"}, {}, "has no arrival"),
        ({"power": {"exponent": 0.5}}, {}, "1 or more"),
        ({"power": {"drag": 0}}, {}, "uses no energy"),
    ],
)
def test_invalid_energy_options_are_rejected(task_settings, options, message):
    options = {"objective": "energy", "within": 9} | options
    with pytest.raises(InputError, match=message):
        plan("street", *UNIFORM_CASE[1:], task=Task(**task_settings), **options)


def test_time_energy_curve_matches_the_closed_form():
    curve = time_energy_curve(plan_minimum_energy(*UNIFORM_CASE, within=7), points=5)
    assert curve["within"][[0, -1]] == pytest.approx([3.5963, 7], rel=1e-4)
    expected = [compute_exact_energy(-4 + 3j, -1, t + 1e-4, Task()) for t in curve["within"]]
    assert curve["energy"] == pytest.approx(expected, rel=1e-3)
    assert np.all(curve["time"] <= curve["within"])
    with pytest.raises(InputError, match="needs a solved minimum-energy plan"):
        time_energy_curve(plan(*UNIFORM_CASE))


def test_plan_directory_stores_the_deadline_and_the_power(tmp_path):
    cases, task = [[-8, 0, 2, 0, -12, 3], [-8, 0, 0, 0, -20, 0]], Task(power={"idle": 0.1})
    options = {"objective": "energy", "within": 5, "out": tmp_path / "plans"}
    plans = plan_many("uniform", cases, task, **options)
    for loaded in load_plans(options["out"]), plan_many("uniform", cases, task, **options):
        pd.testing.assert_frame_equal(loaded.to_dataframe(), plans.to_dataframe(), check_exact=True)
        energy = loaded[0].problem.compute_cost(replay(loaded[0]).route)
        assert energy == pytest.approx(plans[0].energy)
    for other_task, changes, name in (task, {"within": 6}, "within"), (Task(), {}, "idle"):
        with pytest.raises(InputError, match=name):
            plan_many("uniform", cases, other_task, **options | changes)


def test_commands_plan_and_plot_the_minimum_energy(in_scratch):
    options = {"flow": "uniform", "start": ["-8", "0"], "target": ["-12", "3"]}
    result = run_plan_command(**options, objective="energy", within="4")
    assert result["energy"] == pytest.approx(compute_exact_energy(-4 + 3j, -1, 4, Task()), rel=1e-3)
    assert "Energy 1.015" in format_plan_summary(result)
    assert result["folder"] != run_plan_command(**options)["folder"]
    header = Path(result["folder"], "case_0000.csv").read_text().splitlines()[0]
    assert header == "t,x,y,theta,turn_rate,speed"
    table_path, *image_paths = plot(result["folder"], trade_off=True)["paths"]
    *_, last_row = csv.DictReader(table_path.read_text().splitlines())
    assert float(last_row["energy"]) == pytest.approx(result["energy"], rel=1e-4)
    assert [path.name for path in image_paths] == ["trade-off.png", "routes.png"]


def test_fast_vehicle_with_a_long_deadline_matches_the_closed_form():
    flow = wakes.from_arrays([0, 1e4], [0, 1e4], np.zeros((2, 2)), np.full((2, 2), 0.1), units="SI")
    task = Task(speed=10, arrival_radius=10, power={"drag": 1, "exponent": 3})
    result = plan(flow, (1e3, 5e3), (9e3, 5e3), task=task, objective="energy", within="1 day")
    durations = np.linspace(1e4, 86400, 10_000)
    expected = ((np.hypot(8e3, 0.1 * durations) - 10) ** 3 / durations**2).min()
    assert result.energy == pytest.approx(expected, rel=1e-3)
