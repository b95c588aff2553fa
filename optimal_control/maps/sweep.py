"""Semi-Lagrangian value iteration, backward in time, on the nodes of a map.

A time step Δt is a Strang splitting (advect, swim, advect), and the two half steps of advection
that meet at a slice are merged. Slice j therefore stores the value, at the time tⱼ, of a swimmer
that the flow would carry to the node in half a step. With Φ the flow map over the following full
step and V the swimmer's speed, the Bellman equation is

    Tⱼ(z) = Δt + min over |d| ≤ V Δt of Tⱼ₊₁(Φ(z + d))

unless the target set can be reached within the step. The control displacements d are the same
along a row of nodes, so the minimum reduces to vectorised sums of shifted rows. Near obstacles,
`roadmap_sweep` improves each slice.
"""

import functools
import itertools
import math

import numpy as np

from optimal_control.maps.grid import MapGrid
from optimal_control.maps.ray_fan import KernelProblem
from optimal_control.maps.roadmap import Roadmap
from optimal_control.maps.roadmap_sweep import (
    Coupling,
    compute_coupling,
    relax_slice,
    transfer_to_grid,
)
from optimal_control.maps.transitions import (
    FreeSpace,
    Transitions,
    compute_free_space,
    compute_transitions,
)
from optimal_control.maps.value_function import (
    add_step_cost,
    compute_hermite_weights,
    compute_slopes,
    fast_max,
    interpolate_cubic,
    time_to_value,
)
from solver.common.jit import inner_kernel, kernel
from solver.common.progress import create_progress_bar

# In cells. Nodes closer than a cell's diagonal to an obstacle, excluding its margin, are blocked,
# so that no interpolation reads a value from the far side of a thin wall.
MIN_NODE_CLEARANCE = 1.42
CONVERGENCE_TOLERANCE = 1e-4  # on the relative change of a transformed value between two periods


