"""Read and write map files. docs/reference/files.md describes the format."""

import json
from pathlib import Path

import numpy as np

from navigation.task.task import Task
from optimal_control.maps.grid import MapGrid
from optimal_control.maps.roadmap_values import VertexTimes
from optimal_control.problem import Problem
from optimal_control.problem_setup import build_problem
from solver.common.provenance import Provenance
from solver.common.storage import create_result, open_result, read_provenance
from wakes.flow import Flow
from wakes.storage import read_flow_group, write_flow_group

_GRID_FIELD_BY_KEY = {
    "x": "x",
    "y": "y",
    "cell": "cell_size",
    "rows": "row_count",
    "columns": "column_count",
    "step": "time_step",
    "slices": "slice_count",
    "repeats": "is_periodic",
    "longest": "max_time",
}
_VALUES_KEY = "nearness"


def write_map(
    path: Path,
    problem: Problem,
    grid: MapGrid,
    grid_values: np.ndarray,
    vertex_times: VertexTimes,
    provenance: Provenance,
    *,
    force: bool,
) -> None:
    """Write the fields of a `TimeMap`, including its flow."""
    task = problem.task.model_dump(mode="json", include=problem.task.model_fields_set)
    with create_result(path, provenance, force=force) as file:
        file.attrs.update(
            problem=json.dumps({"task": task, "start": problem.start, "target": problem.target}),
            grid=json.dumps({key: getattr(grid, name) for key, name in _GRID_FIELD_BY_KEY.items()}),
        )
        file[_VALUES_KEY] = grid_values
        file["roadmap/positions"] = vertex_times.positions.view(float).reshape(-1, 2)
        file["roadmap/times"] = vertex_times.times
        flow, group = problem.flow, file.create_group("flow")
        group.attrs.update(kind="wake", name=flow.name)
        group.attrs.update(settings=json.dumps(flow.settings), code=json.dumps(flow.code))
        write_flow_group(group, flow)


def read_map(path: Path) -> tuple[Problem, MapGrid, np.ndarray, VertexTimes, Provenance]:
    """Return the fields of a `TimeMap`."""
    with open_result(path, "map") as file:
        flow = Flow(name=str(file["flow"].attrs["name"]), **read_flow_group(file["flow"]))
        stored_problem, stored_grid = (json.loads(file.attrs[key]) for key in ("problem", "grid"))
        case = [*stored_problem["start"], 0.0, *stored_problem["target"]]
        problem = build_problem(flow, Task(**stored_problem["task"]), case, heading="free")
        grid = MapGrid(**{name: stored_grid[key] for key, name in _GRID_FIELD_BY_KEY.items()})
        grid_values = np.asarray(file[_VALUES_KEY], np.float32)
        # Format version 2 has no roadmap.
        positions = np.asarray(file.get("roadmap/positions", np.empty((0, 2)))) @ [1, 1j]
        times = np.asarray(file.get("roadmap/times", np.empty((grid.slice_count, 0))))
        vertex_times = VertexTimes.from_vertices(grid, positions, times)
        return problem, grid, grid_values, vertex_times, read_provenance(file)
