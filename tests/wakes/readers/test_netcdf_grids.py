"""Projected, staggered and global NetCDF grids, each with an analytic current."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import wakes
from solver.errors import InputError

SPEED = {"units": "m s-1"}
POLAR = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=70 +R=6371000"
POLAR_CF = {
    "grid_mapping_name": "polar_stereographic",
    "straight_vertical_longitude_from_pole": 70.0,
    "latitude_of_projection_origin": 90.0,
    "standard_parallel": 60.0,
    "earth_radius": 6371000.0,
}


def make_grid_components(shape, dims=("y", "x"), **attrs):
    """Return a current of 0.5 m/s along the grid's x axis."""
    return {
        name: (
            dims,
            np.full(shape, value),
            SPEED | attrs | {"standard_name": f"sea_water_{axis}_velocity"},
        )
        for name, axis, value in (("u", "x", 0.5), ("v", "y", 0.0))
    }


@pytest.mark.parametrize(
    ("mapping", "false_origin", "attrs"),
    [
        ({"false_easting": 3000.0, "false_northing": 3000.0}, 3000, {}),
        ({}, 0, {"grid_mapping": ""}),
        ({"towgs84": [0.0, 0.0, 0.0]}, 0, {}),
        ({"proj4": f"{POLAR} +towgs84=0,0,0"}, 0, {}),
        ({"proj4": POLAR}, 0, {"grid_mapping": "other: lat lon crs: x y"}),
        ({"proj4": POLAR}, 0, {"long_name": "Current, North-East Atlantic"}),
    ],
)
def test_projection_locates_and_rotates_the_current(mapping, false_origin, attrs):
    coords = {
        name: (
            name,
            centre / 1000 + false_origin + 20 * np.arange(-4, 5),
            {"units": "km", "standard_name": f"projection_{name}_coordinate"},
        )
        for name, centre in zip("xy", pyproj.Proj(POLAR)(10, 65), strict=True)
    }
    fields = make_grid_components((9, 9), **{"grid_mapping": "crs"} | attrs)
    flow = wakes.from_dataset(xr.Dataset(fields | {"crs": ((), 0, POLAR_CF | mapping)}, coords))
    lon, lat = pyproj.Proj(POLAR)(
        *np.meshgrid(*(1000 * (c[1] - false_origin) for c in coords.values())), inverse=True
    )
    assert flow.bounds == pytest.approx((lon.min(), lon.max(), lat.min(), lat.max()), abs=1e-4)
    assert flow.velocity(10, 65) == pytest.approx((0.25, 0.433), abs=1e-3)


def test_rotated_axes_named_lon_and_lat_need_a_grid_mapping():
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 40.0,
        "grid_north_pole_longitude": -170.0,
    }
    coords = {
        name[:3]: (
            name[:3],
            np.arange(-2, 2.1, 0.5),
            {"units": "degrees", "standard_name": f"grid_{name}"},
        )
        for name in ("longitude", "latitude")
    }
    dataset = xr.Dataset(make_grid_components((9, 9), ("lat", "lon"), grid_mapping="crs"), coords)
    flow = wakes.from_dataset(dataset.assign(crs=((), 0, mapping)))
    assert flow.bounds == pytest.approx((6.76, 13.24, 47.96, 52), abs=0.01)
    assert flow.velocity(10, 50) == pytest.approx((0.5, 0), abs=1e-3)
    with pytest.raises(InputError, match="rotated coordinates"):
        wakes.from_dataset(dataset)


def compute_position(i, j):
    """Return longitude + i latitude on a grid near the equator that is rotated by 30°."""
    return 60 + 0.1 * (i + 1j * j[:, None]) * np.exp(1j * np.pi / 6)


def compute_current(position):
    """Return the current as east + i north."""
    return 0.2 * (position.real - 59) + 0.1j * position.imag


def compute_grid_current(i, j):
    return compute_current(compute_position(i, j)) * np.exp(-1j * np.pi / 6)


