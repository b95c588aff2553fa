"""The time to go and the optimal heading at any position and time.

A query is one more Bellman update: it traces a ray fan to the next time slice, and selects the ray
with the best value there. Near obstacles it uses the roadmap instead.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.integrator import compute_goal_distance, find_collision_free_fraction
from optimal_control.maps.grid import MapGrid
from optimal_control.maps.ray_fan import (
    RAY_COUNT,
    SUBSTEP_COUNT,
    KernelProblem,
    RayFan,
    advect_ray_point,
    allocate_fan,
    find_peak,
    get_ray_heading,
    trace_fan,
)
from optimal_control.maps.roadmap_values import UNREACHABLE_FRACTION, VertexTimes, query_roadmap
from optimal_control.maps.value_function import interpolate_bilinear, value_to_time
from solver.common.jit import inner_kernel, kernel
from wakes.sampler import derivative, sample_clearance

MIN_RAY_DURATION = 0.3  # in time steps; a slice that is closer than this is skipped
# The grid blurs a discontinuity, whose true position may be a cell inside the fast side. A ray's
# heading is therefore scored mostly (RISK_WEIGHT) by the worst time at these offsets, in cells,
# from its end.
RISK_OFFSETS, RISK_WEIGHT = 1.4 * np.exp(2j * np.pi * np.arange(6) / 6), 0.9
# In cells. Closer to an obstacle the risk is capped, or a swimmer would never enter a channel.
NEAR_OBSTACLE_DISTANCE = 4
# A heading is safe if holding it for HOLD_DURATION time steps keeps HOLD_CLEARANCE cells clear.
HOLD_DURATION, HOLD_CLEARANCE = 0.5, 0.25
ROADMAP_MIN_GAIN = 0.05  # in time steps. Below it the grid is preferred, whose headings are finer
# The relative loss of time that is accepted for a straight final track, which hits a small target
# more reliably than a ray.
FINAL_TRACK_LOSS = 0.02


class MapSolution(NamedTuple):
    """The parts of a `TimeMap` that the kernels need."""

    problem: KernelProblem
    grid: MapGrid
    grid_values: np.ndarray  # (slices, rows, columns)
    vertex_times: VertexTimes


@kernel
def query_points(solution: MapSolution, positions: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the times to go and the headings, (2, n), for `positions` and `times`, (n,)."""
    results, fan, scores = np.empty((2, len(positions))), allocate_fan(), np.empty((3, RAY_COUNT))
    for n, z in enumerate(positions):
        results[0, n], results[1, n] = query_point(solution, z, times[n], fan, scores)
    return results


@kernel
def query_point(
    solution: MapSolution, z: complex, t: float, fan: RayFan, scores: np.ndarray
) -> tuple[float, float]:
    """Return the time to go and the heading in radians. If the time is inf, it is a fallback.

    `fan` and `scores` (3, RAY_COUNT) are workspaces.
    """
    problem, grid, grid_values, vertex_times = solution
    if sample_clearance(problem.obstacles, z.real, z.imag, t) <= 0:
        return math.inf, _get_outward_heading(problem, z, t)
    next_slice = math.ceil(t / grid.time_step + MIN_RAY_DURATION)
    duration, is_obstructed = next_slice * grid.time_step - t, False
    time, heading = trace_fan(problem, grid, z, t, duration, fan)
    if time == math.inf and (grid.is_periodic or next_slice < grid.slice_count):
        values = grid_values[next_slice % grid.slice_count]
        time, heading, is_obstructed = _select_best_ray(
            problem, grid, values, t + duration, duration, fan, scores
        )

    roadmap_time, roadmap_heading, is_covered = query_roadmap(problem, grid, vertex_times, z, t)
    if is_covered and is_obstructed:
        time = math.inf
    min_gain = (
        ROADMAP_MIN_GAIN * grid.time_step if time > grid.time_step else -FINAL_TRACK_LOSS * time
    )
    if roadmap_time < time - min_gain:
        return roadmap_time, roadmap_heading

    if time == math.inf:
        heading = _select_fallback_heading(problem, fan)
    elif time < grid.time_step:
        time, heading = _refine_final_approach(problem, grid, z, t, time, heading, fan)
    if (
        len(problem.obstacles.layers)
        and fan.min_clearances.min() < NEAR_OBSTACLE_DISTANCE * grid.cell_size
    ):
        heading = _find_safe_heading(
            problem, grid, z, t, min(HOLD_DURATION * grid.time_step, time), heading
        )
    return time, heading


@inner_kernel
def _select_best_ray(
    problem: KernelProblem,
    grid: MapGrid,
    values: np.ndarray,
    t: float,
    duration: float,
    fan: RayFan,
    scores: np.ndarray,
) -> tuple[float, float, bool]:
    """Return the time to go and the heading for a `fan` that ends at the slice `values`, at `t`.

    The third value is whether the best ray passes close to a boundary, where the grid is
    inaccurate.
    """
    nominal, robust, is_obstructed, cell_size = scores[0], scores[1], scores[2], grid.cell_size
    for ray in range(RAY_COUNT):
        is_obstructed[ray] = fan.min_clearances[ray] < NEAR_OBSTACLE_DISTANCE * cell_size
        if fan.exit_times[ray] <= duration:
            nominal[ray] = robust[ray] = -2 * grid.max_time
            continue
        end = advect_ray_point(problem.field, fan.positions[ray], t, grid.time_step / 2, cell_size)
        if fan.min_clearances[ray] < math.inf:
            clipped = _clip_to_free_space(
                problem, fan.positions[ray], end, 2 * cell_size, t, grid.time_step / 2
            )
            if clipped != end:
                end, is_obstructed[ray] = clipped, True
        grid_position, worst_value = (end - complex(grid.x, grid.y)) * (1 / cell_size), 1.0
        for offset in RISK_OFFSETS:
            worst_value = min(worst_value, interpolate_bilinear(values, grid_position + offset))
        time = min(
            value_to_time(interpolate_bilinear(values, grid_position), grid.time_step),
            grid.max_time,
        )
        risk = max(min(value_to_time(worst_value, grid.time_step), grid.max_time) - time, 0.0)
        if fan.min_clearances[ray] < NEAR_OBSTACLE_DISTANCE * cell_size:
            risk = (
                min(risk, duration / 3)
                + max(1 - fan.min_clearances[ray] / cell_size, 0.0) * duration
            )
        nominal[ray], robust[ray] = -time, -time - RISK_WEIGHT * risk
    best_ray, score = find_peak(nominal, 0.02 * duration)
    time = duration - score if -score < UNREACHABLE_FRACTION * grid.max_time else math.inf
    return (
        time,
        get_ray_heading(find_peak(robust, 0.0)[0]),
        is_obstructed[round(best_ray) % RAY_COUNT] > 0,
    )


