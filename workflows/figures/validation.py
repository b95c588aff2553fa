"""Figures of a validation case's curves, with their reference points."""

import math
from pathlib import Path

from matplotlib.axes import Axes

from workflows.figures.output import create_figure, save_figure
from workflows.validation.report import Report

_PANELS_PER_ROW = 4


def draw_report(name: str, report: Report, path: Path, force: bool) -> Path:
    """Save a figure with the report's curves above its panels, and return `path`."""
    row_count = math.ceil(len(report.panels) / _PANELS_PER_ROW)
    figure = create_figure(*((11, 3.4 + 2.3 * row_count) if row_count else (6, 3.4)))
    grid = figure.add_gridspec(
        1 + row_count, _PANELS_PER_ROW, height_ratios=[1.3] + [1] * row_count
    )
    _draw_curves(figure.add_subplot(grid[0, :]), report, name, has_legend=True)
    for index, panel in enumerate(report.panels):
        axes = figure.add_subplot(grid[_PANELS_PER_ROW + index])
        _draw_curves(axes, panel, panel.title, has_legend=index == 0)
    return save_figure(figure, path, "validation", force)


def _draw_curves(axes: Axes, report: Report, title: str, has_legend: bool) -> None:
    colors = {
        label: axes.plot(x, y, lw=1.2, label=label)[0].get_color()
        for label, (x, y) in report.lines.items()
    }
    for label, (x, y) in report.points.items():
        color = colors.get(label.split(",")[0], "k")  # "u, measured" gets the colour of "u"
        axes.plot(x, y, "o", color=color, ms=4, label=None if len(colors) > 3 else label)
    axes.set(title=title, xlabel=report.axis_labels[0], ylabel=report.axis_labels[1])
    axes.grid(alpha=0.3)
    if has_legend and any(report.lines):
        axes.legend(fontsize=9)
