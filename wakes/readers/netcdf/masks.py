"""Load land masks: those that a dataset contains, and one that the user supplies."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray

from solver.errors import InputError
from wakes.readers.netcdf.decoding import decode_values, get_attribute
from wakes.readers.netcdf.frame_sequence import FrameLocation
from wakes.readers.netcdf.geometry import HorizontalGrid
from wakes.readers.netcdf.profiles import LevelSelection
from wakes.readers.netcdf.records import Record
from wakes.readers.netcdf.subsetting import Subset

# ROMS, MOM6, NEMO and MITgcm: 0 on land. CROCO mislabels its mask_rho as land_binary_mask.
_SEA_MASK_NAMES = re.compile(r"(?i)(wetdry_)?mask_rho|wet|tmask|maskC|hFacC")
_UNLABELLED_NAMES = re.compile(r"(?i)(land_?)?(sea_?)?mask|land|lsm")
_LAND_MEANING = re.compile(r"(?i)land(_\w+)?|dry|solid")


def _get_land_predicate(name: str, variable: xarray.Variable) -> Callable | None:
    """Return a function that is true for a mask's land values, or None if that is not stated."""
    options = {n: get_attribute(variable, f"option_{n}") for n in (0, 1)}
    meanings = get_attribute(variable, "flag_meanings").split()
    codes = np.ravel(variable.attrs.get("flag_values", []))
    if len(codes) == len(meanings) and codes.dtype.kind in "fiu":
        options |= dict(zip(codes.tolist(), meanings, strict=True))
    land_codes = [code for code, meaning in options.items() if _LAND_MEANING.fullmatch(meaning)]
    standard_name = get_attribute(variable, "standard_name")
    if land_codes and ("mask" in name.lower() or re.search("mask|area_type", standard_name)):
        return lambda values: np.isin(values.round(), land_codes) | np.isnan(values)
    if _SEA_MASK_NAMES.fullmatch(name) or standard_name.startswith("sea_binary_mask"):
        return lambda values: ~(values > 0.01)  # above the rounding of a packed mask
    if standard_name.startswith("land_binary_mask"):
        return lambda values: values > 0.5
    return None


def is_land_mask(name: str, variable: xarray.Variable) -> bool:
    """Return whether the name or attributes of `variable` identify it as a land or sea mask."""
    return _get_land_predicate(name, variable) is not None


