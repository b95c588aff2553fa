"""Finer lower bounds, for a route that is much slower than the first bound.

A wide gap has one of three causes: the turn limit, a thin wall, or a grazing contact, in which the
speed margin lets the reachable set touch the target on a pass that no swimmer can make.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from optimal_control.problem import Problem
from optimal_control.reachability.corridor_sweep import Corridor, CorridorSweep
from optimal_control.reachability.extents import Extents
from optimal_control.reachability.propagation import Resolution


class RefinementLevel(NamedTuple):
    """The settings of one sweep, which runs only if the relative gap exceeds `min_gap`."""

    min_gap: float
    resolution: Resolution
    sector_count: int


# A costlier level requires a wider gap. The resolutions are (step, tolerance, speed margin,
# maximum step reductions).
REFINEMENT_LEVELS = (
    RefinementLevel(0.008, Resolution(0.1, 2.5e-4, 5e-4, 3), sector_count=15),
    RefinementLevel(0.02, Resolution(0.05, 5e-5, 1e-4, 4), sector_count=31),
    RefinementLevel(0.04, Resolution(0.05, 1e-5, 2e-5, 6), sector_count=15),
)
# For one grazing contact. Either the speed margin or the width of the sectors can cause it, so each
# level refines both. In the Re 400 wake the last margin decides a miss distance to about 2e-5,
# which is also the accuracy of collocation.
GRAZING_LEVELS = (
    RefinementLevel(0.02, Resolution(0.05, 1e-5, 2e-5, 5), sector_count=31),
    RefinementLevel(0.04, Resolution(0.05, 5e-7, 1e-6, 7), sector_count=63),
)
MAX_GRAZING_DURATION = 2.0  # in time scales; a longer contact is not marginal
MIN_GRAZING_DELAY = 0.1  # of its duration; a finer sweep delays a marginal contact by about 0.4
MIN_GAP_REDUCTION = 0.02  # a level that closes less of the gap is the last: it has another cause
DEADLINE_FACTOR = 1.005  # the sweep runs past the route's time, so that an invalid bound would show


def refine_lower_bound(
    problem: Problem, bound: float, time: float, extents: Extents | None = None
) -> float:
    """Return a lower bound >= `bound`, for a problem with a known route of duration `time`."""
    corridor = None
    for level in REFINEMENT_LEVELS:
        if (gap := time - bound) <= level.min_gap * time:
            break
        corridor = corridor or Corridor.from_deadline(problem, DEADLINE_FACTOR * time, extents)
        grazing_levels = GRAZING_LEVELS if level is REFINEMENT_LEVELS[0] else ()
        arrival = compute_corridor_bound(corridor, [level, *grazing_levels], time)
        bound = max(bound, min(arrival, corridor.times[-1]))
        if time - bound > (1 - MIN_GAP_REDUCTION) * gap:
            break
    return float(bound)


def is_deadline_infeasible(problem: Problem, bound: float, deadline: float) -> bool:
    """Return whether a finer sweep raises the lower bound from `bound` past `deadline`."""
    corridor, previous_gap = Corridor.from_deadline(problem, deadline), deadline - bound
    for level in REFINEMENT_LEVELS:
        gap = deadline - compute_corridor_bound(corridor, [level], deadline)
        if gap < 0 or gap > previous_gap / 2:
            break
        previous_gap = gap
    return gap < 0


def compute_corridor_bound(
    corridor: Corridor, levels: Sequence[RefinementLevel], time: float, min_contact_time: float = 0
) -> float:
    """Return a time before which no route in `corridor` arrives; inf if none does.

    The first of `levels` sweeps the corridor. The others examine each grazing contact that is after
    `min_contact_time` and well before `time`, in a corridor of its own.
    """
    (_, resolution, sector_count), *finer = levels
    sweep = CorridorSweep(corridor, resolution, sector_count)
    while True:
        contact_time = sweep.advance_to_contact()
        if not finer or not min_contact_time <= contact_time < (1 - finer[0].min_gap) * time:
            return contact_time
        if sweep.sectors.has_sectors:  # their width then limits the accuracy, not the speed margin
            return contact_time
        max_time = contact_time + MAX_GRAZING_DURATION * corridor.scales.time
        if not sweep.advance_past_contact(min(max_time, time)) or sweep.time == contact_time:
            return contact_time
        min_delay = MIN_GRAZING_DELAY * (sweep.time - contact_time)
        narrow_corridor = sweep.narrow_corridor(contact_time)
        arrival = compute_corridor_bound(narrow_corridor, finer, time, contact_time + min_delay)
        if arrival < math.inf:
            return max(contact_time, arrival)
