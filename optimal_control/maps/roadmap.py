"""The roadmap: a graph in the band near obstacles, where the grid's long steps would collide.

Its vertices are a square lattice, a row along each obstacle's boundary, and the medial axis of each
narrow channel. The last two have the resolution of the obstacles, whatever the map's cell size.
Edges are straight, collision-free tracks between nearby vertices.
"""

import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.integrator import find_collision_free_fraction
from optimal_control.maps.grid import MapGrid
from optimal_control.obstacles import get_obstacle_cell_size
from optimal_control.problem import Problem
from solver.common.jit import kernel
from wakes.fields import ScalarSplines
from wakes.flow import Flow
from wakes.sampler import VelocityField, derivative, sample_clearance, sample_derivatives
from wakes.transforms.swept_obstacles import intersect_moving_obstacles, sweep_moving_obstacles

LATTICE_SPACING = 2.5  # in cells of the map
# On the lattice these neighbours lie in 40 directions, which costs at most 0.8 % in still water.
NEIGHBOUR_COUNT, EDGE_RADIUS = 56, 4.2  # the radius is in lattice spacings
# The clearance of boundary vertices, in obstacle cells: enough for edges to clear convex obstacles.
BOUNDARY_OFFSET = 0.2
CHUNK_SIZE = 20_000  # vertices per nearest-neighbour query, which bounds the memory
TIME_SAMPLE_COUNT = 12  # slices at which the current is sampled to find the band's width


class Roadmap(NamedTuple):
    """An undirected graph in projected coordinates, with its edges in CSR format."""

    positions: np.ndarray  # (vertices,) complex
    clearances: np.ndarray  # (vertices,) from the area that obstacles ever cover
    edge_offsets: np.ndarray  # vertex n has neighbours[edge_offsets[n] : edge_offsets[n + 1]]
    neighbours: np.ndarray
    lattice: np.ndarray  # (rows, columns) of vertex indices; -1 where interpolation is invalid
    band_nodes: np.ndarray  # the flat indices of the grid's nodes that take values from the graph


def build_roadmap(problem: Problem, grid: MapGrid) -> Roadmap:
    """Return the graph for a planar `problem`. It is empty if no step of the grid can collide."""
    spacing, (left, right, bottom, top) = LATTICE_SPACING * grid.cell_size, problem.limits
    row_count, column_count = (
        math.ceil(count / LATTICE_SPACING) + 1 for count in (grid.row_count, grid.column_count)
    )
    lattice = complex(grid.x, grid.y) + spacing * (np.arange(column_count) + 1j * np.c_[:row_count])
    always_solid = intersect_moving_obstacles(problem.flow)
    ever_solid = sweep_moving_obstacles(problem.flow)

    # Points just outside the region are moved onto its boundary, so that routes can follow it.
    inset = grid.cell_size / 4
    clamped = lattice.real.clip(left + inset, right - inset)
    clamped = clamped + 1j * lattice.imag.clip(bottom + inset, top - inset)
    is_inside, is_candidate = clamped == lattice, abs(clamped - lattice) < spacing
    lattice_clearance = _sample_clearance(ever_solid, clamped)
    in_band = _find_band(problem, grid, clamped, is_candidate, lattice_clearance < spacing)
    is_vertex = in_band & is_candidate & (_sample_clearance(always_solid, clamped) > inset)
    indices = np.cumsum(is_vertex, dtype=np.int32).reshape(row_count, column_count) - 1
    indices[~(is_vertex & is_inside & (lattice_clearance > spacing))] = -1

    parts = [clamped[is_vertex]]
    if len(always_solid.obstacles.layers):
        flows = (always_solid, ever_solid) if problem.flow.obstacles_move else (always_solid,)
        parts += [_find_boundary_vertices(flow, lattice[is_candidate], spacing) for flow in flows]
    if not problem.goal_geometry.axis:
        parts.append(np.array([complex(*problem.target)]))
    positions = np.concatenate(parts)
    x, y = positions.real, positions.imag
    positions = positions[(left <= x) & (x <= right) & (bottom <= y) & (y <= top)]

    lattice_rows, lattice_columns = (
        (np.arange(count) / LATTICE_SPACING).astype(int)
        for count in (grid.row_count, grid.column_count)
    )
    return Roadmap(
        positions,
        _sample_clearance(ever_solid, positions),
        *_connect_vertices(always_solid.obstacles, positions, EDGE_RADIUS * spacing),
        indices,
        np.flatnonzero(in_band[np.ix_(lattice_rows, lattice_columns)]),
    )


