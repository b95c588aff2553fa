"""Evaluate a policy, a map or plans, in one flow or in an ensemble of flows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Unpack

import cyclopts

from solver.common.files import prepare_output
from solver.errors import InputError
from workflows.command import Command, Result
from workflows.options import (
    CASES,
    INPUT,
    OUTPUT,
    PLANNING,
    TASK_OPTION_NAMES,
    EpisodeOptions,
    check_option_names,
)


def evaluate(
    policy: Annotated[str | None, INPUT] = None,
    *,
    flow: Annotated[Sequence[str] | None, INPUT, cyclopts.Parameter(consume_multiple=True)] = None,
    cases: Annotated[Path | None, CASES] = None,
    first: Annotated[int | None, CASES] = None,
    rotate: Annotated[float | None, CASES] = None,
    optimal: Annotated[bool, PLANNING] = False,
    replan_every: Annotated[str | None, PLANNING] = None,
    forecast: Annotated[str | None, PLANNING] = None,
    out: Annotated[Path | None, OUTPUT] = None,
    plot: Annotated[Path | None, OUTPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
    **task_options: Unpack[EpisodeOptions],
) -> Result:
    """Simulate a policy, a map or plans on a set of cases, and report how well the goal is met.

    Example: python -m workflows.evaluate runs/policy.h5 --flow re200 --out runs/re200.csv

    Parameters
    ----------
    policy
        Required. A policy file, a directory of plans, a map from `plan --map`, or a baseline:
        toward-target, uniform-stream, surfing, or surfing,tau=2.
    flow
        A wake file, a built-in flow such as street, or a name such as re400 for the cylinder wake
        at any Reynolds number. Several flows form an ensemble, for which the spread of arrival
        times and the probability of grounding are reported. [default: the training or planning
        flow]
    cases
        A table with the columns x,y,theta,t0,target_x,target_y. [default: the 1000 test cases]
    first
        Evaluate only this many of the cases.
    rotate
        Rotate the flow, starts and targets anticlockwise relative to the compass, in degrees.
    optimal
        Also plan each case's minimum-time route, which takes about a second per case, and compare
        the travel times.
    replan_every
        For plans: replan in their forecast at this interval, such as 2 or "6 h".
        [default: open loop]
    forecast
        For plans: the flow that they were planned in, if its file has moved.
    out
        Write the cases with their outcomes and times to this CSV file.
    plot
        For plans or an ensemble: plot the first cases' trajectories in this PNG or SVG file.
    force
        Replace a file with other contents.
    **task_options
        The fields of `workflows.options.EpisodeOptions`. They change the policy's own task.
    """
    import wakes  # only here, so that --help does not wait for Numba
    from navigation.controllers.baselines import is_baseline
    from navigation.task.published import resolve_flow_and_task
    from workflows.inputs import reject_inapplicable_options
    from workflows.runners.evaluate_policy import (
        load_default_flow,
        load_if_map,
        run_policy_evaluation,
    )
    from workflows.runners.task_setup import collect_task_changes, parse_areas

    check_option_names(task_options, EpisodeOptions)
    flows = [flow] if isinstance(flow, str | Path | wakes.Flow) else list(flow or ())
    if policy is None and len(flows) < 2:
        raise InputError("there is nothing to run; give a policy, a map, plans or a baseline")
    policy = policy or flows.pop()  # in `--flow FLOW POLICY`, the option consumed both values
    if first is not None and first < 1:
        raise InputError(f"`first` is {first}; give 1 or more")
    if out is not None:
        prepare_output(Path(out))
    changes = collect_task_changes(task_options)
    if rotate is not None:
        changes["rotation"] = rotate
    task_name = task_options.get("task")
    has_areas = task_options.get("start") or task_options.get("target")

    if Path(policy).is_dir() and not is_baseline(policy):
        from workflows.runners.forecast_evaluation import run_plan_evaluation  # slow to import

        if changes or task_name or has_areas or cases or optimal:
            raise InputError(
                "plans have their own cases and task; omit the task options, `cases`, `rotate` and "
                "`optimal`, or plan again"
            )
        return run_plan_evaluation(policy, forecast, flows, first, replan_every, out, plot, force)

    reject_inapplicable_options(
        "policy or map", replan_every=(replan_every, "plan"), forecast=(forecast, "plan")
    )
    controller = load_if_map(policy)
    first_flow, task = resolve_flow_and_task(flows[0] if flows else None, task_name)
    if has_areas:
        area_flow = wakes.load(first_flow) if first_flow else load_default_flow(controller)
        changes |= parse_areas(area_flow, task_options)

    if len(flows) > 1:
        from workflows.runners.forecast_evaluation import run_ensemble_evaluation  # slow to import

        if optimal:
            raise InputError(
                f"`optimal` is for one flow, not {len(flows)}; omit it, or give one `flow`"
            )
        options = changes | {"task": task, "cases": cases, "first": first}
        return run_ensemble_evaluation(controller, flows, options, out, plot, force)

    if plot is not None:
        raise InputError(
            "`plot` is for plans or an ensemble; for a policy run `wakenav plot POLICY`"
        )
    return run_policy_evaluation(
        controller, first_flow, cases, task, changes, first, optimal, out, force
    )


def format_summary(result: Result) -> str:
    """Return the text that the command prints for the result of `evaluate`."""
    if "members" in result or "worst_miss" in result:  # an ensemble, or plans
        from workflows.runners.forecast_evaluation import format_forecast_summary

        return format_forecast_summary(result)
    from workflows.runners.evaluation_report import format_evaluation_summary

    return format_evaluation_summary(result)


command = Command(evaluate, format_summary, option_names=TASK_OPTION_NAMES | {"rotation": "rotate"})

if __name__ == "__main__":
    command.main()
