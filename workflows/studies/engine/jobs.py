"""Jobs: the expensive results that studies need, each stored in a file named by its provenance.

A job is a small picklable description, so any process that shares the runs/ directory can run it.
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import navigation
import wakes
from navigation import Evaluation, Policy, Task, Training
from navigation.learning.provenance import get_task_code
from navigation.learning.training import build_policy_provenance
from solver.common.code_hash import hash_code
from solver.common.files import RUNS_DIRECTORY, get_base_name, lock_output
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance, to_json_value
from solver.common.storage import create_result, has_result, load_provenance, open_result
from solver.mesh.backend import Backend
from wakes.catalog import COMPUTED_FLOW_PATTERN
from wakes.generate import WakeProvenance, find_default_wake_path, generate
from wakes.solver_run.driver import serialize_case
from wakes.solver_run.named_cases import get_named_case
from workflows.studies.engine.start_grid import START_MAP_STEPS, StartGrid

STORE_DIRECTORY = RUNS_DIRECTORY / "studies"
RESULT_KIND = "study result"
PAPER_MAX_STEPS = 595  # of an episode in the paper's task
MAX_START_MAP_STEPS = 100_000  # caps the start map's episodes in a task with a long time limit


class Job:
    """A unit of work that writes the file `path`, which also identifies the job."""

    @property
    def path(self) -> Path:
        raise NotImplementedError

    @property
    def provenance(self) -> Provenance:
        """The settings and code that determine the result."""
        raise NotImplementedError

    @property
    def cost(self) -> float:
        """The estimated CPU seconds, on one core of an AMD EPYC."""
        raise NotImplementedError

    @property
    def dependencies(self) -> Sequence[Job]:
        return ()

    def is_done(self) -> bool:
        return self.path.exists()

    def run(self) -> None:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class WakeJob(Job):
    """Computes a named wake, such as "re400"."""

    name: str

    @functools.cached_property
    def path(self) -> Path:
        return find_default_wake_path(get_named_case(self.name))

    @functools.cached_property
    def provenance(self) -> Provenance:
        if self.path.exists():  # the file may be from an earlier release
            return load_provenance(self.path, "wake")
        expected = WakeProvenance.from_case(get_named_case(self.name))
        return Provenance("wake", serialize_case(expected.settings), expected.code)

    @property
    def cost(self) -> float:
        return 20.0 if (case := get_named_case(self.name)).re > 600 or case.moves else 4.0

    def run(self) -> None:
        generate(get_named_case(self.name), backend=Backend(threads=1))


def load_flow(name: str) -> wakes.Flow:
    """Return `wakes.load(name)`, cached for each working directory."""
    return _load_flow_cached(name, Path.cwd())


def get_wake_jobs(*flow_names: str) -> tuple[WakeJob, ...]:
    """Return the job of each flow that is a computed wake."""
    wake_names = filter(COMPUTED_FLOW_PATTERN.fullmatch, flow_names)
    return tuple(_get_wake_job_cached(name, Path.cwd()) for name in wake_names)


def get_flow_provenance(name: str) -> Provenance:
    """Return the provenance of the flow that `load_flow` will return, without computing a wake."""
    if wake_jobs := get_wake_jobs(name):
        return wake_jobs[0].provenance
    return Provenance("wake", load_flow(name).settings, load_flow(name).code)


def clear_caches() -> None:
    """Drop the cached flows and code hashes, since files may change between two studies."""
    for cached_function in _load_flow_cached, _get_wake_job_cached, _hash_code_cached:
        cached_function.cache_clear()


@functools.cache
def _load_flow_cached(name: str, working_directory: Path) -> wakes.Flow:
    return wakes.load(name)


@functools.cache
def _get_wake_job_cached(name: str, working_directory: Path) -> WakeJob:
    return WakeJob(name)


_hash_code_cached = functools.cache(hash_code)


class StoredJob(Job):
    """A job whose file in `STORE_DIRECTORY` is named by its provenance, and is rerun if damaged."""

    @property
    def label(self) -> str:
        """The readable part of the file's name."""
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, Any]:
        """The inputs that determine the result, besides the dependencies and the code."""
        raise NotImplementedError

    @property
    def code(self) -> tuple[Any, ...]:
        """The job's class, and any user code that `compute_arrays` finds through a registry."""
        return (type(self),)

    def compute_arrays(self) -> dict[str, Any]:
        """Return the datasets to store."""
        raise NotImplementedError

    @functools.cached_property
    def provenance(self) -> Provenance:
        dependency_hashes = [job.provenance.short_hash for job in self.dependencies]
        code = {BUILT_IN_CODE_KEY: _hash_code_cached(*self.code), "needs": dependency_hashes}
        return Provenance(RESULT_KIND, self.settings, code)

    @functools.cached_property
    def path(self) -> Path:
        return self.provenance.get_default_path(self.label, directory=STORE_DIRECTORY)

    def is_done(self) -> bool:
        return has_result(self.path, self.provenance)

    def run(self) -> None:
        with lock_output(self.path):  # a concurrent study may need the same result
            if not self.is_done():
                self.write_result()

    def write_result(self) -> None:
        arrays = self.compute_arrays()
        with create_result(self.path, self.provenance, force=True) as file:
            file.update(arrays)

    def load_arrays(self) -> dict[str, Any]:
        with open_result(self.path, self.provenance.kind) as file:
            return {name: dataset[()] for name, dataset in file.items()}


