"""Episodes on the globe, compared with PROJ's geodesics."""

import gymnasium
import numpy as np
import pyproj
import pytest

import navigation
import wakes
from navigation import Task
from navigation.task.derived import derive_episode_task
from solver.errors import InputError

EARTH = pyproj.Geod(ellps="WGS84")
LOCATIONS = [(20, 0), (-60, 45), (179.8, -60), (10, 80), (-179.9, -80)]
DAY = 86400.0


def make_ocean(longitude, latitude, u=0.0, v=0.0, is_land=None):
    """Return a flow about 600 km square, whose longitudes wrap at the date line as in a file."""
    x = longitude + np.linspace(-3, 3, 61) / np.cos(np.radians(latitude))
    y = latitude + np.linspace(-3, 3, 61)
    grid = np.meshgrid(x, y)
    u, v = (
        component(*grid) if callable(component) else np.full((61, 61), component)
        for component in (u, v)
    )
    mask = is_land and is_land(*grid)
    return wakes.from_arrays((x + 180) % 360 - 180, y, u, v, on_globe=True, mask=mask)


def make_constant_policy(heading):
    return lambda readings: np.full(len(readings), heading)


@pytest.mark.parametrize("location", LOCATIONS)
@pytest.mark.parametrize("heading", [0.0, 1.0, np.pi / 2, -2.5])
def test_swimmer_covers_true_distance_on_true_heading(location, heading):
    task = Task(swimmer="direct", speed="1 knot", time_step="1 h", max_steps=100, goal="station")
    case = [[*location, heading, 0, *location]]
    (path,) = navigation.evaluate(
        make_constant_policy(heading), make_ocean(*location), case, task, record=True
    ).paths
    forward, back, step_lengths = EARTH.inv(path.x[:-1], path.y[:-1], path.x[1:], path.y[1:])
    np.testing.assert_allclose(step_lengths, 1852, rtol=1e-4)
    course = np.exp(1j * np.radians(90 - forward)) - np.exp(1j * np.radians(90 - back))
    np.testing.assert_allclose(np.angle(course), heading, atol=1e-4)


@pytest.mark.parametrize("location", LOCATIONS)
def test_currents_are_east_and_north_and_arrival_is_in_metres(location):
    target = EARTH.fwd(*location, 0, 200e3)[:2]
    task = Task(swimmer="direct", speed=0.5, arrival_radius="10 km")
    flow, case = make_ocean(*location, u=0.3, v=0.1), [[*location, 0, 0, *target]]
    result = navigation.evaluate(make_constant_policy(np.arctan2(4, -3)), flow, case, task)
    assert result.time[0] == pytest.approx(190e3 / 0.5, rel=1e-3) and result.arrived[0]


@pytest.mark.parametrize("location", LOCATIONS)
def test_readings_are_in_metres_and_seconds(location):
    flow = make_ocean(*location, u=lambda x, y: 0.1 * (y - location[1]))
    target = EARTH.fwd(*location, 60, 100e3)[:2]
    areas = {"start": {"centre": location, "radius": 0}, "target": {"centre": target, "radius": 0}}
    env = gymnasium.make("navigation:WakeNav-v0", flow=flow, speed="0.4 m/s", **areas)
    values, info = env.reset(seed=0, options={"start": (*location, 0.0)})
    readings = dict(zip(env.unwrapped.names, values, strict=True))
    assert (info["x"] - location[0] + 180) % 360 == pytest.approx(180) and info[
        "y"
    ] == pytest.approx(location[1], abs=1e-6)
    assert np.hypot(*values[:2]) == pytest.approx(100e3, rel=2e-3)
    shear = 0.1 / EARTH.inv(location[0], location[1] - 0.5, location[0], location[1] + 0.5)[2]
    assert readings["du_dn"] == pytest.approx(shear, rel=2e-3)
    assert flow.gradient(*location)[0, 1] == pytest.approx(shear, rel=1e-3)


def test_margin_is_measured_in_metres():
    flow = make_ocean(0, 70, is_land=lambda x, y: y > 71.05)
    task = Task(swimmer="direct", speed=1, margin="30 km")
    case = [[0, 69, 0, 0, 3, 69]]
    result = navigation.evaluate(make_constant_policy(np.pi / 2), flow, case, task, record=True)
    (path,) = result.paths
    assert result.outcome[0] == "collided"
    assert EARTH.inv(0, path.y[-1], 0, 71.05)[2] == pytest.approx(30e3, rel=0.03)


def test_unspecified_settings_are_derived_or_required():
    flow = make_ocean(20, -35)
    areas = {
        "start": {"centre": (19, -35), "radius": "20 km"},
        "target": {"centre": (21, -35), "radius": "20 km"},
    }
    with pytest.raises(InputError, match="`speed`"):
        derive_episode_task(Task(**areas), flow)
    with pytest.raises(InputError, match="`start`"):
        derive_episode_task(Task(speed=0.4), flow)
    task = derive_episode_task(Task(speed=0.4, time_step="1 h", **areas), flow)
    assert task.time_step == 3600 and 2e3 < task.arrival_radius < 10e3
    assert navigation.evaluate("toward-target", flow, task=task).success_rate == 1
    with pytest.raises(InputError, match="not in metres"):
        navigation.test_cases("street", Task(speed="1 knot"))


def test_policy_learns_to_cross_jet_at_date_line():
    flow = make_ocean(180, 60, v=lambda x, y: 0.5 * np.exp(-((x - 180) ** 2)))
    areas = {
        "start": {"centre": (178, 60), "radius": "20 km"},
        "target": {"centre": (-178, 60), "radius": "20 km"},
    }
    policy = navigation.train(flow, Task(speed="0.4 m/s", **areas), steps=1e6)
    result = navigation.evaluate(policy, flow)
    assert result.success_rate > 0.9 and 5 * DAY < result.mean_time < 10 * DAY


