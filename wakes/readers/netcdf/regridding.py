"""Interpolate from a curvilinear grid onto a uniform one, in longitude and latitude or x and y."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from solver.common.jit import kernel
from solver.errors import InputError
from wakes.preprocessing.assembly import check_grid_size
from wakes.preprocessing.source import GriddedSource, GridFrames
from wakes.projection import MAX_LATITUDE
from wakes.readers.netcdf.geometry import (
    compute_spacings,
    extrapolate_positions,
    find_longitude_range,
    to_positions,
)
from wakes.readers.netcdf.subsetting import STENCIL_MARGIN, Subset

# Up to this many values the new grid is twice as fine as the model's, to follow its coast.
_MAX_REFINED_SIZE = 20_000_000
_GLOBAL_SPAN = 350  # degrees: a grid that spans more surrounds a pole or the Earth


def regrid_source(
    source: GriddedSource, subset: Subset, rotation: np.ndarray | None
) -> GriddedSource:
    """Return `source`, whose frames are on the curvilinear `subset`, on a uniform grid.

    u + iv is multiplied by `rotation` first, unless that is None.
    """
    regridder = _Regridder.from_subset(subset, 1 if source.t is None else len(source.t))

    def read_frame(frame: int) -> tuple[np.ndarray, np.ndarray]:
        u, v = source.frames.read(frame)
        velocity = regridder.interpolate_velocity(
            (u + 1j * v) * (1 if rotation is None else rotation)
        )
        return velocity.real, velocity.imag

    def regrid_mask(mask: np.ndarray) -> np.ndarray:
        return np.isfinite(regridder.interpolate_velocity(np.where(mask, 0, np.nan)))

    notes = list(source.notes)
    if rotation is not None:
        notes.append("The current is rotated from the grid's axes to east and north.")
    notes.append("The current is interpolated onto a uniform grid, with land outside the model.")
    if source.on_globe and np.abs(regridder.y).max() == MAX_LATITUDE:
        notes.append(f"Latitudes beyond {MAX_LATITUDE:g}° are cut off.")
    land = np.zeros(subset.grid.shape, bool) if source.solid is None else source.solid
    return dataclasses.replace(
        source,
        frames=GridFrames(regridder.x, regridder.y, read_frame),
        solid=~regrid_mask(~land),
        fluid=None if source.fluid is None else regrid_mask(source.fluid),
        identity=lambda: f"{source.identity and source.identity()} {rotation is None}",
        notes=notes,
    )


class _Regridder(NamedTuple):
    """A uniform grid, with the location of each of its nodes in the model's grid."""

    x: np.ndarray
    y: np.ndarray
    indices: np.ndarray  # (y, x, 2): the model's fractional row and column; NaN outside the model

    @classmethod
    def from_subset(cls, subset: Subset, frame_count: int) -> _Regridder:
        """Cover `subset` with a grid that is up to twice as fine as its median cell."""
        grid = subset.grid
        positions = grid.compute_positions()
        west, east, south, north = _find_extent(subset)
        step, x_scale = min(compute_spacings(positions)), 1.0
        if grid.on_globe:
            step, x_scale = math.degrees(step), math.cos(math.radians(np.nanmedian(np.abs(grid.y))))
        cell_counts = (north - south) / step, (east - west) * x_scale / step
        size = max(frame_count, 20) * math.prod(cell_counts)
        refinement = float(np.clip(math.sqrt(_MAX_REFINED_SIZE / size), 1, 2))
        row_count, column_count = (math.ceil(refinement * count) + 1 for count in cell_counts)
        check_grid_size(frame_count, row_count, column_count)
        is_periodic = grid.on_globe and east - west == 360
        x = np.linspace(west, east, column_count, endpoint=not is_periodic)
        y = np.linspace(south, north, row_count)
        targets = to_positions(x, y[:, None], grid.on_globe)
        return cls(x, y, _locate_targets(positions, targets, subset.column_period > 0))

    def interpolate_velocity(self, values: np.ndarray) -> np.ndarray:
        """Interpolate u + iv, which is NaN where invalid."""
        return _interpolate_at_indices(np.ascontiguousarray(values, np.complex64), self.indices)


def _find_extent(subset: Subset) -> tuple[float, float, float, float]:
    """Return the bounds of the new grid: those of the model within the box."""
    grid, box = subset.grid, subset.box
    west, east, south, north = (f(a) for a in (grid.x, grid.y) for f in (np.nanmin, np.nanmax))
    if grid.on_globe:
        south, north = max(south, -MAX_LATITUDE), min(north, MAX_LATITUDE)
        west, east = find_longitude_range(grid.x)
        centre = (box[0] + box[1]) / 2 if box else 0
        shift = 360 * round((centre - (west + east) / 2) / 360)
        is_global = east - west > _GLOBAL_SPAN
        west, east = (centre - 180, centre + 180) if is_global else (west + shift, east + shift)
    if box:
        west, east = max(west, box[0]), min(east, box[1])
        south, north = max(south, box[2]), min(north, box[3])
    if south >= north:
        raise InputError(
            f"the data lie beyond latitude {MAX_LATITUDE:g}°; import a region nearer the equator"
        )
    return west, east, south, north


