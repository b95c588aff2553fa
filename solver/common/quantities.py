"""Parse, convert and format quantities: numbers with a unit, such as "0.8 knot"."""

import functools
import math
import re
from typing import Annotated, Any

import pydantic

from solver.errors import InputError

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
# The comma in 0,5 but not in 1,000, which may separate thousands.
_DECIMAL_COMMA = re.compile(r"^(?!\s*[-+]?[1-9]\d{0,2},\d{3}(?!\d))(\s*[-+]?\d+),(?=\d)")
_ISO_DURATION = r"P(?=T?\d)(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?"
_COMPOUND_DURATION = re.compile(  # P2D, 1 day 6 h, 2 days 06:00:00
    rf"{_ISO_DURATION}|(?!\d+e\d)(\d+ ?[a-z]+,? ?){{2,4}}|(\d+ days?,? )?\d+:\d\d:\d\d(\.\d+)?"
)
_CUSTOMARY_UNITS = {  # Pint would read kt, kn and nm as kilotonnes, kilonewtons and nanometres.
    r"(?i)\b(kts?|kn)\b": "knot",
    r"(?i)\bkmp?h\b": "km/h",
    r"\bN[Mm]\b|\bnm(?= ?(/| per | ) ?(?i:h|d))": "nautical_mile",
}
_AMBIGUOUS_UNITS = {"nm": "nmi or nanometer", "Ms": "ms or megasecond", "Mm": "mm or megameter"}


def has_unit(value: Any) -> bool:
    """Return whether `value` is text other than a plain number."""
    return isinstance(value, str) and not re.fullmatch(_NUMBER, value)


def convert_quantity(value: Any, unit: str) -> Any:
    """Convert a quantity to a number in `unit`.

    Parameters
    ----------
    value
        Text such as "5 km" or, for the unit "s", a duration such as "1 day 6 h" or "P2D". Text
        without a unit is converted to a float, and any other type is returned unchanged.
    unit
        The unit of the result: "m", "s", "m/s" or "rad/s".

    Raises
    ------
    InputError
        If `value` is malformed, or its unit is ambiguous or has another dimension.
    """
    if not has_unit(value):
        return float(value) if isinstance(value, str) else value
    if unit == "s" and _COMPOUND_DURATION.fullmatch(value.strip()[:100]):
        return _parse_duration(value.strip())
    text = _DECIMAL_COMMA.sub(r"\1.", value).replace(" 1/", " /")
    if not (parts := re.fullmatch(_NUMBER + r"([^\d\s.,:].{,60})", text)):
        raise InputError(
            f"'{value:.60}' is not a quantity; write a number and its unit, as in 1.5 {unit}"
        )
    source_unit = parts[2].strip()
    if re.fullmatch(r"M(/(?i:h|d).*)?", source_unit):  # the nautical mile on sea charts
        raise InputError(f"the unit 'M' in '{value:.60}' is ambiguous; write m or nmi")
    # No setting is of the order of nanometres, so nm means nautical miles here.
    return float(parts[1]) * get_conversion_factor(
        "nmi" if source_unit == "nm" else source_unit, unit
    )


def _parse_duration(text: str) -> float:
    import pandas as pd  # slow to import

    try:
        return float(pd.Timedelta(text) / pd.Timedelta(seconds=1))
    except ValueError, OverflowError:
        raise InputError(
            f"'{text:.60}' is not a duration; write it as 1 day 6 h, or 30 h"
        ) from None


def _make_unit_validator(unit: str) -> pydantic.BeforeValidator:
    return pydantic.BeforeValidator(functools.partial(convert_quantity, unit=unit))


# Types of settings that accept a quantity, and store it in SI units.
Length = Annotated[float, _make_unit_validator("m")]
Duration = Annotated[float, _make_unit_validator("s")]
Speed = Annotated[float, _make_unit_validator("m/s")]
Rate = Annotated[float, _make_unit_validator("rad/s")]


