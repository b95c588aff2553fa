"""The value function on the roadmap: edge costs, interpolation in time, and queries.

An edge is a straight track over the ground, which the swimmer holds by steering into the current.
"""

import cmath
import math
from typing import NamedTuple, Self

import numpy as np

from navigation.swimmers.integrator import (
    compute_goal_distance,
    find_arrival_fraction,
    find_collision_free_fraction,
)
from optimal_control.maps.grid import MapGrid
from optimal_control.maps.ray_fan import KernelProblem
from optimal_control.maps.roadmap import EDGE_RADIUS, LATTICE_SPACING
from solver.common.jit import inner_kernel, kernel
from wakes.sampler import sample_clearance, velocity

# A time to go above this fraction of the grid's `max_time` means "unreachable". It is below 1 to
# allow for float32 rounding.
UNREACHABLE_FRACTION = 0.999
# A track is integrated by the midpoint rule, in segments of at most this many cells, unless that
# would exceed MAX_SEGMENT_COUNT.
MAX_SEGMENT_LENGTH, MAX_SEGMENT_COUNT = 3.5, 16
MAX_SEGMENT_STEPS = 4  # time steps; in a slower segment, one sample could miss an unsteady current
# In time steps: the first difference and the isolated second difference between slices beyond
# which a vertex's time to go is treated as discontinuous.
MAX_FIRST_DIFFERENCE, MAX_SECOND_DIFFERENCE = 0.75, 1.0
# The heading is chosen with this penalty on the time by which a track is shorter than half a step.
# Without it a swimmer could circle a vertex whose time is slightly underestimated.
SHORT_TRACK_PENALTY = 0.5


class VertexTimes(NamedTuple):
    """The times to go on a roadmap, with the vertices sorted into square bins, row by row."""

    positions: np.ndarray  # (vertices,) complex
    times: np.ndarray  # (slices, vertices); the grid's `max_time` where unreachable
    bin_offsets: np.ndarray  # bin n holds the vertices bin_offsets[n] : bin_offsets[n + 1]

    @classmethod
    def from_vertices(cls, grid: MapGrid, positions: np.ndarray, times: np.ndarray) -> Self:
        bin_size, row_count, column_count = _get_bin_layout(grid)
        z = (positions - complex(grid.x, grid.y)) / bin_size
        bins = (z.imag.astype(int) * column_count + z.real.astype(int)).clip(
            0, row_count * column_count - 1
        )
        order = np.argsort(bins, kind="stable")
        offsets = np.searchsorted(bins[order], np.arange(row_count * column_count + 1))
        return cls(positions[order], np.ascontiguousarray(times[:, order], np.float32), offsets)


@kernel
def _get_bin_layout(grid: MapGrid) -> tuple[float, int, int]:
    """Return the bin size, which is the maximum edge length, and the row and column counts."""
    cells = EDGE_RADIUS * LATTICE_SPACING
    return (
        cells * grid.cell_size,
        int(grid.row_count / cells) + 2,
        int(grid.column_count / cells) + 2,
    )


@inner_kernel
def compute_ground_speed(current: complex, direction: complex, speed: float) -> float:
    """Return the speed along the unit vector `direction`; at most 0 if the track cannot be held."""
    components = current * direction.conjugate()  # along and across the track
    along_squared = speed**2 - components.imag**2
    return components.real + math.sqrt(along_squared) if along_squared > 0 else 0.0


@inner_kernel
def interpolate_time(grid: MapGrid, times: np.ndarray, vertex: int, t: float) -> float:
    """Return the time to go from a vertex at the time `t`.

    Dijkstra's algorithm would exploit an underestimate at every edge. The linear interpolant is
    therefore raised to a parabola where `times` (slices, vertices) is concave, and toward the slow
    side of a discontinuity.
    """
    if grid.is_periodic and grid.slice_count == 1:
        return times[0, vertex]
    j = math.floor(t / grid.time_step + 1e-9)
    s, a, b, c, d = t / grid.time_step - j, 0.0, 0.0, 0.0, 0.0
    j = j % grid.slice_count if grid.is_periodic else max(j, 0)
    for _ in range(4):
        a, b, c, d = b, c, d, times[j, vertex] if j < grid.slice_count else grid.max_time
        j = 0 if grid.is_periodic and j + 1 == grid.slice_count else j + 1
    # A large second difference may be a discontinuity, so it is limited by the next one.
    concavity = min(
        max(2 * b - a - c, 0.0),
        2 * max(2 * c - b - d, 0.0) + MAX_SECOND_DIFFERENCE * grid.time_step,
    )
    jump = max(abs(b - a) - MAX_FIRST_DIFFERENCE * grid.time_step, 0.0)
    return a + s * (b - a) + s * (1 - s) * (concavity / 2 + jump)


