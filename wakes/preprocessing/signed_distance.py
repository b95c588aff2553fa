"""The signed distance to land and bodies, in projected coordinates: `Flow.obstacles`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from solver.common.jit import kernel
from wakes.fields import ScalarSplines
from wakes.preprocessing.axes import Stencil, build_uniform_axis
from wakes.preprocessing.source import DistanceFunction
from wakes.projection import Projection, UnwrappedMercator
from wakes.splines import Grid, fit_scalar_field, fit_steady_scalar

# On the globe or a non-uniform grid the distance is capped at this many cells, to bound its cost.
_CAP_CELLS = 64
# The cap for moving masks. A body that is absent from a frame is infinitely far away, which must
# not distort the interpolation of adjacent frames.
_MOVING_CAP_CELLS = 16


def fit_mask_distance(nodes: Grid, solid: np.ndarray, projection: Projection) -> ScalarSplines:
    """Return the distance for a mask (x, y). Its boundary is midway between adjacent nodes."""
    x, y = projection.project(*nodes)
    if not solid.any():  # a constant that exceeds any useful margin
        return ScalarSplines(math.hypot(np.ptp(x), np.ptp(y)))
    grid = Grid(build_uniform_axis(x), build_uniform_axis(y))
    wraps = isinstance(projection, UnwrappedMercator)
    distance = _compute_signed_distance(Grid(x, y), solid, grid, wraps)
    return fit_steady_scalar([grid], [distance], wraps)


def fit_exact_distance(distance: DistanceFunction, grids: Sequence[Grid]) -> ScalarSplines:
    """Return the splines of a known distance function, on the same layers as the velocity."""
    return fit_steady_scalar(grids, _evaluate_on_grids(distance, grids))


def fit_moving_obstacles(
    bodies: Sequence[Any],
    nodes: Grid,
    grids: Sequence[Grid],
    projection: Projection,
    time_stencil: Stencil,
    timing: tuple[int, float, bool],
) -> ScalarSplines:
    """Return the distance to obstacles that move.

    Parameters
    ----------
    bodies
        For each of the source's frames, a mask (x, y) on `nodes`, or a distance function.
    nodes, grids, projection
        The source's grid, the velocity's layers, and the flow's projection.
    time_stencil
        Interpolates from the source's frames to the flow's.
    timing
        The velocity's `get_frame_timing`.
    """
    wraps = isinstance(projection, UnwrappedMercator)
    if callable(bodies[0]):
        frames = [_evaluate_on_grids(distance, grids) for distance in bodies]
    else:
        projected = Grid(*projection.project(*nodes))
        grids = [Grid(*map(build_uniform_axis, projected))]
        cap = _MOVING_CAP_CELLS * max(np.diff(axis).max() for axis in projected)
        frames = [
            [
                _compute_signed_distance(projected, solid, grids[0], wraps)
                .clip(-cap, cap)
                .astype(np.float32)
            ]
            if solid.any()
            else [np.full([*map(len, grids[0])], cap)]
            for solid in bodies
        ]

    def interpolate_frame(layer: int, frame: int) -> np.ndarray:
        is_used = time_stencil[1][frame] != 0
        indices, weights = time_stencil[0][frame, is_used], time_stencil[1][frame, is_used]
        return np.tensordot(weights, [frames[index][layer] for index in indices], 1)

    return fit_scalar_field(grids, interpolate_frame, *timing, wraps)


def _evaluate_on_grids(distance: DistanceFunction, grids: Sequence[Grid]) -> list[np.ndarray]:
    cap = math.hypot(*map(np.ptp, grids[0]))
    distances = (distance(*np.meshgrid(*grid, indexing="ij")) for grid in grids)
    return [np.minimum(values, cap, dtype=np.float32) for values in distances]


def _compute_signed_distance(nodes: Grid, solid: np.ndarray, grid: Grid, wraps: bool) -> np.ndarray:
    """Return the Euclidean distance transform of the mask `solid` on `nodes`, sampled on `grid`.

    If `wraps`, the last of `nodes.x` is the same point as the first, and `solid` has no row for it.
    """
    if wraps:
        x = np.add.outer(np.ptp(nodes.x) * np.arange(-1, 2), nodes.x[:-1]).ravel()
        nodes, solid = Grid(x, nodes.y), np.tile(solid, (3, 1))
    spacing = [axis[1] - axis[0] for axis in grid]
    if all(
        len(axis) == len(uniform) and np.abs(axis - uniform).max() < 1e-6 * step
        for axis, uniform, step in zip(nodes, grid, spacing, strict=True)
    ):
        from scipy.ndimage import distance_transform_edt  # slow to import

        inside, outside = (distance_transform_edt(side, spacing) for side in (solid, ~solid))
        return np.where(solid, min(spacing) / 2 - inside, outside - min(spacing) / 2)
    # SciPy needs a uniform grid, so apply the separable transform to the cells' rectangles.
    cap = _CAP_CELLS * max(np.diff(axis).max() for axis in nodes)
    edges = [np.r_[-np.inf, (axis[1:] + axis[:-1]) / 2, np.inf] for axis in nodes]

    def compute_distance_to(cells: np.ndarray) -> np.ndarray:
        along_x = (_compute_row_distances(edges[0], cells, grid.x) / cap).astype(np.float32, "C")
        return np.sqrt(_minimize_over_rows(along_x**2, edges[1] / cap, grid.y / cap)).T

    return cap * (compute_distance_to(solid) - compute_distance_to(~solid))


def _compute_row_distances(edges: np.ndarray, cells: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return (row, x): the distance from each x to the nearest of the `cells` in each row."""
    indices = np.searchsorted(edges, x) - 1
    left = np.maximum.accumulate(np.where(cells, edges[1:, None], -np.inf))[indices]
    right = np.minimum.accumulate(np.where(cells, edges[:-1, None], np.inf)[::-1])[::-1][indices]
    return np.minimum(x[:, None] - left, right - x[:, None]).clip(0).T


@kernel
def _minimize_over_rows(x_squares: np.ndarray, edges: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return (y, x): the minimum squared distance, up to 1, from each row's squared distances."""
    minima = np.ones((len(y), x_squares.shape[1]), np.float32)
    for j in range(len(y)):
        for row in range(len(x_squares)):
            y_square = np.float32(max(edges[row] - y[j], y[j] - edges[row + 1], 0.0) ** 2)
            for i in range(x_squares.shape[1] if y_square < 1 else 0):
                square = y_square + x_squares[row, i]
                minima[j, i] = square if square < minima[j, i] else minima[j, i]
    return minima
