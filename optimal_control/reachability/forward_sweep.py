"""The forward reachable set, whose first contact with the target set bounds the travel time."""

import dataclasses
import math
from typing import Literal, NamedTuple

import shapely
from shapely import Geometry

from optimal_control.obstacles import get_free_space_at
from optimal_control.problem import Problem
from optimal_control.projection import project_problem
from optimal_control.reachability.contact import get_contact_free_step, touches_target
from optimal_control.reachability.extents import Extents
from optimal_control.reachability.propagation import (
    FINE,
    Resolution,
    clip_set,
    create_initial_set,
    get_max_turn,
    get_step_end,
    propagate_set,
)
from optimal_control.reachability.thin_walls import ThinWalls
from optimal_control.scales import Scales, estimate_direct_time, get_problem_scales

MAX_STEP_COUNT = 20_000  # twice the steps of the longest search; the time reached is still a bound
# Repeats of the flow before pruning starts. Until then the set has no more vertices than its front.
MIN_REPEATS_TO_PRUNE = 10


class SweepResult(NamedTuple):
    """How a forward sweep ended.

    Attributes
    ----------
    termination
        "arrived": the set touched the target set. "disconnected": no free space joins the two.
        "stalled": the set vanished or stopped growing. "timeout": the sweep reached its maximum
        duration. "step_limit": it reached `MAX_STEP_COUNT`.
    time
        A time before which no swimmer arrives.
    extents
        The bounding boxes of the set, if it arrived.
    """

    termination: Literal["arrived", "disconnected", "stalled", "timeout", "step_limit"]
    time: float
    extents: Extents | None = None

    @property
    def bound(self) -> float:
        """A lower bound on the travel time; infinite if there is no route in the time allowed."""
        return self.time if self.termination in ("arrived", "step_limit") else math.inf


def compute_lower_bound(problem: Problem, resolution: Resolution = FINE) -> float:
    """Return a lower bound on the travel time of a problem in user coordinates.

    It is infinite if the target set is unreachable, and NaN for a swimmer without a top speed or
    a goal without a target set.
    """
    if not problem.has_top_speed or problem.target_set is None:
        return math.nan
    return sweep_forward(project_problem(problem).planar, resolution).bound


def sweep_forward(
    problem: Problem,
    resolution: Resolution = FINE,
    *,
    departure_span: float = 0.0,
    max_duration: float | None = None,
    resolve_walls: bool = False,
) -> SweepResult:
    """Propagate the reachable set from the start, until it touches the target set or never will.

    Parameters
    ----------
    problem
        A planar problem with a target set.
    resolution
        The discretisation.
    departure_span
        The swimmer may depart up to this long after `problem.t0`, and then on any heading.
    max_duration
        When the sweep ends; by default at the time limit of the last departure.
    resolve_walls
        Whether to shorten the steps beside thin obstacles. Without that the sweep is faster, but
        the set may cross one, which lowers the bound.
    """
    target_set = problem.require_target_set()
    if not problem.distance:
        return SweepResult("arrived", 0.0)
    if departure_span:
        problem = dataclasses.replace(problem, heading="free")
    horizon = min(
        max_duration or departure_span + problem.time_limit, problem.flow.end - problem.t0
    )
    free_space = get_free_space_at(problem.flow, problem.limits, problem.origin)
    direct_time = estimate_direct_time(problem)
    scales = get_problem_scales(problem, min(2 * direct_time, horizon))
    if not free_space.intersects(target_set.build_polygon(1e-3 * scales.length, free_space)):
        return SweepResult("disconnected", 0.0)

    walls = ThinWalls(problem, free_space) if resolve_walls else None
    reached, extents = create_initial_set(problem, scales, resolution), Extents()
    visited = _VisitedSet(problem, reached, resolution)
    t, prune_time = 0.0, get_repeat_interval(problem, scales)
    for _ in range(MAX_STEP_COUNT):
        if reached.is_empty or t >= horizon * (1 - 1e-9):
            return SweepResult("stalled" if reached.is_empty else "timeout", t)
        scales = get_problem_scales(problem, min(2 * max(t, direct_time), horizon))
        dt = get_contact_free_step(problem, reached, t, scales, resolution)
        extents.record_set(t, reached)
        if not dt:
            return SweepResult("arrived", t, extents)
        if t >= prune_time:
            reached = visited.prune_set(reached, t)
            prune_time = t + get_repeat_interval(problem, scales)
            if reached.is_empty:
                return SweepResult("stalled", t)
        if walls:
            dt = walls.limit_step(reached, t, dt)

        is_departing = t < departure_span * (1 - 1e-9)
        stop_time = min(horizon, prune_time, departure_span if is_departing else math.inf)
        start_time, t = t, get_step_end(t, dt, stop_time)
        dt = t - start_time
        reached = propagate_set(problem, reached, start_time, dt, problem.speed, scales, resolution)
        reached = clip_set(reached, free_space)
        if is_departing:
            departed = _enclose_departures(problem, start_time, dt, scales, resolution)
            reached = reached.union(clip_set(departed, free_space))
        if not reached.is_empty and touches_target(target_set, reached):
            return SweepResult("arrived", start_time, extents)
    return SweepResult("step_limit", t)


