"""`evaluate_ensemble`: the same cases in each member of an ensemble forecast."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import navigation
import wakes
from navigation.controllers.baselines import is_baseline
from navigation.evaluation_setup import prepare_evaluation_setup
from navigation.result_table import ResultTable, compute_wilson_interval
from navigation.swimmers.integrator import OUTCOMES
from navigation.task.cases import T0, TARGET_X, X, Y, is_in_free_space
from navigation.task.task import Task
from navigation.trajectory import Trajectory
from optimal_control.missions.plan_evaluation import PlanEvaluation, PlanExecutor, count_outcomes
from optimal_control.problem import Plan
from solver.common.progress import create_progress_bar
from solver.errors import InputError
from wakes.flow import Flow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUANTILES = {"least": 0, "p10": 0.1, "median": 0.5, "p90": 0.9, "most": 1}  # by their JSON keys
RECORDED_CASE_COUNT = 6  # the cases whose tracks are kept: one for each plot colour


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Ensemble(ResultTable):
    """The result of each case in each member of an ensemble.

    Attributes
    ----------
    flow : Flow
        The first member, to whose time `cases` refers.
    members : list of str
        The name of each member.
    outcome : ndarray of str, shape (members, cases)
    measures : dict of str to ndarray, shape (members, cases)
    paths : dict of (int, int) to Trajectory
        The tracks of the first six cases, by member and case index. Their dates are those of
        `flow`; the other members' flows are not kept.
    """

    members: list[str] = dataclasses.field(kw_only=True)

    @staticmethod
    def from_plan_evaluation(evaluation: PlanEvaluation) -> Ensemble:
        """Return an ensemble whose only member is the true flow of `evaluation`."""
        result = _MemberResult.from_plan_evaluation(evaluation)
        return _combine_members(evaluation.flow, [evaluation.flow.name], [result])

    def summary(self, case: int | None = None) -> dict[str, Any]:
        """Return the rates of success, grounding and leaving, and the distribution of the ETA.

        Parameters
        ----------
        case : int, optional
            The index of one case. By default all cases are pooled.

        Returns
        -------
        dict
            Times and dates are those of the missions that arrived.
        """
        columns = slice(None) if case is None else [case]
        outcome, time = self.outcome[:, columns], self.time[:, columns]
        arrived, success = outcome == "arrived", OUTCOMES[self.task.goal_type.success_outcome]
        result: dict[str, Any] = {}
        for name, counted in ("success", success), ("grounding", "collided"), ("leaving", "left"):
            # The cases in one member share its errors, so each member counts as one trial.
            rates = (outcome == counted).mean(axis=1)
            result[f"{name}_rate"] = float(rates.mean())
            result[f"{name}_interval"] = compute_wilson_interval(float(rates.sum()), len(rates))
        result["mean_time"] = float(time[arrived].mean()) if arrived.any() else math.nan
        result["time_quantiles"] = _compute_quantiles(time[arrived])
        if self.flow.epoch and arrived.any():
            quantiles = _compute_quantiles((self.cases[columns, T0] + time)[arrived])
            result["date_quantiles"] = {name: self.flow.date_of(t) for name, t in quantiles.items()}
        return result | {"outcomes": count_outcomes(outcome)}

    def get_columns(self) -> dict[str, Any]:
        """Return `member`, `case`, `outcome` and the measures, with one entry for each mission."""
        members, cases = np.indices(self.outcome.shape).reshape(2, -1)
        return {"member": np.array(self.members)[members], "case": cases} | super().get_columns()

    def save(self, path: str | Path, force: bool = False, **columns: Any) -> None:
        """Write a CSV table with a row for each member and case, and any date of `arrival`."""
        if self.flow.epoch:
            end_times = zip((self.cases[:, T0] + self.time).flat, self.arrived.flat, strict=True)
            dates = [self.flow.date_of(t) if arrived else "" for t, arrived in end_times]
            columns = {"arrival": dates} | columns
        super().save(path, force, **columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the recorded tracks over the first member, with a marker where each failed one ends.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from optimal_control.missions.plotting import plot_tracks  # slow to import

        tracks = [(case, track) for (_, case), track in self.paths.items()]
        return plot_tracks(self.flow, self.task, self.cases[:RECORDED_CASE_COUNT], tracks, ax)


def evaluate_ensemble(
    controller: Any,
    flows: Iterable[Flow | str | Path],
    cases: Any = None,
    task: Task | None = None,
    *,
    first: int | None = None,
    replan_every: float | str | None = None,
    progress: bool = False,
    **changes: Any,
) -> Ensemble:
    """Run the same cases, on the same dates, in each member of an ensemble.

    The margin does not apply, so only contact with a member's own coast is a grounding.

    Parameters
    ----------
    controller
        Plans, as for `fly_plans`, or anything that `navigation.evaluate` accepts, such as a map or
        a policy.
    flows : iterable of Flow, str or Path
        The members. They are loaded one at a time, so a generator needs little memory.
    cases, task, **changes
        As for `navigation.evaluate`, in the first member. Plans have their own.
    first : int, optional
        Run only this many of the cases.
    replan_every : float or str, optional
        As for `fly_plans`.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Ensemble
    """
    if first is not None and first < 1:
        raise InputError(f"`first` is {first}; set 1 or more")
    flows = [flows] if isinstance(flows, Flow | str | Path) else flows
    runner: _PlanRunner | _ControllerRunner
    is_directory = isinstance(controller, str | Path) and Path(controller).is_dir()
    if is_directory or isinstance(controller, Plan | list | tuple) or replan_every is not None:
        if cases is not None or task is not None or changes:
            raise InputError("plans have their own cases and task; plan again to change those")
        runner = _PlanRunner(PlanExecutor(controller, replan_every, first), progress)
    else:
        runner = _ControllerRunner(controller, cases, task, changes, first)

    names, results, first_flow = [], [], None
    member_count = len(flows) if isinstance(flows, Sized) else None
    members = create_progress_bar(flows, "members", member_count, delay=2, disable=not progress)
    for index, member in enumerate(members):
        flow = wakes.load(member)
        first_flow = first_flow or flow
        names.append((flow.name if isinstance(member, Flow) else str(member)) or str(index))
        try:
            results.append(runner.evaluate_member(flow, first_flow))
        except InputError as error:
            raise InputError(f"in the member {names[-1]}, {error}") from None
    if first_flow is None:
        raise InputError("the ensemble has no members; pass at least one flow")
    return _combine_members(first_flow, names, results)


class _MemberResult(NamedTuple):
    """The result in one member. It has no reference to the flow, which can then be freed."""

    task: Task
    cases: np.ndarray
    case_indices: np.ndarray  # of the cases that were run, to which the fields below refer
    outcome: np.ndarray
    measures: dict[str, np.ndarray]
    paths: list[Trajectory | None]  # of the first few

    @staticmethod
    def from_plan_evaluation(evaluation: PlanEvaluation) -> _MemberResult:
        return _MemberResult(
            evaluation.task,
            evaluation.cases,
            np.arange(len(evaluation.cases)),
            evaluation.outcome,
            evaluation.measures,
            _detach_paths(evaluation.paths[:RECORDED_CASE_COUNT]),
        )


class _PlanRunner(NamedTuple):
    executor: PlanExecutor
    progress: bool

    def evaluate_member(self, flow: Flow, first_flow: Flow) -> _MemberResult:
        return _MemberResult.from_plan_evaluation(self.executor.evaluate_plans(flow, self.progress))


class _ResolvedSetup(NamedTuple):
    """The cases and the task, as resolved in the first member."""

    cases: np.ndarray
    task: Task
    member_task: Task  # `task`, without the settings that evaluation derives for each case


@dataclasses.dataclass
class _ControllerRunner:
    """Runs a map, a policy or a baseline. Its fields are the arguments of `evaluate_ensemble`."""

    controller: Any
    cases: Any
    task: Task | None
    changes: dict[str, Any]
    max_case_count: int | None
    setup: _ResolvedSetup | None = None

    def evaluate_member(self, flow: Flow, first_flow: Flow) -> _MemberResult:
        self.setup = self.setup or self._resolve_setup(first_flow)
        cases, task, member_task = self.setup
        cases = cases + flow.get_time_offset(first_flow) * (np.arange(6) == T0)
        # An invalid test case is skipped, whereas `evaluate` rejects one that the user passed.
        indices = np.flatnonzero(_find_valid_cases(flow, task, cases) | (self.cases is not None))
        if not len(indices):
            raise InputError("no test case is valid; pass `cases` that all members cover")
        evaluation = navigation.evaluate(self.controller, flow, cases[indices], member_task)
        recorded = navigation.evaluate(
            self.controller, flow, evaluation.cases[:RECORDED_CASE_COUNT], member_task, record=True
        )
        names = "time", *task.goal_type.measure_names
        measures = {name: evaluation.measures[name] for name in names}
        paths = _detach_paths(recorded.paths)
        return _MemberResult(task, cases, indices, evaluation.outcome, measures, paths)

    def _resolve_setup(self, flow: Flow) -> _ResolvedSetup:
        *_, cases, task = prepare_evaluation_setup(
            self.controller, flow, self.cases, self.task, self.changes
        )
        task = (task if "margin" in self.changes else task.replace(margin=0)).pin_to_flow(flow)
        member_task = task
        if self.cases is not None and is_baseline(self.controller):
            pinned = {name: getattr(task, name) for name in ("margin", "region", "direction")}
            member_task = (self.task or Task()).replace(**self.changes | pinned)
        return _ResolvedSetup(cases[: self.max_case_count], task, member_task)


def _detach_paths(paths: Sequence[Trajectory | None]) -> list[Trajectory | None]:
    return [None if path is None else path.with_flow(None) for path in paths]


def _find_valid_cases(flow: Flow, task: Task, cases: np.ndarray) -> np.ndarray:
    """Return whether each case starts within the record, with its start and target in water."""
    x, y, t0 = cases[:, [X, Y, T0]].T
    is_valid = (t0 >= 0) & (t0 < flow.end) | (flow.duration is None)
    is_valid &= is_in_free_space(flow, task, flow.projection.wrap_x(x), y, t0)
    if task.goal_type.has_point_target:
        target_x, target_y = cases[:, TARGET_X:].T
        is_valid &= is_in_free_space(flow, task, flow.projection.wrap_x(target_x), target_y)
    return is_valid


def _combine_members(first_flow: Flow, names: list[str], results: list[_MemberResult]) -> Ensemble:
    """Return the ensemble of the cases that were run in every member."""
    indices = np.array(sorted(set.intersection(*(set(result.case_indices) for result in results))))
    if not len(indices):
        raise InputError("no test case is valid in every member; pass `cases` that they all cover")
    task, cases = results[0].task, results[0].cases[indices]
    selections = [(result, np.isin(result.case_indices, indices)) for result in results]
    outcome = np.array([result.outcome[is_shared] for result, is_shared in selections])
    measures = {
        name: np.array([result.measures[name][is_shared] for result, is_shared in selections])
        for name in results[0].measures
    }
    paths = {}
    for member, (result, is_shared) in enumerate(selections):
        for case, path in enumerate(itertools.compress(result.paths, is_shared)):
            if path is not None:
                paths[member, case] = dataclasses.replace(
                    path,
                    outcome=str(outcome[member, case]),
                    flow=first_flow,
                    time_offset=cases[case, T0] - path.t[0],
                )
    return Ensemble(first_flow, task, cases, outcome, measures, paths, members=names)


def _compute_quantiles(values: np.ndarray) -> dict[str, float]:
    quantiles = np.quantile(values if len(values) else [math.nan], list(QUANTILES.values()))
    return dict(zip(QUANTILES, quantiles.tolist(), strict=True))
