"""Find the vertical coordinate of a variable, and select the levels to read."""

import math
import re
from collections.abc import Sequence

import numpy as np

from solver.common.quantities import convert_quantity, get_conversion_factor
from solver.errors import InputError
from wakes.readers.netcdf.decoding import decode_values, find_coordinates, get_attribute
from wakes.readers.netcdf.parametric_depths import (
    METRE_UNIT,
    compute_parametric_depths,
    is_parametric,
    load_level_depths,
    load_sea_floor,
)
from wakes.readers.netcdf.profiles import DepthRange, LevelSelection
from wakes.readers.netcdf.records import Record
from wakes.readers.netcdf.subsetting import Subset

Depth = float | str | Sequence[float | str] | None
_DEPTH_NAMES = r"depth\w*|z|zlev|st_ocean|z_?[lt]|nav_lev"
_LEVEL_NAMES = r"lev(el)?|layer|s_rho|sigma"
_SURFACE_DEPTH = 5.0  # m: a top level at most this deep represents the surface


def find_vertical_axis(record: Record, horizontal_dims: Sequence[str]) -> str | None:
    """Return the name of the record's vertical coordinate, which may be a scalar."""
    dims = [dim for dim in record.field.dims if dim not in (record.time_dim, *horizontal_dims)]
    variables = record.dataset.variables
    names = find_coordinates(
        record.dataset, dims, ["Z", "vertical"], f"{_DEPTH_NAMES}|{_LEVEL_NAMES}"
    )
    listed_names = get_attribute(record.field, "coordinates").split()

    def is_axis(name: str) -> bool:
        variable = variables[name]
        if variable.ndim:
            return variable.ndim == 1 and variable.dims[0] in dims and variable.dtype.kind in "fiu"
        is_depth = get_attribute(variable, "standard_name") == "depth"
        return is_depth or bool(re.fullmatch(f"{_DEPTH_NAMES}|s_rho", name.lower()))

    def get_sort_key(name: str) -> tuple[int, bool, bool]:
        has_units = "units" in variables[name].attrs or is_parametric(name, variables[name])
        return -variables[name].size, not has_units, name not in (*dims, *listed_names)

    return min(filter(is_axis, names), key=get_sort_key, default=None)


def select_levels(
    record: Record, horizontal_dims: Sequence[str], subset: Subset, depth: Depth, level: int | None
) -> LevelSelection:
    """Return the levels that `depth` or the index `level` needs; by default the top level.

    The vertical coordinate may be a three-dimensional depth, a terrain-following coordinate, or
    a one-dimensional axis of depths, heights or level numbers.
    """
    depth_range = _parse_depth_range(depth)
    sizes = record.field.sizes
    other_dims = [str(dim) for dim in sizes if dim not in (record.time_dim, *horizontal_dims)]
    name = find_vertical_axis(record, horizontal_dims)
    axis = record.dataset.variables[name] if name else None
    dim = str(axis.dims[0]) if axis is not None and axis.ndim else None
    dim = "s_rho" if "s_rho" in sizes else dim
    unknown_dims = [each for each in other_dims if each != dim and sizes[each] > 1]
    if level is not None:
        dim = unknown_dims.pop() if unknown_dims and sizes.get(dim, 1) == 1 else dim
    if level is None and (axis is None or "units" not in axis.attrs) and dim != "s_rho":
        for each in [dim] if sizes.get(dim, 1) > 1 else unknown_dims:
            depths = load_level_depths(record.dataset, each, subset)
            if depths is not None and {*unknown_dims} <= {each}:
                floor = load_sea_floor(record.dataset, subset)
                return _select_varying_depths(each, depths, floor, depth_range)
    if unknown_dims:
        option = "" if sizes.get(dim, 1) > 1 or level is not None else "`level`, or with "
        raise InputError(
            f"{record.name} also varies along '{unknown_dims[0]}'; "
            f"select one index with {option}xarray and wakes.from_dataset"
        )
    if level is not None:
        count = sizes.get(dim, 1)
        if depth_range or not isinstance(level, int | np.integer) or not -count <= level < count:
            raise InputError(
                f"`level` must be an integer from 0 to {count - 1}, without `depth`, but is {level}"
            )
        index = int(level) % count
        return LevelSelection(dim, slice(index, index + 1), f"Selected level {index}.", None)
    if dim == "s_rho" or (name and axis is not None and is_parametric(name, axis)):
        return _select_parametric_levels(record, name, dim, subset, depth_range)
    if name is None or axis is None:
        if depth_range and depth_range[1] > 0:
            raise InputError(f"{record.name} has no depths to select from; omit `depth`")
        return LevelSelection()
    return _select_fixed_levels(record, name, dim, subset, depth_range)


