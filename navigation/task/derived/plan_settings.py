"""Derive the settings of plans and maps, which need neither coarse steps nor a wide target."""

import numpy as np

from navigation.task import paper
from navigation.task.derived.episode_settings import derive_episode_settings, fill_unspecified
from navigation.task.derived.flow_scales import (
    check_task_units,
    get_stated_units,
    has_paper_scale,
    round_setting,
)
from navigation.task.derived.goal_distance import (
    find_missing_areas,
    quantize_distances,
    resolve_areas,
)
from navigation.task.derived.margins import get_default_margin
from navigation.task.task import MAX_STEPS, Task, count_steps
from wakes.flow import Flow
from wakes.projection import project_limits

# The default time limit in multiples of distance / speed, which allows for an adverse current.
PLAN_TIME_FACTOR = 20
MAX_DETOUR_FACTOR = 1000  # caps the allowance for a path around obstacles, in distances
# The distance divided by the arrival radius and by the turning radius, so that both are negligible.
DISTANCE_PER_RADIUS = 1000
PLAN_STEP_COUNT = 1024  # a power of two, so that max_steps × time_step is exactly the time limit


def derive_planning_task(task: Task, flow: Flow, cases: np.ndarray) -> Task:
    """Return the task for planning `cases` (n, 6), with every derived setting filled in.

    The result states its horizon as `max_steps` × `time_step`, as plans and maps store it.
    """
    check_task_units(task, flow)
    if paper.is_paper_flow(flow):
        has_limit = "time_limit" in task.model_fields_set
        return _with_whole_steps(task, task.time_limit, task.time_step) if has_limit else task
    has_areas = not find_missing_areas(task)
    task, distance = resolve_areas(task, flow, cases)
    specified, is_paper_scale = task.model_fields_set, has_paper_scale(task, flow)
    if "time_limit" in specified or {"max_steps", "time_step"} <= specified:
        time_limit = task.time_limit
    elif not task.goal_type.has_arrival() or "max_steps" in specified:
        # The horizon is then part of the problem, and must equal that of an episode.
        episode_distance = distance if has_areas else quantize_distances(task, flow, cases)[0]
        time_limit = derive_episode_settings(task, flow, episode_distance, 0.0).time_limit
    else:
        time_limit = flow.duration or _derive_time_limit(task, flow, distance)

    if is_paper_scale:  # set explicitly, so that they appear among the derived values
        derived = {"turn_limit": task.turn_limit, "arrival_radius": task.arrival_radius}
    else:
        radius = distance / DISTANCE_PER_RADIUS
        derived = {
            "turn_limit": round_setting(task.speed / radius),
            "arrival_radius": round_setting(radius),
        }
    if get_stated_units(flow):
        derived["margin"] = get_default_margin(flow)
    time_step = task.time_step
    if not (is_paper_scale or task.specifies_time_step):
        time_step = time_limit / (task.max_steps if "max_steps" in specified else PLAN_STEP_COUNT)
    return _with_whole_steps(fill_unspecified(task, derived), time_limit, time_step)


def _with_whole_steps(task: Task, time_limit: float, max_step: float) -> Task:
    """Return the task with a `time_step` near `max_step` that divides `time_limit`."""
    step_count = min(count_steps(time_limit, max_step), MAX_STEPS)
    time_step = max_step if step_count * max_step == time_limit else time_limit / step_count
    return task.replace(time_step=time_step, max_steps=step_count)


def _derive_time_limit(task: Task, flow: Flow, distance: float) -> float:
    """Allow for an adverse current, a detour around obstacles and a wait for the flow's phase."""
    path_length = PLAN_TIME_FACTOR * distance
    if len(flow.obstacles.layers):
        left, right, bottom, top = project_limits(flow.projection, task.get_limits(flow))
        scale = float(flow.projection.get_scale((bottom + top) / 2))
        perimeter = 2 * (right - left + top - bottom) / scale
        path_length = max(path_length, min(perimeter, MAX_DETOUR_FACTOR * distance))
    min_limit = paper.TIME_LIMIT if has_paper_scale(task, flow) else 0.0
    return max(path_length / task.speed, 2 * (flow.period or 0.0), min_limit)
