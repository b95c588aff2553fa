"""Wakes that the solver computes, against independent results."""

import subprocess
import sys
import time

import numpy as np
import pytest

import wakes
from solver import time_step
from solver.bodies import Circle
from solver.case import Case
from solver.errors import ComputationError
from solver.mesh.backend import Backend
from solver.mesh.patch import STREAMFUNCTION
from wakes.generate import generate
from wakes.solver_run.driver import WakeRun
from workflows.validation import fixed_bodies


def measure_wall_leakage(flow, centre_y):
    """Return the rms normal velocity on a circle of diameter 1 at (0, centre_y)."""
    angles = np.linspace(0, 2 * np.pi, 100)
    normal = np.array([np.cos(angles), np.sin(angles)])
    return (flow.velocity(normal[0] / 2, centre_y + normal[1] / 2, 1.0) * normal).sum(0).std()


def test_default_wake_matches_forces_of_other_solvers(wake_400):
    results = wake_400.results
    assert results["strouhal"] == pytest.approx(0.223, rel=0.015)
    assert results["drag_mean"] == pytest.approx(1.45, rel=0.03)
    assert results["lift_amplitude"] == pytest.approx(1.10, rel=0.05)
    assert wake_400.period == pytest.approx(1 / results["strouhal"])
    assert results["loop_mismatch"] < 0.02


def test_default_wake_has_reference_velocity_deficit(wake_400):
    mean_u, _, _, rms_v = fixed_bodies.compute_velocity_statistics(wake_400, -12, 0)
    assert (mean_u, rms_v) == pytest.approx((-0.73, 0.62), abs=0.03)


def test_stored_wake_is_seamless_solenoidal_and_tangent_to_wall(wake_400):
    x, y = np.linspace(-23, -1, 200), np.linspace(-3, 3, 50)[:, None]
    before, after = (wake_400.gradient(x, y, wake_400.period + dt) for dt in (-1e-7, 1e-7))
    assert np.abs(before - after).max() < 1e-4
    assert np.sqrt(np.mean((before[0, 0] + before[1, 1]) ** 2)) < 0.01
    assert measure_wall_leakage(wake_400, 0) < 0.02
    angles = np.linspace(0, 2 * np.pi, 100)
    clearance = wake_400.clearance(0.7 * np.cos(angles), 0.7 * np.sin(angles))
    np.testing.assert_allclose(clearance, 0.2, atol=1e-3)


def test_stored_period_predicts_continued_simulation():
    run = WakeRun(Case(re=100), Backend(1))
    run.start()
    while not run.classification:
        run.advance()
    flow, simulation = run.build_flow(), run.simulation
    box = simulation.mesh.grids.get_covering_box(1, (-23, -6, -1, 6))
    x, y = np.linspace(-23, -1, len(box.rows))[:, None], np.linspace(-6, 6, len(box.columns))
    for _ in range(4):
        for _ in range(13):
            simulation.advance()
        t = simulation.time
        psi = simulation.mesh.sample_finest(1, box.rows, box.columns, t)[STREAMFUNCTION]
        v = -(8 * (psi[3:-1] - psi[1:-3]) - psi[4:] + psi[:-4]) / (12 / 8)
        predicted = flow.velocity(x[2:-2], y, t - flow.results["start_time"])[1]
        assert np.abs(predicted - v).max() < 0.02


@pytest.mark.parametrize("name", ["wide20", "wide40", "wide100", "spinning", "impulsive"])
@pytest.mark.slow
def test_published_case_passes(name, in_scratch):
    checks = fixed_bodies.CASES[name]().checks
    assert {check["verdict"] for check in checks} == {"pass"}, checks


@pytest.mark.slow
def test_wake_is_insensitive_to_outlet_and_converges_with_grid(in_scratch):
    assert fixed_bodies.validate_outlet(re=100, outlet_x=-32).checks[0]["verdict"] == "pass"
    observed_order = fixed_bodies.measure_grid_convergence((16, 32, 64), re=100).checks[-1]
    assert observed_order["value"] > 1.3


def test_steady_flow_is_stored_without_time_axis(in_scratch):
    flow = wakes.load("RE30")
    assert flow.name == "re30" and flow.steady and flow.field.frames == 0
    assert flow.results["strouhal"] is None and abs(flow.results["lift_mean"]) < 0.01


@pytest.mark.slow
def test_irregular_wake_is_stored_as_record(in_scratch):
    bodies = [Circle(centre=(0, 1.5)), Circle(centre=(0, -1.5), diameter=1.4)]
    flow = wakes.load(generate(Case(re=100, resolution=16, domain=(-12, 6, -6, 6), bodies=bodies)))
    assert flow.period is None and flow.duration == 100 and flow.results["loop_mismatch"] > 0.1
    v = flow.velocity(-5, 1.5, np.linspace(0, 100, 10_001))[1]
    assert np.ptp(v) > 0.5 and np.abs(np.diff(v)).max() < 0.03
    assert measure_wall_leakage(flow, 1.5) < 0.04
    small, large = flow.results["bodies"]
    assert large["drag_mean"] > small["drag_mean"] and large["strouhal"] < small["strouhal"]


def test_diverged_run_writes_no_wake(in_scratch, monkeypatch):
    monkeypatch.setattr(time_step, "COURANT_NUMBER", 3.0)
    with pytest.raises(ComputationError, match="diverged"):
        generate(Case(), "wake.h5")
    assert not (in_scratch / "wake.h5").exists()


GENERATE_WITH_FREQUENT_CHECKPOINTS = """
from solver.case import Case
from solver.common import checkpoints
from wakes.generate import generate
checkpoints.MIN_INTERVAL, checkpoints.MAX_TIME_FRACTION = 0.05, 1
generate(Case(re=100), "resumed.h5")
"""


@pytest.mark.slow
def test_repeatedly_killed_run_matches_uninterrupted_run(in_scratch):
    checkpoint, kill_count = in_scratch / "resumed.h5.checkpoint", 0
    arguments = [sys.executable, "-c", GENERATE_WITH_FREQUENT_CHECKPOINTS]
    while not (in_scratch / "resumed.h5").exists():
        save_times = {checkpoint.stat().st_mtime_ns} if checkpoint.exists() else set()
        with subprocess.Popen(arguments) as process:
            while process.poll() is None and len(save_times) < 6 + 2 * kill_count:
                time.sleep(0.01)
                save_times |= {path.stat().st_mtime_ns for path in in_scratch.glob(checkpoint.name)}
            assert process.poll() in (None, 0)
            kill_count += process.poll() is None
            process.kill()
    resumed, expected = wakes.load("resumed.h5"), wakes.load(generate(Case(re=100)))
    assert kill_count > 1 and resumed.results == expected.results
    np.testing.assert_array_equal(resumed.field.coefficients, expected.field.coefficients)
