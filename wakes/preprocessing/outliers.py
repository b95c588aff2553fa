"""Copying of a source's frames, with NaN for fill values and outliers."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from solver.common.jit import kernel

_ALWAYS_FILL_VALUE = 1e19  # and above: NetCDF's default 9.97e36, and models' 1e20 to 1e38
_MIN_FILL_VALUE = 99  # a smaller magnitude is never treated as a fill value
_FILL_DIGITS = re.compile(r"9\.9+0*e|3\.276[678]00e|1\.000000e\+(09|1)")  # -9999, 32767, -1e10
# The normalised median test of Westerweel and Scarano (2005). They allow for noise of 0.1 pixel;
# here that is a fraction of the median speed, so that units do not matter.
_MEDIAN_THRESHOLD, _NOISE_FRACTION = 3.0, 0.05
# Computed data have sharp but valid features, so a spike's residual must be this many times larger
# than its neighbours'.
_SPIKE_THRESHOLD = 20.0


def mask_fill_values(values: np.ndarray) -> np.ndarray:
    """Return `values` with NaN for sentinels such as -9999, if they are over 3 times all others."""
    magnitudes = np.abs(values)
    if not np.fmax.reduce(magnitudes, axis=None) >= _MIN_FILL_VALUE:
        return values
    is_fill = magnitudes >= _ALWAYS_FILL_VALUE
    while (largest := np.nanmax(magnitudes, where=~is_fill, initial=0)) >= _MIN_FILL_VALUE:
        is_largest = magnitudes == largest
        next_largest = np.nanmax(magnitudes, where=~(is_fill | is_largest), initial=0)
        if not (_FILL_DIGITS.match(f"{largest:.6e}") and largest > 3 * next_largest):
            break
        is_fill |= is_largest
    return np.where(is_fill, np.nan, values)


class FrameStatistics(NamedTuple):
    """A summary of a layer's frames as they were read."""

    checksums: np.ndarray  # of each frame's valid vectors
    max_speed: float
    outlier_counts: np.ndarray  # (x, y): the number of frames in which each node was an outlier


def copy_valid_vectors(
    frames: Iterable[tuple[np.ndarray, np.ndarray]],
    solid: np.ndarray,
    out: Sequence[np.ndarray],
    measured: bool,
    exact: bool,
) -> FrameStatistics:
    """Copy frames to `out` as u + iv, with NaN for invalid vectors, fill values and outliers.

    Parameters
    ----------
    frames
        u and v for each frame, each of shape (y, x).
    solid
        The mask (y, x) of nodes whose values are discarded.
    out
        A complex array (x, y) for each frame.
    measured, exact
        As in `GriddedSource`. They select the outlier test, or none.
    """
    checksums, max_speed = np.zeros(len(out), "<u8"), 0.0
    outlier_counts = np.zeros(solid.shape, np.int32)
    solid = np.ascontiguousarray(solid)
    squares = np.empty(solid.shape, np.float32)
    vectors = np.empty(solid.shape, np.complex64)
    for n, (u, v) in enumerate(frames):
        with np.errstate(over="ignore"):
            u, v = (np.require(component, np.float32, ["C", "W"]) for component in (u, v))
        _interleave_components(u, v, solid, vectors, squares)
        if not exact and squares.max() >= _MIN_FILL_VALUE**2:
            u, v = mask_fill_values(u), mask_fill_values(v)
            _interleave_components(u, v, solid, vectors, squares)
        if not exact and (is_outlier := _find_outliers(vectors, squares, measured)) is not None:
            _interleave_components(u, v, solid | is_outlier, vectors, squares)
            outlier_counts += is_outlier
        max_speed = float(np.fmax(max_speed, abs(complex(vectors.flat[squares.argmax()]))))
        checksums[n] = _compute_checksum(vectors.view(np.uint64).ravel())
        out[n][:] = vectors.T
    return FrameStatistics(checksums, max_speed, outlier_counts.T)


def _find_outliers(frame: np.ndarray, squares: np.ndarray, measured: bool) -> np.ndarray | None:
    """Return a mask, or None. In computed data, only spikes twice as fast as all else count."""
    fastest = divmod(int(squares.argmax()), squares.shape[1])
    if squares[fastest] <= 0:
        return None
    if measured:
        return _apply_median_test(frame, _NOISE_FRACTION * float(np.nanmedian(np.abs(frame))))
    if not _is_spike(frame, *fastest):
        return None
    is_spike = _find_spikes(frame)
    max_other_square = squares.max(where=~is_spike, initial=0)
    return is_spike & (squares > 4 * max_other_square) if max_other_square > 0 else None


