"""Read one velocity component in blocks of frames, with its quality flags applied."""

import copy
from collections.abc import Mapping

import numpy as np
import xarray

from solver.errors import FileError
from wakes.preprocessing.outliers import mask_fill_values
from wakes.readers.netcdf.datasets import get_source
from wakes.readers.netcdf.decoding import decode_velocity
from wakes.readers.netcdf.frame_sequence import FrameLocation
from wakes.readers.netcdf.quality_flags import decode_failures, find_flag_names
from wakes.readers.netcdf.records import Record
from wakes.readers.netcdf.units import get_speed_factor

_BLOCK_SIZE = 1_000_000  # values per read: amortises xarray's overhead, yet fits in the CPU cache
_MAX_BLOCK_SIZE = 32_000_000  # values per read however the file is chunked: 130 MB decoded


class ComponentReader:
    """Reads frames as (level, row, column) in m/s, with NaN for invalid values.

    Parameters
    ----------
    frames
        For each frame, its record and its index along that record's time dimension.
    dims
        The dimensions of the levels (None if there is none), the rows and the columns.
    levels, rows, columns
        The indices to read along them. Rows and columns may repeat, and have any order.
    units
        Overrides the unit in the files.
    default_speed_factor
        The factor to m/s for records that state no unit.
    """

    def __init__(
        self,
        frames: list[FrameLocation],
        dims: tuple[str | None, str, str],
        levels: slice,
        rows: np.ndarray,
        columns: np.ndarray,
        units: str | None,
        default_speed_factor: float,
    ) -> None:
        self.default_speed_factor = default_speed_factor
        self.frames, self.dims, self.units = frames, dims, units
        self.levels, self.rows = levels, slice(int(rows.min()), int(rows.max()) + 1)
        distinct = np.unique(columns)  # two contiguous runs if the subset crosses the file's seam
        runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
        self.column_slices = [slice(int(run[0]), int(run[-1]) + 1) for run in runs]
        self.frame_size = (levels.stop - levels.start) * len(rows) * len(distinct)
        self.reordering: tuple[np.ndarray, np.ndarray] | None = None
        if not ((np.diff(rows) == 1).all() and np.array_equal(columns, distinct)):
            self.reordering = rows - rows.min(), np.searchsorted(distinct, columns)
        self.record: Record | None = None
        self.block, self.block_indices, self.speed_factor = np.empty(0), range(0), 1.0
        self.applies_flags = True

    def copy_without_flags(self) -> ComponentReader:
        """Return a reader of the same values that keeps those which failed quality control."""
        reader = copy.copy(self)
        reader.applies_flags, reader.block_indices = False, range(0)
        return reader

    def read_frame(self, frame: int) -> np.ndarray:
        """Return one frame, from the cached block if it is there."""
        record, index = self.frames[frame]
        if record is not self.record or index not in self.block_indices:
            self._load_block(record, index, len(self.frames) - frame)
        values = self.block[index - self.block_indices.start]
        if self.reordering:
            values = values[:, self.reordering[0]].take(self.reordering[1], axis=2)
        if self.speed_factor == 1:
            return values
        return mask_fill_values(values) * np.float32(self.speed_factor)

    def _load_block(self, record: Record, start: int, max_count: int) -> None:
        """Load up to `max_count` frames of `record`, from the time index `start`."""
        if record is not self.record:
            if self.record:
                self.record.dataset.close()  # an open file holds megabytes of cache
            self.record = record
            self.speed_factor = get_speed_factor(record, self.units) or self.default_speed_factor
        # A block ends at a chunk boundary, so that no chunk is decompressed twice.
        chunk = record.field.encoding.get("preferred_chunks", {}).get(record.time_dim, 1)
        stop = (start // chunk + max(1, _BLOCK_SIZE // (self.frame_size * chunk))) * chunk
        max_count = min(max_count, max(1, _MAX_BLOCK_SIZE // self.frame_size))
        times = slice(start, min(stop, start + max_count, record.frame_count))
        # A dimension that the variable lacks gets a placeholder name, and size 1.
        dims = [dim or f"absent {k}" for k, dim in enumerate((record.time_dim, *self.dims))]
        self.block = np.empty(0)  # free the previous block first
        try:
            pieces = [
                self._load_piece(record, dict(zip(dims, slices, strict=True)))
                for slices in ((times, self.levels, self.rows, each) for each in self.column_slices)
            ]
        except OSError, RuntimeError:
            raise FileError(
                f"{get_source(record.dataset)} is damaged", "copy or download it again"
            ) from None
        self.block = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)
        self.block_indices = range(times.start, times.stop)

    def _load_piece(self, record: Record, slices: Mapping[str, slice]) -> np.ndarray:
        """Load and decode one hyperslab, with its axes in the order of `slices`."""

        def select_block(variable: xarray.Variable) -> xarray.Variable:
            return variable[tuple(slices.get(str(dim), 0) for dim in variable.dims)]

        field = select_block(record.field)
        values = xarray.Variable(field.dims, decode_velocity(field)).set_dims([*slices]).values
        for name in find_flag_names(record) if self.applies_flags else ():
            failures = decode_failures(name, select_block(record.dataset.variables[name]))
            if failures.values.any():
                values = np.where(failures.set_dims([*slices]).values, np.nan, values)
        return values
