"""Patch boundary values and transfers between levels: cubic prolongation and full weighting."""

from typing import NamedTuple

import numpy as np

from solver.common.jit import inner_kernel, kernel
from solver.mesh.backend import Backend
from solver.mesh.boxes import IndexBox, intersect_ranges
from solver.mesh.patch import SLOT_COUNT, STREAMFUNCTION, VORTICITY, Patch
from solver.time_integration import compute_lagrange_weights

# Lagrange weights of four consecutive coarse nodes, at 0, 1/2, 1, …, 3 cells from the first.
_CUBIC_WEIGHTS = np.array(
    [
        [16, 0, 0, 0],
        [5, 15, -5, 1],
        [0, 16, 0, 0],
        [-1, 9, 9, -1],
        [0, 0, 16, 0],
        [1, -5, 15, 5],
        [0, 0, 0, 16],
    ],
    np.float32,
) / np.float32(16)


def compute_cubic_stencils(fine: range, last_coarse: int) -> tuple[range, np.ndarray, np.ndarray]:
    """Return the stencils that interpolate along one axis from the next coarser level.

    Parameters
    ----------
    fine
        Indices of the nodes to interpolate to.
    last_coarse
        Largest index on the coarser level. Stencils are one-sided next to 0 and this index.

    Returns
    -------
    coarse : range
        The coarse nodes that the stencils use.
    starts : ndarray, shape (len(fine),)
        Offset in `coarse` of the first of each stencil's four nodes.
    weights : ndarray, shape (len(fine), 4)
    """
    nodes = np.arange(fine.start, fine.stop)
    starts = np.minimum(np.maximum(nodes // 2 - 1, 0), last_coarse - 3)
    coarse = range(starts[0], starts[-1] + 4) if fine else range(0)
    return coarse, (starts - coarse.start).astype(np.uint32), _CUBIC_WEIGHTS[nodes - 2 * starts]


@kernel
def prolong_block(
    coarse: np.ndarray,
    row_starts: np.ndarray,
    row_weights: np.ndarray,
    column_starts: np.ndarray,
    column_weights: np.ndarray,
) -> np.ndarray:
    """Interpolate a block of shape (quantities, rows, columns) bicubically to the next level.

    The starts and weights are those of `compute_cubic_stencils`.
    """
    fine = np.zeros((len(coarse), len(row_starts), len(column_starts)), np.float32)
    along_y = np.zeros((coarse.shape[1], len(column_starts)), np.float32)
    for quantity in range(len(coarse)):
        for i in range(len(along_y)):
            for j, start in enumerate(column_starts):
                along_y[i, j] = _apply_cubic_stencil(coarse[quantity, i], start, column_weights[j])
        for i, start in enumerate(row_starts):
            for k in range(4):
                for j in range(len(column_starts)):
                    fine[quantity, i, j] += row_weights[i, k] * along_y[start + k, j]
    return fine


@inner_kernel
def _apply_cubic_stencil(values: np.ndarray, start: int, weights: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(4):
        total += weights[k] * values[np.uint64(start + k)]
    return total


class _BoundarySide(NamedTuple):
    """The interpolation stencils of one side of a patch."""

    fine_nodes: np.ndarray  # (i, j), shape (2, n)
    coarse_nodes: np.ndarray  # (i, j) of the parent's nodes on the same line, shape (2, m)
    starts: np.ndarray  # as from `compute_cubic_stencils`
    weights: np.ndarray


def _list_boundary_sides(patch: Patch, parent_domain: IndexBox) -> list[_BoundarySide]:
    """Return this rank's parts of the south, north, west and east sides."""
    box, sides = patch.box, []
    for j in box.south, box.north:
        rows, starts, weights = compute_cubic_stencils(patch.held_rows, parent_domain.east)
        fine, coarse = _stack_indices(patch.held_rows, j), _stack_indices(rows, j // 2)
        sides.append(_BoundarySide(fine, coarse, starts, weights))
    for i in box.west, box.east:
        if i in patch.held_rows:
            columns, starts, weights = compute_cubic_stencils(box.columns, parent_domain.north)
            fine, coarse = _stack_indices(i, box.columns), _stack_indices(i // 2, columns)
            sides.append(_BoundarySide(fine, coarse, starts, weights))
    return sides


def _stack_indices(i: int | range, j: int | range) -> np.ndarray:
    return np.array(np.broadcast_arrays(i, j), int)


class ParentCoupling:
    """The transfers between a patch and the coarser patch that contains it. All are collective."""

    def __init__(
        self, patch: Patch, parent: Patch, parent_domain: IndexBox, backend: Backend, stream: float
    ) -> None:
        self.patch, self.parent, self.backend, self.stream = patch, parent, backend, stream

        # Prolongation: each boundary node is a cubic through four parent nodes along its side.
        sides = _list_boundary_sides(patch, parent_domain)
        offsets = np.cumsum([0] + [side.coarse_nodes.shape[1] for side in sides[:-1]]).tolist()
        coarse_nodes = np.hstack([side.coarse_nodes for side in sides])
        self.parent_reader = backend.create_node_reader(parent, *coarse_nodes)
        self.boundary_stencils = (
            patch.to_flat_index(*np.hstack([side.fine_nodes for side in sides])),
            np.hstack([side.starts + offset for side, offset in zip(sides, offsets, strict=True)]),
            np.vstack([side.weights for side in sides]),
        )
        for slot in range(SLOT_COUNT):
            self.parent_reader.fetch_values(slot)

        # Restriction: the rank that owns row 2 i of the patch supplies row i of the parent.
        covered = patch.box.to_coarser_level().expand_by(-1)
        owned = range((patch.owned_rows.start + 1) // 2, (patch.owned_rows.stop + 1) // 2)
        supplied_rows = intersect_ranges(covered.rows, owned)
        self.parent_writer = backend.create_block_writer(
            parent, covered.rows, covered.columns, supplied_rows
        )
        self.first_restricted_row = 2 * supplied_rows.start - patch.first_row

    def set_boundary(self) -> None:
        """Set ω and ψ on the patch boundary, extrapolating the parent in time if it lags."""
        level, parent_level, reader = self.patch.level, self.parent.level, self.parent_reader
        t = level.times[level.newest_slot]
        if parent_level.times[parent_level.newest_slot] == t:
            reader.fetch_values(parent_level.newest_slot)
        middle_slot = (parent_level.newest_slot - 1) % SLOT_COUNT
        source = reader.values, reader.index, parent_level.times, middle_slot
        target = self.patch.flat_fields[level.newest_slot]
        _interpolate_boundary(*source, t, *self.boundary_stencils, target)
        _apply_convective_outlet(self.patch, 1, self.stream)

    def restrict_vorticity(self) -> None:
        """Replace the parent's ω under the patch by full-weighting averages of the patch's."""
        patch, slot, writer = self.patch, self.parent.level.newest_slot, self.parent_writer
        self.backend.exchange_halo(patch, patch.level.newest_slot, 1)
        _restrict_rows(patch.current[VORTICITY], self.first_restricted_row, writer.values[slot])
        writer.send_values(slot)


class DomainBoundary:
    """The boundary conditions of level 0.

    ω = ψ = 0 on the inlet (east) and the free-slip walls. The outlet (west) is convective.
    """

    def __init__(self, patch: Patch, stream: float) -> None:
        self.patch, self.stream = patch, stream

    def set_boundary(self) -> None:
        patch = self.patch
        _apply_convective_outlet(patch, 2, self.stream)
        if patch.box.east in patch.held_rows:
            patch.current[:, patch.boundary_rows[1]] = 0
        patch.current[:, :, 1] = patch.current[:, :, -2] = 0

    def restrict_vorticity(self) -> None:
        """Do nothing, since there is no coarser level."""


def _apply_convective_outlet(patch: Patch, quantity_count: int, stream: float) -> None:
    """Step ∂/∂t = U ∂/∂x on the outlet by first-order upwinding, if the patch touches it."""
    if patch.box.west == 0 and 0 in patch.held_rows[:-1]:
        level, outlet = patch.level, patch.boundary_rows[0]
        dt = level.times[level.newest_slot] - level.times[level.newest_slot - 1]
        if dt > 0:
            previous = patch.fields[level.newest_slot - 1, :quantity_count]
            edge, upstream = previous[:, outlet], previous[:, outlet + 1]
            courant = float(stream * dt / level.spacing)
            patch.current[:quantity_count, outlet] = edge + courant * (upstream - edge)


@kernel
def _interpolate_boundary(
    parent: np.ndarray,
    index: np.ndarray,
    times: np.ndarray,
    middle_slot: int,
    t: float,
    targets: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    fields: np.ndarray,
) -> None:
    """Evaluate `parent[:, :, index]` at time `t`, then interpolate it to `fields[:, targets]`."""
    times = times.copy()
    line = np.empty(len(index), np.float32)
    for q in range(2):
        if q == STREAMFUNCTION:
            # The bodies' forces feed back through ψ here. A line through the newest and oldest
            # values barely amplifies that; a parabola, or a line through the last two, can diverge.
            times[middle_slot] = np.nan
        a, b, c = compute_lagrange_weights(times, t)
        for n, node in enumerate(index):
            line[n] = a * parent[0, q, node] + b * parent[1, q, node] + c * parent[2, q, node]
        for n, node in enumerate(targets):
            fields[q, node] = _apply_cubic_stencil(line, starts[n], weights[n])


@kernel
def _restrict_rows(w: np.ndarray, start: int, coarse: np.ndarray) -> None:
    """Full weighting, [1 2 1] ⊗ [1 2 1] / 16, which conserves circulation and impulse."""
    line = np.empty(w.shape[1], np.float32)
    for n in range(len(coarse)):
        west, middle, east = w[start + 2 * n - 1], w[start + 2 * n], w[start + 2 * n + 1]
        for j in range(len(line)):
            line[j] = (west[j] + middle[j] + middle[j] + east[j]) * np.float32(1 / 16)
        for m in range(coarse.shape[1]):
            coarse[n, m] = line[2 * m + 2] + line[2 * m + 3] + line[2 * m + 3] + line[2 * m + 4]
