"""Maps of the time to go, against closed forms, the planner, and the swimmers that follow them.

Each type of velocity field compiles the map's kernels again, so these tests use only two: splines
on a plane and on the globe. The analytic street has one slow test.
"""

import dataclasses
import datetime

import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

import navigation
import wakes
from benchmarks.planning_cases import Frame, create_eddy_problem
from examples.make_forecast import forecast
from navigation import Task
from optimal_control import load_map, plan, time_map
from optimal_control.closed_forms import direct_heading, direct_time
from optimal_control.maps.value_function import compute_slopes, interpolate_cubic
from solver.errors import InputError
from workflows.evaluate import evaluate
from workflows.figures.time_maps import create_map_figure
from workflows.plan import plan as plan_command
from workflows.plot import plot
from workflows.runners.plan_report import format_plan_summary

TARGET = -12, 2.15
GEOD = pyproj.Geod(ellps="WGS84")


def make_cases(x, y, t0, target):
    return np.column_stack(np.broadcast_arrays(x, y, 0, t0, *target))


def make_uniform_flow(current, is_solid=None, size=10, **options):
    axis = np.linspace(0, size, 101)
    u, v = (np.full((101, 101), component) for component in (current.real, current.imag))
    mask = is_solid and is_solid(axis, axis[:, None])
    return wakes.from_arrays(axis, axis, u, v, mask=mask, **options)


def get_angle_between(a, b):
    return np.abs(np.angle(np.exp(1j * (a - b))))


@pytest.fixture(scope="module")
def stream_map():
    return time_map("uniform", TARGET)


@pytest.fixture(scope="module")
def ocean():
    return wakes.from_dataset(forecast(cell=0.25, days=20))


@pytest.fixture(scope="module")
def ocean_map(ocean):
    return time_map(ocean, (-26, -35), Task(speed=0.6), cell="5 km")


def test_uniform_stream_matches_the_closed_form(stream_map):
    x, y = np.random.default_rng(0).uniform((-23, -6), (-1, 6), (2000, 2)).T
    dx, dy = TARGET[0] - x, TARGET[1] - y
    expected, (time, heading) = direct_time(dx, dy, 0.8, 0.15), stream_map.time_and_heading(x, y)
    # The edge of the reachable cone is blurred, so points near it are excluded.
    inside = np.isfinite(direct_time(dx + 0.4, dy, 0.8, 0.15)) & (expected > 0.5)
    outside = ~np.isfinite(direct_time(dx - 0.5, dy, 0.8, 0.15))
    assert inside.sum() > 500 and outside.sum() > 500
    np.testing.assert_allclose(time[inside], expected[inside], rtol=0.01, atol=0.05)
    assert np.isinf(time[outside]).all() and np.isnan(heading[outside]).all()
    heading_errors = get_angle_between(heading, np.arctan2(dy, dx + expected))
    assert np.quantile(heading_errors[inside], 0.9) < 0.08  # the controls are 0.1 rad apart
    assert get_angle_between(stream_map.heading(-4, -1), direct_heading(-8, 3.15, 0.8)) < 0.05


def test_queries_broadcast_and_reject_invalid_points(stream_map):
    assert stream_map.time(np.zeros((3, 1, 1)) - 5, np.zeros((4, 1)), [0, -7.5]).shape == (3, 4, 2)
    assert stream_map.time(*TARGET) == 0 and np.ndim(stream_map.heading(-5, 0)) == 0
    assert stream_map.time(5, 2) == np.inf and np.isnan(stream_map.heading(5, 2))
    assert stream_map.time([], []).shape == (0,)
    with pytest.raises(InputError, match="x is not finite"):
        stream_map.time(np.nan, 0)
    with pytest.raises(InputError, match="broadcast to 100,000,000 points"):
        stream_map.time(np.zeros(10_000), np.zeros((10_000, 1)))


def test_point_target_in_a_shear_flow_matches_zermelos_solution(linear_flow):
    value_map = time_map(linear_flow([[0, -1], [0, 0]]), (0, 0), Task(speed=1, arrival_radius=0))
    assert value_map.time(3.5, -1.8) == pytest.approx(5.264932, rel=0.01)
    assert np.degrees(value_map.heading(3.5, -1.8)) == pytest.approx(105.51, abs=4)


