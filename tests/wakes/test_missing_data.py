"""Land, placeholder zeros and gaps: docs/reference/missing-data.md."""

import re

import numpy as np
import pytest

import wakes
from solver.errors import InputError
from wakes.preprocessing.assembly import assemble_flow
from wakes.preprocessing.source import GriddedSource, GridFrames, MissingDataOptions
from wakes.preprocessing.zeros import find_dry_nodes, snap_to_zero

X, Y = np.linspace(10, 12, 25), np.linspace(40, 42, 21)
I, J = np.meshgrid(np.arange(25) - 12, np.arange(21) - 10)  # noqa: E741
RADIUS = np.hypot(I, J)  # in nodes from the centre, (11, 41)
ISLAND = RADIUS < 3.5
M2_HOURS = 12.42


def build_current(frame_count=24):
    u = np.tile(0.5 + 0.05 * np.sin(3 * X + Y[:, None]), (frame_count, 1, 1))
    return u, 0.2 - 0.2 * u


def build_tide(hours):
    u = np.sin(2 * np.pi * hours / M2_HOURS)[:, None, None] + 0 * RADIUS
    return u, 0 * u + 0.02


def import_ocean(u, v, hours=None, **options):
    hours = np.arange(len(u)) if hours is None else hours
    dates = np.datetime64("2030-03-01T00") + hours.astype("m8[h]")
    return wakes.from_arrays(X, Y, u, v, dates, on_globe=True, **options)


def import_piv(u, v, **options):
    frames = GridFrames(X, Y, lambda n: (u[n], v[n]))
    missing_data = MissingDataOptions(**options)
    return assemble_flow(
        GriddedSource(frames, np.arange(len(u)), measured=True, missing_data=missing_data)
    )


def get_solid(flow):
    return flow.clearance(X, Y[:, None]) < 0


@pytest.mark.parametrize("decay_nodes", [0.1, 6])
@pytest.mark.parametrize("frame_count", [1, 12])
def test_persistent_zeros_are_solid_even_beside_nan(decay_nodes, frame_count):
    u, v = build_current(frame_count) * ((RADIUS - 3.5) / decay_nodes).clip(0, 1) ** 2
    u[:, :, :2] = np.nan
    np.testing.assert_array_equal(get_solid(import_ocean(u, v)), ISLAND | (I < -10))
    np.testing.assert_array_equal(get_solid(import_ocean(u, v, zeros="water")), I < -10)


def test_thin_zeros_are_land_unless_the_velocity_changes_sign():
    u, v = build_current(1)
    land = (RADIUS == 0) | ((I == 5) & (J < 4)) | (I == -12)
    np.testing.assert_array_equal(get_solid(import_ocean(u * ~land, v * ~land)), land)
    for u, v in (J, 0 * J), (-J, I), (J**2, 0 * J), (100 - J**2, 0 * J):
        assert not get_solid(import_ocean(0.01 * u[None], 0.01 * v[None])).any()


def test_rounded_tail_of_an_eddy_is_fluid():
    u, v = np.round([-J, I] * np.exp(-(RADIUS**2) / 16), 3)[:, None]
    assert (np.hypot(u, v) == 0).mean() > 0.1
    assert not get_solid(import_ocean(u, v)).any()


def test_stated_mask_overrides_zeros():
    u, v = build_current(3) * ~ISLAND
    np.testing.assert_array_equal(get_solid(import_ocean(u, v, mask=I > 9)), I > 9)


def test_dry_nodes_are_found_for_each_level_of_packed_data():
    dry = np.array([RADIUS < 2, RADIUS < 6, RADIUS < 99])
    scale, offset = 3.1e-5, 0.2571
    packed = np.round((build_current(3) * ~dry - offset) / scale)
    u, v = snap_to_zero(packed * scale + offset, scale)
    np.testing.assert_array_equal(find_dry_nodes(lambda n: (u, v), 4), dry)
    assert not find_dry_nodes(lambda n: (0 * u, 0 * v), 4).any()


