"""Routes on the globe against PROJ's geodesics, and their waypoints against SciPy's integrator."""

import csv
import datetime
import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyproj
import pytest
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import optimal_control
import wakes
from examples.make_forecast import forecast
from navigation import Task
from solver.errors import InputError
from workflows.export import export
from workflows.figures.plans import create_routes_figure
from workflows.plan import plan
from workflows.plot import plot
from workflows.runners.plan_report import format_plan_summary

GEOD = pyproj.Geod(ellps="WGS84")
GPX = {"": "http://www.topografix.com/GPX/1/1"}
MISSION = {"start": ["-21", "-35"], "target": ["-27", "-34.8"], "speed": "0.8 knot"}


def make_still_ocean(longitude, latitude):
    x = longitude + np.linspace(-6, 6, 41) / np.cos(np.radians(latitude))
    y = np.linspace(max(latitude - 8, -85), min(latitude + 8, 85), 41)
    return wakes.from_arrays((x + 180) % 360 - 180, y, *np.zeros((2, 41, 41)), on_globe=True)


def integrate_waypoints(flow, rows):
    """Return the start and each leg's track, without the planner's projection or integrator."""

    def compute_rates(t, position, heading, speed):
        u, v = flow.velocity(*position, t) + speed * np.array([np.sin(heading), np.cos(heading)])
        latitude = np.radians(position[1])
        w = np.sqrt(1 - GEOD.es * np.sin(latitude) ** 2)
        radii = GEOD.a * np.cos(latitude) / w, GEOD.a * (1 - GEOD.es) / w**3
        return np.degrees([u / radii[0], v / radii[1]])

    legs = [np.array([[float(rows[0]["longitude"])], [float(rows[0]["latitude"])]])]
    for row, next_row in itertools.pairwise(rows):
        interval = flow.time_of(row["time"]), flow.time_of(next_row["time"])
        command = np.radians(float(row["heading"])), float(row["speed"])
        solution = solve_ivp(compute_rates, interval, legs[-1][:, -1], args=command, max_step=3600)
        legs.append(solution.y)
    return legs


@pytest.fixture(scope="module")
def ocean(tmp_path_factory):
    path = tmp_path_factory.mktemp("ocean") / "ocean.h5"
    return wakes.from_dataset(forecast(cell=0.25, days=30)).save(path)


@pytest.fixture(scope="module")
def mission(ocean, tmp_path_factory):
    """The result of the plan command for a glider."""
    directory = tmp_path_factory.mktemp("mission") / "plans"
    return plan(flow=ocean.name, **MISSION, t0="2030-03-03T06:00", out=directory)


@pytest.mark.parametrize(
    ("start", "bearing"),
    [((0, 0), 40), ((179, -45), 100), ((-178, 60), -60), ((20, 80), 90), ((-60, -80), 20)],
)
def test_route_in_still_water_is_the_geodesic(start, bearing):
    target = GEOD.fwd(*start, bearing, 500e3)[:2]
    task = Task(speed="1 knot", arrival_radius="2 km")
    solution = optimal_control.plan(make_still_ocean(*start), start, target, task=task)
    expected = 498e3 / (1852 / 3600)
    assert solution.time == pytest.approx(expected, rel=2e-4)
    assert 0.99 * expected < solution.lower_bound <= expected
    _, x, y, _ = solution.route.resample(np.array([0, solution.time / 2]))
    assert GEOD.inv(x[1], y[1], *GEOD.fwd(*start, bearing, 249e3)[:2])[2] < 2e3
    assert optimal_control.replay(solution).outcome == "arrived"
    assert optimal_control.replay(solution, (start[0], start[1] + 0.1)).outcome == "missed"


def test_rigidly_rotating_ocean_is_equivalent_to_a_moving_target():
    """In the water's frame the target moves west at a steady rate, and the route is a geodesic."""
    x, y, rate = np.linspace(0, 30, 61), np.linspace(60, 75, 61), 0.5 / 86400  # degrees a second
    metres_per_degree = GEOD.inv(0 * y, y, 0 * y + 1e-3, y)[2] * 1e3
    u = np.broadcast_to(rate * metres_per_degree[:, None], (61, 61))
    flow = wakes.from_arrays(x, y, u, 0 * u, on_globe=True)
    expected = brentq(lambda t: GEOD.inv(10, 64, 22 - rate * t, 70)[2] - 0.5 * t, 0, 1e7)
    task = Task(speed=0.5, arrival_radius=0)
    solution = optimal_control.plan(flow, (10, 64), (22, 70), task=task)
    assert solution.time == pytest.approx(expected, rel=2e-4) and solution.lower_bound <= expected


