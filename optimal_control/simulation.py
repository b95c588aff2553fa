"""Open-loop simulation of a route's controls in the exact flow, which verifies every plan.

The integrator is the classical fourth-order Runge–Kutta method, with step doubling for error
control. Positions are in projected coordinates.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from navigation.swimmers.dynamics import CompiledDynamics
from navigation.swimmers.integrator import (
    ARRIVED,
    COLLIDED,
    LEFT,
    NEXT_STATE,
    RUNNING,
    GoalGeometry,
    allocate_workspace,
    compute_goal_distance,
    detect_termination,
    step_runge_kutta,
)
from navigation.trajectory import Trajectory, subdivide_intervals
from optimal_control.problem import Problem
from optimal_control.scales import Scales, get_problem_scales
from solver.common.jit import inner_kernel, kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField

# In the problem's `Scales`.
MAX_ROW_SPACING = 0.05  # time between the rows of a returned route, for a smooth plot
MAX_STEP, MIN_STEP = 0.01, 1e-6  # of the integrator; the minimum applies at discontinuities
STEP_TOLERANCE = 1e-10  # local error, far below collocation's, so the simulation is its reference
POINT_TARGET_RADIUS = 1e-5  # the arrival radius that replaces a radius of 0
MAX_OVERSHOOT = 1e-4  # depth inside the target set at which a simulation may stop

# "missed": the controls ended before arrival. "timeout": they ended, and there is no target set.
Outcome = Literal["arrived", "missed", "left", "collided", "timeout"]
_OUTCOMES: dict[int, Outcome] = {ARRIVED: "arrived", LEFT: "left", COLLIDED: "collided"}


class Rollout(NamedTuple):
    """The result of an open-loop simulation.

    Attributes
    ----------
    outcome : {"arrived", "missed", "left", "collided", "timeout"}
        How the simulation ended.
    route : Trajectory
        The simulated states, up to that outcome.
    miss : float
        The minimum distance from the target, or from the target line.
    """

    outcome: Outcome
    route: Trajectory
    miss: float

    @property
    def time(self) -> float:
        """The duration."""
        return float(self.route.t[-1])

    @property
    def succeeded(self) -> bool:
        """Whether the swimmer arrived or, without a target set, completed its controls."""
        return self.outcome in ("arrived", "timeout")

    def __repr__(self) -> str:
        return f"Rollout(outcome={self.outcome!r}, time={self.time:.6g}, miss={self.miss:.6g})"


class _StepControl(NamedTuple):
    max_step: float
    min_step: float
    max_overshoot: float
    tolerances: np.ndarray  # on the local error of each state


def simulate_route(
    problem: Problem,
    route: Trajectory,
    start: Sequence[float] | None = None,
    scales: Scales | None = None,
) -> Rollout:
    """Integrate the controls of `route` from its first pose, or from the pose `start`."""
    scales = scales or get_route_scales(problem, route)
    states = np.empty((len(route.t), len(problem.dynamics.states)))
    pose = route.states[0, :3] if start is None else start
    states[0] = problem.get_initial_states(np.array([pose]))
    geometry = problem.goal_geometry
    default_outcome: Outcome = "timeout"
    if problem.target_set:
        radius = max(geometry.radius, POINT_TARGET_RADIUS * scales.length)
        geometry, default_outcome = geometry._replace(radius=radius), "missed"
    flow, t = problem.flow, np.array(route.t, float)
    controls = np.ascontiguousarray(route.interval_controls)
    outcome, last, miss = _integrate_route(
        flow.field, flow.obstacles, problem.dynamics.compiled, geometry, complex(*problem.target),
        _get_step_control(route, scales), problem.t0, t, states, controls,
    )  # fmt: skip
    simulated = Trajectory.from_states(
        problem.dynamics, t[: last + 1], states[: last + 1], controls[:last]
    )
    return Rollout(_OUTCOMES.get(outcome, default_outcome), simulated, miss)


def get_route_scales(problem: Problem, route: Trajectory) -> Scales:
    """Return the problem's scales for the duration of `route`."""
    return get_problem_scales(problem, float(route.t[-1]) or problem.horizon)


