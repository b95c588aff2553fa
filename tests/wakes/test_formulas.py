"""Flows that are registered as formulas."""

import numpy as np
import pytest

import wakes
from solver.errors import InputError


def swaying_gyre(x, y, t):
    displaced_x = x + 0.1 * np.sin(np.pi * t) * x * (2 - x)
    return -np.sin(np.pi * displaced_x) * np.cos(np.pi * y), np.cos(np.pi * displaced_x) * np.sin(
        np.pi * y
    )


def test_registered_formula_loads_by_name_and_is_accurate():
    wakes.formula((0, 2), (0, 1), period=2)(swaying_gyre)
    points = np.random.default_rng(0).uniform((0, 0, -5), (2, 1, 5), (2000, 3)).T
    flow = wakes.load("Swaying_Gyre")
    assert (flow.name, flow.period, flow.bounds) == ("swaying-gyre", 2, (0, 2, 0, 1))
    errors = np.abs(flow.velocity(*points) - swaying_gyre(*points))
    assert errors.max() < 2e-4 and np.median(errors) < 2e-6


@pytest.mark.parametrize(
    ("velocity", "options", "message"),
    [
        (lambda x, y, t: (np.where(x > 1, np.inf, 0), 0), {}, "NaN or infinite"),
        (lambda x, y, t: (np.sin(t), 0), {"period": 2}, "period"),
    ],
)
def test_singular_or_aperiodic_formula_is_rejected(velocity, options, message, monkeypatch):
    monkeypatch.setattr("wakes.analytic.formulas.MAX_NODES", 100_000)
    wakes.formula((0, 2), (0, 1), **options)(velocity)
    with pytest.raises(InputError, match=message):
        wakes.load("<lambda>")