def test_route_clearance_equals_the_margin_which_defaults_to_half_a_cell(ocean):
    def get_min_clearance(start, **settings):
        route = optimal_control.plan(ocean, start, (-26, -35), task=Task(speed=2, **settings)).route
        return ocean.clearance(route.x, route.y)[route.t > route.t[-1] / 5].min()

    cell_size = GEOD.inv(-24, -36.5, -24.25, -36.5)[2]
    assert 0.4 * cell_size < get_min_clearance((-22, -35)) < 0.6 * cell_size
    assert get_min_clearance((-22, -35), margin="25 km") == pytest.approx(25e3, rel=0.05)
    assert 0 < get_min_clearance((-22, -35), margin=0) < 200
    longitudes = np.linspace(-24, -22, 400)
    harbour = longitudes[np.argmax(ocean.clearance(longitudes, -35) > 1000)], -35
    assert get_min_clearance(harbour) > 0.4 * cell_size


def test_command_reports_the_departure_and_the_eta(mission):
    assert mission["t0"] == 2.25 * 86400 and mission["depart"] == "2030-03-03T06:00:00Z"
    summary = format_plan_summary(mission)
    assert mission["gap"] < 0.03 and "margin" in summary and "days" in summary
    assert f"Departure {mission['depart']}, ETA {mission['arrive']}." in summary


def test_figure_shows_the_route_its_true_headings_and_the_eta(mission):
    assert [path.name for path in plot(mission["folder"])["paths"]] == ["routes.png"]
    (solution,) = optimal_control.load_plans(mission["folder"])
    route_axes, heading_axes = create_routes_figure({0: solution}).axes
    route, line = solution.route, route_axes.lines[0]
    np.testing.assert_array_equal(line.get_data(), [route.x, route.y])
    assert f"ETA {mission['arrive'][:10]}" in line.get_label()
    days, headings = heading_axes.lines[0].get_data()
    np.testing.assert_allclose(days, route.t / 86400)
    np.testing.assert_allclose(headings % 360, route.compass, atol=1e-3)


def test_exported_waypoints_arrive_and_agree_across_formats(ocean, mission):
    name = '=1+1 <b>&"Sjø\x07'
    gpx_path, geojson_path, csv_path = export(mission["folder"], name=name)["paths"]
    rows = list(csv.DictReader(csv_path.read_text("utf-8").splitlines()))
    assert 3 <= len(rows) <= 20 and float(rows[-1]["t"]) <= 1.02 * mission["time"]
    legs = integrate_waypoints(ocean, rows)
    for row, leg in zip(rows, legs, strict=True):
        assert GEOD.inv(*leg[:, -1], float(row["longitude"]), float(row["latitude"]))[2] < 200
    assert GEOD.inv(*legs[-1][:, -1], -27, -34.8)[2] < mission["derived"]["arrival_radius"]
    assert ocean.clearance(*np.hstack(legs)).min() > 0.9 * mission["derived"]["margin"]

    route = ElementTree.parse(gpx_path).find("rte", GPX)
    points = route.findall("rtept", GPX)
    line, *features = json.loads(geojson_path.read_text("utf-8"))["features"]
    assert route.findtext("name", None, GPX) == line["properties"]["name"] == name[:-1] + " "
    assert rows[0]["route"].startswith("'=")
    for row, point, feature in zip(rows, points, features, strict=True):
        position = [float(row["longitude"]), float(row["latitude"])]
        assert [float(point.get("lon")), float(point.get("lat"))] == position
        assert feature["geometry"]["coordinates"] == position
        assert point.findtext("time", None, GPX) == feature["properties"]["time"] == row["time"]
        assert datetime.datetime.fromisoformat(row["time"]).utcoffset().total_seconds() == 0

    csv_path.write_text("my notes")
    with pytest.raises(InputError, match="edited"):
        export(mission["folder"])


