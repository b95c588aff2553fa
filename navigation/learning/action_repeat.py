"""Choose the action repeat: the number of time steps for which a learner holds each action.

A longer repeat explores further and needs fewer network evaluations, but it must still resolve the
episode, the flow and the swimmer's turns. Those limits do not depend on the task's time step.
"""

from navigation.swimmers.base import HeadingControl
from navigation.swimmers.integrator import ARRIVED
from navigation.task import paper
from navigation.task.task import Task
from wakes.flow import Flow
from wakes.statistics import compute_flow_statistics

MIN_DECISIONS_TO_TARGET = 40  # along the straight line from the start to the target
MIN_DECISIONS_PER_EPISODE = 80  # within the time limit
MAX_FLOW_ROTATION = 1.0  # radians per decision, at the flow's peak velocity gradient
MAX_SWIMMER_ROTATION = 0.8  # radians per decision, at the turn limit
DEFAULT_ACTION_REPEAT = 2  # also the minimum, unless one step can overshoot the target


def compute_action_repeat(flow: Flow, task: Task) -> int:
    """Return the largest number of time steps per decision that resolves `task` in `flow`."""
    if not task.has_compiled_reward:  # it is evaluated at every step, so a repeat saves little
        return DEFAULT_ACTION_REPEAT
    peak_gradient = compute_flow_statistics(flow, task.get_limits(flow)).peak_gradient
    max_durations = [
        task.time_limit / MIN_DECISIONS_PER_EPISODE,
        MAX_FLOW_ROTATION / max(peak_gradient, 1e-300),
    ]
    if task.goal_type.success_outcome == ARRIVED:
        travel_time = paper.TYPICAL_DISTANCE * task.scales.length / task.speed
        max_durations.append(travel_time / MIN_DECISIONS_TO_TARGET)
    if not any(isinstance(control, HeadingControl) for control in task.dynamics.controls):
        max_durations.append(MAX_SWIMMER_ROTATION / task.turn_limit)
    can_overshoot = task.arrival == "step-end" and task.speed * task.time_step > task.arrival_radius
    min_repeat = 1 if can_overshoot else DEFAULT_ACTION_REPEAT
    return max(round(min(max_durations) / task.time_step), min_repeat)
