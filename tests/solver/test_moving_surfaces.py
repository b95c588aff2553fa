"""Simulations of moving bodies, against exact solutions, fixed bodies and Newton's laws."""

import numpy as np
import pytest

from solver.bodies import Circle, Ellipse, Naca, Rectangle
from solver.case import Case
from solver.errors import CollisionError
from solver.mesh.backend import Backend
from solver.simulation import Simulation
from workflows.validation import moving_bodies, pressure
from workflows.validation.runs import simulate_until

SMALL_DOMAIN = (-8, 4, -4, 4)
PITCH = {"amplitude": 20, "frequency": 0.4, "phase": 90}
HEAVE = {"amplitude": 0.2, "frequency": 0.4}
FOIL_AND_SPRING = [
    Naca(heave=HEAVE, pitch=PITCH),
    Circle(centre=(-1.6, 0.3), spring={"mass": 2, "frequency": 0.3}),
]


@pytest.mark.parametrize(
    ("validate", "arguments"),
    [
        (moving_bodies.validate_added_mass, [300]),
        (moving_bodies.validate_towing, [(100,)]),
        (moving_bodies.validate_rotary_oscillation, [25]),
        (pressure.validate_vortex, []),
    ],
)
def test_validation_case_passes(validate, arguments):
    checks = validate(*arguments).checks
    assert {check["verdict"] for check in checks} == {"pass"}, checks


def test_pitching_ellipse_has_exact_added_mass_and_inertia():
    """It starts from rest, about a pivot a quarter of its length ahead of the centre."""
    body = Ellipse(length=1, width=0.5, pivot=(0.25, 0), pitch={"acceleration": np.degrees(1)})
    case = Case(re=1000, stream=0, domain=(-6, 6, -6, 6), bodies=[body], run_time=0.3)
    simulation = simulate_until(case, 0.2)
    t, _, lift = np.array(simulation.force_history[4:]).T
    torque = simulation.column("torque")[4:, 0]
    initial_loads = [np.polyfit(np.sqrt(t), load / 2, 1)[1] for load in (lift, torque)]
    mass, inertia = np.pi * 0.5**2, np.pi / 8 * (0.5**2 - 0.25**2) ** 2
    assert initial_loads == pytest.approx([0.25 * mass, -inertia - 0.25**2 * mass], rel=0.03)


@pytest.mark.parametrize("mass", [0.05, 3])
def test_body_on_spring_satisfies_equation_of_motion(mass):
    body = Circle(spring={"mass": mass, "frequency": 0.2, "damping": 0.1})
    simulation = simulate_until(Case(re=100, resolution=32, domain=SMALL_DOMAIN, bodies=[body]), 25)
    t, _, lift = np.array(simulation.force_history).T
    y, omega = simulation.column("y")[:, 0], 0.4 * np.pi
    speed = np.gradient(y, t)
    force = mass * (np.gradient(speed, t) + 0.2 * omega * speed + omega**2 * y)
    window = (t > 10) & (t < 24)
    assert np.ptp(y[window]) > 0.3
    assert np.std((force - lift / 2)[window]) < 0.01 * mass + 0.003
    power = simulation.column("power")[window, 0]
    np.testing.assert_allclose(power, -(lift * speed)[window], atol=0.02)


def test_nearly_touching_bodies_stay_stable_and_symmetric():
    bodies = [
        Rectangle(width=0.05, centre=(0, side * 0.4), heave=HEAVE | {"amplitude": side * 0.3})
        for side in (1, -1)
    ]
    simulation = simulate_until(Case(re=50, stream=0, domain=SMALL_DOMAIN, bodies=bodies), 3)
    _, _, upper_lift, _, lower_lift = np.array(simulation.force_history).T
    assert 3 < upper_lift.max() < 200
    assert np.abs(upper_lift + lower_lift).max() < 0.01 * upper_lift.max()


def test_mesh_follows_towed_body():
    body = Circle(centre=(-12, 0), surge={"rate": 1})
    simulation = simulate_until(Case(re=40, stream=0, bodies=[body], run_time=17), 16)
    (patch,) = simulation.mesh.levels[-1].patches
    left, right, _, _ = simulation.mesh.grids.get_extent(simulation.finest, patch.box)
    assert -8 < left < 3.5 and 4.5 < right < 6


def test_collision_of_free_bodies_stops_simulation():
    free = {"mass": 1, "frequency": 0}
    rotor = Circle(spin=2, spring=free)
    with pytest.raises(CollisionError, match="body 1 leaves the domain"):
        simulate_until(Case(re=40, resolution=16, domain=(-8, 4, -2, 2), bodies=[rotor]), 30)
    rotors = [Circle(centre=(0, y), spin=-y, spring=free) for y in (2, -2)]
    with pytest.raises(CollisionError, match="bodies 1 and 2 collide"):
        simulate_until(Case(re=40, resolution=16, domain=SMALL_DOMAIN, bodies=rotors), 30)


def test_restored_simulation_continues_identically(restore_copy):
    case = Case(re=100, resolution=32, domain=SMALL_DOMAIN, bodies=FOIL_AND_SPRING)
    original = simulate_until(case, 2)
    restored = restore_copy(original)
    for simulation in original, restored:
        while simulation.time < 7:
            simulation.advance()
    np.testing.assert_array_equal(original.force_history, restored.force_history)
    np.testing.assert_array_equal(original.body_history, restored.body_history)


def test_thread_count_does_not_change_result():
    case = Case(re=100, resolution=160, domain=SMALL_DOMAIN, bodies=FOIL_AND_SPRING)
    serial, threaded = (Simulation(case, Backend(threads)) for threads in (1, 2))
    for simulation in serial, threaded, serial, threaded:
        simulation.advance()
    assert len(threaded.mesh.levels[-1].patches[0].slabs) > 1
    np.testing.assert_array_equal(serial.body_history, threaded.body_history)
