"""Finite-difference kernels for the vorticity equation, on one slab of a patch.

    ∂ω/∂t = J(ψ, ω) + U ∂ω/∂x + ∇²ω / Re,        J(ψ, ω) = ψ_x ω_y − ψ_y ω_x,

where u = ∂ψ/∂y − U, v = −∂ψ/∂x and ω = −∇²ψ. A step is a backward difference (see
`solver.time_integration`) whose right-hand side is evaluated on ω and ψ extrapolated to the new
time. Arrays are float32 with the layout of `solver.mesh.patch.Patch`; `start` and `stop` are the
local row indices of a slab.
"""

import math

import numpy as np

from solver.common.jit import inner_kernel
from solver.time_integration import (
    compute_effective_step,
    compute_history_weights,
    compute_lagrange_weights,
)

# Coefficient of fourth-order dissipation, in units of U h³. It removes the sawtooth waves that
# central differences reflect from a patch's downstream boundary. Third-order upwinding has 1/12.
DISSIPATION = 0.01
TAG_CLUSTER_DISTANCE = 4  # cells: tagged nodes this close share a box


@inner_kernel
def extrapolate_fields(
    fields: np.ndarray,
    times: np.ndarray,
    t: float,
    start: int,
    stop: int,
    west: int,
    east: int,
    predicted: np.ndarray,
) -> None:
    """Extrapolate ω and ψ in time to `t`, and ω linearly in space one node past the boundary.

    `fields` has shape (3, 2, rows, columns) and the output `predicted` (2, rows, columns). `west`
    and `east` are `Patch.boundary_rows`.
    """
    a, b, c = compute_lagrange_weights(times, t)
    for quantity in range(2):
        first, second = fields[0, quantity, start:stop].flat, fields[1, quantity, start:stop].flat
        third, out = fields[2, quantity, start:stop].flat, predicted[quantity, start:stop].flat
        for n in range((stop - start) * predicted.shape[2]):
            out[n] = np.float32(a) * first[n] + np.float32(b) * second[n] + np.float32(c) * third[n]
    w = predicted[0]
    for i in range(start, stop):
        w[i, 0] = 2 * w[i, 1] - w[i, 2]
        w[i, -1] = 2 * w[i, -2] - w[i, -3]
    for edge, inward in (west, 1), (east, -1):
        if start <= edge < stop and start <= edge + inward < stop and 0 < edge < len(w) - 1:
            for j in range(w.shape[1]):
                w[edge - inward, j] = 2 * w[edge, j] - w[edge + inward, j]


