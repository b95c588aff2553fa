"""Operations on coordinates, for a plane, a region of the globe and the whole globe."""

import math

import numpy as np
import pytest

from solver.errors import InputError
from wakes.geometry import GlobalGeometry, PlaneGeometry, RegionalGeometry
from wakes.projection import Mercator, UnwrappedMercator


def build_regional_geometry(bounds):
    return RegionalGeometry(bounds, Mercator.from_bounds(bounds), longitude_step=1.0)


PLANE = PlaneGeometry((-1000.0, 1000.0, -math.inf, math.inf))
DATE_LINE = build_regional_geometry((170.0, 190.0, -10.0, 10.0))
GLOBE = GlobalGeometry((0.0, 360.0, -60.0, 60.0), UnwrappedMercator.from_bounds((0, 360, -60, 60)))


@pytest.mark.parametrize(
    ("geometry", "wrapped", "clipped"),
    [(PLANE, -530, -530), (DATE_LINE, 190, 190), (GLOBE, -170, -530)],
)
def test_only_longitudes_are_wrapped(geometry, wrapped, clipped):
    assert geometry.wrap_x(-530, reference=0) == wrapped
    assert geometry.clip_x(-530) == clipped


@pytest.mark.parametrize(
    ("geometry", "region", "start_x", "expected"),
    [
        (PLANE, None, 0, PLANE.bounds),
        (PLANE, (-2000, 400, -5, 5), 0, (-1000, 400, -5, 5)),
        (DATE_LINE, (-178, -160, -20, 5), -175, (182, 190, -10, 5)),
        (DATE_LINE, (-175, 175, -5, 5), 180, (175, 185, -5, 5)),
        (DATE_LINE, (-180, 180, -90, 90), 180, DATE_LINE.bounds),
        (GLOBE, None, 0, GLOBE.bounds),
        (GLOBE, (-10, 10, -90, 5), 0, (-10, 10, -60, 5)),
        (GLOBE, (-170, 170, -5, 5), 0, (-170, 170, -5, 5)),
        (GLOBE, (-170, 170, -5, 5), 175, (170, 190, -5, 5)),
    ],
)
def test_region_is_clipped_to_flow(geometry, region, start_x, expected):
    assert geometry.clip_region(region, start_x) == expected


@pytest.mark.parametrize(
    ("geometry", "region"),
    [(PLANE, (1500, 2000, 0, 1)), (DATE_LINE, (100, 120, 0, 1)), (GLOBE, (0, 10, 70, 80))],
)
def test_region_outside_flow_is_rejected(geometry, region):
    with pytest.raises(InputError, match="region is empty"):
        geometry.clip_region(region, region[0])


def test_route_across_seam_has_continuous_longitudes():
    assert GLOBE.align_longitudes(GLOBE.bounds, 358, 2) == (-2, 2)
    assert DATE_LINE.align_longitudes(DATE_LINE.bounds, 175, -175) == (175, 185)
    assert PLANE.align_longitudes(PLANE.bounds, 358, 2) == (358, 2)
    assert GLOBE.contains((-10, 10, -5, 5), [355, 15], 0).tolist() == [True, False]


def test_headings_and_exported_longitudes_exist_only_on_globe():
    theta = [0, np.pi / 2, np.pi, np.nextafter(np.pi / 2, 2)]
    np.testing.assert_allclose(
        np.cos(np.radians(GLOBE.to_true_heading(theta))), np.sin(theta), atol=1e-12
    )
    assert GLOBE.to_true_heading(theta)[:3].tolist() == [90, 0, 270]
    assert GLOBE.to_true_heading(theta).max() < 360
    assert PLANE.to_true_heading(theta) is None
    assert (DATE_LINE.normalize_x(185), PLANE.normalize_x(185)) == (-175, 185)


def test_metres_are_rejected_as_coordinates_on_globe():
    PLANE.check_coordinates("start", 5000, 5000)
    with pytest.raises(InputError, match="start is not on the globe"):
        DATE_LINE.check_coordinates("start", 5000, 5000)


def test_route_across_non_periodic_seam_is_rejected():
    geometry = build_regional_geometry((0.0, 359.0, -10.0, 10.0))
    geometry.check_seam_crossing(100, 200)
    GLOBE.check_seam_crossing(358, 2)
    with pytest.raises(InputError, match="import its files again"):
        geometry.check_seam_crossing(358, 2)