def _locate_targets(positions: np.ndarray, targets: np.ndarray, is_periodic: bool) -> np.ndarray:
    """Return fractional rows and columns, by Newton's method from the nearest nodes."""
    from scipy.spatial import KDTree

    is_searched = np.isfinite(positions[..., 0])
    if is_periodic:  # the margins may repeat other columns
        is_searched[:, :STENCIL_MARGIN] = is_searched[:, -STENCIL_MARGIN:] = False
    nodes, tree = np.argwhere(is_searched), KDTree(positions[is_searched], balanced_tree=False)
    positions = extrapolate_positions(positions)
    steps = (np.linalg.norm(np.diff(positions, axis=axis), axis=-1) for axis in (0, 1))
    # A few cells over land may be degenerate, so the longest edges are not representative.
    radius = max(2 * np.nanquantile(step, 0.999) for step in steps)
    # A tripolar grid's last row adjoins itself, up to a cell away.
    margins = (0.55 if is_periodic else 0.05), 0.05
    indices = np.full((*targets.shape[:2], 2), np.nan)
    is_pending = np.ones(targets.shape[:2], bool)
    # The nearest node may belong to another branch of a channel, or repeat one across a fold.
    for rank in 1, 2:
        distances, nearest = tree.query(targets[is_pending], [rank], distance_upper_bound=radius)
        is_near = np.isfinite(distances[:, 0])
        is_pending[is_pending.copy()] = is_near
        starts = nodes[nearest[is_near, 0]].astype(float)
        indices[is_pending] = _refine_indices(positions, targets[is_pending], starts, margins)
        is_pending &= np.isnan(indices[..., 0])
    return indices


def _refine_indices(
    positions: np.ndarray, targets: np.ndarray, indices: np.ndarray, margins: tuple[float, float]
) -> np.ndarray:
    """Invert the cells' bilinear map by Gauss–Newton steps from `indices` (target, 2).

    The result is NaN where it has not converged, or lies over `margins` cells outside the grid.
    """
    last = np.array(positions.shape[:2]) - 1
    for _ in range(3):
        cell = np.clip(np.nan_to_num(indices), 0, last - 1).astype(int)
        (j, i), (s, r) = cell.T, (indices - cell).T[..., None]
        corner = positions[j, i]
        up, right = positions[j + 1, i] - corner, positions[j, i + 1] - corner
        twist = positions[j + 1, i + 1] - corner - up - right
        residual = targets - (corner + s * up + r * right + s * r * twist)
        up, right = up + r * twist, right + s * twist
        normal = np.cross(up, right)
        steps = (
            (np.cross(residual, right) * normal).sum(1),
            (np.cross(up, residual) * normal).sum(1),
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            step = np.column_stack(steps) / (normal**2).sum(1, keepdims=True)
        indices = indices + np.clip(step, -10, 10)
    is_inside = (indices + margins > 0) & (indices < last + margins) & (np.abs(step) < 0.5)
    return np.where(is_inside.all(axis=1, keepdims=True), np.clip(indices, 0, last), np.nan)


@kernel
def _interpolate_at_indices(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate cubically in open water, and linearly among the valid nodes elsewhere.

    `values` is complex, (row, column), and `indices` holds fractional rows and columns, (y, x, 2).
    A point is valid only if the model's nearest node is, which preserves the coast.
    """
    result = np.full((indices.shape[0], indices.shape[1]), complex(np.nan, np.nan), np.complex64)
    row_count, column_count = values.shape
    for p in range(indices.shape[0]):
        for q in range(indices.shape[1]):
            y, x = indices[p, q, 0], indices[p, q, 1]
            if math.isnan(y) or math.isnan(abs(values[int(y + 0.5), int(x + 0.5)])):
                continue
            j, i = min(int(y), row_count - 2), min(int(x), column_count - 2)
            total = complex(np.nan, 0)
            if 0 < j < row_count - 2 and 0 < i < column_count - 2:
                total = 0j
                y_weights, x_weights = _compute_cubic_weights(y - j), _compute_cubic_weights(x - i)
                for m in range(4):
                    for n in range(4):
                        total += y_weights[m] * x_weights[n] * values[j + m - 1, i + n - 1]
            if math.isnan(total.real + total.imag):
                total, weight_sum = 0j, 0.0
                for m in range(j, j + 2):
                    for n in range(i, i + 2):
                        if not math.isnan(abs(values[m, n])):
                            weight = (1 - abs(y - m)) * (1 - abs(x - n))
                            total, weight_sum = total + weight * values[m, n], weight_sum + weight
                total /= weight_sum
            result[p, q] = total
    return result


@kernel
def _compute_cubic_weights(s: float) -> tuple[float, float, float, float]:
    """Return the Lagrange weights at `s` of the nodes at -1, 0, 1 and 2."""
    a, b, c = s + 1, s - 1, s - 2
    return -s * b * c / 6, a * b * c / 2, -a * s * c / 2, a * s * b / 6
