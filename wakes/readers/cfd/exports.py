"""Recover the metadata and the bodies of a flow that `wakes.paraview` exported as XDMF."""

import datetime
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.flow import UNITS
from wakes.preprocessing.source import DistanceFunction
from wakes.readers.cfd.resampler import Resampler
from wakes.readers.cfd.snapshot import Snapshot
from wakes.splines import Grid

CLEARANCE_FIELD = "clearance"
_MAX_AXIS_NODES = 100_000  # keeps a damaged file from exhausting the memory


class ExportMetadata(NamedTuple):
    """What an export states beyond its mesh. The defaults describe any other program's files."""

    grids: Sequence[Grid] = ()
    unit_system: str = ""
    period: float | None = None
    on_globe: bool = False
    epoch: datetime.datetime | None = None


def parse_export_metadata(information: dict[str, str], path: Path) -> ExportMetadata:
    """Parse the JSON in the `Information` element named "wakenav", if the file has one."""
    if "wakenav" not in information:
        return ExportMetadata()
    try:
        fields = json.loads(information["wakenav"])
        axes = [axis for grid in fields["grids"] for axis in grid]
        if fields["units"] not in UNITS or not axes:
            raise ValueError
        if not all(start < stop and 2 <= count <= _MAX_AXIS_NODES for start, stop, count in axes):
            raise ValueError
        return ExportMetadata(
            [Grid(np.linspace(*x), np.linspace(*y)) for x, y in fields["grids"]],
            fields["units"],
            fields["period"] and float(fields["period"]),
            bool(fields["on_globe"]),
            fields["epoch"] and datetime.datetime.fromisoformat(fields["epoch"]),
        )
    except ValueError, LookupError, TypeError:
        raise InputError(
            f"the Information element in {path} is damaged; export the flow again"
        ) from None


def get_clearance(snapshot: Snapshot) -> np.ndarray:
    """Return the signed distance to the bodies at the points of one exported frame."""
    if CLEARANCE_FIELD not in snapshot.point_data:
        raise InputError(f"a frame lacks the field '{CLEARANCE_FIELD}'; export the flow again")
    return np.ravel(snapshot.point_data[CLEARANCE_FIELD])


def interpolate_clearance(resampler: Resampler, snapshot: Snapshot) -> DistanceFunction | None:
    """Fit bicubic splines to an exported frame's clearance. Return None if it has no bodies."""
    from scipy.interpolate import RectBivariateSpline

    clearance = resampler.interpolate_values(get_clearance(snapshot).astype(float))
    if not (clearance < 0).any():
        return None
    splines = [
        RectBivariateSpline(
            x, y, values.reshape(len(y), -1).T, kx=min(3, len(x) - 1), ky=min(3, len(y) - 1)
        )
        for (x, y), values in zip(resampler.grids, resampler.split_by_grid(clearance), strict=True)
    ]
    finer_layers = list(zip(resampler.grids[1:], splines[1:], strict=True))

    def compute_distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x, y = np.broadcast_arrays(x, y)
        distance = splines[0].ev(x, y)
        for grid, spline in finer_layers:
            is_inside = (grid.x[0] <= x) & (x <= grid.x[-1]) & (grid.y[0] <= y) & (y <= grid.y[-1])
            distance[is_inside] = spline.ev(x[is_inside], y[is_inside])
        return distance

    return compute_distance
