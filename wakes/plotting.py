"""Matplotlib drawing of flows and paths, shared by the `plot` methods and the commands' figures.

Matplotlib is slow to import, so import this module inside the function that draws. All positions
and views are in user coordinates, which are degrees on the globe.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast, get_args

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure, SubFigure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter
from numpy.typing import ArrayLike

from solver.common.files import get_base_name
from solver.common.quantities import format_duration
from solver.errors import InputError
from wakes.kinds import FlowKind
from wakes.projection import Limits, project_limits
from wakes.splines import get_layer_grid
from wakes.street import Street

if TYPE_CHECKING:
    from wakes.flow import Flow

Quantity = Literal["vorticity", "pressure"]
Redraw = Callable[[float], None]  # updates a drawing to another time

PATH_COLORS = ("#111111", "#1b7837", "#762a83", "#e08214", "#00798c", "#8c510a")
LAND_COLOR, BODY_COLOR = "#d9cba3", "0.25"
UNBOUNDED_VIEW = -24.0, 0.0, -4.0, 4.0  # the paper's wake, for the street and the uniform stream
_ARROW_COUNT = 28  # along the longer side of a map of currents
_COLOR_QUANTILE = 0.995  # sets the colour scale, which a few singular pixels must not dominate
_NEEDS_COLORBAR = "needs-colorbar"  # the gid of a flow's image until it has a colour bar
_BACKGROUND_LABEL = "_background"  # marks the artists that `plot_paths` may replace


def plot_flow(
    flow: Flow, t: float, ax: Axes | None, view: Limits | None, quantity: Quantity
) -> Axes:
    """Implement `Flow.plot`."""
    if quantity not in get_args(Quantity):
        raise InputError(f"quantity={quantity!r} is not valid; give 'vorticity' or 'pressure'")
    view = get_default_view(flow) if view is None else flow.geometry.clip_region(view, view[0])
    axes = get_axes(ax, compute_aspect_ratio(flow, view))
    _replace_background(axes, flow, view, t, quantity)
    time = (
        "" if flow.steady else format_flow_date(flow, t) or f"t = {format_flow_duration(flow, t)}"
    )
    axes.set_title(", ".join(filter(None, [format_flow_name(flow) if flow.name else "", time])))
    return axes


def plot_paths(
    flow: Flow,
    paths: Sequence[tuple[ArrayLike, ArrayLike]],
    t: float = 0.0,
    ax: Axes | None = None,
    *,
    labels: Sequence[str] | None = None,
    extra_points: ArrayLike = (),
    min_size: float = 0.0,
    **style: Any,
) -> Axes:
    """Plot paths over a flow, each in the next of `PATH_COLORS`.

    If the axes already show a flow, the paths are added to it. The flow is then redrawn only if the
    view must grow to contain them.

    Parameters
    ----------
    flow
        The background.
    paths
        The coordinates (x, y) of each path.
    t
        The time at which the flow is drawn.
    ax
        The axes to draw on; by default, those of a new pyplot figure.
    labels
        A legend label for each path.
    extra_points
        Further points that the view must contain, such as a target, of shape (n, 2).
    min_size
        The minimum length scale of the view; see `compute_view`.
    **style
        Options of `Axes.plot` for the paths.

    Returns
    -------
    matplotlib.axes.Axes
    """
    lines = [(flow.projection.wrap_x(np.asarray(x, float)), np.asarray(y)) for x, y in paths]
    extra_x, extra_y = np.reshape(extra_points, (-1, 2)).T
    x, y = np.hstack([*lines, (flow.projection.wrap_x(extra_x), extra_y)])
    view = compute_view(flow, x, y, min_size)
    axes = get_axes(ax, compute_aspect_ratio(flow, view))
    if not _find_background(axes):
        _replace_background(axes, flow, view, t, "vorticity")
    else:
        (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
        if x.min() < left or x.max() > right or y.min() < bottom or y.max() > top:
            view = min(left, view[0]), max(right, view[1]), min(bottom, view[2]), max(top, view[3])
            _replace_background(axes, flow, view, t, "vorticity")
    for (x, y), label in zip(lines, labels or [""] * len(lines), strict=True):
        defaults = {"color": PATH_COLORS[len(axes.lines) % len(PATH_COLORS)], "label": label}
        draw_path(axes, x, y, **defaults | style)
    return axes


def get_axes(ax: Axes | None, aspect_ratio: float = 0.6) -> Axes:
    """Return `ax`, or else the axes of a new pyplot figure for a view of this height / width."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # selects a GUI backend, which the commands must not do

    return pyplot.subplots(figsize=(8, 1.2 + 6 * aspect_ratio), layout="constrained")[1]


