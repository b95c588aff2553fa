"""NetCDF files in the layouts of common ocean products, each with an analytic current."""

import subprocess
import sys

import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import wakes
from solver.errors import InputError
from workflows.import_flow import format_summary, import_flow

DAY = 86400.0
DATES = np.datetime64("2002-01-01", "ns") + np.arange(6) * np.timedelta64(1, "D")
LON, LAT = np.arange(170, 190.1, 0.5), np.arange(-40, -29.9, 0.5)
POLAR = pyproj.Proj("+proj=stere +lat_0=90 +lat_ts=60 +lon_0=140 +R=6371000")
SPEED = {"units": "m s-1"}


def compute_current(lon, lat, day=0):
    """Return the current as east + i north."""
    lon = np.radians(lon)
    return 0.5 * np.sin(9 * lon) + 0.02 * day + 0.3j * np.cos(np.radians(12 * lat) + 5 * lon)


def make_dataset(lon=LON, lat=LAT, names=("uo", "vo")):
    """Return six daily frames on a longitude–latitude grid, with land near 174° E, 31° S."""
    w = compute_current(lon, lat[:, None], np.arange(6)[:, None, None])
    w[:, (lat[:, None] > -32) & (abs(lon % 360 - 174) < 2)] = complex(np.nan, np.nan)
    dims = "time", "lat", "lon"
    fields = {names[0]: (dims, w.real, SPEED), names[1]: (dims, w.imag, SPEED)}
    return xr.Dataset(fields, {"time": DATES, "lat": lat, "lon": lon})


def assert_current_matches(flow, lon=(178.2, -176.9), lat=(-35.3, -37.1), day=2.5, tolerance=1e-3):
    u, v = flow.velocity(lon, lat, day * DAY)
    np.testing.assert_allclose(
        u + 1j * v, compute_current(np.array(lon), np.array(lat), day), atol=tolerance
    )


@settings(max_examples=25)
@given(
    st.permutations(["time", "depth", "lat", "lon"]),
    st.sets(st.sampled_from(["time", "lat", "lon"])),
    st.sampled_from(["0 to 360", "signed", "signed and sorted"]),
    st.sampled_from([("m/s", 1), ("cm s-1", 100), ("knots", 3600 / 1852)]),
)
def test_flow_is_independent_of_axis_order_direction_and_units(order, flipped, convention, unit):
    dataset = make_dataset().expand_dims(depth=[0.5])
    if convention != "0 to 360":
        dataset["lon"] = (dataset.lon + 180) % 360 - 180
    dataset = dataset.sortby("lon") if "sorted" in convention else dataset
    for name in "uo", "vo":
        dataset[name] = (dataset[name] * unit[1]).assign_attrs(units=unit[0])
    flow = wakes.from_dataset(dataset.transpose(*order).isel(dict.fromkeys(flipped, np.s_[::-1])))
    assert (flow.bounds, flow.duration, flow.period) == ((170, 190, -40, -30), 5 * DAY, None)
    assert flow.clearance(174, -31) < 0 < flow.clearance(174, -32.5)
    assert_current_matches(flow)


def test_overlapping_packed_files_with_separate_components_are_merged(tmp_path):
    packing = {"dtype": "i2", "scale_factor": 1e-4, "add_offset": 0.1, "_FillValue": -30000}
    for name in "water_u", "water_v":
        dataset = make_dataset(names=("water_u", "water_v"))[[name]]
        dataset["tau"] = ("time", np.arange(6.0), {"units": "hours since analysis"})
        stale = dataset.isel(time=slice(4)).copy(deep=True)
        stale[name][3] = 0
        for label, part in ("b", stale), ("a", dataset.isel(time=slice(3, 6))):
            part.to_netcdf(tmp_path / f"{label}_{name}.nc", encoding={name: packing})
    flow = wakes.from_files(tmp_path)
    assert_current_matches(flow)
    assert flow.results["frames"] == 6 and flow.clearance(174, -31) < 0
    assert wakes.from_files(sorted(tmp_path.iterdir())[::-1]).settings == flow.settings
    with pytest.raises(InputError, match="`u` and `v`"):
        wakes.from_files(tmp_path / "*_u.nc")


