"""The figure of an ensemble: its tracks, and the distribution of its arrival times."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from navigation.task.cases import T0, TARGET_X
from optimal_control.missions.ensemble import RECORDED_CASE_COUNT, Ensemble
from optimal_control.missions.plotting import list_track_points
from solver.common.provenance import hash_json
from solver.common.quantities import select_time_unit
from wakes.plotting import (
    PATH_COLORS,
    compute_aspect_ratio,
    compute_view,
    format_flow_date,
    format_flow_name,
    format_label,
)
from workflows.figures.output import create_figure, save_figure
from workflows.figures.policy import draw_goal


def draw_ensemble(ensemble: Ensemble, path: Path, force: bool = False) -> Path:
    """Save the figure of `create_ensemble_figure` as PNG or SVG, and return `path`."""
    source_key = hash_json([ensemble.members, ensemble.cases.tolist(), ensemble.outcome.tolist()])
    return save_figure(create_ensemble_figure(ensemble), path, source_key, force)


def create_ensemble_figure(ensemble: Ensemble) -> Figure:
    """Return the tracks of the first cases over the first member, with their arrivals below."""
    flow, cases = ensemble.flow, ensemble.cases[:RECORDED_CASE_COUNT]
    x, y = list_track_points(flow, cases, ensemble.paths.values())
    height = 7 * compute_aspect_ratio(flow, compute_view(flow, x, y, ensemble.task.scales.length))
    figure = create_figure(10.6, height + 2.8)
    track_axes, arrival_axes = figure.subplots(2, height_ratios=(height, 1.3))

    ensemble.plot(track_axes)
    for case, color in zip(cases, PATH_COLORS, strict=False):
        draw_goal(track_axes, flow, ensemble.task, case[TARGET_X:], color)
    if (member_count := len(ensemble.members)) > 1:
        title = f"Tracks in {member_count} members, over the first member"
    else:
        title = f"Tracks in {format_flow_name(flow)}"
    date = format_flow_date(flow, cases[0, T0])
    track_axes.set_title(f"{title} (currents on {date})" if date else title)
    _draw_arrival_distribution(arrival_axes, ensemble, len(cases))

    handle_by_label = {
        label: handle
        for axes in (arrival_axes, track_axes)
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handle_by_label.values(),
        handle_by_label,
        loc="outside right center",
        frameon=False,
        fontsize=9,
    )
    return figure


def _draw_arrival_distribution(axes: Axes, ensemble: Ensemble, case_count: int) -> None:
    """Draw, for each case, the percentage of the members that have arrived against time."""
    times = np.where(ensemble.arrived, ensemble.time, np.nan)[:, :case_count]
    latest = np.nanmax(times, initial=0) or ensemble.task.time_limit
    earliest = np.nanmin(times, initial=latest)
    padding = 0.1 * max(latest - earliest, latest / 10)
    unit_size, unit = select_time_unit(latest, ensemble.flow.units.time)
    for case, color in zip(range(case_count), PATH_COLORS, strict=False):
        arrival_times = np.sort(times[ensemble.arrived[:, case], case])
        edges = np.array([earliest - padding, *arrival_times, latest + padding]) / unit_size
        percentages = 100 * np.arange(len(arrival_times) + 1) / len(ensemble.members)
        axes.stairs(percentages, edges, baseline=None, color=color, label=f"case {case}")
    axes.set(xlabel=format_label("time since departure", unit), ylabel="arrived, %", ylim=(-3, 103))
    axes.grid(alpha=0.3)