def test_enclosed_zeros_in_plane_data_require_the_zeros_option():
    u, v = build_current(1) * ~ISLAND
    with pytest.raises(InputError, match=r'exactly 0 in every frame.*zeros="missing"'):
        wakes.from_arrays(X, Y, u, v)
    assert not get_solid(wakes.from_arrays(X, Y, u, v, zeros="water")).any()
    np.testing.assert_array_equal(get_solid(wakes.from_arrays(X, Y, u, v, zeros="missing")), ISLAND)
    assert not get_solid(wakes.from_arrays(X, Y, 1.0 * (abs(J) < 3), 0 * J)).any()  # a jet


@pytest.mark.parametrize("components", [[0], [1], [0, 1]])
@pytest.mark.parametrize("frames", [[0], [10], [10, 11], [23]])
@pytest.mark.parametrize("region", [RADIUS < 6, RADIUS < 99], ids=["patch", "frame"])
def test_transient_zeros_are_gaps(components, frames, region):
    velocity = np.array(build_current())
    velocity[np.ix_(components, frames)] *= ~region
    flow = import_ocean(*velocity)
    t = np.linspace(0, flow.duration, 47)
    expected = np.array(build_current(47))[:, :, 10, 12]
    np.testing.assert_allclose(flow.velocity(11, 41, t), expected, atol=1e-4)
    assert not get_solid(flow).any()


@pytest.mark.parametrize("step", [1, 3])
def test_tide_and_spin_up_may_start_at_zero(step):
    hours = step * np.arange(24)
    for u, v in build_tide(hours), build_current() * np.tanh(hours / (5 * step))[:, None, None]:
        flow = import_ocean(u, v, hours)
        assert (flow.results["frames"], flow.results["filled_share"]) == (24, 0)


def test_blank_end_frames_are_dropped():
    u, v = build_tide(np.arange(24))
    u[0] = u[-2:] = np.nan
    flow = import_ocean(u, v)
    assert (flow.results["frames"], flow.date_of(0)) == (21, "2030-03-01T01:00:00Z")
    assert flow.velocity(11, 41, "2030-03-01T05:00")[0] == pytest.approx(u[5, 0, 0], abs=1e-5)


def test_detached_initial_state_is_dropped():
    hours = np.r_[0, 6:10]
    flow = import_ocean(*build_tide(hours), hours)
    assert (flow.date_of(0), flow.duration) == ("2030-03-01T06:00:00Z", 3 * 3600)
    assert flow.velocity(11, 41)[0] == pytest.approx(build_tide(hours)[0][1, 0, 0], abs=1e-5)


def test_radar_fringe_is_water_and_tidal_flat_is_land():
    hours = np.arange(48)
    u, v = build_current(48)
    u[:, :, :3] = np.nan
    fringe, flat = u.copy(), u.copy()
    fringe[3::8, :, 3:15] = np.nan
    np.testing.assert_array_equal(get_solid(import_ocean(fringe, v)), I < -9)
    is_low_tide = np.sin(2 * np.pi * hours / M2_HOURS) < -0.5
    flat[is_low_tide, :, 3:15] = np.nan
    np.testing.assert_array_equal(get_solid(import_ocean(flat, v)), I < 3)
    zero_flat = np.where(np.isnan(flat), 0, [u, v])
    np.testing.assert_array_equal(get_solid(import_ocean(*zero_flat)), I < 3)


