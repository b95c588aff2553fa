"""Interpolation and force spreading between markers and a patch, by a regularised delta kernel."""

import math

import numpy as np

from solver.common.bspline import compute_bspline_weights
from solver.common.jit import inner_kernel
from solver.mesh.boxes import IndexBox
from solver.mesh.grids import NestedGrids
from solver.mesh.patch import STREAMFUNCTION, VORTICITY, Patch


class DeltaKernel:
    """The 4 × 4 stencils that couple n points to the nodes of one mesh level.

    Point m has stencil 2 m for its x component and 2 m + 1 for its y component. Stencil k gives
    the velocity W[k]·ψ / h, and a force F[k] produces vorticity at the rate F[k] W[k] / h³. The
    weights are the curl of a bicubic B-spline, so the interpolated velocity is divergence-free and
    nearly independent of a point's position within its cell. Forces on moving bodies stay smooth.

    Points and vectors are complex numbers x + iy, with shape (n,).

    Attributes
    ----------
    first_nodes
        The indices (i, j) of each stencil's first node, shape (2 n, 2).
    weights
        W, float32, shape (2 n, 4, 4).
    """

    def __init__(self, points: np.ndarray, grids: NestedGrids, level: int) -> None:
        self.origin, self.spacing = complex(grids.x, grids.y), grids.get_spacing(level)
        self.first_nodes = np.empty((2 * len(points), 2), np.int64)
        self.weights = np.empty((2 * len(points), 4, 4), np.float32)
        self._sums = np.zeros(2 * len(points), np.float32)
        self.move_to(points)

    def move_to(self, points: np.ndarray) -> None:
        _compute_stencils(points, self.origin, self.spacing, self.first_nodes, self.weights)

    @property
    def box(self) -> IndexBox:
        """The bounding box of all stencils."""
        west, south = self.first_nodes.min(0).tolist()
        east, north = self.first_nodes.max(0).tolist()
        return IndexBox(west, east + 3, south, north + 3)

    def interpolate_velocity(self, patch: Patch) -> np.ndarray:
        """Return the velocity at the points, without the free stream. Collective."""
        apply_stencils(self.first_nodes, self.weights, patch, STREAMFUNCTION, self._sums)
        return self._sums.view(np.complex64) / self.spacing

    def spread_impulses(self, patch: Patch, impulses: np.ndarray, scale: complex = 1.0) -> None:
        """Add to the patch's ω the curl of the point impulses `scale` × `impulses`."""
        origin = patch.first_row, patch.first_column
        strengths = (impulses * (scale / self.spacing**3)).view(float)
        _scatter_add(self.first_nodes, self.weights, *origin, strengths, patch.current[VORTICITY])


def apply_stencils(
    first_nodes: np.ndarray, weights: np.ndarray, patch: Patch, quantity: int, out: np.ndarray
) -> None:
    """Write each 4 × 4 stencil's weighted sum of `quantity` to `out`. Collective."""
    origin, rows = (patch.first_row, patch.first_column), patch.to_local_rows(patch.owned_rows)
    _gather_sums(first_nodes, weights, *origin, patch.current[quantity], *rows, out)
    patch.comm.all_reduce(out)


@inner_kernel
def _compute_stencils(
    points: np.ndarray,
    origin: complex,
    spacing: float,
    first_nodes: np.ndarray,
    weights: np.ndarray,
) -> None:
    for m in range(len(points)):
        x, y = (points[m] - origin).real / spacing, (points[m] - origin).imag / spacing
        row, column = math.floor(x) - 1, math.floor(y) - 1
        value_x = compute_bspline_weights(x - row - 1, 1.0, 0)
        slope_x = compute_bspline_weights(x - row - 1, 1.0, 1)
        value_y = compute_bspline_weights(y - column - 1, 1.0, 0)
        slope_y = compute_bspline_weights(y - column - 1, 1.0, 1)
        for n in range(2 * m, 2 * m + 2):
            first_nodes[n, 0], first_nodes[n, 1] = row, column
        for a in range(4):
            for b in range(4):
                weights[2 * m, a, b] = value_x[a] * slope_y[b]
                weights[2 * m + 1, a, b] = -slope_x[a] * value_y[b]


@inner_kernel
def _gather_sums(
    first_nodes: np.ndarray,
    weights: np.ndarray,
    first_row: int,
    first_column: int,
    values: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Compute W · values, summing only over the rows start:stop that this rank owns."""
    for m in range(len(first_nodes)):
        row, column = first_nodes[m, 0] - first_row, first_nodes[m, 1] - first_column
        total = np.float32(0)
        for a in range(4):
            if start <= row + a < stop and 0 <= column <= values.shape[1] - 4:
                for b in range(4):
                    total += weights[m, a, b] * values[row + a, np.uint64(column + b)]
        out[m] = total


@inner_kernel
def _scatter_add(
    first_nodes: np.ndarray,
    weights: np.ndarray,
    first_row: int,
    first_column: int,
    strengths: np.ndarray,
    w: np.ndarray,
) -> None:
    """Add Wᵀ · strengths to `w`, including its halo rows."""
    for m in range(len(first_nodes)):
        row, column = first_nodes[m, 0] - first_row, first_nodes[m, 1] - first_column
        strength = np.float32(strengths[m])
        for a in range(4):
            if 0 <= row + a < len(w) and 0 <= column <= w.shape[1] - 4:
                for b in range(4):
                    w[row + a, np.uint64(column + b)] += strength * weights[m, a, b]
