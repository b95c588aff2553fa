"""Trajectories, the observations along them, and transfer from the street to the wake.

Figs. 3 and 4 of the paper. A trajectory's entry lasts until it first moves upstream, and its exit
begins where it is farthest upstream; the slalom lies between. It has the three stages if it crosses
the wake's axis at least twice during the slalom, and exits upstream of the target.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.stats import binned_statistic_2d

from navigation import Evaluation, Trajectory, reading_names
from wakes.plotting import draw_flow, draw_path
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Claim, Statement, format_mean_and_range
from workflows.studies.engine.findings import Findings, Plate, pick, select_rows
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, Scale


class ObservationPlane(NamedTuple):
    """Two components of a sensor set's observation, for one row of the density figure."""

    sensors: str
    names: tuple[str, str]
    labels: tuple[str, str]
    half_width: float


PAPER_FLOWS_ONLY = True
FLOW_PAIRS = (("re400", "re400"), ("street", "street"), ("street", "re400"))  # (training, test)
RECORDED_CASE_COUNT = 200  # test cases whose trajectories are analysed
CENTRE_CASE = (-12, -2.15, 0, 0, -12, 2.15)  # between the centres of the discs; it is plotted
CORE_VORTICITY = 1.0  # in U/D; above it a swimmer counts as inside a vortex core
STAGE_COLORS = {"entry": "#b2182b", "slalom": "#111111", "exit": "#2166ac"}
GRADIENT_NAMES = "du_dn", "dv_dn"
OBSERVATION_PLANES = (
    ObservationPlane("geo", ("u", "v"), ("$u$", "$v$"), 2.0),
    ObservationPlane("ego-gradient", ("u_b", "v_b"), ("$u_b$", "$v_b$"), 2.0),
    ObservationPlane(
        "ego-gradient", GRADIENT_NAMES, (r"$n\cdot\nabla u_b$", r"$n\cdot\nabla v_b$"), 2.5
    ),
)

Evaluations = dict[tuple[str, str, str], Evaluation]  # by sensors, training flow and test flow


def jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        job
        for method in scale.methods
        for sensors in COMPARED_SENSORS
        for flows in FLOW_PAIRS
        for job in _create_jobs(scale, method, sensors, *flows)
    ]


def findings(scale: Scale) -> Findings:
    rows: list[dict[str, Any]] = []
    first_seed: Evaluations = {}
    for job in jobs(scale):
        cases = np.vstack([CENTRE_CASE, job.build_cases()[:RECORDED_CASE_COUNT]])
        evaluation = job.evaluate_cases(cases, record=True)
        row: dict[str, Any] = job.build_row() | _measure_trajectories(evaluation)
        rows.append(row)
        if (row["learner"], row["seed"]) == (scale.learner, 0):
            first_seed[row["sensors"], row["trained_in"], row["flow"]] = evaluation
    table = pd.DataFrame(rows)
    claims = [claim for method in scale.methods for claim in _test_claims(table, method)]
    figures = {
        "paths": (
            _create_paths_figure(first_seed),
            "The first seed, from the centre of the start disc to that of the target disc.",
        ),
        "sensor-space": (
            _create_observation_figure(first_seed),
            f"The density of flow observations over {RECORDED_CASE_COUNT} test cases of the first "
            "seed (grey, on a logarithmic scale), and the observations along the paths above.",
        ),
        "targets": (
            _create_targets_figure(scale),
            "Success rate by the target's position, over all seeds.",
        ),
    }
    plates = [Plate(name, *figure, [scale.learner]) for name, figure in figures.items()]
    return Findings(table, claims, plates, [_format_transfer_note(table, scale.learner)])


def find_slalom(trajectory: Trajectory) -> tuple[int, int]:
    """Return the indices at which the slalom begins and ends."""
    upstream_steps = np.flatnonzero(np.diff(trajectory.x) > 0)
    start = int(upstream_steps[0]) if len(upstream_steps) else len(trajectory.x) - 1
    return start, start + int(trajectory.x[start:].argmax())


