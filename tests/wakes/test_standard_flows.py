"""The built-in analytic flows and their options."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wakes
from solver.errors import InputError


def test_default_street_equals_clipped_sum_of_vortices():
    x, y, t = np.random.default_rng(0).uniform(-3, 3, (3, 200))
    z = x + 1j * y - (3 / 8 * np.tanh(0.1 * np.pi) - 1) * t
    k = 4 * np.arange(-20_000, 20_000)[:, None]
    w = 3j / (2 * np.pi) * (1 / (z + 0.2j - k) - 1 / (z - 2 - 0.2j - k)).sum(0)
    street = wakes.load("street")
    expected = np.clip(w.real, -0.6, 0.6) - 1, np.clip(-w.imag, -0.6, 0.6)
    np.testing.assert_allclose(street.velocity(x, y, t), expected, atol=1e-4)
    assert street.period == pytest.approx(4.515, abs=1e-3)


@given(st.floats(1, 6), st.floats(0, 1), st.floats(-4, 4), st.floats(0, 2))
def test_any_street_equals_sum_of_vortices(wavelength, offset, circulation, stream):
    options = {"wavelength": wavelength, "row_offset": offset, "circulation": circulation}
    flow = wakes.load(wakes.load("street", **options, stream=stream, clip=1e9).name)
    n, z = np.arange(-20_000, 20_001)[:, None], np.array([0.3 + 1.2j, -0.7 - 1.5j])
    lower, upper = n * wavelength - 1j * offset, (n + 0.5) * wavelength + 1j * offset
    w = 1j * circulation / (2 * np.pi) * (1 / (z - lower) - 1 / (z - upper)).sum(axis=0)
    expected = np.array([w.real - stream, -w.imag])
    assert flow.velocity(z.real, z.imag) == pytest.approx(expected, abs=1e-4)
    # The pattern moves with a vortex of the lower row, which only the upper row moves.
    drift = (1j * circulation / (2 * np.pi) / (upper - lower[20_000])).sum().real - stream
    assert flow.velocity(z.real + drift, z.imag, 1) == pytest.approx(expected, abs=1e-3)


def test_reversed_street_has_jet_and_saving_preserves_parameters(tmp_path):
    x = np.linspace(0, 4, 100)
    drag, thrust = (
        wakes.load(name).velocity(x, 0)[0].mean() for name in ("street", "reversed-street")
    )
    assert thrust < -1.2 < -0.8 < drag
    flow = wakes.load("Street, Wavelength = 5, circulation=-2")
    assert flow.name == "street,wavelength=5,circulation=-2"
    assert wakes.load(flow.save(tmp_path / "street.h5").name).field == flow.field


def test_taylor_green_velocity_and_vorticity_are_exact_in_every_tile():
    flow, (x, y, _) = (
        wakes.load("Taylor_Green"),
        np.random.default_rng(0).uniform(-300, 300, (3, 500)),
    )
    u, v = -0.5 * np.cos(x) * np.sin(y), 0.5 * np.sin(x) * np.cos(y)
    assert flow.velocity(x, y) == pytest.approx(np.array([u, v]), abs=1e-4)
    assert flow.vorticity(x, y) == pytest.approx(np.cos(x) * np.cos(y), abs=1e-3)


def test_double_gyre_is_curl_of_streamfunction():
    def compute_streamfunction(x, y, t):
        sway = 0.25 * np.sin(2 * np.pi * t / 10)
        return 0.1 * np.sin(np.pi * (sway * x**2 + x - 2 * sway * x)) * np.sin(np.pi * y)

    flow = wakes.load("double-gyre", amplitude=0.1, sway=0.25, period=10)
    x, y, t = np.random.default_rng(0).random((3, 500)) * [[2], [1], [30]]
    u, v = (
        compute_streamfunction(x, y - 1e-5, t) - compute_streamfunction(x, y + 1e-5, t),
        compute_streamfunction(x + 1e-5, y, t) - compute_streamfunction(x - 1e-5, y, t),
    )
    assert flow.velocity(x, y, t) == pytest.approx(np.array([u, v]) / 2e-5, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("street,wavelenght=5", "did you mean 'wavelength'"),
        ("street,clip=0", "clip"),
        ("street,clip", "clip"),
        ("turbulence,forcing=30", "raise the resolution"),
        ("turbulence,duration=1e5", "shorten the duration"),
        ("turbulence,drag=1e-6", "raise the drag"),
    ],
)
def test_invalid_options_are_rejected(name, message, in_scratch):
    with pytest.raises(InputError, match=message):
        wakes.load(name)
