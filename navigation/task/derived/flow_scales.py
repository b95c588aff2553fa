"""The units and scales of a flow, and whether a task's defaults suit them."""

from navigation.task import paper
from navigation.task.task import Task
from solver.errors import InputError
from wakes.flow import Flow
from wakes.projection import project_limits
from wakes.statistics import compute_flow_statistics

# The default speed is rejected outside these multiples of the flow's rms speed, where the flow is
# evidently in other units than the paper's.
MIN_SPEED_RATIO, MAX_SPEED_RATIO = 0.01, 1000


def get_stated_units(flow: Flow) -> str:
    """Return the units of length and time, such as "m and s"; empty for a flow without any."""
    has_units = flow.unit_system not in ("", "D")
    return f"{flow.units.length} and {flow.units.time}" if has_units else ""


def get_flow_cell_size(flow: Flow) -> float:
    """Return the true length of the shorter side of the coarsest grid's central cell."""
    assert flow.splines is not None
    layer, (left, right, bottom, top) = flow.splines.layers[0], flow.tile
    x, y = (left + right) / 2, (bottom + top) / 2
    cell = project_limits(flow.projection, (x, x + 1 / layer["per_dx"], y, y + 1 / layer["per_dy"]))
    return min(cell[1] - cell[0], cell[3] - cell[2]) / float(flow.projection.get_scale(cell[2]))


def has_paper_scale(task: Task, flow: Flow) -> bool:
    """Return whether the flow has no units, and its size and the speed resemble the paper's."""
    if get_stated_units(flow):
        return False
    left, right, bottom, top = flow.tile
    (min_size, max_size), (min_speed, max_speed) = paper.DOMAIN_SIZE_RANGE, paper.SPEED_RANGE
    size = max(right - left, top - bottom)
    return paper.is_paper_flow(flow) or (
        min_size <= size <= max_size and min_speed <= task.speed <= max_speed
    )


def check_task_units(task: Task, flow: Flow) -> None:
    """Reject a task with SI quantities in a flow that is not in SI units."""
    if task.in_si and flow.unit_system != "SI":
        raise InputError(
            "a setting of the task has a unit, but this flow is not in metres and seconds; "
            "give plain numbers in the flow's own units"
        )


def check_dimensional_settings(task: Task, flow: Flow) -> None:
    """Require the settings that have no meaningful default in a flow with units."""
    if "speed" not in task.model_fields_set:
        raise InputError(f"the swimmer's speed is not given; set `speed`, in {flow.units.speed}")
    for name in set(task.swimmer.dimensional) - task.swimmer.model_fields_set:
        raise InputError(
            f"the swimmer's {name} is not given; set it in the task's [swimmer] table (`config`)"
        )


def check_default_speed(task: Task, flow: Flow) -> None:
    """Reject the paper's speed where it is out of proportion to the flow's rms speed."""
    if "speed" in task.model_fields_set or paper.is_paper_flow(flow):
        return
    limits = flow.tile if flow.is_tiled else task.get_limits(flow)
    rms_speed = compute_flow_statistics(flow, limits).rms_speed
    if rms_speed and not MIN_SPEED_RATIO * rms_speed <= task.speed <= MAX_SPEED_RATIO * rms_speed:
        raise InputError(
            f"the default speed = {task.speed:g} is out of proportion to this flow's rms speed of "
            f"{rms_speed:.3g}; set `speed` in the flow's units"
        )


def round_setting(value: float) -> float:
    """Round to two significant digits, so that a derived setting is printed exactly."""
    return float(f"{value:.2g}")
