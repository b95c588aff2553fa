"""Select the rows and columns of a grid that a bounding box needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.readers.netcdf.geometry import HorizontalGrid, find_column_period, find_longitude_range

BoxEdges = tuple[float, float, float, float]  # west, east, south, north; east may exceed 180
STENCIL_MARGIN = 3  # nodes around a box that cubic interpolation within it needs


class Subset(NamedTuple):
    """The row and column indices to read, and the grid that they form."""

    rows: np.ndarray
    columns: np.ndarray  # adjacent on the globe, so they may cross the file's seam
    grid: HorizontalGrid
    box: BoxEdges | None
    column_period: int  # of the whole grid; 0 if it is not periodic

    def select_nodes(self, values: np.ndarray) -> np.ndarray:
        """Select the subset from an array (..., row, column) over the whole grid."""
        return values[..., self.rows, :][..., self.columns]


def select_subset(grid: HorizontalGrid, box: Sequence[float] | None) -> Subset:
    """Return the part of `grid` within `box`, or all of it. Repeated meridians are dropped."""
    edges = None if box is None else _validate_box(box, grid.on_globe)
    period = find_column_period(grid)
    if grid.is_rectilinear:
        rows, columns, x = _select_rectilinear(grid, edges)
        x, y = x[None], grid.y[rows]
    else:
        rows, columns = _select_curvilinear(grid, edges, period)
        x, y = (each[np.ix_(rows, columns)] for each in (grid.x, grid.y))
    undefined = None if grid.undefined is None else grid.undefined[np.ix_(rows, columns)]
    return Subset(rows, columns, grid._replace(x=x, y=y, undefined=undefined), edges, period)


def _validate_box(box: Sequence[float], on_globe: bool) -> BoxEdges:
    edges = np.asarray(box, float)
    if edges.shape == (4,) and np.isfinite(edges).all():
        west, east, south, north = edges.tolist()
        east += 360 * (on_globe and east < west)  # across the date line
        if west < east and south < north:
            return west, east, south, north
    raise InputError(f"`box` must be west, east, south, north, and not empty, but is {box}")


def _make_empty_box_error(west: float, east: float, y: np.ndarray) -> InputError:
    return InputError(
        f"`box` contains too few nodes of the data, which span {west:.6g} to {east:.6g} and "
        f"{np.nanmin(y):.6g} to {np.nanmax(y):.6g}; "
        "set its west, east, south and north within that"
    )


def _select_rectilinear(
    grid: HorizontalGrid, box: BoxEdges | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, the columns and the x of those columns."""
    x, y = grid.x[0], grid.y[:, 0]
    # A node on the box's edge is inside, though single precision may put it just outside.
    x_tolerance, y_tolerance = (np.median(np.abs(np.diff(axis))) / 100 for axis in (x, y))
    west, east, south, north = box or (-np.inf, np.inf, -np.inf, np.inf)
    shifted = x
    if grid.on_globe:
        south, north = max(south, -90), min(north, 90)
        start = west if box else _find_western_edge(x, 100 * x_tolerance)
        shifted = x - 360 * np.floor((x - start + x_tolerance) / 360)
    columns = np.flatnonzero((shifted >= west - x_tolerance) & (shifted <= east + x_tolerance))
    rows = np.flatnonzero((y >= south - y_tolerance) & (y <= north + y_tolerance))
    if min(len(columns), len(rows)) < 2:
        raise _make_empty_box_error(x.min(), x.max(), y)
    if grid.on_globe:
        columns = columns[np.argsort(shifted[columns], kind="stable")]
        columns = columns[np.diff(shifted[columns], prepend=-np.inf) > x_tolerance]
        widest_step = np.abs(np.diff(np.unwrap(x, period=360))).max()
        if box and np.diff(shifted[columns]).max(initial=0) > 2 * widest_step:
            raise InputError(
                "`box` contains both ends of the data but not the middle; set it from west to east"
            )
    return np.arange(rows[0], rows[-1] + 1), columns, shifted[columns]


def _find_western_edge(longitude: np.ndarray, step: float) -> float:
    """Return the longitude east of the widest gap, or the minimum if the grid is global."""
    west, east = find_longitude_range(longitude)
    return float(longitude.min()) if east - west > 360 - 1.5 * step else west


def _select_curvilinear(
    grid: HorizontalGrid, box: BoxEdges | None, period: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns that enclose `box`, with a margin for interpolation."""
    row_count, column_count = grid.shape
    rows, columns = np.arange(row_count), np.arange(column_count)
    if box:
        distance = (grid.x - box[0]) % 360 if grid.on_globe else grid.x - box[0]
        is_inside = (distance >= 0) & (distance <= box[1] - box[0])
        is_inside &= (grid.y >= box[2]) & (grid.y <= box[3])
        if not is_inside.any():
            west, east = np.nanmin(grid.x), np.nanmax(grid.x)
            if grid.on_globe:
                west, east = find_longitude_range(grid.x)
                west, east = (each - 360 * (west >= 180) for each in (west, east))
            raise _make_empty_box_error(west, east, grid.y)
        rows, columns = (np.flatnonzero(is_inside.any(axis=axis)) for axis in (1, 0))
    rows = np.arange(
        max(rows[0] - STENCIL_MARGIN, 0), min(rows[-1] + STENCIL_MARGIN + 1, row_count)
    )
    if not period:
        stop = min(columns[-1] + STENCIL_MARGIN + 1, column_count)
        return rows, np.arange(max(columns[0] - STENCIL_MARGIN, 0), stop)
    columns = np.unique(columns % period)
    first = columns[np.diff(columns, prepend=columns[-1] - period).argmax()]
    offsets = np.arange(-STENCIL_MARGIN, ((columns - first) % period).max() + STENCIL_MARGIN + 1)
    halo = (column_count - period) // 2  # NEMO may leave its two halo columns unwritten
    return rows, halo + (first + offsets - halo) % period
