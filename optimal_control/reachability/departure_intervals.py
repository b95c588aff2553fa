"""Branch and bound on the departure time, for a window in which sampling found no route.

One sweep bounds the arrival time of every departure in an interval. An interval is discarded if
that bound exceeds the time limit even for its last departure, and is bisected otherwise.
"""

import heapq
import math
from collections.abc import Iterator

from optimal_control.problem import Problem
from optimal_control.reachability.forward_sweep import sweep_forward
from optimal_control.scales import get_problem_scales

MAX_SWEEP_COUNT = 200  # about 50 plans' CPU time; the window is then left undecided
MAX_CANDIDATE_COUNT = 3  # each costs a full plan
CANDIDATE_TOLERANCE = 0.03  # of the travel time; a narrower interval has a bound this tight
# In time scales.
CANDIDATE_WIDTH = 0.1  # the midpoint of an interval this narrow is tested; one step of a sweep
CANDIDATE_SPACING = 0.3  # a departure this near to one that failed would fail too


def get_distinct_window(problem: Problem) -> tuple[float, float]:
    """Return the problem's window, cut to one period of a periodic flow."""
    assert problem.window
    first, last = problem.window
    return first, min(last, first + (problem.flow.period or math.inf))


class DepartureIntervals:
    """The intervals of the window that the lower bound has not excluded."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.sweep_count = problem, 0
        self.candidates: list[float] = []
        self.heap: list[tuple[float, float, float]] = []  # bound on the travel time, first, last
        self._add_interval(*get_distinct_window(problem))

    @property
    def is_infeasible(self) -> bool:
        """Whether the bound has excluded every departure."""
        return not self.heap and not self.candidates

    def find_candidates(self) -> Iterator[float]:
        """Yield departures that the bound allows, starting with the lowest bound."""
        time_scale = get_problem_scales(self.problem, self.problem.horizon).time
        while self.heap and len(self.candidates) < MAX_CANDIDATE_COUNT:
            bound, first, last = heapq.heappop(self.heap)
            middle, is_exhausted = (first + last) / 2, self.sweep_count >= MAX_SWEEP_COUNT
            if is_exhausted or last - first <= max(
                CANDIDATE_WIDTH * time_scale, CANDIDATE_TOLERANCE * bound
            ):
                if any(abs(middle - t0) < CANDIDATE_SPACING * time_scale for t0 in self.candidates):
                    continue
                if is_exhausted or self._compute_arrival_bound(middle, middle) < math.inf:
                    self.candidates.append(middle)
                    yield middle
                    continue
            self._add_interval(first, middle)
            self._add_interval(middle, last)

    def _add_interval(self, first: float, last: float) -> None:
        if (arrival := self._compute_arrival_bound(first, last)) < math.inf:
            first = min(max(first, arrival - self.problem.time_limit), last)
            heapq.heappush(self.heap, (arrival - last, first, last))

    def _compute_arrival_bound(self, first: float, last: float) -> float:
        """Return a lower bound on the flow's time of arrival, for departures in [first, last]."""
        self.sweep_count += 1
        problem = self.problem.with_departure(first)
        return first + sweep_forward(problem, departure_span=last - first, resolve_walls=True).bound
