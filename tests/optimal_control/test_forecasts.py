"""Plans, maps and policies in flows other than their forecast, mostly against closed forms."""

import dataclasses
import datetime
import gc
import math
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats
from scipy.integrate import solve_ivp

import navigation
import wakes
from examples.make_forecast import forecast
from navigation import Task
from optimal_control import evaluate_ensemble, fly_plans, plan, plan_many, time_map
from solver.errors import InputError
from workflows.evaluate import evaluate, format_summary
from workflows.figures.ensembles import create_ensemble_figure

AXIS = np.linspace(-6, 6, 49)
DIRECT_TASK = Task(swimmer="direct", speed=1, arrival_radius=0.2)
START, TARGET = (-3, 0), (3, 0)
DAY = 86400


def make_uniform_flow(u, v, mask=None, t=None):
    ones = np.ones((49, 49) if t is None else (len(t), 49, 49))
    return wakes.from_arrays(AXIS, AXIS, u * ones, v * ones, t, mask=mask)


def compute_min_time(u, v, distance=6.0, radius=0.2):
    """Return the first positive root T of |distance − (u, v) T| = T + radius."""
    roots = np.roots([u * u + v * v - 1, -2 * (distance * u + radius), distance**2 - radius**2])
    return min(t for t in roots if t > 0)


def load_ocean(first_day=0):
    return wakes.from_dataset(forecast(cell=0.25, days=20).isel(time=slice(first_day, None)))


@pytest.fixture(scope="module")
def still_water_plan():
    return plan(make_uniform_flow(0, 0), START, TARGET, task=DIRECT_TASK)


@pytest.fixture(scope="module")
def ocean():
    return load_ocean()


@pytest.fixture(scope="module")
def ocean_plan(ocean):
    return plan(ocean, (-22, -36), (-25, -36.5), "2030-03-05", Task(speed=0.5))


@pytest.fixture(scope="module")
def plan_in_shear(linear_flow):
    """Returns the plan of a swimmer in a shear flow. Each is computed once."""
    flow, plans = linear_flow([[0, 0.2], [0, 0]]), {}

    def get_plan(swimmer):
        if swimmer not in plans:
            plans[swimmer] = plan(flow, (-1, 0, 1), (1, 1), task=Task(swimmer=swimmer))
        return plans[swimmer]

    return get_plan


# Open loop


@settings(max_examples=20)
@given(st.floats(-0.6, 0.5), st.floats(-0.25, 0.25))
def test_open_loop_in_a_uniform_current_matches_the_closed_form(still_water_plan, u, v):
    result = fly_plans(still_water_plan, make_uniform_flow(u, v))
    ground_speed = math.hypot(1 + u, v)
    miss = 6 * abs(v) / ground_speed
    if miss < 0.195:
        expected = (math.sqrt(36 - miss**2) - math.sqrt(0.04 - miss**2)) / ground_speed
        assert result.outcome == ["arrived"] and result.time == pytest.approx(expected, rel=2e-3)
    elif miss > 0.205:
        assert result.outcome == ["missed"] and result.miss == pytest.approx(miss, abs=2e-3)


def test_open_loop_reports_each_kind_of_failure(still_water_plan):
    wall = np.broadcast_to(AXIS > 1.1, (49, 49)) & (AXIS < 1.9)
    result = fly_plans(still_water_plan, make_uniform_flow(0.5, 0, wall))
    assert result.outcome == ["collided"] and result.time == pytest.approx(4.125 / 1.5, abs=0.05)
    result = fly_plans(still_water_plan, make_uniform_flow(0, 2))
    assert result.outcome == ["left"] and result.time == pytest.approx(3, abs=0.03)
    result = fly_plans(still_water_plan, make_uniform_flow(0, 0, t=[0, 1, 2]))
    assert result.outcome == ["timeout"] and result.time == pytest.approx(2)
    assert result.miss == pytest.approx(4, abs=1e-3)
    unreachable_plan = plan(make_uniform_flow(-2, 0), START, TARGET, task=DIRECT_TASK)
    result = fly_plans([unreachable_plan, still_water_plan], make_uniform_flow(0, 0))
    assert result.outcome.tolist() == ["unplanned", "arrived"]
    assert repr(result) == "PlanEvaluation(2 cases: 1 unplanned, 1 arrived)"
    assert result.to_dataframe().time.tolist() == pytest.approx([math.nan, 5.8], 1e-3, nan_ok=True)
    (line,) = result.plot(Figure().subplots()).lines
    np.testing.assert_array_equal(line.get_data(), [result.paths[1].x, result.paths[1].y])


