"""Derive the settings of episodes, for training, evaluation and Gymnasium."""

import numpy as np

from navigation.task import paper
from navigation.task.derived.flow_scales import (
    check_task_units,
    get_flow_cell_size,
    get_stated_units,
    has_paper_scale,
    round_setting,
)
from navigation.task.derived.goal_distance import resolve_areas
from navigation.task.derived.margins import derive_margin
from navigation.task.holdout import derive_held_out, fit_time_limit
from navigation.task.task import MAX_STEPS, Task, count_steps
from solver.common.quantities import select_time_unit
from solver.errors import InputError
from wakes.flow import Flow

# The default time limit in multiples of distance / speed, as in the paper's task, and the minimum
# to which a short record may reduce it.
EPISODE_TIME_FACTOR, MIN_EPISODE_TIME_FACTOR = 7.5, 2
# Bounds on the number of steps in which the swimmer covers the distance in still water. The lower
# is the paper's; the upper limits the length of episodes on a fine grid.
MIN_STEPS_TO_GOAL, MAX_STEPS_TO_GOAL = 80, 300
# These two are close to the proportions in the paper's task.
DISTANCE_PER_ARRIVAL_RADIUS = 40
PROBE_SPACING_IN_STEPS = 1.25


def derive_episode_task(
    task: Task, flow: Flow, cases: np.ndarray | None = None, *, is_training: bool = False
) -> Task:
    """Return the task with every derived setting filled in.

    Parameters
    ----------
    task : Task
    flow : Flow
    cases : ndarray of shape (n, 6), optional
        They replace any start or target area that the task does not specify.
    is_training : bool
        Whether the task is for training, so that a record must be long enough to hold out a test
        interval.
    """
    check_task_units(task, flow)
    if not paper.is_paper_flow(flow):
        task, distance = resolve_areas(task, flow, cases)
        margin = derive_margin(task, flow, cases)
        task = derive_episode_settings(task, flow, distance, margin, is_training=is_training)
    return task if cases is not None else derive_held_out(task, flow, is_training)


def derive_episode_settings(
    task: Task,
    flow: Flow,
    distance: float,
    margin: float,
    *,
    draws_cases: bool = True,
    is_training: bool = False,
) -> Task:
    """Fill in the unspecified settings for episodes whose goal is `distance` away.

    If the task `draws_cases`, its time limit leaves a range of start times in a record.
    """
    travel_time, has_arrival = distance / task.speed, task.goal_type.has_arrival()
    time_limit = EPISODE_TIME_FACTOR * travel_time
    if has_paper_scale(task, flow):
        # Setting the class defaults explicitly makes them appear among the derived values.
        names = "turn_limit", "arrival_radius", "time_step", "probe_spacing"
        derived = {name: getattr(task, name) for name in names}
        time_limit = max(time_limit, paper.TIME_LIMIT) if has_arrival else paper.TIME_LIMIT
    else:
        time_step = _derive_time_step(task, flow, distance)
        derived = {
            "time_step": time_step,
            "turn_limit": round_setting(1 / time_step),
            "arrival_radius": round_setting(distance / DISTANCE_PER_ARRIVAL_RADIUS),
            "probe_spacing": round_setting(PROBE_SPACING_IN_STEPS * task.speed * time_step),
        }
    if get_stated_units(flow):
        derived["margin"] = margin
    task = fill_unspecified(task, derived)
    if task.model_fields_set & {"time_limit", "max_steps"}:
        return task
    if draws_cases or not has_arrival:
        min_time_limit = MIN_EPISODE_TIME_FACTOR * travel_time
        time_limit = fit_time_limit(task, flow, time_limit, min_time_limit, is_training)
    step_count = max(int(min(time_limit / task.time_step, 1e18) + 1e-9), 1)
    if step_count > MAX_STEPS:
        raise InputError(
            f"time_step = {task.time_step:g} needs {step_count:,} steps for the default time_limit "
            f"of {time_limit:g}, and the maximum is {MAX_STEPS:,}; "
            "raise `time_step` or set `max_steps`"
        )
    return task.replace(max_steps=step_count)


def fill_unspecified(task: Task, derived: dict[str, float]) -> Task:
    """Set the speed and the `derived` values explicitly, unless the task already specifies them."""
    values = {"speed": task.speed} | derived
    return task.replace(**{k: v for k, v in values.items() if k not in task.model_fields_set})


def _derive_time_step(task: Task, flow: Flow, distance: float) -> float:
    """Return the time to swim half a cell, within the bounds on the number of steps."""
    if task.specifies_time_step:
        return task.time_step
    displacement = max(get_flow_cell_size(flow) / 2, distance / MAX_STEPS_TO_GOAL)
    duration = min(displacement, distance / MIN_STEPS_TO_GOAL) / task.speed
    unit, _ = select_time_unit(duration, flow.units.time)
    time_step = unit * round_setting(duration / unit)
    if "time_limit" in task.model_fields_set:
        return task.time_limit / min(count_steps(task.time_limit, time_step), MAX_STEPS)
    return time_step
