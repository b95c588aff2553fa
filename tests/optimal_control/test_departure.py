"""The optimal departure, against a tide's closed form and against independent plans."""

import csv
import itertools
from pathlib import Path

import numpy as np
import pyproj
import pytest
from scipy.integrate import solve_ivp

import wakes
from examples.make_forecast import forecast
from navigation import Task
from optimal_control import batch, load_plans, plan, plan_many, replay
from optimal_control.problem_setup import create_problems
from optimal_control.reachability import departure_intervals
from optimal_control.search import departure_search
from solver.errors import InputError
from workflows.export import export
from workflows.plan import plan as run_plan_command
from workflows.plot import plot
from workflows.runners.plan_report import format_plan_summary

ENDPOINTS = (0, 0), (2, 1)
TASK = Task(swimmer="direct")
DURATIONS = np.linspace(0, 6, 6001)[1:]


def build_tide(period=None):
    """Return the uniform current (sin t, 0) / 2: periodic, or else a record of duration 12."""
    axis, t = np.linspace(-6, 6, 5), np.linspace(0, period or 12, 48, endpoint=not period)
    u = np.broadcast_to(np.sin(t)[:, None, None] / 2, (48, 5, 5))
    return wakes.from_arrays(axis, axis, u, 0 * u, t, period=period)


@pytest.fixture(scope="module")
def tide_record():
    return build_tide()


@pytest.fixture(scope="module")
def periodic_tide():
    return build_tide(period=2 * np.pi)


def compute_swimming_distances(t0):
    """Return the distance to cover relative to the tide, for each of `DURATIONS`."""
    return np.hypot(2 - (np.cos(t0) - np.cos(t0 + DURATIONS)) / 2, 1) - 0.15


def compute_exact_time(t0):
    remaining_distances = compute_swimming_distances(t0) - 0.8 * DURATIONS
    return np.interp(0, -remaining_distances, DURATIONS)


def compute_exact_energy(t0, within):
    speeds = compute_swimming_distances(t0) / DURATIONS
    is_feasible = (speeds <= 0.8) & (within >= DURATIONS)
    return (DURATIONS * speeds**2 / 2)[is_feasible].min(initial=np.inf)


@pytest.mark.parametrize(
    ("flow_name", "window"),
    [
        ("periodic_tide", (2, 500)),
        ("tide_record", (1, 12)),
        ("tide_record", (2, 4)),
        ("tide_record", (0.6, 0.61)),
    ],
)
def test_curve_and_optimum_match_the_closed_form_in_a_tide(flow_name, window, request):
    flow = request.getfixturevalue(flow_name)
    result = plan(flow, *ENDPOINTS, task=TASK, depart_between=window)
    departures = np.linspace(window[0], min(window[1], 9), 2000)
    assert result.time == pytest.approx(min(map(compute_exact_time, departures)), rel=2e-4)
    assert result.time == pytest.approx(compute_exact_time(result.t0), rel=2e-4)
    assert window[0] <= result.t0 <= window[1] and result.lower_bound <= result.time
    assert replay(result).outcome == "arrived"
    t0, curve = result.departures["t0"], result.departures["time"]
    expected = np.array([compute_exact_time(t) for t in t0])
    expected[t0 + expected > flow.end] = np.nan
    assert curve == pytest.approx(expected, rel=2e-3, nan_ok=True)
    assert np.ptp(t0) <= (flow.period or np.inf) + 1e-9


def test_optimal_departure_arrives_before_the_record_ends():
    axis, t = np.linspace(-6, 6, 5), np.linspace(0, 10, 11)
    u = np.broadcast_to(t[:, None, None] / 10, (11, 5, 5))  # a later departure is always faster
    flow = wakes.from_arrays(axis, axis, u, 0 * u, t, exact=True)
    result = plan(flow, (0, 0), (3.15, 0), task=TASK, depart_between=(0, 10))
    assert result.t0 + result.time == pytest.approx(10, abs=1e-3)
    assert result.time == pytest.approx(18 - np.sqrt(18**2 - 60), rel=1e-3)  # 1.8 T - T² / 20 = 3


