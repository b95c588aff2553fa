"""Determine the program that wrote a vector file, the roles of its columns, and their units."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.readers.piv.headings import Headings, match_headings

_PROGRAM_PATTERNS = {  # searched for in the header
    "DaVis": r'DaVis|"Velocity u \[|\bVelocity u \[.*;|"Vx \[',
    "PIVlab": "PIVlab|Vector type",
    "Insight": "CHC",
    "DynamicStudio": "DynamicStudio",
    "OpenFOAM": r"\b(FACE|POINT)_DATA +\d",
}
# The length unit and its factor, then the speed unit and its factor.
_PIVLAB_CALIBRATION = re.compile(r"xy \(px -> (\w+)\): *([^, ]+).*-> ([\w/]+)\): *-?(\S+)")


class Layout(NamedTuple):
    """What a file's header states or, without a header, what its values imply."""

    program: str
    columns: dict[str, int]  # the column index of x, y, u, v and each flag role
    units: tuple[str, str]  # of length and of speed, as written; "" if not stated
    pulse_interval: float | None  # seconds between the two images of a pair


def detect_layout(
    path: Path,
    header: list[str],
    headings: Headings | None,
    table: np.ndarray,
    series_layout: Layout | None,
) -> Layout:
    """Return the layout of `table` (row, column).

    A file without `headings` has the columns of `series_layout`, the first file's, if there is one.
    """
    text = "\n".join(header)
    columns, units = (headings.columns, headings.units) if headings else ({}, {})
    if not columns:
        columns = series_layout.columns if series_layout else _infer_columns(table)
    # DaVis 8 has no headings, but pairs such as "position" "mm" for x, y and the vectors.
    if "#DaVis" in text and not units and len(quoted := re.findall(r'"\[?([^"]*?)\]?"', text)) >= 6:
        units = {"x": quoted[1], "y": quoted[3], "u": quoted[-1], "v": quoted[-1]}
        if "3D-vector" in text and table.shape[1] >= 6:  # x, y, z, u, v, w
            columns = {"x": 0, "y": 1, "u": 3, "v": 4}
    if max(columns.values()) >= table.shape[1]:
        raise InputError(
            f"{path} has {table.shape[1]} columns, but at least {max(columns.values()) + 1} are "
            "expected; export all files with the same settings"
        )
    columns, units = _select_plane(path, table, columns, units)
    if units.get("x") != units.get("y") or units.get("u") != units.get("v"):
        raise InputError(f"{path} has different units along x and y; export both in one unit")
    programs = [name for name, pattern in _PROGRAM_PATTERNS.items() if re.search(pattern, text)]
    is_openpiv = "mask" in columns or (not headings and "flags" in columns)
    program = programs[0] if programs else "OpenPIV" if is_openpiv else "a table"
    # PIVlab's calibration line states the units, even if the headings are omitted.
    calibration = _PIVLAB_CALIBRATION.search(text)
    if calibration and not units.get("x"):
        length_unit, length_factor, speed_unit, speed_factor = calibration.groups()
        is_calibrated = (length_factor, speed_factor) != ("1", "1")
        units = (
            {"x": length_unit, "u": speed_unit} if is_calibrated else {"x": "px", "u": "px/frame"}
        )
    microseconds = re.search(r'MicrosecondsPerDeltaT="(\d+\.?\d*)"', text)  # Insight
    pulse_interval = float(microseconds[1]) / 1e6 or None if microseconds else None
    length, speed = ("" if (unit := units.get(role, "")) == "-" else unit for role in "xu")
    return Layout(program, columns, (length, speed), pulse_interval)


def reject_unrecognized_headings(
    path: Path, rows: list[list[str]], column_count: int, velocity_names: dict[str, str]
) -> None:
    """Raise an `InputError` if `rows` include headings, since none matched x, y, u and v."""
    for names in rows:
        if len(names) == column_count and (velocity_names or match_headings(names, {}).columns):
            raise InputError(
                f"{path} has the headings {', '.join(names):.200}, but x, y, u and v are "
                "required; rename them, or select the velocity columns with `u` and `v`"
            )
    if velocity_names:
        raise InputError(f"{path} has no headings to select from; omit `u` and `v`")


def _select_plane(
    path: Path, table: np.ndarray, columns: dict[str, int], units: dict[str, str]
) -> tuple[dict[str, int], dict[str, str]]:
    """Return `columns` and `units` with x, y, u and v assigned to the plane of the vectors."""
    axes = [axis for axis in "xyz" if axis in columns]
    if len(axes) == 3:
        extents = [np.ptp(table[:, columns[axis]]) for axis in axes]
        constant_axes = [n for n in (0, 1) if extents[n] < 1e-6 * extents[2]]
        del axes[constant_axes[0] if constant_axes else 2]
    sources = [*axes, *("uvw"["xyz".index(axis)] for axis in axes)]
    if "w" not in columns and "x" in columns:  # the two components are those in the plane
        sources[2:] = "uv"
    if not columns.keys() >= set(sources):
        raise InputError(
            f"{path} lies in the {'–'.join(axes)} plane, but has no columns "
            f"{' and '.join(sources[2:])}; select its components with `u` and `v`"
        )
    roles = dict(zip("xyuv", sources, strict=True))
    roles |= {role: role for role in columns if len(role) > 1}  # the flags
    return (
        {role: columns[source] for role, source in roles.items()},
        {role: units[source] for role, source in roles.items() if source in units},
    )


def _infer_columns(table: np.ndarray) -> dict[str, int]:
    """Return the columns of a table without headings. x and y come first in every program."""
    columns = {"x": 0, "y": 1, "u": 2, "v": 3}
    fifth, sixth = (set(np.unique(table[:, n : n + 1])) or {math.nan} for n in (4, 5))
    if table.shape[1] >= 6 and (table[:, 4] % 1 > 0).any():
        third = table[:, 2]
        if (third == third[0]).all() and (not third[0] or np.ptp(table[:, 3])):
            return columns | {"u": 3, "v": 4}  # stereo PIV: x, y, constant z, u, v, w
    if table.shape[1] == 6 and sixth <= {0, 1}:  # OpenPIV, with flags or signal-to-noise
        return columns | {"mask": 5} | ({"flags": 4} if fifth <= {0, 1, 2} else {})
    if fifth <= {0, 1}:  # 1 is valid in PIVlab and invalid in OpenPIV
        return columns | {"binary": 4}
    if fifth <= {0, 1, 2, 3}:  # PIVlab's vector type
        return columns | {"type": 4}
    if 1 in fifth and fifth <= set(range(-9, 6)):  # Insight's CHC
        return columns | {"valid": 4}
    return columns
