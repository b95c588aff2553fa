"""The MPI backend. PETSc vectors hold the fields, and PETSc star forests move them between ranks.

Every patch is divided into one block of rows for each rank, so the load is balanced on every
level and after every regrid.
"""

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from solver.mesh.backend import Backend, BlockWriter, EllipticSolver, NodeReader
from solver.mesh.boxes import intersect_ranges, partition_range, range_to_slice
from solver.mesh.krylov import KrylovSolver
from solver.mesh.patch import HALO, SLOT_COUNT, Patch


class PetscBackend(Backend):
    """A `Backend` over all ranks of MPI_COMM_WORLD.

    Parameters
    ----------
    threads
        Threads for each rank. Default: 1, or one for each core if there is only one rank.
    ksp_options
        If not None, the elliptic solves use PETSc's KSP with these options, which may be "".
    """

    def __init__(self, threads: int | None = None, ksp_options: str | None = None) -> None:
        self.world = MPI.COMM_WORLD
        self.rank, self.ranks = self.world.rank, self.world.size
        super().__init__(1 if threads is None and self.ranks > 1 else threads)
        self.use_ksp = ksp_options is not None
        PETSc.Options().insertString(ksp_options or "")
        self._halo_forests: weakref.WeakKeyDictionary[Patch, PETSc.SF] = weakref.WeakKeyDictionary()

    def allocate_array(self, shape: tuple[int, ...]) -> np.ndarray:
        PETSc.garbage_cleanup(PETSc.COMM_WORLD)  # free the objects of the last regrid
        # PETSc is usually built in double precision, so one of its scalars holds two float32.
        scalar_count = -(-4 * int(np.prod(shape)) // np.dtype(PETSc.ScalarType).itemsize)
        vector = PETSc.Vec().createMPI((scalar_count, PETSc.DETERMINE))
        return vector.array.view(np.float32)[: np.prod(shape)].reshape(shape)

    def create_elliptic_solver(self, patch: Patch) -> EllipticSolver:
        return KrylovSolver(patch) if self.use_ksp else super().create_elliptic_solver(patch)

    def create_node_reader(self, patch: Patch, i: np.ndarray, j: np.ndarray) -> NodeReader:
        return _DistributedNodeReader(patch, i, j)

    def create_block_writer(
        self, patch: Patch, rows: range, columns: range, supplied_rows: range
    ) -> BlockWriter:
        return _DistributedBlockWriter(patch, rows, columns, supplied_rows)

    def read_block(self, patch: Patch, slot: int, rows: range, columns: range) -> np.ndarray:
        width = patch.fields.shape[3]
        full_rows = np.empty((2, len(rows), width), np.float32)
        forest = _create_row_forest(patch, np.array(rows, int), None)
        _broadcast_planes(forest, _get_row_datatype(width), patch.fields[slot], full_rows)
        forest.destroy()
        return full_rows[:, :, range_to_slice(columns, patch.first_column)]

    def exchange_halo(self, patch: Patch, slot: int, quantity_count: int = 2) -> None:
        if patch not in self._halo_forests:
            rows = np.setdiff1d(patch.held_rows, patch.owned_rows).astype(int)
            self._halo_forests[patch] = _create_row_forest(patch, rows, rows - patch.first_row)
        planes = patch.fields[slot, :quantity_count]
        datatype = _get_row_datatype(planes.shape[2])
        _broadcast_planes(self._halo_forests[patch], datatype, planes, planes)

    def all_reduce(self, values: np.ndarray) -> None:
        self.world.Allreduce(MPI.IN_PLACE, values)

    def all_gather_into(self, parts: np.ndarray) -> None:
        self.world.Allgather(MPI.IN_PLACE, parts)

    def all_gather[T](self, value: T) -> list[T]:
        return self.world.allgather(value)

    def run_on_root[T](self, task: Callable[[], T]) -> T:
        root_result: Any = None
        if self.rank == 0:
            try:
                root_result = task()
            except Exception as error:
                root_result = error
        result = self.world.bcast(root_result)
        if isinstance(result, Exception):
            raise root_result or result  # rank 0 keeps the traceback
        return result


class _DistributedNodeReader(NodeReader):
    """The nodes may belong to any rank, so `values` is a copy."""

    def __init__(self, patch: Patch, i: np.ndarray, j: np.ndarray) -> None:
        self.flat_fields = patch.flat_fields
        self.values = np.zeros((SLOT_COUNT, 2, len(i)), np.float32)
        self.index = np.arange(len(i), dtype=np.uint32)
        owners, rows = _locate_rows(patch, i)
        nodes = rows * patch.fields.shape[3] + j - patch.first_column
        self.forest = _create_forest(patch.flat_fields.shape[2], None, owners, nodes)

    def fetch_values(self, slot: int) -> None:
        _broadcast_planes(self.forest, MPI.FLOAT, self.flat_fields[slot], self.values[slot])


class _DistributedBlockWriter(BlockWriter):
    """Each row of the block is sent to a buffer on the rank that owns it."""

    def __init__(self, patch: Patch, rows: range, columns: range, supplied_rows: range) -> None:
        self.values = [np.zeros((len(supplied_rows), len(columns)), np.float32)] * SLOT_COUNT
        owned_rows = intersect_ranges(rows, patch.owned_rows)
        self.local_writer = BlockWriter(patch, rows, columns, owned_rows)
        self.buffer = np.zeros_like(self.local_writer.values[0], order="C")
        supplied = np.array(supplied_rows, int)
        owners, local_rows = _locate_rows(patch, supplied)
        buffer_rows = np.minimum(local_rows - HALO, supplied - rows.start)
        self.forest = _create_forest(len(self.buffer), None, owners, buffer_rows)

    def send_values(self, slot: int) -> None:
        datatype = _get_row_datatype(self.buffer.shape[1])
        message = datatype, self.values[slot], self.buffer, MPI.REPLACE
        self.forest.reduceBegin(*message)
        self.forest.reduceEnd(*message)
        self.local_writer.values[slot][:] = self.buffer


def _locate_rows(patch: Patch, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rank that owns each row, and the row's index in that rank's `fields`."""
    ranks = patch.comm.ranks
    starts = np.array([partition_range(patch.box.rows, rank, ranks).start for rank in range(ranks)])
    owners = np.searchsorted(starts, rows, side="right") - 1
    return owners, rows - starts[owners] + HALO


def _create_row_forest(patch: Patch, rows: np.ndarray, leaf_indices: np.ndarray | None) -> PETSc.SF:
    return _create_forest(patch.fields.shape[2], leaf_indices, *_locate_rows(patch, rows))


def _create_forest(
    root_count: int, leaf_indices: np.ndarray | None, owners: np.ndarray, root_indices: np.ndarray
) -> PETSc.SF:
    """Connect leaf k, at `leaf_indices[k]` or else at k, to `root_indices[k]` on `owners[k]`."""
    forest = PETSc.SF().create()
    leaves = None if leaf_indices is None else leaf_indices.astype(PETSc.IntType)
    roots = np.column_stack([owners, root_indices]).astype(PETSc.IntType)
    forest.setGraph(root_count, leaves, roots)
    return forest


def _broadcast_planes(
    forest: PETSc.SF, datatype: MPI.Datatype, roots: np.ndarray, leaves: np.ndarray
) -> None:
    for source, target in zip(roots, leaves, strict=True):
        forest.bcastBegin(datatype, source, target, MPI.REPLACE)
        forest.bcastEnd(datatype, source, target, MPI.REPLACE)


@cache
def _get_row_datatype(width: int) -> MPI.Datatype:
    return MPI.FLOAT.Create_contiguous(width).Commit()
