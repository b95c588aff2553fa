"""Convert a series of meshes to a `GriddedSource`."""

from typing import NamedTuple

import numpy as np

from solver.common.quantities import get_conversion_factor, has_unit
from solver.errors import InputError
from wakes.preprocessing.extension import extend_into_body
from wakes.preprocessing.source import DistanceFunction, GriddedSource, GridFrames
from wakes.readers.arrays import parse_unit_factors
from wakes.readers.cfd.exports import (
    CLEARANCE_FIELD,
    get_clearance,
    interpolate_clearance,
    parse_export_metadata,
)
from wakes.readers.cfd.plane_mesh import build_plane_mesh
from wakes.readers.cfd.resampler import MAX_VALUES, Resampler, build_resampler
from wakes.readers.cfd.series import compute_frame_times, list_frames
from wakes.readers.cfd.snapshot import Frame, Snapshot
from wakes.readers.cfd.velocity import VelocityVariables, find_velocity
from wakes.readers.cfd.walls import build_wall_distance, remove_immersed_bodies
from wakes.readers.file_series import Paths, sort_by_number
from wakes.splines import Grid


class _Scales(NamedTuple):
    """The flow's unit system, and the factors that convert the files' numbers to it."""

    unit_system: str
    length: float = 1.0
    speed: float = 1.0
    time: float = 1.0


class _ResampledSeries(NamedTuple):
    values: np.ndarray  # (frame, component, node), in the flow's units; NaN outside the mesh
    stated_times: list[float | None]
    has_moving_walls: bool
    last_snapshot: Snapshot


def read_meshes(
    paths: Paths,
    *,
    dt: float | str | None = None,
    units: str | None = None,
    u: str | None = None,
    v: str | None = None,
) -> GriddedSource:
    """Read a series of VTK or XDMF files, and resample its velocity on uniform grids.

    Parameters
    ----------
    paths
        An index (.pvd, .series or XDMF), or one VTK file for each frame.
    dt, units, u, v
        See `wakes.from_files`.

    Returns
    -------
    GriddedSource
        Holes in the mesh are bodies, and so are regions whose velocity is always exactly zero.
    """
    files = sort_by_number(paths)
    frames, information = list_frames(files)
    first = frames[0].read()
    if frames[0].time is None and first.time is None:
        compute_frame_times(files, [None] * len(frames), dt)  # fail before the resampling
    mesh = build_plane_mesh(first)
    velocity = find_velocity(first, mesh.axes, u, v)
    metadata = parse_export_metadata(information, files[0])
    scales = _resolve_units(units, metadata.unit_system)
    notes = [
        f"Read {' and '.join(velocity.names)} on the {'cells' if velocity.on_cells else 'points'} "
        f"of a mesh of {len(mesh.areas):,} cells in the "
        f"{'–'.join('xyz'[axis] for axis in mesh.axes)} plane."
    ]
    if not scales.unit_system:
        seconds = ", with time in seconds" if has_unit(dt) else ""
        notes.append(f"The files state no units, so their numbers are kept{seconds}; see `units`.")

    # wakenav's own export states its grids, and has a clearance field instead of holes.
    is_export = bool(metadata.grids) and CLEARANCE_FIELD in first.point_data
    if is_export:
        resampler = Resampler(first, mesh, metadata.grids, velocity.on_cells)
    else:
        resampler, resolution_notes = build_resampler(frames, first, mesh, velocity)
        notes += resolution_notes
    if (value_count := resampler.node_count * len(frames)) > MAX_VALUES:
        raise InputError(
            f"the series has {value_count:,} values, over the limit of {MAX_VALUES:,}; "
            "import fewer frames"
        )
    distance = interpolate_clearance(resampler, first) if is_export else build_wall_distance(mesh)
    series = _resample_series(frames, first, resampler, velocity, scales.speed, distance, is_export)
    t, order, time_notes = compute_frame_times(files, series.stated_times, dt)
    notes += time_notes
    if t is not None and dt is None:
        t = t * scales.time

    x, y = resampler.grids[0]
    solid: np.ndarray | None = None
    moving: np.ndarray | list[DistanceFunction] = []
    if distance and not is_export:
        notes.append("Holes in the mesh, and the rest of its bounding rectangle, are bodies.")
    if series.has_moving_walls:  # rare, so the files are read again rather than kept
        moving = [
            _scale_distance(_build_distance(frames[n].read(), resampler, is_export), scales.length)
            for n in order
        ]
        if metadata.on_globe:  # on the globe, the coast is built from masks
            moving = np.array([each(x, y[:, None]) < 0 for each in moving])
    elif is_export:
        solid = distance(x, y[:, None]) < 0 if distance else None
        distance = None if metadata.on_globe else distance
    elif _has_persistent_zeros(series.values):
        speeds = np.hypot(*velocity.extract_values(series.last_snapshot).T)
        if fluid_mesh := remove_immersed_bodies(resampler.mesh, speeds, velocity.on_cells):
            distance = build_wall_distance(fluid_mesh)
            solid = distance(x, y[:, None]) < 0 if distance else None
            notes.append("Regions whose velocity is always exactly 0 are bodies.")

    layers = [
        _build_layer(grid, values, order, scales.length, series.has_moving_walls)
        for grid, values in zip(
            resampler.grids, resampler.split_by_grid(series.values), strict=True
        )
    ]
    return GriddedSource(
        layers[0],
        t=t,
        units=scales.unit_system,
        on_globe=metadata.on_globe,
        epoch=metadata.epoch,
        period=metadata.period if t is not None and dt is None else None,
        solid=solid,
        moving=moving,
        distance=distance and _scale_distance(distance, scales.length),
        finer_layers=layers[1:],
        exact=bool(metadata.grids),
        notes=notes,
    )


