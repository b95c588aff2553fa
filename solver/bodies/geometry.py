"""Construction and measurement of the polygons that describe bodies."""

import numpy as np
import shapely

from solver.errors import InputError

MAX_COORDINATE = 1e15  # larger values are input errors, and lose all precision in float64
PLATE_HALF_THICKNESS = 1e-8  # given to a plate of zero thickness, as a fraction of its length
MIN_CORNER_ANGLE = 30  # degrees: an outline that turns by this much has a corner


def to_complex(points: np.ndarray) -> np.ndarray:
    """Convert rows of (x, y) to x + iy."""
    return points @ np.array([1, 1j])


def to_polygon(points: np.ndarray) -> shapely.Polygon:
    """Convert a contiguous array of points x + iy to a polygon."""
    return shapely.Polygon(points.view(float).reshape(-1, 2))


def find_sharp_corners(ring: shapely.LinearRing) -> np.ndarray:
    """Return, for each distinct point of `ring`, whether it is a corner."""
    edges = to_complex(np.diff(ring.coords, axis=0))
    return np.abs(np.angle(edges * np.roll(edges, 1).conj())) >= np.radians(MIN_CORNER_ANGLE)


def measure_extents(outline: shapely.Geometry) -> tuple[float, float]:
    """Return the extents along x and y, rounded so that they do not depend on the position."""
    left, bottom, right, top = outline.bounds
    return float(f"{right - left:.7g}"), float(f"{top - bottom:.7g}")


def measure_breadth(outline: shapely.Geometry) -> float:
    """Return the length scale of the shed vortices: the width, or half the length if larger."""
    length, width = measure_extents(outline)
    return max(width, length / 2)


def build_solid_polygon(points: np.ndarray) -> shapely.Polygon:
    """Return the valid polygon with the vertices `points`, shape (n, 2).

    Where opposite sides coincide, as on a plate, it is given a negligible thickness.
    """
    padding = PLATE_HALF_THICKNESS * np.ptp(points, axis=0).max()
    if not np.abs(points).max() < MAX_COORDINATE:
        raise InputError(
            f"a body has coordinates beyond {MAX_COORDINATE:g}; check its size and its centre"
        )
    if not padding:
        raise InputError("the body has no size; set a positive length or width")
    polygon = shapely.Polygon(np.vstack([points, points[:1]]) if len(points) < 3 else points)
    if polygon.is_valid and polygon.area > padding * polygon.length:
        return polygon
    # A real loop changes the enclosed area. One that rounding makes at a sharp tail does not.
    area_change = abs(shapely.make_valid(polygon).area - polygon.area)
    if area_change > 0.01 * polygon.area + padding * polygon.length:
        raise InputError(
            f"the outline crosses itself ({shapely.is_valid_reason(polygon)}); "
            "list its points in order around the body"
        )
    edges = shapely.linestrings(np.stack([points, np.roll(points, 1, axis=0)], axis=1))
    return shapely.Polygon(shapely.union_all(shapely.buffer(edges, padding, quad_segs=1)).exterior)
