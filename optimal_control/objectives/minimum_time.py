"""The minimum-time route to a target set. `MinimumTime.solve` is the planner's main algorithm."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from navigation.trajectory import Trajectory
from optimal_control.objectives.arrival import ArrivalObjective, DepartureSolver
from optimal_control.obstacles import get_swept_obstacles
from optimal_control.problem import CollocationTerms, Plan, Problem
from optimal_control.reachability.bound_refinement import refine_lower_bound
from optimal_control.reachability.extents import Extents
from optimal_control.reachability.forward_sweep import sweep_forward
from optimal_control.reachability.infeasibility import diagnose_search_failure, explain_unreachable
from optimal_control.reachability.propagation import COARSE
from optimal_control.scales import (
    MAX_SEARCH_TIME_SCALES,
    estimate_direct_time,
    get_max_search_time,
    get_problem_scales,
)
from optimal_control.search.beam_search import BEAM_WIDTH
from optimal_control.search.departure_search import DepartureSearch
from optimal_control.search.roadmap import search_roadmap
from optimal_control.search.seeds import UNREFINED_REASON, Seed, search_arrival_seeds
from optimal_control.simulation import (
    Rollout,
    densify_route,
    extend_route,
    get_route_scales,
    simulate_route,
)
from solver.errors import ComputationError, InputError
from wakes.projection import Limits
from wakes.statistics import compute_flow_statistics

if TYPE_CHECKING:
    from optimal_control.collocation.coarse import CoarseSolution, CoarseSolver

# A seed that collocation lost is retried only if it would save this fraction of the travel time.
MIN_RETRY_SAVING = 0.02
RETRY_DILATIONS = (1e-3, 1e-4, 0.0)  # of the target set in successive solves, in length scales
MIN_ROADMAP_GAP = 0.02  # the roadmap's own error is about this, so it cannot close a smaller gap
ROADMAP_DEADLINE_FACTOR = 1.5  # over the beam's; the roadmap's cost depends little on its deadline


@dataclasses.dataclass(frozen=True)
class MinimumTime(ArrivalObjective):
    """Minimise the time until the swimmer enters the target set."""

    description = "minimum-time"
    max_coarse_iterations = 40  # a solve that needs more almost never converges to an arrival

    def solve(self, problem: Problem, region: Limits) -> Plan:
        if not problem.distance:
            return _plan_zero_duration(problem)
        if not problem.has_top_speed:
            return _solve_without_bound(problem)

        # 1. Lower bound: propagate the reachable set until it touches the target set.
        max_time = get_max_search_time(problem)
        is_truncated = max_time < problem.horizon
        sweep = sweep_forward(problem, max_duration=max_time if is_truncated else None)
        if is_truncated and sweep.termination == "timeout":
            return _report_excessive_duration(problem, max_time)
        if math.isinf(bound := sweep.bound):
            reason = explain_unreachable(problem, sweep, region)
            return Plan(problem, "unreachable", reason, lower_bound=bound)
        if bound and not _is_searchable(problem, bound):
            return _report_excessive_duration(problem, bound)

        search = _RouteSearch(problem, bound, sweep.extents)
        for deadline in _generate_deadlines(problem, bound):
            # 2. Beam search: find seeds in the basins of the fastest local minima.
            seeds = search.run_beam_search(deadline, problem.speed)
            # 3. Collocation, and 4. verification by simulation, from each promising seed.
            search.refine_seeds(seeds)
            search.search_narrow_channels()
            if search.has_met_deadline:
                break
        search.retry_lost_seeds()
        plan = search.build_plan(bound)

        # 5. Bound refinement: narrow the gap to the route, or prove that there is no route.
        if plan.status == "failed":
            return diagnose_search_failure(problem, region, plan)
        bound = refine_lower_bound(problem, plan.lower_bound, plan.time, sweep.extents)
        return dataclasses.replace(plan, lower_bound=bound)

    def compute_cost(self, problem: Problem, route: Trajectory) -> float:
        return float(route.t[-1])

    def add_collocation_terms(self, problem: Problem, terms: CollocationTerms) -> None:
        terms.add_arrival_constraint()
        terms.add_time_cost(1.0)

    def check_search_time(self, problem: Problem, max_search_time: float) -> None:
        """Accept any time limit, since the search stops at the first arrival."""
        if max_search_time >= problem.horizon:
            return
        max_speed = problem.speed + compute_flow_statistics(problem.flow, problem.limits).max_speed
        min_time = problem.distance / (max_speed * problem.max_scale_factor)
        if min_time > max_search_time:
            raise InputError(
                f"every route takes over {min_time:.3g}, but the planner's maximum search time is "
                f"{max_search_time:.3g}, since the flow varies on a time scale of "
                f"{max_search_time / MAX_SEARCH_TIME_SCALES:.2g}; "
                "choose a nearer `target`, or a flow without its fastest variations"
            )

    def create_departure_solver(self, coarse_solver: CoarseSolver) -> DepartureSolver:
        search = DepartureSearch()

        def solve_departure(problem: Problem, previous_time: float) -> list[CoarseSolution]:
            for seed in search.generate_seeds(problem, previous_time):
                if solution := coarse_solver.solve(problem, seed.route):
                    return [solution]
            return []

        return solve_departure


class _RouteSearch:
    """The state of a search over increasing deadlines.

    Attributes
    ----------
    best
        The fastest verified route so far.
    beam_route
        The beam search's latest arriving route, before collocation.
    lost_seeds
        The seeds from which collocation found no arrival.
    """

    def __init__(
        self, problem: Problem, bound: float = 0.0, extents: Extents | None = None
    ) -> None:
        self.problem, self.bound, self.extents = problem, bound, extents
        self.best: Rollout | None = None
        self.beam_route: Trajectory | None = None
        self.lost_seeds: list[Trajectory] = []
        self.seed_times: list[float] = []  # the durations of all seeds passed to collocation
        self.deadline, self.last_error = 0.0, ""
        self.has_beam_arrived = self.has_roadmap_seed = False

    @property
    def best_time(self) -> float:
        return self.best.time if self.best else math.inf

    @property
    def has_met_deadline(self) -> bool:
        return self.has_beam_arrived or self.best_time <= self.deadline

    def run_beam_search(self, deadline: float, speed: float | None) -> list[Seed]:
        """Return the seeds for `deadline`. Every search after the first has twice the width."""
        width = BEAM_WIDTH * (2 if self.deadline else 1)
        self.deadline = min(deadline, self.problem.horizon, self.best_time)
        seeds = search_arrival_seeds(self.problem, self.deadline, width, speed, self.extents)
        self.has_beam_arrived = bool(seeds) and seeds[-1].arrived
        if self.has_beam_arrived:
            self.beam_route = seeds[-1].route
        return seeds

    def refine_seeds(self, seeds: list[Seed]) -> None:
        """Run collocation from each arrival, and from each near miss that could be faster."""
        from optimal_control.collocation.refinement import refine_seed  # imports CasADi

        for route, arrived in seeds:
            if arrived or self._is_promising(route):
                self._try_seed(route, refine_seed)

    def search_narrow_channels(self) -> None:
        """Search the roadmap, if a channel too narrow for the beam may hold a faster route."""
        from optimal_control.collocation.refinement import refine_roadmap_seed  # imports CasADi

        problem = self.problem
        if self.has_roadmap_seed or self.bound > (1 - MIN_ROADMAP_GAP) * self.best_time:
            return
        if get_swept_obstacles(problem.flow, problem.limits).is_empty:
            return
        deadline = min(ROADMAP_DEADLINE_FACTOR * self.deadline, self.best_time, problem.horizon)
        if seed := search_roadmap(problem, deadline):
            self.has_roadmap_seed = True
            self._try_seed(seed, refine_roadmap_seed)

    def retry_lost_seeds(self) -> None:
        """Recover marginal arrivals by continuation: dilate the target set, then shrink it."""
        from optimal_control.collocation.refinement import refine_seed  # imports CasADi

        task = self.problem.task
        for route in self.lost_seeds:
            if not self.best or route.t[-1] > (1 - MIN_RETRY_SAVING) * self.best.time:
                continue
            length = get_route_scales(self.problem, route).length
            with contextlib.suppress(ComputationError):
                for dilation in RETRY_DILATIONS:
                    dilated = task.replace(arrival_radius=task.arrival_radius + dilation * length)
                    rollout = refine_seed(dataclasses.replace(self.problem, task=dilated), route)
                    route = rollout.route
                self.best = min(self.best, rollout, key=lambda rollout: rollout.time)

    def build_plan(self, bound: float) -> Plan:
        """Return the plan of the fastest verified route, which may be the beam's unrefined one."""
        problem, best, reason = self.problem, self.best, ""
        beam_time = float(self.beam_route.t[-1]) if self.beam_route else math.nan
        if self.beam_route and self.best_time > beam_time:
            scales = get_route_scales(problem, self.beam_route)
            route = extend_route(problem, densify_route(self.beam_route, scales), scales)
            unrefined = simulate_route(problem, route)
            if unrefined.succeeded and unrefined.time < self.best_time:
                # A smaller difference is only the cost of collocation's safety margins.
                if unrefined.time < self.best_time - 1e-3 * scales.time:
                    reason = UNREFINED_REASON
                best = unrefined
        if best:
            bound *= (
                best.time > 0
            )  # a point target may be within `POINT_TARGET_RADIUS` of the start
            return Plan(
                problem, "solved", reason, best.time, best.miss, bound, beam_time, best.route
            )
        reason = self.last_error
        if not self.beam_route:
            reason = (
                f"the search found no route within a time of {self.deadline:g}, "
                "which does not prove that there is none"
            )
        return Plan(problem, "failed", reason, lower_bound=bound, front_time=beam_time)

    def _is_promising(self, near_miss: Trajectory) -> bool:
        """Return whether its time is between the bound and the best, and unlike any tried."""
        time, time_scale = near_miss.t[-1], get_route_scales(self.problem, near_miss).time
        is_new = all(abs(time - other) >= 0.3 * time_scale for other in self.seed_times)
        min_time = max(self.bound - time_scale, self.bound / 2)
        return is_new and min_time < time < 1.02 * self.best_time

    def _try_seed(self, seed: Trajectory, refine: Callable[[Problem, Trajectory], Rollout]) -> None:
        self.seed_times.append(seed.t[-1])
        try:
            rollout = refine(self.problem, seed)
        except ComputationError as error:
            self.last_error = str(error)
            self.lost_seeds.append(seed)
        else:
            if rollout.time < self.best_time:
                self.best = rollout


