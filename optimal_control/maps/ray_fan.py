"""Ray tracing: short extremal trajectories from one point, on equally spaced initial headings.

A fan is integrated in the continuous flow, so it is independent of the grid's resolution. It
provides the terminal values around the target set, and the first step of every query.
"""

import cmath
import math
from typing import NamedTuple, Self

import numpy as np

from navigation.swimmers.integrator import (
    ARRIVED,
    RUNNING,
    GoalGeometry,
    compute_goal_distance,
    detect_termination,
    find_collision_free_fraction,
)
from optimal_control.advection import advect_point
from optimal_control.maps.grid import MapGrid
from optimal_control.problem import Problem
from solver.common.jit import inner_kernel, kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField, derivative, sample_clearance

RAY_COUNT = 24  # 15° apart; `find_peak` interpolates between them
SUBSTEP_COUNT = 3  # integration steps of a ray in one time step of the map
ADVECTION_TOLERANCE = 0.2  # in cells; the error estimate that it bounds far exceeds the true error
RAY_DIRECTIONS = np.exp(2j * np.pi * np.arange(RAY_COUNT) / RAY_COUNT)


class KernelProblem(NamedTuple):
    """The parts of a planar `Problem` that the kernels need."""

    field: VelocityField
    obstacles: ScalarSplines
    goal: GoalGeometry  # the region's limits and the shape of the target set
    target: complex
    speed: float

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        field, obstacles = problem.flow.field, problem.flow.obstacles
        return cls(field, obstacles, problem.goal_geometry, complex(*problem.target), problem.speed)


class RayFan(NamedTuple):
    """The state of each ray. Every array has the shape (RAY_COUNT,)."""

    positions: np.ndarray
    exit_times: np.ndarray  # when the ray collided or left the region; inf if it has not
    min_clearances: np.ndarray  # from obstacles and the boundary; inf if the fan is far from both
    target_offsets: np.ndarray  # how far the target lies ahead, along the ray's heading


@kernel
def allocate_fan() -> RayFan:
    """Return an uninitialised workspace for `trace_fan`."""
    return RayFan(
        np.empty(RAY_COUNT, np.complex128),
        np.empty(RAY_COUNT),
        np.empty(RAY_COUNT),
        np.empty(RAY_COUNT),
    )


@inner_kernel
def advect_ray_point(
    field: VelocityField, z: complex, t: float, dt: float, cell_size: float
) -> complex:
    """Return the position of a passive tracer after `dt`, to the accuracy that a map needs."""
    return advect_point(field, z, t, dt, ADVECTION_TOLERANCE * cell_size)


