"""Velocity samples without `Flow`'s argument checks, which would dominate each step of a sweep."""

import numpy as np

from optimal_control.problem import Problem
from optimal_control.target_sets import TargetSet
from wakes.sampler import sample_derivatives


def get_max_target_currents(
    problem: Problem, target_set: TargetSet, times: np.ndarray
) -> np.ndarray:
    """Return the maximum flow speed over ten points of the target set, at each of `times`."""
    boundary = target_set.target + target_set.radius * np.exp(1j * np.arange(8) * np.pi / 4)
    nearest_point = target_set.find_nearest_point(problem.origin)
    positions = np.append(boundary, [target_set.target, nearest_point])
    return abs(sample_currents(problem, positions[:, None], times)).max(axis=0)


def sample_currents(problem: Problem, z: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return u + iv at the complex positions `z` and the times `t` since departure, broadcast.

    Positions are clipped to the region, since the target set may extend beyond it.
    """
    left, right, bottom, top = problem.limits
    x, y, t = np.broadcast_arrays(z.real.clip(left, right), z.imag.clip(bottom, top), t)
    points, velocity = np.reshape([x, y, problem.t0 + t], (3, -1)), np.empty((2, x.size))
    sample_derivatives(problem.flow.field, points, 0, 0, 0, velocity)
    return (velocity[0] + 1j * velocity[1]).reshape(x.shape)
