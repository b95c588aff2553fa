"""Which sensors are sufficient to learn the crossing?

Table 1 and Fig. 2 of the paper. A policy is trained for each sensor set in the Re 400 wake and in
the vortex street, and is evaluated on the same 1000 cases as the two baselines. The sets of Fig. 2
are also trained from the sensors alone, by the paper's V-RACER and by PPO. For each learner and
flow, every sensor set gets the same budget. At Re 400, PPO also trains the two egocentric sets with
a larger budget.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from navigation.controllers.baselines import PAPER_BASELINES
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import (
    SUCCESS_THRESHOLD,
    Claim,
    Statement,
    format_mean_and_range,
)
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob, TrainJob
from workflows.studies.engine.scales import COMPARED_SENSORS, FIGURE_2_SENSORS, METHOD_LABELS, Scale

GOAL = "target"
EGOCENTRIC_SENSORS, PPO_METHODS = ("ego-gradient", "ego-velocity"), ("ppo", "ppo-sensors")
PAPER_RESULTS = {
    "geo-blind": "fails",
    "geo-no-heading": "fails",
    "geo": "learns",
    "ego-velocity": "fails",
    "ego-gradient": "learns",
    "ego-gradient-along": "learns",
    "ego-gradient-both": "learns",
    "ego-bearing": "learns",
}
SUCCESS_CAPTION = (
    "Success rate on the test set. Dots are seeds, and bars are their means. The dotted line "
    "separates “learns” from “fails”, and the sets that fail in the paper are shaded."
)
LEARNING_CAPTION = "Learning curves, one for each seed: moving averages of 500 training episodes."


def jobs(scale: Scale) -> list[EvaluateJob]:
    return _create_default_jobs(scale) + _create_longer_jobs(scale)


def findings(scale: Scale) -> Findings:
    table, longer_table = (
        table_of(_create_default_jobs(scale)),
        table_of(_create_longer_jobs(scale)),
    )
    curves = _load_learning_curves(create_train_jobs(scale))
    claims = [
        claim
        for flow in _list_flows(scale)
        for claim in _test_claims(table[table.flow == flow], flow)
    ]
    condition = f"{_format_flow(scale.wake_name)}, with {scale.longer_share:g} times the steps"
    for method in PPO_METHODS:
        for sensors in EGOCENTRIC_SENSORS:
            rates = pick(longer_table, sensors=sensors, learner=method)
            claims.append(_test_paper_result(sensors, condition, method, rates))
    plates = [
        Plate("success", _create_success_figure(table, scale), SUCCESS_CAPTION, scale.all_methods),
        Plate(
            "learning", _create_learning_figure(curves, scale), LEARNING_CAPTION, scale.all_methods
        ),
    ]
    notes = [_format_critic_note(table, scale.wake_name), _format_budget_note(curves, scale)]
    full_table = pd.concat([table.assign(budget="usual"), longer_table.assign(budget="longer")])
    return Findings(full_table, claims, plates, notes)


def create_train_jobs(scale: Scale) -> list[TrainJob]:
    """Return the policies at the default budget. Sensors-only methods get only Fig. 2's sets."""
    return [
        job
        for method in scale.all_methods
        for flow in _list_flows(scale)
        for sensors in (PAPER_RESULTS if method in ("ppo", scale.learner) else FIGURE_2_SENSORS)
        for job in scale.policies(sensors, flow, method)
    ]


def _list_flows(scale: Scale) -> list[str]:
    return list(dict.fromkeys([scale.wake_name, scale.street_name]))


def _create_default_jobs(scale: Scale) -> list[EvaluateJob]:
    baselines = [
        EvaluateJob(name, flow, scale.task)
        for flow in _list_flows(scale)
        for name in PAPER_BASELINES
    ]
    return [policy.tested() for policy in create_train_jobs(scale)] + baselines


def _create_longer_jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        policy.tested()
        for method in PPO_METHODS
        for sensors in EGOCENTRIC_SENSORS
        for policy in scale.policies(sensors, scale.wake_name, method, scale.longer_share)
    ]


def _format_flow(flow: str) -> str:
    return {"street": "in the street", "re400": "at Re 400"}.get(flow, f"in {flow}")


def _test_paper_result(sensors: str, condition: str, method: str, rates: np.ndarray) -> Claim:
    expected = PAPER_RESULTS[sensors]
    statement = Statement(f"{sensors} {expected} {condition}", expected, method)
    return (statement.above if expected == "learns" else statement.below)(rates, SUCCESS_THRESHOLD)


def _test_claims(table: pd.DataFrame, flow: str) -> list[Claim]:
    claims, condition = [], _format_flow(flow)
    for method in METHOD_LABELS:
        text = f"Gradients matter {condition}: ego-gradient beats ego-velocity"
        gradient, velocity = (pick(table, sensors=s, learner=method) for s in EGOCENTRIC_SENSORS)
        claims.append(Statement(text, "by far", method).exceeds(gradient, velocity, by=0.1))
    for sensors in PAPER_RESULTS:
        for method, runs in table[table.sensors == sensors].groupby("learner"):
            claims.append(_test_paper_result(sensors, condition, method, runs.success_rate))
    for name in PAPER_BASELINES:
        (rate,) = pick(table, sensors=name)
        statement = Statement(f"The baseline {name} fails {condition}", "fails")
        measured, criterion = format_mean_and_range([rate]), f"below {100 * SUCCESS_THRESHOLD:g} %"
        claims.append(statement.exactly(rate < SUCCESS_THRESHOLD, measured, criterion))
    return claims


