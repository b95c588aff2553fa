"""The result of an evaluation as JSON, and the text that `train` and `evaluate` print."""

import math
from textwrap import indent

from navigation import Evaluation
from navigation.task.derived import format_derived_settings
from solver.common.quantities import format_duration, format_length
from workflows.command import Result
from workflows.runners.diagnosis import format_diagnosis

_CRITIC_INPUTS = {"state": "the full state", "sensors": "only the sensors"}


def summarize_evaluation(evaluation: Evaluation) -> Result:
    """Return the statistics of `evaluation`, with the names of its units."""
    return evaluation.summary() | {"units": evaluation.flow.units._asdict()}


def format_evaluation_summary(result: Result) -> str:
    """Format the result of `evaluate` for a policy, a baseline or a map."""
    lines = [*_format_derived_settings(result), _format_performance(result)]
    if "tau" in result:
        tau = format_duration(result["tau"], result["units"]["time"])
        lines.append(f"The surfing controller used tau = {tau}.")
    if result.get("compared"):
        lines.append(
            "Time / optimal time: {time_ratio:.3f} in total over {compared} cases "
            "(median {median_time_ratio:.3f}, worst {worst_time_ratio:.3f}).".format(**result)
        )
    elif "compared" in result:
        lines.append("No case has both an arrival and an optimal route to compare.")
    if "table" in result:
        lines.append(f"table    {result['table']}")
    return "\n".join(lines)


def format_training_summary(result: Result) -> str:
    """Format the result of `train`, for one seed or several."""
    lines = _format_derived_settings(result)
    if "seeds" in result:
        for seed_result in result["seeds"]:
            lines += [seed_result["policy"], indent(_format_flows(seed_result), "  ")]
        lines += _format_seed_statistics(result)
    else:
        lines += [
            _format_flows(result),
            f"Trained by {result['learner']} for {result['steps']:,} steps; "
            f"the critic observed {_CRITIC_INPUTS[result['critic']]}.",
            f"policy   {result['policy']}",
            f"curve    {result['curve']}",
        ]
    return "\n".join(lines + [f"figure   {path}" for path in result["figures"]])


def _format_derived_settings(result: Result) -> list[str]:
    if not result["derived"]:
        return []
    return [format_derived_settings(result["derived"], result["units"])]


def _format_flows(result: Result) -> str:
    """Format a policy's performance in each training flow, and in all of them together."""
    if len(result["flows"]) == 1:
        return _format_performance(result)
    lines = []
    for label, flow_result in _label_flows(result):
        lines += [f"In {label}:", indent(_format_performance(flow_result), "  ")]
    # The top-level diagnosis repeats that of the worst flow.
    pooled = {key: value for key, value in result.items() if key != "reachable_fraction"}
    return "\n".join([*lines, "In all flows:", indent(_format_performance(pooled), "  ")])


def _label_flows(result: Result) -> list[tuple[str, Result]]:
    return [
        (flow_result["flow"] or f"flow {number}", flow_result)
        for number, flow_result in enumerate(result["flows"], 1)
    ]


def _format_performance(result: Result) -> str:
    """Format the success rate and the goal's metric, with any caveat and diagnosis."""
    lines = [_format_outcomes(result)]
    if result["merit"] == "mean_value":
        lines.append(
            "Mean return {mean_reward:.4g}, or {mean_value:.4g} with discounting, which is the "
            "metric. Mean energy {mean_energy:.4g}.".format(**result)
        )
    elif result["merit"] == "penalised_time" and 0 < result["success_rate"] < 1:
        time = format_duration(result["penalised_time"], result["units"]["time"])
        lines.append(f"Penalised time {time}, in which a failure counts as twice the time limit.")
    if result["in_sample"]:
        lines.append(
            "This score is in-sample: its cases lie in the interval of the record that the policy "
            "was trained in, so the score may be much lower in any other interval."
        )
    return "\n".join([*lines, *format_diagnosis(result)])


def _format_outcomes(result: Result) -> str:
    low, high = result["success_interval"]
    rate = (
        f"in {result['success_rate']:.1%} of {result['cases']:,} cases "
        f"(95% interval {low:.1%} to {high:.1%})"
    )
    units, success_outcome = result["units"], "timeout"
    if result["goal"] == "direction":
        gain = format_length(result["mean_gain"], units["length"])
        text = f"Score {result['score']:.3f}, from a mean displacement of {gain} toward the goal."
        text += f" Completed the episode {rate}"
    elif result["goal"] == "station":
        distance = format_length(result["mean_distance"], units["length"])
        text = f"Mean distance {distance}, and on station for {result['on_station']:.1%}"
        text += f" of the time. Completed the episode {rate}"
    else:
        text, success_outcome = f"Arrived {rate}", "arrived"
        if result["success_rate"]:
            text += f", after {format_duration(result['mean_time'], units['time'])} on average"
    failures = [
        f"{count} {outcome}"
        for outcome, count in result["outcomes"].items()
        if count and outcome != success_outcome
    ]
    return f"{text}; {', '.join(failures)}." if failures else f"{text}."


def _format_seed_statistics(result: Result) -> list[str]:
    lines = []
    for key in dict.fromkeys([result["merit"], "success_rate"]):
        (low, high), (minimum, maximum) = result["intervals"][key], result["ranges"][key]
        interval = f"95% interval {low:.4g} to {high:.4g}; " if math.isfinite(low) else ""
        lines.append(
            f"{key} over the seeds: {result[key]:.4g} "
            f"({interval}range {minimum:.4g} to {maximum:.4g})"
        )
    if len(result["flows"]) > 1:
        lines += [
            f"success_rate in {label}: {flow_result['success_rate']:.4g}"
            for label, flow_result in _label_flows(result)
        ]
    if result["in_sample"]:
        lines.append("These scores are in-sample.")
    return lines
