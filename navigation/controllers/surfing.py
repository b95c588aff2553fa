"""Surfing (Monthiller et al. 2022): the optimal heading if the flow stays linear for a time τ.

With the local velocity gradient G = ∂uᵢ/∂xⱼ and the unit vector ẑ toward the goal, the swimmer
heads along exp(τ G)ᵀ ẑ.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from pydantic import Field

from navigation.controllers.base import compute_turn_actions
from navigation.learning.action_repeat import compute_action_repeat
from navigation.rollout.batch import SwimmerBatch
from navigation.swimmers.integrator import ARRIVED, RUNNING
from navigation.task.cases import VALIDATION_STREAM, draw_cases, make_random_stream
from navigation.task.task import Task
from solver.common.quantities import Duration
from solver.common.settings import Settings
from wakes.flow import Flow
from wakes.statistics import compute_flow_statistics

# The ten values of τ that are compared, in units of 1 / (the flow's peak gradient).
CANDIDATE_TAUS = np.append(0, 2 ** np.arange(-0.5, 3.6, 0.5))
VALIDATION_CASE_COUNT = 2000  # the cases on which the candidates are compared


class SurfingOptions(Settings):
    """The options that may follow the baseline's name, as in "surfing,tau=2"."""

    tau: Duration | None = Field(default=None, ge=0)


@dataclasses.dataclass(frozen=True)
class SurfingController:
    """Maps the readings (n, k) of the sensor set `geo-all-gradients` to actions (n, controls)."""

    tau: float
    task: Task
    axis: complex  # the goal's direction in the compass frame; 0 to head toward the target

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        *target, theta, du_dx, du_dy, dv_dx, dv_dy = readings.T
        x, y = target or (self.axis.real, self.axis.imag)
        # The trace only scales the result. The traceless part A = ((a, b), (c, -a)) of τ G has
        # A² = ±s² I, so exp(A) = even I + odd A. The hyperbolic case is divided by cosh s, which
        # could overflow.
        a, b, c = self.tau * (du_dx - dv_dy) / 2, self.tau * du_dy, self.tau * dv_dx
        discriminant = a * a + b * c
        s = np.sqrt(np.abs(discriminant)) + 1e-30
        even = np.where(discriminant > 0, 1, np.cos(s))
        odd = np.where(discriminant > 0, np.tanh(s), np.sin(s)) / s
        heading = np.arctan2(even * y + odd * (b * x - a * y), even * x + odd * (a * x + c * y))
        return compute_turn_actions(heading, theta, self.task)


def build_surfing_controller(
    task: Task, flow: Flow, **options: Any
) -> tuple[SurfingController, Task]:
    """Return the controller and the task with its sensors.

    Without the option `tau`, the candidate with the highest return on validation cases is chosen.
    """
    task = task.with_sensors("geo-all-gradients")
    axis = task.get_goal_geometry(flow).axis * complex(np.exp(1j * math.radians(task.rotation)))
    if (tau := SurfingOptions(**options).tau) is not None:
        return SurfingController(tau, task, axis), task
    gradient = compute_flow_statistics(flow, task.get_limits(flow)).peak_gradient or math.inf
    taus = (float(f"{candidate / gradient:.2g}") for candidate in CANDIDATE_TAUS)
    controllers = (SurfingController(tau, task, axis) for tau in taus)
    return max(controllers, key=lambda controller: _estimate_return(controller, flow)), task


def _estimate_return(controller: SurfingController, flow: Flow) -> float:
    """Return the sum of the discounted returns of the validation cases.

    Each action is repeated for several steps, which is accurate enough to rank the candidates.
    """
    task, random = controller.task, make_random_stream(VALIDATION_STREAM)
    cases = draw_cases(flow, task, VALIDATION_CASE_COUNT, random)
    swimmers = SwimmerBatch(flow, task, cases, random)
    repeat_count = max(compute_action_repeat(flow, task) // 2, 1)
    discount = (
        task.reward.discount**repeat_count if task.goal_type.success_outcome == ARRIVED else 1
    )
    total, weight = 0.0, 1.0
    while len(swimmers.steps):
        total += (
            weight
            * swimmers.step(controller(swimmers.readings.T).T, repeat_count=repeat_count).sum()
        )
        swimmers.keep_swimmers(np.flatnonzero(swimmers.outcomes == RUNNING))
        weight *= discount
    return total
