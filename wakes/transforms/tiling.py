"""Flows that are periodic in space, such as a periodic box or a channel."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from solver.errors import InputError
from wakes.fields import TiledSplines
from wakes.flow import Flow
from wakes.projection import Limits
from wakes.splines import Grid, fit_vector_field, get_frame_timing, get_layer_grid

# Nodes repeated beyond each periodic edge. An end condition's effect decays by 3.7 times per node.
OVERLAP = 7
SEAM_TOLERANCE = 1e-4  # of the largest velocity; opposite edges that agree this well are duplicates


def tiled(flow: Flow, along: str = "xy") -> Flow:
    """Return a flow that repeats `flow` periodically in space.

    Parameters
    ----------
    flow
        One tile: a plane flow on a single grid, without obstacles. The grid may include the tile's
        far edge, or end one cell before it as a Fourier grid does.
    along
        The periodic axes: "x", "y" or "xy".

    Raises
    ------
    InputError
        If the velocity is not smooth across the edges that are joined.
    """
    repeats, splines = _parse_axes(along), flow.splines
    if (
        not splines
        or splines is not flow.field
        or len(splines.layers) > 1
        or len(flow.obstacles.layers)
    ):
        raise InputError(
            "only a plane flow on one grid, without obstacles, can be tiled; "
            "make one with from_arrays or from_files"
        )
    frame_count, frame_interval, periodic = get_frame_timing(splines)
    x, y = get_layer_grid(splines, 0)

    def sample_frame(frame: int) -> np.ndarray:
        t = min(frame * frame_interval, flow.end)
        return flow.velocity(x[:, None], y, t).transpose(1, 2, 0)

    sample = np.array([sample_frame(n) for n in range(0, frame_count, math.ceil(frame_count / 8))])
    x_count, y_count = (
        _count_distinct_nodes(np.moveaxis(sample, 1 + axis, 0), "xy"[axis])
        if repeats[axis]
        else None
        for axis in range(2)
    )
    grid = Grid(x[:x_count], y[:y_count])
    field = fit_tiled_field(
        grid,
        lambda frame: sample_frame(frame)[:x_count, :y_count],
        repeats,
        frame_count,
        frame_interval,
        periodic,
    )
    settings = flow.settings | {"tiled": along.lower()}
    return dataclasses.replace(
        flow, name="", field=field, bounds=get_tiled_bounds(field), settings=settings
    )


def fit_tiled_field(
    grid: Grid,
    get_values: Callable[[int], np.ndarray],
    repeats: tuple[bool, bool] = (True, True),
    frame_count: int = 1,
    frame_interval: float = 0.0,
    periodic: bool = False,
) -> TiledSplines:
    """Return the splines of one tile, as `fit_vector_field` does for a single grid.

    Along each axis that `repeats`, the grid's first node follows its last after one cell.
    """
    padded_axes, edges, max_speeds = [], [], [0.0]
    for nodes, is_periodic in zip(grid, repeats, strict=True):
        cell = (nodes[-1] - nodes[0]) / (len(nodes) - 1)
        overlap = OVERLAP * is_periodic
        padded_axes.append(
            nodes[0] + cell * np.arange(-overlap, len(nodes) + is_periodic + overlap)
        )
        edges += [float(nodes[0]), float(nodes[-1] + cell * is_periodic)]
    padding = [(OVERLAP * is_periodic, (OVERLAP + 1) * is_periodic) for is_periodic in repeats]

    def get_padded_values(_: int, frame: int) -> np.ndarray:
        values = get_values(frame)
        max_speeds.append(math.sqrt((values[..., 0] ** 2 + values[..., 1] ** 2).max()))
        return np.pad(values, [*padding, (0, 0)], "wrap")

    splines = fit_vector_field(
        [Grid(*padded_axes)], get_padded_values, frame_count, frame_interval, periodic
    )
    left, right, bottom, top = edges
    return TiledSplines(splines, (left, right, bottom, top), repeats, max(max_speeds))


def get_tiled_bounds(field: TiledSplines) -> Limits:
    """Return the bounds of a flow with this field, which are infinite along its periodic axes."""
    unbounded = np.array([-1, 1, -1, 1]) * math.inf
    left, right, bottom, top = np.where(np.repeat(field.repeats, 2), unbounded, field.tile).tolist()
    return left, right, bottom, top


def _parse_axes(along: str) -> tuple[bool, bool]:
    if str(along).lower() not in ("x", "y", "xy"):
        raise InputError(f"a flow cannot repeat along {along!r}; give 'x', 'y' or 'xy'")
    return "x" in along.lower(), "y" in along.lower()


def _count_distinct_nodes(values: np.ndarray, axis_name: str) -> int:
    """Return the number of nodes in one period along the first dimension of `values`."""
    seam_difference = np.abs(values[-1] - values[0]).max()
    if seam_difference <= SEAM_TOLERANCE * np.abs(values).max():
        return len(values) - 1
    # If the first node follows the last, second differences are no larger there than elsewhere.
    curvatures = np.abs(values - (np.roll(values, 1, 0) + np.roll(values, -1, 0)) / 2)
    if curvatures[[0, -1]].max() > 2 * curvatures[1:-1].max():
        raise InputError(
            f"this flow does not repeat along {axis_name}: its opposite edges differ by "
            f"{seam_difference:.3g}; give exactly one tile of it"
        )
    return len(values)
