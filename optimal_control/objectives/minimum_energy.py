"""The minimum-energy route that arrives within a deadline.

The minimum-time route decides whether the deadline is feasible, and bounds the energy from above.
Dynamic programming then finds seeds, coarse collocation ranks them, and the best is refined.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from navigation.swimmers.kinds import Direct, Point
from navigation.task.task import Task
from navigation.trajectory import Trajectory
from optimal_control.objectives.arrival import ArrivalObjective, DepartureSolver
from optimal_control.objectives.minimum_time import MinimumTime
from optimal_control.problem import CollocationTerms, HeadingMode, Plan, Problem
from optimal_control.reachability.bound_refinement import is_deadline_infeasible
from optimal_control.reachability.forward_sweep import sweep_forward
from optimal_control.reachability.infeasibility import explain_unreachable, format_problem_duration
from optimal_control.search.energy_search import MAX_ENERGY_RATIO, search_minimum_energy_routes
from optimal_control.simulation import Rollout
from solver.errors import InputError
from wakes.projection import Limits

if TYPE_CHECKING:
    from optimal_control.collocation.coarse import CoarseSolution, CoarseSolver


class SearchSettings(NamedTuple):
    """The resolution of one run of the energy search."""

    time_step: float  # in time scales
    beam_width: int
    max_seed_count: int


# Long steps resolve low speeds, and short steps resolve eddies and obstacles.
SEARCHES = SearchSettings(1.0, 2500, 2), SearchSettings(0.5, 3500, 3), SearchSettings(0.3, 3000, 1)
# Cheaper searches, which run at many departure times.
DEPARTURE_SEARCHES = SearchSettings(1.0, 1500, 1), SearchSettings(0.5, 1500, 1)

# Fractions of the incumbent route's energy.
INCUMBENT_SEED_FRACTION = 0.5  # if every local minimum costs more, the incumbent is a seed too
NEGLIGIBLE_FRACTION = 1e-3  # a route that costs less ends the search

UNREFINED_REASON = "collocation found no cheaper route, so the minimum-time route is returned"


@dataclasses.dataclass(frozen=True)
class MinimumEnergy(ArrivalObjective):
    """Minimise the integral of the task's power, subject to arrival by the time `within`."""

    within: float

    description = "minimum-energy"
    measure_names = ("energy",)
    time_limit_parameter = "within"
    optimizes_speed = True
    max_coarse_iterations = 250  # the headings of a swimmer that mostly drifts converge slowly

    def solve(
        self, problem: Problem, region: Limits, searches: Sequence[SearchSettings] = SEARCHES
    ) -> Plan:
        fastest = self.solve_minimum_time(problem, region)
        if fastest.route is None or fastest.time > problem.horizon:
            return _report_missed_deadline(problem, fastest, region)
        return minimize_energy(problem, fastest, searches)

    def solve_minimum_time(self, problem: Problem, region: Limits) -> Plan:
        """Return the minimum-time plan, which may exceed the deadline."""
        time_problem = self.create_feasibility_problem(problem)
        return time_problem.objective.solve(time_problem, region)

    def create_feasibility_problem(self, problem: Problem) -> Problem:
        """Allow at least twice the deadline, so that a late plan can report its travel time."""
        task = problem.task
        if task.time_limit < 2 * self.within:
            task = task.replace(time_step=2 * self.within / task.max_steps)
        return dataclasses.replace(problem, task=task, objective=MinimumTime())

    def compute_cost(self, problem: Problem, route: Trajectory) -> float:
        return problem.compute_energy(route)

    def add_collocation_terms(self, problem: Problem, terms: CollocationTerms) -> None:
        terms.add_arrival_constraint()
        terms.add_energy_cost(_get_reference_power(problem))
        terms.add_time_cost(0.0)

    @property
    def options(self) -> dict[str, Any]:
        return {"objective": "energy", "within": self.within}

    def adapt_task(self, task: Task, heading: HeadingMode) -> tuple[Task, HeadingMode]:
        """Replace the swimmers `point` and `direct` by `throttled`, which controls its speed."""
        if type(task.swimmer) in (Point, Direct):
            heading = "control" if type(task.swimmer) is Direct else heading
            task = task.replace(swimmer="throttled")
        if not any(c.name == "speed" and c.low >= 0 for c in task.dynamics.controls):
            raise InputError(
                f"the swimmer '{task.swimmer.kind}' cannot choose its speed, so it cannot save "
                "energy; set `swimmer` to point, direct, throttled or one that has a non-negative "
                "control named 'speed'"
            )
        if task.power.exponent < 1:
            raise InputError(
                f"`power.exponent` must be 1 or more, not {task.power.exponent:g}: below 1, bursts "
                "at full speed beat any steady speed, and the planner does not search for them"
            )
        if not task.power(task.speed):
            raise InputError(
                "the swimmer uses no energy on any route; raise `power.drag` or `power.idle`"
            )
        return task, heading

    def get_time_limit(self, task: Task) -> float:
        return self.within

    def compute_measures(
        self, problem: Problem, route: Trajectory, diagonal: float
    ) -> dict[str, float]:
        return {"energy": problem.compute_energy(route)}

    def compute_gap(self, time: float, lower_bound: float) -> float:
        return math.nan  # the bound is on the time, which is not minimised

    def create_departure_solver(self, coarse_solver: CoarseSolver) -> DepartureSolver:
        def solve_departure(problem: Problem, previous_energy: float) -> list[CoarseSolution]:
            max_energy = problem.task.power(problem.speed) * problem.horizon
            return _find_local_minima(problem, coarse_solver, max_energy, DEPARTURE_SEARCHES)

        return solve_departure


