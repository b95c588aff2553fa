"""Fixed obstacles that bound moving ones: their intersection and their union over time."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from wakes.fields import ScalarSplines
from wakes.flow import Flow
from wakes.splines import get_layer_coefficients


def intersect_moving_obstacles(flow: Flow) -> Flow:
    """Return the flow with fixed obstacles that lie inside the moving ones at all times."""
    return _reduce_over_time(flow, np.max) if flow.obstacles_move else flow


def sweep_moving_obstacles(flow: Flow) -> Flow:
    """Return the flow with fixed obstacles that contain the moving ones at all times."""
    return _reduce_over_time(flow, np.min) if flow.obstacles_move else flow


@functools.lru_cache(maxsize=8)
def _reduce_over_time(flow: Flow, reduction: Callable[..., np.ndarray]) -> Flow:
    """Replace the obstacles' signed distance by a bound on its maximum or minimum over time.

    A B-spline lies in the convex hull of its coefficients, so reducing them gives that bound.
    """
    moving, layers = flow.obstacles, flow.obstacles.layers.copy()
    blocks = [
        reduction(get_layer_coefficients(moving, n), axis=0).ravel() for n in range(len(layers))
    ]
    layers["start"] //= moving.frames + 3  # a cubic B-spline on n intervals has n + 3 coefficients
    fixed = ScalarSplines(moving.constant, layers, np.concatenate(blocks), wraps=moving.wraps)
    return dataclasses.replace(flow, obstacles=fixed)
