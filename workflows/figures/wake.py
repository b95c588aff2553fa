"""Figures and animations of a flow's vorticity or pressure, with its mesh and its forces."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from solver.common.outputs import get_source_key
from wakes import Flow
from wakes.kinds import FlowKind
from wakes.plotting import (
    Quantity,
    Redraw,
    compute_aspect_ratio,
    draw_flow,
    format_flow_date,
    get_background_name,
    get_default_view,
)
from wakes.projection import Limits
from workflows.figures.output import create_figure, save_animation, save_figure
from workflows.figures.turbulence import create_turbulence_figure

ANIMATION_DURATION = 20.0  # of a unit circle's record; a periodic wake gets one period
MAX_FRAME_COUNT = 200
_FIGURE_PIXELS, _ANIMATION_PIXELS = 250_000, 120_000  # at which the field is sampled


def draw_wake(
    flow: Flow, path: Path, force: bool = False, quantity: Quantity = "vorticity"
) -> Path:
    """Save the figure of a flow, and return `path`."""
    if "spectrum" in flow.tables:
        figure = create_turbulence_figure(flow)
    else:
        figure = create_wake_figure(flow, quantity)
    return save_figure(figure, path, get_source_key(flow.name, path.parent), force)


def create_wake_figure(flow: Flow, quantity: Quantity = "vorticity") -> Figure:
    """Return a figure of the field with its mesh patches, above the forces if there are any."""
    view, t = _choose_view(flow), _choose_time(flow)
    heights = [8.2 * compute_aspect_ratio(flow, view) + 1.1]
    if "forces" in flow.tables:
        heights.append(2.0)
    figure = create_figure(9.6, sum(heights))
    axes = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _draw_field(axes[0], flow, view, quantity, t, _FIGURE_PIXELS)
    axes[0].set_title(_format_title(flow, quantity, t), loc="left", fontsize=10)
    for level, left, right, bottom, top in flow.get_mesh_patches(t):
        color = f"C{int(level + 1) % 10}"
        axes[0].add_patch(
            Rectangle((left, bottom), right - left, top - bottom, fill=False, ec=color, lw=0.8)
        )
    if "forces" in flow.tables:
        _draw_forces(axes[1], flow)
    return figure


def animate_wake(
    flow: Flow, path: Path, force: bool = False, quantity: Quantity = "vorticity"
) -> Path:
    """Save a GIF of the field, and return `path`."""
    view = _choose_view(flow)
    figure = create_figure(7, 5.6 * compute_aspect_ratio(flow, view) + 0.6)
    axes = figure.subplots()
    redraw = _draw_field(axes, flow, view, quantity, _choose_time(flow), _ANIMATION_PIXELS)
    source_key = get_source_key(flow.name, path.parent)
    return save_animation(figure, redraw, _choose_frame_times(flow), path, source_key, force)


def _choose_frame_times(flow: Flow) -> np.ndarray:
    duration = flow.period or flow.duration or 0.0
    stored_count = getattr(flow.splines, "frames", 40)
    frame_count = min(stored_count, MAX_FRAME_COUNT)
    if scale := flow.results.get("scale") or (flow.units.length == "D"):
        duration = flow.period or min(duration, ANIMATION_DURATION * scale)
        if not flow.obstacles_move:
            frame_count = min(int(10 * duration / scale), MAX_FRAME_COUNT)
    elif "spectrum" in flow.tables:  # turbulence changes too quickly to skip frames
        duration *= frame_count / stored_count
    return np.linspace(0, duration, max(frame_count, 1), endpoint=False)


def _choose_view(flow: Flow) -> Limits:
    """Return the full length of the flow, and the part of its width that the mesh refines."""
    patches = flow.tables.get("mesh", np.empty((0, 6)))[:, 1:]
    refined = patches[patches[:, 0] > 0]
    if flow.is_tiled or not len(refined):
        return get_default_view(flow)
    left, right, bottom, top = flow.bounds
    margin = _get_breadth(flow) / 2
    if not flow.settings.get("stream", 1):  # nothing carries the wake along the domain
        left, right = max(left, refined[:, 1].min()), min(right, refined[:, 2].max())
    bottom, top = max(bottom, refined[:, 3].min() - margin), min(top, refined[:, 4].max() + margin)
    return left, right, bottom, top


def _choose_time(flow: Flow) -> float:
    """Return 0, or the last time if 0 is the start of a simulation, which has no wake yet."""
    return flow.end if flow.results.get("start_time") == 0 else 0.0


def _get_breadth(flow: Flow) -> float:
    return flow.results.get("scale", 1.0)


def _draw_field(
    axes: Axes, flow: Flow, view: Limits, quantity: Quantity, t: float, pixel_count: int
) -> Redraw:
    redraw = draw_flow(axes, flow, view, t, pixel_count, quantity)
    if quantity == "vorticity":
        image = axes.images[-1]
        image.set_clim(*np.divide(image.get_clim(), _get_breadth(flow)))
    return redraw


def _format_title(flow: Flow, quantity: Quantity, t: float) -> str:
    name = get_background_name(flow, quantity)
    if flow.kind is not FlowKind.COMPUTED:
        return f"{name} on {format_flow_date(flow, 0)}" if flow.epoch else name
    re, resolution = flow.settings["re"], flow.settings["resolution"]
    time = f" and t = {t:g}" if t else ""
    return f"{name} at Re {re:g}{time}. Each box halves the cell size, down to 1/{resolution:g}"


def _draw_forces(axes: Axes, flow: Flow) -> None:
    (t, *forces), bodies = flow.tables["forces"].T, flow.settings["bodies"]
    lines: dict[str, np.ndarray] = {}
    for index, body in enumerate(bodies):
        number = f" {index + 1}" if len(bodies) > 1 else ""
        lines |= {f"drag{number}": forces[2 * index], f"lift{number}": forces[2 * index + 1]}
        if "spring" in body:
            y = flow.tables["bodies"][:, 5 * index + 4]
            lines[f"heave{number}, D"] = y - body["centre"][1]
    for label, values in lines.items():
        axes.plot(t, values, lw=1, label=label)
    start = flow.results["start_time"]
    axes.axvspan(start, start + (flow.period or flow.duration or 0), color="0.88", label="stored")
    # The limits ignore the first quarter, whose start-up forces would dominate them.
    settled = np.array(list(lines.values()))[:, t > t[-1] / 4]
    margin = 0.3 * _get_breadth(flow) if flow.settings.get("stream", 1) else 0.1 * np.ptp(settled)
    axes.set(xlabel="t U / D", ylabel="force coefficient", xlim=(0, t[-1]))
    axes.set_ylim(settled.min() - margin, settled.max() + 0.4 * np.ptp(settled) + margin)
    if len(bodies) <= 3:
        axes.legend(loc="upper left", ncols=7, frameon=False, fontsize=9)
