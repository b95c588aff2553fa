"""`Record`, one velocity variable in one dataset, and the search for its time coordinate."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import xarray

from solver.errors import InputError
from wakes.readers.netcdf.datasets import get_source
from wakes.readers.netcdf.decoding import find_coordinates, get_attribute
from wakes.readers.netcdf.times import Times, decode_frame_times

_TIME_NAMES = r"t|mt|date|(\w+_)?time(_\w+|\d)?"  # for coordinates that lack CF attributes


class Record(NamedTuple):
    """One velocity variable in one dataset, with its times if it has any."""

    dataset: xarray.Dataset
    name: str
    time_dim: str | None
    times: Times | None

    @property
    def field(self) -> xarray.Variable:
        return self.dataset.variables[self.name]

    @property
    def frame_count(self) -> int:
        return self.field.sizes[self.time_dim] if self.time_dim else 1


def list_records(datasets: Sequence[xarray.Dataset], name: str) -> list[Record]:
    """Return a record for each dataset that has frames of the variable `name`."""
    datasets = [dataset for dataset in datasets if name in dataset.variables]
    records = [
        Record(dataset, name, *_find_times(dataset, dataset.variables[name]))
        for dataset in datasets
        if dataset.variables[name].size
    ]
    if not records:
        raise InputError(
            f"{name} is empty in {get_source(datasets[0])}; import a file that has frames"
        )
    return records


def _find_times(dataset: xarray.Dataset, field: xarray.Variable) -> tuple[str | None, Times | None]:
    """Return the field's time dimension and its times, each None if absent."""
    names = find_coordinates(dataset, field.dims, ["time"], _TIME_NAMES)
    names += [
        str(name)
        for name, variable in dataset.variables.items()
        if {*variable.dims} <= {*field.dims}
        and (variable.dtype.kind == "M" or " since " in get_attribute(variable, "units").lower())
    ]
    # A forecast's reference time and lead time are not the times of its frames.
    candidates = [
        dataset.variables[name]
        for name in sorted(dict.fromkeys(names), key=lambda name: name not in field.dims)
        if dataset.variables[name].ndim <= 1
        and not re.search(
            "reference|reftime|forecast_period",
            get_attribute(dataset.variables[name], "standard_name") or name,
        )
    ]
    dims = [each.dims[0] for each in candidates if each.ndim and each.dims[0] in field.dims]
    dims += [dim for dim in field.dims if re.fullmatch(r"t|frames?|.*time.*", str(dim).lower())]
    dim = str(dims[0]) if dims else None
    decoded = [
        decode_frame_times(dataset, each, field)
        for each in candidates
        if (each.dims == (dim,) if dim else each.size == 1)
    ]
    # Dates are preferred to elapsed times, and those to numbers without a unit.
    return dim, min(decoded, key=lambda times: "Mmf".index(times.values.dtype.kind), default=None)