def assert_current_is_exact(flow, i=(8.3, 9.6), j=(5.2, 7.7)):
    position = compute_position(np.array(i), np.array(j))
    u, v = flow.velocity(position.real, position.imag)
    np.testing.assert_allclose(u + 1j * v, compute_current(position), atol=3e-4)
    assert (flow.clearance(position.real, position.imag) > 0).all()


def make_coordinates(lon, lat, dims, i, j):
    position = compute_position(i, j)
    return {lon: (dims, position.real.copy()), lat: (dims, position.imag.copy())}


CENTRES = np.arange(16.0)


@pytest.mark.parametrize("faces", [np.arange(17) - 0.5, CENTRES + 0.5], ids=["outer", "eastern"])
def test_true_coordinates_override_nominal_axes(tmp_path, faces):
    axes = {
        f"{axis}{point}": (f"{axis}{point}", 20 + values, {"units": unit, "long_name": "nominal"})
        for axis, unit in (("x", "degrees_east"), ("y", "degrees_north"))
        for point, values in (("h", CENTRES), ("q", faces))
    }
    fields = {
        "ssu": (("yh", "xq"), compute_grid_current(faces, CENTRES).real, SPEED),
        "ssv": (("yq", "xh"), compute_grid_current(CENTRES, faces).imag, SPEED),
    }
    xr.Dataset(fields, axes).to_netcdf(tmp_path / "surface.nc")
    with pytest.raises(InputError, match="static file"):
        wakes.from_files(tmp_path)
    static = make_coordinates("geolon", "geolat", ("yh", "xh"), CENTRES, CENTRES)
    xr.Dataset(static, axes).to_netcdf(tmp_path / "static.nc")
    assert_current_is_exact(wakes.from_files(tmp_path))


def make_roms():
    faces = CENTRES[1:] - 0.5
    return xr.Dataset(
        {
            "u": (("eta_u", "xi_u"), compute_grid_current(faces, CENTRES).real, SPEED),
            "v": (("eta_v", "xi_v"), compute_grid_current(CENTRES, faces).imag, SPEED),
        }
        | make_coordinates("lon_rho", "lat_rho", ("eta_rho", "xi_rho"), CENTRES, CENTRES)
        | make_coordinates("lon_u", "lat_u", ("eta_u", "xi_u"), faces, CENTRES)
        | make_coordinates("lon_v", "lat_v", ("eta_v", "xi_v"), CENTRES, faces)
    )


@settings(max_examples=15, derandomize=True)
@given(st.integers(0, 4), st.lists(st.integers(0, 4), min_size=2, max_size=2))
def test_roms_subset_is_aligned_by_its_coordinates(rho_start, face_starts):
    starts = dict(zip(("xi_rho", "xi_u", "xi_v"), (rho_start, *face_starts), strict=True))
    subset = make_roms().isel({dim: slice(start, None) for dim, start in starts.items()})
    if max(face_starts) <= rho_start:
        assert_current_is_exact(wakes.from_dataset(subset))
    else:
        with pytest.raises(InputError, match="same index range"):
            wakes.from_dataset(subset)


def test_roms_subset_with_a_stride_is_collocated():
    dataset = make_roms().thin(3)
    u, v = wakes.from_dataset(dataset).velocity(60.3, 1)
    # Each of the two components is half an original cell, 0.05°, from its node.
    assert u + 1j * v == pytest.approx(compute_current(60.3 + 1j), abs=np.sqrt(2) * 0.2 * 0.05)


def test_roms_subset_without_face_coordinates_is_rejected():
    dataset = make_roms().drop_vars(["lon_u", "lat_u", "lon_v", "lat_v"])
    assert_current_is_exact(wakes.from_dataset(dataset))
    with pytest.raises(InputError, match="same index range"):
        wakes.from_dataset(dataset.isel(xi_rho=slice(4, None), xi_v=slice(4, None)))


