"""The sparse matrix that interpolates linearly from a mesh's points or cells to grid nodes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from solver.common.jit import kernel
from wakes.readers.cfd.plane_mesh import PlaneMesh
from wakes.splines import Grid

_MIN_BARYCENTRIC_WEIGHT = -1e-2  # rounding may put a boundary node just outside its triangle


def build_interpolation_matrix(
    mesh: PlaneMesh, grids: Sequence[Grid], on_cells: bool, value_count: int
) -> sparse.csr_array:
    """Build the matrix of piecewise linear interpolation, which is exact for linear fields.

    Each polygon is split into triangles from its centre to its edges. Values at the centres or
    the points, whichever the file lacks, are reconstructed first.

    Parameters
    ----------
    mesh
        The source mesh.
    grids
        The target grids. Their nodes are numbered grid by grid, each in (y, x) order.
    on_cells
        Whether the values are on the cells rather than the points.
    value_count
        The number of cells or points in the snapshot.

    Returns
    -------
    scipy.sparse.csr_array
        Of shape (node, `value_count`). The rows of nodes outside the mesh are empty.
    """
    point_count, polygon_count = len(mesh.points), len(mesh.areas)
    incidence = sparse.csr_array(
        (np.ones(len(mesh.edge_starts)), (mesh.edge_starts, mesh.edge_polygons)),
        (point_count, polygon_count),
    )
    # The triangles' vertices are the points, followed by the centres.
    if on_cells:
        centres, sources = mesh.centroids, mesh.source_cells
        to_vertices = sparse.vstack(
            [_build_point_reconstruction(mesh, incidence), sparse.eye_array(polygon_count)]
        )
    else:
        centres, sources = mesh.corner_means, mesh.source_points
        to_centres = sparse.diags_array(1 / mesh.corner_counts) @ incidence.T
        to_vertices = sparse.vstack([sparse.eye_array(point_count), to_centres])
    vertices = np.vstack([mesh.points, centres])
    triangles = np.column_stack(
        [mesh.edge_starts, mesh.edge_ends, point_count + mesh.edge_polygons]
    )

    locations = [_locate_nodes(vertices, triangles, x, y, 4 * mesh.tolerance) for x, y in grids]
    triangle_indices, weights = (np.concatenate(each) for each in zip(*locations, strict=True))
    corners, is_inside = triangles[triangle_indices], triangle_indices >= 0
    if not on_cells:  # A node on a point takes its value, even on the edge of a coarser cell.
        nodes = np.vstack([np.stack(np.meshgrid(x, y), -1).reshape(-1, 2) for x, y in grids])
        tree = KDTree(mesh.points, balanced_tree=False)
        nearest = tree.query(nodes, distance_upper_bound=4 * mesh.tolerance)[1]
        is_on_point = nearest < point_count
        corners[is_on_point, 0], weights[is_on_point] = nearest[is_on_point], (1, 0, 0)
        is_inside |= is_on_point
    rows = np.flatnonzero(is_inside)
    to_nodes = sparse.csr_array(
        (weights[rows].ravel(), (rows.repeat(3), corners[rows].ravel())),
        (len(is_inside), len(vertices)),
    )
    to_nodes.eliminate_zeros()  # a zero weight would still propagate a neighbour's NaN
    selection = sparse.csr_array(
        (np.ones(len(sources)), (range(len(sources)), sources)), (len(sources), value_count)
    )
    return to_nodes @ to_vertices.tocsr() @ selection


def _build_point_reconstruction(mesh: PlaneMesh, incidence: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix (point, polygon) of a linear least-squares fit around each point.

    The adjacent cells are weighted by their inverse squared distance.
    """
    # A boundary point has cells on one side only, so its stencil includes their neighbours.
    needs_neighbours = np.diff(incidence.indptr) < 3
    needs_neighbours[mesh.edge_starts[mesh.find_unshared_edges()]] = True
    selection = sparse.diags_array(needs_neighbours.astype(float))
    points, cells = (incidence + selection @ incidence @ incidence.T @ incidence).nonzero()

    def sum_by_point(values: np.ndarray) -> np.ndarray:
        return np.bincount(points, values)[points]

    dx, dy = (mesh.centroids[cells] - mesh.points[points]).T
    weights = 1 / (dx**2 + dy**2 + mesh.tolerance**2)
    weights /= sum_by_point(weights)
    mean_x, mean_y = sum_by_point(weights * dx), sum_by_point(weights * dy)
    dx, dy = dx - mean_x, dy - mean_y
    xx, xy, yy = (sum_by_point(weights * a * b) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    determinant = xx * yy - xy**2
    determinant[determinant <= 1e-9 * (xx + yy) ** 2] = np.inf  # collinear cells: use their mean
    slope_terms = (mean_x * (yy * dx - xy * dy) + mean_y * (xx * dy - xy * dx)) / determinant
    return sparse.csr_array((weights * (1 - slope_terms), (points, cells)), incidence.shape)


@kernel
def _locate_nodes(
    vertices: np.ndarray, triangles: np.ndarray, x: np.ndarray, y: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rasterise triangles onto the nodes (y, x) of a grid.

    Return each node's triangle (-1 if there is none), and its barycentric weights, (node, 3).
    Where triangles touch, the one with the largest minimum weight is chosen.
    """
    triangle_indices = np.full(len(x) * len(y), -1)
    weights = np.zeros((len(triangle_indices), 3))
    min_weights = np.full(len(triangle_indices), _MIN_BARYCENTRIC_WEIGHT)
    for index, (a, b, c) in enumerate(triangles):
        (ax, ay), (bx, by), (cx, cy) = vertices[a], vertices[b], vertices[c]
        determinant = (ax - cx) * (by - cy) - (ay - cy) * (bx - cx)
        left, right = min(ax, bx, cx) - margin, max(ax, bx, cx) + margin
        bottom, top = min(ay, by, cy) - margin, max(ay, by, cy) + margin
        if determinant == 0 or right < x[0] or left > x[-1] or top < y[0] or bottom > y[-1]:
            continue
        start, stop = np.searchsorted(x, left), np.searchsorted(x, right)
        for j in range(np.searchsorted(y, bottom), np.searchsorted(y, top)):
            for i in range(start, stop):
                p = ((x[i] - cx) * (by - cy) - (y[j] - cy) * (bx - cx)) / determinant
                q = ((ax - cx) * (y[j] - cy) - (ay - cy) * (x[i] - cx)) / determinant
                node = j * len(x) + i
                if min(p, q, 1 - p - q) > min_weights[node]:
                    triangle_indices[node], min_weights[node] = index, min(p, q, 1 - p - q)
                    weights[node, 0], weights[node, 1], weights[node, 2] = p, q, 1 - p - q
    return triangle_indices, weights