def test_tide_matches_the_closed_form_until_its_record_ends():
    """The current (cos t, 0) is uniform, so in the water's frame the route is straight."""
    axis, t = np.linspace(-8, 8, 5), np.linspace(0, 9, 91)
    u = np.broadcast_to(np.cos(t)[:, None, None], (91, 5, 5))
    value_map = time_map(wakes.from_arrays(axis, axis, u, 0 * u, t), (0, 0))
    x, y, t0 = np.random.default_rng(1).uniform((-4, -4, 0), (4, 4, 9), (400, 3)).T
    durations = np.linspace(0, 20, 4001)[:, None]
    distances = np.hypot(x + np.sin(t0 + durations) - np.sin(t0), y) - 0.8 * durations - 0.15
    expected, time = durations[(distances <= 0).argmax(axis=0), 0], value_map.time(x, y, t0)
    is_in_record = t0 + expected < 8.8
    assert np.quantile(abs(time - expected)[is_in_record], 0.9) < 0.03
    assert np.isinf(time[t0 + expected > 9.2]).all() and 100 < is_in_record.sum() < 300
    assert value_map.time(1, 1, -1) == value_map.time(1, 1, 10) == np.inf


def test_routes_pass_around_a_thin_wall():
    axis = np.linspace(-4, 4, 161)
    wall = (abs(axis) < 0.01) & (axis[:, None] < 2.01)
    flow = wakes.from_arrays(axis, axis, *np.zeros((2, 161, 161)), mask=wall)
    value_map = time_map(flow, (0.3, 0), Task(speed=1, arrival_radius=0.1))
    x, y = np.array([-0.3, -1, -3]), np.array([0, -2, 1])
    expected, time = np.hypot(x, y - 2.025) + np.hypot(0.3, 2.025) - 0.1, value_map.time(x, y)
    assert (expected < time).all() and (time < expected + 0.35).all()
    evaluation = navigation.evaluate(value_map, cases=make_cases(x, y, 0, value_map.target))
    assert evaluation.arrived.all() and (evaluation.time < expected + 0.4).all()
    assert value_map.time(0, 0) == np.inf


def test_current_does_not_carry_a_swimmer_through_a_wall():
    flow = make_uniform_flow(2 + 0j, lambda x, y: (abs(x - 5) < 0.06) & (y >= 0))
    value_map = time_map(flow, (9, 5))
    x, y = np.meshgrid(np.linspace(0.1, 4.9, 60), np.linspace(3, 7, 9))
    assert np.isinf(value_map.time(x, y)).all()
    assert value_map.time(6, 5) == pytest.approx(1.018, abs=0.02)


@pytest.mark.parametrize("max_steps", [595, 100_000])
def test_time_is_bounded_below_by_the_maximum_ground_speed(max_steps):
    value_map = time_map(make_uniform_flow(2 + 0j), (8, 5), Task(max_steps=max_steps))
    x, y = np.random.default_rng(4).uniform(0, 10, (2, 20_000))
    assert (value_map.time(x, y) > (np.hypot(x - 8, y - 5) - 0.15) / 2.8 - 0.03).all()


def test_route_along_the_boundary_is_no_faster_than_in_open_water():
    value_map = time_map(make_uniform_flow(0.7j), (9, 9.5))
    expected = direct_time(0, 8 / 0.7, 0.8 / 0.7, 0.15 / 0.7)
    assert value_map.time(1, 9.5) == pytest.approx(expected, rel=0.03)


def test_slow_vehicle_reaches_a_small_target_in_a_strong_current():
    flow = make_uniform_flow(1 + 0j, size=1e4, units="SI")
    value_map = time_map(flow, (8000, 5000), Task(speed=0.3))
    x, slope = np.random.default_rng(5).uniform((1000, -0.2), (6000, 0.2), (100, 2)).T
    cases = make_cases(x, 5000 + slope * (8000 - x), 0, value_map.target)
    assert navigation.evaluate(value_map, cases=cases).success_rate > 0.97


def test_upstream_goal_matches_the_closed_form():
    value_map = time_map("uniform", (-4, 0), Task(goal="upstream", speed=1.5))
    np.testing.assert_allclose(value_map.time([-10, -20], [3, -1]), [11.7, 31.7], rtol=0.01)
    assert get_angle_between(value_map.heading(-10, 3), 0) < 0.03


@pytest.mark.parametrize("seed", range(2))
def test_map_agrees_with_the_planner_among_eddies_in_any_units(seed):
    frame = Frame.from_rng(np.random.default_rng(seed))
    problem = create_eddy_problem(0, frame, swimmer="direct")
    value_map, ratios = time_map(problem.flow, problem.target, problem.task), []
    for case_seed in range(6):
        case = create_eddy_problem(case_seed, frame)
        optimal_time = plan(problem.flow, case.start, problem.target, case.t0, problem.task).time
        ratios.append(value_map.time(*case.start[:2], case.t0) / optimal_time)
    assert abs(np.median(ratios) - 1) < 0.01 and min(ratios) > 0.95 and max(ratios) < 1.15


