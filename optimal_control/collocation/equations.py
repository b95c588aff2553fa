"""The equations of Hermite–Simpson collocation, each as an element for one interval or one point.

With the states s, their rates f = `rates`(s, a, flow), and controls a that are constant over an
interval of length h whose ends are 0 and 1:

    s₁ − s₀ = h (f₀ + 4 f½ + f₁) / 6          Simpson's rule
    s½ = (s₀ + s₁) / 2 + h (f₀ − f₁) / 8      the midpoint lies on the Hermite cubic

T is the travel time, and t0 the departure time. The variables are measured from the start and
divided by the problem's scales, so IPOPT solves the same program in any units.
"""

import copy
import warnings
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import casadi
import numpy as np

from navigation.swimmers.dynamics import FLOW_SAMPLE_NAMES, POSE_NAMES
from navigation.trajectory import Trajectory
from optimal_control.collocation.nlp import Element, ElementInputs, SolverCache
from optimal_control.collocation.taylor_flow import TaylorFlow
from optimal_control.problem import Problem
from optimal_control.scales import Scales
from optimal_control.simulation import get_state_units
from solver.errors import InputError

# In length scales. Newton's method does not converge at the apex of the distance from a station.
DISTANCE_SMOOTHING = 0.01
# The unit of power is the seed's mean, but at least this fraction of the reference power.
MIN_POWER_UNIT = 0.01
# Regularisation of the energy. Without it, a drifting swimmer's heading and arrival time are free.
TURN_RATE_WEIGHT = 1e-4  # of the squared turn rate, in the unit of power
TIME_WEIGHT = 1e-5  # of the travel time, in the reference power

_NO_CONSTRAINTS = casadi.SX(0, 1)


