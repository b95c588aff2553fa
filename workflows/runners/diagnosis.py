"""Explain a low success rate: the fraction of cases that are reachable at all, and the cause."""

import math

import numpy as np

from navigation.result_table import compute_wilson_interval
from navigation.swimmers.integrator import ARRIVED
from navigation.task.case_groups import CaseGroup
from solver.errors import ComputationError, InputError
from wakes import Flow
from workflows.command import Result

LOW_SUCCESS_RATE = 0.8  # below this a result is diagnosed; every built-in task trains to above 0.9
SAMPLE_SIZE = 40  # cases for which the reachable set is computed, at about 0.05 s each


def diagnose_reachability(flow: Flow, cases: np.ndarray, groups: list[CaseGroup]) -> Result:
    """Bound the fraction of the first cases that can be completed, and give the planner's reason.

    The result is empty where no bound exists: for a goal without a target set, or a swimmer
    without a top speed.
    """
    task = groups[0].task
    if task.goal_type.success_outcome != ARRIVED or task.dynamics.swimmer.top_speed() is None:
        return {}
    from optimal_control.planner import solve_problem  # slow to import
    from optimal_control.problem_setup import create_problems
    from optimal_control.reachability.forward_sweep import compute_lower_bound
    from optimal_control.reachability.propagation import COARSE

    try:
        problems = [
            problem
            for indices, task in groups
            if len(sample := cases[indices[indices < SAMPLE_SIZE]])
            for problem in create_problems(flow, sample, task.specify_all(), "given")
        ]
        unreachable = [
            problem for problem in problems if math.isinf(compute_lower_bound(problem, COARSE))
        ]
        reason = solve_problem(unreachable[0]).reason if unreachable else ""
    except ComputationError, InputError:  # the score is still valid without a diagnosis
        return {}
    reachable_count = len(problems) - len(unreachable)
    return {
        "reachable_fraction": reachable_count / len(problems),
        "reachable_interval": compute_wilson_interval(reachable_count, len(problems)),
        "reachable_sample_size": len(problems),
        "reason": reason,
    }


def format_diagnosis(result: Result) -> list[str]:
    """Return the lines that describe the diagnosis in `result`, if it has one."""
    if "reachable_fraction" not in result:
        return []
    sample = f"the first {result['reachable_sample_size']} cases"
    if result["reachable_fraction"] == 1:
        return [f"The planner's lower bound excludes none of {sample}."]
    low, high = result["reachable_interval"]
    fraction = result["reachable_fraction"]
    quantity = f"At most {fraction:.0%}" if fraction else "None"
    return [
        f"{quantity} of {sample} are reachable, even with full "
        f"knowledge of the flow (95% interval {low:.0%} to {high:.0%}).",
        f"The planner's reason, for the first unreachable case: {result['reason']}.",
    ]
