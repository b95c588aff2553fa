"""Figures and animations of planned routes over their flow."""

import datetime
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, num2date
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from navigation.trajectory import Trajectory, format_csv_columns
from optimal_control import Plan, load_plans, time_energy_curve
from solver.common.outputs import check_replaceable, get_source_key, write_text
from solver.common.quantities import select_time_unit
from solver.errors import InputError
from wakes import Flow
from wakes.plotting import (
    PATH_COLORS,
    compute_aspect_ratio,
    compute_view,
    draw_flow,
    draw_path,
    format_flow_date,
    format_flow_duration,
    format_flow_name,
    format_label,
)
from wakes.projection import Limits
from workflows.figures.output import create_figure, save_animation, save_figure
from workflows.figures.policy import MAX_ANIMATION_FRAMES, draw_goal
from workflows.figures.trade_offs import create_departures_figure, create_trade_off_figure

MIN_ANIMATION_FRAMES = 20


def draw_plans(
    path: str | Path,
    flow: Flow | str | None = None,
    *,
    case: int | None = None,
    animate: bool = False,
    trade_off: bool = False,
    output_directory: Path | None = None,
    force: bool = False,
) -> list[Path]:
    """Save the figures of a plan directory, and return their paths.

    Plans with a departure window also get a figure of the travel time against the departure.

    Parameters
    ----------
    path, flow
        As for `load_plans`.
    case
        The index of the case to draw. By default, the first six solved cases are drawn.
    animate
        Also animate the first of them.
    trade_off
        Also write a table and a figure of the first one's energy against its deadline.
    output_directory
        By default, `path`.
    force
        Replace files that were edited, or made from another input.
    """
    plans = _select_solved_plans(load_plans(path, flow), case, path)
    first_plan, directory = next(iter(plans.values())), Path(output_directory or path)
    source_key, paths = get_source_key(path, directory), []

    def get_path(name: str, suffix: str = ".png") -> Path:
        if case is not None:
            name = f"case_{case:04d}" + ("" if name == "routes" else f"-{name}")
        prefix = f"{Path(path).resolve().name}-" if output_directory else ""
        return directory / (prefix + name + suffix)

    def add_figure(name: str, figure: Figure) -> None:
        paths.append(save_figure(figure, get_path(name), source_key, force))

    if trade_off:
        for suffix in ".csv", ".png":  # before the curve, which takes several plans
            check_replaceable(get_path("trade-off", suffix), source_key, force)
        curve = time_energy_curve(first_plan)
        table = format_csv_columns(curve)
        paths.append(write_text(get_path("trade-off", ".csv"), table, source_key, force))
        add_figure("trade-off", create_trade_off_figure(first_plan, curve))
    add_figure("routes", create_routes_figure(plans))
    if first_plan.departures:
        add_figure("departures", create_departures_figure(plans))
    if animate:
        paths.append(_animate_plan(first_plan, get_path("routes", ".gif"), source_key, force))
    return paths


def _select_solved_plans(
    plans: Sequence[Plan], case: int | None, path: str | Path
) -> dict[int, Plan]:
    if case is not None and not 0 <= case < len(plans):
        raise InputError(
            f"there is no case {case} in {path}; set `case` from 0 to {len(plans) - 1}"
        )
    indices = [index for index, plan in enumerate(plans) if plan.route and case in (None, index)]
    if not indices:
        subject = "no case is" if case is None else f"case {case} is not"
        raise InputError(f"{subject} solved in {path}; there is no route to draw")
    return {index: plans[index] for index in indices[: len(PATH_COLORS)]}


def create_routes_figure(plans: dict[int, Plan]) -> Figure:
    """Return the routes over the flow at the first departure, with their controls below.

    `plans` holds solved plans by case index.
    """
    first_plan = next(iter(plans.values()))
    problem, flow = first_plan.problem, first_plan.problem.flow
    view = _compute_plans_view(list(plans.values()))
    height = 7 * compute_aspect_ratio(flow, view)
    panel_count = 2 if problem.objective.optimizes_speed else 1
    figure = create_figure(10.6, height + 1.4 + 1.4 * panel_count)
    route_axes, *panels = figure.subplots(
        1 + panel_count, height_ratios=(height, *[1.3] * panel_count)
    )
    draw_flow(route_axes, flow, view, problem.t0)
    unit_size, unit = select_time_unit(max(plan.time for plan in plans.values()), flow.units.time)
    for color, (case, plan) in zip(PATH_COLORS, plans.items(), strict=False):
        route = _require_route(plan)
        draw_path(route_axes, route.x, route.y, color, f"case {case}: {_format_cost(plan)}")
        draw_goal(route_axes, flow, plan.problem.task, plan.problem.target, color)
        t = route.t / unit_size
        _draw_heading_control(panels[0], plan, t, color)
        if problem.objective.optimizes_speed:
            panels[1].stairs(route.controls["speed"][:-1], t, baseline=None, color=color)
            label = format_label("speed", flow.units.speed)
            panels[1].set(ylabel=label, ylim=(0, 1.05 * problem.speed))
    if flow.epoch and len(plans) == 1:
        _mark_dates(route_axes, first_plan)

    routes = "routes" if len(plans) > 1 else "route"
    title = f"{problem.objective.description.capitalize()} {routes} in {format_flow_name(flow)}"
    date = format_flow_date(flow, problem.t0)
    route_axes.set_title(f"{title} (forecast for {date})" if date else title)
    for axes in panels:
        axes.grid(alpha=0.3)
    panels[-1].set(xlabel=format_label("time since departure", unit))
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def _format_cost(plan: Plan) -> str:
    """Return a plan's legend entry: its travel time and gap, or its objective's measure."""
    problem = plan.problem
    duration = format_flow_duration(problem.flow, plan.time)
    if problem.target_set is None:
        name = problem.measure_names[0]
        return f"\n{name.replace('_', ' ')} {getattr(plan, name):.3g}"
    lines = [duration, *(f"{name} {getattr(plan, name):.4g}" for name in problem.measure_names)]
    if math.isfinite(plan.gap):
        lines.append(f"(gap {plan.gap:.1%})")
    if date := format_flow_date(problem.flow, plan.t0 + plan.time):
        lines.append(f"ETA {date}")
    return "\n".join(lines)


