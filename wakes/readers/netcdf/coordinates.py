"""Find the horizontal coordinates of a variable: geographic, projected or Cartesian."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray

from solver.common.quantities import get_conversion_factor
from solver.errors import InputError
from wakes.readers.netcdf.decoding import find_coordinates, get_attribute, load_static_field
from wakes.readers.netcdf.geometry import HorizontalGrid, simplify_grid

if TYPE_CHECKING:
    import pyproj

# Names for files whose coordinates lack CF attributes.
_LONGITUDE_NAMES = r"(nav_|geo|[xut])?lon(gitude|g)?(_\w+|2d)?|glam[uvt]"
_LATITUDE_NAMES = r"(nav_|geo|[yut])?lat(itude)?(_\w+|2d)?|gphi[uvt]"
_X_NAMES, _Y_NAMES = r"x[cg]?(_\w+)?|rlon", r"y[cg]?(_\w+)?|rlat"
X_DIMENSION = re.compile(r"(?i)x.*|[nr]?lon.*|n?i|nx|col.*")
Y_DIMENSION = re.compile(r"(?i)y.*|eta.*|[nr]?lat.*|n?j|ny|row.*")
_LENGTH_UNIT = re.compile(r"[kcm]?m|(kilo|centi|milli)?met(er|re)s?")
# Attributes outside CF that define a projection exactly, in order of preference.
_CRS_ATTRIBUTES = "proj4", "proj4_string", "proj4_params", "proj4text", "epsg_code", "epsg"


def find_grid(
    dataset: xarray.Dataset,
    field: xarray.Variable,
    dims: Sequence[str],
    time_dim: str | None,
    point: str,
) -> HorizontalGrid | None:
    """Return the grid over two of `dims`, or None if the dataset has no coordinates for them.

    `field` supplies the attributes `coordinates` and `grid_mapping`. `point` is "u", "v" or "t",
    and selects among coordinates that share dimensions, such as NEMO's glamu, glamv and glamt.
    """
    listed_names = get_attribute(field, "coordinates").split()

    def count_dims(name: str) -> int:
        return sum(dim in dims for dim in dataset.variables[name].dims)

    def find_names(cf_key: str, pattern: str, excluded: str) -> list[str]:
        """Return the candidates in order of preference. `excluded` matches standard names."""
        names = [
            name
            for name in find_coordinates(dataset, [*dims, time_dim], [cf_key], pattern)
            if count_dims(name) in (1, 2)
            and dataset.variables[name].dtype.kind in "fiu"
            and not re.search(excluded, get_attribute(dataset.variables[name], "standard_name"))
            and not name.startswith(("xi_", "eta_"))  # ROMS's indices
            and not re.search(r"/|-\d", get_attribute(dataset.variables[name], "units"))
        ]
        # On a B-grid, v is at the u point.
        matches = [re.compile(rf"(?i)^{p}l[ao]|(glam|gphi|_){p}$").search for p in (point, "u")]
        return sorted(names, key=lambda n: (n not in listed_names, *(not m(n) for m in matches)))

    # If a file has both, its 2-D longitudes are exact and its 1-D ones are only axis labels.
    lon, lat = (
        max(find_names(key, pattern, f"^grid_{key}$"), key=count_dims, default=None)
        for key, pattern in (("longitude", _LONGITUDE_NAMES), ("latitude", _LATITUDE_NAMES))
    )
    x, y = (
        min(find_names(key, pattern, "index"), key=count_dims, default=None)
        for key, pattern in (("X", _X_NAMES), ("Y", _Y_NAMES))
    )
    mapping = _find_grid_mapping(dataset, field, x)
    is_rotated = mapping is not None and "rotated" in get_attribute(mapping, "grid_mapping_name")
    if lon and lat:
        grid = _load_grid(dataset, lon, lat, dims, True, x)
        # A model's last row of velocities may lie past the pole.
        is_geographic = np.nanmax(np.abs(grid.y)) <= 95 and np.nanmax(np.abs(grid.x)) <= 720
        if _LENGTH_UNIT.fullmatch(get_attribute(dataset.variables[lon], "units")):
            is_geographic &= bool(x and y) and x != lon
        if is_geographic and not (is_rotated and count_dims(lon) == 1):
            if x and dataset.variables[x].dims == grid.dims[1:]:
                steps = np.diff(load_static_field(dataset.variables[x], grid.dims[1:]))
                grid = grid._replace(x_sign=-1 if np.median(steps) < 0 else 1)
            return simplify_grid(grid)
        if not (x and y) or count_dims(lon) == 2:  # some models store metres under these names
            x, y = lon, lat
    if not (x and y):
        return None
    grid = _load_grid(dataset, x, y, dims, False)
    unit, y_unit = (get_attribute(dataset.variables[name], "units") for name in (x, y))
    if unit != y_unit and _LENGTH_UNIT.fullmatch(unit) and y_unit:
        grid = grid._replace(
            y=grid.y * get_conversion_factor(y_unit, "m") / get_conversion_factor(unit, "m")
        )
    if mapping is not None:
        return simplify_grid(_unproject_grid(grid, unit, mapping))
    if get_attribute(dataset.variables[x], "standard_name") == "grid_longitude":
        raise InputError(
            f"{x} and {y} are rotated coordinates, but the data have no grid_mapping; "
            "import a file with that variable, or with longitude and latitude"
        )
    return simplify_grid(grid._replace(on_globe=unit.lower().startswith("degree"), unit=unit))


def build_attribute_grid(dataset: xarray.Dataset, dims: Sequence[str]) -> HorizontalGrid | None:
    """Return the uniform grid that PIVview defines in global attributes, if they are present."""
    if len(dims) != 2 or not {"coord_min", "coord_max"} <= dataset.attrs.keys():
        return None
    start, end = dataset.attrs["coord_min"], dataset.attrs["coord_max"]
    x, y = (np.linspace(start[n], end[n], dataset.sizes[dims[1 - n]]) for n in (0, 1))
    unit = str(dataset.attrs.get("length_units", ""))
    return HorizontalGrid((dims[0], dims[1]), x[None], y[:, None], False, unit)


def _load_grid(
    dataset: xarray.Dataset,
    x_name: str,
    y_name: str,
    field_dims: Sequence[str],
    on_globe: bool,
    axis_name: str | None = None,
) -> HorizontalGrid:
    """Load two coordinates. `axis_name` is the grid's native x, if `x_name` is a longitude."""
    variables = dataset.variables[x_name], dataset.variables[y_name]
    dims = [str(d) for d in dict.fromkeys(variables[1].dims + variables[0].dims) if d in field_dims]
    if len(dims) != 2 or min(dataset.sizes[dim] for dim in dims) < 2:
        raise InputError(
            f"{x_name} and {y_name} describe an unstructured mesh, a track or a section, and only "
            "structured grids are supported; interpolate the data onto a grid of rows and columns"
        )
    is_2d = all(dim in variables[0].dims for dim in dims)
    is_transposed = bool(X_DIMENSION.fullmatch(dims[0]) or Y_DIMENSION.fullmatch(dims[1]))
    if axis_name and dataset.variables[axis_name].ndim == 1:
        is_transposed = dataset.variables[axis_name].dims[0] == dims[0]
    if is_2d and is_transposed:
        dims.reverse()
    x, y = (load_static_field(variable, dims) for variable in variables)
    undefined = ~((np.abs(x) < 1e19) & (np.abs(y) < 1e19))  # NaN, or an undeclared fill value
    if is_2d:
        # NEMO writes 0 or -1 in subdomains without water, and Delft3D 0 or -999.999 on land.
        for fill_value in 0, -1, -999, -999.999, -9999:
            is_fill = np.isclose(x, fill_value, 1e-7, 0) & (x == y)
            undefined |= is_fill & (is_fill.sum() > 1)
    if on_globe:
        x, y = x * _get_degrees_per_unit(variables[0]), y * _get_degrees_per_unit(variables[1])
    grid = HorizontalGrid((dims[0], dims[1]), x, y, on_globe, sources=(x_name, y_name))
    if not undefined.any():
        return grid
    x, y = np.where(undefined, np.nan, np.broadcast_arrays(x, y))
    if undefined.all():  # keep the zeros: the caller decides whether it needs these coordinates
        return grid._replace(x=np.nan_to_num(x), y=np.nan_to_num(y), undefined=undefined)
    return grid._replace(x=x, y=y, undefined=undefined)


