"""`assemble_flow`: the one pipeline from any source's frames to a flow."""

import datetime
import hashlib

import numpy as np

from solver.common.quantities import convert_quantity, has_unit
from solver.errors import InputError
from wakes.fields import ScalarSplines, VectorSplines
from wakes.flow import UNITS, Flow
from wakes.preprocessing import axes, periodicity, signed_distance
from wakes.preprocessing.completion import CompletedFrames
from wakes.preprocessing.layers import Layer, orient_layer, read_layer, resample_layer
from wakes.preprocessing.outliers import FrameStatistics
from wakes.preprocessing.source import GriddedSource, MissingDataOptions
from wakes.preprocessing.timeline import build_timeline, drop_detached_first_frame
from wakes.projection import (
    MAX_LATITUDE,
    GlobeSplines,
    IdentityProjection,
    Limits,
    Mercator,
    Projection,
    UnwrappedMercator,
)
from wakes.splines import (
    Grid,
    allocate_field,
    get_frame_timing,
    get_node_values,
    solve_coefficients,
)

MAX_VALUES = 500_000_000  # nodes × frames; the flow then takes 4 GB
MAX_NODES = 25_000_000  # in one frame


def check_grid_size(
    frame_count: int,
    row_count: int,
    column_count: int,
    *,
    remedy: str = "use fewer frames or a smaller grid (`dates`, `box`)",
) -> None:
    """Raise `InputError` if a record exceeds `MAX_VALUES` or `MAX_NODES`."""
    if frame_count * row_count * column_count > MAX_VALUES or row_count * column_count > MAX_NODES:
        raise InputError(
            f"{frame_count:,} frames of {column_count:,} × {row_count:,} nodes are over the limit "
            f"of {MAX_VALUES:,} values, or {MAX_NODES:,} in a frame; {remedy}"
        )


def assemble_flow(source: GriddedSource, period: float | str | None = None) -> Flow:
    """Return the flow that interpolates a source's frames.

    Parameters
    ----------
    source
        A reader's output.
    period
        Makes the flow periodic: a number, a duration with its unit, or "auto" to estimate it. The
        default is `source.period`.
    """
    # Validate the axes before any frame is read.
    source = drop_detached_first_frame(source)
    timeline = build_timeline(source)
    period = _parse_period(source, period, timeline.t)
    layers = [orient_layer(each, source.on_globe) for each in (source.frames, *source.finer_layers)]
    grids = [Grid(*map(axes.build_uniform_axis, layer.domain_nodes)) for layer in layers]
    uniform_t = _build_uniform_times(timeline.t)
    for grid in grids:
        check_grid_size(len(uniform_t), len(grid.y), len(grid.x))

    # Read and complete the frames, if possible in the memory that will hold their splines.
    template = VectorSplines((0.0, 0.0), wraps=layers[0].is_global)
    field = _allocate_record(template, grids, uniform_t)
    completed: list[CompletedFrames] = []
    statistics: list[FrameStatistics] = []
    for n, layer in enumerate(layers):
        buffer, frames = _get_complex_values(field, n), completed[0].frames if n else None
        layer_frames, layer_statistics = read_layer(layer, timeline, source, buffer, frames)
        completed.append(layer_frames)
        statistics.append(layer_statistics)
    base, source_t = completed[0], timeline.t[timeline.is_present]
    epoch = source.epoch and source.epoch + datetime.timedelta(seconds=timeline.t[base.frames][0])
    if len(base.values) < len(timeline.t):  # blank frames at the ends were dropped
        timeline = timeline.select_frames(base.frames)
        period = _parse_period(source, period, timeline.t)
        uniform_t = _build_uniform_times(timeline.t)
        field = _allocate_record(template, grids, uniform_t)
    t, notes = timeline.t, [*source.notes, *base.notes]
    if source.on_globe and len(layers[0].nodes.y) < len(source.frames.y):
        notes.append(f"Latitudes beyond {MAX_LATITUDE:g}° are cut off.")

    # Resample to uniform axes and times, and fit the splines.
    time_stencil = None
    if period is not None:
        period, time_stencil = _fit_cycle(base, t, period, source, notes)
        phase_count = len(time_stencil[0])
        field = allocate_field(template, grids, phase_count, period / phase_count, True)
    elif not axes.is_same_axis(t, uniform_t):
        time_stencil = axes.compute_stable_weights(t, uniform_t)
        notes.append(f"The {len(t)} uneven times are interpolated to {len(uniform_t)} even ones.")
    for n, (layer, grid) in enumerate(zip(layers, grids, strict=True)):
        out = _get_complex_values(field, n)
        resample_layer(completed[n].values, layer.domain_nodes, grid, time_stencil, out)
    solve_coefficients(field, grids)

    # Fit the distance to the obstacles.
    nodes = layers[0].domain_nodes
    bounds = float(nodes.x[0]), float(nodes.x[-1]), float(nodes.y[0]), float(nodes.y[-1])
    projection = _choose_projection(source, layers[0], bounds)
    obstacles: ScalarSplines
    if len(source.moving):
        bodies = [
            body if callable(body) else layers[0].orient_array(body).T | base.solid
            for body in source.moving
        ]
        body_stencil = timeline.convert_stencil(time_stencil)
        obstacles = signed_distance.fit_moving_obstacles(
            bodies, nodes, grids, projection, body_stencil, get_frame_timing(field)
        )
        notes.append("The bodies move from frame to frame.")
    elif source.distance:
        obstacles = signed_distance.fit_exact_distance(source.distance, grids)
    else:
        obstacles = signed_distance.fit_mask_distance(nodes, base.solid, projection)

    duration = float(t[-1]) if period is None and len(t) > 1 else None
    return Flow(
        name="",
        field=GlobeSplines(field, Mercator(*projection))
        if isinstance(projection, Mercator)
        else field,
        period=period,
        duration=duration,
        bounds=bounds,
        obstacles=obstacles,
        settings={"arrays": _hash_input(source, source_t, period, layers, completed, statistics)},
        unit_system=source.units,
        epoch=epoch,
        results={
            "bounds": list(bounds),
            "frames": int(timeline.is_present.sum()),
            "duration": duration,
            "period": period,
            "top_speed": max(each.max_speed for each in statistics),
            "solid_share": float(base.solid.mean()),
            "filled_share": float(base.filled_fraction[~base.solid].mean()),
            "fill_error": max(each.fill_error for each in completed),
            "outliers": int(statistics[0].outlier_counts.sum()),
            "notes": notes,
        },
        tables={
            "x": layers[0].nodes.x,
            "y": nodes.y,
            "filled": base.filled_fraction.T.astype(np.float32),
        },
    )


