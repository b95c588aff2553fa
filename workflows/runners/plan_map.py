"""The `plan --map` command: compute and store a map, and report its reachable fraction."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import wakes
from navigation.task.areas import Box
from navigation.task.cases import is_in_free_space
from navigation.task.derived import get_derived_settings
from optimal_control.maps.time_map import get_default_map_path, time_map
from wakes.statistics import generate_quasirandom_points
from workflows.command import Quantities, Result
from workflows.runners.task_setup import build_task, get_default_flow_name, parse_point

SAMPLE_COUNT = 2000  # points of the region; enough for a reachable fraction in whole percent
REPORTED_SETTINGS = ("speed", "arrival_radius", "margin", "time_limit")


def run_map_planning(
    flow_name: str | None,
    task_options: Mapping[str, Any],
    target_values: Quantities,
    cell: str | None,
    out: Path | None,
    force: bool,
) -> Result:
    """Compute the map, or reuse the one at `out`, and return the command's result."""
    task = build_task(task_options)
    flow = wakes.load(flow_name or get_default_flow_name(task_options.get("task")))
    target = None if target_values is None else parse_point(flow, target_values)
    out = out or get_default_map_path(flow, target, task, cell)
    value_map = time_map(flow, target, task, cell=cell, out=out, force=force, progress=True)

    limits = value_map.problem.limits
    region = Box(x=limits[:2], y=limits[2:])
    x, y = region.sample_points(*generate_quasirandom_points(SAMPLE_COUNT)[:2])
    times = value_map.time(x, y)[is_in_free_space(flow, value_map.task, x, y)]
    # The time limit determines what is reachable, so it accompanies any other derived setting.
    derived = get_derived_settings(task, value_map.task) | {"time_limit": value_map.task.time_limit}
    reported_names = REPORTED_SETTINGS if len(derived) > 1 else ()
    return {
        "map": str(out),
        "target": value_map.target,
        "reachable_share": float(np.isfinite(times).mean()),
        "longest_time": float(times[np.isfinite(times)].max(initial=0)),
        "cell": value_map.grid.cell_size,
        "step": value_map.grid.time_step,
        "units": flow.units._asdict(),
        "derived": {name: derived[name] for name in reported_names if name in derived},
    }
