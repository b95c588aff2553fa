"""Direct transcription of the optimal-control problem on one mesh into a nonlinear program.

The variables are the states at the nodes and midpoints, the controls in each interval, the
departure time t0 and the travel time T. Each point's time is a fixed fraction of T. The equations
and costs are in `equations`.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely

from navigation.trajectory import Trajectory, subdivide_intervals
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.nlp import NonlinearProgram
from optimal_control.obstacles import get_swept_obstacles

MAX_INTERVAL_TURN = 1.6  # radians; three points cannot distinguish a full rotation from none

InitialGuess = Callable[[np.ndarray], Trajectory]  # evaluates a route at any times


class Relaxation(NamedTuple):
    """How the program differs from the exact problem, to be smooth and to pass verification.

    Lengths and times are in the problem's `Scales`.
    """

    smoothing: float = 0.005  # the width over which the vortex street's kinks are smoothed
    min_clearance: float = 2e-4  # from obstacles and the region's boundary; 10 × the residuals
    arrival_margin: float = 4e-5  # how far inside the target set the route ends; 2 × the residuals
    miss_penalty: float = 300.0  # cost for each length by which the route misses the target set
    trust_radius: float = 1.2  # on x, y, T and t0, to keep the solution in the guess's basin
    min_improvement: float = 1e-5  # relative; a smaller one stops the trust region from moving
    max_iterations: int = 120  # of IPOPT
    barrier: float = 1e-5  # IPOPT's initial barrier parameter; a large one would leave the basin


class Transcription:
    """The nonlinear program on the times `mesh`, and its current solution.

    Attributes
    ----------
    nlp
        The program. Its vector z starts at `guess`.
    time_fractions
        The time of each node and midpoint over T, shape (points,).
    state_indices, control_indices, duration_index, departure_index, slack_indices
        Indices in z. The first two have the shapes (points, states) and (intervals, controls).
    simpson_rows, arrival_rows
        Indices of constraints. The first has the shape (intervals, states).
    """

    def __init__(
        self, equations: Equations, mesh: np.ndarray, guess: InitialGuess, relaxation: Relaxation
    ) -> None:
        self.equations, self.relaxation = equations, relaxation
        self.problem, self.scales = equations.problem, equations.scales
        route = guess(subdivide_intervals(mesh, 2))
        self.time_fractions = route.t / route.t[-1]
        self.trust_radii = self._compute_trust_radii(route)
        options = {"mu_init": relaxation.barrier, "max_iter": relaxation.max_iterations}
        self.nlp = NonlinearProgram(self._sample_flow, options, equations.solver_cache)

        self.state_indices = self._add_states(route)
        self.control_indices = self._add_controls(route)
        self.duration_index = self._add_duration(route)
        self.departure_index = self._add_departure()
        self.simpson_rows = self._add_dynamics_constraints()
        self.has_obstacle_constraints = self._add_obstacle_constraints(route)
        self.slack_indices = self.arrival_rows = np.empty(0, int)
        self.problem.objective.add_collocation_terms(self.problem, self)
        self.initial_z = self.nlp.z

    # Variables and path constraints.

    def _compute_trust_radii(self, guess: Trajectory) -> np.ndarray:
        """Return how far x and y may move from `guess`, shape (points, 1)."""
        return np.full((len(guess.t), 1), self.relaxation.trust_radius)

    def _add_states(self, guess: Trajectory) -> np.ndarray:
        """Add the states, bounded by the trust region, the region and the initial condition."""
        equations, problem, length = self.equations, self.problem, self.scales.length
        states = (guess.states - equations.state_origin) / equations.state_units
        radii = np.full(states.shape, np.inf)
        radii[:, :2], radii[:, 2] = self.trust_radii, MAX_INTERVAL_TURN
        low, high = states - radii, states + radii
        region_min, region_max = (np.reshape(problem.limits, (2, 2)).T - problem.start[:2]) / length
        min_clearance = self.relaxation.min_clearance
        low[:, :2] = np.maximum(low[:, :2], np.minimum(region_min + min_clearance, 0))
        high[:, :2] = np.minimum(high[:, :2], np.maximum(region_max - min_clearance, 0))
        # The route may end on the region's boundary, if the goal is there.
        goal = (problem.goal_position - problem.origin) / length
        low[-1, :2] = np.minimum(low[-1, :2], np.maximum((goal.real, goal.imag), region_min))
        high[-1, :2] = np.maximum(high[-1, :2], np.minimum((goal.real, goal.imag), region_max))

        start = problem.get_initial_states(np.array([problem.start]))[0]
        start = (start - equations.state_origin) / equations.state_units
        fixed = slice(2 if problem.chooses_heading else None)
        low[0, fixed] = high[0, fixed] = start[fixed]
        indices = self.nlp.add_variables(states, np.minimum(low, high), high)
        if problem.chooses_heading and guess.extra_states:
            self.nlp.add_elements(equations.initial_condition, indices[0, 2:])
        return indices

    def _add_controls(self, guess: Trajectory) -> np.ndarray:
        controls = (guess.interval_controls[::2] + guess.interval_controls[1::2]) / 2
        low, high = self.problem.control_limits
        is_turn_rate = np.array(self.problem.dynamics.inputs) == "turn_rate"
        limits = np.where(is_turn_rate, MAX_INTERVAL_TURN / np.diff(guess.t[::2])[:, None], np.inf)
        low, high = (np.clip(limit, low, high) for limit in (-limits, limits))
        inset = 5e-7 * (high - low)  # so that rounding cannot take a control past its bounds
        units = self.equations.control_units
        return self.nlp.add_variables(
            controls / units, (low + inset) / units, (high - inset) / units
        )

    def _add_duration(self, guess: Trajectory) -> int:
        """Add T, which is fixed at the horizon unless the route arrives or terminates early."""
        problem, trust_radius = self.problem, self.relaxation.trust_radius
        duration = guess.t[-1] / self.scales.time
        low = high = problem.horizon / self.scales.time
        if problem.target_set or problem.is_before_horizon(self.equations.seed.t[-1]):
            low = max(duration - trust_radius, duration / 100)
            max_advance = problem.t0 - (problem.window or [problem.t0])[0]  # of the departure
            max_duration = min(problem.horizon + max_advance, problem.time_limit) / self.scales.time
            high = min(duration + trust_radius, max_duration)
        return int(self.nlp.add_variables(duration, min(low, high), high))

    def _add_departure(self) -> int:
        """Add t0, which is fixed unless the problem has a window."""
        t0, trust_radius = self.problem.t0, self.relaxation.trust_radius
        times = np.array([t0, *(self.problem.window or (t0, t0))])
        guess, first, last = (times - self.equations.time_origin) / self.scales.time
        low, high = max(first, guess - trust_radius), min(last, guess + trust_radius)
        return int(self.nlp.add_variables(guess, low, high))

    def _add_dynamics_constraints(self) -> np.ndarray:
        """Add the collocation equations, and return the rows of Simpson's rule."""
        count = len(self.control_indices)
        points = 2 * np.arange(count)[:, None] + np.arange(3)
        states = self.state_indices[points].reshape(count, -1)
        times = np.full((count, 2), (self.duration_index, self.departure_index))
        rows = self.nlp.add_elements(
            self.equations.interval_defects,
            np.column_stack([states, self.control_indices, times]),
            parameters=self.time_fractions[points],
            points=points,
        )
        return rows[:, : self.state_indices.shape[1]]

    def _add_obstacle_constraints(self, guess: Trajectory) -> bool:
        """Constrain the points whose trust region meets an obstacle; return whether any does."""
        problem, length = self.problem, self.scales.length
        obstacles = get_swept_obstacles(problem.flow, problem.limits)
        reach = 1.5 * self.relaxation.trust_radius * length  # the trust region is a square
        is_near = shapely.dwithin(obstacles, shapely.points(guess.x, guess.y)[1:], reach)
        points = 1 + np.flatnonzero(is_near)
        if len(points):
            start_clearance = problem.flow.clearance(*problem.start[:2], problem.t0) / length
            times = np.full((len(points), 2), (self.duration_index, self.departure_index))
            self.nlp.add_elements(
                self.equations.clearance,
                np.hstack([self.state_indices[points, :2], times]),
                low=min(self.relaxation.min_clearance, start_clearance),
                high=np.inf,
                parameters=self.time_fractions[points],
                points=points,
            )
        return len(points) > 0

    # The terms that an objective selects; see `CollocationTerms`.

    def add_arrival_constraint(self) -> None:
        """Require the route to end in the target set, with slack variables that measure a miss."""
        nlp, end, penalty = self.nlp, self.state_indices[-1, :2], self.relaxation.miss_penalty
        target_set = self.problem.require_target_set()
        radius = target_set.radius / self.scales.length - self.relaxation.arrival_margin
        if target_set.axis:
            self.slack_indices = nlp.add_variables(np.zeros(1), 0, np.inf)
            element, variables = self.equations.half_plane_arrival, [*end, *self.slack_indices]
            self.arrival_rows = nlp.add_elements(element, variables, -np.inf, radius, penalty)[0]
            return
        radius, offset = max(radius, 0.0), nlp.z[end] - self.equations.target
        offset = offset / max(math.hypot(*offset), radius) if radius else 0 * offset
        arrival_point = nlp.add_variables(offset, -np.inf, np.inf)
        self.slack_indices = nlp.add_variables(np.zeros(4), 0, np.inf)
        rows = nlp.add_elements(
            self.equations.disc_arrival,
            [*end, *arrival_point, *self.slack_indices],
            low=(0, 0, -np.inf),
            high=(0, 0, 1),
            parameters=(radius, penalty),
        )
        self.arrival_rows = rows[0, :2]

    def add_time_cost(self, weight: float) -> None:
        """Add `weight` × T, and require a route with a free departure to end within the record."""
        end_time = np.inf
        if self.problem.window:
            end_time = (self.problem.flow.end - self.equations.time_origin) / self.scales.time
        variables = [self.duration_index, self.departure_index]
        self.nlp.add_elements(self.equations.time_cost, variables, -np.inf, end_time, weight)

    def add_energy_cost(self, reference_power: float) -> None:
        """Add the integral of the task's power, regularised relative to `reference_power`."""
        durations = np.full(len(self.control_indices), self.duration_index)
        self.nlp.add_elements(
            self.equations.get_energy_cost(reference_power),
            np.column_stack([self.control_indices, durations]),
            parameters=np.diff(self.time_fractions[::2]),
        )

    def add_displacement_cost(self) -> None:
        """Add minus the final displacement along the goal's axis."""
        self.nlp.add_elements(self.equations.displacement_cost, self.state_indices[-1, :2])

    def add_distance_cost(self) -> None:
        """Add the integral of the distance from the target over the horizon, by Simpson's rule."""
        h = np.diff(self.time_fractions[::2])
        weights = np.zeros(len(self.time_fractions))
        weights[1::2], weights[::2] = 2 * h / 3, (np.append(h, 0) + np.append(0, h)) / 6
        durations = np.full(len(weights), self.duration_index)
        variables = np.column_stack([self.state_indices[:, :2], durations])
        self.nlp.add_elements(self.equations.distance_cost, variables, parameters=weights)
        if self.problem.is_before_horizon(self.equations.seed.t[-1]):
            self.nlp.add_elements(self.equations.termination_cost, [self.duration_index])

    # The solution.

    def solve_nlp(self, corrections: np.ndarray | None = None) -> str:
        """Optimise from the current solution. Return "" on success, or else IPOPT's status.

        `corrections` (intervals, states) are added permanently to the change over each interval.
        """
        if corrections is not None:
            for bounds in self.nlp.g_low, self.nlp.g_high:
                bounds[self.simpson_rows] += corrections / self.equations.state_units
        failure = self.nlp.run_solver()
        if window := self.problem.window:
            t0 = float(np.clip(self._get_departure_time(self.nlp.z), *window))
            self.problem = dataclasses.replace(self.problem, t0=t0)
            self.equations = self.equations.with_problem(self.problem)
        return failure

    @property
    def route(self) -> Trajectory:
        """The current solution at the nodes."""
        z, equations = self.nlp.z, self.equations
        duration = min(z[self.duration_index] * self.scales.time, self.problem.horizon)
        states = equations.state_origin + z[self.state_indices[::2]] * equations.state_units
        controls = z[self.control_indices] * equations.control_units
        t = self.time_fractions[::2] * duration
        return Trajectory.from_states(self.problem.dynamics, t, states, controls)

    @property
    def is_trust_region_active(self) -> bool:
        """Whether any variable has moved to the boundary of its trust region."""
        step = np.abs(self.nlp.z - self.initial_z)
        max_fraction = max(
            (step[self.state_indices[:, :2]] / self.trust_radii).max(),
            step[[self.duration_index, self.departure_index]].max() / self.relaxation.trust_radius,
            step[self.state_indices[:, 2]].max() / MAX_INTERVAL_TURN,
        )
        return bool(max_fraction > 0.99)

    @property
    def miss(self) -> float:
        """The distance by which the solution misses the target set, in length scales."""
        return float(self.nlp.z[self.slack_indices].sum()) / self.relaxation.miss_penalty

    @property
    def sensitivity(self) -> float:
        """The relative increase in cost for each length scale by which the target set shrinks."""
        multiplier = np.linalg.norm(self.nlp.multipliers[self.arrival_rows])
        return float(multiplier / self.nlp.cost) if multiplier else 0.0

    def interpolate(self, t: np.ndarray) -> Trajectory:
        """Evaluate the solution's Hermite cubics at the times `t`."""
        nodes = self.route
        n = np.searchsorted(nodes.t, t, "right").clip(1, len(nodes.t) - 1) - 1
        h = np.diff(nodes.t)[n, None]
        s, (f0, f1) = (t - nodes.t[n])[:, None] / h, self.compute_endpoint_rates()
        start, change = nodes.states[n], np.diff(nodes.states, axis=0)[n]
        cubic_term = (1 - s) * (h * f0[n] - change) - s * (h * f1[n] - change)
        states = start + s * change + s * (1 - s) * cubic_term
        controls = nodes.resample(t).interval_controls
        return Trajectory.from_states(self.problem.dynamics, t, states, controls)

    def compute_endpoint_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rates at the start and at the end of each interval: (intervals, states)."""
        nodes = self.route
        start_rates, end_rates = (
            self._compute_rates(nodes.t[rows], nodes.states[rows], nodes.interval_controls)
            for rows in (np.s_[:-1], np.s_[1:])
        )
        return start_rates, end_rates

    def estimate_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each interval's scaled local error, and whether it violates the clearance.

        The error is the difference between Simpson's rule on the interval and on its two halves.
        The clearance is checked at the quarter points, against half of `min_clearance`.
        """
        nodes, problem = self.route, self.problem
        quarters = self.interpolate(subdivide_intervals(nodes.t, 4))
        rows = 4 * np.arange(len(nodes.t) - 1) + np.arange(5)[:, None]
        states = quarters.states
        f = [self._compute_rates(quarters.t[k], states[k], nodes.interval_controls) for k in rows]
        difference = (f[0] - 4 * f[1] + 6 * f[2] - 4 * f[3] + f[4]) / self.equations.state_units
        residuals = np.linalg.norm(difference, axis=1) * np.diff(nodes.t) / 12

        left, right, bottom, top = problem.limits
        x, y = quarters.x, quarters.y
        clearance = np.min([x - left, right - x, y - bottom, top - y], axis=0)
        if len(problem.flow.obstacles.layers):
            t = np.minimum(problem.t0 + quarters.t, problem.flow.end)
            x, y = x.clip(left, right), y.clip(bottom, top)
            clearance = np.minimum(clearance, problem.flow.clearance(x, y, t))
        min_clearance = self.relaxation.min_clearance * self.scales.length / 2
        return residuals, clearance[rows[1:]].min(axis=0) < min_clearance

    def _compute_rates(self, t: np.ndarray, states: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """Return the rates in the program's smoothed flow, shape (points, states)."""
        flow, t = self.equations.pointwise_flow, self.problem.t0 + t
        samples = flow.sample_points(np.column_stack([states[:, :2], t]), self.relaxation.smoothing)
        flow_sample = flow.evaluate_flow(samples.T, t)
        rates = self.problem.compute_rates([*states.T], [*controls.T], flow_sample)
        return np.column_stack(np.broadcast_arrays(*rates))

    def _get_departure_time(self, z: np.ndarray) -> float:
        return self.equations.time_origin + self.scales.time * z[self.departure_index]

    def _sample_flow(self, z: np.ndarray) -> np.ndarray:
        """Return the Taylor coefficients at every point of `z`, shape (points, samples)."""
        length, time = self.scales
        positions = self.equations.state_origin[:2] + length * z[self.state_indices[:, :2]]
        times = self._get_departure_time(z) + time * z[self.duration_index] * self.time_fractions
        return self.equations.taylor_flow.sample_points(
            np.column_stack([positions, times]),
            self.relaxation.smoothing,
            self.has_obstacle_constraints,
        )
