"""Maps in narrow channels, beside thin walls and under a turn limit, against exact geometry."""

import numpy as np
import pytest

import navigation
import wakes
from navigation import Task
from optimal_control import load_map, time_map

TASK = Task(speed=1.0, arrival_radius=0.1, time_step=0.1, max_steps=600)


def make_flow(is_solid, current=0j, width=12, height=6):
    """Return a uniform current on a grid of spacing 0.1."""
    x, y = np.linspace(0, width, 10 * width + 1), np.linspace(0, height, 10 * height + 1)
    z = x + 1j * y[:, None]
    u, v = np.full(z.shape, current.real), np.full(z.shape, current.imag)
    return wakes.from_arrays(x, y, u, v, mask=is_solid(z.real, z.imag), exact=True)


def make_dogleg(width):
    """Return a barrier from x = 4 to 8, with a channel along y = 2, x = 6 and y = 4."""

    def is_solid(x, y):
        distance = np.minimum.reduce(
            [
                np.maximum(abs(y - 2), x - 6),
                np.maximum(abs(x - 6), abs(y - 3) - 1),
                np.maximum(abs(y - 4), 6 - x),
            ]
        )
        return (abs(x - 6) < 2.01) & (distance > width / 2)

    return make_flow(is_solid)


def follow_map(value_map, poses, flow=None, **changes):
    cases = [[*pose, 0, *value_map.target] for pose in poses]
    return navigation.evaluate(value_map, flow, cases, **changes)


@pytest.fixture(scope="module")
def wide_dogleg_map():
    return time_map(make_dogleg(0.3), (11, 4), TASK, cell=0.1)


@pytest.mark.parametrize(("width", "cell"), [(0.1, None), (0.3, None), (0.1, 0.4)])
def test_dogleg_is_passed_at_any_cell_size(width, cell):
    value_map = time_map(make_dogleg(width), (11, 4), TASK, cell=cell)
    corners = [1 + 2j, 6 + 2j + (1j - 1) * width / 2, 6 + 4j + (1 - 1j) * width / 2, 11 + 4j]
    expected = abs(np.diff(corners)).sum() - TASK.arrival_radius
    assert value_map.time(1, 2) == pytest.approx(expected, rel=0.03)
    result = follow_map(value_map, [(1, 2, 0), (2, 5, 0), (6, 3, 0)])
    assert result.arrived.all() and result.time[0] == pytest.approx(expected, rel=0.05)


def test_target_inside_a_channel_is_reachable_before_and_after_saving(tmp_path):
    value_map = time_map(make_dogleg(0.1), (6, 3), TASK, cell=0.15, out=tmp_path / "map.h5")
    np.testing.assert_allclose(value_map.time([1, 11], [2, 4]), 5.85, rtol=0.02)
    x, y = np.linspace(1, 6, 40), 2
    stored = load_map(tmp_path / "map.h5")
    np.testing.assert_array_equal(stored.time_and_heading(x, y), value_map.time_and_heading(x, y))


@pytest.mark.parametrize("seed", range(6))
def test_thin_wall_is_never_crossed(seed):
    random = np.random.default_rng(seed)
    slope, current = random.uniform(-1, 1), random.uniform(0, 3) * np.exp(0.5j * random.normal())

    def get_offset(x, y):
        return x - 6 - slope * (y - 3)

    flow = make_flow(lambda x, y: abs(get_offset(x, y)) < 0.0501, current)
    target, cell = (6 + random.uniform(0.3, 2), 3), random.choice([0.05, 0.12, 0.3])
    value_map = time_map(flow, target, TASK, cell=cell)
    y = random.uniform(0, 6, 1000)
    x = 6 + slope * (y - 3) - random.uniform(0.05, 2, len(y))
    assert np.isinf(value_map.time(x, y)).all()
    upstream = complex(*target) - 0.12 * np.exp(1j * np.angle(current))
    assert np.isfinite(value_map.time(upstream.real, upstream.imag))


