"""Find the solid walls of a mesh: its holes and outline, and the bodies immersed in it."""

import dataclasses

import numpy as np
import shapely
from scipy.spatial import KDTree

from solver.errors import InputError
from wakes.preprocessing.source import DistanceFunction
from wakes.readers.cfd.plane_mesh import PlaneMesh

_MAX_AREA_MISMATCH = 0.02  # relative, between the cells and the region that their boundary encloses
_MAX_SEGMENTS = 20_000  # walls are subdivided no finer than their total length over this
# A zero-speed region that touches the bounding rectangle is fluid at rest, not a body, if the speed
# beside it is below this fraction of the mean: the speed rises gradually from fluid at rest.
_MAX_STILL_FLUID_EDGE_SPEED = 0.1


def build_wall_distance(mesh: PlaneMesh) -> DistanceFunction | None:
    """Return the signed distance to the walls, negative in the solid; None if there are no walls.

    The walls are the mesh's boundary, except where it lies on the bounding rectangle.
    """
    boundary = _find_boundary_edges(mesh)
    margin = mesh.tolerance + 1e-6 * (mesh.upper - mesh.lower)
    is_on_side = [(np.abs(boundary - s) <= margin).all(axis=1) for s in (mesh.lower, mesh.upper)]
    walls = boundary[~np.any(is_on_side, axis=(0, 2))]
    if not len(walls):
        return None
    fluid = shapely.build_area(shapely.union_all(shapely.linestrings(boundary)))
    if abs(fluid.area - mesh.areas.sum()) > _MAX_AREA_MISMATCH * mesh.areas.sum():
        raise InputError(
            "the mesh's cells overlap, or its boundary is not closed; export one layer of cells"
        )
    shapely.prepare(fluid)
    # Among segments of similar length, the nearest is one of those with the nearest midpoints.
    origins, vectors = _subdivide_edges(walls)
    tree = KDTree(origins + vectors / 2, leafsize=64, compact_nodes=False)

    def compute_distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        points = np.stack(np.broadcast_arrays(x, y), axis=-1).astype(float)
        nearest = tree.query(points, k=[1, 2, 3][: len(vectors)])[1]
        offsets, tangents = points[..., None, :] - origins[nearest], vectors[nearest]
        fractions = ((offsets * tangents).sum(axis=-1) / (tangents**2).sum(axis=-1)).clip(0, 1)
        distance = np.linalg.norm(offsets - fractions[..., None] * tangents, axis=-1).min(axis=-1)
        clipped = points.clip(mesh.lower + 2 * margin, mesh.upper - 2 * margin)
        is_fluid = shapely.intersects_xy(fluid, clipped[..., 0], clipped[..., 1])
        return np.where(is_fluid, distance, -distance)

    return compute_distance


def remove_immersed_bodies(mesh: PlaneMesh, speeds: np.ndarray, on_cells: bool) -> PlaneMesh | None:
    """Return the mesh without its polygons of zero speed, or None if those are not bodies.

    Immersed-boundary and lattice Boltzmann solvers mesh their bodies too. `speeds` has one value
    for each cell or point of the snapshot.
    """
    if on_cells:
        speeds = speeds[mesh.source_cells]
    else:
        corner_speeds = speeds[mesh.source_points[mesh.edge_starts]]
        speeds = np.bincount(mesh.edge_polygons, corner_speeds) / mesh.corner_counts
    is_fluid_edge = (speeds != 0)[mesh.edge_polygons]
    if is_fluid_edge.all() or not is_fluid_edge.any():
        return None
    solid_points = np.unique(mesh.edge_starts[~is_fluid_edge])
    fluid_starts = mesh.edge_starts[is_fluid_edge]
    # A corner cell may have all its points on no-slip walls, so a body needs an interior point.
    boundary_points = mesh.edge_starts[mesh.find_unshared_edges()]
    if not len(np.setdiff1d(solid_points, np.r_[fluid_starts, boundary_points])):
        return None
    # Still fluid around a jet or a vortex reaches the bounding rectangle, and has no sharp edge.
    positions = mesh.points[solid_points]
    touches_side = (
        np.minimum(positions - mesh.lower, mesh.upper - positions).min() <= mesh.tolerance
    )
    adjacent = speeds[mesh.edge_polygons[is_fluid_edge & np.isin(mesh.edge_starts, solid_points)]]
    max_sum = _MAX_STILL_FLUID_EDGE_SPEED * len(adjacent) * speeds[speeds > 0].mean()
    if touches_side and adjacent.sum() <= max_sum:
        return None
    polygons, edge_polygons = np.unique(mesh.edge_polygons[is_fluid_edge], return_inverse=True)
    fluid_mesh = dataclasses.replace(
        mesh,
        edge_starts=fluid_starts,
        edge_ends=mesh.edge_ends[is_fluid_edge],
        edge_polygons=edge_polygons,
        source_cells=mesh.source_cells[polygons],
    )
    # With the original rectangle, the edge of a solid strip along one side counts as a wall.
    fluid_mesh.lower, fluid_mesh.upper = mesh.lower, mesh.upper
    return fluid_mesh


def _find_boundary_edges(mesh: PlaneMesh) -> np.ndarray:
    """Return the edges that have a cell on one side only, as (edge, endpoint, coordinate)."""
    edges = mesh.find_unshared_edges()
    polygons = mesh.edge_polygons[edges]
    endpoints = mesh.points[np.column_stack([mesh.edge_starts[edges], mesh.edge_ends[edges]])]
    # The edges at a hanging node are unshared too, so a point just outside each edge is tested.
    midpoints = endpoints.mean(axis=1)
    probes = midpoints + 0.01 * (midpoints - mesh.centroids[polygons])
    is_selected = np.isin(mesh.edge_polygons, polygons)
    ring_indices = np.unique(mesh.edge_polygons[is_selected], return_inverse=True)[1]
    rings = shapely.linearrings(mesh.points[mesh.edge_starts[is_selected]], indices=ring_indices)
    tree = shapely.STRtree(shapely.polygons(rings))
    return np.delete(endpoints, tree.query(shapely.points(probes), "intersects")[0], axis=0)


def _subdivide_edges(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split edges into segments of similar length. Return their origins and vectors, (n, 2)."""
    lengths = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1)
    counts = np.ceil(lengths / max(np.median(lengths), lengths.sum() / _MAX_SEGMENTS)).astype(int)
    vectors = np.repeat((edges[:, 1] - edges[:, 0]) / counts[:, None], counts, axis=0)
    segment_indices = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(edges[:, 0], counts, axis=0) + segment_indices[:, None] * vectors, vectors
