"""Combine a model's files: add the variables of its grid files, and check that the rest agree."""

from collections.abc import Sequence

import numpy as np
import xarray

from solver.errors import InputError
from wakes.readers.netcdf.datasets import get_source
from wakes.readers.netcdf.decoding import decode_values
from wakes.readers.netcdf.geometry import HorizontalGrid
from wakes.readers.netcdf.masks import is_land_mask
from wakes.readers.netcdf.records import Record
from wakes.readers.netcdf.vertical_levels import find_vertical_axis

# Files of one model may round their coordinates differently, by up to these tolerances.
_DEPTH_TOLERANCE = 0.01  # relative
_POSITION_TOLERANCE = 0.02  # in cells
_ALIGNMENT_TOLERANCE = 0.05  # in cells, between a subset and the whole model's grid file


def merge_grid_files(u: Record, v: Record, grid_files: Sequence[xarray.Dataset]) -> list[Record]:
    """Return `u` and `v` with the coordinates and masks of `grid_files`, and of each other."""
    records = []
    for record, other in (u, v), (v, u):
        others = [*grid_files, *([] if other.dataset is record.dataset else [other.dataset])]
        dataset, mismatched = _merge_variables(record.dataset, others)
        for each in mismatched:
            if each is not other.dataset and any(
                name not in dataset.variables
                and (name in ("lon_rho", "geolon") or is_land_mask(str(name), variable))
                for name, variable in each.variables.items()
            ):
                raise InputError(
                    f"the grid in {get_source(each)} does not match {get_source(dataset)}; "
                    "use the model's own grid file, cropped to the same region"
                )
        records.append(record._replace(dataset=dataset))
    return records


def check_same_grid(records: Sequence[Record], dims: tuple[str, str], grid: HorizontalGrid) -> None:
    """Raise an `InputError` unless every record has the first one's sizes, positions and depths."""
    first, *others = records
    if not others:
        return
    depth_name = find_vertical_axis(first, dims)
    names = [n for n in (*grid.sources, *dims, depth_name) if n and n in first.dataset.variables]

    def load_coordinate(record: Record, name: str) -> np.ndarray:
        variable = record.dataset.variables[name]
        return decode_values(variable.isel({record.time_dim: 0}, missing_dims="ignore"))

    expected = {name: load_coordinate(first, name) for name in names}
    for record in others:
        mismatched_names = [
            name
            for name, values in expected.items()
            if name in record.dataset.variables
            and not _is_close(load_coordinate(record, name), values, is_depth=name == depth_name)
        ]
        sources = f"{get_source(record.dataset)} and {get_source(first.dataset)}"
        if depth_name in mismatched_names:
            raise InputError(f"{sources} have different depths; import files with the same depths")
        if mismatched_names or _get_spatial_sizes(record) != _get_spatial_sizes(first):
            raise InputError(f"{sources} have different grids; import the files of one model")


def _get_spatial_sizes(record: Record) -> dict:
    return {**record.field.sizes, record.time_dim: 0, None: 0}


def _is_close(actual: np.ndarray, expected: np.ndarray, is_depth: bool) -> bool:
    span = np.nanmax(expected) - np.nanmin(expected)
    atol = 0 if is_depth else _POSITION_TOLERANCE * span / max(expected.shape, default=1)
    rtol = _DEPTH_TOLERANCE if is_depth else 0
    return actual.size == expected.size and np.allclose(
        actual.ravel(), expected.ravel(), rtol, atol, equal_nan=True
    )


def _merge_variables(
    dataset: xarray.Dataset, others: Sequence[xarray.Dataset]
) -> tuple[xarray.Dataset, list[xarray.Dataset]]:
    """Add the variables of `others` that `dataset` lacks, such as coordinates and masks.

    Returns
    -------
    merged : xarray.Dataset
        Its variables are not loaded.
    mismatched : list of xarray.Dataset
        The members of `others` with variables that could not be aligned with the grid.
    """
    variables, attrs, mismatched = dict(dataset.variables), dict(dataset.attrs), []
    sizes = dict(dataset.sizes)
    for other in others:
        indexers = {dim: _align_dimension(dataset, other, dim, sizes) for dim in other.sizes}
        is_mismatched = False
        for name, variable in other.variables.items():
            if name in variables:
                continue
            selection = {dim: indexers[dim] for dim in variable.dims}
            if any(indexer is None for indexer in selection.values()):
                is_mismatched |= variable.ndim > 1
            else:
                variables[name] = variable.isel(selection)
                sizes |= variables[name].sizes
        if is_mismatched:
            mismatched.append(other)
        attrs = other.attrs | attrs
    if len(variables) == len(dataset.variables):
        return dataset, mismatched
    merged = xarray.Dataset(coords=xarray.Coordinates(variables, indexes={}), attrs=attrs)
    merged.encoding = dataset.encoding
    return merged, mismatched


def _align_dimension(
    dataset: xarray.Dataset, other: xarray.Dataset, dim: object, sizes: dict
) -> int | slice | np.ndarray | None:
    """Return the indices of `other` along `dim` that match `dataset`, or None if there are none."""
    if other.sizes[dim] == 1:
        return 0
    if dim not in dataset.variables or dim not in other.variables:
        return slice(None) if sizes.get(dim, other.sizes[dim]) == other.sizes[dim] else None
    if not {dataset.variables[dim].dtype.kind, other.variables[dim].dtype.kind} <= {*"fiu"}:
        return None
    targets, available = (decode_values(each.variables[dim]) for each in (dataset, other))
    tolerance = _ALIGNMENT_TOLERANCE * np.abs(np.diff(available)).min()
    if targets.shape == available.shape and np.abs(targets - available).max() <= tolerance:
        return slice(None)
    order = np.argsort(available)
    ranks = np.searchsorted(available[order], np.ravel(targets) - tolerance)
    indices = order[np.minimum(ranks, len(order) - 1)]
    return indices if np.abs(available[indices] - targets).max() <= tolerance else None
