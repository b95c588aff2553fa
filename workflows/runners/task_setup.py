"""Convert the task options of a command to a `Task`, points and areas."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from navigation import Task, published
from solver.common.quantities import convert_quantity, has_unit
from solver.common.settings import normalize_keys, read_toml
from solver.errors import InputError
from wakes import Flow

DEFAULT_FLOW_NAME = "re400"
# The `Task` setting that each option sets. `start` and `target` need the flow; see `parse_areas`.
_SETTING_BY_OPTION = {
    "swimmer": "swimmer",
    "speed": "speed",
    "goal": "goal",
    "radius": "arrival_radius",
    "margin": "margin",
    "time_limit": "time_limit",
    "held_out": "held_out",
}


def collect_task_changes(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the `config` file, overridden by the other `EpisodeOptions`."""
    config = options.get("config")
    changes = normalize_keys(read_toml(config)) if config else {}
    overrides = {
        setting: options[option]
        for option, setting in _SETTING_BY_OPTION.items()
        if options.get(option) is not None
    }
    if "swimmer" in overrides and isinstance(changes.get("swimmer"), dict):
        # The option sets only the kind, and keeps the file's swimmer parameters.
        overrides["swimmer"] = normalize_keys(changes["swimmer"]) | {"kind": overrides["swimmer"]}
    if "time_limit" in overrides:
        changes.pop("max_steps", None)  # which sets the same horizon in steps
    return changes | overrides


def build_task(options: Mapping[str, Any]) -> Task:
    """Return the published or default task, changed by `TaskOptions` or `EpisodeOptions`."""
    changes = collect_task_changes(options)
    if (name := options.get("task")) is not None:
        return published(name).task.replace(**changes)
    try:
        return Task(**changes)
    except InputError as error:
        if options.get("config") is None:
            raise
        raise InputError(f"{options['config']}: {error}") from None


def get_default_flow_name(task_name: str | None) -> str:
    """Return the flow of the published task `task_name`, or the default flow for None."""
    return DEFAULT_FLOW_NAME if task_name is None else published(task_name).flow


def parse_areas(flow: Flow, options: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the options `start` and `target`, each X Y [RADIUS], to `Task` settings.

    The default radius is a tenth of the distance between the two centres, or 0 for a single disc.
    """
    values_by_name = {
        name: options[name] for name in ("start", "target") if options.get(name) is not None
    }
    for name, values in values_by_name.items():
        if len(values) not in (2, 3):
            raise InputError(f"`{name}` has {len(values)} values; give X Y, or X Y RADIUS")
    centres = {name: parse_point(flow, values[:2]) for name, values in values_by_name.items()}
    default_radius = 0.0
    if len(centres) == 2:
        default_radius = float(f"{_compute_distance(flow, *centres.values()) / 10:.2g}")
    return {
        name: {"centre": centres[name], "radius": values[2] if values[2:] else default_radius}
        for name, values in values_by_name.items()
    }


def _compute_distance(flow: Flow, start: Sequence[float], target: Sequence[float]) -> float:
    """Return the distance on the flow's projection, at the scale of the start's latitude."""
    projected = [
        flow.projection.project(flow.geometry.wrap_x(x, target[0]), y) for x, y in (start, target)
    ]
    return math.dist(*projected) / flow.projection.get_scale(projected[0][1])


def parse_point(flow: Flow, values: Sequence[Any]) -> tuple[float, float]:
    """Convert X Y to the flow's coordinates. Units are accepted only if those are in metres."""
    if len(values) != 2 or (flow.coordinate_unit != "m" and any(map(has_unit, values))):
        text, expected = " ".join(map(str, values)), flow.geometry.point_description
        raise InputError(f"'{text}' is not a position; give {expected}, as two numbers")
    return float(convert_quantity(values[0], "m")), float(convert_quantity(values[1], "m"))


def parse_pose(flow: Flow, values: Sequence[Any]) -> tuple[float, ...]:
    """Convert X Y [THETA]. The heading is in radians, unless it has a unit, as in "90 deg"."""
    heading = [float(convert_quantity(theta, "rad")) for theta in values[2:]]
    return *parse_point(flow, values[:2]), *heading
