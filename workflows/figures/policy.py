"""Figures of a policy: its learning curve, and its paths over the flow, still or animated."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import navigation
from navigation import Evaluation, Policy, Task, Trajectory
from navigation.evaluation_setup import prepare_evaluation_setup
from navigation.task.derived import get_stated_units
from solver.common.files import get_base_name
from solver.common.outputs import get_source_key
from solver.common.provenance import hash_json, to_json_value
from solver.common.quantities import format_length
from wakes import Flow
from wakes.plotting import (
    PATH_COLORS,
    compute_aspect_ratio,
    compute_view,
    draw_flow,
    draw_path,
    format_flow_duration,
    format_flow_name,
)
from wakes.projection import Limits, Projection
from workflows.figures.output import create_figure, save_animation, save_figure

MAX_ANIMATION_FRAMES = 150  # limits the file size and the rendering time
MAX_ANIMATION_PANELS = 3
MAX_SMOOTHING_WINDOW = 500  # episodes, as in the learning curve's CSV file
# A title shows each of these settings if it is not the default.
TITLE_SETTINGS = ("goal", "history", "noise", "rotation", "speed", "arrival")
# These are shown only for a flow without units. With units they are derived, so they always differ.
UNITLESS_TITLE_SETTINGS = ("turn_limit", "time_limit", "arrival_radius", "probe_spacing")

Routes = Sequence[Trajectory | None]  # the optimal route of each case, or None if it has none


def draw_policy(
    path: str | Path,
    flow: Flow | str | None = None,
    cases: Any = None,
    *,
    count: int | None = None,
    optimal: bool = False,
    animate: bool = False,
    output_directory: Path | None = None,
    force: bool = False,
) -> list[Path]:
    """Save figures of a policy's learning curve and of its paths.

    Parameters
    ----------
    path
        The policy file.
    flow, cases
        As for `navigation.evaluate`. The defaults are the training flow and its test cases.
    count
        The number of cases to draw. The default is 5, or 2 with `optimal` or `animate`.
    optimal
        Also plan and draw the minimum-time routes.
    animate
        Also save an animation of the paths.
    output_directory
        The default is the directory of the policy file.
    force
        Replace figures that were made from something else.

    Returns
    -------
    list of pathlib.Path
        The learning curve, the paths, and any animation.
    """
    policy = navigation.load_policy(path)
    setup = prepare_evaluation_setup(policy, flow, cases, None, {})
    count = count or (2 if optimal or animate else 5)
    evaluation = navigation.evaluate(policy, setup.flow, setup.cases[:count], record=True)
    routes = _plan_optimal_routes(evaluation) if optimal else []

    directory = output_directory or Path(path).parent
    stem, source_key = get_base_name(path), get_source_key(path, directory)
    learning_path = directory / f"{stem}-learning.png"
    outputs = [save_figure(create_learning_figure(policy), learning_path, source_key, force)]
    # Another flow or other cases get another name, so that the default figure is not replaced.
    if to_json_value(setup.flow.settings) != policy.flows[0] or cases is not None:
        stem += f"-{hash_json([setup.flow.settings, evaluation.cases.tolist()])}"
    stem += "-optimal" if optimal else "-paths"
    figure = create_paths_figure(evaluation, routes)
    outputs.append(save_figure(figure, directory / f"{stem}.png", source_key, force))
    if animate:
        animation_path = directory / f"{stem}.gif"
        outputs.append(_save_paths_animation(evaluation, routes, animation_path, source_key, force))
    return outputs


def get_smoothing_window(policy: Policy) -> int:
    """Return the number of episodes to average, which is small enough for a short run's curve."""
    return int(np.clip(len(policy.episodes) // 4, 1, MAX_SMOOTHING_WINDOW))


def create_learning_figure(policy: Policy) -> Figure:
    """Return the moving averages of the return and the success rate during training."""
    figure = create_figure(9, 3.2)
    window = get_smoothing_window(policy)
    curve = policy.learning_curve(window)
    return_axes, success_axes = figure.subplots(1, 2)
    return_axes.plot(curve["step"] / 1e6, curve["reward"], color=PATH_COLORS[0])
    return_axes.set(ylabel="episode return")
    success_axes.plot(curve["step"] / 1e6, 100 * curve["success_rate"], color=PATH_COLORS[1])
    success_axes.set(ylabel="success rate, %", ylim=(0, 101))
    for axes in return_axes, success_axes:
        axes.set(xlabel="environment steps, millions")
        axes.grid(alpha=0.3)
    title = f"{format_training_title(policy)}: moving average of {window} training episodes"
    figure.suptitle(title, fontsize=11, wrap=True)
    return figure


def create_paths_figure(evaluation: Evaluation, routes: Routes = ()) -> Figure:
    """Return the recorded paths and any optimal routes, over the flow at the first start time."""
    flow, task = evaluation.flow, evaluation.task
    view = _compute_paths_view(evaluation, routes)
    figure = create_figure(10.8, 0.85 + 7 * compute_aspect_ratio(flow, view))
    axes = figure.subplots()
    draw_flow(axes, flow, view, evaluation.cases[0, 3])
    draw_areas(axes, task, flow.projection)
    for index, path in enumerate(evaluation.paths):
        draw_path(axes, path.x, path.y, _get_color(index), _format_path_label(evaluation, index))
        draw_goal(axes, flow, task, evaluation.cases[index, 4:], _get_color(index))
    for index, route in enumerate(routes):
        if route is not None:
            label = f"optimal, {format_flow_duration(flow, route.t[-1])}"
            draw_path(axes, route.x, route.y, _get_color(index), label, linestyle="--")
    title = f"{format_task_title(task, get_stated_units(flow))} in {format_flow_name(flow)}"
    axes.set_title(f"{title} (in-sample)" if evaluation.in_sample else title, wrap=True)
    if len(evaluation.paths) <= len(PATH_COLORS):  # otherwise the colours repeat
        figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def draw_areas(axes: Axes, task: Task, projection: Projection, **style: Any) -> None:
    """Outline the task's start area and target area."""
    style = {"color": "0.45", "linestyle": ":", "linewidth": 1, **style}
    for area in filter(None, (task.start, task.target)):
        outline = area.to_projected(projection).get_outline()
        axes.plot(*projection.unproject(*outline), **style)


def draw_goal(axes: Axes, flow: Flow, task: Task, target: Any, color: str) -> None:
    """Mark `target` with a star or, if the goal is to cross a line, draw the line through it."""
    if task.goal == "direction":
        return
    if axis := task.get_goal_geometry(flow).axis:
        line_point = complex(*flow.projection.project(*target)) + 1j * axis * task.scales.length
        points = (target[0], target[1]), flow.projection.unproject(line_point.real, line_point.imag)
        axes.axline(*points, color="0.3", linewidth=1)
    else:
        axes.plot(*target, "*", color=color, markersize=12, markeredgecolor="white")


def format_training_title(policy: Policy) -> str:
    """Name the policy's task, learner and critic."""
    parts = [
        format_task_title(policy.task, policy.flow_units),
        policy.training["learner"],
        "full-state critic" if policy.training["critic"] == "state" else "sensors only",
    ]
    if len(policy.flows) > 1:
        parts.append(f"{len(policy.flows)} flows")
    return ", ".join(parts)


def format_task_title(task: Task, flow_units: str = "") -> str:
    """Name the swimmer, the sensor set, and each of `TITLE_SETTINGS` that is not the default."""
    default_task = Task()
    parts = [task.sensors] if task.swimmer.kind == "point" else [task.swimmer.kind, task.sensors]
    for name in TITLE_SETTINGS + (() if flow_units else UNITLESS_TITLE_SETTINGS):
        if (value := getattr(task, name)) != getattr(default_task, name):
            parts.append(f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}")
    if task.has_custom_reward:
        parts.append("custom reward")
    return ", ".join(parts)


def _get_color(index: int) -> str:
    return PATH_COLORS[index % len(PATH_COLORS)]


def _format_path_label(evaluation: Evaluation, index: int) -> str:
    """Return the goal's measure for a success if it has one, and otherwise the outcome and time."""
    flow, measure_names = evaluation.flow, evaluation.task.goal_type.measure_names
    if evaluation.succeeded[index] and measure_names:
        value = evaluation.measures[measure_names[0]][index]
        return f"{measure_names[0]} {format_length(value, flow.units.length, 3)}"
    return f"{evaluation.outcome[index]} after {format_flow_duration(flow, evaluation.time[index])}"


def _compute_paths_view(evaluation: Evaluation, routes: Routes) -> Limits:
    trajectories = [*evaluation.paths, *(route for route in routes if route is not None)]
    x = np.concatenate([evaluation.cases[:, 4], *(trajectory.x for trajectory in trajectories)])
    y = np.concatenate([evaluation.cases[:, 5], *(trajectory.y for trajectory in trajectories)])
    return compute_view(evaluation.flow, x, y, evaluation.task.scales.length)


def _plan_optimal_routes(evaluation: Evaluation) -> Routes:
    import optimal_control  # slow to import

    plans = optimal_control.plan_many(evaluation.flow, evaluation.cases, evaluation.task)
    return [plan.route for plan in plans]


def _save_paths_animation(
    evaluation: Evaluation, routes: Routes, path: Path, source_key: str, force: bool
) -> Path:
    """Animate each case in its own panel, since each starts at a different time of the flow."""
    flow, panel_count = evaluation.flow, min(len(evaluation.paths), MAX_ANIMATION_PANELS)
    view = _compute_paths_view(evaluation, routes)
    figure = create_figure(6.5, panel_count * (0.7 + 5 * compute_aspect_ratio(flow, view)))
    panels = []
    for index, axes in enumerate(figure.subplots(panel_count, squeeze=False)[:, 0]):
        trajectory, start_time = evaluation.paths[index], evaluation.cases[index, 3]
        curves = {"policy": (trajectory.t - start_time, trajectory.x, trajectory.y)}
        if routes and (route := routes[index]) is not None:
            curves["optimal"] = route.t, route.x, route.y
        redraw_flow = draw_flow(axes, flow, view, start_time, pixel_count=40_000)
        draw_goal(axes, flow, evaluation.task, evaluation.cases[index, 4:], _get_color(index))
        lines = []
        for color, (name, (t, x, y)) in zip(PATH_COLORS, curves.items(), strict=False):
            label = f"{name}, {format_flow_duration(flow, t[-1])}"
            lines.append((draw_path(axes, x, y, color, label, markevery=[-1]), t, x, y))
        axes.legend(loc="lower right", fontsize=8)
        panels.append((start_time, redraw_flow, lines))

    def redraw_panels(elapsed: float) -> None:
        for start_time, redraw_flow, lines in panels:
            redraw_flow(min(start_time + elapsed, flow.end))
            for line, t, x, y in lines:
                past_times = np.append(t[t < elapsed], elapsed)
                line.set_data(np.interp(past_times, t, x), np.interp(past_times, t, y))

    duration = max(t[-1] for _, _, lines in panels for _, t, _, _ in lines)
    frame_count = min(MAX_ANIMATION_FRAMES, int(duration / evaluation.task.time_step / 2) + 2)
    times = np.linspace(0, duration, frame_count)
    return save_animation(figure, redraw_panels, times, path, source_key, force)