@pytest.mark.parametrize(
    ("step", "gap_length", "is_accurate"),
    [(1, 3, True), (2, 1, True), (3, 1, False), (3, 3, False)],
)
def test_absent_frames_of_a_tide_are_filled_accurately_or_rejected(step, gap_length, is_accurate):
    hours = np.delete(step * np.arange(40), 13 + np.arange(gap_length))
    if is_accurate:
        t = np.linspace(10 * step, 20 * step, 200)
        u = import_ocean(*build_tide(hours), hours).velocity(11, 41, 3600 * t)[0]
        np.testing.assert_allclose(u, np.sin(2 * np.pi * t / M2_HOURS), atol=0.06)
        return
    with pytest.raises(InputError, match=r"at 2030-03-02T.*hold-out test.* m/s") as caught:
        import_ocean(*build_tide(hours), hours)
    tolerance = float(re.findall(r"max_fill_error=([\d.]+)", str(caught.value))[-1])
    flow = import_ocean(*build_tide(hours), hours, max_fill_error=tolerance)
    assert 0.15 < flow.results["fill_error"] <= tolerance


@pytest.mark.parametrize(
    ("hours", "message"),
    [
        (np.r_[:240:6], "6 h apart do not resolve"),
        (np.r_[:48, 48:80:6], "6 h apart do not resolve"),
        (np.r_[:30, 30:54:6, 54:90], "cannot be filled"),
    ],
)
def test_tide_that_the_frames_do_not_resolve_is_rejected(hours, message):
    with pytest.raises(InputError, match=message):
        import_ocean(*build_tide(hours), hours)


def test_absent_frame_beside_land_does_not_suggest_solid_holes():
    hours = np.delete(3 * np.arange(40), 13)
    u, v = build_tide(hours)
    u[:, :, :3] = np.nan
    with pytest.raises(InputError, match="cannot be filled") as caught:
        import_ocean(u, v, hours)
    assert "holes" not in str(caught.value)


def test_forecast_step_may_increase():
    hours, t = np.r_[:48, 48:120:3], np.linspace(6, 108, 300)
    u = import_ocean(*build_tide(hours), hours).velocity(11, 41, 3600 * t)[0]
    np.testing.assert_allclose(u, np.sin(2 * np.pi * t / M2_HOURS), atol=0.15)


def test_absent_columns_are_filled_accurately_or_rejected():
    x = np.delete(np.arange(40.0), range(18, 24))
    smooth, rough = (np.sin(k * x) + 0 * Y[:, None] for k in (0.1, 0.7))
    flow = wakes.from_arrays(x, Y, smooth, smooth)
    assert flow.velocity(20, 41)[0] == pytest.approx(np.sin(2), abs=0.06)
    with pytest.raises(InputError, match="no nodes between x = 17 and 24"):
        wakes.from_arrays(x, Y, rough, rough)


@pytest.mark.parametrize("step", [1, 3, 6, 24])
@pytest.mark.parametrize("interval", [5, 8])
def test_regular_coastal_dropouts_are_not_tidal(step, interval):
    u, v = build_current(48)
    u[:, :, :3] = u[3::interval, :, 3:15] = np.nan
    np.testing.assert_array_equal(get_solid(import_ocean(u, v, step * np.arange(48))), I < -9)


def test_island_with_values_in_one_frame_requires_the_holes_option():
    u, v = build_current()
    u[1:, ISLAND] = v[1:, ISLAND] = 0
    with pytest.raises(InputError, match="lack data in over 75% of the frames"):
        import_ocean(u, v)
    np.testing.assert_array_equal(get_solid(import_ocean(u, v, holes="solid")), ISLAND)
    assert not get_solid(import_ocean(u, v, holes="gap")).any()


def test_sandbank_that_dries_with_the_tide_is_land():
    u, v = build_current(48)
    u[(np.arange(48)[:, None, None] % M2_HOURS < 4) & ISLAND] = np.nan
    np.testing.assert_array_equal(get_solid(import_ocean(u, v)), ISLAND)
    u[20:] = u[5]  # two outages remain, half a day apart
    assert not get_solid(import_ocean(u, v)).any()


def test_error_for_long_run_of_zeros_names_the_zeros_option():
    u, v = build_tide(np.arange(48))
    u[15:30] = v[15:30] = 0
    with pytest.raises(InputError, match='zeros="water"'):
        import_ocean(u, v)
    assert import_ocean(u, v, zeros="water").velocity(11, 41, 20 * 3600)[0] == pytest.approx(
        0, abs=1e-5
    )


