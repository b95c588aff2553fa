"""Order the frames of several records by time, and select a range of dates."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from solver.common.dates import parse_date
from solver.common.quantities import has_unit
from solver.errors import InputError
from wakes.readers.file_series import parse_interval
from wakes.readers.netcdf.datasets import get_source
from wakes.readers.netcdf.records import Record
from wakes.readers.netcdf.times import GREGORIAN, Times, format_dates

FrameLocation = tuple[Record, int]  # a record, and an index along its time dimension


class FrameSequence(NamedTuple):
    """The frames of one velocity component, in order of time."""

    frames: list[FrameLocation]
    t: np.ndarray  # since the first frame
    epoch: datetime.datetime | None  # the date of the first frame, if it has one
    in_seconds: bool  # False if the unit of `t` is unknown
    notes: list[str]


def order_frames(
    records: list[Record], dt: float | str | None, dates: Sequence[Any] | None
) -> FrameSequence:
    """Sort the frames of `records` by their stated times, or keep their order if there are none.

    Parameters
    ----------
    records
        One component in each of its files.
    dt
        The interval between frames, which overrides the stated times.
    dates
        The first and last date to keep.
    """
    frames = [(record, index) for record in records for index in range(record.frame_count)]
    record_times = [record.times for record in records if record.times is not None]
    for times in record_times:
        if times.ambiguous_units and dt is None:
            raise InputError(
                f"the date or time zone in the time units '{times.ambiguous_units}' is ambiguous; "
                "rewrite it as in 2020-01-31 06:00 +09:00, or set `dt` to import without dates"
            )
    calendar = _get_common_calendar(record_times)
    kinds = {times.values.dtype.kind for times in record_times}
    all_have_times = len(kinds) == 1 and len(record_times) == len(records)
    is_repeated = (
        all_have_times
        and len(records) > 1
        and all(np.array_equal(times.values, record_times[0].values) for times in record_times)
    )
    if is_repeated and dt is None:
        raise InputError(
            f"{get_source(records[0].dataset)} and {get_source(records[1].dataset)} have the same "
            "times; import one of them or, if they are consecutive, set the frame interval `dt`"
        )

    values, has_stated_times = np.arange(len(frames), dtype=float), False
    if all_have_times and not is_repeated:
        distinct, indices = _merge_times(record_times)
        # Several frames with one time between them have a placeholder, unless it is a date.
        is_single_time_valid = len(frames) == 1 or (kinds == {"M"} and dt is None)
        has_stated_times = len(distinct) > 1 or (len(distinct) == 1 and is_single_time_valid)
        if has_stated_times:
            values, frames = distinct, [frames[n] for n in indices]
    if dates is not None:
        indices = _select_dates(values, calendar, dates)
        values, frames = values[indices], [frames[n] for n in indices]
    epoch, notes = _find_epoch(values, calendar)
    notes += sorted({times.note for times in record_times} - {""})

    if dt is not None:
        t = parse_interval(dt) * np.arange(len(frames))
        return FrameSequence(frames, t, epoch, has_unit(dt), notes)
    if not has_stated_times and len(frames) > 1:
        raise InputError("the data have no frame times; set the frame interval, as in `dt='1 h'`")
    if values.dtype.kind == "f":
        return FrameSequence(frames, values - values[0], None, len(frames) == 1, notes)
    return FrameSequence(frames, (values - values[0]) / np.timedelta64(1, "s"), epoch, True, notes)


def _get_common_calendar(record_times: list[Times]) -> str:
    calendars = {times.calendar for times in record_times if not np.isnan(times.values).all()}
    if len(calendars) > 1:
        raise InputError(
            f"the files use the calendars {' and '.join(sorted(calendars))}; "
            "import the files of one model"
        )
    return calendars.pop() if calendars else GREGORIAN


def _merge_times(record_times: list[Times]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted, distinct, valid times, and the index of each among all frames.

    Where records overlap, the one that starts later is the newer forecast, and is used.
    """
    values = np.concatenate([times.values for times in record_times])
    starts = np.concatenate([times.values[:1].repeat(len(times.values)) for times in record_times])
    newest_first = np.argsort(starts, kind="stable")[::-1]
    distinct, indices = np.unique(values[newest_first], return_index=True)
    is_valid = ~np.isnan(distinct)
    return distinct[is_valid], newest_first[indices[is_valid]]


def _find_epoch(values: np.ndarray, calendar: str) -> tuple[datetime.datetime | None, list[str]]:
    """Return the date of the first frame, if it is a Gregorian date, and notes on the calendar."""
    if values.dtype.kind != "M":
        return None, []
    first, last = map(str, format_dates(values[[0, -1]], calendar))
    try:
        epoch = datetime.datetime.fromisoformat(first)
        end = epoch + (values[-1] - values[0]).item()
    except ValueError, OverflowError:
        day = first.partition("T")[0]
        return None, [f"{day} is not a Gregorian date, so the flow has times but no dates."]
    if end.isoformat(timespec="microseconds") == last:
        return epoch, []
    return epoch, [
        f"Elapsed times follow the {calendar} calendar, and the flow's dates are Gregorian: "
        f"the last frame, {last[:10]} in the data, is at {end:%Y-%m-%d}."
    ]


def _select_dates(values: np.ndarray, calendar: str, dates: Sequence[Any]) -> np.ndarray:
    """Return the indices of the frames in a closed range of dates."""
    if values.dtype.kind != "M":
        raise InputError("the data have no dates; omit `dates`")
    limits = [date.isoformat(timespec="microseconds") for date in map(parse_date, dates) if date]
    if len(dates) != 2 or len(limits) != 2:
        raise InputError(
            f"`dates` must be a first and a last date, such as 2002-01-03T06:30, but is {dates}"
        )
    labels = format_dates(values, calendar)
    indices = np.flatnonzero((labels >= limits[0]) & (labels <= limits[1]))
    if not len(indices):
        raise InputError(
            f"no frame lies between {dates[0]} and {dates[1]}; "
            f"set `dates` within {labels[0][:16]} to {labels[-1][:16]}"
        )
    return indices
