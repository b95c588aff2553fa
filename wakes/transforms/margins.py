"""Inflation of a flow's obstacles by a safety margin."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from wakes.flow import Flow
from wakes.projection import project_limits
from wakes.sampler import sample_derivatives
from wakes.splines import (
    Grid,
    fit_scalar_field,
    fit_steady_scalar,
    get_frame_timing,
    get_layer_grid,
)

# Limits on the resampled distance, which bound its memory and cost.
MAX_NODES = 1_000_000  # for fixed obstacles
MAX_VALUES = 30_000_000  # nodes × frames, for moving obstacles
# On the globe, a margin below this many cells stands for the uncertainty of the coast, and must not
# close a channel. It exceeds the default of 0.45 because a cell's size varies with latitude.
MAX_NARROWING_MARGIN = 0.6
MAX_CHANNEL_WIDTH = 2.5  # in the longer side of a cell; any wider channel stays open anyway
CHANNEL_MARGIN = 0.7  # in a channel, as a fraction of the clearance on its axis
MIN_CHANNEL_CLEARANCE = 0.1  # in cells; the stored distance in a one-cell channel exceeds it
MAX_AXIAL_SLOPE = 0.5  # of the distance; across a run that grazes a coast it is 1


def inflate_obstacles(flow: Flow, margin: float, endpoints: Sequence[Sequence[float]] = ()) -> Flow:
    """Return the flow with `margin` subtracted from its clearance.

    Parameters
    ----------
    flow
        Any flow. One without obstacles is returned unchanged.
    margin
        The distance to keep from obstacles, in true metres on the globe.
    endpoints
        Points (x, y), such as a start and a target, that must stay outside fixed obstacles. Near
        one that is closer to an obstacle than `margin`, the margin is half the point's clearance.
    """
    if not margin or not len(flow.obstacles.layers):
        return flow
    if flow.obstacles_move:
        return _inflate_moving_obstacles(flow, margin)
    near_points = (tuple(point) for point in endpoints if flow.clearance(*point) < 1.1 * margin)
    return _inflate_fixed_obstacles(flow, margin, tuple(near_points))


@functools.lru_cache(maxsize=4)
def _inflate_fixed_obstacles(
    flow: Flow, margin: float, endpoints: tuple[tuple[float, ...], ...]
) -> Flow:
    left, right, bottom, top = project_limits(flow.projection, flow.bounds)
    cell = 1 / max(flow.obstacles.layers[name].max() for name in ("per_dx", "per_dy"))
    spacing = max(min(cell, margin) / 2, math.sqrt((right - left) * (top - bottom) / MAX_NODES))
    x, y = get_layer_grid(flow.obstacles, 0)
    wraps = flow.obstacles.wraps
    is_single_grid = len(flow.obstacles.layers) == 1 and np.ptp(x) > right - left - cell
    # Resampling a large grid any more coarsely would erase its islands and channels.
    if spacing <= cell / 2 or not is_single_grid:
        x, y = (
            np.linspace(low, high, math.ceil((high - low) / spacing) + 1)
            for low, high in ((left, right), (bottom, top))
        )
    else:
        spacing = cell
    distance, cap = _sample_uncapped_distance(flow, x, y, 0.0, margin)
    cap *= 0.9 / np.max(flow.projection.get_scale(y))

    margins = np.full_like(distance, margin)
    if flow.has_coastline and margin < MAX_NARROWING_MARGIN * cell:
        margins = np.minimum(margins, _compute_channel_margins(flow, Grid(x, y), distance))
    for point in endpoints:
        clearance = float(flow.clearance(*point))
        if clearance < cap:  # otherwise it is only the cap, and the point is far from obstacles
            point_x, point_y = flow.projection.project(*point)
            dx = x[:, None] - point_x
            if wraps:
                dx -= (right - left) * np.round(dx / (right - left))
            radius = np.hypot(dx, y - point_y) / flow.projection.get_scale(point_y)
            gaussian = np.exp(-((radius / max(2 * margin, 3 * spacing)) ** 2))
            margins = np.minimum(margins, margin - (margin - min(clearance, margin) / 2) * gaussian)
    values = distance - margins * flow.projection.get_scale(y)
    return dataclasses.replace(flow, obstacles=fit_steady_scalar([Grid(x, y)], [values], wraps))


def _compute_channel_margins(flow: Flow, grid: Grid, distance: np.ndarray) -> np.ndarray:
    """Return, at each node, the largest margin in metres that leaves a channel there open.

    A channel's cross-section is a short run of nodes in water, along x or y, between two on land,
    whose peak lies on a ridge of `distance`.
    """
    from scipy import ndimage  # slow to import

    layer = flow.obstacles.layers[0]
    cell = 1 / min(layer["per_dx"], layer["per_dy"])
    min_clearance = MIN_CHANNEL_CLEARANCE / max(layer["per_dx"], layer["per_dy"])
    nodes_per_cell = [cell / (axis[1] - axis[0]) for axis in grid]
    clearance = np.full_like(distance, np.inf)
    for axis, density in enumerate(nodes_per_cell):
        axial_nodes = grid[1 - axis]
        axial_slope = np.gradient(distance, axial_nodes[1] - axial_nodes[0], axis=1 - axis)
        is_ridge = np.abs(axial_slope) < MAX_AXIAL_SLOPE
        # The padding separates the rows, and counts as open water.
        values, ridge_values = (
            np.pad(np.moveaxis(array, axis, -1), ((0, 0), (1, 1)), constant_values=np.inf).ravel()
            for array in (distance, np.where(is_ridge, distance, 0))
        )
        starts = np.flatnonzero(np.diff(values > 0, prepend=False))
        lengths, peaks = np.diff(starts, append=len(values)), np.maximum.reduceat(values, starts)
        is_channel = (peaks > 0) & (peaks == np.maximum.reduceat(ridge_values, starts))
        is_channel &= lengths <= MAX_CHANNEL_WIDTH * density + 1
        peaks = np.where(is_channel, np.maximum(peaks, min_clearance), np.inf)
        peaks = peaks.repeat(lengths).reshape(len(axial_nodes), -1)[:, 1:-1]
        clearance = np.minimum(clearance, np.moveaxis(peaks, -1, axis))
    # A bend has no short cross-section, so it takes the margin of the channel beside it.
    window = [2 * math.ceil(density) + 1 for density in nodes_per_cell]
    clearance = ndimage.minimum_filter(
        clearance, window, mode="wrap" if flow.is_global else "nearest"
    )
    return CHANNEL_MARGIN * clearance / flow.projection.get_scale(grid.y)


@functools.lru_cache(maxsize=4)
def _inflate_moving_obstacles(flow: Flow, margin: float) -> Flow:
    """Resample the distance on the obstacles' own grid, padded to contain the margin."""
    frame_count, frame_interval, periodic = get_frame_timing(flow.obstacles)
    layer, (x, y) = flow.obstacles.layers[0], get_layer_grid(flow.obstacles, 0)
    padding = 1.5 * margin * np.max(flow.projection.get_scale(y))
    area = (np.ptp(x) + 2 * padding) * (np.ptp(y) + 2 * padding)
    spacing = max(
        1 / max(layer["per_dx"], layer["per_dy"]), math.sqrt(area * frame_count / MAX_VALUES)
    )
    left, right, wraps = x[0], x[-1], flow.obstacles.wraps
    x, y = (np.arange(axis[0] - padding, axis[-1] + padding + spacing, spacing) for axis in (x, y))
    if wraps:
        x = np.linspace(left, right, len(x))

    def compute_frame(_: int, frame: int) -> np.ndarray:
        distance, _cap = _sample_uncapped_distance(flow, x, y, frame * frame_interval, margin)
        return distance - margin * flow.projection.get_scale(y)

    obstacles = fit_scalar_field(
        [Grid(x, y)], compute_frame, frame_count, frame_interval, periodic, wraps
    )
    return dataclasses.replace(flow, obstacles=obstacles)


