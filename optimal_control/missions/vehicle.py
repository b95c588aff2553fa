"""A simulated vehicle in the true flow, which executes controls one segment at a time."""

import dataclasses
import math
from typing import Any

import numpy as np

from navigation.task.cases import validate_cases
from navigation.task.derived import PLAN_TIME_FACTOR
from navigation.trajectory import Trajectory
from optimal_control.problem import Plan, Problem
from optimal_control.problem_setup import build_problem
from optimal_control.projection import project_problem
from optimal_control.scales import Scales
from optimal_control.simulation import (
    POINT_TARGET_RADIUS,
    Outcome,
    Rollout,
    densify_route,
    simulate_route,
)
from wakes.flow import Flow


class SimulatedVehicle:
    """The state of one vehicle during a mission. All times are measured from its departure.

    It departs on the same date as the plan. The margin does not apply, so only contact with the
    true flow's obstacles is a collision.

    Parameters
    ----------
    problem, scales
        The plan's, in the forecast.
    true_flow
        The flow in which the vehicle moves.
    """

    def __init__(self, problem: Problem, scales: Scales, true_flow: Flow) -> None:
        radius = max(problem.task.arrival_radius, POINT_TARGET_RADIUS * scales.length)
        task = problem.task.pin_to_flow(problem.flow).replace(margin=0, arrival_radius=radius)
        task = task.replace(time_limit=_extend_time_limit(problem, true_flow))
        t0 = problem.t0 + true_flow.get_time_offset(problem.flow)
        (self.case,) = validate_cases([[*problem.start, t0, *problem.target]], true_flow, task)
        self.projected = project_problem(build_problem(true_flow, task, self.case, problem.heading))
        self.problem = self.projected.planar
        self.state = self.problem.get_initial_states(np.array([self.problem.start]))[0]
        self.time, self.miss = 0.0, math.inf
        self.outcome: Outcome | None = None  # set when it arrives, leaves the region or collides
        self.segments: list[Trajectory] = []

    @property
    def position(self) -> complex:
        """In projected coordinates."""
        return complex(*self.state[:2])

    @property
    def pose(self) -> tuple[float, float, float]:
        """x, y and θ in user coordinates."""
        x, y = self.projected.projection.unproject(*self.state[:2])
        return float(x), float(y), float(self.state[2])

    def can_continue(self, end_time: float) -> bool:
        """Return whether the mission is running, with more than rounding left before `end_time`."""
        return not self.outcome and self.time < end_time * (1 - 1e-9)

    def set_heading(self, theta: float) -> None:
        """Turn instantly to `theta`, by at most half a turn."""
        self.state[2] += math.remainder(theta - self.state[2], math.tau)

    def follow_route(
        self, route: Trajectory, scales: Scales, start_time: float, end_time: float
    ) -> bool:
        """Execute a route that began at `start_time`. Return False if it has ended in a miss.

        A vehicle that is merely late should still arrive. After the route's end it therefore holds
        the last controls, without turning, while its distance from the target set decreases.
        """
        self.apply_controls(route, scales, start_time, min(end_time, start_time + route.t[-1]))
        target_set = self.problem.target_set
        while target_set is not None and self.can_continue(end_time):
            segment_end = min(end_time, self.time + scales.time)
            rollout = self._simulate_segment(route, scales, start_time, segment_end)
            positions = rollout.route.x + 1j * rollout.route.y
            distances = [abs(target_set.find_nearest_point(z) - z) for z in positions]
            if len(receding_rows := np.flatnonzero(np.diff(distances) >= 0)):
                miss_time = self.time + rollout.route.t[receding_rows[0] + 1]
                self.apply_controls(route, scales, start_time, miss_time)
                return False
            self._append_segment(rollout)
        return True

    def apply_controls(
        self, route: Trajectory, scales: Scales, start_time: float, end_time: float
    ) -> None:
        """Apply the controls of a route that began at `start_time`, up to `end_time`."""
        if self.can_continue(end_time):
            self._append_segment(self._simulate_segment(route, scales, start_time, end_time))

    def finish_mission(self, default_outcome: Outcome) -> tuple[Rollout, dict[str, float]]:
        """Return the whole rollout in user coordinates, and the objective's measures of it."""
        problem, route = self.problem, self._join_segments()
        closest_row = np.hypot(route.x - problem.target[0], route.y - problem.target[1]).argmin()
        mean_y = (route.y[closest_row] + problem.target[1]) / 2
        miss = self.miss / float(self.projected.projection.get_scale(mean_y))
        planar_measures: dict[str, Any] = self.projected.measure_route(route)
        plan = self.projected.unproject_plan(
            Plan(problem, "solved", route=route, **planar_measures)
        )
        assert plan.route is not None
        outcome = self.outcome or default_outcome
        rollout = Rollout(outcome, dataclasses.replace(plan.route, outcome=outcome), miss)
        return rollout, {name: getattr(plan, name) for name in problem.measure_names}

    def _join_segments(self) -> Trajectory:
        dynamics, segments = self.problem.dynamics, self.segments
        start_times = np.cumsum([0.0, *(segment.t[-1] for segment in segments)])
        times = [t + segment.t[:-1] for t, segment in zip(start_times, segments, strict=False)]
        no_controls = np.empty((0, len(dynamics.inputs)))
        return Trajectory.from_states(
            dynamics,
            np.concatenate([*times, [self.time]]),
            np.vstack([*(segment.states[:-1] for segment in segments), self.state]),
            np.vstack([no_controls, *(segment.interval_controls for segment in segments)]),
        )

    def _simulate_segment(
        self, route: Trajectory, scales: Scales, start_time: float, end_time: float
    ) -> Rollout:
        """Simulate from the current state up to `end_time`, without changing that state."""
        first, last = self.time - start_time, end_time - start_time  # in the route's time
        tolerance = 1e-9 * (last - first)
        interior_times = route.t[(first + tolerance < route.t) & (route.t < last - tolerance)]
        part = route.resample(np.concatenate([[first], interior_times, [last]]))
        segment = Trajectory.from_states(
            self.problem.dynamics, part.t - first, part.states, part.interval_controls
        )
        x, y, theta, *extra_states = self.state.tolist()
        problem = _ResumedProblem(
            self.problem.flow,
            self.problem.task,
            (x, y, theta),
            self.problem.target,
            self.problem.t0 + self.time,
            objective=self.problem.objective,
            extra_states=tuple(extra_states),
        )
        return simulate_route(problem, densify_route(segment, scales), problem.start, scales)

    def _append_segment(self, rollout: Rollout) -> None:
        self.segments.append(rollout.route)
        self.state, self.time = rollout.route.states[-1], self.time + rollout.time
        self.miss = min(self.miss, rollout.miss)
        if rollout.outcome in ("arrived", "left", "collided"):
            self.outcome = rollout.outcome


@dataclasses.dataclass(frozen=True, eq=False)
class _ResumedProblem(Problem):
    """A problem whose swimmer starts with the extra states that the last segment ended with."""

    extra_states: tuple[float, ...] = ()

    def get_initial_states(self, poses: np.ndarray) -> np.ndarray:
        return np.column_stack([poses, np.tile(self.extra_states, (len(poses), 1))])


def _extend_time_limit(problem: Problem, true_flow: Flow) -> float:
    """Return the time limit in `true_flow`, extended if it is only the forecast's duration."""
    limit, forecast = problem.task.time_limit, problem.flow
    if problem.target_set is not None and math.isclose(limit, forecast.end):
        distance = project_problem(problem).planar.distance
        return max(limit, true_flow.duration or PLAN_TIME_FACTOR * distance / problem.speed)
    return limit