def test_time_along_a_wall_in_a_cross_current_matches_the_closed_form():
    """The swimmer follows the wall at a ground speed of 0.6, then drifts past its end."""
    flow = make_flow(lambda x, y: (abs(x - 6) < 0.01) & (y < 4.01), 0.8 + 0j)
    value_map = time_map(flow, (11, 4.05), TASK)
    np.testing.assert_allclose(
        value_map.time(5.92, [1, 2]), np.array([3.05, 2.05]) / 0.6 + 4.95 / 1.8, rtol=0.03
    )


@pytest.mark.parametrize(("t0", "expected"), [(0.0, 5.9), (3.0, 9.8)])
def test_channel_that_dries_is_passed_only_while_open(t0, expected):
    """The channel's gate at x = 4 is open from t = 0 to 4, and from 10 to 14."""
    x, y, t = np.linspace(0, 8, 41), np.linspace(0, 4, 21), np.arange(0, 10, 0.25)
    barrier = (abs(x - 4) < 0.9) & (abs(y[:, None] - 2) > 0.3)
    mask = barrier | ((abs(x - 4) < 0.1) & (t > 4)[:, None, None])
    flow = wakes.from_arrays(x, y, *np.zeros((2, *mask.shape)), t, period=10, mask=mask, exact=True)
    value_map = time_map(flow, (7, 2), TASK, cell=0.08)
    assert value_map.time(1, 2, t0) == pytest.approx(expected, abs=1.0)


@pytest.fixture(scope="module")
def hairpin_map():
    """Two walls 1.2 apart, for a swimmer whose turning radius is 2.5."""

    def is_solid(x, y):
        return ((abs(x - 9.5) < 0.15) & (y < 8)) | ((abs(x - 11) < 0.15) & (y > 2))

    return time_map(make_flow(is_solid, width=20, height=10), (13, 5), TASK.replace(turn_limit=0.4))


def test_controller_passes_a_hairpin_within_its_turn_limit(hairpin_map):
    result = follow_map(hairpin_map, [(7, 5, 1)], record=True)
    (path,) = result.paths
    assert result.arrived.all() and hairpin_map.flow.clearance(path.x, path.y).min() > 0
    assert abs(np.diff(np.unwrap(path.theta))).max() < 0.4 * 0.1 + 1e-9


def test_controller_reaches_a_target_inside_its_turning_circle(hairpin_map):
    assert follow_map(hairpin_map, [(14, 5, np.pi / 2), (15, 5, -np.pi / 2)]).arrived.all()


def test_controller_does_not_enter_a_bend_that_it_cannot_take():
    value_map = time_map(make_dogleg(0.1), (11, 4), TASK.replace(max_steps=200), cell=0.1)
    result = follow_map(value_map, [(1, 2, 0)], swimmer="point", turn_limit=1.5)
    assert list(result.outcome) == ["timeout"]


def test_controller_passes_a_channel_in_an_unknown_current(wide_dogleg_map):
    x, y = np.linspace(0, 12, 121), np.linspace(0, 6, 61)
    mask = wide_dogleg_map.flow.clearance(x, y[:, None]) < 0
    true_flow = wakes.from_arrays(x, y, *np.full((2, *mask.shape), 0.1), mask=mask, exact=True)
    assert follow_map(wide_dogleg_map, [(1, 2, 0), (2, 5, 0), (3, 1, 0)], true_flow).arrived.all()


def test_controller_does_not_take_the_path_of_a_neighbour_in_its_batch(wide_dogleg_map):
    leader, trailer = (3.0, 2.3, 0), (2.88, 2.33, 0)
    (alone,) = follow_map(wide_dogleg_map, [trailer], record=True).paths
    _, in_batch = follow_map(wide_dogleg_map, [leader, trailer], record=True).paths
    np.testing.assert_array_equal([in_batch.x, in_batch.y], [alone.x, alone.y])
