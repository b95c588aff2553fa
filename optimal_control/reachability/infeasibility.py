"""The cause of an unreachable target, found by relaxing constraints and sweeping again."""

import dataclasses
import functools
import itertools
import math
from typing import Literal

import numpy as np

from navigation.task.areas import Box, format_limits
from optimal_control.problem import Plan, Problem
from optimal_control.reachability.bound_refinement import is_deadline_infeasible
from optimal_control.reachability.forward_sweep import SweepResult, sweep_forward
from optimal_control.reachability.propagation import COARSE, get_max_turn
from optimal_control.scales import get_problem_scales
from solver.common.quantities import format_duration
from wakes.fields import ScalarSplines
from wakes.projection import Limits

Constraint = Literal["turn limit", "time limit", "region", "obstacles"]

# The relaxed time limit is the larger of these multiples of the time limit and of distance / speed.
TIME_LIMIT_FACTOR = 4
STILL_WATER_TIME_FACTOR = 20
REGION_FACTOR = 3  # the relaxed region's width and height, over the region's
MAX_CORRIDOR_DURATION = 200  # in time scales; after a failed search, a longer sweep is too slow


def explain_unreachable(
    problem: Problem, sweep: SweepResult, region: Limits, departure_span: float = 0.0
) -> str:
    """Return the cause and the remedy for a problem that has been proved infeasible.

    `sweep` is its forward sweep, and `region` is in user coordinates. The proof covers departures
    up to `departure_span` after `problem.t0`.
    """
    relaxations = _Relaxations(problem, departure_span)
    if math.isfinite(sweep.bound) and _has_turn_limit(problem) and relaxations.can_arrive():
        # Only the sweep by heading sectors has excluded every route.
        return _describe_constraints(relaxations, [("turn limit",)], region)
    if alternatives := relaxations.find_sufficient_sets():
        return _describe_constraints(relaxations, alternatives, region)

    if sweep.termination != "disconnected":
        sweep = relaxations.sweep_without("time limit")
    if sweep.termination == "disconnected":
        margin_remedy = ", or lower `margin`" if problem.task.margin else ""
        return f"obstacles separate the start from the target; move one of them{margin_remedy}"
    if sweep.termination == "stalled":
        if len(problem.flow.obstacles.layers) and relaxations.can_arrive("time limit", "obstacles"):
            return (
                "obstacles block every route that the current allows at this speed; "
                "raise `speed`, or move the start or the target"
            )
        return "the current keeps any swimmer of this speed from the target; raise `speed`"
    if (remaining_time := problem.flow.end - problem.t0) <= relaxations.max_duration:
        return (
            f"the record ends {format_problem_duration(problem, remaining_time)} after the start, "
            "before any swimmer of this speed can arrive; start earlier, or use a longer record"
        )
    return (
        f"no swimmer of this speed can arrive {_describe_time_limit(problem)}, or within "
        f"{format_problem_duration(problem, sweep.time)}; "
        f"raise `speed` or `{problem.objective.time_limit_parameter}`"
    )


def diagnose_search_failure(problem: Problem, region: Limits, plan: Plan) -> Plan:
    """Return an `unreachable` plan if a finer sweep proves it, and the failed `plan` otherwise.

    These sweeps resolve thin walls and the turn limit, which is too slow to do for every plan.
    """
    sweep = sweep_forward(problem, resolve_walls=True)
    max_horizon = MAX_CORRIDOR_DURATION * get_problem_scales(problem, problem.horizon).time
    if math.isinf(sweep.bound) or (
        problem.horizon <= max_horizon
        and is_deadline_infeasible(problem, sweep.bound, problem.horizon)
    ):
        reason = explain_unreachable(problem, sweep, region)
        return Plan(problem, "unreachable", reason, lower_bound=math.inf)
    return dataclasses.replace(plan, lower_bound=max(plan.lower_bound, sweep.bound))


def format_problem_duration(problem: Problem, duration: float, digits: int = 6) -> str:
    """Return `duration` as text, with a unit of time if the problem's flow has SI units."""
    return format_duration(duration, "s" * (problem.flow.unit_system == "SI"), digits)


