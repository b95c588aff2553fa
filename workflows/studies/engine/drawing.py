"""The plotting code that studies share: colours, panels, per-seed plots, and start maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from solver.common.files import get_base_name
from wakes import Flow
from wakes.catalog import COMPUTED_FLOW_PATTERN
from wakes.plotting import draw_obstacles, escape_mathtext, format_axes, format_label
from workflows.figures.output import create_figure
from workflows.figures.policy import draw_areas
from workflows.studies.engine.jobs import EvaluateJob, load_flow
from workflows.studies.engine.scales import METHOD_LABELS, Scale

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # colour-blind safe
SENSOR_COLORS = {
    "geo": "#111111",
    "geo-blind": "#999999",
    "ego-gradient": PALETTE[0],
    "ego-velocity": PALETTE[1],
}
SUCCESS_LABEL = "success rate, %"
SUCCESS_AXIS: dict[str, Any] = {"ylabel": SUCCESS_LABEL, "ylim": (-3, 103)}

# Rows of panels, each with a title and one start-map evaluation for each seed.
StartMapPanels = Sequence[Sequence[tuple[str, Sequence[EvaluateJob]]]]


def format_flow_title(flow_name: str) -> str:
    """Return a flow's name for a title, such as "Re 400"."""
    if (match := COMPUTED_FLOW_PATTERN.fullmatch(flow_name)) and match[1]:
        return f"Re {match[1]}"
    return "vortex street" if flow_name == "street" else escape_mathtext(get_base_name(flow_name))


def format_time_label(scale: Scale) -> str:
    """Return the axis label of the mean arrival time, in `scale.time_unit`."""
    return format_label("mean arrival time", scale.time_unit[1])


def get_method_color(scale: Scale, method: str) -> str:
    return PALETTE[scale.all_methods.index(method)]


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Any, Any]:
    """Create a figure with a grid of axes.

    Parameters
    ----------
    rows, columns
        The shape of the grid.
    width, height
        The size of each panel, in inches.
    **options
        Passed to `Figure.subplots`.

    Returns
    -------
    tuple
        The figure, and its two-dimensional array of axes.
    """
    figure = create_figure(columns * width + 0.6, rows * height + 0.5)
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def add_top_legend(figure: Figure, axes: Axes) -> None:
    """Add one legend above all panels, with each distinct label of `axes` once."""
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=6, frameon=False)


def draw_seeds(axes: Axes, x: float, values: np.ndarray, color: str, label: str = "") -> None:
    """Draw a strip plot at `x`: a dot for each seed's value, and a bar at their mean."""
    offsets = np.linspace(-0.07, 0.07, len(values) + 2)[1:-1]
    axes.plot(x + offsets, values, "o", color=color, markersize=4, alpha=0.8, label=label)
    axes.hlines(np.mean(values), x - 0.12, x + 0.12, color=color, linewidth=1.5)


def label_sensors(axes: Axes, names: Sequence[str]) -> None:
    """Label the positions x = 0, 1, … with the names of sensor sets."""
    axes.set_xticks(range(len(names)), [name.replace("-", "-\n") for name in names], fontsize=9)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(axis="y", alpha=0.25)


def draw_band(axes: Axes, table: pd.DataFrame, x: str, y: str, color: str, label: str = "") -> None:
    """Plot the mean of the column `y` against the column `x`, and shade its range over the seeds.

    A column whose name ends in "rate" is shown as a percentage.
    """
    values = (100 if y.endswith("rate") else 1) * table.groupby(x)[y].agg(["mean", "min", "max"])
    axes.plot(values["mean"], "o-", color=color, label=label, markersize=4)
    axes.fill_between(values.index, values["min"], values["max"], color=color, alpha=0.18, lw=0)
    axes.grid(alpha=0.25)


def create_sensor_comparison_figure(
    scale: Scale, table: pd.DataFrame, methods: Sequence[str], sensor_names: Sequence[str]
) -> Figure:
    """Return strip plots of the success rate and the mean arrival time, by sensors and method."""
    figure, ((success_axes, time_axes),) = panels(1, 2, 4.6, 3.2)
    for (method, sensors), runs in table.groupby(["learner", "sensors"], sort=False):
        x = sensor_names.index(sensors) + 0.3 * methods.index(method) - 0.15
        color = get_method_color(scale, method)
        draw_seeds(
            success_axes, x, 100 * runs.success_rate.to_numpy(), color, METHOD_LABELS[method]
        )
        draw_seeds(time_axes, x, runs.mean_time.to_numpy() / scale.time_unit[0], color)
    success_axes.set(**SUCCESS_AXIS)
    time_axes.set(ylabel=format_time_label(scale))
    for axes in success_axes, time_axes:
        label_sensors(axes, sensor_names)
    add_top_legend(figure, success_axes)
    return figure


def draw_targets(axes: Axes, x: Any, y: Any, size: float = 12) -> None:
    axes.plot(x, y, "*", color="white", markersize=size, markeredgecolor="black")


def fade_background(axes: Axes, alpha: float = 0.5) -> None:
    """Lighten the flow that `draw_flow` drew, so that thin lines over it are visible."""
    axes.images[0].set_alpha(alpha)


def draw_start_map(
    axes: Axes,
    scale: Scale,
    values: np.ndarray,
    title: str,
    cmap: str = "Greens",
    vmax: float = 100,
) -> QuadMesh:
    """Shade one value for each position of `scale.grid`, with the task's areas and the target."""
    grid, flow = scale.grid, load_flow(scale.street_name)
    x, y = grid.build_positions()
    mesh = axes.pcolormesh(x, y, values, cmap=cmap, vmin=0, vmax=vmax, rasterized=True)
    if scale.flow:  # otherwise a blocked position would look like one with no arrivals
        _draw_visible_obstacles(axes, flow)
    draw_areas(axes, scale.task, flow.projection, color="#e69f00", linestyle="-", linewidth=1.2)
    draw_targets(axes, *grid.target)
    axes.set_title(title)
    format_axes(axes, flow, grid.area.centre[1])
    axes.label_outer()
    return mesh


def create_success_map_figure(scale: Scale, map_panels: StartMapPanels) -> Figure:
    """Return start maps of the success rate, each averaged over all headings and seeds."""
    figure, grid = panels(len(map_panels), len(map_panels[0]), 4.6, 2.5)
    for axes_row, panel_row in zip(grid, map_panels, strict=True):
        for axes, (title, jobs) in zip(axes_row, panel_row, strict=True):
            arrived = np.ma.stack([scale.grid.reshape_to_grid(job.load().arrived) for job in jobs])
            success = 100 * arrived.mean(axis=(0, 3))
            mesh = draw_start_map(axes, scale, success, f"{title}: {success.mean():.0f} %")
    figure.colorbar(mesh, ax=grid, label=SUCCESS_LABEL, shrink=0.8)
    return figure


def _draw_visible_obstacles(axes: Axes, flow: Flow) -> None:
    left, right = np.clip(axes.get_xlim(), *flow.bounds[:2])
    bottom, top = np.clip(axes.get_ylim(), *flow.bounds[2:])
    draw_obstacles(axes, flow, np.linspace(left, right, 300), np.linspace(bottom, top, 200), 0.0)