def get_repeat_interval(problem: Problem, scales: Scales) -> float:
    """Return a time of at least one time scale after which the flow repeats; inf for a record."""
    if period := problem.flow.period:
        return period * math.ceil(scales.time / period)
    return scales.time if problem.flow.steady else math.inf


def has_stopped_growing(
    previous: Geometry, points: Geometry, distance: float, resolution: Resolution
) -> bool:
    """Return whether `points` lies within the `previous` set at the same phase of the flow.

    `distance` is how far the swimmer can swim between the two.
    """
    if points.area > 1.01 * previous.area:
        return False
    return bool(_add_tolerance(previous, distance, resolution).covers(points))


class _VisitedSet:
    """The positions reached at one phase of a steady or periodic flow.

    A swimmer that returns to one of them at that phase is dominated by the earlier one. So only
    the front of the reachable set is propagated, at a cost per step that does not grow with time.
    """

    def __init__(self, problem: Problem, points: Geometry, resolution: Resolution) -> None:
        self.problem, self.resolution = problem, resolution
        self.points, self.time, self.repeat_count = points, 0.0, 0

    def prune_set(self, reached: Geometry, t: float) -> Geometry:
        """Record `reached`, and return a subset that contains all of its new positions."""
        previous, previous_time = self.points, self.time
        self.points, self.time = reached, t
        if get_max_turn(self.problem, previous_time) < math.pi:
            return reached  # the earlier swimmers had fewer headings
        self.repeat_count += 1
        distance = self.problem.speed * (t - previous_time)
        if has_stopped_growing(previous, reached, distance, self.resolution):
            return shapely.Polygon()
        if self.repeat_count < MIN_REPEATS_TO_PRUNE:
            return reached
        self.points = previous.union(reached)
        return reached.difference(_add_tolerance(previous, distance, self.resolution))


def _enclose_departures(
    problem: Problem, t: float, dt: float, scales: Scales, resolution: Resolution
) -> Geometry:
    """Return a set that contains, at t + dt, every swimmer that departs between t and then."""
    start = create_initial_set(problem, scales, resolution)
    sets = [
        propagate_set(problem, start, t + dt - age, age, problem.speed, scales, resolution)
        for age in (dt / 3, 2 * dt / 3, dt)
    ]
    hull = shapely.GeometryCollection([start, *sets]).convex_hull
    # The streakline bends between these samples, by at most about this distance.
    sagitta = hull.length / 2 * dt / scales.time / 50
    return hull.buffer(sagitta, join_style="mitre", mitre_limit=1.1)


def _add_tolerance(points: Geometry, distance: float, resolution: Resolution) -> Geometry:
    """Dilate `points` by half of what the speed margin adds over `distance` of swimming."""
    return points.buffer(resolution.speed_margin / 2 * distance)
