"""Beam search over simulated trajectories: forward dynamic programming on an adaptive grid.

At each step every trajectory branches into a few control values. Only the best branch in each cell
of the state space survives, and the cell size adapts to hold the beam near a set width.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from navigation.swimmers.dynamics import CompiledDynamics
from navigation.swimmers.integrator import (
    ARRIVED,
    RATES,
    RUNNING,
    GoalGeometry,
    allocate_workspace,
    evaluate_rates,
    evaluate_rates_in_sampled_flow,
    integrate_interval,
)
from navigation.trajectory import Trajectory
from optimal_control.problem import Problem
from optimal_control.scales import Scales
from optimal_control.simulation import find_closest_approach
from solver.common.jit import kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField

BEAM_WIDTH = 1500  # trajectories in a plan's first search; time and memory are proportional to it
HEADING_CELL_SIZE = 0.2  # radians
EXTRA_STATE_CELL_COUNT = 2  # across the beam's range of each extra state; each multiplies the cells
# Limits of the adaptive cell size in x and y, over the distance swum in one step.
MIN_CELL_SIZE, MAX_CELL_SIZE = 1 / 8, 12
MAX_HOLD_STEPS = 10  # between branchings, for a swimmer that turns slowly
LOOKAHEAD_STEPS = 3  # of extrapolation, so that a branch's extra states affect its cell


@dataclasses.dataclass
class Beam:
    """The trajectories after one step. Each array has one row for each trajectory."""

    time: float  # since the departure
    states: np.ndarray  # (trajectories, states)
    previous: Beam | None
    parents: np.ndarray  # row indices into `previous`
    controls: np.ndarray  # (trajectories, controls), constant during the step
    arrived: np.ndarray
    min_distance: np.ndarray  # from the goal, during the step
    min_distance_fraction: np.ndarray  # the fraction of the step at which it occurred
    distance_integral: np.ndarray  # of `min_distance`, over all steps

    def select_rows(self, rows: np.ndarray) -> Beam:
        """Return the beam of the trajectories with the indices `rows`."""
        arrays: dict[str, Any] = {
            name: value.take(rows, 0)
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    def trace_route(self, problem: Problem, row: int) -> Trajectory:
        """Return the whole trajectory that ends at `row`, by following its parents."""
        steps = []
        beam: Beam | None = self
        while beam:
            steps.append((beam.time, beam.states[row], beam.controls[row]))
            row, beam = beam.parents[row], beam.previous
        t, states, controls = map(np.array, zip(*reversed(steps), strict=True))
        return Trajectory.from_states(problem.dynamics, t, states, controls[1:])


# Maps the step count and the beam to a mask of the trajectories to keep, or True for all.
BeamFilter = Callable[[int, Beam], np.ndarray | bool]
BeamCost = Callable[[Beam], np.ndarray]


class _ControlSet(NamedTuple):
    """The discrete controls into which each trajectory branches."""

    controls: np.ndarray  # (branches, controls)
    hold_steps: int  # between branchings
    heading_cell_size: float


class _StateGrid(NamedTuple):
    """A grid over the state space, aligned with the problem's bearing."""

    origin: np.ndarray  # a state
    axis: complex
    inverse_cell_sizes: np.ndarray  # for each state
    sector_headings: np.ndarray  # of each cell in θ, as a complex unit vector in the grid's axes


def get_step_times(deadline: float, scales: Scales) -> np.ndarray:
    """Return equally spaced times from 0 to `deadline`, with an even number of steps."""
    return np.linspace(0, deadline, 2 * math.ceil(deadline / scales.step / 2 - 1e-6) + 1)


