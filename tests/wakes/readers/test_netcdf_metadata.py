"""Stated metadata decides how a NetCDF file is read, and an ambiguous file names an option."""

import subprocess
import sys

import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import wakes
from solver.errors import InputError

DAY = 86400.0
LON, LAT = np.arange(0, 8.1, 0.5), np.arange(50, 56.1, 0.5)
SPEED = {"units": "m s-1"}
ISLAND = (abs(LON - 4) <= 1) & (abs(LAT[:, None] - 53) <= 1)


def make_field(value, dims=("lat", "lon"), **attrs):
    return dims, value + np.zeros((len(LAT), len(LON))), SPEED | attrs


def make_steady(**variables):
    fields = {"uo": make_field(0.2), "vo": make_field(0.1)}
    return xr.Dataset(fields | variables, {"lat": LAT, "lon": LON})


def make_series(times, **time_attrs):
    """Return frames in which u is 0.1 m/s times (1 + frame index)."""
    dims, u = ("time", "lat", "lon"), 0.1 * (1 + np.arange(len(times)))[:, None, None]
    dataset = make_steady(uo=make_field(u, dims), vo=make_field(0 * u + 0.2, dims))
    return dataset.assign_coords(time=("time", times, time_attrs))


def make_profile(levels, speeds, name="z", **attrs):
    dims, u = (name, "lat", "lon"), np.reshape(speeds, (len(speeds), -1, np.size(speeds[0])))
    dataset = make_steady(uo=make_field(u, dims), vo=make_field(u, dims))
    return dataset.assign_coords({name: (name, levels, attrs)})


def import_and_sample_u(dataset, x=4.0, **options):
    return float(wakes.from_dataset(dataset, **options).velocity(x, 53)[0])


def import_raw_and_decoded(path, **options):
    with xr.open_dataset(path) as dataset:
        return wakes.from_files(path, **options), wakes.from_dataset(dataset, **options)


