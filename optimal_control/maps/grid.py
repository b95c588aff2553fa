"""The space-time grid of a map, chosen from the length and time scales of the problem."""

import math
from typing import NamedTuple

import numpy as np

from optimal_control.problem import Problem
from optimal_control.scales import get_problem_scales
from solver.common.quantities import format_length
from solver.errors import InputError
from wakes.projection import Limits
from wakes.statistics import compute_flow_statistics

# The time step over the problem's time scale. Longer steps need fewer interpolations, each of
# which blurs discontinuities, but cannot follow the curvature of eddies.
RELATIVE_TIME_STEP = 0.45
# The cells that the swimmer crosses in one time step: preferably MAX_CELLS_PER_STEP, at least
# MIN_DEFAULT_CELLS_PER_STEP when cells grow to fit VALUE_BUDGET, and at least MIN_CELLS_PER_STEP
# for any `cell`.
MAX_CELLS_PER_STEP, MIN_DEFAULT_CELLS_PER_STEP, MIN_CELLS_PER_STEP = 10, 6, 3
# Times are stored up to this multiple of the time limit, because interpolation reads beyond it.
TIME_LIMIT_FACTOR = 1.2
# Node counts that the default cell size aims for. Even in a smooth flow, a fine grid improves the
# accuracy near the target and near obstacles.
MIN_DEFAULT_NODES, COASTAL_NODES = 60_000, 1_000_000
VALUE_BUDGET = 30_000_000  # nodes × slices; in a long record the default cell grows to meet it
MAX_NODES, MAX_VALUES = 5_000_000, 150_000_000  # hard limits on memory; a value takes 4 bytes
MIN_CELLS_ACROSS_REGION = 8


class MapGrid(NamedTuple):
    """Square cells in projected coordinates, and equally spaced time slices from t = 0."""

    x: float  # of the first node
    y: float
    cell_size: float
    row_count: int  # along y
    column_count: int
    time_step: float
    slice_count: int
    is_periodic: bool  # whether the first slice follows the last; also true for a steady flow
    max_time: float  # the time to go that represents "unreachable", including inside obstacles


def build_grid(problem: Problem, cell_size: float | None = None) -> MapGrid:
    """Return the grid for a planar `problem`. By default `cell_size` follows from the flow."""
    limits, unit = _clip_region_to_reach(problem), problem.flow.units.length
    width, height = np.diff(limits)[::2].tolist()
    time_step = RELATIVE_TIME_STEP * get_problem_scales(problem, problem.horizon).time
    cell_size = cell_size or _choose_cell_size(problem, width * height, time_step)
    feasible_size = max(cell_size, math.sqrt(width * height / MAX_NODES))
    while _exceeds_size_limit(grid := _lay_out_grid(problem, limits, feasible_size, time_step)):
        feasible_size *= 1.2
    if feasible_size > cell_size:
        raise InputError(
            f"with a cell size of {format_length(cell_size, unit, 2)} the map exceeds the limit "
            f"of {MAX_NODES:,} nodes or {MAX_VALUES:,} values; narrow the task's region, or raise "
            f"`cell` to {format_length(1.05 * feasible_size, unit, 2)}"
        )
    if min(width, height) < MIN_CELLS_ACROSS_REGION * cell_size:
        raise InputError(
            f"with a cell size of {format_length(cell_size, unit, 2)} the region is fewer than "
            f"{MIN_CELLS_ACROSS_REGION} cells across; lower `cell`"
        )
    return grid


def _exceeds_size_limit(grid: MapGrid) -> bool:
    node_count = grid.row_count * grid.column_count
    return node_count > MAX_NODES or node_count * grid.slice_count > MAX_VALUES


def _lay_out_grid(problem: Problem, limits: Limits, cell_size: float, time_step: float) -> MapGrid:
    """Return a grid that covers `limits`, with a border wider than one control displacement."""
    flow, speed, (left, right, bottom, top) = problem.flow, problem.speed, limits
    time_step = min(
        max(time_step, MIN_CELLS_PER_STEP * cell_size / speed),
        MAX_CELLS_PER_STEP * cell_size / speed,
    )
    duration = flow.duration or time_step
    if flow.period:
        duration = flow.period * max(round(time_step / flow.period), 1)
    slice_count = math.ceil(duration / time_step - 0.2) or 1
    time_step = duration / slice_count
    max_scale = max(flow.field.scale(bottom), flow.field.scale(top), 1.0)
    border = math.ceil(max_scale * speed * time_step / cell_size) + 3
    row_count, column_count = (
        int(side / cell_size) + 1 + 2 * border for side in (top - bottom, right - left)
    )
    return MapGrid(
        x=float((left + right - (column_count - 1) * cell_size) / 2),
        y=float((bottom + top - (row_count - 1) * cell_size) / 2),
        cell_size=float(cell_size),
        row_count=row_count,
        column_count=column_count,
        time_step=time_step,
        slice_count=slice_count,
        is_periodic=flow.duration is None,
        max_time=TIME_LIMIT_FACTOR * problem.task.time_limit + 2 * time_step,
    )


def _choose_cell_size(problem: Problem, area: float, time_step: float) -> float:
    """Return the default cell size, which resolves a step and the margin within VALUE_BUDGET."""
    step_length = problem.speed * time_step
    duration = problem.flow.duration or problem.flow.period or 0.0
    preferred_size = min(step_length / MAX_CELLS_PER_STEP, math.sqrt(area / MIN_DEFAULT_NODES))
    if margin := problem.task.margin:
        preferred_size = min(preferred_size, max(margin / 4, math.sqrt(area / COASTAL_NODES)))
    volume_per_value = area * duration / VALUE_BUDGET
    budget_size = max(
        math.sqrt(volume_per_value / time_step),
        math.cbrt(volume_per_value * problem.speed / MAX_CELLS_PER_STEP),
    )
    return min(max(preferred_size, budget_size), step_length / MIN_DEFAULT_CELLS_PER_STEP)


def _clip_region_to_reach(problem: Problem) -> Limits:
    """Return the region without the parts too far from a target disc to reach it in time."""
    left, right, bottom, top = problem.limits
    if problem.goal_geometry.axis:
        return problem.limits
    # The flow's maximum speed is estimated from samples, hence the safety factor.
    flow_speed = 1.5 * compute_flow_statistics(problem.flow, problem.limits).max_speed
    max_speed = problem.speed + flow_speed
    reach = problem.max_scale_factor * max_speed * problem.horizon + problem.goal_geometry.radius
    x, y = problem.target
    return max(left, x - reach), min(right, x + reach), max(bottom, y - reach), min(top, y + reach)
