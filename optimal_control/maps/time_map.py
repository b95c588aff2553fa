"""`time_map`: the minimum time to go and the optimal heading, from every position and time."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import wakes
from navigation.controllers.base import EvaluationSetup
from navigation.task.published import TaskLike, resolve_task
from navigation.task.task import Task
from optimal_control.maps.evaluation_setup import prepare_map_evaluation
from optimal_control.maps.grid import MapGrid, build_grid
from optimal_control.maps.problem_setup import (
    adapt_control_step,
    create_map_problem,
    parse_cell_size,
)
from optimal_control.maps.query import MapSolution, query_points
from optimal_control.maps.ray_fan import KernelProblem
from optimal_control.maps.roadmap import build_roadmap
from optimal_control.maps.roadmap_values import VertexTimes
from optimal_control.maps.storage import read_map, write_map
from optimal_control.maps.sweep import sweep_backward
from optimal_control.problem import Problem
from optimal_control.projection import ProjectedProblem, project_problem
from solver.common.code_hash import hash_code
from solver.common.files import get_base_name
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance
from solver.common.storage import check_reusable, claim_result
from solver.errors import InputError
from wakes.flow import Flow

MAX_QUERY_POINTS = 20_000_000  # in one call, which bounds the memory


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TimeMap:
    """The minimum-time value function for one target, for a swimmer that turns instantly.

    `time_map` computes one and `load_map` reads one. `navigation.evaluate` accepts it as a
    feedback controller, in its own flow or in another.

    Attributes
    ----------
    problem : Problem
        The flow, task and target. Its start only sets the scales.
    grid : MapGrid
    grid_values : ndarray, shape (slices, rows, columns)
        The transformed time to go, as the modules `value_function` and `sweep` define it.
    vertex_times : VertexTimes
        The time to go on the roadmap near obstacles.
    provenance : Provenance
        The settings and code that the map was computed with.
    """

    problem: Problem
    grid: MapGrid
    grid_values: np.ndarray
    vertex_times: VertexTimes
    provenance: Provenance

    @property
    def flow(self) -> Flow:
        """The flow that the map was computed in."""
        return self.problem.flow

    @property
    def task(self) -> Task:
        """The task, including the settings that were derived from the flow."""
        return self.problem.task

    @property
    def target(self) -> tuple[float, float]:
        """The target (x, y); longitude and latitude on the globe."""
        return self.problem.target

    def time(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return the minimum time to go. See `time_and_heading`."""
        return self.time_and_heading(x, y, t)[0]

    def heading(self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0) -> np.ndarray:
        """Return the optimal heading. See `time_and_heading`."""
        return self.time_and_heading(x, y, t)[1]

    def time_and_heading(
        self, x: ArrayLike, y: ArrayLike, t: ArrayLike = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the minimum time to go and the optimal heading, for the cost of one query.

        Parameters
        ----------
        x, y : array_like
            Positions; longitude and latitude on the globe.
        t : array_like
            Times or dates. The three arguments are broadcast.

        Returns
        -------
        time : ndarray
            In the flow's unit of time; inf where the target is unreachable within the time limit.
        heading : ndarray
            In radians, counterclockwise from +x or east; NaN where `time` is inf.
        """
        t = self.flow.convert_times(t)
        for name, values in ("x", x), ("y", y), ("t", t):
            if not np.isfinite(np.asarray(values, float)).all():
                raise InputError(f"a value of {name} is not finite; pass finite numbers")
        time, heading = self._query_points(x, y, t)
        is_reachable = self.flow.geometry.contains(self.problem.limits, x, y)
        is_reachable = is_reachable & (time <= np.minimum(self.task.time_limit, self.flow.end - t))
        if self.flow.duration is not None:
            is_reachable = is_reachable & (t >= 0)
        return (
            np.where(is_reachable, time, math.inf)[()],
            np.where(is_reachable, heading, math.nan)[()],
        )

    def list_reachable_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return x and y of the target, and of the nodes and vertices that ever reach it."""
        grid, (positions, times, _) = self.grid, self.vertex_times
        rows, columns = np.nonzero(self.grid_values.max(axis=0) > self.grid_values.min())
        vertices = positions[times.min(axis=0) < self.task.time_limit]
        x, y = self._projected.projection.unproject(
            np.append(grid.x + grid.cell_size * columns, vertices.real),
            np.append(grid.y + grid.cell_size * rows, vertices.imag),
        )
        return np.append(x, self.target[0]), np.append(y, self.target[1])

    def prepare_evaluation(
        self, flow: Any, cases: Any, task: Task | None, changes: dict[str, Any]
    ) -> EvaluationSetup:
        """Return the controller, flow, cases and task for `navigation.evaluate`."""
        return prepare_map_evaluation(self, flow, cases, task, changes)

    def save(self, path: str | Path, force: bool = False) -> None:
        """Write a map file. It includes the flow, so it does not depend on the flow's file.

        Parameters
        ----------
        path : str or Path
        force : bool
            Replace a file that was made with other settings.
        """
        with claim_result(path, self.provenance, force) as is_stored:
            if not is_stored:
                fields = self.problem, self.grid, self.grid_values, self.vertex_times
                write_map(Path(path), *fields, self.provenance, force=force)

    @cached_property
    def solution(self) -> MapSolution:
        """The map in the form that the kernels take."""
        problem = KernelProblem.from_problem(self._projected.planar)
        return MapSolution(problem, self.grid, self.grid_values, self.vertex_times)

    @cached_property
    def _projected(self) -> ProjectedProblem:
        return project_problem(self.problem)

    def _query_points(self, x: ArrayLike, y: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Return the time and the heading, (2, ...), ignoring the region and the time limit."""
        point_count = math.prod(np.broadcast_shapes(*map(np.shape, (x, y, t))))
        if point_count > MAX_QUERY_POINTS:
            raise InputError(
                f"x, y and t broadcast to {point_count:,} points; "
                f"query at most {MAX_QUERY_POINTS:,} at a time"
            )
        x, y = self._projected.projection.project(np.asarray(x, float), np.asarray(y, float))
        z, t = np.broadcast_arrays(x + 1j * y, np.asarray(t, float))
        results = query_points(self.solution, z.flatten(), t.flatten())
        results[1] = np.angle(np.exp(1j * results[1]))
        return results.reshape(2, *z.shape)

    def __repr__(self) -> str:
        return f"TimeMap(target={self.target}, shape={self.grid_values.shape})"


def time_map(
    flow: str | Path | Flow,
    target: Sequence[float] | None = None,
    task: TaskLike = None,
    *,
    cell: float | str | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: bool = False,
) -> TimeMap:
    """Compute the minimum time to a target, over the task's region and all times of the flow.

    The method is semi-Lagrangian dynamic programming, with a roadmap graph near obstacles.

    Parameters
    ----------
    flow : Flow, str or Path
        A flow, its name or its file.
    target : (x, y), optional
        Required for the goal "target".
    task : Task or str, optional
        Sets the speed, goal, arrival radius, region, margin and time limit.
    cell : float or str, optional
        The node spacing, such as 0.05 or "5 km". A smaller one is more accurate near obstacles and
        discontinuities, and the cost grows as its inverse cube. The default depends on the flow.
    out : str or Path, optional
        A map file to write, or to read if it already holds this map.
    force : bool
        Replace a file that was made with other settings.
    progress : bool
        Show a progress bar.

    Returns
    -------
    TimeMap
    """
    task, flow = resolve_task(task), wakes.load(flow)
    problem, cell_size = create_map_problem(flow, target, task), parse_cell_size(cell, flow)
    provenance = _get_provenance(problem, cell_size)
    if out is not None and check_reusable(out, provenance, force):
        return load_map(out)
    grid, grid_values, vertex_times = _solve_map(problem, cell_size, progress)
    problem = adapt_control_step(problem, task, grid.time_step)
    result = TimeMap(problem, grid, grid_values, vertex_times, provenance)
    if out is not None:
        result.save(out, force)
    return result


def load_map(path: str | Path) -> TimeMap:
    """Read a map file, as written by `TimeMap.save`, `time_map` or the `plan` command.

    Parameters
    ----------
    path : str or Path
        The map's HDF5 file, which also contains its flow.

    Returns
    -------
    TimeMap
    """
    return TimeMap(*read_map(Path(path)))


def get_default_map_path(
    flow: Flow, target: Sequence[float] | None, task: Task, cell: float | str | None
) -> Path:
    """Return the path under runs/ that is unique to these arguments of `time_map`."""
    provenance = _get_provenance(
        create_map_problem(flow, target, task), parse_cell_size(cell, flow)
    )
    return provenance.get_default_path(f"map-{get_base_name(flow.name) or 'flow'}")


def _solve_map(
    problem: Problem, cell_size: float | None, progress: bool
) -> tuple[MapGrid, np.ndarray, VertexTimes]:
    planar = project_problem(problem).planar
    grid = build_grid(planar, cell_size)
    roadmap = build_roadmap(planar, grid)
    grid_values, times = sweep_backward(
        KernelProblem.from_problem(planar), grid, roadmap, planar.task.margin, progress
    )
    return grid, grid_values, VertexTimes.from_vertices(grid, roadmap.positions, times)


def _get_provenance(problem: Problem, cell_size: float | None) -> Provenance:
    flow, task = problem.flow, problem.task
    settings = {"flow": flow.settings, "target": problem.target, "task": task, "cell": cell_size}
    code = {BUILT_IN_CODE_KEY: hash_code(_solve_map)} | ({"flow": flow.code} if flow.code else {})
    return Provenance("map", settings, code)
