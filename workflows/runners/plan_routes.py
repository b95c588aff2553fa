"""The `plan` command for routes: resolve the cases, plan them and report the result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import wakes
from navigation import read_cases, test_cases
from optimal_control.batch import plan_many
from optimal_control.problem import HeadingMode, check_plannable
from optimal_control.problem_setup import check_objective_options, create_problem, create_problems
from optimal_control.storage.writer import get_default_plan_directory
from solver.errors import ComputationError
from workflows.command import Quantities, Result
from workflows.runners.plan_report import build_plan_result
from workflows.runners.task_setup import build_task, get_default_flow_name, parse_point, parse_pose


class CaseSelection(NamedTuple):
    """The options that select the cases. They describe one case, a table or test cases."""

    start: Quantities
    target: Quantities
    t0: str | None
    table: Path | None
    test_case_count: int | None


def run_route_planning(
    flow_name: str | None,
    task_options: Mapping[str, Any],
    selection: CaseSelection,
    heading: HeadingMode,
    objective_options: dict[str, Any],
    *,
    out: Path | None,
    force: bool,
    workers: int | None,
) -> Result:
    """Plan the selected cases, write them to `out`, and return the command's result."""
    flow_name = flow_name or get_default_flow_name(task_options.get("task"))
    task = build_task(task_options)
    # These checks come before loading the flow, which may have to be computed.
    check_plannable(task, heading)
    check_objective_options(task, **objective_options)
    cases: Any = None if selection.table is None else read_cases(selection.table, flow_name)

    flow = wakes.load(flow_name)
    if selection.start is not None:
        start, t0 = parse_pose(flow, selection.start), selection.t0 or 0.0
        target = None if selection.target is None else parse_point(flow, selection.target)
        cases = [create_problem(flow, start, target, t0, task, heading, **objective_options).case]
    elif selection.test_case_count is not None:
        cases = test_cases(flow, task, selection.test_case_count)
    out = out or get_default_plan_directory(
        create_problems(flow, cases, task, heading, **objective_options)
    )
    plans = plan_many(
        flow,
        cases,
        task,
        heading=heading,
        out=out,
        force=force,
        workers=workers,
        progress=True,
        **objective_options,
    )
    if selection.start is not None and plans[0].status == "failed":
        raise ComputationError(f"planning failed: {plans[0].reason}; try a nearby `start` or `t0`")
    return build_plan_result(plans, task, out)
