"""Sampling of a flow into an xarray dataset that follows the CF conventions."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from solver.common.files import get_base_name
from solver.errors import InputError
from wakes.splines import get_layer_grid

if TYPE_CHECKING:
    from wakes.flow import Flow

# By coordinate name: its standard name and, unless that is the flow's unit of length, its unit.
_COORDINATE_ATTRIBUTES = {
    "x": {"axis": "X"},
    "y": {"axis": "Y"},
    "longitude": {"axis": "X", "standard_name": "longitude", "units": "degrees_east"},
    "latitude": {"axis": "Y", "standard_name": "latitude", "units": "degrees_north"},
}
# By coordinate name: the standard name of the velocity component along it.
_VELOCITY_NAMES = {
    "x": "sea_water_x_velocity",
    "y": "sea_water_y_velocity",
    "longitude": "eastward_sea_water_velocity",
    "latitude": "northward_sea_water_velocity",
}
_CF_UNITS = {"m": "m", "s": "s", "m/s": "m s-1", "1/s": "s-1"}


def build_dataset(flow: Flow, x: ArrayLike | None, y: ArrayLike | None, t: ArrayLike) -> xr.Dataset:
    """Implement `Flow.to_xarray`."""
    x_name, y_name = flow.geometry.coordinate_names
    axes = {
        "time": flow.convert_times(t),
        y_name: np.asarray(_get_default_axis(flow, 1) if y is None else y, float),
        x_name: np.asarray(_get_default_axis(flow, 0) if x is None else x, float),
    }
    for parameter, axis in zip("tyx", axes.values(), strict=True):
        if axis.ndim > 1:
            raise InputError(
                f"`{parameter}` has the shape {axis.shape}; give a one-dimensional axis or a scalar"
            )
    times, ys, xs = map(np.atleast_1d, axes.values())
    points, units = (xs, ys[:, None], times[:, None, None]), flow.units

    u, v = flow.velocity(*points)
    fields = {
        "u": (u, _describe_quantity(f"velocity along {x_name}", units.speed)),
        "v": (v, _describe_quantity(f"velocity along {y_name}", units.speed)),
        "vorticity": (flow.vorticity(*points), _describe_quantity("vorticity", units.rate)),
    }
    for component, name in ("u", x_name), ("v", y_name):
        fields[component][1]["standard_name"] = _VELOCITY_NAMES[name]
    if flow.has_pressure:
        fields["pressure"] = flow.pressure(*points), _describe_quantity("pressure", units.pressure)
    is_solid = flow.clearance(*points) < 0
    for values, _ in fields.values():
        values[is_solid] = np.nan

    time_attributes = {"axis": "T", "standard_name": "time"}
    if (dates := flow.to_datetimes(times)) is None:
        time_attributes = {"axis": "T"} | _describe_quantity("time", units.time)
    coordinates = {"time": ("time", times if dates is None else dates, time_attributes)}
    for name, axis in (y_name, ys), (x_name, xs):
        attributes = _describe_quantity(name, units.length) | _COORDINATE_ATTRIBUTES[name]
        coordinates[name] = name, axis, attributes
    dataset = xr.Dataset(
        {name: (tuple(axes), *field) for name, field in fields.items()},
        coordinates,
        {
            "Conventions": "CF-1.11",
            "title": get_base_name(flow.name) or "flow",
            "source": "wakenav",
        },
    )
    return dataset.squeeze([name for name, axis in axes.items() if axis.ndim == 0])


def _get_default_axis(flow: Flow, axis: int) -> np.ndarray:
    """Return the nodes along x (0) or y (1) of the flow's coarsest grid, within one tile."""
    if flow.splines is None:
        raise InputError("this flow has no grid of its own; pass the axes `x` and `y`")
    nodes = get_layer_grid(flow.splines, 0)[axis]
    low, high = flow.tile[2 * axis : 2 * axis + 2]
    tolerance = 1e-6 * (nodes[1] - nodes[0])
    return nodes[(low - tolerance <= nodes) & (nodes <= high + tolerance)].clip(low, high)


def _describe_quantity(long_name: str, unit: str) -> dict[str, str]:
    """Return CF attributes. A unit that UDUNITS lacks, such as D or px, goes into `long_name`."""
    if unit in _CF_UNITS:
        return {"long_name": long_name, "units": _CF_UNITS[unit]}
    return {"long_name": f"{long_name} in units of {unit}" if unit else long_name}
