"""The backward reachable set: the positions from which the target set can be reached in time.

Its sequence in time is a corridor, which contains every route that meets the deadline.
"""

import numpy as np
import shapely
from shapely import Geometry

from optimal_control.obstacles import get_free_space_at
from optimal_control.problem import Problem
from optimal_control.reachability.currents import get_max_target_currents
from optimal_control.reachability.extents import Extents
from optimal_control.reachability.propagation import COARSE, Resolution, clip_set, propagate_set
from optimal_control.scales import Scales
from optimal_control.target_sets import TargetSet
from wakes.statistics import compute_flow_statistics


def compute_corridor(
    problem: Problem,
    target_set: TargetSet,
    times: np.ndarray,
    speed: float,
    scales: Scales,
    dilation: float,
    extents: Extents | None = None,
) -> list[Geometry]:
    """Return `sweep_backward` at the coarse resolution, in the free space within reach."""
    free_space = get_free_space_in_reach(problem, target_set, times[-1], speed, scales)
    return sweep_backward(
        problem, target_set, free_space, times, speed, scales, dilation, extents=extents
    )


def sweep_backward(
    problem: Problem,
    target_set: TargetSet,
    free_space: Geometry,
    times: np.ndarray,
    speed: float,
    scales: Scales,
    dilation: float = 0.0,
    resolution: Resolution = COARSE,
    extents: Extents | None = None,
) -> list[Geometry]:
    """Return, for each of `times`, the positions from which a swimmer can arrive by the last.

    The swimmer has the top speed `speed`, and arrives within `dilation` of the target set. Each
    set is clipped to `free_space`, and to the `extents` of a forward sweep.
    """
    max_step = np.diff(times).max()
    dilations = get_target_dilation(problem, target_set, times, max_step, speed, dilation)
    points, sets = shapely.Polygon(), []
    for n in reversed(range(len(times))):
        if n + 1 < len(times):
            t, dt = times[n + 1], times[n] - times[n + 1]
            points = propagate_set(problem, points, t, dt, speed, scales, resolution)
        points = points.union(target_set.build_polygon(dilations[n], free_space))
        points = clip_set(points, free_space)
        points = extents.clip_set(points, times[n], scales) if extents else points
        sets.append(points)
    return sets[::-1]


def get_target_dilation(
    problem: Problem,
    target_set: TargetSet,
    times: np.ndarray,
    dt: float,
    speed: float,
    dilation: float = 0.0,
) -> np.ndarray:
    """Return `dilation` at each time, enlarged to detect a crossing between steps of `dt`."""
    half_travel = (speed + get_max_target_currents(problem, target_set, times)) * dt / 2
    radius = 0.0 if target_set.axis else target_set.radius
    return np.hypot(radius + dilation, half_travel) - radius


def get_free_space_in_reach(
    problem: Problem, target_set: TargetSet, deadline: float, speed: float, scales: Scales
) -> Geometry:
    """Return the start's component of the free space.

    For a half-plane or a large disc, which would bring distant parts of it into a corridor, it is
    clipped to the range of the swimmer by `deadline`.
    """
    free_space = get_free_space_at(problem.flow, problem.limits, problem.origin)
    if target_set.axis or target_set.radius > 10 * scales.length:
        speed += 1.5 * compute_flow_statistics(problem.flow, problem.limits).max_speed
        reach = 1.01 * speed * deadline * problem.max_scale_factor  # the buffer is inscribed
        free_space = free_space.intersection(shapely.Point(problem.start[:2]).buffer(reach))
        shapely.prepare(free_space)
    return free_space
