"""`Evaluation`: the results of running a policy on a set of cases."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from navigation.result_table import ResultTable
from navigation.swimmers.integrator import OUTCOMES
from navigation.task.case_groups import CaseGroup
from navigation.task.cases import write_cases
from navigation.trajectory import Trajectory


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation(ResultTable):
    """The outcome and measures of each case, as `evaluate` returns them.

    Attributes
    ----------
    flow : Flow
    task : Task
        The task with its derived settings. If those differ between cases, it is the first case's.
    cases : ndarray, shape (n, 6)
    outcome : ndarray of str, shape (n,)
        "arrived", "left", "collided" or "timeout".
    measures : dict of str to ndarray, shape (n,)
        outcome
            The outcome's index in `OUTCOMES`.
        time
            The episode's duration.
        allowed
            The time available: the time limit, or the rest of a record if that is shorter.
        range
            The distance that the swimmer would cover in the available time, in still water.
        reward, value
            The undiscounted and the discounted return.
        energy
            The energy spent.
        gain
            The decrease in the distance to the goal.
        distance
            The mean distance to the goal over the available time. After a failure, the distance
            counts as the region's diagonal.
        on_station
            The fraction of the available time that was spent within the arrival radius.
    paths : list of Trajectory
        One for each case if `record` was true, and otherwise empty.
    in_sample : bool or None
        Whether any case starts in the part of a record that training used; None if unknown.
    derived : dict
        The settings that were derived from the flow and the cases. One that differs between cases
        is given as [minimum, maximum].
    groups : list of CaseGroup
        Each distinct derived task, with the indices of its cases.
    """

    outcome: np.ndarray = dataclasses.field(init=False)
    paths: list[Trajectory] = dataclasses.field(default_factory=list)
    in_sample: bool | None = None
    derived: dict[str, Any] = dataclasses.field(default_factory=dict)
    groups: list[CaseGroup] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        object.__setattr__(self, "outcome", np.array(OUTCOMES)[self.measures["outcome"]])

    @property
    def reward(self) -> np.ndarray:
        """The undiscounted return of each episode."""
        return self.measures["reward"]

    @property
    def energy(self) -> np.ndarray:
        """The energy spent in each episode."""
        return self.measures["energy"]

    @property
    def mean_time(self) -> float:
        """The mean duration of the episodes that arrived; NaN if none did."""
        return float(self.time[self.arrived].mean()) if self.arrived.any() else math.nan

    @property
    def scores(self) -> np.ndarray:
        """Each case's value of the metric that ranks policies, signed so that higher is better."""
        if self.task.has_custom_reward:
            return self.measures["value"]
        return self.task.goal_type.compute_scores(self.measures)

    @property
    def score(self) -> float:
        """The mean of `scores`."""
        return float(self.scores.mean())

    def summary(self) -> dict[str, Any]:
        """Return the statistics over all cases, as the `evaluate` command reports them."""
        counts = np.bincount(self.measures["outcome"], minlength=len(OUTCOMES)).tolist()
        return {
            "goal": self.task.goal,
            "merit": "mean_value" if self.task.has_custom_reward else self.task.goal_type.metric,
            "success_rate": self.success_rate,
            "success_interval": self.success_interval,
            "mean_time": self.mean_time,
            **self.task.goal_type.summarize_measures(self.measures),
            **{f"mean_{k}": float(self.measures[k].mean()) for k in ("reward", "value", "energy")},
            "cases": len(self.cases),
            "in_sample": self.in_sample,
            "outcomes": dict(zip(OUTCOMES[1:], counts[1:], strict=True)),
        }

    def get_columns(self) -> dict[str, Any]:
        """Return the outcome, the measures that apply to the goal, and the per-case settings."""
        names = "time", *self.task.goal_type.measure_names, "reward", "value", "energy"
        measures = {name: self.measures[name] for name in names}
        return {"outcome": self.outcome, **measures, **self._get_setting_columns()}

    def save(self, path: str | Path, force: bool = False, **columns: Any) -> None:
        """Write a CSV table of the cases with `outcome`, `time` and the goal's own measures.

        Parameters
        ----------
        path : str or Path
        force : bool
            Replace a file that has other contents.
        **columns : array_like, shape (n,)
            Further columns, which follow `time`.
        """
        names = self.task.goal_type.measure_names
        if self.task.has_custom_reward:
            names += "reward", "energy"
        columns |= {name: self.measures[name] for name in names} | self._get_setting_columns()
        write_cases(path, self.cases, force, outcome=self.outcome, time=self.time, **columns)

    def _get_setting_columns(self) -> dict[str, np.ndarray]:
        """Return each case's value of the derived settings that differ between cases."""
        names = [name for name, value in self.derived.items() if isinstance(value, list)]
        columns = {name: np.empty(len(self.cases)) for name in names}
        for indices, task in self.groups:
            for name in names:
                columns[name][indices] = getattr(task, name)
        return columns


def combine_evaluations(evaluations: list[Evaluation]) -> Evaluation:
    """Pool the cases of one policy in several flows, for a summary of all of them."""
    first = evaluations[0]
    measures = {
        name: np.concatenate([evaluation.measures[name] for evaluation in evaluations])
        for name in first.measures
    }
    cases = np.concatenate([evaluation.cases for evaluation in evaluations])
    in_sample = any(evaluation.in_sample for evaluation in evaluations)
    return Evaluation(first.flow, first.task, cases, measures, in_sample=in_sample)
