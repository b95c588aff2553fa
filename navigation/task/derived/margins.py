"""The default distance that a swimmer keeps from a coastline."""

from typing import Any

import numpy as np

from navigation.task.derived.flow_scales import get_flow_cell_size, round_setting
from navigation.task.task import Task
from wakes.flow import Flow

# The coastline is known to half a cell. Slightly less leaves a channel of one cell open.
MARGIN_IN_CELLS = 0.45


def get_default_margin(flow: Flow) -> float:
    """Return the margin that the flow's resolution requires; 0 if it has no coastline."""
    return round_setting(MARGIN_IN_CELLS * get_flow_cell_size(flow)) if flow.has_coastline else 0.0


def derive_margin(task: Task, flow: Flow, cases: np.ndarray | None = None) -> float:
    """Return the default margin, limited to half the clearance of the starts and targets."""
    if not (margin := get_default_margin(flow)):
        return 0.0
    centres = [area.centre for area in (task.start, task.target) if area]
    x, y = np.transpose(centres) if cases is None else np.vstack([cases[:, :2], cases[:, 4:]]).T
    return round_setting(min(margin, _get_clearance(flow, x, y).min() / 2))


def derive_case_margins(task: Task, flow: Flow, cases: np.ndarray, has_areas: bool) -> np.ndarray:
    """Return each case's margin, halved until it is at most half the clearance of its end points.

    Halving leaves few distinct values, so that most cases share a task. `cases` has shape (n, 6)
    and the result (n,). `has_areas` is whether the task defines its start and target areas.
    """
    margin = get_default_margin(flow)
    if not margin or "margin" in task.model_fields_set:
        return np.full(len(cases), task.margin)
    end_points = cases.T[:2], cases.T[4:]
    clearance = np.minimum(*(_get_clearance(flow, x, y, cases[:, 3]) for x, y in end_points))
    if has_areas:  # the task's own test cases keep the margin that they were drawn with
        margin = derive_margin(task, flow)
        clearance = np.where(clearance > margin, np.inf, clearance)
    return margin / 2 ** np.ceil(np.log2(np.maximum(2 * margin / clearance, 1)))


def _get_clearance(flow: Flow, x: np.ndarray, y: np.ndarray, t: Any = 0.0) -> np.ndarray:
    """Return each point's distance from the nearest obstacle; infinity for one inside it."""
    clearance = flow.clearance(flow.geometry.clip_x(x), y.clip(*flow.bounds[2:]), t)
    return np.where(clearance > 0, clearance, np.inf)
