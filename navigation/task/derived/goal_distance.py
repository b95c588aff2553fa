"""Resolve a task's start and target areas, and measure the distance that sets its scales."""

import numpy as np

from navigation.task import paper
from navigation.task.areas import Box, Disc, get_distance_between_areas
from navigation.task.derived.flow_scales import (
    check_default_speed,
    check_dimensional_settings,
    get_stated_units,
)
from navigation.task.task import Task
from solver.errors import InputError
from wakes.flow import Flow
from wakes.projection import project_limits

# A case's distance is rounded to this many levels in a factor of 2, that is, to within 9 %.
DISTANCE_LEVELS_PER_OCTAVE = 4


def find_missing_areas(task: Task) -> list[str]:
    """Return which of "start" and "target" are still the goal's default areas."""
    defaults = {name: getattr(task.goal_type, name) for name in ("start", "target")}
    return [name for name, area in defaults.items() if area and getattr(task, name) is area]


def resolve_areas(task: Task, flow: Flow, cases: np.ndarray | None) -> tuple[Task, float]:
    """Return the task with its areas and length scale set, and its typical distance to the goal.

    An area that the task does not specify is fitted to `cases`, if there are any.
    """
    has_units = bool(get_stated_units(flow))
    if has_units:
        check_dimensional_settings(task, flow)
    for name in find_missing_areas(task):
        if cases is not None:
            x, y = cases.T[:2] if name == "start" else cases.T[4:]
            task = task.replace(**{name: _fit_disc(flow, flow.geometry.wrap_x(x, cases[0, 4]), y)})
        elif has_units:
            raise InputError(
                f"the task has no {name} in this flow; set `{name}` to its "
                f"{flow.geometry.point_description}, or add a [{name}] table to the task's file"
            )
    if flow.on_globe:
        task = _wrap_area_longitudes(task, flow)
    check_default_speed(task, flow)
    distance = _get_area_distance(task, flow)
    if has_units and not task.length_scale:  # `Task.scales` cannot measure on the globe
        task = task.replace(length_scale=distance / paper.TYPICAL_DISTANCE)
    return _enclose_cases(task, flow, cases), distance


def quantize_distances(task: Task, flow: Flow, cases: np.ndarray) -> np.ndarray:
    """Return each case's distance to its target, rounded so that similar cases share settings."""
    projection = flow.projection
    x, target_x = flow.geometry.align_longitudes(task.get_limits(flow), cases[:, 0], cases[:, 4])
    x, y = projection.project(x, cases[:, 1])
    target_x, target_y = projection.project(target_x, cases[:, 5])
    distances = np.hypot(target_x - x, target_y - y) / projection.get_scale(y) * bool(task.target)
    levels = np.round(DISTANCE_LEVELS_PER_OCTAVE * np.log2(np.where(distances > 0, distances, 1)))
    quantised = 2 ** (levels / DISTANCE_LEVELS_PER_OCTAVE)
    return np.where(distances > 0, quantised, _get_default_distance(task, flow))


def _fit_disc(flow: Flow, x: np.ndarray, y: np.ndarray) -> Disc:
    """Return the uniform disc that has the same mean and variance as the points."""
    projected_x, projected_y = flow.projection.project(x, y)
    radius = np.sqrt(2 * (np.var(projected_x) + np.var(projected_y)))
    scale = flow.projection.get_scale(np.mean(projected_y))
    return Disc(centre=(x.mean(), y.mean()), radius=radius / scale)


def _wrap_area_longitudes(task: Task, flow: Flow) -> Task:
    """Express the areas in the flow's range of longitudes, with no jump of 360° between them."""
    for name in "start", "target", "region":
        if area := getattr(task, name):
            x, y = area.centre if isinstance(area, Disc) else (area.x, area.y)
            flow.geometry.check_coordinates(name, x, y)
    task = task.replace(
        start=task.start.wrap_longitudes(flow.projection),
        target=task.target and task.target.wrap_longitudes(flow.projection),
    )
    if not (flow.is_global and task.target):
        return task
    start_x, target_x = task.start.centre[0], task.target.centre[0]
    aligned = flow.geometry.align_longitudes(task.get_limits(flow), start_x, target_x)
    return task.replace(
        start=task.start.shift_x(aligned[0] - start_x),
        target=task.target.shift_x(aligned[1] - target_x),
    )


def _get_area_distance(task: Task, flow: Flow) -> float:
    """Return the typical true distance from the start area to the target area."""
    start, distance = task.start.to_projected(flow.projection), 0.0
    if task.target:
        distance = get_distance_between_areas(start, task.target.to_projected(flow.projection))
    true_distance = distance / float(flow.projection.get_scale(start.centre[1]))
    return true_distance or _get_default_distance(task, flow)


def _get_default_distance(task: Task, flow: Flow) -> float:
    """Return a quarter of the region's size, for a task that starts at its target or has none."""
    limits = flow.tile if flow.is_tiled else task.get_limits(flow)
    left, right, bottom, top = project_limits(flow.projection, limits)
    scale = float(flow.projection.get_scale((bottom + top) / 2))
    return max(right - left, top - bottom) / 4 / scale


def _enclose_cases(task: Task, flow: Flow, cases: np.ndarray | None) -> Task:
    """Make the areas contain `cases` in a tiled flow, whose default region surrounds the areas."""
    if cases is None or task.region or not flow.is_tiled:
        return task
    for name, (x, y) in ("start", cases.T[:2]), ("target", cases.T[4:]):
        if (area := getattr(task, name)) and not area.contains_points(x, y).all():
            task = task.replace(**{name: Box(x=(x.min(), x.max()), y=(y.min(), y.max()))})
    return task
