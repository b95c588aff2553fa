"""Trajectories and result tables: their data frames, plots and reprs."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import navigation
import wakes
from navigation import Trajectory
from navigation.result_table import ResultTable

DAY = 86400


@pytest.fixture(scope="module")
def street_result():
    cases = [[-5, 3, np.pi, 0.5, -9, 3], [-23, 3, np.pi, 0, -5, 3]]
    return navigation.evaluate("toward-target", "street", cases, record=True)


@pytest.fixture(scope="module")
def ocean_result():
    """In still water, one vehicle crosses the date line eastward, and one runs out of time."""
    x, y = np.linspace(177, 183, 13), np.linspace(-3, 3, 13)
    dates, velocity = np.datetime64("2030-03-01") + np.arange(6), np.zeros((6, 13, 13))
    flow = wakes.from_arrays(x, y, velocity, velocity, dates, on_globe=True)
    cases = [[179.5, 0, 0, DAY, -179.5, 0], [178, -2, 0, 0, 178, 2]]
    settings = {"swimmer": "direct", "speed": 1, "time_limit": "2 days"}
    return navigation.evaluate("toward-target", flow, cases, record=True, **settings)


def test_trajectory_unpacks_as_pose_and_derives_turn_rate():
    trajectory = Trajectory(*np.array([[1.0, 2, 4], [0, 1, 2], [5, 5, 5], [0, 3, 2]]))
    t, x, y, theta = trajectory
    np.testing.assert_array_equal(trajectory, [t, x, y, theta])
    assert trajectory.turn_rate.tolist() == [3, -0.5, 0]
    assert trajectory.resample(np.array([1.5, 2, 3])).theta.tolist() == [1.5, 3, 2.5]
    assert repr(trajectory) == "Trajectory(3 rows from (0, 5) to (2, 5), time=3)"
    assert list(trajectory.to_dataframe()) == ["t", "x", "y", "theta", "turn_rate"]
    line, *_ = trajectory.plot(Figure().subplots()).lines
    assert line.get_xydata().tolist() == [[0, 5], [1, 5], [2, 5]]


def test_path_dataframe_has_row_for_each_step(street_result):
    path = street_result.paths[0]
    table = path.to_dataframe()
    readings = ["reading_dx", "reading_dy", "reading_theta"]
    assert list(table) == ["t", "x", "y", "theta", "turn_rate", *readings]
    np.testing.assert_array_equal(table[["t", "x", "y", "theta"]].T, path)
    np.testing.assert_array_equal(table[readings], path.readings)
    assert (path.t[0], path.outcome) == (0.5, "arrived")
    assert path.time == pytest.approx(street_result.time[0])


def test_path_records_extra_states():
    result = navigation.evaluate(
        "toward-target", "uniform", [-5, 0, np.pi, 0, -9, 0], swimmer="inertial", record=True
    )
    assert result.paths[0].to_dataframe().velocity_x.to_numpy() == pytest.approx(-1.8)


def test_path_dataframe_has_dates_and_true_headings_on_globe(ocean_result):
    eastward, northward = (path.to_dataframe() for path in ocean_result.paths)
    assert eastward.date[0] == pd.Timestamp("2030-03-02", tz="UTC")
    assert eastward.heading.to_numpy() == pytest.approx(90)
    assert eastward.longitude.iloc[[0, -1]].tolist() == pytest.approx([179.5, -179.5], abs=0.05)
    assert np.cos(np.radians(northward.heading[1:].to_numpy())) == pytest.approx(1)
    assert northward.control_heading[0] == pytest.approx(np.pi / 2)


def test_paths_are_plotted_over_one_flow_on_shared_axes(street_result):
    axes = Figure().subplots()
    for path in street_result.paths:
        assert path.plot(axes, label=path.outcome) is axes
        np.testing.assert_array_equal(axes.lines[-1].get_xydata().T, [path.x, path.y])
    assert axes.get_legend_handles_labels()[1] == ["arrived", "left"]
    assert len(axes.images) == 1


def test_evaluation_dataframe_has_row_for_each_case(street_result):
    table = street_result.to_dataframe()
    assert list(table)[6:] == ["outcome", "time", "reward", "value", "energy"]
    assert table.outcome.tolist() == ["arrived", "left"]
    assert repr(street_result) == "Evaluation(2 cases: 1 arrived, 1 left)"
    repeated = navigation.evaluate("toward-target", "street", table)
    np.testing.assert_array_equal(repeated.time, table.time)


def test_evaluation_dataframe_has_arrival_date_only_after_arrival(ocean_result):
    table = ocean_result.to_dataframe()
    assert table.departure.dt.day.tolist() == [2, 1]
    assert (table.arrival[0] - table.departure[0]).total_seconds() == pytest.approx(table.time[0])
    assert table.arrival[1] is pd.NaT


def test_table_with_member_axis_repeats_cases(street_result, tmp_path):
    outcome = np.array([["arrived", "left"], ["arrived", "arrived"], ["timeout", "left"]])
    flow, task, cases = street_result.flow, street_result.task, street_result.cases
    result = ResultTable(flow, task, cases, outcome, {"time": np.arange(6.0).reshape(3, 2)})
    assert repr(result) == "ResultTable(3 members × 2 cases: 3 arrived, 2 left, 1 timeout)"
    assert result.success_rate == 0.5 and sum(result.success_interval) == pytest.approx(1)
    table = result.to_dataframe()
    assert table.x.tolist() == [-5, -23] * 3 and table.time.tolist() == list(range(6))
    result.save(tmp_path / "result.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "result.csv"), table)
