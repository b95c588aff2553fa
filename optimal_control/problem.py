"""The optimal-control problem, the interface of its objective, and its solution."""

import cmath
import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, get_args

import numpy as np

from navigation.swimmers.base import HeadingControl
from navigation.swimmers.dynamics import Dynamics
from navigation.swimmers.integrator import GoalGeometry
from navigation.task.task import Task
from navigation.trajectory import Trajectory
from optimal_control.target_sets import TargetSet, get_target_set_type
from solver.common.settings import make_unknown_name_error
from solver.errors import InputError
from wakes.flow import Flow
from wakes.projection import Limits

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# "given": the initial heading is fixed. "free": it is optimised. "control": the heading is a
# control at all times, so there is no turn limit.
HeadingMode = Literal["given", "free", "control"]
Status = Literal["solved", "unreachable", "failed"]


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """One optimal-control problem. Build it with `problem_setup`.

    Problems compare by identity, which lets the planner's stages cache results for each one.

    Attributes
    ----------
    flow, task
        The flow, and the swimmer, goal, region and time limit.
    start, target
        The initial pose (x, y, theta) and the target position (x, y).
    t0
        The departure time, on the flow's clock.
    heading
        How the heading is constrained.
    window
        The earliest and latest departure times, if the departure is optimised.
    objective
        What is minimised.
    """

    flow: Flow
    task: Task
    start: tuple[float, float, float]
    target: tuple[float, float]
    t0: float = 0.0
    heading: HeadingMode = "given"
    window: tuple[float, float] | None = None
    objective: Objective = dataclasses.field(kw_only=True)

    def with_departure(self, t0: float) -> Self:
        """Return this problem with the fixed departure time `t0`."""
        return dataclasses.replace(self, t0=float(t0), window=None)

    @property
    def case(self) -> list[float]:
        """The row (x, y, theta, t0, target_x, target_y) of a table of cases."""
        return [*self.start, self.t0, *self.target]

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `plan` that select the objective and the departure window."""
        return ({"depart_between": self.window} if self.window else {}) | self.objective.options

    # Geometry. Positions are complex numbers x + iy.

    @property
    def origin(self) -> complex:
        """The start position."""
        return complex(*self.start[:2])

    @cached_property
    def goal_geometry(self) -> GoalGeometry:
        """The region and the arrival condition, in the form that compiled kernels take."""
        return self.task.get_goal_geometry(self.flow)._replace(step_ends_only=False)

    @cached_property
    def target_set(self) -> TargetSet | None:
        """The positions at which a route ends. None for the goals `direction` and `station`."""
        set_type, geometry = get_target_set_type(self.task), self.goal_geometry
        return set_type(complex(*self.target), geometry.axis, geometry.radius) if set_type else None

    def require_target_set(self) -> TargetSet:
        """Return `target_set`, for code that applies only to problems that have one."""
        assert self.target_set is not None
        return self.target_set

    @cached_property
    def goal_position(self) -> complex:
        """The position nearest to the start at which the goal is met."""
        return self.objective.find_goal_position(self)

    @cached_property
    def distance(self) -> float:
        """The distance from the start to `goal_position`; 0 if it is only rounding error."""
        distance = abs(self.goal_position - self.origin)
        rounding_error = 1e-9 * max(abs(self.origin), self.goal_geometry.radius)
        return distance if distance > rounding_error else 0.0

    @property
    def bearing(self) -> complex:
        """A unit vector toward the goal. Grids aligned with it rotate with the problem."""
        offset = complex(*self.target) - self.origin
        return self.goal_geometry.axis or cmath.rect(1, cmath.phase(offset))

    @cached_property
    def limits(self) -> Limits:
        """The region, as (x min, x max, y min, y max)."""
        return self.task.get_limits(self.flow)

    @property
    def diagonal(self) -> float:
        """The length of the region's diagonal, in projected coordinates."""
        geometry = self.goal_geometry
        return math.hypot(geometry.right - geometry.left, geometry.top - geometry.bottom)

    @cached_property
    def max_scale_factor(self) -> float:
        """The maximum scale factor of the map projection in the region; 1 on a plane."""
        return max(map(self.flow.field.scale, self.limits[2:]))

    # Time and cost.

    @property
    def time_limit(self) -> float:
        """The maximum travel time that the task or the objective allows."""
        return self.objective.get_time_limit(self.task)

    @property
    def horizon(self) -> float:
        """The maximum travel time: `time_limit`, or less if the flow's record ends sooner."""
        return min(self.time_limit, self.flow.end - self.t0)

    def is_before_horizon(self, time: float) -> bool:
        """Return whether `time` is less than `horizon` by more than rounding error."""
        return bool(time < self.horizon * (1 - 1e-9))

    @property
    def measure_names(self) -> tuple[str, ...]:
        """The fields of `Plan` that only this objective fills."""
        return self.objective.measure_names

    def compute_cost(self, route: Trajectory) -> float:
        """Return the value of the objective for `route`."""
        return self.objective.compute_cost(self, route)

    def compute_energy(self, route: Trajectory) -> float:
        """Return the integral of the task's power, at the task's speed unless that is a control."""
        speed = route.controls.get("speed", np.full(len(route.t), self.task.speed))
        return float(self.task.power(speed[:-1]) @ np.diff(route.t))

    # The swimmer.

    @cached_property
    def dynamics(self) -> Dynamics:
        """The swimmer's equations of motion."""
        return self.task.dynamics

    @cached_property
    def speed(self) -> float:
        """The swimmer's top speed relative to the flow, or its nominal speed if it has none."""
        return float(self.dynamics.swimmer.top_speed() or self.task.speed)

    @property
    def has_top_speed(self) -> bool:
        """Whether the swimmer states a top speed, which a lower bound requires."""
        return self.dynamics.swimmer.top_speed() is not None

    @property
    def chooses_heading(self) -> bool:
        """Whether the initial heading is optimised."""
        return self.heading != "given" or steers_by_heading(self.dynamics)

    @property
    def turn_limit(self) -> float:
        """The maximum of |dθ/dt|; infinite if the swimmer states none."""
        return math.inf if self.heading == "control" else self.dynamics.swimmer.top_turn_rate()

    @property
    def control_limits(self) -> np.ndarray:
        """The lower and upper bounds of the controls, shape (2, controls)."""
        limits = np.array([(c.low, c.high) for c in self.dynamics.controls], float)
        if self.heading == "control" or steers_by_heading(self.dynamics):
            limits[self.dynamics.inputs.index("turn_rate")] = -math.inf, math.inf
        return limits.T

    @property
    def initial_flow_sample(self) -> tuple[float, ...]:
        """The flow at the start: (t, u, v, du/dx, dv/dx, du/dy, dv/dy)."""
        return self.t0, *np.concatenate(self.flow.derivatives(*self.start[:2], self.t0)[:3])

    def compute_rates(
        self, state: Sequence[Any], control: Sequence[Any], flow_sample: Sequence[Any]
    ) -> Any:
        """Return d(state)/dt in projected coordinates, for numbers, arrays or CasADi symbols.

        The projection's scale factor k multiplies the ground velocity and the flow's gradients.
        """
        k = self.flow.field.scale(state[1])
        flow_sample = *flow_sample[:3], *(k * gradient for gradient in flow_sample[3:])
        x_rate, y_rate, *other_rates = self.dynamics.compute_rates(state, control, flow_sample)
        return k * x_rate, k * y_rate, *other_rates

    def get_initial_states(self, poses: np.ndarray) -> np.ndarray:
        """Return the full states, shape (n, states), for initial `poses` of shape (n, 3)."""
        times = np.full(len(poses), self.t0)
        states = self.dynamics.compute_initial_states(self.flow, poses.T, times)
        return np.ascontiguousarray(states.T, float)


