"""Conversion between a user's problem and the planar problem that the planner solves.

In the planar problem the obstacles include the task's margin, and a flow on the globe is on a
Mercator projection, in metres. A flow on a plane keeps its coordinates.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from navigation.task.areas import Box
from navigation.trajectory import Trajectory
from optimal_control.obstacles import get_free_space_at
from optimal_control.problem import Plan, Problem
from wakes.flow import Flow
from wakes.projection import Limits, Projection, project_limits
from wakes.transforms.margins import inflate_obstacles
from wakes.transforms.planar import project_to_plane

# In degrees. On a global flow the projection extends at least this far beyond the start, and a
# shorter trip is assumed to avoid an adverse current without circling the globe.
_DETOUR_LONGITUDE = 90.0
_LINE_SAMPLE_COUNT = 100  # for the mean zonal current between the start and the target


class ProjectedProblem(NamedTuple):
    """A user's problem, its planar equivalent, and the projection between them."""

    original: Problem
    planar: Problem
    projection: Projection

    @property
    def longitude_shift(self) -> float:
        """The projection's longitude of the start minus the user's: a multiple of 360°."""
        x = self.projection.unproject(*self.planar.start[:2])[0]
        return 360.0 * round((x - self.original.start[0]) / 360)

    def project_route(self, route: Trajectory) -> Trajectory:
        """Convert a route from user coordinates to projected coordinates."""
        projection = self.original.flow.geometry.unwrap_projection(self.projection)
        return route.with_positions(*projection.project(route.x + self.longitude_shift, route.y))

    def unproject_route(self, route: Trajectory) -> Trajectory:
        """Convert a route from projected coordinates to user coordinates."""
        x, y = map(np.array, self.projection.unproject(route.x, route.y))
        x -= self.longitude_shift
        if (route.x[0], route.y[0]) == self.planar.start[:2]:  # avoids the round trip's rounding
            x[0], y[0] = self.original.start[:2]
        return route.with_positions(x, y)

    def unproject_plan(self, plan: Plan) -> Plan:
        """Convert a plan of the planar problem to a plan of the original problem."""
        problem = self.original
        if plan.t0 != problem.t0:
            problem = dataclasses.replace(problem, t0=plan.t0)
        if plan.route is None:
            return dataclasses.replace(plan, problem=problem)
        score = plan.score / float(self.projection.get_scale(plan.route.y[[0, -1]].mean()))
        route = self.unproject_route(plan.route)
        return dataclasses.replace(plan, problem=problem, route=route, score=score)

    def measure_route(self, route: Trajectory) -> dict[str, float]:
        """Return the objective's measures of a `route` in projected coordinates."""
        # Evaluation measures the region's diagonal on the flow's own projection.
        return self.planar.objective.compute_measures(self.planar, route, self.original.diagonal)


@functools.lru_cache(maxsize=2)
def project_problem(problem: Problem) -> ProjectedProblem:
    """Return the planar equivalent of `problem`.

    The projection is true to scale at the target's latitude, so the arrival radius is exact.
    """
    flow = inflate_obstacles(problem.flow, problem.task.margin, (problem.start[:2], problem.target))
    if flow.geometry.is_full_circle(problem.limits):
        return _project_global_problem(problem, flow)
    problem.flow.geometry.check_seam_crossing(problem.start[0], problem.target[0])
    return _project_region(problem, flow, problem.limits, problem.start[0])


def _project_global_problem(problem: Problem, flow: Flow) -> ProjectedProblem:
    """Project one direction round the globe: the shorter, unless land or current opposes it."""
    target_x = problem.target[0]

    def project_from(start_x: float) -> ProjectedProblem:
        half_width = max(180.0, abs(start_x - target_x) + _DETOUR_LONGITUDE)
        limits = target_x - half_width, target_x + half_width, *problem.limits[2:]
        return _project_region(problem, flow, limits, start_x)

    near_x = float(flow.geometry.wrap_x(problem.start[0], target_x))
    far_x = near_x + math.copysign(360, target_x - near_x)
    near = project_from(near_x)
    if not problem.task.goal_type.has_point_target:
        return near
    is_long = abs(near_x - target_x) > _DETOUR_LONGITUDE
    is_slower = is_long and _estimate_time(problem, near_x) > _estimate_time(problem, far_x)
    if not is_slower and _is_connected(near.planar):
        return near
    far = project_from(far_x)
    return far if _is_connected(far.planar) else near


def _project_region(
    problem: Problem, flow: Flow, limits: Limits, start_x: float
) -> ProjectedProblem:
    """Return `problem` in `flow`, on a projection of `limits`, with the start at `start_x`."""
    task, (_, start_y, theta), target = problem.task, problem.start, problem.target
    flow, projection = project_to_plane(flow, target[1], limits[:2])
    if flow is problem.flow:
        return ProjectedProblem(problem, problem, projection)
    unwrapped = problem.flow.geometry.unwrap_projection(projection)
    limits = project_limits(unwrapped, limits)
    task = task.replace(region=Box(x=limits[:2], y=limits[2:]))
    if axis := problem.goal_geometry.axis:
        task = task.replace(direction=[axis.real, axis.imag])
    x, y = map(float, unwrapped.project(start_x, start_y))
    target_x, target_y = map(float, projection.project(*target))
    planar = dataclasses.replace(
        problem, flow=flow, task=task, start=(x, y, theta), target=(target_x, target_y)
    )
    return ProjectedProblem(problem, planar, projection)


def _is_connected(planar: Problem) -> bool:
    """Return whether the start and the target lie in one component of the free space."""
    if not len(planar.flow.obstacles.layers):
        return True
    start_component, target_component = (
        get_free_space_at(planar.flow, planar.limits, complex(*point[:2]))
        for point in (planar.start, planar.target)
    )
    return start_component is target_component


def _estimate_time(problem: Problem, start_x: float) -> float:
    """Return degrees of longitude over ground speed from `start_x`, in the mean zonal current."""
    x, y = np.linspace((start_x, problem.start[1]), problem.target, _LINE_SAMPLE_COUNT).T
    span = problem.target[0] - start_x
    speed = problem.speed + np.sign(span) * problem.flow.velocity(x, y, problem.t0)[0].mean()
    return abs(span) / speed if speed > 0 else math.inf
