"""Source seeking: can a swimmer find a flapping foil from its wake, and with which sensors?

Beyond the paper, which ends with this question. The swimmer starts 10 to 16 chords behind the foil,
up to 2 chords to either side of a jet that is about 1 chord wide, with any heading. It must come
within half a chord of the point 1.5 chords behind the foil's centre, whose position it does not
observe. The foil produces thrust, and the swimmer is 1.8 times as fast as the stream. A policy with
only a compass is the chance baseline, and one that observes the source's position is the upper one.
"""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from navigation.task.areas import Box, Disc
from wakes.plotting import compute_view, draw_flow, draw_path
from workflows.figures.policy import draw_areas
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import ANSWER, SUCCESS_THRESHOLD, Statement
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob, load_flow
from workflows.studies.engine.scales import Scale

GOAL, NEEDS_PRESSURE = "source", True
TASK_SETTINGS: dict[str, Any] = {
    "goal": "source",
    "speed": 1.8,
    "start": Box(x=(-16, -10), y=(-2, 2)),
    "target": Disc(centre=(-1.5, 0), radius=0),
    "arrival_radius": 0.5,
    "region": Box(x=(-23.5, 2), y=(-6, 6)),
    "max_steps": 400,
    "probe_spacing": 0.25,  # so that the lateral line is as long as the foil
}
# The values of the column `senses`. The oracle is ego-gradient with the source as its target.
COMPASS, ORACLE = "geo-blind", "told"
FLOW_SENSORS = ("ego-velocity", "ego-gradient", "ego-pressure-only", "ego-pressure", "lateral-line")
PLOTTED_PATH_COUNT = 6


def jobs(scale: Scale) -> list[EvaluateJob]:
    conditions = _list_conditions(scale)
    return [job for sensors, noise in conditions for job in _create_jobs(scale, sensors, noise)]


def findings(scale: Scale) -> Findings:
    table = table_of(jobs(scale), "goal", "noise")
    table["senses"] = table.sensors.where(table.goal == GOAL, ORACLE)
    claims = []
    for sensors, noise in _list_conditions(scale):
        if sensors != ORACLE:
            text = f"With noise {noise:g}, does {sensors} find the source?"
            question = Statement(text, "open", scale.learner, ANSWER)
            claims.append(
                question.above(pick(table, senses=sensors, noise=noise), SUCCESS_THRESHOLD)
            )
    success_caption = "Source seeking on 1000 test cases. Dots are seeds, and bars are their means."
    paths_caption = "The first seed's first test cases, over the flow at the first case's start."
    plates = [
        Plate("success", _create_success_figure(table, scale), success_caption, [scale.learner]),
        Plate("paths", _create_paths_figure(scale), paths_caption, [scale.learner]),
    ]
    return Findings(table, claims, plates)


def _get_noise_levels(scale: Scale) -> tuple[float, ...]:
    return scale.noises[:2]


def _list_conditions(scale: Scale) -> list[tuple[str, float]]:
    """Return pairs (sensors, noise). The two baselines have no noise."""
    conditions = [(s, noise) for s in FLOW_SENSORS for noise in _get_noise_levels(scale)]
    return [(COMPASS, 0.0), *conditions, (ORACLE, 0.0)]


def _create_jobs(scale: Scale, sensors: str, noise: float) -> list[EvaluateJob]:
    settings: dict[str, Any] = ({} if scale.flow else TASK_SETTINGS) | {"noise": noise}
    if sensors == ORACLE:
        task = scale.task.replace(**settings)  # whose areas the other goal would not default to
        settings |= {"goal": "target", "start": task.start, "target": task.target}
        sensors = "ego-gradient"
    policies = scale.policies(sensors, scale.flow or "flapping-foil", **settings)
    return [policy.tested() for policy in policies]


def _create_success_figure(table: pd.DataFrame, scale: Scale) -> Figure:
    figure, ((success_axes, time_axes),) = drawing.panels(1, 2, 5.2, 3.2)
    names = [COMPASS, *FLOW_SENSORS, ORACLE]
    for sensors, noise in _list_conditions(scale):
        rates = pick(table, senses=sensors, noise=noise)
        times = pick(table, "mean_time", senses=sensors, noise=noise) / scale.time_unit[0]
        noise_index = _get_noise_levels(scale).index(noise)
        x = names.index(sensors) + (0.3 * noise_index - 0.15 if sensors in FLOW_SENSORS else 0)
        color = drawing.PALETTE[noise_index]
        drawing.draw_seeds(success_axes, x, 100 * rates, color, f"noise {noise:g}")
        drawing.draw_seeds(time_axes, x, times, color)
    success_axes.set(**drawing.SUCCESS_AXIS)
    time_axes.set(ylabel=drawing.format_time_label(scale))
    for axes in success_axes, time_axes:
        drawing.label_sensors(axes, ["compass", *FLOW_SENSORS, "oracle"])
    drawing.add_top_legend(figure, success_axes)
    return figure


def _create_paths_figure(scale: Scale) -> Figure:
    noise = _get_noise_levels(scale)[-1]
    figure, grid = drawing.panels(2, 1, 8.5, 2.9)
    for axes, sensors in zip(grid.flat, ("ego-velocity", "lateral-line"), strict=True):
        job = _create_jobs(scale, sensors, noise)[0]
        flow, cases = load_flow(job.flow), job.build_cases()
        evaluation = job.evaluate_cases(cases[:PLOTTED_PATH_COUNT], record=True)
        x, y = cases[:, [0, 4]].ravel(), cases[:, [1, 5]].ravel()  # of all starts and targets
        draw_flow(axes, flow, compute_view(flow, x, y, 0), cases[0, 3], pixel_count=60_000)
        draw_areas(axes, job.task, flow.projection)
        for path, has_arrived in zip(evaluation.paths, evaluation.arrived, strict=True):
            draw_path(axes, path.x, path.y, drawing.PALETTE[2] if has_arrived else "0.4")
        axes.set_title(f"{sensors}, noise {noise:g} (green paths arrive)", fontsize=10)
        axes.label_outer()
    return figure
