"""Parse dates in ISO 8601 and other common formats, and reject the ambiguous ones."""

import datetime
import re
from contextlib import suppress
from typing import Any

from solver.errors import InputError

_MONTH_NAME = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d.:/-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d(?:\d\d)?)(?!\d)")
_OTHER_DATE = re.compile(rf"^\d{{4}}-\d\d|^\d{{8}}T|\d.*{_MONTH_NAME}|{_MONTH_NAME}.*\d", re.I)


def parse_date(value: Any) -> datetime.datetime | None:
    """Parse a date, and convert it to UTC.

    Parameters
    ----------
    value
        Text such as "2002-01-03T06:30" or "3 Jan 2002", a date or datetime, or a NumPy datetime64.
        Without a time zone it is in UTC.

    Returns
    -------
    datetime.datetime or None
        A naive datetime in UTC; None if `value` is anything else, such as 1.5 or "3 h".

    Raises
    ------
    InputError
        If `value` has the form of a date but is invalid or ambiguous, as 3/5/2030 is.
    """
    if isinstance(value, str):
        text = value.strip()[:100]
        if not any(form.search(text) for form in (_YEAR_FIRST, _YEAR_LAST, _OTHER_DATE)):
            return None
    elif isinstance(value, datetime.date):
        text = str(value)
    elif getattr(value, "dtype", None) is not None and value.dtype.kind == "M":
        text = str(value.astype("datetime64[us]"))
    else:
        return None
    try:
        date = _parse_date_text(text)
        return date.astimezone(datetime.UTC).replace(tzinfo=None) if date.tzinfo else date
    except InputError:
        raise
    except ValueError, OverflowError:
        raise InputError(
            f"'{text}' is not a date; write it as 2002-01-03, 2002-01-03T06:30 (in UTC) "
            "or 2002-01-03T06:30+02:00"
        ) from None


def _parse_date_text(text: str) -> datetime.datetime:
    with suppress(ValueError):  # ISO 8601 needs no pandas, which is slow to import
        return datetime.datetime.fromisoformat(text)
    import pandas as pd

    # pandas would complete a missing year, swap month and day to make a date valid, and read
    # UTC+2 with the POSIX sign. So it receives an ISO calendar date and a bare offset.
    if parts := _YEAR_FIRST.search(text):
        text = text.replace(parts[0], datetime.date(*map(int, parts.groups())).isoformat())
    elif parts := _YEAR_LAST.search(text):
        text = text.replace(parts[0], _order_day_and_month(parts).isoformat())
    elif not re.search(r"(?<![\d:+])\d{4}", text):
        raise InputError(f"'{text}' has no four-digit year; write it as 2002-01-03")
    elif not re.search(r"(?<![\d:])\d\d?(?![\d:])|\d{8}", text) or re.fullmatch(r"[\d-]+", text):
        raise ValueError("no day")
    text = re.sub(r"(UTC|GMT) ?(?=[-+]\d)", "", text.replace("_", " "), flags=re.I)
    date = pd.Timestamp(text)
    if date is pd.NaT:
        raise ValueError("no date")
    return date.to_pydatetime(warn=False)


def _order_day_and_month(parts: re.Match[str]) -> datetime.date:
    """Return the date in 5.3.2030, 13/3/2030 or 3/13/2030. With dots, the day is always first."""
    first, second, year = int(parts[1]), int(parts[3]), int(parts[4])
    if len(parts[4]) < 4:
        raise InputError(f"'{parts[0]}' has no four-digit year; write it as 2002-01-03")
    if parts[2] == "." or first > 12 or first == second:
        return datetime.date(year, second, first)
    if second > 12:
        return datetime.date(year, first, second)
    raise InputError(
        f"'{parts[0]}' is ambiguous, with the month first or the day first; write "
        f"{datetime.date(year, first, second)} or {datetime.date(year, second, first)}"
    )
