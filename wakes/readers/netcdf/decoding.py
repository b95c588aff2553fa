"""Repair attributes that violate the CF conventions, and decode with xarray and cf_xarray."""

import functools
import re
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import cf_xarray  # noqa: F401 (registers the .cf accessor)
import netCDF4
import numpy as np
import xarray

from wakes.preprocessing.zeros import snap_to_zero

_ATTRIBUTE_ALIASES = {"unit": "units", "calendar_type": "calendar"}
_CASE_INSENSITIVE_ATTRIBUTES = {"units", "standard_name", "long_name", "calendar", "positive"}
# xarray moves these from `attrs` to `encoding` when it decodes a dataset.
_REFERENCE_ATTRIBUTES = "coordinates", "grid_mapping", "bounds", "formula_terms"
_FILL_ATTRIBUTES = "_FillValue", "missing_value"
_PACKING_ATTRIBUTES = "scale_factor", "add_offset"
_COORDINATE_ATTRIBUTES = (
    "standard_name", "long_name", "units", "axis", "positive", "cartesian_axis",
    "_CoordinateAxisType",
)  # fmt: skip
# Subsetting and concatenation keep the valid range of one field, which others exceed. Values that
# cross the limit continuously are therefore kept, up to this multiple of it.
_VALID_RANGE_FACTOR = 3
_MAX_UNPACKED_LIMIT = 100  # an integer limit above this is in packed units, as CF requires


def normalize_dataset(dataset: xarray.Dataset) -> xarray.Dataset:
    """Return a shallow copy whose attributes have the spelling that CF requires."""
    normalized = dataset.copy()
    normalized.set_close(dataset.close)
    for name, variable in normalized.variables.items():
        attrs = {k: variable.encoding[k] for k in _REFERENCE_ATTRIBUTES if k in variable.encoding}
        for key, value in variable.attrs.items():
            alias = _ATTRIBUTE_ALIASES.get(str(key).lower(), str(key).lower())
            if alias in _CASE_INSENSITIVE_ATTRIBUTES and alias not in variable.attrs:
                key = alias
            attrs[key] = value.strip() if isinstance(value, str) else value
        for key in {*_FILL_ATTRIBUTES, *_PACKING_ATTRIBUTES} & attrs.keys():
            if np.asarray(text := attrs[key]).dtype.kind in "OSU" or not np.size(text):
                del attrs[key]
                with suppress(ValueError):
                    attrs[key] = np.asarray(text, float).reshape(())[()]
        # A coordinate variable has no missing values, and 0 is often its first value.
        if variable.dims == (name,) and np.array_equal(attrs.get("_FillValue", ()), 0):
            del attrs["_FillValue"]
        variable.attrs = attrs
    return normalized


def get_attribute(variable: xarray.Variable, name: str) -> str:
    """Return a text attribute, or "" if it is absent."""
    return str(variable.attrs.get(name, ""))


def decode_values(variable: xarray.Variable, dtype: type = np.float64) -> np.ndarray:
    """Load a variable, decoded or not, as floats with NaN for missing values."""
    attrs: dict[str, Any] = {
        key: variable.attrs[key]
        for key in (*_FILL_ATTRIBUTES, *_PACKING_ATTRIBUTES, "_Unsigned")
        if key in variable.attrs
    }
    values = variable.values
    # xarray converts to the type of these two before it masks, so that type must be lossless.
    convert = np.promote_types(values.dtype, dtype).type
    attrs |= {key: convert(np.ravel(attrs[key])[0]) for key in _PACKING_ATTRIBUTES if key in attrs}
    if values.dtype.kind == "f":  # a double-precision fill value never equals single-precision data
        with np.errstate(over="ignore"):
            attrs |= {k: values.dtype.type(attrs[k]) for k in _FILL_ATTRIBUTES if k in attrs}
    if attrs:
        with warnings.catch_warnings(action="ignore"):  # about redundant fill values
            raw = xarray.Dataset({"values": (variable.dims, values, attrs)})
            values = xarray.decode_cf(raw, decode_coords=False).variables["values"].values
    values = values.astype(dtype, copy=False)
    default_fill = _get_default_fill_value(variable)
    if default_fill is not None:
        scale, offset = _get_packing(variable)
        tolerance = max(abs(scale) / 2, 1e-7 * abs(default_fill * scale))
        is_fill = np.abs(values - dtype(default_fill * scale + offset)) < tolerance
        values = np.where(is_fill, np.nan, values) if is_fill.any() else values
    return values


