"""Decode the CF flag variables that mark vectors as having failed quality control."""

import re
from typing import Any

import numpy as np
import xarray

from solver.errors import InputError
from wakes.readers.netcdf.decoding import decode_values, get_attribute
from wakes.readers.netcdf.records import Record

# QARTOD's "suspect" and "not_evaluated" vectors have not failed a test, and are kept.
_FAILED_MEANING = re.compile(r"(?<!no_)(?<!not_)(fail|bad|invalid|reject|erroneous|missing)")


def find_flag_names(record: Record) -> list[str]:
    """Return the CF flag variables that describe the record's velocity."""
    ancillary_names = get_attribute(record.field, "ancillary_variables").replace(",", " ").split()
    velocity_name = get_attribute(record.field, "standard_name")
    standard_names = {f"{velocity_name} status_flag", "aggregate_quality_flag"}
    return [
        str(name)
        for name, variable in record.dataset.variables.items()
        if "flag_meanings" in variable.attrs
        and {*variable.dims} <= {*record.field.dims}
        and (
            name in ancillary_names
            or get_attribute(variable, "standard_name") in standard_names
            or (
                not ancillary_names and re.fullmatch("(?i)qc_?flag|quality_(flag|level)", str(name))
            )
        )
    ]


def decode_failures(name: str, flags: xarray.Variable) -> xarray.Variable:
    """Return where the flag variable `name` marks a vector as failed."""
    # Some files separate the meanings by commas, or write the codes as text.
    all_meanings = get_attribute(flags, "flag_meanings").lower().replace(",", " ").split()
    attrs: dict[str, Any] = {"flag_meanings": " ".join(all_meanings)}
    for key in {"flag_values", "flag_masks"} & flags.attrs.keys():
        value = flags.attrs[key]
        numbers = re.findall(r"-?\d+", value) if isinstance(value, str) else value
        attrs[key] = np.atleast_1d(numbers).astype(np.int64)
    meanings = [each for each in all_meanings if _FAILED_MEANING.search(each)]
    try:
        values = decode_values(flags)
        codes = xarray.DataArray(np.nan_to_num(values).astype(np.int64), attrs=attrs)
        return xarray.Variable(flags.dims, codes.cf.isin(meanings).values & ~np.isnan(values))
    except ValueError:
        raise InputError(
            f"the flag_meanings of {name} do not match its flag_values or flag_masks; "
            "correct them or drop the variable in xarray, and use wakes.from_dataset"
        ) from None
