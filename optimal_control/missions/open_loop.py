"""Open-loop execution of a plan: the vehicle applies the route's controls without feedback."""

from optimal_control.missions.vehicle import SimulatedVehicle
from optimal_control.problem import Plan
from optimal_control.projection import project_problem
from optimal_control.scales import Scales, get_problem_scales
from optimal_control.simulation import Rollout


def execute_open_loop(
    vehicle: SimulatedVehicle, plan: Plan, scales: Scales
) -> tuple[Rollout | None, dict[str, float]]:
    """Return the rollout, or None if `plan` has no route, and the objective's measures."""
    if plan.route is None:
        return None, {}
    problem, end_time = vehicle.problem, plan.problem.horizon
    if problem.target_set is not None:
        end_time = max(problem.task.time_limit, plan.time + scales.step)
    end_time = min(end_time, problem.flow.end - problem.t0)
    vehicle.set_heading(plan.route.theta[0])
    is_approaching = vehicle.follow_route(plan.route, scales, 0.0, end_time)
    return vehicle.finish_mission("timeout" if is_approaching else "missed")


def get_plan_scales(plan: Plan) -> Scales:
    """Return the scales with which `plan` was verified in its forecast."""
    problem = project_problem(plan.problem).planar
    return get_problem_scales(problem, plan.time if plan.time > 0 else problem.horizon)
