"""A global grid is periodic in longitude."""

import numpy as np
import pytest

import wakes
from wakes.transforms.margins import inflate_obstacles
from wakes.transforms.planar import project_to_plane

LATITUDES = np.arange(-10, 11.0, 2)
METRES_PER_DEGREE = 111_319.5
LONGITUDES = {
    "from 0": np.arange(0, 360.0, 2),
    "from -180": np.arange(-180, 180.0, 2),
    "duplicated seam": np.arange(0, 361.0, 2),
    "halo": np.arange(-2, 363.0, 2),
    "descending": np.arange(180, -181.0, -2),
    "single precision": ((np.arange(210) + 0.5) * 360 / 210).astype(np.float32),
    "uneven": np.arange(0, 360.0, 2) + 8 * np.sin(np.radians(np.arange(0, 360.0, 2))),
}


def compute_velocity(longitude):
    return np.sin(np.radians(5 * longitude) + 1), np.cos(np.radians(3 * longitude))


def build_flow(longitudes, mask=None):
    u, v = compute_velocity(longitudes + 0 * LATITUDES[:, None])
    return wakes.from_arrays(longitudes, LATITUDES, u, v, mask=mask, on_globe=True)


@pytest.mark.parametrize("name", LONGITUDES)
def test_velocity_and_gradient_are_exact_across_the_seam(name, tmp_path):
    flow = wakes.load(build_flow(LONGITUDES[name]).save(tmp_path / "world.h5").name)
    assert flow.is_global and flow.bounds[1] - flow.bounds[0] == pytest.approx(360)
    x = np.linspace(-400, 400, 2003)
    np.testing.assert_allclose(flow.velocity(x, 0), compute_velocity(x), atol=1e-4)
    expected_slope = np.radians(5) * np.cos(np.radians(5 * x) + 1)
    slope = flow.gradient(x, 0)[0, 0] * METRES_PER_DEGREE
    np.testing.assert_allclose(slope, expected_slope, atol=1e-4)


def test_grid_that_lacks_a_column_is_regional():
    assert not build_flow(np.arange(0, 358.0, 2)).is_global


def test_clearance_and_margin_include_land_across_the_seam():
    longitudes = LONGITUDES["from 0"]
    flow = build_flow(longitudes, (longitudes <= 8) & (LATITUDES[:, None] < 90))
    x = np.array([-9, -4, -1, 0, 12, 351, 356, 360])
    expected = np.array([8, 3, 0, -1, 3, 8, 3, -1]) * METRES_PER_DEGREE
    np.testing.assert_allclose(flow.clearance(x, 0), expected, atol=5e3)
    np.testing.assert_allclose(
        inflate_obstacles(flow, 5e4).clearance(x, 0), expected - 5e4, atol=5e3
    )
    projected, projection = project_to_plane(flow, 0, (-200, 200))
    np.testing.assert_allclose(projected.clearance(*projection.project(x, 0)), expected, atol=5e3)
    np.testing.assert_allclose(
        projected.velocity(*projection.project(x, 0)), flow.velocity(x, 0), atol=1e-6
    )


def test_perturbed_flow_is_periodic():
    flow = wakes.perturbed(build_flow(LONGITUDES["from 0"]), rms=0.1, size=1e6)
    west, east = flow.velocity([-1e-6, 1e-6], 3).T
    assert flow.is_global and np.abs(west - compute_velocity(0)).max() > 1e-3
    np.testing.assert_allclose(west, east, atol=1e-3)