def _resolve_units(units: str | None, stated_system: str) -> _Scales:
    """With one speed unit, such as km/h, the files' lengths and times are in its parts."""
    if not units:
        return _Scales(stated_system)
    time_unit = "" if "," in units else units.partition("/")[2].strip()
    return _Scales("SI", *parse_unit_factors(units), get_conversion_factor(time_unit or "s", "s"))


def _resample_series(
    frames: list[Frame],
    first: Snapshot,
    resampler: Resampler,
    velocity: VelocityVariables,
    speed_factor: float,
    first_distance: DistanceFunction | None,
    is_export: bool,
) -> _ResampledSeries:
    """Read and resample each frame in turn, and detect whether the walls move."""
    values = np.empty((len(frames), 2, resampler.node_count), np.float32)
    times, has_moving_walls = [], False
    for index, frame in enumerate(frames):
        snapshot = frame.read() if index else first
        resampler.update_mesh(snapshot)
        has_moving_walls |= resampler.has_displaced_walls(first_distance)
        if is_export:
            has_moving_walls |= not np.array_equal(get_clearance(first), get_clearance(snapshot))
        values[index] = (
            speed_factor * resampler.interpolate_values(velocity.extract_values(snapshot)).T
        )
        times.append(snapshot.time if frame.time is None else frame.time)
    return _ResampledSeries(values, times, has_moving_walls, snapshot)


def _has_persistent_zeros(values: np.ndarray) -> bool:
    """Return whether most nodes that are zero in the last frame are zero in all but the first.

    The first frame is exempt because an initial condition often ignores the bodies.
    """
    is_zero = ~values[-1].any(axis=0)
    return is_zero.any() and all(frame[:, is_zero].any(axis=0).mean() < 0.5 for frame in values[1:])


def _build_distance(snapshot: Snapshot, resampler: Resampler, is_export: bool) -> DistanceFunction:
    """Return the signed distance to the walls of one frame, which is infinite if it has none."""
    if is_export:
        distance = interpolate_clearance(resampler, snapshot)
    else:
        distance = build_wall_distance(build_plane_mesh(snapshot))
    return distance or (lambda x, y: np.full(np.broadcast(x, y).shape, np.inf))


def _scale_distance(distance: DistanceFunction, length_factor: float) -> DistanceFunction:
    return lambda x, y: length_factor * distance(x / length_factor, y / length_factor)


def _build_layer(
    grid: Grid, values: np.ndarray, order: np.ndarray, length_factor: float, has_moving_walls: bool
) -> GridFrames:
    """Return the frames on one grid, sorted by time. `values` is (frame, component, node)."""

    def read_frame(index: int) -> tuple[np.ndarray, np.ndarray]:
        u, v = values[order[index]].reshape(2, len(grid.y), len(grid.x))
        return extend_into_body(u, v, np.isnan(u)) if has_moving_walls else (u, v)

    return GridFrames(grid.x * length_factor, grid.y * length_factor, read_frame)
