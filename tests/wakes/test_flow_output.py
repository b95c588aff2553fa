"""A flow in a notebook: its kind, repr, xarray dataset and plots."""

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

import wakes
from solver.errors import InputError
from wakes.kinds import FlowKind
from wakes.plotting import PATH_COLORS, plot_paths
from workflows.figures.imported import create_import_figure

LONGITUDES, LATITUDES = np.linspace(10, 12, 21), np.linspace(59, 61, 17)
DATES = np.datetime64("2030-03-01T00", "h") + np.arange(4)
ISLAND = np.hypot(LONGITUDES - 11, LATITUDES[:, None] - 60) < 0.33
U = 0.1 * (LATITUDES[:, None] - 58) + 0.01 * np.arange(4)[:, None, None] + 0 * LONGITUDES


@pytest.fixture(scope="module")
def ocean():
    return wakes.from_arrays(LONGITUDES, LATITUDES, U, -U / 2, DATES, mask=ISLAND, on_globe=True)


@pytest.fixture(scope="module")
def vortices():
    return wakes.load("taylor-green")


@pytest.fixture
def axes():
    return Figure().subplots()


@pytest.mark.parametrize(
    ("name", "kind", "length_unit"),
    [
        ("uniform", FlowKind.UNIFORM, "D"),
        ("reversed-street", FlowKind.STREET, "D"),
        ("taylor-green", FlowKind.FORMULA, ""),
    ],
)
def test_kind_survives_perturbing_and_saving(name, kind, length_unit, tmp_path):
    flow = wakes.load(name)
    perturbed = wakes.perturbed(flow, 0.1, 1, bounds=(0, 1, 0, 1))
    stored = wakes.load(perturbed.save(tmp_path / "flow.h5").name)
    assert (flow.kind, flow.is_perturbed, flow.units.length) == (kind, False, length_unit)
    assert (stored.kind, stored.is_perturbed, stored.units.length) == (kind, True, length_unit)


def test_repr_states_kind_domain_and_time(ocean):
    assert repr(wakes.load("street")) == "Flow('street', street, period 4.515)"
    assert repr(ocean) == (
        "Flow(imported, longitude 10 to 12, latitude 59 to 61, "
        "2030-03-01T00:00:00Z to 2030-03-01T03:00:00Z)"
    )


def test_times_convert_to_dates_only_in_dated_flow(ocean, vortices):
    dates = ocean.to_datetimes([3600, np.inf, np.nan])
    assert dates[0] == DATES[1] and np.isnat(dates[1:]).all()
    assert vortices.to_datetimes([0]) is None


def test_ocean_dataset_has_cf_attributes_and_masks_land(ocean):
    dataset = ocean.to_xarray(t=DATES)
    assert dataset.u.dims == ("time", "latitude", "longitude")
    np.testing.assert_array_equal(dataset.time, DATES)
    np.testing.assert_allclose(dataset.u, np.where(ISLAND, np.nan, U), atol=1e-6)
    assert dataset.v.attrs["standard_name"] == "northward_sea_water_velocity"
    assert (dataset.v.attrs["units"], dataset.longitude.attrs["units"]) == ("m s-1", "degrees_east")


def test_ocean_dataset_round_trips_through_netcdf(ocean, tmp_path):
    ocean.to_xarray(LONGITUDES, LATITUDES, 3600 * np.arange(4)).to_netcdf(tmp_path / "ocean.nc")
    restored = wakes.from_files(tmp_path / "ocean.nc")
    assert (restored.epoch, restored.duration) == (ocean.epoch, ocean.duration)
    point = 10.35, 59.3, 5000
    np.testing.assert_allclose(restored.velocity(*point), ocean.velocity(*point), atol=1e-6)
    np.testing.assert_array_equal(restored.clearance(LONGITUDES, LATITUDES[:, None]) < 0, ISLAND)