def _find_background(axes: Axes) -> list[Artist]:
    return [artist for artist in axes.get_children() if artist.get_label() == _BACKGROUND_LABEL]


def _replace_background(axes: Axes, flow: Flow, view: Limits, t: float, quantity: Quantity) -> None:
    """Draw the flow with its own colour bar, in place of any that an earlier call drew."""
    old_artists, other_artists = _find_background(axes), set(axes.get_children())
    draw_flow(axes, flow, view, t, quantity=quantity)
    colorbar_axes = None
    for artist in old_artists:
        if isinstance(artist, AxesImage) and artist.colorbar:
            colorbar_axes = artist.colorbar.ax
            colorbar_axes.cla()
        artist.remove()
    _draw_colorbar(axes.figure, [axes.images[-1]], colorbar_axes)
    for artist in set(axes.get_children()) - other_artists:
        artist.set_label(_BACKGROUND_LABEL)


# Drawing on given axes


def draw_flow(
    axes: Axes,
    flow: Flow,
    view: Limits,
    t: float = 0.0,
    pixel_count: int = 250_000,
    quantity: Quantity = "vorticity",
) -> Redraw:
    """Draw a flow and its obstacles, and set the axes' limits and labels.

    Parameters
    ----------
    axes, flow
        Where and what to draw. `add_colorbar` adds the colour bar afterwards.
    view
        The rectangle to show.
    t
        The time to show.
    pixel_count
        The approximate number of points at which the flow is sampled.
    quantity
        The field to shade on a plane. On the globe it is the speed, with arrows for the direction.

    Returns
    -------
    Callable
        A function of t that updates the drawing, for animations.
    """
    left, right = np.clip(view[:2], *flow.geometry.x_range)
    bottom, top = np.clip(view[2:], *flow.bounds[2:])
    pixel_size = np.sqrt((right - left) * (top - bottom) / pixel_count)
    x = np.linspace(left, right, int((right - left) / pixel_size) + 2)
    y = np.linspace(bottom, top, int((top - bottom) / pixel_size) + 2)
    redraw_field = _get_style(flow).draw_field(axes, flow, x, y, t, quantity)
    outline_x, outline_y = x, y
    if flow.kind is FlowKind.COMPUTED:  # its plates may be thinner than a pixel
        grid = get_layer_grid(flow.obstacles, 0)
        outline_x, outline_y = grid.x.clip(*flow.bounds[:2]), grid.y.clip(*flow.bounds[2:])
    redraw_obstacles = draw_obstacles(axes, flow, outline_x, outline_y, t)
    axes.set(xlim=view[:2], ylim=view[2:])
    format_axes(axes, flow, y.mean())

    def redraw_flow(t: float) -> None:
        redraw_field(t)
        redraw_obstacles(t)

    return redraw_flow


def draw_obstacles(
    axes: Axes, flow: Flow, x: np.ndarray, y: np.ndarray, t: float, color: str | None = None
) -> Redraw:
    """Fill and outline the obstacles, sampled on the axes `x` and `y`, as land or as bodies."""
    color = color or _get_style(flow).obstacle_color
    artists: list[Artist] = []

    def redraw_obstacles(t: float) -> None:
        while artists:
            artists.pop().remove()
        if (clearance := flow.clearance(x, y[:, None], t)).min() < 0:
            artists.append(axes.contourf(x, y, clearance, [clearance.min(), 0], colors=color))
            artists.append(axes.contour(x, y, clearance, [0], colors=BODY_COLOR, linewidths=0.7))

    redraw_obstacles(t)
    return redraw_obstacles if flow.obstacles_move else lambda t: None


def draw_path(axes: Axes, x: Any, y: Any, color: Any, label: str = "", **style: Any) -> Line2D:
    """Draw a line with a dot at its start, and a white halo that sets it off from a dark flow."""
    style = normalize_kwargs(style, Line2D)
    style = {"linewidth": 1.4, "marker": "o", "markersize": 5, "markevery": [0], **style}
    halo = withStroke(linewidth=style["linewidth"] + 1.2, foreground="white", alpha=0.6)
    return axes.plot(x, y, **{"color": color, "label": label, "path_effects": [halo], **style})[0]


