"""Feature maps: fixed functions from a policy's readings to its network's inputs.

The readings are first divided by `get_reading_units`, which gives any task the paper's scale. Saved
policies depend on these formulas, so a changed formula needs a new key in `FEATURES`. They may use
only operations that the ONNX exporter can trace.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

Value = Any  # an array with one number for each swimmer, or its symbolic form during export
Vector = tuple[Value, Value]

ANGLE_NAMES = ("theta", "bearing")
GRADIENT_NAMES = (("du_dn", "dv_dn"), ("du_dt", "dv_dt"), ("dp_dt", "dp_dn"))
# Lower bounds on the regularised norms, in the readings' units. They keep each direction and
# logarithm smooth where its vector passes through zero.
MIN_DISTANCE, MIN_SPEED, MIN_GRADIENT = 0.05, 0.2, 0.03


def get_reading_units(
    names: list[str], sample: np.ndarray, length: float, speed: float
) -> np.ndarray:
    """Return the divisor of each reading, with shape (k,).

    A built-in reading's unit follows from the task's `length` and `speed` scales. Any other reading
    is divided by its rms value in `sample`, whose shape is (k, n).
    """
    unit_by_pattern = {
        r"d[xy](_b)?": length,
        r"[uv](_b\d*)?|speed": speed,
        r"d[uv]_d[nt]|turn_rate": speed / length,
        r"p(_\d+)?": speed**2,
        r"dp_d[nt]": speed**2 / length,
        r"theta|bearing|heading": 1.0,
    }
    units: dict[str, float] = {}
    for name, values in zip(names, sample, strict=True):
        base_name = name.partition("[")[0]  # without the lag of a history
        matches = (
            unit for pattern, unit in unit_by_pattern.items() if re.fullmatch(pattern, base_name)
        )
        units.setdefault(base_name, next(matches, np.sqrt(np.mean(values**2))) or 1.0)
    return np.array([units[name.partition("[")[0]] for name in names], np.float32)


def compute_raw_features(readings: dict[str, Value], time_step: float) -> list[Value]:
    """Return the readings unchanged."""
    return list(readings.values())


def compute_derived_features(readings: dict[str, Value], time_step: float) -> list[Value]:
    """Return the readings, each vector's direction and norm, and the vectors' relative angles.

    Angles are replaced by their cosine and sine, and the history by differences.
    """
    current = _centre_probes({name: value for name, value in readings.items() if "[" not in name})
    features = [value for name, value in current.items() if name not in ANGLE_NAMES]
    flow = _get_vector(current, "u_b", "v_b") or _get_vector(current, "u", "v")
    target_direction = None
    if target := _get_vector(current, "dx_b", "dy_b") or _get_vector(current, "dx", "dy"):
        target_direction, distance = _normalize_vector(target, MIN_DISTANCE)
        features += [*target_direction, np.log(distance)]
    elif "bearing" in current:
        target_direction = np.cos(current["bearing"]), np.sin(current["bearing"])
        features += target_direction
    if flow:
        flow_direction, speed = _normalize_vector(flow, MIN_SPEED)
        features += [speed, *flow_direction]
        if target_direction:
            features += _rotate_to_frame(target_direction, flow_direction)
        if target:
            features += _rotate_to_frame(target, flow_direction)
    if "theta" in current:
        heading = np.cos(current["theta"]), np.sin(current["theta"])
        features += heading
        for vector in filter(None, (target_direction, flow)):
            features += _rotate_to_frame(vector, heading)
    for names in GRADIENT_NAMES:
        if gradient := _get_vector(current, *names):
            direction, norm = _normalize_vector(gradient, MIN_GRADIENT)
            features += [*direction, np.log(norm)]
            if flow:
                features += _rotate_to_frame(direction, flow_direction)
    return features + _compute_history_features(readings, time_step)


FEATURES: dict[str, Callable[[dict[str, Value], float], list[Value]]] = {
    "raw": compute_raw_features,
    "derived": compute_derived_features,
}


def _centre_probes(readings: dict[str, Value]) -> dict[str, Value]:
    """Replace an array of probes by its mean and the deviations from it, which carry gradients."""
    readings = dict(readings)
    for component in "u_b", "v_b", "p_":
        probes = [name for name in readings if re.fullmatch(rf"{component}\d+", name)]
        if probes and component not in readings:
            readings[component] = sum(readings[name] for name in probes) / len(probes)
            readings |= {name: readings[name] - readings[component] for name in probes}
    return readings


def _compute_history_features(readings: dict[str, Value], time_step: float) -> list[Value]:
    """Return past actions, and each reading's change after removing the body's own rotation."""
    names = [name for name in readings if "[" not in name]
    vector_names = {"dx_b": "dy_b"} | {name: f"v{name[1:]}" for name in names if name[:3] == "u_b"}
    controls = [name[:-4] for name in readings if name.endswith("[-1]") and name[:-4] not in names]
    features, rotation = [], 0.0
    for lag in range(1, sum(name.startswith(f"{names[0]}[") for name in readings) + 1):
        past = {name: readings[f"{name}[-{lag}]"] for name in names}
        for name in controls:
            action = readings[f"{name}[-{lag}]"]
            features += [np.cos(action), np.sin(action)] if name == "heading" else [action]
        if "turn_rate" in controls:
            rotation = rotation + readings[f"turn_rate[-{lag}]"] * time_step
            for x_name, y_name in vector_names.items():
                if vector := _get_vector(past, x_name, y_name):
                    axis = np.cos(rotation), np.sin(rotation)
                    past[x_name], past[y_name] = _rotate_to_frame(vector, axis)
            if "bearing" in past:
                past["bearing"] = past["bearing"] - rotation
        for name in names:
            change = readings[name] - past[name]
            features.append(np.sin(change) if name in ANGLE_NAMES else change)
    return features


def _get_vector(readings: dict[str, Value], x_name: str, y_name: str) -> Vector | None:
    return (readings[x_name], readings[y_name]) if {x_name, y_name} <= readings.keys() else None


def _normalize_vector(vector: Vector, min_norm: float) -> tuple[Vector, Value]:
    """Return the direction and the regularised norm √(|vector|² + min_norm²)."""
    norm = np.sqrt(vector[0] * vector[0] + vector[1] * vector[1] + min_norm * min_norm)
    return (vector[0] / norm, vector[1] / norm), norm


def _rotate_to_frame(vector: Vector, axis: Vector) -> Vector:
    """Return the components along `axis` and along its left normal."""
    return vector[0] * axis[0] + vector[1] * axis[1], vector[1] * axis[0] - vector[0] * axis[1]
