"""Plots of simulated missions. This module imports Matplotlib, so import it only to draw."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes

from navigation.task.cases import T0, TARGET_X
from navigation.task.task import Task
from navigation.trajectory import Trajectory
from wakes.flow import Flow
from wakes.plotting import PATH_COLORS, draw_path, plot_paths

# The marker, colour and legend label at the end of a track, by its outcome.
END_MARKERS = {
    "collided": ("X", "red", "grounded"),
    "left": ("s", "white", "left the region"),
    "missed": ("v", "white", "missed"),
    "timeout": ("D", "white", "time limit"),
}


def list_track_points(flow: Flow, cases: np.ndarray, tracks: Iterable[Trajectory]) -> np.ndarray:
    """Return x and y, (2, n), of the starts, the targets and all rows of the tracks."""
    rows = [(flow.projection.wrap_x(track.x), track.y) for track in tracks]
    return np.hstack([cases[:, :2].T, cases[:, TARGET_X:].T, *rows])


def plot_tracks(
    flow: Flow,
    task: Task,
    cases: np.ndarray,
    tracks: Sequence[tuple[int, Trajectory]],
    ax: Axes | None,
) -> Axes:
    """Plot (case index, track) pairs, coloured by case, over `flow` at the first departure."""
    points = list_track_points(flow, cases, (track for _, track in tracks)).T
    axes = plot_paths(flow, [], cases[0, T0], ax, extra_points=points, min_size=task.scales.length)
    linewidth = 1.4 if len(tracks) < 5 * len(cases) else 0.7
    for case, track in tracks:
        x, y = flow.projection.wrap_x(track.x), track.y
        draw_path(axes, x, y, PATH_COLORS[case % len(PATH_COLORS)], linewidth=linewidth)
        if track.outcome in END_MARKERS:
            marker, color, label = END_MARKERS[track.outcome]
            axes.plot(x[-1], y[-1], marker, color=color, mec="black", label=label, zorder=3)
    return axes
