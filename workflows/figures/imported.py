"""The figure of an imported flow, with which a user can check that it was read correctly."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from solver.common.files import get_base_name
from solver.common.outputs import get_source_key
from wakes import Flow
from wakes.plotting import compute_aspect_ratio, escape_mathtext, format_axes, format_label
from workflows.figures.output import create_figure, save_figure

_PIXEL_COUNT, _ARROW_COUNT = 120_000, 700


def draw_imported_flow(flow: Flow, source: Path, path: Path, force: bool = False) -> Path:
    """Save the figure of a flow, whose wake file is `source`, to `path`, and return `path`."""
    figure = create_import_figure(flow, get_base_name(source))
    return save_figure(figure, path, f"import {get_source_key(source, path.parent)}", force)


def create_import_figure(flow: Flow, name: str) -> Figure:
    """Return a figure of the first frame's speed and direction, and of any filled vectors."""
    left, right, bottom, top = flow.bounds
    aspect_ratio = compute_aspect_ratio(flow, flow.bounds, np.inf)
    panel_count = 2 if flow.tables["filled"].any() else 1
    rows, columns = (panel_count, 1) if aspect_ratio < 0.6 else (1, panel_count)
    width = float(np.clip(6 / aspect_ratio, 2.5, 7.5 if columns == 1 else 5))
    height = np.clip(width * aspect_ratio, 1.2, 8)
    figure = create_figure(columns * (width + 1.8), rows * (height + 0.9) + 0.3)
    panels = figure.subplots(rows, columns, squeeze=False).ravel()

    def build_points(count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres of about `count` square cells that cover the flow."""
        x_count, y_count = (
            int(np.clip(np.sqrt(count * ratio), 3, count / 10))
            for ratio in (1 / aspect_ratio, aspect_ratio)
        )
        x = left + (np.arange(x_count) + 0.5) / x_count * (right - left)
        return np.meshgrid(x, bottom + (np.arange(y_count) + 0.5) / y_count * (top - bottom))

    x, y = build_points(_PIXEL_COUNT)
    clearance, speed = flow.clearance(x, y), np.hypot(*flow.velocity(x, y))
    t = 0.0
    if np.ptp(speed) < 1e-4 * flow.results["top_speed"]:  # a uniform initial state shows nothing
        t = flow.duration or (flow.period or 0) / 4
        clearance, speed = flow.clearance(x, y, t), np.hypot(*flow.velocity(x, y, t))
    max_speed = speed.max(where=clearance >= 0, initial=0) or 1
    image = panels[0].imshow(
        speed, extent=flow.bounds, origin="lower", cmap="YlGnBu", vmin=0, vmax=max_speed
    )
    figure.colorbar(image, label=format_label("speed", flow.units.speed), shrink=0.8, pad=0.02)
    _draw_arrows(panels[0], flow, *build_points(_ARROW_COUNT), t)
    time = flow.date_of(t) or ("steady" if flow.steady else f"t = {t:g} {flow.units.time}")
    panels[0].set_title(f"{escape_mathtext(name)}, {time}")
    if panel_count == 2:
        _draw_filled_fraction(panels[1], flow)
    for axes in panels:
        if clearance.min() < 0:
            # Stretched by half a pixel, so that no strip of water is left along the frame.
            axes.contourf(clearance, [clearance.min(), 0], colors="0.55", extent=flow.bounds)
        axes.set(xlim=(left, right), ylim=(bottom, top))
        format_axes(axes, flow, (bottom + top) / 2)
    return figure


def _draw_arrows(axes: Axes, flow: Flow, x: np.ndarray, y: np.ndarray, t: float) -> None:
    column_count, is_fluid = x.shape[1], flow.clearance(x, y, t) > 0
    x, y = x[is_fluid], y[is_fluid]
    u, v = flow.velocity(x, y, t)
    if u.any() or v.any():
        scale = 0.8 * column_count * np.quantile(np.hypot(u, v)[(u != 0) | (v != 0)], 0.95)
        axes.quiver(x, y, u, v, scale=scale, width=0.075 / column_count, pivot="middle")


def _draw_filled_fraction(axes: Axes, flow: Flow) -> None:
    x, y, filled = (flow.tables[name] for name in ("x", "y", "filled"))
    percent = np.ma.masked_equal(100 * filled, 0)
    mesh = axes.pcolormesh(x, y, percent, cmap="autumn_r", vmin=0, rasterized=True)
    axes.figure.colorbar(mesh, label="frames filled, %", shrink=0.8, pad=0.02)
    axes.set_title(f"{flow.results['filled_share']:.2%} of vectors filled")
