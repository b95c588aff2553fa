"""Figures of a resolved fish and the vorticity around it."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from solver.bodies.fish_surface import select_fish_surfaces
from solver.cruise import Cruise
from solver.snapshot import Snapshot
from workflows.figures.output import create_figure

_COLOR_QUANTILE = 0.985  # sets the colour scale, which the boundary layer must not dominate


def draw_snapshots(axes: Axes, frames: Sequence[Snapshot]) -> Callable[[float], None]:
    """Draw the last of `frames`, and return a function that draws the one nearest to a time."""
    last, times = frames[-1], np.array([frame.t for frame in frames])
    limit = float(f"{np.quantile(np.abs(last.vorticity.astype(float)), _COLOR_QUANTILE) or 1:.1g}")
    image = axes.imshow(
        [[0.0]], origin="lower", cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="bilinear"
    )
    axes.figure.colorbar(image, label="vorticity, U / D", shrink=0.8, pad=0.01, extend="both")
    polygons = [axes.fill([0], [0], color="0.15", lw=0)[0] for _ in last.outlines]
    axes.set(xlabel="x, D", ylabel="y, D")

    def draw_frame(t: float) -> None:
        frame = frames[abs(times - t).argmin()]
        image.set(data=frame.vorticity.T.astype(float), extent=frame.extent)
        for polygon, outline in zip(polygons, frame.outlines, strict=True):
            polygon.set_xy(np.column_stack([outline.real, outline.imag]))
        axes.set(xlim=frame.extent[:2], ylim=frame.extent[2:], title=f"t = {frame.t:.2f}")

    draw_frame(last.t)
    return draw_frame


def create_cruise_figure(cruise: Cruise) -> Figure:
    """Return a figure of the final vorticity, above each fish's speed against time."""
    figure = create_figure(8, 6)
    flow_axes, speed_axes = figure.subplots(2, height_ratios=(2, 1))
    draw_snapshots(flow_axes, cruise.frames)
    t, *speeds = cruise.beats.T
    for fish, speed in zip(select_fish_surfaces(cruise.simulation.surfaces), speeds, strict=True):
        speed_axes.plot([0, *t], [0, *speed], "o-", ms=3, label=f"body {fish.body_index + 1}")
    speed_axes.set(xlabel="t U / D", ylabel="mean speed in a beat, U")
    speed_axes.set(xlim=(0, None), ylim=(0, None))
    speed_axes.grid(alpha=0.3)
    if len(speeds) > 1:
        speed_axes.legend(frameon=False)
    return figure


def create_animation_figure(frames: Sequence[Snapshot]) -> tuple[Figure, Callable[[float], None]]:
    """Return a figure of `frames`, and the function that updates it to a time."""
    left, right, bottom, top = frames[-1].extent
    figure = create_figure(6.5, 0.9 + 5 * (top - bottom) / (right - left))
    return figure, draw_snapshots(figure.subplots(), frames)
