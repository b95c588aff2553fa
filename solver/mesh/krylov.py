"""Elliptic solves with PETSc's KSP, as an alternative to `solver.mesh.poisson`."""

import numpy as np
from petsc4py import PETSc

from solver.errors import ComputationError, InputError
from solver.mesh.boxes import intersect_ranges
from solver.mesh.patch import Patch

RELATIVE_TOLERANCE = 1e-8  # the bodies' forces are differences of ψ, and amplify its errors


class KrylovSolver:
    """The iterative `solver.mesh.backend.EllipticSolver` of one patch.

    It uses conjugate gradients with algebraic multigrid, unless PETSc's options say otherwise.
    """

    def __init__(self, patch: Patch) -> None:
        box = patch.box
        rows = intersect_ranges(patch.owned_rows, box.rows[1:-1])
        self.interior = slice(*patch.to_local_rows(rows)), slice(2, -2)
        self.boundary_rows = patch.boundary_rows
        self.row_count, self.column_count = len(box.rows) - 2, len(box.columns) - 2
        self.rows = np.array(rows, int) - box.west - 1  # this rank's, among the interior rows
        self.solvers: dict[bool, tuple[float, PETSc.KSP]] = {}  # (shift, KSP) by shift > 0

    def solve(self, source: np.ndarray, scale: float, shift: float, target: np.ndarray) -> None:
        """Solve (shift − δ²) target = scale · source at the interior nodes. Collective."""
        rows, columns = self.interior
        rhs = scale * source[self.interior].astype(float)
        rhs[:, 0] += target[rows, 1]
        rhs[:, -1] += target[rows, -2]
        for boundary, adjacent in zip(self.boundary_rows, (0, self.row_count - 1), strict=True):
            if adjacent in self.rows:
                rhs[adjacent - self.rows[0]] += target[boundary, columns]

        if self.solvers.get(shift > 0, (None,))[0] != shift:
            ksp = self._create_ksp(shift)
            self.solvers[shift > 0] = shift, ksp
            self.solution, self.rhs = ksp.getOperators()[0].createVecs()
        ksp = self.solvers[shift > 0][1]
        self.rhs.array[:] = rhs.ravel()
        ksp.solve(self.rhs, self.solution)
        if ksp.getConvergedReason() < 0:
            raise ComputationError(
                f"PETSc's KSP did not converge (reason {ksp.getConvergedReason()}); "
                "choose other KSP options"
            )
        target[self.interior] = self.solution.array_r.reshape(rhs.shape)

    def _create_ksp(self, shift: float) -> PETSc.KSP:
        """Assemble this rank's rows of the five-point matrix in CSR form, and set up a solver."""
        i = self.rows[:, None, None] + np.array([-1, 0, 0, 0, 1])
        j = np.arange(self.column_count)[:, None] + np.array([0, -1, 0, 1, 0])
        inside = (i >= 0) & (i < self.row_count) & (j >= 0) & (j < self.column_count)
        indptr = np.append(0, np.cumsum(inside.sum(axis=2))).astype(PETSc.IntType)
        indices = (i * self.column_count + j)[inside].astype(PETSc.IntType)
        values = np.broadcast_to(np.array([-1.0, -1, 4 + shift, -1, -1]), inside.shape)[inside]
        size = len(self.rows) * self.column_count, self.row_count * self.column_count
        matrix = PETSc.Mat().createAIJ((size, size), csr=(indptr, indices, values))
        matrix.setOption(PETSc.Mat.Option.SPD, True)

        ksp = PETSc.KSP().create()
        ksp.setOperators(matrix)
        ksp.setType("cg")
        ksp.setTolerances(rtol=RELATIVE_TOLERANCE)
        ksp.getPC().setType("gamg")
        try:
            ksp.setFromOptions()
            ksp.setUp()
        except PETSc.Error as error:
            cause = str(error).splitlines()[-1].removeprefix("[0] ").rstrip(".")
            raise InputError(f"PETSc rejected the KSP options ({cause}); correct them") from None
        return ksp
