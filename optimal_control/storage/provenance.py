"""The provenance of a batch of plans, and the task settings that restore its problems."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from navigation.learning.provenance import hash_user_code
from navigation.task import paper
from navigation.task.areas import Box
from navigation.task.task import Task
from optimal_control.problem import HeadingMode, Problem, steers_by_heading
from solver.common.code_hash import hash_code
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance, hash_json
from solver.common.registry import is_built_in
from wakes.flow import Flow

# The fields of `Task` that the planner reads, besides `power` if the objective is energy.
_PLANNER_FIELDS = {
    "swimmer",
    "speed",
    "turn_limit",
    "goal",
    "direction",
    "arrival_radius",
    "region",
    "margin",
    "time_step",
    "max_steps",
}


def get_batch_provenance(problems: Sequence[Problem]) -> Provenance:
    """Return everything that the plans for `problems` depend on. They share one flow."""
    first, cases = problems[0], np.array([problem.case for problem in problems])
    settings, varying = _tabulate_settings(problems, _get_effective_settings)
    settings |= {name: f"per case, {hash_json(values)}" for name, values in varying.items()}
    settings = {"flow": first.flow.settings, **settings}
    settings |= {"count": len(cases), "cases": hash_cases(cases)}
    code: dict[str, Any] = {BUILT_IN_CODE_KEY: hash_code(Problem)}
    code |= hash_user_code({"swimmer": type(first.task.swimmer)}, first.task)
    if first.flow.code:
        code["flow"] = first.flow.code
    return Provenance("plan", settings, code)


def hash_cases(cases: np.ndarray) -> str:
    """Return the SHA-256 of a float64 array of cases, of shape (count, 6)."""
    return hashlib.sha256(cases.tobytes()).hexdigest()


def serialize_tasks(problems: Sequence[Problem]) -> dict[str, Any]:
    """Return the entries of plan.json from which `deserialize_tasks` restores each case's task.

    `task` and `heading` are those of case 0. `per_case` lists each setting that varies.
    """
    first, varying = _tabulate_settings(problems, _serialize_task)
    return {"heading": first.pop("heading"), "task": first, "per_case": varying}


def deserialize_tasks(description: dict[str, Any], flow: Flow) -> list[tuple[Task, HeadingMode]]:
    """Return the task and the heading mode of each case, from plan.json of any format version."""
    settings = description["settings"]
    case_count = settings["count"]
    if description["format_version"] == 1:
        return [(restore_version_1_task(settings["task"], flow), settings["heading"])] * case_count
    first = description["task"] | {"heading": description["heading"]}
    varying = description.get("per_case", {})  # absent before format version 3

    def restore_case(index: int) -> tuple[Task, HeadingMode]:
        fields = first | {name: values[index] for name, values in varying.items()}
        heading = fields.pop("heading")
        return Task(**fields), heading

    return list(map(restore_case, range(case_count))) if varying else [restore_case(0)] * case_count


def restore_version_1_task(stored: dict[str, Any], flow: Flow) -> Task:
    """Return a task of format version 1, which implied the paper's region if the flow covers it."""
    task, (left, right, bottom, top) = Task(**stored), paper.REGION
    lower, upper = np.reshape(flow.bounds, (2, 2)).T
    is_covered = all(lower <= (left, bottom)) and all(upper >= (right, top))
    if task.region is None and is_covered and not paper.is_paper_flow(flow):
        return task.replace(region=Box(x=(left, right), y=(bottom, top)))
    return task


def _tabulate_settings(
    problems: Sequence[Problem], get_settings: Callable[[Problem], dict[str, Any]]
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Return the settings of the first problem, and all values of each setting that varies."""
    if all(problem.task is problems[0].task for problem in problems):
        problems = problems[:1]
    rows = [get_settings(problem) for problem in problems]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return rows[0], {
        name: values for name, values in columns.items() if values.count(values[0]) < len(values)
    }


def _serialize_task(problem: Problem) -> dict[str, Any]:
    """Return the settings that define the same problem again."""
    task = problem.task
    if task.goal == "direction" or problem.flow.is_tiled:  # the region follows from `task.start`
        task = task.replace(region=Box(x=problem.limits[:2], y=problem.limits[2:]))
    fields = _PLANNER_FIELDS | ({"power"} if problem.objective.optimizes_speed else set())
    return task.model_dump(mode="json", include=fields) | {"heading": problem.heading}


def _get_effective_settings(problem: Problem) -> dict[str, Any]:
    """Return only the settings that affect this problem's plan, so that no other prevents reuse."""
    task, axis = problem.task, problem.goal_geometry.axis
    heading = "control" if steers_by_heading(problem.dynamics) else problem.heading
    settings = {"swimmer": task.swimmer, "speed": task.speed, "heading": heading, "goal": task.goal}
    # A user's swimmer may read the turn limit in its `rates`, even where its turning is free.
    if heading != "control" or not is_built_in(type(task.swimmer)):
        settings["turn_limit"] = task.turn_limit
    if problem.target_set is not None:
        settings["arrival_radius"] = task.arrival_radius
    if problem.objective.optimizes_speed:
        settings["power"] = task.power
    if task.margin:
        settings["margin"] = task.margin
    # Derived values are rounded, so that rounding errors do not prevent reuse.
    if axis:
        settings["direction"] = round(float(np.angle(axis, deg=True)), 6)
    settings |= problem.options
    return settings | {"region": problem.limits, "time_limit": float(f"{task.time_limit:.12g}")}