def test_plane_dataset_equals_sampled_fields_and_can_be_imported():
    street, x, y, t = (
        wakes.load("street"),
        np.linspace(-4, 0, 9),
        np.linspace(1, 3, 7),
        [0, 0.1, 0.2],
    )
    dataset = street.to_xarray(x, y, t)
    points = x, y[:, None], np.reshape(t, (-1, 1, 1))
    assert dataset.u.dims == ("time", "y", "x")
    np.testing.assert_array_equal([dataset.u, dataset.v], street.velocity(*points))
    np.testing.assert_array_equal(dataset.pressure, street.pressure(*points))
    xr.testing.assert_identical(street.to_xarray(x, y[2], t[1]), dataset.isel(y=2, time=1))
    restored = wakes.from_dataset(dataset)
    np.testing.assert_allclose(restored.velocity(*points), street.velocity(*points), atol=1e-5)


def test_default_axes_of_tiled_flow_span_one_tile(vortices):
    dataset = vortices.to_xarray()
    assert dataset.u.dims == ("y", "x")
    assert dataset.x.values[[0, -1]] == pytest.approx([0, 2 * np.pi])


@pytest.mark.parametrize(
    ("arguments", "message"), [((), "pass the axes"), ((np.zeros((2, 2)), 0), "`x` has the shape")]
)
def test_invalid_dataset_axes_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        wakes.load("street").to_xarray(*arguments)


def sample_image(image):
    """Return the coordinates of an image's samples, and their values."""
    values, (left, right, bottom, top) = image.get_array(), image.get_extent()
    y = np.linspace(bottom, top, len(values))[:, None]
    return np.linspace(left, right, values.shape[1]), y, values


@pytest.mark.parametrize("quantity", ["vorticity", "pressure"])
def test_plane_plot_shows_requested_quantity(vortices, axes, quantity):
    assert vortices.plot(ax=axes, quantity=quantity) is axes
    x, y, values = sample_image(axes.images[0])
    np.testing.assert_allclose(values, getattr(vortices, quantity)(x, y))
    assert (*axes.get_xlim(), *axes.get_ylim()) == pytest.approx(vortices.tile)
    assert axes.images[0].colorbar.ax.get_ylabel() == quantity


def test_ocean_plot_shows_speed_at_date_on_new_pyplot_axes(ocean):
    pyplot.switch_backend("agg")
    axes = ocean.plot("2030-03-01T02:00")
    pyplot.close(axes.figure)
    x, y, values = sample_image(axes.images[0])
    np.testing.assert_allclose(values, np.hypot(*ocean.velocity(x, y, 7200)))
    assert axes.get_title() == "2030-03-01 02:00 UTC"
    assert axes.get_aspect() == pytest.approx(2)
    assert axes.xaxis.get_major_formatter()(11, 0) == "11°E"


def test_plot_rejects_unknown_quantity(vortices, axes):
    with pytest.raises(InputError, match="'speed' is not valid"):
        vortices.plot(ax=axes, quantity="speed")


def test_second_path_widens_view_over_one_background(vortices, axes):
    plot_paths(vortices, [([0, 1], [0, 1])], ax=axes)
    first_image = axes.images[0]
    plot_paths(vortices, [([0, 1], [1, 0])], ax=axes, lw=3)
    assert list(axes.images) == [first_image]
    plot_paths(vortices, [([0, 9], [0, 5])], ax=axes, labels=["far"])
    axes.figure.draw_without_rendering()
    (image,) = axes.images
    assert image.get_extent()[1] == axes.get_xlim()[1] > 9 and len(axes.figure.axes) == 2
    assert [line.get_color() for line in axes.lines] == list(PATH_COLORS[:3])
    assert axes.lines[2].get_xydata().tolist() == [[0, 0], [9, 5]]
    assert axes.get_legend_handles_labels()[1] == ["far"]


def test_import_figure_shows_speed_and_filled_vectors():
    u = U.copy()
    u[1, 3, 4] = np.nan
    flow = wakes.from_arrays(LONGITUDES, LATITUDES, u, 0 * U, DATES, on_globe=True)
    speed_axes, filled_axes = create_import_figure(flow, "sea").axes[:2]
    speed = speed_axes.images[0].get_array()
    assert (speed.min(), speed.max()) == pytest.approx((0.1, 0.3), abs=1e-3)
    percent = filled_axes.collections[0].get_array()
    assert percent.count() == 1 and percent[3, 4] == 25
