"""Resample the frames of a series, whose mesh may change, on one set of uniform grids."""

from collections.abc import Sequence

import numpy as np

from solver.errors import InputError
from wakes.preprocessing.source import DistanceFunction
from wakes.readers.cfd.boundary_layers import TOLERANCE, choose_strips, estimate_errors
from wakes.readers.cfd.grid_selection import choose_grids, count_nodes
from wakes.readers.cfd.interpolation import build_interpolation_matrix
from wakes.readers.cfd.plane_mesh import PlaneMesh, build_plane_mesh
from wakes.readers.cfd.snapshot import Frame, Snapshot, is_same_mesh
from wakes.readers.cfd.velocity import VelocityVariables
from wakes.splines import Grid

MAX_VALUES = 200_000_000  # nodes of all grids times frames: 1.6 GB in single precision
_NODE_BUDGET = 400_000  # of all grids together, unless the mesh is itself a uniform grid
# Repartitioning a mesh into blocks keeps its area; a larger relative change means a missing block.
_MAX_AREA_CHANGE = 0.002


class Resampler:
    """Interpolates from the current mesh to the nodes of `grids`.

    The nodes are numbered grid by grid, and within each grid in (y, x) order.

    Parameters
    ----------
    snapshot, mesh
        The initial mesh, as read and as reduced to the plane.
    grids
        The uniform grids, the coarsest first.
    on_cells
        Whether the values to interpolate are on the cells rather than the points.
    """

    def __init__(
        self, snapshot: Snapshot, mesh: PlaneMesh, grids: Sequence[Grid], on_cells: bool
    ) -> None:
        self.grids, self.on_cells = grids, on_cells
        self.node_count = count_nodes(grids)
        self._set_mesh(snapshot, mesh)
        self._was_outside = self._is_outside

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Map (point or cell, ...) to (node, ...). Nodes outside the mesh are NaN."""
        node_values = self._matrix @ values
        node_values[self._is_outside] = np.nan
        return node_values

    def split_by_grid(self, node_values: np.ndarray) -> list[np.ndarray]:
        """Split an array (..., node) into one view for each grid."""
        ends = np.cumsum([len(x) * len(y) for x, y in self.grids])
        return np.split(node_values, ends[:-1], axis=-1)

    def update_mesh(self, snapshot: Snapshot) -> None:
        """Switch to the mesh of `snapshot`, if it differs from the current one."""
        if is_same_mesh(snapshot, self._snapshot):
            return
        mesh = build_plane_mesh(snapshot)
        area_ratio = mesh.areas.sum() / self.mesh.areas.sum()
        counts = self._snapshot.block_count, snapshot.block_count
        if counts[0] != counts[1] and abs(area_ratio - 1) > _MAX_AREA_CHANGE:
            raise InputError(
                f"one frame has {counts[0]} blocks and the next {counts[1]}, with "
                f"{area_ratio:.0%} of the area; import only the times that have every block"
            )
        self._set_mesh(snapshot, mesh)

    def has_displaced_walls(self, initial_distance: DistanceFunction | None) -> bool:
        """Return whether a wall lies over one grid step from its position in the initial mesh.

        A smaller change is a fixed wall that a new mesh discretises differently.
        """
        changes = self.split_by_grid(self._is_outside != self._was_outside)
        for (x, y), is_changed in zip(self.grids, changes, strict=True):
            j, i = np.divmod(np.flatnonzero(is_changed), len(x))
            if len(i) and (
                not initial_distance or np.abs(initial_distance(x[i], y[j])).max() > x[1] - x[0]
            ):
                return True
        return False

    def _set_mesh(self, snapshot: Snapshot, mesh: PlaneMesh) -> None:
        value_count = snapshot.cell_count if self.on_cells else len(snapshot.points)
        self._matrix = build_interpolation_matrix(mesh, self.grids, self.on_cells, value_count)
        self._is_outside = np.diff(self._matrix.indptr) == 0
        self._snapshot, self.mesh = snapshot, mesh


def build_resampler(
    frames: list[Frame], first: Snapshot, first_mesh: PlaneMesh, velocity: VelocityVariables
) -> tuple[Resampler, list[str]]:
    """Choose grids for a series. Return their resampler, and notes on what they do not resolve."""
    # An adaptive mesh refines other regions over time, so frames at 1/2, 3/4 and the end count too.
    last, last_mesh, meshes = first, first_mesh, [first_mesh]
    for index in sorted({max(len(frames) * quarter // 4 - 1, 0) for quarter in (2, 3, 4)} - {0}):
        last = frames[index].read()
        last_mesh = first_mesh if is_same_mesh(first, last) else build_plane_mesh(last)
        if last_mesh is not first_mesh:
            meshes.append(last_mesh)
    node_budget = min(_NODE_BUDGET, MAX_VALUES // (4 * len(frames)))
    on_cells = velocity.on_cells
    grids = choose_grids(meshes, on_cells, node_budget)

    values = velocity.extract_values(last)  # the first frame may have no boundary layers yet
    resampler = Resampler(last, last_mesh, grids, on_cells)
    errors = estimate_errors(
        last_mesh, values, on_cells, grids, resampler.interpolate_values(values)
    )
    if errors.relative.max() > TOLERANCE and (
        strips := choose_strips(errors, grids[0], node_budget)
    ):
        grids = grids + strips
        resampler = Resampler(last, last_mesh, grids, on_cells)
        errors = estimate_errors(
            last_mesh, values, on_cells, grids, resampler.interpolate_values(values)
        )
    if last_mesh is not first_mesh:
        resampler = Resampler(first, first_mesh, grids, on_cells)
    return resampler, errors.list_notes()
