"""The current on a model's own grid: masked, averaged to the cell centres, and in one layer."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from solver.errors import InputError
from wakes.preprocessing.outliers import mask_fill_values
from wakes.preprocessing.source import Zeros
from wakes.preprocessing.zeros import find_dry_nodes, select_sample_frames
from wakes.readers.netcdf.component_reader import ComponentReader
from wakes.readers.netcdf.frame_sequence import FrameLocation
from wakes.readers.netcdf.masks import MaskLoader
from wakes.readers.netcdf.profiles import LevelSelection
from wakes.readers.netcdf.quality_flags import find_flag_names
from wakes.readers.netcdf.records import Record
from wakes.readers.netcdf.staggering import Staggering, average_to_centres
from wakes.readers.netcdf.subsetting import Subset
from wakes.readers.netcdf.units import get_speed_factor


class ModelCurrent:
    """Reads frames of u and v on a subset of the model's grid.

    Parameters
    ----------
    record
        The first record of u, with the grid variables merged in.
    frames, levels
        For each of u and v: the records and time indices of its frames, and its levels.
    staggering, subset
        The grid, and the part of it to read.
    units, mask, zeros
        See `wakes.from_files`.

    Attributes
    ----------
    is_interpolated : bool
        Whether a frame combines several of the model's values: levels, faces or curvilinear nodes.
        Placeholder zeros on land must then be masked here, before they contaminate the sea.
    land_is_marked : bool
        Whether all land is masked, so that the remaining zeros are velocities.
    notes : list of str
        How the data were interpreted, for the user.
    """

    def __init__(
        self,
        record: Record,
        frames: Sequence[list[FrameLocation]],
        levels: Sequence[LevelSelection],
        staggering: Staggering,
        subset: Subset,
        *,
        units: str | None,
        mask: Any,
        zeros: Zeros | None,
    ) -> None:
        self.staggering, self.subset, self.levels = staggering, subset, levels
        self.frame_count = len(frames[0])
        speed_factor = get_speed_factor(record, units) or 1.0
        self.readers = [self._create_reader(frames[k], k, units, speed_factor) for k in (0, 1)]
        self.is_interpolated = bool(
            levels[0].depths is not None or staggering.offsets or not subset.grid.is_rectilinear
        )
        self.checksums = np.zeros((self.frame_count, 2), int)
        self.is_dry: np.ndarray | None = None  # (level or 1, y, x)
        # (level, y, x): the cells without which a depth mean is a gap.
        self.is_required: np.ndarray | None = None
        self.notes = [levels[0].note] if levels[0].note else []
        if staggering.offsets:
            self.notes.append("The current is averaged from the cell faces to the cell centres.")

        loader = MaskLoader(record, frames[0], staggering.grid, subset, levels[0])
        masks = self._apply_dataset_masks(loader, mask)
        # A two-dimensional mask does not mark the cells below the sea floor.
        self.land_is_marked = bool(masks) and levels[0].top_index is not None
        self.mask_covers_layer = self.land_is_marked and levels[0].depths is None
        self.flag_names = find_flag_names(record)
        if self.flag_names:
            self.notes.append(f"Vectors that fail {', '.join(self.flag_names)} are rejected.")
        if self.is_interpolated:
            self._mark_placeholder_zeros(zeros, any(len(land) > 1 for land in masks))
            self.land_is_marked = True
        if mask is not None and not isinstance(mask, str):
            self._mark_dry(loader.convert_array(mask))
        if subset.grid.undefined is not None:
            self._mark_nodes_without_coordinates(subset.grid.undefined)

    def read_frame(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Return u and v as (y, x), along the model's axes."""
        u, v = self._read_levels(frame)
        layer = self.levels[0].compute_layer(u)
        if self.is_required is not None:
            layer[(self.is_required & np.isnan(u + v)).any(axis=0)] = np.nan
        return layer, self.levels[1].compute_layer(v)

    def compute_land_mask(self) -> np.ndarray | None:
        """Return the nodes (y, x) that are dry in the selected layer, if any are known to be."""
        levels = self.levels[0]
        if self.is_dry is None and levels.sea_floor is None:
            return None
        values = np.zeros(
            (levels.indices.stop - levels.indices.start, *self.subset.grid.shape), "f4"
        )
        dry = False if self.is_dry is None else self.is_dry
        return np.isnan(levels.compute_layer(np.where(dry, np.nan, values)))

    def compute_sea_mask(self) -> np.ndarray | None:
        """Return the nodes (y, x) that are water according to a mask or to flagged vectors."""
        if self.mask_covers_layer and (land := self.compute_land_mask()) is not None:
            return ~land
        if not self.flag_names:
            return None
        readers = [reader.copy_without_flags() for reader in self.readers]
        layers = (
            self.levels[0].compute_layer(self._read_levels(frame, readers)[0])
            for frame in select_sample_frames(self.frame_count)
        )
        return np.any([np.isfinite(layer) for layer in layers], axis=0)

    def compute_identity(self) -> str:
        """Return a description of the input that does not depend on the processor's rounding."""
        grid = self.subset.grid
        corners = [axis[[0, -1]][:, [0, -1]].round(4).tolist() for axis in (grid.x, grid.y)]
        dry = None if self.is_dry is None else zlib.crc32(np.packbits(self.is_dry).data)
        depths = self.levels[0].depth_range
        return repr((self.checksums.tolist(), corners, dry, self.subset.box, depths))

    def _create_reader(
        self,
        frames: list[FrameLocation],
        component: int,
        units: str | None,
        default_speed_factor: float,
    ) -> ComponentReader:
        """Return the reader of u (component 0) or v (component 1).

        For a staggered component it reads both faces of each cell, and repeats absent ones.
        """
        dims, levels = self.staggering.dims[component], self.levels[component]
        indices = [self.subset.rows, self.subset.columns]
        if self.staggering.offsets:
            cells = indices[1 - component]
            is_reversed = np.median(np.diff(cells)) < 0
            indices[1 - component] = (
                np.r_[cells, cells[-1] - 1] if is_reversed else np.r_[cells[0] - 1, cells]
            )
            indices = [
                each + n
                for each, n in zip(indices, self.staggering.offsets[component], strict=True)
            ]
        row_count, column_count = (frames[0][0].field.sizes[dim] for dim in dims)
        rows, columns = indices
        wrap_counts = (columns < 0).astype(int) - (columns >= column_count)
        columns = columns + self.subset.column_period * wrap_counts
        rows, columns = np.clip(rows, 0, row_count - 1), np.clip(columns, 0, column_count - 1)
        return ComponentReader(
            frames, (levels.dim, *dims), levels.indices, rows, columns, units, default_speed_factor
        )

    def _read_levels(
        self, frame: int, readers: Sequence[ComponentReader] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return u and v as (level, y, x) at the cell centres, with NaN in dry cells."""
        u, v = (reader.read_frame(frame) for reader in readers or self.readers)
        if self.is_interpolated:
            self.checksums[frame] = [zlib.crc32(np.ascontiguousarray(each).data) for each in (u, v)]
            u, v = mask_fill_values(u), mask_fill_values(v)
        if self.staggering.offsets:
            u, v = average_to_centres(u, v, self.is_dry)
        if self.is_dry is not None:
            u, v = np.where(self.is_dry, np.nan, u), np.where(self.is_dry, np.nan, v)
        return u, v

    def _find_nonzero_nodes(self) -> np.ndarray:
        """Return where the last frame, or the first, has a nonzero velocity."""
        frames = map(self._read_levels, {0, self.frame_count - 1})
        return np.any([np.abs(mask_fill_values(u)) + np.abs(v) > 0 for u, v in frames], axis=0)

    def _apply_dataset_masks(self, loader: MaskLoader, mask: Any) -> list[np.ndarray]:
        """Mark the land in the variables that `mask` selects or the metadata identify."""
        masks = loader.load_named_land(mask) if isinstance(mask, str) else loader.load_stated_land()
        if mask is None and not masks:
            masks = loader.load_unlabelled_land(self._find_nonzero_nodes)
        for land in masks.values():
            self._mark_dry(land)
        if masks:
            self.notes.append(f"The land mask is {' and '.join(masks)}.")
        return list(masks.values())

    def _mark_nodes_without_coordinates(self, is_undefined: np.ndarray) -> None:
        if (is_undefined & self._find_nonzero_nodes()).any():
            raise InputError(
                f"{' or '.join(self.subset.grid.sources)} has gaps where there is water; "
                "replace them with the complete coordinates in the model's mesh file"
            )
        self._mark_dry(is_undefined[None])

    def _mark_dry(self, dry: np.ndarray) -> None:
        self.is_dry = dry if self.is_dry is None else self.is_dry | dry

    def _mark_placeholder_zeros(self, zeros: Zeros | None, is_masked_by_level: bool) -> None:
        """Mark the nodes whose zeros stand for land, in each level that no stated mask covers."""
        levels = self.levels[0]
        if levels.depths is None and (self.land_is_marked or is_masked_by_level):
            return
        has_zeros, motionless_levels = np.zeros(1, bool), set()

        def read_levels(frame: int) -> tuple[np.ndarray, np.ndarray]:
            nonlocal has_zeros
            u, v = self._read_levels(frame)
            has_zeros = has_zeros | ((u == 0) & (v == 0))
            motionless_levels.update(levels.find_motionless_levels(u + 1j * v))
            return u, v

        dry = find_dry_nodes(read_levels, self.frame_count, zeros)
        for k in motionless_levels if zeros is None else ():
            dry[k] &= ~has_zeros[k] | dry[k - levels.downward.step]
        if levels.depths is not None:
            # The deepest level may be valid only at high tide, so its absence is not a gap.
            wet = ~dry[levels.downward]
            wet[:-1] &= wet[1:]
            self.is_required = wet[levels.downward]
        if not is_masked_by_level:
            is_placeholder = dry & has_zeros
            if self.land_is_marked:
                is_placeholder[levels.top_index] = False
            if is_placeholder.any():
                self._mark_dry(is_placeholder)
                self.notes.append("Cells whose velocity is always exactly 0 count as dry.")
