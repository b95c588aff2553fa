"""Hashes of the code that a task names, for the provenance of policies and plans."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from navigation.sensors.base import SENSORS, SensorContext, read_sensor_set
from navigation.swimmers.state import COS, EXTRA, SIN, TARGET_X, TARGET_Y, THETA, X, Y
from navigation.task.rewards import REWARDS
from navigation.task.task import Task
from solver.common.code_hash import hash_code
from solver.common.provenance import hash_json
from solver.common.registry import is_built_in
from wakes.fields import LAYER_DTYPE, ScalarSplines, VectorSplines

# The size of the sensor sample. Policy files store the sample, so changing these rejects them all.
_SAMPLE_STATE_COUNT, _SAMPLE_NODE_COUNT = 64, 12


def get_task_code(task: Task) -> dict[str, Any]:
    """Return the functions and classes that `task` names, by role."""
    definitions = {
        "sensors": SENSORS[task.sensors],
        "swimmer": type(task.swimmer),
        "goal": task.goal_type,
    }
    return definitions | ({"reward": REWARDS[task.reward.function]} if task.reward.function else {})


def hash_user_code(definitions: dict[str, Any], task: Task) -> dict[str, str]:
    """Return a hash of each of `definitions` that is not built in, by role."""
    hashes = {role: hash_code(code) for role, code in definitions.items() if not is_built_in(code)}
    if "sensors" in hashes:  # a sample also covers what the code does not, such as a file it reads
        hashes["sensors"] = hash_json([hashes["sensors"], compute_sensor_sample(task)])
    return hashes


def nest_flow_code(flow_codes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the entry of a policy's `code` for its flows, which is absent if none has code."""
    return {"flows": list(flow_codes)} if any(flow_codes) else {}


def compute_sensor_sample(task: Task) -> list[float]:
    """Return a behavioural fingerprint of the task's sensors, or [] if they are not deterministic.

    For each observation component, it is a weighted sum over seeded random states in a seeded
    random flow. Unlike a hash of the code, it is the same on any machine and after a harmless edit.
    """
    first, second = _sample_sensors(task), _sample_sensors(task)
    return first if first == second else []


def _sample_sensors(task: Task) -> list[float]:
    random, (length, speed) = np.random.default_rng(0), task.scales
    count, nodes = _SAMPLE_STATE_COUNT, _SAMPLE_NODE_COUNT
    layer = np.array(
        [(-4 * length, -4 * length, 1 / length, 1 / length, nodes, nodes, 0)], LAYER_DTYPE
    )
    field = VectorSplines((0.0, 0.0), layer, random.normal(0, speed, 2 * nodes**2).astype("f4"))
    state = random.uniform(-3, 3, (EXTRA + len(task.swimmer.extra_states), count))
    state[[X, Y]] *= length
    target_offset = np.geomspace(0.01, 100, count) * length * state[[COS, SIN]]
    state[[TARGET_X, TARGET_Y]] = state[[X, Y]] + target_offset
    state[[COS, SIN]] = np.cos(state[THETA]), np.sin(state[THETA])
    weights = random.uniform(0, 1, count)
    pressure = ScalarSplines(0.0, layer, speed * field.coefficients[: nodes**2])
    observations = read_sensor_set(SensorContext(task, field, state, random, lambda: pressure))
    return [float(f"{weights @ np.nan_to_num(values):.6g}") for values in observations.values()]