@pytest.mark.parametrize("swimmer", ["point", "direct", "throttled", "spheroid", "inertial"])
def test_open_loop_applies_the_controls_of_any_swimmer(linear_flow, plan_in_shear, swimmer):
    """In the forecast it arrives as planned, and in another flow it agrees with SciPy."""
    solution = plan_in_shear(swimmer)
    result = fly_plans(solution)
    assert result.outcome == ["arrived"] and result.time == pytest.approx(solution.time, rel=1e-4)

    (a, b), (c, d) = matrix = np.array([[0.1, -0.1], [0.2, -0.1]])
    true_flow, route, dynamics = linear_flow(matrix), solution.route, solution.problem.dynamics
    state = dynamics.compute_initial_states(true_flow, route.states[:1, :3].T, np.zeros(1))[:, 0]
    for row in range(row_count := len(route.t) // 2):

        def compute_rates(t, state, control=route.interval_controls[row]):
            return dynamics.compute_rates(state, control, (t, *matrix @ state[:2], a, c, b, d))

        interval = route.t[row : row + 2]
        state = solve_ivp(compute_rates, interval, state, rtol=1e-9, atol=1e-9).y[:, -1]
    (path,) = fly_plans(solution, true_flow).paths
    np.testing.assert_allclose(path.resample(route.t[[row_count]]).states[0], state, atol=1e-5)


@pytest.mark.parametrize("replan_every", [None, 0.8])
def test_goal_without_a_target_set_runs_to_the_time_limit(replan_every):
    task = DIRECT_TASK.replace(goal="direction", direction=0, max_steps=20)
    solution = plan(make_uniform_flow(0, 0), START, task=task)
    summary = fly_plans(solution, make_uniform_flow(0.5, 0.3), replan_every=replan_every).summary()
    assert summary["success_rate"] == 1 and summary["mean_time"] == pytest.approx(2)
    assert summary["mean_score"] == pytest.approx(1.5, rel=1e-3)


def test_true_flow_may_have_other_bounds_and_longitudes():
    def make_ocean(longitudes, latitudes, v):
        zeros = np.zeros((len(latitudes), len(longitudes)))
        return wakes.from_arrays(longitudes, latitudes, zeros, zeros + v, on_globe=True)

    still_ocean = make_ocean(np.arange(176.0, 187), np.arange(55.0, 66), 0)
    task = Task(swimmer="direct", speed=0.5, arrival_radius=5000)
    solution = plan(still_ocean, (183, 57), (183, 62), task=task)
    result = fly_plans(solution, make_ocean(np.arange(-179.0, -160), np.arange(45.0, 65), -0.1))
    distance = pyproj.Geod(ellps="WGS84").inv(-30, 57, -30, 62)[2] - 5000
    assert result.outcome == ["arrived"] and result.time == pytest.approx(distance / 0.4, rel=1e-3)
    assert result.paths[0].x == pytest.approx(-177, abs=0.01)


def test_records_are_aligned_by_date(ocean, ocean_plan):
    later = load_ocean(first_day=2)
    in_forecast, in_later = fly_plans(ocean_plan), fly_plans(ocean_plan, later)
    assert in_forecast.outcome == in_later.outcome == ["arrived"]
    assert in_forecast.time == pytest.approx(ocean_plan.time, rel=1e-5)
    assert in_later.cases[0, 3] == 2 * DAY
    assert in_later.time == pytest.approx(ocean_plan.time, rel=1e-3)
    departure = pd.Timestamp("2030-03-05", tz="UTC")
    assert in_later.paths[0].to_dataframe().date[0] == departure

    ensemble = evaluate_ensemble(ocean_plan, [later, ocean])
    summary = ensemble.summary()
    eta = pd.Timestamp(summary["date_quantiles"]["median"])
    assert summary["success_rate"] == 1
    assert (eta - departure).total_seconds() == pytest.approx(ocean_plan.time, rel=1e-3)
    table = ensemble.to_dataframe()
    assert (table.departure == departure).all()
    for member in range(2):
        dates = ensemble.paths[member, 0].to_dataframe().date
        assert dates.iloc[0] == departure
        assert abs((dates.iloc[-1] - table.arrival[member]).total_seconds()) < 1

    too_late = dataclasses.replace(ocean, epoch=datetime.datetime(2030, 3, 9))
    with pytest.raises(InputError, match=r"member 1, case 0 .* outside the record"):
        evaluate_ensemble(ocean_plan, [ocean, too_late])
    with pytest.raises(InputError, match="same coordinates"):
        fly_plans(ocean_plan, "uniform")


# Replanning


@pytest.mark.slow
def test_replanning_in_a_still_forecast_is_pure_pursuit(still_water_plan):
    position, time, current = complex(*START), 0.0, 0.3j
    while abs(offset := complex(*TARGET) - position) > 0.2:
        if round(time * 1e4) % 5000 == 0:
            direction = offset / abs(offset)
        position, time = position + 1e-4 * (direction + current), time + 1e-4
    true_flow = make_uniform_flow(0, 0.3)
    result = fly_plans(still_water_plan, true_flow, replan_every=0.5)
    assert result.outcome == ["arrived"] and result.time == pytest.approx(time, rel=2e-3)
    assert result.time > compute_min_time(0, 0.3) and result.measures["replans"] == time // 0.5

    (path,) = result.paths
    assert (np.diff(path.t) > 0).all() and path.flow is true_flow
    assert repr(path).endswith("arrived)") and len(repr(path)) < 100
    last_row = path.to_dataframe().iloc[-1]
    assert complex(last_row.x, last_row.y) == pytest.approx(position, abs=0.01)
    assert result.to_dataframe().replans.tolist() == [time // 0.5]
    (line,) = path.plot(Figure().subplots()).lines
    np.testing.assert_array_equal(line.get_data(), [path.x, path.y])


@pytest.mark.parametrize(("cross_current", "interval"), [(0.05, 3), (-0.1, 2)])
def test_replanning_with_a_wide_turning_circle_arrives_at_the_first_pass(cross_current, interval):
    task = Task(speed=0.8, arrival_radius=0.05, turn_limit=1, max_steps=200)
    solution = plan(make_uniform_flow(0.3, 0), (*START, 0), TARGET, task=task)
    result = fly_plans(solution, make_uniform_flow(0.3, cross_current), replan_every=interval)
    assert result.outcome == ["arrived"] and result.time == pytest.approx(solution.time, rel=0.03)


def test_miss_triggers_replanning_before_the_interval_ends(still_water_plan):
    result = fly_plans(still_water_plan, make_uniform_flow(0, 0.2), replan_every=1000)
    assert result.outcome == ["arrived"] and compute_min_time(0, 0.2) < result.time < 8


@pytest.mark.parametrize("swimmer", ["point", "inertial"])
def test_replanning_in_an_exact_forecast_keeps_the_planned_time(plan_in_shear, swimmer):
    solution = plan_in_shear(swimmer)
    result = fly_plans(solution, replan_every=0.9)
    assert result.outcome == ["arrived"] and result.time == pytest.approx(solution.time, rel=0.01)


@pytest.mark.parametrize(("swimmer", "turning_time"), [("direct", 0), ("point", 0.15)])
def test_vehicle_without_a_route_heads_for_the_target(swimmer, turning_time):
    task = DIRECT_TASK.replace(swimmer=swimmer)
    unreachable_plan = plan(make_uniform_flow(-2, 0), (*START, 1.5), TARGET, task=task)
    result = fly_plans(unreachable_plan, make_uniform_flow(0, 0), replan_every=2)
    assert unreachable_plan.status == "unreachable" and result.outcome == ["arrived"]
    assert result.time == pytest.approx(5.8 + turning_time, abs=0.03)
    assert result.measures["failed_replans"] == 2


def test_vehicle_keeps_its_last_route_after_the_forecast_ends():
    solution = plan(make_uniform_flow(0, 0, t=[0, 3, 6]), START, TARGET, task=DIRECT_TASK)
    result = fly_plans(solution, make_uniform_flow(-0.5, 0), replan_every=4)
    assert result.outcome == ["arrived"] and result.time == pytest.approx(11.6, rel=1e-3)
    assert result.measures["failed_replans"] == 2


def test_vehicle_inside_the_margin_replans_without_colliding():
    land = np.broadcast_to(AXIS[:, None] > 0.9, (49, 49)) & (abs(AXIS) < 1.6)
    task, true_flow = DIRECT_TASK.replace(margin=0.7), make_uniform_flow(0, 0.2, land)
    solution = plan(make_uniform_flow(0, 0, land), START, TARGET, task=task)
    result = fly_plans(solution, true_flow, replan_every=2.5)
    _, x, y, _ = result.paths[0].resample(np.array([2.5]))
    assert 0 < true_flow.clearance(x, y) < 0.45
    assert result.outcome == ["arrived"] and result.measures["failed_replans"] == 0


# Ensembles

MEMBER_CURRENTS = np.linspace(-0.3, 0.3, 7)


@pytest.fixture(scope="module")
def ensemble(still_water_plan):
    """Three equal cases. Seven members arrive, one grounds on an island, and one leaves."""
    island = np.hypot(AXIS, AXIS[:, None] - 1.5) < 0.8
    members = [make_uniform_flow(u, 0, island) for u in MEMBER_CURRENTS]
    members += [make_uniform_flow(0, v, island) for v in (0.5, -2)]
    return evaluate_ensemble([still_water_plan] * 3, members)


def test_ensemble_statistics_count_each_member_as_one_trial(ensemble):
    summary = ensemble.summary()
    assert (summary["outcomes"]["collided"], summary["outcomes"]["left"]) == (3, 3)
    for name, count in ("success", 7), ("grounding", 1), ("leaving", 1):  # of 9, not of 27
        expected = stats.binomtest(count, 9).proportion_ci(method="wilson")
        assert summary[f"{name}_rate"] == pytest.approx(count / 9)
        assert summary[f"{name}_interval"] == pytest.approx(expected, abs=1e-6)
    assert ensemble.success_interval == pytest.approx(summary["success_interval"])
    times = np.quantile(np.repeat(5.8 / (1 + MEMBER_CURRENTS), 3), [0, 0.1, 0.5, 0.9, 1])
    assert list(summary["time_quantiles"].values()) == pytest.approx(times, rel=1e-3)


def test_ensemble_has_a_row_for_each_member_and_case(ensemble):
    assert repr(ensemble) == "Ensemble(9 members × 3 cases: 21 arrived, 3 collided, 3 left)"
    table = ensemble.to_dataframe().set_index(["member", "case"])
    assert len(table) == 27 and table.outcome["7", 2] == "collided"
    assert table.time["0", 1] == pytest.approx(5.8 / 0.7, rel=1e-3)


def test_ensemble_plot_shows_each_track_and_where_it_failed(ensemble):
    axes = Figure().subplots()
    assert ensemble.plot(axes) is axes
    track_ends = [line.get_xydata()[-1] for line in axes.lines if len(line.get_xdata()) > 1]
    expected = [(path.x[-1], path.y[-1]) for path in ensemble.paths.values()]
    assert len(expected) == 27
    np.testing.assert_array_equal(track_ends, expected)
    groundings = [line.get_xydata()[0] for line in axes.lines if line.get_label() == "grounded"]
    np.testing.assert_array_equal(groundings, expected[21:24])


def test_ensemble_figure_shows_the_distribution_of_arrival_times(ensemble):
    percentages, edges, _ = create_ensemble_figure(ensemble).axes[1].patches[0].get_data()
    np.testing.assert_allclose(percentages, 100 * np.arange(8) / 9)
    np.testing.assert_allclose(edges[1:-1], 5.8 / (1 + MEMBER_CURRENTS[::-1]), rtol=1e-3)


def test_maps_and_baselines_run_in_an_ensemble():
    members, cases = [make_uniform_flow(u, 0) for u in (-0.2, 0.4)], [[*START, 0, 0, *TARGET]]
    value_map = time_map(make_uniform_flow(0, 0), TARGET, DIRECT_TASK, cell=0.1)
    for controller, task in (value_map, None), ("toward-target", DIRECT_TASK):
        result = evaluate_ensemble(controller, members, cases, task)
        assert result.time[:, 0] == pytest.approx([5.8 / 0.8, 5.8 / 1.4], rel=0.01)
    result = evaluate_ensemble(value_map, members, first=20)
    expected = navigation.evaluate(value_map, members[1], result.cases)
    assert result.arrived.all() and (result.time[1] == expected.time).all()


def test_ensemble_keeps_only_the_test_cases_that_all_members_cover(ocean):
    start, target = ({"centre": point, "radius": 2e4} for point in ((-22, -37.5), (-23.5, -37.5)))
    members = [ocean, load_ocean(first_day=4)]
    result = evaluate_ensemble(
        "toward-target", members, first=40, speed=0.8, start=start, target=target, held_out=0
    )
    assert 5 < len(result.cases) < 40 and result.cases[:, 3].min() >= 4 * DAY
    assert result.arrived.mean() > 0.9
    np.testing.assert_allclose(*result.time, rtol=0.02)
    first_dates = [result.paths[member, 0].to_dataframe().date[0] for member in range(2)]
    assert abs((first_dates[0] - first_dates[1]).total_seconds()) < 1


def test_case_in_an_ensemble_does_not_depend_on_the_other_cases(ocean):
    short, long = [-22, -37.5, 0, 0, -22.02, -37.5], [-22, -37.5, 0, 0, -24, -37.5]
    alone, in_batch = (
        evaluate_ensemble("toward-target", [ocean], cases, speed=1.5).time[0, 0]
        for cases in ([short], [short, long, long])
    )
    assert alone == in_batch > 0


def test_ensemble_does_not_retain_its_members(still_water_plan):
    references = []

    def generate_members():
        for index in range(16):
            references.append(weakref.ref(flow := make_uniform_flow(index / 100, 0)))
            yield flow
        gc.collect()
        assert sum(ref() is not None for ref in references) <= 8  # the first, and a few in caches

    assert evaluate_ensemble(still_water_plan, generate_members()).arrived.all()
    assert len(references) == 16


# The evaluate command


@pytest.fixture
def stored_plans(in_scratch):
    """Writes two plans in still.h5 to plans/, and the members m0.h5, m1.h5 and m2.h5."""
    for name, (u, v) in {"still": (0, 0), "m0": (0.25, 0), "m1": (-0.2, 0), "m2": (0, 0.3)}.items():
        make_uniform_flow(u, v).save(f"{name}.h5")
    cases = [[*START, 0, 0, *TARGET], [-1, 0, 0, 0, *TARGET]]
    plan_many("still.h5", cases, DIRECT_TASK, out="plans", workers=1)


def test_command_evaluates_plans_in_an_ensemble(workflow, stored_plans):
    flows = "--flow", "m0.h5", "m1.h5", "--flow", "m2.h5"
    result = workflow("evaluate", "plans", *flows, "--out", "all.csv", "--plot", "all.png")
    table = pd.read_csv("all.csv").set_index(["member", "case"])
    assert (result["members"], result["cases"], result["outcomes"]["missed"]) == (3, 2, 2)
    assert result["by_case"][1]["time_quantiles"]["most"] == pytest.approx(3.8 / 0.8, rel=1e-3)
    assert table.time["m0.h5", 0] == pytest.approx(5.8 / 1.25, rel=1e-3)
    assert table.miss["m2.h5", 1] == pytest.approx(1.2 / math.hypot(1, 0.3), rel=1e-2)
    assert Path(result["picture"]).exists()
    assert "Probability of grounding: 0.0%" in format_summary(result)


def test_command_takes_a_baseline_after_one_flow_as_the_controller(workflow):
    result = workflow("evaluate", "--flow", "uniform", "toward-target", "--first", 3)
    assert result["cases"] == 3 and "members" not in result


@pytest.mark.slow
def test_command_evaluates_plans_in_one_flow(stored_plans):
    assert "(planned: 5.8)" in format_summary(evaluate("plans", first=1))
    result = evaluate("plans", flow="m2.h5", first=1, out="one.csv")
    assert "failed cases: median 1.72" in format_summary(result)
    assert pd.read_csv("one.csv").outcome.tolist() == ["missed"]
    assert evaluate("plans", flow="m2.h5", replan_every="3")["success_rate"] == 1


def test_command_rejects_invalid_options(workflow, stored_plans):
    Path("still.h5").rename("moved.h5")
    message = workflow("evaluate", "plans", "--flow", "m0.h5", status=2)
    assert "original flow with --forecast" in message
    for controller, options, message in [
        ("plans", {"speed": "2"}, "their own cases and task"),
        ("plans", {"replan_every": "0"}, "above 0"),
        ("plans", {"replan_every": "1e-5"}, "over 1,000 plans"),
        ("plans", {"replan_every": "3 h"}, "no unit of time"),
        ("plans", {"plot": "a.txt"}, "ends in .png"),
        ("plans", {"flow": ["m0.h5", "missing.h5"]}, "missing.h5"),
        ("toward-target", {"forecast": None, "replan_every": "1"}, "is for a plan"),
        ("toward-target", {"forecast": None, "flow": ["m0.h5"] * 2, "optimal": True}, "one flow"),
        (None, {}, "nothing to"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(controller, **{"forecast": "moved.h5"} | options)
