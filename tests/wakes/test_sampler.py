"""Spline fitting and sampling, including derivatives and wake files."""

import functools

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wakes
from solver.common.simd import sum_weighted_vectors
from solver.errors import InputError
from wakes.sampler import derivative
from wakes.splines import Grid, fit_vector_field

X, Y, T = np.linspace(-4, 4, 81), np.linspace(-3, 3, 49), np.arange(24) / 8


def compute_exact_velocity(x, y, t):
    return np.array(np.broadcast_arrays(np.sin(x + 2 * np.pi * t / 3) * np.cos(y), 0.1 * x * y))


def build_flow(x=X, y=Y, t=T, **options):
    return wakes.from_arrays(
        x, y, *compute_exact_velocity(x, y[:, None], t[:, None, None]), t, **options
    )


@functools.cache
def get_flow(name):
    builders = {
        "periodic": lambda: build_flow(period=3),
        "record": build_flow,
        "island": lambda: build_flow(mask=np.hypot(X, Y[:, None]) < 1),
        "street": lambda: wakes.load("street"),
    }
    return builders[name]()


@given(st.floats(-3, 3), st.floats(-2, 2), st.floats(-50, 50))
def test_periodic_flow_matches_formula_at_any_time(x, y, t):
    np.testing.assert_allclose(
        get_flow("periodic").velocity(x, y, t), compute_exact_velocity(x, y, t), atol=1e-4
    )


@pytest.mark.parametrize("name", ["periodic", "record", "street"])
def test_derivatives_match_finite_differences(name):
    flow = get_flow(name)
    point, steps = np.array([0.33, 1.27, 1.1]), np.eye(3, dtype=int)
    for order in [np.zeros(3, int), *steps]:
        for step in steps:
            forward, backward = (
                derivative(flow.field, *(point + e * step), *order) for e in (1e-5, -1e-5)
            )
            actual = derivative(flow.field, *point, *(order + step))
            np.testing.assert_allclose(actual, np.subtract(forward, backward) / 2e-5, atol=1e-6)
    (_, du_dy), (dv_dx, _) = flow.gradient(*point)
    assert du_dy == derivative(flow.field, *point, 0, 1, 0)[0]
    assert flow.vorticity(*point) == dv_dx - du_dy


def test_finer_layer_adds_detail_with_continuous_gradient():
    def compute_bump(x, y):
        return np.stack(np.broadcast_arrays(x + np.exp(-(x**2 + y**2) / 0.02), y), axis=-1)

    grids = [
        Grid(np.linspace(-4, 4, 41), np.linspace(-4, 4, 41)),
        Grid(*[np.linspace(-2, 2, 161)] * 2),
    ]
    flow = wakes.Flow(
        "", fit_vector_field(grids, lambda n, _: compute_bump(grids[n].x[:, None], grids[n].y))
    )
    x = np.linspace(-3, 3, 6001)
    np.testing.assert_allclose(flow.velocity(x, 0.03).T, compute_bump(x, 0.03), atol=1e-3)
    assert np.abs(np.diff(flow.gradient(x[x > 1], 0.03))).max() < 1e-3


def test_masked_nodes_are_obstacles_and_do_not_slow_adjacent_fluid():
    island = np.hypot(X, Y[:, None]) < 1
    u = np.where(island, np.nan, -1.0)
    for flow in (
        wakes.from_arrays(X, Y, u, 0 * u, mask=island),
        wakes.from_arrays(X, Y, np.ma.masked_invalid(u), 0 * u),
    ):
        assert flow.steady and flow.period is None
        np.testing.assert_allclose(flow.clearance([0.7, 1.3], 0), [-0.3, 0.3], atol=0.07)
        np.testing.assert_allclose(flow.velocity(1.02, 0), [-1, 0], atol=1e-6)


def test_reversed_axes_and_a_repeated_last_frame_give_the_same_flow():
    flow = build_flow(X[::-1], Y[::-1], np.arange(25) / 8, period=3)
    np.testing.assert_allclose(
        flow.field.coefficients, get_flow("periodic").field.coefficients, atol=1e-6
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build_flow(x=X**2), "not strictly monotonic"),
        (lambda: build_flow(period=5), "one period"),
        (lambda: wakes.from_arrays(X, Y, np.ones((81, 49)), np.ones((81, 49))), r"\(y, x\)"),
        (lambda: wakes.from_arrays(X, Y, *np.full((2, 49, 81), np.nan)), "no vector is valid"),
        (lambda: get_flow("record").velocity(0, 0, 3.5), "t = 3.5 is outside"),
        (lambda: get_flow("periodic").velocity(9, 0, 0), "x = 9 is outside"),
        (lambda: wakes.load("streat"), "unknown flow"),
    ],
)
def test_invalid_arrays_and_points_are_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("name", ["periodic", "island", "street"])
def test_saving_and_loading_preserves_flow(name, tmp_path):
    flow = get_flow(name)
    loaded = wakes.load(flow.save(tmp_path / "flow.h5").name)
    assert (loaded.period, loaded.duration, loaded.bounds) == (
        flow.period,
        flow.duration,
        flow.bounds,
    )
    np.testing.assert_array_equal(loaded.velocity(X, 0.7, 1.3), flow.velocity(X, 0.7, 1.3))
    np.testing.assert_array_equal(loaded.clearance(X, 0.7), flow.clearance(X, 0.7))
    with pytest.raises(InputError, match="force=True"):
        wakes.load("uniform").save(tmp_path / "flow.h5")


@pytest.mark.parametrize("length", [4, 8])
def test_simd_sum_matches_python_definition(length):
    rng = np.random.default_rng(0)
    values, (outer, inner) = rng.normal(size=200).astype("f4"), rng.normal(size=(2, 4))
    arguments = values, 3, (50, 9), tuple(outer), tuple(inner), (0.0,) * length
    compiled = numba.njit(lambda a, b, c, d, e, f: sum_weighted_vectors(a, b, c, d, e, f))
    np.testing.assert_allclose(compiled(*arguments), sum_weighted_vectors(*arguments), atol=1e-13)
