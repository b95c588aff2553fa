"""Baseline controllers, selected by name. The paper's two use the sensor set `geo-blind`."""

import numpy as np

from navigation.controllers.base import Controller, compute_turn_actions
from navigation.controllers.surfing import build_surfing_controller
from navigation.task.task import Task
from solver.common.registry import parse_name_and_options
from solver.errors import InputError
from wakes import Flow
from wakes.statistics import compute_flow_statistics


def compute_target_bearing(dx: np.ndarray, dy: np.ndarray, speed: float) -> np.ndarray:
    """Return the heading that points at the target, whose offset is (`dx`, `dy`)."""
    return np.arctan2(dy, dx)


def compute_uniform_stream_heading(dx: np.ndarray, dy: np.ndarray, speed: float) -> np.ndarray:
    """Return the time-optimal heading in the uniform stream (-1, 0): the paper's equation 5.

    If the target at the offset (`dx`, `dy`) is unreachable at this `speed`, return the heading that
    minimises the drift while crossing to the target's side: equation 4.
    """
    bearing = np.arctan2(dy, dx)
    sine = np.sin(bearing) / speed
    crab_angle = np.arcsin(np.clip(sine, -1, 1))
    is_reachable = (np.abs(sine) <= 1) & (speed * np.cos(crab_angle) > np.cos(bearing))
    return np.where(is_reachable, bearing - crab_angle, np.copysign(np.arccos(min(speed, 1)), dy))


PAPER_BASELINES = {
    "toward-target": compute_target_bearing,
    "uniform-stream": compute_uniform_stream_heading,
}
BASELINES = (*PAPER_BASELINES, "surfing")


def is_baseline(specification: object) -> bool:
    """Return whether the argument names a baseline, with or without options."""
    return parse_name_and_options(str(specification))[0] in BASELINES


def build_baseline(specification: str, task: Task, flow: Flow) -> tuple[Controller, Task]:
    """Return the controller for a name such as "surfing,tau=2", and the task with its sensors."""
    name, options = parse_name_and_options(specification)
    if name == "surfing":
        return build_surfing_controller(task, flow, **options)
    if options:
        raise InputError(f"the baseline {name} has no options; remove {', '.join(options)}")
    if not task.goal_type.senses_target:
        raise InputError(
            f"the baseline {name} needs the target's position, which the goal '{task.goal}' does "
            "not provide; choose the goal 'target', or the baseline surfing,tau=0"
        )

    # The formulas assume the stream (-1, 0), so divide by the complex upstream velocity. Still
    # water is treated as a negligible stream.
    stream = compute_flow_statistics(flow, task.get_limits(flow)).stream or -1e-9 * task.speed
    upstream = -stream * np.exp(1j * np.radians(task.rotation))

    def compute_actions(readings: np.ndarray) -> np.ndarray:
        dx, dy, theta = readings.T
        offset = (dx + 1j * dy) / upstream
        heading = PAPER_BASELINES[name](offset.real, offset.imag, task.speed / abs(upstream))
        return compute_turn_actions(heading + np.angle(upstream), theta, task)

    return compute_actions, task.with_sensors("geo-blind")
