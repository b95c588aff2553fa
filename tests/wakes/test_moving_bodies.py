"""Flows whose obstacles move: computed, imported and exported."""

import meshio
import numpy as np
import pytest
import shapely
from PIL import Image, ImageSequence

import wakes
from solver.bodies import Circle, Naca
from solver.case import Case
from solver.common import checkpoints
from wakes.generate import generate
from wakes.paraview import export_series
from wakes.solver_run.driver import WakeRun
from wakes.transforms.margins import inflate_obstacles
from wakes.transforms.swept_obstacles import intersect_moving_obstacles, sweep_moving_obstacles
from workflows.generate_wake import format_summary, generate_wake
from workflows.plot import plot

SMALL_DOMAIN = (-8, 4, -4, 4)
X, Y, T = np.linspace(-4, 4, 81), np.linspace(-2, 2, 41), np.linspace(0, 4, 41)


def compute_circle_distance(x, y, t):
    """Return the signed distance to a circle that heaves with the period 4."""
    return np.hypot(x, y - 0.8 * np.sin(np.pi * t / 2)) - 0.6


@pytest.fixture(scope="module")
def heaving_wake(tmp_path_factory):
    body = Circle(heave={"amplitude": 0.4, "frequency": 0.2, "phase": 30})
    case = Case(re=100, domain=SMALL_DOMAIN, bodies=[body])
    return wakes.load(generate(case, tmp_path_factory.mktemp("wakes") / "heaving.h5"))


def test_wake_has_period_and_phase_of_motion(heaving_wake):
    assert heaving_wake.period == pytest.approx(5, abs=1e-9)
    t, normals = np.linspace(0, 12, 37)[:, None], np.exp(1j * np.linspace(0, 6, 25))
    phase = 0.4 * np.pi * t + np.pi / 6
    for gap in 0, 0.3:
        z = 0.4j * np.sin(phase) + (0.5 + gap) * normals
        assert np.abs(heaving_wake.clearance(z.real, z.imag, t) - gap).max() < 0.003
    z = 0.4j * np.sin(phase) + 0.5 * normals
    u, v = heaving_wake.velocity(z.real, z.imag, t)
    slip = np.hypot(u, v - 0.16 * np.pi * np.cos(phase))
    assert slip.mean() < 0.08  # the delta kernel blurs the wall


def test_pressure_around_moving_body_satisfies_momentum_equation(heaving_wake):
    points = np.random.default_rng(0).uniform((-7, -3, 0), (2, 3, 5), (3000, 3)).T
    x, y, t = points[:, heaving_wake.clearance(*points) > 0.25]
    (u, v), d_dx, d_dy, d_dt = heaving_wake.derivatives(x, y, t)

    def compute_gradient(field):
        steps = (0.01, 0), (0, 0.01)
        differences = [field(x + dx, y + dy, t) - field(x - dx, y - dy, t) for dx, dy in steps]
        return np.array(differences) / 0.02

    dw_dx, dw_dy = compute_gradient(heaving_wake.vorticity)
    expected = -(d_dt + u * d_dx + v * d_dy) - np.array([dw_dy, -dw_dx]) / 100
    error = compute_gradient(heaving_wake.pressure) - expected
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(expected)


def test_export_and_import_preserve_moving_body(heaving_wake, tmp_path):
    *_, series_path = export_series(heaving_wake, tmp_path / "series")
    with meshio.xdmf.TimeSeriesReader(series_path) as reader:
        (x, y, _), (t, data, _) = reader.read_points_cells()[0].T, reader.read_data(9)
    np.testing.assert_allclose(data["pressure"], heaving_wake.pressure(x, y, t), atol=1e-5)
    assert (data["body"] == (heaving_wake.clearance(x, y, t) < 0)).all()
    imported = wakes.from_files(series_path)
    points = np.random.default_rng(0).uniform((-0.7, -1, 0), (0.7, 1, 9), (500, 3)).T
    expected = heaving_wake.clearance(*points)
    assert np.abs(imported.clearance(*points) - expected)[np.abs(expected) < 0.2].max() < 0.01


@pytest.mark.slow
def test_animation_shows_body_moving(heaving_wake, tmp_path):
    *_, path = plot(heaving_wake.name, animate=True, pressure=True, out=tmp_path)["paths"]
    body_rows = []
    with Image.open(path) as animation:
        for frame in ImageSequence.Iterator(animation):
            is_body = (np.abs(np.asarray(frame.convert("RGB"), np.int16) - 64) < 8).all(axis=2)
            body_rows.append(np.nonzero(is_body)[0].mean())
    assert np.ptp(body_rows) > 10 and "pressure" in path.name


