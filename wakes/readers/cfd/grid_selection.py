"""Choose nested uniform grids that resolve the cells of a mesh, within a budget of nodes."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from wakes.readers.cfd.plane_mesh import PlaneMesh
from wakes.splines import Grid

MAX_AXIS_NODES = 2000  # of a finer grid; the cost of fitting its splines grows as the square
_MAX_LEVELS = 7  # of refinement, each by a factor of 2
_MAX_GRIDS_PER_LEVEL = 6  # with more clusters of fine cells, they are treated as one cluster
_MARGIN_NODES = 4  # coarser nodes around a finer grid, over which its correction tapers to zero
# A cell is refined if it is smaller than this multiple of the spacing. The thresholds are tried in
# turn until the grids fit the budget, so the smallest cells have priority.
_SIZE_THRESHOLDS = 1.4, 0.9, 0.45, 0.22, 0.11, 0.05


def choose_grids(meshes: list[PlaneMesh], on_cells: bool, node_budget: int) -> list[Grid]:
    """Return one grid over the whole domain, followed by finer grids where the cells are small.

    Parameters
    ----------
    meshes
        The distinct meshes of a sample of frames. The first defines the domain.
    on_cells
        Whether the values are on the cells rather than the points.
    node_budget
        The maximum node count of all grids together. A mesh that is already a uniform grid is
        used as it is, with up to 8 times as many.
    """
    mesh = meshes[0]
    if len(meshes) == 1 and (grid := _detect_uniform_grid(mesh, on_cells, 8 * node_budget)):
        return [grid]
    areas = np.concatenate([each.areas for each in meshes])
    centroids = np.vstack([each.centroids for each in meshes])
    is_triangle = np.concatenate([each.corner_counts for each in meshes]) == 3
    cell_sizes = np.sqrt(areas * np.where(is_triangle, 2, 1))
    # The base grid resolves three quarters of the area, with at most a third of the budget.
    typical_size = np.quantile(cell_sizes, 0.25, weights=areas, method="inverted_cdf")
    min_spacing = np.sqrt((mesh.upper - mesh.lower).prod() / (node_budget / 3))
    spacing = max(typical_size / 1.5, min_spacing)
    grids = [make_grid(mesh.lower, mesh.upper, spacing)]
    for _ in range(_MAX_LEVELS):
        level_budget = (node_budget - count_nodes(grids)) / 2
        finer_grids = _refine_small_cells(mesh, centroids, cell_sizes, spacing, level_budget)
        if not finer_grids:
            break
        grids, spacing = grids + finer_grids, spacing / 2
    return grids


def count_nodes(grids: Sequence[Grid]) -> int:
    """Return the node count of all `grids` together."""
    return sum(len(x) * len(y) for x, y in grids)


def make_grid(lower: np.ndarray, upper: np.ndarray, spacing: float | np.ndarray) -> Grid:
    """Return a grid between two corners, with at most `spacing` and at least 8 nodes a side."""
    node_counts = np.ceil((upper - lower) / spacing).astype(int).clip(7) + 1
    return Grid(*map(np.linspace, lower, upper, node_counts, strict=True))


def find_cluster_boxes(
    points: np.ndarray, spacing: float | np.ndarray, mesh: PlaneMesh
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the lower and upper corner of a rectangle around each cluster of `points` (n, 2).

    The clusters are the connected components of the occupied tiles of a coarse lattice. Each
    rectangle has a margin of a few times `spacing`, and is clipped to the mesh.
    """
    if not len(points):
        return []
    tile_size = spacing * max(4 * _MARGIN_NODES, np.ptp(points / spacing, axis=0).max() / 200)
    i, j = ((points - points.min(axis=0)) / tile_size).astype(int).T
    is_occupied = np.zeros((i.max() + 1, j.max() + 1), bool)
    is_occupied[i, j] = True
    labels, cluster_count = ndimage.label(is_occupied, np.ones((3, 3)))
    clusters = [points]
    if cluster_count <= _MAX_GRIDS_PER_LEVEL:
        clusters = [points[labels[i, j] == label + 1] for label in range(cluster_count)]
    margin = _MARGIN_NODES * spacing
    return [
        (
            np.maximum(cluster.min(axis=0) - margin, mesh.lower),
            np.minimum(cluster.max(axis=0) + margin, mesh.upper),
        )
        for cluster in clusters
    ]


def _refine_small_cells(
    mesh: PlaneMesh,
    centroids: np.ndarray,
    cell_sizes: np.ndarray,
    spacing: float,
    node_budget: float,
) -> list[Grid]:
    """Return grids of half the spacing over the small cells; none if they exceed the budget."""
    for threshold in _SIZE_THRESHOLDS:
        is_small = (cell_sizes < threshold * spacing) & (cell_sizes > 0)
        boxes = find_cluster_boxes(centroids[is_small], spacing, mesh)
        grids = [make_grid(lower, upper, spacing / 2) for lower, upper in boxes]
        has_short_axes = all(len(axis) <= MAX_AXIS_NODES for grid in grids for axis in grid)
        if has_short_axes and count_nodes(grids) <= node_budget:
            return grids
    return []


def _detect_uniform_grid(mesh: PlaneMesh, on_cells: bool, max_nodes: int) -> Grid | None:
    """Return the uniform grid on which the values lie, if there is one."""
    axes = []
    positions = mesh.centroids if on_cells else mesh.points
    for coordinates in np.sort(positions, axis=0).T:
        gaps = np.diff(coordinates)
        min_gap = max(4 * mesh.tolerance, 0.01 * gaps.max(initial=0))
        lines = coordinates[np.append(True, gaps > min_gap)]
        axis, step = np.linspace(lines[0], lines[-1], len(lines), retstep=True)
        if len(lines) < 4 or np.abs(lines - axis).max() > step / 100:
            return None
        axes.append(axis)
    # Bodies may remove up to a third of the grid's nodes from the mesh.
    is_filled = len(axes[0]) * len(axes[1]) <= min(max_nodes, 1.5 * len(positions))
    return Grid(*axes) if is_filled else None
