"""Conversion of a user's arguments to validated problems, with their defaults resolved."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

import wakes
from navigation.task import goals, paper
from navigation.task.case_tables import parse_cases
from navigation.task.cases import T0, validate_cases
from navigation.task.derived import derive_planning_task
from navigation.task.published import TaskLike, resolve_task
from navigation.task.task import Task
from optimal_control.objectives.fixed_horizon import MaximumDisplacement, MinimumMeanDistance
from optimal_control.objectives.minimum_energy import MinimumEnergy
from optimal_control.objectives.minimum_time import MinimumTime
from optimal_control.problem import (
    HeadingMode,
    Objective,
    Problem,
    check_plannable,
    has_target_set,
    steers_by_heading,
)
from solver.common.dates import parse_date
from solver.common.settings import make_unknown_name_error
from solver.errors import InputError
from wakes.flow import Flow

MAX_BATCH_SIZE = 100_000  # every plan of a batch is held in memory
MAX_PERIODS = 1e9  # from t = 0 to t0; beyond this, rounding in t0 + t stalls the integrator

ObjectiveName = Literal["time", "energy"]

_FIXED_HORIZON_OBJECTIVES: dict[type[goals.Goal], Objective] = {
    goals.Direction: MaximumDisplacement(),
    goals.Station: MinimumMeanDistance(),
}


def create_problem(
    flow: str | Path | Flow,
    start: Sequence[float],
    target: Sequence[float] | None = None,
    t0: Any = 0.0,
    task: TaskLike = None,
    heading: HeadingMode | None = None,
    **options: Any,
) -> Problem:
    """Return the validated problem for the arguments of `plan`."""
    task = resolve_task(task)
    heading = heading or ("free" if np.shape(start) == (2,) else "given")
    check_plannable(task, heading)
    if np.shape(start) == (2,) and (heading != "given" or steers_by_heading(task.dynamics)):
        start = (*start, 0.0)
    if np.shape(start) != (3,):
        raise InputError(
            f"`start` must be (x, y, theta), or (x, y) if the heading is free, not {start!r}"
        )
    flow = wakes.load(flow)
    if target is None and task.goal != "target":
        target = task.target.centre if task.target else start[:2]
        if task.target and task.target is task.goal_type.target and not paper.is_paper_flow(flow):
            target = None  # the goal's default target is a position in the paper's wake
    if target is None:
        raise InputError(f"the goal '{task.goal}' needs a target; set `target` to a point (x, y)")
    if np.shape(target) != (2,):
        raise InputError(f"`target` must be a point (x, y), not {target!r}")
    if options.get("depart_between") is not None and t0 != 0:
        raise InputError("a departure time and `depart_between` exclude each other; omit one")
    return create_problems(flow, [[*start, flow.time_of(t0), *target]], task, heading, **options)[0]


def create_problems(
    flow: str | Path | Flow,
    cases: Any,
    task: TaskLike,
    heading: HeadingMode,
    objective: ObjectiveName = "time",
    within: Any = None,
    depart_between: Any = None,
) -> list[Problem]:
    """Return one validated problem for each case, for the arguments of `plan_many`."""
    task = resolve_task(task)
    check_plannable(task, heading)
    check_objective_options(task, objective, within, depart_between)
    flow = wakes.load(flow)
    rows = parse_cases(cases, flow.time_of)
    if within is not None:
        within = _parse_deadline(flow, within)
    task, heading = select_objective(task, objective, within).adapt_task(task, heading)
    if depart_between is not None:
        depart_between = _parse_window(flow, depart_between)
        rows[:, T0] = depart_between[0]
    if len(rows) > MAX_BATCH_SIZE:
        raise InputError(
            f"a batch holds at most {MAX_BATCH_SIZE:,} cases, not {len(rows):,}; split `cases`"
        )
    _check_departure_times(flow, np.append(rows[:, T0], depart_between or ()))

    # This task serves only to validate all rows at once. A start may lie within the margin.
    batch_task = derive_planning_task(task, flow, rows)
    table = validate_cases(rows, flow, batch_task.replace(margin=0))
    if batch_task is task:  # nothing is derived from the cases
        settings = [_resolve_defaults(task, flow, table[:1], heading)] * len(rows)
    else:
        settings = [_resolve_defaults(task, flow, case[None], heading) for case in table]
    return [
        build_problem(flow, case_task, case, case_heading, objective, within, depart_between)
        for case, (case_task, case_heading) in zip(table, settings, strict=True)
    ]


def build_problem(
    flow: Flow,
    task: Task,
    case: ArrayLike,
    heading: HeadingMode = "given",
    objective: ObjectiveName = "time",
    within: float | None = None,
    depart_between: Sequence[float] | None = None,
) -> Problem:
    """Return a problem from values that are already validated, with no defaults derived.

    `case` is (x, y, theta, t0, target_x, target_y). The last three parameters are the keys of
    `Problem.options`; a window replaces the case's t0.
    """
    x, y, theta, t0, target_x, target_y = np.asarray(case, float).tolist()
    window = None
    if depart_between:
        t0, last_departure = depart_between
        window = t0, last_departure
    return Problem(
        flow, task, (x, y, theta), (target_x, target_y), t0, heading, window,
        objective=select_objective(task, objective, within),
    )  # fmt: skip


def select_objective(
    task: Task, name: ObjectiveName = "time", within: float | None = None
) -> Objective:
    """Return the objective for the task's goal and the options `objective` and `within`."""
    if name == "energy":
        assert within is not None
        return MinimumEnergy(within)
    return _FIXED_HORIZON_OBJECTIVES.get(task.goal_type, MinimumTime())


