"""The horizontal grid type, and geometry on arrays of positions.

A position array has the shape (row, column, 3). On the globe it holds unit vectors from the
Earth's centre, which are continuous across the date line and the poles; on a plane, (x, y, 0).
"""

from typing import NamedTuple

import numpy as np


class HorizontalGrid(NamedTuple):
    """The nodes of a structured grid: degrees east and north on the globe, or else x and y."""

    dims: tuple[str, str]  # of the rows and the columns
    # Of shape (1, columns) and (rows, 1) if the grid is rectilinear, else both (rows, columns).
    x: np.ndarray
    y: np.ndarray
    on_globe: bool
    unit: str = ""  # of a plane grid
    x_sign: int = 1  # -1 if the grid's own x coordinate decreases with the column index
    sources: tuple[str, ...] = ()  # the coordinate variables
    undefined: np.ndarray | None = None  # (rows, columns): true where the file has no coordinates

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.shape[0], self.x.shape[1]

    @property
    def is_rectilinear(self) -> bool:
        return len(self.x) == 1

    def compute_positions(self) -> np.ndarray:
        """Return the position array of the nodes."""
        return to_positions(self.x, self.y, self.on_globe)

    def is_close(self, other: HorizontalGrid) -> bool:
        """Return whether the nodes coincide to within 2 % of a cell."""
        if self.shape != other.shape:
            return False
        if self.is_rectilinear and other.is_rectilinear:
            pairs = (self.x, other.x), (self.y, other.y)
            return all(np.abs(a - b).max() <= 0.02 * np.ptp(a) / a.size for a, b in pairs)
        positions = self.compute_positions()
        distances = np.linalg.norm(positions - other.compute_positions(), axis=-1)
        return bool(np.nanmedian(distances) <= 0.02 * min(compute_spacings(positions)))


def to_positions(x: np.ndarray, y: np.ndarray, on_globe: bool) -> np.ndarray:
    """Convert coordinates, which are broadcast together, to positions of shape (..., 3)."""
    if not on_globe:
        return np.stack(np.broadcast_arrays(x, y, 0.0), axis=-1)
    lon, lat = np.radians(x), np.radians(y)
    vector = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return np.stack(np.broadcast_arrays(*vector), axis=-1)


def to_coordinates(positions: np.ndarray, on_globe: bool) -> tuple[np.ndarray, np.ndarray]:
    """Invert `to_positions`. On the globe, the vectors need not have unit length."""
    x, y, z = np.moveaxis(positions, -1, 0)
    if not on_globe:
        return x, y
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def compute_spacings(positions: np.ndarray) -> list[float]:
    """Return the median distances between adjacent rows and between adjacent columns."""
    steps = (np.linalg.norm(np.diff(positions, axis=axis), axis=-1) for axis in (0, 1))
    return [float(np.nanmedian(step)) for step in steps]


def extrapolate_positions(positions: np.ndarray) -> np.ndarray:
    """Replace the NaN next to defined nodes, diagonals included, by linear extrapolation."""
    if not np.isnan(positions).any():
        return positions
    positions = positions.copy()
    for view in positions, positions.swapaxes(0, 1):
        estimates = 2 * view[1:-1] - view[:-2], 2 * view[1:-1] - view[2:]
        for target, estimate in zip((view[2:], view[:-2]), estimates, strict=True):
            np.copyto(target, estimate, where=np.isnan(target))
    return positions


def simplify_grid(grid: HorizontalGrid) -> HorizontalGrid:
    """Reduce the coordinates to two axes if each varies along one dimension only."""
    x, y = np.fmax.reduce(grid.x, 0, keepdims=True), np.fmax.reduce(grid.y, 1, keepdims=True)
    if all(
        np.nanmax(np.abs(full - axis)) < 0.01 * np.nanmedian(np.abs(np.diff(axis.ravel())))
        for full, axis in ((grid.x, x), (grid.y, y))
    ):
        x = _complete_axis(x.ravel(), 360 if grid.on_globe else None)
        return grid._replace(x=x[None], y=_complete_axis(y.ravel(), None)[:, None])
    x, y = np.broadcast_arrays(grid.x, grid.y)
    return grid._replace(x=x, y=y)


def _complete_axis(axis: np.ndarray, period: float | None) -> np.ndarray:
    """Interpolate and extrapolate linearly over NaN."""
    defined = np.flatnonzero(np.isfinite(axis))
    if len(defined) == len(axis):
        return axis
    from scipy.interpolate import make_interp_spline

    values = np.unwrap(axis[defined], period=period) if period else axis[defined]
    return make_interp_spline(defined, values, k=1)(np.arange(len(axis)))


def find_longitude_range(longitude: np.ndarray) -> tuple[float, float]:
    """Return the shortest range that holds the longitudes. Its eastern end may exceed 360."""
    meridians = np.unique(longitude[np.isfinite(longitude)] % 360)
    widest_gap = np.diff(meridians, append=meridians[0] + 360).argmax()
    west = meridians[(widest_gap + 1) % len(meridians)]
    return float(west), float(west + (meridians[widest_gap] - west) % 360)


def find_column_period(grid: HorizontalGrid) -> int:
    """Return the number of distinct columns if the rows are closed loops, and otherwise 0."""
    column_count = grid.shape[1]
    if not grid.on_globe or column_count < 8:
        return 0
    columns = [0, -3, -2, -1]
    y = grid.y if grid.is_rectilinear else grid.y[:, columns]
    positions = to_positions(grid.x[:, columns], y, True)
    first, third_last, second_last, last = positions.swapaxes(0, 1)
    step = np.linalg.norm(second_last - third_last, axis=-1)
    # Models repeat 0, 1 or 2 columns.
    for overlap, position in enumerate((2 * last - second_last, last, second_last)):
        if (np.linalg.norm(position - first, axis=-1) < 0.4 * step).mean() > 0.25:
            return column_count - overlap
    return 0


def compute_x_direction(grid: HorizontalGrid) -> np.ndarray:
    """Return the direction of the grid's x axis, from central differences of the positions.

    The result has the shape (row, column), and holds east + i north, of modulus 1.
    """
    positions = extrapolate_positions(grid.compute_positions())
    tangent = np.gradient(positions, axis=1, edge_order=min(2, positions.shape[1] - 1))
    east, north = np.eye(3)[:2]
    if grid.on_globe:
        east = to_positions(grid.x + 90, np.zeros(1), True)
        north = np.cross(positions, east)
    angle = np.arctan2((tangent * north).sum(-1), (tangent * east).sum(-1))
    return (grid.x_sign * np.exp(1j * angle)).astype(np.complex64)
