"""Wakes of bodies other than the paper's, checked by similarity and symmetry."""

import numpy as np
import pytest

from navigation.swimmers.integrator import find_collision_free_fraction
from solver.bodies import Circle, Naca, Outline, Rectangle
from solver.case import Case
from solver.errors import ComputationError, InputError
from solver.mesh.backend import Backend
from wakes.solver_run import driver
from wakes.solver_run.driver import WakeRun
from wakes.solver_run.obstacles import fit_static_obstacles
from workflows.generate_wake import format_summary, generate_wake

SMALL_DOMAIN = (-8, 4, -4, 4)


def create_run(**settings):
    return WakeRun(Case(**{"re": 100, "domain": SMALL_DOMAIN} | settings), Backend(1))


def finish_run(run):
    run.start()
    while not run.classification:
        run.advance()
    return run


def compute_run(**settings):
    return finish_run(create_run(**settings))


@pytest.mark.slow
def test_geometrically_similar_cases_have_similar_wakes():
    x, y = np.linspace(-7, 1, 60)[:, None], np.linspace(0.55, 3, 20)
    scaled_results = []
    for size in 1, 0.05, 10:
        domain = [size * side for side in SMALL_DOMAIN]
        run = compute_run(re=100 / size, domain=domain, bodies=[Circle(diameter=size)])
        flow = run.build_flow()
        t = np.linspace(0, flow.period, 32, endpoint=False)[:, None, None]
        scaled_results.append(
            [
                flow.period / size,
                flow.results["drag_mean"] / size,
                flow.results["strouhal"] * size,
                flow.velocity(size * x, size * y, t)[1].std(),
                *flow.clearance([0.7 * size, 3 * size], 0) / size,
            ]
        )
    np.testing.assert_allclose(scaled_results[1:], [scaled_results[0]] * 2, rtol=0.005)


@pytest.mark.slow
def test_two_wakes_are_stored_only_after_phase_locking():
    bodies = [Circle(centre=(0, 2)), Circle(centre=(0, -2))]
    run = compute_run(resolution=16, domain=(-10, 6, -6, 6), bodies=bodies)
    _, _, upper, _, lower = run.build_flow().tables["forces"][-100:].T
    assert run.classification.regime == "periodic"
    assert min(np.ptp(upper + lower), np.ptp(upper - lower)) < 0.05 * np.ptp(upper)


def test_transient_is_stored_and_reported_if_run_time_is_set(in_scratch):
    result = generate_wake(re=40, resolution=8, run_time=30, record_time=12, threads=1)
    assert (result["regime"], result["duration"]) == ("transient", 12)
    assert result["end_time"] == pytest.approx(30, abs=0.3)
    assert all(text in format_summary(result) for text in ("transient", "mean lift", "6.2%"))


def test_transient_at_time_limit_raises_error(monkeypatch):
    monkeypatch.setattr(driver, "TRANSIENT_TIME_LIMIT", 1.0)
    monkeypatch.setattr(driver, "OBSERVATION_TIME", 1.0)
    with pytest.raises(ComputationError, match=r"still in a transient.*run_time"):
        compute_run(re=40, resolution=8, record_time=10)


def test_status_shows_latest_end_time():
    assert "ends by t = 75" in create_run(run_time=75).status


@pytest.mark.parametrize("width", [0, 0.02])
def test_plate_along_stream_has_blasius_drag_and_no_lift(width):
    results = compute_run(bodies=[Rectangle(width=width)]).build_flow().results
    assert results["regime"] == "steady" and results["strouhal"] is None
    assert abs(results["lift_mean"]) < 1e-3
    # With the triple-deck correction for the trailing edge.
    assert results["drag_mean"] == pytest.approx(2 * (0.1328 + 2.661 * 100**-0.875), rel=0.1)


def test_zero_thickness_plate_across_stream_sheds():
    classification = compute_run(resolution=32, bodies=[Rectangle(length=0)]).classification
    assert classification.regime == "periodic" and 0.15 < 1 / classification.period < 0.22


def test_foil_at_positive_angle_has_positive_lift_without_force_spikes():
    run = compute_run(resolution=40, bodies=[Naca(angle=20)])
    flow, history = run.build_flow(), np.array(run.simulation.force_history)
    assert 0.7 < flow.results["lift_mean"] < 1
    assert np.abs(flow.tables["forces"][:, 1:]).max() < 2
    assert np.abs(history[history[:, 0] > 0.2, 1:]).max() < 3


@pytest.mark.parametrize("size", [0.05, 1, 10])
@pytest.mark.parametrize("angle", [0, 7, 45, 90])
def test_swimmer_cannot_cross_zero_thickness_plate(size, angle):
    plate = Outline(points=[(-size / 2, 0), (size / 2, 0)], angle=angle)
    case = Case(re=100 / size, domain=[size * side for side in SMALL_DOMAIN], bodies=[plate])
    obstacles = fit_static_obstacles(case, np.array([[*plate.centre, 0]]))
    chord = size * np.exp(1j * np.radians(angle))
    for fraction in np.linspace(-0.5, 0.5, 41):
        start, end = (chord * (fraction + side * 0.3j) for side in (1, -1))
        assert 0.4 < find_collision_free_fraction(obstacles, start, end, 0.0, 0.0) < 0.5


def test_record_in_large_domain_keeps_fine_layers_at_bodies():
    flow = compute_run(domain=(-36, 8, -12, 12), run_time=10).build_flow()
    assert flow.duration and flow.field.layers["per_dx"].max() >= 32


def test_record_exceeding_memory_raises_error_with_remedy():
    run = create_run(run_time=10)
    run.recording.max_frame_count = 5
    with pytest.raises(ComputationError, match="shorter `record_time`"):
        finish_run(run)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domain": (-12, 0.7, -4, 4)}, "inlet.*clearance of 2;.*x = 2.5"),
        ({"bodies": [Circle(centre=(-23.3, 0))]}, "outlet.*clearance of 4;"),
        ({"bodies": [Circle(diameter=6)], "re": 20}, "inlet.*clearance of 12;"),
        ({"domain": (-12, 4, -0.65, 0.65)}, "blockage.*widen"),
        ({"bodies": [Circle(centre=(0, 1.2 * n)) for n in range(-6, 7)]}, "blockage.*widen"),
        ({"run_time": 2}, "10 or more"),
    ],
)
def test_confined_or_short_run_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        WakeRun(Case(**{"re": 100} | settings), Backend(1))
