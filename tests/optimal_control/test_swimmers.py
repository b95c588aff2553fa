"""Plans for every kind of swimmer, checked by SciPy with independently written equations."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from navigation import Task
from navigation.swimmers.base import Control, Swimmer
from optimal_control import plan, reachable
from solver.errors import InputError

V = 0.8


class SinkingBoat(Swimmer):
    """Its controls act only through its extra states, and it has no top speed."""

    extra_states = ("surge", "yaw")
    sinking: float = 0.1

    def controls(self):
        return [Control("thrust", 0, 1), Control("rudder", -1, 1)]

    def rates(self, state, control, water):
        return (
            water.u + state.surge * np.cos(state.theta),
            water.v + state.surge * np.sin(state.theta) - self.sinking,
            state.yaw,
            2 * (control.thrust - state.surge),
            3 * (3 * control.rudder - state.yaw),
        )


def make_unit_vector(theta):
    return np.array([np.cos(theta), np.sin(theta)])


# Each takes the state s, the flow's velocity u and its gradient, and the controls.


def compute_point_rates(s, u, gradient, turn_rate, speed=V):
    return [*(u + speed * make_unit_vector(s[2])), turn_rate]


def compute_spheroid_rates(s, u, gradient, turn_rate):
    """Jeffery's equation in vector form, for an aspect ratio of 3, with gyrotaxis toward +y."""
    p, strain, spin = (
        make_unit_vector(s[2]),
        (gradient + gradient.T) / 2,
        (gradient - gradient.T) / 2,
    )
    p_rate = spin @ p + 0.8 * strain @ p + 0.3 * np.array([0, 1])
    return [*(u + V * p), turn_rate + p_rate @ make_unit_vector(s[2] + np.pi / 2)]


def compute_inertial_rates(s, u, gradient, turn_rate):
    return [*s[3:], turn_rate, *((u + V * make_unit_vector(s[2]) - s[3:]) / 0.3)]


def compute_boat_rates(s, u, gradient, thrust, rudder):
    velocity = u + s[3] * make_unit_vector(s[2]) - (0, 0.1)
    return [*velocity, s[4], 2 * (thrust - s[3]), 9 * rudder - 3 * s[4]]


SWIMMERS = {
    "direct": ("direct", compute_point_rates),
    "throttled": ("throttled", compute_point_rates),
    "spheroid": ({"kind": "spheroid", "aspect_ratio": 3, "gyrotaxis": 0.3}, compute_spheroid_rates),
    "inertial": ({"kind": "inertial", "response_time": 0.3}, compute_inertial_rates),
    "boat": (SinkingBoat(), compute_boat_rates),
}


@pytest.mark.parametrize("flow_name", ["eddies", "street"])
@pytest.mark.parametrize("kind", SWIMMERS)
def test_plan_matches_independent_integration(kind, flow_name, eddies):
    swimmer, compute_swimmer_rates = SWIMMERS[kind]
    flow, start, target = eddies, (-2, 0.2, 1), (1.5, 1)
    if flow_name == "street":
        flow, start, target = "street", (-9, -1, 1), (-12, 1)
    result = plan(flow, start, target, t0=0.7, task=Task(swimmer=swimmer))
    assert (result.status, result.reason) == ("solved", "")
    flow, route = result.problem.flow, result.route

    def compute_rates(t, s, *controls):
        point = *s[:2], 0.7 + t
        return compute_swimmer_rates(s, flow.velocity(*point), flow.gradient(*point), *controls)

    ground_velocity = flow.velocity(*start[:2], 0.7) + V * make_unit_vector(start[2])
    extra_states = {"inertial": ground_velocity, "boat": [0, 0]}.get(kind, [])
    state = [*start[:2], route.theta[0] if kind == "direct" else start[2], *extra_states]
    for n, controls in enumerate(route.interval_controls):
        span = route.t[n : n + 2]
        state = solve_ivp(compute_rates, span, state, args=controls, rtol=1e-9, atol=1e-9).y[:, -1]
    assert state == pytest.approx(route.states[-1], abs=1e-4)
    assert math.dist(state[:2], target) < 0.15 + 1e-5
    low, high = result.problem.control_limits
    assert ((low <= route.interval_controls) & (route.interval_controls <= high)).all()
    if kind in ("inertial", "boat"):
        assert math.isnan(result.lower_bound) and math.isnan(result.gap)
    else:
        assert 0 < result.gap < 0.2