class CollocationTerms(Protocol):
    """The terms from which an objective composes its nonlinear program; see `Transcription`."""

    def add_arrival_constraint(self) -> None: ...
    def add_time_cost(self, weight: float) -> None: ...
    def add_energy_cost(self, reference_power: float) -> None: ...
    def add_displacement_cost(self) -> None: ...
    def add_distance_cost(self) -> None: ...


class Objective(ABC):
    """What a problem minimises, and the method that solves it.

    The stages of the planner depend only on this interface. The subclasses are in `objectives`.
    """

    description: ClassVar[str]  # an adjective for "route", such as "minimum-time"
    measure_names: ClassVar[tuple[str, ...]] = ()  # the keys of `compute_measures`
    time_limit_parameter: ClassVar[str] = "time_limit"  # named in remedies
    optimizes_speed: ClassVar[bool] = False  # the cost is the task's power at the `speed` control
    min_step_count: ClassVar[int] = 40  # of the beam search, even in a uniform flow
    # Whether to retry on a channel mesh if collocation fails or worsens a seed near an obstacle.
    retries_near_obstacles: ClassVar[bool] = True

    @abstractmethod
    def solve(self, problem: Problem, region: Limits) -> Plan:
        """Return the plan of a planar `problem` at its fixed departure time.

        `region` is the problem's region in user coordinates, for messages.
        """

    @abstractmethod
    def compute_cost(self, problem: Problem, route: Trajectory) -> float:
        """Return the quantity to minimise."""

    @abstractmethod
    def find_goal_position(self, problem: Problem) -> complex:
        """Return the position nearest to the start at which the goal is met."""

    @abstractmethod
    def add_collocation_terms(self, problem: Problem, terms: CollocationTerms) -> None:
        """Add the cost and the terminal constraints to the nonlinear program."""

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `plan` that select this objective."""
        return {}

    def adapt_task(self, task: Task, heading: HeadingMode) -> tuple[Task, HeadingMode]:
        """Return the task and heading mode to plan with, or raise if they do not apply."""
        return task, heading

    def get_time_limit(self, task: Task) -> float:
        """Return the maximum travel time."""
        return task.time_limit

    def check_search_time(self, problem: Problem, max_search_time: float) -> None:
        """Raise `InputError` if the search must cover more than `max_search_time`."""
        if max_search_time < problem.horizon:
            raise InputError(
                f"the time limit of {problem.horizon:g} exceeds the planner's maximum search time "
                f"in this flow, {max_search_time:.3g}; lower `{self.time_limit_parameter}`"
            )

    def compute_running_cost(self, problem: Problem, positions: np.ndarray) -> np.ndarray | None:
        """Return the cost per unit time at `positions` (n, 2), or None if it is uniform."""
        return None

    def compute_measures(
        self, problem: Problem, route: Trajectory, diagonal: float
    ) -> dict[str, float]:
        """Return the values of `measure_names`, as `navigation.evaluate` defines them.

        `diagonal` is the distance that evaluation counts after an early termination.
        """
        return {}

    def compute_gap(self, time: float, lower_bound: float) -> float:
        """Return the relative optimality gap of a route of duration `time`."""
        return 1 - lower_bound / time if time else 0.0


@dataclasses.dataclass(frozen=True, repr=False)
class Plan:
    """The solution of a `Problem`. Numbers that do not apply are NaN.

    Attributes
    ----------
    problem : Problem
        The problem, at the chosen departure time.
    status : {"solved", "unreachable", "failed"}
        "unreachable" means that a lower bound excludes every route.
    reason : str
        The cause and a remedy if the problem is not solved; otherwise any caveat.
    time : float
        The travel time, from a simulation of the route's controls in the exact flow.
    miss : float
        The final distance from the target, or from the target line, in that simulation.
    lower_bound : float
        A lower bound on the travel time of every route.
    front_time : float
        The travel time of the beam search's route, before collocation.
    route : Trajectory or None
        The states and controls, at times that start at 0.
    score : float
        For the goal `direction`: the displacement, divided by speed × time limit.
    mean_distance : float
        For the goal `station`: the mean distance from the target.
    energy : float
        For the objective "energy": the energy of the route.
    departures : dict of numpy.ndarray, or None
        For a departure window: `t0`, `time` and any `energy` of each sampled departure.
    """

    problem: Problem
    status: Status
    reason: str = ""
    time: float = math.nan
    miss: float = math.nan
    lower_bound: float = math.nan
    front_time: float = math.nan
    route: Trajectory | None = None
    score: float = math.nan
    mean_distance: float = math.nan
    energy: float = math.nan
    departures: Mapping[str, np.ndarray] | None = None

    def __post_init__(self) -> None:
        if self.route is not None:  # the flow gives the route its dates and its plot's background
            object.__setattr__(self, "route", self.route.with_flow(self.problem.flow, self.t0))

    @property
    def t0(self) -> float:
        """The departure time, on the flow's clock."""
        return self.problem.t0

    @property
    def gap(self) -> float:
        """The maximum fraction of `time` that any other route could save."""
        return self.problem.objective.compute_gap(self.time, self.lower_bound)

    def require_route(self) -> Trajectory:
        """Return `route`, or raise `InputError` if the plan is not solved."""
        if self.route is None:
            raise InputError(f"the plan's status is '{self.status}', so it has no route")
        return self.route

    def to_dataframe(self) -> pd.DataFrame:
        """Return the route with one row for each time; see `Trajectory.to_dataframe`."""
        return self.require_route().to_dataframe()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the route over the flow at the departure time, and return the axes."""
        return self.require_route().plot(ax)

    def __repr__(self) -> str:
        fields = [f"status={self.status!r}"]
        if self.problem.window:
            fields.append(f"t0={self.t0:.6g}")
        for name in "time", "lower_bound", *self.problem.measure_names:
            if not math.isnan(value := getattr(self, name)):
                fields.append(f"{name}={value:.6g}")
        if self.reason:
            fields.append(f"reason={self.reason!r}")
        return f"Plan({', '.join(fields)})"


def steers_by_heading(dynamics: Dynamics) -> bool:
    """Return whether one of the swimmer's controls sets its heading directly."""
    return any(isinstance(control, HeadingControl) for control in dynamics.controls)


def has_target_set(task: Task) -> bool:
    """Return whether routes end at a target set. Raises `InputError` for a custom goal."""
    return get_target_set_type(task) is not None


def check_plannable(task: Task, heading: str = "given") -> None:
    """Raise `InputError` if the planner does not support the task's goal or `heading`."""
    if heading not in get_args(HeadingMode):
        raise make_unknown_name_error("heading", heading, list(get_args(HeadingMode)))
    get_target_set_type(task)
    if heading == "control" and "turn_rate" not in task.dynamics.inputs:
        raise InputError(
            f'`heading="control"` removes the limit on turn_rate, but the swimmer '
            f"'{task.swimmer.kind}' has no turn_rate control; "
            'set `heading="given"` or `heading="free"`'
        )
