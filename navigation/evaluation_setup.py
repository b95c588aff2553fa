"""Load and validate the arguments of an evaluation: its policy, flow, cases and task."""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from navigation.controllers.base import Controller, ControllerProvider, EvaluationSetup
from navigation.controllers.baselines import build_baseline, is_baseline
from navigation.learning.provenance import compute_sensor_sample
from navigation.policy import Policy, load_policy
from navigation.sensors.base import reading_names
from navigation.task.case_groups import CaseGroup, group_cases
from navigation.task.cases import T0, parse_cases, validate_cases
from navigation.task.derived import derive_episode_task, get_derived_settings, get_stated_units
from navigation.task.holdout import can_split, get_training_end
from navigation.task.rewards import REWARDS, Reward
from navigation.task.task import Task
from solver.common.settings import normalize_keys
from solver.errors import FileError, InputError
from wakes import Flow, load
from wakes.catalog import find_flow, is_same_flow

PolicyLike = Policy | ControllerProvider | Controller | str | Path

# These determine a policy's observations, so they cannot change after training.
OBSERVATION_SETTINGS = "sensors", "probes", "pressure_probes", "history", "goal"


class EvaluationJob(NamedTuple):
    """The cases of an evaluation, in groups that each have one controller and one task."""

    flow: Flow
    cases: np.ndarray
    groups: list[CaseGroup]
    controllers: list[Controller]  # one for each group
    derived: dict[str, Any]  # a value, or [minimum, maximum] where it differs between cases
    in_sample: bool | None  # see `Evaluation`
    has_reward: bool = True  # False if the policy's reward function is not defined in this process


def prepare_evaluation_setup(
    policy: PolicyLike,
    flow: Flow | str | Path | None,
    cases: Any,
    task: Task | None,
    changes: dict[str, Any],
) -> EvaluationSetup:
    """Load and validate the arguments of `evaluate`, and derive one task for all the cases."""
    if isinstance(policy, ControllerProvider):
        return policy.prepare_evaluation(flow, cases, task, changes)
    controller, flow, cases, task = _load_arguments(policy, flow, cases, task, changes)
    task = derive_episode_task(task, flow, cases)
    if isinstance(controller, str):
        controller, task = build_baseline(controller, task, flow)
    return EvaluationSetup(controller, flow, validate_cases(cases, flow, task), task)


def prepare_job(
    policy: PolicyLike,
    flow: Flow | str | Path | None,
    cases: Any,
    task: Task | None,
    changes: dict[str, Any],
    first: int | None = None,
) -> EvaluationJob:
    """Load and validate the arguments of `evaluate`, and derive a task for each case.

    Only the `first` cases are kept, if that is given.
    """
    if isinstance(policy, ControllerProvider):
        setup = policy.prepare_evaluation(flow, cases, task, changes)
        cases = setup.cases[:first]
        groups = [CaseGroup(np.arange(len(cases)), setup.task)]
        return EvaluationJob(setup.flow, cases, groups, [setup.controller], {}, in_sample=False)
    controller, flow, cases, task = _load_arguments(policy, flow, cases, task, changes)
    batch_task = derive_episode_task(task, flow, cases)
    if cases is None:
        cases = validate_cases(None, flow, batch_task)[:first]
        groups = [CaseGroup(np.arange(len(cases)), batch_task)]
    else:
        cases = validate_cases(cases, flow, batch_task.replace(margin=task.margin))[:first]
        groups = group_cases(task, flow, cases)
    derived = _merge_derived_settings([get_derived_settings(task, group.task) for group in groups])
    if isinstance(controller, str):
        baselines = [build_baseline(controller, group.task, flow) for group in groups]
        controllers, tasks = zip(*baselines, strict=True)
        groups = [CaseGroup(group.indices, task) for group, task in zip(groups, tasks, strict=True)]
        return EvaluationJob(flow, cases, groups, list(controllers), derived, in_sample=False)
    in_sample = _is_in_sample(controller, flow, cases, groups[0].task)
    has_reward = not _has_undefined_reward(controller) or task.reward.function is not None
    return EvaluationJob(
        flow, cases, groups, [controller] * len(groups), derived, in_sample, has_reward
    )


def load_training_flow(policy: Policy | Controller | str) -> Flow:
    """Return the first flow that a policy was trained in; "re400" for any other controller."""
    if not isinstance(policy, Policy):
        return load("re400")
    code = policy.code.get("flows", [{}])[0]
    try:
        return find_flow(policy.flow_names[0], policy.flows[0], code, policy.directory)
    except FileError as error:
        raise FileError(f"this policy cannot be run: {error.cause}", error.remedy) from None


