"""Policies against time-optimal routes.

Fig. 1A and Supplementary Fig. 4 of the paper. The first test cases at Re 400 are planned with full
knowledge of the flow. Total times are compared over the cases in which both arrive. Each plan is
also replayed open loop from start positions that are shifted slightly in four directions, and the
policies are evaluated from the same positions.
"""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure

import optimal_control
from navigation import Evaluation, Task, Trajectory
from navigation.task.cases import is_in_free_space
from optimal_control import Plan
from solver.errors import ComputationError
from wakes import Flow
from wakes.plotting import draw_flow, draw_path, format_flow_duration, format_label
from wakes.projection import Projection
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import (
    SUCCESS_THRESHOLD,
    Claim,
    Statement,
    format_mean_and_range,
)
from workflows.studies.engine.findings import Findings, Plate, pick, select_rows
from workflows.studies.engine.jobs import Job, TrainJob, load_flow
from workflows.studies.engine.planning_jobs import PlanJob
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, Scale

GOAL = "target"
SHIFTS = (0.01, 0.03, 0.1, 0.3)  # of the start position, in the task's length scale
CLAIM_SHIFT_INDEX = 2  # the shift that the claims are tested at
SHIFT_DIRECTIONS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
# The thresholds for the paper's "similar" time and "nearly identical" path, in length scales.
MAX_TIME_RATIO, MAX_PATH_DISTANCE = 1.2, 0.5
OPEN_LOOP, OPTIMAL_COLOR = "open-loop", "#009e73"

Evaluations = dict[TrainJob, Evaluation]  # of the planned cases, with recorded paths


def jobs(scale: Scale) -> list[Job]:
    return [*_create_train_jobs(scale), *_create_plan_jobs(scale)]


def findings(scale: Scale) -> Findings:
    plans = [job.load() for job in _create_plan_jobs(scale)]
    if not (plans := [plan for plan in plans if plan.status == "solved"]):
        raise ComputationError("the planner solved none of the cases; raise `time_limit`")
    flow, cases = load_flow(scale.wake_name), np.array([plan.problem.case for plan in plans])
    evaluations = {
        job: job.tested().evaluate_cases(cases, record=True) for job in _create_train_jobs(scale)
    }

    rows = []
    shifts = [float(f"{shift * scale.task.scales.length:.2g}") for shift in SHIFTS]
    for shift in shifts:
        shifted_cases, plan_indices = _shift_starts(flow, scale.task, cases, shift)
        arrivals = [
            optimal_control.replay(plans[index], case[:2].tolist()).outcome == "arrived"
            for index, case in zip(plan_indices, shifted_cases, strict=True)
        ]
        open_loop = {"sensors": OPEN_LOOP, "learner": "none", "seed": 0}
        rows.append(open_loop | {"shift": shift, "success_rate": np.mean(arrivals)})
        for job in evaluations:
            success_rate = job.tested().evaluate_cases(shifted_cases).success_rate
            rows.append(_identify_policy(job) | {"shift": shift, "success_rate": success_rate})
    for job, evaluation in evaluations.items():
        rows.append(_identify_policy(job) | _compare_with_plans(evaluation, plans))
    table = pd.DataFrame(rows)

    median_gap = np.median([plan.gap for plan in plans])
    note = (
        f"The planner solved {len(plans)} of {scale.plans} cases. In the median case, no route can "
        f"be more than {100 * median_gap:.1f} % faster than its plan."
    )
    plates = [
        Plate(
            "paths",
            _create_paths_figure(scale, plans, evaluations),
            "The first seed in the median and the longest case, over the flow at the start time.",
            scale.methods,
        ),
        Plate(
            "times",
            _create_times_figure(scale, plans, evaluations, table),
            "Left and middle: every arrival of every seed. Right: success from shifted starts.",
            scale.methods,
        ),
    ]
    return Findings(table, _test_claims(table, scale, shifts[CLAIM_SHIFT_INDEX]), plates, [note])