def test_minimum_energy_departure_matches_the_closed_form_in_a_tide(tide_record):
    options = {"objective": "energy", "within": 3, "depart_between": (2, 9)}
    result = plan(tide_record, *ENDPOINTS, task=TASK, **options)
    min_energy = min(compute_exact_energy(t0, 3) for t0 in np.linspace(2, 9, 2000))
    assert result.energy == pytest.approx(min_energy, rel=1e-3)
    t0, curve = result.departures["t0"], result.departures["energy"]
    expected = np.array([compute_exact_energy(t, 3) for t in t0])
    assert curve[expected < 0.8] == pytest.approx(expected[expected < 0.8], rel=2e-3)
    assert np.isinf(expected).any() and np.isnan(curve[np.isinf(expected)]).all()


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_no_fixed_departure_is_faster_among_eddies(eddies, seed):
    rng = np.random.default_rng(seed)
    arguments = eddies, rng.uniform((-2.5, -1, -3), (-1.5, 1, 3)), rng.uniform((1, -1), (2, 1))
    result = plan(*arguments, depart_between=(0, 3))
    assert result.time <= 1.001 * min(plan(*arguments, t0).time for t0 in rng.uniform(0, 3, 6))
    assert result.time <= 1.001 * plan(*arguments, result.t0).time


def test_steady_flow_uses_the_first_departure():
    arguments = "uniform", (-8, 0), (-12, 3)
    result = plan(*arguments, depart_between=(1, 5))
    assert (result.t0, result.time) == (1, pytest.approx(plan(*arguments).time))
    assert result.departures["t0"].tolist() == [1, 5] and np.ptp(result.departures["time"]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["time", "energy"])
def test_window_with_few_feasible_departures_is_solved(objective, periodic_tide, monkeypatch):
    min_time = min(compute_exact_time(t0) for t0 in np.linspace(0, 3, 61))
    time_limit = 1.005 * min_time
    options = {"objective": objective, "within": time_limit if objective == "energy" else None}
    # The scan then samples only departures that exceed the limit.
    monkeypatch.setattr(departure_search, "MIN_INTERVAL_COUNT", 1)
    monkeypatch.setattr(departure_search, "SEARCH_SPACING", 100)
    task = TASK.replace(time_limit=time_limit)
    result = plan(periodic_tide, *ENDPOINTS, task=task, depart_between=(2, 9), **options)
    assert result.status == "solved" and compute_exact_time(result.t0) <= result.time * 1.001
    assert result.time <= (time_limit if objective == "energy" else 1.001 * min_time)


def test_window_is_unreachable_only_if_the_bound_excludes_every_departure(
    periodic_tide, monkeypatch
):
    min_time = min(compute_exact_time(t0) for t0 in np.linspace(0, 3, 61))
    options = {"task": TASK.replace(time_limit=0.95 * min_time), "depart_between": (2, 9)}
    result = plan(periodic_tide, *ENDPOINTS, **options)
    assert result.status == "unreachable" and "raise `time_limit`" in result.reason
    monkeypatch.setattr(departure_intervals, "MAX_SWEEP_COUNT", 1)
    assert plan(periodic_tide, *ENDPOINTS, **options).status == "failed"


@pytest.mark.slow
def test_infeasible_window_reports_its_cause(tide_record):
    result = plan(tide_record, *ENDPOINTS, task=TASK, depart_between=(11, 12))
    assert result.status == "unreachable"
    assert "none of" in result.reason and "record" in result.reason
    options = {"objective": "energy", "within": 1, "depart_between": (2, 9)}
    result = plan(tide_record, *ENDPOINTS, task=TASK, **options)
    assert result.status == "unreachable"
    assert f"takes {compute_exact_time(result.t0):.2f}"[:-1] in result.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depart_between": (4, 2)}, "earlier one first"),
        ({"depart_between": (0, np.inf)}, "finite"),
        ({"depart_between": (0, 13)}, "leaves the record"),
        ({"depart_between": 3}, "must be two times"),
        ({"depart_between": ("2030-01-01", "2030-01-02")}, "no dates"),
        ({"depart_between": (0, 1), "t0": 1}, "omit one"),
        ({"depart_between": (0, 1), "task": Task(goal="station")}, "has no arrival"),
    ],
)
def test_invalid_window_is_rejected(tide_record, options, message):
    with pytest.raises(InputError, match=message):
        plan(tide_record, *ENDPOINTS, **options)