def test_wake_map_agrees_with_the_planner_and_its_controller(wake_400):
    value_map = time_map(wake_400, TARGET)
    x, y, t0 = np.random.default_rng(2).uniform((-23.5, -6, 0), (-0.6, 6, 4.5), (300, 3)).T
    time = value_map.time(x, y, t0)
    cases, time = make_cases(x, y, t0, TARGET)[time < 55], time[time < 55]
    plans = [plan(wake_400, case[:2], TARGET, case[3], value_map.task) for case in cases[:7]]
    assert np.median(abs(time[:7] / [each.time for each in plans] - 1)) < 0.01
    evaluation = navigation.evaluate(value_map, cases=cases)
    assert evaluation.success_rate > 0.98
    assert np.mean((evaluation.time / time)[evaluation.arrived]) == pytest.approx(1, abs=0.03)
    x, y, _, t0 = cases.T[:4]
    np.testing.assert_allclose(value_map.time(x, y, t0 + 3 * wake_400.period), time, rtol=1e-4)


@pytest.mark.parametrize("case_count", [25, pytest.param(100, marks=pytest.mark.slow)])
def test_controller_avoids_the_cylinder_in_its_boundary_layer(wake_400, case_count):
    """The slow fluid at the wall is the fastest way upstream past the cylinder."""
    start, target = {"centre": (-3, 0), "radius": 1}, {"centre": (1.5, 0), "radius": 0}
    task = Task(speed=1.6, region={"x": (-5, 3), "y": (-2, 2)}, start=start, target=target)
    value_map = time_map(wake_400, (1.5, 0), task)
    cases = navigation.test_cases(wake_400, task, count=100)[:case_count]
    assert navigation.evaluate(value_map, wake_400, cases).success_rate > 0.95


def test_still_water_on_the_globe_gives_geodesics():
    x, y = np.linspace(160, 200, 21), np.linspace(55, 75, 21)
    flow = wakes.from_arrays((x + 180) % 360 - 180, y, *np.zeros((2, 21, 21)), on_globe=True)
    value_map = time_map(flow, (-175, 63), Task(speed="1 m/s", arrival_radius="10 km"))
    x, y = np.random.default_rng(3).uniform((162, 57), (180, 73), (50, 2)).T
    bearing, _, distance = GEOD.inv(x, y, np.full(50, -175), np.full(50, 63))
    np.testing.assert_allclose(value_map.time(x, y), distance - 1e4, rtol=0.01)
    assert get_angle_between(value_map.heading(x, y), np.radians(90 - bearing)).max() < 0.06


def test_controller_steers_a_glider_around_a_cape(ocean, ocean_map):
    optimal_time = plan(ocean, (-21.5, -36), ocean_map.target, "2030-03-02", Task(speed=0.6)).time
    assert ocean_map.time(-21.5, -36, "2030-03-02") == pytest.approx(optimal_time, rel=0.03)
    cases = ocean_map.prepare_evaluation(None, None, None, {}).cases[:100]
    evaluation = navigation.evaluate(ocean_map, cases=cases)
    assert evaluation.success_rate > 0.95 and "collided" not in evaluation.outcome
    assert ocean_map.time(-24, -34) == np.inf  # on the cape


def test_true_flow_is_aligned_with_the_map_by_date(ocean, ocean_map):
    later = wakes.from_dataset(forecast(cell=0.25, days=20).isel(time=slice(3, None)))
    assert later.epoch - ocean.epoch == datetime.timedelta(days=3)
    cases = [[-22, -37, 0, "2030-03-06", *ocean_map.target]]
    expected, actual = (navigation.evaluate(ocean_map, flow, cases) for flow in (ocean, later))
    assert expected.arrived[0] and actual.time[0] == pytest.approx(expected.time[0], rel=2e-3)
    earlier = dataclasses.replace(ocean, epoch=ocean.epoch - datetime.timedelta(days=9))
    with pytest.raises(InputError, match="outside the map's time range"):
        navigation.evaluate(ocean_map, earlier, [[-22, -37, 0, 0, *ocean_map.target]])
    with pytest.raises(InputError, match="degrees"):
        navigation.evaluate(ocean_map, "street")


def test_feedback_compensates_for_a_flow_error_and_a_turn_limit(stream_map):
    true_flow = wakes.from_arrays([-30, 0], [-8, 8], np.full((2, 2), -0.8), np.full((2, 2), 0.1))
    cases = make_cases([-3, -5, -4], [0, 4, -2], 0, TARGET)
    assert navigation.evaluate(stream_map, true_flow, cases, swimmer="point").arrived.all()


def test_case_with_another_target_is_rejected(stream_map):
    with pytest.raises(InputError, match=r"this map's target is \(-12, 2.15\)"):
        navigation.evaluate(stream_map, cases=make_cases(-3, 0, 0, (-12, 2)))


def test_swimmer_without_a_heading_control_is_rejected(stream_map):
    with pytest.raises(InputError, match="'undulating' has only the controls bend, beat"):
        navigation.evaluate(stream_map, cases=make_cases(-3, 0, 0, TARGET), swimmer="undulating")


