"""One time step of a reachable set, forward or backward, by operator splitting.

The set is advected by the flow and dilated by the distance that the swimmer can cover. Times are
measured from the problem's departure, and sets are Shapely geometries in projected coordinates.
"""

import cmath
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from navigation.swimmers.kinds import Point
from optimal_control.obstacles import subtract_moving_obstacles
from optimal_control.problem import Problem
from optimal_control.reachability.polygons import (
    advect_polygons,
    compute_minkowski_sum,
    dilate_polygons,
    repair_polygons,
)
from optimal_control.scales import Scales


class Resolution(NamedTuple):
    """The discretisation of a sweep."""

    step: float  # in time scales
    tolerance: float  # maximum distance of an edge from its curve, over the distance swum in a step
    speed_margin: float  # the fraction added to the swimmer's speed, to cover numerical error
    max_step_reductions: int = 2  # how often `SHORT_STEP` may be divided by 3 near the target set


COARSE = Resolution(step=0.2, tolerance=1e-2, speed_margin=0.01)  # for corridors and estimates
FINE = Resolution(step=0.1, tolerance=1e-3, speed_margin=0.002)  # for a plan's first lower bound
GAUSS_NODES = (0.5 - math.sqrt(3) / 6, 0.5 + math.sqrt(3) / 6)  # of the two-point rule on [0, 1]

# In the problem's `Scales`.
SHORT_STEP = 0.004  # the step at the start and near the target set; it limits the bound's accuracy
MAX_EDGE_LENGTH = 0.5  # a longer edge could pass over an eddy without sampling it

MAX_EDGE_COUNT = 20_000  # a longer perimeter gets longer edges, which bounds the cost of a step

# Maps a time and the step length to the minimum and maximum turn from the initial heading.
TurnRange = Callable[[float, float], tuple[float, float]]


def create_initial_set(problem: Problem, scales: Scales, resolution: Resolution) -> Geometry:
    """Return an octagon round the start, whose radius is the tolerance of one step."""
    radius = resolution.tolerance * problem.speed * resolution.step * scales.time
    return shapely.Point(problem.start[:2]).buffer(radius, quad_segs=2)


def propagate_set(
    problem: Problem,
    points: Geometry,
    t: float,
    dt: float,
    speed: float,
    scales: Scales,
    resolution: Resolution,
    get_turn_range: TurnRange = lambda t, dt: (-math.inf, math.inf),
) -> Geometry:
    """Return the set at t + dt, without moving obstacles. `dt` may be negative.

    The set is dilated by half the step's distance at each of the two Gauss nodes, and advected in
    between. In a linear flow this is Gauss's fourth-order rule for the distance swum across each
    edge. The caller clips the result to the free space.
    """
    distance = speed * abs(dt) / 2
    tolerance = resolution.tolerance * speed * max(abs(dt), SHORT_STEP * scales.time)
    max_edge_length = max(MAX_EDGE_LENGTH * scales.length, points.length / MAX_EDGE_COUNT)

    def advect_between(points: Geometry, start: float, end: float) -> Geometry:
        start_time, duration = problem.t0 + t + start * dt, (end - start) * dt
        return advect_polygons(
            problem.flow.field, points, start_time, duration, tolerance, max_edge_length
        )

    for previous_node, node in (0.0, GAUSS_NODES[0]), GAUSS_NODES:
        points, node_time = advect_between(points, previous_node, node), t + node * dt
        limit = get_max_turn(problem, node_time) if dt > 0 else math.inf
        min_turn, max_turn = get_turn_range(node_time, dt)
        if limit < math.pi:
            min_turn = min(max(min_turn, -limit), limit)
            max_turn = max(min(max_turn, limit), -limit)
        points = _apply_control(problem, points, distance, min_turn, max_turn, resolution)
    points = repair_polygons(advect_between(points, GAUSS_NODES[1], 1.0))
    return subtract_moving_obstacles(problem.flow, problem.limits, points, problem.t0 + t + dt)


def clip_set(points: Geometry, allowed: Geometry) -> Geometry:
    """Return the intersection. It is fast if `allowed` is prepared and contains `points`."""
    return points if allowed.contains(points) else points.intersection(allowed)


def get_step_end(t: float, dt: float, stop_time: float) -> float:
    """Return the end of the first of equal steps <= `dt` from `t` to `stop_time`.

    Equal steps avoid a last one whose length is only rounding error.
    """
    step_count = math.ceil((stop_time - t) / dt - 1e-6)
    return t + (stop_time - t) / step_count if step_count > 1 else stop_time


def get_max_turn(problem: Problem, t: float) -> float:
    """Return the maximum angle between the heading at time `t` and the initial heading."""
    turn_rate = problem.dynamics.swimmer.top_turn_rate()
    return math.inf if problem.chooses_heading or math.isinf(turn_rate) else turn_rate * t


def _apply_control(
    problem: Problem,
    points: Geometry,
    distance: float,
    min_turn: float,
    max_turn: float,
    resolution: Resolution,
) -> Geometry:
    """Return the set after swimming `distance` on any heading in a range of turns."""
    field = problem.flow.field
    if max_turn - min_turn < 2 * math.pi:
        can_slow_down = type(problem.dynamics.swimmer).rates is not Point.rates
        half_angle = round((max_turn - min_turn) / 2, 9)  # rounded, so that the cache is hit
        displacements = _enclose_unit_displacements(half_angle, can_slow_down, resolution)
        heading = problem.start[2] + (min_turn + max_turn) / 2
        return compute_minkowski_sum(field, points, displacements * cmath.rect(distance, heading))
    distance *= 1 + resolution.speed_margin
    dilated = dilate_polygons(field, points, distance, 1 + resolution.tolerance)
    if dilated.area < points.area:  # GEOS can lose parts if the distance is near its rounding error
        dilated = dilated.union(repair_polygons(points))
    return dilated


@functools.lru_cache(maxsize=64)
def _enclose_unit_displacements(
    half_angle: float, can_slow_down: bool, resolution: Resolution
) -> np.ndarray:
    """Return the complex vertices of a convex polygon round the unit arc within `half_angle` of x.

    The polygon includes the speed margin, and the origin if the swimmer `can_slow_down`.
    """
    side_count = math.ceil(half_angle / math.sqrt(2 * resolution.tolerance)) + 1
    arc = np.exp(1j * np.linspace(-half_angle, half_angle, 2 * side_count + 1))
    corners = arc[1::2] / math.cos(half_angle / side_count)  # where the even points' tangents meet
    vertices = np.concatenate([arc[:1], corners, arc[-1:], [0] * can_slow_down])
    hull = shapely.linestrings(vertices.real, vertices.imag).convex_hull
    hull = hull.buffer(resolution.speed_margin, join_style="mitre", mitre_limit=1.1)
    return shapely.get_coordinates(shapely.orient_polygons(hull))[:-1] @ [1, 1j]