def test_batch_stores_each_departure_and_resumes(tide_record, tmp_path, monkeypatch):
    cases, directory = [[0, 0, 0, 99, 2, 1], [0, 0, 0, 0, -2, 1]], tmp_path / "plans"
    options = {"task": TASK, "depart_between": (2, 8), "out": directory}

    def solve_first_then_interrupt(*arguments, solve_problems=batch.solve_problems):
        yield next(solve_problems(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch, "solve_problems", solve_first_then_interrupt)
        plan_many(tide_record, cases, **options)
    plans = plan_many(tide_record, cases, **options)
    assert plans[0].t0 - plans[1].t0 == pytest.approx(np.pi, abs=0.02)  # flood and ebb
    for computed, loaded in zip(plans, load_plans(directory, tide_record), strict=True):
        assert loaded.t0 == computed.t0 and replay(loaded).outcome == "arrived"
        np.testing.assert_array_equal(loaded.departures["time"], computed.departures["time"])

    (problem,) = create_problems(tide_record, cases[:1], TASK, "given", depart_between=(2, 8))
    item = 0, batch._remove_flow(problem)
    worker_result = batch._solve_in_worker(tide_record, lambda _: plans[0], item)
    assert worker_result["t0"] == plans[0].t0 and worker_result["route"].flow is None

    with pytest.raises(InputError, match="depart_between"):
        plan_many(tide_record, cases, **options | {"depart_between": (2, 7)})
    plan_many(tide_record, cases[1:], TASK, out=directory, force=True)
    assert not list(directory.glob("departures*"))


@pytest.mark.slow
def test_exported_waypoints_of_the_cheapest_departure_arrive_at_sea(in_scratch):
    sea, earth = wakes.from_dataset(forecast(0.25, 30)).save("sea.h5"), pyproj.Geod(ellps="WGS84")
    result = run_plan_command(
        flow="sea.h5",
        start=["-21", "-36"],
        target=["-25", "-37.5"],
        speed="0.4",
        objective="energy",
        within="9 days",
        depart_between=("2030-03-02", "12 days"),
        out=Path("plans"),
    )
    assert 1 <= result["t0"] / 86400 <= 12 and result["depart"] in format_plan_summary(result)
    assert result["energy"] <= 1.01 * np.nanmin(load_plans("plans")[0].departures["energy"])
    assert [path.name for path in plot("plans")["paths"]] == ["routes.png", "departures.png"]

    def compute_rates(t, position, heading, speed):
        u, v = sea.velocity(*position, t) + speed * np.array([np.sin(heading), np.cos(heading)])
        after_one_second = earth.fwd(*position, np.degrees(np.arctan2(u, v)), np.hypot(u, v))[:2]
        return np.subtract(after_one_second, position)

    gpx_path, _, csv_path = export("plans")["paths"]
    rows, position, energy = list(csv.DictReader(csv_path.read_text().splitlines())), (-21, -36), 0
    for row, next_row in itertools.pairwise(rows):
        interval = sea.time_of(row["time"]), sea.time_of(next_row["time"])
        heading, speed = np.radians(float(row["heading"])), float(row["speed"])
        leg = solve_ivp(compute_rates, interval, position, args=(heading, speed), max_step=3600)
        position = leg.y[:, -1]
        energy += speed**2 / 2 * (interval[1] - interval[0])
        assert f"at {speed:g} m/s" in gpx_path.read_text("utf-8")
    assert earth.inv(*position, -25, -37.5)[2] < result["derived"]["arrival_radius"]
    assert rows[0]["time"] == result["depart"] and float(rows[-1]["t"]) <= 9 * 86400
    assert energy == pytest.approx(result["energy"], rel=0.025)