def _get_degrees_per_unit(angle: xarray.Variable) -> float:
    """Return the factor to degrees east or north."""
    unit = get_attribute(angle, "units").lower()
    if unit.startswith("rad"):
        return 180 / np.pi
    return -1 if re.fullmatch(r"degrees?[_ ](w|west|s|south)", unit) else 1


def _find_grid_mapping(
    dataset: xarray.Dataset, field: xarray.Variable, x_name: str | None
) -> xarray.Variable | None:
    """Return the grid mapping of the coordinate `x_name`, from the simple or extended syntax."""
    text = get_attribute(field, "grid_mapping")
    if not text and x_name:
        mappings = [
            each for each in dataset.variables.values() if "grid_mapping_name" in each.attrs
        ]
        standard_name = get_attribute(dataset.variables[x_name], "standard_name")
        is_projected = standard_name in ("projection_x_coordinate", "grid_longitude")
        return mappings[0] if is_projected and len(mappings) == 1 else None
    entries = re.findall(r"(\S+?)\s*:((?:\s*[^\s:]+(?=\s|$))*)", text)
    names = [name for name, coordinates in entries if x_name in coordinates.split()]
    return dataset.variables.get(next(iter(names + [name for name, _ in entries]), text))


def _unproject_grid(grid: HorizontalGrid, unit: str, mapping: xarray.Variable) -> HorizontalGrid:
    """Convert projected or rotated coordinates, which are in `unit`, to longitude and latitude."""
    import pyproj

    is_angular = not unit or unit.lower().startswith(("deg", "rad"))
    metres_per_unit = 1.0 if is_angular else get_conversion_factor(unit, "m")
    try:
        crs = _parse_crs(mapping, metres_per_unit)
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError, KeyError, TypeError, ValueError:
        raise InputError(
            f"the grid_mapping of {' and '.join(grid.sources)} is incomplete or invalid; "
            "import a file with longitude and latitude"
        ) from None
    scale = 1.0
    if crs.is_projected and unit:
        scale = metres_per_unit / crs.axis_info[0].unit_conversion_factor
    x, y = np.broadcast_arrays(grid.x * scale, grid.y * scale)
    lon, lat = transformer.transform(x, y)
    lon, lat = np.where(np.isfinite(lon), [lon, lat], np.nan)
    x_sign = -1 if np.nanmedian(np.diff(x)) < 0 and len(grid.x) == 1 else 1
    return grid._replace(x=lon, y=lat, on_globe=True, x_sign=x_sign)


