"""Reduce a planar surface mesh, or a volume mesh one cell thick, to polygons in a plane."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from solver.errors import InputError
from wakes.readers.cfd.snapshot import LINE_CELLS, VOLUME_CELLS, Snapshot

MAX_CELLS = 2_000_000
# Relative rounding errors of the coordinates, each with a margin over the machine epsilon.
_SINGLE_PRECISION, _DOUBLE_PRECISION = 2e-7, 1e-13
_MAX_SURFACE_THICKNESS = 1e-4  # relative to the mesh's second-largest extent
# The polygons that make up a cell, for the cell types whose nodes are not simply its outline.
_CELL_POLYGONS = {
    "pixel": [[0, 1, 3, 2]],
    "triangle6": [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]],
    "quad8": [[0, 4, 1, 5, 2, 6, 3, 7]],
    "quad9": [[0, 4, 8, 7], [4, 1, 5, 8], [8, 5, 2, 6], [7, 8, 6, 3]],
    "VTK_LAGRANGE_TRIANGLE": [[0, 1, 2]],
    "VTK_LAGRANGE_QUADRILATERAL": [[0, 1, 2, 3]],
}


@dataclasses.dataclass
class PlaneMesh:
    """Polygons in a plane, stored as a list of directed edges, in the file's unit of length.

    An edge that two polygons share occurs once for each. Every corner of a polygon is the start
    of one of its edges.

    Attributes
    ----------
    points : (point, 2)
        The distinct points.
    edge_starts, edge_ends : (edge,)
        Indices into `points`.
    edge_polygons : (edge,)
        The polygon that each edge belongs to, in ascending order.
    source_points, source_cells : (point,) and (polygon,)
        The corresponding indices in the `Snapshot`.
    axes
        Which two of x, y and z (0, 1 and 2) span the plane.
    tolerance
        The distance below which two positions coincide.
    corner_counts, areas : (polygon,)
    corner_means, centroids : (polygon, 2)
    lower, upper : (2,)
        The corners of the bounding rectangle.
    """

    points: np.ndarray
    edge_starts: np.ndarray
    edge_ends: np.ndarray
    edge_polygons: np.ndarray
    source_points: np.ndarray
    source_cells: np.ndarray
    axes: list[int]
    tolerance: float

    def __post_init__(self) -> None:
        corners = self.points[self.edge_starts]
        self.lower, self.upper = corners.min(axis=0), corners.max(axis=0)
        self.corner_counts = np.bincount(self.edge_polygons)
        self.corner_means = self._sum_by_polygon(corners) / self.corner_counts[:, None]
        # The shoelace formula, over the triangles from the mean of the corners to each edge.
        a, b = (
            self.points[indices] - self.corner_means[self.edge_polygons]
            for indices in (self.edge_starts, self.edge_ends)
        )
        triangle_areas = (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2
        areas = np.bincount(self.edge_polygons, triangle_areas)
        moments = self._sum_by_polygon(triangle_areas[:, None] * (a + b) / 3)
        self.centroids = self.corner_means + moments / np.where(areas, areas, 1)[:, None]
        self.areas = np.abs(areas)

    @property
    def first_edges(self) -> np.ndarray:
        """The index of each polygon's first edge."""
        return np.cumsum(self.corner_counts) - self.corner_counts

    def find_unshared_edges(self) -> np.ndarray:
        """Return the indices of the edges that only one polygon has."""
        starts, ends = self.edge_starts, self.edge_ends
        keys = np.minimum(starts, ends) * len(self.points) + np.maximum(starts, ends)
        _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
        return indices[(counts == 1) & (starts != ends)[indices]]

    def _sum_by_polygon(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(self.edge_polygons, each) for each in vectors.T])


class _Cells(NamedTuple):
    """Cells of one type, with equally many corners."""

    cell_type: str
    corners: np.ndarray  # (cell, corner): indices of the snapshot's points
    source_cells: np.ndarray  # (cell,): indices of the snapshot's cells


def build_plane_mesh(snapshot: Snapshot) -> PlaneMesh:
    """Return the polygons of `snapshot`, without ghost cells and with coincident points merged.

    Raises
    ------
    InputError
        If the mesh is too large, or neither lies in a coordinate plane nor is one cell thick.
    """
    points = snapshot.points_3d.astype(float, copy=False)
    if snapshot.cell_count > MAX_CELLS:
        raise InputError(
            f"the mesh has {snapshot.cell_count:,} cells, over the limit of {MAX_CELLS:,}; "
            "export a slice or a part of it"
        )
    if not np.isfinite(points).all():
        raise InputError("the mesh has points with non-finite coordinates; export it again")
    if not len(points):
        raise InputError("the mesh has no points; export the whole flow domain")
    # Many programs compute in single precision, whichever type they write.
    is_single = np.array_equal(points, points.astype(np.float32))
    precision = _SINGLE_PRECISION if is_single else _DOUBLE_PRECISION
    tolerance = 1e-8 * np.ptp(points, axis=0).max() + precision * np.abs(points).max()
    blocks = _select_cells(snapshot)
    if volumes := [block for block in blocks if block.cell_type.startswith(VOLUME_CELLS)]:
        normal_axis, polygons = _extract_lower_faces(points, volumes)
    else:
        normal_axis, polygons = _extract_surface_polygons(points, blocks)
    axes = [axis for axis in range(3) if axis != normal_axis]

    # The pieces of a mesh repeat the points where they meet.
    quantized = np.round((points[:, axes] - points[0, axes]) / tolerance)
    _, source_points, merged_indices = np.unique(
        quantized @ [1, 1j], return_index=True, return_inverse=True
    )
    for block in polygons:  # prefer the copies that the polygons use
        source_points[merged_indices[block.corners]] = block.corners
    starts, ends = (
        merged_indices[
            np.concatenate([np.roll(block.corners, -shift, axis=1).ravel() for block in polygons])
        ]
        for shift in (0, 1)
    )
    counts = np.concatenate([np.full(*block.corners.shape) for block in polygons])
    mesh = PlaneMesh(
        points[source_points][:, axes],
        starts,
        ends,
        np.repeat(np.arange(len(counts)), counts),
        source_points,
        np.concatenate([block.source_cells for block in polygons]),
        axes,
        tolerance,
    )
    return _merge_nearby_points(mesh)


