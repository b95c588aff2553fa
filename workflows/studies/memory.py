"""Can frame stacking replace the gradient sensor?

Beyond the paper. At Re 400, ego-velocity also receives its last few observations and actions,
0.1 D/U apart. It is compared on the same budget with ego-gradient, which has no history.
"""

import pandas as pd
from matplotlib.figure import Figure

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import ANSWER, NON_INFERIORITY_MARGIN, Statement
from workflows.studies.engine.findings import Findings, Plate, pick, select_rows, table_of
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import METHOD_LABELS, Scale

GOAL = "target"


def jobs(scale: Scale) -> list[EvaluateJob]:
    conditions = [("ego-gradient", 0), *(("ego-velocity", history) for history in scale.histories)]
    return [
        policy.tested()
        for method in scale.low_cost_methods
        for sensors, history in conditions
        for policy in scale.policies(sensors, method=method, history=history)
    ]


def findings(scale: Scale) -> Findings:
    table, claims = table_of(jobs(scale), "history"), []
    for method in scale.low_cost_methods:
        gradient_rates = pick(table, learner=method, sensors="ego-gradient")
        for history in scale.histories[1:]:
            rates = pick(table, learner=method, sensors="ego-velocity", history=history)
            text = f"With a history of {history}, is ego-velocity as successful as ego-gradient?"
            question = Statement(text, "open", method, ANSWER)
            claims.append(question.exceeds(rates, gradient_rates, by=-NON_INFERIORITY_MARGIN))
    caption = (
        "ego-velocity with frame stacking: the mean and range over seeds. Dashed lines are "
        "ego-gradient's means. A policy that often fails is timed only on its easier cases."
    )
    plate = Plate("success", _create_figure(table, scale), caption, scale.low_cost_methods)
    return Findings(table, claims, [plate])


def _create_figure(table: pd.DataFrame, scale: Scale) -> Figure:
    figure, ((success_axes, time_axes),) = drawing.panels(1, 2, 4.6, 3.2)
    table = table.assign(mean_time=table.mean_time / scale.time_unit[0])
    for method in scale.low_cost_methods:
        gradient_runs = select_rows(table, learner=method, sensors="ego-gradient")
        velocity_runs = select_rows(table, learner=method, sensors="ego-velocity")
        color = drawing.get_method_color(scale, method)
        for axes, column, factor in (
            (success_axes, "success_rate", 100),
            (time_axes, "mean_time", 1),
        ):
            drawing.draw_band(axes, velocity_runs, "history", column, color, METHOD_LABELS[method])
            axes.axhline(factor * gradient_runs[column].mean(), color=color, linestyle="--", lw=1)
            axes.set(xlabel="history, steps", xticks=scale.histories)
    success_axes.set(**drawing.SUCCESS_AXIS)
    time_axes.set(ylabel=drawing.format_time_label(scale))
    drawing.add_top_legend(figure, success_axes)
    return figure
