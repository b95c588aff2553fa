"""Creation and saving of the commands' figures. `wakes.plotting` has the drawing functions."""

from collections.abc import Callable, Iterable
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from solver.common.outputs import check_replaceable, create_output
from wakes.plotting import add_colorbar

_DOTS_PER_INCH = 130
_FRAME_MILLISECONDS = 60
_MAX_LAYOUT_PASSES = 6


def create_figure(width: float, height: float) -> Figure:
    """Return a figure of this size in inches, which needs neither pyplot nor a display."""
    figure = Figure(figsize=(width, height), dpi=_DOTS_PER_INCH, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def save_figure(figure: Figure, path: Path, source_key: str, force: bool = False) -> Path:
    """Save a figure as PNG or SVG, by the suffix of `path`, and return `path`.

    Any flows in it get a colour bar. The same figure always gives the same bytes. `source_key` and
    `force` decide whether an existing file is replaced, as in `outputs.create_output`.
    """
    add_colorbar(figure)
    if any(axes.get_aspect() not in ("auto", 1) for axes in figure.axes):
        _converge_layout(figure)
    with (
        create_output(path, source_key, force) as temporary_path,
        matplotlib.rc_context({"svg.hashsalt": ""}),
    ):
        figure.savefig(temporary_path, metadata={"Date": None})
    return path


def _converge_layout(figure: Figure) -> None:
    """Repeat the layout until the left labels fit; a map's fixed aspect needs several passes."""
    for _ in range(_MAX_LAYOUT_PASSES):
        figure.draw_without_rendering()
        if figure.get_tightbbox().x0 >= 0:
            break


def save_animation(
    figure: Figure,
    redraw: Callable[[float], object],
    times: Iterable[float],
    path: Path,
    source_key: str,
    force: bool = False,
) -> Path:
    """Save a looping GIF with one frame after each call `redraw(t)`, as `save_figure` does."""
    check_replaceable(path, source_key, force)
    add_colorbar(figure)
    canvas = FigureCanvasAgg(figure)

    def render_frame(t: float) -> Image.Image:
        redraw(t)
        canvas.draw()
        figure.set_layout_engine("none")  # keep the first layout, so that the axes do not jitter
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        return image.quantize(method=Image.Quantize.FASTOCTREE)

    first, *others = map(render_frame, times)
    with create_output(path, source_key, force) as temporary_path:
        first.save(
            temporary_path,
            save_all=True,
            append_images=others,
            duration=_FRAME_MILLISECONDS,
            loop=0,
        )
    return path