def test_waypoints_have_a_data_frame_a_plot_and_a_short_repr(mission):
    (solution,) = optimal_control.load_plans(mission["folder"])
    waypoints = optimal_control.waypoints(solution)
    table = waypoints.to_dataframe()
    assert table.date[0] == pd.Timestamp(mission["depart"])
    np.testing.assert_allclose(table[["longitude", "latitude"]].T, [waypoints.x, waypoints.y])
    np.testing.assert_allclose(table.heading, waypoints.compass, atol=1e-3)
    np.testing.assert_allclose(table.speed, 0.8 * 1852 / 3600)
    assert repr(waypoints).startswith(f"Waypoints({len(table)} rows from (-21, -35) to")
    assert len(repr(waypoints)) < 100

    axes = Figure().subplots()
    assert waypoints.plot(axes) is axes
    np.testing.assert_allclose(axes.lines[0].get_data(), [waypoints.track.x, waypoints.track.y])
    np.testing.assert_allclose(axes.collections[-1].get_offsets().T, [waypoints.x, waypoints.y])


def test_exported_route_crosses_the_antimeridian_as_each_standard_requires(tmp_path):
    flow, directory = make_still_ocean(180, 10).save(tmp_path / "still.h5"), tmp_path / "plans"
    cases = [[178, 9, 0, 0, -178, 11]]
    optimal_control.plan_many(flow, cases, Task(speed=1), heading="free", out=directory)
    gpx_path, geojson_path, _ = optimal_control.export_waypoints(directory)
    points = ElementTree.parse(gpx_path).iterfind(".//rtept", GPX)
    longitudes = [float(point.get("lon")) for point in points]
    assert longitudes[0] == 178 and longitudes[-1] == pytest.approx(-178, abs=0.01)
    line = json.loads(geojson_path.read_text("utf-8"))["features"][0]
    west, east = line["geometry"]["coordinates"]
    assert west[-1] == [180, pytest.approx(10, abs=0.02)] and east[0] == [-180, west[-1][1]]


def test_waypoints_on_a_plane_are_exported_only_as_csv(tmp_path):
    optimal_control.plan_many("uniform", [[-5, 0, 2, 0, -9, 1]], out=tmp_path / "plans")
    (path,) = optimal_control.export_waypoints(tmp_path / "plans")
    first, last = csv.DictReader(path.read_text().splitlines())
    velocity = 0.8 * np.exp(1j * float(first["theta"])) - 1
    assert abs(-5 + velocity * float(last["t"]) - (-9 + 1j)) < 0.15
    with pytest.raises(InputError, match="longitude"):
        optimal_control.export_waypoints(tmp_path / "plans", tmp_path / "route.gpx")


def test_case_table_accepts_dates_and_max_steps_sets_the_time_limit(ocean, in_scratch):
    table, config = Path("cases.csv"), Path("task.toml")
    table.write_text("x,y,theta,t0,target_x,target_y\n-21,-38,0,2030-03-02,-22,-38\n")
    config.write_text("max_steps = 5")
    options = {"flow": ocean.name, "cases": table, "speed": "2", "swimmer": "direct"}
    assert plan(**options, out=Path("plans"))["t0"] == 86400
    (solution,) = optimal_control.load_plans("plans")
    assert optimal_control.replay(solution, (-21, -38, 0)).outcome == "arrived"
    assert "time limit" in plan(**options, config=config, out=Path("limited"))["reason"]


def test_positions_in_a_laboratory_flow_accept_units(workflow):
    axis = np.linspace(-10, 10, 5)
    wakes.from_arrays(axis, axis, *np.zeros((2, 5, 5)), units="mm/s").save("tank.h5")
    options = "--start", "3 mm", "-4mm", "--target", "-0.3 cm", 0.004, "--radius", "1 mm"
    result = workflow("plan", "--flow", "tank.h5", *options, "--speed", "2 mm/s")
    assert result["time"] == pytest.approx(4.5, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": None}, "`speed`"),
        ({"speed": "3 km"}, "m/s"),
        ({"t0": "2031-01-01"}, "2030-03-30"),
        ({"start": ["-24", "-34"]}, "on land"),
        ({"start": ["-35", "-21"]}, "outside"),
        ({"target": ["27W", "35S"]}, "longitude and latitude"),
        ({"sped": "0.4"}, "speed"),
    ],
)
def test_command_names_the_invalid_option(ocean, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plan(flow=ocean.name, **MISSION | options, out=tmp_path / "plans")