@pytest.mark.parametrize(
    ("dtype", "raw", "attrs", "land", "expected"),
    [
        (
            "i2",
            -25536,
            {"_Unsigned": "true", "scale_factor": 1e-4, "add_offset": -3.2768},
            -1,
            0.7232,
        ),
        ("i2", 300, {"scale_factor": 1e-3}, None, 0.3),
        ("f4", 0.3, {}, None, 0.3),
        ("i4", 3000, {"scale_factor": 1e-4}, -2147483647, 0.3),
        ("i2", 1383, {"scale_factor": 3.1e-5, "add_offset": 0.2571}, 0, 0.3),
    ],
    ids=["unsigned", "default fill", "default float fill", "32-bit fill", "zero with an offset"],
)
def test_packed_values_and_fill_values_are_decoded(tmp_path, dtype, raw, attrs, land, expected):
    with netCDF4.Dataset(path := tmp_path / "packed.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name, values in ("lat", LAT), ("lon", LON):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        for name in "uo", "vo":
            variable = file.createVariable(name, dtype, ("lat", "lon"), fill_value=land or None)
            variable.set_auto_maskandscale(False)
            variable.setncatts(SPEED | attrs)
            variable[:, 5:] = raw
            if land == 0:
                variable[:, :5] = round(-attrs["add_offset"] / attrs["scale_factor"])
    for flow in import_raw_and_decoded(path):
        assert flow.velocity(6, 53)[0] == pytest.approx(expected, abs=1e-4)
        assert flow.results["solid_share"] == pytest.approx(5 / len(LON))


@pytest.mark.parametrize(
    ("origin", "calendar", "epoch"),
    [
        ("2020-02-26", "noleap", "2020-02-26 00:00:00"),
        ("2021-01-28", "360_day", "2021-01-28 00:00:00"),
        ("2021-02-27", "360.0 days in every year", "2021-02-27 00:00:00"),
        ("2021-02-30", "360_day", "None"),
        ("0000-01-01", "NOLEAP", "None"),
        ("0000-01-01", "standard", "None"),
        ("2020-01-01", "julian", "2020-01-14 00:00:00"),
        ("1968-05-23 00:00:00 GMT", "gregorian_proleptic", "1968-05-23 00:00:00"),
        ("2020-01-01 09:00:00 9:00", "standard", "2020-01-01 00:00:00"),
        ("2021-01-01  06", "noleap", "2021-01-01 06:00:00"),
        *[
            (f"2020-01-01 00:00:00 {zone}", "standard", "2020-01-01 06:00:00")
            for zone in ("-6:00", "-6", "-0600")
        ],
    ],
)
def test_calendars_keep_elapsed_time(origin, calendar, epoch):
    units = f"days since {origin}"
    dataset = make_series(range(6), units=units, calendar=calendar, long_name="since reference")
    flow = wakes.from_dataset(dataset)
    assert (str(flow.epoch), flow.duration) == (epoch, 5 * DAY)
    assert flow.velocity(4, 53, 4 * DAY)[0] == pytest.approx(0.5)


@pytest.mark.parametrize("origin", ["2020-01-01 00:00:00 JST", "01-02-2020 00:00"])
def test_ambiguous_time_origin_is_rejected_unless_dt_is_set(origin):
    dataset = make_series(range(3), units=f"hours since {origin}")
    with pytest.raises(InputError, match=r"is ambiguous.*`dt`"):
        wakes.from_dataset(dataset)
    flow = wakes.from_dataset(dataset, dt="1 h")
    assert (flow.epoch, flow.duration) == (None, 7200)


def test_coverage_date_overrides_a_julian_label():
    dataset = make_series([10957], units="days since 1990-1-1", calendar="julian")
    flow = wakes.from_dataset(dataset.assign_attrs(time_coverage_start="2020-01-01T00:00:00"))
    assert str(flow.epoch) == "2020-01-01 00:00:00"


def test_model_calendar_applies_across_files_and_to_date_selection(tmp_path):
    for origin in "2021-02-25", "2021-03-01":
        dataset = make_series(range(6), units=f"days since {origin}", calendar="360_day")
        dataset.to_netcdf(path := tmp_path / f"{origin}.nc")
    assert wakes.from_files(tmp_path).duration == 11 * DAY
    assert wakes.from_files(tmp_path, dates=("2021-02-28", "2021-03-02")).duration == 4 * DAY
    assert {str(flow.epoch) for flow in import_raw_and_decoded(path)} == {"2021-03-01 00:00:00"}
    make_series(range(2), units="days since 2021-03-07").to_netcdf(tmp_path / "other.nc")
    with pytest.raises(InputError, match="calendars"):
        wakes.from_files(tmp_path)


@pytest.mark.parametrize(("method", "hour"), [("mean", 12), ("point", 0)])
def test_time_mean_is_at_the_midpoint_of_its_bounds(tmp_path, method, hour):
    dataset = make_series(np.arange(3.0), units="days since 2020-01-01", bounds="time_bnds")
    dataset["time_bnds"] = ("time", "nv"), np.arange(3.0)[:, None] + [0, 1]
    dataset.uo.attrs = dataset.vo.attrs = SPEED | {"cell_methods": f"time: {method}"}
    dataset.to_netcdf(path := tmp_path / "means.nc")
    for flow in import_raw_and_decoded(path):
        assert (flow.epoch.day, flow.epoch.hour, flow.duration) == (1, hour, 2 * DAY)


def test_files_with_identical_times_need_a_frame_interval(tmp_path):
    for index in range(2):
        make_series(np.arange(3.0), units="hours").to_netcdf(tmp_path / f"part{index}.nc")
    with pytest.raises(InputError, match=r"same times.*`dt`"):
        wakes.from_files(tmp_path)
    assert wakes.from_files(tmp_path, dt="1 h").duration == 5 * 3600


def test_time_of_zero_is_kept_despite_a_fill_value_of_zero():
    dataset = make_series(range(3), units="days since 2020-01-01", _FillValue=0)
    assert wakes.from_dataset(dataset).results["frames"] == 3


@pytest.mark.parametrize(
    ("levels", "attrs"),
    [
        (
            [1, 10, 20, 30],
            {"units": "m", "positive": "up", "standard_name": "height_above_sea_floor"},
        ),
        ([1, 2, 3, 4], {"positive": "up", "standard_name": "model_level_number"}),
        ([-30, -20, -10, -1], {"units": "m", "positive": "up"}),
        ([-30, -20, -10, -1], {"units": "m", "positive": "down"}),
        ([30, 20, 10, 1], {"units": "dbar", "axis": "Z"}),
        ([-0.9, -0.6, -0.3, -0.1], {"standard_name": "ocean_sigma_coordinate"}),
    ],
)
def test_default_level_is_the_surface(levels, attrs):
    assert import_and_sample_u(
        make_profile(levels, [0.1, 0.4, 0.7, 1], "k", **attrs)
    ) == pytest.approx(1)


def test_unlabelled_levels_need_an_index():
    dataset = make_profile([1, 2, 3], [0.1, 0.4, 0.7], "layer")
    for each in dataset, dataset.drop_vars("layer").rename(layer="k"):
        with pytest.raises(InputError, match="`level`"):
            wakes.from_dataset(each)
        assert import_and_sample_u(each, level=1) == pytest.approx(0.4)
    with pytest.raises(InputError, match="from 0 to 2"):
        wakes.from_dataset(dataset, level=3)


S = (np.arange(20) - 19.5) / 20
STRETCHING = 0.6 * np.sinh(3 * S) / np.sinh(3) + 0.4 * (np.tanh(3 * S + 1.5) / np.tanh(1.5) - 1) / 2


@pytest.mark.parametrize(
    ("standard_name", "terms", "height"),
    [
        ("ocean_sigma_coordinate", "sigma: s", 80 * S),
        ("ocean_s_coordinate", "s: s a: theta b: weight depth_c: d", 30 * S + 50 * STRETCHING),
        ("ocean_s_coordinate_g1", "s: s C: curve depth_c: d", 30 * S + 50 * STRETCHING),
        (
            "ocean_s_coordinate_g2",
            "s: s C: curve depth_c: d",
            80 * (30 * S + 80 * STRETCHING) / 110,
        ),
    ],
)
def test_depths_follow_the_formula_terms(standard_name, terms, height):
    formula = f"{terms} eta: absent depth: floor"
    dataset = make_profile(
        S, 1 + height / 100, "s", standard_name=standard_name, formula_terms=formula
    )
    dataset = dataset.assign(curve=("s", STRETCHING), theta=3.0, weight=0.4, d=30.0)
    assert import_and_sample_u(
        dataset.assign(floor=make_field(80, units="m")), depth=30
    ) == pytest.approx(0.7)
    with pytest.raises(InputError, match="`level`"):
        wakes.from_dataset(dataset, depth=30)


@settings(max_examples=10, derandomize=True)
@given(st.integers(1, 8), st.sampled_from([0.0, np.nan]), st.booleans(), st.booleans())
def test_depth_mean_excludes_dry_cells(wet_count, dry_value, has_mask, is_upward):
    depths = np.arange(5.0, 120, 10)
    is_wet = (np.arange(12)[:, None] < np.where(LON < 5, wet_count, 10)) & (LON > 1)
    dataset = make_profile(depths, np.where(is_wet, 0.4, dry_value), "depth", units="m")
    if has_mask:
        dataset["sea"] = make_field(LON > 1, standard_name="sea_binary_mask")
    flow = wakes.from_dataset(dataset.sortby("depth", not is_upward), depth=(0, 200))
    np.testing.assert_allclose(flow.velocity([3, 7], 53)[0], 0.4, atol=1e-6)
    assert flow.clearance(0.5, 53) < 0 < flow.clearance(3, 53)


def test_three_dimensional_depth_coordinate_is_interpolated():
    dataset = make_profile([0, 1, 2], [0.1, 0.5, 1], "k").drop_vars("k")
    heights = np.array([-20, -10, 0])[:, None, None] * (1 + LON / 4)
    dataset["z"] = make_field(heights, dataset.uo.dims, units="m", standard_name="altitude")
    assert (import_and_sample_u(dataset), import_and_sample_u(dataset, depth=10)) == pytest.approx(
        (1, 0.75)
    )


def test_stated_sea_floor_ends_a_depth_mean():
    dataset = make_profile([0.0, 20, 40, 60], [1, 0.8, 0.6, 9], "depth", units="m")
    dataset["floor"] = make_field(
        np.where(LON < 5, 30, 100), units="m", standard_name="sea_floor_depth"
    )
    assert import_and_sample_u(dataset, 0, depth=(0, 60)) == pytest.approx(0.85, abs=1e-3)
    assert wakes.from_dataset(dataset, depth=40).clearance(2, 53) < 0


@pytest.mark.parametrize(
    ("name", "is_sea_mask", "attrs"),
    [
        ("m", True, {"standard_name": "sea_binary_mask"}),
        ("m", False, {"standard_name": "land_binary_mask"}),
        ("mask_rho", True, {"standard_name": "land_binary_mask"}),
        ("mask", True, {"option_0": "land", "option_1": "water"}),
        ("mask", False, {"flag_values": [0, 1], "flag_meanings": "sea land"}),
    ],
)
def test_stated_mask_marks_land_whatever_the_velocity(name, is_sea_mask, attrs):
    dataset = make_steady(**{name: (("lat", "lon"), (is_sea_mask ^ ISLAND).astype("i1"), attrs)})
    flow = wakes.from_dataset(dataset)
    assert flow.clearance(4, 53) < 0 and flow.results["solid_share"] == pytest.approx(ISLAND.mean())
    assert wakes.from_dataset(dataset, mask="none").results["solid_share"] == 0


def test_mask_in_a_larger_static_file_applies_to_each_level(tmp_path):
    dataset = make_profile([0.0, 20, 40], [0.4, 0.4, 0.4], "depth", units="m")
    is_dry = ISLAND & (np.arange(3) > 0)[:, None, None]
    dataset["uo"] = dataset.uo.where(~is_dry, 1e-6)
    dataset["mask"] = dataset.uo.dims, 1 - is_dry, {"standard_name": "sea_binary_mask"}
    dataset[["mask"]].to_netcdf(tmp_path / "static.nc")
    dataset[["uo", "vo"]].isel(lon=slice(3, None)).to_netcdf(tmp_path / "current.nc")
    assert wakes.from_files(tmp_path, depth=(0, 40)).velocity(4, 53)[0] == pytest.approx(0.4)
    assert wakes.from_files(tmp_path, depth=20).clearance(4, 53) < 0


@pytest.mark.parametrize("depths", [[500.0], [500.0, 600]])
def test_surface_mask_does_not_mark_the_sea_floor_at_a_deep_level(depths):
    speeds = np.where(LON < 3, 0, np.full((len(depths), 1), 0.4))
    dataset = make_profile(depths, speeds, "depth", units="m")
    dataset["sea"] = make_field(LON > 1, standard_name="sea_binary_mask")
    flow = wakes.from_dataset(dataset)
    assert flow.clearance(2, 53) < 0 < flow.clearance(4, 53)


def test_mask_option_accepts_a_name_or_an_array():
    dataset = make_steady(mask=(("lat", "lon"), 1 - ISLAND))
    with pytest.raises(InputError, match="`mask='mask=0'`"):
        wakes.from_dataset(dataset)
    for mask in "mask=0", ISLAND, (dataset["mask"] == 0).T:
        flow = wakes.from_dataset(dataset, mask=mask, box=(2, 8, 50, 55))
        assert flow.clearance(4, 53) < 0 < flow.clearance(6, 53)
    for mask in "absent", ISLAND.T:
        with pytest.raises(InputError, match="mask"):
            wakes.from_dataset(dataset, mask=mask)


@pytest.mark.parametrize(
    ("good", "failed", "attrs"),
    [
        (1, 4, {"flag_values": [1, 3, 4], "flag_meanings": "pass suspect fail"}),
        (1, 4, {"flag_values": "1, 4", "flag_meanings": "good_data, bad_data"}),
        (1, 3, {"flag_masks": [1, 2], "flag_meanings": "interpolated failed_speed_test"}),
    ],
)
def test_vectors_that_fail_quality_control_are_gaps(good, failed, attrs):
    dataset = make_steady(
        uo=make_field(np.where(ISLAND, -0.6, 0.2), ancillary_variables="quality"),
        quality=(("lat", "lon"), np.where(ISLAND, failed, good).astype("i1"), attrs),
    )
    flow = wakes.from_dataset(dataset)
    assert flow.velocity(4, 53)[0] == pytest.approx(0.2, abs=1e-3) and flow.clearance(4, 53) > 0


def test_valid_range_rejects_outliers_but_not_a_continuous_field():
    dataset = make_steady(uo=make_field(np.where(ISLAND, 9, 0.2), valid_max=5.0))
    assert wakes.from_dataset(dataset).results["top_speed"] < 0.3
    assert import_and_sample_u(
        make_steady(uo=make_field(LON / 4, valid_range=[-1.0, 1])), 8
    ) == pytest.approx(2)


def test_valid_min_is_not_an_upper_bound():
    assert import_and_sample_u(
        make_steady(uo=make_field(LON / 4, valid_min=-0.2)), 8
    ) == pytest.approx(2)


@pytest.mark.parametrize(
    ("unit", "values", "expected"),
    [("degrees_west", LON, (-8, 0)), ("radians", LON / 100, (0, 4.5837))],
)
def test_longitude_units_are_converted(unit, values, expected):
    flow = wakes.from_dataset(make_steady().assign_coords(lon=("lon", values, {"units": unit})))
    assert flow.bounds[:2] == pytest.approx(expected, abs=1e-4)


def test_component_without_a_unit_has_the_unit_of_u():
    dataset = make_steady(uo=make_field(20, units="cm s-1"), vo=make_field(10)[:2])
    assert wakes.from_dataset(dataset).velocity(4, 53) == pytest.approx((0.2, 0.1))


def make_pairs(pairs):
    """Return a dataset of u and v from a map of each u's name to a value and standard name."""
    variables = {}
    for name, (value, east) in pairs.items():
        north = east.replace("eastward", "northward").replace("x_", "y_")
        variables[name] = make_field(value, standard_name=east)
        variables[name.replace("u", "v", 1)] = make_field(value, standard_name=north)
    return xr.Dataset(variables, {"lat": LAT, "lon": LON})


EASTWARD = "eastward_sea_water_velocity"


@pytest.mark.parametrize(
    "pairs",
    [
        {
            "uo": (0.1, EASTWARD),
            "utide": (0.4, ""),
            "utotal": (0.5, "surface_sea_water_x_velocity"),
        },
        {"ub": (0.1, f"baroclinic_{EASTWARD}"), "u": (0.5, "")},
        {"ugos": (0.1, f"surface_geostrophic_{EASTWARD}"), "u1": (0.5, EASTWARD)},
        {"u_sur": (0.5, "sea_water_surface_x_velocity"), "ubar": (0.1, "")},
    ],
)
def test_total_current_is_preferred_to_its_parts(pairs):
    assert import_and_sample_u(make_pairs(pairs)) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "pairs",
    [
        {"u1": (0.1, f"baroclinic_{EASTWARD}"), "u2": (0.4, f"barotropic_{EASTWARD}")},
        {"u1": (0.1, EASTWARD), "u2": (0.4, EASTWARD)},
        {"uo": (0.1, EASTWARD), "utide": (0.4, "")},
    ],
)
def test_ambiguous_current_must_be_named(pairs):
    with pytest.raises(InputError, match="`u"):
        wakes.from_dataset(make_pairs(pairs))
    name = next(iter(pairs))
    assert import_and_sample_u(
        make_pairs(pairs), u=name, v=name.replace("u", "v")
    ) == pytest.approx(0.1)