def format_axes(axes: Axes, flow: Flow, y: float) -> None:
    """Label the axes, and set the aspect ratio at which a small circle at this `y` is round."""
    style = _get_style(flow)
    axes.set_aspect(style.get_aspect(y))
    style.label_axes(axes, flow)


def add_colorbar(figure: Figure) -> None:
    """Give all the images from `draw_flow` that lack a colour bar one shared scale and bar."""
    images = [image for axes in figure.axes for image in axes.images]
    images = [image for image in images if image.get_gid() == _NEEDS_COLORBAR]
    if images:
        _draw_colorbar(figure, images)


def _draw_colorbar(
    figure: Figure | SubFigure, images: list[AxesImage], cax: Axes | None = None
) -> None:
    for image in images:
        image.set(norm=images[0].norm, gid=None)
    figure.colorbar(
        images[0],
        cax=cax,
        ax=cast(list[Axes], [image.axes for image in images]),
        label=str(images[0].get_label()),
        shrink=0.8,
        pad=0.01,
        extend="both" if images[0].get_clim()[0] else "max",
    )


# The two styles: a shaded field on a plane, and a map of currents on the globe


def _draw_scalar_field(
    axes: Axes, flow: Flow, x: np.ndarray, y: np.ndarray, t: float, quantity: Quantity
) -> Redraw:
    """Shade `quantity` on the axes `x` and `y`, with a colour scale symmetric about 0."""

    def sample_quantity(t: float) -> np.ndarray:
        if quantity == "pressure":
            return flow.pressure(x, y[:, None], t)
        if isinstance(flow.field, Street):  # only finite differences show its point vortices
            u, v = flow.velocity(x, y[:, None], t)
            return np.gradient(v, x, axis=1) - np.gradient(u, y, axis=0)
        return flow.vorticity(x, y[:, None], t)

    values = sample_quantity(t)
    # A floor on the colour scale, so that rounding errors in a uniform flow stay invisible.
    speed = np.abs(flow.velocity(x[::8], y[::8, None], t)).max()
    min_limit = speed**2 / 50 if quantity == "pressure" else speed / max(np.ptp(x), np.ptp(y))
    limit = float(f"{max(np.quantile(np.abs(values), _COLOR_QUANTILE), min_limit) or 1:.1g}")
    unit = flow.units.pressure if quantity == "pressure" else flow.units.rate
    image = _draw_image(axes, x, y, values, "RdBu_r", -limit, limit, format_label(quantity, unit))
    return lambda t: image.set_data(sample_quantity(t))


