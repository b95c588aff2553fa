"""Convert a dataset's speeds, Cartesian coordinates and times to SI units."""

from contextlib import suppress

import numpy as np

from solver.common.quantities import get_conversion_factor
from solver.errors import InputError
from wakes.readers.arrays import parse_unit_factors
from wakes.readers.netcdf.datasets import get_source
from wakes.readers.netcdf.decoding import get_attribute
from wakes.readers.netcdf.frame_sequence import FrameSequence
from wakes.readers.netcdf.geometry import HorizontalGrid
from wakes.readers.netcdf.records import Record


def get_speed_factor(record: Record, units: str | None) -> float | None:
    """Return the factor to m/s, or None if neither `units` nor the file states a unit."""
    stated_unit = get_attribute(record.field, "units")
    if units:
        with suppress(InputError):
            get_conversion_factor(units, "m")  # a length alone does not override a speed unit
            return get_conversion_factor(stated_unit, "m/s")
        return parse_unit_factors(units)[1]
    if not stated_unit:
        return None
    try:
        return get_conversion_factor(stated_unit, "m/s")
    except InputError:
        raise InputError(
            f"{record.name} is in '{stated_unit}', which is not a speed; "
            "select the current with `u` and `v`, or correct its unit with `units`"
        ) from None


def convert_to_si(
    grid: HorizontalGrid, record: Record, sequence: FrameSequence, units: str | None, has_dt: bool
) -> tuple[HorizontalGrid, str, np.ndarray]:
    """Return the converted grid, the unit system and the converted times.

    `units` supplies what a Cartesian grid does not state. If nothing states a unit, the numbers
    are unchanged and the unit system is "".
    """
    has_speed_unit = get_speed_factor(record, units) is not None
    if not (has_speed_unit or grid.on_globe or grid.unit):
        return grid, "", sequence.t
    if not has_speed_unit or not (grid.on_globe or grid.unit or units):
        subject, example = ("its coordinates", "m") if has_speed_unit else (record.name, "m/s")
        raise InputError(
            f"{get_source(record.dataset)} states no unit for {subject}; "
            f"set it, as in `units='{example}'`"
        )
    length_factor, speed_factor = parse_unit_factors(units or "SI")
    t = sequence.t
    if not (sequence.in_seconds or has_dt):
        if grid.on_globe or not units:
            raise InputError(
                "the times have no valid unit or calendar; set the frame interval, as in `dt='1 h'`"
            )
        t = t * length_factor / speed_factor
    if not grid.on_globe:
        scale = get_conversion_factor(grid.unit, "m") if grid.unit else length_factor
        grid = grid._replace(x=grid.x * scale, y=grid.y * scale)
    return grid, "SI", t
