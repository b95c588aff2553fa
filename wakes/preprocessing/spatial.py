"""Interpolation of missing vectors in space by Laplace's equation, and its hold-out test.

A frame is an array (x, y) of u + iv, with NaN where there is no valid vector. `indices` is a
buffer of a frame's shape, which holds -1 between calls.
"""

import math
from typing import NamedTuple

import numpy as np

from solver.common.jit import inner_kernel, kernel

_MAX_DEPTH = 24  # nodes from valid data; beyond it the solve is slow, and the test would fail
_RELATIVE_TOLERANCE = 1e-4  # of the iteration, far below any interpolation error
_STEPS = ((1, 0), (-1, 0), (0, 1), (0, -1))
_NO_VALUE = complex(np.nan, np.nan)
_BESIDE, _OTHER_FRAMES, _RING = range(3)  # the hold-out tests; see `interpolate_in_space`
_VALID, _ABSENT = -1, -2  # a link's value, unless it is the index of another node of the gap


class _Buffers(NamedTuple):
    """Work arrays for one gap and its ring, the valid nodes that adjoin it."""

    indices: np.ndarray
    nodes: np.ndarray  # (node, 2)
    links: np.ndarray  # (node, side)
    values: np.ndarray  # (2, node): the solution, and the sum of the valid neighbours
    counts: np.ndarray  # each node's number of neighbours, or its depth


