"""The optimal departure time in a window, for any objective with a target set.

Coarse solutions sample the cost against the departure time. At the best local minima of that curve
the departure time becomes a variable of the collocation. If few samples are feasible, branch and
bound searches between them.
"""

import dataclasses
import math

import numpy as np

from navigation.trajectory import Trajectory
from optimal_control.collocation.coarse import CoarseSolution, CoarseSolver, refine_cheapest
from optimal_control.collocation.verification import VerifiedSolution
from optimal_control.objectives.arrival import ArrivalObjective
from optimal_control.problem import Plan, Problem
from optimal_control.reachability.departure_intervals import DepartureIntervals, get_distinct_window
from optimal_control.reachability.forward_sweep import SweepResult
from optimal_control.reachability.infeasibility import explain_unreachable
from optimal_control.search.departure_search import sample_departure_times
from wakes.projection import Limits

# Routes that stay within this fraction of the problem's distance share one local minimum.
SAME_BASIN_DISTANCE = 0.1
MAX_MINIMUM_COUNT = 3  # local minima of the curve whose departure time is optimised
MAX_COST_EXCESS = 0.05  # the fraction by which their sampled cost may exceed the best sample
MIN_SCAN_COVERAGE = 0.5  # if fewer departures have a route, the best may be among the others


def solve_departure_window(problem: Problem, region: Limits) -> Plan:
    """Return the plan at the best departure time in the window of a planar `problem`.

    `region` is the problem's region in user coordinates, for messages.
    """
    times = sample_departure_times(problem)
    scan = _DepartureScan(problem, times)
    if len(times) == 1:
        plan = _solve_departure(problem, times[0], region)
    elif solution := scan.find_best_solution():
        plan = _complete_plan(problem, solution, region)
        ends_in_record = times + plan.time <= max(problem.flow.end, times[0] + plan.time)
        if np.isfinite(scan.costs[ends_in_record]).mean() < MIN_SCAN_COVERAGE:
            plan = min(plan, _search_intervals(problem, scan, region), key=_compute_plan_cost)
    else:
        plan = _search_intervals(problem, scan, region)
    problem = dataclasses.replace(problem, t0=plan.t0)
    return dataclasses.replace(plan, problem=problem, departures=scan.build_table(plan))


def _solve_departure(problem: Problem, t0: float, region: Limits) -> Plan:
    return problem.objective.solve(problem.with_departure(t0), region)


def _compute_plan_cost(plan: Plan) -> float:
    return plan.problem.compute_cost(plan.route) if plan.route else math.inf


def _complete_plan(problem: Problem, solution: VerifiedSolution, region: Limits) -> Plan:
    """Solve the departure of `solution` in full, for its lower bound and any better route."""
    plan = _solve_departure(problem, solution.problem.t0, region)
    if solution.cost >= _compute_plan_cost(plan):
        return plan
    rollout, bound = solution.rollout, plan.lower_bound if plan.lower_bound < math.inf else math.nan
    return dataclasses.replace(
        plan, status="solved", reason="", time=rollout.time, miss=rollout.miss, lower_bound=bound,
        route=rollout.route,
    )  # fmt: skip


def _search_intervals(problem: Problem, scan: _DepartureScan, region: Limits) -> Plan:
    """Find a feasible departure that the scan missed, or prove that the window has none."""
    (first, last), plan = get_distinct_window(problem), None
    intervals = DepartureIntervals(problem)
    for t0 in intervals.find_candidates():
        plan = _solve_departure(problem, t0, region)
        if plan.route:
            optimum = scan.optimize_departure(t0, plan.route)
            solution = optimum.refine_and_verify() if optimum else None
            if solution and solution.cost < _compute_plan_cost(plan):
                return _complete_plan(problem, solution, region)
            return plan

    is_infeasible = problem.has_top_speed and intervals.is_infeasible
    if time_problem := scan.objective.create_feasibility_problem(problem):
        # The fastest departure may meet the deadline. Otherwise it shows the shortest feasible one.
        plan = _solve_departure(problem, solve_departure_window(time_problem, region).t0, region)
    elif is_infeasible:
        fixed = problem.with_departure(first)
        sweep = SweepResult("timeout", fixed.horizon)
        cause = explain_unreachable(fixed, sweep, region, last - first)
        reason = f"none of the window's departures has a route: {cause}"
        return Plan(fixed, "unreachable", reason, lower_bound=math.inf)
    plan = plan or _solve_departure(problem, first, region)
    if plan.route:
        return plan
    if is_infeasible:
        reason = f"none of the window's departures has a route; at the reported one, {plan.reason}"
        return dataclasses.replace(plan, status="unreachable", reason=reason)
    reason = (
        "none of the sampled departures has a route, but no lower bound excludes the whole window; "
        f"at the reported one, {plan.reason}"
    )
    return dataclasses.replace(plan, status="failed", reason=reason)


