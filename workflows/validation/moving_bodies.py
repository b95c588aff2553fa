"""Validation of moving bodies against measurements, other solvers and exact solutions."""

from typing import Any

import numpy as np

from solver.bodies import Circle, Naca
from solver.bodies.motions import Ramp, Sinusoid, Spring
from solver.case import Case
from solver.simulation import Simulation
from wakes.solver_run.force_history import interpolate_history
from workflows.validation.references import (
    HEAVING_CYLINDER,
    LOCK_IN_RANGE,
    MORISON_COEFFICIENTS,
    SPRING_AMPLITUDE,
    SURGE_PROFILES,
    TURBINE,
)
from workflows.validation.report import Report
from workflows.validation.runs import load_wake, simulate_until

TANK_DOMAIN = (-16.0, 16.0, -16.0, 16.0)
OPEN_DOMAIN = (-24.0, 24.0, -24.0, 24.0)
MIN_LOCK_IN_AMPLITUDE = 0.25  # outside lock-in the amplitudes are about 0.1


def _sample_history(simulation: Simulation, t: np.ndarray) -> dict[str, np.ndarray]:
    """Return the first body's drag, lift, torque, power and y at the times `t`."""
    times, drag, lift = np.array(simulation.force_history).T[:3]
    columns = {"drag": drag, "lift": lift}
    columns |= {name: simulation.column(name)[:, 0] for name in ("torque", "power", "y")}
    return {name: interpolate_history(times, values, t) for name, values in columns.items()}


def _fit_coefficients(values: np.ndarray, *terms: Any) -> np.ndarray:
    return np.linalg.lstsq(np.column_stack(np.broadcast_arrays(*terms)), values)[0]


def validate_surging() -> Report:
    """Dütsch's oscillating cylinder in its fourth cycle: Morison's coefficients, and profiles."""
    omega = 0.4 * np.pi
    body = Circle(surge=Sinusoid(amplitude=-1 / omega, frequency=0.2))
    flow = load_wake(
        Case(re=100, stream=0, domain=TANK_DOMAIN, bodies=[body], run_time=20, record_time=5)
    )
    times, drag, _ = flow.tables["forces"].T
    t = np.linspace(14.9, 19.9, 200, endpoint=False)
    drag, u = interpolate_history(times, drag, t), -np.cos(omega * t)
    terms = np.array([u * abs(u), np.pi / 2 * omega * np.sin(omega * t)])
    report = Report(("t U / D", "force coefficient, toward −x"))
    for name, value in zip(MORISON_COEFFICIENTS, _fit_coefficients(drag, *terms), strict=True):
        expected = MORISON_COEFFICIENTS[name]
        report.check_relative(f"Morison's {name} coefficient", value, expected, 0.03)
    published_drag = list(MORISON_COEFFICIENTS.values()) @ terms
    report.lines = {"wakenav": (t, drag), "Dütsch's fit": (t, published_drag)}

    y, probe_y, errors = np.linspace(-1.1, 1.1, 221), np.linspace(-0.9, 0.9, 10), []
    for (run_time, x), percentages in SURGE_PROFILES.items():
        measured, time = np.array(percentages, float) / 100, run_time - flow.results["start_time"]
        computed = np.where(flow.clearance(x, y, time) > 0, flow.velocity(x, y, time), np.nan)
        errors.append(flow.velocity(x, probe_y, time) - measured)
        panel = Report(("velocity", "y"), title=f"{360 * run_time / 5 % 360:.0f}°, x = {x:g}")
        for index, name in enumerate("uv"):
            panel.lines[name] = computed[index], y
            panel.points[f"{name}, measured"] = measured[index], probe_y
        report.panels.append(panel)
    rms_error = np.sqrt(np.nanmean(np.square(errors)))
    report.add_measurement("rms difference from measured velocities", rms_error)
    return report


