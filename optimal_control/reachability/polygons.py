"""Advection and dilation of polygons, with adaptive insertion and removal of vertices.

Inside the kernels a ring is an array of complex vertices, whose last repeats its first.
"""

import math
from collections.abc import Callable

import numpy as np
import shapely
from shapely import Geometry

from optimal_control.advection import advect_point
from solver.common.jit import inner_kernel, kernel
from wakes.sampler import VelocityField


def advect_polygons(
    field: VelocityField,
    points: Geometry,
    t: float,
    dt: float,
    tolerance: float,
    max_edge_length: float,
) -> Geometry:
    """Return `points` advected from the flow's time t to t + dt.

    Each edge stays within `tolerance` of the advected curve. The result may self-intersect.
    """

    def advect_ring(ring: Geometry) -> Geometry:
        vertices = shapely.get_coordinates(ring).view(complex)[:, 0]
        vertices = _advect_ring(field, vertices, *map(float, (t, dt, tolerance, max_edge_length)))
        return shapely.linearrings(vertices.view(float).reshape(-1, 2))

    polygons = []
    for part in _list_polygons(points):
        has_holes = shapely.get_num_interior_rings(part)  # few have, and `get_rings` is slow
        shell, *holes = map(advect_ring, shapely.get_rings(part) if has_holes else [part])
        polygons.append(shapely.polygons(shell, holes or None))
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def dilate_polygons(
    field: VelocityField, points: Geometry, distance: float, mitre_limit: float
) -> Geometry:
    """Return a set that contains everything within a true `distance` of `points`.

    The corners are mitred, so they enclose the exact arcs.
    """

    def buffer_mitred(points: Geometry, distance: float) -> Geometry:
        return points.buffer(distance, join_style="mitre", mitre_limit=mitre_limit)

    if field.has_uniform_scale or points.is_empty:
        return buffer_mitred(points, distance)
    left, bottom, right, top = points.bounds
    bottom, top = bottom - 2 * distance, top + 2 * distance
    bottom_scale, top_scale = field.scale(bottom), field.scale(top)
    if abs(top_scale - bottom_scale) < 1e-9:
        return buffer_mitred(points, distance * bottom_scale)
    # Mercator's scale factor grows toward the pole. On Lambert's conformal conic projection with
    # these two standard parallels, it is equal at both and slightly less between them.
    curvature = 1j * math.log(top_scale / bottom_scale) / (top - bottom)
    origin = complex((left + right) / 2, bottom)
    conic = _transform_vertices(points, lambda z: np.expm1(curvature * (z - origin)) / curvature)
    conic = buffer_mitred(conic, distance * bottom_scale)
    return _transform_vertices(conic, lambda w: origin + np.log1p(curvature * w) / curvature)


def compute_minkowski_sum(
    field: VelocityField, points: Geometry, displacements: np.ndarray
) -> Geometry:
    """Return the Minkowski sum of `points`, with its holes filled, and a convex polygon.

    `displacements` are the polygon's complex vertices in true distances, anticlockwise. The sum is
    the region of positive winding number of the two boundaries' convolution (Guibas, Ramshaw and
    Stolfi, 1983).
    """
    sums = []
    for part in _list_polygons(repair_polygons(points)):
        shell = shapely.get_exterior_ring(part)
        vertices = shapely.get_coordinates(shell).view(complex)[:, 0]
        vertices = vertices if shapely.is_ccw(shell) else vertices[::-1].copy()
        vertices = _convolve_rings(field, vertices, displacements)
        convolution = shapely.polygons(vertices.view(float).reshape(-1, 2))
        interior = convolution.buffer(0)
        # A smaller area means that GEOS lost a part. The convex hull is still an outer bound.
        sums.append(interior if interior.area >= part.area else convolution.convex_hull)
    return sums[0] if len(sums) == 1 else shapely.union_all(sums)


def repair_polygons(points: Geometry) -> Geometry:
    """Return a valid geometry. Advection can cross edges that are closer than its tolerance."""
    return points if points.is_valid else shapely.make_valid(points, method="structure")


