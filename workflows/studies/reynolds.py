"""Transfer to other Reynolds numbers.

Fig. 5C to H of the paper. Policies trained at Re 400 and at Re 1000 are evaluated at six Reynolds
numbers, and geo is compared with ego-gradient by two-sample t-tests.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import (
    SUCCESS_THRESHOLD,
    Claim,
    Statement,
    compute_welch_p_value,
)
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob, load_flow
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, REYNOLDS_NUMBERS, Scale

PAPER_FLOWS_ONLY = True
STAR_LEVELS = (0.05, 0.01, 0.001)  # the figure shows one star for each level that p is below
PERIODIC_WAKE_NOTE = (
    "Our Re 1000 wake is periodic, while the paper's meanders across the stream. The paper "
    "explains its poor transfer to and from Re 1000 by that meandering, so those claims are tested "
    "in a different flow here."
)


def jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        policy.tested(f"re{re}")
        for method, flow in _list_conditions(scale)
        for sensors in COMPARED_SENSORS
        for policy in scale.policies(sensors, flow, method)
        for re in REYNOLDS_NUMBERS
    ]


def findings(scale: Scale) -> Findings:
    table = table_of(jobs(scale))
    table["re"] = table.flow.str[2:].astype(int)
    conditions, claims = _list_conditions(scale), []
    figure, grid = drawing.panels(1, len(conditions), 3.7, 3.4, sharey=True)
    for axes, (method, flow) in zip(grid.flat, conditions, strict=True):
        runs = table[(table.learner == method) & (table.trained_in == flow)]
        claims += (_test_transfer_from_400 if flow == "re400" else _test_transfer_from_1000)(
            runs, method
        )
        for index, re in enumerate(REYNOLDS_NUMBERS):
            geo, ego = (pick(runs, sensors=sensors, re=re) for sensors in COMPARED_SENSORS)
            p_value = 2 * min(compute_welch_p_value(geo, ego), compute_welch_p_value(ego, geo), 0.5)
            table.loc[runs.index[runs.re == re], "p_geo_differs_from_ego"] = p_value
            axes.text(index, 104, "*" * sum(p_value < level for level in STAR_LEVELS), ha="center")
            _draw_box_plot(axes, index - 0.19, 100 * geo, "geo")
            _draw_box_plot(axes, index + 0.19, 100 * ego, "ego-gradient")
        title = f"{METHOD_LABELS[method]}\ntrained at {drawing.format_flow_title(flow)}"
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="Re of the test flow", ylabel=drawing.SUCCESS_LABEL, ylim=(-3, 112))
        axes.set_xticks(range(len(REYNOLDS_NUMBERS)), REYNOLDS_NUMBERS)
        axes.label_outer()
    drawing.add_top_legend(figure, axes)
    caption = (
        "Success rate: medians, quartiles and each seed. Stars mark a difference between "
        "geo and ego-gradient in Welch's two-sided test: * p < 0.05, ** p < 0.01, *** p < 0.001."
    )
    notes = [] if load_flow("re1000").period is None else [PERIODIC_WAKE_NOTE]
    return Findings(table, claims, [Plate("success", figure, caption, scale.methods)], notes)


def _list_conditions(scale: Scale) -> list[tuple[str, str]]:
    """Return pairs (method, training flow). A second method reuses other studies' policies only."""
    return [(method, "re400") for method in scale.methods] + [(scale.learner, "re1000")]


def _test_transfer_from_400(runs: pd.DataFrame, method: str) -> list[Claim]:
    claims = [_test_ego_exceeds_geo(runs, method, 400, re) for re in (200, 300)]
    for sensors in COMPARED_SENSORS:
        statement = Statement(f"Trained at 400, {sensors} does worse at 1000", "declines", method)
        rates_at_400, rates_at_1000 = (pick(runs, sensors=sensors, re=re) for re in (400, 1000))
        claims.append(statement.exceeds(rates_at_400, rates_at_1000))
    return claims


def _test_transfer_from_1000(runs: pd.DataFrame, method: str) -> list[Claim]:
    claims = [_test_ego_exceeds_geo(runs, method, 1000, 600)]
    for sensors in COMPARED_SENSORS:
        succeeds = Statement(f"Trained at 1000, {sensors} succeeds there", "almost surely", method)
        fails = Statement(f"Trained at 1000, {sensors} fails at 200", "fails", method)
        claims.append(succeeds.above(pick(runs, sensors=sensors, re=1000), 0.9))
        claims.append(fails.below(pick(runs, sensors=sensors, re=200), SUCCESS_THRESHOLD))
    return claims


def _test_ego_exceeds_geo(runs: pd.DataFrame, method: str, training_re: int, test_re: int) -> Claim:
    text = f"Trained at {training_re}, ego-gradient does better than geo at {test_re}"
    geo, ego = (pick(runs, sensors=sensors, re=test_re) for sensors in COMPARED_SENSORS)
    return Statement(text, "significantly", method).exceeds(ego, geo)


def _draw_box_plot(axes: Axes, x: float, values: np.ndarray, sensors: str) -> None:
    color = drawing.SENSOR_COLORS[sensors]
    style: dict[str, Any] = {
        f"{part}props": {"color": color} for part in ("box", "median", "whisker", "cap")
    }
    axes.boxplot(values, positions=[x], widths=0.3, showfliers=False, **style)
    axes.plot([x] * len(values), values, ".", color=color, markersize=4, label=sensors)
