"""Integrate any swimmer with adaptive fourth-order Runge-Kutta steps, and detect terminal events.

A state is an array of x and y in projected coordinates, θ, and any extra states. Points in the
plane are complex numbers. Inner kernels cannot allocate, so they take a workspace array.
"""

import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.dynamics import FLOW_SAMPLE_NAMES, CompiledDynamics
from solver.common.jit import inner_kernel, invoke_callback, kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField, derivative, sample_clearance, velocity

OUTCOMES = ("running", "arrived", "left", "collided", "timeout")
RUNNING, ARRIVED, LEFT, COLLIDED, TIMEOUT = range(5)

# A substep is halved if the second difference of the velocity along it exceeds this fraction of the
# swimmer's speed. The minimum substep bounds the cost at a kink, where halving cannot succeed.
ROUGHNESS_TOLERANCE = 0.15
MIN_SUBSTEP_FRACTION = 1 / 16

# Sphere tracing advances by this fraction of the clearance, which is only an interpolated distance.
CLEARANCE_SAFETY_FACTOR = 0.7

NEXT_STATE, _STAGE, RATES, _FLOW_SAMPLE = range(4)  # rows of a workspace
_SCALE = len(FLOW_SAMPLE_NAMES)  # column of the projection's scale factor, after the flow sample


class GoalGeometry(NamedTuple):
    """The allowed region, in projected coordinates, and the shape of the target set."""

    left: float
    right: float
    bottom: float
    top: float
    # A unit vector if the target set is the half-plane beyond a line through the target, which is
    # normal to it; 0 if the target set is a disc.
    axis: complex
    radius: float  # arrival distance from the target or that line; -inf for a goal without arrival
    step_ends_only: bool  # whether arrival is tested only at the end of a time step


@kernel
def allocate_workspace(state_count: int) -> np.ndarray:
    """Return the scratch array for a swimmer with `state_count` states."""
    return np.zeros((4, max(state_count, _SCALE + 1)))


@inner_kernel
def evaluate_rates(
    field: VelocityField,
    dynamics: CompiledDynamics,
    state: np.ndarray,
    control: np.ndarray,
    t: float,
    work: np.ndarray,
) -> None:
    """Sample the flow at `state`, and write the states' time derivatives to `work[RATES]`."""
    x, y, sample = state[0], state[1], work[_FLOW_SAMPLE]
    sample[0] = t
    sample[1], sample[2] = velocity(field, x, y, t)
    sample[_SCALE] = field.scale(y)
    if dynamics.uses_gradient:
        sample[3], sample[4] = derivative(field, x, y, t, 1, 0, 0)
        sample[5], sample[6] = derivative(field, x, y, t, 0, 1, 0)
        for k in range(3, _SCALE):  # convert to derivatives with respect to true distance
            sample[k] *= sample[_SCALE]
    evaluate_rates_in_sampled_flow(dynamics, state, control, work)


@inner_kernel
def evaluate_rates_in_sampled_flow(
    dynamics: CompiledDynamics, state: np.ndarray, control: np.ndarray, work: np.ndarray
) -> None:
    """Write `work[RATES]`, reusing the flow sample of the last call to `evaluate_rates`."""
    arguments = dynamics.parameters, state, control, work[_FLOW_SAMPLE], work[RATES]
    invoke_callback(dynamics.rates, arguments)
    work[RATES, 0] *= work[_FLOW_SAMPLE, _SCALE]
    work[RATES, 1] *= work[_FLOW_SAMPLE, _SCALE]


@inner_kernel
def step_runge_kutta(
    field: VelocityField,
    dynamics: CompiledDynamics,
    state: np.ndarray,
    control: np.ndarray,
    t: float,
    dt: float,
    work: np.ndarray,
) -> float:
    """Take one classical fourth-order Runge-Kutta step, and write it to `work[NEXT_STATE]`.

    Return the step's roughness: the norm of the second difference of the stages' ground velocities.
    """
    next_state, stage, rates = work[NEXT_STATE], work[_STAGE], work[RATES]
    for k in range(len(state)):
        next_state[k] = stage[k] = state[k]
    stage_offset = difference_x = difference_y = 0.0
    for n in range(4):
        evaluate_rates(field, dynamics, stage, control, t + stage_offset, work)
        weight, sign = (dt / 3, -1.0) if n == 1 or n == 2 else (dt / 6, 1.0)
        stage_offset = dt / 2 if n < 2 else dt
        for k in range(len(state)):
            next_state[k] += weight * rates[k]
            stage[k] = state[k] + stage_offset * rates[k]
        difference_x, difference_y = difference_x + sign * rates[0], difference_y + sign * rates[1]
    return math.sqrt(difference_x**2 + difference_y**2)