@dataclasses.dataclass(frozen=True)
class TrainJob(StoredJob):
    """Trains a policy, unless the `train` command stored one with the same settings in runs/."""

    flows: tuple[str, ...]
    task: Task
    training: Training

    @property
    def method(self) -> str:
        """The learner and its critic, as a key of `scales.METHOD_LABELS`."""
        learner, critic = self.training.learner, self.training.critic
        return "ppo-sensors" if (learner, critic) == ("ppo", "sensors") else learner

    @property
    def label(self) -> str:
        flows = get_base_name(self.flows[0]) if len(self.flows) == 1 else f"{len(self.flows)}flows"
        return f"policy-{flows}-{self.task.sensors}-{self.training.learner}-{self.training.seed}"

    @functools.cached_property
    def provenance(self) -> Provenance:
        flows = [get_flow_provenance(name) for name in self.flows]
        return build_policy_provenance(flows, self.task, self.training, _hash_code_cached)

    @functools.cached_property
    def path(self) -> Path:
        command_path = self.provenance.get_default_path(self.label)
        return command_path if command_path.exists() else STORE_DIRECTORY / command_path.name

    @property
    def cost(self) -> float:
        steps, steps_per_update = self.training.steps, self.training.steps_per_update
        if steps_per_update:
            return 2 + steps * (1.5e-6 + 3e-4 / steps_per_update)
        return 0.3 + steps * 7e-7 * (1 + self.task.history / 6) * self.training.width / 48

    @property
    def dependencies(self) -> Sequence[Job]:
        return get_wake_jobs(*self.flows)

    def is_done(self) -> bool:
        if not super().is_done():
            return False
        with open_result(self.path, self.provenance.kind) as file:
            return int(file.attrs["steps"]) >= self.training.steps  # not saved by an interrupt

    def write_result(self) -> None:
        # A damaged file or checkpoint is replaced only in the studies' own directory.
        force = self.path.parent == STORE_DIRECTORY
        flows = self.load_flows()
        navigation.train(flows, self.task, out=self.path, force=force, **dict(self.training))

    def load_flows(self) -> list[wakes.Flow]:
        return [load_flow(name) for name in self.flows]

    def load(self) -> Policy:
        return navigation.load_policy(self.path)

    def tested(self, flow: str | None = None, **changes: Any) -> EvaluateJob:
        """Return the job that evaluates this policy on the test cases.

        `flow` defaults to the first training flow, and `changes` are applied to the task.
        """
        return EvaluateJob(self, flow or self.flows[0], self.task.replace(**changes))

    def create_start_map_job(self, grid: StartGrid, flow: str | None = None) -> EvaluateJob:
        """Return the job that evaluates this policy on `grid`, with the paper's longer episodes."""
        max_steps = self.task.max_steps * START_MAP_STEPS // PAPER_MAX_STEPS
        task = self.task.replace(max_steps=min(max_steps, MAX_START_MAP_STEPS))
        return EvaluateJob(self, flow or self.flows[0], task, grid)


@dataclasses.dataclass(frozen=True)
class EvaluateJob(StoredJob):
    """Evaluates a policy or a named baseline, on the test cases or on the cases of `grid`."""

    policy: TrainJob | str
    flow: str
    task: Task
    grid: StartGrid | None = None

    @property
    def label(self) -> str:
        name = self.policy if isinstance(self.policy, str) else self.policy.path.stem
        return f"{'map' if self.grid else 'test'}-{get_base_name(self.flow)}-{name}"

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "policy": self.policy if isinstance(self.policy, str) else self.policy.path.name,
            "flow": get_flow_provenance(self.flow).short_hash,
            "task": to_json_value(self.task),
            "grid": self.grid,
        }

    @property
    def cost(self) -> float:
        return 3e-4 * (len(self.grid.build_cases()) if self.grid else 1000)

    @property
    def dependencies(self) -> Sequence[Job]:
        return get_wake_jobs(self.flow) + (() if isinstance(self.policy, str) else (self.policy,))

    @property
    def code(self) -> tuple[Any, ...]:
        return type(self), *get_task_code(self.task).values()

    def build_cases(self) -> np.ndarray:
        if self.grid:
            return self.grid.build_cases()
        return navigation.test_cases(load_flow(self.flow), self.task)

    def evaluate_cases(self, cases: np.ndarray, record: bool = False) -> Evaluation:
        """Evaluate the policy on any `cases`, without storing the result."""
        policy = self.policy if isinstance(self.policy, str) else self.policy.load()
        return navigation.evaluate(policy, load_flow(self.flow), cases, self.task, record=record)

    def compute_arrays(self) -> dict[str, Any]:
        return self.evaluate_cases(self.build_cases()).measures

    def load(self) -> Evaluation:
        return Evaluation(load_flow(self.flow), self.task, self.build_cases(), self.load_arrays())

    def build_row(self, **extra_columns: Any) -> dict[str, Any]:
        """Return this evaluation's row in a study's table."""
        row: dict[str, Any]
        if isinstance(self.policy, str):
            row = {"sensors": self.policy, "learner": "none", "seed": 0, "steps": 0}
        else:
            row = {
                "sensors": self.task.sensors,
                "learner": self.policy.method,
                "seed": self.policy.training.seed,
                "steps": self.policy.training.steps,
                "trained_in": " ".join(self.policy.flows),
                "policy": str(self.policy.path),
            }
        evaluation = self.load()
        success_low, success_high = evaluation.success_interval
        return row | {
            "flow": self.flow,
            **extra_columns,
            "cases": len(evaluation.cases),
            "success_rate": evaluation.success_rate,
            "success_low": success_low,
            "success_high": success_high,
            "mean_time": evaluation.mean_time,
            **self.task.goal_type.summarize_measures(evaluation.measures),
            **(self.grid.summarize_by_region(evaluation) if self.grid else {}),
        }
