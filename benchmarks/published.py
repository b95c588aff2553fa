"""The default learner on the published tasks, against the baselines and the optimum."""

import time
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import navigation
import wakes
from solver.common.files import RUNS_DIRECTORY
from workflows.command import Command, Result
from workflows.evaluate import evaluate


class Row(NamedTuple):
    task_name: str
    task_changes: dict[str, Any]
    surfing_taus: tuple[float, ...] = ()  # the values of τ at which the baseline is evaluated


ROWS = {
    "taylor-green": Row("taylor-green", {}, (0, 1.5, 2, 2.5)),
    "taylor-green-history": Row("taylor-green", {"history": 1}),
    "turbulence": Row("turbulence", {}, (0, 0.18, 0.23, 0.28)),
    "turbulence-history": Row("turbulence", {"history": 1}),
    "gunnarson": Row("gunnarson", {}),
    "double-gyre": Row("double-gyre", {}),
}
CASE_COUNTS = {"turbulence": 20_000}  # since one case's score has a standard deviation of 0.5


def published(*, rows: tuple[str, ...] = tuple(ROWS), seeds: int = 5, optimal: int = 200) -> Result:
    """Train at the default settings, with seeds from 0, and compare the time with the main job's.

    Example: python -m benchmarks.published --rows turbulence --seeds 1

    Parameters
    ----------
    optimal
        For a task with a target, compare with the optimal times of this many test cases.
    """
    _, main_seconds = _time_training(wakes.load("re400"), navigation.Task(), 0)
    results = {name: _measure_row(name, seeds, optimal) for name in rows}
    return {"main_seconds": main_seconds, "rows": results}


def _time_training(flow: wakes.Flow, task: navigation.Task, seed: int) -> tuple[Any, float]:
    navigation.train(flow, task, steps=1)  # compiles the kernels
    start_time = time.process_time()
    return navigation.train(flow, task, seed=seed), time.process_time() - start_time


def _measure_row(name: str, seed_count: int, optimal_case_count: int) -> Result:
    row = ROWS[name]
    published_task = navigation.published(row.task_name)
    flow, task = wakes.load(published_task.flow), published_task.task.replace(**row.task_changes)
    cases = navigation.test_cases(flow, task, CASE_COUNTS.get(row.task_name, 1000))
    has_target = task.goal == "target"

    def compute_metric(controller: Any) -> float:
        evaluation = navigation.evaluate(controller, flow, cases, task)
        return evaluation.success_rate if has_target else evaluation.score

    baselines = ["toward-target"] if has_target else [f"surfing,tau={t}" for t in row.surfing_taus]
    baseline_metrics = {baseline: compute_metric(baseline) for baseline in baselines}
    runs = []
    for seed in tqdm(range(seed_count), name):
        policy, seconds = _time_training(flow, task, seed)
        runs.append({"metric": compute_metric(policy), "seconds": seconds})
        if has_target and optimal_case_count:
            policy.save(path := RUNS_DIRECTORY / "benchmark" / f"{name}-{seed}.h5", force=True)
            comparison = evaluate(str(path), first=optimal_case_count, optimal=True)
            runs[-1]["time_ratio"] = comparison["time_ratio"]
    return {"baselines": baseline_metrics, "runs": runs}


def format_summary(result: Result) -> str:
    lines = [
        "| Task | Score or success, by seed | Time / optimal | Training, × the main job's "
        "| Baselines |",
        "|---" * 5 + "|",
    ]
    for name, row in result["rows"].items():
        cells = [
            *(
                ", ".join(f"{run[key]:.3f}" for run in row["runs"] if key in run)
                for key in ("metric", "time_ratio")
            ),
            f"{np.mean([run['seconds'] for run in row['runs']]) / result['main_seconds']:.2f}",
            "; ".join(f"{baseline} {metric:.3f}" for baseline, metric in row["baselines"].items()),
        ]
        lines.append(f"| {' | '.join([name, *cells])} |")
    return "\n".join([*lines, f"The main job's training took {result['main_seconds']:.1f} CPU s."])


if __name__ == "__main__":
    Command(published, format_summary).main()