def _get_packing(variable: xarray.Variable) -> tuple[float, float]:
    """Return scale_factor and add_offset, whether or not they have been applied."""
    attrs = variable.encoding | variable.attrs
    scale, offset = np.ravel(attrs.get("scale_factor", 1)), np.ravel(attrs.get("add_offset", 0))
    return float(scale[0]), float(offset[0])


def _get_stored_dtype(variable: xarray.Variable) -> np.dtype:
    return np.dtype(variable.encoding.get("dtype", variable.dtype))


def _get_default_fill_value(variable: xarray.Variable) -> float | None:
    """Return the value of elements that were never written, which xarray does not mask."""
    dtype = _get_stored_dtype(variable)
    attrs = variable.encoding | variable.attrs
    if attrs.get("_FillValue") is not None or "_Unsigned" in attrs or dtype.itemsize == 1:
        return None
    return float(netCDF4.default_fillvals[dtype.str[1:]]) if dtype.kind in "fiu" else None


def decode_velocity(variable: xarray.Variable) -> np.ndarray:
    """Load velocities as float32, with exact zeros and with NaN outside the valid range."""
    values = decode_values(variable, np.float32)
    scale, offset = _get_packing(variable)
    if offset and _get_stored_dtype(variable).kind in "iu":
        values = snap_to_zero(values, scale)  # many models write 0 on land
    return _mask_outside_valid_range(values, variable)


def _mask_outside_valid_range(values: np.ndarray, variable: xarray.Variable) -> np.ndarray:
    """Return the decoded `values` of `variable`, with NaN beyond its valid range."""
    keys = "valid_range", "valid_min", "valid_max"
    limits = np.array([limit for key in keys for limit in np.ravel(variable.attrs.get(key, []))])
    if limits.dtype.kind not in "fiu" or not np.nan_to_num(limits).any():
        return values
    scale, offset = _get_packing(variable)
    limit = np.nanmax(np.abs(limits.astype(float) * scale + offset))
    if limits.dtype.kind == "f" or np.abs(limits.astype(float)).max() <= _MAX_UNPACKED_LIMIT:
        limit = max(limit, np.nanmax(np.abs(limits)))  # files differ on whether it is packed too
    stated_keys = [key for key in keys if key in variable.attrs]
    if stated_keys in (["valid_min"], ["valid_max"]):  # a single bound limits one side only
        magnitudes = -values if stated_keys == ["valid_min"] else values
    else:
        magnitudes = np.abs(values)
    if not (magnitudes > limit).any():
        return values
    is_near_limit = (magnitudes > 0.8 * limit) & (magnitudes < 1.2 * limit)
    if is_near_limit.any():
        limit *= _VALID_RANGE_FACTOR
    return np.where(magnitudes > limit, np.nan, values)


def load_static_field(variable: xarray.Variable, dims: Sequence[Hashable]) -> np.ndarray:
    """Load a variable with its axes in the order of `dims`, and of size 1 where it lacks one.

    Any other dimension is reduced to its first index: concatenation gives grid variables a time.
    """
    variable = variable.isel({dim: 0 for dim in variable.dims if dim not in dims})
    return xarray.Variable(variable.dims, decode_values(variable)).set_dims(dims).values


def find_coordinates(
    dataset: xarray.Dataset, dims: Sequence[Hashable], cf_keys: Sequence[str], name_pattern: str
) -> list[str]:
    """Return the names of the coordinates of one kind that vary only along `dims`.

    Those that cf_xarray identifies as any of `cf_keys`, such as "longitude" or "X", come first.
    They are followed by those whose lower-case name matches `name_pattern`.
    """
    variables = {
        str(name): variable
        for name, variable in dataset.variables.items()
        if all(dim in dims or size == 1 for dim, size in variable.sizes.items())
    }
    identified = _identify_coordinates(
        tuple(
            (name, tuple(get_attribute(variable, key) for key in _COORDINATE_ATTRIBUTES))
            for name, variable in variables.items()
        )
    )
    names = [name for name in variables if any(name in identified.get(k, ()) for k in cf_keys)]
    names += [name for name in variables if re.fullmatch(name_pattern, name.lower())]
    return list(dict.fromkeys(names))


@functools.lru_cache(maxsize=32)
def _identify_coordinates(
    metadata: tuple[tuple[str, tuple[str, ...]], ...],
) -> dict[str, list[Hashable]]:
    """Map cf_xarray's keys to variable names. The files of a series share the cached result."""
    coords = {
        name: ((), 0, dict(zip(_COORDINATE_ATTRIBUTES, values, strict=True)))
        for name, values in metadata
        if any(values)
    }
    accessor = xarray.Dataset(coords=coords).cf
    return accessor.axes | accessor.coordinates
