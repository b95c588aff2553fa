"""Placement of the Lagrangian markers: just inside the outline, and in one row where it is thin.

Every rule here is independent of the direction around the outline, so a symmetric body gets
symmetric markers, and no spurious lift.
"""

from itertools import pairwise

import numpy as np
import shapely

from solver.bodies.geometry import find_sharp_corners, to_complex

MARKER_SPACING = 1.3  # cells: closer markers make the system ill-conditioned, and wider ones leak
# A regularised force puts the effective wall outside the markers, by half the mean distance between
# two points drawn from the delta kernel. For this kernel that is 0.23 to 0.25 cells.
MARKER_INSET = 0.25
MERGE_DISTANCE = 0.75  # cells: two markers on opposite sides that are closer than this become one


def generate_markers(polygon: shapely.Polygon, spacing: float) -> np.ndarray:
    """Return the markers for a grid of this `spacing`, as rows of (x, y).

    They are evenly spaced and anticlockwise, with one on each corner.
    """
    inset = MARKER_INSET * spacing
    core = polygon.buffer(-inset, join_style="mitre")
    if isinstance(core, shapely.Polygon) and core.buffer(spacing).contains(polygon):
        markers = sample_ring(core.exterior, spacing)
    else:  # the inset polygon has lost the thin parts
        markers = _move_inward(sample_ring(polygon.exterior, spacing), core, inset)
    return _merge_close_pairs(markers, MERGE_DISTANCE * spacing)


def sample_ring(ring: shapely.LinearRing, spacing: float) -> np.ndarray:
    """Return rows of (x, y) on `ring`, about `MARKER_SPACING` cells apart, including corners."""
    ring = shapely.remove_repeated_points(ring if ring.is_ccw else ring.reverse(), 1e-4 * spacing)
    z, is_corner = to_complex(np.array(ring.coords)[:-1]), find_sharp_corners(ring)
    start = z.real.argmin()
    z, is_corner = np.append(np.roll(z, -start), z[start]), np.roll(is_corner, -start)
    arc = np.append(0, np.cumsum(np.abs(np.diff(z)))) / (MARKER_SPACING * spacing)
    length = arc[-1]
    is_rearmost = z.real[:-1] < z.real[0] + 1e-9 * spacing
    anchors = _choose_anchors(arc[:-1][is_corner if is_corner.any() else is_rearmost], length)
    segments = pairwise([*anchors, anchors[0] + length])
    samples = np.hstack(
        [np.linspace(a, b, _count_markers(b - a), endpoint=False) for a, b in segments]
    )
    return np.column_stack([np.interp(samples % length, arc, part) for part in (z.real, z.imag)])


def _choose_anchors(corners: np.ndarray, length: float) -> list[float]:
    """Return the arc lengths that must have a marker. Corners within two markers share one."""
    gaps = np.diff(corners, prepend=corners[-1] - length)
    first = gaps.argmax()  # start after the widest gap, so that no group is split
    corners = np.append(corners[first:], corners[:first] + length)
    groups = np.split(corners, 1 + np.flatnonzero(np.diff(corners).round(6) > 2))
    return [(group[0] + group[-1]) / 2 for group in groups]


def _count_markers(length: float) -> int:
    return max(round(round(length, 4)), 2)  # rounded twice, so that mirror images get equal counts


def _move_inward(markers: np.ndarray, core: shapely.Geometry, inset: float) -> np.ndarray:
    """Move markers from the outline onto `core` where it is near, and back from thin tips."""
    previous, following = np.roll(markers, 1, 0), np.roll(markers, -1, 0)
    inward = (previous + following) / 2 - markers
    depth = np.linalg.norm(inward, axis=1)
    is_tip = np.linalg.norm(following - previous, axis=1) < depth
    moved = markers.copy()
    moved[is_tip] += inset * inward[is_tip] / depth[is_tip, None]
    points = shapely.points(markers)
    is_near = shapely.dwithin(points, core, 1.5 * inset)
    moved[is_near] = shapely.get_coordinates(shapely.shortest_line(points[is_near], core))[1::2]
    return moved


def _merge_close_pairs(markers: np.ndarray, max_distance: float) -> np.ndarray:
    """Replace each pair of mutual nearest neighbours within `max_distance` by its midpoint."""
    points, indices = shapely.points(markers), np.arange(len(markers))
    i, j = shapely.STRtree(points).query(points, "dwithin", max_distance)
    i, j = i[i != j], j[i != j]
    furthest_first = np.argsort(-np.linalg.norm(markers[i] - markers[j], axis=1))
    partner = indices.copy()
    partner[i[furthest_first]] = j[furthest_first]
    partner = np.where(partner[partner] == indices, partner, indices)
    return ((markers + markers[partner]) / 2)[indices <= partner]
