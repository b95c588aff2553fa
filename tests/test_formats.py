"""Files of every format version open completely, and give the values that they were stored with."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import navigation
import wakes
from optimal_control import load_map, load_plans, replay
from optimal_control.storage import plan_files
from solver.case import Case
from solver.common.storage import FORMAT_VERSIONS
from solver.errors import InputError
from wakes.generate import generate
from wakes.solver_run.driver import serialize_case

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("kind", ["wake", "policy"])
def test_every_version_has_a_fixture(kind):
    for version in range(1, FORMAT_VERSIONS[kind] + 1):
        assert (FIXTURES / f"{kind}-v{version}.h5").exists()


def test_wake_version_1_has_its_velocity_obstacles_and_tables():
    flow = wakes.load(FIXTURES / "wake-v1.h5")
    np.testing.assert_allclose(flow.velocity(-3, 0.4, 1), [-0.498269, 0.404987], atol=1e-6)
    assert flow.clearance(0.8, 0) == pytest.approx(0.3, abs=0.003)
    assert flow.period == pytest.approx(1 / flow.results["strouhal"])
    assert flow.tables["forces"].shape == (953, 3) and len(flow.get_mesh_patches(0)) == 1
    assert Case(**flow.settings).domain == flow.bounds


@pytest.mark.parametrize("name", ["wake-v1.h5", "wake-v2.h5"])
def test_a_wake_of_an_earlier_release_is_recomputed_and_kept(name, tmp_path):
    path = Path(shutil.copy(FIXTURES / name, tmp_path / "wake.h5"))
    case = Case(re=20, domain=(-8, 4, -4, 4), resolution=16)  # cheaper than the fixture's own
    with h5py.File(path, "r+") as file:
        file.attrs.update(settings=json.dumps(serialize_case(case)), note="run 7")
    original = path.read_bytes()
    assert wakes.load(generate(case, path)).results["regime"] == "steady"
    assert (tmp_path / "wake-previous-1.h5").read_bytes() == original != path.read_bytes()


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("wake-v2.h5", lambda path: wakes.load(path).velocity(-3, 0.4)),
        ("wake-v2-globe.h5", lambda path: wakes.load(path).velocity(-21, -37)),
        ("policy-v2.h5", lambda path: navigation.load_policy(path).act(np.ones(6))),
        ("map-v2.h5", lambda path: load_map(path).time(-21, -37)),
    ],
)
def test_a_file_without_a_manifest_opens_if_annotated_but_not_if_damaged(name, load, tmp_path):
    path = Path(shutil.copy(FIXTURES / name, tmp_path))
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = "run 7"
    np.testing.assert_array_equal(load(path), load(FIXTURES / name))
    contents = bytearray((FIXTURES / name).read_bytes())
    contents[-50] ^= 1
    path.write_bytes(contents)
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_policy_version_1_acts_and_succeeds():
    policy = navigation.load_policy(FIXTURES / "policy-v1.h5")
    assert policy.act(np.linspace(-1, 1, 6)) == pytest.approx(0.0323, abs=1e-4)
    assert navigation.evaluate(policy).success_rate > 0.9


def test_wake_version_2_has_its_velocity_and_obstacles():
    flow = wakes.load(FIXTURES / "wake-v2.h5")
    np.testing.assert_allclose(flow.velocity(-3, 0.4), [-0.313873, -0.042841], atol=1e-6)
    assert flow.steady and flow.clearance(0.8, 0) == pytest.approx(0.3, abs=0.01)


def test_wake_version_2_on_the_globe_has_its_dates_and_units():
    flow = wakes.load(FIXTURES / "wake-v2-globe.h5")
    velocity = flow.velocity(-21, -37, "2030-03-02")
    np.testing.assert_allclose(velocity, [-0.531041, 0.256734], atol=1e-6)
    assert flow.clearance(-21, -37) == pytest.approx(209_020, abs=10) and flow.units.speed == "m/s"


def test_policy_version_2_acts_and_succeeds():
    policy = navigation.load_policy(FIXTURES / "policy-v2.h5")
    assert policy.act(np.linspace(-1, 1, 6)) == pytest.approx(-3.5786, abs=1e-4)
    assert navigation.evaluate(policy).success_rate > 0.9


def test_map_version_3_steers_through_a_narrow_gap():
    """A wall along x = 2 in fluid at rest, with a gap one node wide at y = 0.4."""
    value_map = load_map(FIXTURES / "map-v3.h5")
    assert value_map.time(1, 1.5) == pytest.approx(2 * np.hypot(1, 1) - 0.1, rel=0.05)
    assert navigation.evaluate(value_map, cases=[[1, 1.5, 0, 0, 3, 1.5]]).arrived.all()


def test_map_version_2_gives_times_and_headings():
    value_map = load_map(FIXTURES / "map-v2.h5")
    time, heading = value_map.time_and_heading(-21, -37, "2030-03-01")
    assert time == pytest.approx(35_340, rel=0.01) and heading == pytest.approx(-2.99, abs=0.05)
    assert navigation.evaluate(value_map, cases=[[-21, -37, 0, 0, -22, -37]]).arrived.all()


@pytest.mark.parametrize("version", range(1, plan_files.FORMAT_VERSION + 1))
def test_plan_directory_of_each_version_loads_and_replays(version):
    solved, unreachable = load_plans(FIXTURES / f"plans-v{version}")
    assert (solved.status, unreachable.status, unreachable.route) == ("solved", "unreachable", None)
    assert solved.time == pytest.approx(0.608, abs=1e-3)
    assert replay(solved).outcome == "arrived"
