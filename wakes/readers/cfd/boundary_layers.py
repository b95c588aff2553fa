"""Detect boundary layers that the isotropic grids miss, and add anisotropic strips for them."""

from typing import NamedTuple

import numpy as np

from wakes.readers.cfd.grid_selection import MAX_AXIS_NODES, find_cluster_boxes, make_grid
from wakes.readers.cfd.plane_mesh import PlaneMesh
from wakes.splines import Grid

# As a fraction of the peak speed. It is above the error of bilinear interpolation in smooth flow.
TOLERANCE = 0.03
_MIN_ASPECT_RATIO = 4  # of a cell that is refined in one direction only
_REFINEMENT = 4  # of each strip over the previous one; a large factor keeps the strips few
_MAX_LEVELS = 6  # which resolves a layer 4000 times thinner than the base grid's cell
_TAPER_NODES = 2  # at the edge of a finer grid, where its correction is zero


class ResamplingErrors(NamedTuple):
    """The difference between the resampled velocity and the mesh's own values."""

    relative: np.ndarray  # (polygon,): as a fraction of the peak speed
    mesh: PlaneMesh

    def list_notes(self) -> list[str]:
        """Return a note on the cells whose error exceeds `TOLERANCE`, if there are any."""
        if not (is_unresolved := self.relative > TOLERANCE).any():
            return []
        areas = self.mesh.areas
        x, y = self.mesh.centroids[self.relative.argmax()]
        return [
            f"The grids do not resolve {is_unresolved.sum():,} cells, as in thin boundary layers, "
            f"with {100 * areas[is_unresolved].sum() / areas.sum():.2g} % of the area. The error "
            f"there is over {TOLERANCE:.0%} of the peak speed, and about "
            f"{self.relative.max():.0%} at ({x:.4g}, {y:.4g}) in the file's units."
        ]


def estimate_errors(
    mesh: PlaneMesh,
    velocity: np.ndarray,
    on_cells: bool,
    grids: list[Grid],
    node_velocity: np.ndarray,
) -> ResamplingErrors:
    """Compare the file's velocity with bilinear interpolation back from the grids.

    `velocity` has the shape (cell or point, 2), and `node_velocity` (node, 2). Where grids
    overlap, the smallest error counts.
    """
    if on_cells:
        positions, expected = mesh.centroids, velocity[mesh.source_cells] @ [1, 1j]
    else:
        positions, expected = mesh.points, velocity[mesh.source_points] @ [1, 1j]
    errors = np.full(len(positions), np.inf)
    blocks = np.split(node_velocity @ [1, 1j], np.cumsum([len(x) * len(y) for x, y in grids])[:-1])
    for level, ((x, y), block) in enumerate(zip(grids, blocks, strict=True)):
        last = np.array([len(x) - 1, len(y) - 1])
        indices = (positions - [x[0], y[0]]) / [x[1] - x[0], y[1] - y[0]]
        border = _TAPER_NODES if level else -1
        inside = np.flatnonzero(((indices >= border) & (indices <= last - border)).all(axis=1))
        corner = indices[inside].astype(int).clip(0, last - 1)
        (i, j), (s, t) = corner.T, (indices[inside] - corner).clip(0, 1).T
        values = block[j * len(x) + i + np.array([[0], [1], [len(x)], [len(x) + 1]])]
        weights = np.array([(1 - s) * (1 - t), s * (1 - t), (1 - s) * t, s * t]) + 1e-12
        weights *= np.isfinite(values)  # nodes inside a body have no value
        with np.errstate(invalid="ignore"):
            estimate = (weights * np.nan_to_num(values)).sum(axis=0) / weights.sum(axis=0)
        errors[inside] = np.fmin(errors[inside], np.abs(estimate - expected[inside]))
    errors[~np.isfinite(errors)] = 0
    if not on_cells:
        errors = np.maximum.reduceat(errors[mesh.edge_starts], mesh.first_edges)
    peak_speed = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return ResamplingErrors(errors / (peak_speed or 1), mesh)


def choose_strips(errors: ResamplingErrors, base: Grid, node_budget: int) -> list[Grid]:
    """Return grids over the unresolved cells that are thin along x or y, refined only across them.

    They have at most `node_budget` nodes together.
    """
    mesh, strips = errors.mesh, []
    corners, first_edges = mesh.points[mesh.edge_starts], mesh.first_edges
    extents = np.maximum.reduceat(corners, first_edges) - np.minimum.reduceat(corners, first_edges)
    for level in range(_MAX_LEVELS):
        for axis in 0, 1:
            thicknesses, lengths = extents[:, axis], extents[:, 1 - axis]
            coarser_spacing = (base[axis][1] - base[axis][0]) / _REFINEMENT**level
            is_thin = _MIN_ASPECT_RATIO * thicknesses < lengths
            # The finest strip tapers off at a wall, so it must be finer than the first cell.
            is_thin &= thicknesses < _TAPER_NODES * coarser_spacing
            if not (is_selected := is_thin & (errors.relative > TOLERANCE / 3)).any():
                continue
            spacing = np.full(2, coarser_spacing)
            base_spacing = base[1 - axis][1] - base[1 - axis][0]
            spacing[1 - axis] = min(np.median(lengths[is_selected]), base_spacing)
            boxes = find_cluster_boxes(mesh.centroids[is_selected], spacing, mesh)
            spacing[axis] /= _REFINEMENT
            shapes = np.array([(upper - lower) / spacing + 8 for lower, upper in boxes])
            node_count = shapes.prod(axis=1).sum()  # an upper bound
            if node_count <= node_budget and shapes.max() <= 2 * MAX_AXIS_NODES:
                strips += [make_grid(lower, upper, spacing) for lower, upper in boxes]
                node_budget -= int(node_count)
    return strips