def test_all_zero_frame_and_out_of_range_values_are_gaps():
    dataset = make_dataset()
    dataset.uo.attrs["valid_range"] = np.array([-3.0, 3.0])
    dataset.uo[1, 5:7, 5:7] = 30
    dataset.uo[3] *= 0
    dataset.vo[3] *= 0
    flow = wakes.from_dataset(dataset)
    assert_current_matches(flow, day=3)
    assert_current_matches(flow, LON[5:7], LAT[5:7], day=1, tolerance=0.01)


def test_daily_files_with_nonstandard_attributes_and_a_missing_day(tmp_path):
    for day in 0, 1, 3, 4, 5:
        dataset = make_dataset().isel(time=[day]).drop_attrs()
        dataset["time"] = ("time", [37255.0 + day], {"Unit": "days since 1900-1-1"})
        dataset.uo.attrs = dataset.vo.attrs = {"Unit": "m s-1"}
        dataset.to_netcdf(tmp_path / f"{day}.nc", format="NETCDF3_CLASSIC")
    flow = wakes.from_files(tmp_path / "*.nc")
    assert_current_matches(flow)
    assert flow.date_of(0) == "2002-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("first_longitude", "box"), [(0, (-10, 10)), (-180, (175, -175)), (0, (350, 370))]
)
def test_box_across_the_seam_and_date_range_are_selected(first_longitude, box):
    global_dataset = make_dataset(first_longitude + np.arange(0, 360.1, 1))
    flow = wakes.from_dataset(
        global_dataset, box=(*box, -38, -34), dates=("2002-01-02", "2002-01-04")
    )
    west = (box[0] + 180) % 360 - 180
    assert flow.bounds == (west, west + (box[1] - box[0]) % 360, -38, -34)
    assert flow.duration == 2 * DAY
    u, v = flow.velocity(west + 5.4, -36, "2002-01-03")
    assert u + 1j * v == pytest.approx(compute_current(west + 5.4, -36, 2), abs=1e-3)


def test_size_limit_and_box_apply_before_loading():
    huge_field = (
        ("time", "lat", "lon"),
        np.broadcast_to(np.float32(1), (6, 10_001, 20_000)),
        SPEED,
    )
    axes = {"time": DATES, "lat": np.linspace(-50, 50, 10_001), "lon": np.arange(20_000) / 100}
    dataset = xr.Dataset({"uo": huge_field, "vo": huge_field}, axes)
    with pytest.raises(InputError, match="over the limit"):
        wakes.from_dataset(dataset)
    assert wakes.from_dataset(dataset, box=(1, 2, 1, 2)).bounds == pytest.approx((1, 2, 1, 2))


@pytest.mark.parametrize("sign", [1, -1])
def test_single_depth_and_depth_mean_end_at_the_sea_floor(sign):
    z = np.array([0.0, 10, 30, 100, 200])
    u = (1 - z / 200)[:, None, None] + np.zeros((len(LAT), len(LON)))
    u[3:, :, LON > 184] = np.nan  # a shelf, whose floor is inferred to be at 65 m
    field = ("depth", "lat", "lon"), u, SPEED
    dataset = xr.Dataset({"uo": field, "vo": field}, {"depth": sign * z, "lat": LAT, "lon": LON})
    dataset = dataset.sortby("depth")
    top, deep, mean = (wakes.from_dataset(dataset, depth=d) for d in (None, "0.15 km", (0, 150)))
    assert top.velocity(175, -35)[0] == pytest.approx(1) and "top level" in top.results["notes"][1]
    assert deep.velocity(175, -35)[0] == pytest.approx(0.25) and deep.clearance(188, -35) < 0
    shelf = (30 * 0.925 + 35 * 0.85) / 65
    np.testing.assert_allclose(mean.velocity([175, 189], -35)[0], [0.625, shelf], atol=1e-4)
    with pytest.raises(InputError, match="0 to 200 m"):
        wakes.from_dataset(dataset, depth=500)


def compute_polar_nodes(i, j):
    """Return longitude, latitude and the grid-relative current at polar stereographic indices."""
    lon, lat = POLAR(*np.broadcast_arrays(1.0e6 + 1e4 * i, -1.6e6 + 1e4 * j), inverse=True)
    return lon, lat, compute_current(lon, lat) * np.exp(1j * np.radians(lon - 140))


ROWS, COLUMNS = np.arange(30.0)[:, None], np.arange(40.0)
SEA_POINTS = compute_polar_nodes(np.array([5.3, 20.5, 33.1]), np.array([4.2, 12.7, 8.4]))[:2]


