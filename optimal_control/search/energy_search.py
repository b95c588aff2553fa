"""Global search for minimum-energy routes: forward dynamic programming over positions.

Each step is a Strang splitting: advection for half the step, the control displacement of the whole
step, and advection again. The cheapest branch in each cell continues from its exact position, not
from the cell's centre, so drifting costs no energy. Positions, and velocities relative to the flow,
are complex numbers.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from navigation.swimmers.integrator import (
    GoalGeometry,
    compute_goal_distance,
    find_collision_free_fraction,
)
from navigation.trajectory import Trajectory
from optimal_control.advection import advect_point
from optimal_control.problem import Problem
from optimal_control.reachability.backward_sweep import compute_corridor
from optimal_control.scales import get_problem_scales
from optimal_control.search.seeds import NEAR_MISS_DISTANCE
from solver.common.jit import kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField

# In the problem's `Scales`.
MIN_DURATION = 6  # a shorter horizon is divided into as many steps as this one
ADVECTION_TOLERANCE = 0.01  # on an error estimate that is far above the true error

MIN_CELL_SIZE = 1 / 500  # over the distance swum in a step at the top speed
MAX_CELL_COUNT = 1 << 20  # of the dense grid, whose cells are enlarged to fit
SPEED_RATIO = 0.7  # between successive rings of control velocities
MAX_HEADING_COUNT = 24  # in one ring
HEADING_SPACING = 2 * math.pi / MAX_HEADING_COUNT
MAX_ARRIVALS_PER_STEP = 8  # the cheapest are kept as candidate seeds
MAX_ENERGY_RATIO = 1.3  # over the best energy; collocation is not expected to recover more
# Routes whose Hausdorff distance is less than this fraction of the problem's are duplicates.
MIN_ROUTE_SEPARATION = 0.08


class _Layer(NamedTuple):
    """The surviving branches after one step."""

    positions: np.ndarray
    parents: np.ndarray  # row indices into the previous layer
    velocities: np.ndarray  # relative to the flow, during the step


class _Arrival(NamedTuple):
    energy: float
    step_index: int
    parent: int
    velocity: complex


class _ControlSet(NamedTuple):
    velocities: np.ndarray  # in order of increasing speed
    energies: np.ndarray  # of one step
    gradients: np.ndarray  # of the energy, per cell of further displacement along x and y


class _MidstepState(NamedTuple):
    """The beam halfway through a step, in the grid's axes."""

    positions: np.ndarray
    displacement_factors: np.ndarray  # from a velocity to a projected displacement: dt × scale
    energies: np.ndarray  # accumulated
    headings: np.ndarray  # of the last nonzero velocity, as unit vectors
    max_turns: np.ndarray  # the angle through which the heading may have turned since then


def search_minimum_energy_routes(
    problem: Problem, time_step: float, beam_width: int, max_energy: float, target_energy: float
) -> Iterator[Trajectory]:
    """Yield distinct seeds that arrive by the deadline, in order of increasing energy.

    Parameters
    ----------
    problem
        A planar minimum-energy problem.
    time_step
        The step, in the problem's time scale.
    beam_width
        The number of branches to aim for in each step.
    max_energy
        Branches that use this much energy are pruned.
    target_energy
        The search ends early once an arrival lowers the pruning threshold below this energy.
    """
    step_count = problem.horizon / get_problem_scales(problem, problem.horizon).time / time_step
    step_count = math.ceil(max(step_count, MIN_DURATION / time_step) - 1e-6)
    times = np.linspace(0, problem.horizon, step_count + 1)
    layers, arrivals = _expand_layers(problem, times, beam_width, max_energy, target_energy)
    paths: list[shapely.Geometry] = []
    min_separation = MIN_ROUTE_SEPARATION * problem.distance
    for arrival in sorted(arrivals, key=lambda arrival: arrival.energy):
        positions, velocities = _trace_path(problem, times, layers, arrival)
        path = shapely.linestrings(positions.real, positions.imag)
        if np.all(shapely.hausdorff_distance(path, paths) > min_separation):
            paths.append(path)
            yield _convert_to_route(problem, times[: len(positions)], positions, velocities)


