"""Detection of zeros that mark missing data in every frame, such as NEMO's land.

A zero is a velocity if rounding or the neighbouring velocities explain it, and otherwise a
placeholder.
"""

from collections.abc import Callable, Sequence

import numpy as np

from wakes.preprocessing.source import Zeros

SAMPLE_FRAME_COUNT = 5  # land does not move, so a few frames over the record locate it
# Beside a patch of zeros, a speed below this fraction of the rms speed is a tail that underflowed.
# A current that decays quadratically over 30 cells to a coast is still 10 times faster.
_TAIL_FRACTION = 1e-4
# Values further apart than this fraction of the rms speed belong to a piecewise constant flow,
# and are not the quantisation steps of a packed or rounded file.
_MAX_QUANTUM_FRACTION = 0.05
# A thin line of zeros is a sign change if interpolation across it gives at most this fraction of
# the speed beside it. Currents on the two sides of a thin peninsula seldom cancel so exactly.
_SIGN_CHANGE_FRACTION = 0.05
_WALL_FRACTION = 0.5  # the same for extrapolation to the border, which is less accurate
_QUANTUM_SAMPLE_SIZE = 20_000  # vectors from which the quantisation step is estimated
NEIGHBOURHOOD = np.ones((3, 3), bool)  # the structuring element for 8-connectivity


def snap_to_zero(values: np.ndarray, scale_factor: float) -> np.ndarray:
    """Return unpacked `values`, with the packed number that is nearest to 0 set to exactly 0."""
    return np.where(np.abs(values) <= 0.501 * abs(scale_factor), values.dtype.type(0), values)


def select_sample_frames(frame_count: int) -> np.ndarray:
    """Return the indices of up to `SAMPLE_FRAME_COUNT` frames, spread over the record."""
    return np.unique(np.linspace(0, frame_count - 1, SAMPLE_FRAME_COUNT).round().astype(int))


def find_dry_nodes(
    read: Callable[[int], Sequence[np.ndarray]], frame_count: int, zeros: Zeros | None = None
) -> np.ndarray:
    """Find the nodes of an ocean model that hold no data in a sample of frames, level by level.

    Parameters
    ----------
    read
        Returns one frame's components, (u, v) or one staggered component alone. Each has the
        shape (y, x) or (level, y, x), with NaN where it is invalid.
    frame_count
        The number of frames in the record.
    zeros
        Whether exact zeros are "missing" or "water". By default the data decide.

    Returns
    -------
    numpy.ndarray
        True where a node is NaN or a placeholder zero in every sampled frame.
    """
    frames = []
    for index in select_sample_frames(frame_count):
        u, *v = read(int(index))
        frames.append(np.asarray(u + 1j * v[0] if v else u, np.complex64))
    sample = np.reshape(frames, (len(frames), -1, *frames[0].shape[-2:]))
    dry = np.isnan(sample).all(axis=0)
    is_moving = (np.abs(sample) > 0).any(axis=0)
    for level in range(len(dry) if zeros != "water" and is_moving.any() else 0):
        is_zero = ~dry[level] & ~is_moving[level]
        if zeros is None and is_moving[level].any():
            is_zero = find_placeholder_zeros(sample[:, level], is_zero)
        dry[level] |= is_zero
    return dry.reshape(frames[0].shape)


def find_placeholder_zeros(sample: np.ndarray, is_zero: np.ndarray) -> np.ndarray:
    """Return those of the nodes `is_zero` that neither rounding nor their neighbours explain.

    `sample` holds a few frames of u + iv along its first axis.
    """
    if not is_zero.any():
        return is_zero
    from scipy import ndimage  # slow to import

    is_valid = ~np.isnan(sample)
    squares = np.sum(np.abs(sample) ** 2, axis=0, where=is_valid) / is_valid.sum(axis=0).clip(1)
    is_moving = squares > 0
    if not is_moving.any():
        return np.zeros_like(is_zero)
    rms_speed = float(np.sqrt(squares[is_moving].mean()))
    quantum = estimate_quantum(sample[:, is_moving], rms_speed)

    is_thick = ndimage.binary_opening(is_zero, np.ones((2, 2), bool))
    labels, patch_count = ndimage.label(is_thick, NEIGHBOURHOOD)
    edge_labels = ndimage.maximum_filter(labels, 3)[is_moving]
    edge_sizes = np.bincount(edge_labels, minlength=patch_count + 1)
    edge_squares = np.bincount(edge_labels, squares[is_moving], patch_count + 1)
    is_tail = edge_squares < edge_sizes * max(3 * quantum, _TAIL_FRACTION * rms_speed) ** 2
    is_placeholder = is_thick & ~is_tail[labels]

    thin_nodes = np.argwhere(is_zero & ~is_thick)
    is_tested, is_explained = _interpolate_across(sample, is_moving, thin_nodes, quantum)
    is_placeholder[*thin_nodes[is_tested & ~is_explained].T] = True
    is_untested = np.zeros_like(is_zero)
    is_untested[*thin_nodes[~is_tested].T] = True
    is_dry = is_placeholder | ~is_valid.any(axis=0)
    return is_zero & ndimage.binary_propagation(is_dry, NEIGHBOURHOOD, is_dry | is_untested)


def estimate_quantum(velocities: np.ndarray, rms_speed: float) -> float:
    """Return the step to which the components of u + iv are rounded, or about 0 if they are not."""
    sample = velocities.ravel()[:: max(velocities.size // _QUANTUM_SAMPLE_SIZE, 1)]
    sample = sample[~np.isnan(sample)]
    steps = np.concatenate([np.diff(np.unique(p[p != 0])) for p in (sample.real, sample.imag)])
    quantum = float(steps.min(initial=np.inf))
    return quantum if quantum < _MAX_QUANTUM_FRACTION * rms_speed else 0.0


def _interpolate_across(
    sample: np.ndarray, is_moving: np.ndarray, nodes: np.ndarray, quantum: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return which `nodes` their neighbours can test, and at which of them those predict 0."""

    def get_values(offset: np.ndarray) -> np.ndarray:
        indices = (nodes + offset).clip(0, np.array(is_moving.shape) - 1)
        is_usable = (indices == nodes + offset).all(axis=1) & is_moving[*indices.T]
        return np.where(is_usable, sample[:, *indices.T], np.nan)

    is_tested, is_explained = np.zeros((2, len(nodes)), bool)
    for direction in np.array([(1, 0), (0, 1), (1, 1), (1, -1)]):
        before, after = get_values(-direction), get_values(direction)
        linear = (before + after) / 2
        cubic = (8 * linear - get_values(-2 * direction) - get_values(2 * direction)) / 6
        tolerance = _SIGN_CHANGE_FRACTION * (abs(before) + abs(after)) / 2 + 2 * quantum
        excess = np.fmax.reduce(np.fmin(abs(linear), abs(cubic)) - tolerance, axis=0)
        is_tested |= ~np.isnan(excess)
        is_explained |= excess <= 0

    # On the border, a zero is explained if the profile inside extrapolates to it, as at a wall.
    for inward in np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        is_beyond = ((nodes - inward < 0) | (nodes - inward >= is_moving.shape)).any(axis=1)
        first, second, third = (get_values(k * inward) for k in (1, 2, 3))
        residual = np.fmin(abs(2 * first - second), abs(3 * (first - second) + third))
        excess = np.fmax.reduce(residual - _WALL_FRACTION * abs(first) - 3 * quantum, axis=0)
        is_tested |= is_beyond & (excess > 0)
    return is_tested, is_explained
