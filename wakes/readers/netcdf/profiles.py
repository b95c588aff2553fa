"""Reduce vertical profiles to the value at one depth, or to a depth mean."""

import math
from typing import NamedTuple

import numpy as np

from solver.common.jit import kernel

DepthRange = tuple[float, float]
# A profile decays to 0 if it extrapolates to less than this fraction of the speed one level up.
_MAX_RESIDUAL_SPEED = 0.25


class LevelSelection(NamedTuple):
    """The vertical levels to read, and how to reduce them. Depths are in metres, downward."""

    dim: str | None = None
    indices: slice = slice(0, 1)
    note: str = ""
    top_index: int | None = 0  # of the level nearest the surface, within `indices`, if it is read
    depths: np.ndarray | None = None  # (level, y, x) or (level, 1, 1); None for a single level
    sea_floor: np.ndarray | None = None  # (y, x), if the data state it
    depth_range: DepthRange = (0.0, 0.0)  # top and bottom; equal for a single depth

    def compute_layer(self, values: np.ndarray) -> np.ndarray:
        """Reduce (level, y, x) to (y, x), with NaN where the sea is shallower than the range."""
        floor = np.nan if self.sea_floor is None else self.sea_floor
        if self.depths is None:
            is_dry = floor < self.depth_range[0]
            return np.where(is_dry, np.nan, values[0]) if np.any(is_dry) else values[0]
        depths = np.broadcast_to(self.depths[self.downward], values.shape)
        floor = np.broadcast_to(floor, values.shape[1:])
        return _compute_column_means(values[self.downward], depths, floor, *self.depth_range)

    def find_motionless_levels(self, velocity: np.ndarray) -> list[int]:
        """Return the levels where u + iv is 0 throughout because the profile decays to 0 there.

        Such a level of no motion is water, unlike a level of zeros below the sea floor.
        """
        if self.depths is None:
            return []
        order, indices = np.arange(len(velocity))[self.downward], []
        for upper, middle, lower in zip(order, order[1:], order[2:], strict=False):
            is_tested = (velocity[lower] == 0) & (np.abs(velocity[middle]) > 0)
            if is_tested.any() and not (np.abs(velocity[lower]) > 0).any():
                z = self.depths[[upper, middle, lower]]
                change = (velocity[middle] - velocity[upper]) * (z[2] - z[1]) / (z[1] - z[0])
                extrapolated = np.linalg.norm((velocity[middle] + change)[is_tested])
                if extrapolated < _MAX_RESIDUAL_SPEED * np.linalg.norm(velocity[middle][is_tested]):
                    indices.append(int(lower))
        return indices

    @property
    def downward(self) -> slice:
        """The slice that orders the levels from the surface down."""
        is_upward = self.depths is not None and np.nanmean(self.depths[-1] - self.depths[0]) < 0
        return slice(None, None, -1 if is_upward else 1)


@kernel
def _compute_column_means(
    values: np.ndarray, depths: np.ndarray, sea_floor: np.ndarray, top: float, bottom: float
) -> np.ndarray:
    """Average profiles that are linear between levels, and constant to the surface and the floor.

    `values` and `depths` are (level, y, x), from the surface down; the result is (y, x). If `top`
    equals `bottom`, it is the value at that depth. Where `sea_floor` is NaN, the floor lies
    midway to the first level that has no value.
    """
    means = np.full(values.shape[1:], np.nan, np.float32)
    for j in range(values.shape[1]):
        for i in range(values.shape[2]):
            total = thickness = upper_depth = 0.0
            upper_value, floor = np.float64(values[0, j, i]), sea_floor[j, i]
            max_depth = bottom if math.isnan(floor) else min(bottom, floor)
            for k in range(0 if math.isnan(upper_value) else len(values) + 1):
                is_last = k == len(values) or math.isnan(values[k, j, i])
                if not is_last:
                    lower_depth, lower_value = depths[k, j, i], np.float64(values[k, j, i])
                elif not math.isnan(floor):
                    lower_depth, lower_value = floor, upper_value
                else:
                    lower_depth = (upper_depth + depths[min(k, len(values) - 1), j, i]) / 2
                    lower_value = upper_value
                start, end = max(upper_depth, top), min(lower_depth, max_depth)
                if start <= end and lower_depth > upper_depth:
                    weight = end - start if bottom > top else 1.0
                    fraction = ((start + end) / 2 - upper_depth) / (lower_depth - upper_depth)
                    total += weight * (upper_value + fraction * (lower_value - upper_value))
                    thickness += weight
                if is_last:
                    break
                upper_depth, upper_value = lower_depth, lower_value
            if thickness > 0:
                means[j, i] = total / thickness
    return means