def _draw_currents(
    axes: Axes, flow: Flow, x: np.ndarray, y: np.ndarray, t: float, quantity: Quantity
) -> Redraw:
    """Shade the speed on the axes `x` and `y`, and add arrows. `quantity` is ignored."""
    clearance, velocity = flow.clearance(x, y[:, None], t), flow.velocity(x, y[:, None], t)
    speed = np.hypot(*velocity)
    fluid_speeds = speed[clearance >= min(0, clearance.max())]
    max_speed = float(f"{np.quantile(fluid_speeds, _COLOR_QUANTILE) or 1:.2g}")
    image = _draw_image(axes, x, y, speed, "Blues", 0, 1.15 * max_speed, "current, m/s")
    stride = max(len(x), len(y)) // _ARROW_COUNT + 1
    subset = np.s_[stride // 2 :: stride]
    land_mask = np.where(clearance[subset, subset] < 0, np.nan, 1)
    arrows = axes.quiver(
        x[subset],
        y[subset],
        *velocity[:, subset, subset] * land_mask,
        scale=max_speed * _ARROW_COUNT * 0.7,
        color="0.3",
        width=0.002,
    )

    def redraw_currents(t: float) -> None:
        velocity = flow.velocity(x, y[:, None], t)
        image.set_data(np.hypot(*velocity))
        arrows.set_UVC(*velocity[:, subset, subset] * land_mask)

    return redraw_currents


def _draw_image(
    axes: Axes,
    x: np.ndarray,
    y: np.ndarray,
    values: np.ndarray,
    colormap: str,
    vmin: float,
    vmax: float,
    label: str,
) -> AxesImage:
    return axes.imshow(
        values,
        extent=(x[0], x[-1], y[0], y[-1]),
        origin="lower",
        cmap=colormap,
        vmin=vmin,
        vmax=vmax,
        interpolation="bilinear",
        gid=_NEEDS_COLORBAR,
        label=label,
    )


def _label_cartesian_axes(axes: Axes, flow: Flow) -> None:
    unit = flow.units.length
    axes.set(xlabel=format_label("x", unit), ylabel=format_label("y", unit))


def _label_geographic_axes(axes: Axes, flow: Flow) -> None:
    def create_formatter(hemispheres: str) -> FuncFormatter:
        def format_tick(degrees: float, _: int) -> str:
            degrees = round((degrees + 180) % 360 - 180, 6)
            return f"{abs(degrees):g}°{hemispheres[int(degrees < 0)] if degrees % 180 else ''}"

        return FuncFormatter(format_tick)

    axes.xaxis.set_major_formatter(create_formatter("EW"))
    axes.yaxis.set_major_formatter(create_formatter("NS"))


class _Style(NamedTuple):
    """The parts of a drawing that differ between the plane and the globe."""

    draw_field: Callable[[Axes, Flow, np.ndarray, np.ndarray, float, Quantity], Redraw]
    label_axes: Callable[[Axes, Flow], None]
    get_aspect: Callable[[float], float]  # the length of a unit of y over that of x, at a y
    obstacle_color: str
    field_name: str | None  # None if the field is the requested quantity


_PLANE_STYLE = _Style(_draw_scalar_field, _label_cartesian_axes, lambda y: 1.0, BODY_COLOR, None)
_GLOBE_STYLE = _Style(
    _draw_currents,
    _label_geographic_axes,
    lambda y: 1 / np.cos(np.radians(y)),
    LAND_COLOR,
    "Currents",
)


def _get_style(flow: Flow) -> _Style:
    return _GLOBE_STYLE if flow.on_globe else _PLANE_STYLE


# Views


def get_default_view(flow: Flow) -> Limits:
    """Return the whole flow, one tile of a tiled flow, or `UNBOUNDED_VIEW`."""
    return flow.tile if np.isfinite(flow.tile).all() else UNBOUNDED_VIEW


def compute_view(flow: Flow, x: np.ndarray, y: np.ndarray, min_size: float) -> Limits:
    """Return a view of the points (x, y), at least about twice as wide as high, within the flow.

    Its padding is a fraction of the points' extent or, if that is larger, of `min_size`.
    """
    limits = flow.geometry.centre_limits(flow.bounds, (np.min(x) + np.max(x)) / 2)
    x, y = flow.projection.project(x, y)
    size = max(np.ptp(x), np.ptp(y), min_size)
    if not size:  # a single point
        size = np.ptp(project_limits(flow.projection, get_default_view(flow))[2:])
    y_padding = 0.17 * size
    x_padding = max(2.1 * (np.ptp(y) + 2 * y_padding) - np.ptp(x), 2 * y_padding) / 2
    left, right, bottom, top = project_limits(flow.projection, limits)
    (left, right), (bottom, top) = flow.projection.unproject(
        (max(x.min() - x_padding, left), min(x.max() + x_padding, right)),
        (max(y.min() - y_padding, bottom), min(y.max() + y_padding, top)),
    )
    return left, right, bottom, top


def compute_aspect_ratio(flow: Flow, view: Limits, max_ratio: float = 1.0) -> float:
    """Return the height of `view` divided by its width, as it is drawn, up to `max_ratio`."""
    left, right, bottom, top = view
    aspect = _get_style(flow).get_aspect((bottom + top) / 2)
    return min(aspect * (top - bottom) / (right - left), max_ratio)


# Text


def get_background_name(flow: Flow, quantity: Quantity) -> str:
    """Return the capitalised name of the field that `draw_flow` shows, for a title."""
    return _get_style(flow).field_name or quantity.capitalize()


def format_label(quantity: str, unit: str) -> str:
    """Return an axis label such as "speed, m/s"."""
    return f"{quantity}, {unit}" if unit else quantity


def format_flow_duration(flow: Flow, duration: float) -> str:
    """Return `duration` to three digits, with a unit only if the flow is in SI units."""
    return format_duration(duration, flow.units.time if flow.unit_system == "SI" else "", 3)


def format_flow_date(flow: Flow, t: float) -> str:
    """Return the date at `t` to the minute, or "" if the flow has no dates."""
    return f"{date[:10]} {date[11:16]} UTC" if (date := flow.date_of(t)) else ""


def format_flow_name(flow: Flow) -> str:
    """Return the flow's name without its directory, for a title."""
    return escape_mathtext(get_base_name(flow.name)) or "this flow"


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, which Matplotlib would parse as the delimiters of a formula."""
    return text.replace("$", r"\$")
