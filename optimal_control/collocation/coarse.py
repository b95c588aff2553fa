"""Collocation on one coarse mesh, which ranks many seeds before the best is refined."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from navigation.trajectory import Trajectory, subdivide_intervals
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.mesh import MAX_RECOVERABLE_MISS, solve_on_mesh
from optimal_control.collocation.refinement import solve_collocation
from optimal_control.collocation.transcription import Relaxation
from optimal_control.collocation.verification import VerifiedSolution
from optimal_control.problem import Problem
from optimal_control.simulation import get_route_scales
from solver.common.interrupts import defer_interrupts
from solver.errors import ComputationError

MESH_SPACING = 0.25  # in time scales; 2.5 times that of a refined solution's first mesh
RELAXATION = Relaxation(smoothing=0.03, min_improvement=2e-3, barrier=1e-4)
COST_TOLERANCE = 0.01  # the fraction by which a coarse solution may cost less than any real route


class CoarseSolution(NamedTuple):
    """A local optimum on a coarse mesh. It has not been verified by simulation."""

    problem: Problem  # at the route's departure time
    route: Trajectory
    cost: float

    def refine_and_verify(self) -> VerifiedSolution | None:
        """Return the refined and verified solution, or None if that fails."""
        try:
            return solve_collocation(self.problem, self.route, COST_TOLERANCE * self.cost)
        except ComputationError:
            return None


def refine_cheapest(solutions: Iterable[CoarseSolution]) -> VerifiedSolution | None:
    """Refine `solutions` in order of cost, and return the first that passes verification."""
    by_cost = sorted(solutions, key=lambda solution: solution.cost)
    return next(filter(None, map(CoarseSolution.refine_and_verify, by_cost)), None)


class CoarseSolver:
    """Solves one problem from many seeds and departure times, with shared CasADi functions."""

    def __init__(self, max_iterations: int) -> None:
        self.relaxation = RELAXATION._replace(max_iterations=max_iterations)
        self.equations: Equations | None = None

    def solve(self, problem: Problem, seed: Trajectory) -> CoarseSolution | None:
        """Return the local optimum near `seed`, or None if none reaches the target set."""
        equations = self.equations or Equations(problem, seed, get_route_scales(problem, seed))
        # The interval count is a multiple of 10, so that similar seeds share one IPOPT solver.
        block_count = math.ceil(seed.t[-1] / (MESH_SPACING * equations.scales.time) / 10)
        mesh = np.linspace(0, seed.t[-1], 10 * max(block_count, 2) + 1)
        try:
            with defer_interrupts():
                equations = equations.with_problem(problem)
                solution = solve_on_mesh(equations, mesh, seed.resample, self.relaxation)
        except ComputationError:
            return None
        self.equations = solution.equations  # which has now cached its elements
        if solution.miss > MAX_RECOVERABLE_MISS:
            return None
        route = solution.interpolate(subdivide_intervals(solution.route.t, 2))
        return CoarseSolution(solution.problem, route, problem.compute_cost(route))
