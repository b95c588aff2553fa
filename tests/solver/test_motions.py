"""The specification of prescribed motions, and their validation before a run."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.bodies import Circle, Naca, Rectangle, motion
from solver.case import Case
from solver.errors import InputError
from wakes.generate import WakeProvenance

T = np.linspace(0, 9, 40)


def make_sinusoid(amplitude=0.3, frequency=0.25, phase=0):
    return {"amplitude": amplitude, "frequency": frequency, "phase": phase}


def test_sinusoid_function_and_table_give_same_kinematics(tmp_path):
    @motion
    def cosine_pitch(t):
        return 20 * math.cos(math.pi * t / 2)

    rows = "\n".join(f"{7 + t:.3f};0;{cosine_pitch(t):.6f}" for t in np.linspace(0, 4, 81))
    (tmp_path / "rig.csv").write_text("From the rig\nT;Heave;Pitch\n" + rows.replace(".", ","))
    (tmp_path / "case.toml").write_text('[[bodies]]\npitch = { table = "rig.csv", period = 4 }')
    pitches = make_sinusoid(20, 0.25, 90), cosine_pitch, {"function": "cosine_pitch"}
    bodies = [Circle(pitch=pitch) for pitch in pitches]
    exact = np.radians([20 * np.cos(np.pi * T / 2), -10 * np.pi * np.sin(np.pi * T / 2)])
    for body in *bodies, *Case.from_toml(tmp_path / "case.toml").bodies:
        np.testing.assert_allclose(body.compute_kinematics(T)[:, 2], exact, atol=1e-4)


@given(*[st.floats(-3, 3)] * 4, st.floats(-180, 180), st.floats(-90, 90))
def test_pitch_equals_static_rotation_about_pivot(x, y, a, b, angle, pitch):
    body = Rectangle(centre=(x, y), angle=angle, pivot=(a, b), pitch=make_sinusoid(pitch, 1, 90))
    at_rest, pitched = np.exp(1j * np.radians([angle, angle + pitch]))
    centre = complex(x, y) + complex(a, b) * (at_rest - pitched)
    expected = Rectangle(centre=(centre.real, centre.imag), angle=angle + pitch).polygon
    pose = body.compute_kinematics(np.zeros(1))[0, :, 0]
    assert body.get_polygon(pose).equals_exact(expected, 1e-9)


def test_naca_sections_have_published_area_and_ordinates():
    assert Naca(digits=12).polygon.area == pytest.approx(0.0817, abs=2e-4)
    x, y = Naca(digits="NACA 2412", chord=2).corners().T / 2
    # Abbott and von Doenhoff's table, at 30 % of the chord.
    for side, expected in (slice(0, 100), 0.0788), (slice(None, 100, -1), -0.0412):
        assert np.interp(0.2, x[side], y[side]) == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize(
    ("frequencies", "period"),
    [((0.2, 0.4), 5), ((0.2, 0.3), 10), ((0.14, 0.14), 1 / 0.14), ((0.2, 0.23), None)],
)
def test_case_period_is_common_period_of_motions(frequencies, period):
    heave, surge = (make_sinusoid(0.1, frequency) for frequency in frequencies)
    assert Case(bodies=[Circle(heave=heave, surge=surge)]).period == pytest.approx(period)


@pytest.mark.parametrize("frequency", [0.2, 2, 8])
def test_default_resolution_resolves_stokes_layer(frequency):
    case = Case(re=100, stream=0, bodies=[Circle(heave=make_sinusoid(0.01, frequency))])
    layer_cells = case.cells_per_unit / math.sqrt(math.pi * frequency * 100)
    assert 3.95 < layer_cells < 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stream": 0}, "nothing moves"),
        ({"bodies": [{"heave": make_sinusoid(7.6, 0.1)}]},
         r"body 1 leaves the domain.* at t = 2\.[12]"),
        ({"bodies": [{"heave": make_sinusoid(1)}, {"centre": (0, 1.9)}]},
         r"bodies 1 and 2 collide.* 0\.6"),
        ({"bodies": [{"surge": {"rate": 1}}]}, "set `run_time`"),
        ({"bodies": [{"surge": {"rate": 1}}], "run_time": 9}, "leaves the domain"),
        ({"bodies": [{"heave": [[0, 0], [3, 1]]}], "run_time": 4}, "ends at t = 3"),
        ({"bodies": [{"heave": [[0, 0], [3, 1], [2, 0]]}]}, "sort the rows"),
        ({"bodies": [{"heave": {"table": [[t, t] for t in T], "period": 9}}]}, "not periodic"),
        ({"bodies": [{"heave": {"function": math.sin, "period": 5}}]}, "does not repeat after"),
        ({"bodies": [{"heave": lambda t: math.nan}], "run_time": 1}, "not a finite number"),
        ({"bodies": [{"heave": make_sinusoid(2, 5)}]}, "over the limit of 10"),
        ({"bodies": [{"heave": make_sinusoid(), "spring": {"mass": 1, "frequency": 1}}]},
         "either spring or heave"),
        ({"bodies": [{"heave": {"amplitude": 1}}]}, "frequency"),
        ({"bodies": [{"heave": 0.3}]}, "amplitude"),
        ({"bodies": [{"shape": "naca", "digits": "23012"}]}, "four digits"),
    ],
)  # fmt: skip
def test_invalid_motion_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Case(**settings)


def test_swept_regions_may_overlap_if_bodies_do_not_collide():
    bodies = [Circle(centre=(0, y), heave=make_sinusoid(1)) for y in (0, 1.2)]
    assert Case(bodies=bodies).period == 4


def test_provenance_depends_on_values_of_motion_function():
    cases = [Case(bodies=[Circle(heave=lambda t, a=a: a * t)], run_time=2) for a in (0.1, 0.1, 0.2)]
    first, same, other = (WakeProvenance.from_case(case).short_hash for case in cases)
    assert first == same != other
