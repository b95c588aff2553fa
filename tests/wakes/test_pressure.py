"""Which flows have a pressure, and that it satisfies their momentum equation."""

import numpy as np
import pytest

import wakes
from solver.errors import InputError
from workflows.validation.pressure import validate_integrated_force, validate_surface_pressure

POINTS = np.random.default_rng(0).uniform((-20, 1.2, 0), (20, 4, 9), (200, 3)).T


@pytest.mark.parametrize("name", ["street", "reversed-street,stream=2", "taylor-green", "uniform"])
def test_analytic_flow_satisfies_euler_equation(name, tmp_path):
    x, y, t = POINTS
    original = wakes.load(name)
    for flow in original, wakes.load(original.save(tmp_path / "flow.h5").name):
        (u, v), d_dx, d_dy, d_dt = flow.derivatives(x, y, t)
        gradient = [
            (flow.pressure(x + dx, y + dy, t) - flow.pressure(x - dx, y - dy, t)) / 2e-3
            for dx, dy in ((1e-3, 0), (0, 1e-3))
        ]
        np.testing.assert_allclose(gradient, -(d_dt + u * d_dx + v * d_dy), atol=2e-3)


def test_street_pressure_vanishes_far_from_vortices():
    assert wakes.load("street").pressure(0, 50) == pytest.approx(0)


def test_user_formula_may_return_pressure():
    @wakes.formula((-1, 1), (-1, 1), period=2)
    def oscillating_stream(x, y, t):
        return np.sin(np.pi * t), 0, -np.pi * x * np.cos(np.pi * t)

    x, y, t = POINTS / [[20], [4], [1]]
    expected = oscillating_stream(x, y, t)[2]
    assert wakes.load("oscillating-stream").pressure(x, y, t) == pytest.approx(expected, abs=1e-3)


def test_missing_pressure_error_gives_reason():
    zeros = np.zeros((9, 9))
    for flow, reason in (
        (wakes.load("double-gyre"), "its formula returns only"),
        (wakes.from_arrays(range(9), range(9), zeros, zeros), "velocities alone"),
        (wakes.perturbed("street", 0.1, 1, bounds=(-4, 0, -2, 2)), "random eddies"),
        (wakes.perturbed("uniform", 0.1, 1, bounds=(-4, 0, -2, 2)), "random eddies"),
    ):
        with pytest.raises(InputError, match=reason):
            flow.pressure(0, 0)


@pytest.mark.slow
def test_stored_pressure_matches_published_values_and_total_force(in_scratch):
    checks = validate_surface_pressure().checks + validate_integrated_force((100,)).checks
    assert [check["verdict"] for check in checks] == ["pass"] * 3, checks
