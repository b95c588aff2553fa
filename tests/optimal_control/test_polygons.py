"""The Minkowski sum by convolution, against the union of the areas that the edges sweep."""

import numpy as np
import pytest
import shapely

from optimal_control.reachability.polygons import compute_minkowski_sum
from wakes.street import Street

PLANAR_FIELD = Street.from_parameters()  # only its scale factor of 1 is used


def compute_reference_sum(polygon, displacements):
    """Return the union of one translated copy and the convex hull that each edge sweeps."""
    vertices = shapely.get_coordinates(polygon.exterior)
    edges = np.stack([vertices[:-1], vertices[1:]], 1)
    swept = shapely.multipoints((edges[:, :, None] + displacements).reshape(len(edges), -1, 2))
    translated = shapely.Polygon(vertices + displacements[0])
    return shapely.union_all([translated, *shapely.convex_hull(swept)])


def assert_sum_matches_reference(polygon, displacements):
    hull = shapely.orient_polygons(shapely.multipoints(displacements).convex_hull)
    ring = shapely.get_coordinates(hull)
    actual = compute_minkowski_sum(PLANAR_FIELD, polygon, ring[:-1] @ [1, 1j])
    assert actual.symmetric_difference(compute_reference_sum(polygon, ring)).area < 1e-9


@pytest.mark.parametrize("seed", range(60))
def test_minkowski_sum_of_a_random_star_matches_the_reference(seed):
    rng = np.random.default_rng(seed)
    star = rng.uniform(0.3, 1, 25) * np.exp(2j * np.pi * np.arange(25) / 25 * (-1) ** seed)
    displacements = rng.normal(size=(3 + seed % 9, 2)) * 10 ** rng.uniform(-2, 0.5, 2)
    polygon = shapely.Polygon(np.column_stack([star.real, star.imag]))
    assert_sum_matches_reference(polygon, displacements + rng.normal(size=2))


@pytest.mark.parametrize("angle", np.linspace(0, 6, 40))
def test_minkowski_sum_handles_collinear_edges_parallel_to_the_displacements(angle):
    """Rounding decides which end of a parallel side moves such an edge furthest."""
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    l_shape = shapely.Polygon([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]).segmentize(0.11)
    square = np.array([(0, 0), (0.3, 0), (0.3, 0.3), (0, 0.3)])
    polygon = shapely.transform(l_shape, lambda xy: xy @ rotation)
    assert_sum_matches_reference(polygon, square @ rotation)