def _expand_layers(
    problem: Problem, times: np.ndarray, beam_width: int, max_energy: float, target_energy: float
) -> tuple[list[_Layer], list[_Arrival]]:
    """Run the dynamic programme from the departure to the deadline."""
    target_set, scales = problem.require_target_set(), get_problem_scales(problem, problem.horizon)
    max_miss = NEAR_MISS_DISTANCE * scales.length
    corridor = compute_corridor(problem, target_set, times, problem.speed, scales, max_miss)
    field, obstacles, geometry = problem.flow.field, problem.flow.obstacles, problem.goal_geometry
    dt, power, axis = float(times[1]), problem.task.power, problem.bearing
    tolerance = ADVECTION_TOLERANCE * scales.length
    turn_per_step = min(problem.turn_limit * dt, 2 * math.pi)

    positions, energies = np.array([problem.origin]), np.zeros(1)
    headings = np.exp([1j * problem.start[2]])
    max_turns = np.array([math.pi if problem.chooses_heading else turn_per_step / 2])
    layers, arrivals, cell_size = [], [], problem.speed * dt / 16
    for n, t in enumerate(problem.t0 + times[:-1]):
        positions = _advect_positions(field, obstacles, geometry, positions, t, dt / 2, tolerance)
        factors = dt * _get_scale_factors(field, positions)

        # Record the branches that can reach the target set in this step.
        target = _advect_point(field, target_set.target, t + dt, -dt / 2, tolerance)
        final_velocities = _compute_target_offsets(geometry, target, positions) / factors
        rows = np.flatnonzero(abs(final_velocities) <= problem.speed)
        totals = energies[rows] + dt * power(abs(final_velocities[rows]))
        for k in totals.argsort()[:MAX_ARRIVALS_PER_STEP]:
            if totals[k] < max_energy:
                arrivals.append(_Arrival(totals[k], n, rows[k], final_velocities[rows[k]]))
        max_energy = min(max_energy, MAX_ENERGY_RATIO * totals.min(initial=math.inf))
        if max_energy < target_energy:
            break

        # Branch and select, on a grid that is aligned with the problem's bearing.
        control_set = _discretize_controls(problem, cell_size, dt)
        grid_positions = (positions - problem.origin) / axis
        state = _MidstepState(grid_positions, factors, energies, headings / axis, max_turns)
        parents, control_rows = _find_cheapest_per_cell(state, control_set, max_energy, cell_size)
        velocities = axis * control_set.velocities[control_rows]
        displacements, mid_time = factors[parents] * velocities, t + dt / 2
        positions = _displace_positions(obstacles, positions[parents], displacements, mid_time)
        positions = _advect_positions(
            field, obstacles, geometry, positions, mid_time, dt / 2, tolerance
        )

        # Prune the branches that collided, or can no longer meet the deadline.
        is_kept = shapely.contains_xy(corridor[n + 1], positions.real, positions.imag)
        if not is_kept.any():
            break
        positions, parents, velocities = positions[is_kept], parents[is_kept], velocities[is_kept]
        layers.append(_Layer(positions, parents, velocities.astype(np.complex64)))
        energies = energies[parents] + control_set.energies[control_rows[is_kept]]
        headings, max_turns = _update_headings(
            headings[parents], max_turns[parents], velocities, turn_per_step
        )
        cell_size *= min(max(len(positions) / beam_width, 0.7), 4.0) ** 0.5
        cell_size = max(cell_size, MIN_CELL_SIZE * problem.speed * dt)
    return layers, arrivals


