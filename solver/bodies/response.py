"""The markers' response matrix: the velocity at each marker due to a unit impulse at each.

With the stencils W of `solver.bodies.delta_kernel` and the Green's function G of the five-point
Laplacian, it is W G Wᵀ, in units of cells. For n markers its shape is (2 n, 2 n), with the x and y
components interleaved.
"""

import numpy as np

from solver.bodies.delta_kernel import DeltaKernel
from solver.common.jit import kernel

# Regularisation for moving markers, in units of the mean diagonal entry: a multiple of the
# identity, and a penalty on differences between markers within NEIGHBOUR_DISTANCE cells. The true
# response is then at most about 1.7 times the regularised one.
DIAGONAL_PENALTY, DIFFERENCE_PENALTY, NEIGHBOUR_DISTANCE = 0.003, 0.08, 2.0


def compute_response_matrix(markers: DeltaKernel) -> np.ndarray:
    """Return W G Wᵀ on an unbounded lattice.

    The response on a bounded patch is never larger. So corrections made with this matrix never
    overshoot, and it stays valid when the patch changes.
    """
    west, east, south, north = markers.box
    green = compute_lattice_green_function(east - west + 1, north - south + 1)
    return _assemble_response(markers.first_nodes, markers.weights, green)


def invert_regularized(response: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the regularised inverse of `response`, for markers at `positions` x + iy, in cells."""
    is_near = abs(positions[:, None] - positions) < NEIGHBOUR_DISTANCE
    diagonal = DIAGONAL_PENALTY + DIFFERENCE_PENALTY * is_near.sum(axis=1)
    penalty = np.diag(diagonal) - DIFFERENCE_PENALTY * is_near
    return np.linalg.inv(response + response.diagonal().mean() * np.kron(penalty, np.eye(2)))


def compute_lattice_green_function(row_count: int, column_count: int) -> np.ndarray:
    """Return G[i, j] with −δ² G = 1 at the origin and 0 elsewhere, and G[0, 0] = 0.

    Its Fourier integral along i is evaluated by composite Gauss–Legendre quadrature.
    """
    panels = max(row_count, column_count) // 4 + 4
    nodes, weights = np.polynomial.legendre.leggauss(16)
    angle = (np.pi / panels * (np.arange(panels)[:, None] + (nodes + 1) / 2)).ravel()
    rate = np.arccosh(2 - np.cos(angle))
    weights = np.tile(weights, panels) / (4 * panels * np.sinh(rate))
    decay = np.exp(-np.minimum(np.outer(rate, np.arange(column_count)), 100))
    return (np.cos(np.outer(np.arange(row_count), angle)) * weights) @ decay - weights.sum()


@kernel
def _assemble_response(
    first_nodes: np.ndarray, weights: np.ndarray, green: np.ndarray
) -> np.ndarray:
    response = np.empty((len(first_nodes), len(first_nodes)))
    for m in range(len(first_nodes)):
        for n in range(m + 1):
            total = 0.0
            for a in range(16):
                i = first_nodes[m, 0] + a // 4 - first_nodes[n, 0]
                j = first_nodes[m, 1] + a % 4 - first_nodes[n, 1]
                for b in range(16):
                    pair = np.float64(weights[m, a // 4, a % 4]) * weights[n, b // 4, b % 4]
                    total += pair * green[abs(i - b // 4), abs(j - b % 4)]
            response[m, n] = response[n, m] = total
    return response