def has_three_stages(trajectory: Trajectory, target_x: float) -> bool:
    """Return whether `trajectory` has an entry, a slalom and an exit, as defined above."""
    start, end = find_slalom(trajectory)
    crossing_count = np.count_nonzero(np.diff(trajectory.y[start : end + 1] > 0))
    return bool(start > 0 and crossing_count >= 2 and trajectory.x[end] > target_x)


def _create_jobs(
    scale: Scale, method: str, sensors: str, training_flow: str, test_flow: str
) -> list[EvaluateJob]:
    return [policy.tested(test_flow) for policy in scale.policies(sensors, training_flow, method)]


def _measure_trajectories(evaluation: Evaluation) -> dict[str, float]:
    flow, paths = evaluation.flow, evaluation.paths
    has_stages = [
        has_three_stages(paths[index], evaluation.cases[index, 4])
        for index in np.flatnonzero(evaluation.arrived)
    ]
    t, x, y = np.hstack([(path.t, path.x, path.y) for path in paths])
    vorticity = flow.vorticity(np.clip(x, *flow.bounds[:2]), y, t)  # a last step may leave the flow
    measures = {
        "three_stages": float(np.mean(has_stages)) if has_stages else np.nan,
        "in_cores": float(np.mean(np.abs(vorticity) > CORE_VORTICITY)),
        "timeouts": float(np.mean(evaluation.outcome == "timeout")),
    }
    if evaluation.task.sensors == "ego-gradient":
        magnitudes = np.hypot(*_collect_observations(evaluation, GRADIENT_NAMES))
        measures["median_gradient"] = float(np.median(magnitudes))
    return measures


def _collect_observations(
    evaluation: Evaluation, names: tuple[str, str], path_count: int | None = None
) -> np.ndarray:
    """Return two components (2, steps) of the observations along the first `path_count` paths."""
    columns = [reading_names(evaluation.task).index(name) for name in names]
    return np.concatenate([path.readings[:, columns] for path in evaluation.paths[:path_count]]).T


def _test_claims(table: pd.DataFrame, method: str) -> list[Claim]:
    runs, claims = select_rows(table, learner=method), []
    transfer_rates = {
        sensors: pick(runs, sensors=sensors, trained_in="street", flow="re400")
        for sensors in COMPARED_SENSORS
    }
    for sensors in COMPARED_SENSORS:
        text = f"At Re 400, most of {sensors}'s arrivals enter, slalom and exit"
        fractions = pick(runs, "three_stages", sensors=sensors, trained_in="re400")
        claims.append(Statement(text, "typical", method).above(fractions, 0.5))
        text = f"Trained in the street, {sensors} works at Re 400"
        claims.append(Statement(text, "transfer works", method).above(transfer_rates[sensors], 0.5))
    text = "From the street, geo transfers better than ego-gradient"
    claims.append(Statement(text, "it does", method).exceeds(*transfer_rates.values()))
    text = "The median observed gradient is larger at Re 400 than in the street"
    gradients = (
        pick(runs, "median_gradient", sensors="ego-gradient", trained_in=flow, flow=flow)
        for flow in ("re400", "street")
    )
    return [*claims, Statement(text, "much richer", method, unit="U/D").exceeds(*gradients)]


def _format_transfer_note(table: pd.DataFrame, method: str) -> str:
    runs = select_rows(table, learner=method, sensors="ego-gradient", trained_in="street")
    street, wake = (select_rows(runs, flow=flow) for flow in ("street", "re400"))
    return (
        f"At Re 400, the street-trained ego-gradient ({METHOD_LABELS[method]}) times out in "
        f"{format_mean_and_range(wake.timeouts)} of the cases. It spends "
        f"{format_mean_and_range(wake.in_cores)} of its steps where the vorticity exceeds "
        f"{CORE_VORTICITY:g} U/D, against {format_mean_and_range(street.in_cores)} in the street, "
        "whose point vortices have clipped velocities and no smooth cores."
    )


def _format_flow_pair(training_flow: str, test_flow: str) -> str:
    title = drawing.format_flow_title(test_flow)
    return title if training_flow == test_flow else f"{title}, street-trained"


