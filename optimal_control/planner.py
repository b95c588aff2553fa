"""The planner's entry points: `plan` solves one problem, and `replay` simulates its solution."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from navigation.task.cases import validate_cases
from navigation.task.published import TaskLike
from optimal_control.problem import HeadingMode, Plan, Problem, steers_by_heading
from optimal_control.problem_setup import ObjectiveName, create_problem
from optimal_control.projection import project_problem
from optimal_control.scales import get_max_search_time
from optimal_control.search.departure_search import sample_departure_times
from optimal_control.simulation import Rollout, extend_route, get_route_scales, simulate_route
from wakes.flow import Flow


def plan(
    flow: str | Path | Flow,
    start: Sequence[float],
    target: Sequence[float] | None = None,
    t0: Any = 0.0,
    task: TaskLike = None,
    heading: HeadingMode | None = None,
    *,
    objective: ObjectiveName = "time",
    within: Any = None,
    depart_between: Sequence[Any] | None = None,
) -> Plan:
    """Compute the optimal route through a known flow.

    Parameters
    ----------
    flow
        A flow, its name or its file.
    start
        The initial pose (x, y, theta), or the position (x, y) to optimise the initial heading.
    target
        The target position (x, y). Only the goal "target" always requires it.
    t0
        The departure: a time, a duration such as "3 h", or a date.
    task
        The swimmer, goal, arrival radius, region, margin and time limit.
    heading : {"given", "free", "control"}, optional
        "given" fixes the initial heading, "free" optimises it, and "control" also removes the turn
        limit. The default is "given" if `start` has a theta, and "free" otherwise.
    objective : {"time", "energy"}
        What to minimise on the way to a target. The goals "direction" and "station" have their
        own objectives.
    within
        The maximum travel time, which the objective "energy" requires.
    depart_between
        The earliest and latest departures, in place of `t0`, to optimise the departure too.

    Returns
    -------
    Plan
        The status, travel time, lower bound and route.

    Raises
    ------
    InputError
        If the arguments are invalid, or the problem is too long to search. An infeasible problem
        raises nothing: its status is "unreachable".

    Notes
    -----
    After the problem is set up, the minimum-time route is computed in five stages, which
    `objectives.minimum_time.MinimumTime.solve` runs in order: a lower bound from reachable sets,
    a global beam search, direct collocation, verification by simulation, and refinement of the
    bound. The other objectives reuse these stages.

    Examples
    --------
    >>> result = plan("street", start=(-12, -2, 0), target=(-12, 2))
    >>> t, x, y, theta = result.route
    """
    options = {"objective": objective, "within": within, "depart_between": depart_between}
    return solve_problem(create_problem(flow, start, target, t0, task, heading, **options))


def solve_problem(problem: Problem) -> Plan:
    """Project `problem` to a plane, solve it there, and return its plan in user coordinates."""
    check_problem_size(problem)
    projected = project_problem(problem)
    if problem.window:
        from optimal_control.objectives.departure import solve_departure_window  # imports CasADi

        solution = solve_departure_window(projected.planar, problem.limits)
    else:
        solution = problem.objective.solve(projected.planar, problem.limits)
    if solution.route:
        measures: dict[str, Any] = projected.measure_route(solution.route)
        solution = dataclasses.replace(solution, **measures)
    return projected.unproject_plan(solution)


def check_problem_size(problem: Problem) -> None:
    """Raise `InputError` if the distance, time limit or departure window is too long to search."""
    planar = project_problem(problem).planar
    planar.objective.check_search_time(planar, get_max_search_time(planar))
    if planar.window:
        sample_departure_times(planar)


def replay(plan: Plan, start: Sequence[float] | None = None) -> Rollout:
    """Simulate the controls of a plan open loop.

    A route ends on the boundary of the target set. The simulation therefore continues straight
    ahead for one time scale, so that a swimmer that is only late still arrives.

    Parameters
    ----------
    plan
        A solved plan.
    start
        Another initial pose (x, y, theta), or a position (x, y) with the plan's initial heading.

    Returns
    -------
    Rollout
        The `outcome`, the simulated `route` and the minimum distance from the target, `miss`.
    """
    problem, projected = plan.problem, project_problem(plan.problem)
    planar, route = projected.planar, projected.project_route(plan.require_route())
    scales = get_route_scales(planar, route)
    if start is not None:
        keeps_heading = np.shape(start) == (2,) or steers_by_heading(problem.dynamics)
        pose = (*start[:2], route.theta[0]) if keeps_heading else start
        case = [*pose, problem.t0, *problem.target]
        x, y, theta = validate_cases([case], problem.flow, problem.task.replace(margin=0))[0, :3]
        start = *projected.projection.project(x, y), theta
    rollout = simulate_route(planar, extend_route(planar, route, scales), start, scales)
    route = projected.unproject_route(rollout.route).with_flow(problem.flow, problem.t0)
    return rollout._replace(route=route)
