"""The `evaluate` command for plans, and for any controller in an ensemble of flows."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from optimal_control.missions.ensemble import Ensemble, evaluate_ensemble
from optimal_control.missions.plan_evaluation import PlanEvaluation, fly_plans
from optimal_control.storage.plan_files import load_plans
from solver.common.files import prepare_output
from solver.common.quantities import format_duration, format_length
from solver.errors import FileError, InputError
from workflows.command import Result

FAILURE_PHRASES = {
    "collided": "grounded",
    "left": "left the region",
    "timeout": "reached the time limit",
    "unplanned": "had no route",
}
MAX_LISTED_CASES = 10  # an ensemble's summary has a line for each case, up to this many
ARRIVAL_GOALS = ("target", "upstream")


def run_plan_evaluation(
    plan_directory: str,
    forecast: str | None,
    flows: Sequence[str],
    max_case_count: int | None,
    replan_every: str | None,
    table_path: Path | None,
    plot_path: Path | None,
    force: bool,
) -> Result:
    """Execute stored plans in the true `flows`, or in their own `forecast` if there are none."""
    _check_plot_path(plot_path)
    try:
        plans = load_plans(plan_directory, forecast)[:max_case_count]
    except FileError as error:  # this command's `flow` is the true flow
        raise FileError(error.cause, error.remedy.replace("`flow`", "`forecast`")) from None
    if len(flows) > 1:
        options = {"replan_every": replan_every}
        return run_ensemble_evaluation(plans, flows, options, table_path, plot_path, force)
    true_flow = flows[0] if flows else None
    evaluation = fly_plans(plans, true_flow, replan_every=replan_every, progress=True)
    result = evaluation.summary() | {"units": evaluation.flow.units._asdict()}
    result |= {"outcome": evaluation.outcome, "times": evaluation.time, "misses": evaluation.miss}
    return result | _write_outputs(evaluation, table_path, plot_path, force)


def run_ensemble_evaluation(
    controller: Any,
    flows: Sequence[str],
    options: dict[str, Any],
    table_path: Path | None,
    plot_path: Path | None,
    force: bool,
) -> Result:
    """Run plans, a map or a policy in each of `flows`. `options` are `evaluate_ensemble`'s."""
    _check_plot_path(plot_path)
    ensemble = evaluate_ensemble(controller, flows, progress=True, **options)
    result = {"goal": ensemble.task.goal, "members": len(flows), "cases": len(ensemble.cases)}
    result |= ensemble.summary() | {"units": ensemble.flow.units._asdict()}
    result["by_case"] = [ensemble.summary(case) for case in range(len(ensemble.cases))]
    return result | _write_outputs(ensemble, table_path, plot_path, force)


def _check_plot_path(path: Path | None) -> None:
    if path is not None:
        if Path(path).suffix.lower() not in (".png", ".svg"):
            raise InputError(f"`plot` is {path}; set a file name that ends in .png or .svg")
        prepare_output(Path(path))


def _write_outputs(
    table: PlanEvaluation | Ensemble, table_path: Path | None, plot_path: Path | None, force: bool
) -> Result:
    """Write the requested files, and return their paths by JSON key."""
    paths = {}
    if table_path is not None:
        table.save(table_path, force)
        paths["table"] = str(table_path)
    if plot_path is not None:
        from workflows.figures.ensembles import draw_ensemble  # slow to import

        ensemble = table if isinstance(table, Ensemble) else Ensemble.from_plan_evaluation(table)
        paths["picture"] = str(draw_ensemble(ensemble, Path(plot_path), force))
    return paths


def format_forecast_summary(result: Result) -> str:
    """Return the text that the command prints for either function's result."""
    lines = _describe_ensemble(result) if "members" in result else _describe_plans(result)
    labels = {"table": "Table", "picture": "Figure"}
    return "\n".join(lines + [f"{labels[key]}: {result[key]}" for key in labels if key in result])


def _describe_plans(result: Result) -> list[str]:
    format_time = functools.partial(format_duration, unit=result["units"]["time"])
    format_distance = functools.partial(format_length, unit=result["units"]["length"], digits=3)
    lines = [_describe_outcomes(result)]
    if result["outcomes"]["arrived"]:
        planned_time = result["mean_planned_time"]
        planned = "" if math.isnan(planned_time) else f" (planned: {format_time(planned_time)})"
        lines.append(
            f"Mean travel time of the arrivals: {format_time(result['mean_time'])}{planned}."
        )
    if result["goal"] in ARRIVAL_GOALS and not math.isnan(result["worst_miss"]):
        lines.append(
            "Closest approach to the target in the failed cases: median "
            f"{format_distance(result['median_miss'])}, "
            f"worst {format_distance(result['worst_miss'])}."
        )
    if not math.isnan(result.get("mean_score", math.nan)):
        lines.append(f"Score {result['mean_score']:.3f}.")
    if not math.isnan(result.get("mean_distance", math.nan)):
        lines.append(f"Mean distance {format_distance(result['mean_distance'])}.")
    return lines


def _describe_ensemble(result: Result) -> list[str]:
    time_unit, lines = result["units"]["time"], [_describe_outcomes(result)]
    if result["outcomes"]["arrived"]:
        lines.append(f"Travel time: {_format_time_quantiles(result, time_unit)}.")
    if dates := result.get("date_quantiles"):
        lines.append("ETA: median {median}, 80 % from {p10} to {p90}.".format(**dates))
    for name, event in ("grounding", "grounding"), ("leaving", "leaving the region"):
        rate, interval = result[f"{name}_rate"], _format_interval(result[f"{name}_interval"])
        lines.append(f"Probability of {event}: {rate:.1%} {interval}.")
    if 1 < result["cases"] <= MAX_LISTED_CASES:
        for index, case in enumerate(result["by_case"]):
            line = f"case {index}: {case['success_rate']:.0%} succeed"
            line += f", {case['grounding_rate']:.0%} ground"
            if case["outcomes"]["arrived"]:
                line += f"; {_format_time_quantiles(case, time_unit)}"
            lines.append(line)
    return lines


def _describe_outcomes(result: Result) -> str:
    """Return one sentence with the success rate and the count of each failure."""
    has_arrival = result["goal"] in ARRIVAL_GOALS
    success, verb = ("arrived", "arrived") if has_arrival else ("timeout", "lasted to the end")
    size = f"{result['cases']:,} case{'s' * (result['cases'] > 1)}"
    if "members" in result:
        size = f"{result['members']} members × {size}"
    failures = ", ".join(
        f"{count} {FAILURE_PHRASES.get(outcome, outcome)}"
        for outcome, count in result["outcomes"].items()
        if count and outcome != success
    )
    return (
        f"The vehicle {verb} in {result['success_rate']:.1%} of {size} "
        f"{_format_interval(result['success_interval'])}{'; ' if failures else ''}{failures}."
    )


def _format_interval(interval: Sequence[float]) -> str:
    return "(95% interval {:.1%} to {:.1%})".format(*interval)


def _format_time_quantiles(summary: Result, unit: str) -> str:
    times = {name: format_duration(t, unit) for name, t in summary["time_quantiles"].items()}
    return "median {median}, 80 % from {p10} to {p90}, maximum {most}".format(**times)
