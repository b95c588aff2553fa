"""Locate u and v relative to the cell centres, and average them from faces to centres.

On an Arakawa C-grid, a cell centre o has u on its left and right, and v below and above:

      v
    u o u
      v
"""

from typing import NamedTuple

import numpy as np
import xarray

from solver.errors import InputError
from wakes.readers.netcdf.coordinates import (
    X_DIMENSION,
    Y_DIMENSION,
    build_attribute_grid,
    find_grid,
)
from wakes.readers.netcdf.decoding import decode_values, get_attribute
from wakes.readers.netcdf.geometry import (
    HorizontalGrid,
    compute_spacings,
    extrapolate_positions,
    simplify_grid,
    to_coordinates,
)
from wakes.readers.netcdf.records import Record

Offset = tuple[int, int]
# In cells. It admits a subset with a stride of 2, whose faces are a quarter of a cell off.
_MAX_FACE_ERROR = 0.3
_MAX_MISPLACED_FRACTION = 0.2  # of the faces; coordinates over land may be arbitrary


class Staggering(NamedTuple):
    """The horizontal grid, and the positions of u and v on it."""

    grid: HorizontalGrid  # the cell centres, if u and v are staggered
    dims: list[tuple[str, str]]  # the row and column dimensions of u and of v
    # For a staggered u and v: the face that follows centre (j, i) has the index (j, i) + offset.
    offsets: list[Offset] | None = None


def find_staggering(u: Record, v: Record) -> Staggering:
    """Determine whether u and v are collocated or on a C-grid, and find the cell centres.

    Each record's dataset must include the grid variables.
    """
    u_grid, v_grid = _find_record_grid(u, "u"), _find_record_grid(v, "v")
    if u_grid and v_grid and u_grid.is_close(v_grid):
        return Staggering(u_grid, [u_grid.dims, v_grid.dims])
    u_dims = u_grid.dims if u_grid else _get_named_dims(u)
    v_dims = v_grid.dims if v_grid else _get_named_dims(v)
    if u_dims and v_dims and u_dims[1] != v_dims[1]:
        is_roms = u_dims[1] == "xi_u"
        dims = ("eta_rho", "xi_rho") if is_roms else (u_dims[0], v_dims[1])
        if centres := find_grid(u.dataset, u.field, dims, u.time_dim, "t"):
            if (
                is_roms
                and _is_collocated(u_grid, centres, 1)
                and _is_collocated(v_grid, centres, 0)
            ):
                return Staggering(centres, [u_dims, v_dims])
            offsets = [
                _find_offset(u, u_dims, u_grid, centres, 1),
                _find_offset(v, v_dims, v_grid, centres, 0),
            ]
            return Staggering(centres, [u_dims, v_dims], offsets)
        if is_roms and not (u_grid and v_grid):
            raise InputError("the model's output lacks lon_rho and lat_rho; include its grid file")
    if not (u_grid and v_grid):
        raise InputError(
            f"{v.name if u_grid else u.name} has no coordinates along two dimensions; include a "
            "file with longitude and latitude or with x and y, such as the model's grid file"
        )
    return _derive_centres(u_grid, v_grid)


def _list_spatial_dims(record: Record) -> list[str]:
    return [str(dim) for dim, n in record.field.sizes.items() if n > 1 and dim != record.time_dim]


def _find_record_grid(record: Record, point: str) -> HorizontalGrid | None:
    """Return the positions of one component, or None if the dataset does not state them."""
    dims = _list_spatial_dims(record)
    if "mesh" in record.field.attrs and "location" in record.field.attrs:
        raise InputError(
            f"{record.name} is on an unstructured mesh, and only structured grids are supported; "
            "interpolate the data onto a grid of rows and columns"
        )
    grid = find_grid(record.dataset, record.field, dims, record.time_dim, point)
    if grid and not grid.is_rectilinear and not min(compute_spacings(grid.compute_positions())) > 0:
        return None  # packing has destroyed the coordinates, or they were never written
    return grid or build_attribute_grid(record.dataset, dims)


def _get_named_dims(record: Record) -> tuple[str, str] | None:
    """Return the row and column dimensions, if their names identify them."""
    dims = _list_spatial_dims(record)
    rows, columns = ([*filter(pattern.fullmatch, dims)] for pattern in (Y_DIMENSION, X_DIMENSION))
    return (rows[0], columns[0]) if rows and columns else None


