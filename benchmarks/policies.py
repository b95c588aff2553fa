"""The quality of trained policies: their success rate, and their time relative to the optimum."""

import math
from typing import Any

import numpy as np
from tqdm import tqdm

import navigation
import wakes
from navigation.learning.training import build_policy_provenance, resolve_training
from optimal_control.problem_setup import build_problem
from optimal_control.reachability.forward_sweep import compute_lower_bound
from solver.common.files import RUNS_DIRECTORY
from workflows.command import Command, Result
from workflows.evaluate import evaluate

TEST_CASE_COUNT = 1000
LONG_EPISODE_STEPS = 1500  # shows how many failures are due to the time limit


def policies(
    *,
    flow: tuple[str, ...] = ("re400", "street", "re200", "re1000"),
    sensors: tuple[str, ...] = ("ego-gradient", "geo"),
    seeds: int = 5,
    learner: str = "ppo",
    critic: str | None = None,
    steps: float | None = None,
    width: int | None = None,
    optimal: int = 200,
    ceiling: bool = False,
) -> Result:
    """Train at the default settings, with seeds from 0. Policies are stored in runs/ and reused.

    Example: python -m benchmarks.policies --flow re400 --critic sensors

    Parameters
    ----------
    optimal
        At Re 400, compare with the optimal times of this many test cases.
    ceiling
        Also compute an upper bound on the success rate, from the planner's lower bound on the time.
    """
    rows, ceilings = [], {}
    options = {"learner": learner, "critic": critic, "steps": steps, "width": width}
    settings: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for flow_name in flow:
        loaded_flow, always_failed = wakes.load(flow_name), np.ones(TEST_CASE_COUNT, bool)
        for sensor_set in sensors:
            for seed in tqdm(range(seeds), f"{flow_name}, {sensor_set}"):
                task, training = resolve_training(
                    [loaded_flow],
                    navigation.Task(sensors=sensor_set),
                    navigation.Training(**settings, seed=seed),
                )
                provenance = build_policy_provenance([loaded_flow], task, training)
                path = provenance.get_default_path("policy", directory=RUNS_DIRECTORY / "benchmark")
                policy = navigation.train(loaded_flow, task, out=path, **dict(training))
                evaluation = navigation.evaluate(policy, loaded_flow)
                always_failed &= ~evaluation.arrived
                long_run = navigation.evaluate(policy, loaded_flow, max_steps=LONG_EPISODE_STEPS)
                row = {"flow": flow_name, "sensors": sensor_set, **evaluation.summary()}
                row["long_success_rate"] = long_run.success_rate
                if optimal and flow_name == "re400":
                    comparison = evaluate(str(path), flow=flow_name, first=optimal, optimal=True)
                    row["time_ratio"] = comparison["time_ratio"]
                rows.append(row)
        if ceiling:
            failed_cases = navigation.test_cases(loaded_flow)[always_failed]
            ceilings[flow_name] = (
                1 - _count_unreachable(loaded_flow, failed_cases) / TEST_CASE_COUNT
            )
    return {"runs": rows, "ceilings": ceilings}


def _count_unreachable(flow: wakes.Flow, cases: np.ndarray) -> int:
    """Count the cases in which even a swimmer that turns instantly cannot arrive in time."""
    task = navigation.Task()
    problems = (build_problem(flow, task, case) for case in tqdm(cases, "lower bounds"))
    return sum(math.isinf(compute_lower_bound(problem)) for problem in problems)


def format_summary(result: Result) -> str:
    lines = [
        "| Flow | Sensors | Success by seed, % | Worst seed's 95 % interval "
        f"| Worst with {LONG_EPISODE_STEPS} steps | Mean time | Time / optimal, by seed |",
        "|---" * 7 + "|",
    ]
    for group in dict.fromkeys((row["flow"], row["sensors"]) for row in result["runs"]):
        runs = [row for row in result["runs"] if (row["flow"], row["sensors"]) == group]
        low, high = min(row["success_interval"] for row in runs)
        cells = [
            ", ".join(f"{100 * row['success_rate']:.1f}" for row in runs),
            f"{100 * low:.1f} to {100 * high:.1f}",
            f"{100 * min(row['long_success_rate'] for row in runs):.1f}",
            f"{np.mean([row['mean_time'] for row in runs]):.1f}",
            ", ".join(f"{row['time_ratio']:.3f}" for row in runs if "time_ratio" in row),
        ]
        lines.append(f"| {' | '.join([*group, *cells])} |")
    lines += [
        f"No policy can exceed {bound:.1%} in {name}." for name, bound in result["ceilings"].items()
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    Command(policies, format_summary).main()
