"""A freely swimming fish: its shape, conservation laws, invariances, and the swim command."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from solver.bodies import Circle, Fish
from solver.bodies.fish import STATIONS, GaitCommand
from solver.case import Case
from solver.common.checkpoints import Checkpoint
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance
from solver.cruise import MAX_FRAME_COUNT, cruise
from solver.errors import ComputationError, InputError
from solver.mesh.backend import Backend
from solver.simulation import Simulation
from wakes.generate import generate
from workflows.figures.fish import create_cruise_figure
from workflows.swim import format_summary, swim
from workflows.validation.fish import validate_conservation


def make_case(fish, **settings):
    defaults = {"re": 300, "stream": 0, "resolution": 64, "domain": (-4, 4, -3, 3)}
    return Case(**defaults | settings, bodies=[fish])


@pytest.fixture(scope="module")
def short_cruise():
    return cruise(make_case(Fish(frequency=3.2), resolution=48, run_time=1.3), Backend(1))


@pytest.fixture(scope="module")
def baseline_metrics():
    return cruise(make_case(Fish(), run_time=4, resolution=96)).fish[0]


@given(st.floats(0, 1), st.floats(-3, 3), st.sampled_from(["naca0012", "eel"]))
def test_deformation_preserves_length_area_and_centroid(t, bend, profile):
    fish = Fish(profile=profile, length=2)
    midline, tangents = fish.compute_midline(t, GaitCommand(bend))
    offsets = 2j * fish.compute_half_width(STATIONS) * tangents
    points = np.append(midline + offsets, (midline - offsets)[::-1])
    outline = shapely.Polygon(np.column_stack([points.real, points.imag]))
    assert abs(np.diff(midline)).sum() == pytest.approx(2, rel=1e-4)
    assert outline.area == pytest.approx(fish.polygon.area, rel=2e-3)
    assert outline.centroid.distance(shapely.Point(0, 0)) < 0.006


def test_default_gait_matches_kern_and_koumoutsakos():
    y = Fish().compute_midline(0.3, GaitCommand())[0].imag
    expected = 4 / 33 * (STATIONS + 0.03125) * np.sin(2 * np.pi * (STATIONS - 0.3))
    assert np.ptp(y - expected) < 1e-4


def test_momentum_and_angular_momentum_are_conserved():
    checks = validate_conservation().checks
    assert [check["verdict"] for check in checks] == ["pass"] * 2, checks


@pytest.mark.parametrize(
    ("fish", "settings"),
    [
        (Fish(angle=130), {"resolution": 96, "run_time": 4}),
        (Fish(centre=(1, 0)), {"resolution": 96, "run_time": 4, "stream": 0.3}),
        (
            Fish(length=0.5, frequency=4),
            {"resolution": 192, "run_time": 1, "domain": (-2, 2, -1.5, 1.5)},
        ),
    ],
    ids=["rotated", "in-stream", "scaled"],
)
def test_nondimensional_speed_is_invariant(baseline_metrics, fish, settings):
    metrics = cruise(make_case(fish, **settings)).fish[0]
    for name in "lengths_per_beat", "strouhal":
        assert metrics[name] == pytest.approx(baseline_metrics[name], rel=0.03)


def test_negative_bend_turns_right():
    (surface,) = cruise(make_case(Fish(bend=-3), run_time=3)).simulation.surfaces
    assert surface.heading < -1


def test_work_equals_kinetic_energy_plus_dissipation():
    """The kinetic energy is ∫ ψ ω / 2, and the dissipation rate is ∫ ω² / Re."""
    simulation = Simulation(make_case(Fish(), resolution=128), Backend(1))
    level, energy, dissipated = simulation.finest, 0.0, 0.0
    box = simulation.mesh.grids.get_covering_box(level, (-2, -1, 2, 1))
    while (previous_time := simulation.time) < 2:
        simulation.advance()
        w, psi = simulation.mesh.sample_finest(level, box.rows, box.columns, simulation.time) / 128
        energy = np.sum(w * psi) / 2
        dissipated += (simulation.time - previous_time) * np.sum(w**2) / 300
    work = simulation.column("power").mean() / 2 * simulation.time
    assert work == pytest.approx(energy + dissipated, rel=0.04)


def test_rigid_body_stays_on_coarser_level_until_fish_approaches(restore_copy):
    bodies = [Circle(), Fish(centre=(-3.2, 0), frequency=3)]
    case = Case(re=100, stream=0.2, resolution=64, domain=(-8, 4, -4, 4), bodies=bodies)
    original = Simulation(case, Backend(1))
    original.advance_to(1)
    assert original.time == pytest.approx(1, abs=1e-12)
    assert original.surfaces[0].level < original.finest
    restored = restore_copy(original)
    for simulation in original, restored:
        simulation.advance_to(1.5)
    np.testing.assert_array_equal(original.body_history, restored.body_history)

    close_bodies = [Circle(), Fish(centre=(-1.9, 0), frequency=3)]
    result = cruise(case.replace(bodies=close_bodies, run_time=9))
    assert "bodies 1 and 2 collide" in result.ending
    assert result.simulation.surfaces[0].level == result.simulation.finest


@pytest.mark.slow
def test_swim_command_writes_trajectory_and_animation(in_scratch):
    (in_scratch / "fish.toml").write_text(
        "stream = 0\nresolution = 48\ndomain = [-2, 3, -2, 2]\n"
        '[[bodies]]\nshape = "Fish"\nprofile = "EEL"\nfrequency = 3.2'
    )
    result = swim(config=in_scratch / "fish.toml")
    _, t, x, y, _, _ = np.loadtxt(result["track"], delimiter=",", skiprows=1).T
    last_beat = t > t[-1] - 1 / 3.2
    speed = np.hypot(np.ptp(x[last_beat]), np.ptp(y[last_beat])) / np.ptp(t[last_beat])
    assert speed == pytest.approx(result["speed"], rel=0.03)
    assert result["ending"] == "edge" and "edge" in format_summary(result)
    with Image.open(result["film"]) as animation:
        assert animation.n_frames == MAX_FRAME_COUNT
    assert result["figure"].exists()


def test_cruise_figure_shows_final_vorticity_and_speeds(short_cruise):
    flow_axes, speed_axes, *_ = create_cruise_figure(short_cruise).axes
    frame = short_cruise.frames[-1]
    np.testing.assert_array_equal(flow_axes.images[0].get_array(), frame.vorticity.T)
    np.testing.assert_array_equal(speed_axes.lines[0].get_xydata()[1:], short_cruise.beats)


def test_interrupted_cruise_resumes_with_same_result(short_cruise, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "is_due", True)
    case = short_cruise.simulation.case
    provenance = Provenance("swim", case, {BUILT_IN_CODE_KEY: ""})
    checkpoint = Checkpoint(tmp_path / "track.csv", provenance, "wake checkpoint")

    def interrupt_third_beat(t):
        if t > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), checkpoint:
        cruise(case, Backend(1), interrupt_third_beat, checkpoint)
    beat_times = []
    resumed = cruise(case, Backend(1), beat_times.append, checkpoint)
    assert len(beat_times) == 2 and resumed.fish == short_cruise.fish
    np.testing.assert_equal(resumed.frames, short_cruise.frames)
    assert checkpoint.path.exists()
    with pytest.raises(ComputationError), checkpoint:
        raise ComputationError("diverged")
    assert not checkpoint.path.exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Fish(tail=0.2), "wave's slope"),
        (lambda: Fish(heave={"amplitude": 1, "frequency": 1}), "only by the fluid"),
        (lambda: Fish(profile=[[0, 0], [0.5, 0.1]]), "from 0 to 1"),
        (lambda: Fish(profile="trout"), "naca0012"),
        (lambda: make_case(Fish(frequency=3), re=3000), "outside the solver's range"),
        (lambda: Case(re=7000, bodies=[Circle(), Fish(centre=(-4, 0))]), "Re 7000 is outside"),
        (lambda: cruise(Case()), "no fish"),
        (lambda: cruise(make_case(Fish(), run_time=1)), "two beats"),
        (lambda: generate(make_case(Fish())), "use swim"),
    ],
)
def test_invalid_fish_input_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()