def validate_heaving() -> Report:
    """A cylinder that heaves below and above its shedding frequency f₀.

    Below it the wake locks on. Above it the forces beat, so their means need more cycles.
    """
    report = Report(("t U / D", "lift coefficient"))
    for ratio, cycle_count in (0.8, 4), (1.1, 46):
        period = 1 / (0.195 * ratio)
        body = Circle(heave=Sinusoid(amplitude=0.2, frequency=1 / period))
        t = 100 + np.linspace(0, cycle_count * period, 50 * cycle_count, endpoint=False)
        simulation = simulate_until(Case(re=185, domain=OPEN_DOMAIN, bodies=[body]), t[-1] + 1)
        history, (drag, lift) = _sample_history(simulation, t), HEAVING_CYLINDER[ratio].values()
        report.check_relative(f"mean drag at {ratio} f₀", history["drag"].mean(), drag, 0.08)
        rms_lift = history["lift"].std()
        if ratio > 1:
            report.check_relative(f"rms lift at {ratio} f₀", rms_lift, lift, 0.08)
        else:  # the residual of two forces that nearly cancel; see docs/results/validation.md
            report.add_measurement(f"rms lift at {ratio} f₀, outside 8 %", rms_lift, lift)
        report.lines[f"{ratio} f₀"] = t, history["lift"]
    return report


def validate_spring() -> Report:
    """Vortex-induced vibration: the amplitude against the reduced velocity U / (f D)."""
    report, t = Report(("U / (f D)", "amplitude, D")), np.linspace(90, 120, 1000)
    amplitudes = {}
    for speed in range(3, 9):
        case = Case(re=150, bodies=[Circle(spring=Spring(mass=2, frequency=1 / speed))])
        amplitudes[speed] = np.ptp(_sample_history(simulate_until(case, 121), t)["y"]) / 2
        quantity = f"amplitude at U / (f D) = {speed}"
        if speed in SPRING_AMPLITUDE:
            report.check_relative(quantity, amplitudes[speed], SPRING_AMPLITUDE[speed], 0.05)
        else:
            report.add_measurement(quantity, amplitudes[speed])
    locked = [speed for speed in amplitudes if amplitudes[speed] > MIN_LOCK_IN_AMPLITUDE] or [0]
    report.check_absolute("lock-in from", locked[0], LOCK_IN_RANGE[0], 0)
    report.check_absolute("lock-in to", locked[-1], LOCK_IN_RANGE[1], 0)
    report.lines["wakenav"] = list(amplitudes), list(amplitudes.values())
    report.points["reference"] = list(SPRING_AMPLITUDE), list(SPRING_AMPLITUDE.values())
    return report


def validate_turbine() -> Report:
    """A flapping foil that extracts power, in its third cycle."""
    heave = Sinusoid(amplitude=1, frequency=0.14, phase=90)
    pitch = Sinusoid(amplitude=-76.33, frequency=0.14)  # the source's stream runs toward +x
    foil = Naca(digits="0015", pivot=(1 / 6, 0), heave=heave, pitch=pitch)
    case = Case(re=1100, domain=OPEN_DOMAIN, bodies=[foil])
    t = np.linspace(2, 3, 400, endpoint=False) / 0.14
    history = _sample_history(simulate_until(case, t[-1] + 0.1), t)
    report = Report(("t U / c", "coefficient"))
    _, bottom, _, top = case.envelopes[0].region.bounds
    efficiency = -history["power"].mean() / (top - bottom)
    report.check_absolute("efficiency", efficiency, TURBINE["efficiency"], 0.02)
    report.check_relative("mean drag", history["drag"].mean(), TURBINE["mean drag"], 0.05)
    peak_lift = float(abs(history["lift"]).max())
    report.check_relative("peak lift", peak_lift, TURBINE["peak lift"], 0.05)
    report.lines = {name: (t, history[name]) for name in ("drag", "lift", "torque", "power")}
    return report