class Equations:
    """The elements of one problem, built on first use, in units that suit routes like `seed`."""

    def __init__(self, problem: Problem, seed: Trajectory, scales: Scales) -> None:
        self.problem, self.seed, self.scales = problem, seed, scales
        dynamics, axis = problem.dynamics, problem.goal_geometry.axis
        self.taylor_flow = TaylorFlow(problem.flow, dynamics.uses_gradient, 2)
        self.pointwise_flow = TaylorFlow(problem.flow, dynamics.uses_gradient, 0)
        self.state_units = get_state_units(seed, scales)
        self.state_origin = np.append(problem.start[:2], np.zeros(len(self.state_units) - 2))
        self.control_units = np.array(
            [
                1 / scales.step if name == "turn_rate" else control.high - control.low
                for name, control in zip(dynamics.inputs, dynamics.controls, strict=True)
            ]
        )
        self.time_origin = problem.t0
        self.target = (problem.target - self.state_origin[:2]) / scales.length
        self.axis = np.array([axis.real, axis.imag])
        self.solver_cache: SolverCache = {}
        self._energy_cost: Element | None = None

    def with_problem(self, problem: Problem) -> Self:
        """Return a copy that shares the elements, for a problem with another departure time."""
        other = copy.copy(self)
        other.problem = problem
        return other

    @cached_property
    def interval_defects(self) -> Element:
        """Both equations. Variables: s₀, s½, s₁, a, T, t0. Parameters: each point's t / T."""
        n, sample_size = len(self.state_units), self.taylor_flow.sample_size
        length, time = self.scales
        splits = np.cumsum([0, n, n, n, len(self.control_units), 1, 1]).tolist()

        def compute_defects(inputs: ElementInputs) -> tuple[Any, Any]:
            *s, a, duration, departure = casadi.vertsplit(inputs.variables, splits)
            *ds, _, d_duration, d_departure = casadi.vertsplit(inputs.offsets, splits)
            f = []
            for k, samples in enumerate(casadi.vertsplit(inputs.samples, sample_size)):
                fraction = inputs.parameters[k]
                dx, dy = length * ds[k][0], length * ds[k][1]
                offsets = dx, dy, time * (d_departure + fraction * d_duration)
                t = self.time_origin + time * (departure + fraction * duration)
                flow_sample = self.taylor_flow.evaluate_flow(samples, t, offsets)
                f.append(self._compute_scaled_rates(s[k], a, flow_sample))
            h = (inputs.parameters[2] - inputs.parameters[0]) * duration
            simpson = s[2] - s[0] - h * (f[0] + 4 * f[1] + f[2]) / 6
            hermite = s[1] - (s[0] + s[2]) / 2 - h * (f[0] - f[2]) / 8
            return 0, casadi.vertcat(simpson, hermite)

        return Element(compute_defects, splits[-1], 3, 3 * sample_size)

    @cached_property
    def clearance(self) -> Element:
        """The distance from obstacles. Variables: x, y, T, t0. Parameter: the point's t / T."""
        length, time = self.scales

        def compute_clearance(inputs: ElementInputs) -> tuple[Any, Any]:
            dx, dy, d_duration, d_departure = casadi.vertsplit(inputs.offsets)
            offsets = (
                length * dx,
                length * dy,
                time * (d_departure + inputs.parameters * d_duration),
            )
            return 0, self.taylor_flow.evaluate_clearance(inputs.samples, offsets) / length

        return Element(compute_clearance, 4, 1, self.taylor_flow.sample_size)

    @cached_property
    def initial_condition(self) -> Element:
        """The extra states minus those that the heading implies. Variables: θ, extra states."""
        problem = self.problem
        flow_sample = dict(zip(FLOW_SAMPLE_NAMES, problem.initial_flow_sample, strict=True))

        def compute_residual(inputs: ElementInputs) -> tuple[Any, Any]:
            pose = dict(zip(POSE_NAMES, (*problem.start[:2], inputs.variables[0]), strict=True))
            arguments = SimpleNamespace(**pose), SimpleNamespace(**flow_sample)
            initial = self._trace_method(problem.dynamics.swimmer.initial, *arguments)
            return 0, inputs.variables[1:] - initial / self.state_units[3:]

        return Element(compute_residual, len(self.state_units) - 2)

    @cached_property
    def disc_arrival(self) -> Element:
        """Arrival in a disc, with an exact penalty on the miss.

        Variables: the final x and y, the arrival point in the unit disc, and four slacks.
        Parameters: the radius and the penalty. Without slacks, a target just out of reach would
        make the program infeasible, which IPOPT can take minutes to detect.
        """

        def compute_arrival(inputs: ElementInputs) -> tuple[Any, Any]:
            end, point, positive_slack, negative_slack = casadi.vertsplit(inputs.variables, 2)
            radius, penalty = casadi.vertsplit(inputs.parameters)
            miss = end - self.target - radius * point + (positive_slack - negative_slack) / penalty
            cost = casadi.sum1(positive_slack + negative_slack)
            return cost, casadi.vertcat(miss, casadi.sumsqr(point))

        return Element(compute_arrival, 8, 2)

    @cached_property
    def half_plane_arrival(self) -> Element:
        """The distance from the target line. Variables: final x, y, a slack. Parameter: penalty."""

        def compute_arrival(inputs: ElementInputs) -> tuple[Any, Any]:
            end, slack = casadi.vertsplit(inputs.variables, [0, 2, 3])
            return slack, casadi.dot(self.target - end, self.axis) - slack / inputs.parameters

        return Element(compute_arrival, 3, 1)

    @cached_property
    def time_cost(self) -> Element:
        """The cost weight × T, and the arrival time. Variables: T, t0. Parameter: the weight."""

        def compute_cost(inputs: ElementInputs) -> tuple[Any, Any]:
            return inputs.parameters * inputs.variables[0], casadi.sum1(inputs.variables)

        return Element(compute_cost, 2, 1)

    def get_energy_cost(self, reference_power: float) -> Element:
        """Return one interval's energy. Variables: a, T. Parameter: the interval's h / T.

        The element is cached, so only the first call's `reference_power` is used.
        """
        if self._energy_cost is not None:
            return self._energy_cost
        problem, power = self.problem, self.problem.task.power
        time_cost = TIME_WEIGHT * reference_power
        mean_power = problem.compute_energy(self.seed) / self.seed.t[-1]
        power_unit = max(mean_power, MIN_POWER_UNIT * reference_power)

        def compute_cost(inputs: ElementInputs) -> tuple[Any, Any]:
            *a, duration = casadi.vertsplit(inputs.variables * np.append(self.control_units, 1))
            control = dict(zip(problem.dynamics.inputs, a, strict=True))
            turning = (control.get("turn_rate", 0) * self.scales.time) ** 2
            rate = (power(control["speed"]) + time_cost) / power_unit + TURN_RATE_WEIGHT * turning
            return inputs.parameters * duration * rate, _NO_CONSTRAINTS

        self._energy_cost = Element(compute_cost, len(self.control_units) + 1, 1)
        return self._energy_cost

    @cached_property
    def displacement_cost(self) -> Element:
        """Minus the displacement along the goal's axis. Variables: the final x and y."""
        return Element(
            lambda inputs: (-casadi.dot(inputs.variables, self.axis), _NO_CONSTRAINTS), 2
        )

    @cached_property
    def distance_cost(self) -> Element:
        """One term of the distance's integral. Variables: x, y, T. Parameter: its weight / T."""

        def compute_cost(inputs: ElementInputs) -> tuple[Any, Any]:
            position, duration = casadi.vertsplit(inputs.variables, [0, 2, 3])
            distance = casadi.sqrt(casadi.sumsqr(position - self.target) + DISTANCE_SMOOTHING**2)
            return inputs.parameters * duration * distance, _NO_CONSTRAINTS

        return Element(compute_cost, 3, 1)

    @cached_property
    def termination_cost(self) -> Element:
        """The distance's integral from an early termination to the time limit. Variable: T."""
        horizon = self.problem.horizon / self.scales.time
        diagonal = self.problem.diagonal / self.scales.length
        return Element(lambda inputs: (diagonal * (horizon - inputs.variables), _NO_CONSTRAINTS), 1)

    def _compute_scaled_rates(self, state: Any, control: Any, flow_sample: tuple[Any, ...]) -> Any:
        """Return the swimmer's rates, with `state`, `control` and the result in scaled units."""
        state = casadi.vertsplit(self.state_origin + state * self.state_units)
        control = casadi.vertsplit(control * self.control_units)
        rates = self._trace_method(self.problem.compute_rates, state, control, flow_sample)
        return rates * (self.scales.time / self.state_units)

    def _trace_method(self, method: Callable[..., Any], *symbols: Any) -> Any:
        """Call the swimmer's code on CasADi symbols, and return its results as one column."""
        try:
            with warnings.catch_warnings():
                # CasADi warns of new rules for NumPy's functions, which do not affect scalars.
                warnings.filterwarnings("ignore", r"\s*casadi", FutureWarning)
                return casadi.SX(casadi.vertcat(*method(*symbols)))
        except Exception as error:  # CasADi also raises the base class
            name = method.__name__.removeprefix("compute_")  # the swimmer's own method is `rates`
            raise InputError(
                f"the planner cannot differentiate `{name}` of the swimmer "
                f"'{self.problem.task.swimmer.kind}'; use only arithmetic and NumPy's functions, "
                "with np.maximum and np.minimum in place of `if`, max and min"
            ) from error
