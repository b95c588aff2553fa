"""Direct solver for (shift − δ²) φ = r on a patch, with Dirichlet boundary values.

δ² is the five-point Laplacian times h². shift = 0 gives the Poisson equation of the streamfunction,
and shift > 0 the Helmholtz equation of implicit diffusion.

A sine transform along y leaves one tridiagonal system along x for each mode k of n:

    −φ[i−1] + (μ + 1/μ) φ[i] − φ[i+1] = r[i],        μ + 1/μ = 4 + shift − 2 cos(π k / n),

with the decay factor μ < 1. The system factors into two first-order recurrences:

    y[i] = r[i] + μ y[i−1],        φ[i] = μ (y[i] + φ[i+1]).

A slab of rows affects the other slabs only through two weighted sums of its r, called its moments.
So each slab is transformed independently, one all-gather exchanges the moments, and each slab
finishes independently. The parallel solve is exact, on threads or on ranks.

Each row is *folded* into its symmetric and antisymmetric halves, which contain only the odd and
only the even modes. That halves the length of the transforms.
"""

from functools import lru_cache

import numpy as np

from solver.common.jit import inner_kernel, kernel
from solver.mesh.patch import Patch

MAX_MATRIX_WIDTH = 192  # cells along y: up to this width, a matrix product is faster than the FFT
FIRST, LAST = 0, 1  # indices of a slab's moments: about its first row, and about its last
BEFORE, AFTER = 0, 1  # indices of a slab's starting values: y before it, and φ after it