def _is_collocated(faces: HorizontalGrid | None, centres: HorizontalGrid, axis: int) -> bool:
    """Return whether the faces are nearly at the centres, as after a stride of 3 or more."""
    if faces is None or faces.shape[1 - axis] != centres.shape[1 - axis]:
        return False
    count = faces.shape[axis]
    if centres.shape[axis] - count not in (0, 1):
        return False
    positions = centres.compute_positions()
    displacements = faces.compute_positions() - positions.take(range(count), axis)
    distance = np.nanmedian(np.linalg.norm(displacements, axis=-1))
    return bool(distance < (0.5 - _MAX_FACE_ERROR) * compute_spacings(positions)[axis])


def _find_offset(
    record: Record,
    dims: tuple[str, str],
    faces: HorizontalGrid | None,
    centres: HorizontalGrid,
    axis: int,
) -> Offset:
    """Return the index offset of a component that is staggered along `axis`.

    It follows from the faces' positions, or else the dimension coordinates, or else the sizes.
    """
    dataset = record.dataset
    shape = np.array([record.field.sizes[dim] for dim in dims])
    excess = shape - centres.shape
    if (
        faces
        and faces.on_globe == centres.on_globe
        and not has_nominal_axes(dataset, faces, centres)
    ):
        offset = _match_faces(faces, centres, axis)
    else:
        axes = [_load_dimension_grid(dataset, each) for each in (dims, centres.dims)]
        offset = _match_faces(axes[0], axes[1], axis) if axes[0] and axes[1] else None
        if offset is None and abs(excess[axis]) <= 1 and excess[1 - axis] == 0:
            attrs = dataset.variables[dims[axis]].attrs if dims[axis] in dataset.variables else {}
            is_shifted = np.array_equal(attrs.get("c_grid_axis_shift", 0), -0.5)
            shift = int(excess[axis] > 0 or is_shifted)
            offset = (0, shift) if axis else (shift, 0)
    # Only the outermost faces may be absent.
    margin = np.arange(2) == axis
    if offset is None or (np.array(offset) < 0).any() or (offset > excess + margin).any():
        raise InputError(
            f"{record.name} ({' × '.join(dims)}) does not cover the faces of the cells "
            f"({' × '.join(centres.dims)}); select the same index range in each of these dimensions"
        )
    return offset


def has_nominal_axes(
    dataset: xarray.Dataset, grid: HorizontalGrid, reference: HorizontalGrid | None = None
) -> bool:
    """Return whether the coordinates of `grid` are axes that may differ from the true positions.

    They are if labelled so, or if one-dimensional while those of `reference` are not.
    """
    variable = dataset.variables[grid.sources[0]] if grid.sources else None
    if variable is None or variable.ndim != 1:
        return False
    if reference is not None and reference.sources[0] not in reference.dims:
        return True
    return "nominal" in get_attribute(variable, "long_name").lower()


def _load_dimension_grid(dataset: xarray.Dataset, dims: tuple[str, str]) -> HorizontalGrid | None:
    if not all(dim in dataset.variables for dim in dims):
        return None
    y, x = (decode_values(dataset.variables[dim]) for dim in dims)
    return HorizontalGrid(dims, x[None], y[:, None], False)


