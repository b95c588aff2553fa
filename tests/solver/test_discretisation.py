"""The solver's numerical components, each against a slow reference implementation."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

from solver.bodies import Circle, Ellipse, Outline, Rectangle
from solver.bodies.markers import MARKER_INSET, generate_markers
from solver.bodies.response import compute_lattice_green_function
from solver.mesh.backend import Backend
from solver.mesh.boxes import IndexBox, cover_boxes, intersect_ranges, range_to_slice
from solver.mesh.patch import Level, Patch
from solver.mesh.poisson import SineSolver
from solver.mesh.transfer import compute_cubic_stencils, prolong_block
from solver.time_integration import compute_effective_step, compute_lagrange_weights


@pytest.mark.parametrize("shift", [0.0, 0.7])
@pytest.mark.parametrize(
    "box", [IndexBox(3, 40, 8, 32), IndexBox(0, 420, 0, 224)], ids=["matrix", "fft"]
)
def test_sine_solver_matches_sparse_factorisation(box, shift):
    patch = Patch(box, Level(1.0), Backend(2))
    patch.nodes[0] = np.random.default_rng(0).normal(size=patch.nodes[0].shape)
    source, edge = patch.nodes[0].astype(float)
    edge[1:-1, 1:-1] = 0
    boundary_terms = edge[2:, 1:-1] + edge[:-2, 1:-1] + edge[1:-1, 2:] + edge[1:-1, :-2]
    rhs = 0.01 * source[1:-1, 1:-1] + boundary_terms
    along_x, along_y = (
        sparse.diags([-1.0, 2 + shift / 2, -1.0], [-1, 0, 1], (n, n)) for n in rhs.shape
    )
    expected = spsolve(sparse.kronsum(along_y, along_x).tocsc(), rhs.ravel())

    SineSolver(patch).solve(patch.current[0], 0.01, shift, patch.current[1])
    np.testing.assert_allclose(patch.nodes[0, 1, 1:-1, 1:-1].ravel(), expected, atol=3e-5)


def test_lattice_green_function_has_known_values_and_is_harmonic():
    green = compute_lattice_green_function(200, 60)
    np.testing.assert_allclose(
        green[[0, 1, 0, 1], [0, 0, 1, 1]], [0, -1 / 4, -1 / 4, -1 / np.pi], atol=1e-9
    )
    neighbour_sum = green[2:, 1:-1] + green[:-2, 1:-1] + green[1:-1, 2:] + green[1:-1, :-2]
    np.testing.assert_allclose(neighbour_sum, 4 * green[1:-1, 1:-1], atol=1e-8)


def test_marker_inset_is_half_mean_distance_within_delta_kernel():
    s, faces = np.linspace(-0.5, 0.5, 200), np.arange(3)
    weights = np.transpose([(0.5 - s) ** 2 / 2, 0.75 - s**2, (0.5 + s) ** 2 / 2])
    mean_distance = np.einsum("ma,mb,ab->m", weights, weights, np.abs(faces[:, None] - faces))
    assert mean_distance.mean() / 2 == pytest.approx(MARKER_INSET, abs=0.02)


@pytest.mark.parametrize(
    "body",
    [Circle(), Rectangle(length=2, width=0.3, angle=20), Ellipse(length=1, width=0.4),
     Outline(points=[(0, 0), (0, 1), (1, 1), (0.5, 0.5), (1, 0)])],
)  # fmt: skip
def test_markers_are_evenly_spaced_and_inset(body):
    h = 1 / 64
    markers = generate_markers(body.polygon, h)
    assert shapely.contains_xy(body.polygon, *markers.T).all()
    depth = shapely.distance(body.polygon.exterior, shapely.points(markers)) / h
    assert np.median(depth) == pytest.approx(MARKER_INSET, abs=0.01)
    gaps = np.linalg.norm(markers - np.roll(markers, 1, 0), axis=1) / h
    assert gaps.min() > 1.1 and gaps.max() < 1.5


def test_prolongation_is_exact_for_cubics_up_to_domain_edge():
    def evaluate_cubic(i, j):
        return ((i / 8) ** 3 - i / 8) * (1 + (j / 8) ** 3)

    rows, *row_stencils = compute_cubic_stencils(range(17), 8)
    columns, *column_stencils = compute_cubic_stencils(range(5, 17), 8)
    coarse = evaluate_cubic(np.array(rows)[:, None], np.array(columns)).astype(np.float32)
    expected = evaluate_cubic(np.arange(17)[:, None] / 2, np.arange(5, 17) / 2)
    (fine,) = prolong_block(coarse[None], *row_stencils, *column_stencils)
    np.testing.assert_allclose(fine, expected, atol=1e-6)


def test_time_weights_match_third_order_backward_differences():
    times = np.array([1.0, 2.0, 0.0])
    assert compute_lagrange_weights(times, 3.0) == pytest.approx((-3, 3, 1))
    assert compute_effective_step(times, 3.0) == pytest.approx(6 / 11)
    assert compute_lagrange_weights(np.array([0, np.nan, np.nan]), 1.0) == (1, 0, 0)


indices = st.integers(0, 400)
sizes = st.integers(1, 100)
boxes = st.builds(lambda i, j, a, b: IndexBox(i, i + a, j, j + b), indices, indices, sizes, sizes)


@given(st.lists(boxes, max_size=12))
def test_cover_contains_every_box_in_disjoint_aligned_boxes(requested):
    domain = IndexBox(0, 500, 0, 500)
    cover = cover_boxes(requested, domain)
    assert cover == cover_boxes(requested[::-1], domain)
    assert all(any(outer.contains_box(box) for outer in cover) for box in requested)
    assert all(domain.contains_box(box) and not np.any(np.array(box) % 2) for box in cover)
    assert not any(a.is_near(b, 1) for a in cover for b in cover if a != b)


@given(indices, sizes, st.integers(1, 8), indices, sizes)
def test_range_operations_match_list_operations(start, count, step, low, length):
    nodes, bounds = range(start, start + count * step, step), range(low, low + length)
    common = intersect_ranges(nodes, bounds)
    assert list(common) == [node for node in nodes if node in bounds]
    assert list(bounds)[range_to_slice(common, low)] == list(common)
    assert list(nodes)[range_to_slice(common, start, step)] == list(common)
