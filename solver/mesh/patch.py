"""The data layout of the mesh: a level, and one rectangular patch of it."""

import dataclasses
import math

import numpy as np

from solver.mesh.boxes import IndexBox, intersect_ranges, partition_range
from solver.mesh.communicator import Communicator

VORTICITY, STREAMFUNCTION = 0, 1  # indices of ω and ψ on the `quantity` axis
SLOT_COUNT = 3  # time levels stored, as third-order backward differences need
HALO = 2  # rows: the half-width of the widest stencil
MIN_THREADED_NODES = 60_000  # on a smaller patch, waking a thread costs more than it saves
MAX_SLAB_NODES = 200_000  # so that a slab's sine transform stays in one core's cache


@dataclasses.dataclass
class Level:
    """The patches of one grid spacing, which take their time steps together.

    Attributes
    ----------
    times
        The time of each slot of `Patch.fields`, shape (3,). The slots form a ring buffer in which
        each step overwrites the oldest. A slot that has not been used has the time NaN.
    newest_slot
        Index of the slot that holds the latest time.
    """

    spacing: float
    patches: list[Patch] = dataclasses.field(default_factory=list)
    times: np.ndarray = dataclasses.field(default_factory=lambda: np.array([0, np.nan, np.nan]))
    newest_slot: int = 0


class Patch:
    """This rank's part of the fields on one box of nodes.

    ω and ψ are collocated at the nodes; nothing is staggered. A *row* is the set of nodes at one
    x, and is contiguous in memory. Ranks and threads divide a patch by rows. With i downward and
    j to the right, `fields[slot, quantity]` is::

        p p p p p p p p     p  padding for the widest stencil
        p p p p p p p p     b  boundary node, set from the parent patch or the domain's
        p b b b b b b p        boundary conditions
        p b o o o o b p     o  interior node: an unknown
        p b o o o o b p     h  halo: a copy of the next rank's rows. The last rank has a
        p h h h h h h p        boundary row and two rows of padding instead, as the first
        p h h h h h h p        rank has at the top

    Attributes
    ----------
    fields
        float32, shape (3 slots, 2 quantities, len(owned_rows) + 4, len(box.columns) + 2). The
        quantities are ω and ψ, where ψ excludes the free stream. Node (i, j) is at
        ``[i - first_row, j - first_column]``.
    flat_fields
        A view of `fields` with the last two axes flattened.
    scratch
        Work space with the shape of one slot.
    owned_rows, held_rows
        The indices i that this rank updates, and those plus its halo.
    all_slabs
        The indices i of every rank's slabs. A *slab* is a range of interior rows, and the unit
        of work for a thread. Every rank has the same number.
    slab_indices
        This rank's indices into `all_slabs`.
    slabs, held_slabs
        (start, stop) in `fields` of this rank's slabs, and of a like partition of `held_rows`.
    boundary_rows
        Indices in `fields` of the west and east boundary rows. They are out of range on a rank
        that does not hold them.
    """

    def __init__(self, box: IndexBox, level: Level, comm: Communicator) -> None:
        self.box, self.level, self.comm = box, level, comm
        self.owned_rows = partition_range(box.rows, comm.rank, comm.ranks)
        self.first_row, self.first_column = self.owned_rows.start - HALO, box.south - 1
        self.held_rows = intersect_ranges(
            range(self.first_row, self.owned_rows.stop + HALO), box.rows
        )
        shape = len(self.owned_rows) + 2 * HALO, len(box.columns) + 2
        self.fields = comm.allocate_array((SLOT_COUNT, 2, *shape))
        self.flat_fields = self.fields.reshape(SLOT_COUNT, 2, -1)
        self.scratch = np.zeros((2, *shape), np.float32)

        node_count = box.cell_count / comm.ranks
        is_small = node_count < MIN_THREADED_NODES
        slab_count = 1 if is_small else 2 * math.ceil(node_count / (2 * MAX_SLAB_NODES))
        interior_rows_by_rank = [
            intersect_ranges(partition_range(box.rows, rank, comm.ranks), box.rows[1:-1])
            for rank in range(comm.ranks)
        ]
        self.all_slabs = [
            partition_range(rows, slab, slab_count)
            for rows in interior_rows_by_rank
            for slab in range(slab_count)
        ]
        self.slab_indices = range(comm.rank * slab_count, (comm.rank + 1) * slab_count)
        self.slabs = [self.to_local_rows(self.all_slabs[slab]) for slab in self.slab_indices]
        self.held_slabs = [
            self.to_local_rows(partition_range(self.held_rows, slab, slab_count))
            for slab in range(slab_count)
        ]
        self.boundary_rows = box.west - self.first_row, box.east - self.first_row

    @property
    def current(self) -> np.ndarray:
        """The newest slot of `fields`."""
        return self.fields[self.level.newest_slot]

    @property
    def nodes(self) -> np.ndarray:
        """A view of `fields` without padding: shape (3, 2, len(held_rows), len(box.columns))."""
        return self.fields[:, :, slice(*self.to_local_rows(self.held_rows)), 1:-1]

    def to_local_rows(self, rows: range) -> tuple[int, int]:
        """Return (start, stop) of `rows` in `fields`."""
        return (rows.start - self.first_row, rows.stop - self.first_row) if rows else (HALO, HALO)

    def to_flat_index(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the indices of the nodes (i, j) on the last axis of `flat_fields`."""
        index = (i - self.first_row) * self.fields.shape[3] + j - self.first_column
        return index.astype(np.uint32)
