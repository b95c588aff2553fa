"""Collocation for routes through channels that are narrower than a default mesh interval.

Obstacles constrain only the collocation points. So near an obstacle the intervals must be too short
to step over it, and the points must not move far enough in one solve to cross it.
"""

import numpy as np

from navigation.trajectory import Trajectory, subdivide_intervals
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.transcription import (
    MAX_INTERVAL_TURN,
    InitialGuess,
    Relaxation,
    Transcription,
)
from optimal_control.obstacles import get_obstacle_cell_size, get_swept_obstacles
from optimal_control.problem import Problem
from optimal_control.scales import Scales

# In cells of the obstacle grid.
MIN_INTERVAL_LENGTH = 1.0  # with its midpoint, it samples the thinnest wall
MIN_TRUST_RADIUS = 4.0  # beside an obstacle, where the clearance would allow almost no movement
MAX_CLEARANCE_MARGIN = 0.01  # far below the width that a one-cell channel keeps

MAX_BISECTIONS = 12  # of one interval, into at most 4096


class ChannelTranscription(Transcription):
    """A transcription whose intervals and trust region shrink with the clearance."""

    def __init__(
        self, equations: Equations, mesh: np.ndarray, guess: InitialGuess, relaxation: Relaxation
    ) -> None:
        problem = equations.problem
        cell_size = get_obstacle_cell_size(problem.flow)
        max_margin = MAX_CLEARANCE_MARGIN * cell_size / equations.scales.length
        relaxation = relaxation._replace(min_clearance=min(relaxation.min_clearance, max_margin))
        super().__init__(equations, _bisect_near_obstacles(problem, mesh, guess), guess, relaxation)

    def _compute_trust_radii(self, guess: Trajectory) -> np.ndarray:
        min_radius = MIN_TRUST_RADIUS * get_obstacle_cell_size(self.problem.flow)
        radii = np.maximum(_sample_clearance(self.problem, guess), min_radius) / self.scales.length
        return np.minimum(radii, self.relaxation.trust_radius)[:, None]


def is_near_obstacles(problem: Problem, route: Trajectory, scales: Scales) -> bool:
    """Return whether `route` comes within one search step of an obstacle."""
    if get_swept_obstacles(problem.flow, problem.limits).is_empty:
        return False
    return bool(_sample_clearance(problem, route).min() < problem.speed * scales.step)


def _bisect_near_obstacles(problem: Problem, mesh: np.ndarray, guess: InitialGuess) -> np.ndarray:
    """Return `mesh` with no interval longer than half its clearance, or `MIN_INTERVAL_LENGTH`."""
    min_length = MIN_INTERVAL_LENGTH * get_obstacle_cell_size(problem.flow)
    for _ in range(MAX_BISECTIONS):
        route = guess(mesh)
        clearance = _sample_clearance(problem, route)
        max_lengths = np.maximum(np.minimum(clearance[1:], clearance[:-1]) / 2, min_length)
        is_too_long = np.hypot(np.diff(route.x), np.diff(route.y)) > max_lengths
        is_too_long |= np.abs(np.diff(route.theta)) > 1.01 * MAX_INTERVAL_TURN  # only in a seed
        if not is_too_long.any():
            break
        mesh = subdivide_intervals(mesh, 1 + is_too_long)
    return mesh


def _sample_clearance(problem: Problem, route: Trajectory) -> np.ndarray:
    left, right, bottom, top = problem.limits
    t = np.minimum(problem.t0 + route.t, problem.flow.end)
    return problem.flow.clearance(route.x.clip(left, right), route.y.clip(bottom, top), t)
