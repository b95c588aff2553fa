"""Expand paths, directories and glob patterns to the list of files to import."""

import glob
from pathlib import Path

from solver.common.files import require_readable_file
from solver.errors import FileError
from wakes.readers.file_series import Paths, sort_by_number
from wakes.readers.formats import (
    CFD_SUFFIXES,
    NETCDF_SUFFIXES,
    PIV_SUFFIXES,
    VTK_INDEX_SUFFIXES,
    XDMF_SUFFIXES,
    reject_unsupported_directory,
    reject_unsupported_file,
)

_XDMF_DATA_SUFFIXES = {".h5", ".hdf5", ".bin"}


def list_files(paths: Paths) -> list[Path]:
    """Return the distinct files that `paths` name, sorted by the numbers in their names."""
    files: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        if path.is_dir():
            files += _list_directory(path)
        elif path.exists():
            files.append(path)
        else:  # Python callers and Windows shells pass patterns unexpanded.
            files += [Path(name) for name in glob.glob(str(path))] or [path]  # noqa: PTH207
    return _drop_indexed_files(sort_by_number(sorted(map(require_readable_file, files))))


def _list_directory(directory: Path) -> list[Path]:
    """Return the files of one format only, since notes and logs may accompany the data."""
    reject_unsupported_directory(directory)
    candidates = [
        path
        for path in sorted(directory.glob("[!.]*"))
        if path.is_file() and not path.name.lower().startswith(("readme", "license"))
    ]
    for suffixes in NETCDF_SUFFIXES, CFD_SUFFIXES, PIV_SUFFIXES:
        if files := [path for path in candidates if path.suffix.lower() in suffixes]:
            return files
    for path in candidates:
        reject_unsupported_file(path, b"")
    raise FileError(
        f"{directory} contains no NetCDF, PIV or CFD files", "pass the paths of the data files"
    )


def _drop_indexed_files(files: list[Path]) -> list[Path]:
    """If `files` include an index, drop the data files, which a pattern such as out/* matches."""
    for index_suffixes in VTK_INDEX_SUFFIXES, XDMF_SUFFIXES:
        if any(path.suffix.lower() in index_suffixes for path in files):
            data_suffixes = (CFD_SUFFIXES | _XDMF_DATA_SUFFIXES) - index_suffixes
            return [path for path in files if path.suffix.lower() not in data_suffixes]
    return files