def densify_route(route: Trajectory, scales: Scales) -> Trajectory:
    """Return `route` with its intervals subdivided to at most `MAX_ROW_SPACING`."""
    counts = np.ceil(np.diff(route.t) / (MAX_ROW_SPACING * scales.time) - 1e-6)
    return route.resample(subdivide_intervals(route.t, counts.clip(1).astype(int)))


def extend_route(problem: Problem, route: Trajectory, scales: Scales) -> Trajectory:
    """Return `route` followed by one time scale on its last controls, without turning."""
    end_time = min(route.t[-1] + scales.time, problem.horizon)
    if end_time < route.t[-1] + MIN_STEP * scales.time:
        return route
    times = np.linspace(route.t[-1], end_time, round(1 / MAX_ROW_SPACING) + 1)
    return route.resample(np.append(route.t, times[1:]))


def compute_interval_defects(problem: Problem, route: Trajectory, scales: Scales) -> np.ndarray:
    """Return the state simulated from each row minus the next row, shape (rows - 1, states)."""
    unbounded = GoalGeometry(-math.inf, math.inf, -math.inf, math.inf, 0j, -math.inf, False)
    states = route.states
    end_states = states[:-1].copy()
    _integrate_intervals_separately(
        problem.flow.field, ScalarSplines(1.0), problem.dynamics.compiled, unbounded,
        _get_step_control(route, scales), problem.t0, np.array(route.t), end_states,
        route.interval_controls.copy(),
    )  # fmt: skip
    return end_states - states[1:]


def get_state_units(route: Trajectory, scales: Scales) -> np.ndarray:
    """Return the scale of each state. For an extra state it is its maximum magnitude on `route`."""
    extra_units = [np.abs(column).max() or 1.0 for column in route.extra_states.values()]
    return np.array([scales.length, scales.length, 1.0, *extra_units])


def _get_step_control(route: Trajectory, scales: Scales) -> _StepControl:
    rounding = 8 * np.spacing(np.abs(route.states).max(axis=0))  # dominates far from the origin
    tolerances = STEP_TOLERANCE * get_state_units(route, scales) + rounding
    length, time = map(float, scales)
    return _StepControl(MAX_STEP * time, MIN_STEP * time, MAX_OVERSHOOT * length, tolerances)


@inner_kernel
def find_closest_approach(
    geometry: GoalGeometry, target: complex, start: complex, end: complex
) -> tuple[float, float]:
    """Return the minimum goal distance on a segment, and the fraction at which it occurs."""
    segment = end - start
    if geometry.axis:
        fraction = 1.0 if (segment * geometry.axis.conjugate()).real > 0 else 0.0
    else:
        dot_product = ((target - start) * segment.conjugate()).real
        squared_length = segment.real**2 + segment.imag**2
        fraction = 0.0 if dot_product <= 0 else min(dot_product / squared_length, 1.0)
    return compute_goal_distance(geometry, target, start + fraction * segment), fraction


@inner_kernel
def _compute_exit_fraction(geometry: GoalGeometry, start: complex, end: complex) -> float:
    """Return the fraction of a segment at which it crosses the region's boundary."""
    x = min(max(end.real, geometry.left), geometry.right)
    y = min(max(end.imag, geometry.bottom), geometry.top)
    fraction, segment = 1.0, end - start
    if x != end.real and segment.real:
        fraction = (x - start.real) / segment.real
    if y != end.imag and segment.imag:
        fraction = min(fraction, (y - start.imag) / segment.imag)
    return min(max(fraction, 0.0), 1.0)


@kernel
def _integrate_route(
    field: VelocityField,
    obstacles: ScalarSplines,
    dynamics: CompiledDynamics,
    geometry: GoalGeometry,
    target: complex,
    step_control: _StepControl,
    t0: float,
    t: np.ndarray,
    states: np.ndarray,
    controls: np.ndarray,
) -> tuple[int, int, float]:
    """Fill `states` (rows, states) from row 0, and return (outcome, last row, miss distance).

    On termination, `t` at the last row is set to the termination time.
    """
    miss = compute_goal_distance(geometry, target, complex(states[0, 0], states[0, 1]))
    if miss <= geometry.radius:
        return ARRIVED, 0, miss
    for n in range(len(controls)):
        for k in range(states.shape[1]):
            states[n + 1, k] = states[n, k]
        outcome, remaining_time, interval_miss = _integrate_interval(
            field, obstacles, dynamics, geometry, target, step_control,
            states[n + 1], controls[n], t0 + t[n], t[n + 1] - t[n],
        )  # fmt: skip
        miss = min(miss, interval_miss)
        if outcome != RUNNING:
            t[n + 1] -= remaining_time
            return outcome, n + 1, miss
    return RUNNING, len(controls), miss


