"""Generalisation to any start position.

Fig. 6A to F of the paper. Policies trained in the small start disc at Re 400 are evaluated from a
grid of positions over the entire wake, with every heading, for one target at one phase, and with
1500 steps. Upstream and downstream mean the two sides of x = −12, outside the start disc.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Claim, Statement
from workflows.studies.engine.findings import Findings, Plate, select_rows, table_of
from workflows.studies.engine.jobs import EvaluateJob, load_flow
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, Scale

GOAL = "target"


def jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        job
        for method in scale.methods
        for sensors in COMPARED_SENSORS
        for job in _create_map_jobs(scale, method, sensors)
    ]


def findings(scale: Scale) -> Findings:
    table = table_of(jobs(scale))
    claims = [claim for method in scale.methods for claim in _test_claims(table, method, scale)]
    panels = [
        [
            (f"{sensors}, {METHOD_LABELS[method]}", _create_map_jobs(scale, method, sensors))
            for sensors in COMPARED_SENSORS
        ]
        for method in scale.methods
    ]
    success_caption = (
        "Success rate from each start position, over all headings and seeds. "
        "Training episodes start in the disc without a star."
    )
    time_caption = "Mean arrival time from each start position. Blank positions have no arrivals."
    plates = [
        Plate(
            "success",
            drawing.create_success_map_figure(scale, panels),
            success_caption,
            scale.methods,
        ),
        Plate("time", _create_time_figure(scale, panels), time_caption, scale.methods),
    ]
    note = (
        "Outside the start disc a policy extrapolates, so these maps depend on the learner. The "
        "paper attributes ego-gradient's failures downstream to its several preferred headings "
        "there; the study “preferred” counts them for each learner."
    )
    return Findings(table, claims, plates, [note])


def _create_map_jobs(scale: Scale, method: str, sensors: str) -> list[EvaluateJob]:
    policies = scale.policies(sensors, method=method)
    return [policy.create_start_map_job(scale.grid) for policy in policies]


def _test_claims(table: pd.DataFrame, method: str, scale: Scale) -> list[Claim]:
    geo, ego = (select_rows(table, learner=method, sensors=s) for s in COMPARED_SENSORS)
    overall = Statement("Overall, ego-gradient does better than geo", "68 against 60 %", method)
    upstream = Statement("Upstream, ego-gradient does better than geo", "90 against 55 %", method)
    downstream = Statement(
        "Downstream, geo does better than ego-gradient", "63 against 47 %", method
    )
    text = "From the start disc, ego-gradient takes longer than geo"
    slower = Statement(text, "25 against 23", method, unit=scale.units.time)
    claims = [
        overall.exceeds(ego.success_rate, geo.success_rate),
        upstream.exceeds(ego.success_upstream, geo.success_upstream),
        downstream.exceeds(geo.success_downstream, ego.success_downstream),
        slower.exceeds(ego.time_disc, geo.time_disc),
    ]
    for sensors, runs in zip(COMPARED_SENSORS, (geo, ego), strict=True):
        text = f"From the start disc, {sensors} nearly always arrives"
        claims.append(Statement(text, "100 %", method).above(runs.success_disc, 0.9))
    return claims


def _create_time_figure(scale: Scale, panels: drawing.StartMapPanels) -> Figure:
    figure, grid = drawing.panels(len(panels), len(COMPARED_SENSORS), 4.6, 2.5)
    unit_size = scale.time_unit[0]
    max_time = min(2 * scale.task.time_limit, load_flow(scale.wake_name).end) / unit_size
    for axes_row, panel_row in zip(grid, panels, strict=True):
        for axes, (title, map_jobs) in zip(axes_row, panel_row, strict=True):
            times = [
                scale.grid.reshape_to_grid(np.ma.array(evaluation.time, mask=~evaluation.arrived))
                for evaluation in (job.load() for job in map_jobs)
            ]
            mean_times = np.ma.stack(times).mean(axis=(0, 3)) / unit_size
            mesh = drawing.draw_start_map(axes, scale, mean_times, title, "viridis", max_time)
    figure.colorbar(mesh, ax=grid, label=drawing.format_time_label(scale), shrink=0.8, extend="max")
    return figure
