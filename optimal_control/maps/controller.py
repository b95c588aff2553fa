"""The feedback controller of a map.

In open water it commands the map's heading. Near obstacles it tracks a path from `lookahead`, and
searches again when the swimmer deviates from that path.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from navigation.task.task import Task
from optimal_control.maps.lookahead import SearchSettings, needs_lookahead, search_path
from optimal_control.maps.query import MapSolution, query_points
from optimal_control.maps.ray_fan import KernelProblem
from optimal_control.obstacles import get_obstacle_cell_size
from optimal_control.problem import Problem
from optimal_control.projection import project_problem
from solver.common.jit import kernel
from solver.errors import InputError

PRIMITIVE_TURN = math.pi / 12  # radians; the turn in one motion primitive, if time steps allow it
# The motion primitives of a swimmer without a turn limit, relative to the map's heading.
DIRECT_OFFSETS = np.radians([15, -15, 35, -35, 60, -60, 90, -90, 135, -135, 180])
SAFETY_DISTANCE = 0.5  # as a fraction of the distance swum in one time step
DEVIATION_FACTOR = 4.0  # after a deviation, the safety distance is at least this multiple of it
PROGRESS_ANGLE = 50  # a search looks ahead one map step, plus the time to turn this many radians
# The maximum takes a few CPU seconds. Each failed search divides a swimmer's budget by 4, which
# bounds the total.
MAX_EXPANSIONS, MIN_EXPANSIONS = 200_000, 2000


class Schedule(NamedTuple):
    """The remainder of one swimmer's searched path, with one row for each time step."""

    poses: np.ndarray  # (steps, 4) predicted
    headings: np.ndarray  # (steps,) to command
    tolerances: np.ndarray  # (steps,) the deviation from the pose that triggers a new search
    max_expansions: int  # the budget of that search

    def drop_first_step(self) -> Schedule:
        return Schedule(self.poses[1:], self.headings[1:], self.tolerances[1:], self.max_expansions)


