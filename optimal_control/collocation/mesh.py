"""The solution of the collocation problem on a sequence of adaptively refined meshes."""

import math
from typing import NamedTuple

import numpy as np

from navigation.trajectory import subdivide_intervals
from optimal_control.collocation.equations import Equations
from optimal_control.collocation.transcription import InitialGuess, Relaxation, Transcription
from solver.errors import ComputationError

# These three are nondimensional: lengths and times are divided by the problem's `Scales`.
RESIDUAL_TOLERANCE = 2e-5  # on the local error of each interval
# The tolerance shrinks in proportion on a shorter route, where each error matters more.
REFERENCE_DURATION = 16
MAX_RECOVERABLE_MISS = 0.004  # a finer mesh does not recover a larger miss

# Limits on the cost of a seed whose solution does not converge.
MAX_INTERVAL_COUNT = 20_000
MAX_MESH_COUNT = 5
MAX_TRUST_REGION_MOVES = 8  # on one mesh


class Schedule(NamedTuple):
    """The settings for a sequence of meshes."""

    initial_spacing: float  # in time scales
    relaxations: list[Relaxation]  # one for each mesh; the last applies to any further ones
    transcription_type: type[Transcription] = Transcription


def solve_with_mesh_refinement(equations: Equations, schedule: Schedule) -> Transcription:
    """Solve from `equations.seed`, and refine the mesh until the residuals are within tolerance.

    Returns the last solution that reached the target set, or raises `ComputationError`.
    """
    spacing, relaxations, transcription_type = schedule
    seed = equations.seed
    interval_count = math.ceil(seed.t[-1] / equations.scales.time / spacing - 1e-6)
    mesh = np.linspace(0, seed.t[-1], interval_count + 1)
    solution = solve_on_mesh(equations, mesh, seed.resample, relaxations[0], transcription_type)
    feasible = None
    for mesh_count in range(1, MAX_MESH_COUNT + 1):
        counts = _compute_subdivision_counts(solution)
        feasible = solution if solution.miss <= MAX_RECOVERABLE_MISS else feasible
        is_oversmoothed = equations.taylor_flow.has_kinks and mesh_count < len(relaxations)
        is_final = not feasible or counts.max() == 1 or counts.sum() > MAX_INTERVAL_COUNT
        if mesh_count == MAX_MESH_COUNT or (is_final and not is_oversmoothed):
            break
        mesh = subdivide_intervals(solution.route.t, counts)
        relaxation = relaxations[min(mesh_count, len(relaxations) - 1)]
        try:
            solution = solve_on_mesh(
                equations, mesh, solution.interpolate, relaxation, transcription_type
            )
        except ComputationError:
            break  # the coarser solution may still pass verification
    if not feasible:
        miss = solution.miss * equations.scales.length
        raise ComputationError(f"the collocation solution misses the target set by {miss:.2g}")
    return feasible


def solve_on_mesh(
    equations: Equations,
    mesh: np.ndarray,
    guess: InitialGuess,
    relaxation: Relaxation,
    transcription_type: type[Transcription] = Transcription,
) -> Transcription:
    """Solve on one mesh of times, recentring the trust region for as long as it is active."""
    previous_cost = math.inf
    for _ in range(MAX_TRUST_REGION_MOVES):
        solution = transcription_type(equations, mesh, guess, relaxation)
        if failure := solution.solve_nlp():
            raise ComputationError(f"IPOPT stopped with '{failure}'")
        cost = solution.nlp.cost
        has_stalled = abs(previous_cost - cost) < relaxation.min_improvement * abs(cost)
        if not solution.is_trust_region_active or has_stalled:
            break
        previous_cost = cost
        equations, mesh, guess = solution.equations, solution.route.t, solution.interpolate
    return solution


def _compute_subdivision_counts(solution: Transcription) -> np.ndarray:
    """Return the number of parts, from 1 to 4, into which to divide each interval."""
    residuals, violates_clearance = solution.estimate_residuals()
    h = np.diff(solution.route.t)
    # Where a control jumps, the state that it drives errs by about jump × h / 10. The progress
    # lost is of second order in that error.
    start_rates, end_rates = solution.compute_endpoint_rates()
    jumps = (start_rates[1:] - end_rates[:-1]) / solution.equations.state_units
    jumps = np.pad(np.abs(jumps).max(axis=1), 1)
    state_errors = (jumps[1:] + jumps[:-1]) * h / 10
    durations = h / solution.scales.time
    tolerance = RESIDUAL_TOLERANCE * min(durations.sum() / REFERENCE_DURATION, 1)
    error_ratios = np.maximum(residuals, durations * state_errors**2 / 2) / tolerance
    counts = np.where(error_ratios > 1, np.ceil((2 * error_ratios) ** 0.25), 1)  # fourth order
    return np.clip(np.where(violates_clearance, 3, counts), 1, 4).astype(int)