def check_objective_options(task: Task, objective: str, within: Any, depart_between: Any) -> None:
    """Raise `InputError` for an invalid combination of options, without loading the flow."""
    if objective not in get_args(ObjectiveName):
        raise make_unknown_name_error("objective", objective, list(get_args(ObjectiveName)))
    if objective == "energy" and within is None:
        raise InputError('`objective="energy"` needs a deadline; set `within` to the time allowed')
    if objective != "energy" and within is not None:
        raise InputError('`within` is the deadline of `objective="energy"`; set both or neither')
    if depart_between is not None and np.shape(depart_between) != (2,):
        raise InputError(
            "`depart_between` must be two times, the earliest and the latest departure, "
            f"not {depart_between!r}"
        )
    if (within is not None or depart_between is not None) and not has_target_set(task):
        option = "within" if within is not None else "depart_between"
        raise InputError(
            f"the goal '{task.goal}' has no arrival, which `{option}` requires; "
            "set `goal` to target or upstream"
        )


def _check_departure_times(flow: Flow, times: np.ndarray) -> None:
    t0 = times[np.abs(times).argmax()]
    if flow.period and abs(t0) > MAX_PERIODS * flow.period:
        raise InputError(
            f"t0 = {t0:g} is over {MAX_PERIODS:g} periods from 0, too far for floating-point time "
            f"to resolve the flow; use t0 = {t0 % flow.period:.9g}, which has the same phase"
        )


def _resolve_defaults(
    input_task: Task, flow: Flow, case: np.ndarray, heading: HeadingMode
) -> tuple[Task, HeadingMode]:
    """Return the task and heading mode of one `case` (1, 6), derived from that case alone."""
    task = derive_planning_task(input_task, flow, case)
    # A derived turn_limit only constrains the turn away from a fixed initial heading.
    derived = task.model_fields_set - input_task.model_fields_set
    if heading == "free" and "turn_limit" in derived and "turn_rate" in task.dynamics.inputs:
        heading = "control"
    return task, heading


def _parse_deadline(flow: Flow, within: Any) -> float:
    if parse_date(within):
        raise InputError(
            f"`within` is measured from the departure, so it cannot be the date {within}; "
            'set it to a duration, such as "20 days"'
        )
    if not 0 < (duration := flow.time_of(within)) < math.inf:
        raise InputError(f"`within` must be finite and above 0, not {within}")
    return duration


def _parse_window(flow: Flow, depart_between: Sequence[Any]) -> tuple[float, float]:
    first, last = map(flow.time_of, depart_between)
    if not -math.inf < first <= last < math.inf:
        raise InputError(
            "`depart_between` must be two finite times with the earlier one first, "
            f"not {depart_between[0]} and {depart_between[1]}"
        )
    if flow.duration is not None and not (0 <= first < flow.end and last <= flow.end):
        raise InputError(
            f"`depart_between` covers [{first:g}, {last:g}], which leaves the record; "
            f"keep it in [0, {flow.end:g}]"
        )
    return first, last