def _sample_uncapped_distance(
    flow: Flow, x: np.ndarray, y: np.ndarray, t: float, margin: float
) -> tuple[np.ndarray, float]:
    """Return the signed distance (x, y) on projected axes, and the cap of the stored distance."""
    points = np.array(np.broadcast_arrays(x[:, None], y, t))
    distance = np.empty((1, points[0].size))
    sample_derivatives(flow.obstacles, points.reshape(3, -1), 0, 0, 0, distance)
    distance = distance.reshape(len(x), len(y))
    if not flow.obstacles.wraps:
        return extend_capped_distance(distance, x, y, margin), distance.max()
    half = len(x) // 2  # land beyond the seam counts too
    padded = np.pad(distance[:-1], ((half, half), (0, 0)), "wrap")
    return extend_capped_distance(padded, x, y, margin)[half : half + len(x)], distance.max()


def extend_capped_distance(
    distance: np.ndarray, x: np.ndarray, y: np.ndarray, margin: float
) -> np.ndarray:
    """Extend a `distance` (x, y) past its cap by a distance transform, if `margin` is large."""
    is_exact = distance < distance.max() / 2
    if distance.max() > 8 * margin or not is_exact.any():
        return distance
    from scipy import ndimage  # slow to import

    spacing = x[1] - x[0], y[1] - y[0]
    excess, nearest = ndimage.distance_transform_edt(~is_exact, spacing, return_indices=True)
    return excess + distance[tuple(nearest)]
