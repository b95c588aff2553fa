"""Validation of the wakes of fixed bodies."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import wakes
from solver.bodies import Circle, Naca, Rectangle
from solver.case import Case
from workflows.validation.references import (
    AXIS_AT_RE_400,
    CYLINDER_PAIR,
    FOIL,
    IMPULSIVE_START,
    PAPER_CYLINDER,
)
from workflows.validation.report import Report
from workflows.validation.runs import load_wake, simulate_until

WIDE_DOMAIN = (-24.0, 40.0, -48.0, 48.0)
LOW_RE_DOMAIN = (-96.0, 96.0, -96.0, 96.0)  # viscous flows are affected by far more distant walls
# Relative, by quantity; any other is a lift.
TOLERANCES = {"strouhal": 0.015, "drag_mean": 0.03, "bubble_length": 0.03, "separation_angle": 0.03}
LIFT_TOLERANCE = 0.05
VELOCITY_TOLERANCE = 0.03  # absolute, in U


def compute_velocity_statistics(flow: wakes.Flow, x: Any, y: Any) -> np.ndarray:
    """Return mean u, mean v, rms u and rms v over the stored time, stacked on the first axis."""
    duration = flow.period or flow.duration or 0.0
    times = np.linspace(0, duration, max(1, round(8 * duration)), endpoint=False)
    total = square_total = np.zeros(1)
    for t in times:
        velocity = flow.velocity(x, y, t)
        total, square_total = total + velocity, square_total + velocity**2
    mean = total / len(times)
    return np.concatenate([mean, np.sqrt(np.maximum(square_total / len(times) - mean**2, 0))])


def measure_bubble_length(flow: wakes.Flow) -> float:
    """Return the length of the recirculation region behind the unit circle."""
    distances = np.linspace(0.2, 4, 2000)
    return float(distances[np.argmax(flow.velocity(-0.5 - distances, 0)[0] < 0)])


def measure_wall_shear(flow: wakes.Flow, angles: np.ndarray, t: float = 0.0) -> np.ndarray:
    """Return ∂u_θ/∂r on the unit circle, at `angles` in radians from the front.

    It is extrapolated from 2 to 5 cells above the wall, outside the delta kernel's support.
    """
    heights = np.linspace(2, 5, 7)[:, None] / flow.settings["resolution"]
    u, v = flow.velocity((0.5 + heights) * np.cos(angles), (0.5 + heights) * np.sin(angles), t)
    tangential = v * np.cos(angles) - u * np.sin(angles)
    return np.polynomial.polynomial.polyfit(heights[:, 0], tangential / heights, 2)[0]


def measure_separation_angle(flow: wakes.Flow) -> float:
    """Return the angle from the rear, in degrees, at which the wall shear changes sign."""
    angles = np.linspace(15, 90, 751)
    return float(angles[np.argmax(measure_wall_shear(flow, np.radians(180 - angles)) > 0)])


def validate_forces(case: Case, reference: dict[str, float]) -> Report:
    """Compare the wake of one body with `reference`, which has values by the name of a result."""
    flow, report = load_wake(case), Report(("t U / D", "force coefficient"))
    measures = {
        "bubble_length": measure_bubble_length,
        "separation_angle": measure_separation_angle,
    }
    for quantity, expected in reference.items():
        value = measures[quantity](flow) if quantity in measures else flow.results[quantity]
        report.check_relative(quantity, value, expected, TOLERANCES.get(quantity, LIFT_TOLERANCE))
    t, drag, lift = flow.tables["forces"].T
    report.lines = {"drag": (t, drag), "lift": (t, lift)}
    return report


def validate_pair() -> Report:
    """Two circles side by side, whose wakes must lock as mirror images to match the reference."""
    bodies = [Circle(centre=(0, 2.5)), Circle(centre=(0, -2.5))]
    flow = load_wake(Case(re=100, domain=(-30, 10, -5, 5), bodies=bodies))
    report = Report(("t U / D", "lift coefficient"))
    for number, body in enumerate(flow.results["bodies"], 1):
        for quantity, expected in CYLINDER_PAIR.items():
            rtol = TOLERANCES.get(quantity, LIFT_TOLERANCE)
            report.check_relative(f"{quantity} of body {number}", body[quantity], expected, rtol)
    t, _, upper_lift, _, lower_lift = flow.tables["forces"].T
    report.lines = {"body 1": (t, upper_lift), "sum of both": (t, upper_lift + lower_lift)}
    asymmetry = np.abs(upper_lift + lower_lift)[t > flow.results["start_time"]].max()
    report.check_absolute("largest sum of the lifts", asymmetry, 0, 0.02)
    return report


def validate_foil(angle: float) -> Report:
    """NACA 0012 at Re 1000, at an angle of attack in degrees."""
    case = Case(re=1000, domain=(-8, 12, -12, 12), bodies=[Naca(angle=angle)])
    return validate_forces(case, FOIL[angle])


def validate_centreline() -> Report:
    """The velocity deficit on the axis of the Re 400 wake, which a swimmer exploits."""
    flow, report = load_wake(Case()), Report(("x / D", "velocity on the axis"))
    x = np.arange(-23, -0.9, 0.25)
    mean_u, _, _, rms_v = compute_velocity_statistics(flow, x, 0.0)
    for name, values in ("mean_u", mean_u), ("rms_v", rms_v):
        report.check_absolute(name, values[x == -12][0], AXIS_AT_RE_400[name], VELOCITY_TOLERANCE)
        report.lines[name] = x, values
    report.points["reference"] = [-12, -12], list(AXIS_AT_RE_400.values())
    report.check_absolute("loop_mismatch", flow.results["loop_mismatch"], 0, 0.02)
    return report


def validate_impulsive_start() -> Report:
    """The drag of a circle that starts impulsively at Re 550."""
    simulation = simulate_until(Case(re=550, domain=(-16, 16, -16, 16)), 3.1, kick=False)
    times, drag, _ = np.array(simulation.force_history[1:]).T
    report = Report(("t U / D", "drag coefficient"), lines={"wakenav": (times, drag)})
    for t, expected in IMPULSIVE_START.items():
        report.check_relative(
            f"drag at t = {t:g}", float(np.interp(t, times, drag)), expected, 0.04
        )
    report.points["reference"] = list(IMPULSIVE_START), list(IMPULSIVE_START.values())
    return report


def measure_grid_convergence(
    resolutions: tuple[int, int, int] = (32, 64, 128), re: float = 400
) -> Report:
    """The order of convergence of the wake's statistics. Each resolution must be twice the last."""
    report = Report(("x / D", "mean u on the axis"))
    x, y = np.arange(-14, -0.9, 0.125)[:, None], np.arange(0, 3, 0.125)
    statistics = []
    for resolution in resolutions:
        flow = load_wake(Case(re=re, resolution=resolution))
        for quantity in PAPER_CYLINDER[400]:
            report.add_measurement(f"{quantity} at 1/{resolution}", flow.results[quantity])
        statistics.append(compute_velocity_statistics(flow, x, y))
        report.lines[f"1/{resolution}"] = x[:, 0], statistics[-1][0, :, 0]
    coarse, fine = np.sqrt(np.mean(np.diff(statistics, axis=0) ** 2, axis=(1, 2, 3)))
    report.add_measurement(f"rms change in the statistics, to 1/{resolutions[1]}", coarse)
    report.add_measurement(f"rms change in the statistics, to 1/{resolutions[2]}", fine)
    report.add_measurement("observed order", math.log2(coarse / fine))
    return report


