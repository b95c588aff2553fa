"""Report which settings were derived, as JSON values and as a sentence."""

from collections.abc import Mapping
from typing import Any

from navigation.swimmers.base import HeadingControl
from navigation.task.task import Task
from solver.common.quantities import format_duration

REPORTED_SETTINGS = (
    *("speed", "time_step", "max_steps", "time_limit", "turn_limit"),
    *("arrival_radius", "probe_spacing", "margin", "held_out"),
)


def get_derived_settings(task: Task, derived_task: Task) -> dict[str, Any]:
    """Return the values that `derived_task` adds to `task`, without those that have no effect."""
    added = derived_task.model_fields_set - task.model_fields_set
    if "time_limit" in task.model_fields_set:
        added -= {"max_steps"}
    elif added & {"time_step", "max_steps"}:
        added |= {"time_limit"}
    if any(isinstance(control, HeadingControl) for control in derived_task.dynamics.controls):
        added -= {"turn_limit"}
    if derived_task.goal == "direction":
        added -= {"arrival_radius"}
    return {name: getattr(derived_task, name) for name in REPORTED_SETTINGS if name in added}


def format_derived_settings(derived: Mapping[str, Any], units: Mapping[str, str]) -> str:
    """Return a sentence that lists the settings. A list value is a range over the cases."""
    turn_unit = f"rad/{units['time']}" if units["time"] in ("s", "frames") else units["rate"]
    unit_names = {"turn_limit": turn_unit, "speed": units["speed"], "max_steps": "", "held_out": ""}

    def format_value(name: str, value: Any) -> str:
        if isinstance(value, list):
            return " to ".join(format_value(name, bound) for bound in value)
        if name.startswith("time"):
            return format_duration(value, units["time"])
        return f"{value:.6g} {unit_names.get(name, units['length'])}".strip()

    settings = ", ".join(f"{name} = {format_value(name, value)}" for name, value in derived.items())
    return f"Derived from the flow and the distance: {settings}."
