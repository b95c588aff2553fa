"""The inputs of one Bellman update: feasible controls, advection and terminal values.

They depend on the time slice but not on the value function, so a periodic flow computes them once
per slice. Nodes are numbered row by row, and displacements are in cells.
"""

import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.integrator import find_collision_free_fraction
from optimal_control.maps.grid import MapGrid
from optimal_control.maps.ray_fan import (
    RAY_COUNT,
    RAY_DIRECTIONS,
    KernelProblem,
    advect_ray_point,
    allocate_fan,
    trace_fan,
)
from optimal_control.maps.value_function import time_to_value
from optimal_control.simulation import find_closest_approach
from solver.common.jit import inner_kernel, kernel
from wakes.sampler import sample_clearance

# Advection is integrated from every third node along each axis, and interpolated in between.
ADVECTION_STRIDE = 3


class FreeSpace(NamedTuple):
    """How the obstacles restrict the controls at each node."""

    clearances: np.ndarray  # (nodes,) in cells; 0 for a node that is blocked or outside the region
    constrained_nodes: np.ndarray  # (n,) the nodes within one control displacement of an obstacle
    control_displacements: np.ndarray  # (n, RAY_COUNT) from those, shortened to be collision-free


class Transitions(NamedTuple):
    """The effect of the flow and the target set on the nodes in one time step."""

    drifts: np.ndarray  # (nodes,) NaN if the node is blocked, collides or leaves the grid
    terminal_nodes: np.ndarray  # (n,) the nodes that may reach the target set within the step
    terminal_values: np.ndarray  # (n,) their transformed values; 0 if they do not reach it


@kernel
def compute_free_space(
    problem: KernelProblem, grid: MapGrid, control_radii: np.ndarray, min_clearance: float, t: float
) -> FreeSpace:
    """Classify the nodes at the time `t`. Those within `min_clearance` cells are blocked.

    `control_radii` (rows,) is the distance that the swimmer covers in one time step, in cells.
    """
    left, right, bottom, top = problem.goal[:4]
    clearances, constrained_nodes = np.zeros(grid.row_count * grid.column_count, np.float32), []
    border = int(control_radii.max()) + 3
    for row in range(border, grid.row_count - border):
        for column in range(border, grid.column_count - border):
            node, z = row * grid.column_count + column, _get_node_position(grid, row, column)
            clearance = sample_clearance(problem.obstacles, z.real, z.imag, t) / grid.cell_size
            if not len(problem.obstacles.layers):
                clearance = math.inf
            if left <= z.real <= right and bottom <= z.imag <= top and clearance > min_clearance:
                clearances[node] = clearance
                if clearance < control_radii[row]:
                    constrained_nodes.append(node)
    displacements = np.empty((len(constrained_nodes), RAY_COUNT), np.complex64)
    for n, node in enumerate(constrained_nodes):
        row, column = divmod(node, grid.column_count)
        z = _get_node_position(grid, row, column)
        for ray, direction in enumerate(RAY_DIRECTIONS):
            fraction = find_collision_free_fraction(
                problem.obstacles, z, z + direction * control_radii[row] * grid.cell_size, t, 0.0
            )
            # A blocked displacement ends two cells before the obstacle.
            displacements[n, ray] = direction * (
                control_radii[row] if fraction == 1 else max(fraction * control_radii[row] - 2, 0)
            )
    return FreeSpace(clearances, np.array(constrained_nodes), displacements)


def compute_transitions(
    problem: KernelProblem, grid: MapGrid, clearances: np.ndarray, t: float
) -> Transitions:
    """Return the transitions of the slice at the time `t`. `clearances` is a `FreeSpace`'s."""
    drifts, is_near_target = _compute_drifts(problem, grid, clearances, t)
    nodes = np.flatnonzero(is_near_target)
    return Transitions(drifts, nodes, _compute_terminal_values(problem, grid, nodes, t))