def _plan_zero_duration(problem: Problem) -> Plan:
    """Return the plan of a start that is already in the target set."""
    states = problem.get_initial_states(np.array([problem.start]))
    no_controls = np.empty((0, len(problem.dynamics.inputs)))
    route = Trajectory.from_states(problem.dynamics, np.zeros(1), states, no_controls)
    rollout, bound = simulate_route(problem, route), 0.0 if problem.has_top_speed else math.nan
    return Plan(problem, "solved", "", 0.0, rollout.miss, bound, 0.0, rollout.route)


def _solve_without_bound(problem: Problem) -> Plan:
    """Run stages 2 to 4 for a swimmer without a top speed, which has no rigorous corridor.

    A first beam search is unrestricted. A second is restricted to routes that could beat its
    result at a speed that the result seldom exceeds.
    """
    search = _RouteSearch(problem)

    def search_until_arrival(deadlines: Iterable[float], speed: float | None) -> None:
        for deadline in deadlines:
            search.refine_seeds(search.run_beam_search(deadline, speed))
            search.search_narrow_channels()
            if search.has_met_deadline:
                return

    first_deadline = 4 * estimate_direct_time(problem)
    search_until_arrival(_generate_tripling_deadlines(problem, 0.0, first_deadline), None)
    if route := search.best.route if search.best else search.beam_route:
        search_until_arrival([1.02 * route.t[-1]], _estimate_top_speed(problem, route))
    elif math.isfinite(estimated_time := sweep_forward(problem, COARSE).bound):
        search_until_arrival(_generate_deadlines(problem, estimated_time), problem.speed)
    return search.build_plan(math.nan)