def _sample_field(
    field: VelocityField | ScalarSplines, count: int, z: np.ndarray, t: float
) -> np.ndarray:
    """Return the field's `count` components at `z`, which may lie outside the domain."""
    values = np.empty((count, z.size))
    points = np.array([z.real.ravel(), z.imag.ravel(), np.full(z.size, t)])
    sample_derivatives(field, points, 0, 0, 0, values)
    return values.reshape(count, *z.shape)


def _sample_clearance(flow: Flow, z: np.ndarray) -> np.ndarray:
    if not len(flow.obstacles.layers):
        return np.full(z.shape, math.inf)
    return _sample_field(flow.obstacles, 1, z, 0.0)[0]


def _find_band(
    problem: Problem, grid: MapGrid, z: np.ndarray, in_region: np.ndarray, near_solid: np.ndarray
) -> np.ndarray:
    """Return a mask of the lattice points `z` from which a step of the grid might collide.

    The region's boundary counts as an obstacle where the current crosses it.
    """
    from scipy.ndimage import binary_erosion, distance_transform_edt  # slow to import

    flow, spacing = problem.flow, LATTICE_SPACING * grid.cell_size
    max_current = np.zeros((2, *z.shape))
    for j in np.unique(np.linspace(0, grid.slice_count - 1, TIME_SAMPLE_COUNT).round()):
        current = abs(_sample_field(flow.field, 2, z, j * grid.time_step))
        max_current = np.maximum(max_current, current)
    is_obstacle = near_solid & in_region
    for current, axis in zip(max_current, (np.ones((1, 3)), np.ones((3, 1))), strict=True):
        on_boundary = in_region & ~binary_erosion(in_region, axis)
        is_obstacle |= on_boundary & (current * grid.time_step > spacing)
    if not is_obstacle.any():
        return is_obstacle
    # A node's value depends on one step of control and 1.5 steps of advection.
    scale = np.array([flow.field.scale(y) for y in z[:, 0].imag])[:, None]
    reach = scale * grid.time_step * (problem.speed + 1.5 * np.hypot(*max_current)) + 2 * spacing
    return spacing * distance_transform_edt(~is_obstacle) < reach


def _find_boundary_vertices(flow: Flow, z: np.ndarray, spacing: float) -> np.ndarray:
    """Return vertices on the obstacles' boundaries and medial axes, by refining the lattice `z`."""
    resolution, size = min(get_obstacle_cell_size(flow), spacing), spacing
    while size > resolution / 2:
        # The interpolated clearance may be 1.4 times the distance, next to a diagonal boundary.
        z = z[abs(_sample_clearance(flow, z)) < 1.2 * size]
        z, size = (z[:, None] + size / 4 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])), size / 2
        z = z.ravel()
    z = z[abs(_sample_clearance(flow, z)) < size]
    boundary, medial_axis = _march_along_normals(
        flow.obstacles, z, size / 8, BOUNDARY_OFFSET * resolution, spacing
    )
    boundary, medial_axis = boundary[np.isfinite(boundary)], medial_axis[np.isfinite(medial_axis)]
    # The wider the channel, the fewer vertices its axis needs.
    levels = np.log2(np.maximum(_sample_clearance(flow, medial_axis) / size, 1)).astype(int)
    parts = [
        _decimate_points(medial_axis[levels == level], size * 2**level)
        for level in np.unique(levels)
    ]
    return np.concatenate([_decimate_points(boundary, spacing / 2), *parts])