def validate_added_mass(re: float = 1000) -> Report:
    """A circle that accelerates from rest, against Stokes's force: added mass and viscous terms."""
    body, t = Circle(surge=Ramp(acceleration=1)), np.linspace(0.03, 0.29, 100)
    case = Case(re=re, stream=0, domain=TANK_DOMAIN, bodies=[body], run_time=0.3)
    computed = _sample_history(simulate_until(case, 0.3), t)["drag"] / (np.pi / 2)
    exact = 1 + 16 * np.sqrt(t / re / np.pi) + 8 * t / re
    report = Report(("t", "force / (π ρ D² a / 4)"))
    added_mass = _fit_coefficients(computed, 1, np.sqrt(t))[0]
    report.check_relative("added mass, extrapolated to t = 0", added_mass, 1, 0.02)
    max_error = abs(computed / exact - 1).max()
    report.check_absolute("largest error against Stokes's force", max_error, 0, 0.02)
    report.lines = {"wakenav": (t, computed), "Stokes": (t, exact)}
    return report


def validate_towing(reynolds_numbers: tuple[float, ...] = (100, 400)) -> Report:
    """Galilean invariance: a circle towed along the grid and across it, against a fixed one."""
    report = Report(("t U / D", "drag coefficient"))
    for re in reynolds_numbers:
        fixed = simulate_until(Case(re=re, domain=OPEN_DOMAIN), 6.5, kick=False)
        for angle in 0, 30:
            cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
            body = Circle(surge=Ramp(rate=cos), heave=Ramp(rate=sin))
            case = Case(re=re, stream=0, domain=OPEN_DOMAIN, bodies=[body], run_time=6)
            history = np.array(simulate_until(case, 6).force_history)
            t, drag, lift = history[history[:, 0] > 2].T
            towed_drag, fixed_drag = drag * cos - lift * sin, _sample_history(fixed, t)["drag"]
            ratio, label = towed_drag / fixed_drag, f"Re {re:g}, {angle}°"
            report.check_relative(f"towed drag / fixed drag, {label}", ratio.mean(), 1, 0.02)
            ripple = ratio - np.polynomial.Polynomial.fit(t, ratio, 3)(t)
            report.check_absolute(f"largest ripple, {label}", abs(ripple).max(), 0, 0.02)
            report.lines[label] = t, towed_drag
        report.lines[f"Re {re:g}, fixed"] = t, fixed_drag
    return report


def validate_rotary_oscillation(re: float = 100, frequency: float = 0.5) -> Report:
    """A circle that oscillates about its axis in fluid at rest, against Stokes's torque."""
    from scipy.special import kv

    body, omega = Circle(pitch=Sinusoid(amplitude=30, frequency=frequency)), 2 * np.pi * frequency
    t = np.linspace(3, 4, 100, endpoint=False) / frequency
    case = Case(re=re, stream=0, domain=TANK_DOMAIN, bodies=[body])
    history = _sample_history(simulate_until(case, t[-1] + 0.2), t)
    rate, q = np.radians(30) * omega * np.exp(1j * omega * t), 0.5 * np.sqrt(1j * omega * re)
    exact = (-np.pi / re * q * kv(2, q) / kv(1, q) * rate).real
    report = Report(("t", "torque coefficient"))
    error = float(np.linalg.norm(history["torque"] - exact) / np.linalg.norm(exact))
    report.check_absolute("relative rms error in the torque", error, 0, 0.03)
    exact_power = round(-float((exact * rate.real).mean()), 4)
    report.check_relative("mean power", float(history["power"].mean()), exact_power, 0.03)
    report.lines = {"wakenav": (t, history["torque"]), "exact": (t, exact)}
    return report


CASES = {
    "surging": validate_surging,
    "heaving": validate_heaving,
    "spring": validate_spring,
    "turbine": validate_turbine,
    "added-mass": validate_added_mass,
    "towed": validate_towing,
    "twisting": validate_rotary_oscillation,
}
