"""The Bellman update on the roadmap for one time slice, and its coupling to the grid.

The vertices start from the grid's values, improve them by Dijkstra's algorithm, and transfer the
result back. A value returns to the roadmap only after the grid's next step, so no cycle has zero
cost.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.integrator import compute_goal_distance, find_collision_free_fraction
from optimal_control.maps.grid import MapGrid
from optimal_control.maps.ray_fan import KernelProblem, advect_ray_point
from optimal_control.maps.roadmap import LATTICE_SPACING, Roadmap
from optimal_control.maps.roadmap_values import (
    UNREACHABLE_FRACTION,
    compute_ground_speed,
    compute_time_via_vertex,
    interpolate_time,
)
from optimal_control.maps.value_function import interpolate_bilinear, time_to_value, value_to_time
from solver.common.jit import kernel
from wakes.sampler import velocity

MIN_IMPROVEMENT = 0.004  # in time steps; a smaller gain is not propagated
ACTIVE_SLICE_COUNT = 3  # earlier slices in which a vertex whose time changed is expanded again
OPTIMISTIC_SPEED_FACTOR = 1.05  # on the swimmer's speed, in the estimate that prunes edges


class Coupling(NamedTuple):
    """The flow's effect on the roadmap at the time of one slice."""

    currents: np.ndarray  # (vertices,) complex
    current_changes: np.ndarray  # (vertices,) the magnitude of their change in one time step
    can_wait: np.ndarray  # (vertices,) whether a swimmer can hold its position for one time step
    # (vertices,) in grid cells, after half a step of advection; NaN if that collides
    grid_positions: np.ndarray
    # (band nodes,) in lattice spacings, before half a step of advection
    lattice_positions: np.ndarray


