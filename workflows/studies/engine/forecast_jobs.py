"""The jobs that plan or train in an inaccurate forecast, and are evaluated in the true flow."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import navigation
import optimal_control
from navigation import Task
from navigation.learning.provenance import get_task_code
from navigation.learning.training import build_policy_provenance
from solver.common.code_hash import hash_code
from solver.common.files import get_base_name
from solver.common.provenance import Provenance, to_json_value
from wakes import Flow
from wakes.projection import Limits
from wakes.transforms.perturbations import build_perturbed_settings, perturbed
from workflows.studies.engine.jobs import (
    Job,
    StoredJob,
    TrainJob,
    get_flow_provenance,
    get_wake_jobs,
    load_flow,
)

OPEN_LOOP, REPLANNING, MAP = "open loop", "replanning", "map"  # the planner-based controllers


@dataclasses.dataclass(frozen=True)
class Forecast:
    """A true flow's name, followed by the arguments of `wakes.perturbed`.

    It is not stored, because recomputing it is faster than loading it.
    """

    flow: str
    rms: float
    size: float
    lifetime: float
    seed: int
    bounds: Limits | None

    @property
    def provenance(self) -> Provenance:
        true_provenance = get_flow_provenance(self.flow)
        if not self.rms:
            return true_provenance
        settings = build_perturbed_settings(true_provenance.settings, *self._error_arguments)
        return Provenance("wake", settings, true_provenance.code | {"error": hash_code(perturbed)})

    def load(self) -> Flow:
        true_flow = load_flow(self.flow)
        if not self.rms:
            return true_flow
        forecast = perturbed(true_flow, *self._error_arguments)
        return dataclasses.replace(forecast, code=self.provenance.code)

    @property
    def _error_arguments(self) -> tuple[Any, ...]:
        return self.rms, self.size, self.lifetime, self.seed, self.bounds


@dataclasses.dataclass(frozen=True)
class ForecastTrainJob(TrainJob):
    """Trains a policy in a forecast of its flow."""

    forecast: Forecast

    @functools.cached_property
    def provenance(self) -> Provenance:
        return build_policy_provenance([self.forecast.provenance], self.task, self.training)

    def load_flows(self) -> list[Flow]:
        return [self.forecast.load()]


@dataclasses.dataclass(frozen=True)
class ForecastPlanJob(StoredJob):
    """Computes plans and a map in a forecast, and simulates them in the true flow."""

    forecast: Forecast
    task: Task
    case_indices: range  # among the test cases
    replanning_interval: float

    @property
    def label(self) -> str:
        return f"piloted-{get_base_name(self.forecast.flow)}-{self.forecast.seed}"

    @property
    def settings(self) -> dict[str, Any]:
        return to_json_value(
            {
                "forecast": self.forecast.provenance.short_hash,
                "task": self.task,
                "every": self.replanning_interval,
                "cases": [self.case_indices.start, self.case_indices.stop],
            }
        )

    @property
    def cost(self) -> float:
        return 1.5 + 4.0 * len(self.case_indices)

    @property
    def dependencies(self) -> Sequence[Job]:
        return get_wake_jobs(self.forecast.flow)

    @property
    def code(self) -> tuple[Any, ...]:
        return type(self), *get_task_code(self.task).values()

    def build_cases(self) -> np.ndarray:
        true_flow, indices = load_flow(self.forecast.flow), self.case_indices
        return navigation.test_cases(true_flow, self.task, indices.stop)[indices.start :]

    def compute_arrays(self) -> dict[str, Any]:
        true_flow, forecast = load_flow(self.forecast.flow), self.forecast.load()
        cases, interval = self.build_cases(), self.replanning_interval
        plans = optimal_control.plan_many(forecast, cases, self.task, workers=1)
        results: dict[str, Any] = {
            OPEN_LOOP: optimal_control.fly_plans(plans, true_flow),
            REPLANNING: optimal_control.fly_plans(plans, true_flow, replan_every=interval),
        }
        can_follow_map = set(self.task.dynamics.inputs) <= {"turn_rate", "speed"}
        if can_follow_map:
            target, map_task = cases[0, 4:].tolist(), self.task.replace(swimmer="direct")
            time_map = optimal_control.time_map(forecast, target, map_task)
            follower_task = self.task.replace(margin=0)
            results[MAP] = navigation.evaluate(time_map, true_flow, cases, follower_task)
        return {
            controller: np.rec.fromarrays([result.outcome.astype("S"), result.time])
            for controller, result in results.items()
        }

    def load(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return each controller's outcomes and times."""
        return {
            controller: (records["f0"].astype(str), records["f1"])
            for controller, records in self.load_arrays().items()
        }
