"""Earliest-arrival search on a graph of the free space, for channels narrower than a beam's step.

The nodes are the cells of a quadtree that is refined toward obstacles, so a channel that the
obstacle grid resolves holds a chain of them. An edge is a straight line over the ground. The search
ignores the turn limit and any extra states; collocation imposes them on its result.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.integrator import find_collision_free_fraction
from navigation.trajectory import Trajectory
from optimal_control.obstacles import get_obstacle_cell_size
from optimal_control.problem import Problem
from optimal_control.scales import estimate_variation_time, get_problem_scales
from optimal_control.search.path_timing import (
    can_hold_position,
    compute_edge_time,
    convert_to_route,
)
from solver.common.jit import kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField, sample_clearance
from wakes.statistics import compute_flow_statistics
from wakes.transforms.swept_obstacles import intersect_moving_obstacles

NEIGHBOUR_COUNT = 36  # on a square lattice, paths are then at most 1.3 % longer than straight lines
MAX_COARSE_CELLS = 40_000  # in the quadtree's first level, which leaves most nodes for refinement
MIN_CELL_SIZE = 0.5  # in obstacle cells; any larger, and edges cut the corners of one-cell channels
MAX_NODES = 400_000  # refinement stops here, which bounds the cost at a few CPU seconds
MAX_LABELS = 500_000  # node expansions, counting revisits; it bounds the cost of waiting
# A wait lasts at least deadline / MAX_WAIT_STEPS, which limits how often one node is expanded.
MAX_WAIT_STEPS = 200


class _Graph(NamedTuple):
    """Node 0 is the start. The edges are in compressed sparse row form."""

    positions: np.ndarray  # complex
    offsets: np.ndarray
    neighbours: np.ndarray
    is_goal: np.ndarray


def search_roadmap(problem: Problem, deadline: float) -> Trajectory | None:
    """Return an approximate fastest route as a seed for collocation.

    Parameters
    ----------
    problem
        A planar problem with a target set.
    deadline
        The maximum travel time.

    Returns
    -------
    Trajectory or None
        None if the graph holds no path that arrives by `deadline`.
    """
    flow, wait_step = problem.flow, math.inf
    if not flow.steady:
        variation_time = estimate_variation_time(problem, deadline)
        time_scale = get_problem_scales(problem, deadline).time
        wait_step = max(min(variation_time, time_scale) / 4, deadline / MAX_WAIT_STEPS)
    graph = _build_graph(problem, deadline)
    nodes, times = _find_earliest_path(
        flow.field, flow.obstacles, graph, problem.speed, problem.t0, deadline, wait_step
    )
    return convert_to_route(problem, graph.positions[nodes], times) if len(nodes) > 1 else None


def _build_graph(problem: Problem, deadline: float) -> _Graph:
    """Return the symmetric nearest-neighbour graph of the free space within reach."""
    from scipy import sparse, spatial  # slow to import

    target_set, nearest_goal = problem.require_target_set(), problem.goal_position
    obstacles = intersect_moving_obstacles(problem.flow).obstacles
    goals = np.array([nearest_goal, target_set.target])
    positions = np.concatenate([goals, _sample_free_space(problem, obstacles, deadline)])
    left, right, bottom, top = problem.limits
    x, y = positions.real, positions.imag
    is_free = (left <= x) & (x <= right) & (bottom <= y) & (y <= top)
    is_free &= _sample_clearance(obstacles, positions) > 0
    positions = np.append(problem.origin, positions[is_free])

    offset = target_set.target - positions
    remaining = (offset / target_set.axis).real if target_set.axis else np.abs(offset)
    is_goal = (remaining <= target_set.radius) | (positions == nearest_goal)

    points, count = np.column_stack([positions.real, positions.imag]), len(positions)
    degree = min(NEIGHBOUR_COUNT + 1, count)  # each node is its own nearest neighbour
    columns = spatial.KDTree(points).query(points, degree)[1].ravel()
    offsets = degree * np.arange(count + 1)
    edges = sparse.csr_array((np.ones(len(columns), bool), columns, offsets), (count, count))
    edges = edges + edges.T
    return _Graph(positions, edges.indptr.astype(int), edges.indices.astype(int), is_goal)


def _sample_free_space(problem: Problem, obstacles: ScalarSplines, deadline: float) -> np.ndarray:
    """Return one point in each quadtree cell within reach. Some lie inside obstacles."""
    max_flow_speed = compute_flow_statistics(problem.flow, problem.limits).max_speed
    # The maximum comes from samples, so the factor 1.5 allows for faster flow between them.
    reach = (problem.speed + 1.5 * max_flow_speed) * deadline * problem.max_scale_factor
    centre, target_set = problem.origin, problem.require_target_set()
    if not target_set.axis:  # every route lies in an ellipse with foci at its two ends
        centre, reach = ((centre + target_set.target) / 2, (reach + target_set.radius) / 2)
    lower, upper = np.reshape(problem.limits, (2, 2)).T
    lower = np.maximum(lower, (centre.real - reach, centre.imag - reach))
    extent = np.maximum(np.minimum(upper, (centre.real + reach, centre.imag + reach)) - lower, 0)

    min_size = MIN_CELL_SIZE * get_obstacle_cell_size(problem.flow)
    step_length = problem.speed * get_problem_scales(problem, deadline).step
    size = max(min(step_length, extent.min() / 4), math.sqrt(extent.prod() / MAX_COARSE_CELLS))
    size = min_size * 2 ** math.ceil(math.log2(max(size / min_size, 1)))
    x, y = (
        low + size * (np.arange(length / size) + 0.5)
        for low, length in zip(lower, extent, strict=True)
    )
    cells, leaves = (x[:, None] + 1j * y).ravel(), []
    while True:
        distance = _sample_clearance(obstacles, cells)
        leaves.append(cells[distance >= size])
        cells = cells[np.abs(distance) < size]
        if size <= min_size or sum(map(len, leaves)) + 4 * len(cells) > MAX_NODES:
            return np.concatenate([*leaves, _maximize_clearance(obstacles, cells, size)])
        cells = (cells[:, None] + size / 4 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])).ravel()
        size /= 2


@kernel
def _sample_clearance(obstacles: ScalarSplines, positions: np.ndarray) -> np.ndarray:
    distances = np.empty(len(positions))
    for n, z in enumerate(positions):
        distances[n] = sample_clearance(obstacles, z.real, z.imag, 0.0)
    return distances


@kernel
def _maximize_clearance(obstacles: ScalarSplines, centres: np.ndarray, size: float) -> np.ndarray:
    """Return the point of maximum clearance in each cell, which is on the axis of any channel."""
    positions = centres.copy()
    for n in range(len(centres)):
        max_clearance = -math.inf
        for spacing in (size / 3, size / 9, size / 27):
            centre = positions[n]
            for index in range(9):
                z = centre + spacing * complex(index // 3 - 1, index % 3 - 1)
                distance = sample_clearance(obstacles, z.real, z.imag, 0.0)
                if distance > max_clearance:
                    max_clearance, positions[n] = distance, z
    return positions


@kernel
def _find_earliest_path(
    field: VelocityField,
    obstacles: ScalarSplines,
    graph: _Graph,
    speed: float,
    t0: float,
    deadline: float,
    wait_step: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and times of the earliest path to a goal, by Dijkstra's algorithm.

    In an unsteady flow a blocked edge may open later. So the swimmer may wait at a node for
    `wait_step`, and may revisit, after `wait_step`, a node where the flow is too fast to wait.
    """
    positions, offsets, neighbours, is_goal = graph
    arrival, parent = np.full(len(positions), math.inf), np.full(len(positions), -1)
    reopens_at, can_wait = np.zeros(len(positions)), np.full(len(positions), True)
    for node in range(len(positions) if wait_step < math.inf else 0):
        can_wait[node] = can_hold_position(field, positions[node], t0, deadline, speed)
    labels, queue = [(0, 0.0, -1)], [(0.0, 0)]  # a label is (node, time, index of its parent)
    arrival[0], last = 0.0, -1
    while queue and last < 0 and len(labels) < MAX_LABELS:
        time, node = heapq.heappop(queue)
        if time != arrival[node]:
            continue
        labels.append((node, time, parent[node]))
        z, t, may_gain_by_waiting = positions[node], t0 + time, False
        arrival[node] = math.inf
        reopens_at[node] = math.inf if can_wait[node] else time + wait_step
        if is_goal[node]:
            last = len(labels) - 1
        for other in neighbours[offsets[node] : offsets[node + 1]]:
            if reopens_at[other] > deadline or positions[other] == z:
                continue
            dt = compute_edge_time(field, z, positions[other], t, speed, wait_step / 2)
            may_gain_by_waiting |= not can_wait[other]
            if not reopens_at[other] <= time + dt < min(arrival[other], deadline):
                continue
            if find_collision_free_fraction(obstacles, z, positions[other], t, dt) < 1:
                may_gain_by_waiting |= obstacles.frames > 0
                continue
            arrival[other], parent[other] = time + dt, len(labels) - 1
            heapq.heappush(queue, (time + dt, other))
        if (
            may_gain_by_waiting
            and time + wait_step < deadline
            and can_hold_position(field, z, t, wait_step, speed)
            and sample_clearance(obstacles, z.real, z.imag, t + wait_step) > 0
        ):
            arrival[node], parent[node] = time + wait_step, len(labels) - 1
            heapq.heappush(queue, (time + wait_step, node))

    path = []
    while last >= 0:
        path.append(labels[last])
        last = labels[last][2]
    path.reverse()
    return np.array([label[0] for label in path]), np.array([label[1] for label in path])
