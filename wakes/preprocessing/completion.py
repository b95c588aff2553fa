"""Completion of a layer's frames, by one rule for every source.

Invalid values and placeholder zeros become NaN, blank end frames are dropped, nodes are divided
into solid and fluid, and the fluid's gaps are filled. Values are (t, x, y) arrays of u + iv.
"""

import math
from typing import NamedTuple

import numpy as np

from solver.common.jit import kernel
from solver.errors import InputError
from wakes.preprocessing import dropouts, obstacles, zeros
from wakes.preprocessing.extension import extend_into_solid
from wakes.preprocessing.gap_filling import fill_gaps
from wakes.preprocessing.resolution_checks import check_absent_bands, check_frame_interval
from wakes.preprocessing.source import GriddedSource
from wakes.preprocessing.timeline import Timeline
from wakes.splines import Grid

_VALID = 3  # the index of the valid vectors in the counts of `_count_vectors`


class CompletedFrames(NamedTuple):
    """A layer's frames with no value missing."""

    values: np.ndarray  # (t, x, y)
    frames: slice  # the part of the timeline that is kept
    solid: np.ndarray  # (x, y)
    filled_fraction: np.ndarray  # (x, y): of each node's frames
    fill_error: float  # the largest hold-out error, as a fraction of the rms speed
    notes: list[str]


class NodeLabels(NamedTuple):
    """Masks (x, y) that are known before completion."""

    stated_solid: np.ndarray
    stated_fluid: np.ndarray
    has_outliers: np.ndarray  # in any frame; such a node has had data, and so is not land


def complete_frames(
    values: np.ndarray,
    timeline: Timeline,
    grid: Grid,
    labels: NodeLabels,
    source: GriddedSource,
    frames: slice | None = None,
) -> CompletedFrames:
    """Give every node of `values` a velocity in every frame, in place, or raise `InputError`.

    `frames` selects the times to keep; by default, all but the blank frames at the ends.
    """
    counts, frame_counts = _count_vectors(values)
    original_counts = counts
    if counts[:_VALID].any() and _remove_placeholder_zeros(
        values, counts, timeline, grid, labels, source
    ):
        counts, frame_counts = _count_vectors(values)
    had_zeros = counts[_VALID] < original_counts[_VALID]
    if not frame_counts.any():
        raise InputError(
            "no vector is valid; choose a region with fluid, and mask only the solid nodes"
        )
    frames = frames or _select_frames(frame_counts > 0, source)
    notes = []
    if timeline.is_present[frames].sum() < timeline.is_present.sum():
        first, last = map(source.format_time, timeline.t[frames][[0, -1]])
        notes.append(f"Kept {first} to {last}; the frames outside that hold no data.")
    values, t, valid_counts = values[frames], timeline.t[frames], counts[_VALID]

    is_empty = (valid_counts == 0) & ~labels.has_outliers
    missing_fraction = 1 - valid_counts / np.count_nonzero(frame_counts)  # excluding blank frames
    solid, solid_notes = obstacles.find_solid_nodes(
        values,
        t,
        grid,
        missing_fraction,
        is_empty,
        labels.stated_solid,
        labels.stated_fluid,
        source,
    )
    fill_error = 0.0
    if (valid_counts[~solid] < len(t)).any():
        try:
            solid, fill_error = fill_gaps(values, t, grid, solid, missing_fraction, source)
        except InputError as error:
            if not (had_zeros & ~solid).any():
                raise
            remedy = 'if its exact zeros are fluid at rest, set `zeros="water"`'
            raise InputError(f"{error}; {remedy}") from None
    if not source.exact:
        check_absent_bands(values, grid, solid, source)
        if source.on_globe and len(t) > 1:
            check_frame_interval(values, t, solid, source)
    extend_into_solid(values, grid, solid)
    filled_fraction = np.where(solid, 0, 1 - valid_counts / len(t))
    return CompletedFrames(values, frames, solid, filled_fraction, fill_error, notes + solid_notes)


