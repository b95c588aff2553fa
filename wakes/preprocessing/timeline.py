"""The times of a record, and which of its frames are absent."""

import dataclasses
import datetime
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.preprocessing import axes
from wakes.preprocessing.source import GriddedSource
from wakes.preprocessing.temporal import MAX_FRAME_DISTANCE


class Timeline(NamedTuple):
    """The times since the first frame, including those of absent frames."""

    t: np.ndarray
    source_frames: np.ndarray  # for each time, the index of the source's frame; -1 if it is absent

    @property
    def is_present(self) -> np.ndarray:
        return self.source_frames >= 0

    def select_frames(self, frames: slice) -> Timeline:
        """Return a part of the timeline, with its times counted from its own first frame."""
        return Timeline(self.t[frames] - self.t[frames][0], self.source_frames[frames])

    def convert_stencil(self, stencil: axes.Stencil | None) -> axes.Stencil:
        """Re-express a stencil on `t`, by default the identity, on the source's frames.

        An absent frame is interpolated linearly between its neighbours.
        """
        frames, weights = stencil or (np.arange(len(self.t))[:, None], np.ones((len(self.t), 1)))
        position = np.interp(self.t, self.t[self.is_present], self.source_frames[self.is_present])
        before, after = np.floor(position)[frames], np.ceil(position)[frames]
        fraction = position[frames] - before
        pairs = np.hstack([before, after]).astype(int)
        return pairs, np.hstack([weights * (1 - fraction), weights * fraction])


def drop_detached_first_frame(source: GriddedSource) -> GriddedSource:
    """Drop a dated record's first frame if the first interval exceeds all the others combined.

    Models write their initial state, and then nothing until they have spun up. No hold-out test
    can cover that interval.
    """
    t = source.t
    if t is None or len(t) < 4 or not source.epoch or source.finer_layers or len(source.moving):
        return source
    if not 0 < t[-1] - t[1] < t[1] - t[0]:
        return source
    note = f"Left out the first frame, {source.format_time(0)}, which lies far from all the others."
    return dataclasses.replace(
        source,
        frames=source.frames._replace(read=lambda n: source.frames.read(n + 1)),
        t=t[1:],
        epoch=source.epoch + datetime.timedelta(seconds=float(t[1] - t[0])),
        notes=[*source.notes, note],
    )


def build_timeline(source: GriddedSource) -> Timeline:
    """Return the source's times, with evenly spaced ones added wherever frames are absent."""
    if source.t is None or np.size(source.t) == 1:
        return Timeline(np.zeros(1), np.zeros(1, int))
    t = axes.validate_axis("t", source.t)
    if t[1] < t[0]:
        raise InputError(f"t decreases from {t[0]:g} to {t[-1]:g}; sort the frames by time")
    t = t - t[0]
    regular_steps = compute_regular_steps(t)
    # A forecast's step may grow toward an end, but long steps between short ones are a gap.
    regular_steps = np.maximum(
        np.minimum.accumulate(regular_steps), np.minimum.accumulate(regular_steps[::-1])[::-1]
    )
    step_counts = np.round(np.diff(t) / regular_steps).clip(1)
    for n in np.flatnonzero(step_counts > min(MAX_FRAME_DISTANCE, max(len(t), 4))):
        first, last = map(source.format_time, t[n : n + 2])
        raise InputError(
            f"there are no frames between {first} and {last}, which is too long for a hold-out "
            "test on the others; add the missing frames, or import only one side (`dates`, or "
            "fewer files)"
        )
    positions = np.r_[0, np.cumsum(step_counts)].astype(int)
    source_frames = np.full(positions[-1] + 1, -1)
    source_frames[positions] = np.arange(len(t))
    return Timeline(np.interp(np.arange(len(source_frames)), positions, t), source_frames)


def compute_regular_steps(axis: np.ndarray) -> np.ndarray:
    """Return each interval of an increasing axis as it would be with no node absent."""
    steps = np.diff(axis)
    if len(steps) < 4:
        return np.full(len(steps), steps.min())
    # A morphological opening: a long step is regular only if it is one of three in a row.
    eroded = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 2), 3).min(axis=1)
    opened = np.lib.stride_tricks.sliding_window_view(eroded, 3).max(axis=1)
    return np.maximum(opened, np.median(steps))