@inner_kernel
def integrate_interval(
    field: VelocityField,
    obstacles: ScalarSplines,
    dynamics: CompiledDynamics,
    geometry: GoalGeometry,
    target: complex,
    state: np.ndarray,
    control: np.ndarray,
    t: float,
    dt: float,
    work: np.ndarray,
    tolerance: float = ROUGHNESS_TOLERANCE,
) -> tuple[int, float]:
    """Advance `state` in place by `dt` under a constant control, or up to a terminal event.

    Substeps are halved where the roughness exceeds `tolerance` times the swimmer's speed. Return
    the outcome and the fraction of `dt` that elapsed.
    """
    left, right, bottom, top, axis, radius, step_ends_only = geometry
    geometry = GoalGeometry(
        left, right, bottom, top, axis, radius * field.scale(target.imag), step_ends_only
    )
    next_state, max_substep = work[NEXT_STATE], 1.0
    while max_substep * dt > dynamics.longest_step:
        max_substep /= 2
    # Both are fractions of dt. Substeps are powers of two, so they sum to exactly 1.
    elapsed, substep = 0.0, max_substep
    while elapsed < 1:
        roughness = step_runge_kutta(
            field, dynamics, state, control, t + elapsed * dt, substep * dt, work
        )
        if (
            roughness > tolerance * dynamics.speed * work[_FLOW_SAMPLE, _SCALE]
            and substep > MIN_SUBSTEP_FRACTION
        ):
            substep /= 2
            continue
        start, end = complex(state[0], state[1]), complex(next_state[0], next_state[1])
        interval = t + elapsed * dt, substep * dt
        outcome, fraction = detect_termination(
            obstacles, geometry, target, start, end, *interval, elapsed + substep == 1
        )
        for k in range(len(state)):
            state[k] = (
                next_state[k] if fraction == 1 else state[k] + fraction * (next_state[k] - state[k])
            )
        if outcome != RUNNING:
            return outcome, elapsed + fraction * substep
        elapsed += substep
        # Double the substep again when `elapsed` is a multiple of the doubled value.
        if substep < max_substep and elapsed / (2 * substep) == math.floor(elapsed / (2 * substep)):
            substep *= 2
    return RUNNING, 1.0


@inner_kernel
def detect_termination(
    obstacles: ScalarSplines,
    geometry: GoalGeometry,
    target: complex,
    start: complex,
    end: complex,
    t: float,
    dt: float,
    is_step_end: bool,
) -> tuple[int, float]:
    """Return the first terminal event on the segment from `start` to `end`, and its fraction.

    The segment is traversed from `t` to `t + dt`. Without an event, the result is (RUNNING, 1).
    Leaving the region is tested only if the segment ends a time step.
    """
    free_fraction = find_collision_free_fraction(obstacles, start, end, t, dt)
    arrival = (
        math.inf if geometry.step_ends_only else find_arrival_fraction(geometry, target, start, end)
    )
    if arrival <= free_fraction and _is_in_region(geometry, start + arrival * (end - start)):
        return ARRIVED, arrival
    if free_fraction < 1:
        return COLLIDED, free_fraction
    if is_step_end and not _is_in_region(geometry, end):
        return LEFT, 1.0
    if is_step_end and compute_goal_distance(geometry, target, end) <= geometry.radius:
        return ARRIVED, 1.0
    return RUNNING, 1.0


@inner_kernel
def compute_goal_distance(geometry: GoalGeometry, target: complex, position: complex) -> float:
    """Return the distance to the target or, if the goal has an axis, its signed axial component."""
    offset = target - position
    if geometry.axis:
        return (offset * geometry.axis.conjugate()).real
    return math.sqrt(offset.real**2 + offset.imag**2)


@inner_kernel
def find_arrival_fraction(
    geometry: GoalGeometry, target: complex, start: complex, end: complex
) -> float:
    """Return the fraction of a segment at which it enters the target set; above 1 if it misses."""
    distance, segment = compute_goal_distance(geometry, target, start), end - start
    if distance <= geometry.radius:
        return 0.0
    if geometry.axis:
        progress = distance - compute_goal_distance(geometry, target, end)
        return (distance - geometry.radius) / progress if progress > 0 else math.inf
    # The smaller root of |start + fraction × segment − target| = radius. The real and imaginary
    # parts of `product` are the dot and cross products of the segment with the offset.
    length_squared = segment.real**2 + segment.imag**2
    product = (target - start) * segment.conjugate()
    discriminant = geometry.radius**2 * length_squared - product.imag**2
    if geometry.radius < 0 or product.real <= 0 or discriminant < 0:
        return math.inf
    return (product.real - math.sqrt(discriminant)) / length_squared


@inner_kernel
def find_collision_free_fraction(
    obstacles: ScalarSplines, start: complex, end: complex, t: float, dt: float
) -> float:
    """Return the fraction of a segment before its first contact with an obstacle; 1 if none.

    This is sphere tracing on the signed distance. Each advance is shorter than the clearance, so it
    cannot cross a thin obstacle, and spans at most one frame of a moving obstacle.
    """
    if len(obstacles.layers) == 0:
        return 1.0
    segment = end - start
    length = math.sqrt(segment.real**2 + segment.imag**2)
    frame_count, fraction = abs(dt) * obstacles.frame_rate, 0.0
    while fraction < 1:
        z = start + fraction * segment
        clearance = sample_clearance(obstacles, z.real, z.imag, t + fraction * dt)
        if clearance <= length / 1000:  # a contact tolerance, which bounds the iteration count
            return fraction
        advance = CLEARANCE_SAFETY_FACTOR * clearance
        fraction += advance / max(length, advance * frame_count, 1e-300)
    if frame_count and sample_clearance(obstacles, end.real, end.imag, t + dt) <= 0:
        return 0.999  # a moving obstacle has reached the end point
    return 1.0


@inner_kernel
def _is_in_region(geometry: GoalGeometry, z: complex) -> bool:
    return geometry.left <= z.real <= geometry.right and geometry.bottom <= z.imag <= geometry.top
