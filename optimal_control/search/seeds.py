"""Selection of seeds, the initial guesses for collocation, from a beam search."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from navigation.trajectory import Trajectory
from optimal_control.problem import Problem
from optimal_control.reachability.backward_sweep import compute_corridor
from optimal_control.reachability.extents import Extents
from optimal_control.scales import Scales, get_problem_scales
from optimal_control.search.beam_search import (
    Beam,
    BeamCost,
    BeamFilter,
    create_corridor_filter,
    create_cost_filter,
    generate_beams,
    get_step_times,
)

# In length scales.
NEAR_MISS_DISTANCE = 0.19  # the beam is slightly slow, so collocation may make such a miss arrive
BEAM_RESOLUTION = 0.0125  # the closest that the beam can be expected to pass a point target

MIN_PASS_SEPARATION = 5  # steps between two near misses that count as different passes
UNREFINED_REASON = "collocation did not improve the search's route, so that route is returned"


class Seed(NamedTuple):
    """A trajectory that arrived, or else a near miss."""

    route: Trajectory
    arrived: bool


def search_arrival_seeds(
    problem: Problem,
    deadline: float,
    width: int,
    speed: float | None,
    extents: Extents | None = None,
) -> list[Seed]:
    """Return the near misses in order of time, then the first arrival by `deadline`, if any.

    With a `speed`, the beam is restricted to the corridor of routes that can meet the deadline at
    that speed. The corridor is clipped to the `extents` of a forward sweep.
    """
    target_set, scales = problem.require_target_set(), get_problem_scales(problem, deadline)
    times, max_miss = get_step_times(deadline, scales), NEAR_MISS_DISTANCE * scales.length
    beam_filter = create_cost_filter(width, lambda beam: beam.min_distance)
    if speed:
        beam_filter = create_corridor_filter(
            compute_corridor(problem, target_set, times[::2], speed, scales, max_miss, extents)
        )
    beams = generate_beams(problem, times, width, beam_filter)
    return extract_arrival_seeds(problem, beams, scales, max_miss)


def extract_arrival_seeds(
    problem: Problem, beams: Iterator[Beam], scales: Scales, max_miss: float
) -> list[Seed]:
    """Return the passes within `max_miss` of the target set, then the first arrival, if any."""
    leaders = []  # for each step, the trajectory that came nearest or arrived first
    for beam in beams:
        has_arrived = beam.arrived.any()
        ranks = beam.min_distance
        if has_arrived:
            ranks = np.where(beam.arrived, beam.min_distance_fraction, np.inf)
        leaders.append(beam.select_rows(np.array([ranks.argmin()])))
        if has_arrived:
            break
    distances = np.array([leader.min_distance[0] for leader in leaders])
    max_distance = problem.require_target_set().radius + max_miss
    near_misses = [
        leaders[n]
        for n in _find_local_minima(distances, BEAM_RESOLUTION * scales.length)
        if distances[n] < max_distance and not leaders[n].arrived[0]
    ]
    arrivals = [leader for leader in leaders[-1:] if leader.arrived[0]]
    return [_trace_seed(problem, leader) for leader in near_misses + arrivals]


def search_full_horizon(
    problem: Problem,
    times: np.ndarray,
    width: int,
    beam_filter: BeamFilter,
    compute_costs: BeamCost,
) -> tuple[Trajectory | None, Trajectory | None]:
    """Return the cheapest route that lasts until `times[-1]`, and the cheapest that does not."""
    terminated: Beam | None = None

    def select_cheapest(beam: Beam) -> Beam:
        return beam.select_rows(compute_costs(beam).argmin(keepdims=True))

    def record_termination(beam: Beam) -> None:
        nonlocal terminated
        cheapest = select_cheapest(beam)
        if not terminated or compute_costs(cheapest)[0] < compute_costs(terminated)[0]:
            terminated = cheapest

    beams = generate_beams(problem, times, width, beam_filter, on_termination=record_termination)
    last_beams, complete_route = collections.deque(beams, maxlen=1), None
    if last_beams and last_beams[0].time == times[-1]:
        complete_route = select_cheapest(last_beams[0]).trace_route(problem, 0)
    return complete_route, terminated.trace_route(problem, 0) if terminated else None


def _find_local_minima(distances: np.ndarray, min_distance: float) -> np.ndarray:
    """Return the indices of the local minima of `distances`, clipped below at `min_distance`."""
    if not len(distances):
        return np.empty(0, int)
    radius = MIN_PASS_SEPARATION
    padded = np.pad(np.maximum(distances, min_distance), radius, constant_values=np.inf)
    return np.flatnonzero(sliding_window_view(padded, 2 * radius + 1).argmin(axis=1) == radius)


def _trace_seed(problem: Problem, leader: Beam) -> Seed:
    """Return the route of a one-row beam, up to its arrival or its closest approach."""
    assert leader.previous
    start_time = leader.previous.time
    end_time = start_time + max(leader.min_distance_fraction[0], 0.01) * (leader.time - start_time)
    if leader.arrived[0]:  # its state is already that of the arrival
        return Seed(dataclasses.replace(leader, time=end_time).trace_route(problem, 0), True)
    route = leader.trace_route(problem, 0)
    return Seed(route.resample(np.append(route.t[:-1], end_time)), False)
