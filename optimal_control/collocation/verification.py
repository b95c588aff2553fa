"""Verification of a collocation solution by simulation, with defect correction."""

import math
from typing import NamedTuple

import numpy as np

from optimal_control.collocation.transcription import Transcription
from optimal_control.problem import Problem
from optimal_control.simulation import (
    POINT_TARGET_RADIUS,
    Rollout,
    compute_interval_defects,
    densify_route,
    simulate_route,
)
from solver.errors import ComputationError

MAX_CORRECTION_COUNT = 6  # each costs a simulation and a solve


class VerifiedSolution(NamedTuple):
    """A rollout that meets the goal in the exact flow."""

    problem: Problem  # at the rollout's departure time
    rollout: Rollout

    @property
    def cost(self) -> float:
        """The value of the objective."""
        return self.problem.compute_cost(self.rollout.route)


def verify_by_simulation(solution: Transcription) -> VerifiedSolution:
    """Simulate the solution's controls, and correct it until the simulation ends where it does.

    Each correction adds every interval's defect against the exact flow to its collocation
    equation, and solves again. Raises `ComputationError` if no simulation meets the goal.
    """
    scales, verified = solution.scales, None
    tolerance = solution.relaxation.arrival_margin / 2
    if not solution.problem.goal_geometry.radius:
        tolerance = POINT_TARGET_RADIUS / 10
    for correction_count in range(MAX_CORRECTION_COUNT + 1):
        problem, route = solution.problem, solution.route
        rollout = simulate_route(problem, densify_route(route, scales), scales=scales)
        if rollout.succeeded:
            is_early = rollout.time < route.t[-1]
            expected = solution.interpolate(np.array([0, rollout.time])) if is_early else route
            error = math.dist(expected.states[-1, :2], rollout.route.states[-1, :2])
            verified = VerifiedSolution(problem, rollout)
            if error < tolerance * scales.length:
                break
        if correction_count == MAX_CORRECTION_COUNT:
            break
        if solution.solve_nlp(compute_interval_defects(problem, route, scales)):
            break
    if verified is None:
        raise ComputationError(
            f"the simulation of the collocation solution ended as '{rollout.outcome}', "
            f"{rollout.miss:.3g} from the target"
        )
    return verified
