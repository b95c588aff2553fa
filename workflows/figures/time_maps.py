"""The figure and the animation of a map of the time to go."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from optimal_control import TimeMap, load_map
from solver.common.files import get_base_name
from solver.common.outputs import get_source_key
from solver.common.quantities import select_time_unit
from solver.errors import InputError
from wakes.plotting import (
    Redraw,
    compute_aspect_ratio,
    draw_obstacles,
    format_axes,
    format_flow_date,
    format_flow_duration,
    format_flow_name,
    format_label,
)
from wakes.projection import Limits
from workflows.figures.output import create_figure, save_animation, save_figure
from workflows.figures.policy import draw_goal

ARROW_COUNT = 700  # over the whole view
ANIMATION_TIME_COUNT = 24  # each is shown for two frames


def draw_map(
    path: str | Path,
    t0: Any = None,
    *,
    animate: bool = False,
    output_directory: Path | None = None,
    force: bool = False,
) -> list[Path]:
    """Save the figure of a map file, and return the paths that were written.

    Parameters
    ----------
    path
        The map file.
    t0
        The time or date to draw; by default the first.
    animate
        Also animate one period of the flow, or the whole record.
    output_directory
        By default, the directory of `path`.
    force
        Replace files that were edited, or made from another input.
    """
    time_map, directory = load_map(path), Path(output_directory or Path(path).parent)
    flow, stem, source_key = time_map.flow, get_base_name(path), get_source_key(path, directory)
    t = flow.time_of(t0 or 0.0)
    if flow.duration is not None and not 0 <= t < flow.duration:
        raise InputError(
            f"`t0` is {t0}, outside the map's time range; set it in [0, {flow.duration:g})"
        )
    if animate and flow.steady:
        raise InputError("the map of a steady flow does not change in time; omit `animate`")
    name = f"{stem}-at-{t:g}.png" if t else f"{stem}.png"
    paths = [save_figure(create_map_figure(time_map, t)[0], directory / name, source_key, force)]
    if animate:
        times = np.linspace(0, flow.period or flow.end, ANIMATION_TIME_COUNT, endpoint=False)
        figure, redraw = create_map_figure(time_map, 0.0, width=7, pixel_count=20_000)
        gif_path = directory / f"{stem}.gif"
        paths.append(save_animation(figure, redraw, times.repeat(2), gif_path, source_key, force))
    return paths


def create_map_figure(
    time_map: TimeMap, t: float, width: float = 10, pixel_count: int = 80_000
) -> tuple[Figure, Redraw]:
    """Return the time to go in colour with the headings as arrows, and a function to redraw it."""
    flow, view = time_map.flow, _compute_map_view(time_map)
    aspect_ratio = compute_aspect_ratio(flow, view, max_ratio=3)
    width /= max(aspect_ratio, 1) ** 0.7
    figure = create_figure(max(width, 6), 1.0 + 0.85 * width * aspect_ratio)
    axes = figure.subplots()

    x, y = _sample_view(time_map, view, pixel_count)
    times, image_time = time_map.time(x, y[:, None], t), t
    max_time = times[np.isfinite(times)].max(initial=0) or time_map.task.time_limit
    unit_size, unit = select_time_unit(max_time, flow.units.time)
    image = axes.imshow(
        times / unit_size,
        extent=view,
        origin="lower",
        cmap="viridis_r",
        vmin=0,
        vmax=max_time / unit_size,
    )
    arrow_x, arrow_y = (
        (edges[1:] + edges[:-1]) / 2 for edges in _sample_view(time_map, view, ARROW_COUNT)
    )
    arrows = axes.quiver(
        arrow_x,
        arrow_y,
        *np.zeros((2, len(arrow_y), len(arrow_x))),
        pivot="middle",
        scale=1.7 * len(arrow_x),
        width=0.0017,
        color="white",
        edgecolor="0.2",
        linewidth=0.3,
    )
    redraw_obstacles = draw_obstacles(axes, flow, x, y, t)
    draw_goal(axes, flow, time_map.task, time_map.target, "red")
    axes.set(xlim=view[:2], ylim=view[2:], facecolor="0.92")
    format_axes(axes, flow, y.mean())
    figure.colorbar(image, label=format_label("time to go", unit), shrink=0.8, pad=0.01)

    def redraw_map(t: float) -> None:
        nonlocal image_time
        if t != image_time:
            image.set_data(time_map.time(x, y[:, None], t) / unit_size)
            redraw_obstacles(t)
            image_time = t
        heading = time_map.heading(arrow_x, arrow_y[:, None], t)
        arrows.set_UVC(np.cos(heading), np.sin(heading))
        title = f"Optimal headings in {format_flow_name(flow)}"
        if not flow.steady:
            title += ", " + (format_flow_date(flow, t) or f"t = {format_flow_duration(flow, t)}")
        axes.set_title(f"{title} (light grey: unreachable)")

    redraw_map(t)
    return figure, redraw_map


def _compute_map_view(time_map: TimeMap) -> Limits:
    """Return the padded bounding box of the reachable set, within the region."""
    geometry, target_x = time_map.flow.geometry, time_map.target[0]
    left, right, bottom, top = geometry.centre_limits(time_map.problem.limits, target_x)
    x, y = time_map.list_reachable_nodes()
    x_min, x_max = x.min() - np.ptp(x) / 7, x.max() + np.ptp(x) / 7
    y_min, y_max = y.min() - np.ptp(y) / 7, y.max() + np.ptp(y) / 7
    return max(left, x_min), min(right, x_max), max(bottom, y_min), min(top, y_max)


def _sample_view(time_map: TimeMap, view: Limits, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes of a grid of about `count` points that are equally spaced on the page."""
    aspect_ratio = compute_aspect_ratio(time_map.flow, view, max_ratio=20)
    column_count = max(round(np.sqrt(count / aspect_ratio)), 3)
    row_count = max(round(column_count * aspect_ratio), 3)
    return np.linspace(*view[:2], column_count), np.linspace(*view[2:], row_count)