def _list_polygons(points: Geometry) -> list[Geometry]:
    if isinstance(points, shapely.Polygon):
        return [] if points.is_empty else [points]
    return [polygon for part in getattr(points, "geoms", []) for polygon in _list_polygons(part)]


def _transform_vertices(points: Geometry, function: Callable[[np.ndarray], np.ndarray]) -> Geometry:
    return shapely.transform(points, lambda xy: function(xy.view(complex)).view(float))


@kernel
def _advect_ring(
    field: VelocityField,
    ring: np.ndarray,
    t: float,
    dt: float,
    tolerance: float,
    max_edge_length: float,
) -> np.ndarray:
    """Simplify `ring`, advect its vertices, and bisect each edge that bends or is too long."""
    vertices = _simplify_ring(ring, tolerance / 4)
    previous = vertices[0]
    images = [advect_point(field, previous, t, dt, tolerance)]
    stack = [(previous, previous)][:0]  # an empty, typed list of pending (vertex, image)
    for n in range(1, len(vertices)):
        stack.append((vertices[n], advect_point(field, vertices[n], t, dt, tolerance)))
        while stack:
            vertex, image = stack[-1]
            length = _compute_distance(vertex, previous)
            if length > 20 * tolerance:
                midpoint = (previous + vertex) / 2
                midpoint_image = advect_point(field, midpoint, t, dt, tolerance)
                is_bent = _compute_segment_distance(midpoint_image, images[-1], image) > tolerance
                if is_bent or length > max_edge_length:
                    stack.append((midpoint, midpoint_image))
                    continue
            previous = vertex
            images.append(image)
            stack.pop()
    return np.array(images)


@kernel
def _convolve_rings(
    field: VelocityField, ring: np.ndarray, displacements: np.ndarray
) -> np.ndarray:
    """Return the convolution of two anticlockwise rings. Only `ring` repeats its first vertex.

    Each edge is translated by the displacement that moves it furthest outward, and each vertex by
    all the displacements between those of its two edges.
    """
    side_angles = np.angle(np.roll(displacements, -1) - displacements)
    first = side_angles.argmin()
    displacements, side_angles = np.roll(displacements, -first), np.roll(side_angles, -first)
    edges = ring[1:] - ring[:-1]
    vertices, angles = ring[:-1][edges != 0], np.angle(edges[edges != 0])
    indices = np.searchsorted(side_angles, angles)  # of each edge's displacement
    curve = [ring[0]][:0]
    for n, vertex in enumerate(vertices):
        last = indices[n] + len(displacements) * round((angles[n - 1] - angles[n]) / (2 * math.pi))
        direction = 1 if last >= indices[n - 1] else -1
        for k in range(indices[n - 1], last + direction, direction):
            displacement = displacements[k % len(displacements)]
            middle_y = vertex.imag + displacement.imag * field.scale(vertex.imag) / 2
            curve.append(vertex + displacement * field.scale(middle_y))
    return np.array(curve)


@kernel
def _simplify_ring(ring: np.ndarray, tolerance: float) -> np.ndarray:
    """Greedily remove the vertices within `tolerance` of the edge that replaces them."""
    is_kept = np.ones(len(ring), np.bool_)
    anchor = 0
    for n in range(1, len(ring) - 1):
        is_kept[n] = False
        for skipped in range(anchor + 1, n + 1):
            if _compute_segment_distance(ring[skipped], ring[anchor], ring[n + 1]) > tolerance:
                is_kept[n], anchor = True, n
                break
    return ring[is_kept] if is_kept.sum() > 3 else ring


@kernel
def _compute_segment_distance(z: complex, start: complex, end: complex) -> float:
    edge, offset = end - start, z - start
    fraction = (offset * edge.conjugate()).real / (edge.real**2 + edge.imag**2 + 1e-300)
    return _compute_distance(offset, min(max(fraction, 0.0), 1.0) * edge)


@inner_kernel
def _compute_distance(a: complex, b: complex) -> float:
    """Return |a - b|, several times faster than `abs`, which guards against overflow."""
    return math.sqrt((a - b).real ** 2 + (a - b).imag ** 2)