def contains_unit(value: Any) -> bool:
    """Return whether `value`, or any item of its nested dicts and lists, is a quantity."""
    if isinstance(value, dict | list | tuple):
        return any(map(contains_unit, value.values() if isinstance(value, dict) else value))
    return has_unit(value) and bool(re.match(f"{_NUMBER}|{_ISO_DURATION}$", value))


def get_conversion_factor(unit: str, to: str) -> float:
    """Return the factor that converts numbers in `unit` to the unit `to`.

    `unit` may have Pint's syntax or that of UDUNITS, which NetCDF files use: "cm s-1".
    """
    # As a speed, "ms-1" is metres per second, and not one per millisecond.
    normalized = re.sub(r"(?<=m)[ .]?s\^?-1$", "/s", unit) if to == "m/s" else unit
    if (
        normalized == to
    ):  # most files are in SI, and starting Pint costs as much as reading a large one
        return 1.0
    if scaled := re.fullmatch(_NUMBER + r"\s([^\d\s.+-].*)", unit):  # UDUNITS: "0.01 m s-1"
        return float(scaled[1]) * get_conversion_factor(scaled[2], to)
    if unit in _AMBIGUOUS_UNITS:
        raise InputError(f"the unit '{unit}' is ambiguous; write {_AMBIGUOUS_UNITS[unit]}")
    for pattern, name in _CUSTOMARY_UNITS.items():
        normalized = re.sub(pattern, name, normalized)
    if to == "rad/s" and re.search(r"hz|hertz", normalized, re.IGNORECASE):  # Pint's is 1 rad/s
        return math.tau * get_conversion_factor(re.sub("(?i)hz", "Hz", normalized), "Hz")
    normalized = re.sub("^/", "1/", normalized.replace("°", "degree"))
    normalized = re.sub(r"(?<=[a-zA-Z])\^?([-+]?\d)\b", r"**\1", normalized)
    for spelling in normalized, normalized.lower(), normalized.replace("_", " "):
        try:
            # Nested exponents could take unbounded time. Pint ignores an undecodable character,
            # and so would read a damaged µm as m.
            if not re.search(r"\d\d|\*\*.{,3}\*\*|\^|\ufffd", spelling):
                return float(
                    _get_unit_registry().Quantity(1, spelling.replace(".", " ")).to(to).magnitude
                )
        except Exception:  # Pint's parser raises many types
            continue
    raise InputError(f"'{unit}' is not a unit that converts to {to}; check its spelling")


def resolve_length_unit(length: str, speed: str) -> str:
    """Return `length`, with "nm" spelled out if the unit `speed` shows which it means."""
    if length.strip() != "nm":
        return length
    if re.match(r"\s*(k[nt]|NM|nmi|naut|nm/[hd])", speed, re.IGNORECASE) and "nm/s" not in speed:
        return "nmi"
    return "nanometer" if re.match(r"\s*[nuµμm]m\b", speed) else length


def select_time_unit(duration: float, unit: str) -> tuple[int, str]:
    """Return the size and the name of the unit in which to display `duration`.

    Seconds become hours above 2 hours, and days above 2 days. Any other `unit` is kept.
    """
    if unit == "s" and duration > 2 * 3600:
        return (86400, "days") if duration > 2 * 86400 else (3600, "h")
    return 1, unit


def format_duration(duration: float, unit: str, digits: int = 4) -> str:
    """Format `duration` to `digits` significant figures, in the unit of `select_time_unit`."""
    size, unit = select_time_unit(duration, unit)
    return f"{duration / size:.{digits}g} {unit.replace(' ', '')}".strip()


def format_length(length: float, unit: str, digits: int = 4) -> str:
    """Format `length` to `digits` significant figures. From 1000 m, the unit is km."""
    if unit == "m" and abs(length) >= 1000:
        length, unit = length / 1000, "km"
    return f"{float(f'{length:.{digits}g}'):g} {unit}".strip()


@functools.cache
def _get_unit_registry() -> Any:
    import pint  # slow to import

    return pint.UnitRegistry()
