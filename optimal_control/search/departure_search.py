"""Cheap minimum-time searches at successive departure times in a window.

Each is a narrow beam search. The travel time at the previous departure sets its deadline, so it
usually needs no lower bound, and one corridor serves several departures.
"""

import math
from collections.abc import Iterator

import numpy as np
from shapely import Geometry

from optimal_control.problem import Problem
from optimal_control.reachability.backward_sweep import compute_corridor
from optimal_control.reachability.departure_intervals import get_distinct_window
from optimal_control.reachability.forward_sweep import sweep_forward
from optimal_control.reachability.propagation import COARSE
from optimal_control.scales import estimate_direct_time, estimate_variation_time, get_problem_scales
from optimal_control.search.beam_search import create_corridor_filter, generate_beams
from optimal_control.search.seeds import Seed, extract_arrival_seeds
from solver.errors import InputError

SEARCH_SPACING = 1.5  # between searches, in the flow's variation time: about 4 for each period
# Intervals between searches. The minimum outlines the curve, and the maximum bounds the cost.
MIN_INTERVAL_COUNT, MAX_INTERVAL_COUNT = 6, 1000

# Coarser than a plan's own search, since one runs for every other departure time.
BEAM_WIDTH, HEADING_CELL_SIZE = 300, 0.4
STEP_FACTOR = 1.3  # times the step of a plan's own search
NEAR_MISS_DISTANCE = 0.35  # in length scales; a narrow beam misses by more
MAX_RETRY_COUNT = 3  # deadlines based on the lower bound, each with three times the slack


def sample_departure_times(problem: Problem) -> np.ndarray:
    """Return the departures to scan. Those at even indices get a search, and seed the others."""
    (first, last), flow = get_distinct_window(problem), problem.flow
    if flow.steady or first == last or not problem.distance:
        return np.array([first])
    duration = max(last - first, flow.period or 0) + 2 * estimate_direct_time(problem)
    spacing = SEARCH_SPACING * estimate_variation_time(problem, duration)
    if (interval_count := (last - first) / spacing) > MAX_INTERVAL_COUNT:
        raise InputError(
            f"the flow varies too fast to scan a departure window of {last - first:.3g}; keep "
            f"`depart_between` shorter than {MAX_INTERVAL_COUNT * spacing:.3g} "
            f"{flow.units.time}".strip()
        )
    times = np.linspace(first, last, 2 * max(math.ceil(interval_count), MIN_INTERVAL_COUNT) + 1)
    return times[times < flow.end]


class DepartureSearch:
    """Searches for one problem at many departures. In order of time, they share corridors."""

    def __init__(self) -> None:
        self.corridor: list[Geometry] = []
        self.times = np.full(1, math.nan)  # of the corridor's sets, on the flow's clock
        self.step = math.nan  # of the beam; half the spacing of `times`

    def generate_seeds(self, problem: Problem, expected_time: float) -> Iterator[Seed]:
        """Yield seeds for increasing deadlines. `expected_time` is a travel time, or NaN."""
        if expected_time < problem.horizon:
            yield from self._search_seeds(problem, expected_time, 1)
        bound = sweep_forward(problem, COARSE).bound
        for n in range(MAX_RETRY_COUNT if bound < problem.horizon else 0):
            slack_factor = 3**n * (2 if expected_time >= bound else 1)
            yield from self._search_seeds(problem, bound, slack_factor)
            if self.times[-1] >= problem.t0 + problem.horizon - 2 * self.step:
                return

    def _search_seeds(
        self, problem: Problem, expected_time: float, slack_factor: float
    ) -> list[Seed]:
        scales = get_problem_scales(problem, max(expected_time, 1e-3 * problem.horizon))
        max_miss = NEAR_MISS_DISTANCE * scales.length
        slack = 0.04 * expected_time + 0.6 * scales.time
        deadline = problem.t0 + min(expected_time + slack_factor * slack, problem.horizon)
        first, last = self.times[[0, -1]]
        if not (first <= problem.t0 and deadline <= last <= deadline + 2 * slack):
            end_time = min(deadline + 1.5 * slack, problem.flow.end)
            pair_count = math.ceil((end_time - problem.t0) / (2 * STEP_FACTOR * scales.step))
            self.times = np.linspace(problem.t0, end_time, pair_count + 1)
            self.step = (end_time - problem.t0) / pair_count / 2
            target_set, elapsed = problem.require_target_set(), self.times - problem.t0
            self.corridor = compute_corridor(
                problem, target_set, elapsed, problem.speed, scales, max_miss
            )
        # The beam departs at the corridor's nearest time, which is accurate enough for a seed.
        row = min(int(abs(self.times - problem.t0).argmin()), len(self.times) - 2)
        times = self.step * np.arange(2 * (len(self.times) - row) - 1)
        problem = problem.with_departure(self.times[row])
        beam_filter = create_corridor_filter(self.corridor[row:])
        beams = generate_beams(problem, times, BEAM_WIDTH, beam_filter, HEADING_CELL_SIZE)
        return extract_arrival_seeds(problem, beams, scales, max_miss)
