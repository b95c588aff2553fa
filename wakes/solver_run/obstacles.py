"""A case's bodies as a swimmer's obstacles: a signed distance field that moves with them."""

import math
from collections.abc import Callable

import numpy as np
import shapely

from solver.bodies import Body
from solver.case import Case
from wakes.fields import ScalarSplines
from wakes.flow import CLEARANCE_CAP
from wakes.readers.arrays import fit_distance_field
from wakes.sampler import sample_derivatives
from wakes.splines import Grid, fit_scalar_field, fit_steady_scalar

MAX_FRAME_NODES, MAX_TOTAL_NODES = 4e6, 2.5e7
MAX_BODY_NODES, MAX_MOVING_BODY_NODES = 128, 48  # across the smallest body
# Nodes that a wall may move between frames. A thin part must not vanish in the interpolation.
MAX_DISPLACEMENT, MAX_THIN_DISPLACEMENT = 3.0, 1.5
MIN_FRAMES_PER_CYCLE = 24


def fit_static_obstacles(case: Case, poses: np.ndarray) -> ScalarSplines:
    """Return the signed distance to the bodies in `poses`, shape (bodies, 3).

    The distance is capped at `CLEARANCE_CAP` times the size of the largest body.
    """
    cap = CLEARANCE_CAP * case.size
    polygons = list(map(Body.get_polygon, case.bodies, poses, strict=True))
    grid = _build_grid(shapely.total_bounds(polygons), cap, _get_min_spacing(case, MAX_BODY_NODES))
    return fit_distance_field(grid, _compute_signed_distance(polygons, grid, cap), cap)


def fit_moving_obstacles(
    case: Case, get_poses: Callable[[np.ndarray], np.ndarray], duration: float, is_periodic: bool
) -> ScalarSplines:
    """Like `fit_static_obstacles`, for 0 ≤ t ≤ `duration`.

    `get_poses(t)` has shape (bodies, 3, len(t)). Each body's distance is computed once at rest,
    and interpolated in the body frame for every pose.
    """
    cap, spacing = CLEARANCE_CAP * case.size, _get_min_spacing(case, MAX_MOVING_BODY_NODES)
    interval_count = math.ceil(2 * MIN_FRAMES_PER_CYCLE * duration / case.min_time_scale)
    sampled_poses = get_poses(np.linspace(0, duration, interval_count + 1))
    z = np.hstack(
        [
            body.transform_points(body.hull_points, poses)
            for body, poses in zip(case.bodies, sampled_poses, strict=True)
        ]
    )
    bounds = np.array([z.real.min(), z.imag.min(), z.real.max(), z.imag.max()])
    max_travel = abs(np.diff(z, axis=0)).max() * interval_count  # at the top speed throughout

    def count_frames(spacing: float) -> int:
        has_thin_part = any(
            _pad_thin_parts(body.polygon, spacing) is not body.polygon for body in case.bodies
        )
        max_displacement = MAX_THIN_DISPLACEMENT if has_thin_part else MAX_DISPLACEMENT
        count_for_cycles = MIN_FRAMES_PER_CYCLE * duration / case.min_period
        return math.ceil(max(max_travel / spacing / max_displacement, count_for_cycles, 3))

    def count_nodes(spacing: float) -> int:
        return math.prod(map(len, _build_grid(bounds, cap, spacing))) * count_frames(spacing)

    while count_nodes(spacing) > MAX_TOTAL_NODES:
        spacing *= 1.1
    grid, frame_count = _build_grid(bounds, cap, spacing), count_frames(spacing)
    frame_poses = get_poses(np.linspace(0, duration, frame_count + 1))
    fixed_polygons = [body.polygon for body in case.bodies if not body.moves]
    fixed_distance = _compute_signed_distance(fixed_polygons, grid, cap)
    rest_fields = {}
    for index, body in enumerate(case.bodies):
        if body.moves:
            body_grid = _build_grid(np.array(body.polygon.bounds), cap, grid.x[1] - grid.x[0])
            body_distance = _compute_signed_distance([body.polygon], body_grid, cap)
            rest_fields[index] = fit_steady_scalar([body_grid], [body_distance])

    def compute_frame(_: int, frame: int) -> np.ndarray:
        distance = fixed_distance.copy()
        for index, field in rest_fields.items():
            pose = frame_poses[index, :, frame]
            _merge_body_distance(distance, grid, case.bodies[index], pose, field, cap)
        return distance

    timing = frame_count + (not is_periodic), duration / frame_count, is_periodic
    return fit_scalar_field([grid], compute_frame, *timing)


def _get_min_spacing(case: Case, max_body_nodes: int) -> float:
    return max(1 / case.cells_per_unit, min(body.size for body in case.bodies) / max_body_nodes)


def _build_grid(bounds: np.ndarray, cap: float, min_spacing: float) -> Grid:
    left, bottom, right, top = bounds + np.array([-1, -1, 1, 1]) * 1.5 * cap
    spacing = max(min_spacing, math.sqrt((right - left) * (top - bottom) / MAX_FRAME_NODES))
    return Grid(
        np.arange(left, right + spacing, spacing), np.arange(bottom, top + spacing, spacing)
    )


def _select_window(grid: Grid, bounds: tuple[float, ...], margin: float) -> tuple[slice, slice]:
    left, bottom, right, top = bounds
    return (
        slice(*np.searchsorted(grid.x, [left - margin, right + margin])),
        slice(*np.searchsorted(grid.y, [bottom - margin, top + margin])),
    )


def _compute_signed_distance(polygons: list[shapely.Polygon], grid: Grid, cap: float) -> np.ndarray:
    distance = np.full((len(grid.x), len(grid.y)), cap)
    for polygon in polygons:
        padded = _pad_thin_parts(polygon, grid.x[1] - grid.x[0])
        i, j = _select_window(grid, padded.bounds, cap)
        x, y = np.meshgrid(grid.x[i], grid.y[j], indexing="ij")
        unsigned = shapely.distance(padded.boundary, shapely.points(x, y))
        signed = np.where(shapely.contains_xy(padded, x, y), -unsigned, unsigned)
        distance[i, j] = np.minimum(distance[i, j], signed)
    return distance


def _merge_body_distance(
    distance: np.ndarray,
    grid: Grid,
    body: Body,
    pose: np.ndarray,
    rest_field: ScalarSplines,
    cap: float,
) -> None:
    """Lower `distance` in place to the distance from `body` in `pose`, where that is smaller."""
    i, j = _select_window(grid, body.get_bounds(pose), 1.2 * cap)
    z = grid.x[i, None] + 1j * grid.y[j] - complex(*pose[:2])
    z = (z * np.exp(-1j * pose[2]) + complex(*body.pivot_point)).ravel()
    values = np.empty((1, len(z)))
    sample_derivatives(rest_field, np.array([z.real, z.imag, 0 * z.real]), 0, 0, 0, values)
    distance[i, j] = np.minimum(distance[i, j], values.reshape(distance[i, j].shape))


def _pad_thin_parts(polygon: shapely.Polygon, spacing: float) -> shapely.Geometry:
    """Thicken the parts that could lie between nodes, where a swimmer would pass through."""
    thick = polygon.buffer(-spacing).buffer(1.25 * spacing, join_style="mitre")
    thin = polygon.difference(thick)
    return polygon if thin.is_empty else polygon.union(thin.buffer(spacing))
