"""The trade-off between time and energy: the minimum energy for each of several deadlines."""

import dataclasses

import numpy as np

from optimal_control.objectives.minimum_energy import MinimumEnergy, minimize_energy
from optimal_control.problem import Plan
from optimal_control.projection import project_problem
from solver.errors import InputError

MAX_POINT_COUNT = 200  # each point costs up to one plan


def time_energy_curve(plan: Plan, points: int = 10) -> dict[str, np.ndarray]:
    """Compute the minimum energy for deadlines from the minimum time to a plan's own deadline.

    Parameters
    ----------
    plan
        A solved minimum-energy plan. Every route departs at its `t0`.
    points
        The number of deadlines. They are closest together near the minimum time, where the energy
        falls fastest.

    Returns
    -------
    dict of numpy.ndarray
        The columns `within` (the deadline), `time` and `energy`. Each row is a route that was
        verified by simulation.
    """
    objective = plan.problem.objective
    if not isinstance(objective, MinimumEnergy) or plan.route is None:
        raise InputError(
            "a time-energy curve needs a solved minimum-energy plan; plan with "
            '`objective="energy"`, and set `within` to the longest deadline of interest'
        )
    if not 2 <= points <= MAX_POINT_COUNT:
        raise InputError(f"`points` must be from 2 to {MAX_POINT_COUNT}, not {points}")
    problem = project_problem(plan.problem.with_departure(plan.t0)).planar
    fastest = objective.solve_minimum_time(problem, plan.problem.limits)
    solutions, deadlines = [(plan.time, plan.energy)], np.array([problem.horizon])
    if fastest.route and fastest.time < problem.horizon:
        fractions = np.linspace(0, 1, points) ** 2
        deadlines = (1 - fractions) * fastest.time + fractions * problem.horizon
        solutions.append((fastest.time, problem.compute_energy(fastest.route)))
        incumbent = None
        for within in deadlines[deadlines < plan.time][1:]:  # `plan` itself meets the later ones
            shortened = dataclasses.replace(problem, objective=MinimumEnergy(within))
            incumbent = minimize_energy(shortened, fastest, incumbent=incumbent)
            solutions.append((incumbent.time, problem.compute_energy(incumbent.require_route())))

    # A route that was found for one deadline is also valid for any other that it meets.
    times, energies = np.array(solutions).T
    best = np.where(times <= deadlines[:, None], energies, np.inf).argmin(axis=1)
    return {"within": deadlines, "time": times[best], "energy": energies[best]}
