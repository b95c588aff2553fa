"""Forced turbulence, checked against conservation laws and against its own stored velocities."""

from pathlib import Path

import numpy as np
import pytest

import wakes
from wakes.kinds import FlowKind
from wakes.turbulence import SpectralSolver, Turbulence
from workflows.figures.turbulence import create_turbulence_figure
from workflows.plot import plot

FLOW_NAME = "turbulence,resolution=64,forcing=3,drag=0.3,duration=20"


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("turbulence")


@pytest.fixture(scope="module")
def flow(working_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(working_directory)
        return wakes.load(FLOW_NAME)


def test_plot_command_reuses_stored_record(flow, working_directory, monkeypatch):
    monkeypatch.chdir(working_directory)
    (path,) = Path("runs").glob("*.h5")
    modification_time = path.stat().st_mtime_ns
    assert plot(FLOW_NAME)["paths"][0].exists()
    assert path.stat().st_mtime_ns == modification_time
    assert flow.kind is FlowKind.TURBULENCE


def test_figure_shows_stored_spectrum(flow):
    spectrum = create_turbulence_figure(flow).axes[1].lines[0].get_ydata()
    np.testing.assert_array_equal(spectrum, flow.tables["spectrum"][1:])


def test_velocity_and_advection_match_exact_solution():
    solver = SpectralSolver(Turbulence(resolution=64))
    x, y = np.meshgrid(*[np.arange(64) * 2 * np.pi / 64] * 2, indexing="ij")
    # ψ = sin x + cos 2y, so u = −2 sin 2y, v = −cos x and ω = sin x + 4 cos 2y.
    vorticity = np.fft.rfft2(np.sin(x) + 4 * np.cos(2 * y), norm="forward")
    expected_velocity = [-2 * np.sin(2 * y), -np.cos(x)]
    np.testing.assert_allclose(solver.compute_velocity(vorticity), expected_velocity, atol=1e-5)
    advection = np.fft.irfft2(solver._compute_advection(vorticity), norm="forward")
    np.testing.assert_allclose(advection, -6 * np.cos(x) * np.sin(2 * y), atol=1e-3)


def test_energy_budget_closes(flow):
    results = flow.results
    total = results["power_to_drag"] + results["power_to_viscosity"] + results["power_stored"]
    assert total == pytest.approx(results["power_fed"], rel=2e-3)
    assert results["power_fed"] == pytest.approx(Turbulence().power, rel=0.4)  # a random variable
    assert results["power_to_viscosity"] < 0.1 * results["power_to_drag"]  # the inverse cascade


def test_stored_flow_has_reported_energy_and_no_divergence(flow):
    x, y, t = np.random.default_rng(0).random((3, 100_000)) * [[100], [100], [20]]
    (du_dx, du_dy), (dv_dx, dv_dy) = flow.gradient(x, y, t)
    energy = (flow.velocity(x, y, t) ** 2).sum(axis=0).mean() / 2
    assert energy == pytest.approx(flow.tables["spectrum"].sum(), rel=0.02)
    assert np.std(dv_dx - du_dy) == pytest.approx(flow.results["rms_vorticity"], rel=0.02)
    assert np.std(du_dx + dv_dy) < 0.01 * flow.results["rms_vorticity"]


def test_spectral_slope_matches_enstrophy_cascade(flow):
    """Kraichnan's slope is −3, and drag makes it steeper."""
    k = np.arange(6, 13)
    assert -5 < np.polyfit(np.log(k), np.log(flow.tables["spectrum"][k]), 1)[0] < -3