@kernel
def compute_coupling(problem: KernelProblem, grid: MapGrid, roadmap: Roadmap, t: float) -> Coupling:
    """Sample the flow at the vertices, and align the vertices and the grid's staggered nodes."""
    field, obstacles, origin = problem.field, problem.obstacles, complex(grid.x, grid.y)
    count, half_step = len(roadmap.positions), grid.time_step / 2
    currents, changes = np.empty(count, np.complex64), np.empty(count, np.float32)
    can_wait, grid_positions = np.empty(count, np.bool_), np.full(count, np.nan, np.complex64)
    for n, z in enumerate(roadmap.positions):
        u, v = velocity(field, z.real, z.imag, t)
        next_u, next_v = velocity(field, z.real, z.imag, t + grid.time_step)
        currents[n], changes[n] = complex(u, v), math.sqrt((next_u - u) ** 2 + (next_v - v) ** 2)
        can_wait[n] = max(u**2 + v**2, next_u**2 + next_v**2) < problem.speed**2
        if obstacles.frames and can_wait[n]:
            can_wait[n] = find_collision_free_fraction(obstacles, z, z, t, grid.time_step) == 1
        end = advect_ray_point(field, z, t, half_step, grid.cell_size)
        if find_collision_free_fraction(obstacles, z, end, t, half_step) == 1:
            grid_positions[n] = (end - origin) * (1 / grid.cell_size)
    lattice_positions = np.empty(len(roadmap.band_nodes), np.complex64)
    for n, node in enumerate(roadmap.band_nodes):
        z = origin + grid.cell_size * complex(node % grid.column_count, node // grid.column_count)
        start = advect_ray_point(field, z, t + half_step, -half_step, grid.cell_size)
        lattice_positions[n] = (start - origin) * (1 / (LATTICE_SPACING * grid.cell_size))
    return Coupling(currents, changes, can_wait, grid_positions, lattice_positions)


@kernel
def relax_slice(
    problem: KernelProblem,
    grid: MapGrid,
    roadmap: Roadmap,
    coupling: Coupling,
    j: int,
    grid_values: np.ndarray,
    vertex_times: np.ndarray,
    active_slices: np.ndarray,
) -> int:
    """Lower `vertex_times[j]` where the grid or an edge is faster, and count the changes.

    `grid_values` (rows, columns) is slice j. `active_slices` (vertices,) counts the slices in which
    each vertex has yet to be expanded.
    """
    positions, times = roadmap.positions, vertex_times[j]
    t, step = j * grid.time_step, grid.time_step
    heap, change_count = [(np.float32(0), 0)][:0], 0  # the discarded item gives Numba the type
    tolerance, is_steady = MIN_IMPROVEMENT * step, grid.is_periodic and grid.slice_count == 1

    # Initial times: from the grid, from waiting for the next slice, or 0 in the target set.
    for n, z in enumerate(positions):
        time = value_to_time(
            interpolate_bilinear(grid_values, complex(coupling.grid_positions[n])), step
        )
        if coupling.can_wait[n] and (grid.is_periodic or j + 1 < grid.slice_count):
            time = min(time, step + vertex_times[(j + 1) % grid.slice_count, n])
        if compute_goal_distance(problem.goal, problem.target, z) <= problem.goal.radius:
            time = 0.0
        if time < min(times[n] - tolerance, UNREACHABLE_FRACTION * grid.max_time):
            times[n], active_slices[n] = time, ACTIVE_SLICE_COUNT + 1
            change_count += 1
        if active_slices[n]:
            heap.append((times[n], n))
    heapq.heapify(heap)

    # Dijkstra's algorithm, along the edges from `start` to `end` in reverse.
    while heap:
        end_time, end = heapq.heappop(heap)
        if end_time > times[end]:
            continue
        min_time = min(end_time, interpolate_time(grid, vertex_times, end, t + step) + step)
        scale = problem.field.scale(positions[end].imag)
        in_target = end_time == 0
        for start in roadmap.neighbours[roadmap.edge_offsets[end] : roadmap.edge_offsets[end + 1]]:
            if times[start] - tolerance <= min_time:
                continue
            if not in_target:
                # An optimistic duration, from the currents at both ends, rejects most edges.
                track = positions[end] - positions[start]
                length = math.sqrt(track.real**2 + track.imag**2)
                mean_current = (coupling.currents[start] + coupling.currents[end]) * 0.5
                deviation = coupling.currents[start] - mean_current
                speed = OPTIMISTIC_SPEED_FACTOR * problem.speed + coupling.current_changes[end]
                speed += math.sqrt(deviation.real**2 + deviation.imag**2)
                ground_speed = scale * compute_ground_speed(
                    mean_current, track * (1 / length), speed
                )
                if ground_speed <= 0:
                    continue
                duration = length / ground_speed
                if (
                    duration + interpolate_time(grid, vertex_times, end, t + duration)
                    >= times[start]
                ):
                    continue
            clearance = min(roadmap.clearances[start], roadmap.clearances[end])
            time, _ = compute_time_via_vertex(
                problem, grid, vertex_times, end, positions[start], positions[end], t, clearance
            )
            if time < min(times[start] - tolerance, UNREACHABLE_FRACTION * grid.max_time):
                times[start], active_slices[start] = time, ACTIVE_SLICE_COUNT + 1
                change_count += 1
                heapq.heappush(heap, (times[start], np.int64(start)))  # type: ignore[misc]

    for n in range(len(positions)):
        active_slices[n] = 0 if is_steady else max(active_slices[n] - 1, 0)
    return change_count


@kernel
def transfer_to_grid(
    grid: MapGrid, roadmap: Roadmap, coupling: Coupling, times: np.ndarray, grid_values: np.ndarray
) -> None:
    """Raise the flat `grid_values` in the band to the bilinear interpolant of a slice's `times`."""
    lattice, times = roadmap.lattice, np.append(times, grid.max_time)  # for the index -1
    for n, node in enumerate(roadmap.band_nodes):
        x, y = coupling.lattice_positions[n].real, coupling.lattice_positions[n].imag
        if not (0 <= x < lattice.shape[1] - 1 and 0 <= y < lattice.shape[0] - 1):
            continue
        row, column = int(y), int(x)
        a, b = times[lattice[row, column]], times[lattice[row, column + 1]]
        c, d = times[lattice[row + 1, column]], times[lattice[row + 1, column + 1]]
        max_time = max(a, b, c, d)
        if max_time < UNREACHABLE_FRACTION * grid.max_time:
            lower, upper = a + (x - column) * (b - a), c + (x - column) * (d - c)
            # A cell with a discontinuity takes the slow side, or the fast side would spread.
            jump = max(max_time - min(a, b, c, d) - grid.time_step, 0.0)
            time = min(lower + (y - row) * (upper - lower) + jump, max_time)
            grid_values[node] = max(grid_values[node], time_to_value(time, grid.time_step))
