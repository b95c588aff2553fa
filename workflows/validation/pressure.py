"""Validation of the pressure against an exact solution, published values, and the total force."""

import numpy as np

from solver.case import Case
from solver.pressure import PRESSURE, PressureSolver
from solver.simulation import Simulation
from wakes.solver_run.force_history import interpolate_history
from workflows.validation.fixed_bodies import LOW_RE_DOMAIN, measure_wall_shear
from workflows.validation.references import SURFACE_PRESSURE
from workflows.validation.report import Report
from workflows.validation.runs import load_wake


def validate_vortex() -> Report:
    """Taylor's shielded vortex, which the stream carries toward the outlet."""
    re, initial_variance, initial_x = 200, 0.5, 1.0

    def evaluate_exact(x: np.ndarray, y: np.ndarray, t: float) -> tuple[np.ndarray, np.ndarray]:
        """Return ω and p."""
        variance = initial_variance + 4 * t / re
        r2 = ((x - initial_x + t) ** 2 + y**2) / variance
        psi = initial_variance / variance * np.exp(-r2) / 2
        return 4 / variance * (1 - r2) * psi, -(psi**2) / variance

    simulation = Simulation(Case(re=re, bodies=(), domain=(-4, 4, -4, 4), resolution=32))
    simulation.tolerance /= 20  # this vortex is far weaker than those of a wake
    simulation.start(lambda x, y: evaluate_exact(x, y, 0)[0])
    solver, box = PressureSolver(simulation), simulation.mesh.grids.get_domain(1)
    x, y = np.meshgrid(*[np.linspace(-4, 4, 129)] * 2, indexing="ij")
    report = Report(("x", "pressure on the axis"))
    for t in 1, 3:
        while simulation.time < t:
            simulation.advance()
        solver.solve()
        computed = solver.mesh.sample_finest(1, box.rows, box.columns, 0.0)[PRESSURE]
        exact = evaluate_exact(x, y, simulation.time)[1]
        error = abs(computed - exact).max() / abs(exact).max()
        report.check_absolute(f"largest error / peak, at t = {t}", error, 0, 0.02)
        report.lines[f"t = {t}"] = x[:, 64], computed[:, 64]
        report.points[f"t = {t}, exact"] = x[::4, 64], exact[::4, 64]
    return report


def validate_surface_pressure() -> Report:
    """The pressure coefficient around a circle at Re 40."""
    flow, degrees = load_wake(Case(re=40, domain=LOW_RE_DOMAIN)), np.arange(181)
    cp = 2 * flow.pressure(0.5 * np.cos(np.radians(degrees)), 0.5 * np.sin(np.radians(degrees)))
    report = Report(("degrees from the front", "Cp"), lines={"wakenav": (degrees, cp)})
    difference = abs(cp[::10] - SURFACE_PRESSURE).max()
    report.check_absolute("largest difference in Cp", difference, 0, 0.05)
    report.points["Li et al."] = degrees[::10], SURFACE_PRESSURE
    return report


def validate_integrated_force(reynolds_numbers: tuple[float, ...] = (100, 400)) -> Report:
    """The stored pressure and shear, integrated around the circle, against the markers' forces."""
    report = Report(("fraction of the period", "force coefficient"))
    angles, phases = np.linspace(0, 2 * np.pi, 360, endpoint=False), np.linspace(0, 0.95, 20)
    normal = np.exp(1j * angles)
    for re in reynolds_numbers:
        flow = load_wake(Case(re=re))
        t = phases * (flow.period or 0)
        pressure = flow.pressure(normal.real / 2, normal.imag / 2, t[:, None])
        shear = np.array([measure_wall_shear(flow, angles, time) for time in t]) / re
        total = 2 * np.pi * ((1j * shear - pressure) * normal).mean(axis=1)
        table = flow.tables["forces"]
        drag, lift = interpolate_history(
            table[:, 0], table[:, 1:], flow.results["start_time"] + t
        ).T
        for name, integrated, expected in ("drag", -total.real, drag), ("lift", total.imag, lift):
            label, error = f"{name} at Re {re:g}", abs(integrated - expected).max() / drag.mean()
            report.check_absolute(f"error in {label} / mean drag", error, 0, 0.05)
            report.lines[label] = phases, integrated
            report.points[f"{label}, markers"] = phases, expected
    return report


CASES = {
    "vortex": validate_vortex,
    "surface": validate_surface_pressure,
    "force": validate_integrated_force,
}