def _load_arguments(
    policy: Policy | Controller | str | Path,
    flow: Flow | str | Path | None,
    cases: Any,
    task: Task | None,
    changes: dict[str, Any],
) -> tuple[Controller | str, Flow, np.ndarray | None, Task]:
    """Return the controller or baseline's name, the flow, any cases, and the underived task."""
    specified = normalize_keys(changes).keys() | (task.model_fields_set if task else set())
    controller, task = _load_controller(policy, task, changes)
    get_flow = functools.cache(
        lambda: load_training_flow(controller) if flow is None else load(flow)
    )
    if cases is not None:  # before the flow, so that a bad table fails without computing a wake
        cases = parse_cases(cases, lambda value: get_flow().time_of(value))
    loaded_flow = get_flow()
    if isinstance(controller, Policy):
        _check_sensors(controller)
        _check_units(controller, loaded_flow)
        # A policy's split belongs to its training record, and all of any other record is unseen.
        if _is_training_record(controller, loaded_flow):
            if "held_out" not in specified:
                task = task.replace(held_out=controller.task.held_out)
        elif not can_split(task, loaded_flow) and task.held_out == controller.task.held_out != 0:
            task = task.replace(held_out=0)
    return controller, loaded_flow, cases, task


def _load_controller(
    policy: Policy | Controller | str | Path, task: Task | None, changes: dict[str, Any]
) -> tuple[Controller | str, Task]:
    """Return the controller or baseline's name, and its task with `changes` applied."""
    if isinstance(policy, str | Path):
        if is_baseline(policy):
            return str(policy), (task or Task()).replace(**changes)
        policy = load_policy(policy)
    if not callable(policy):
        raise InputError(
            f"the policy has the type {type(policy).__name__}; "
            "pass a policy's file, a baseline's name or a function of readings"
        )
    if not isinstance(policy, Policy):
        return policy, (task or Task()).replace(**changes)
    task = (task or policy.task.specify_all()).replace(**changes)
    for name in OBSERVATION_SETTINGS:
        if getattr(task, name) != (trained := getattr(policy.task, name)):
            raise InputError(
                f"this policy was trained with {name} = {trained!r}, "
                f"not {getattr(task, name)!r}; keep that setting"
            )
    if _has_undefined_reward(policy) and task.reward == policy.task.reward:
        task = task.replace(reward=Reward(discount=task.reward.discount))
    names = [control.name for control in policy.controls]
    if [control.name for control in task.dynamics.controls] != names:
        raise InputError(
            f"this policy controls {', '.join(names)}, unlike the swimmer '{task.swimmer.kind}'; "
            "choose a `swimmer` with those controls"
        )
    return policy, task


def _check_sensors(policy: Policy) -> None:
    """Reject a sensor set that was edited after training, which would silently change results."""
    is_unchanged = reading_names(policy.task) == policy.names
    if is_unchanged and policy.sensor_sample and (sample := compute_sensor_sample(policy.task)):
        is_unchanged = np.allclose(sample, policy.sensor_sample, rtol=1e-4, atol=0)
    if not is_unchanged:
        raise InputError(
            f"the sensor set '{policy.task.sensors}' has changed since training; "
            f"restore its readings {', '.join(policy.names)}, or train again"
        )


def _check_units(policy: Policy, flow: Flow) -> None:
    """Reject a flow in other units, since the policy's task and readings are plain numbers."""
    if policy.flow_units != get_stated_units(flow):
        expected, actual = (
            units or "no stated units" for units in (policy.flow_units, get_stated_units(flow))
        )
        raise InputError(
            f"this policy was trained in a flow with {expected}, and this flow has {actual}; "
            "train a policy in this flow, or import the flow in the same units"
        )


def _is_training_record(policy: Policy, flow: Flow) -> bool:
    codes = policy.code.get("flows") or [{}] * len(policy.flows)
    pairs = zip(policy.flows, codes, strict=True)
    return flow.duration is not None and any(is_same_flow(flow, *pair) for pair in pairs)


def _is_in_sample(controller: Controller, flow: Flow, cases: np.ndarray, task: Task) -> bool | None:
    if flow.duration is None:
        return False
    first_start = cases[:, T0].min() * (1 + 1e-9)
    if isinstance(controller, Policy):
        overlaps = first_start < get_training_end(controller.task, flow)
        return bool(overlaps and _is_training_record(controller, flow))
    # A function's training is unknown, so assume Gymnasium's interval where the task states one.
    if "held_out" not in task.model_fields_set:
        return None
    return bool(first_start < get_training_end(task, flow))


def _has_undefined_reward(controller: Controller) -> bool:
    """Return whether a policy's reward was an unregistered function of the training process."""
    name = controller.task.reward.function if isinstance(controller, Policy) else None
    return bool(name and name not in REWARDS and re.search(r"-[0-9a-f]{8}$", name))


def _merge_derived_settings(by_group: list[dict[str, Any]]) -> dict[str, Any]:
    """Return each setting's common value, or its [minimum, maximum] over the groups."""
    values = {name: sorted({group[name] for group in by_group}) for name in by_group[0]}
    return {name: [v[0], v[-1]] if len(v) > 1 else v[0] for name, v in values.items()}