def _trace_path(
    problem: Problem, times: np.ndarray, layers: list[_Layer], arrival: _Arrival
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions, shape (steps + 1,), and velocities, shape (steps,), of an arrival."""
    positions, velocities, row = [], [arrival.velocity], arrival.parent
    for layer in reversed(layers[: arrival.step_index]):
        positions.append(layer.positions[row])
        velocities.append(layer.velocities[row])
        row = layer.parents[row]
    positions.append(problem.origin)
    t, dt = problem.t0 + times[arrival.step_index], times[1]
    tolerance = ADVECTION_TOLERANCE * problem.speed * dt
    end = _advect_point(problem.flow.field, positions[0], t, dt, tolerance) + dt * arrival.velocity
    end = problem.require_target_set().find_nearest_point(end)
    return np.array([*positions[::-1], end]), np.array(velocities[::-1])


def _discretize_controls(problem: Problem, cell_size: float, dt: float) -> _ControlSet:
    """Return rings of velocities from 0 to the top speed, which end about a cell apart or more."""
    top_speed, speed_resolution, power = problem.speed, cell_size / dt, problem.task.power
    ring_count = math.ceil(math.log(0.5 * speed_resolution / top_speed) / math.log(SPEED_RATIO))
    rings = [np.zeros(1)]
    for n, speed in enumerate(top_speed * SPEED_RATIO ** np.arange(max(ring_count, 1))):
        count = 2 * min(max(round(math.pi * speed / speed_resolution), 3), MAX_HEADING_COUNT // 2)
        rings.insert(1, speed * np.exp(2j * np.pi * (np.arange(count) + n % 2 / 2) / count))
    velocities = np.concatenate(rings)
    speeds = abs(velocities)
    # By Pontryagin's principle, ∇E on an optimal route is parallel to the velocity. It equals
    # dP/ds, or exceeds it at the top speed. Below that speed only half is counted, since the best
    # of a few discrete velocities is seldom optimal.
    gradients = power.drag * power.exponent * speeds ** (power.exponent - 1) * np.sign(velocities)
    gradients[: -len(rings[-1])] /= 2
    gradients[-len(rings[-1]) :] *= 2
    return _ControlSet(velocities, dt * power(speeds), cell_size * gradients)


def _convert_to_route(
    problem: Problem, t: np.ndarray, positions: np.ndarray, velocities: np.ndarray
) -> Trajectory:
    """Return a seed with smoothed velocities, since the search renders a low speed as pulses."""
    from scipy.ndimage import gaussian_filter1d  # slow to import

    # The wide filter defines a heading for the steps that only drift.
    trend = gaussian_filter1d(velocities, len(t) / 6)
    velocities = gaussian_filter1d(velocities, 1.0) + 0.02 * trend
    theta = np.angle(np.append(velocities, velocities[-1]) + np.append(velocities[0], velocities))
    if not problem.chooses_heading:
        theta[0] = problem.start[2]
    theta = np.unwrap(theta)
    states = problem.get_initial_states(np.column_stack([positions.real, positions.imag, theta]))
    known_controls = {"speed": abs(velocities), "turn_rate": np.diff(theta) / np.diff(t)}
    low, high = problem.control_limits
    controls = [
        known_controls[name]
        if name in known_controls
        else np.full(len(velocities), (low[k] + high[k]) / 2)
        for k, name in enumerate(problem.dynamics.inputs)
    ]
    return Trajectory.from_states(
        problem.dynamics, t, states, np.column_stack(controls).clip(low, high)
    )


@kernel
def _find_cheapest_per_cell(
    state: _MidstepState, control_set: _ControlSet, max_energy: float, cell_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parent row and the control row of the cheapest branch in each occupied cell.

    Energies are extrapolated to the cell's centre. Otherwise the branch that made the least
    progress into a cell would always win it.
    """
    positions, factors, energies, headings, max_turns = state
    velocities, step_energies, gradients = control_set
    speeds, feasible_rows = np.abs(velocities), np.flatnonzero(~np.isnan(positions))
    left, right, bottom, top = math.inf, -math.inf, math.inf, -math.inf
    for n in feasible_rows:
        z, reach = positions[n], factors[n] * speeds[-1] + cell_size
        left, right = min(left, z.real - reach), max(right, z.real + reach)
        bottom, top = min(bottom, z.imag - reach), max(top, z.imag + reach)
    if not len(feasible_rows):
        left = right = bottom = top = 0.0
    inverse_size = 1 / max(cell_size, math.sqrt((right - left) * (top - bottom) / MAX_CELL_COUNT))
    column_count = int((right - left) * inverse_size) + 1
    cell_count = column_count * (int((top - bottom) * inverse_size) + 1)
    min_costs, best_branches = np.full(cell_count, math.inf), np.full(cell_count, -1, np.int32)
    for n in feasible_rows:
        x = (positions[n].real - left) * inverse_size
        y = (positions[n].imag - bottom) * inverse_size
        factor, heading = factors[n] * inverse_size, headings[n]
        max_angle = max_turns[n] + HEADING_SPACING / 2
        min_cosine = math.cos(max_angle) if max_angle < math.pi else -2.0
        for k, velocity in enumerate(velocities):
            cost = energies[n] + step_energies[k]
            if cost >= max_energy:
                break
            if velocity.real * heading.real + velocity.imag * heading.imag < min_cosine * speeds[k]:
                continue
            end_x, end_y = x + factor * velocity.real, y + factor * velocity.imag
            i, j = int(end_x), int(end_y)
            cost += gradients[k].real * (i + 0.5 - end_x) + gradients[k].imag * (j + 0.5 - end_y)
            cell = j * column_count + i
            if cost < min_costs[cell]:
                min_costs[cell], best_branches[cell] = cost, n * len(velocities) + k
    branches = best_branches[best_branches >= 0]
    return (branches // len(velocities)).astype(np.int32), branches % len(velocities)


@kernel
def _update_headings(
    headings: np.ndarray, max_turns: np.ndarray, velocities: np.ndarray, turn_per_step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Update `headings` and `max_turns` in place for one step at `velocities`, and return them.

    The allowed turn accumulates while the swimmer drifts. A turn beyond it, which the discrete
    headings can require, is subtracted from the next step's.
    """
    for n, velocity in enumerate(velocities):
        if velocity and turn_per_step < math.pi:
            rotation = velocity * headings[n].conjugate()
            max_turns[n] = min(max_turns[n] - abs(math.atan2(rotation.imag, rotation.real)), 0.0)
            headings[n] = velocity * (1 / abs(velocity))
        max_turns[n] += turn_per_step
    return headings, max_turns


@kernel
def _advect_point(
    field: VelocityField, z: complex, t: float, dt: float, tolerance: float
) -> complex:
    """Call `advect_point`. Not inlined, so that it compiles only once."""
    return advect_point(field, z, t, dt, tolerance)


@kernel
def _advect_positions(
    field: VelocityField,
    obstacles: ScalarSplines,
    geometry: GoalGeometry,
    positions: np.ndarray,
    t: float,
    dt: float,
    tolerance: float,
) -> np.ndarray:
    """Return `positions` at t + dt; NaN for those that are outside the region, or collide."""
    ends = np.full(len(positions), complex(math.nan, math.nan))
    for n, z in enumerate(positions):
        if geometry.left <= z.real <= geometry.right and geometry.bottom <= z.imag <= geometry.top:
            end = _advect_point(field, z, t, dt, tolerance)
            if find_collision_free_fraction(obstacles, z, end, t, dt) == 1:
                ends[n] = end
    return ends


@kernel
def _displace_positions(
    obstacles: ScalarSplines, positions: np.ndarray, displacements: np.ndarray, t: float
) -> np.ndarray:
    """Return `positions + displacements`; NaN where the segment meets an obstacle at time `t`."""
    ends = positions + displacements
    for n in range(len(positions)):
        if (
            displacements[n]
            and find_collision_free_fraction(obstacles, positions[n], ends[n], t, 0.0) < 1
        ):
            ends[n] = math.nan
    return ends


@kernel
def _get_scale_factors(field: VelocityField, positions: np.ndarray) -> np.ndarray:
    return np.array([1.0 if math.isnan(z.imag) else field.scale(z.imag) for z in positions])


@kernel
def _compute_target_offsets(
    geometry: GoalGeometry, target: complex, positions: np.ndarray
) -> np.ndarray:
    """Return the shortest displacement from each position to the target set."""
    offsets = np.empty_like(positions)
    for n, z in enumerate(positions):
        distance = compute_goal_distance(geometry, target, z)
        if distance <= geometry.radius:
            offsets[n] = 0
        else:
            direction = geometry.axis or (target - z) * (1 / distance)
            offsets[n] = (distance - geometry.radius) * direction
    return offsets
