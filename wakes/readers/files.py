"""Import a flow from files or an xarray dataset: select the reader and pass it its options."""

import dataclasses
import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from solver.errors import FileError, InputError
from wakes.flow import Flow
from wakes.preprocessing.assembly import assemble_flow
from wakes.preprocessing.source import GriddedSource, MissingDataOptions
from wakes.readers.file_listing import list_files
from wakes.readers.file_series import Paths
from wakes.readers.formats import (
    CFD_SUFFIXES,
    NETCDF_SUFFIXES,
    PIV_SUFFIXES,
    FileFormat,
    detect_format,
)

if TYPE_CHECKING:
    import xarray

_COMMON_OPTIONS = {"u", "v", "dt", "units"}
_READER_OPTIONS = {
    "NetCDF": _COMMON_OPTIONS | {"depth", "level", "box", "dates", "components", "mask", "zeros"},
    "PIV": _COMMON_OPTIONS | {"pulse", "flip_v", "reject_flags", "holes"},
    "CFD": _COMMON_OPTIONS,
}
_MISSING_DATA_OPTIONS = {field.name for field in dataclasses.fields(MissingDataOptions)}


def from_files(paths: Paths, *, period: float | str | None = None, **options: Any) -> Flow:
    """Import a flow from NetCDF, PIV or CFD files.

    Parameters
    ----------
    paths : str, Path or iterable of them
        Files, directories, or glob patterns such as ``"*.nc"``. All files must have one format.
    period : float or str, optional
        Make the flow periodic with this period, or estimate the period if ``"auto"``.
    **options
        Any of the keywords below. By default, the files' metadata decide.

    Other Parameters
    ----------------
    u, v : str
        The variables or columns of the velocity components; `u` alone if it holds both.
    dt : float, str or timedelta
        The interval between frames, such as ``"5 ms"``. It overrides the times in the files.
    units : str
        The files' units, such as ``"cm/s"`` or ``"mm,m/s"``.
    zeros : {"missing", "water"}
        Whether exact zeros are missing data or still water.
    holes : {"solid", "gap"}
        Whether regions that persistently lack data are obstacles, or gaps to fill.
    max_fill_error : float, default 0.15
        The largest hold-out error of a filled gap, as a fraction of the rms speed.
    depth : float, str or pair of them
        NetCDF: a depth in metres, or two depths to average between. The default is the top level.
    level : int
        NetCDF: the index of one vertical level, instead of `depth`.
    box : (west, east, south, north)
        NetCDF: the region to read.
    dates : (first, last)
        NetCDF: the closed range of dates to read, in UTC.
    components : {"east", "grid"}
        NetCDF: whether u points east or along the x axis of a curvilinear grid.
    mask : str or array_like
        NetCDF: the land mask, as ``"NAME"``, ``"NAME=VALUE"``, ``"none"``, or an array of shape
        (y, x) that is true on land.
    pulse : float or str
        PIV: the interval between the two images of a pair, for files that hold displacements.
    flip_v : bool
        PIV: reverse v, or keep it without checking its sign against the divergence.
    reject_flags : {"nonzero", "zero", "none"} or int
        PIV: the flag values, or the bit mask, that mark an invalid vector.

    Returns
    -------
    Flow
        ``flow.results["notes"]`` states how the files were interpreted.

    Raises
    ------
    InputError
        If a file is damaged or unsupported, or is ambiguous without one of the options.

    See Also
    --------
    from_dataset, from_arrays
    """
    files = list_files(paths)
    paths_by_format = {detect_format(path): path for path in files}
    if len(paths_by_format) > 1:
        names = " and ".join(f"{path} ({name})" for name, path in paths_by_format.items())
        raise InputError(f"{names} have different formats; import one format at a time")
    (file_format,) = paths_by_format
    reader_options, missing_data = _split_options(file_format, options)
    # The readers are imported on demand, because their dependencies are slow to import.
    if file_format == "CFD":
        from wakes.readers.cfd.reader import read_meshes

        return _build_flow(read_meshes(files, **reader_options), missing_data, period)
    if file_format == "PIV":
        from wakes.readers.piv.reader import read_piv

        return _build_flow(read_piv(files, **reader_options), missing_data, period)
    from wakes.readers.netcdf.datasets import open_datasets
    from wakes.readers.netcdf.reader import read_datasets

    with open_datasets(files) as datasets:
        return _build_flow(read_datasets(datasets, **reader_options), missing_data, period)


def from_dataset(
    dataset: xarray.Dataset, *, period: float | str | None = None, **options: Any
) -> Flow:
    """Import a flow from an xarray dataset.

    Parameters
    ----------
    dataset : xarray.Dataset
        The velocity components with their coordinates, whether or not xarray has decoded them.
        Only the requested subset is loaded.
    period : float or str, optional
        Make the flow periodic with this period, or estimate the period if ``"auto"``.
    **options
        The keywords that `from_files` takes for NetCDF files: `u`, `v`, `depth`, `level`, `box`,
        `dates`, `dt`, `units`, `components`, `mask`, `zeros`, `holes` and `max_fill_error`.

    Returns
    -------
    Flow
        ``flow.results["notes"]`` states how the dataset was interpreted.
    """
    from wakes.readers.netcdf.reader import read_datasets

    if not hasattr(dataset, "data_vars"):
        raise InputError(
            f"`dataset` is a {type(dataset).__name__}; pass an xarray.Dataset that holds u and v"
        )
    reader_options, missing_data = _split_options("NetCDF", options)
    return _build_flow(read_datasets([dataset], **reader_options), missing_data, period)


def reject_unimported_file(path: Path) -> None:
    """Raise a `FileError` if `path`, which should be a stored flow, has an importable format."""
    if path.suffix.lower() in NETCDF_SUFFIXES | PIV_SUFFIXES | CFD_SUFFIXES:
        raise FileError(
            f"{path} is not a wake file", "convert it with import_flow, and use the result"
        )


def _split_options(
    file_format: FileFormat, options: dict[str, Any]
) -> tuple[dict[str, Any], MissingDataOptions]:
    """Return the reader's options and those for missing data. None stands for the default."""
    options = {name: _normalize_value(each) for name, each in options.items() if each is not None}
    reader_names = _READER_OPTIONS[file_format]
    if inapplicable := sorted(options.keys() - reader_names - _MISSING_DATA_OPTIONS):
        raise InputError(f"`{inapplicable[0]}` does not apply to {file_format} data; omit it")
    return (
        {name: options[name] for name in options.keys() & reader_names},
        MissingDataOptions(
            **{name: options[name] for name in options.keys() & _MISSING_DATA_OPTIONS}
        ),
    )


def _normalize_value(value: Any) -> Any:
    """Convert the slices and timedeltas of xarray's users to pairs and quantities."""
    if isinstance(value, slice):
        return value.start, value.stop
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's')} s"
    return value


def _build_flow(
    source: GriddedSource, missing_data: MissingDataOptions, period: float | str | None
) -> Flow:
    source = dataclasses.replace(source, missing_data=missing_data)
    return assemble_flow(source, _normalize_value(period))