@kernel
def _clip_to_free_space(
    problem: KernelProblem, start: complex, end: complex, clearance: float, t: float, dt: float
) -> complex:
    """Return `end`, moved back to keep `clearance` from the boundary and from obstacles.

    The half step of advection to a slice's nodes is an artefact of the splitting, so a collision
    during it must not count as one.
    """
    left, right, bottom, top = problem.goal[:4]
    if not (
        left + clearance < end.real < right - clearance
        and bottom + clearance < end.imag < top - clearance
    ):
        x = min(
            max(end.real, min(left + clearance, start.real)), max(right - clearance, start.real)
        )
        y = min(
            max(end.imag, min(bottom + clearance, start.imag)), max(top - clearance, start.imag)
        )
        end = complex(x, y)
    fraction = find_collision_free_fraction(problem.obstacles, start, end, t, dt)
    if fraction < 1:
        end = start + max(fraction - clearance / abs(end - start), 0.0) * (end - start)
    return end


@kernel
def _find_safe_heading(
    problem: KernelProblem, grid: MapGrid, z: complex, t: float, duration: float, heading: float
) -> float:
    """Return the heading closest to `heading` that can be held for `duration` without collision.

    Rays curve, so holding the initial heading of a collision-free ray may still hit an obstacle.
    """
    min_clearance = min(
        HOLD_CLEARANCE * grid.cell_size, sample_clearance(problem.obstacles, z.real, z.imag, t) / 2
    )
    dt = duration / SUBSTEP_COUNT
    for n in range(2 * RAY_COUNT):
        candidate = heading + get_ray_heading((n + 1) // 2 / 2) * (-1) ** n
        half_swim = cmath.rect(problem.speed * problem.field.scale(z.imag) * dt / 2, candidate)
        position = z
        for substep in range(SUBSTEP_COUNT):
            position = (
                advect_ray_point(
                    problem.field, position + half_swim, t + substep * dt, dt, grid.cell_size
                )
                + half_swim
            )
            clearance = sample_clearance(
                problem.obstacles, position.real, position.imag, t + (substep + 1) * dt
            )
            if clearance < min_clearance:
                break
        else:
            return candidate
    return heading


@kernel
def _refine_final_approach(
    problem: KernelProblem,
    grid: MapGrid,
    z: complex,
    t: float,
    time: float,
    heading: float,
    fan: RayFan,
) -> tuple[float, float]:
    """Refine `time` and `heading` within one step of the target, which may be very small."""
    ray_time, ray_heading = trace_fan(
        problem, grid, z, t, max(1.2 * time, 0.1 * grid.time_step), fan
    )
    if ray_time < math.inf:
        time, heading = ray_time, ray_heading
    if problem.goal.axis or not time:
        return time, heading
    # In the frame of the mean current the target moves uniformly, so the interception time is the
    # root of a quadratic.
    offset = problem.target - z
    current = (
        advect_ray_point(problem.field, z + offset / 2, t, time, grid.cell_size) - z - offset / 2
    ) / time
    speed, radius = problem.speed * problem.field.scale(z.imag), problem.goal.radius
    a, b = abs(current) ** 2 - speed**2, (offset * current.conjugate()).real + speed * radius
    c = abs(offset) ** 2 - radius**2
    if b * b >= a * c and b + math.sqrt(b * b - a * c) > 0:
        intercept = offset - current * c / (b + math.sqrt(b * b - a * c))
        # A difference of over one ray means an obstacle or a curved current, which the fan models.
        if abs(cmath.phase(intercept * cmath.exp(-1j * heading))) < get_ray_heading(1):
            heading = cmath.phase(intercept)
    return time, heading


@inner_kernel
def _select_fallback_heading(problem: KernelProblem, fan: RayFan) -> float:
    """Return the heading of the ray that survives longest and then ends nearest to the target."""
    best_ray, best_score = 0, (0.0, -math.inf)
    for ray in range(RAY_COUNT):
        score = (
            fan.exit_times[ray],
            -compute_goal_distance(problem.goal, problem.target, fan.positions[ray]),
        )
        if score > best_score:
            best_ray, best_score = ray, score
    return get_ray_heading(best_ray)


@inner_kernel
def _get_outward_heading(problem: KernelProblem, z: complex, t: float) -> float:
    """Return the direction of the clearance's gradient, which leads out of an obstacle."""
    x_slope = derivative(problem.obstacles, z.real, z.imag, t, 1, 0, 0)[0]
    return math.atan2(derivative(problem.obstacles, z.real, z.imag, t, 0, 1, 0)[0], x_slope)
