"""The `evaluate` command for a policy, a baseline or a map in one flow."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from navigation import Evaluation, Task
from navigation.controllers.base import ControllerProvider
from navigation.controllers.surfing import SurfingController
from navigation.evaluation import run_job
from navigation.evaluation_setup import prepare_evaluation_setup, prepare_job
from navigation.swimmers.integrator import ARRIVED
from solver.common.files import make_overwrite_error
from solver.errors import InputError
from wakes import Flow
from workflows.command import Result
from workflows.inputs import detect_input_kind
from workflows.runners.diagnosis import LOW_SUCCESS_RATE, diagnose_reachability
from workflows.runners.evaluation_report import summarize_evaluation

CONTROLLER_FILE_KINDS = "policy", "training checkpoint", "map"
_TIME_COLUMNS = slice(7, 9)  # of the output table: `time` and `optimal_time`


def load_if_map(source: str) -> ControllerProvider | str:
    """Load `source` if it is a map's file. `navigation` itself loads policies and baselines."""
    if not Path(source).is_file() or detect_input_kind(source, *CONTROLLER_FILE_KINDS) != "map":
        return source
    from optimal_control import load_map  # slow to import

    return load_map(source)


def load_default_flow(controller: ControllerProvider | str) -> Flow:
    """Return the flow in which `controller` is evaluated if none is given."""
    return prepare_evaluation_setup(controller, None, None, None, {}).flow


def run_policy_evaluation(
    controller: ControllerProvider | str,
    flow: Flow | str | Path | None,
    cases: Path | None,
    task: Task | None,
    task_changes: dict[str, Any],
    case_count: int | None,
    compare_with_optimal: bool,
    table_path: Path | None,
    force: bool,
) -> Result:
    """Evaluate `controller` on the first `case_count` cases, and return the command's result."""
    job = prepare_job(controller, flow, cases, task, task_changes, case_count)
    evaluation = run_job(job)
    result = summarize_evaluation(evaluation) | {"derived": evaluation.derived}
    if isinstance(job.controllers[0], SurfingController):
        result["tau"] = job.controllers[0].tau
    extra_columns = {}
    if compare_with_optimal:
        if evaluation.task.goal_type.success_outcome != ARRIVED:
            raise InputError(
                f"`optimal` compares travel times, and the goal '{evaluation.task.goal}' has none; "
                "run `wakenav plan --test-cases N` with the same task instead"
            )
        if table_path is not None and not force:
            _check_table_replaceable(Path(table_path), evaluation)
        optimal_times = _plan_optimal_times(evaluation)
        result |= _compare_times(evaluation, optimal_times)
        extra_columns = {"optimal_time": optimal_times, "time_ratio": result["time_ratios"]}
    if evaluation.success_rate < LOW_SUCCESS_RATE:
        result |= diagnose_reachability(evaluation.flow, evaluation.cases, evaluation.groups)
    if table_path is not None:
        evaluation.save(table_path, force, **extra_columns)
        result["table"] = str(table_path)
    return result


def _check_table_replaceable(path: Path, evaluation: Evaluation) -> None:
    """Raise before the slow planning if `path` holds a table that cannot equal the new one."""
    if not path.exists():
        return
    rows = [
        line.split(",")[_TIME_COLUMNS] for line in path.read_text(errors="replace").splitlines()
    ]
    expected_times = [[str(time)] for time in evaluation.time.tolist()]
    if rows[:1] != [["time", "optimal_time"]] or [row[:1] for row in rows[1:]] != expected_times:
        raise make_overwrite_error(path)


def _plan_optimal_times(evaluation: Evaluation) -> np.ndarray:
    """Return each case's minimum time, or NaN. The plans are stored in runs/ for later calls."""
    from optimal_control.batch import plan_many  # slow to import
    from optimal_control.problem_setup import create_problems
    from optimal_control.storage.writer import get_default_plan_directory

    flow, optimal_times = evaluation.flow, np.empty(len(evaluation.cases))
    for indices, task in evaluation.groups:
        cases = evaluation.cases[indices]
        directory = get_default_plan_directory(create_problems(flow, cases, task, "given"))
        plans = plan_many(flow, cases, task, out=directory, progress=True)
        optimal_times[indices] = [plan.time for plan in plans]
    return optimal_times


def _compare_times(evaluation: Evaluation, optimal_times: np.ndarray) -> Result:
    """Return statistics of time / optimal time, over the cases that arrived and have a plan."""
    ratios = np.full(len(optimal_times), np.nan)
    has_ratio = evaluation.arrived & (optimal_times > 0)
    np.divide(evaluation.time, optimal_times, out=ratios, where=has_ratio)
    is_compared = np.isfinite(ratios)
    compared_ratios, total_ratio = np.array([math.nan]), math.nan
    if is_compared.any():
        compared_ratios = ratios[is_compared]
        total_ratio = evaluation.time[is_compared].sum() / optimal_times[is_compared].sum()
    return {
        "solved": int(np.isfinite(optimal_times).sum()),
        "compared": int(is_compared.sum()),
        "time_ratio": total_ratio,
        "median_time_ratio": np.median(compared_ratios),
        "least_time_ratio": compared_ratios.min(),
        "worst_time_ratio": compared_ratios.max(),
        "time_ratios": ratios,
    }
