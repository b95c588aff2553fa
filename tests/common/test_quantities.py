"""Parsing and conversion of quantities and dates."""

import datetime
import math
import random

import pytest

from solver.common.dates import parse_date
from solver.common.quantities import (
    convert_quantity,
    get_conversion_factor,
    resolve_length_unit,
)
from solver.errors import InputError

KNOT = 1852 / 3600


@pytest.mark.parametrize(
    ("unit", "expected", "texts"),
    [
        ("m/s", KNOT / 2, ["12 NM/day", "12 nm/day", "0.5 nm/h", "0.5 NM h-1", "0,5 kt", ".5 KTS"]),
        ("m/s", 1e-9, ["1 nm/s"]),
        ("m", 1852, ["1 NM", "1 nm", "1 nmi", "1,8520 KM"]),
        ("s", 108_000, ["30 H", "1 day 6 h", "P1DT6H", "30:00:00", "1 day, 6:00:00", "29h60min"]),
        ("s", 1e5, ["1e5 s", "1e5s"]),
        ("rad/s", 2 * math.pi, ["1 Hz", "1 hz", "1000 mHz", "60 rpm", "360 °/s"]),
        ("rad/s", 2, ["2 s-1", "2 1/s", "2/s", "2 rad/s"]),
    ],
)
def test_quantity_is_converted(unit, expected, texts):
    assert [convert_quantity(text, unit) for text in texts] == pytest.approx(
        [expected] * len(texts)
    )


@pytest.mark.parametrize("text", ["1,000 s", "06:00", "06:00 UTC", "5 Ms", "30 m", "P1M"])
def test_ambiguous_duration_is_rejected(text):
    with pytest.raises(InputError):
        convert_quantity(text, "s")


def test_scaled_unit_is_converted_and_ambiguous_mile_symbol_is_rejected():
    assert get_conversion_factor("0.01 m s-1", "m/s") == 0.01
    assert (
        convert_quantity("3.6 kmh", "m/s") == pytest.approx(convert_quantity("1 M/S", "m/s")) == 1
    )
    with pytest.raises(InputError, match="write m or nmi"):
        convert_quantity("1 M", "m")


def test_speed_unit_resolves_nm():
    assert get_conversion_factor(resolve_length_unit("nm", "knot"), "m") == 1852
    assert get_conversion_factor(resolve_length_unit("nm", "um/s"), "m") == pytest.approx(
        1e-9, abs=1e-20
    )
    with pytest.raises(InputError, match="write nmi or nanometer"):
        get_conversion_factor(resolve_length_unit("nm", "m/s"), "m")


def test_unambiguous_date_formats_round_trip():
    formats = [
        *("%Y-%m-%dT%H:%MZ", "%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M UTC", "%Y%m%dT%H%M"),
        *("%d %b %Y %H:%M", "%B %d, %Y %I:%M %p", "%d.%m.%Y %H:%M", "%d-%b-%Y %H:%M:%S"),
        *("%H:%M UTC %d %b %Y", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d_%H:%M:%S"),
    ]
    generator = random.Random(0)
    for _ in range(100):
        date = datetime.datetime(1990, 1, 1) + datetime.timedelta(minutes=generator.getrandbits(25))
        assert {parse_date(date.strftime(each)) for each in formats} == {date}
        if date.day > 12:
            assert (
                parse_date(f"{date:%d/%m/%Y %H:%M}") == parse_date(f"{date:%m/%d/%Y %H:%M}") == date
            )
    for text in "2030-03-05 8:00 UTC+2", "5 Mar 2030 01:00 GMT-05:00", "2030-3-5 6:00":
        assert parse_date(text) == datetime.datetime(2030, 3, 5, 6)
    assert [parse_date(text) for text in ("3 h", "1.5", "2030", "1e-05")] == [None] * 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3/5/2030 6:00", "ambiguous.* write 2030-03-05 or 2030-05-03"),
        ("13/5/30", "four-digit year"),
        ("5 Mar", "four-digit year"),
        ("March 2030", "not a date"),
        ("2030-03", "not a date"),
        ("2030/13/05", "not a date"),
        ("2030-03-05 06:00 EST", "not a date"),
    ],
)
def test_ambiguous_date_is_rejected(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_date(text)
