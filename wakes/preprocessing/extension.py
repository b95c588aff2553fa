"""Nearest-neighbour extension of the velocity into obstacles.

The splines pass through solid nodes too, and zeros there would slow the fluid near the boundary.
"""

import numpy as np

from solver.common.jit import kernel
from wakes.splines import Grid


def extend_into_solid(values: np.ndarray, grid: Grid, solid: np.ndarray) -> None:
    """Give each solid node the velocity of the nearest fluid node, in place.

    `values` holds u + iv with shape (t, x, y), and the mask `solid` has shape (x, y).
    """
    if solid.any():
        from scipy import ndimage  # slow to import

        dx, dy = (np.diff(axis).mean() for axis in grid)
        spacing = 1, float(f"{dy / dx:.6g}")  # so that rounding does not break ties
        nearest = ndimage.distance_transform_edt(solid, spacing, False, return_indices=True)
        _copy_nodes(values, np.argwhere(solid), np.ascontiguousarray(nearest[:, solid].T))


def extend_into_body(
    u: np.ndarray, v: np.ndarray, body: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one frame with the nearest valid velocity at each node of the mask `body`."""
    from scipy import ndimage  # slow to import

    is_invalid = body | ~np.isfinite(u) | ~np.isfinite(v)
    nearest = tuple(ndimage.distance_transform_edt(is_invalid, None, False, return_indices=True))
    return np.where(body, u[nearest], u), np.where(body, v[nearest], v)


@kernel
def _copy_nodes(values: np.ndarray, targets: np.ndarray, sources: np.ndarray) -> None:
    """Copy the nodes `sources` to `targets`, both (node, 2) indices, in every frame."""
    for frame in values:
        for k in range(len(targets)):
            frame[targets[k, 0], targets[k, 1]] = frame[sources[k, 0], sources[k, 1]]