def generate_beams(
    problem: Problem,
    times: np.ndarray,
    width: int,
    beam_filter: BeamFilter,
    heading_cell_size: float = HEADING_CELL_SIZE,
    on_termination: Callable[[Beam], None] | None = None,
) -> Iterator[Beam]:
    """Yield the beam at each of `times[1:]`, until no trajectory remains.

    Parameters
    ----------
    problem
        A planar problem.
    times
        Equally spaced times since the departure, starting at 0.
    width
        The number of trajectories to aim for.
    beam_filter
        Selects the trajectories that continue after each step.
    heading_cell_size
        The resolution of the heading, in radians.
    on_termination
        Called with the trajectories that left the region or collided in a step.
    """
    flow, dynamics, target = problem.flow, problem.dynamics.compiled, complex(*problem.target)
    dt = float(times[1])
    control_set = _discretize_controls(problem, dt, heading_cell_size)
    step_length = problem.speed * dt
    beam, cell_size = _create_initial_beam(problem, control_set), MIN_CELL_SIZE * step_length
    for n, t in enumerate(problem.t0 + times[:-1]):
        # Branch and select, or else hold the controls.
        parents, controls = np.arange(len(beam.states)), beam.controls
        if n % control_set.hold_steps == 0:
            parents, controls = _select_branches(
                problem, dynamics, beam, control_set, cell_size, t, dt
            )
            cell_size *= min(max(len(parents) / width, 0.7), 2.0) ** 0.4
            cell_size = min(
                max(cell_size, MIN_CELL_SIZE * step_length), MAX_CELL_SIZE * step_length
            )

        # Integrate the selected branches in the exact flow.
        states = beam.states.take(parents, 0)
        outcomes, distances, fractions = _integrate_states(
            flow.field, flow.obstacles, dynamics, problem.goal_geometry, target,
            states, controls, t, dt,
        )  # fmt: skip
        arrived, integrals = outcomes == ARRIVED, beam.distance_integral[parents] + distances * dt
        beam = Beam(
            times[n + 1], states, beam, parents, controls, arrived, distances, fractions, integrals
        )
        if not (is_feasible := arrived | (outcomes == RUNNING)).all():
            if on_termination:
                on_termination(beam.select_rows(np.flatnonzero(~is_feasible)))
            beam = beam.select_rows(np.flatnonzero(is_feasible))
        if not len(beam.states):
            return
        yield beam

        # Prune the trajectories that can no longer be optimal.
        if not np.all(is_kept := beam_filter(n + 1, beam)):
            beam = beam.select_rows(np.flatnonzero(is_kept))
        if not len(beam.states):
            return


def create_cost_filter(width: int, compute_costs: BeamCost) -> BeamFilter:
    """Return a filter that keeps the `4 * width` cheapest trajectories.

    It has an effect only where even cells of `MAX_CELL_SIZE` leave that many.
    """

    def select_cheapest(step_index: int, beam: Beam) -> np.ndarray | bool:
        max_count, costs = 4 * width, compute_costs(beam)
        return len(costs) <= max_count or costs <= np.partition(costs, max_count)[max_count]

    return select_cheapest


