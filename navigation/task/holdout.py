"""Split a record in time into a training interval and a held-out test interval."""

import dataclasses
import math

from navigation.task.task import Task
from solver.common.quantities import format_duration
from solver.errors import InputError
from wakes.flow import Flow

TimeRange = tuple[float, float]

MIN_HELD_OUT, MAX_HELD_OUT = 1 / 3, 1 / 2  # bounds on the default `held_out`
# The time limit fills at most this fraction of an interval if possible, so that start times vary.
MAX_EPISODE_FRACTION = 0.8
UNSPLIT_EPISODE_FRACTION = 0.6  # the same for a record that is not split


def fit_time_limit(
    task: Task, flow: Flow, preferred: float, minimum: float, is_training: bool
) -> float:
    """Shorten the `preferred` time limit toward `minimum` until episodes fit in the record.

    Unless `is_training`, a record that is too short to split
    is used in full.
    """
    if flow.duration is None:
        return preferred
    minimum = min(minimum, preferred)
    if "held_out" in task.model_fields_set:
        fraction = min(task.held_out, 1 - task.held_out)
    else:
        fraction = MAX_HELD_OUT if is_training or MAX_HELD_OUT * flow.duration >= minimum else 0.0
    if fraction:
        return min(preferred, max(MAX_EPISODE_FRACTION * fraction * flow.duration, minimum))
    available = max(UNSPLIT_EPISODE_FRACTION * flow.duration, min(flow.duration, minimum))
    return min(preferred, available)


def derive_held_out(task: Task, flow: Flow, is_training: bool) -> Task:
    """Return `task` with a default `held_out`, unless that is set or the flow is not a record.

    If the record is too short to split, raise `InputError` if `is_training`, and otherwise
    return `task` unchanged.
    """
    if flow.duration is None or "held_out" in task.model_fields_set:
        return task
    fraction = max(task.time_limit / MAX_EPISODE_FRACTION / flow.duration, MIN_HELD_OUT)
    split_task = task.replace(held_out=min(math.ceil(100 * fraction) / 100, MAX_HELD_OUT))
    if can_split(split_task, flow):
        return split_task
    if is_training:
        duration, limit, required = (
            format_duration(time, _get_time_unit(flow))
            for time in (flow.duration, task.time_limit, _round_up(task.time_limit / MAX_HELD_OUT))
        )
        raise InputError(
            f"this record lasts {duration}, and must last at least {required} for a training "
            f"interval and a held-out test interval that each contain the time_limit of {limit}; "
            "use a longer record, lower `time_limit`, or accept an in-sample score with "
            "`held_out=0`"
        )
    return task


def can_split(task: Task, flow: Flow) -> bool:
    """Return whether the flow is a record whose two intervals each contain the time limit."""
    shorter = min(task.held_out, 1 - task.held_out) * (flow.duration or 0.0)
    return shorter >= task.time_limit * (1 - 1e-9)


def get_training_end(task: Task, flow: Flow) -> float:
    """Return the time at which the training interval ends; infinite if the flow is not a record."""
    return (1 - task.held_out) * flow.end


def truncate_to_training_interval(task: Task, flow: Flow) -> Flow:
    """Return the flow that ends where the held-out interval begins."""
    if flow.duration is None or not task.held_out:
        return flow
    return dataclasses.replace(flow, duration=get_training_end(task, flow))


def get_start_times(flow: Flow, task: Task) -> tuple[TimeRange, TimeRange]:
    """Return the ranges of t0 for training and for the test, each leaving the full time limit."""
    if not task.held_out:
        latest = flow.period or max((flow.duration or 0.0) - task.time_limit, 0.0)
        return (0.0, latest), (0.0, latest)
    if flow.duration is None:
        raise InputError(
            f"held_out = {task.held_out:g} reserves the end of a record, and this flow is steady "
            "or periodic; set `held_out=0`"
        )
    split = get_training_end(task, flow)
    if not can_split(task, flow):
        required = _round_up(task.time_limit / min(task.held_out, 1 - task.held_out))
        duration, limit, length = (
            format_duration(time, _get_time_unit(flow))
            for time in (flow.duration, task.time_limit, required)
        )
        raise InputError(
            f"held_out = {task.held_out:g} splits this record of {duration}, and each part must "
            f"contain the time_limit of {limit}, which needs a record of {length}; "
            "lower `time_limit`, or accept an in-sample score with `held_out=0`"
        )
    latest = max(flow.duration - task.time_limit, split)
    return (0.0, max(split - task.time_limit, 0.0)), (split, latest)


def _get_time_unit(flow: Flow) -> str:
    return flow.units.time if flow.unit_system else ""


def _round_up(duration: float) -> float:
    """Round up to three significant digits, so that the printed duration is sufficient."""
    resolution = 10.0 ** (math.floor(math.log10(duration)) - 2)
    return math.ceil(duration / resolution - 1e-6) * resolution
