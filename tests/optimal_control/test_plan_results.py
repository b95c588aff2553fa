"""Plans and batches of plans in a notebook: data frames, plots and reprs."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import wakes
from examples.make_forecast import forecast
from navigation import Task
from optimal_control import PlanBatch, load_plans, plan, plan_many, replay
from solver.errors import InputError

# The second case is unreachable.
CASES = [[-8, 0, 2, 0, -12, 3], [-8, 0, 0, 0, -8, 4.3], [-8, 1, 3, 0, -10, 1]]


@pytest.fixture(scope="module")
def plan_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("results") / "plans"


@pytest.fixture(scope="module")
def plans(plan_directory):
    return plan_many("uniform", CASES, out=plan_directory, workers=1)


@pytest.fixture(scope="module")
def sea_plans():
    sea, task = wakes.from_dataset(forecast(0.25, 30)), Task(speed=0.4, time_limit="6 days")
    cases = [[-21, -36, 0, 86400, -21.5, -36.3], [-21, -36, 0, 86400, -28, -37.5]]
    return plan_many(sea, cases, task, heading="free", workers=1)


def get_plotted_paths(axes):
    return [line.get_xydata() for line in axes.lines if len(line.get_xdata()) > 2]


def test_batch_is_a_list_and_has_one_row_for_each_case(plans):
    assert isinstance(plans, list)
    table = plans.to_dataframe()
    assert list(table) == [
        *("x", "y", "theta", "t0", "target_x", "target_y"),
        *("status", "time", "miss", "lower_bound", "front_time", "gap", "reason"),
    ]
    np.testing.assert_array_equal(table.iloc[:, :6], CASES)
    assert table["status"].tolist() == ["solved", "unreachable", "solved"]
    np.testing.assert_array_equal(table["time"], [result.time for result in plans])
    assert table["reason"][1] == plans[1].reason


def test_loaded_batch_has_the_same_table(plans, plan_directory):
    loaded = load_plans(plan_directory)
    pd.testing.assert_frame_equal(loaded.to_dataframe(), plans.to_dataframe(), check_exact=True)
    pd.testing.assert_frame_equal(loaded[0].to_dataframe(), plans[0].to_dataframe())


def test_batch_table_includes_the_measure_of_the_objective():
    result = plan("uniform", (-12, 0, 0), task=Task(goal="station", max_steps=5))
    assert PlanBatch([result]).to_dataframe()["mean_distance"].tolist() == [result.mean_distance]


def test_route_has_one_row_for_each_time(plans):
    route, table = plans[0].route, plans[0].route.to_dataframe()
    assert list(table) == ["t", "x", "y", "theta", "turn_rate"]
    np.testing.assert_array_equal(table.to_numpy().T, [*route, route.turn_rate])
    pd.testing.assert_frame_equal(plans[0].to_dataframe(), table)


def test_tables_at_sea_have_dates_and_true_headings(sea_plans):
    solved, table = sea_plans[0], sea_plans.to_dataframe()
    departure = pd.Timestamp(solved.problem.flow.date_of(86400))
    assert (table["departure"] == departure).all()
    assert (table["arrival"][0] - departure).total_seconds() == pytest.approx(solved.time, abs=1e-3)
    assert table["status"][1] == "unreachable" and pd.isna(table["arrival"][1])
    for route in solved.route, replay(solved).route:
        rows = route.to_dataframe()
        assert rows["date"][0] == departure
        assert (rows["longitude"][0], rows["latitude"][0]) == pytest.approx((-21, -36))
        assert rows["heading"].to_numpy() == pytest.approx(route.compass, abs=1e-3)


def test_plots_draw_the_solved_routes_on_the_axes(plans):
    paths = [np.column_stack([result.route.x, result.route.y]) for result in plans if result.route]
    for result, expected_paths in (plans, paths), (plans[0], paths[:1]):
        axes = Figure().subplots()
        assert result.plot(ax=axes) is axes
        for actual, expected in zip(get_plotted_paths(axes), expected_paths, strict=True):
            np.testing.assert_array_equal(actual, expected)


def test_unsolved_plan_has_no_table_plot_or_replay(plans):
    unsolved = plans[1]
    for method in unsolved.to_dataframe, unsolved.plot, PlanBatch([unsolved]).plot:
        with pytest.raises(InputError, match="no route"):
            method()
    with pytest.raises(InputError, match="status is 'unreachable'"):
        replay(unsolved)


def test_reprs_are_short(plans):
    solved, unsolved = plans[:2]
    assert repr(plans) == "PlanBatch(3 cases: 2 solved, 1 unreachable)"
    assert repr(solved) == (
        f"Plan(status='solved', time={solved.time:.6g}, lower_bound={solved.lower_bound:.6g})"
    )
    assert repr(unsolved) == (
        f"Plan(status='unreachable', lower_bound=inf, reason={unsolved.reason!r})"
    )
    assert repr(replay(solved)).startswith("Rollout(outcome='arrived', time=")
    assert len(repr(solved.route)) < 100
