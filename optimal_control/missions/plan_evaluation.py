"""`fly_plans`: execute plans that were made in a forecast, in another flow."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import wakes
from navigation.result_table import ResultTable
from navigation.swimmers.integrator import OUTCOMES
from optimal_control.missions.open_loop import execute_open_loop, get_plan_scales
from optimal_control.missions.replanning import execute_with_replanning, parse_replan_interval
from optimal_control.missions.vehicle import SimulatedVehicle
from optimal_control.problem import Plan
from optimal_control.scales import Scales
from optimal_control.simulation import Rollout
from optimal_control.storage.plan_files import Plans, resolve_plans
from solver.common.progress import create_progress_bar
from solver.errors import InputError
from wakes.flow import Flow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MISSION_OUTCOMES = (*OUTCOMES[1:], "missed", "unplanned")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PlanEvaluation(ResultTable):
    """The result of executing each plan in the true flow.

    Attributes
    ----------
    flow : Flow
        The true flow, to whose time `cases` refers.
    outcome : ndarray of str, shape (cases,)
        "arrived", "left", "collided", "timeout", "missed", or "unplanned" if there was no route.
    measures : dict of str to ndarray, shape (cases,)
        `time` until the outcome; `miss`, the minimum distance from the target or the target line;
        `planned_time` in the forecast; and `energy`. The goals "direction" and "station" add
        `score` and `mean_distance`. Replanning adds the counts `replans` and `failed_replans`.
    paths : list of Trajectory or None
        The simulated track of each case; None if it is unplanned.
    """

    @property
    def miss(self) -> np.ndarray:
        """The minimum distance from the target, or the target line, in each case."""
        return self.measures["miss"]

    def summary(self) -> dict[str, Any]:
        """Return statistics: the means over the successful cases, and the misses of the others."""
        succeeded, was_executed = self.succeeded, self.outcome != "unplanned"
        misses = self.miss[~succeeded & was_executed]
        means = {}
        for name, values in self.measures.items():
            if name != "miss":
                # A failed case has a score and a mean distance too.
                values = values[was_executed if name in ("score", "mean_distance") else succeeded]
                mean = float(values.mean()) if len(values) else math.nan
                means[f"mean_{name.removeprefix('mean_')}"] = mean
        return {
            "goal": self.task.goal,
            "success_rate": self.success_rate,
            "success_interval": self.success_interval,
            **means,
            "median_miss": float(np.median(misses)) if len(misses) else math.nan,
            "worst_miss": float(misses.max()) if len(misses) else math.nan,
            "cases": len(self.cases),
            "outcomes": count_outcomes(self.outcome),
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the tracks over the true flow, with a marker where each failed one ends.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from optimal_control.missions.plotting import plot_tracks  # slow to import

        tracks = [(case, path) for case, path in enumerate(self.paths) if path is not None]
        return plot_tracks(self.flow, self.task, self.cases, tracks, ax)


class PlanExecutor:
    """Executes a batch of plans in any number of true flows, open loop or with replanning.

    Parameters
    ----------
    plans, replan_every
        As for `fly_plans`.
    max_case_count
        Execute only this many of the plans.
    """

    def __init__(
        self, plans: Plans, replan_every: float | str | None, max_case_count: int | None = None
    ) -> None:
        self.plans = resolve_plans(plans)[:max_case_count]
        if len(goals := {plan.problem.task.goal for plan in self.plans}) > 1:
            raise InputError(
                f"these plans have different goals ({', '.join(sorted(goals))}); "
                "evaluate each goal's plans separately"
            )
        self.replan_interval = (
            None if replan_every is None else parse_replan_interval(self.plans, replan_every)
        )
        self.scales = [get_plan_scales(plan) for plan in self.plans]

    def evaluate_plans(self, true_flow: Flow, progress: bool = False) -> PlanEvaluation:
        """Execute every plan in `true_flow`."""
        # All vehicles are created first, so that an invalid case fails before any simulation.
        missions = [
            (SimulatedVehicle(plan.problem, scales, true_flow), plan, scales)
            for plan, scales in zip(self.plans, self.scales, strict=True)
        ]
        outcomes, rows, paths = [], [], []
        for vehicle, plan, scales in create_progress_bar(
            missions, desc="simulating", unit="case", delay=2, disable=not progress
        ):
            rollout, measures = self._execute_plan(vehicle, plan, scales)
            outcomes.append(rollout.outcome if rollout else "unplanned")
            paths.append(rollout.route if rollout else None)
            rows.append({"planned_time": plan.time} | _measure_rollout(rollout, plan) | measures)
        names = dict.fromkeys(["time", "miss", *(name for row in rows for name in row)])
        columns = {name: np.array([row.get(name, math.nan) for row in rows]) for name in names}
        cases = np.array([vehicle.case for vehicle, *_ in missions])
        task = missions[0][0].projected.original.task
        return PlanEvaluation(true_flow, task, cases, np.array(outcomes), columns, paths)

    def _execute_plan(
        self, vehicle: SimulatedVehicle, plan: Plan, scales: Scales
    ) -> tuple[Rollout | None, dict[str, float]]:
        if self.replan_interval is None:
            return execute_open_loop(vehicle, plan, scales)
        return execute_with_replanning(vehicle, plan, scales, self.replan_interval)


def fly_plans(
    plans: Plans,
    flow: Flow | str | Path | None = None,
    *,
    replan_every: float | str | None = None,
    progress: bool = False,
) -> PlanEvaluation:
    """Simulate a vehicle that executes plans in a flow that may differ from their forecast.

    Parameters
    ----------
    plans : Plan, sequence of Plan, str or Path
        Plans, or a directory of them.
    flow : Flow, str or Path, optional
        The true flow; by default the forecast. Two flows with dates are aligned by date.
    replan_every : float or str, optional
        A duration, such as 2 or "6 h", after which the vehicle plans again in the forecast from its
        true pose. By default it executes each plan open loop.
    progress : bool
        Show a progress bar.

    Returns
    -------
    PlanEvaluation
    """
    executor = PlanExecutor(plans, replan_every)
    return executor.evaluate_plans(wakes.load(flow or executor.plans[0].problem.flow), progress)


def count_outcomes(outcomes: np.ndarray) -> dict[str, int]:
    """Return the count of each of `MISSION_OUTCOMES`, including those that do not occur."""
    return {name: int((outcomes == name).sum()) for name in MISSION_OUTCOMES}


def _measure_rollout(rollout: Rollout | None, plan: Plan) -> dict[str, float]:
    if rollout is None:
        return {}
    energy = plan.problem.compute_energy(rollout.route)
    return {"time": rollout.time, "miss": rollout.miss, "energy": energy}
