"""Convert NetCDF datasets to a `GriddedSource`. Only the requested subset is loaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray

from solver.errors import InputError
from wakes.preprocessing.assembly import check_grid_size
from wakes.preprocessing.source import GriddedSource, GridFrames, Zeros
from wakes.readers.netcdf.current import ModelCurrent
from wakes.readers.netcdf.datasets import get_source
from wakes.readers.netcdf.decoding import normalize_dataset
from wakes.readers.netcdf.frame_sequence import order_frames
from wakes.readers.netcdf.geometry import HorizontalGrid, compute_x_direction
from wakes.readers.netcdf.multiple_files import check_same_grid, merge_grid_files
from wakes.readers.netcdf.records import Record, list_records
from wakes.readers.netcdf.regridding import regrid_source
from wakes.readers.netcdf.staggering import Staggering, find_staggering, has_nominal_axes
from wakes.readers.netcdf.subsetting import select_subset
from wakes.readers.netcdf.units import convert_to_si
from wakes.readers.netcdf.variables import (
    Components,
    get_stated_components,
    select_velocity_names,
    split_vector_variable,
)
from wakes.readers.netcdf.vertical_levels import Depth, select_levels

_MAX_IGNORED_ROTATION = 0.02  # radians: below this, both meanings of u agree to 2 %


def read_datasets(
    datasets: Sequence[xarray.Dataset],
    *,
    u: str | None = None,
    v: str | None = None,
    depth: Depth = None,
    level: int | None = None,
    box: Sequence[float] | None = None,
    dates: Sequence[Any] | None = None,
    dt: float | str | None = None,
    units: str | None = None,
    components: Components | None = None,
    mask: Any = None,
    zeros: Zeros | None = None,
) -> GriddedSource:
    """Read the current in one horizontal layer of a model's output.

    Parameters
    ----------
    datasets
        The files in any order, decoded or not. Those without u and v supply coordinates and masks.
    u, v, depth, level, box, dates, dt, units, components, mask, zeros
        See `wakes.from_files`.

    Returns
    -------
    GriddedSource
        Its frames are read on demand, so `datasets` must remain open.
    """
    if components not in (None, "east", "grid"):
        raise InputError(f"`components` must be 'east' or 'grid', but is {components!r}")
    datasets = [normalize_dataset(each) for each in datasets]
    if v is None:
        datasets = [split_vector_variable(each, u or "velocity") for each in datasets]
    u, v, part = select_velocity_names(datasets, u, v, depth is not None or level is not None)

    u_records = list_records(datasets, u)
    shares_coordinates = all(_get_dims(each, u) == _get_dims(each, v) for each in datasets)
    if shares_coordinates:
        v_records = [record._replace(name=v) for record in u_records]
    else:
        v_records = list_records(datasets, v)
    grid_files = [each for each in datasets if not {u, v} & each.variables.keys()]
    first_u, first_v = merge_grid_files(u_records[0], v_records[0], grid_files)
    staggering = find_staggering(first_u, first_v)
    if has_nominal_axes(first_u.dataset, staggering.grid):
        raise InputError(
            f"{' and '.join(staggering.grid.sources)} are nominal axes, which may be far from the "
            "true positions; include the model's static file, which holds geolon and geolat"
        )
    u_dims, v_dims = staggering.dims
    check_same_grid(u_records, u_dims, staggering.grid)
    if not shares_coordinates:
        check_same_grid(v_records, v_dims, staggering.grid)

    u_sequence, v_sequence = order_frames(u_records, dt, dates), order_frames(v_records, dt, dates)
    if u_sequence.epoch != v_sequence.epoch or not np.array_equal(u_sequence.t, v_sequence.t):
        raise InputError(
            f"{u} and {v} have different times; include the files of both for the same dates"
        )
    grid, unit_system, t = convert_to_si(
        staggering.grid, first_u, u_sequence, units, dt is not None
    )

    subset = select_subset(grid, box)
    check_grid_size(len(t), *subset.grid.shape)
    u_levels = select_levels(first_u, u_dims, subset, depth, level)
    v_levels = select_levels(first_v, v_dims, subset, depth, level)
    if u_levels.indices != v_levels.indices:
        raise InputError(f"{u} and {v} have different depths; import files with the same depths")
    current = ModelCurrent(
        first_u,
        (u_sequence.frames, v_sequence.frames),
        (u_levels, v_levels),
        staggering,
        subset,
        units=units,
        mask=mask,
        zeros=zeros,
    )

    notes = [f"The current is {u} and {v}" + (f": the {part} part only." if part else ".")]
    notes += [*current.notes, *u_sequence.notes]
    if not unit_system:
        notes.append("The data state no units, so the flow has none; see `units`.")
    if grid_files:
        notes.append(f"Neither {u} nor {v} is in {len(grid_files)} of the files.")
    source = GriddedSource(
        GridFrames(subset.grid.x[0], subset.grid.y[:, 0], current.read_frame),
        t,
        unit_system,
        grid.on_globe,
        u_sequence.epoch,
        solid=current.compute_land_mask(),
        fluid=current.compute_sea_mask(),
        fills_with_zeros=True,
        land_is_marked=current.land_is_marked,
        identity=current.compute_identity if current.is_interpolated else None,
        notes=notes,
    )
    if grid.is_rectilinear:
        return source
    rotation = _compute_rotation(subset.grid, first_u, staggering, components)
    return regrid_source(source, subset, rotation)


def _get_dims(dataset: xarray.Dataset, name: str) -> tuple | None:
    return dataset.variables[name].dims if name in dataset.variables else None


def _compute_rotation(
    grid: HorizontalGrid, record: Record, staggering: Staggering, components: Components | None
) -> np.ndarray | None:
    """Return the complex factor (row, column) that rotates u + iv to east and north.

    Return None if the components are eastward and northward already.
    """
    rotation = compute_x_direction(grid)
    if components is None:
        components = get_stated_components(record.name, record.field)
        # A staggered component is normal to its face, which contradicts an eastward label.
        if staggering.offsets or "xi_u" in record.field.dims:
            components = None if components == "east" else "grid"
    if components is None and np.nanmax(np.abs(np.angle(rotation))) > _MAX_IGNORED_ROTATION:
        raise InputError(
            f"{get_source(record.dataset)} does not determine whether {record.name} points east "
            "or along its grid; set `components='east'` or `components='grid'`"
        )
    return None if components == "east" else rotation
