"""Time steps that are too short for a reachable set to cross a thin obstacle.

A set is clipped to the free space only at the end of each step, so a step that moves it further
than an obstacle's thickness would put part of it on the other side.
"""

import math

import numpy as np
import shapely
from shapely import Geometry

from optimal_control.obstacles import (
    get_obstacle_cell_size,
    get_swept_obstacles,
    subtract_moving_obstacles,
)
from optimal_control.problem import Problem
from optimal_control.reachability.currents import sample_currents

# Of a wall's thickness, per step. The rest covers the change of the current during the step.
MAX_TRAVEL_FRACTION = 0.7
# In obstacle cells. The thickness tends to 0 at a sharp tip, where a crossing gains nothing.
MIN_THICKNESS = 0.25
MOVING_SAMPLE_COUNT = 16  # times at which the thickness of moving obstacles is measured


class ThinWalls:
    """The chords that cross an obstacle from one point of `free_space` to another."""

    def __init__(self, problem: Problem, free_space: Geometry) -> None:
        self.problem, self.free_space = problem, free_space
        self.is_convex = free_space.area >= (1 - 1e-12) * free_space.convex_hull.area
        self.max_thickness, self.moving_thickness = 0.0, math.inf
        self.chords = np.empty((2, 0), complex)

    def limit_step(self, points: Geometry, t: float, dt: float) -> float:
        """Return the longest step <= `dt` in which `points` cannot cross a wall at time `t`."""
        flow, limits = self.problem.flow, self.problem.limits
        if (self.is_convex and not flow.obstacles_move) or points.is_empty:
            return dt
        vertices = shapely.get_coordinates(points).view(complex)
        travel = dt * self._get_ground_speeds(vertices, t).max() / MAX_TRAVEL_FRACTION
        cell_size = get_obstacle_cell_size(flow)
        if travel > self.max_thickness:
            self.max_thickness = 2 * travel  # so that few later steps need a new search
            self.chords = find_wall_chords(self.free_space, self.max_thickness, cell_size)
            if flow.obstacles_move:
                self.moving_thickness = self._measure_moving_thickness(cell_size)
        if travel > self.moving_thickness and get_swept_obstacles(flow, limits).dwithin(
            points, travel
        ):
            dt *= self.moving_thickness / travel
        chords = self.chords[:, abs(self.chords[1] - self.chords[0]) < travel]
        if not chords.size:
            return dt

        # A crossing adds nothing where the set already covers both sides.
        shapely.prepare(points)
        chords = chords[:, ~shapely.intersects_xy(points, chords.real, chords.imag).all(axis=0)]
        midpoints = chords.mean(axis=0)
        is_near = shapely.dwithin(
            points, shapely.points(midpoints.real, midpoints.imag), 2 * travel
        )
        chords = chords[:, is_near]
        thickness = np.maximum(abs(chords[1] - chords[0]), MIN_THICKNESS * cell_size)
        steps = MAX_TRAVEL_FRACTION * thickness / self._get_ground_speeds(chords, t).max(axis=0)
        return float(steps.min(initial=dt))

    def _measure_moving_thickness(self, cell_size: float) -> float:
        """Return the lower quartile of the chords through moving obstacles, which ignores tips."""
        flow, lengths = self.problem.flow, []
        for t in np.linspace(0, flow.period or flow.end, MOVING_SAMPLE_COUNT):
            free_space = subtract_moving_obstacles(flow, self.problem.limits, self.free_space, t)
            chords = find_wall_chords(free_space, self.max_thickness, cell_size)
            midpoints = chords.mean(axis=0)
            is_moving = shapely.contains_xy(self.free_space, midpoints.real, midpoints.imag)
            lengths.extend(abs(chords[1] - chords[0])[is_moving])
        return (
            max(float(np.quantile(lengths, 0.25)), MIN_THICKNESS * cell_size)
            if lengths
            else math.inf
        )

    def _get_ground_speeds(self, positions: np.ndarray, t: float) -> np.ndarray:
        """Return the maximum ground speed at each position, in projected coordinates."""
        currents = sample_currents(self.problem, positions, np.array(t))
        return (self.problem.speed + abs(currents)) * self.problem.max_scale_factor


def find_wall_chords(free_space: Geometry, max_length: float, cell_size: float) -> np.ndarray:
    """Return the end points, of shape (2, n), of chords through obstacles up to `max_length`.

    Each chord is a ray along the normal of an edge of `free_space`, up to the first edge that it
    meets. Both ends are moved slightly into the free space.
    """
    boundary = shapely.orient_polygons(free_space).segmentize(max(cell_size, max_length / 4))
    rings = shapely.get_rings(shapely.get_parts(boundary))
    vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
    vertices = vertices.view(complex)[:, 0]
    is_edge = (np.diff(ring_indices) == 0) & (np.diff(vertices) != 0)
    starts, edges = vertices[:-1][is_edge], np.diff(vertices)[is_edge]
    origins, normals = starts + edges / 2, -1j * edges / abs(edges)

    tree = shapely.STRtree(_make_segments(starts, edges))
    rays, hits = tree.query(_make_segments(origins, max_length * normals), "intersects")
    # A ray leaves the obstacle through an edge that faces away from it, which excludes its own.
    is_exit = (normals[hits] / normals[rays]).real < -1e-9
    rays, hits = rays[is_exit], hits[is_exit]
    distances = ((starts[hits] - origins[rays]) / normals[hits]).real
    lengths = np.full(len(origins), np.inf)
    np.minimum.at(lengths, rays, distances / (normals[rays] / normals[hits]).real)

    rays, offset = np.flatnonzero(np.isfinite(lengths)), cell_size / 100
    return origins[rays] + normals[rays] * [np.full(len(rays), -offset), lengths[rays] + offset]


def _make_segments(starts: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    ends = np.column_stack([starts, starts + vectors])
    return shapely.linestrings(ends.real, ends.imag)