@pytest.mark.parametrize("located_by", ["longitude", "projection"])
@pytest.mark.parametrize("flipped", ["", "X", "Y"])
def test_polar_stereographic_grid_is_rotated_and_regridded(located_by, flipped):
    lon, lat, w = compute_polar_nodes(COLUMNS, ROWS)
    w[20:, 10:20] = np.nan
    dataset = xr.Dataset(
        {
            name: (("Y", "X"), part, SPEED | {"standard_name": f"{name}_sea_water_velocity"})
            for name, part in (("x", w.real), ("y", w.imag))
        },
        {
            "X": ("X", 1000 + 10 * COLUMNS, {"units": "km"}),
            "Y": ("Y", -1600 + 10 * ROWS[:, 0], {"units": "km"}),
        },
    ).rename(x="along", y="across")
    if located_by == "longitude":
        dataset = dataset.assign_coords(longitude=(("Y", "X"), lon), latitude=(("Y", "X"), lat))
    else:
        dataset["crs"] = ((), 0, POLAR.crs.to_cf())
        dataset.along.attrs["grid_mapping"] = dataset.across.attrs["grid_mapping"] = "crs"
    dataset = dataset.isel(dict.fromkeys(flipped, np.s_[::-1]))
    flow = wakes.from_dataset(dataset)
    assert_current_matches(flow, *SEA_POINTS, 0)
    coast = flow.clearance(*compute_polar_nodes(np.linspace(11, 18, 30), 19.5)[:2])
    assert np.abs(coast).max() < 3000 and abs(coast.mean()) < 1000  # the cells are 10 km
    assert flow.clearance(*compute_polar_nodes(20.0, -2.0)[:2]) < 0
    box = SEA_POINTS[0][1] - 1, SEA_POINTS[0][1] + 1, SEA_POINTS[1][1] - 0.3, SEA_POINTS[1][1] + 0.3
    assert_current_matches(
        wakes.from_dataset(dataset, box=box), SEA_POINTS[0][1], SEA_POINTS[1][1], 0
    )


def make_roms(transform=2):
    """Return ROMS output whose current decreases linearly from the surface to 0 at 400 m."""
    s = (np.arange(20) - 19.5) / 20
    stretching, h, hc = -(s**2), 200.0, 20.0
    z = (
        hc * s + (h - hc) * stretching
        if transform == 1
        else h * (hc * s + h * stretching) / (hc + h)
    )
    profile = (1 + z / 400)[None, :, None, None]
    lon, lat, _ = compute_polar_nodes(COLUMNS, ROWS)
    u, v = (
        compute_polar_nodes(COLUMNS[:-1] + 0.5, ROWS)[2].real,
        compute_polar_nodes(COLUMNS, ROWS[:-1] + 0.5)[2].imag,
    )
    is_sea = np.ones(lon.shape)
    is_sea[20:, 10:20] = u[20:, 9:20] = v[19:, 10:20] = 0
    rho = "eta_rho", "xi_rho"
    return xr.Dataset(
        {
            "u": (("ocean_time", "s_rho", "eta_u", "xi_u"), u * profile, SPEED),
            "v": (("ocean_time", "s_rho", "eta_v", "xi_v"), v * profile, SPEED),
            "lon_rho": (rho, lon),
            "lat_rho": (rho, lat),
            "mask_rho": (rho, is_sea),
            "h": (rho, h + 0 * lon),
            "Cs_r": ("s_rho", stretching),
            "hc": hc,
            "Vtransform": transform,
        },
        {"s_rho": s, "ocean_time": DATES[:1]},
    )


@pytest.mark.parametrize("transform", [1, 2])
@pytest.mark.parametrize(("depth", "factor"), [(None, 1), (100, 0.75), ((0, 1000), 0.75)])
def test_roms_depth_selection(transform, depth, factor):
    flow = wakes.from_dataset(make_roms(transform), depth=depth)
    u, v = flow.velocity(*SEA_POINTS)
    np.testing.assert_allclose(u + 1j * v, factor * compute_current(*SEA_POINTS), atol=2e-3)
    assert (
        flow.clearance(*compute_polar_nodes(15.0, 20.0)[:2])
        < 0
        < flow.clearance(*compute_polar_nodes(15.0, 19.0)[:2])
    )


