"""The objectives of the goals `direction` and `station`, which have no target set.

As in evaluation, a route runs until the time limit, or until it leaves the region or collides. A
route that terminates early still has a cost.
"""

import contextlib
import dataclasses
from abc import abstractmethod
from typing import Any

import numpy as np

from navigation.trajectory import Trajectory
from optimal_control.problem import CollocationTerms, Objective, Plan, Problem
from optimal_control.reachability.backward_sweep import compute_corridor
from optimal_control.reachability.infeasibility import format_problem_duration
from optimal_control.scales import Scales, get_problem_scales
from optimal_control.search.beam_search import (
    BEAM_WIDTH,
    Beam,
    BeamFilter,
    create_corridor_filter,
    create_cost_filter,
    get_step_times,
)
from optimal_control.search.seeds import UNREFINED_REASON, search_full_horizon
from optimal_control.simulation import Rollout, densify_route, simulate_route
from optimal_control.target_sets import TargetHalfPlane
from solver.errors import ComputationError
from wakes.projection import Limits

# In length scales. Smaller differences in cost come from collocation's safety margins.
COST_TOLERANCE = 1e-3
_TERMINATION_PHRASES = {"left": "leaves the region", "collided": "collides"}


class FixedHorizonObjective(Objective):
    """An objective whose routes last until the time limit. It has no lower bound."""

    def solve(self, problem: Problem, region: Limits) -> Plan:
        scales = get_problem_scales(problem, problem.horizon)
        candidates: list[tuple[Rollout, str]] = []  # each with its plan's `reason`

        def compute_rank(candidate: tuple[Rollout, str]) -> float:
            """Break near ties in favour of complete routes, and then of refined ones."""
            rollout, reason = candidate
            penalty = bool(reason) + 2 * (rollout.outcome != "timeout")
            return problem.compute_cost(rollout.route) + penalty * COST_TOLERANCE * scales.length

        for seed in self._search_seeds(problem, scales):
            unrefined = _simulate_to_termination(problem, seed, scales), UNREFINED_REASON
            if not candidates or compute_rank(unrefined) < min(map(compute_rank, candidates)):
                candidates.append(unrefined)
                with contextlib.suppress(ComputationError):
                    candidates.append((_refine_seed(problem, seed, scales), ""))
        rollout, reason = min(candidates, key=compute_rank)
        if phrase := _TERMINATION_PHRASES.get(rollout.outcome):
            time = format_problem_duration(problem, rollout.time, 4)
            note = f"the best route found {phrase} at t0 + {time}, before the time limit"
            reason = f"{note}; {reason}" if reason else note
        return Plan(problem, "solved", reason, rollout.time, route=rollout.route)

    @abstractmethod
    def compute_beam_costs(self, problem: Problem, beam: Beam) -> np.ndarray:
        """Return the cost of each trajectory in `beam`, if it terminated now."""

    @abstractmethod
    def create_beam_filter(
        self, problem: Problem, route: Trajectory, times: np.ndarray, scales: Scales
    ) -> BeamFilter:
        """Return a filter that keeps the trajectories that could improve on `route`."""

    def _search_seeds(self, problem: Problem, scales: Scales) -> list[Trajectory]:
        """Return the best complete route and the best that terminates early, where they exist.

        A second beam search, of twice the width, is restricted by the result of the first.
        """
        times = get_step_times(problem.horizon, scales)

        def compute_costs(beam: Beam) -> np.ndarray:
            return self.compute_beam_costs(problem, beam)

        beam_filter = create_cost_filter(BEAM_WIDTH, compute_costs)
        best, terminated = search_full_horizon(
            problem, times, BEAM_WIDTH, beam_filter, compute_costs
        )
        if best:
            beam_filter = self.create_beam_filter(problem, best, times, scales)
            second, _ = search_full_horizon(
                problem, times, 2 * BEAM_WIDTH, beam_filter, compute_costs
            )
            best = min(best, second or best, key=problem.compute_cost)
        return [route for route in (best, terminated) if route]


