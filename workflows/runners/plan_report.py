"""The result of the `plan` command, and its summary as text.

`plan --help` imports this module, so it imports the slow packages only inside functions.
"""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from workflows.command import Result

if TYPE_CHECKING:
    from navigation import Task
    from optimal_control import Plan
    from optimal_control.problem import Problem


def build_plan_result(plans: Sequence[Plan], task: Task, output_directory: Path) -> Result:
    """Return the command's JSON object. `task` is the user's, without derived settings."""
    problem, statuses = plans[0].problem, [plan.status for plan in plans]
    flow = problem.flow
    result: Result = {name: statuses.count(name) for name in ("solved", "unreachable", "failed")}
    result |= {"cases": len(plans), "goal": task.goal, "folder": str(output_directory)}
    result |= {"units": flow.units._asdict(), **_summarize_derived_settings(plans, task)}
    result |= problem.options
    if len(plans) == 1:
        names = "status", "time", "miss", "lower_bound", "gap", "reason"
        result |= {name: getattr(plans[0], name) for name in names} | {"t0": problem.t0}
        if flow.epoch:
            times = {"depart": problem.t0, "arrive": problem.t0 + plans[0].time}
            result |= {name: flow.date_of(t) for name, t in times.items() if math.isfinite(t)}

    def list_solved_values(name: str) -> list[float]:
        return [getattr(plan, name) for plan in plans if plan.status == "solved"] or [math.nan]

    gaps = list_solved_values("gap")
    result["mean_time"] = statistics.fmean(list_solved_values("time"))
    result |= {"median_gap": statistics.median(gaps), "worst_gap": max(gaps)}
    for name in problem.measure_names:
        result[name] = statistics.fmean(list_solved_values(name))
    return result


def _summarize_derived_settings(plans: Sequence[Plan], task: Task) -> Result:
    """Return the median of each derived setting, and the range of those that vary by case."""
    from navigation.task.derived import get_derived_settings

    columns: dict[str, list[float]] = {}
    for problem in (plan.problem for plan in plans):
        unused_names = _list_unused_settings(problem)
        for name, value in get_derived_settings(task, problem.task).items():
            if name not in unused_names:
                columns.setdefault(name, []).append(value)
    ranges = {name: (min(values), max(values)) for name, values in columns.items()}
    return {
        "derived": {name: statistics.median_low(values) for name, values in columns.items()},
        "derived_range": {name: (low, high) for name, (low, high) in ranges.items() if low < high},
    }


def _list_unused_settings(problem: Problem) -> list[str]:
    """Return the task settings that have no effect on this problem's plan."""
    names = ["time_step", "max_steps"]
    if problem.heading == "control" or "turn_rate" not in problem.dynamics.inputs:
        names.append("turn_limit")
    if "within" in problem.options:
        names.append("time_limit")
    return names


def format_plan_summary(result: Result) -> str:
    """Return the text that the command prints for routes or for a map."""
    from navigation.task.derived import format_derived_settings

    lines = []
    if result["derived"]:
        lines.append(format_derived_settings(result["derived"], result["units"]))
    if varying_names := result.get("derived_range"):
        lines.append(f"Each case has its own {', '.join(varying_names)}; those are the medians.")
    if "map" in result:
        lines += [*_describe_map(result), f"Map: {result['map']}"]
    else:
        describe_plans = _describe_batch if result["cases"] > 1 else _describe_single_plan
        lines += [*describe_plans(result), f"Plans: {result['folder']}"]
    return "\n".join(lines)


def _describe_batch(result: Result) -> list[str]:
    counts = "{solved} of {cases} solved, {unreachable} unreachable, {failed} failed."
    return [counts.format(**result), *([_describe_cost(result)] if result["solved"] else [])]


def _describe_single_plan(result: Result) -> list[str]:
    if not result["solved"]:
        return [f"{result['status'].capitalize()}: {result['reason']}."]
    lines = [f"Solved. {_describe_cost(result)}"]
    if result["reason"]:
        lines.append(f"Note: {result['reason']}.")
    if "arrive" in result:
        lines.append(f"Departure {result['depart']}, ETA {result['arrive']}.")
    elif "depart_between" in result:
        lines.append(f"Best departure: t0 = {result['t0']:.6g}.")
    return lines


def _describe_cost(result: Result) -> str:
    """Describe the objective's value, over the solved plans, and any lower bound."""
    from solver.common.quantities import format_duration

    def format_time(name: str) -> str:
        return format_duration(result[name], result["units"]["time"], 6)

    is_batch, length_unit = result["cases"] > 1, f" {result['units']['length']}".rstrip()
    if "score" in result:
        return f"Score {result['score']:.4f}: the distance gained, relative to still water."
    if "mean_distance" in result:
        return f"Mean distance from the station {result['mean_distance']:.4g}{length_unit}."
    if "energy" in result:
        template = "Mean energy {:.6g}, mean time" if is_batch else "Energy {:.6g}, time"
        times = f"{format_time('mean_time')} of the {format_time('within')} allowed"
        return f"{template.format(result['energy'])} {times}."

    if is_batch:
        text = f"Mean time {format_time('mean_time')}. "
    else:
        destination = "line" if result["goal"] == "upstream" else "target"
        miss = f"{result['miss']:.4g}{length_unit}"
        text = f"Travel time {format_time('time')}, ending {miss} from the {destination}.\n"
    if math.isnan(result["worst_gap"]):
        return f"{text}There is no lower bound, because this vehicle has no top speed."
    if is_batch:
        gaps = f"median {result['median_gap']:.2%}, worst {result['worst_gap']:.2%}"
        return f"{text}Gap to the lower bound: {gaps}."
    routes = "route from that departure" if "depart_between" in result else "route"
    bound = f"{format_time('lower_bound')} (gap {result['gap']:.2%})"
    return f"{text}No {routes} takes less than {bound}."


def _describe_map(result: Result) -> list[str]:
    from solver.common.quantities import format_duration, format_length

    units = result["units"]
    return [
        f"At the map's first time, the target is reachable from {result['reachable_share']:.0%} of "
        f"the open water, in at most {format_duration(result['longest_time'], units['time'], 3)}.",
        f"The cell size is {format_length(result['cell'], units['length'], 2)}.",
    ]