def _decimate_points(z: np.ndarray, bin_size: float) -> np.ndarray:
    """Return one of the points in each square bin."""
    return z[np.unique(np.round(z / bin_size), return_index=True)[1]]


@kernel
def _march_along_normals(
    obstacles: ScalarSplines,
    starts: np.ndarray,
    min_step: float,
    offset: float,
    max_distance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """March from each start along the boundary's normal, until the clearance stops growing.

    Returns the points whose clearance is `offset`, and the medial-axis points at which it peaks
    within `max_distance`. Each is NaN where there is none.
    """
    boundary = np.full(len(starts), np.nan, np.complex128)
    medial_axis = boundary.copy()
    for n, z in enumerate(starts):
        normal = complex(
            derivative(obstacles, z.real, z.imag, 0.0, 1, 0, 0)[0],
            derivative(obstacles, z.real, z.imag, 0.0, 0, 1, 0)[0],
        )
        normal /= abs(normal) + 1e-300
        clearance, distance = sample_clearance(obstacles, z.real, z.imag, 0.0), 0.0
        while distance < max_distance:
            step = max(min_step, abs(clearance) / 4)
            next_z = z + step * normal
            next_clearance = sample_clearance(obstacles, next_z.real, next_z.imag, 0.0)
            if next_clearance <= clearance:
                if clearance > 0:
                    medial_axis[n] = z
                break
            if clearance < offset <= next_clearance:
                boundary[n] = (
                    z + (offset - clearance) / (next_clearance - clearance) * step * normal
                )
            z, clearance, distance = next_z, next_clearance, distance + step
    return boundary, medial_axis


def _connect_vertices(
    obstacles: ScalarSplines, positions: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `edge_offsets` and `neighbours`: the nearest visible vertices of each vertex."""
    from scipy import sparse, spatial  # slow to import

    points, count = np.column_stack([positions.real, positions.imag]), len(positions)
    tree, degrees, neighbours = spatial.KDTree(points), [np.zeros(1, int)], [np.zeros(0, np.int32)]
    for first in range(0, count, CHUNK_SIZE):
        chunk = slice(first, first + CHUNK_SIZE)
        nearest = tree.query(points[chunk], NEIGHBOUR_COUNT + 1, distance_upper_bound=radius)[1]
        is_edge = _find_visible_neighbours(obstacles, positions[chunk], positions, nearest)
        degrees.append(is_edge.sum(axis=1))
        neighbours.append(nearest[is_edge].astype(np.int32))
    offsets = np.cumsum(np.concatenate(degrees))
    edges = np.ones(offsets[-1], bool), np.concatenate(neighbours), offsets
    graph = sparse.csr_array(edges, shape=(count, count))
    graph = graph + graph.T
    return graph.indptr.astype(np.int64), graph.indices.astype(np.int32)


@kernel
def _find_visible_neighbours(
    obstacles: ScalarSplines, starts: np.ndarray, positions: np.ndarray, nearest: np.ndarray
) -> np.ndarray:
    """Return whether the track from each of `starts` to each of its `nearest` is free."""
    is_visible = np.zeros(nearest.shape, np.bool_)
    for n, z in enumerate(starts):
        clearance = sample_clearance(obstacles, z.real, z.imag, 0.0)
        for k, neighbour in enumerate(nearest[n]):
            length = abs(positions[neighbour] - z) if neighbour < len(positions) else 0.0
            if length > 0:
                is_visible[n, k] = (
                    length < 0.7 * clearance
                    or find_collision_free_fraction(obstacles, z, positions[neighbour], 0.0, 0.0)
                    == 1
                )
    return is_visible