def _parse_depth_range(depth: Depth) -> DepthRange | None:
    """Return the top and bottom of `depth` in metres, which are equal for a single depth."""
    if depth is None:
        return None
    ends = [depth] if isinstance(depth, str) or np.ndim(depth) == 0 else list(depth)  # type: ignore[arg-type]
    metres = sorted(math.nan if end is None else float(convert_quantity(end, "m")) for end in ends)
    if len(metres) not in (1, 2) or not all(0 <= end < math.inf for end in metres):
        raise InputError(
            f"`depth` must be one or two depths in metres below the surface, but is {depth}"
        )
    return metres[0], metres[-1]


def _describe_range(top: float, bottom: float) -> str:
    if top == bottom:
        return f"Selected the depth {top:g} m; shallower sea is land."
    return f"Averaged from {top:g} to {bottom:.5g} m, or to the sea floor."


def _select_top_level(
    name: str, dim: str | None, index: int, depth_range: DepthRange | None
) -> LevelSelection:
    """Select the top of levels whose depths are unknown."""
    if depth_range and depth_range[1] > 0:
        raise InputError(
            f"the data do not state the depths of the levels '{name}' (by formula_terms and the "
            "sea floor, or by h, hc, Cs_r and Vtransform); include files that do, or set `level` "
            "instead of `depth`"
        )
    return LevelSelection(dim, slice(index, index + 1), "Selected the model's top level.")


def _select_fixed_levels(
    record: Record, name: str, dim: str | None, subset: Subset, depth_range: DepthRange | None
) -> LevelSelection:
    """Select among depths, heights or level numbers."""
    axis = record.dataset.variables[name]
    z = decode_values(axis).ravel()
    unit, standard_name = get_attribute(axis, "units"), get_attribute(axis, "standard_name")
    positive = get_attribute(axis, "positive").lower()
    positive = positive or ("up" if re.match("height|altitude", standard_name) else "")
    if len(z) == 1 and (depth_range is None or np.isnan(z[0])):
        is_depth = METRE_UNIT.fullmatch(unit) and (positive != "up" or z[0] <= 0)
        if not is_depth:
            return LevelSelection(dim)
        top_index = None if abs(z[0]) > _SURFACE_DEPTH else 0
        return LevelSelection(
            dim, note=f"The only depth is {abs(z[0]):.4g} m.", top_index=top_index
        )
    metres_per_unit = _get_metres_per_unit(unit)
    if not unit and "level" not in standard_name:
        is_numbering = (np.abs(np.diff(z)) == 1).all() and not re.fullmatch(
            _DEPTH_NAMES, name.lower()
        )
        metres_per_unit = None if is_numbering else 1.0
    is_height = positive == "up" and z.min() >= 0 and z.max() > 0
    is_contradictory = is_height and standard_name == "depth"
    if (metres_per_unit is None and not positive) or (is_contradictory and not depth_range):
        raise InputError(
            f"the attributes of '{name}' do not determine which level is the surface; "
            f"set `level` to an index from 0 to {len(z) - 1}"
        )
    if metres_per_unit is None:
        return _select_top_level(
            name, dim, int(z.argmax() if positive == "up" else z.argmin()), depth_range
        )
    z = z * metres_per_unit
    floor = load_sea_floor(record.dataset, subset) if depth_range else None
    if is_height and not is_contradictory:
        if not depth_range or floor is None or standard_name != "height_above_sea_floor":
            return _select_top_level(name, dim, int(z.argmax()), depth_range)
        depths, note = floor - z[:, None, None], _describe_range(*depth_range)
        return LevelSelection(dim, slice(0, len(z)), note, None, depths, floor, depth_range)
    # Files often contradict their `positive` attribute, so it is used only if z has both signs.
    z = np.abs(z) if z.min() >= 0 or z.max() <= 0 else -z if positive == "up" else z
    return _select_depths(dim, z, floor, depth_range)


def _get_metres_per_unit(unit: str) -> float | None:
    """Return the depth in metres of one `unit`, or None unless it is a length or decibars."""
    if re.fullmatch("(?i)d(eci)?bars?", unit):
        return 1.0  # a decibar is a metre of sea water, to within 2 %
    if METRE_UNIT.fullmatch(unit):  # avoids loading Pint
        return 1.0
    try:
        return get_conversion_factor(unit, "m") if unit else None
    except InputError:
        return None