def test_tabulated_motion_is_recorded_in_full_with_entire_foil(in_scratch):
    rows = "\n".join(f"{t},{t * t / 4},{40 * t}" for t in np.linspace(0, 1.5, 7))
    (in_scratch / "motion.csv").write_text(f"t,surge,pitch\n{rows}")
    (in_scratch / "case.toml").write_text(
        "re = 100\nstream = 0\ndomain = [-4, 4, -4, 4]\n"
        '[[bodies]]\nshape = "naca"\nsurge = "motion.csv"\npitch = "motion.csv"'
    )
    result = generate_wake(config=in_scratch / "case.toml")
    flow, summary = wakes.load(result["wake"]), format_summary(result)
    assert (flow.duration, result["start_time"]) == (1.5, 0) and result["power_mean"] > 0
    assert "does not repeat" in summary and "mean torque" in summary
    for t in np.linspace(0, 1.5, 50):
        outline = Naca(centre=(t * t / 4, 0), angle=40 * t).polygon
        assert flow.clearance(*shapely.get_coordinates(outline).T, t).max() < 0.005
        assert flow.clearance(*shapely.get_coordinates(outline.buffer(0.05)).T, t).min() > 0


@pytest.fixture(scope="module")
def spring_wake(tmp_path_factory):
    body = Circle(spring={"mass": 2, "frequency": 0.2})
    case = Case(re=100, resolution=16, domain=SMALL_DOMAIN, bodies=[body])
    return wakes.load(generate(case, tmp_path_factory.mktemp("wakes") / "spring.h5"))


def test_reported_amplitude_matches_obstacle_motion(spring_wake):
    y, t = np.linspace(0, 1.5, 600)[:, None], np.linspace(0, spring_wake.period, 200)
    top = y[(spring_wake.clearance(0, y, t) < 0).any(axis=1)].max()
    assert top - 0.5 == pytest.approx(spring_wake.results["amplitude"], abs=0.01) and top > 0.9


def test_spring_wake_resumes_bit_identically(spring_wake, in_scratch, monkeypatch):
    case, advance = Case(**spring_wake.settings), WakeRun.advance
    monkeypatch.setattr(checkpoints, "MIN_INTERVAL", 0.05)

    def advance_or_interrupt(run):
        if run.simulation.time > spring_wake.results["end_time"] - 4:
            raise KeyboardInterrupt
        advance(run)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(WakeRun, "advance", advance_or_interrupt)
        generate(case, "resumed.h5")
    assert (in_scratch / "resumed.h5.checkpoint").exists()
    monkeypatch.delattr(WakeRun, "start")  # it must resume, not start again
    resumed = wakes.load(generate(case, "resumed.h5"))
    for name in "field", "pressure_field", "obstacles":
        actual, expected = (getattr(flow, name).coefficients for flow in (resumed, spring_wake))
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("period", [None, 4.0])
def test_time_dependent_mask_becomes_moving_obstacle(period):
    mask = compute_circle_distance(X, Y[:, None], T[:, None, None]) < 0
    u = np.where(mask, np.nan, 1 + 0.1 * X + 0 * T[:, None, None])
    flow = wakes.from_arrays(X, Y, u, 0 * u, T, period=period, mask=mask)
    x, y, t = np.random.default_rng(0).uniform((-1.5, -2, 0), (1.5, 2, 4), (2000, 3)).T
    exact, clearance = compute_circle_distance(x, y, t), flow.clearance(x, y, t)
    assert np.abs(clearance - exact)[exact < 0.8].max() < 0.1  # one cell
    assert np.abs(flow.velocity(x, y, t)[0] - 1 - 0.1 * x)[exact > 0].max() < 0.02
    inflated_clearance = inflate_obstacles(flow, 0.3).clearance(x, y, t)
    assert np.abs(inflated_clearance - exact + 0.3)[exact < 0.8].max() < 0.1
    union, intersection = sweep_moving_obstacles(flow), intersect_moving_obstacles(flow)
    assert (union.clearance(x, y) <= clearance + 1e-6).all()
    assert (clearance <= intersection.clearance(x, y) + 1e-6).all()
    assert union.clearance(0, 1.3) < 0 < intersection.clearance(0, 0)


def test_moving_piv_mask_becomes_moving_obstacle(tmp_path):
    x, y = np.meshgrid(X, Y)
    for index, t in enumerate(T[:12]):
        mask = compute_circle_distance(x, y, t) < 0
        table = np.stack([x, y, 1 + 0.1 * y, 0 * x, 0 * x, mask], axis=-1).reshape(-1, 6)
        np.savetxt(tmp_path / f"field{index:03}.txt", table, "%.4f", header="x y u v flags mask")
    flow = wakes.from_files(sorted(tmp_path.glob("*.txt")), dt=0.1)
    assert flow.clearance(0, 1.2, 1.0) < 0 < flow.clearance(0, 1.2, 0.0)
    assert flow.clearance(0, -0.3, 0.0) < 0 < flow.clearance(0, -0.3, 1.0)
