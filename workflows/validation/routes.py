"""Validation of the planner on published minimum-time problems."""

from functools import partial

import numpy as np

import optimal_control
from navigation import Task
from navigation.swimmers.kinds import Direct
from wakes.analytic.formulas import Formula
from workflows.validation.references import ROUTES, PublishedRoute
from workflows.validation.report import Report


def validate_route(problem: PublishedRoute) -> Report:
    """Compare the planned time and its lower bound with the published and the exact time."""
    flow = Formula(problem.velocity, problem.box, problem.box, None, problem.duration).build_flow()
    task = Task(swimmer=Direct(), speed=1, arrival_radius=0)
    plan = optimal_control.plan(flow, problem.start, problem.target, task=task)
    report = Report(("x", "y"))
    report.check_absolute("time, against the published time", plan.time, problem.published, 0.01)
    report.check_relative("time, against the exact time", plan.time, problem.exact, 1e-4)
    # The bound must lie in the 1 % below the exact time.
    report.check_absolute(
        "lower bound / exact time", plan.lower_bound / problem.exact, 0.995, 0.005
    )
    x, y = np.transpose([problem.start, problem.target])
    report.points["start and target"] = x, y
    if plan.route:
        report.lines["route"] = plan.route.x, plan.route.y
    return report


CASES = {name: partial(validate_route, problem) for name, problem in ROUTES.items()}