class MapController:
    """Commands headings from a map, for a batch of swimmers.

    An evaluation drops finished rows, so swimmers are matched with their schedules by pose.

    Parameters
    ----------
    problem, solution
        The map's.
    task
        The evaluation's, which sets the swimmer, its time step and the region.
    time_offset
        The evaluation's time minus the map's, at the same date.
    """

    def __init__(
        self, problem: Problem, solution: MapSolution, task: Task, time_offset: float
    ) -> None:
        _, self.problem, self.projection = project_problem(
            dataclasses.replace(problem, task=task, heading="given")
        )
        self.solution, self.time_offset = solution, time_offset
        self.settings = _build_search_settings(self.problem, solution)
        self.schedules: list[Schedule] = []

    def choose_headings(self, poses: np.ndarray) -> np.ndarray:
        """Return the heading to turn toward, for each row (x, y, θ, t) of `poses`."""
        x, y, theta, t = poses.T
        poses = np.column_stack([*self.projection.project(x, y), theta, t - self.time_offset])
        z, t = poses[:, 0] + 1j * poses[:, 1], poses[:, 3].copy()
        headings, schedules = np.full(len(poses), math.nan), []
        is_constrained = _find_constrained(self.settings, self.solution, z, t)
        for row, (schedule, deviation) in enumerate(self._match_schedules(poses)):
            if schedule is None or deviation > schedule.tolerances[0]:
                if not is_constrained[row]:
                    continue
                if schedule is None:
                    schedule = self._search_schedule(poses[row], MAX_EXPANSIONS, 0.0)
                else:
                    schedule = self._search_schedule(poses[row], schedule.max_expansions, deviation)
            if len(schedule.headings):
                headings[row] = schedule.headings[0]
            if len(schedule.headings) > 1:
                schedules.append(schedule.drop_first_step())
        self.schedules, uses_map = schedules, np.isnan(headings)
        headings[uses_map] = query_points(self.solution, z[uses_map], t[uses_map])[1]
        return headings

    def _match_schedules(self, poses: np.ndarray) -> list[tuple[Schedule | None, float]]:
        """Return the schedule that predicted each pose, if any, and the deviation from it."""
        if not self.schedules:
            return [(None, math.inf)] * len(poses)
        from scipy.spatial import KDTree  # slow to import

        predicted = np.array([schedule.poses[0] for schedule in self.schedules])
        deviations, indices = KDTree(self._embed_poses(predicted)).query(self._embed_poses(poses))
        # A schedule belongs only to its nearest pose, so a swimmer does not take a neighbour's.
        min_deviations = np.full(len(self.schedules), math.inf)
        np.minimum.at(min_deviations, indices, deviations)
        is_match = deviations == min_deviations[indices]
        is_match &= deviations < 4 * self.settings.bin_size
        return [
            (self.schedules[indices[row]] if is_match[row] else None, deviation)
            for row, deviation in enumerate(deviations.tolist())
        ]

    def _embed_poses(self, poses: np.ndarray) -> np.ndarray:
        """Return points (n, 5) whose Euclidean distance is the deviation between the poses.

        Time has a large weight, so that only simultaneous poses are close.
        """
        x, y, theta, t = poses.T
        turning_radius = self.problem.speed / self.settings.turn_limit
        heading = turning_radius * np.exp(1j * theta)
        return np.column_stack([x, y, heading.real, heading.imag, 100 * self.problem.speed * t])

    def _search_schedule(self, pose: np.ndarray, max_expansions: int, deviation: float) -> Schedule:
        """Search from `pose`. The `deviation` from the last path measures the flow's error."""
        problem, t = self.problem, pose[3]
        safety_distance = max(self.settings.safety_distance, DEVIATION_FACTOR * deviation)
        settings = self.settings._replace(safety_distance=safety_distance)
        states = problem.dynamics.compute_initial_states(problem.flow, pose[:3, None], pose[3:])
        state = states[:, 0].copy()
        path, succeeded = search_path(settings, self.solution, state, t, max_expansions, True)
        if not succeeded and len(path.headings):  # no path to the target, so avoid a collision
            max_expansions = max(max_expansions // 4, MIN_EXPANSIONS)
            path, _ = search_path(settings, self.solution, state, t, max_expansions, False)
        min_clearances = np.minimum.accumulate(path.clearances[::-1])[::-1]
        tolerances = np.minimum(min_clearances, self.settings.bin_size) / 2
        return Schedule(path.poses, path.headings, tolerances, max_expansions)


def _build_search_settings(problem: Problem, solution: MapSolution) -> SearchSettings:
    """Choose the motion primitives and bins for the swimmer of a planar `problem`."""
    task, dynamics, grid = problem.task, problem.dynamics, solution.grid
    if "turn_rate" not in dynamics.inputs:
        raise InputError(
            f"a map commands a heading, but the swimmer '{task.swimmer.kind}' has only the "
            f"controls {', '.join(dynamics.inputs)}; set `swimmer` to one with a heading or "
            "turn_rate control, such as direct or point"
        )
    turn_index = dynamics.inputs.index("turn_rate")
    turn_limit = float(problem.control_limits[1, turn_index])
    resolution = grid.cell_size
    if len(problem.flow.obstacles.layers):
        resolution = min(resolution, get_obstacle_cell_size(problem.flow))
    duration = min(max(PRIMITIVE_TURN / turn_limit, resolution / problem.speed), grid.time_step)
    primitive_steps = max(round(duration / task.time_step), 1)
    duration = primitive_steps * task.time_step
    max_turn = min(turn_limit * duration, math.pi)
    fractions = np.array([0, 1, -1, 0.5, -0.5] + [0.25, -0.25] * (max_turn > 2 * PRIMITIVE_TURN))
    is_direct = turn_limit == math.inf
    goal = task.get_goal_geometry(problem.flow)
    return SearchSettings(
        problem=KernelProblem.from_problem(problem)._replace(goal=goal),
        dynamics=dynamics.compiled,
        control=np.full(len(dynamics.inputs), float(task.speed)),
        turn_index=turn_index,
        turn_limit=turn_limit,
        time_step=float(task.time_step),
        time_limit=float(task.time_limit),
        end_time=float(problem.flow.end),
        primitive_steps=primitive_steps,
        heading_offsets=DIRECT_OFFSETS if is_direct else max_turn * fractions,
        bin_size=min(problem.speed * duration, 4 * resolution) / 2,
        heading_bin_count=(
            1 if is_direct else round(2 * math.pi / min(max_turn / 2, PRIMITIVE_TURN))
        ),
        safety_distance=SAFETY_DISTANCE * max(problem.speed * task.time_step, resolution / 4),
        min_progress=grid.time_step + PROGRESS_ANGLE / turn_limit,
    )


@kernel
def _find_constrained(
    settings: SearchSettings, solution: MapSolution, z: np.ndarray, t: np.ndarray
) -> np.ndarray:
    return np.array([needs_lookahead(settings, solution, z[n], t[n]) for n in range(len(z))])