@inner_kernel
def transport_vorticity(
    flat_fields: np.ndarray,
    times: np.ndarray,
    t: float,
    slot: int,
    predicted: np.ndarray,
    start: int,
    stop: int,
    spacing: float,
    viscosity: float,
    stream: float,
    reference_speed: float,
    near_wall: bool,
) -> None:
    """Overwrite the oldest ω, in `slot`, by ω at time `t`, without the bodies' forces.

    The slab is processed as one flat loop, which vectorises well. That leaves invalid values on
    the boundary nodes, which the caller sets afterwards.

    Parameters
    ----------
    flat_fields
        `Patch.flat_fields`, shape (3, 2, rows × columns).
    predicted
        The output of `extrapolate_fields`, shape (2, rows, columns).
    viscosity
        1 / Re, or 0 if the caller solves for diffusion implicitly.
    stream, reference_speed
        The free-stream speed U, and the speed that scales the artificial dissipation.
    near_wall
        Whether to difference U ∂ω/∂x with the Jacobian's stencil, since the two terms nearly
        cancel beside a body at rest. Otherwise it is of fourth order, because vortices that lag
        behind the stream would also drift sideways.
    """
    step = compute_effective_step(times, t)
    history = compute_history_weights(times, t)
    middle, newest = (slot + 1) % 3, (slot + 2) % 3
    oldest_weight, middle_weight = np.float32(history[slot]), np.float32(history[middle])
    newest_weight = np.float32(history[newest])
    advection = np.float32(step / (12 * spacing**2))
    stream *= step / (12 * spacing)
    stream_near, stream_diagonal = (
        np.float32(stream * (4 if near_wall else 8)),
        np.float32(stream if near_wall else 0),
    )
    stream_far = np.float32(0 if near_wall else -stream)
    diffusion = np.float32(step * viscosity / spacing**2)
    dissipation = np.float32(step * DISSIPATION * reference_speed / spacing)
    four, twelve = np.float32(4), np.float32(12)

    row = np.uint64(predicted.shape[2])
    one = np.uint64(1)
    w, p = predicted[0].flat, predicted[1].flat  # ω and ψ
    out, w_middle, w_newest = flat_fields[slot, 0], flat_fields[middle, 0], flat_fields[newest, 0]
    for c in range(np.uint64(start) * row, np.uint64(stop) * row):
        east, west, north, south = c + row, c - row, c + one, c - one
        ne, nw, se, sw = east + one, west + one, east - one, west - one
        jacobian = (  # Arakawa's, which conserves circulation, energy and enstrophy
            w[east] * (p[south] + p[se] - p[north] - p[ne])
            - w[west] * (p[south] + p[sw] - p[north] - p[nw])
            + w[north] * (p[east] + p[ne] - p[west] - p[nw])
            - w[south] * (p[east] + p[se] - p[west] - p[sw])
            + w[ne] * (p[east] - p[north])
            - w[sw] * (p[south] - p[west])
            + w[nw] * (p[north] - p[west])
            - w[se] * (p[east] - p[south])
        )
        near_sum = w[east] + w[west] + w[north] + w[south]
        far_sum = w[east + row] + w[west - row] + w[north + one] + w[south - one]
        value = (
            oldest_weight * out[c]
            + middle_weight * w_middle[c]
            + newest_weight * w_newest[c]
            + advection * jacobian
            + stream_near * (w[east] - w[west])
            + stream_diagonal * (w[ne] - w[nw] + w[se] - w[sw])
            + stream_far * (w[east + row] - w[west - row])
            + diffusion * (near_sum - four * w[c])
            - dissipation * (far_sum - four * near_sum + twelve * w[c])
        )
        out[c] = np.float32(0) if abs(value) < np.float32(1e-20) else value  # subnormals are slow


@inner_kernel
def compute_max_speed(
    psi: np.ndarray, start: int, stop: int, spacing: float, stream: float
) -> float:
    """Return the largest speed in a slab by central differences, or infinity if any is NaN."""
    free = np.float32(2 * spacing * stream)  # the free stream's difference in ψ over two cells
    max_square = np.float32(0)
    for i in range(start, stop):
        for j in range(2, psi.shape[1] - 2):
            square = (psi[i, j + 1] - psi[i, j - 1] - free) ** 2 + (
                psi[i + 1, j] - psi[i - 1, j]
            ) ** 2
            if not square <= max_square:
                max_square = np.float32(np.inf) if math.isnan(square) else square
    return math.sqrt(max_square) / (2 * spacing)


@inner_kernel
def tag_nodes(w: np.ndarray, start: int, stop: int, threshold: float, boxes: np.ndarray) -> int:
    """Cluster the nodes with |δx² ω| + |δy² ω| > `threshold` into boxes, and return their count.

    That sum times h estimates the error in velocity. The output `boxes` has shape (capacity, 4),
    and receives the local indices west, east, south and north.
    """
    count = 0
    two, limit = np.float32(2), np.float32(threshold)
    for i in range(start, stop):
        west, row, east = w[i - 1], w[i], w[i + 1]
        for j in range(2, len(row) - 2):
            indicator = abs(east[j] - two * row[j] + west[j]) + abs(
                row[j + 1] - two * row[j] + row[j - 1]
            )
            if indicator <= limit:
                continue
            n = count - 1
            while n >= 0 and not (
                i <= boxes[n, 1] + TAG_CLUSTER_DISTANCE
                and boxes[n, 2] - TAG_CLUSTER_DISTANCE <= j <= boxes[n, 3] + TAG_CLUSTER_DISTANCE
            ):
                n -= 1
            if n < 0 and count < len(boxes):
                n, count = count, count + 1
                boxes[n, 0], boxes[n, 2], boxes[n, 3] = i, j, j
            # If `boxes` is full, n is -1 and the last box grows.
            boxes[n, 1], boxes[n, 2], boxes[n, 3] = i, min(boxes[n, 2], j), max(boxes[n, 3], j)
    return count