@kernel
def _count_vectors(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the zero and the valid vectors of `values`.

    Returns
    -------
    counts : numpy.ndarray
        Of shape (4, x, y): the number of frames in which a node has u = 0, has v = 0, has both,
        and is valid. The first three indices are `dropouts.U`, `V` and `VECTOR`.
    frame_counts : numpy.ndarray
        Of shape (t,): the number of valid vectors in each frame.
    """
    counts = np.zeros((4, *values.shape[1:]), np.int32)
    frame_counts = np.zeros(len(values), np.int64)
    for i in range(values.shape[1]):
        for n in range(len(values)):
            valid_count = 0
            for j in range(values.shape[2]):
                value = values[n, i, j]
                is_valid = not math.isnan(value.real)
                counts[_VALID, i, j] += is_valid
                valid_count += is_valid
                if value.real == 0 or value.imag == 0:
                    counts[dropouts.U, i, j] += value.real == 0
                    counts[dropouts.V, i, j] += value.imag == 0
                    counts[dropouts.VECTOR, i, j] += value == 0
            frame_counts[n] += valid_count
    return counts, frame_counts


def _select_frames(has_data: np.ndarray, source: GriddedSource) -> slice:
    """Return the frames from the first to the last that has data.

    A source that is neither dated nor measured keeps its leading frames, to preserve t = 0.
    """
    first, last = np.flatnonzero(has_data)[[0, -1]].tolist()
    return slice(first if source.epoch or source.measured else 0, last + 1)


def _remove_placeholder_zeros(
    values: np.ndarray,
    counts: np.ndarray,
    timeline: Timeline,
    grid: Grid,
    labels: NodeLabels,
    source: GriddedSource,
) -> bool:
    """Set the zeros that mark missing data to NaN, and return whether there were any.

    Nodes that are zero in every frame are tested first, then those that are zero only in some
    frames (dropouts). `counts` is from `_count_vectors`.
    """
    option, valid_counts = source.missing_data.zeros, counts[_VALID]
    if option == "water" or (option is None and source.exact):
        return False
    # In other sources, such as a simulation of a jet, fluid may truly be at rest.
    expects_placeholders = option or source.fills_with_zeros or source.on_globe or source.measured
    sample = values[
        timeline.is_present.nonzero()[0][zeros.select_sample_frames(int(timeline.is_present.sum()))]
    ]
    is_placeholder = (counts[dropouts.VECTOR] == valid_counts) & (valid_counts > 0)
    if option is None:
        is_placeholder &= ~labels.stated_fluid & (not (source.land_is_marked or source.distance))
        is_placeholder = zeros.find_placeholder_zeros(sample, is_placeholder)
    if not expects_placeholders:
        _reject_enclosed_zeros(is_placeholder, grid, "every frame")
        is_placeholder[:] = False
    values[:, is_placeholder] = complex(np.nan, np.nan)

    is_transient = (counts[:_VALID] > 0) & (counts[:_VALID] < valid_counts)
    if not (is_candidate := is_transient.any(axis=0)).any():
        return bool(is_placeholder.any())
    nodes = np.column_stack([np.argwhere(is_candidate), is_transient[:, is_candidate].T])
    speeds = np.abs(sample[np.abs(sample) > 0]).astype(float)
    rms_speed = math.sqrt(speeds @ speeds / max(len(speeds), 1))
    is_dropout = dropouts.find_dropouts(values, np.ascontiguousarray(nodes), rms_speed)
    is_dropout[:, dropouts.VECTOR] |= option == "missing"
    has_dropouts = np.pad(is_dropout.any(axis=1), 1, constant_values=True)
    for n in np.flatnonzero(has_dropouts[1:-1]):
        parts = np.flatnonzero(is_dropout[n])
        dropout_nodes = nodes[
            dropouts.locate_dropouts(values[n], np.ascontiguousarray(nodes), parts), :2
        ]
        if expects_placeholders:
            values[n][*dropout_nodes.T] = complex(np.nan, np.nan)
        elif not (has_dropouts[n] or has_dropouts[n + 2]):  # no flow stops for a single frame
            is_zero = np.zeros_like(is_placeholder)
            is_zero[*dropout_nodes.T] = True
            # A line of zeros, unlike a 2 × 2 patch, can be where a wave's speed reaches 0.
            if (is_zero[1:, 1:] & is_zero[1:, :-1] & is_zero[:-1, 1:] & is_zero[:-1, :-1]).any():
                when = f"the frame at {source.format_time(timeline.t[n])}"
                raise _make_ambiguous_zeros_error(is_zero, grid, when)
    return bool(is_placeholder.any() or is_dropout.any())


def _reject_enclosed_zeros(is_zero: np.ndarray, grid: Grid, when: str) -> None:
    """Raise `InputError` for a patch of zeros that may be a body.

    Such a patch survives a morphological opening, and touches at most one side of the grid.
    """
    if not is_zero.any():
        return
    from scipy import ndimage  # slow to import

    is_thick = ndimage.binary_opening(is_zero, zeros.NEIGHBOURHOOD)
    labels, patch_count = ndimage.label(is_thick, zeros.NEIGHBOURHOOD)
    sides = labels[0], labels[-1], labels[:, 0], labels[:, -1]
    side_counts = np.bincount(np.concatenate([*map(np.unique, sides)]), minlength=patch_count + 1)
    for label in np.flatnonzero(side_counts[1:] < 2) + 1:
        raise _make_ambiguous_zeros_error(labels == label, grid, when)


def _make_ambiguous_zeros_error(is_zero: np.ndarray, grid: Grid, when: str) -> InputError:
    return InputError(
        f"the velocity over {obstacles.describe_extent(is_zero, grid)} is exactly 0 in {when}, "
        'but not around it; set `zeros="missing"` if that marks a body or missing data, '
        'or `zeros="water"` if the fluid is at rest'
    )
