"""The cases of the start map: a grid of start positions and headings, with one target and time."""

import math
from typing import NamedTuple

import numpy as np

from navigation import Box, Disc, Evaluation, Task
from navigation.task import paper
from navigation.task.cases import is_in_free_space
from navigation.task.holdout import get_training_end
from wakes import Flow
from wakes.statistics import compute_flow_statistics

# The area and the maximum episode length of the paper's start map.
START_MAP_AREA = Box(x=(-23, -1), y=(-5, 5))
START_MAP_STEPS = 1500


class StartGrid(NamedTuple):
    """A grid of starts. The defaults are the paper's."""

    spacing: float = 0.5
    heading_count: int = 36
    area: Box = START_MAP_AREA
    target: tuple[float, float] = paper.TARGET.centre
    training_area: Disc | Box = paper.START  # where training episodes start
    blocked_indices: tuple[int, ...] = ()  # the flat indices of the positions inside obstacles
    t0: float = 0.0  # in a record, the start of the held-out interval

    def adapt_to_flow(self, flow: Flow, task: Task) -> StartGrid:
        """Return a grid with about as many positions that covers the task's region in `flow`."""
        left, right, bottom, top = task.get_limits(flow)
        spacing = math.sqrt((right - left) * (top - bottom) / self.build_positions()[0].size)
        area = Box(x=(left + spacing / 2, right), y=(bottom + spacing / 2, top))
        target = (task.target or task.start).centre
        grid = StartGrid(spacing, self.heading_count, area, target, task.start)
        x, y = grid.build_positions()
        t0 = get_training_end(task, flow) if task.held_out else 0.0
        blocked_indices = np.flatnonzero(~is_in_free_space(flow, task, x.ravel(), y.ravel(), t0))
        return grid._replace(blocked_indices=tuple(blocked_indices.tolist()), t0=t0)

    def build_positions(self) -> tuple[np.ndarray, ...]:
        """Return x and y, each of shape (y count, x count)."""
        x, y = (
            np.arange(low, high + 1e-9 * self.spacing, self.spacing)
            for low, high in (self.area.x, self.area.y)
        )
        return tuple(np.meshgrid(x, y))

    def build_cases(self) -> np.ndarray:
        """Return the cases (n, 6), for every heading at every position that is not blocked."""
        x, y = (np.delete(values, self.blocked_indices) for values in self.build_positions())
        theta = np.linspace(-math.pi, math.pi, self.heading_count, endpoint=False)
        columns = np.broadcast_arrays(x[:, None], y[:, None], theta, self.t0, *self.target)
        return np.stack(columns, axis=-1).reshape(-1, 6)

    def reshape_to_grid(self, values: np.ndarray) -> np.ma.MaskedArray:
        """Arrange one value for each case as (y, x, heading), with blocked positions masked."""
        shape = self.build_positions()[0].shape
        grid_values = np.ma.masked_all((math.prod(shape), self.heading_count), values.dtype)
        free_indices = np.delete(np.arange(len(grid_values)), self.blocked_indices)
        grid_values[free_indices] = values.reshape(-1, self.heading_count)
        return grid_values.reshape(*shape, self.heading_count)

    def summarize_by_region(self, evaluation: Evaluation) -> dict[str, float]:
        """Return the success rate and the mean arrival time in each region of the grid.

        The regions are the training area ("disc"), the rest ("outside"), and the parts of the rest
        that are upstream and downstream of the target.
        """
        flow = evaluation.flow
        x, y = flow.projection.project(*evaluation.cases[:, :2].T)
        is_inside = self.training_area.to_projected(flow.projection).contains_points(x, y)
        statistics = compute_flow_statistics(flow, evaluation.task.get_limits(flow))
        offsets = x + 1j * y - complex(*flow.projection.project(*self.target))
        is_upstream = (offsets / (statistics.downstream or -1)).real < 0
        masks = {
            "disc": is_inside,
            "outside": ~is_inside,
            "upstream": ~is_inside & is_upstream,
            "downstream": ~is_inside & ~is_upstream,
        }
        columns = {}
        for name, mask in masks.items():
            arrived, times = evaluation.arrived[mask], evaluation.time[mask & evaluation.arrived]
            columns[f"success_{name}"] = float(arrived.mean()) if len(arrived) else math.nan
            columns[f"time_{name}"] = float(times.mean()) if len(times) else math.nan
        return columns
