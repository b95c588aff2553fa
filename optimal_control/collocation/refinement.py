"""Refinement of a seed into a locally optimal route that is verified in the exact flow."""

from navigation.trajectory import Trajectory
from optimal_control.collocation.channels import ChannelTranscription, is_near_obstacles
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.mesh import Schedule, solve_with_mesh_refinement
from optimal_control.collocation.transcription import Relaxation, Transcription
from optimal_control.collocation.verification import VerifiedSolution, verify_by_simulation
from optimal_control.problem import Problem
from optimal_control.scales import Scales
from optimal_control.search.seeds import BEAM_RESOLUTION
from optimal_control.simulation import Rollout, get_route_scales
from solver.common.interrupts import defer_interrupts
from solver.errors import ComputationError

MAX_MARGIN_COST = 2e-5  # the fraction of the cost that the arrival margin is tuned to add
MIN_ARRIVAL_MARGIN = 1e-6  # in length scales; ten times IPOPT's tolerance

# For a seed that arrives: heavy smoothing first, which is reduced on each finer mesh.
DEFAULT_SCHEDULE = Schedule(
    0.1,
    [Relaxation(smoothing=0.05, barrier=1e-4), Relaxation(smoothing=0.015), Relaxation()],
)
# For a seed that misses. The small trust region keeps it from sliding to a later pass.
NEAR_MISS_SCHEDULE = Schedule(
    0.1, [Relaxation(smoothing=0.015, trust_radius=0.35), Relaxation(trust_radius=0.35)]
)
# For a seed that the default schedule lost: a fine mesh that stays close to it.
CONSERVATIVE_SCHEDULE = Schedule(
    0.04, [Relaxation(min_clearance=2e-3, miss_penalty=3e4, trust_radius=0.18, barrier=1e-6)]
)
CHANNEL_SCHEDULE = Schedule(0.1, [Relaxation(max_iterations=300)], ChannelTranscription)


def refine_seed(problem: Problem, seed: Trajectory) -> Rollout:
    """Return the rollout of `solve_collocation`, for a problem with a fixed departure time."""
    return solve_collocation(problem, seed).rollout


def refine_roadmap_seed(problem: Problem, seed: Trajectory) -> Rollout:
    """As `refine_seed`, for a seed that passes narrow channels and may violate the dynamics."""
    equations = Equations(problem, seed, get_route_scales(problem, seed))
    return _solve_schedule(equations, CHANNEL_SCHEDULE).rollout


def solve_collocation(
    problem: Problem, seed: Trajectory, cost_tolerance: float = 0.0
) -> VerifiedSolution:
    """Return the verified local optimum near `seed`.

    If a schedule fails, or its cost exceeds the seed's by more than `cost_tolerance`, a more
    conservative one is tried. Raises `ComputationError` if no solution meets the goal.
    """
    scales = get_route_scales(problem, seed)
    equations = Equations(problem, seed, scales)
    solutions, message = [], ""
    for schedule in _select_schedules(problem, seed, scales):
        try:
            solutions.append(_solve_schedule(equations, schedule))
        except ComputationError as error:
            message = str(error)
        if solutions and solutions[-1].cost <= problem.compute_cost(seed) + cost_tolerance:
            break
    if not solutions:
        raise ComputationError(message)
    return min(solutions, key=lambda solution: solution.cost)


def _select_schedules(problem: Problem, seed: Trajectory, scales: Scales) -> list[Schedule]:
    end = complex(seed.x[-1], seed.y[-1])
    miss = abs(problem.target_set.find_nearest_point(end) - end) if problem.target_set else 0
    if miss > BEAM_RESOLUTION * scales.length:
        return [NEAR_MISS_SCHEDULE]
    if problem.objective.retries_near_obstacles and is_near_obstacles(problem, seed, scales):
        return [DEFAULT_SCHEDULE, CHANNEL_SCHEDULE, CONSERVATIVE_SCHEDULE]
    return [DEFAULT_SCHEDULE, CONSERVATIVE_SCHEDULE]


def _solve_schedule(equations: Equations, schedule: Schedule) -> VerifiedSolution:
    with defer_interrupts():  # CasADi would report an interrupt as a failed solve
        solution = solve_with_mesh_refinement(equations, schedule)
        return verify_by_simulation(_reduce_arrival_margin(solution))


def _reduce_arrival_margin(solution: Transcription) -> Transcription:
    """Solve again with a smaller arrival margin, if the cost is very sensitive to it."""
    relaxation, geometry = solution.relaxation, solution.problem.goal_geometry
    margin = relaxation.arrival_margin
    if solution.sensitivity * margin < 2 * MAX_MARGIN_COST or solution.miss > margin:
        return solution
    if not geometry.radius and not geometry.axis:
        return solution  # a point target has no interior
    margin = max(MAX_MARGIN_COST / solution.sensitivity, MIN_ARRIVAL_MARGIN)
    relaxation = relaxation._replace(arrival_margin=margin)
    reduced = type(solution)(solution.equations, solution.route.t, solution.interpolate, relaxation)
    return solution if reduced.solve_nlp() else reduced