def make_dated_ocean():
    """Return five days of still water across the date line."""
    x, y = np.linspace(177, 183, 13), np.linspace(-3, 3, 13)
    days, still = np.datetime64("2030-03-01") + np.arange(6), np.zeros((6, 13, 13))
    return wakes.from_arrays(x, y, still, still, days, on_globe=True)


def test_cases_may_start_on_dates(tmp_path):
    flow, table = make_dated_ocean(), tmp_path / "cases.csv"
    dates = ["2030-03-02", "2030-03-03 06:00:00.5", "2030-03-02T02:00+02:00", "60"]
    seconds = [DAY, 2.25 * DAY + 0.5, DAY, 60]
    rows = [f"179,5;0;0;{date};-179;0" for date in dates]
    table.write_text("\n".join(["x;y;theta;t0;target_x;target_y", *rows]))
    for cases in table, [[179.5, 0, 0, date, -179, 0] for date in dates]:
        result = navigation.evaluate("toward-target", flow, cases, speed=1)
        assert result.cases[:, 3].tolist() == seconds
    assert navigation.read_cases(table, flow)[:, 3].tolist() == seconds
    envs = gymnasium.make_vec("navigation:WakeNav-v0", 4, flow=flow, task=result.task, held_out=0)
    envs.reset(options={"t0": dates})
    assert envs.swimmers.get_poses()[3].tolist() == seconds
    table.write_text("x,y,theta,t0,target_x,target_y\n179,0,0,2031-03-02,-179,0")
    with pytest.raises(InputError, match="line 2: 2031-03-02 is outside this flow"):
        navigation.read_cases(table, flow)


@pytest.mark.parametrize(
    ("longitude", "meridians", "expected"),
    [
        (180, (179.7, -179.7), (179.7, 180.3)),
        (-24, (-170, 170), (-27, -21)),
        (-24, (0, 360), (-27, -21)),
    ],
)
def test_region_is_clipped_between_its_meridians(longitude, meridians, expected):
    task = Task(region={"x": meridians, "y": (-1, 1)})
    assert task.get_limits(make_ocean(longitude, 0))[:2] == pytest.approx(expected)


def test_box_across_date_line_is_centred_on_it():
    task = Task(speed=1, goal="station", start={"x": (179, -179), "y": (-1, 1)})
    assert derive_episode_task(task, make_dated_ocean()).start.centre == (180, 0)


@pytest.mark.parametrize(
    ("centre", "message"),
    [
        (("179 km", 0), "in degrees"),
        ((0, 1), "outside .* longitude and latitude"),
        ((22, 0), "on land"),
    ],
)
def test_invalid_start_area_error_names_cause(centre, message):
    task = Task(speed=1, goal="station", start={"centre": centre, "radius": 0})
    with pytest.raises(InputError, match=message):
        navigation.test_cases(make_ocean(20, 0, is_land=lambda x, y: x > 21), task)


def test_angles_may_carry_a_unit():
    task = Task(goal="direction", direction="1 rad", rotation="30 deg")
    assert (task.direction, task.rotation) == pytest.approx((180 / np.pi, 30))


def test_policy_rejects_flow_in_other_units(tmp_path):
    task = Task(speed=1, goal="station", start={"centre": (20, 0), "radius": 0}, max_steps=5)
    navigation.train(make_ocean(20, 0), task, steps=1000, out=tmp_path / "policy.h5")
    with pytest.raises(InputError, match="different units"):
        navigation.train([make_ocean(20, 0), "street"], task)
    assert navigation.evaluate(tmp_path / "policy.h5", make_ocean(21, 0)).success_rate == 1
    with pytest.raises(InputError, match="trained in a flow with m and s"):
        navigation.evaluate(tmp_path / "policy.h5", "street")


@pytest.mark.parametrize(("start", "target"), [(-2, 2), (358, 2), (178, -178), (2, 358)])
def test_swimmer_crosses_seam_of_global_grid(start, target):
    x, y = np.arange(0, 360, 2.0), np.linspace(-10, 10, 11)
    flow = wakes.from_arrays(x, y, *np.zeros((2, 11, 180)), on_globe=True)
    task = Task(swimmer="direct", speed=1, arrival_radius="10 km")
    expected = EARTH.inv(start, 0, target, 0)[2] - 10e3
    result = navigation.evaluate("toward-target", flow, [[start, 0, 0, 0, target, 0]], task)
    assert result.arrived[0] and result.time[0] == pytest.approx(expected, rel=1e-3)
    areas = {
        "start": {"centre": (start, 0), "radius": 0},
        "target": {"centre": (target, 0), "radius": 0},
    }
    drawn = navigation.evaluate("toward-target", flow, task=task, **areas)
    assert drawn.mean_time == pytest.approx(expected, rel=1e-3)
    assert drawn.task.time_limit < 8 * expected


def test_cases_select_the_side_of_a_region_across_the_date_line():
    x, y = np.arange(0, 360, 2.0), np.linspace(-10, 10, 11)
    flow = wakes.from_arrays(x, y, *np.zeros((2, 11, 180)), on_globe=True)
    task = Task(swimmer="direct", speed=1, region={"x": (170, -170), "y": (-5, 5)})
    result = navigation.evaluate("toward-target", flow, [[178, 0, 0, 0, -178, 0]], task)
    assert result.outcome[0] == "arrived"
    assert result.task.get_limits(flow) == (170, 190, -5, 5)
