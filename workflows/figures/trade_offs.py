"""Figures of two planning choices: the departure time, and the deadline."""

from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from navigation.trajectory import Columns
from optimal_control import Plan
from solver.common.quantities import select_time_unit
from wakes.plotting import (
    PATH_COLORS,
    format_flow_date,
    format_flow_duration,
    format_flow_name,
    format_label,
)
from workflows.figures.output import create_figure


def create_departures_figure(plans: dict[int, Plan]) -> Figure:
    """Return the travel time, and any energy, against the departure.

    `plans` holds solved plans with the same departure window, by case index.
    """
    problem = next(iter(plans.values())).problem
    flow, window, names = problem.flow, problem.window, (*problem.measure_names, "time")
    assert window
    max_time = max(plan.time for plan in plans.values())
    time_unit_size, time_unit = select_time_unit(max_time, flow.units.time)
    t0_unit_size, t0_unit = select_time_unit(window[1], flow.units.time)

    def convert_departures(t0: Any) -> np.ndarray:
        dates = flow.to_datetimes(t0)
        return np.divide(t0, t0_unit_size) if dates is None else dates

    figure = create_figure(9, 1.4 + 2.4 * len(names))
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        scale = time_unit_size if name == "time" else 1
        for color, (case, plan) in zip(PATH_COLORS, plans.items(), strict=False):
            assert plan.departures
            t0, values = plan.departures["t0"], plan.departures[name]
            axes.plot(convert_departures(t0), values / scale, ".-", color=color, linewidth=1)
            label = f"case {case}: {_describe_best_departure(plan)}" if name == "time" else ""
            optimum = convert_departures([plan.t0]), [getattr(plan, name) / scale]
            axes.plot(*optimum, "*", color=color, markersize=13, label=label)
        axes.set(ylabel=format_label("travel time", time_unit) if name == "time" else name)
        # A range of at least 5 % keeps rounding errors from looking like variation.
        low, high = axes.get_ylim()
        axes.set(ylim=(min(low, 0.95 * high), max(high, 1.05 * low)))
        axes.grid(alpha=0.3)

    x_axis = panels[-1].xaxis
    if flow.epoch:
        x_axis.set_major_formatter(ConciseDateFormatter(x_axis.get_major_locator()))
    x_axis.set_label_text("departure, UTC" if flow.epoch else format_label("departure t0", t0_unit))
    exceeds_period = flow.period and window[1] - window[0] > flow.period
    suffix = ", over one period" if exceeds_period else ""
    panels[0].set_title(f"Departures in {format_flow_name(flow)}{suffix}")
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def _describe_best_departure(plan: Plan) -> str:
    flow = plan.problem.flow
    departure = format_flow_date(flow, plan.t0) or f"t0 = {plan.t0:.4g}"
    return f"{format_flow_duration(flow, plan.time)}\nfrom {departure}"


def create_trade_off_figure(plan: Plan, curve: Columns) -> Figure:
    """Return the minimum energy against the deadline, from `time_energy_curve`."""
    flow = plan.problem.flow
    unit_size, unit = select_time_unit(curve["within"][-1], flow.units.time)
    figure = create_figure(7, 4)
    axes = figure.subplots()
    deadlines = curve["within"] / unit_size
    axes.plot(deadlines, curve["energy"], "o-", color=PATH_COLORS[0], markersize=4)
    axes.set(xlabel=format_label("deadline", unit), ylabel="minimum energy", ylim=(0, None))
    axes.set_title(f"Energy against deadline in {format_flow_name(flow)}")
    axes.grid(alpha=0.3)
    return figure