@kernel
def _integrate_intervals_separately(
    field: VelocityField,
    obstacles: ScalarSplines,
    dynamics: CompiledDynamics,
    geometry: GoalGeometry,
    step_control: _StepControl,
    t0: float,
    t: np.ndarray,
    states: np.ndarray,
    controls: np.ndarray,
) -> None:
    """Advance each row of `states` (intervals, states) over its own interval, in place."""
    for n in range(len(controls)):
        start_time, dt = t0 + t[n], t[n + 1] - t[n]
        _integrate_interval(
            field, obstacles, dynamics, geometry, 0j, step_control,
            states[n], controls[n], start_time, dt,
        )  # fmt: skip


@kernel
def _integrate_interval(
    field: VelocityField,
    obstacles: ScalarSplines,
    dynamics: CompiledDynamics,
    geometry: GoalGeometry,
    target: complex,
    step_control: _StepControl,
    state: np.ndarray,
    control: np.ndarray,
    t: float,
    remaining_time: float,
) -> tuple[int, float, float]:
    """Advance `state` in place at constant `control`; return (outcome, remaining time, miss).

    A step is accepted if two half steps agree with it, and it does not overshoot into the target
    set.
    """
    workspace = allocate_workspace(len(state))
    full_step, half_steps = np.empty(len(state)), np.empty(len(state))
    dt, miss = step_control.max_step, math.inf
    while remaining_time > 0:
        dt = remaining_time if remaining_time < 1.001 * dt else dt
        _take_step(field, dynamics, state, control, t, dt, workspace, full_step)
        _take_step(field, dynamics, state, control, t, dt / 2, workspace, half_steps)
        _take_step(field, dynamics, half_steps, control, t + dt / 2, dt / 2, workspace, half_steps)
        start, end = complex(state[0], state[1]), complex(half_steps[0], half_steps[1])
        outcome, fraction = detect_termination(obstacles, geometry, target, start, end, t, dt, True)
        overshoot = geometry.radius - compute_goal_distance(geometry, target, end)
        is_accepted = outcome != ARRIVED or 0 <= overshoot <= step_control.max_overshoot
        for k in range(len(state)):
            is_accepted &= not abs(half_steps[k] - full_step[k]) > step_control.tolerances[k]
        if not is_accepted and dt > step_control.min_step:
            dt /= 4
            continue
        if outcome == LEFT:
            fraction = _compute_exit_fraction(geometry, start, end)
        elif outcome != COLLIDED:
            fraction = 1.0
        for k in range(len(state)):
            state[k] = half_steps[k] + (1 - fraction) * (state[k] - half_steps[k])
        end = complex(state[0], state[1])
        miss = min(miss, find_closest_approach(geometry, target, start, end)[0])
        if outcome != RUNNING:  # the minimum fraction keeps the rows' times distinct
            return outcome, remaining_time - max(fraction, 1e-3) * dt, miss
        t, remaining_time, dt = t + dt, remaining_time - dt, min(2 * dt, step_control.max_step)
    return RUNNING, 0.0, miss


@kernel
def _take_step(
    field: VelocityField,
    dynamics: CompiledDynamics,
    state: np.ndarray,
    control: np.ndarray,
    t: float,
    dt: float,
    workspace: np.ndarray,
    next_state: np.ndarray,
) -> None:
    """Write one Runge–Kutta step to `next_state`. Not inlined, so that it compiles only once."""
    step_runge_kutta(field, dynamics, state, control, t, dt, workspace)
    for k in range(len(next_state)):
        next_state[k] = workspace[NEXT_STATE, k]