def _report_excessive_duration(problem: Problem, bound: float) -> Plan:
    reason = (
        f"every route takes over {bound:g}, which is too long to search; "
        "split the route at intermediate targets"
    )
    return Plan(problem, "failed", reason, lower_bound=bound)


def _generate_deadlines(problem: Problem, bound: float) -> Iterator[float]:
    """Return increasing deadlines, starting just above the lower bound.

    A tight deadline gives a narrow corridor and so small cells, and is nearly always met.
    """
    expected_time = max(bound, min(estimate_direct_time(problem), problem.horizon))
    slack = 0.03 * bound + 0.4 * get_problem_scales(problem, expected_time).time
    return _generate_tripling_deadlines(problem, bound, slack)


def _generate_tripling_deadlines(problem: Problem, bound: float, slack: float) -> Iterator[float]:
    """Yield `bound + slack`, tripling the slack each time, and finally the maximum search time."""
    while _is_searchable(problem, bound + slack):
        yield bound + slack
        slack *= 3
    yield get_max_search_time(problem)


def _is_searchable(problem: Problem, deadline: float) -> bool:
    return (
        deadline < problem.horizon
        and deadline < MAX_SEARCH_TIME_SCALES * get_problem_scales(problem, deadline).time
    )


def _estimate_top_speed(problem: Problem, route: Trajectory) -> float:
    """Return the 90th percentile of the speed relative to the flow, or the nominal speed."""
    midpoints = route.resample((route.t[1:] + route.t[:-1]) / 2)
    flow_velocity = problem.flow.velocity(midpoints.x, midpoints.y, problem.t0 + midpoints.t)
    speeds = np.hypot(*(np.diff([route.x, route.y]) / np.diff(route.t) - flow_velocity))
    return max(float(np.quantile(speeds, 0.9)), problem.speed)