@dataclasses.dataclass(frozen=True)
class MaximumDisplacement(FixedHorizonObjective):
    """Maximise the displacement along the goal's axis, at the time limit or at termination."""

    description = "maximum-displacement"
    measure_names = ("score",)

    def compute_cost(self, problem: Problem, route: Trajectory) -> float:
        return -float(_compute_displacement(problem, complex(route.x[-1], route.y[-1])))

    def find_goal_position(self, problem: Problem) -> complex:
        return problem.origin

    def add_collocation_terms(self, problem: Problem, terms: CollocationTerms) -> None:
        terms.add_displacement_cost()

    def compute_measures(
        self, problem: Problem, route: Trajectory, diagonal: float
    ) -> dict[str, float]:
        displacement = -self.compute_cost(problem, route)
        return {"score": displacement / (problem.task.speed * problem.horizon)}

    def compute_beam_costs(self, problem: Problem, beam: Beam) -> np.ndarray:
        left, right, bottom, top = problem.limits  # a trajectory that left has stepped past them
        x = beam.states[:, 0].clip(left, right)
        y = beam.states[:, 1].clip(bottom, top)
        return -_compute_displacement(problem, x + 1j * y)

    def create_beam_filter(
        self, problem: Problem, route: Trajectory, times: np.ndarray, scales: Scales
    ) -> BeamFilter:
        end = complex(route.x[-1], route.y[-1])
        beyond_end = TargetHalfPlane(end, problem.goal_geometry.axis, 0.0)
        return create_corridor_filter(
            compute_corridor(problem, beyond_end, times[::2], problem.speed, scales, scales.length)
        )


@dataclasses.dataclass(frozen=True)
class MinimumMeanDistance(FixedHorizonObjective):
    """Minimise the mean distance from the target, which after termination is the diagonal."""

    description = "minimum-mean-distance"
    measure_names = ("mean_distance",)
    min_step_count = 300  # the length of each step contributes directly to the cost
    retries_near_obstacles = False  # station keeping makes the controls chatter, so it is slow

    def compute_cost(self, problem: Problem, route: Trajectory) -> float:
        return self.compute_measures(problem, route, problem.diagonal)["mean_distance"]

    def find_goal_position(self, problem: Problem) -> complex:
        return complex(*problem.target)

    def add_collocation_terms(self, problem: Problem, terms: CollocationTerms) -> None:
        terms.add_distance_cost()

    def compute_running_cost(self, problem: Problem, positions: np.ndarray) -> np.ndarray:
        return np.hypot(*(positions - problem.target).T)

    def compute_measures(
        self, problem: Problem, route: Trajectory, diagonal: float
    ) -> dict[str, float]:
        integral = np.trapezoid(_compute_target_distances(problem, route), route.t)
        mean_distance = _compute_mean_distance(problem, integral, route.t[-1], diagonal)
        return {"mean_distance": float(mean_distance)}

    def compute_beam_costs(self, problem: Problem, beam: Beam) -> np.ndarray:
        return _compute_mean_distance(problem, beam.distance_integral, beam.time, problem.diagonal)

    def create_beam_filter(
        self, problem: Problem, route: Trajectory, times: np.ndarray, scales: Scales
    ) -> BeamFilter:
        max_distance = 1.5 * _compute_target_distances(problem, route).max()
        return lambda step_index, beam: beam.min_distance <= max_distance


def _compute_displacement(problem: Problem, z: Any) -> Any:
    return ((z - problem.origin) / problem.goal_geometry.axis).real


def _compute_target_distances(problem: Problem, route: Trajectory) -> np.ndarray:
    return np.abs(route.x + 1j * route.y - complex(*problem.target))


def _compute_mean_distance(
    problem: Problem, integral: Any, end_time: float, diagonal: float
) -> Any:
    """Return the mean over the horizon, from the `integral` of the distance up to `end_time`."""
    return (integral + max(problem.horizon - end_time, 0.0) * diagonal) / problem.horizon


def _refine_seed(problem: Problem, seed: Trajectory, scales: Scales) -> Rollout:
    from optimal_control.collocation.refinement import refine_seed  # imports CasADi

    if problem.is_before_horizon(seed.t[-1]):  # its last step leaves the free space
        if len(seed.t) < 3:
            raise ComputationError("the seed terminates within one step")
        seed = seed.resample(seed.t[:-1])
    return _simulate_to_termination(problem, refine_seed(problem, seed).route, scales)


def _simulate_to_termination(problem: Problem, route: Trajectory, scales: Scales) -> Rollout:
    """Simulate `route`, then hold its last controls without turning until the time limit."""
    if problem.is_before_horizon(route.t[-1]):
        route = route.resample(np.append(route.t, problem.horizon))
    return simulate_route(problem, densify_route(route, scales), scales=scales)
