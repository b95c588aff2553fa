"""Plan the optimal route for one case or many, or map the time to go from everywhere."""

from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from cyclopts import Parameter

from solver.common.files import check_output_directory
from solver.errors import InputError
from workflows.command import Command, Quantities, Result
from workflows.options import (
    CASES,
    EXECUTION,
    INPUT,
    OUTPUT,
    PLANNING,
    TaskOptions,
    check_option_names,
    create_option_group,
)
from workflows.runners.plan_report import format_plan_summary

MAP = create_option_group("Map", 60)


def plan(
    *,
    flow: Annotated[str | None, INPUT] = None,
    start: Annotated[Quantities, CASES] = None,
    target: Annotated[Quantities, CASES] = None,
    t0: Annotated[str | None, CASES, Parameter(name=["--t0", "--depart"])] = None,
    cases: Annotated[Path | None, CASES] = None,
    test_cases: Annotated[int | None, CASES] = None,
    objective: Annotated[Literal["time", "energy"], PLANNING] = "time",
    within: Annotated[str | None, PLANNING] = None,
    depart_between: Annotated[tuple[str, str] | None, PLANNING] = None,
    heading: Annotated[Literal["given", "free", "control"] | None, PLANNING] = None,
    map: Annotated[bool, MAP] = False,
    cell: Annotated[str | None, MAP] = None,
    out: Annotated[Path | None, OUTPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
    workers: Annotated[int | None, EXECUTION] = None,
    **task_options: Unpack[TaskOptions],
) -> Result:
    """Plan a minimum-time or minimum-energy route through a flow, and verify it by simulation.

    Example: python -m workflows.plan --flow street --start -12 -2 0 --target -12 2

    Parameters
    ----------
    flow
        An imported forecast or another wake file, a built-in flow such as street, or re400 for any
        Reynolds number. [default: re400]
    start
        X Y [THETA], with the heading THETA in radians. Without it, the planner chooses the initial
        heading. On the globe, X and Y are longitude and latitude.
    target
        X Y. It is required only for the goal target.
    t0
        The departure: a time in the flow, a duration such as "3 h", or a date in UTC. [default: 0]
    cases
        A CSV table of cases to plan instead, with the columns x,y,theta,t0,target_x,target_y.
    test_cases
        The number of the task's test cases to plan instead.
    objective
        The quantity to minimise. For energy, which follows the task's [power] law, the vehicle may
        slow down or drift.
    within
        The deadline of a minimum-energy route, as a duration such as 30 or "20 days".
    depart_between
        EARLIEST LATEST: a window in which the best departure is chosen, and reported as t0.
    heading
        given: start on the heading THETA. free: optimise the initial heading. control: also remove
        the turn limit. [default: given, or free if there is no THETA]
    map
        Instead of a route, compute the time to go to --target and the optimal heading, from every
        position and time.
    cell
        The node spacing of the map, such as 0.05 or "5 km". [default: derived from the flow]
    out
        The directory for the plans, or the file for a map. [default: under runs/, with a name that
        depends on the settings]
    force
        Replace plans or a map that were made with other settings.
    workers
        The number of processes. [default: one for each core]
    """
    check_option_names(task_options, TaskOptions)
    task_may_set_target = any(task_options.get(name) for name in ("config", "goal", "task"))
    needs_target = target is None and not task_may_set_target

    if map:
        _reject_route_options(
            start=start,
            cases=cases,
            test_cases=test_cases,
            heading=heading,
            depart_between=depart_between,
            within=within,
            workers=workers,
            t0=t0,
            objective=None if objective == "time" else objective,
        )
        if needs_target:
            raise InputError("a map needs a target; set `target=X Y`")
        from workflows.runners.plan_map import run_map_planning  # slow to import

        return run_map_planning(flow, task_options, target, cell, out, force)

    if out is not None:
        check_output_directory(Path(out))
    if cell is not None:
        raise InputError("`cell` applies only to a map; set `map=True`, or omit `cell`")
    is_single_case = start is not None or target is not None or t0 is not None
    source_count = is_single_case + (cases is not None) + (test_cases is not None)
    if source_count != 1 or (is_single_case and (start is None or needs_target)):
        raise InputError(
            "select what to plan with exactly one of: `start=X Y [THETA]` and `target=X Y`; "
            "`cases=CSV`; `test_cases=N`; or `map=True` and `target=X Y`"
        )
    if t0 is not None and depart_between:
        raise InputError("`depart_between` chooses the departure; omit `t0` (or --depart)")
    from workflows.runners.plan_routes import CaseSelection, run_route_planning  # slow to import

    return run_route_planning(
        flow,
        task_options,
        CaseSelection(start, target, t0, cases, test_cases),
        heading or ("free" if start is not None and len(start) == 2 else "given"),
        {"objective": objective, "within": within, "depart_between": depart_between},
        out=out,
        force=force,
        workers=workers,
    )


def _reject_route_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"a map holds the minimum time from every start and departure; omit `{name}`"
            )


command = Command(plan, format_plan_summary, option_names={"arrival_radius": "radius"})

if __name__ == "__main__":
    command.main()
