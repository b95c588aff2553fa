"""The flow as local Taylor polynomials, which CasADi can differentiate.

Flows are sampled by compiled code, which is opaque to CasADi. So the flow enters each equation as
its Taylor polynomial about the current point, whose first and second derivatives there are exact.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import casadi
import numpy as np

from solver.common.jit import kernel
from wakes.fields import ScalarSplines
from wakes.flow import Flow
from wakes.sampler import VelocityField, derivative
from wakes.street import Street, compute_smoothed_velocity

Order = tuple[int, ...]  # of a partial derivative, in x, y and t
VALUE, D_DX, D_DY = (0, 0, 0), (1, 0, 0), (0, 1, 0)


class TaylorFlow:
    """Samples the Taylor coefficients of a flow, and evaluates its polynomials.

    The samples of one point are (u, v) for each of `velocity_orders`, followed by the clearance
    for each of `clearance_orders`.

    Parameters
    ----------
    flow
        The flow.
    uses_gradient
        Whether the swimmer's rates depend on the velocity gradient.
    derivative_order
        How often those rates will be differentiated.
    """

    def __init__(self, flow: Flow, uses_gradient: bool, derivative_order: int) -> None:
        self.flow, self.uses_gradient = flow, uses_gradient
        degree = derivative_order + uses_gradient
        orders = itertools.product(
            range(degree + 1), range(degree + 1), range(derivative_order + 1)
        )
        self.velocity_orders = tuple(order for order in orders if sum(order) <= degree)
        orders = itertools.product(range(3), range(3), range(3 if flow.obstacles_move else 1))
        self.clearance_orders = tuple(order for order in orders if sum(order) <= 2)
        self.sample_size = 2 * len(self.velocity_orders) + len(self.clearance_orders)
        self.has_kinks = isinstance(flow.field, Street)

    def sample_points(
        self, points: np.ndarray, smoothing: float, with_clearance: bool = False
    ) -> np.ndarray:
        """Return the samples, shape (n, sample_size), at `points` (x, y, t) of shape (n, 3).

        The vortex street's kinks are smoothed over the width `smoothing`, since Newton's method
        does not converge across them.
        """
        flow, samples = self.flow, np.zeros((len(points), self.sample_size))
        orders, offset = self.velocity_orders, 2 * len(self.velocity_orders)
        if isinstance(flow.field, Street):
            samples[:, :offset] = _sample_street(flow.field, orders, points, smoothing)
            samples[:, :2] += flow.field.constant
        else:
            _sample_field(flow.field, points, np.array(orders), samples, 0)
        if with_clearance:
            _sample_field(flow.obstacles, points, np.array(self.clearance_orders), samples, offset)
        return samples

    def evaluate_flow(
        self, samples: Any, t: Any, offsets: Sequence[Any] | None = None
    ) -> tuple[Any, ...]:
        """Return (t, u, v, du/dx, dv/dx, du/dy, dv/dy) at `offsets` (dx, dy, dt) from a point.

        The gradient is 0 unless the swimmer uses it.
        """
        values = [t]
        for order in (VALUE, D_DX, D_DY) if self.uses_gradient else (VALUE,):
            for component in range(2):
                derivatives = {
                    key: samples[2 * n + component] for n, key in enumerate(self.velocity_orders)
                }
                values.append(
                    _evaluate_taylor(derivatives, order, offsets) if offsets else derivatives[order]
                )
        return *values, *[0.0] * (7 - len(values))

    def evaluate_clearance(self, samples: Any, offsets: Sequence[Any]) -> Any:
        """Return the distance from obstacles at `offsets` (dx, dy, dt) from a point."""
        offset = 2 * len(self.velocity_orders)
        derivatives = {key: samples[offset + n] for n, key in enumerate(self.clearance_orders)}
        return _evaluate_taylor(derivatives, VALUE, offsets)


def _evaluate_taylor(derivatives: dict[Any, Any], order: Order, offsets: Sequence[Any]) -> Any:
    """Return the Taylor polynomial of the derivative `order`, from the higher `derivatives`."""
    total = 0
    for higher_order, value in derivatives.items():
        powers = np.subtract(higher_order, order).tolist()
        if min(powers) >= 0:
            factors = (d**n / math.factorial(n) for d, n in zip(offsets, powers, strict=True) if n)
            total += value * math.prod(factors)
    return total


def _sample_street(
    street: Street, orders: tuple[Order, ...], points: np.ndarray, smoothing: float
) -> np.ndarray:
    values = np.empty((len(points), 2 * len(orders)))
    widths = np.full(len(points), smoothing)
    function: Any = _build_street_derivatives(street, orders, len(points))
    buffer, evaluate = function.buffer()  # much faster than calling the function
    buffer.set_arg(0, points.data)
    buffer.set_arg(1, widths.data)
    buffer.set_res(0, values.data)
    evaluate()
    return values


@functools.lru_cache(maxsize=16)
def _build_street_derivatives(
    street: Street, orders: tuple[Order, ...], point_count: int
) -> casadi.Function:
    """Return a function from (points, smoothing widths) to the smoothed street's derivatives."""
    if point_count > 1:
        return _build_street_derivatives(street, orders, 1).map(point_count)
    symbol: Any = casadi.SX.sym
    point, smoothing = symbol("point", 3), symbol("smoothing")
    x, y, t = casadi.vertsplit(point)
    derivatives: dict[Order, Any] = {
        VALUE: casadi.vertcat(*compute_smoothed_velocity(street, x, y, t, smoothing, casadi))
    }
    for order in orders[1:]:
        axis = int(np.flatnonzero(order)[0])
        lower_order = tuple(n - (k == axis) for k, n in enumerate(order))
        derivatives[order] = casadi.cse(casadi.jacobian(derivatives[lower_order], point[axis]))
    values = casadi.densify(casadi.vertcat(*derivatives.values()))
    return casadi.Function("street", [point, smoothing], [values], {"cse": True})


@kernel
def _sample_field(
    field: VelocityField | ScalarSplines,
    points: np.ndarray,
    orders: np.ndarray,
    samples: np.ndarray,
    first_column: int,
) -> None:
    """Write each component of each derivative in `orders` (k, 3) to `samples`."""
    for n in range(len(points)):
        x, y, t = points[n, 0], points[n, 1], points[n, 2]
        for k in range(len(orders)):
            values = derivative(field, x, y, t, orders[k, 0], orders[k, 1], orders[k, 2])
            for component in range(len(values)):
                samples[n, first_column + len(values) * k + component] = values[component]
