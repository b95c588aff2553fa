"""`reachable`: the start positions from which the target set can be reached in time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry

import wakes
from navigation.task.cases import is_in_free_space
from navigation.task.published import TaskLike, resolve_task
from navigation.task.task import Task
from optimal_control.obstacles import get_free_space_components, get_obstacle_cell_size
from optimal_control.problem import Problem
from optimal_control.problem_setup import create_problem
from optimal_control.projection import project_problem
from optimal_control.reachability.backward_sweep import get_target_dilation
from optimal_control.reachability.forward_sweep import get_repeat_interval, has_stopped_growing
from optimal_control.reachability.propagation import FINE, clip_set, get_step_end, propagate_set
from optimal_control.reachability.thin_walls import ThinWalls
from optimal_control.scales import get_max_search_time, get_problem_scales
from solver.errors import InputError
from wakes.flow import Flow

MIN_STEP_COUNT = 200  # the target set is dilated by half a step's travel, so steps must be short
REFERENCE_GRID_SIZE = 65  # nodes along each side of the region, to find the farthest start


def reachable(
    flow: str | Path | Flow,
    x: ArrayLike,
    y: ArrayLike,
    target: Sequence[float],
    t0: Any = 0.0,
    task: TaskLike = None,
) -> np.ndarray:
    """Test from which points a swimmer that turns instantly reaches the target in time.

    The backward reachable set of the target is propagated as polygons.

    Parameters
    ----------
    flow : Flow, str or Path
        A flow, its name or its file.
    x, y : array_like
        The start positions. The result for one does not depend on the others.
    target : (x, y)
        The position of the target.
    t0 : float or str
        The time or date of departure.
    task : Task or str, optional
        The speed, goal, arrival radius, region, margin and time limit. Defaults that depend on the
        distance are those of a plan from the region's farthest point.

    Returns
    -------
    numpy.ndarray
        Booleans in the broadcast shape of `x` and `y`; False inside obstacles and outside the
        region. Numerical error can only add a thin layer of True at the edge of the set.
    """
    task, flow = resolve_task(task), wakes.load(flow)
    if np.shape(target) != (2,):
        raise InputError(f"`target` is {target}; pass a position (x, y)")
    xs, ys = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    shape, xs, ys = xs.shape, np.ravel(flow.geometry.wrap_x(xs, target[0])), ys.ravel()
    start = _find_farthest_start(flow, task, target, flow.time_of(t0))
    original, problem, projection = project_problem(create_problem(flow, start, target, t0, task))
    if not problem.has_top_speed or problem.target_set is None:
        raise InputError(
            "a reachable set needs a swimmer with a top speed and the goal target or upstream, "
            f"but the task has '{task.swimmer.kind}' and '{task.goal}'; call `plan` for each start"
        )
    is_free = is_in_free_space(flow, original.task.replace(margin=0), xs, ys, original.t0)
    xs, ys = xs[is_free], ys[is_free]
    positions = np.array(projection.project(xs, ys))

    # As in a plan, a start inside the margin may leave it by the shortest path.
    tolerances = np.zeros(len(xs))
    if problem.task.margin and len(flow.obstacles.layers):
        depths = problem.task.margin - flow.clearance(xs, ys, original.t0)
        half_cell = get_obstacle_cell_size(problem.flow) / 2
        tolerances = (depths * projection.get_scale(positions[1]) + half_cell).clip(0)
    is_reachable = np.zeros_like(is_free)
    is_reachable[is_free] = _test_positions(problem, shapely.points(*positions), tolerances)
    return is_reachable.reshape(shape)


def _find_farthest_start(
    flow: Flow, task: Task, target: Sequence[float], t0: float
) -> Sequence[float]:
    """Return the start that sets the scales and defaults, whichever points are queried."""
    left, right, bottom, top = task.get_limits(flow)
    fractions = (np.arange(REFERENCE_GRID_SIZE) + 0.5) / REFERENCE_GRID_SIZE
    grid = np.meshgrid(left + fractions * (right - left), bottom + fractions * (top - bottom))
    x, y = map(np.ravel, grid)
    is_free = is_in_free_space(flow, task, x, y, t0)
    distances = np.hypot(x - flow.geometry.wrap_x(target[0], target[0]), y - target[1])
    index = (is_free * distances).argmax()
    return (x[index], y[index]) if is_free[index] else target


def _test_positions(problem: Problem, positions: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Return whether each position is within its tolerance of the backward reachable set."""
    target_set, horizon = problem.require_target_set(), get_max_search_time(problem)
    scales = get_problem_scales(problem, problem.horizon)
    is_reachable = np.zeros(len(positions), bool)
    interval = get_repeat_interval(problem, scales)
    horizon_error = InputError(
        f"the time limit is {problem.horizon:g}, but the planner's maximum horizon in this flow is "
        f"{horizon:.3g}; lower `time_limit`"
    )
    if horizon < problem.horizon and math.isinf(interval):
        raise horizon_error

    for free_space in get_free_space_components(problem.flow, problem.limits):
        if not free_space.intersects(target_set.build_polygon(1e-3 * scales.length, free_space)):
            continue
        is_pending = ~is_reachable & shapely.dwithin(free_space, positions, tolerances)
        previous_set = None
        for reachable_set in (
            _sweep_backward(problem, free_space, horizon) if is_pending.any() else ()
        ):
            shapely.prepare(reachable_set)
            is_reachable[is_pending] = shapely.dwithin(
                reachable_set, positions[is_pending], tolerances[is_pending]
            )
            is_pending &= ~is_reachable
            if not is_pending.any() or (
                previous_set is not None
                and has_stopped_growing(previous_set, reachable_set, problem.speed * interval, FINE)
            ):
                break
            previous_set = reachable_set
        else:
            if horizon < problem.horizon and is_pending.any():
                raise horizon_error
    return is_reachable


def _sweep_backward(problem: Problem, free_space: Geometry, horizon: float) -> Iterator[Geometry]:
    """Yield the backward reachable set whenever the flow is the same as at the departure.

    Each set contains the previous one, and the last is that of the departure itself.
    """
    target_set, scales = problem.require_target_set(), get_problem_scales(problem, problem.horizon)
    walls, interval = ThinWalls(problem, free_space), get_repeat_interval(problem, scales)
    max_step = min(scales.step, horizon / MIN_STEP_COUNT)

    def add_target_set(reachable_set: Geometry, t: float, dt: float) -> Geometry:
        (dilation,) = get_target_dilation(problem, target_set, np.array([t]), dt, problem.speed)
        return reachable_set.union(
            clip_set(target_set.build_polygon(dilation, free_space), free_space)
        )

    t, dt = horizon, 1e-3 * max_step  # not 0, so that a point target has an area
    reachable_set = add_target_set(shapely.Polygon(), t, dt)
    for output_time in np.arange(0, horizon * (1 - 1e-9), min(interval, horizon))[::-1]:
        while t > output_time:
            next_time = -get_step_end(
                -t, walls.limit_step(reachable_set, t, max_step), -output_time
            )
            reachable_set, dt = (
                add_target_set(reachable_set, t, max(dt, t - next_time)),
                t - next_time,
            )
            reachable_set = propagate_set(
                problem, reachable_set, t, -dt, problem.speed, scales, FINE
            )
            reachable_set, t = clip_set(reachable_set, free_space), next_time
        yield add_target_set(reachable_set, t, dt)