def test_vector_variable_is_split_into_components():
    values = np.broadcast_to([0.2, 0.05], (1, 10, 12, 2))
    attrs = {"coord_min": [0.0, 0.0], "coord_max": [11.0, 9.0], "length_units": "mm"}
    dataset = xr.Dataset(
        {"w": (("plane", "row", "column", "component"), values, SPEED)}, attrs=attrs
    )
    flow = wakes.from_dataset(dataset, u="w")
    assert flow.bounds == pytest.approx((0, 0.011, 0, 0.009))
    assert flow.velocity(0.005, 0.005) == pytest.approx((0.2, 0.05))
    labelled = make_steady().to_dataarray("axis").assign_coords(axis=["north", "east"])
    assert import_and_sample_u(
        xr.Dataset({"velocity": labelled.assign_attrs(SPEED)})
    ) == pytest.approx(0.1)


def test_file_that_is_open_for_writing_is_reported_as_in_use(tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    make_steady().to_netcdf(path := tmp_path / "running.nc")
    code = "import netCDF4, sys; f = netCDF4.Dataset(sys.argv[1], 'a'); print(flush=True); input()"
    command = sys.executable, "-c", code, path
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="in use"):
            wakes.from_files(path)
        writer.communicate(b"\n")
    assert wakes.from_files(path).velocity(4, 53)[0] == pytest.approx(0.2)