def _select_cells(snapshot: Snapshot) -> list[_Cells]:
    """Return the cells that have an area or a volume, except ghost cells."""
    ghost_types = snapshot.cell_data.get("vtkGhostType", np.zeros(snapshot.cell_count))
    is_owned = np.ravel(ghost_types) == 0
    blocks, start = [], 0
    for cell_type, corners in snapshot.cells:
        indices = np.flatnonzero(is_owned[start : start + len(corners)])
        if len(indices) and not cell_type.startswith(LINE_CELLS):
            blocks.append(_Cells(cell_type, corners[indices].astype(np.int64), start + indices))
        start += len(corners)
    if not blocks:
        raise InputError("the mesh has no cells with an area; export the whole flow domain")
    for _, corners, _ in blocks:
        if corners.shape[1] < 3 or corners.min() < 0 or corners.max() >= len(snapshot.points):
            raise InputError("the mesh has cells with missing points; export it again")
    return blocks


def _extract_surface_polygons(points: np.ndarray, blocks: list[_Cells]) -> tuple[int, list[_Cells]]:
    """Return the axis normal to a surface mesh, and its cells split into linear polygons."""
    extents = np.ptp(points, axis=0)
    if extents.min() > _MAX_SURFACE_THICKNESS * np.median(extents):
        raise InputError(
            "the mesh is a curved or tilted surface; export a slice normal to x, y or z"
        )
    polygons = []
    for cell_type, corners, source_cells in blocks:
        is_polygon = cell_type.startswith(("triangle", "quad", "polygon"))
        if not is_polygon and cell_type not in _CELL_POLYGONS:
            raise InputError(
                f"the mesh has unsupported cells ({cell_type}); triangulate it, as in ParaView"
            )
        if cell_type.startswith("VTK_LAGRANGE"):  # of order 2, they equal the quadratic types
            cell_type = {6: "triangle6", 9: "quad9"}.get(corners.shape[1], cell_type)
        outlines = _CELL_POLYGONS.get(cell_type, [list(range(corners.shape[1]))])
        polygons += [_Cells("polygon", corners[:, outline], source_cells) for outline in outlines]
    return 2 - int(extents[::-1].argmin()), polygons


def _extract_lower_faces(points: np.ndarray, volumes: list[_Cells]) -> tuple[int, list[_Cells]]:
    """Return the axis along which a mesh is one cell thick, and the faces on its lower side."""
    # foamToVTK splits polyhedra into tetrahedra and pyramids around a point at mid-height.
    prisms = [block for block in volumes if not block.cell_type.startswith(("tetra", "pyramid"))]
    vertices = points[np.concatenate([block.corners.ravel() for block in prisms or volumes])]
    lower, upper, extents = points.min(axis=0), points.max(axis=0), np.ptp(points, axis=0)
    max_insets = np.minimum(vertices - lower, upper - vertices).max(axis=0)
    thin_axes = np.flatnonzero(max_insets <= 1e-3 * extents)  # every vertex is on one of two sides
    if not len(thin_axes):
        raise InputError(
            "the mesh is three-dimensional; export a slice normal to x, y or z, as in ParaView"
        )
    normal_axis, polygons = int(thin_axes[-1]), []
    relative_heights = ((points - lower) / extents.clip(1e-300))[:, normal_axis]
    positions = np.delete(points, normal_axis, axis=1) @ [1, 1j]
    for _, corners, source_cells in volumes:
        is_lower = relative_heights[corners] < 0.01
        counts = is_lower.sum(axis=1)
        for count in np.unique(counts[counts >= 3]):
            is_selected = counts == count
            faces = corners[is_selected][is_lower[is_selected]].reshape(-1, count)
            angles = np.angle(positions[faces] - positions[faces].mean(axis=1, keepdims=True))
            outlines = np.take_along_axis(faces, angles.argsort(), 1)
            polygons.append(_Cells("polygon", outlines, source_cells[is_selected]))
    return normal_axis, polygons


def _merge_nearby_points(mesh: PlaneMesh) -> PlaneMesh:
    """Merge the copies of a point that were quantised to different values."""
    edges = mesh.find_unshared_edges()
    candidates = np.union1d(mesh.edge_starts[edges], mesh.edge_ends[edges])
    a, b = KDTree(mesh.points[candidates]).query_pairs(2 * mesh.tolerance, output_type="ndarray").T
    if not len(a):
        return mesh
    _, labels = connected_components(coo_array((np.ones(len(a)), (a, b)), (len(candidates),) * 2))
    representatives = np.arange(len(mesh.points))
    representatives[candidates] = candidates[np.unique(labels, return_index=True)[1]][labels]
    return dataclasses.replace(
        mesh,
        edge_starts=representatives[mesh.edge_starts],
        edge_ends=representatives[mesh.edge_ends],
    )