def validate_outlet(
    re: float = 400, resolution: int | None = None, outlet_x: float = -40
) -> Report:
    """The change in the wake's statistics when the outlet moves from x = −24 to `outlet_x`."""
    x, y = np.arange(-23.5, -0.9, 0.25), np.arange(-6, 6.1, 0.25)[:, None]
    default_case = Case(re=re, resolution=resolution)
    default, extended = (
        compute_velocity_statistics(load_wake(case), x, y)
        for case in (default_case, default_case.replace(domain=(outlet_x, 8, -8, 8)))
    )
    change = np.abs(default - extended).max(axis=(0, 1))
    report = Report(("x / D", "largest change in mean or rms velocity"), lines={"": (x, change)})
    max_change = change[(x >= -14) & (x <= -4)].max()
    report.check_absolute("change over x in [-14, -4]", max_change, 0, VELOCITY_TOLERANCE)
    for threshold in VELOCITY_TOLERANCE, 0.01:
        extent = x[change > threshold].max(initial=-24)
        report.add_measurement(f"changes over {threshold} reach x =", extent)
    return report


def measure_periodicity() -> Report:
    """Whether the Re 1000 wake stops repeating on a finer grid, or in a longer domain."""
    report = Report(("x / D", "largest change in velocity over one cycle"))
    x, y = np.arange(-23.5, -5.9, 0.25), np.arange(-3, 3.1, 0.125)[:, None]
    default_case = Case(re=1000)
    for label, case in {
        "1/64": default_case.replace(resolution=64),
        "1/96": default_case,
        "1/128": default_case.replace(resolution=128),
        "1/192": default_case.replace(resolution=192),
        "1/96, outlet at -40": default_case.replace(domain=(-40, 8, -8, 8)),
    }.items():
        flow = load_wake(case)
        report.add_measurement(f"loop_mismatch at {label}", flow.results["loop_mismatch"])
        report.add_measurement(f"strouhal at {label}", flow.results["strouhal"])
        if flow.duration:  # a stored period repeats exactly
            t, cycle_time = np.linspace(50, 90, 40)[:, None, None], 1 / flow.results["strouhal"]
            change = np.hypot(*(flow.velocity(x, y, t + cycle_time) - flow.velocity(x, y, t)))
            report.lines[label] = x, change.max(axis=(0, 1))
            report.add_measurement(f"mismatch for x in [-23.5, -6] at {label}", change.max())
    return report