def test_roms_uses_a_grid_file_and_rejects_missing_upper_levels(tmp_path):
    grid = ["lon_rho", "lat_rho", "mask_rho", "h"]
    make_roms()[grid].to_netcdf(tmp_path / "grid.nc")
    make_roms().drop_vars(grid).to_netcdf(tmp_path / "his.nc")
    assert_current_matches(wakes.from_files(tmp_path), *SEA_POINTS, 0, 2e-3)
    with pytest.raises(InputError, match="upper levels"):
        wakes.from_dataset(make_roms().isel(s_rho=slice(3)), depth=10)


@pytest.mark.parametrize("side", [0.5, -0.5])
def test_nemo_zeros_are_land(tmp_path, side):
    for name, i, j, part in ("vozocrtx", side, 0, np.real), ("vomecrty", 0, side, np.imag):
        lon, lat, w = compute_polar_nodes(COLUMNS + i, ROWS + j)
        w[(ROWS + j >= 19.5) & (abs(COLUMNS + i - 14.5) <= 5)] = 0
        coords = {"nav_lon": (("y", "x"), lon), "nav_lat": (("y", "x"), lat)}
        xr.Dataset({name: (("y", "x"), part(w), SPEED)}, coords).to_netcdf(tmp_path / f"{name}.nc")
    flow = wakes.from_files(tmp_path)
    assert_current_matches(flow, *SEA_POINTS, 0)
    assert (
        flow.clearance(*compute_polar_nodes(15.0, 20.0)[:2])
        < 0
        < flow.clearance(*compute_polar_nodes(15.0, 19.0)[:2])
    )


def test_cartesian_dataset_is_unitless_unless_units_is_set():
    field = ("y", "x"), np.ones((5, 9))
    dataset = xr.Dataset({"U": field, "V": field}, {"x": np.arange(9.0), "y": np.arange(5.0)})
    assert wakes.from_dataset(dataset).units.length == ""
    flow = wakes.from_dataset(dataset, units="km,cm/s")
    assert flow.bounds == (0, 8000, 0, 4000) and flow.velocity(1, 1)[0] == pytest.approx(0.01)


def test_length_unit_does_not_override_a_stated_speed_unit():
    field = ("y", "x"), np.ones((5, 9)), {"units": "cm s-1"}
    dataset = xr.Dataset({"U": field, "V": field}, {"x": np.arange(9.0), "y": np.arange(5.0)})
    with pytest.raises(InputError, match=r"coordinates.*`units='m'`"):
        wakes.from_dataset(dataset)
    flow = wakes.from_dataset(dataset, units="km")
    assert flow.bounds == (0, 8000, 0, 4000) and flow.velocity(1, 1)[0] == pytest.approx(0.01)


def make_wind_dataset():
    dataset = make_dataset(names=("u", "v"))
    dataset.u.attrs = SPEED | {"standard_name": "eastward_wind"}
    return dataset


def make_unlabelled_curvilinear():
    lon, lat, w = compute_polar_nodes(COLUMNS, ROWS)
    fields = {"u": (("j", "i"), w.real, SPEED), "v": (("j", "i"), w.imag, SPEED)}
    return xr.Dataset(fields, {"lon": (("j", "i"), lon), "lat": (("j", "i"), lat)})


@pytest.mark.parametrize(
    ("make_input", "options", "message"),
    [
        (make_wind_dataset, {}, "`u` and `v`"),
        (make_unlabelled_curvilinear, {}, "components='east'"),
        (lambda: make_dataset().drop_attrs(), {}, "units='m/s'"),
        (lambda: make_dataset().drop_vars("time"), {}, "dt='1 h'"),
        (lambda: make_dataset().assign_coords(time=np.arange(6)), {}, "dt='1 h'"),
        (lambda: make_dataset().expand_dims(member=2), {}, "varies along 'member'"),
        (make_dataset, {"period": "auto"}, "cannot be periodic"),
        (make_dataset, {"depth": 50}, "omit `depth`"),
        (make_dataset, {"box": (0, 10, -40, -30)}, "span 170 to 190"),
        (make_dataset, {"dates": ("2003-01-01", "2003-02-01")}, "within 2002-01-01"),
        (make_dataset, {"pulse": 1}, "does not apply"),
    ],
)
def test_ambiguous_or_invalid_input_is_rejected_with_a_remedy(make_input, options, message):
    with pytest.raises(InputError, match=message):
        wakes.from_dataset(make_input(), **options)


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.9])
def test_truncated_file_is_rejected(tmp_path, file_format, fraction):
    path = tmp_path / "short.nc"
    make_dataset().to_netcdf(path, format=file_format, engine="netcdf4")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=r"short.nc is (empty|damaged)"):
        wakes.from_files(path)


