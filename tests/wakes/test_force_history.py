"""The analysis of force histories and the classification of flows, on synthetic signals."""

from types import SimpleNamespace

import numpy as np
import pytest

from wakes.solver_run.convergence import classify_observed_flow
from wakes.solver_run.force_history import ForceHistory

T = np.arange(0, 300, 0.08)


def make_history(*lifts, scale=1.0):
    columns = [column for lift in lifts for column in (1.4 + 0.1 * lift**2, lift)]
    return ForceHistory(list(scale * np.column_stack([T, *columns])), 0, scale)


def make_wave(phase=0.0):
    return np.sin(1.2 * T + phase)


def make_noise(seed, width):
    smooth = np.convolve(np.random.default_rng(seed).normal(size=len(T)), np.hanning(width), "same")
    return smooth / smooth.std()


def test_statistics_of_sinusoid_are_exact():
    history = make_history(0.3 + 0.9 * make_wave())
    expected = {
        "strouhal": 0.6 / np.pi,
        "drag_mean": 1.4 + 0.1 * (0.3**2 + 0.9**2 / 2),
        "lift_mean": 0.3,
        "lift_amplitude": 0.9,
        "lift_rms": 0.9 / 2**0.5,
    }
    of_period, _ = history.compute_periodic_statistics(history.get_period(1))
    of_interval, _ = history.compute_statistics(200, 299)
    for statistics in of_period, of_interval:
        assert statistics == [pytest.approx(expected, rel=2e-3)]


@pytest.mark.parametrize("scale", [0.05, 1, 10])
@pytest.mark.parametrize(
    ("lifts", "has_converged", "has_trend"),
    [
        ([make_wave(), -make_wave()], True, False),
        ([make_wave() + 5e-4 * make_noise(0, 5)], True, False),
        ([make_wave(), make_wave(np.exp(-T / 15))], True, False),
        ([make_wave(), make_wave(T / 3000)], False, True),  # under 0.3 % in a cycle
        ([make_wave(), make_wave(np.exp(-T / 300))], False, True),
        ([make_wave() * np.exp(-T / 500)], False, True),
        ([make_wave() * (1 + 0.5 * np.exp(-T / 200) * np.sin(0.29 * T))], False, True),
        ([make_wave(), 0.8 * make_wave(0.31 * T)], False, False),
        ([make_wave(0.5 * make_noise(1, 100)) * (1 + 0.2 * make_noise(2, 100))], False, False),
    ],
)
def test_periodic_transient_and_irregular_forces_are_distinguished(
    lifts, has_converged, has_trend, scale
):
    history = make_history(*lifts, scale=scale)
    assert (history.has_converged(), history.has_trend) == (has_converged, has_trend)


def test_small_growing_oscillation_is_detected():
    growing, decaying = (
        make_history(1e-4 * np.exp(rate * (T - 300)) * make_wave()) for rate in (0.01, -0.01)
    )
    assert growing.is_constant and growing.may_be_growing
    assert decaying.is_constant and not decaying.may_be_growing


@pytest.mark.parametrize(
    "lift",
    [make_noise(3, 20), np.sin(T / 12) + 0.2 * make_wave(), 1e-6 * make_wave()],
    ids=["broadband", "too-few-cycles", "negligible"],
)
def test_strouhal_number_is_none_without_shedding_peak(lift):
    (statistics,), _ = make_history(lift).compute_statistics(200, 299)
    assert statistics["strouhal"] is None


def test_each_body_has_frequency_of_its_own_lift():
    history = make_history(make_wave(), 0.2 * np.sin(2.4 * T), 0 * T)
    statistics, _ = history.compute_periodic_statistics(history.get_period(1))
    expected = [pytest.approx(f / np.pi, rel=1e-3) for f in (0.6, 1.2)] + [None]
    assert [body["strouhal"] for body in statistics] == expected


@pytest.mark.parametrize(
    ("cycle_change", "expected_regimes"),
    [
        (lambda t: 1.5 + 0.2 * np.sin(t), {"irregular"}),
        (lambda t: 0.1 + 0.02 * np.sin(t), {"irregular"}),
        (lambda t: 0.1 * np.exp(-t / 400) * (1.3 + np.sin(t / 20)), set()),
    ],
    ids=["large", "small", "decaying"],
)
def test_flow_is_irregular_only_if_cycle_change_persists(cycle_change, expected_regimes):
    history = make_history(make_wave())
    recording = SimpleNamespace(times=[0, 100], measure_mismatch=lambda *_: 0.1)
    regimes = set()
    for observed_time in range(130, 800, 20):
        t = np.arange(0.0, observed_time, 2)
        changes = np.column_stack([t, cycle_change(t)])
        if classification := classify_observed_flow(history, recording, changes, observed_time):
            regimes.add(classification.regime)
    assert regimes == expected_regimes