def _draw_heading_control(axes: Axes, plan: Plan, t: np.ndarray, color: str) -> None:
    """Draw the true heading if there is a north, else a limited turn rate, else θ."""
    problem, route = plan.problem, _require_route(plan)
    if (heading := problem.flow.geometry.to_true_heading(route.theta)) is not None:
        axes.plot(t, np.unwrap(heading, period=360), color=color)
        axes.yaxis.set_major_formatter(lambda degrees, _: f"{degrees % 360:g}°")
        axes.set(ylabel="true heading")
    elif "turn_rate" in problem.dynamics.inputs and np.isfinite(problem.control_limits).all():
        axes.stairs(route.turn_rate[:-1], t, baseline=None, color=color)
        axes.set(ylabel=format_label("turn rate", problem.flow.units.rate))
    else:
        axes.plot(t, route.theta, color=color)
        axes.set(ylabel="heading θ, rad")


def _mark_dates(axes: Axes, plan: Plan) -> None:
    """Mark and label the vehicle's position at a few round dates."""
    route, flow = _require_route(plan), plan.problem.flow
    assert flow.epoch
    start, end = (flow.epoch + datetime.timedelta(seconds=plan.t0 + t) for t in (0, plan.time))
    dates = num2date(AutoDateLocator(minticks=3, maxticks=9).tick_values(start, end))
    are_midnights = all(date.time() == datetime.time() for date in dates)
    date_format = "%d %b" if are_midnights else "%d %b %H:%M"
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for date in dates:
        if 0 <= (t := (date.replace(tzinfo=None) - start).total_seconds()) <= plan.time:
            position = np.interp(t, route.t, route.x), np.interp(t, route.t, route.y)
            axes.plot(*position, "o", color="white", markersize=4, markeredgecolor=PATH_COLORS[0])
            axes.annotate(
                date.strftime(date_format),
                position,
                (4, 5),
                textcoords="offset points",
                fontsize=8,
                path_effects=halo,
            )


def _animate_plan(plan: Plan, path: Path, source_key: str, force: bool) -> Path:
    route, problem, flow = _require_route(plan), plan.problem, plan.problem.flow
    view = _compute_plans_view([plan])
    figure = create_figure(6.5, 0.9 + 5.8 * compute_aspect_ratio(flow, view))
    axes = figure.subplots()
    redraw_flow = draw_flow(axes, flow, view, problem.t0, pixel_count=40_000)
    draw_goal(axes, flow, problem.task, problem.target, PATH_COLORS[0])
    line = draw_path(axes, route.x, route.y, PATH_COLORS[0])
    arrow = axes.quiver(0, 0, 1, 0, pivot="middle", scale=20, width=0.006, zorder=3)

    def redraw_frame(t: float) -> None:
        redraw_flow(problem.t0 + t)
        _, x, y, theta = route.resample(np.append(route.t[route.t < t], t))
        line.set_data(x, y)
        arrow.set_offsets([x[-1], y[-1]])
        arrow.set_UVC(math.cos(theta[-1]), math.sin(theta[-1]))
        progress = f"t = {format_flow_duration(flow, t)} of {format_flow_duration(flow, plan.time)}"
        axes.set_title(format_flow_date(flow, problem.t0 + t) or progress)

    frame_count = int(np.clip(len(route.t) // 4, MIN_ANIMATION_FRAMES, MAX_ANIMATION_FRAMES))
    times = np.linspace(0, plan.time, frame_count)
    return save_animation(figure, redraw_frame, times, path, source_key, force)


def _require_route(plan: Plan) -> Trajectory:
    if plan.route is None:
        raise InputError(f"a plan with the status '{plan.status}' has no route to draw; omit it")
    return plan.route


def _compute_plans_view(plans: Sequence[Plan]) -> Limits:
    positions = [_require_route(plan).states[:, :2] for plan in plans]
    x, y = np.vstack(positions + [plan.problem.target for plan in plans]).T
    problem = plans[0].problem
    return compute_view(problem.flow, x, y, problem.task.scales.length)
