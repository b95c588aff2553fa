"""Plans, lower bounds, `reachable` and maps against the independent search, in random flows."""

import numpy as np

import navigation
from benchmarks.reference_search import (
    KINDS,
    TASK,
    TIME_LIMIT,
    Scenario,
    Starts,
    make_scenario,
    search_backward,
)
from optimal_control import plan, reachable, time_map
from solver.common.progress import create_progress_bar
from workflows.command import Command, Result

TOLERANCE = 0.01  # relative; covers the quadrature error of the reference times
EPISODE_COUNT = 30  # starts in each flow from which the map's controller is simulated


def cross_check(
    *,
    kinds: tuple[str, ...] = KINDS,
    seeds: int = 10,
    first_seed: int = 0,
    plans: int = 3,
    maps: bool = True,
) -> Result:
    """Compare with the reference times, which are upper bounds on the minimum time.

    Example: python -m benchmarks.cross_check --kinds strait --seeds 3

    Parameters
    ----------
    kinds
        The kinds of flow: islands, strait, tide, tidal-strait.
    seeds
        The number of random flows of each kind.
    first_seed
        The seed of the first flow of each kind.
    plans
        The number of random starts to plan from in each flow.
    maps
        Also compare a map of each flow, at 1000 starts.
    """
    result: Result = {}
    for kind in kinds:
        disagreements, plan_ratios, map_ratios, controller_ratios = [], [], [], []
        for seed in create_progress_bar(range(first_seed, first_seed + seeds), kind, seeds):
            scenario = make_scenario(kind, seed)
            starts = select_starts(search_backward(scenario), seed)
            for start in list(zip(*starts, strict=True))[:plans]:
                ratio, errors = check_plan(scenario, *map(float, start))
                plan_ratios.append(ratio)
                disagreements += [f"seed {seed}, {np.round(start, 4)}: {error}" for error in errors]
            if maps and len(starts.time):
                ratios = compare_map(scenario, starts)
                map_ratios += list(ratios[0])
                controller_ratios += list(ratios[1])
        result[kind] = {
            "plan count": len(plan_ratios),
            "plan / reference: min, median, max": _get_percentiles(plan_ratios, [0, 50, 100]),
            "map start count": len(map_ratios),
            "map / reference: 1st, 50th, 99th": _get_percentiles(map_ratios, [1, 50, 99]),
            "map over 1.1 × reference, %": 100 * np.mean(np.greater(map_ratios or 0, 1.1)),
            "controller: episodes, arrived": [
                len(controller_ratios),
                int(np.isfinite(controller_ratios).sum()),
            ],
            "controller / map: 1st, 50th, 99th": _get_percentiles(controller_ratios, [1, 50, 99]),
            "disagreements": disagreements,
        }
    return result


def select_starts(starts: Starts, seed: int, count: int = 1000) -> Starts:
    """Return `count` random starts that are near neither the target nor the time limit."""
    indices = np.flatnonzero((starts.time > 2) & (starts.time < 0.8 * TIME_LIMIT))
    indices = np.random.default_rng(seed).permutation(indices)[:count]
    return Starts(*(column[indices] for column in starts))


def check_plan(
    scenario: Scenario, x: float, y: float, t0: float, reference_time: float
) -> tuple[float, list[str]]:
    """Return the plan's time / `reference_time`, and each claim that the reference refutes."""
    flow, target, _ = scenario
    solution, max_time = plan(flow, (x, y), target, t0, TASK), reference_time * (1 + TOLERANCE)
    errors = []
    if solution.status != "solved":
        errors.append(f"status {solution.status}: {solution.reason}")
    elif solution.time > max_time:
        errors.append(f"time {solution.time:.3f}")
    if solution.lower_bound > max_time:
        errors.append(f"lower_bound {solution.lower_bound:.3f}")
    task = TASK.replace(time_step=max_time / TASK.max_steps)
    if not reachable(flow, x, y, target, t0, task):
        errors.append(f"not reachable within {max_time:.3f}")
    return solution.time / reference_time if solution.status == "solved" else np.inf, errors


def compare_map(scenario: Scenario, starts: Starts) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratios map / reference and controller / map of the times to go.

    The latter is inf where the controller does not arrive.
    """
    value_map = time_map(scenario.flow, scenario.target, TASK)
    x, y, t0, reference_time = starts
    times = value_map.time(x, y, t0)
    cases = np.column_stack(np.broadcast_arrays(x, y, 0, t0, *scenario.target))[:EPISODE_COUNT]
    result = navigation.evaluate(value_map, cases=cases)
    controller_ratios = np.where(result.arrived, result.time / times[:EPISODE_COUNT], np.inf)
    return times / reference_time, controller_ratios


def _get_percentiles(values: list[float], percentiles: list[int]) -> list[float]:
    return np.percentile(values, percentiles, method="nearest").round(3).tolist() if values else []


def format_summary(result: Result) -> str:
    return "\n".join(
        f"{kind}, {name}: {value}" for kind, row in result.items() for name, value in row.items()
    )


if __name__ == "__main__":
    Command(cross_check, format_summary).main()