def _draw_stages(axes: Axes, trajectory: Trajectory, x: np.ndarray, y: np.ndarray) -> None:
    """Draw the curve (x, y), which has one point for each step, coloured by the stage."""
    boundaries = 0, *find_slalom(trajectory), len(x)
    for index, (stage, color) in enumerate(STAGE_COLORS.items()):
        steps = slice(boundaries[index], boundaries[index + 1] + 1)
        marker = "o" if index == 0 else ""
        draw_path(axes, x[steps], y[steps], color, stage, marker=marker, linewidth=1.2)


def _create_paths_figure(evaluations: Evaluations) -> Figure:
    figure, grid = drawing.panels(len(COMPARED_SENSORS), len(FLOW_PAIRS), 3.7, 3.0)
    for axes_row, sensors in zip(grid, COMPARED_SENSORS, strict=True):
        for axes, flows in zip(axes_row, FLOW_PAIRS, strict=True):
            evaluation = evaluations[sensors, *flows]
            path = evaluation.paths[0]
            draw_flow(axes, evaluation.flow, (-19, -5, -4.4, 4.4), path.t[0], pixel_count=40_000)
            drawing.fade_background(axes)
            _draw_stages(axes, path, path.x, path.y)
            drawing.draw_targets(axes, *evaluation.cases[0, 4:])
            result = f"{evaluation.outcome[0]} after {evaluation.time[0]:.1f}"
            axes.set_title(f"{sensors}; {_format_flow_pair(*flows)}\n{result}", fontsize=10)
            axes.label_outer()
    drawing.add_top_legend(figure, axes)
    return figure


def _create_observation_figure(evaluations: Evaluations) -> Figure:
    figure, grid = drawing.panels(len(OBSERVATION_PLANES), len(FLOW_PAIRS), 3.1, 2.9)
    for axes_row, (sensors, names, labels, half_width) in zip(
        grid, OBSERVATION_PLANES, strict=True
    ):
        limits, edges = (-half_width, half_width), np.linspace(-half_width, half_width, 81)
        for axes, flows in zip(axes_row, FLOW_PAIRS, strict=True):
            evaluation = evaluations[sensors, *flows]
            style = {"cmap": "Greys", "norm": LogNorm(1e-3, 100), "rasterized": True}
            axes.hist2d(*_collect_observations(evaluation, names), edges, density=True, **style)
            _draw_stages(axes, evaluation.paths[0], *_collect_observations(evaluation, names, 1))
            axes.set(xlabel=labels[0], ylabel=labels[1], aspect="equal", xlim=limits, ylim=limits)
            axes.set_title(f"{sensors}; {_format_flow_pair(*flows)}", fontsize=10)
    drawing.add_top_legend(figure, axes)
    return figure


def _create_targets_figure(scale: Scale) -> Figure:
    figure, grid = drawing.panels(len(COMPARED_SENSORS), len(FLOW_PAIRS), 3.1, 2.8)
    edges = np.linspace(-14, -10, 9), np.linspace(0.15, 4.15, 9)  # around the target disc
    for axes_row, sensors in zip(grid, COMPARED_SENSORS, strict=True):
        for axes, flows in zip(axes_row, FLOW_PAIRS, strict=True):
            evaluations = [
                job.load() for job in _create_jobs(scale, scale.learner, sensors, *flows)
            ]
            success = 100 * np.mean([evaluation.arrived for evaluation in evaluations], axis=0)
            targets = evaluations[0].cases[:, 4:].T
            means = binned_statistic_2d(*targets, success, bins=edges).statistic
            mesh = axes.pcolormesh(*edges, means.T, cmap="Greens", vmin=0, vmax=100)
            axes.set(xlabel="target x, D", ylabel="target y, D", aspect="equal")
            title = f"{sensors}: {success.mean():.0f} %\n{_format_flow_pair(*flows)}"
            axes.set_title(title, fontsize=10)
            axes.label_outer()
    figure.colorbar(mesh, ax=grid, label=drawing.SUCCESS_LABEL, shrink=0.8)
    return figure