@kernel
def _interleave_components(
    u: np.ndarray, v: np.ndarray, mask: np.ndarray, vectors: np.ndarray, squares: np.ndarray
) -> None:
    """Write u + iv to `vectors` and the squared speed to `squares`; NaN and -1 where invalid."""
    flat_u, flat_v, flat_mask, flat_squares = u.ravel(), v.ravel(), mask.ravel(), squares.ravel()
    components = vectors.ravel().view(np.float32)
    for n in range(len(flat_u)):  # two simple loops, which the compiler can vectorise
        a, b = flat_u[n], flat_v[n]
        is_valid = (abs(a) < np.float32(np.inf)) & (abs(b) < np.float32(np.inf)) & ~flat_mask[n]
        flat_squares[n] = a * a + b * b if is_valid else np.float32(-1)
    for n in range(len(flat_u)):
        a, b, is_valid = flat_u[n], flat_v[n], flat_squares[n] >= 0
        components[2 * n] = a if is_valid else np.float32(np.nan)
        components[2 * n + 1] = b if is_valid else np.float32(np.nan)


@kernel
def _compute_checksum(words: np.ndarray) -> np.uint64:
    """Return a machine-independent integer hash. SHA-256 would cost more than the whole import."""
    total = offset = np.uint64(0)
    for n in range(len(words)):
        offset += np.uint64(0x9E3779B97F4A7C15)  # makes the sum depend on the order
        word = words[n] + offset
        total += (word >> np.uint64(32)) * (word & np.uint64(0xFFFFFFFF)) + word
    return total


@kernel
def _get_neighbours(frame: np.ndarray, i: int, j: int) -> np.ndarray:
    """Return the valid vectors among a node's eight neighbours."""
    neighbours, count = np.empty(8, np.complex128), 0
    for p in range(max(i - 1, 0), min(i + 2, frame.shape[0])):
        for q in range(max(j - 1, 0), min(j + 2, frame.shape[1])):
            if (p != i or q != j) and not math.isnan(frame[p, q].real):
                neighbours[count] = frame[p, q]
                count += 1
    return neighbours[:count]


@kernel
def _select_order_statistic(values: np.ndarray, rank: float) -> float:
    """Return sorted(values)[rank], interpolated linearly for a fractional `rank`."""
    total = 0.0
    for n in range(len(values)):
        index = 0
        for m in range(len(values)):
            index += values[m] < values[n] or (values[m] == values[n] and m < n)
        total += values[n] * max(1 - abs(index - rank), 0.0)
    return total


@kernel
def _compute_residuals(frame: np.ndarray, i: int, j: int) -> tuple[float, float, float]:
    """Return three distances from the median of a node's neighbours.

    They are the node's own distance, and the median and second largest of its neighbours'.
    """
    neighbours = _get_neighbours(frame, i, j)
    if len(neighbours) < 3 or math.isnan(frame[i, j].real):
        return 0.0, 0.0, 0.0
    middle = (len(neighbours) - 1) / 2
    median = complex(
        _select_order_statistic(neighbours.real, middle),
        _select_order_statistic(neighbours.imag, middle),
    )
    distances = np.empty(len(neighbours))
    for n in range(len(neighbours)):
        distances[n] = abs(neighbours[n] - median)
    return (
        abs(frame[i, j] - median),
        _select_order_statistic(distances, middle),
        _select_order_statistic(distances, len(neighbours) - 2.0),
    )


@kernel
def _apply_median_test(frame: np.ndarray, noise: float) -> np.ndarray:
    """Return the mask of the vectors that fail the normalised median test."""
    is_outlier = np.zeros(frame.shape, np.bool_)
    for i in range(frame.shape[0]):
        for j in range(frame.shape[1]):
            residual, median, second_largest = _compute_residuals(frame, i, j)
            # In a thin jet or shear layer, at least two neighbours have a similar residual.
            if residual > _MEDIAN_THRESHOLD * (median + noise) and residual > 1.5 * second_largest:
                is_outlier[i, j] = not _matches_extrapolation(frame, i, j, residual / 3)
    return is_outlier


@kernel
def _matches_extrapolation(frame: np.ndarray, i: int, j: int, tolerance: float) -> bool:
    """Test a node at an edge, where the median of one-sided neighbours misses a true gradient."""
    if len(_get_neighbours(frame, i, j)) == 8:
        return False
    for p in range(-1, 2):
        for q in range(-1, 2):
            if (p or q) and 0 <= i + 2 * p < frame.shape[0] and 0 <= j + 2 * q < frame.shape[1]:
                near, far = frame[i + p, j + q], frame[i + 2 * p, j + 2 * q]
                if abs(2 * near - far - frame[i, j]) < tolerance:
                    return True
    return False


@kernel
def _is_spike(frame: np.ndarray, i: int, j: int) -> bool:
    residual, _, second_largest = _compute_residuals(frame, i, j)
    return residual > _SPIKE_THRESHOLD * second_largest


@kernel
def _find_spikes(frame: np.ndarray) -> np.ndarray:
    is_spike = np.zeros(frame.shape, np.bool_)
    for i in range(frame.shape[0]):
        for j in range(frame.shape[1]):
            is_spike[i, j] = _is_spike(frame, i, j)
    return is_spike
