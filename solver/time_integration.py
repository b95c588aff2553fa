"""Variable-step backward differences (BDF3) on a ring buffer of three time slots.

With y[k] stored at `times[k]`, the formula for dy/dt = f at the new time t is

    y(t) = Σ history_weights[k] · y[k] + effective_step · f(t).

Slots whose time is NaN are ignored, so a run starts at first order and reaches third order in its
third step. The vorticity and the state of moving bodies use the same formula.
"""

import math

import numpy as np

from solver.common.jit import inner_kernel


@inner_kernel
def compute_lagrange_weights(times: np.ndarray, t: float) -> tuple[float, float, float]:
    """Return the weights of the slots in the polynomial through them, evaluated at `t`."""
    a, b, c = times[0], times[1], times[2]
    return (
        _evaluate_lagrange_basis(t, a, b, c),
        _evaluate_lagrange_basis(t, b, c, a),
        _evaluate_lagrange_basis(t, c, a, b),
    )


@inner_kernel
def _evaluate_lagrange_basis(t: float, node: float, second: float, third: float) -> float:
    weight = 0.0 if math.isnan(node) else 1.0
    for other in second, third:
        if not math.isnan(node - other):
            weight *= (t - other) / (node - other)
    return weight


@inner_kernel
def compute_effective_step(times: np.ndarray, t: float) -> float:
    """Return the coefficient of f(t) in the formula: 6/11 of the step, if the steps are equal."""
    return 1 / (
        _invert_interval(t, times[0])
        + _invert_interval(t, times[1])
        + _invert_interval(t, times[2])
    )


@inner_kernel
def compute_history_weights(times: np.ndarray, t: float) -> tuple[float, float, float]:
    """Return the coefficients of the three stored values in the formula."""
    step, (a, b, c) = compute_effective_step(times, t), compute_lagrange_weights(times, t)
    return (
        step * a * _invert_interval(t, times[0]),
        step * b * _invert_interval(t, times[1]),
        step * c * _invert_interval(t, times[2]),
    )


@inner_kernel
def _invert_interval(t: float, slot_time: float) -> float:
    return 0.0 if math.isnan(slot_time) else 1 / (t - slot_time)