def test_map_file_contains_its_flow_and_is_reused(ocean, ocean_map, tmp_path):
    ocean_map.save(path := tmp_path / "map.h5")
    loaded, modification_time = load_map(path), path.stat().st_mtime_ns
    x, y = np.linspace(-29, -19, 30), np.linspace(-39, -36, 30)
    assert np.isfinite(ocean_map.time(x, y, 9e4)).any() and loaded.task == ocean_map.task
    np.testing.assert_array_equal(
        loaded.time_and_heading(x, y, 9e4), ocean_map.time_and_heading(x, y, 9e4)
    )
    time_map(ocean, (-26, -35), Task(speed=0.6), cell=5000, out=path)
    with pytest.raises(InputError, match="speed"):
        time_map(ocean, (-26, -35), Task(speed=0.5), cell=5000, out=path)
    assert path.stat().st_mtime_ns == modification_time
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load_map(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": Task(goal="station")}, "no time to go"),
        ({"task": Task(swimmer="inertial")}, "no top speed"),
        ({"target": (3, 0)}, r"the target \(3, 0\) is inside a body or outside"),
        ({"target": None}, "target"),
        ({"cell": 0}, "above 0"),
        ({"cell": "5 km"}, "not in metres"),
        ({"cell": 1e-3}, "narrow the task's region"),
        ({"cell": 1e-300}, "narrow the task's region"),
        ({"cell": 3}, "lower `cell`"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        time_map("uniform", **{"target": TARGET} | options)


def test_commands_compute_reuse_evaluate_and_plot_a_map(workflow, eddies):
    eddies.save("eddies.h5")
    result = workflow("plan", "--flow", "eddies.h5", "--map", "--target", 2, 2, "--cell", 0.1)
    path = result["map"]
    assert load_map(path).time(2, 2) == 0 and 0.5 < result["reachable_share"] <= 1
    assert plan_command(flow="eddies.h5", map=True, target=(2, 2), cell="0.1")["map"] == path
    assert format_plan_summary(result).endswith(f"The cell size is 0.1.\nMap: {path}")
    evaluation = evaluate(path, first=20)
    assert evaluation["success_rate"] > 0.8 and evaluation["cases"] == 20
    (figure_path,) = plot(path, t0="1")["paths"]
    assert figure_path.name.endswith("-at-1.png") and figure_path.exists()
    message = workflow("plan", "--map", "--start", 0, 2, "--target", 2, 2, status=2)
    assert message.endswith("omit --start")
    with pytest.raises(InputError, match="is a map file"):
        wakes.load(path)


def test_figure_shows_the_time_to_go_and_the_headings(stream_map):
    figure, _ = create_map_figure(stream_map, 0.0, pixel_count=2000)
    axes = figure.axes[0]
    (image,), (arrows,) = axes.images, axes.collections
    times, (left, right, bottom, top) = image.get_array().filled(np.inf), image.get_extent()
    x, y = np.linspace(left, right, times.shape[1]), np.linspace(bottom, top, times.shape[0])
    np.testing.assert_allclose(times, stream_map.time(x, y[:, None]))
    assert 0.2 < np.isfinite(times).mean() < 0.8
    headings = stream_map.heading(arrows.X, arrows.Y)
    is_drawn = np.isfinite(headings)
    np.testing.assert_allclose(np.arctan2(arrows.V, arrows.U)[is_drawn], headings[is_drawn])


@pytest.mark.slow
def test_controller_succeeds_in_the_analytic_street(in_scratch):
    result = plan_command(flow="street", map=True, target=(-12, 2), cell="0.1")
    assert load_map(result["map"]).time(-12, 2) == 0 and 0.5 < result["reachable_share"] < 1
    assert evaluate(result["map"], first=20)["success_rate"] > 0.8


@given(st.integers(0, 2**32 - 1))
def test_interpolation_is_exact_for_linear_data_and_never_overshoots(seed):
    random, (rows, columns) = np.random.default_rng(seed), np.indices((8, 8))
    (a, b), (x, y) = random.normal(size=2), random.random(2, np.float32)

    def interpolate_in_cell(values):
        values, slopes = values.astype(np.float32).ravel(), np.zeros((2, 64), np.float32)
        for stride, axis_slopes in zip((1, 8), slopes, strict=True):
            compute_slopes(values, stride, axis_slopes)
        return interpolate_cubic(values, *slopes, 8, 3 * 8 + 3, x, y)

    expected = 60 + a * (3.0 + float(x)) + b * (3.0 + float(y))
    assert interpolate_in_cell(60 + a * columns + b * rows) == pytest.approx(expected, abs=1e-4)
    noise = random.integers(1, 9, (8, 8))
    assert noise[3:5, 3:5].min() <= interpolate_in_cell(noise) <= noise[3:5, 3:5].max()
