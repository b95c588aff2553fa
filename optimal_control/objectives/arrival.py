"""The base class of the objectives whose routes end at a target set."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from optimal_control.problem import Objective, Problem

if TYPE_CHECKING:
    from optimal_control.collocation.coarse import CoarseSolution, CoarseSolver

# Maps the problem at one departure time, and the cost at an earlier one (or NaN), to local minima.
type DepartureSolver = Callable[[Problem, float], list[CoarseSolution]]


class ArrivalObjective(Objective):
    """An objective with a target set, which also supports a departure window; see `departure`."""

    max_coarse_iterations: ClassVar[int]  # of IPOPT, for one coarse solution

    def find_goal_position(self, problem: Problem) -> complex:
        return problem.require_target_set().find_nearest_point(problem.origin)

    @abstractmethod
    def create_departure_solver(self, coarse_solver: CoarseSolver) -> DepartureSolver:
        """Return an approximate solver, to be called for successive departures of one problem."""

    def create_feasibility_problem(self, problem: Problem) -> Problem | None:
        """Return the minimum-time problem that decides feasibility, unless that is `problem`."""
        return None