def test_command_names_reuses_and_protects_its_output(in_scratch, workflow):
    make_dataset().to_netcdf(path := in_scratch / "a$5_$6.nc")
    first = import_flow(path)
    modification_time = first["flow"].stat().st_mtime_ns
    assert import_flow(path) == first and first["flow"].stat().st_mtime_ns == modification_time
    assert first["figure"].exists() and "2002-01-06" in format_summary(first)
    assert_current_matches(wakes.load(first["flow"]))
    with pytest.raises(InputError, match="force=True"):
        import_flow(path, box=(175, 185, -39, -33), out=first["flow"])
    result = workflow("import_flow", "--box", 175, -175, -39, -33, "--depth", 0, path)
    assert result["bounds"] == [175, 185, -39, -33] and result["flow"] != str(first["flow"])


def test_importing_wakes_does_not_import_the_reader_dependencies():
    code = "import sys, wakes; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"xarray", "netCDF4", "pyproj", "pint", "meshio", "scipy.ndimage"} & {*modules}


@pytest.mark.parametrize(
    ("unit", "factor"), [("ms-1", 1), ("cms-1", 100), ("m.s-1", 1), ("meters_per_second", 1)]
)
def test_nonstandard_speed_units_are_converted(unit, factor):
    dataset = make_dataset()
    for name in "uo", "vo":
        dataset[name] = (factor * dataset[name]).assign_attrs(units=unit)
    assert_current_matches(wakes.from_dataset(dataset))


@pytest.mark.parametrize("units", ["days since 1-JAN-2002 00:00:0.0", "Days Since 2002-01-01"])
def test_nonstandard_time_units_are_decoded(units):
    flow = wakes.from_dataset(
        make_dataset().assign_coords(time=("time", range(6), {"units": units}))
    )
    assert flow.epoch.isoformat() == "2002-01-01T00:00:00"
    assert_current_matches(flow)


def test_standard_name_overrides_wind_in_the_long_name():
    dataset = make_dataset(names=("a", "b"))
    dataset["ugos"], dataset["vgos"] = dataset.a / 2, dataset.b / 2
    for name, direction in ("a", "eastward"), ("b", "northward"):
        dataset[name] = dataset[name].assign_attrs(
            standard_name=f"{direction}_sea_water_velocity", long_name="geostrophic + wind driven"
        )
    assert_current_matches(wakes.from_dataset(dataset))


def test_files_with_different_depths_are_rejected(tmp_path):
    for depth in 0.5, 50:
        make_dataset().expand_dims(depth=[depth]).to_netcdf(tmp_path / f"{depth}.nc")
    with pytest.raises(InputError, match="different depths"):
        wakes.from_files(tmp_path)


def test_missing_coordinates_over_water_are_rejected():
    lon, lat = np.meshgrid(LON, LAT)
    lon[-3:, :3] = lat[-3:, :3] = -1
    dataset = make_dataset().rename(lon="x", lat="y").drop_vars(["x", "y"])
    with pytest.raises(InputError, match="has gaps"):
        wakes.from_dataset(dataset.assign(nav_lon=(("y", "x"), lon), nav_lat=(("y", "x"), lat)))


def test_options_accept_slices_and_timedeltas():
    dataset, dates = make_dataset().expand_dims(depth=[0, 10]), slice("2002-01-01", "2002-01-05")
    flow = wakes.from_dataset(dataset, dates=dates, depth=slice(0, 10), dt=DATES[1] - DATES[0])
    assert flow.duration == 4 * DAY
    assert_current_matches(flow)


def test_period_may_be_a_timedelta():
    phase = np.arange(9)[:, None, None] * np.pi / 4
    field = ("time", "y", "x"), np.cos(phase) + np.zeros((5, 9)), SPEED
    coords = {"x": np.arange(9.0), "y": np.arange(5.0)}
    dataset = xr.Dataset({"u": field, "v": field}, coords)
    assert wakes.from_dataset(dataset, units="m", dt=1, period=np.timedelta64(8, "s")).period == 8


def test_missing_value_attribute_may_be_text():
    dataset = make_dataset().fillna(-88)
    for name in "uo", "vo":
        dataset[name] = dataset[name].assign_attrs(missing_value="-88")
    flow = wakes.from_dataset(dataset)
    assert flow.clearance(174, -31) < 0 and flow.results["top_speed"] < 1