def _load_learning_curves(train_jobs: list[TrainJob]) -> pd.DataFrame:
    """Return the curves of Fig. 2's sensor sets. `progress` is the fraction of the budget."""
    curves = []
    for job in train_jobs:
        if job.task.sensors in FIGURE_2_SENSORS:
            curve = pd.DataFrame(job.load().learning_curve())
            curves.append(
                curve.assign(
                    sensors=job.task.sensors,
                    learner=job.method,
                    flow=job.flows[0],
                    seed=job.training.seed,
                    progress=curve.step / job.training.steps,
                )
            )
    return pd.concat(curves)


def _format_critic_note(table: pd.DataFrame, flow: str) -> str:
    full_state, sensors_only = (
        format_mean_and_range(pick(table, sensors="ego-velocity", flow=flow, learner=method))
        for method in PPO_METHODS
    )
    return (
        "The two PPO learners differ only in their critics, so they separate what a sensor set "
        "permits from what can be learnt from it. The set ego-velocity arrives "
        f"{_format_flow(flow)} in {full_state} with the full-state critic and in {sensors_only} "
        "without it. Any difference is due to learning, since both policies observe the same four "
        "numbers."
    )


def _format_budget_note(curves: pd.DataFrame, scale: Scale) -> str:
    """Report whether V-RACER had converged, or may have been limited by its budget."""
    curves = curves[(curves.learner == "vracer") & (curves.flow == scale.wake_name)]
    changes = []
    for sensors in *COMPARED_SENSORS, "ego-velocity":
        rows = curves[curves.sensors == sensors]
        third_quarter, last_quarter = (
            format_mean_and_range([rows.success_rate[rows.progress.between(*interval)].mean()])
            for interval in ((0.5, 0.75), (0.75, 1.0))
        )
        changes.append(f"{sensors} from {third_quarter} to {last_quarter}")
    update_count = scale.vracer_steps / scale.steps_per_update
    return (
        f"V-RACER made about {update_count:,.0f} updates {_format_flow(scale.wake_name)}, where "
        "the paper made 20,000,000. From the third quarter of training to the last, the success "
        f"rate of its training episodes changed as follows: {'; '.join(changes)}. Where it is "
        "still rising, the budget rather than the sensors may limit the result. PPO also receives "
        "features of the observations, such as directions and magnitudes, while V-RACER receives "
        "the raw observations, as in the paper."
    )


def _create_success_figure(table: pd.DataFrame, scale: Scale) -> Figure:
    flows, methods = _list_flows(scale), scale.all_methods
    figure, grid = drawing.panels(len(flows), 1, 9.5, 2.7, sharex=True)
    names = [*PAPER_RESULTS, *PAPER_BASELINES]
    offsets = dict(zip(methods, np.linspace(-0.28, 0.28, len(methods)), strict=True))
    for axes, flow in zip(grid.flat, flows, strict=True):
        for (sensors, method), runs in table[table.flow == flow].groupby(["sensors", "learner"]):
            x, rates = names.index(sensors), 100 * runs.success_rate.to_numpy()
            if method in methods:
                color = drawing.get_method_color(scale, method)
                drawing.draw_seeds(axes, x + offsets[method], rates, color, METHOD_LABELS[method])
            else:  # a baseline
                drawing.draw_seeds(axes, x, rates, "0.3")
        for x in np.flatnonzero([PAPER_RESULTS.get(name) != "learns" for name in names]).tolist():
            axes.axvspan(x - 0.47, x + 0.47, color="0.93", zorder=0)
        axes.axhline(100 * SUCCESS_THRESHOLD, color="0.5", linestyle=":", linewidth=1)
        axes.set(title=drawing.format_flow_title(flow), xlim=(-0.5, len(names) - 0.5))
        axes.set(**drawing.SUCCESS_AXIS)
    axes.set_xticks(range(len(names)), [name.replace("-", "-\n") for name in names])
    drawing.add_top_legend(figure, axes)
    return figure


def _create_learning_figure(curves: pd.DataFrame, scale: Scale) -> Figure:
    flows, methods = _list_flows(scale), scale.all_methods
    figure, grid = drawing.panels(len(flows), len(methods), 3.3, 2.6, sharey=True)
    for (flow, method, sensors, _), curve in curves.groupby(["flow", "learner", "sensors", "seed"]):
        axes, color = grid[flows.index(flow), methods.index(method)], drawing.SENSOR_COLORS[sensors]
        axes.plot(curve.step / 1e6, curve.reward, color=color, linewidth=1, label=sensors)
        axes.set_xlim(0, curve.step.max() / curve.progress.max() / 1e6)
        axes.set_title(f"{METHOD_LABELS[method]}; {drawing.format_flow_title(flow)}", fontsize=9.5)
    for axes in grid[-1]:
        axes.set_xlabel("environment steps, millions")
    for axes in grid[:, 0]:
        axes.set_ylabel("episode return")
    drawing.add_top_legend(figure, grid[0, 0])
    return figure
