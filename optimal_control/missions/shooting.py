"""Optimise a fixed number of constant-heading legs by single shooting with SLSQP.

A set of legs is an array (legs, 3) of heading θ, duration and speed. A velocity is the vehicle's
own, through the water, as a complex number. Positions are in projected coordinates.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from navigation.swimmers.dynamics import CompiledDynamics
from navigation.swimmers.integrator import NEXT_STATE, allocate_workspace, step_runge_kutta
from navigation.trajectory import Trajectory
from optimal_control.problem import Plan
from optimal_control.projection import project_problem
from optimal_control.simulation import POINT_TARGET_RADIUS, get_route_scales
from solver.common.jit import kernel
from wakes.sampler import VelocityField
from wakes.transforms.swept_obstacles import sweep_moving_obstacles

COST_TOLERANCE = 0.02  # the acceptable relative increase of the plan's time or energy
# As a fraction of the energy at full power. COST_TOLERANCE applies to this too, so that a plan that
# uses almost no energy does not need many legs.
ENERGY_FLOOR = 1e-3
# The legs end this far inside the arrival radius, as a fraction of the distance to the target, so
# that they still arrive after rounding.
ARRIVAL_DEPTH = 0.002
EXTRA_CLEARANCE = 0.002  # beyond the margin, in the problem's length scale, for the same reason
MIN_LEG_DURATION, MAX_LEG_DURATION = 0.02, 4  # relative to the mean
CLEARANCE_CONSTRAINTS_PER_LEG = 4  # each is the minimum clearance over one part of the leg


class VerifiedLegs(NamedTuple):
    """Rounded legs that arrive and keep the margin."""

    track: Trajectory  # in user coordinates
    steps_per_leg: int  # the rows of `track` from one waypoint to the next
    speed: float | np.ndarray  # for all legs, or at each waypoint


class MinimumTimeShooting:
    """Legs at the vehicle's top speed that arrive as early as possible.

    The decision variables are each leg's heading, each leg's duration relative to the mean, and the
    arrival point in a unit disc around the target. Methods that take `velocities` or `durations`
    take one row for each candidate, so that finite differences need a single call.
    """

    time_remedy = "an earlier departure"

    def __init__(self, plan: Plan, route: Trajectory) -> None:
        self.projected, self.route = project_problem(plan.problem), route
        self.problem = problem = self.projected.planar
        self.planar_route = self.projected.project_route(route)
        self.scales = get_route_scales(problem, self.planar_route)
        self.target, self.length = complex(*problem.target), problem.speed * plan.time
        task = problem.task.replace(swimmer="throttled", speed=problem.speed)
        self.dynamics = task.dynamics.compiled
        self.radius = max(problem.goal_geometry.radius, POINT_TARGET_RADIUS * self.scales.length)
        # Near the coast the steps are shorter, so that none can jump over a headland.
        min_clearance = self._get_clearance(self.planar_route.x + 1j * self.planar_route.y).min()
        self.max_step = self.scales.step / (8 if min_clearance < self.scales.length / 4 else 2)
        self.aim_radius = max(self.radius - ARRIVAL_DEPTH * abs(self.target - problem.origin), 0.0)
        self.acceptable_cost = (1 + COST_TOLERANCE) * problem.compute_cost(route)

    def is_too_coarse(self, leg_count: int) -> bool:
        """Return whether averaging the plan's velocities over these legs loses too much speed."""
        mean_speed = np.mean(self._sample_speeds(np.linspace(0, self.route.t[-1], 1000)))
        leg_speed = np.abs(self._average_velocities(leg_count)).mean()
        return bool(leg_speed < (1 - 3 * COST_TOLERANCE) * mean_speed)

    def optimize_legs(self, leg_count: int) -> np.ndarray:
        """Return the legs (leg_count, 3) at which SLSQP stops. They may be infeasible."""
        from scipy.optimize import minimize  # slow to import

        mean_duration = self.route.t[-1] / leg_count
        steps_per_leg = self._count_steps(mean_duration)
        start_clearance = self._get_clearance(np.array([self.problem.origin]))[0]
        min_clearance = min(EXTRA_CLEARANCE * self.scales.length, start_clearance)
        initial_controls, control_limit = self._encode_velocities(self._track_route(leg_count))

        def split_variables(variables: np.ndarray) -> tuple[np.ndarray, ...]:
            controls, durations, arrival = np.split(variables, [len(initial_controls), -2], axis=1)
            return self._decode_velocities(controls), durations, *arrival.T

        def evaluate_cost(z: np.ndarray) -> tuple[float, np.ndarray]:
            """Return the cost and its forward-difference gradient."""
            candidates = np.vstack([z, z + 1e-7 * np.eye(len(z))])
            costs = self._compute_costs(*split_variables(candidates)[:2])
            return costs[0], (costs[1:] - costs[0]) / 1e-7

        def evaluate_constraints(variables: np.ndarray) -> np.ndarray:
            """Return two equality constraints, then the inequalities (≥ 0), for each candidate."""
            velocities, durations, a, b = split_variables(variables)
            paths = self._simulate_legs(
                _stack_legs(velocities, mean_duration * durations), steps_per_leg
            )
            miss = (paths[:, -1] - self.target - self.aim_radius * (a + 1j * b)) / self.length
            time_slack = (
                self.problem.horizon / mean_duration - durations.sum(axis=1)
            ) / leg_count - 1e-5
            clearances = self._get_clearance(paths[:, 1:]).reshape(
                len(paths), CLEARANCE_CONSTRAINTS_PER_LEG * leg_count, -1
            )
            clearance_slack = (clearances.min(axis=2) - min_clearance) / self.length
            arrival_slack, speed_slack = 1 - a * a - b * b, self._compute_speed_slack(velocities)
            return np.column_stack(
                [miss.real, miss.imag, arrival_slack, time_slack, clearance_slack, speed_slack]
            )

        @functools.lru_cache(maxsize=1)  # shared by the equalities and the inequalities
        def evaluate_jacobian(*z: float) -> np.ndarray:
            values = evaluate_constraints(np.vstack([z, z + 1e-6 * np.eye(len(z))]))
            return (values[1:] - values[0]).T / 1e-6

        solution = minimize(
            evaluate_cost,
            np.concatenate([initial_controls, np.ones(leg_count), (0, 0)]),
            method="SLSQP",
            jac=True,
            bounds=[(-control_limit, control_limit)] * len(initial_controls)
            + [(MIN_LEG_DURATION, MAX_LEG_DURATION)] * leg_count
            + [(-1, 1)] * 2,
            constraints=[
                {
                    "type": kind,
                    "fun": lambda z, rows=rows: evaluate_constraints(z[None])[0, rows],
                    "jac": lambda z, rows=rows: evaluate_jacobian(*z)[rows],
                }
                for kind, rows in (("eq", slice(2)), ("ineq", slice(2, None)))
            ],
            options={"maxiter": 60, "ftol": 1e-8},
        )
        velocities, durations, *_ = split_variables(solution.x[None])
        return _stack_legs(velocities, mean_duration * durations)[0]

    def verify_legs(self, legs: np.ndarray) -> VerifiedLegs | None:
        """Round `legs` as they are exported and simulate them finely. Return None if infeasible."""
        problem, flow = self.problem, self.projected.original.flow
        headings, durations, speeds = legs.T
        headings = np.radians(np.round(np.degrees(headings), 3))
        t = np.append(0, durations.cumsum())
        speed = self._round_speeds(np.append(speeds, speeds[-1]))
        speeds = np.broadcast_to(speed, len(t))
        if flow.on_globe:  # GPX and GeoJSON state times to the second
            t[1:] = np.round(problem.t0 + t[1:]) - problem.t0
        if not np.all(np.diff(t) > 0):
            return None
        steps_per_leg = 4 * self._count_steps(np.diff(t).max())
        rounded_legs = np.column_stack([headings, np.diff(t), speeds[:-1]])
        (path,) = self._simulate_legs(rounded_legs[None], steps_per_leg)
        arrives = abs(path[-1] - self.target) <= (self.radius + self.aim_radius) / 2
        if not (arrives and t[-1] <= problem.horizon and self._get_clearance(path).min() >= 0):
            return None
        # Some autopilots steer straight for the next waypoint, so those lines must avoid land too.
        leg_positions = np.arange(len(path)) / steps_per_leg
        lines = np.interp(leg_positions, np.arange(len(t)), path[::steps_per_leg])
        line_x, line_y = self.projected.projection.unproject(lines.real, lines.imag)
        if sweep_moving_obstacles(flow).clearance(line_x, line_y).min() <= 0:
            return None
        theta = np.angle(np.exp(1j * np.append(headings.repeat(steps_per_leg), headings[-1])))
        times = np.interp(leg_positions, np.arange(len(t)), t)
        track = Trajectory(times, path.real, path.imag, theta)
        track.controls = {**track.controls, "speed": speeds.repeat(steps_per_leg)[: len(path)]}
        return VerifiedLegs(self.projected.unproject_route(track), steps_per_leg, speed)

    def _average_velocities(self, leg_count: int) -> np.ndarray:
        """Return the plan's mean velocity in each of `leg_count` equal intervals."""
        route = self.route
        times = (np.arange(20 * leg_count) + 0.5) / (20 * leg_count) * route.t[-1]
        velocities = self._sample_speeds(times) * np.exp(
            1j * np.interp(times, route.t, route.theta)
        )
        return velocities.reshape(leg_count, -1).mean(axis=1)

    def _track_route(self, leg_count: int) -> np.ndarray:
        """Return initial velocities, each chosen greedily to end its leg nearest to the plan.

        The mean velocities alone would let small errors grow along the route.
        """
        problem, route = self.problem, self.planar_route
        duration, position = route.t[-1] / leg_count, problem.origin
        velocities = self._average_velocities(leg_count)
        end_times = duration * np.arange(1, leg_count + 1)
        for n, planned_end in enumerate(np.interp(end_times, route.t, route.x + 1j * route.y)):
            candidates = self._perturb_velocity(velocities[n])
            legs, t = _stack_legs(candidates, duration)[:, None], problem.t0 + n * duration
            ends = _integrate_legs(
                problem.flow.field, self.dynamics, position, t, legs, self._count_steps(duration)
            )[:, -1]
            best = np.abs(ends - planned_end).argmin()
            velocities[n], position = candidates[best], ends[best]
        return velocities

    def _count_steps(self, duration: float) -> int:
        """Return the integration steps for a leg, as a multiple of its clearance constraints."""
        part_count = CLEARANCE_CONSTRAINTS_PER_LEG
        return part_count * math.ceil(duration / self.max_step / part_count)

    def _simulate_legs(self, legs: np.ndarray, steps_per_leg: int) -> np.ndarray:
        field, start, t0 = self.problem.flow.field, self.problem.origin, self.problem.t0
        return _integrate_legs(field, self.dynamics, start, t0, legs, steps_per_leg)

    def _get_clearance(self, z: np.ndarray) -> np.ndarray:
        """Return the distance from the obstacles' margin or the region's boundary."""
        flow, (left, right, bottom, top) = self.problem.flow, self.problem.limits
        x, y = np.nan_to_num([z.real, z.imag])  # a poor candidate may leave the projection
        distances = [x - left, right - x, y - bottom, top - y]
        if len(flow.obstacles.layers):
            obstacles = sweep_moving_obstacles(flow)
            distances.append(obstacles.clearance(x.clip(left, right), y.clip(bottom, top)))
        return np.min(distances, axis=0)

    # The methods below depend on the objective.

    def _sample_speeds(self, times: np.ndarray) -> Any:
        """Return the plan's speed at `times`."""
        return self.problem.speed

    def _perturb_velocity(self, velocity: complex) -> np.ndarray:
        """Return the candidates that `_track_route` tries around a leg's mean `velocity`."""
        return self.problem.speed * np.exp(1j * (np.angle(velocity) + np.linspace(-0.6, 0.6, 61)))

    def _encode_velocities(self, velocities: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the decision variables for `velocities` (legs,), and the bound on their size."""
        return np.angle(velocities), 2 * np.pi

    def _decode_velocities(self, controls: np.ndarray) -> np.ndarray:
        return self.problem.speed * np.exp(1j * controls)

    def _compute_costs(self, velocities: np.ndarray, durations: np.ndarray) -> np.ndarray:
        """Return each candidate's cost, scaled to about 1 for each leg."""
        return durations.sum(axis=1)

    def _compute_speed_slack(self, velocities: np.ndarray) -> np.ndarray:
        """Return the inequality constraints (≥ 0) that limit the speed."""
        return np.empty((len(velocities), 0))

    def _round_speeds(self, speeds: np.ndarray) -> float | np.ndarray:
        return self.problem.speed


class MinimumEnergyShooting(MinimumTimeShooting):
    """Legs with individual speeds that arrive by the deadline with minimum energy.

    A leg's decision variables are the two components of its velocity, which unlike the heading
    remain well defined when the vehicle only drifts.
    """

    time_remedy = "a later deadline"

    def __init__(self, plan: Plan, route: Trajectory) -> None:
        super().__init__(plan, route)
        power, max_speed = self.problem.task.power, self.problem.speed
        self.acceptable_cost += ENERGY_FLOOR * COST_TOLERANCE * power(max_speed) * plan.time
        speeds = self._sample_speeds(np.linspace(0, plan.time, 1000))
        self.speed_scale = max(math.sqrt(np.mean(speeds**2)), max_speed / 100)
        self.power_scale = power(self.speed_scale)

    def _sample_speeds(self, times: np.ndarray) -> Any:
        return self.route.resample(times).controls["speed"]

    def _perturb_velocity(self, velocity: complex) -> np.ndarray:
        offsets = np.linspace(-0.3, 0.3, 21)
        candidates = velocity + self.speed_scale * (offsets + 1j * offsets[:, None]).ravel()
        return candidates / np.maximum(abs(candidates) / self.problem.speed, 1)

    def _encode_velocities(self, velocities: np.ndarray) -> tuple[np.ndarray, float]:
        components = np.append(velocities.real, velocities.imag)
        return components / self.speed_scale, self.problem.speed / self.speed_scale

    def _decode_velocities(self, controls: np.ndarray) -> np.ndarray:
        u, v = np.split(controls, 2, axis=1)
        return self.speed_scale * (u + 1j * v)

    def _compute_costs(self, velocities: np.ndarray, durations: np.ndarray) -> np.ndarray:
        return (self.problem.task.power(abs(velocities)) * durations).sum(axis=1) / self.power_scale

    def _compute_speed_slack(self, velocities: np.ndarray) -> np.ndarray:
        return 1 - abs(velocities / self.problem.speed) ** 2

    def _round_speeds(self, speeds: np.ndarray) -> np.ndarray:
        """Round to five significant digits of the top speed."""
        max_speed = self.problem.speed
        return np.minimum(speeds.round(5 - math.ceil(math.log10(max_speed))), max_speed)


def _stack_legs(velocities: np.ndarray, durations: np.ndarray | float) -> np.ndarray:
    return np.stack(np.broadcast_arrays(np.angle(velocities), durations, abs(velocities)), axis=-1)


@kernel
def _integrate_legs(
    field: VelocityField,
    dynamics: CompiledDynamics,
    start: complex,
    t0: float,
    legs: np.ndarray,
    steps_per_leg: int,
) -> np.ndarray:
    """Integrate `legs` (candidates, legs, 3) by RK4. Return positions (candidates, steps + 1)."""
    paths = np.empty((len(legs), legs.shape[1] * steps_per_leg + 1), np.complex128)
    state, control, workspace = np.empty(3), np.zeros(2), allocate_workspace(3)
    for row in range(len(legs)):
        paths[row, 0], t = start, t0
        for n in range(paths.shape[1] - 1):
            z, dt = paths[row, n], legs[row, n // steps_per_leg, 1] / steps_per_leg
            state[0], state[1], state[2] = z.real, z.imag, legs[row, n // steps_per_leg, 0]
            control[1] = legs[row, n // steps_per_leg, 2]
            step_runge_kutta(field, dynamics, state, control, t, dt, workspace)
            paths[row, n + 1] = complex(workspace[NEXT_STATE, 0], workspace[NEXT_STATE, 1])
            t = t + dt
    return paths
