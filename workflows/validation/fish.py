"""Validation of free swimming: grid convergence, Galilean invariance and conservation laws."""

import math

import numpy as np

from solver.bodies import Fish
from solver.bodies.fish_surface import select_fish_surfaces
from solver.bodies.moving_surface import VELOCITY
from solver.case import Case
from solver.cruise import cruise, in_tank
from solver.mesh.patch import VORTICITY
from solver.simulation import Simulation
from workflows.validation.references import EEL_SPEED
from workflows.validation.report import Report

BEAT_COUNT = 12


def validate_speed(fish: Fish, re: float, published_speed: float | None = None) -> Report:
    """Compare the speed at the default resolution with its Richardson extrapolation.

    Also compare it with the speed relative to a free stream, and with `published_speed`.
    """
    report = Report(("beats", "lengths per beat"))

    def measure_speed(case: Case, label: str) -> float:
        result = cruise(case)
        (t, speed), (metrics,) = result.beats.T, result.fish
        report.lines[label] = t * fish.frequency, speed / fish.frequency
        report.add_measurement(f"lengths per beat, {label}", metrics["lengths_per_beat"])
        report.add_measurement(f"cost of transport, {label}", metrics["cost_of_transport"])
        return metrics["lengths_per_beat"]

    run_time = BEAT_COUNT / fish.frequency
    case = in_tank(fish, re=re, run_time=run_time)
    resolutions = [round(factor * case.cells_per_unit) for factor in (0.5, 1, 2)]
    coarse, default, fine = (
        measure_speed(case.replace(resolution=cells), f"{cells} cells") for cells in resolutions
    )
    ratio = (default - coarse) / (fine - default)
    converged = fine + (fine - default) / (ratio - 1)
    report.add_measurement("observed order", math.log2(ratio))
    report.check_relative("speed, against the converged speed", default, round(converged, 4), 0.05)
    if published_speed:
        report.check_relative("speed, against the published speed", default, published_speed, 0.05)
    # It starts far enough upstream not to be carried out of the domain.
    upstream_fish = fish.replace(centre=(max(run_time - BEAT_COUNT * default, 0), 0))
    in_stream = measure_speed(case.replace(stream=1, bodies=[upstream_fish]), "in a stream")
    report.check_relative(
        "speed in a stream, against still fluid", in_stream, round(default, 4), 0.03
    )
    return report


def validate_conservation() -> Report:
    """Check that the total momentum and angular momentum stay zero while a fish turns from rest.

    They are the moments ∫ (y, −x) ω and −½ ∫ r² ω of the vorticity.
    """
    fish = Fish(bend=1.5)
    simulation = Simulation(Case(re=1000, stream=0, domain=(-4, 4, -4, 4), bodies=[fish]))
    (surface,) = select_fish_surfaces(simulation.surfaces)
    grids, level, rows = simulation.mesh.grids, simulation.wake_level, []
    box, h = grids.get_domain(level), grids.get_spacing(level)
    z = grids.x + h * np.array(box.rows)[:, None] + 1j * (grids.y + h * np.array(box.columns))
    for t in np.arange(1, 41) / 10:
        simulation.advance_to(t)
        circulation = (
            h**2 * simulation.mesh.sample_level(level, box.rows, box.columns, t)[VORTICITY]
        )
        linear, angular = abs((z * circulation).sum()), abs((abs(z) ** 2 * circulation).sum()) / 2
        fish_momentum = fish.polygon.area * abs(complex(*surface.state[VELOCITY, :2]))
        rows.append([t, linear, angular, fish_momentum])
    t, linear, angular, fish_momentum = np.transpose(rows)
    report, scale = Report(("beats", "momentum")), fish_momentum.max()
    report.check_absolute("total momentum / fish's momentum", linear.max() / scale, 0, 0.03)
    report.check_absolute("angular momentum / (that × length)", angular.max() / scale, 0, 0.03)
    report.lines = {"fish": (t, fish_momentum), "total": (t, linear), "total angular": (t, angular)}
    return report


CASES = {
    "fish": lambda: validate_speed(Fish(frequency=3.2), 400),
    "eel": lambda: validate_speed(Fish(profile="eel"), 7143, EEL_SPEED),
    "slow-fish": lambda: validate_speed(Fish(), 100),
    "momentum": validate_conservation,
}
