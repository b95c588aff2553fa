"""Planning of many cases in parallel. An exception or a crash fails only its own case."""

import dataclasses
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from navigation.task.published import TaskLike
from optimal_control.plan_batch import PlanBatch
from optimal_control.planner import check_problem_size, solve_problem
from optimal_control.problem import HeadingMode, Plan, Problem
from optimal_control.problem_setup import ObjectiveName, create_problems
from optimal_control.storage.writer import open_plan_writer
from solver.common.parallel import CRASHED, resolve_worker_count, run_unordered
from solver.common.progress import create_progress_bar
from solver.errors import InputError
from wakes.flow import Flow

MIN_CASES_PER_WORKER = 4  # with fewer, starting the process costs more than it saves
MAX_REASON_LENGTH = 300  # characters of an exception's message, which becomes a cell of a table

Solver = Callable[[Problem], Plan]


def plan_many(
    flow: str | Path | Flow,
    cases: Any,
    task: TaskLike = None,
    *,
    heading: HeadingMode = "given",
    objective: ObjectiveName = "time",
    within: Any = None,
    depart_between: Sequence[Any] | None = None,
    out: str | Path | None = None,
    force: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> PlanBatch:
    """Compute the optimal route of each case, in parallel.

    Parameters
    ----------
    flow
        A flow, its name or its file.
    cases
        A file, a DataFrame or rows of (x, y, theta, t0, target_x, target_y).
    task, heading, objective, within, depart_between
        As for `plan`. A departure window replaces the t0 of every case.
    out
        A directory to store the plans in. Repeating the call resumes an interrupted batch, and
        reads a finished one.
    force
        Whether to replace plans in `out` that were made with other settings.
    workers
        The number of processes; by default one for each core.
    progress
        Whether to show a progress bar.

    Returns
    -------
    PlanBatch
        A list with one plan for each case, in order. No plan depends on the other cases.
    """
    problems = create_problems(flow, cases, task, heading, objective, within, depart_between)
    _check_batch_size(problems)
    workers = resolve_worker_count(workers)
    with nullcontext() if out is None else open_plan_writer(out, problems, force) as writer:
        plans = writer.plans if writer else {}
        add_plan = writer.add_plan if writer else plans.__setitem__
        pending = {index: problem for index, problem in enumerate(problems) if index not in plans}
        workers = min(workers, len(pending) // MIN_CASES_PER_WORKER)
        with (
            create_progress_bar(
                desc="planning",
                total=len(problems),
                initial=len(plans),
                unit="case",
                disable=not progress or len(pending) < 2,
            ) as progress_bar,
            closing(solve_problems(pending, workers)) as results,
        ):
            for index, plan in results:
                add_plan(index, plan)
                progress_bar.update()
    return PlanBatch(plans[index] for index in range(len(problems)))


def solve_problems(
    problems: dict[int, Problem], workers: int, solver: Solver = solve_problem
) -> Generator[tuple[int, Plan]]:
    """Yield (index, plan) in order of completion, for `problems` that share one flow."""
    if workers <= 1:
        for index, problem in problems.items():
            yield index, _solve_or_fail(solver, problem)
        return
    # A flow is large, so it is sent to each worker once, and not with each problem.
    solve_item = partial(_solve_in_worker, next(iter(problems.values())).flow, solver)
    queue = deque((index, _remove_flow(problem)) for index, problem in problems.items())
    with closing(run_unordered(solve_item, queue, workers)) as results:
        for (index, _), result in results:
            crash_fields: dict[str, Any] = {"status": "failed", "reason": CRASHED}
            fields = dict(crash_fields if result is CRASHED else result)
            problem = dataclasses.replace(problems[index], t0=fields.pop("t0", problems[index].t0))
            yield index, Plan(problem, **fields)


def _check_batch_size(problems: Sequence[Problem]) -> None:
    """Raise if every case is too long to search. Otherwise each such case fails on its own."""
    first_error = None
    for problem in problems:
        try:
            return check_problem_size(problem)
        except InputError as error:
            first_error = first_error or error
    if first_error:
        raise first_error


def _remove_flow(problem: Problem) -> Callable[[Flow], Problem]:
    """Return a constructor that rebuilds `problem` from its flow."""
    names = (field.name for field in dataclasses.fields(problem) if field.name != "flow")
    return partial(Problem, **{name: getattr(problem, name) for name in names})


def _solve_in_worker(
    flow: Flow, solver: Solver, item: tuple[int, Callable[[Flow], Problem]]
) -> dict[str, Any]:
    """Return the plan's fields and its `t0`, without any reference to the flow."""
    plan = _solve_or_fail(solver, item[1](flow))
    fields = {name: value for name, value in vars(plan).items() if name != "problem"}
    return fields | {"t0": plan.t0, "route": plan.route.with_flow(None) if plan.route else None}


def _solve_or_fail(solver: Solver, problem: Problem) -> Plan:
    """Return the solver's plan, or a failed plan that describes its exception."""
    try:
        return solver(problem)
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        return Plan(problem, "failed", reason[:MAX_REASON_LENGTH])