@kernel
def _compute_drifts(
    problem: KernelProblem, grid: MapGrid, clearances: np.ndarray, t: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's advection from t + Δt/2 to t + 3Δt/2, and if it is near the target set."""
    field, obstacles, goal, target, speed = problem
    cell_size, dt = grid.cell_size, grid.time_step
    coarse_drifts = np.empty(
        (grid.row_count // ADVECTION_STRIDE + 4, grid.column_count // ADVECTION_STRIDE + 4),
        np.complex128,
    )
    for row in range(coarse_drifts.shape[0]):
        for column in range(coarse_drifts.shape[1]):
            z = _get_node_position(
                grid, ADVECTION_STRIDE * (row - 1), ADVECTION_STRIDE * (column - 1)
            )
            coarse_drifts[row, column] = (
                advect_ray_point(field, z, t + dt / 2, dt, cell_size) - z
            ) * (1 / cell_size)

    drifts = np.full(len(clearances), np.nan, np.complex64)
    is_near_target = np.zeros(len(clearances), np.bool_)
    row_drifts = np.empty(coarse_drifts.shape[1], np.complex128)
    for row in range(grid.row_count):
        for column in range(len(row_drifts)):
            row_drifts[column] = _interpolate_lagrange(coarse_drifts[:, column], row)
        radius = speed * dt * field.scale(grid.y + row * cell_size)
        reach = goal.radius + 1.2 * radius
        # On the globe the projection displaces the centre of the control circle toward the pole.
        poleward_shift = (
            0.5j * (speed * dt * field.scale(grid.y + row * cell_size + radius) - radius)
        ) / cell_size
        for column in range(grid.column_count):
            node, z = row * grid.column_count + column, _get_node_position(grid, row, column)
            if clearances[node] == 0:
                continue
            drift = _interpolate_lagrange(row_drifts, column) + poleward_shift
            x, y = column + drift.real, row + drift.imag
            if 1 <= x < grid.column_count - 2 and 1 <= y < grid.row_count - 2:
                is_within_clearance = (
                    drift.real**2 + drift.imag**2 < clearances[node] ** 2 and not obstacles.frames
                )
                if is_within_clearance or (
                    find_collision_free_fraction(
                        obstacles, z, z + drift * cell_size, t + dt / 2, dt
                    )
                    == 1
                ):
                    drifts[node] = drift
            half_drift = drift * (cell_size / 2)
            is_near_target[node] = (
                find_closest_approach(goal, target, z - half_drift, z + half_drift)[0] < reach
            )
    return drifts, is_near_target


@kernel
def _compute_terminal_values(
    problem: KernelProblem, grid: MapGrid, nodes: np.ndarray, t: float
) -> np.ndarray:
    """Return the transformed time in which a ray fan from each node reaches the target set."""
    values, fan = np.empty(len(nodes), np.float32), allocate_fan()
    for n, node in enumerate(nodes):
        z = _get_node_position(grid, node // grid.column_count, node % grid.column_count)
        start = advect_ray_point(
            problem.field, z, t + grid.time_step / 2, -grid.time_step / 2, grid.cell_size
        )
        time = trace_fan(problem, grid, start, t, grid.time_step, fan)[0]
        free_fraction = find_collision_free_fraction(
            problem.obstacles, z, start, t + grid.time_step / 2, -grid.time_step / 2
        )
        values[n] = time_to_value(time, grid.time_step) * (free_fraction == 1)
    return values


@inner_kernel
def _interpolate_lagrange(samples: np.ndarray, index: int) -> complex:
    """Return the Lagrange cubic at node `index`. Sample k is at node (k - 1) × ADVECTION_STRIDE."""
    n, s = index // ADVECTION_STRIDE, index % ADVECTION_STRIDE / ADVECTION_STRIDE
    outer = samples[n + 3] * (s + 1) - samples[n] * (s - 2)
    inner = samples[n + 1] * (s - 1) - samples[n + 2] * s
    return outer * (s * (s - 1) / 6) + inner * ((s + 1) * (s - 2) / 2)


@inner_kernel
def _get_node_position(grid: MapGrid, row: int, column: int) -> complex:
    return complex(grid.x + column * grid.cell_size, grid.y + row * grid.cell_size)