def _create_train_jobs(scale: Scale) -> list[TrainJob]:
    return [
        job
        for method in scale.methods
        for sensors in COMPARED_SENSORS
        for job in scale.policies(sensors, method=method)
    ]


def _create_plan_jobs(scale: Scale) -> list[PlanJob]:
    return [PlanJob(scale.wake_name, index, scale.task) for index in range(scale.plans)]


def _shift_starts(
    flow: Flow, task: Task, cases: np.ndarray, distance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shifted cases that start in free space, and each one's index in `cases`."""
    case_indices = np.repeat(np.arange(len(cases)), len(SHIFT_DIRECTIONS))
    shifted = cases[case_indices]
    x, y = flow.projection.project(*shifted[:, :2].T)
    dx, dy = distance * flow.projection.get_scale(y) * np.tile(SHIFT_DIRECTIONS, (len(cases), 1)).T
    shifted[:, 0], shifted[:, 1] = flow.projection.unproject(x + dx, y + dy)
    is_free = is_in_free_space(flow, task, *shifted[:, [0, 1, 3]].T)
    return shifted[is_free], case_indices[is_free]


def _identify_policy(job: TrainJob) -> dict[str, Any]:
    return {"sensors": job.task.sensors, "learner": job.method, "seed": job.training.seed}


def _compare_with_plans(evaluation: Evaluation, plans: list[Plan]) -> dict[str, Any]:
    """Return the total time ratio and the median path distance, over the policy's arrivals."""
    row = {"shift": 0.0, "success_rate": evaluation.success_rate}
    pairs = [(plans[i], evaluation.paths[i]) for i in np.flatnonzero(evaluation.arrived)]
    if not pairs:
        return row | {"time_ratio": np.nan, "path_distance": np.nan}
    distances = [
        _compute_hausdorff_distance(evaluation.flow.projection, path, plan.route)
        for plan, path in pairs
        if plan.route is not None and plan.time > 0
    ]
    time_ratio = evaluation.time[evaluation.arrived].sum() / sum(plan.time for plan, _ in pairs)
    return row | {"time_ratio": time_ratio, "path_distance": np.median(distances)}


def _compute_hausdorff_distance(
    projection: Projection, path: Trajectory, route: Trajectory
) -> float:
    first, second = (shapely.linestrings(*projection.project(p.x, p.y)) for p in (path, route))
    return first.hausdorff_distance(second) / projection.get_scale(first.centroid.y)


def _test_claims(table: pd.DataFrame, scale: Scale, shift: float) -> list[Claim]:
    (rate,) = pick(table, sensors=OPEN_LOOP, shift=shift)
    text = f"An open-loop plan fails if its start is shifted by {scale.format_length(shift)}"
    criterion = f"below {100 * SUCCESS_THRESHOLD:g} %"
    claims = [
        Statement(text, "fails").exactly(
            rate < SUCCESS_THRESHOLD, format_mean_and_range([rate]), criterion
        )
    ]
    max_distance = MAX_PATH_DISTANCE * scale.task.scales.length
    for method in scale.methods:
        for sensors in COMPARED_SENSORS:
            runs = select_rows(table, learner=method, sensors=sensors)
            text = f"{sensors}'s time is near the optimal time"
            time_claim = Statement(text, "similar", method, unit="×")
            text = f"{sensors}'s path is near the optimal one (Hausdorff distance, median case)"
            path_claim = Statement(text, "nearly identical", method, unit=scale.units.length)
            text = f"{sensors} still arrives from the shifted starts"
            claims += [
                time_claim.below(pick(runs, "time_ratio", shift=0), MAX_TIME_RATIO),
                path_claim.below(pick(runs, "path_distance", shift=0), max_distance),
                Statement(text, "it does", method).above(
                    pick(runs, shift=shift), SUCCESS_THRESHOLD
                ),
            ]
    return claims


def _create_paths_figure(scale: Scale, plans: list[Plan], evaluations: Evaluations) -> Figure:
    figure, grid = drawing.panels(len(scale.methods), 2, 5.2, 3.6)
    flow = load_flow(scale.wake_name)
    view = scale.task.get_limits(flow) if scale.flow else (-19, -5, -4.4, 4.4)
    order = np.argsort([plan.time for plan in plans])
    median_rank = min(len(plans) // 2, len(plans) - 2)  # of two plans, take the shorter
    for axes_row, method in zip(grid, scale.methods, strict=True):
        for axes, index in zip(axes_row, order[[median_rank, -1]], strict=True):
            plan = plans[index]
            assert plan.route is not None
            draw_flow(axes, flow, view, plan.problem.t0, pixel_count=60_000)
            drawing.fade_background(axes)
            label = f"optimal, {format_flow_duration(flow, plan.time)}"
            draw_path(axes, plan.route.x, plan.route.y, OPTIMAL_COLOR, label)
            for job, evaluation in evaluations.items():
                if (job.method, job.training.seed) == (method, 0):
                    sensors, path = job.task.sensors, evaluation.paths[index]
                    result = evaluation.outcome[index]
                    if evaluation.arrived[index]:
                        result = format_flow_duration(flow, evaluation.time[index])
                    color = drawing.SENSOR_COLORS[sensors]
                    draw_path(axes, path.x, path.y, color, f"{sensors}, {result}")
            drawing.draw_targets(axes, *plan.problem.target)
            axes.legend(loc="lower right", fontsize=8)
            axes.set_title(METHOD_LABELS[method], fontsize=10)
            axes.label_outer()
    return figure


def _create_times_figure(
    scale: Scale, plans: list[Plan], evaluations: Evaluations, table: pd.DataFrame
) -> Figure:
    figure, ((*scatter_axes, shift_axes),) = drawing.panels(1, len(scale.methods) + 1, 3.5, 3.3)
    unit_size, unit = scale.time_unit
    optimal_times = np.array([plan.time for plan in plans]) / unit_size
    for job, evaluation in evaluations.items():
        axes, arrived = scatter_axes[scale.methods.index(job.method)], evaluation.arrived
        times = optimal_times[arrived], evaluation.time[arrived] / unit_size
        axes.plot(
            *times, ".", color=drawing.SENSOR_COLORS[job.task.sensors], markersize=4, alpha=0.7
        )
    limits = 0, scale.task.time_limit / unit_size
    for axes, method in zip(scatter_axes, scale.methods, strict=True):
        axes.axline((0, 0), slope=1, color=OPTIMAL_COLOR, linewidth=1)
        axes.set(xlabel=format_label("optimal time", unit), xlim=limits)
        axes.set(ylabel=format_label("policy's time", unit), ylim=limits)
        axes.set_title(METHOD_LABELS[method], fontsize=10)

    shifted_runs = table[table["shift"] > 0]
    for name in OPEN_LOOP, *COMPARED_SENSORS:
        learner = "none" if name == OPEN_LOOP else scale.learner
        runs = select_rows(shifted_runs, sensors=name, learner=learner)
        color = drawing.SENSOR_COLORS.get(name, OPTIMAL_COLOR)
        drawing.draw_band(shift_axes, runs, "shift", "success_rate", color, name)
    label = format_label("shift of the start", scale.units.length)
    shift_axes.set(xscale="log", xlabel=label, **drawing.SUCCESS_AXIS)
    shifts = shifted_runs["shift"].unique()
    shift_axes.set_xticks(shifts, [f"{shift:g}" for shift in shifts])
    shift_axes.minorticks_off()
    shift_axes.set_title(METHOD_LABELS[scale.learner], fontsize=10)
    drawing.add_top_legend(figure, shift_axes)
    return figure
