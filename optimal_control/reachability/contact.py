"""Detection of the first contact between a reachable set and the target set."""

import math

import numpy as np
import shapely
from shapely import Geometry

from optimal_control.problem import Problem
from optimal_control.reachability.currents import sample_currents
from optimal_control.reachability.propagation import SHORT_STEP, Resolution, get_max_turn
from optimal_control.scales import Scales
from optimal_control.target_sets import TargetSet


def touches_target(target_set: TargetSet, points: Geometry) -> bool:
    """Return whether the non-empty set `points` intersects the target set."""
    set_point, target_point = target_set.find_nearest_pair(points)
    return set_point == target_point


def get_contact_free_step(
    problem: Problem, points: Geometry, t: float, scales: Scales, resolution: Resolution
) -> float:
    """Return a step in which `points` cannot touch the target set and then leave it undetected.

    Returns 0 if even the shortest step could, which the sweeps count as a contact.
    """
    target_set = problem.require_target_set()
    set_point, target_point = target_set.find_nearest_pair(points)
    positions = np.array([target_point, set_point, target_set.target])
    currents = sample_currents(problem, positions, np.array(t))
    short_step = SHORT_STEP * scales.time
    dt = abs(target_point - set_point) / (1.5 * (problem.speed + abs(currents).max()))
    if dt >= short_step:
        if get_max_turn(problem, t) < math.pi:  # the range of headings must grow slowly in a step
            dt = min(dt, t, 0.2 / problem.dynamics.swimmer.top_turn_rate())
        return max(min(dt, resolution.step * scales.time), short_step)
    for dt in short_step / 3.0 ** np.arange(resolution.max_step_reductions + 1):
        # In the frame of the fluid, the target moves upstream while the set only dilates.
        path = np.array([target_point, target_point - dt * currents[0]])
        gap = points.distance(shapely.linestrings(path.real, path.imag))
        if gap > dt * (problem.speed + abs(currents[0] - currents[1])):
            return float(dt)
    return 0.0
