"""The interfaces of the controllers that `evaluate` runs."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from navigation.sensors.base import wrap_angle
from navigation.task.task import Task
from solver.errors import InputError
from wakes.flow import Flow

Controller = Callable[[np.ndarray], Any]  # readings (n, k) -> actions (n,) or (n, controls)


class EvaluationSetup(NamedTuple):
    """The loaded and validated arguments of an evaluation with one task for all cases."""

    controller: Controller
    flow: Flow
    cases: np.ndarray
    task: Task


@runtime_checkable
class ControllerProvider(Protocol):
    """An object that has its own default flow and task and builds a controller, such as a map."""

    def prepare_evaluation(
        self, flow: Any, cases: Any, task: Task | None, changes: dict[str, Any]
    ) -> EvaluationSetup:
        """Load and validate the arguments of `evaluate`, and build the controller."""
        ...


@dataclasses.dataclass(frozen=True)
class PoseController:
    """A controller that observes x, y, theta and t in the user's coordinates, and no sensors."""

    choose_headings: Callable[[np.ndarray], np.ndarray]  # poses (n, 4) -> headings (n,)
    task: Task

    def __call__(self, poses: np.ndarray) -> np.ndarray:
        rotation = math.radians(self.task.rotation)  # from the flow's frame to the compass frame
        heading = self.choose_headings(poses) + rotation
        return compute_turn_actions(heading, poses[:, 2] + rotation, self.task)


def compute_turn_actions(heading: np.ndarray, theta: np.ndarray, task: Task) -> np.ndarray:
    """Return the unclipped actions (n, controls) that reach `heading` in one step, at full speed.

    `heading` and the current heading `theta` have shape (n,), and are in the compass frame.
    """
    actions = {
        "heading": heading,
        "turn_rate": wrap_angle(heading - theta) / task.time_step,
        "speed": np.full(len(heading), task.speed),
    }
    names = [control.name for control in task.dynamics.controls]
    if unsupported := set(names) - set(actions):
        raise InputError(
            f"this controller chooses a heading, and cannot set {', '.join(sorted(unsupported))}; "
            "evaluate a trained policy or a function of the readings"
        )
    return np.column_stack([actions[name] for name in names])