class _DepartureScan:
    """The best known coarse solution at each of the departure `times`."""

    def __init__(self, problem: Problem, times: np.ndarray) -> None:
        assert isinstance(problem.objective, ArrivalObjective)
        self.problem, self.objective, self.times = problem, problem.objective, times
        self.coarse_solver = CoarseSolver(self.objective.max_coarse_iterations)
        self.solve_departure = self.objective.create_departure_solver(self.coarse_solver)
        self.solutions: list[CoarseSolution | None] = [None] * len(times)
        self.warm_starts: set[tuple[int, float]] = set()  # (index, the seed's cost), already tried

    @property
    def costs(self) -> np.ndarray:
        return np.array([solution.cost if solution else math.inf for solution in self.solutions])

    def find_best_solution(self) -> VerifiedSolution | None:
        """Sample the curve, optimise its best local minima, and verify the cheapest."""
        self._sample_curve()
        costs = self.costs
        padded = np.pad(costs, 1, constant_values=math.inf)
        minima = np.flatnonzero((costs <= padded[:-2]) & (costs < padded[2:]))
        minima = minima[costs[minima].argsort()][:MAX_MINIMUM_COUNT]
        optima = []
        for index in minima:
            sample = self.solutions[index]
            if sample and sample.cost <= (1 + MAX_COST_EXCESS) * costs.min():
                optima.append(self.optimize_departure(sample.problem.t0, sample.route) or sample)
        return refine_cheapest(optima)

    def optimize_departure(self, t0: float, route: Trajectory) -> CoarseSolution | None:
        """Return the local optimum near `route`, with the departure time as a variable."""
        problem = dataclasses.replace(self.problem, t0=t0, window=get_distinct_window(self.problem))
        return self.coarse_solver.solve(problem, route)

    def build_table(self, plan: Plan) -> dict[str, np.ndarray]:
        """Return `Plan.departures`: a row for each sampled departure, and one for `plan`."""
        assert self.problem.window
        routes = {
            t0: solution.route if solution else None
            for t0, solution in zip(self.times, self.solutions, strict=True)
        }
        if len(self.times) == 1:  # all departures are equivalent
            routes = dict.fromkeys(self.problem.window, plan.route)
        routes[plan.t0] = plan.route
        times = sorted(routes)
        measures = {"time": lambda route: route.t[-1]}
        measures |= dict.fromkeys(self.problem.measure_names, self.problem.compute_cost)
        columns = {
            name: np.array([measure(route) if (route := routes[t]) else math.nan for t in times])
            for name, measure in measures.items()
        }
        return {"t0": np.array(times), **columns}

    def _sample_curve(self) -> None:
        """Search at the even indices, and continue their solutions to the odd ones."""
        count = len(self.times)
        for index in range(0, count, 2):
            self._search_departure(index)
            self._continue_solution(index, index - 1)
        # A search may miss a local minimum that its neighbour found.
        for index in range(1, count):
            self._continue_solution(index - 1, index)
        for index in reversed(range(count - 1)):
            self._continue_solution(index + 1, index)
        for index in range(1, count, 2):
            if not self.solutions[index] and self.solutions[index - 1]:
                self._search_departure(index)

    def _search_departure(self, index: int) -> None:
        problem = self.problem.with_departure(self.times[index])
        previous = self.solutions[index - 2 + index % 2] if index else None  # at an even index
        for solution in self.solve_departure(problem, previous.cost if previous else math.nan):
            self._keep_if_cheaper(index, solution)

    def _continue_solution(self, source: int, index: int) -> None:
        """Warm-start `index` from the solution at `source`, if that is cheaper and distinct."""
        costs, seed = self.costs, self.solutions[source]
        if index < 0 or not seed or costs[source] >= costs[index]:
            return
        if _is_same_basin(seed, self.solutions[index]) or (index, seed.cost) in self.warm_starts:
            return
        self.warm_starts.add((index, seed.cost))
        problem = self.problem.with_departure(self.times[index])
        if solution := self.coarse_solver.solve(problem, seed.route):
            self._keep_if_cheaper(index, solution)

    def _keep_if_cheaper(self, index: int, solution: CoarseSolution) -> None:
        if solution.cost < self.costs[index]:
            self.solutions[index] = solution


def _is_same_basin(first: CoarseSolution, second: CoarseSolution | None) -> bool:
    """Return whether two routes stay close at equal fractions of their durations."""
    if second is None:
        return False
    fractions = np.linspace(0, 1, 50)
    first_path, second_path = (
        np.interp(fractions * route.t[-1], route.t, route.x + 1j * route.y)
        for route in (first.route, second.route)
    )
    return bool(abs(first_path - second_path).max() < SAME_BASIN_DISTANCE * first.problem.distance)
