"""Flows from NumPy arrays of gridded velocities."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solver.common.dates import parse_date
from solver.common.quantities import get_conversion_factor, resolve_length_unit
from solver.errors import InputError
from wakes.fields import ScalarSplines
from wakes.flow import CLEARANCE_CAP, Flow
from wakes.preprocessing.assembly import assemble_flow, check_grid_size
from wakes.preprocessing.extension import extend_into_body
from wakes.preprocessing.outliers import mask_fill_values
from wakes.preprocessing.source import GriddedSource, GridFrames, Holes, MissingDataOptions, Zeros
from wakes.splines import Grid, fit_steady_scalar


def from_arrays(
    x: ArrayLike,
    y: ArrayLike,
    u: ArrayLike,
    v: ArrayLike,
    t: ArrayLike | None = None,
    *,
    period: float | str | None = None,
    mask: ArrayLike | None = None,
    units: str | None = None,
    on_globe: bool = False,
    exact: bool = False,
    zeros: Zeros | None = None,
    holes: Holes | None = None,
    max_fill_error: float = MissingDataOptions.max_fill_error,
) -> Flow:
    """Return the flow that interpolates velocities on a rectilinear grid.

    Invalid values and gross outliers are filled where a hold-out test shows that to be accurate.
    docs/reference/missing-data.md states the rules.

    Parameters
    ----------
    x, y
        The monotonic axes, which may be non-uniform and may decrease.
    u, v
        The velocity, of shape (y, x), as from `np.meshgrid(x, y)`, or (t, y, x). NaN, or a masked
        array, marks invalid values. Nodes that are never valid are obstacles.
    t
        Increasing times or dates; the flow's t = 0 is `t[0]`. Without `t` the flow is steady.
    period
        Makes the flow periodic rather than a record. "auto" estimates the period.
    mask
        True on obstacles, of shape (y, x), or (t, y, x) if they move.
    units
        The unit of u and v, such as "cm/s", which then gives those of x, y and t; or a length and a
        speed, such as "km,m/s". The flow is converted to metres and seconds.
    on_globe
        Whether x and y are longitude and latitude. u and v then point east and north, and are in
        m/s by default.
    exact
        Whether to accept every finite value, and the period, without tests.
    zeros
        "missing" or "water": what exact zeros mean. By default the data decide.
    holes
        "solid" or "gap": what nodes without data are. By default the data decide.
    max_fill_error
        The largest hold-out error of a filled gap, as a fraction of the rms speed.

    Returns
    -------
    Flow
    """
    x_axis, y_axis = _to_axis("x", x), _to_axis("y", y)
    length_factor, speed_factor = parse_unit_factors(units) if units else (1.0, 1.0)
    times, epoch = (None, None) if t is None else _parse_times(t, length_factor / speed_factor)
    shape = (1 if times is None else times.size, y_axis.size, x_axis.size)
    check_grid_size(*shape)
    components = [_to_record(label, array, shape, "fiu") for label, array in (("u", u), ("v", v))]
    masks = np.zeros((1, *shape[1:]), bool)
    if mask is not None:
        is_steady = np.size(mask) == masks.size
        masks = _to_record("mask", mask, masks.shape if is_steady else shape, "biuf").data != 0

    solid = np.asarray(masks.all(axis=0))
    mask_moves = not np.array_equal(solid, masks.any(axis=0))

    def read_frame(n: int) -> tuple[np.ndarray, np.ndarray]:
        u, v = (component.data[n] for component in components)
        if speed_factor != 1:  # scaled fill values would no longer be recognised
            u, v = mask_fill_values(u) * speed_factor, mask_fill_values(v) * speed_factor
        for is_invalid in np.ma.getmask(components[0][n]), np.ma.getmask(components[1][n]), solid:
            u = np.where(is_invalid, np.nan, u) if is_invalid.any() else u
        return extend_into_body(u, v, masks[n]) if mask_moves else (u, v)

    if isinstance(period, int | float):
        period = period * (1 if epoch else length_factor / speed_factor)
    axis_factor = 1 if on_globe else length_factor
    source = GriddedSource(
        GridFrames(x_axis * axis_factor, y_axis * axis_factor, read_frame),
        times,
        units="SI" if units or on_globe else "",
        on_globe=on_globe,
        epoch=epoch,
        solid=solid,
        moving=masks if mask_moves else (),
        exact=exact,
        land_is_marked=mask is not None,
        missing_data=MissingDataOptions(zeros, holes, max_fill_error),
    )
    return assemble_flow(source, period)


def fit_distance_field(
    grid: Grid, distance: np.ndarray, cap: float = CLEARANCE_CAP
) -> ScalarSplines:
    """Return a flow's `obstacles` from the signed `distance` (x, y) on `grid`, limited to `cap`."""
    return fit_steady_scalar([grid], [np.minimum(distance, cap)])


def parse_unit_factors(units: str) -> tuple[float, float]:
    """Return the factors to metres and to m/s for `units` such as "mm,m/s", "km/h" or "cm"."""
    if units == "SI":
        return 1.0, 1.0
    length, _, speed = units.partition(",")
    if speed:
        length_factor = get_conversion_factor(resolve_length_unit(length, speed), "m")
        return length_factor, get_conversion_factor(speed.strip(), "m/s")
    with suppress(InputError):  # a length alone implies seconds
        return get_conversion_factor(units, "m"), get_conversion_factor(units, "m")
    speed_factor = get_conversion_factor(units, "m/s")
    length, *time = units.replace("/", " ").split()
    length_factor = get_conversion_factor(resolve_length_unit(length, units), "m") if time else 1.0
    return length_factor, speed_factor


def _to_axis(label: str, values: ArrayLike) -> np.ndarray:
    axis = np.asarray(values)
    if axis.dtype.kind not in "fiu" or axis.ndim > 1:
        raise InputError(
            f"{label} must be a one-dimensional array of at least two finite numbers, "
            f"but holds {axis.dtype} in the shape {axis.shape}"
        )
    return axis.astype(float)


def _parse_times(t: ArrayLike, time_factor: float) -> tuple[np.ndarray, datetime.datetime | None]:
    """Return the times, and the first date if any. Numbers are multiplied by `time_factor`."""
    times = np.atleast_1d(t)
    if times.dtype.kind in "OU" and times.size and all(dates := list(map(parse_date, times))):
        times = np.array(dates, "datetime64[us]")
    if times.dtype.kind not in "Mm":
        return _to_axis("t", times) * time_factor, None
    if not times.size or np.isnat(times).any():
        raise InputError("t lacks a date; give one for each frame")
    times = times.astype(f"{times.dtype.kind}8[us]")
    return (times - times[0]) / np.timedelta64(1, "s"), parse_date(times[0])


def _to_record(
    label: str, values: Any, shape: tuple[int, int, int], dtype_kinds: str
) -> np.ma.MaskedArray:
    """Return `values` in `shape`, (t, y, x), ignoring axes of length 1 such as a single depth."""
    array = np.ma.asanyarray(values)
    has_shape = array.squeeze().shape == tuple(n for n in shape if n != 1)
    if not has_shape or array.dtype.kind not in dtype_kinds:
        expected = f"(y, x) = {shape[1:]}" if shape[0] == 1 else f"(t, y, x) = {shape}"
        raise InputError(
            f"{label} holds {array.dtype} in the shape {array.shape}; "
            f"give real numbers in the shape {expected}"
        )
    return array.reshape(shape)
