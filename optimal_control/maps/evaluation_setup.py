"""The task, cases and controller with which `navigation.evaluate` runs a map, in any flow."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

import wakes
from navigation.controllers.base import EvaluationSetup, PoseController
from navigation.task.areas import Disc
from navigation.task.cases import T0, TARGET_X, X, Y, is_in_free_space, test_cases, validate_cases
from navigation.task.task import Task
from optimal_control.maps.controller import MapController
from optimal_control.maps.query import MapSolution
from optimal_control.problem import Problem
from solver.errors import InputError
from wakes.flow import Flow

DEFAULT_CASE_COUNT = 1000
MAX_BATCH_COUNT = 30  # batches of that many test cases that are searched for reachable starts


class SolvedMap(Protocol):
    """The members of `TimeMap` that an evaluation needs."""

    @property
    def problem(self) -> Problem: ...
    @property
    def solution(self) -> MapSolution: ...
    def time(self, x: ArrayLike, y: ArrayLike, t: ArrayLike) -> np.ndarray: ...


def prepare_map_evaluation(
    time_map: SolvedMap, flow: Any, cases: Any, task: Task | None, changes: dict[str, Any]
) -> EvaluationSetup:
    """Validate the arguments of `navigation.evaluate`, and build the map's controller.

    The map's margin is a safety buffer, so by default the evaluation's margin is 0.
    """
    problem = time_map.problem
    true_flow = problem.flow if flow is None else wakes.load(flow)
    time_offset = true_flow.get_time_offset(problem.flow)
    requested_target = Task(target=changes["target"]).target if "target" in changes else None
    if requested_target and requested_target.centre != problem.target:
        raise InputError(
            f"this map's target is {_format_point(problem.target)}; omit `target`, or compute a "
            "map for the other target"
        )
    task = (task or problem.task.replace(margin=0)).pin_to_flow(problem.flow)
    task = task.replace(**changes | {"target": Disc(centre=problem.target, radius=0)})
    if task.goal == "target" and not task.arrival_radius:
        raise InputError(
            "`arrival_radius` is 0, and a controller with discrete time steps cannot hit a point; "
            "set it above 0"
        )
    if task.goal != problem.task.goal:
        raise InputError(
            f"`goal` is '{task.goal}', but this map is for '{problem.task.goal}'; omit `goal`"
        )

    if cases is None:
        cases = _select_default_cases(time_map, true_flow, task, time_offset)
    cases = validate_cases(cases, true_flow, task)
    _check_cases(problem, cases, time_offset)
    controller = MapController(problem, time_map.solution, task, time_offset)
    return EvaluationSetup(PoseController(controller.choose_headings, task), true_flow, cases, task)


def _select_default_cases(
    time_map: SolvedMap, true_flow: Flow, task: Task, time_offset: float
) -> np.ndarray:
    """Return the first test cases that are reachable in the map, with t0 in `true_flow`'s time."""
    flow, margin = time_map.problem.flow, time_map.problem.task.margin
    candidates = test_cases(flow, task.replace(margin=margin), MAX_BATCH_COUNT * DEFAULT_CASE_COUNT)
    if true_flow.duration:
        candidates[:, T0] = np.maximum(candidates[:, T0], -time_offset)
    selected: list[np.ndarray] = []
    for cases in np.split(candidates, MAX_BATCH_COUNT):
        x, y, t = cases[:, [X, Y, T0]].T
        is_reachable = np.isfinite(time_map.time(x, y, t))
        selected += list(cases[is_in_free_space(true_flow, task, x, y, t) & is_reachable])
        if len(selected) >= DEFAULT_CASE_COUNT:
            break
    if not selected:
        raise InputError(
            f"the map's target is unreachable from all {len(candidates):,} test cases; "
            "set another `start`"
        )
    return np.array(selected[:DEFAULT_CASE_COUNT]) + time_offset * (np.arange(6) == T0)


def _check_cases(problem: Problem, cases: np.ndarray, time_offset: float) -> None:
    """Require the map's target, and a start time that the map covers, in every case."""
    (left, right, bottom, top), (target_x, target_y) = problem.limits, problem.target
    x, y = cases[:, TARGET_X:].T
    errors = np.hypot(problem.flow.geometry.wrap_x(x, target_x) - target_x, y - target_y)
    worst = errors.argmax()
    if errors[worst] > 1e-5 * max(right - left, top - bottom):
        raise InputError(
            f"case {worst} has the target {_format_point((x[worst], y[worst]))}, but this map's "
            f"target is {_format_point(problem.target)}; use that target in every case"
        )
    t = cases[:, T0] - time_offset
    is_outside = (t < 0) | (t >= problem.flow.end)
    if problem.flow.duration is not None and is_outside.any():
        index = is_outside.argmax()
        raise InputError(
            f"case {index} starts at t0 = {cases[index, T0]:g}, outside the map's time range "
            f"[{time_offset:g}, {problem.flow.end + time_offset:g}); change its t0"
        )


def _format_point(point: tuple[float, float]) -> str:
    return "({:g}, {:g})".format(*point)