def create_corridor_filter(corridor: list[shapely.Geometry]) -> BeamFilter:
    """Return a filter that keeps the trajectories in `corridor`: one set for every second step."""
    return lambda n, beam: n % 2 > 0 or shapely.contains_xy(corridor[n // 2], *beam.states.T[:2])


def _discretize_controls(problem: Problem, dt: float, heading_cell_size: float) -> _ControlSet:
    """Sample each control at its bounds and midpoint, or once for each heading cell it can reach.

    A slow turn is held until it reaches another cell. Otherwise the straight branch in the same
    cell would always replace it.
    """
    limits = problem.control_limits
    limits = np.where(np.isinf(limits), np.sign(limits) * math.pi / 2 / dt, limits)
    midpoints, half_ranges = limits.mean(axis=0), np.diff(limits, axis=0)[0] / 2
    # The turn in one step that each control causes, from its midpoint to its bound.
    state = problem.get_initial_states(np.array([problem.start]))[0]
    probes = np.vstack([midpoints, midpoints + np.diag(half_ranges)])
    rates = problem.dynamics.compute_rates(list(state), list(probes.T), problem.initial_flow_sample)
    turn_rates = np.broadcast_to(rates[2], len(probes))
    turns = np.abs(turn_rates[1:] - turn_rates[0]) * dt
    half_ranges *= math.pi / 2 / np.maximum(turns, math.pi / 2)
    turns = np.minimum(turns, math.pi / 2)

    counts = np.ceil(turns / heading_cell_size - 0.3).clip(1).astype(int)
    low, high = midpoints - half_ranges, midpoints + half_ranges
    levels = map(np.linspace, low, high, 2 * counts + 1, strict=True)
    hold_steps = 1
    if max_turn := turns.max():
        hold_steps = min(math.ceil(heading_cell_size / 2 / max_turn - 1e-6), MAX_HOLD_STEPS)
        heading_cell_size = max(hold_steps * max_turn / counts.max(), 1e-3)
    return _ControlSet(np.array(list(itertools.product(*levels))), hold_steps, heading_cell_size)


def _create_initial_beam(problem: Problem, control_set: _ControlSet) -> Beam:
    """Return the start, on one heading for each cell if the initial heading is free."""
    poses = np.array([problem.start], float)
    if problem.chooses_heading:
        count = round(2 * math.pi / max(control_set.heading_cell_size, 0.02))
        poses = poses.repeat(count, 0)
        poses[:, 2] = np.angle(problem.bearing * np.exp(2j * np.pi * np.arange(count) / count))
    zeros, controls = np.zeros(len(poses)), np.zeros((len(poses), control_set.controls.shape[1]))
    states, rows = problem.get_initial_states(poses), np.arange(len(poses))
    return Beam(0.0, states, None, rows, controls, zeros > 0, zeros, zeros, zeros)


def _select_branches(
    problem: Problem,
    dynamics: CompiledDynamics,
    beam: Beam,
    control_set: _ControlSet,
    cell_size: float,
    t: float,
    dt: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parent row and the controls of the best branch in each cell.

    Branches are compared by a cheap prediction, so that only the survivors are integrated.
    """
    controls, hold_steps, heading_cell_size = control_set
    duration = hold_steps * dt
    branches = _predict_branches(
        problem.flow.field, dynamics, beam.states, controls, t, duration, hold_steps
    )
    costs = np.empty(0)
    running_costs = problem.objective.compute_running_cost(problem, branches[:, :2])
    if running_costs is not None:
        costs = beam.distance_integral.repeat(len(controls)) + running_costs * duration

    extra_states = branches[:, 3:]
    extra_sizes = np.ptp(extra_states, axis=0) / EXTRA_STATE_CELL_COUNT * (1 + 1e-9)
    axis, sector_count = problem.bearing, round(2 * math.pi / heading_cell_size)
    first_heading = float(np.angle(axis)) if problem.chooses_heading else problem.start[2]
    headings = first_heading + 2 * np.pi * np.arange(sector_count) / sector_count
    pose_sizes = cell_size, cell_size, 2 * math.pi / sector_count
    grid = _StateGrid(
        origin=np.array([*problem.start[:2], first_heading, *extra_states.min(axis=0)]),
        axis=axis,
        inverse_cell_sizes=1 / np.array([*pose_sizes, *np.where(extra_sizes > 0, extra_sizes, 1)]),
        sector_headings=np.exp(1j * headings) / axis,
    )
    parents, control_rows = np.divmod(_find_best_per_cell(branches, costs, grid), len(controls))
    return parents, controls.take(control_rows, 0)


@kernel
def _predict_branches(
    field: VelocityField,
    dynamics: CompiledDynamics,
    states: np.ndarray,
    controls: np.ndarray,
    t: float,
    duration: float,
    hold_steps: int,
) -> np.ndarray:
    """Return each state after each control, shape (len(states) * len(controls), states).

    Uses Euler's method, with the flow frozen at its value at the initial state.
    """
    size = states.shape[1]
    branches, workspace = np.empty((len(states) * len(controls), size)), allocate_workspace(size)
    step_count = max(math.ceil(duration / dynamics.longest_step), hold_steps)
    for n in range(len(states)):
        evaluate_rates(field, dynamics, states[n], controls[0], t, workspace)
        for index in range(len(controls)):
            branch = branches[n * len(controls) + index]
            for k in range(size):
                branch[k] = states[n, k]
            for step in range(step_count):
                if index or step:
                    evaluate_rates_in_sampled_flow(dynamics, branch, controls[index], workspace)
                for k in range(size):
                    branch[k] += duration / step_count * workspace[RATES, k]
            if size > 3:
                # Extra states affect the pose only later, so extrapolate it at neutral controls.
                neutral = controls[len(controls) // 2]
                evaluate_rates_in_sampled_flow(dynamics, branch, neutral, workspace)
                for k in range(3):
                    branch[k] += LOOKAHEAD_STEPS * duration / hold_steps * workspace[RATES, k]
    return branches


@kernel
def _find_best_per_cell(states: np.ndarray, costs: np.ndarray, grid: _StateGrid) -> np.ndarray:
    """Return the row of the cheapest state in each occupied cell, using a linear-probing hash.

    If `costs` is empty, the best state is the one that is furthest along its cell's heading.
    """
    table_size = 1 << int(math.log2(len(states)) + 2)  # at most half full
    slots, keys = np.full(table_size, -1, np.int32), np.empty(len(states), np.int64)
    best_rows, min_costs = np.empty(len(states), np.int64), np.empty(len(states))
    origin, axis, inverse_sizes, sector_headings = grid
    count = 0
    for n in range(len(states)):
        z = complex(states[n, 0] - origin[0], states[n, 1] - origin[1])
        z *= axis.conjugate() * inverse_sizes[0]
        heading = (states[n, 2] - origin[2]) * inverse_sizes[2] + 0.5
        sector = math.floor(heading) % len(sector_headings)
        key = (math.floor(z.real) * 1_000_003 + math.floor(z.imag)) * len(sector_headings) + sector
        for k in range(3, states.shape[1]):
            key = key * EXTRA_STATE_CELL_COUNT + int((states[n, k] - origin[k]) * inverse_sizes[k])
        cost = costs[n] if len(costs) else -(z * sector_headings[sector].conjugate()).real

        slot = (key * 2654435761 >> 12) & (table_size - 1)  # Knuth's multiplicative hash
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (table_size - 1)
        if slots[slot] < 0:
            slots[slot], keys[count], best_rows[count], min_costs[count] = count, key, n, cost
            count += 1
        elif cost < min_costs[slots[slot]]:
            best_rows[slots[slot]], min_costs[slots[slot]] = n, cost
    return best_rows[:count]


@kernel
def _integrate_states(
    field: VelocityField,
    obstacles: ScalarSplines,
    dynamics: CompiledDynamics,
    geometry: GoalGeometry,
    target: complex,
    states: np.ndarray,
    controls: np.ndarray,
    t: float,
    dt: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Advance `states` in place; return the outcomes, `min_distance` and its fraction of `dt`."""
    count, workspace = len(states), allocate_workspace(states.shape[1])
    outcomes, distances, fractions = np.empty(count, np.int64), np.empty(count), np.empty(count)
    for n in range(count):
        start = complex(states[n, 0], states[n, 1])
        outcomes[n], elapsed_fraction = integrate_interval(
            field, obstacles, dynamics, geometry, target, states[n], controls[n], t, dt, workspace
        )
        end = complex(states[n, 0], states[n, 1])
        distances[n], fraction = find_closest_approach(geometry, target, start, end)
        fractions[n] = elapsed_fraction * fraction
    return outcomes, distances, fractions