def _select_defined_node(values: np.ndarray) -> tuple[int, int]:
    """Return the index of the finite vector in `values` nearest to the middle of the grid."""
    nodes = np.argwhere(np.isfinite(values).all(axis=-1))
    row, column = nodes[np.abs(nodes - np.array(values.shape[:2]) // 2).sum(axis=1).argmin()]
    return int(row), int(column)


def _match_faces(faces: HorizontalGrid, centres: HorizontalGrid, axis: int) -> Offset | None:
    """Return the offset at which the faces lie midway between the centres, if there is one."""
    actual, positions = faces.compute_positions(), centres.compute_positions()
    steps = np.diff(positions, axis=axis)
    expected = positions[: len(steps), : steps.shape[1]] + steps / 2
    node = _select_defined_node(expected)
    distances = np.linalg.norm(actual - expected[node], axis=-1)
    offset = np.subtract(np.unravel_index(np.nanargmin(distances), distances.shape), node)
    if (offset < 0).any():
        return None
    actual = actual[offset[0] :, offset[1] :]
    overlap = tuple(map(slice, np.minimum(actual.shape, expected.shape)))
    errors = np.linalg.norm(actual[overlap] - expected[overlap], axis=-1)
    is_misplaced = errors > _MAX_FACE_ERROR * np.linalg.norm(steps[overlap], axis=-1)
    return (
        None if is_misplaced.mean() > _MAX_MISPLACED_FRACTION else (int(offset[0]), int(offset[1]))
    )


def _derive_centres(u_grid: HorizontalGrid, v_grid: HorizontalGrid) -> Staggering:
    """Compute the cell centres of a C-grid from the positions of its faces, as NEMO gives them."""
    error = InputError("u and v are on different grids; import the files of one model and region")
    if np.abs(np.subtract(u_grid.shape, v_grid.shape)).max() > 1:
        raise error
    row_count, column_count = np.minimum(u_grid.shape, v_grid.shape)
    u_faces = u_grid.compute_positions()
    u, v = (each[:row_count, :column_count] for each in (u_faces, v_grid.compute_positions()))
    vectors = u[:-1, 1:] - u[:-1, :-1], v[:-1, :-1] - v[1:, :-1], (u - v)[:-1, :-1]
    node = _select_defined_node(np.sum(vectors, axis=0))
    basis = np.column_stack([vectors[0][node], vectors[1][node]])
    # From v to u, in cells: (±0.5, ±0.5) on a C-grid.
    displacement = np.linalg.lstsq(basis, vectors[2][node])[0]
    if np.abs(displacement).max() < _MAX_FACE_ERROR and u_grid.shape == v_grid.shape:
        # A subset with a stride: both components are within 0.15 cells of their mean position.
        x, y = to_coordinates((u + v) / 2, u_grid.on_globe)
        return Staggering(simplify_grid(u_grid._replace(x=x, y=y)), [u_grid.dims, v_grid.dims])
    if np.abs(np.abs(displacement) - 0.5).max() > 0.2:
        raise error
    u_shift, v_shift = map(int, displacement < 0)
    u_faces = extrapolate_positions(
        np.pad(u_faces, ((0, 0), (1, 1), (0, 0)), constant_values=np.nan)
    )
    centres = ((u_faces[:, 1:] + u_faces[:, :-1]) / 2)[:, u_shift:][:, : v_grid.shape[1]]
    x, y = to_coordinates(centres, u_grid.on_globe)
    if u_grid.is_rectilinear and v_grid.is_rectilinear:
        x, y = v_grid.x, u_grid.y
    undefined = None
    if u_grid.undefined is not None and u_grid.undefined.shape == centres.shape[:2]:
        undefined = u_grid.undefined & (u_grid.is_rectilinear | np.isnan(centres[..., 0]))
        undefined[:, 1:] &= u_grid.undefined[:, :-1]  # a cell with one defined face is located
        undefined[:, :-1] &= u_grid.undefined[:, 1:]
    grid = simplify_grid(u_grid._replace(x=x, y=y, undefined=undefined))
    return Staggering(grid, [u_grid.dims, v_grid.dims], [(0, u_shift), (v_shift, 0)])


def average_to_centres(
    u: np.ndarray, v: np.ndarray, dry: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Average u and v over the open faces of each cell.

    Parameters
    ----------
    u, v
        Of shapes (level, row, column + 1) and (level, row + 1, column); NaN on closed faces.
    dry
        True in dry cells, whose faces are closed; of shape (level or 1, row, column).

    Returns
    -------
    u, v : numpy.ndarray
        Of shape (level, row, column).
    """
    u = _average_faces(u, dry)
    v = _average_faces(v.swapaxes(1, 2), None if dry is None else dry.swapaxes(1, 2)).swapaxes(1, 2)
    # In a channel one cell wide, both faces across it are closed.
    is_blocked = np.isnan(u) & np.isnan(v)
    walls = np.pad(is_blocked, ((0, 0), (1, 1), (1, 1)), constant_values=True)
    u = np.where(np.isnan(u) & ~is_blocked & walls[:, 1:-1, :-2] & walls[:, 1:-1, 2:], 0, u)
    v = np.where(np.isnan(v) & ~is_blocked & walls[:, :-2, 1:-1] & walls[:, 2:, 1:-1], 0, v)
    return u, v


def _average_faces(faces: np.ndarray, dry: np.ndarray | None) -> np.ndarray:
    """Average adjacent faces along the last axis, or use the one that is open."""
    if dry is not None:
        padded = np.pad(dry, ((0, 0), (0, 0), (1, 1)), "edge")
        faces = np.where(padded[..., 1:] | padded[..., :-1], np.nan, faces)
    left, right = faces[..., :-1], faces[..., 1:]
    return np.where(np.isnan(left), right, np.where(np.isnan(right), left, (left + right) / 2))
