"""Validate the arguments of `time_map`, and build the problem that it solves."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from navigation.task import paper
from navigation.task.areas import Box, format_limits
from navigation.task.cases import is_in_free_space
from navigation.task.derived import has_paper_scale
from navigation.task.task import Task
from optimal_control.problem import Problem, has_target_set
from optimal_control.problem_setup import create_problem
from solver.common.quantities import convert_quantity, has_unit
from solver.errors import InputError
from wakes.flow import Flow
from wakes.statistics import generate_quasirandom_points

START_SAMPLE_COUNT = 4000  # points of the region among which the farthest start is selected
# The controller's time steps in one step of the map. It takes more than the minimum where one of
# them would cover more than MAX_RADII_PER_STEP arrival radii.
MIN_CONTROL_STEPS, MAX_CONTROL_STEPS, MAX_RADII_PER_STEP = 4, 12, 6
MAX_EPISODE_STEPS = 100_000


def create_map_problem(flow: Flow, target: Sequence[float] | None, task: Task) -> Problem:
    """Return the problem from the region's farthest start, which sets the scales and defaults."""
    if not has_target_set(task):
        raise InputError(
            f"the goal '{task.goal}' has no time to go; set `goal` to target or upstream"
        )
    if task.dynamics.swimmer.top_speed() is None:
        raise InputError(
            f"the swimmer '{task.swimmer.kind}' has no top speed, which a map needs; compute the "
            'map with `swimmer="direct"`, and evaluate it with this swimmer'
        )
    if not task.model_fields_set & {"swimmer", "turn_limit"}:
        task = task.replace(swimmer="direct")
    if flow.is_tiled and target is not None and task.start is task.goal_type.start:
        point = {"centre": target, "radius": 0}
        task = task.replace(region=task.replace(start=point, target=point).pin_to_flow(flow).region)
    limits = task.get_limits(flow)
    region = Box(x=limits[:2], y=limits[2:])
    if task.start is task.goal_type.start and not paper.is_paper_flow(flow):
        task = task.replace(start=region)

    x, y = region.sample_points(*generate_quasirandom_points(START_SAMPLE_COUNT)[:2])
    if not (is_free := is_in_free_space(flow, task, x, y, 0.0)).any():
        raise InputError(
            f"the region {format_limits(limits)} has no free space; move it, or lower `margin`"
        )
    if target is not None and np.shape(target) == (2,) and task.goal_type.has_point_target:
        _check_target(flow, task, target)
    starts = np.column_stack([x, y])[is_free]
    target = create_problem(flow, starts[0], target, task=task).target
    starts[:, 0] = flow.geometry.wrap_x(starts[:, 0], target[0])
    farthest_start = starts[np.hypot(*(starts - target).T).argmax()]
    return create_problem(flow, farthest_start, target, task=task)


def _check_target(flow: Flow, task: Task, target: Sequence[float]) -> None:
    x, y = np.array(target, float)[:, None]
    if not is_in_free_space(flow, task.replace(margin=0), flow.projection.wrap_x(x), y)[0]:
        raise InputError(
            f"the target ({x[0]:g}, {y[0]:g}) is {flow.geometry.obstacle_phrase} or outside "
            f"{format_limits(task.get_limits(flow))}; move `target`"
        )


def parse_cell_size(cell: float | str | None, flow: Flow) -> float | None:
    """Return the `cell` argument in the flow's unit of length."""
    if cell is None:
        return None
    if not 0 < (cell_size := float(convert_quantity(cell, "m"))) < math.inf:
        raise InputError(f"`cell` is {cell}; set a finite length above 0")
    if has_unit(cell) and flow.unit_system != "SI":
        raise InputError(f"`cell` is '{cell}', but this flow is not in metres; omit the unit")
    return cell_size


def adapt_control_step(problem: Problem, input_task: Task, map_step: float) -> Problem:
    """Return `problem` with a `time_step` that suits the map's controller, unless it was set."""
    if has_paper_scale(problem.task, problem.flow) or "time_step" in input_task.model_fields_set:
        return problem
    time_limit, map_step_length = problem.task.time_limit, problem.speed * map_step
    max_step_length = max(
        MAX_RADII_PER_STEP * problem.task.arrival_radius, map_step_length / MAX_CONTROL_STEPS
    )
    steps_per_map_step = max(map_step_length / max_step_length, MIN_CONTROL_STEPS)
    step_count = min(math.ceil(steps_per_map_step * time_limit / map_step), MAX_EPISODE_STEPS)
    task = problem.task.replace(time_step=time_limit / step_count, max_steps=step_count)
    return dataclasses.replace(problem, task=task)