@pytest.mark.parametrize("fill_value", [0, -1, np.nan])
@pytest.mark.parametrize("shift", [0, 0.5], ids=["collocated", "staggered"])
def test_coordinates_may_be_missing_over_land(tmp_path, fill_value, shift):
    for name, part, i, j in ("u", np.real, shift, 0), ("v", np.imag, 0, shift):
        values = part(compute_grid_current(CENTRES + i, CENTRES + j))
        coords = make_coordinates("nav_lon", "nav_lat", ("y", "x"), CENTRES + i, CENTRES + j)
        values[:9, :5] = np.nan
        coords["nav_lon"][1][:9, :5] = coords["nav_lat"][1][:9, :5] = fill_value
        field = ("y", "x"), values, SPEED
        xr.Dataset({name: field}, coords).to_netcdf(tmp_path / f"{name}.nc")
    flow = wakes.from_files(tmp_path, components="grid")
    assert_current_is_exact(flow)
    land, water = compute_position(np.array([3, 5]), np.array([6]))[0]
    assert flow.clearance(land.real, land.imag) < 0 < flow.clearance(water.real, water.imag)


def test_cartesian_curvilinear_grid_is_rotated():
    dataset = xr.Dataset(
        make_grid_components((16, 16), ("j", "i")),
        make_coordinates("x", "y", ("j", "i"), CENTRES, CENTRES),
    )
    flow = wakes.from_dataset(dataset, units="m/s")
    assert not flow.on_globe and flow.velocity(60.2, 1) == pytest.approx((0.433, 0.25), abs=1e-3)


@pytest.mark.parametrize("overlap", [0, 1, 2])
@pytest.mark.parametrize("shear", [0, 0.1], ids=["rectilinear", "curvilinear"])
def test_global_grid_has_no_seam(overlap, shear):
    lon, lat = np.meshgrid(70 + 5.0 * np.arange(72 + overlap), np.arange(-20, 21, 5.0))
    lon = (lon + shear * lat + 180) % 360 - 180
    attrs = SPEED | {"long_name": "eastward current"}
    fields = {name: (("j", "i"), 0.5 + 0.3 * np.sin(np.radians(lon)), attrs) for name in "uv"}
    dataset = xr.Dataset(fields, {"lon": (("j", "i"), lon), "lat": (("j", "i"), lat)})
    for box, x in (None, np.arange(-180, 180.0)), ((50, 90, -10, 10), np.arange(55, 85.0)):
        flow = wakes.from_dataset(dataset, box=box)
        expected = 0.5 + 0.3 * np.sin(np.radians(x))
        np.testing.assert_allclose(flow.velocity(x, 3)[0], expected, atol=1e-3)
        assert flow.results["solid_share"] == 0


@pytest.mark.parametrize("side", [0.5, -0.5])
def test_staggered_global_grid_is_averaged_across_its_seam(side):
    lon, lat = 5.0 * np.arange(72), np.arange(-20, 21, 5.0)
    u = np.broadcast_to(0.5 + 0.3 * np.sin(np.radians(lon + 5 * side)), (9, 72))
    dataset = xr.Dataset(
        {"u": (("lat", "lon_u"), u, SPEED), "v": (("lat_v", "lon"), 0 * u + 0.1, SPEED)},
        {"lon": lon, "lat": lat, "lon_u": lon + 5 * side, "lat_v": lat + 5 * side},
    )
    x = np.arange(-15, 15.0)
    for box in None, (-20, 20, -10, 10):
        actual = wakes.from_dataset(dataset, box=box).velocity(x, 3)[0]
        np.testing.assert_allclose(actual, 0.5 + 0.3 * np.sin(np.radians(x)), atol=3e-4)


def test_unstructured_mesh_is_rejected():
    fields = {name: (("time", "cell"), np.ones((2, 16)), SPEED) for name in "uv"}
    coords = {"lon": ("cell", CENTRES), "lat": ("cell", CENTRES**0.5)}
    with pytest.raises(InputError, match="unstructured"):
        wakes.from_dataset(xr.Dataset(fields, coords))
