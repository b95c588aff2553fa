"""Access to patch data in one process. `solver.mesh.petsc` has the MPI version."""

from typing import Protocol

import numpy as np

from solver.mesh.boxes import range_to_slice
from solver.mesh.communicator import Communicator
from solver.mesh.patch import VORTICITY, Patch
from solver.mesh.poisson import SineSolver


class EllipticSolver(Protocol):
    """A Poisson and Helmholtz solver for one patch."""

    def solve(self, source: np.ndarray, scale: float, shift: float, target: np.ndarray) -> None:
        """Solve (shift − δ²) target = scale · source at the interior nodes. Collective.

        δ² is the five-point Laplacian times h². The boundary nodes of `target` hold the Dirichlet
        values. Both arrays have the shape of `Patch.current[quantity]`, and may be the same array.
        """


class NodeReader:
    """Reads the nodes (i, j) of a patch: node k is `values[slot, quantity, index[k]]`."""

    def __init__(self, patch: Patch, i: np.ndarray, j: np.ndarray) -> None:
        self.values = patch.flat_fields
        self.index = patch.to_flat_index(i, j)

    def fetch_values(self, slot: int) -> None:
        """Update `values[slot]`. In one process it is a view of the patch, so this is a no-op."""


class BlockWriter:
    """Writes ω on a block of a patch's nodes. This rank fills `values[slot]`: `supplied_rows`."""

    def __init__(self, patch: Patch, rows: range, columns: range, supplied_rows: range) -> None:
        block = (
            range_to_slice(supplied_rows, patch.first_row),
            range_to_slice(columns, patch.first_column),
        )
        self.values = list(patch.fields[:, VORTICITY, *block])

    def send_values(self, slot: int) -> None:
        """Deliver `values[slot]`. In one process it is a view of the patch, so this is a no-op."""


class Backend(Communicator):
    """A communicator that also solves on patches and moves their nodes between ranks."""

    def create_elliptic_solver(self, patch: Patch) -> EllipticSolver:
        return SineSolver(patch)

    def create_node_reader(self, patch: Patch, i: np.ndarray, j: np.ndarray) -> NodeReader:
        return NodeReader(patch, i, j)

    def create_block_writer(
        self, patch: Patch, rows: range, columns: range, supplied_rows: range
    ) -> BlockWriter:
        return BlockWriter(patch, rows, columns, supplied_rows)

    def read_block(self, patch: Patch, slot: int, rows: range, columns: range) -> np.ndarray:
        """Return ω and ψ on a block, with shape (2, rows, columns).

        Collective. Each rank requests its own block, which may be empty.
        """
        block = range_to_slice(rows, patch.first_row), range_to_slice(columns, patch.first_column)
        return patch.fields[slot, :, *block]

    def exchange_halo(self, patch: Patch, slot: int, quantity_count: int = 2) -> None:
        """Update the copies of neighbouring ranks' rows, for the first `quantity_count` fields."""