class SineSolver:
    """The direct `solver.mesh.backend.EllipticSolver` of one patch.

    Attributes
    ----------
    moments, starting_values
        float32, shape (slabs of all ranks, 2, modes).
    nodal, modal
        For each slab of this rank, its folded rows and their sine coefficients, with shape
        (rows, width). The odd modes come first.
    """

    def __init__(self, patch: Patch) -> None:
        self.comm, self.slabs, self.boundary_rows = patch.comm, patch.slabs, patch.boundary_rows
        self.first_slab = patch.slab_indices.start
        self.slab_lengths = np.array([len(slab) for slab in patch.all_slabs])
        self.width = width = patch.box.north - patch.box.south
        self.moments = np.zeros((len(self.slab_lengths), 2, width), np.float32)
        self.starting_values = np.zeros_like(self.moments)
        self.decay_by_shift: dict[float, tuple[np.ndarray, np.ndarray]] = {}
        # Both use the patch's scratch array, which is free during a solve. The FFT works in place.
        self.nodal, self.modal = (
            [plane[a:b].reshape(-1)[: (b - a) * width].reshape(-1, width) for a, b in self.slabs]
            for plane in (patch.scratch[0], patch.scratch[int(width <= MAX_MATRIX_WIDTH)])
        )
        self.halves = [
            [array.reshape(-1, 2, width // 2).swapaxes(0, 1) for array in pair]
            for pair in zip(self.nodal, self.modal, strict=True)
        ]

    def solve(self, source: np.ndarray, scale: float, shift: float, target: np.ndarray) -> None:
        """Solve (shift − δ²) target = scale · source at the interior nodes. Collective."""
        decay, slab_decay = self._get_decay_factors(shift)

        def transform_slab(n: int) -> None:
            _fold_rhs(source, scale, target, *self.slabs[n], *self.boundary_rows, self.nodal[n])
            _apply_sine_transform(*self.halves[n])
            _compute_moments(self.modal[n], decay, self.moments, self.first_slab + n)

        def finish_slab(n: int) -> None:
            _run_recurrences(self.modal[n], decay, self.starting_values, self.first_slab + n)
            _apply_sine_transform(*self.halves[n], inverse=True)
            _unfold_rows(self.nodal[n], self.slabs[n][0], target)

        slabs = range(len(self.slabs))
        self.comm.run_threaded(transform_slab, slabs)
        self.comm.all_gather_into(self.moments)
        _compute_starting_values(self.moments, decay, slab_decay, self.starting_values)
        self.comm.run_threaded(finish_slab, slabs)

    def _get_decay_factors(self, shift: float) -> tuple[np.ndarray, np.ndarray]:
        """Return μ, shape (modes,), and μ to the power of each slab's length, (slabs, modes)."""
        if shift not in self.decay_by_shift:
            # Only shift 0 and the latest other shift are cached.
            cache = self.decay_by_shift
            self.decay_by_shift = {0.0: cache[0.0]} if 0.0 in cache else {}
            modes = np.arange(1, self.width + 1).reshape(-1, 2).T.ravel()  # odd, then even
            half_diagonal = 2 + shift / 2 - np.cos(np.pi * modes / self.width)
            decay = (1 / (half_diagonal + np.sqrt(half_diagonal**2 - 1))).astype(np.float32)
            self.decay_by_shift[shift] = decay, decay.astype(float) ** self.slab_lengths[:, None]
        return self.decay_by_shift[shift]


def _apply_sine_transform(nodal: np.ndarray, modal: np.ndarray, *, inverse: bool = False) -> None:
    """Transform between folded rows and their modes, both of shape (2, rows, width / 2)."""
    source, target = (modal, nodal) if inverse else (nodal, modal)
    if 2 * source.shape[2] <= MAX_MATRIX_WIDTH:
        np.matmul(source, _build_sine_matrices(source.shape[2], inverse), out=target)
    else:
        _apply_fast_sine_transform(source, target, inverse)


def _apply_fast_sine_transform(source: np.ndarray, target: np.ndarray, inverse: bool) -> None:
    from scipy import fft  # slow to import, and needed only for wide patches

    transform = fft.idst if inverse else fft.dst
    target[0] = transform(source[0], 3, overwrite_x=True)
    target[1, :, :-1] = transform(source[1, :, :-1], 1, overwrite_x=True)
    target[1, :, -1] = 0


@lru_cache(maxsize=64)
def _build_sine_matrices(half_width: int, inverse: bool) -> np.ndarray:
    """Return the matrices of `_apply_fast_sine_transform`, shape (2, half_width, half_width)."""
    nodes = np.arange(1, half_width + 1)
    modes = np.array([2 * nodes - 1, 2 * nodes])
    sines = np.sin(np.pi * nodes[:, None] * modes[:, None, :] / (2 * half_width)).round(12)
    if inverse:
        return np.ascontiguousarray(sines.swapaxes(1, 2) / half_width, np.float32)
    sines[:, :-1] *= 2  # the middle node has no mirror image
    return sines.astype(np.float32)


@inner_kernel
def _fold_rhs(
    source: np.ndarray,
    scale: float,
    target: np.ndarray,
    start: int,
    stop: int,
    west: int,
    east: int,
    out: np.ndarray,
) -> None:
    """Write the folded right-hand side of rows start:stop, including the boundary terms."""
    half = out.shape[1] // 2
    for i in range(start, stop):
        row = out[i - start]
        row[:] = 1e-25  # with 0, the recurrences would decay into subnormal numbers, which are slow
        _add_folded_row(source[i], scale, row)
        if i == west + 1:
            _add_folded_row(target[west], 1.0, row)
        if i == east - 1:
            _add_folded_row(target[east], 1.0, row)
        row[0] += (target[i, 1] + target[i, -2]) / 2
        row[half] += (target[i, 1] - target[i, -2]) / 2


@inner_kernel
def _add_folded_row(values: np.ndarray, scale: float, row: np.ndarray) -> None:
    half = len(row) // 2
    weight = np.float32(scale / 2)
    low, high, symmetric, antisymmetric = values[2:], values[half + 1 :], row[:half], row[half:]
    for j in range(half):
        mirrored = high[np.uint64(half - 1 - j)]
        symmetric[j] += weight * (low[j] + mirrored)
        antisymmetric[j] += weight * (low[j] - mirrored)


@inner_kernel
def _unfold_rows(folded: np.ndarray, start: int, target: np.ndarray) -> None:
    half = folded.shape[1] // 2
    for i in range(len(folded)):
        symmetric, antisymmetric = folded[i, :half], folded[i, half:]
        low, high = target[start + i, 2:], target[start + i, half + 1 :]
        for j in range(half):
            low[j] = symmetric[j] + antisymmetric[j]
        for j in range(half):
            high[np.uint64(half - 1 - j)] = symmetric[j] - antisymmetric[j]


@inner_kernel
def _compute_moments(r: np.ndarray, decay: np.ndarray, moments: np.ndarray, slab: int) -> None:
    """Write Σ μ^distance · r, with the distance from the slab's first row and from its last."""
    first, last = moments[slab, FIRST], moments[slab, LAST]
    first[:] = last[:] = 0
    for i in range(len(r)):
        _accumulate_row(last, decay, r[i])
        _accumulate_row(first, decay, r[len(r) - 1 - i])


@inner_kernel
def _accumulate_row(total: np.ndarray, decay: np.ndarray, row: np.ndarray) -> None:
    for k in range(len(decay)):
        total[k] = row[k] + decay[k] * total[k]


@kernel
def _compute_starting_values(
    moments: np.ndarray, decay: np.ndarray, slab_decay: np.ndarray, starts: np.ndarray
) -> None:
    """Write, for each slab, y on the row before it and φ on the row after it.

    On an infinite line, φ[i] = μ / (1 − μ²) Σ μ^|i − j| r[j]. An image source on each of the two
    boundary rows makes φ vanish on both.
    """
    slab_count = len(moments)
    for k in range(len(decay)):
        mu = np.float64(decay[k])
        # The moments of the whole patch, about its first row and about its last.
        west_moment, east_moment, patch_decay = 0.0, 0.0, 1.0
        for n in range(slab_count):
            west_moment += patch_decay * moments[n, FIRST, k]
            east_moment = moments[n, LAST, k] + slab_decay[n, k] * east_moment
            patch_decay *= slab_decay[n, k]
        boundary_decay = patch_decay * mu  # from one boundary row to the other
        reflection = mu / (1 - boundary_decay * boundary_decay)
        west_image = reflection * (boundary_decay * east_moment - west_moment)
        east_image = reflection * (boundary_decay * west_moment - east_moment)

        east_sum = east_image  # of all sources east of a slab, about the row after it
        for n in range(slab_count - 1, -1, -1):
            starts[n, AFTER, k] = east_sum
            east_sum = moments[n, FIRST, k] + slab_decay[n, k] * east_sum
        y = west_image  # the sum of all sources up to a row, about that row
        for n in range(slab_count):
            starts[n, BEFORE, k] = y
            y = moments[n, LAST, k] + slab_decay[n, k] * y
            starts[n, AFTER, k] = mu / (1 - mu * mu) * (mu * y + starts[n, AFTER, k])


@inner_kernel
def _run_recurrences(r: np.ndarray, decay: np.ndarray, starts: np.ndarray, slab: int) -> None:
    """Overwrite r, shape (rows, modes), by y in a forward sweep and by φ in a backward sweep."""
    y, phi = starts[slab, BEFORE], starts[slab, AFTER]
    for i in range(len(r)):
        _accumulate_row(y, decay, r[i])
        for k in range(len(decay)):
            r[i, k] = y[k]
    for i in range(len(r)):
        row = r[len(r) - 1 - i]
        for k in range(len(decay)):
            phi[k] = decay[k] * (row[k] + phi[k])
        for k in range(len(decay)):
            row[k] = phi[k]
