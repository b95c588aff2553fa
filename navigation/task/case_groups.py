"""Derive a task for each case, so that its result does not depend on the rest of its batch.

Derived values are quantised, and cases with the same values form a group that runs together.
"""

from typing import NamedTuple

import numpy as np

from navigation.task import paper
from navigation.task.areas import Box, Disc
from navigation.task.derived.episode_settings import derive_episode_settings
from navigation.task.derived.flow_scales import check_task_units, get_stated_units
from navigation.task.derived.goal_distance import (
    find_missing_areas,
    quantize_distances,
    resolve_areas,
)
from navigation.task.derived.margins import derive_case_margins
from navigation.task.task import Task
from wakes.flow import Flow

_AREA_COLUMNS = {"start": slice(0, 2), "target": slice(4, 6)}


class CaseGroup(NamedTuple):
    """The cases that share one derived task."""

    indices: np.ndarray  # of the group's rows in the table of cases
    task: Task


def group_cases(task: Task, flow: Flow, cases: np.ndarray) -> list[CaseGroup]:
    """Partition valid `cases` by their derived task, in the order of each group's first case."""
    check_task_units(task, flow)
    if paper.is_paper_flow(flow):
        return [CaseGroup(np.arange(len(cases)), task)]
    missing_areas = find_missing_areas(task)
    if task.region and "start" in missing_areas:
        # On the globe, the start selects which side of the region's two meridians is meant.
        task = task.replace(start=Disc(centre=cases[0, :2].tolist(), radius=0))
    if missing_areas:
        distances = quantize_distances(task, flow, cases)
    else:
        task, distance = resolve_areas(task, flow, None)
        distances = np.full(len(cases), distance)
    margins = derive_case_margins(task, flow, cases, has_areas=not missing_areas)
    tiles = _find_tile_indices(task, flow, cases, missing_areas)

    keys = np.column_stack([distances, margins, *tiles.values()])
    _, first_rows, labels = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    labels_by_task: dict[Task, list[int]] = {}
    for label, row in sorted(enumerate(first_rows), key=lambda item: item[1]):
        areas = {name: _get_region(task, flow) for name in missing_areas if name not in tiles}
        areas |= {
            name: _get_tile(flow, indices[row])
            for name, indices in tiles.items()
            if np.isfinite(indices[row]).all()
        }
        group_task = derive_episode_settings(
            task.replace(**areas), flow, distances[row], margins[row], draws_cases=not missing_areas
        )
        if missing_areas and get_stated_units(flow) and not task.length_scale:
            group_task = group_task.replace(length_scale=distances[row] / paper.TYPICAL_DISTANCE)
        labels_by_task.setdefault(group_task, []).append(label)
    return [
        CaseGroup(np.flatnonzero(np.isin(labels, group_labels)), group_task)
        for group_task, group_labels in labels_by_task.items()
    ]


def _find_tile_indices(
    task: Task, flow: Flow, cases: np.ndarray, missing_areas: list[str]
) -> dict[str, np.ndarray]:
    """In a tiled flow, find the tile of each point outside its area; infinity for the others."""
    if task.region or not flow.is_tiled:
        return {}
    origin, far_corner = np.reshape(flow.tile, (2, 2)).T
    indices = {}
    for name, columns in _AREA_COLUMNS.items():
        if area := getattr(task, name):
            points = cases[:, columns]
            is_inside = area.contains_points(*points.T) & (name not in missing_areas)
            tile_indices = np.floor((points - origin) / (far_corner - origin))
            indices[name] = np.where(is_inside[:, None], np.inf, tile_indices)
    return indices


def _get_tile(flow: Flow, indices: np.ndarray) -> Box:
    edges = np.reshape(flow.tile, (2, 2))
    x, y = (edges + np.diff(edges) * indices[:, None]).tolist()
    return Box(x=x, y=y)


def _get_region(task: Task, flow: Flow) -> Box:
    limits = task.get_limits(flow)
    return Box(x=limits[:2], y=limits[2:])