def minimize_energy(
    problem: Problem,
    fastest: Plan,
    searches: Sequence[SearchSettings] = SEARCHES,
    incumbent: Plan | None = None,
) -> Plan:
    """Return the minimum-energy plan of a problem whose deadline is feasible.

    Parameters
    ----------
    problem
        A planar minimum-energy problem.
    fastest
        Its minimum-time plan, which meets the deadline.
    searches
        The runs of the energy search.
    incumbent
        The cheapest known plan that meets the deadline; by default `fastest`.
    """
    incumbent = incumbent or fastest
    best, reason = Rollout("arrived", incumbent.require_route(), incumbent.miss), ""
    if fastest.time and problem.task.power.drag:  # without drag, the fastest route is the cheapest
        if rollout := _search_and_refine(problem, best.route, searches):
            best = min(best, rollout, key=lambda rollout: problem.compute_cost(rollout.route))
        elif incumbent is fastest:
            reason = UNREFINED_REASON
    bound = fastest.lower_bound
    return Plan(problem, "solved", reason, best.time, best.miss, bound, route=best.route)


def _search_and_refine(
    problem: Problem, incumbent: Trajectory, searches: Sequence[SearchSettings]
) -> Rollout | None:
    """Return the cheapest local minimum that passes verification, if any does."""
    from optimal_control.collocation import coarse  # imports CasADi

    solver = coarse.CoarseSolver(MinimumEnergy.max_coarse_iterations)
    max_energy = problem.compute_cost(incumbent)
    minima = _find_local_minima(problem, solver, max_energy, searches)
    if all(minimum.cost > INCUMBENT_SEED_FRACTION * max_energy for minimum in minima):
        # Under a tight deadline, the search or the coarse mesh may be too slow to arrive at all.
        fallback = coarse.CoarseSolution(problem, incumbent, max_energy)
        minima.append(solver.solve(problem, incumbent) or fallback)
    solution = coarse.refine_cheapest(minima)
    return solution.rollout if solution else None


def _find_local_minima(
    problem: Problem, solver: CoarseSolver, best_energy: float, searches: Sequence[SearchSettings]
) -> list[CoarseSolution]:
    """Return coarse local minima from the seeds that could improve on `best_energy`."""
    minima = []
    reference_energy = min(best_energy, _get_reference_power(problem) * problem.horizon / 10)
    target_energy = NEGLIGIBLE_FRACTION * reference_energy
    for time_step, beam_width, max_seed_count in searches:
        seeds = search_minimum_energy_routes(
            problem, time_step, beam_width, MAX_ENERGY_RATIO * best_energy, target_energy
        )
        for seed in itertools.islice(seeds, max_seed_count):
            if minimum := solver.solve(problem, seed):
                minima.append(minimum)
                best_energy = min(best_energy, minimum.cost)
            if best_energy < target_energy:
                return minima
    return minima


def _get_reference_power(problem: Problem) -> float:
    """Return the power at the top speed or, if lower, at 10 × distance / horizon."""
    speed = min(problem.speed, 10 * problem.distance / problem.horizon or problem.speed)
    return float(problem.task.power(speed))


def _report_missed_deadline(problem: Problem, fastest: Plan, region: Limits) -> Plan:
    """Return `unreachable` if a lower bound excludes the deadline, and `failed` otherwise."""
    bound, deadline = fastest.lower_bound, problem.time_limit
    if fastest.status == "unreachable":  # its own reason refers to the extended time limit
        reason = explain_unreachable(problem, sweep_forward(problem), region)
        return Plan(problem, "unreachable", reason, lower_bound=bound)

    facts = []
    if fastest.route:
        duration = format_problem_duration(problem, fastest.time)
        facts.append(f"the fastest route found takes {duration}")
    deadline_text = format_problem_duration(problem, deadline)
    if fastest.route and bound <= deadline and is_deadline_infeasible(problem, bound, deadline):
        bound = deadline
    elif not bound > deadline:  # the bound may be NaN
        reason = fastest.reason
        if fastest.route:
            reason = f"{facts[0]}, but no lower bound excludes {deadline_text}; raise `within`"
        return Plan(problem, "failed", reason, lower_bound=bound)
    facts.append(f"every route takes more than {format_problem_duration(problem, bound)}")
    reason = f"the deadline is {deadline_text}, but {' and '.join(facts)}; raise `within`"
    return Plan(problem, "unreachable", reason, lower_bound=bound)
