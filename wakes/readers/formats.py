"""Identify the format of an input file, and reject the formats that no reader supports."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from solver.errors import FileError

FileFormat = Literal["NetCDF", "PIV", "CFD"]

NETCDF_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf", ".netcdf"}
PIV_SUFFIXES = {".txt", ".vec", ".v3d", ".dat", ".csv", ".tsv", ".raw"}
VTK_SUFFIXES = {
    *(".vtk", ".vtm", ".vtu", ".vti", ".vtr", ".vts", ".vtp"),
    *(".pvtu", ".pvti", ".pvtr", ".pvts", ".pvtp"),
}
VTK_INDEX_SUFFIXES = {".pvd", ".series"}
XDMF_SUFFIXES = {".xdmf", ".xmf"}
CFD_SUFFIXES = VTK_SUFFIXES | VTK_INDEX_SUFFIXES | XDMF_SUFFIXES


class _UnsupportedFormat(NamedTuple):
    description: str
    remedy: str
    suffix_pattern: str | None
    magic_pattern: bytes | None = None  # matched against the first bytes of a file


_USE_PARAVIEW = (
    "open it in ParaView, slice it if it is three-dimensional, and save it as .vtu or .pvd"
)
_USE_XARRAY = "open it with xarray and use wakes.from_dataset, or convert it to NetCDF"
_USE_ARRAYS = "load it in Python and use wakes.from_arrays, or export the vectors as text"
_OPENFOAM = _UnsupportedFormat(
    "an OpenFOAM case",
    "run foamToVTK, and import the .series file that it writes in the directory VTK",
    r"\.(open)?foam",
    rb"(?s).*\bFoamFile\s*\{",
)
_ZARR = _UnsupportedFormat("a Zarr store", _USE_XARRAY, r"\.zarr")
_UNSUPPORTED_FORMATS = [
    _UnsupportedFormat(*fields)
    for fields in (
        _OPENFOAM,
        (
            "an EnSight case",
            _USE_PARAVIEW,
            r"\.(case|encas)",
            rb"FORMAT\s+type:\s*ensight|C Binary",
        ),
        ("Nek5000 output", _USE_PARAVIEW, r"\.nek5000|\.f\d{5}", rb"#std "),
        ("a CGNS file", _USE_PARAVIEW, r"\.cgns", None),
        ("an Exodus file", _USE_PARAVIEW, r"\.(exo|ex2|e)", None),
        ("a VTKHDF, AMR or partitioned VTK file", _USE_PARAVIEW, r"\.(vtkhdf|vthb|vtp[cd])", None),
        ("an Ansys Fluent file", _USE_PARAVIEW, r"\.(cas|cas\.h5|dat\.h5)", None),
        ("a binary Tecplot file", _USE_PARAVIEW, r"\.szplt", rb"#!TDV"),
        ("a GRIB file", _USE_XARRAY, r"\.gri?b[12]?", rb"GRIB"),
        _ZARR,
        ("a binary DaVis file", "export the vectors as text", r"\.(vc7|im7|imx|set)", None),
        ("a MATLAB file", _USE_ARRAYS, r"\.mat", rb"MATLAB \d"),
        ("a NumPy file", _USE_ARRAYS, r"\.np[yz]", rb"\x93NUMPY"),
        ("a spreadsheet", "save it as CSV", r"\.(xlsx?|ods)", None),
        ("an archive", "extract it", r"\.(zip|gz|bz2|xz|tar|7z)", rb"\x1f\x8b|PK\x03\x04"),
        ("an image", "compute its vectors with a PIV program", r"\.(tiff?|bmp|png|jpe?g)", None),
        ("UTF-16 text", "save it as UTF-8", None, rb"\xff\xfe|\xfe\xff"),
    )
]
# A directory that contains one of these paths is itself a dataset.
_DIRECTORY_MARKERS = {
    **dict.fromkeys(("system/controlDict", "constant/polyMesh"), _OPENFOAM),
    **dict.fromkeys(("zarr.json", ".zgroup", ".zmetadata"), _ZARR),
}


def detect_format(path: Path) -> FileFormat:
    """Return the format of a file from its suffix and first bytes. Any other text counts as PIV.

    Raises
    ------
    FileError
        If the file is empty, or has a format that no reader supports.
    """
    with path.open("rb") as file:
        first_bytes = file.read(1024)
    reject_unsupported_file(path, first_bytes)
    if not first_bytes:
        raise FileError(f"{path} is empty", "copy or download it again")
    if first_bytes.startswith(b"wakenav sha256"):
        raise FileError(f"{path} is a wakenav file already", "use it without importing it")
    suffix = path.suffix.lower()
    if suffix in CFD_SUFFIXES:
        return "CFD"
    if suffix in NETCDF_SUFFIXES or first_bytes.startswith((b"CDF", b"\x89HDF")):
        return "NetCDF"
    if b"\0" in first_bytes[:512] and suffix not in PIV_SUFFIXES:
        raise FileError(f"{path} is not NetCDF, PIV text, VTK or XDMF", "convert it to one of them")
    return "PIV"


def reject_unsupported_file(path: Path, first_bytes: bytes) -> None:
    """Raise a `FileError` that names the format of `path`, if it is known and unsupported."""
    if first_bytes.startswith(b"version https://git-lfs"):
        raise FileError(f"{path} is a Git LFS pointer, without its data", "run git lfs pull")
    for file_format in _UNSUPPORTED_FORMATS:
        suffix, magic = file_format.suffix_pattern, file_format.magic_pattern
        has_suffix = suffix and re.search(f"({suffix})$", path.name, re.IGNORECASE)
        if has_suffix or (magic and re.match(magic, first_bytes)):
            raise _make_format_error(path, file_format)


def reject_unsupported_directory(path: Path) -> None:
    """Raise a `FileError` if the directory `path` is a dataset in an unsupported format."""
    for marker, file_format in _DIRECTORY_MARKERS.items():
        if (path / marker).exists():
            raise _make_format_error(path, file_format)


def _make_format_error(path: Path, file_format: _UnsupportedFormat) -> FileError:
    cause = f"{path} is {file_format.description}, which cannot be imported directly"
    return FileError(cause, file_format.remedy)