class MaskLoader:
    """Loads masks that are true on land, as (level or 1, row, column) over a subset.

    Parameters
    ----------
    record
        The first record of u, with the grid variables merged in.
    frames
        The frames of u. A time-dependent mask marks the cells that are dry in any of them.
    grid, subset, levels
        The whole grid, and the nodes and levels to load.
    """

    def __init__(
        self,
        record: Record,
        frames: Sequence[FrameLocation],
        grid: HorizontalGrid,
        subset: Subset,
        levels: LevelSelection,
    ) -> None:
        self.record, self.frames = record, frames
        self.grid, self.subset, self.levels = grid, subset, levels

    def load_stated_land(self) -> dict[str, np.ndarray]:
        """Return each labelled mask by its name."""
        masks = {}
        for name, variable in self.record.dataset.variables.items():
            is_land = _get_land_predicate(str(name), variable) if variable.ndim > 1 else None
            if is_land and (land := self._load_land(str(name), is_land)) is not None:
                masks[str(name)] = land
        return masks

    def load_unlabelled_land(
        self, find_nonzero_nodes: Callable[[], np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return the binary variables that are named like masks but do not state their meaning.

        Land is the value under which far fewer nodes have a nonzero velocity.
        """
        masks = {}
        for name in filter(_UNLABELLED_NAMES.fullmatch, map(str, self.record.dataset.variables)):
            is_zero = self._load_land(name, lambda values: values == 0)
            is_one = self._load_land(name, lambda values: values == 1)
            if is_zero is None or is_one is None or not (is_zero.any() and is_one.any()):
                continue
            is_nonzero = find_nonzero_nodes()
            fractions = [
                is_nonzero[np.broadcast_to(each, is_nonzero.shape)].mean()
                for each in (is_zero, is_one)
            ]
            if min(fractions) > 0.5 * max(fractions):
                raise InputError(
                    f"the variable '{name}' does not state which of its values is land; set "
                    f"`mask='{name}=0'` or `mask='{name}=1'`, or `mask='none'` to ignore it"
                )
            masks[name] = is_zero if fractions[0] < fractions[1] else is_one
        return masks

    def load_named_land(self, option: str) -> dict[str, np.ndarray]:
        """Return the mask that `option` selects: "none", "NAME" or "NAME=VALUE"."""
        if option.lower() == "none":
            return {}
        name, _, code = option.partition("=")
        variables = self.record.dataset.variables
        land = None
        if name in variables and re.fullmatch(r"(-?\d+)?", code):
            stated = _get_land_predicate(name, variables[name]) or (lambda values: values != 0)
            land = self._load_land(name, (lambda v: v.round() == int(code)) if code else stated)
        if land is None:
            raise InputError(
                f"`mask={option!r}` is not a variable over {' and '.join(self.grid.dims)}; "
                "set `mask` to NAME, to NAME=VALUE with the integer that marks land, or to none"
            )
        return {name: land}

    def convert_array(self, mask: Any) -> np.ndarray:
        """Return the user's array, true on land, over the subset."""
        if isinstance(mask, xarray.DataArray) and {*mask.dims} == {*self.grid.dims}:
            axes = {
                d: self.record.dataset.variables.get(d) for d in self.grid.dims if d in mask.coords
            }
            labels = {dim: decode_values(axis) for dim, axis in axes.items() if axis is not None}
            mask = mask.transpose(*self.grid.dims)
            if mask.shape == self.grid.shape:  # its axes may be reversed
                mask = mask.sel(labels, method="nearest")
        array = np.asarray(mask)
        if array.shape != self.grid.shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"`mask` has the type {array.dtype} and the shape {array.shape}; pass booleans, "
                f"true on land, of the shape ({', '.join(self.grid.dims)}) = {self.grid.shape}"
            )
        return self.subset.select_nodes(array != 0)[None]

    def _load_land(self, name: str, is_land: Callable) -> np.ndarray | None:
        """Return where the variable marks land in any frame, or None if it is on another grid."""
        variable = self.record.dataset.variables[name]
        variables = [variable]
        if self.record.time_dim in variable.dims:
            variables = [
                record.dataset.variables[name].isel({record.time_dim: index})
                for record, index in self.frames
                if name in record.dataset.variables
            ] or [variable.isel({self.record.time_dim: 0})]
        land = None
        for each in variables:
            if (values := self._load_values(name, each)) is None:
                return None
            land = is_land(values) if land is None else land | is_land(values)
        return land

    def _load_values(self, name: str, variable: xarray.Variable) -> np.ndarray | None:
        """Return the mask's values over the subset, or None if it is on another grid."""
        variable = variable.squeeze([dim for dim, n in variable.sizes.items() if n == 1])
        dims = self.grid.dims
        if name == "tmask" and variable.shape[-2:] == self.grid.shape:
            dims = str(variable.dims[-2]), str(variable.dims[-1])  # renamed in NEMO's mesh file
        if (
            not {*dims} <= {*variable.dims}
            or variable.ndim > 3
            or variable.dtype.kind not in "biuf"
        ):
            return None
        variable = variable.transpose(..., *dims)
        if variable.ndim == 3:
            is_aligned = variable.shape[0] == self.record.field.sizes.get(self.levels.dim)
            if not is_aligned and variable.dims[0] == self.levels.dim:
                return None
            variable = variable[self.levels.indices if is_aligned else slice(1)]
        rows, columns = self.subset.rows, self.subset.columns
        values = decode_values(variable[..., rows[0] : rows[-1] + 1, :], np.float32)
        return values.reshape(-1, len(rows), self.grid.shape[1])[..., columns]