class _Relaxations:
    """Cached sweeps of one problem without some of its constraints."""

    def __init__(self, problem: Problem, departure_span: float = 0.0) -> None:
        self.problem, self.departure_span = problem, departure_span
        self.max_duration = departure_span + max(
            TIME_LIMIT_FACTOR * problem.time_limit,
            STILL_WATER_TIME_FACTOR * problem.distance / problem.speed,
        )
        self._get_sweep = functools.cache(self._run_sweep)

        is_active: dict[Constraint, bool] = {
            "turn limit": _has_turn_limit(problem) and not departure_span,
            "time limit": problem.time_limit < problem.flow.end - problem.t0,
            "region": _widen_region(problem).limits != problem.limits,
        }
        self.constraints = tuple(name for name in is_active if is_active[name])

    def find_sufficient_sets(self) -> list[tuple[Constraint, ...]]:
        """Return the smallest sets of constraints without which the swimmer arrives."""
        if (
            self.departure_span
            and "time limit" in self.constraints
            and self.can_arrive("time limit")
        ):
            # A sweep over a window limits the arrival time only, so it cannot test the others.
            return [("time limit",)]
        if self.can_arrive(*self.constraints):
            for size in range(1, len(self.constraints) + 1):
                subsets = itertools.combinations(self.constraints, size)
                if sufficient := [subset for subset in subsets if self.can_arrive(*subset)]:
                    return sufficient
        return []

    def can_arrive(self, *constraints: Constraint) -> bool:
        """Return whether the swimmer arrives once `constraints` are relaxed."""
        return self.sweep_without(*constraints).termination == "arrived"

    def sweep_without(self, *constraints: Constraint) -> SweepResult:
        return self._get_sweep(frozenset(constraints) & {*self.constraints, "obstacles"})

    def _run_sweep(self, constraints: frozenset[Constraint]) -> SweepResult:
        # The lower speed cancels the sweep's speed margin, so that an arrival is a real one.
        speed = self.problem.task.speed / (1 + 2 * COARSE.speed_margin)
        problem = dataclasses.replace(self.problem, task=self.problem.task.replace(speed=speed))
        if "turn limit" in constraints:
            problem = dataclasses.replace(problem, heading="free")
        if "region" in constraints:
            problem = _widen_region(problem)
        if "obstacles" in constraints:
            flow = dataclasses.replace(problem.flow, obstacles=ScalarSplines(math.inf))
            problem = dataclasses.replace(problem, flow=flow)
        return sweep_forward(
            problem,
            COARSE,
            departure_span=self.departure_span,
            max_duration=self.max_duration if "time limit" in constraints else None,
            resolve_walls=True,
        )


def _describe_constraints(
    relaxations: _Relaxations, alternatives: list[tuple[Constraint, ...]], region: Limits
) -> str:
    """Name the constraints. Relaxing all of those in any one of `alternatives` is a remedy."""
    problem, names = relaxations.problem, set(itertools.chain(*alternatives))
    if names == {"region"}:
        return f"any route would have to leave the region ({format_limits(region)}); widen it"
    conditions: dict[Constraint, str] = {
        "time limit": _describe_time_limit(problem),
        "region": f"inside the region ({format_limits(region)})",
        "turn limit": f"from the start's heading at `turn_limit={problem.turn_limit:g}`",
    }
    actions: dict[Constraint, str] = {
        "turn limit": "raise `turn_limit`",
        "time limit": f"raise `{problem.objective.time_limit_parameter}`",
        "region": "widen the region",
    }
    if alternatives == [("time limit",)] and not relaxations.departure_span:
        duration = format_problem_duration(problem, relaxations.sweep_without("time limit").time, 2)
        actions["time limit"] += f" (the route takes roughly {duration})"
    condition = " ".join(text for name, text in conditions.items() if name in names)
    remedy = ", or ".join(" and ".join(map(actions.__getitem__, each)) for each in alternatives)
    return f"no swimmer of this speed can arrive {condition}; {remedy}"


def _describe_time_limit(problem: Problem) -> str:
    return f"within the time limit of {format_problem_duration(problem, problem.time_limit)}"


def _has_turn_limit(problem: Problem) -> bool:
    """Return whether the sweeps apply a turn limit, which needs a fixed initial heading."""
    return math.isfinite(get_max_turn(problem, 1.0))


def _widen_region(problem: Problem) -> Problem:
    ranges = np.reshape(problem.limits, (2, 2))
    x, y = ranges + (REGION_FACTOR - 1) / 2 * np.diff(ranges) * [-1, 1]
    task = problem.task.replace(region=Box(x=x.tolist(), y=y.tolist()))
    if axis := problem.goal_geometry.axis:  # the flow in a larger region must not change the axis
        task = task.replace(direction=[axis.real, axis.imag])
    return dataclasses.replace(problem, task=task)