def test_other_swimmers_converge_to_the_point_swimmer(eddies):
    def compute_time(swimmer, heading="given"):
        return plan(eddies, (-2, 0.2, 1), (1.5, 1), 0, Task(swimmer=swimmer), heading).time

    point_time, direct_time = compute_time("point"), compute_time("direct")
    assert direct_time == pytest.approx(compute_time("point", "control"), rel=1e-6)
    assert compute_time("throttled") <= point_time * (1 + 1e-4)
    assert compute_time("spheroid", "control") == pytest.approx(direct_time, rel=1e-4)
    times = [compute_time({"kind": "inertial", "response_time": t}) for t in (0.08, 0.04, 0.02)]
    assert times[0] > times[1] > times[2] > point_time
    extrapolated = (times[0] - 6 * times[1] + 8 * times[2]) / 3  # to a response time of 0
    assert extrapolated == pytest.approx(point_time, rel=1e-3)


def test_spheroid_with_negligible_steering_follows_jefferys_orbit(linear_flow):
    # In the shear (y, 0), from θ = 0, tan θ = −tan(r t / (r² + 1)) / r.
    def compute_theta(t):
        return -np.arctan(np.tan(0.3 * t) / 3)

    def compute_rates(t, position):
        return V * make_unit_vector(compute_theta(t)) + (position[1], 0)

    target = solve_ivp(compute_rates, (0, 4), (0, 0), rtol=1e-10).y[:, -1]
    task = Task(swimmer={"kind": "spheroid", "aspect_ratio": 3}, turn_limit=1e-4)
    route = plan(linear_flow([[0, 1], [0, 0]]), (0, 0, 0), target, task=task).route
    assert route.theta == pytest.approx(compute_theta(route.t), abs=2e-3)


def test_free_heading_sets_the_initial_velocity_of_an_inertial_swimmer(still):
    result = plan(still, (0, 0), (2, 1), task=Task(swimmer="inertial"))
    assert result.time == pytest.approx((math.sqrt(5) - 0.15) / V, rel=1e-4)


def test_time_of_a_boat_that_accelerates_from_rest(still):
    result = plan(still, (0, 0, 0), (3.15, 0), task=Task(swimmer=SinkingBoat(sinking=0)))
    expected = brentq(lambda t: t - (1 - math.exp(-2 * t)) / 2 - 3, 0, 9)
    assert result.time == pytest.approx(expected, rel=1e-4)


def test_swimmer_without_a_top_speed_is_never_proved_unreachable():
    task = Task(swimmer="inertial", max_steps=30)
    assert plan("uniform", (-8, 0, 0), (-4, 0), task=task).status == "failed"
    with pytest.raises(InputError, match="top speed"):
        reachable("uniform", -8, 0, (-4, 0), task=task)


def test_unsupported_swimmers_are_rejected(still):
    class Branching(Swimmer):
        def rates(self, state, control, water):
            return max(np.cos(state.theta), 0.0), np.sin(state.theta), control.turn_rate

    with pytest.raises(InputError, match="cannot differentiate `rates` of the swimmer 'branching'"):
        plan(still, (0, 0, 0), (1, 0), task=Task(swimmer=Branching()))
    with pytest.raises(InputError, match="no turn_rate"):
        plan(still, (0, 0), (1, 0), task=Task(swimmer=SinkingBoat()), heading="control")