@kernel
def compute_time_via_vertex(
    problem: KernelProblem,
    grid: MapGrid,
    times: np.ndarray,
    vertex: int,
    start: complex,
    end: complex,
    t: float,
    clearance: float,
) -> tuple[float, float]:
    """Return the time to go by a straight track to the vertex at `end`, and the track's duration.

    Both are inf if the current makes the track infeasible. `clearance`, at `start`, limits the
    segment length, since the current may vary over that distance. Fixed obstacles are not checked.
    """
    fraction = find_arrival_fraction(problem.goal, problem.target, start, end)
    arrives = (
        fraction <= 1
        or compute_goal_distance(problem.goal, problem.target, end) <= problem.goal.radius
    )
    track = (end - start) * min(fraction, 1.0)
    length, duration = math.sqrt(track.real**2 + track.imag**2), 0.0
    max_length = max(
        min(MAX_SEGMENT_LENGTH * grid.cell_size, 2 * clearance), length / MAX_SEGMENT_COUNT
    )
    count, segment_time = math.ceil(length / max_length) if length else 0, 0.0
    for n in range(count):
        z = start + (n + 0.5) / count * track
        # The time at the midpoint is estimated from the previous segment, or by iteration.
        for _ in range(2 if n == 0 and grid.slice_count > 1 else 1):
            u, v = velocity(problem.field, z.real, z.imag, t + duration + segment_time / 2)
            ground_speed = compute_ground_speed(complex(u, v), track * (1 / length), problem.speed)
            if ground_speed <= 0:
                return math.inf, math.inf
            segment_time = length / (count * ground_speed * problem.field.scale(z.imag))
        if grid.slice_count > 1 and segment_time > MAX_SEGMENT_STEPS * grid.time_step:
            return math.inf, math.inf
        duration += segment_time
    if (
        problem.obstacles.frames
        and find_collision_free_fraction(problem.obstacles, start, start + track, t, duration) < 1
    ):
        return math.inf, math.inf
    time_to_go = 0.0 if arrives else interpolate_time(grid, times, vertex, t + duration)
    return duration + time_to_go, duration


@kernel
def query_roadmap(
    problem: KernelProblem, grid: MapGrid, vertex_times: VertexTimes, z: complex, t: float
) -> tuple[float, float, bool]:
    """Return the time to go and the heading via the best visible vertex, or inf and NaN.

    The third value is whether the roadmap covers `z`.
    """
    positions, times, bin_offsets = vertex_times
    radius, row_count, column_count = _get_bin_layout(grid)
    column, row = math.floor((z.real - grid.x) / radius), math.floor((z.imag - grid.y) / radius)
    if not (0 <= row < row_count and 0 <= column < column_count):
        return math.inf, math.nan, False
    clearance = (
        sample_clearance(problem.obstacles, z.real, z.imag, t)
        if len(problem.obstacles.layers)
        else math.inf
    )
    u, v = velocity(problem.field, z.real, z.imag, t)
    current = complex(u, v)
    min_time, min_cost, direction, nearby_count = math.inf, math.inf, 0j, 0
    for bin_row in range(max(row - 1, 0), min(row + 2, row_count)):
        first = bin_offsets[bin_row * column_count + max(column - 1, 0)]
        last = bin_offsets[bin_row * column_count + min(column + 2, column_count)]
        for vertex in range(first, last):
            track = positions[vertex] - z
            length = math.sqrt(track.real**2 + track.imag**2)
            if not 0 < length < radius:
                continue
            nearby_count += length < radius / 2
            if grid.slice_count == 1 and times[0, vertex] >= min_cost:
                continue
            time, duration = compute_time_via_vertex(
                problem, grid, times, vertex, z, z + track, t, clearance
            )
            cost = time + SHORT_TRACK_PENALTY * max(min(grid.time_step / 2, time) - duration, 0.0)
            if time >= min_time and cost >= min_cost:
                continue
            if (
                length > 0.7 * clearance
                and find_collision_free_fraction(problem.obstacles, z, z + track, t, duration) < 1
            ):
                continue
            min_time = min(min_time, time)
            if cost < min_cost:
                min_cost, direction = cost, track * (1 / length)
    is_covered = nearby_count > 2  # the target's vertex alone is no coverage
    if min_time >= UNREACHABLE_FRACTION * grid.max_time:
        return math.inf, math.nan, is_covered
    cross_current = (current * direction.conjugate()).imag / problem.speed
    return min_time, cmath.phase(direction) - math.asin(min(max(cross_current, -1), 1)), is_covered