@kernel
def group_nodes(nodes: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort `nodes` into connected gaps by flood fill. Also return the gaps' boundaries."""
    for k in range(len(nodes)):
        indices[nodes[k, 0], nodes[k, 1]] = k
    ordered, starts = np.empty_like(nodes), np.empty(len(nodes) + 1, np.int64)
    node_count = gap_count = 0
    for seed in range(len(nodes)):
        if indices[nodes[seed, 0], nodes[seed, 1]] < 0:
            continue
        starts[gap_count] = current = node_count
        ordered[node_count, 0], ordered[node_count, 1] = nodes[seed, 0], nodes[seed, 1]
        indices[nodes[seed, 0], nodes[seed, 1]] = -1
        gap_count, node_count = gap_count + 1, node_count + 1
        while current < node_count:
            for di, dj in _STEPS:
                i, j = ordered[current, 0] + di, ordered[current, 1] + dj
                if 0 <= i < len(indices) and 0 <= j < indices.shape[1] and indices[i, j] >= 0:
                    ordered[node_count, 0], ordered[node_count, 1], indices[i, j] = i, j, -1
                    node_count += 1
            current += 1
    starts[gap_count] = node_count
    return ordered, starts[: gap_count + 1]


def interpolate_in_space(
    frames: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    is_selected: np.ndarray,
    indices: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fill the selected gaps of `frames[0]`, which `group_nodes` has ordered.

    Returns each node's estimate, and each gap's mean squared hold-out error, noise and depth; NaN
    where there is none. The error is the largest of three tests. They withhold the gap's shape
    beside the gap, its shape in the other `frames`, and the ring of valid nodes around it; only the
    last detects a vortex core, since the flow beside one is harmonic.
    """
    estimates, depths = (
        np.full(len(nodes), _NO_VALUE, np.complex64),
        np.full(len(starts) - 1, np.nan),
    )
    extents = np.maximum.reduceat(nodes, starts[:-1]) - np.minimum.reduceat(nodes, starts[:-1]) + 1
    # For each gap and test: the sums of squared errors and of noise, and the count of each.
    totals = np.zeros((len(depths), 3, 4))
    gaps, size = np.flatnonzero(is_selected), 5 * np.diff(starts).max()
    buffers = _Buffers(
        indices,
        np.empty((size, 2), np.int64),
        np.empty((size, 4), np.int64),
        np.empty((2, size), complex),
        np.empty(size, np.int64),
    )
    _fill_and_test(frames, nodes, starts, gaps, extents, buffers, estimates, depths, totals)
    errors = (totals[..., 0] / totals[..., 1].clip(1)).max(axis=1)
    _, error_counts, noise_sums, noise_counts = totals[:, :_RING].sum(axis=1).T
    errors, noises = np.where(error_counts, [errors, noise_sums / noise_counts.clip(1)], np.nan)
    return estimates, errors, noises, depths


@kernel
def _fill_and_test(
    frames: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    gaps: np.ndarray,
    extents: np.ndarray,
    buffers: _Buffers,
    estimates: np.ndarray,
    depths: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Compute each gap's fill and tests in one loop, since each inlined solver adds compile time.

    A shifted shape uses only the neighbours that the gap has, so an extrapolation is tested as one.
    """
    members, ring_pass = buffers.nodes, len(frames) + 4
    for gap in gaps:
        size = starts[gap + 1] - starts[gap]
        for k in range(size):
            members[k, 0], members[k, 1] = nodes[starts[gap] + k, 0], nodes[starts[gap] + k, 1]
        count, depth = size, 0
        for pass_index in range(ring_pass + 1):
            if pass_index == ring_pass:
                if depth == 1:  # the ring of such a thin gap would be a much harder test
                    break
                count = _add_ring(buffers, size)
            if pass_index == 0 or pass_index == ring_pass:
                _link_nodes(frames[0], buffers, count)
                depth = _measure_depth(buffers, count)
            if pass_index == 0:
                depths[gap] = depth
            if depth > _MAX_DEPTH:
                break

            frame, test, di, dj = frames[0], _RING, 0, 0
            if pass_index < len(frames):
                frame, test = frames[pass_index], _OTHER_FRAMES
            elif pass_index < ring_pass:
                test, (di, dj) = _BESIDE, _STEPS[pass_index - len(frames)]
                shift = min(extents[gap, 0 if di else 1], 2 * depth + 1) + 1
                di, dj = di * shift, dj * shift
            if _solve_laplace(frame, buffers, count, di, dj, depth):
                if pass_index > 0:
                    _score_test(frame, buffers, count, di, dj, test == _RING, totals[gap, test])
                for k in range(size if pass_index == 0 else 0):
                    estimates[starts[gap] + k] = buffers.values[0, k]


@kernel
def measure_noise(values: np.ndarray, samples: np.ndarray) -> float:
    """Return the mean squared residual at the `samples` (frame, i, j) of `values`."""
    total, count = 0.0, 0
    for k in range(len(samples)):
        residual = _compute_residual(values[samples[k, 0]], samples[k, 1], samples[k, 2])
        if not math.isnan(residual):
            total, count = total + residual, count + 1
    return total / max(count, 1)


@inner_kernel
def _is_inside(frame: np.ndarray, i: int, j: int) -> bool:
    return 0 <= i < frame.shape[0] and 0 <= j < frame.shape[1]


@inner_kernel
def _get_value(frame: np.ndarray, i: int, j: int) -> complex:
    return complex(frame[i, j]) if _is_inside(frame, i, j) else _NO_VALUE


@inner_kernel
def _compute_residual(frame: np.ndarray, i: int, j: int) -> float:
    """Estimate a vector's noise: its squared distance from the cubics through its neighbours."""
    total, count = 0j, 0
    for di, dj in (1, 0), (0, 1):
        near = _get_value(frame, i + di, j + dj) + _get_value(frame, i - di, j - dj)
        far = _get_value(frame, i + 2 * di, j + 2 * dj) + _get_value(frame, i - 2 * di, j - 2 * dj)
        if not math.isnan(near.real):
            total += 0.5 * near if math.isnan(far.real) else (4 * near - far) * (1 / 6)
            count += 1
    residual = total * (1 / max(count, 1)) - _get_value(frame, i, j)
    return residual.real**2 + residual.imag**2 if count else np.nan


@inner_kernel
def _link_nodes(frame: np.ndarray, buffers: _Buffers, count: int) -> None:
    """Record in `buffers.links` the four neighbours of each of the first `count` nodes."""
    indices, nodes, links = buffers.indices, buffers.nodes, buffers.links
    for k in range(count):
        indices[nodes[k, 0], nodes[k, 1]] = k
    for k in range(count):
        for side in range(4):
            i, j = nodes[k, 0] + _STEPS[side][0], nodes[k, 1] + _STEPS[side][1]
            links[k, side] = _ABSENT
            if _is_inside(frame, i, j) and (indices[i, j] >= 0 or not math.isnan(frame[i, j].real)):
                links[k, side] = indices[i, j]
    for k in range(count):
        indices[nodes[k, 0], nodes[k, 1]] = -1


@inner_kernel
def _add_ring(buffers: _Buffers, size: int) -> int:
    """Append the valid neighbours of the first `size` nodes, and return the new count."""
    indices, nodes, count = buffers.indices, buffers.nodes, size
    for k in range(size):
        for side in range(4):
            i, j = nodes[k, 0] + _STEPS[side][0], nodes[k, 1] + _STEPS[side][1]
            if buffers.links[k, side] == _VALID and indices[i, j] < 0:
                nodes[count, 0], nodes[count, 1], indices[i, j] = i, j, count
                count += 1
    return count


@inner_kernel
def _measure_depth(buffers: _Buffers, count: int) -> int:
    """Return the greatest distance from a node to valid data, or more than `_MAX_DEPTH`."""
    depths, remaining = buffers.counts, count
    for k in range(count):
        depths[k] = 0
    for depth in range(1, _MAX_DEPTH + 1):
        for k in range(count):
            for side in range(4):
                link = buffers.links[k, side]
                if not depths[k] and (link == _VALID or (link >= 0 and 0 < depths[link] < depth)):
                    depths[k], remaining = depth, remaining - 1
        if remaining == 0:
            return depth
        if remaining == count:
            break
    return _MAX_DEPTH + 1


@inner_kernel
def _solve_laplace(
    frame: np.ndarray, buffers: _Buffers, count: int, di: int, dj: int, depth: int
) -> bool:
    """Solve on the nodes shifted by (di, dj), by SOR; return False if no data bound them."""
    nodes, links, counts = buffers.nodes, buffers.links, buffers.counts
    solution, sums = buffers.values[0], buffers.values[1]
    boundary_count, boundary_sum, scale = 0, 0j, 0.0
    for k in range(count):
        sums[k], counts[k] = 0, 0
        for side in range(4):
            i, j = nodes[k, 0] + di + _STEPS[side][0], nodes[k, 1] + dj + _STEPS[side][1]
            value = _get_value(frame, i, j)
            if links[k, side] >= 0:
                counts[k] += 1
            elif links[k, side] == _VALID and not math.isnan(value.real):
                sums[k], counts[k] = sums[k] + value, counts[k] + 1
                boundary_count, boundary_sum = boundary_count + 1, boundary_sum + value
                scale = max(scale, abs(value.real) + abs(value.imag))
    if not boundary_count:
        return False
    for k in range(count):
        solution[k] = boundary_sum * (1 / boundary_count)
    relaxation = 2 / (1 + math.sin(math.pi / (2 * depth)))
    for _ in range(30 * depth if count > 1 else 0):
        max_change = 0.0
        for k in range(count):
            total = sums[k]
            for side in range(4):
                if links[k, side] >= 0:
                    total += solution[links[k, side]]
            change = total * (1 / counts[k]) - solution[k]
            solution[k] += relaxation * change
            max_change = max(max_change, abs(change.real) + abs(change.imag))
        if max_change <= _RELATIVE_TOLERANCE * scale / depth:
            break
    return True


@inner_kernel
def _score_test(
    frame: np.ndarray,
    buffers: _Buffers,
    count: int,
    di: int,
    dj: int,
    is_ring: bool,
    totals: np.ndarray,
) -> None:
    """Add the errors at the valid withheld nodes to `totals`, if those are a third of the shape."""
    error_sum = error_count = noise_sum = noise_count = 0.0
    for k in range(count):
        i, j = buffers.nodes[k, 0] + di, buffers.nodes[k, 1] + dj
        error = buffers.values[0, k] - _get_value(frame, i, j)
        if not math.isnan(error.real):
            error_sum, error_count = error_sum + error.real**2 + error.imag**2, error_count + 1
            noise = _compute_residual(frame, i, j)
            if not math.isnan(noise):
                noise_sum, noise_count = noise_sum + noise, noise_count + 1
    if is_ring or 3 * error_count >= count:
        for term, value in enumerate((error_sum, error_count, noise_sum, noise_count)):
            totals[term] += value
