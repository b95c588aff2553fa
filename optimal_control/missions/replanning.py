"""Execution with replanning: a new plan at intervals, from the true pose, in the same forecast."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from navigation.task.cases import is_in_free_space
from navigation.trajectory import Trajectory
from optimal_control.batch import solve_problems
from optimal_control.missions.open_loop import get_plan_scales
from optimal_control.missions.vehicle import SimulatedVehicle
from optimal_control.problem import Plan, Problem, steers_by_heading
from optimal_control.problem_setup import build_problem
from optimal_control.scales import Scales
from optimal_control.simulation import Rollout
from solver.common.dates import parse_date
from solver.common.quantities import format_duration
from solver.errors import InputError

MAX_INTERVALS = 1000  # in the duration of the first plan; each interval costs one plan
MAX_REPLANS = 10 * MAX_INTERVALS  # ends a mission that takes far longer than planned
MAX_DRIFT = 0.25  # in arrival radii over the rest of a route; a larger drift shortens the interval


def parse_replan_interval(plans: Sequence[Plan], replan_every: float | str) -> float:
    """Return `replan_every` in the forecast's unit of time, after checking it against `plans`."""
    if any(plan.problem.objective.optimizes_speed for plan in plans):
        raise InputError("a minimum-energy plan cannot be replanned; omit `replan_every`")
    forecast = plans[0].problem.flow
    interval = math.nan if parse_date(replan_every) else forecast.time_of(replan_every)
    if not interval > 0:
        raise InputError(f"`replan_every` is {replan_every}; set a duration above 0")
    max_duration = max(plan.time if plan.route else plan.problem.horizon for plan in plans)
    if max_duration > MAX_INTERVALS * interval:
        min_interval = format_duration(1.05 * max_duration / MAX_INTERVALS, forecast.units.time, 2)
        raise InputError(
            f"`replan_every` is {replan_every}, so a mission would need over {MAX_INTERVALS:,} "
            f"plans; raise it to {min_interval} or more"
        )
    return interval


def execute_with_replanning(
    vehicle: SimulatedVehicle, plan: Plan, scales: Scales, max_interval: float
) -> tuple[Rollout, dict[str, float]]:
    """Follow `plan`, and replan after each `max_interval` and whenever a route ends in a miss.

    If replanning fails, the vehicle keeps its previous route. Without one it heads straight for the
    target. Returns the rollout, and the objective's measures with the counts of replans.
    """
    horizon, counts = vehicle.problem.horizon, {"replans": 0.0, "failed_replans": 0.0}
    route, route_start_time, drift_speed = None, 0.0, 0.0
    new_plan: Plan | None = plan
    while True:
        interval = max_interval
        if new_plan and new_plan.route:
            route, route_start_time = new_plan.route, vehicle.time
            scales = get_plan_scales(new_plan)
            vehicle.set_heading(route.theta[0])
            interval = min(interval, _limit_interval(new_plan, drift_speed))
        end_time = min(vehicle.time + interval, horizon)
        if route is None:
            vehicle.apply_controls(_steer_toward_target(vehicle), scales, vehicle.time, end_time)
        elif not vehicle.follow_route(route, scales, route_start_time, end_time):
            route = None
        if not vehicle.can_continue(horizon) or counts["replans"] == MAX_REPLANS:
            rollout, measures = vehicle.finish_mission("timeout")
            return rollout, measures | counts
        if new_plan and new_plan.route:
            drift_speed = _measure_drift_speed(vehicle, new_plan.route, route_start_time)
        new_plan = _replan_from_pose(plan.problem, vehicle)
        counts["replans"] += 1
        counts["failed_replans"] += not (new_plan and new_plan.route)


def _limit_interval(plan: Plan, drift_speed: float) -> float:
    """Return half the time to go if the drift could cause a miss that costs a full turn.

    A vehicle with a wide turning circle would drift again during each such turn, and never arrive.
    """
    problem, radius = plan.problem, plan.problem.task.arrival_radius
    if problem.target_set is None or problem.goal_geometry.axis:
        return math.inf
    turning_radius = problem.speed / problem.turn_limit
    if turning_radius <= 2 * radius or drift_speed * plan.time <= MAX_DRIFT * radius:
        return math.inf
    return max(plan.time / 2, 1e-3 / problem.turn_limit)  # with a floor, for a radius of 0


def _measure_drift_speed(vehicle: SimulatedVehicle, route: Trajectory, start_time: float) -> float:
    """Return the distance from the planned position, divided by the time since `route` began."""
    elapsed = min(vehicle.time - start_time, route.t[-1])
    planned = vehicle.projected.project_route(route.resample(np.array([0.0, elapsed])))
    error = abs(vehicle.position - complex(planned.x[-1], planned.y[-1]))
    return error / elapsed if elapsed else 0.0


def _replan_from_pose(original: Problem, vehicle: SimulatedVehicle) -> Plan | None:
    """Return a plan from the vehicle's pose, or None if the forecast does not cover that pose."""
    forecast, t = original.flow, original.t0 + vehicle.time
    task = original.task.pin_to_flow(forecast)
    x, y, theta = vehicle.pose
    x = float(forecast.geometry.wrap_x(x, original.target[0]))
    # A start inside the margin is valid, because the planner narrows the margin around it.
    is_free = is_in_free_space(forecast, task.replace(margin=0), np.array([x]), np.array([y]), t)[0]
    if not is_free or t >= forecast.end:
        return None
    # A route to a target keeps the whole time limit: even if it seems too slow, it is the best one.
    if original.target_set is None:
        task = task.replace(time_limit=vehicle.problem.horizon - vehicle.time)
    heading = "given" if original.heading == "free" else original.heading
    problem = build_problem(forecast, task, [x, y, theta, t, *original.target], heading)
    return next(solve_problems({0: problem}, workers=1))[1]


def _steer_toward_target(vehicle: SimulatedVehicle) -> Trajectory:
    """Return the controls of the fastest turn toward the target, with the others nominal.

    A vehicle that turns instantly is turned here.
    """
    problem, dynamics = vehicle.problem, vehicle.problem.dynamics
    heading = cmath.phase(problem.goal_geometry.axis or complex(*problem.target) - vehicle.position)
    controls = np.array(
        [[c.from_normalized(0) if c.nominal is None else c.nominal for c in dynamics.controls]]
    )
    duration = problem.horizon
    if problem.heading == "control" or steers_by_heading(dynamics):
        vehicle.set_heading(heading)
    elif "turn_rate" in dynamics.inputs:
        index = dynamics.inputs.index("turn_rate")
        turn = math.remainder(heading - vehicle.state[2], math.tau)
        if turn and turn * (turn_rate := problem.control_limits[int(turn > 0), index]) > 0:
            controls[0, index], duration = turn_rate, turn / turn_rate
    states = np.tile(vehicle.state, (2, 1))
    return Trajectory.from_states(dynamics, np.array([0, duration]), states, controls)
