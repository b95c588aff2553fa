"""Decode time coordinates in any CF calendar."""

import datetime
import re
import warnings
from typing import NamedTuple

import cftime
import numpy as np
import xarray

from solver.common.quantities import get_conversion_factor
from wakes.readers.netcdf.decoding import decode_values, get_attribute

GREGORIAN = "proleptic_gregorian"
_UNIX_UNITS = "microseconds since 1970-01-01"
_JULIAN_LAG = np.timedelta64(13, "D")  # of Julian behind Gregorian dates, from 1900 to 2100
# xarray ignores a time zone's abbreviation, such as JST, and reads 01-02-2020 as the year 1.
_AMBIGUOUS_ORIGIN = re.compile(
    r"(?i:since)\s+(\d\d?[-/]\d\d?[-/]\d{4}|\d.*\d\s+(?!(UTC?|GMT|[AP]M)$)[A-Z]{2,5}$)"
)
# Patterns for the descriptions that ROMS, MOM and POP write in place of CF calendar names.
_CALENDAR_PATTERNS = {
    r"proleptic|365\.2425": GREGORIAN,
    r"360|thirty_day": "360_day",
    r"365\.25": "julian",
    r"365|no_?leap": "noleap",
    r"366": "all_leap",
}


class Times(NamedTuple):
    """The times of one record's frames."""

    # datetime64 for dates, timedelta64 for elapsed times, and float for numbers without a unit.
    # In a model calendar a datetime64 holds the time since 1970-01-01 of that calendar.
    values: np.ndarray
    calendar: str = GREGORIAN
    note: str = ""
    ambiguous_units: str = ""  # set if the origin is ambiguous, and the values stay numbers


def decode_frame_times(
    dataset: xarray.Dataset, time: xarray.Variable, field: xarray.Variable
) -> Times:
    """Decode the time coordinate of `field`. A time mean is placed at its interval's midpoint."""
    attrs = time.encoding | time.attrs
    units, calendar = str(attrs.get("units", "")), str(attrs.get("calendar", "standard"))
    times = _decode_times(time, units, calendar)
    if calendar.lower() == "julian" and _has_gregorian_labels(dataset, times.values):
        times = Times(times.values - _JULIAN_LAG)
        calendar = GREGORIAN
    values = times.values
    bounds = dataset.variables.get(get_attribute(time, "bounds"))
    is_instant = re.search(r"(?i)\b(t|time\w*): *point", get_attribute(field, "cell_methods"))
    if bounds is not None and bounds.size == 2 * time.size and not is_instant:
        ends = _decode_times(bounds.transpose(*time.dims, ...), units, calendar).values
        if ends.dtype == values.dtype:
            start, end = np.sort(ends.reshape(-1, 2)).T
            midpoints = np.where(
                (start <= values) & (values <= end), start + (end - start) / 2, values
            )
            if not np.array_equal(midpoints, values, equal_nan=True):
                times = times._replace(note="Each frame is at the midpoint of its time bounds.")
            values = midpoints
    if values.dtype.kind == "M":
        steps = np.abs(np.diff(values))
        if not (steps < np.timedelta64(1, "m")).any():  # remove the rounding of fractional days
            values = (values + np.timedelta64(500, "ms")).astype("M8[s]").astype("M8[us]")
    return times._replace(values=values)


def _has_gregorian_labels(dataset: xarray.Dataset, dates: np.ndarray) -> bool:
    """Return whether `time_coverage_start`, an ISO date, contradicts a Julian calendar."""
    match = re.match(r"\d{4}-(0\d|1[012])-[0-3]\d", str(dataset.attrs.get("time_coverage_start")))
    if not match or dates.dtype.kind != "M":
        return False
    return match[0] == str((dates[0] - _JULIAN_LAG).astype("M8[D]"))


