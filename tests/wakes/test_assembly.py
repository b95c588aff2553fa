"""The preprocessing pipeline: gaps, outliers, non-uniform axes and periodic records."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wakes
from solver.errors import InputError
from wakes.preprocessing.assembly import assemble_flow
from wakes.preprocessing.source import GriddedSource, GridFrames

X, Y, T = np.linspace(-4, 4, 41), np.linspace(-3, 3, 31), np.arange(40) / 8
SAMPLE_POINTS = np.linspace(-3.5, 3.5, 29), np.linspace(-2.5, 2.5, 21)[:, None]
ISLAND = np.hypot(X, Y[:, None]) < 1


def compute_exact_velocity(x, y, t, period=3):
    phase = x + 2 * np.pi * t / period
    return np.array(np.broadcast_arrays(np.sin(phase) * np.cos(y) - 1, -np.cos(phase) * np.sin(y)))


def build_frames(x=X, y=Y, t=T, period=3):
    return compute_exact_velocity(x, y[:, None], t[:, None, None], period)


def import_measurement(u, v, t=T, period=None):
    return assemble_flow(
        GriddedSource(GridFrames(X, Y, lambda n: (u[n], v[n])), t, measured=True), period
    )


def compute_max_error(flow, t, period=3):
    return np.abs(
        flow.velocity(*SAMPLE_POINTS, t) - compute_exact_velocity(*SAMPLE_POINTS, t, period)
    ).max()


@pytest.mark.parametrize("frame_count", [1, 3, 40])
def test_dropouts_are_filled_and_only_the_island_is_solid(frame_count):
    u, v = build_frames(t=T[:frame_count])
    is_dropout = (np.random.default_rng(0).random(u.shape) < 0.03) & (np.hypot(X, Y[:, None]) > 1.5)
    flow = wakes.from_arrays(X, Y, np.where(is_dropout | ISLAND, np.nan, u), v, T[:frame_count])
    np.testing.assert_array_equal(flow.clearance(X, Y[:, None]) < 0, ISLAND)
    assert flow.results["filled_share"] == pytest.approx(
        is_dropout.sum() / frame_count / (~ISLAND).sum()
    )
    assert np.abs(flow.velocity(X, Y[:, None])[0] - u[0])[~ISLAND].max() < 0.15


@pytest.mark.parametrize("invalid_value", [-9999, -999.9, 32767, 1e20, 9.97e36, np.inf, 80])
def test_fill_values_and_spikes_are_not_velocities(invalid_value):
    u, v = build_frames()
    u[7, 12, 20] = invalid_value
    flow = wakes.from_arrays(X, Y, u, v, T)
    assert compute_max_error(flow, T[7]) < 0.03 and flow.results["top_speed"] < 2.1
    assert flow.tables["filled"].nonzero() == ([12], [20])


def test_spike_in_single_ocean_frame_is_not_solid():
    u, v = compute_exact_velocity(X, Y[:, None], 0)
    u[12, 20] = 80
    results = wakes.from_arrays(X, Y, u, v, on_globe=True).results
    assert (results["solid_share"], results["outliers"]) == (0, 1)


def test_jets_shear_layers_and_vortices_are_not_outliers():
    z = X + 1j * Y[:, None]
    jet, shear = 50.0 * (np.abs(z.imag) < 0.1) + 0.01, np.sign(z.imag + 0.1)
    for w in jet + 0j, shear + 0j, 1j * z, compute_exact_velocity(z.real, z.imag, 0)[0] + 0j:
        assert import_measurement([w.real], [w.imag], None).results["filled_share"] == 0
    for w in jet + 0j, 1j / np.conj(z - 0.02), np.exp(-(np.abs(z) ** 2) / 0.03) + 0j:
        assert wakes.from_arrays(X, Y, w.real, w.imag).results["filled_share"] == 0


@settings(max_examples=10)
@given(*[st.integers(-6, 6)] * 3)
def test_preprocessing_is_scale_invariant(length_exponent, speed_exponent, time_exponent):
    length, speed, time = 10.0**length_exponent, 10.0**speed_exponent, 10.0**time_exponent
    u, v = build_frames()
    u[:, ISLAND], u[3, 5, 5], u[9, 25, 30] = np.nan, np.nan, 70
    reference = wakes.from_arrays(X, Y, u, v, T, period=3)
    flow = wakes.from_arrays(
        X * length, Y * length, u * speed, v * speed, T * time, period=3 * time
    )
    points = SAMPLE_POINTS[0] * length, SAMPLE_POINTS[1] * length
    np.testing.assert_allclose(
        flow.velocity(*points, time) / speed, reference.velocity(*SAMPLE_POINTS, 1), atol=1e-4
    )
    np.testing.assert_allclose(
        flow.clearance(*points) / length, reference.clearance(*SAMPLE_POINTS), atol=1e-4
    )


def test_spurious_vectors_of_a_measurement_are_replaced():
    rng = np.random.default_rng(1)
    u, v = build_frames() + rng.normal(0, 0.02, (2, 40, 31, 41))
    is_spurious = rng.random(u.shape) < 0.01
    flow = import_measurement(u + 2.0 * is_spurious, v)
    assert flow.results["outliers"] == pytest.approx(is_spurious.sum(), rel=0.1)
    assert compute_max_error(flow, T[5]) < 0.2


def test_large_gap_is_filled_if_brief_and_otherwise_rejected():
    u, v = build_frames()
    u[10, 5:25, 5:30] = u[20] = np.nan
    flow = wakes.from_arrays(X, Y, u, v, T)
    assert compute_max_error(flow, T[20]) < 0.01 and flow.results["solid_share"] == 0
    u[10:26, 5:25, 5:30] = np.nan
    with pytest.raises(InputError, match=r"gap in the data at t = 2\..*, over x = -3 to 1.8"):
        wakes.from_arrays(X, Y, u, v, T)


def test_tidal_flat_is_solid_but_one_long_coastal_gap_is_rejected():
    u, v = build_frames()
    tide = np.sin(2 * np.pi * T / 2)[:, None, None]
    flow = wakes.from_arrays(X, Y, np.where(2 + tide < X, np.nan, u), v, T)
    assert flow.clearance(1.5, 0) < 0 < flow.clearance(0.8, 0) and "dry" in flow.results["notes"][0]
    u[:, :, 38:] = u[10:30, :, 25:] = np.nan
    with pytest.raises(InputError, match="cannot be filled"):
        wakes.from_arrays(X, Y, u, v, T)


def test_rarely_measured_border_is_solid():
    u, v = build_frames()
    u[np.arange(40) % 10 > 0, :, :8] = np.nan
    flow = import_measurement(u, v)
    assert flow.clearance(-2.6, 0) < 0 < flow.clearance(-2.4, 0)


def test_non_uniform_axes_and_absent_frame_are_interpolated():
    x, y, t = np.sinh(np.linspace(-2.1, 2.1, 41)), Y.round(2) + 0, np.delete(T, 17)
    u, v = build_frames(x, y, t)
    flow = wakes.from_arrays(x, y, u, v, t)
    assert compute_max_error(flow, T[17]) < 0.01 and flow.results["filled_share"] == pytest.approx(
        1 / 40
    )
    masked_flow = wakes.from_arrays(x, y, u, v, t, mask=(x > 1) & (y[:, None] < 9))
    midway = (x[x > 1][0] + x[x < 1][-1]) / 2
    np.testing.assert_allclose(masked_flow.clearance([midway, midway - 3], 0), [0, 3], atol=0.01)


def test_dates_become_seconds_and_gap_error_names_dates():
    u, v = build_frames()
    dates = np.datetime64("2002-01-01", "ns") + np.arange(40) * np.timedelta64(1, "D")
    flow = wakes.from_arrays(X, Y, u[:, None], v[:, None], dates, units="cm/s", on_globe=True)
    assert (flow.duration, flow.date_of(0)) == (39 * 86400, "2002-01-01T00:00:00Z")
    np.testing.assert_allclose(
        flow.velocity(1, 1, 0), compute_exact_velocity(1, 1, 0) / 100, atol=1e-6
    )
    indices = np.r_[:10, 35:40]
    with pytest.raises(InputError, match=r"between 2002-01-10T00:00 and 2002-02-05T00:00"):
        wakes.from_arrays(X, Y, u[indices], v[indices], dates[indices])


def test_clearance_is_in_true_metres_at_high_latitude():
    lon, lat = np.linspace(170, 190, 81), np.linspace(70, 88, 73)
    u = np.where(lat[:, None] > 75.1, np.nan, 0 * lon + 1)
    flow = wakes.from_arrays(lon, lat, u, 0 * u, on_globe=True)
    assert flow.bounds == (170, 190, 70, 85) and "cut off" in flow.results["notes"][0]
    assert flow.clearance(-175, 75) == pytest.approx(0.125 * 111_600, rel=0.02)


@pytest.mark.parametrize("period", [1.37, 2.2, 4.95])
def test_period_need_not_be_a_multiple_of_the_frame_interval(period):
    flow = wakes.from_arrays(X, Y, *build_frames(period=period), T, period=period)
    assert max(compute_max_error(flow, t, period) for t in np.linspace(0, 9, 31)) < 0.01


@pytest.mark.parametrize("noise", [0, 0.3])
def test_period_is_estimated(noise):
    u, v = build_frames(period=1.37) + np.random.default_rng(0).normal(0, noise, (2, 40, 31, 41))
    assert import_measurement(u, v, period="auto").period == pytest.approx(1.37, rel=0.005)


@pytest.mark.parametrize("frame_count", [3, 4, 5, 6, 8, 24])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_coarsely_sampled_periodic_record_is_accepted(frame_count, noise):
    rng = np.random.default_rng(frame_count)
    for cycle_count, phase in (1, 0), (1, 0.9), (3, 2):
        t = np.arange(cycle_count * frame_count) / frame_count
        v = np.sin(2 * np.pi * t + phase)[:, None, None] + rng.normal(0, noise, (len(t), 31, 41))
        assert wakes.from_arrays(X, Y, 0 * v, v, t, period=1).period == 1


@pytest.mark.parametrize(("frame_count", "period"), [(18, 2.25), (22, 2.75), (40, 2.5), (40, 1.5)])
def test_wrong_period_is_rejected(frame_count, period):
    with pytest.raises(InputError, match="would jump"):
        wakes.from_arrays(X, Y, *build_frames(t=T[:frame_count]), T[:frame_count], period=period)


def test_noise_has_no_period():
    with pytest.raises(InputError, match="no period"):
        import_measurement(*np.random.default_rng(0).normal(size=(2, 40, 31, 41)), period="auto")


def test_settings_differ_exactly_when_data_differ():
    u, v = build_frames()
    settings = wakes.from_arrays(X, Y, u, v, T).settings
    assert settings == wakes.from_arrays(X[::-1], Y, u[..., ::-1], v[..., ::-1], T).settings
    for other in (X, Y, v, u, T), (X, Y, -u, v, T), (X, Y, u[::-1], v, T), (X, Y, u, v, 2 * T):
        assert settings != wakes.from_arrays(*other).settings


def test_coastal_outages_are_solid_only_at_a_tidal_period():
    u, v = build_frames()
    u[:, :, 38:] = u[5:12, :, 25:] = u[25:32, :, 25:] = np.nan
    hours = 3600.0 * np.arange(40)
    assert wakes.from_arrays(X, Y, u, v, hours, on_globe=True).clearance(2, 0) < 0
    daily = wakes.from_arrays(X, Y, u, v, 24 * hours, on_globe=True)
    assert daily.clearance(2, 0) > 0
    np.testing.assert_allclose(
        daily.velocity(2, 0, 8 * 86400), compute_exact_velocity(2, 0, T[8]), atol=0.1
    )
