"""Parse cases from a file, a DataFrame or rows of numbers."""

import datetime
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from solver.common.dates import parse_date
from solver.common.quantities import convert_quantity, has_unit
from solver.common.tables import read_table
from solver.errors import InputError
from wakes import Flow, load

COLUMNS = ("x", "y", "theta", "t0", "target_x", "target_y")
X, Y, THETA, T0, TARGET_X, TARGET_Y = range(6)
MAX_CASES = 1_000_000
# A larger theta without a unit is probably in degrees. This admits 2π rounded up, as 6.3.
MAX_UNITLESS_THETA = 6.3
MAX_UNWRAPPED_THETA = 6 * np.pi  # the limit for arrays, which may hold unwrapped headings

TimeConverter = Callable[[Any], float]
_DATE_ENCODINGS: dict[str, Callable[[float], datetime.datetime]] = {
    "a spreadsheet's date": lambda t: datetime.datetime(1899, 12, 30) + datetime.timedelta(t),
    "a MATLAB datenum": lambda t: datetime.datetime.min + datetime.timedelta(t - 367),
    "a Unix time": lambda t: datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=t),
    "YYYYMMDD": lambda t: datetime.datetime.fromisoformat(f"{t:.15g}"),
}


def _parse_duration(value: Any) -> float:
    """Convert a duration to seconds. Without a flow, a date has no meaning."""
    if parse_date(value) is None:
        return float(convert_quantity(value, "s"))
    raise InputError(f"t0 is the date {value}, which needs a flow; give the time since its start")


def _parse_angle(text: str) -> float:
    return float(convert_quantity(text, "rad"))


def parse_cases(source: Any, time_of: TimeConverter = _parse_duration) -> np.ndarray:
    """Return finite cases (n, 6) from a file, a DataFrame or rows. `time_of` converts dates."""
    if isinstance(source, str | Path):
        return _read_file(source, time_of)
    try:
        source = source[list(COLUMNS)] if hasattr(source, "columns") else source
        cases: np.ndarray = np.array(source, ndmin=2)
        if cases.dtype.kind not in "fiu":
            cases = np.array(source, object, ndmin=2)
            cases[:, T0] = [time_of(t) if has_unit(t) or parse_date(t) else t for t in cases[:, T0]]
            cases[:, THETA] = [_parse_angle(a) if has_unit(a) else a for a in cases[:, THETA]]
        cases = np.ascontiguousarray(cases, float)
    except InputError:
        raise
    except IndexError, KeyError, TypeError, ValueError:
        cases = np.empty(0)
    if cases.ndim != 2 or cases.shape[1] != 6 or not 1 <= len(cases) <= MAX_CASES:
        raise InputError(f"give 1 to {MAX_CASES:,} cases, each as numbers {', '.join(COLUMNS)}")
    require_cases(cases, np.all(np.isfinite(cases), axis=1), "is not finite; give finite numbers")
    require_cases(
        cases,
        abs(cases[:, THETA]) <= MAX_UNWRAPPED_THETA,
        "has a theta that may be in degrees; give radians within ±2π, or text such as '90 deg' "
        "(theta runs counterclockwise from +x or east, and is not a compass heading)",
    )
    return cases


def _read_file(path: str | Path, time_of: TimeConverter) -> np.ndarray:
    converters = {"theta": _parse_angle, "t0": time_of}
    cases, line_numbers, unitless_columns = read_table(path, COLUMNS, MAX_CASES, converters)
    if "theta" in unitless_columns and abs(cases[:, THETA]).max() > MAX_UNITLESS_THETA:
        index = int(abs(cases[:, THETA]).argmax())
        raise InputError(
            f"{path}, line {line_numbers[index]}: theta={cases[index, THETA]:g} exceeds 2π, so it "
            "may be in degrees; name the column 'theta [deg]' or 'theta [rad]' "
            "(theta runs counterclockwise from +x or east, and is not a compass heading)"
        )
    cases[abs(cases[:, THETA]) > MAX_UNITLESS_THETA, THETA] %= 2 * np.pi
    if "t0" in unitless_columns:
        cases[:, T0] = _decode_numeric_dates(path, cases[:, T0], time_of)
    return cases


def _decode_numeric_dates(path: str | Path, t0: np.ndarray, time_of: TimeConverter) -> np.ndarray:
    """Return `t0` in seconds, decoding numeric dates. A number that could be either is an error."""

    def is_in_record(date: datetime.datetime) -> bool:
        try:
            time_of(date)
        except InputError:
            return False
        return True

    median = float(np.sort(t0)[len(t0) // 2])
    if t0.min() < 1000:  # no encoding gives a plausible date, so the flow need not be loaded
        return t0
    for encoding, decode in _DATE_ENCODINGS.items():
        try:
            first, date, last = (decode(float(t)) for t in (t0.min(), median, t0.max()))
        except ValueError, OverflowError:
            continue
        # Skip an encoding whose dates span over a year, as seconds misread as days would, or lie
        # outside the record. A flow that accepts `date.min` is no record, and so gives no test.
        if (last - first).days > 366 or not is_in_record(date) or is_in_record(date.min):
            continue
        # The encoding is unambiguous only if `median`, read as seconds, is outside the record.
        if not is_in_record(date + datetime.timedelta(seconds=median - time_of(date))):
            values, indices = np.unique(t0, return_inverse=True)
            try:
                return np.array([time_of(decode(t)) for t in values.tolist()])[indices]
            except ValueError as error:
                raise InputError(f"{path}: t0, read as {encoding}: {error}") from None
        raise InputError(
            f"{path}: t0={median:.15g} may be seconds or {encoding}; write it as "
            f"{date.isoformat(timespec='seconds')}, or name the column 't0 [s]'"
        )
    return t0


def require_cases(cases: np.ndarray, is_valid: np.ndarray, message: str) -> None:
    """Raise an InputError that ends in `message` for the first case that is not valid."""
    if not is_valid.all():
        index = int(np.argmin(is_valid))
        values = ", ".join(f"{k} = {v:g}" for k, v in zip(COLUMNS, cases[index], strict=True))
        raise InputError(f"case {index} ({values}) {message}")


def read_cases(path: str | Path, flow: Flow | str | Path | None = None) -> np.ndarray:
    """Read a text table of cases.

    Parameters
    ----------
    path : str or Path
        A table with the columns x, y, theta, t0, target_x and target_y, in any order and among any
        others. A heading or a cell may state a unit for theta or t0.
    flow : Flow, str or path, optional
        Required if t0 holds dates.

    Returns
    -------
    ndarray, shape (n, 6)
        Rows of x, y, theta in radians, t0 in the flow's time, target_x and target_y.
    """
    get_flow = functools.cache(lambda: load(flow or ""))  # only if there is a date to read
    return parse_cases(
        path, _parse_duration if flow is None else lambda value: get_flow().time_of(value)
    )
