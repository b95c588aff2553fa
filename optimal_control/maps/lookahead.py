"""Hybrid A* with the map as its heuristic, for headings that the actual swimmer can follow.

A map assumes instantaneous turns and continuous control. This search simulates the swimmer's
dynamics, with its turn limit and time step, among the obstacles without their margin.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from navigation.swimmers.dynamics import CompiledDynamics
from navigation.swimmers.integrator import (
    ARRIVED,
    RUNNING,
    allocate_workspace,
    compute_goal_distance,
    integrate_interval,
)
from optimal_control.maps.query import MapSolution, query_point
from optimal_control.maps.ray_fan import RAY_COUNT, KernelProblem, allocate_fan, compute_clearance
from optimal_control.maps.roadmap_values import query_roadmap
from solver.common.jit import kernel
from wakes.sampler import derivative, sample_clearance, velocity

HEURISTIC_WEIGHT = 1.5  # above 1, so that the map's heading is followed while it is feasible
# No search is needed where the swimmer has clearance for REACTION_STEPS time steps followed by a
# turn through REACTION_ANGLE radians.
REACTION_STEPS, REACTION_ANGLE = 3, 3.0
# In motion primitives, for a node inside the safety distance. It does not accumulate along a path,
# so it causes a local detour without delaying the search in front of a narrow channel.
SAFETY_PENALTY = 4.0
MAX_DEFLECTION = 0.5  # radians, at an obstacle: one time step then restores the safety distance
CLEARANCE_REWARD = 2.0  # above 1, so that a search for survival turns away from obstacles early


class SearchSettings(NamedTuple):
    """The swimmer that follows the map, and the resolution of its search."""

    problem: KernelProblem  # with the obstacles and the region that end an episode
    dynamics: CompiledDynamics
    control: np.ndarray  # (controls,) of which the turn rate is overwritten
    turn_index: int  # of the turn rate in `control`
    turn_limit: float  # inf if the swimmer's action is its heading
    time_step: float  # of the task
    time_limit: float
    end_time: float  # of the flow
    primitive_steps: int  # the time steps in a motion primitive, which commands one heading
    heading_offsets: np.ndarray  # of the primitives: from θ, or the map's heading if no turn limit
    bin_size: float  # states in one bin of position, heading and time are duplicates
    heading_bin_count: int
    safety_distance: float  # from obstacles; a node inside it is penalised
    min_progress: float  # the decrease in the time to go after which the search may stop


class SearchPath(NamedTuple):
    """The result of a search, with one row for each time step."""

    poses: np.ndarray  # (steps, 4): x, y, θ and t at the start of the step
    headings: np.ndarray  # (steps,) commanded
    clearances: np.ndarray  # (steps,) at the end of the step


@kernel
def needs_lookahead(settings: SearchSettings, solution: MapSolution, z: complex, t: float) -> bool:
    """Return whether a boundary, or a target that needs a turn, is within the reaction distance."""
    problem = settings.problem
    distance = min(compute_clearance(problem, z, t), compute_clearance(solution.problem, z, t))
    if settings.turn_limit < math.inf and not problem.goal.axis:
        distance = min(distance, compute_goal_distance(problem.goal, problem.target, z))
    u, v = velocity(problem.field, z.real, z.imag, t)
    max_speed = problem.field.scale(z.imag) * (problem.speed + math.sqrt(u**2 + v**2))
    return distance < max_speed * (
        REACTION_STEPS * settings.time_step + REACTION_ANGLE / settings.turn_limit
    )


@kernel
def search_path(
    settings: SearchSettings,
    solution: MapSolution,
    start: np.ndarray,
    t0: float,
    max_expansions: int,
    to_target: bool,
) -> tuple[SearchPath, bool]:
    """Return a path from the state `start`, and whether the search reached its goal.

    With `to_target` the goal is the target set, or a state that has made `min_progress` and needs
    no lookahead. Otherwise it is to survive until the time limit. A failed search returns its
    longest path.
    """
    grid, offsets = solution.grid, settings.heading_offsets
    duration = settings.primitive_steps * settings.time_step
    horizon = min(settings.time_limit, settings.end_time - t0)
    fan, scores, workspace = (
        allocate_fan(),
        np.empty((3, RAY_COUNT)),
        allocate_workspace(len(start)),
    )
    # A node is simulated only when it is popped, so most siblings cost nothing.
    states, parents, depths = np.empty((max_expansions + 1, len(start))), [-1], [0]
    commands = [0.0]
    states[0], times_to_go, bins = start, [math.inf], [_get_bin(settings, start, 0)]
    # Items are (priority, parent, commanded heading, whether that is the map's heading).
    heap, closed = [(0.0, 0, 0.0, True)][:0], {bins[0]}
    # Map queries by position and time bin, shared by states that differ only in θ. The first entry
    # only gives Numba the type.
    query_cache = {(0, 0, -1): (0j, 0.0, 0.0)}
    node, last_node, reached_goal = 0, 0, False
    path = _allocate_path(settings.primitive_steps)

    while not reached_goal and len(parents) <= max_expansions:
        # Evaluate the heuristic at the new node, if there is one, and push its successors.
        if node >= 0:
            z, t = complex(states[node, 0], states[node, 1]), t0 + duration * depths[node]
            clearance = compute_clearance(solution.problem, z, t)
            column, row, _, time_bin = bins[node]
            cached_z, time, heading = query_cache.get(
                (column, row, time_bin), (z + math.inf, 0.0, 0.0)
            )
            if not (
                abs(z - cached_z) < clearance
                and time > grid.time_step
                and settings.heading_bin_count > 1
            ):
                time = math.inf
                if clearance <= 0:  # the roadmap is visible from inside the margin
                    time, heading, _ = query_roadmap(
                        settings.problem, grid, solution.vertex_times, z, t
                    )
                if time == math.inf:
                    time, heading = query_point(solution, z, t, fan, scores)
                query_cache[column, row, time_bin] = z, time, heading
            if time == math.inf:  # the edge of the reachable set is blurred, so keep searching
                time = times_to_go[max(parents[node], 0)] + 2 * duration
            times_to_go[node] = time
            if to_target and time < times_to_go[0] - settings.min_progress:
                reached_goal = not needs_lookahead(settings, solution, z, t)
            if reached_goal or time == math.inf:
                last_node = node
                break
            if to_target:
                previous = states[max(parents[node], 0)]
                midpoint = (z + complex(previous[0], previous[1])) / 2
                clearance = min(
                    clearance, compute_clearance(solution.problem, midpoint, t - duration / 2)
                )
                intrusion = min(max(1 - clearance / settings.safety_distance, 0.0), 1.0)
                priority = t - t0 + HEURISTIC_WEIGHT * time + SAFETY_PENALTY * duration * intrusion
            else:
                priority = t0 - t - CLEARANCE_REWARD * clearance / settings.problem.speed
            heading = _deflect_from_obstacle(
                solution.problem, z, t, heading, settings.safety_distance
            )
            base_heading = heading if settings.turn_limit == math.inf else states[node, 2]
            heapq.heappush(heap, (priority, node, heading, True))
            for offset in offsets:
                deviation = abs(_wrap_angle(base_heading + offset - heading)) / math.pi
                penalty = duration * (0.25 + 0.5 * deviation)
                heapq.heappush(heap, (priority + penalty, node, base_heading + offset, False))
        if not heap:
            break

        # Simulate the best successor. It becomes a node unless it fails or is a duplicate.
        _, parent, command, is_greedy = heapq.heappop(heap)
        index, depth, node = len(parents), depths[parent] + 1, -1
        state, elapsed = states[index], duration * depth
        state[:] = states[parent]
        outcome = _simulate_primitive(
            settings, state, t0 + elapsed - duration, command, workspace, path
        )
        time_bin = int(elapsed / max(grid.time_step, duration)) * (grid.slice_count > 1)
        key = _get_bin(settings, state, time_bin if to_target else depth)
        is_duplicate = key in closed and not (is_greedy and key == bins[parent])
        if outcome == ARRIVED or (outcome == RUNNING and not is_duplicate):
            closed.add(key)
            parents.append(parent)
            depths.append(depth)
            commands.append(command)
            times_to_go.append(math.inf)
            bins.append(key)
            reached_goal = outcome == ARRIVED or (elapsed >= horizon and not to_target)
            last_node = index if reached_goal or depth > depths[last_node] else last_node
            node = index if elapsed < horizon else -1

    # Walk back from the last node, and simulate each primitive again to record its time steps.
    steps = settings.primitive_steps
    path = _allocate_path(depths[last_node] * steps)
    while last_node > 0:
        parent = parents[last_node]
        row = depths[parent] * steps
        segment = SearchPath(path.poses[row:], path.headings[row:], path.clearances[row:])
        t = t0 + duration * depths[parent]
        _simulate_primitive(
            settings, states[parent].copy(), t, commands[last_node], workspace, segment
        )
        last_node = parent
    return path, reached_goal


@kernel
def _deflect_from_obstacle(
    problem: KernelProblem, z: complex, t: float, heading: float, distance: float
) -> float:
    """Return `heading`, turned away from an obstacle that is closer than `distance`."""
    intrusion = min(1 - sample_clearance(problem.obstacles, z.real, z.imag, t) / distance, 1.0)
    if intrusion <= 0 or not len(problem.obstacles.layers):
        return heading
    x = derivative(problem.obstacles, z.real, z.imag, t, 1, 0, 0)[0]
    y = derivative(problem.obstacles, z.real, z.imag, t, 0, 1, 0)[0]
    gain = MAX_DEFLECTION * intrusion
    return math.atan2(math.sin(heading) + gain * y, math.cos(heading) + gain * x)


@kernel
def _allocate_path(step_count: int) -> SearchPath:
    return SearchPath(np.empty((step_count, 4)), np.empty(step_count), np.empty(step_count))


@kernel
def _simulate_primitive(
    settings: SearchSettings,
    state: np.ndarray,
    t: float,
    heading: float,
    workspace: np.ndarray,
    path: SearchPath,
) -> int:
    """Advance `state` toward `heading`, record it in `path`, and return the outcome."""
    field, obstacles, goal, target, _ = settings.problem
    control, dt, outcome = settings.control, settings.time_step, RUNNING
    for step in range(settings.primitive_steps):
        path.poses[step, :3], path.poses[step, 3] = state[:3], t + step * dt
        if outcome == RUNNING:
            if settings.turn_limit == math.inf:
                state[2] = heading
            turn_rate = _wrap_angle(heading - state[2]) / dt
            control[settings.turn_index] = min(
                max(turn_rate, -settings.turn_limit), settings.turn_limit
            )
            outcome, _ = integrate_interval(
                field,
                obstacles,
                settings.dynamics,
                goal,
                target,
                state,
                control,
                t + step * dt,
                dt,
                workspace,
            )
        path.headings[step] = heading
        z = complex(state[0], state[1])
        path.clearances[step] = compute_clearance(settings.problem, z, t + (step + 1) * dt)
    return outcome


@kernel
def _get_bin(
    settings: SearchSettings, state: np.ndarray, time_bin: int
) -> tuple[int, int, int, int]:
    heading_bin = (
        round(state[2] / (2 * math.pi) * settings.heading_bin_count) % settings.heading_bin_count
    )
    size = settings.bin_size
    return math.floor(state[0] / size), math.floor(state[1] / size), heading_bin, time_bin


@kernel
def _wrap_angle(angle: float) -> float:
    return (angle + math.pi) % (2 * math.pi) - math.pi