def _make_unbounded_case(
    re: float, domain: tuple = WIDE_DOMAIN, **reference: float
) -> Callable[[], Report]:
    return partial(validate_forces, Case(re=re, domain=domain), reference)


CASES: dict[str, Callable[[], Report]] = {
    **{
        f"re{re}": partial(validate_forces, Case(re=re), reference)
        for re, reference in PAPER_CYLINDER.items()
    },
    "axis": validate_centreline,
    "wide20": _make_unbounded_case(20, LOW_RE_DOMAIN, drag_mean=2.025, bubble_length=0.925),
    "wide40": _make_unbounded_case(
        40, LOW_RE_DOMAIN, drag_mean=1.493, bubble_length=2.236, separation_angle=53.6
    ),
    "wide100": _make_unbounded_case(100, strouhal=0.1648, drag_mean=1.319, lift_rms=0.225),
    "wide200": _make_unbounded_case(200, strouhal=0.1958, drag_mean=1.316),
    "wide400": _make_unbounded_case(400, strouhal=0.2187, drag_mean=1.414),
    "wide1000": _make_unbounded_case(1000, strouhal=0.2377, drag_mean=1.513, lift_rms=1.031),
    "spinning": partial(
        validate_forces,
        Case(re=100, domain=WIDE_DOMAIN, bodies=[Circle(spin=1)]),
        {"strouhal": 0.1658, "drag_mean": 1.108, "lift_mean": 2.50},
    ),
    "square": partial(
        validate_forces,
        Case(re=100, domain=(-24, 10.5, -10, 10), bodies=[Rectangle()]),
        {"strouhal": 0.1475, "drag_mean": 1.475},
    ),
    "pair": validate_pair,
    "foil0": partial(validate_foil, 0),
    "foil9": partial(validate_foil, 9),
    "foil10": partial(validate_foil, 10),
    "impulsive": validate_impulsive_start,
    "grid": measure_grid_convergence,
    "outlet": validate_outlet,
}
SLOW_CASES: dict[str, Callable[[], Report]] = {
    "grid-fine": partial(measure_grid_convergence, (64, 128, 256)),
    "wandering": measure_periodicity,
}