def _select_depths(
    dim: str | None, z: np.ndarray, floor: np.ndarray | None, depth_range: DepthRange | None
) -> LevelSelection:
    """Select among levels at the fixed depths `z`, in metres."""
    extent = f"{z.min():.4g} to {z.max():.4g} m" if len(z) > 1 else f"only {z[0]:.4g} m"
    surface = int(np.abs(z).argmin())
    if depth_range is None:
        note = f"Selected the top level, {z[surface]:.4g} m deep, of {extent}; see `depth`."
        # A coarse model's top level represents the surface if its depth is within one spacing.
        max_depth = max(_SURFACE_DEPTH, np.abs(np.diff(z)).min()) if len(z) > 1 else _SURFACE_DEPTH
        top_index = None if z[surface] > max_depth else 0
        return LevelSelection(dim, slice(surface, surface + 1), note, top_index)
    top, bottom = depth_range
    if top == bottom or len(z) == 1:
        index = int(np.abs(z - bottom).argmin())
        is_surface = index == surface and z[index] <= _SURFACE_DEPTH and bottom <= z[index] + 1
        if is_surface or abs(z[index] - bottom) <= 0.005 * bottom:
            indices, note = slice(index, index + 1), f"Selected the level at {z[index]:.4g} m."
            if index == surface and z[index] <= _SURFACE_DEPTH:
                return LevelSelection(dim, indices, note)
            return LevelSelection(dim, indices, note, None, None, floor, (bottom, bottom))
    if (
        len(z) == 1
        or top > z.max()
        or top < z.min() - max(_SURFACE_DEPTH, np.abs(np.diff(z)).min())
    ):
        raise InputError(f"the depths in the data are {extent}; set `depth` within that range")
    upper, lower = z[z <= top].max(initial=z.min()), z[z >= bottom].min(initial=z.max())
    upper = z[z < upper].max(initial=z.min())  # one more, for `find_motionless_levels`
    used = np.flatnonzero((z >= upper) & (z <= lower))
    indices = slice(int(used[0]), int(used[-1]) + 1)
    depth_range = top, min(bottom, float(z.max()))
    top_index = surface - indices.start if surface in used else None
    note = _describe_range(*depth_range)
    return LevelSelection(dim, indices, note, top_index, z[indices, None, None], floor, depth_range)


def _select_parametric_levels(
    record: Record,
    name: str | None,
    dim: str | None,
    subset: Subset,
    depth_range: DepthRange | None,
) -> LevelSelection:
    """Select among terrain-following levels."""
    count = record.field.sizes.get(dim, 1)
    s = (np.arange(count) + 0.5) / count - 1  # ROMS numbers its levels upward
    if name:
        stated = decode_values(record.dataset.variables[name]).ravel()
        s = s if dim == "s_rho" and stated.max() >= 1 else stated  # values ≥ 1 are indices
    surface = int(np.abs(s).argmin())
    decoded = compute_parametric_depths(record.dataset, name, dim, s, subset)
    if decoded is None:
        return _select_top_level(name or "s_rho", dim, surface, depth_range)
    depths, floor = decoded
    if depth_range:
        steps = np.diff(s)
        spacing = np.abs(steps).max(initial=0)
        lacks_top = abs(s[surface]) >= spacing and depth_range[0] < np.nanmax(depths[surface])
        lacks_bottom = np.abs(s).max() <= 1 - spacing and depth_range[1] > np.nanmin(depths.max(0))
        if lacks_top or lacks_bottom or len({*np.sign(steps)}) > 1:
            levels = "upper" if lacks_top and len(s) > 1 else "lower or middle"
            raise InputError(
                f"the data lack the model's {levels} levels; "
                "import files with all levels, or omit `depth`"
            )
    return _select_varying_depths(dim, depths, floor, depth_range)


def _select_varying_depths(
    dim: str | None, depths: np.ndarray, floor: np.ndarray | None, depth_range: DepthRange | None
) -> LevelSelection:
    """Select among levels whose `depths` (level, y, x) differ from node to node."""
    surface = int(np.ma.masked_invalid(depths).mean(axis=(1, 2)).argmin())
    if depth_range is None:
        extent = f"{np.nanmin(depths[surface]):.4g} to {np.nanmax(depths[surface]):.4g} m deep"
        note = f"Selected the top level in the data, which is {extent}; see `depth`."
        return LevelSelection(dim, slice(surface, surface + 1), note)
    max_depth = np.nanmax(depths if floor is None else floor)
    if depth_range[0] > max_depth:
        raise InputError(f"the sea is at most {max_depth:.4g} m deep; reduce `depth`")
    note = _describe_range(*depth_range)
    return LevelSelection(dim, slice(0, len(depths)), note, surface, depths, floor, depth_range)