def sweep_backward(
    problem: KernelProblem, grid: MapGrid, roadmap: Roadmap, margin: float, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the Bellman equation: in one pass for a record, and otherwise until convergence.

    Parameters
    ----------
    problem, grid, roadmap
        The planar problem and its discretisation.
    margin
        The distance by which the obstacles of `problem` have already been dilated.
    progress
        Whether to show a progress bar.

    Returns
    -------
    grid_values : numpy.ndarray
        The transformed values, (slices, rows, columns).
    vertex_times : numpy.ndarray
        The times to go at the roadmap's vertices, (slices, vertices).
    """
    control_radii = problem.speed * grid.time_step / grid.cell_size * _get_row_scales(problem, grid)
    min_clearance = max(MIN_NODE_CLEARANCE - margin / grid.cell_size, 0.01)

    @functools.lru_cache(1)
    def get_free_space(t: float) -> FreeSpace:
        return compute_free_space(problem, grid, control_radii, min_clearance, t)

    @functools.lru_cache(None if grid.is_periodic else 0)
    def prepare_slice(j: int) -> tuple[Transitions, FreeSpace, Coupling]:
        t = j * grid.time_step
        free_space = get_free_space(t + grid.time_step / 2 if problem.obstacles.frames else 0.0)
        transitions = compute_transitions(problem, grid, free_space.clearances, t)
        return transitions, free_space, compute_coupling(problem, grid, roadmap, t)

    min_value = np.float32(time_to_value(grid.max_time, grid.time_step))
    values = np.full((grid.slice_count, grid.row_count * grid.column_count), min_value)
    workspace, next_values = np.zeros((4, values.shape[1]), np.float32), values[0].copy()
    vertex_times = np.full((grid.slice_count, len(roadmap.positions)), grid.max_time, np.float32)
    active_slices = np.zeros(len(roadmap.positions), np.int8)

    max_steps = grid.slice_count + grid.is_periodic * math.ceil(grid.max_time / grid.time_step)
    slice_order = itertools.islice(itertools.cycle(reversed(range(grid.slice_count))), max_steps)
    progress_bar = create_progress_bar(
        slice_order, "map", max_steps, leave=False, disable=not progress, delay=2
    )
    for step, j in enumerate(progress_bar):
        transitions, free_space, coupling = prepare_slice(j)
        new_values = _apply_bellman_update(
            next_values, grid.column_count, transitions, free_space, control_radii, min_value,
            workspace,
        )  # fmt: skip
        grid_values = new_values.reshape(grid.row_count, grid.column_count)
        change_count = relax_slice(
            problem, grid, roadmap, coupling, j, grid_values, vertex_times, active_slices
        )
        transfer_to_grid(grid, roadmap, coupling, vertex_times[j], new_values)
        change_count += _store_slice(new_values, free_space.clearances, min_value, values[j])
        next_values = values[j]
        if step >= grid.slice_count and not change_count and not active_slices.any():
            break
    return values.reshape(grid.slice_count, grid.row_count, grid.column_count), vertex_times


def _get_row_scales(problem: KernelProblem, grid: MapGrid) -> np.ndarray:
    """Return the projection's scale factor in each row.

    Rows in the border take the factor at the region's boundary, so no control leaves the grid.
    """
    y = grid.y + grid.cell_size * np.arange(grid.row_count)
    y = np.clip(y, problem.goal.bottom, problem.goal.top)
    return np.array([problem.field.scale(row_y) for row_y in y])


@kernel
def _apply_bellman_update(
    next_values: np.ndarray,
    column_count: int,
    transitions: Transitions,
    free_space: FreeSpace,
    control_radii: np.ndarray,
    min_value: np.float32,
    workspace: np.ndarray,
) -> np.ndarray:
    """Return slice j, computed from slice j + 1, as a row of `workspace` (4, nodes)."""
    x_slopes, y_slopes, advected, best = workspace[0], workspace[1], workspace[2], workspace[3]

    # Advection: the value of a swimmer that only drifts from each node.
    compute_slopes(next_values, 1, x_slopes)
    compute_slopes(next_values, column_count, y_slopes)
    for node in range(len(next_values)):
        drift = transitions.drifts[node]
        is_feasible = not math.isnan(drift.real)
        advected[node] = (
            _sample_displaced(next_values, x_slopes, y_slopes, column_count, node, drift)
            if is_feasible
            else min_value
        )
    for node in range(len(advected)):
        advected[node] = best[node] = fast_max(add_step_cost(advected[node]), min_value)

    # Control: the maximum over the displacements, recomputed where obstacles shorten them.
    compute_slopes(advected, 1, x_slopes)
    compute_slopes(advected, column_count, y_slopes)
    for row in range(len(control_radii)):
        _maximize_over_controls(
            advected, x_slopes, y_slopes, column_count, row, control_radii[row], best
        )
    for n, node in enumerate(free_space.constrained_nodes):
        best[node] = advected[node]
        for displacement in free_space.control_displacements[n]:
            best[node] = fast_max(
                best[node],
                _sample_displaced(advected, x_slopes, y_slopes, column_count, node, displacement),
            )

    # Boundary conditions: the target set and the obstacles.
    for n, node in enumerate(transitions.terminal_nodes):
        best[node] = fast_max(best[node], transitions.terminal_values[n])
    for node in range(len(best)):
        best[node] = best[node] if free_space.clearances[node] > 0 else min_value
    return best


@kernel
def _store_slice(
    values: np.ndarray, clearances: np.ndarray, min_value: np.float32, result: np.ndarray
) -> int:
    """Copy the free nodes' `values` to `result`, and return the number that changed."""
    change_count = 0
    for node in range(len(values)):
        value = values[node] if clearances[node] > 0 else min_value
        change_count += abs(value - result[node]) > np.float32(CONVERGENCE_TOLERANCE) * value
        result[node] = value
    return change_count


@inner_kernel
def _sample_displaced(
    values: np.ndarray,
    x_slopes: np.ndarray,
    y_slopes: np.ndarray,
    column_count: int,
    node: int,
    offset: complex,
) -> np.float32:
    """Interpolate `values` at `offset`, in cells, from `node`."""
    x, y = np.floor(offset.real), np.floor(offset.imag)
    corner = node + int(x) + int(y) * column_count
    return interpolate_cubic(
        values, x_slopes, y_slopes, column_count, corner, offset.real - x, offset.imag - y
    )


@kernel
def _maximize_over_controls(
    values: np.ndarray,
    x_slopes: np.ndarray,
    y_slopes: np.ndarray,
    column_count: int,
    row: int,
    radius: float,
    best: np.ndarray,
) -> None:
    """Raise one `row` of `best` to the maximum of `values` on a circle around each node.

    The circle is sampled where it crosses the grid lines, so each interpolation is 1D.
    """
    border = int(radius) + 1
    if not border <= row < len(values) // column_count - border:
        return
    first, count = row * column_count + border, column_count - 2 * border
    for line in range(1 - border, border):
        offset = math.sqrt(radius**2 - line**2)
        if 2 * offset < abs(line):  # the perpendicular lines sample this arc more densely
            continue
        _maximize_shifted(
            best[first:], count, values, x_slopes, first + line * column_count, 1, offset
        )
        _maximize_shifted(best[first:], count, values, y_slopes, first + line, column_count, offset)


@inner_kernel
def _maximize_shifted(
    best: np.ndarray,
    count: int,
    values: np.ndarray,
    slopes: np.ndarray,
    first: int,
    stride: int,
    offset: float,
) -> None:
    """Raise `best[n]` to `values` at ±`offset` cells from node `first + n`, along `stride`."""
    shift = int(offset)
    w0, w1, w2, w3 = compute_hermite_weights(np.float32(offset - shift))
    a, b = np.uint64(first + shift * stride), np.uint64(first + (shift + 1) * stride)
    c, d = np.uint64(first - shift * stride), np.uint64(first - (shift + 1) * stride)
    for n in range(np.uint64(count)):
        ahead = w0 * values[a + n] + w1 * values[b + n] + w2 * slopes[a + n] + w3 * slopes[b + n]
        behind = w0 * values[c + n] + w1 * values[d + n] - w2 * slopes[c + n] - w3 * slopes[d + n]
        best[n] = fast_max(best[n], fast_max(ahead, behind))