def _parse_period(
    source: GriddedSource, period: float | str | None, t: np.ndarray
) -> float | str | None:
    """Return the period as a number that the times `t` can represent, "auto" or None."""
    period = source.period if period is None else period
    if period is None:
        return None
    if len(t) == 1:
        raise InputError("a period needs several frames, but there is one; omit `period`")
    if source.on_globe:
        raise InputError("a record on the globe cannot be periodic; omit `period`")
    if str(period).lower() == "auto":
        return "auto"
    if has_unit(period) and UNITS[source.units].time != "s" and not source.epoch:
        raise InputError(
            f"the period '{period}' has a unit, but this flow has no unit of time; give a number"
        )
    period = float(convert_quantity(period, "s"))
    periodicity.compute_phase_average(t, period)  # raises if the period is impossible
    return period


def _fit_cycle(
    base: CompletedFrames,
    t: np.ndarray,
    period: float | str,
    source: GriddedSource,
    notes: list[str],
) -> tuple[float, axes.Stencil]:
    """Return the verified period and the stencil of the phase average, and append to `notes`."""
    series = periodicity.sample_fluctuations(base.values, base.solid)
    if isinstance(period, str):
        period = periodicity.find_period(series, t)
        notes.append(f"The period found is {period:.5g}.")
    if not source.exact:
        periodicity.check_periodicity(series, t, period, source.measured)
    indices, weights, cycle_count = periodicity.compute_phase_average(t, period)
    if cycle_count > 1:
        notes.append(f"The loop is the mean of {cycle_count} cycles.")
    return period, (indices, weights)


def _build_uniform_times(t: np.ndarray) -> np.ndarray:
    return axes.build_uniform_axis(t) if len(t) > 1 else t


def _allocate_record(template: VectorSplines, grids: list[Grid], t: np.ndarray) -> VectorSplines:
    return allocate_field(template, grids, len(t), t[-1] / max(len(t) - 1, 1))


def _get_complex_values(field: VectorSplines, layer_index: int) -> np.ndarray:
    """Return a view (t, x, y) of a layer's node values as u + iv."""
    return get_node_values(field, layer_index).view(np.complex64)[..., 0]


def _choose_projection(source: GriddedSource, layer: Layer, bounds: Limits) -> Projection:
    if not source.on_globe:
        return IdentityProjection()
    return (UnwrappedMercator if layer.is_global else Mercator).from_bounds(bounds)


def _hash_input(
    source: GriddedSource,
    t: np.ndarray,
    period: float | None,
    layers: list[Layer],
    completed: list[CompletedFrames],
    statistics: list[FrameStatistics],
) -> str:
    """Hash the input data, since fitted coefficients round differently on different machines."""
    period_text = f"{period or 0:.6g}"
    metadata = source.units, source.on_globe, str(source.epoch), source.measured, period_text
    digest = hashlib.sha256(repr(metadata).encode() + t.astype("<f4").tobytes())
    if source.missing_data != MissingDataOptions():
        digest.update(repr(source.missing_data).encode())
    if source.identity:
        digest.update(source.identity().encode())
        return digest.hexdigest()
    for layer, frames, layer_statistics in zip(layers, completed, statistics, strict=True):
        digest.update(np.concatenate(layer.nodes).astype("<f4").tobytes())
        digest.update(layer_statistics.checksums.tobytes() + np.packbits(frames.solid).tobytes())
    if isinstance(source.moving, np.ndarray):
        digest.update(np.packbits(source.moving).tobytes())
    return digest.hexdigest()
