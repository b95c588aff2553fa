"""Random eddies have the requested speed, size and lifetime, and vanish on obstacles."""

import numpy as np
import pytest

import wakes
from examples.make_forecast import forecast
from solver.errors import InputError
from wakes.catalog import is_same_flow
from wakes.transforms.perturbations import perturbed

AXIS = np.linspace(0, 30, 31)
POINTS = np.random.default_rng(0).uniform(0, 30, (2, 20_000))


def build_flow_at_rest(t=None, **options):
    zero = np.zeros((31, 31) if t is None else (len(t), 31, 31))
    return wakes.from_arrays(AXIS, AXIS, zero, zero, t, **options)


def compute_rms(values):
    return np.sqrt((values**2).sum(axis=0).mean())


@pytest.mark.parametrize("seed", range(3))
def test_eddies_have_requested_speed_size_and_lifetime(seed):
    flow = perturbed(build_flow_at_rest(np.arange(21) / 2), 0.3, size=1, lifetime=2, seed=seed)
    (x, y), t = POINTS, np.linspace(0, 10, POINTS.shape[1])
    assert compute_rms(flow.velocity(x, y, t)) == pytest.approx(0.3, rel=0.03)
    # For this correlation, the vorticity's mean square is 4 / size² times the speed's.
    assert compute_rms(flow.vorticity(x, y, t)[None]) == pytest.approx(0.6, rel=0.15)
    earlier, later = (flow.velocity(x, y, times).ravel() for times in (0.8 * t, 0.8 * t + 2))
    assert np.corrcoef(earlier, later)[0, 1] == pytest.approx(np.exp(-0.5), abs=0.12)
    assert compute_rms(np.trace(flow.gradient(x, y, t))[None]) < 0.02 * 0.6


def test_ocean_eddies_are_divergence_free_and_vanish_on_land():
    ocean = wakes.from_dataset(forecast(cell=0.25, days=6))
    flow = perturbed(ocean, "10 cm/s", "60 km", "3 days")
    points = np.random.default_rng(0).uniform((-30, -40, 0), (-18, -33, ocean.end), (40_000, 3)).T
    error = flow.velocity(*points) - ocean.velocity(*points)
    clearance = ocean.clearance(*points[:2])
    assert compute_rms(error[:, clearance > 0]) == pytest.approx(0.1, rel=0.03)
    assert compute_rms(error[:, abs(clearance) < 1000]) < 0.015
    assert compute_rms(error[:, clearance < -3e4]) < 1e-3
    (du_dx, du_dy), (dv_dx, dv_dy) = flow.gradient(*points) - ocean.gradient(*points)
    assert (du_dx + dv_dy).std() < 0.1 * (dv_dx - du_dy).std()
    assert flow.epoch == ocean.epoch and flow.duration == ocean.duration


def test_eddies_are_seeded_periodic_and_preserved_by_saving(tmp_path):
    base = build_flow_at_rest(np.arange(8), period=8)
    first, repeat, other = (perturbed(base, 0.1, 3, 1, seed) for seed in (1, 1, 2))
    stored = wakes.load(first.save(tmp_path / "one.h5").name)
    np.testing.assert_array_equal(stored.velocity(*POINTS, 1), repeat.velocity(*POINTS, 1))
    assert compute_rms(first.velocity(*POINTS, 1) - other.velocity(*POINTS, 1)) > 0.08
    frame_differences = [
        compute_rms(first.velocity(*POINTS, t + 1) - first.velocity(*POINTS, t)) for t in range(8)
    ]
    assert max(frame_differences) < 1.4 * min(frame_differences)  # no jump as the period ends
    assert not is_same_flow(first, other.settings, other.code)
    assert not is_same_flow(base, first.settings, {})


@pytest.mark.parametrize("name", ["uniform", "street"])
def test_unbounded_flow_requires_bounds(name):
    base, (x, y) = wakes.load(name), POINTS / 10 + [[0], [1]]
    flow = perturbed(name, 0.2, 0.5, bounds=(0, 3, 1, 4))
    assert compute_rms(flow.velocity(x, y, 1) - base.velocity(x, y, 1)) == pytest.approx(
        0.2, rel=0.08
    )
    with pytest.raises(InputError, match="has no edge"):
        perturbed(name, 0.2, 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1, 1), "0 or more"),
        ((0.1, np.nan), "above 0"),
        ((0.1, 1e-4), "give a larger size"),
        (("1 knot", 1), "not in metres"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        perturbed(build_flow_at_rest(), *arguments)
