"""Convert the positions and the velocities or displacements of vector files to one unit system."""

import re
from typing import NamedTuple

from solver.common.quantities import get_conversion_factor, has_unit, resolve_length_unit
from solver.errors import InputError
from wakes.readers.file_series import parse_interval
from wakes.readers.piv.layout import Layout

_PIXEL_UNITS = ("px", "pix", "pixel", "pixels")
_DISPLACEMENT_DENOMINATORS = ("", "frame", "frames", "dt")  # as in px, px/frame and mm/dt


class Scales(NamedTuple):
    """The flow's unit system, and the factors that convert a file's numbers to it."""

    unit_system: str  # a key of `wakes.flow.UNITS`
    length: float
    speed: float
    notes: list[str]


def resolve_units(
    layout: Layout, units: str | None, dt: float | str | None, pulse: float | str | None
) -> Scales:
    """Combine the units in a file's header with the user's options.

    Parameters
    ----------
    layout
        The first file's layout.
    units, pulse
        See `wakes.from_files`. They override the header.
    dt
        The interval between frames; None for a steady flow.
    """
    length_unit, speed_unit = _override_units(layout, units) if units else layout.units
    pulse_interval = None if pulse is None else parse_interval(pulse, "pulse")
    if not length_unit and not speed_unit:
        note = (
            f"The files state no units, so u and v are displacements in {pulse_interval:g} s."
            if pulse_interval
            else "The files state no units, so u and v have the unit of x per unit of `dt`; "
            "otherwise set `units`, or `pulse` for displacements."
        )
        return Scales("", 1.0, 1 / (pulse_interval or 1), [note])

    distance_unit, _, time_unit = re.sub(r"[ .]?s\^?-1$", "/s", speed_unit).partition("/")
    in_pixels = length_unit.lower() in _PIXEL_UNITS
    if not length_unit or not speed_unit or in_pixels != (distance_unit.lower() in _PIXEL_UNITS):
        raise InputError(
            f"positions in '{length_unit}' are incompatible with velocities in '{speed_unit}'; "
            "set both units, as in `units='mm,m/s'`"
        )
    notes = [f"Positions are in {length_unit}, and velocities in {speed_unit}."]
    unit_system = "pixel" if in_pixels else "SI"
    length, distance = 1.0, 1.0
    if not in_pixels:
        length = get_conversion_factor(resolve_length_unit(length_unit, speed_unit), "m")
        if not pulse_interval and re.match(r"k[nt]|nm/[hd]", speed_unit, re.IGNORECASE):  # nautical
            return Scales(unit_system, length, get_conversion_factor(speed_unit, "m/s"), notes)
        distance = get_conversion_factor(resolve_length_unit(distance_unit, speed_unit), "m")
    if time_unit.lower() not in _DISPLACEMENT_DENOMINATORS:
        if pulse_interval:
            raise InputError(
                f"the files hold velocities in {speed_unit}, not displacements; omit `pulse`"
            )
        return Scales(unit_system, length, distance / get_conversion_factor(time_unit, "s"), notes)

    if not pulse_interval and (dt is not None or not in_pixels):
        pulse_interval = layout.pulse_interval
    if pulse_interval:
        notes.append(f"Displacements are divided by the pulse interval, {pulse_interval:g} s.")
        return Scales(unit_system, length, distance / pulse_interval, notes)
    # Frames are at least one pulse interval apart, so a dt below 1 must be in seconds.
    if in_pixels and (dt is None or (not has_unit(dt) and parse_interval(dt) >= 1)):
        notes.append("The unit of time, and of `dt`, is the interval between the images of a pair.")
        return Scales("pixel-frame", 1.0, 1.0, notes)
    raise InputError(
        f"the files hold displacements in {speed_unit}, but no pulse interval; set `pulse` to the "
        "time between the two images of a pair (equal to `dt` for a continuous recording)"
    )


def _override_units(layout: Layout, units: str) -> tuple[str, str]:
    """Return the length and speed units. The header supplies the one that `units` omits."""
    header_length, header_speed = layout.units
    length, _, speed = (part.strip() for part in units.partition(","))
    if "/" in length and not speed:
        return header_length or length.partition("/")[0], length
    return length, speed or header_speed or (length if length in _PIXEL_UNITS else f"{length}/s")