def _decode_times(time: xarray.Variable, units: str, calendar: str) -> Times:
    """Decode a flattened time variable. Undecodable values stay numbers, and then need `dt`."""
    if time.dtype.kind not in "fiu":
        try:
            return _convert_dates(time.values.ravel())
        except ValueError, TypeError:
            return Times(np.zeros(time.size))
    numbers = decode_values(time).ravel()
    if _AMBIGUOUS_ORIGIN.search(units):
        return Times(numbers, ambiguous_units=units)
    is_valid = np.abs(numbers) < 1e30
    try:
        if not re.search(r"(?i)since\s+-?\d", units):
            seconds = get_conversion_factor(re.split("(?i) since", units)[0], "s")
            return Times(
                np.round(np.where(is_valid, numbers, np.nan) * seconds * 1e9).astype("m8[ns]")
            )
        values = np.full(len(numbers), "NaT", "M8[us]")
        if not is_valid.any():
            return Times(values)
        encoded = xarray.Variable("time", numbers[is_valid], _normalize_encoding(units, calendar))
        with warnings.catch_warnings(action="ignore"):  # about falling back to cftime
            dates = xarray.coders.CFDatetimeCoder(time_unit="us").decode(encoded).values
        times = _convert_dates(dates)
    except ValueError, OverflowError:
        return Times(numbers)
    values[is_valid] = times.values
    return times._replace(values=values)


def _normalize_encoding(units: str, calendar: str) -> dict[str, str]:
    """Rewrite UDUNITS spellings that xarray rejects or, in the case of a UTC offset, ignores."""
    unit, origin = re.split(r"(?i)\s+since\s+", units, maxsplit=1)
    if match := re.match(r"\d+-[a-zA-Z]{3}-\d{4}", origin):  # as by Ferret: 1-JAN-2000
        date = datetime.datetime.strptime(match[0], "%d-%b-%Y").date()
        origin = f"{date}{origin[match.end() :]}"
    origin = re.sub(r"\s*(UTC?|GMT|Z)\b", "", " ".join(origin.replace("/", "-").split()))
    if re.fullmatch(r"[\d-]+[ T]\d\d?", origin):  # cftime ignores an hour without minutes
        origin += ":00"
    if match := re.fullmatch(r"(.*:[\d.]+)(?: ?([-+])| )(\d\d?):?(\d\d)?", origin):
        origin = f"{match[1]}{match[2] or '+'}{match[3]:0>2}:{match[4] or '00'}"
    calendar = calendar.lower() or "standard"
    calendar = next((v for k, v in _CALENDAR_PATTERNS.items() if re.search(k, calendar)), calendar)
    if re.match("0+-", origin) and calendar in ("standard", "gregorian"):
        calendar = GREGORIAN  # the mixed calendar has no year 0
    origin = re.sub(r"^\d+", lambda year: year[0].zfill(4), origin)
    return {"units": f"{unit.lower()} since {origin}", "calendar": calendar}


def _convert_dates(dates: np.ndarray) -> Times:
    """Convert NumPy times, ISO strings or cftime dates."""
    if dates.dtype.kind == "m":
        return Times(dates.astype("m8[ns]"))
    if dates.dtype.kind in "SU":
        dates = np.strings.rstrip(dates.astype(str), "Z")
    if not isinstance(dates[0], cftime.datetime):
        return Times(dates.astype("M8[us]"))
    first, note = dates[0], ""
    if first.calendar in ("standard", "julian"):
        note = "Julian dates are converted to Gregorian." if first.calendar == "julian" else ""
        first = first.change_calendar(GREGORIAN, has_year_zero=True)
    start = np.datetime64(int(cftime.date2num(first, _UNIX_UNITS, first.calendar)), "us")
    return Times(start + (dates - dates[0]).astype("m8[us]"), first.calendar, note)


def format_dates(values: np.ndarray, calendar: str) -> np.ndarray:
    """Format `Times.values` as ISO strings, which sort by date in any calendar."""
    dates = cftime.num2date(values.astype(np.int64), _UNIX_UNITS, calendar)
    return np.array([date.isoformat(timespec="microseconds") for date in dates])
