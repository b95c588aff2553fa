"""A flow's obstacles as polygons. They are inner approximations, so lower bounds stay valid."""

import functools
import math

import contourpy
import numpy as np
import shapely
from shapely import Geometry

from navigation.trajectory import subdivide_intervals
from wakes.flow import Flow
from wakes.projection import Limits
from wakes.splines import get_layer_grid
from wakes.transforms.swept_obstacles import intersect_moving_obstacles, sweep_moving_obstacles

# The obstacle grid is refined twofold for contouring, unless it would then exceed this size.
MAX_CONTOUR_POINTS = 1_000_000


def get_obstacle_cell_size(flow: Flow) -> float:
    """Return the finest spacing of the grids that store the obstacles."""
    layers = flow.obstacles.layers
    return 1 / float(max(layers["per_dx"].max(), layers["per_dy"].max()))


@functools.lru_cache(maxsize=4)
def get_permanent_obstacles(flow: Flow, limits: Limits) -> Geometry:
    """Return the points within `limits` that are solid at all times."""
    return _contour_obstacles(intersect_moving_obstacles(flow), limits, 0.0)


def get_swept_obstacles(flow: Flow, limits: Limits) -> Geometry:
    """Return the points within `limits` that are solid at any time."""
    return get_permanent_obstacles(sweep_moving_obstacles(flow), limits)


def subtract_moving_obstacles(flow: Flow, limits: Limits, points: Geometry, t: float) -> Geometry:
    """Return `points` without those that a moving obstacle covers at the flow's time `t`."""
    if not flow.obstacles_move:
        return points
    if not (swept := get_swept_obstacles(flow, limits)).intersects(points):
        return points
    (left, bottom), (right, top) = np.reshape(swept.bounds, (2, 2))
    t = min(max(t, 0), flow.end)
    return points.difference(_contour_obstacles(flow, (left, right, bottom, top), t))


@functools.lru_cache(maxsize=4)
def get_free_space_components(flow: Flow, limits: Limits) -> np.ndarray:
    """Return the connected components of the free space within `limits`, as prepared polygons."""
    left, right, bottom, top = limits
    region = shapely.box(left, bottom, right, top)
    components = shapely.get_parts(region.difference(get_permanent_obstacles(flow, limits)))
    shapely.prepare(components)
    return components


def get_free_space_at(flow: Flow, limits: Limits, z: complex) -> Geometry:
    """Return the component of the free space that contains `z`, or is nearest to it."""
    components = get_free_space_components(flow, limits)
    return components[shapely.distance(components, shapely.Point(z.real, z.imag)).argmin()]


def _contour_obstacles(flow: Flow, limits: Limits, t: float) -> Geometry:
    """Return the obstacles at time `t`, by contouring their signed distance."""
    if not len(flow.obstacles.layers):
        return shapely.Polygon()
    cell_size = get_obstacle_cell_size(flow)
    grids = [get_layer_grid(flow.obstacles, n) for n in range(len(flow.obstacles.layers))]
    x = _merge_layer_nodes([grid.x for grid in grids], *limits[:2])
    y = _merge_layer_nodes([grid.y for grid in grids], *limits[2:])
    if 4 * len(x) * len(y) < MAX_CONTOUR_POINTS and not flow.obstacles_move:
        x, y = subdivide_intervals(x, 2), subdivide_intervals(y, 2)
    depths = -flow.clearance(x, y[:, None], t)
    contours = contourpy.contour_generator(x, y, depths)
    # The contour lies inside the obstacles, so that simplifying it removes no free space.
    inset = cell_size / 8
    polygons = [
        shapely.Polygon(points[: offsets[1]], np.split(points, offsets[1:-1])[1:])
        for points, offsets in zip(*contours.filled(inset, math.inf), strict=True)
    ]
    obstacles = shapely.MultiPolygon(polygons).simplify(cell_size / 20).buffer(0)
    if len(bridges := _make_diagonal_bridges(flow, x, y, t, depths > inset)):
        obstacles = obstacles.union(shapely.union_all(bridges))
    shapely.prepare(obstacles)
    return obstacles


def _make_diagonal_bridges(
    flow: Flow, x: np.ndarray, y: np.ndarray, t: float, is_solid: np.ndarray
) -> np.ndarray:
    """Return polygons that join solid nodes across a cell's diagonal, where that is solid too.

    A contour decides such a saddle from the cell's corners alone, and can open a diagonal wall.
    """
    lower_left, lower_right = is_solid[:-1, :-1], is_solid[:-1, 1:]
    is_saddle = (lower_left == is_solid[1:, 1:]) & (lower_right == is_solid[1:, :-1])
    rows, columns = np.nonzero(is_saddle & (lower_left != lower_right))
    is_rising = lower_left[rows, columns]
    ends_x, ends_y = x[[columns + ~is_rising, columns + is_rising]], y[[rows, rows + 1]]
    samples_x, samples_y = (np.linspace(start, end, 9) for start, end in (ends_x, ends_y))
    depths = -flow.clearance(samples_x, samples_y, t).max(axis=0)
    diagonals = shapely.linestrings(ends_x.T, ends_y.T)[depths > 0]
    return shapely.buffer(diagonals, depths[depths > 0] / 2, cap_style="flat")


def _merge_layer_nodes(layers: list[np.ndarray], low: float, high: float) -> np.ndarray:
    """Return nodes from `low` to `high` on one axis, from the finest layer at each position."""
    nodes = np.empty(0)
    for finer in layers:
        nodes = np.sort(np.append(nodes[(nodes < finer[0]) | (nodes > finer[-1])], finer))
    return np.concatenate([[low], nodes[(low < nodes) & (nodes < high)], [high]])