@pytest.mark.parametrize("seed", range(12))
def test_accepted_fills_are_as_accurate_as_reported(seed):
    """Random waves with a random hole: the true error is known, and the import may reject."""
    rng = np.random.default_rng(seed)
    kx, ky = rng.normal(0, rng.uniform(0.03, 0.5), (2, 6, 1, 1, 1))
    omega = rng.normal(0, rng.uniform(0.1, 1.2), (6, 1, 1, 1))
    phases = kx * I + ky * J + omega * np.arange(24)[:, None, None]
    expected = np.exp(1j * (phases + rng.uniform(0, 7, omega.shape))).sum(axis=0)
    is_missing = np.zeros(expected.shape, bool)
    is_missing[10 : 11 + seed % 4] = rng.uniform(2, 7) > RADIUS
    try:
        flow = wakes.from_arrays(
            X, Y, np.where(is_missing, np.nan, expected.real), expected.imag, range(24)
        )
    except InputError as error:
        assert "hold-out test gives" in str(error)
        return
    u, v = flow.velocity(X, Y[:, None], np.arange(24)[:, None, None])
    error = np.sqrt(
        np.mean(abs(u + 1j * v - expected)[is_missing] ** 2) / np.mean(abs(expected) ** 2)
    )
    assert error < 3 * flow.results["fill_error"] + 1e-4 and error < 0.3


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize("frame_count", [1, 12])
def test_piv_dropout_is_not_solid(noise, frame_count):
    rng = np.random.default_rng(0)
    u, v = build_current(frame_count) + rng.normal(0, noise, (2, frame_count, *I.shape))
    u[:, 9:12, 11:14] = u[rng.random(u.shape) < 0.05] = np.nan
    flow = import_piv(u, v)
    assert not get_solid(flow).any()
    np.testing.assert_allclose(
        flow.velocity(11, 41),
        build_current(1)[0][0, 10, 12] * np.r_[1, -0.2] + [0, 0.2],
        atol=0.01 + 2 * noise,
    )


def test_piv_hole_is_solid_only_if_it_deflects_the_stream():
    z = np.where(ISLAND, np.nan, I + 1j * J)
    with np.errstate(invalid="ignore"):
        cylinder = np.conj(1 - 3.5**2 / z**2)[None]
    np.testing.assert_array_equal(get_solid(import_piv(cylinder.real, cylinder.imag)), ISLAND)
    u, v = np.where(ISLAND, np.nan, build_current(1))
    with pytest.raises(InputError, match="does not show a body"):
        import_piv(u, v)
    assert not get_solid(import_piv(u, v, holes="gap")).any()
    np.testing.assert_array_equal(get_solid(import_piv(u, v, holes="solid")), ISLAND)


def test_hole_that_hides_a_vortex_core_is_not_filled():
    swirl = (1 - np.exp(-(RADIUS**2) / 2)) / (RADIUS**2 + 1e-9)
    u, v = np.where(ISLAND, np.nan, [-J * swirl, I * swirl])[:, None]
    with pytest.raises(InputError, match="hold-out test gives"):
        import_piv(u, v, holes="gap")


def test_flagged_patch_in_stated_water_is_a_gap():
    u, v = build_current(1)
    u[:, ISLAND | (I < -9)] = np.nan
    frames = GridFrames(X, Y, lambda n: (u[n], v[n]))
    flow = assemble_flow(GriddedSource(frames, units="SI", on_globe=True, fluid=RADIUS < 99))
    np.testing.assert_array_equal(get_solid(flow), I < -9)


@pytest.mark.parametrize("options", [{"zeros": "land"}, {"holes": 1}, {"max_fill_error": np.nan}])
def test_invalid_options_are_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}=.* is not valid"):
        import_ocean(*build_current(2), **options)
