"""One grid of a source: orienting its axes, reading its frames, and resampling them uniformly."""

import math
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.geometry import MAX_SEAM_STEPS
from wakes.preprocessing import axes
from wakes.preprocessing.completion import CompletedFrames, NodeLabels, complete_frames
from wakes.preprocessing.outliers import FrameStatistics, copy_valid_vectors
from wakes.preprocessing.source import GriddedSource, GridFrames
from wakes.preprocessing.timeline import Timeline
from wakes.projection import MAX_LATITUDE
from wakes.splines import Grid

_MAX_LONGITUDE_SPAN = 380  # degrees; a global model may repeat several columns as a halo


class Layer(NamedTuple):
    """A source's frames, with the slices that make both axes increase."""

    nodes: Grid
    frames: GridFrames
    rows: slice
    columns: slice
    closed_nodes: Grid | None = None  # of a global grid: `nodes`, then the first meridian + 360°

    @property
    def is_global(self) -> bool:
        return self.closed_nodes is not None

    @property
    def domain_nodes(self) -> Grid:
        """The nodes that span the whole domain."""
        return self.closed_nodes or self.nodes

    def orient_array(self, values: np.ndarray) -> np.ndarray:
        """Return a view of one of the source's arrays (y, x) in the order of `nodes`."""
        return values[self.rows, self.columns]


def orient_layer(frames: GridFrames, on_globe: bool) -> Layer:
    """Validate a grid's axes. On the globe, also drop the polar rows and repeated meridians."""
    x = np.asarray(frames.x, float)
    x = axes.validate_axis("x", np.unwrap(x, period=360) if on_globe and x.ndim == 1 else x)
    y = axes.validate_axis("y", frames.y)
    rows, columns = (slice(None, None, 1 if axis[1] > axis[0] else -1) for axis in (y, x))
    if on_globe:
        valid_rows = np.flatnonzero(np.abs(y) <= MAX_LATITUDE)
        if np.abs(y).max() > 90.5 or np.ptp(x) > _MAX_LONGITUDE_SPAN or len(valid_rows) < 2:
            raise InputError(
                f"latitudes of {y.min():g} to {y.max():g} over {np.ptp(x):g}° of longitude cannot "
                f"be projected; give degrees, within {MAX_LATITUDE:g}° of the equator"
            )
        first, last = valid_rows[0], valid_rows[-1]
        rows = slice(first, last + 1, 1) if rows.step > 0 else slice(last, first - len(y) - 1, -1)
        x = x - 360 * math.floor((x.min() + 180) / 360)
        steps = np.abs(np.diff(x))
        if 360 - np.ptp(x) < MAX_SEAM_STEPS * max(steps[0], steps[-1]):
            meridian_count = int((x < x.min() + 360 - steps.min() / 4).sum())
            columns = (
                slice(meridian_count) if columns.step > 0 else slice(None, -meridian_count - 1, -1)
            )
            closed_x = axes.validate_axis("x", np.append(x[columns], x.min() + 360))
            nodes = Grid(closed_x[:-1], y[rows])
            return Layer(nodes, frames, rows, columns, Grid(closed_x, y[rows]))
    return Layer(Grid(x[columns], y[rows]), frames, rows, columns)


def read_layer(
    layer: Layer,
    timeline: Timeline,
    source: GriddedSource,
    buffer: np.ndarray,
    frames: slice | None,
) -> tuple[CompletedFrames, FrameStatistics]:
    """Read a layer's frames and complete them, in `buffer` (t, x, y) if they fit there.

    `frames` selects the times to keep, as in `complete_frames`.
    """
    shape = len(timeline.t), len(layer.nodes.x), len(layer.nodes.y)
    buffer = buffer[:, :-1] if layer.is_global else buffer
    fits_buffer = buffer.shape[1:] == shape[1:] and len(buffer) >= shape[0]
    values = buffer[: shape[0]] if fits_buffer else np.empty(shape, np.complex64)
    solid, fluid = (
        layer.orient_array(np.asarray(mask, bool))
        if mask is not None and layer.frames is source.frames
        else np.zeros(shape[:0:-1], bool)
        for mask in (source.solid, source.fluid)
    )
    if solid.all():
        raise InputError("every node is masked; the mask must be true on obstacles only")
    present_frames = [values[n] for n in np.flatnonzero(timeline.is_present)]
    values[~timeline.is_present] = complex(np.nan, np.nan)
    raw_frames = map(layer.frames.read, range(len(present_frames)))
    oriented = ((layer.orient_array(u), layer.orient_array(v)) for u, v in raw_frames)
    statistics = copy_valid_vectors(oriented, solid, present_frames, source.measured, source.exact)
    labels = NodeLabels(solid.T, fluid.T, statistics.outlier_counts > 0)
    return complete_frames(values, timeline, layer.nodes, labels, source, frames), statistics


def resample_layer(
    values: np.ndarray, nodes: Grid, grid: Grid, time_stencil: axes.Stencil | None, out: np.ndarray
) -> None:
    """Interpolate `values` (t, x, y) from `nodes` to the uniform `grid`, then in time, into `out`.

    `values` and `out` may share memory.
    """
    if not (axes.is_same_axis(nodes.x, grid.x) and axes.is_same_axis(nodes.y, grid.y)):
        columns = np.arange(len(nodes.x)) % values.shape[1]  # a global grid's first comes twice
        fits_out = len(out) >= len(values)
        uniform = out if fits_out else np.empty((len(values), *out.shape[1:]), np.complex64)
        for n, frame in enumerate(values):
            along_x = axes.resample_axis(frame[columns], nodes.x, grid.x)
            uniform[n] = axes.resample_axis(along_x.T, nodes.y, grid.y).T
        values = uniform[: len(values)]
    if time_stencil:
        axes.combine_frames(values, *time_stencil, out)
    elif not np.may_share_memory(values, out):
        out[:, : values.shape[1]] = values