@kernel
def trace_fan(
    problem: KernelProblem, grid: MapGrid, start: complex, t: float, duration: float, fan: RayFan
) -> tuple[float, float]:
    """Integrate all rays from `start` at the time `t` for `duration`, and store them in `fan`.

    Each substep is a Strang splitting: swim, advect, swim. A ray continues after a collision,
    because all rays together outline the reachable set. Returns the travel time and the initial
    heading of the first arrival, or (inf, NaN).
    """
    field, obstacles, goal, target, speed = problem
    distance = compute_goal_distance(goal, target, start) - goal.radius
    if distance <= 0:
        return 0.0, cmath.phase(goal.axis or target - start)
    substep_count = math.ceil(SUBSTEP_COUNT * duration / grid.time_step - 1e-9)
    dt, scale = duration / substep_count, field.scale(start.imag)
    scale_slope = (field.scale(start.imag + speed * duration) - scale) / (speed * duration)
    sample_point = advect_ray_point(field, start, t, duration / 3, grid.cell_size)
    grad_u, grad_v = _sample_limited_gradients(field, sample_point, t + duration / 3, duration)
    # A fan that cannot reach an obstacle, the boundary or the target skips the termination tests.
    # The drift includes the further half step of advection to the slice's nodes.
    drift = 3 * abs(sample_point - start) * (1 + grid.time_step / 2 / duration)
    reach = 2 * (drift + scale * speed * duration) + grid.cell_size
    may_terminate = (
        min(compute_clearance(problem, start, t), distance) < reach or obstacles.frames > 0
    )

    for ray in range(RAY_COUNT):
        fan.positions[ray], fan.exit_times[ray], fan.min_clearances[ray] = start, math.inf, math.inf
    for substep in range(substep_count):
        elapsed, arrival_time, best_ray = substep * dt, math.inf, 0.0
        for ray in range(RAY_COUNT):
            p, z = RAY_DIRECTIONS[ray], fan.positions[ray]
            # Zermelo's equation turns the heading p, here to first order in time.
            p = _normalize_vector(p - (elapsed + dt / 2) * (p.real * grad_u + p.imag * grad_v))
            y_offset = z.imag + p.imag * speed * dt / 2 - start.imag
            half_swim = p * ((scale + scale_slope * y_offset) * speed * dt / 2)
            end = (
                advect_ray_point(field, z + half_swim, t + elapsed, dt, grid.cell_size) + half_swim
            )
            fan.positions[ray], fan.target_offsets[ray] = end, ((target - end) * p.conjugate()).real
            if may_terminate and fan.exit_times[ray] > elapsed:
                fan.min_clearances[ray] = min(
                    fan.min_clearances[ray], compute_clearance(problem, end, t + elapsed + dt)
                )
                outcome, fraction = detect_termination(
                    obstacles, goal, target, z, end, t + elapsed, dt, True
                )
                if outcome == ARRIVED and elapsed + fraction * dt < arrival_time:
                    arrival_time, best_ray = elapsed + fraction * dt, ray
                elif outcome != ARRIVED and outcome != RUNNING:
                    fan.exit_times[ray] = elapsed + fraction * dt

        # A small target disc can pass between two rays. It is reached once it is ahead of none.
        peak_ray, max_offset = find_peak(fan.target_offsets, 0.01 * scale * speed * duration)
        if not goal.axis and max_offset <= goal.radius and distance > 0:
            time = elapsed + dt * distance / (distance + goal.radius - max_offset + 1e-300)
            if time < arrival_time and fan.exit_times[round(peak_ray) % RAY_COUNT] >= time:
                # The adjacent rays may be collision-free although a thin wall hides the target.
                nearest_point = target + goal.radius * _normalize_vector(start - target)
                if find_collision_free_fraction(obstacles, start, nearest_point, t, time) == 1:
                    arrival_time, best_ray = time, peak_ray
        if arrival_time < math.inf:
            return arrival_time, get_ray_heading(best_ray)
        distance = max(max_offset - goal.radius, 0.0)
    return math.inf, math.nan


@inner_kernel
def get_ray_heading(ray: float) -> float:
    """Return the initial heading in radians for a ray index, which may be fractional."""
    return ray * 2 * math.pi / RAY_COUNT


@inner_kernel
def find_peak(values: np.ndarray, max_gain: float) -> tuple[float, float]:
    """Return the fractional ray index and height of the maximum, by parabolic interpolation.

    Next to a discontinuity the parabola overshoots, so the height exceeds the largest of `values`
    (RAY_COUNT,) by at most `max_gain`.
    """
    best = 0
    for ray in range(RAY_COUNT):
        best = ray if values[ray] > values[best] else best
    before = values[(best - 1) % RAY_COUNT] - values[best]
    after = values[(best + 1) % RAY_COUNT] - values[best]
    if before + after == 0:
        return best, values[best]
    shift = (before - after) / (2 * (before + after))
    return best + shift, values[best] + min((after - before) * shift / 4, max_gain)


@inner_kernel
def _sample_limited_gradients(
    field: VelocityField, z: complex, t: float, duration: float
) -> tuple[complex, complex]:
    """Return ∇u and ∇v with a norm of at most 1 / `duration`, so no singularity folds the fan."""
    du_dx, dv_dx = derivative(field, z.real, z.imag, t, 1, 0, 0)
    du_dy, dv_dy = derivative(field, z.real, z.imag, t, 0, 1, 0)
    norm = math.sqrt(du_dx**2 + dv_dx**2 + du_dy**2 + dv_dy**2) + 1e-300
    factor = min(field.scale(z.imag), 1 / (duration * norm))
    return factor * complex(du_dx, du_dy), factor * complex(dv_dx, dv_dy)


@inner_kernel
def compute_clearance(problem: KernelProblem, z: complex, t: float) -> float:
    """Return the distance to the nearest obstacle or boundary of the region."""
    left, right, bottom, top = problem.goal[:4]
    clearance = min(z.real - left, right - z.real, z.imag - bottom, top - z.imag)
    if len(problem.obstacles.layers):
        clearance = min(clearance, sample_clearance(problem.obstacles, z.real, z.imag, t))
    return clearance


@inner_kernel
def _normalize_vector(z: complex) -> complex:
    return z * (1 / math.sqrt(z.real**2 + z.imag**2))
