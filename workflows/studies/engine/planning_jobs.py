"""The jobs that use the planner: optimal routes, reachable sets and lower bounds."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import navigation
import optimal_control
from navigation import Task
from navigation.learning.provenance import get_task_code
from optimal_control import Plan
from optimal_control.problem_setup import build_problem
from optimal_control.reachability.forward_sweep import compute_lower_bound
from optimal_control.storage.plan_files import SUMMARY_FILE
from solver.common.files import get_base_name
from solver.common.provenance import to_json_value
from solver.errors import InputError
from workflows.studies.engine.jobs import (
    STORE_DIRECTORY,
    EvaluateJob,
    Job,
    StoredJob,
    get_flow_provenance,
    get_wake_jobs,
    load_flow,
)
from workflows.studies.engine.start_grid import START_MAP_STEPS, StartGrid


@dataclasses.dataclass(frozen=True)
class PlanJob(StoredJob):
    """Plans the minimum-time route of one test case, in a plan directory of its own."""

    flow: str
    case_index: int
    task: Task = Task()  # noqa: RUF009  (it is immutable)
    cost = 2.0

    @property
    def label(self) -> str:
        return f"plan-{get_base_name(self.flow)}-{self.case_index}"

    @property
    def settings(self) -> dict[str, Any]:
        flow_hash = get_flow_provenance(self.flow).short_hash
        return {"flow": flow_hash, "task": to_json_value(self.task), "case": self.case_index}

    @property
    def dependencies(self) -> Sequence[Job]:
        return get_wake_jobs(self.flow)

    @property
    def code(self) -> tuple[Any, ...]:
        return type(self), *get_task_code(self.task).values()

    @functools.cached_property
    def path(self) -> Path:
        return self.provenance.get_default_path(self.label, "", STORE_DIRECTORY) / SUMMARY_FILE

    def is_done(self) -> bool:
        if not (self.path.exists() and all(job.is_done() for job in self.dependencies)):
            return False
        try:
            self.load()
        except InputError:  # damaged
            return False
        return True

    def write_result(self) -> None:
        flow = load_flow(self.flow)
        case = navigation.test_cases(flow, self.task)[self.case_index]
        optimal_control.plan_many(flow, [case], self.task, out=self.path.parent, force=True)

    def load(self) -> Plan:
        return optimal_control.load_plans(self.path.parent, load_flow(self.flow))[0]


@dataclasses.dataclass(frozen=True)
class ReachableSetJob(StoredJob):
    """Finds the start map's positions from which the paper's swimmer could arrive in time."""

    flow: str
    grid: StartGrid
    cost = 7.0

    @property
    def label(self) -> str:
        return f"reachable-{get_base_name(self.flow)}"

    @property
    def settings(self) -> dict[str, Any]:
        flow_hash = get_flow_provenance(self.flow).short_hash
        return to_json_value({"flow": flow_hash, "task": Task(), "grid": self.grid})

    @property
    def dependencies(self) -> Sequence[Job]:
        return get_wake_jobs(self.flow)

    def compute_arrays(self) -> dict[str, Any]:
        flow, task = load_flow(self.flow), Task(max_steps=START_MAP_STEPS)
        x, y = self.grid.build_positions()
        return {"reachable": optimal_control.reachable(flow, x, y, self.grid.target, 0.0, task)}

    def load(self) -> np.ndarray:
        """Return a boolean array with the shape of the grid's positions."""
        return self.load_arrays()["reachable"]


@dataclasses.dataclass(frozen=True)
class UnreachableCountJob(StoredJob):
    """Counts the provably unreachable cases among those that fail in all of `evaluations`.

    Only the first `max_case_count` failed cases are examined, so the count is a lower bound.
    """

    evaluations: tuple[EvaluateJob, ...]
    max_case_count: int

    @property
    def label(self) -> str:
        return f"unreachable-{get_base_name(self.evaluations[0].flow)}"

    @property
    def settings(self) -> dict[str, Any]:
        return {"most": self.max_case_count}

    @property
    def cost(self) -> float:
        return 0.4 * self.max_case_count

    @property
    def dependencies(self) -> Sequence[Job]:
        return self.evaluations

    def compute_arrays(self) -> dict[str, Any]:
        results = [job.load() for job in self.evaluations]
        flow, task, cases = results[0].flow, results[0].task, results[0].cases
        failed_cases = cases[~np.any([result.arrived for result in results], axis=0)]
        problems = (build_problem(flow, task, case) for case in failed_cases[: self.max_case_count])
        return {"bounds": np.array([compute_lower_bound(problem) for problem in problems])}

    def load(self) -> int:
        return int(np.isinf(self.load_arrays()["bounds"]).sum())