def _parse_crs(mapping: xarray.Variable, metres_per_unit: float) -> pyproj.CRS:
    """Return the coordinate reference system that a grid mapping variable defines."""
    import pyproj

    attrs = {str(key).lower(): value for key, value in mapping.attrs.items()}
    definitions = [attrs[key] for key in _CRS_ATTRIBUTES if attrs.get(key)]
    # The PROJ string of a rotated pole expects radians, so its CF attributes are used instead.
    is_rotated = "rotated" in get_attribute(mapping, "grid_mapping_name")
    if definitions and not is_rotated and not {"crs_wkt", "spatial_ref"} & attrs.keys():
        crs = pyproj.CRS(str(definitions[0]))
    else:
        # CF gives the false origin in the coordinates' unit; pyproj assumes metres.
        for key in {"false_easting", "false_northing"} & attrs.keys():
            attrs[key] = float(attrs[key]) * metres_per_unit
        if "prime_meridian_name" not in attrs:  # pyproj takes 0.5 s to look Greenwich up by name
            attrs.setdefault("longitude_of_prime_meridian", 0.0)
        crs = pyproj.CRS.from_cf(attrs)
    # A model's sphere carries geodetic latitudes, which a datum shift would move by up to 21 km.
    if crs.is_bound and crs.source_crs and crs.ellipsoid and not crs.ellipsoid.inverse_flattening:
        return crs.source_crs
    return crs
