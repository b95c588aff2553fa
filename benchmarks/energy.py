"""Minimum-energy plans: their CPU cost, and their energy compared with much wider searches."""

import json
import math
from pathlib import Path

import numpy as np

import wakes
from benchmarks.planning_cases import PlanningCase, generate_cases
from navigation import Task
from optimal_control.objectives.minimum_energy import SearchSettings
from optimal_control.projection import project_problem
from workflows.command import Command, Result

WIDE_SEARCHES = tuple(SearchSettings(time_step, 15_000, 4) for time_step in (1.3, 0.7, 0.35))


def benchmark_energy(
    *,
    flows: tuple[str, ...] = ("re400", "street", "sea"),
    cases: int = 3,
    speed: float | None = None,
    factors: tuple[float, ...] = (1.05, 1.5, 3.0),
) -> Result:
    """Plan Ferraro's problem, and each case with several deadlines.

    Example: python -m benchmarks.energy

    Parameters
    ----------
    flows
        Any flows, or sea for the tutorial's forecast.
    cases
        The number of cases in each flow.
    speed
        The swimmer's top speed, in place of the default.
    factors
        The deadlines, as increasing multiples of the minimum time.
    """
    result: Result = {
        "ferraro": [_solve_ferraro_problem(*settings) for settings in ((4, 2), (12, 2), (4, 10))]
    }
    for flow_name in flows:
        flow_cases = list(generate_cases(flow_name, cases))
        if speed:
            flow_cases = [case._replace(task=case.task.replace(speed=speed)) for case in flow_cases]
        min_time = flow_cases[0].time_plan()[0].time
        flow_cases[0].time_plan(objective="energy", within=2 * min_time)  # compiles the kernels
        rows = [_compare_with_wide_search(case, factors) for case in flow_cases]
        cpu_ratios, energies, wide_energies = np.transpose(rows, (2, 0, 1))
        excess = energies / np.fmin(energies, wide_energies) - 1
        increase = energies[:, 1:] / energies[:, :-1] - 1
        result[Path(flow_name).stem] = {
            "solved": f"{np.isfinite(energies).sum()} of {energies.size}",
            "CPU / the minimum-time plan's: median, max": [np.median(cpu_ratios), cpu_ratios.max()],
            "over 0.1 % more energy than a wide search": int((excess > 1e-3).sum()),
            "max excess": np.nanmax(excess),
            "max increase with a longer deadline": np.nanmax(increase),
        }
    return result


def _compare_with_wide_search(
    case: PlanningCase, factors: tuple[float, ...]
) -> list[tuple[float, float, float]]:
    """Return, for each deadline, the ratio of CPU times, the energy, and a wide search's energy."""
    (fastest, fastest_cpu_time), rows = case.time_plan(), []
    for factor in factors:
        plan, cpu_time = case.time_plan(objective="energy", within=factor * fastest.time)
        problem = project_problem(plan.problem).planar
        route = problem.objective.solve(problem, plan.problem.limits, WIDE_SEARCHES).route
        wide_energy = problem.compute_energy(route) if route else math.nan
        rows.append((cpu_time / fastest_cpu_time, plan.energy, wide_energy))
    return rows


def _solve_ferraro_problem(speed: float, padding: float) -> Result:
    """Solve the problem of Ferraro et al. (2021), with `padding` round the start and target.

    The original has no limit on speed or position, so the result shows whether either is active.
    """
    x, y = np.arange(-padding, 6 + padding, 0.05), np.arange(-padding, 5 + padding, 0.05)[:, None]
    u, v = np.cos(2 * x - y - 6), 2 / 3 * np.sin(y) + x - 3
    task = Task(swimmer="direct", speed=speed, arrival_radius=0)
    case = PlanningCase(wakes.from_arrays(x, y[:, 0], u, v), (0, 0), (6, 5), task)
    case.time_plan(objective="energy", within=30)  # compiles the kernels
    plan, cpu_time = case.time_plan(objective="energy", within=30)
    route = plan.route
    return {
        "V, padding": [speed, padding],
        "energy, time": [plan.energy, plan.time],
        "max speed used": route.controls["speed"].max(),
        "extent": [route.x.min(), route.x.max(), route.y.min(), route.y.max()],
        "CPU s, and ratio to the minimum-time plan's": [cpu_time, cpu_time / case.time_plan()[1]],
    }


if __name__ == "__main__":
    Command(benchmark_energy, lambda result: json.dumps(result, indent=1)).main()
