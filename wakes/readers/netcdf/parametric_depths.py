"""The sea floor, and the depths of terrain-following levels as cf_xarray computes them."""

import re

import numpy as np
import xarray

from wakes.readers.netcdf.decoding import get_attribute, load_static_field
from wakes.readers.netcdf.subsetting import Subset

METRE_UNIT = re.compile("m|met(er|re)s?")
_SEA_FLOOR_STANDARD_NAME = re.compile(r"(model_)?sea_floor_depth\w*|ocean_depth")


def is_parametric(name: str, axis: xarray.Variable) -> bool:
    """Return whether a vertical coordinate is dimensionless, as sigma and s-coordinates are."""
    return (
        name == "s_rho"
        or (
            name.lower() == "sigma"
            and (axis.attrs.get("positive") != "up" or axis.values.min() < 0)
        )
        or "formula_terms" in axis.attrs
        or bool(re.fullmatch(r"ocean_\w*coordinate\w*", get_attribute(axis, "standard_name")))
    )


def _load_on_subset(variable: xarray.Variable | None, subset: Subset) -> np.ndarray | None:
    if variable is None or not {*subset.grid.dims} <= {*variable.dims}:
        return None
    values = subset.select_nodes(load_static_field(variable, subset.grid.dims))
    return values if np.isfinite(values).any() else None


def load_sea_floor(dataset: xarray.Dataset, subset: Subset) -> np.ndarray | None:
    """Return the depth of the sea floor in metres, if the dataset has it on this grid."""
    for name, variable in dataset.variables.items():
        is_labelled = _SEA_FLOOR_STANDARD_NAME.fullmatch(get_attribute(variable, "standard_name"))
        is_named = name in ("h", "deptho") and variable.ndim == 2
        in_metres = METRE_UNIT.fullmatch(get_attribute(variable, "units") or "m")
        if (is_labelled or is_named) and in_metres:
            floor = _load_on_subset(variable, subset)
            if floor is not None:
                return -floor if np.nansum(floor) < 0 else floor
    return None


def load_level_depths(
    dataset: xarray.Dataset, dim: str | None, subset: Subset
) -> np.ndarray | None:
    """Return a three-dimensional depth coordinate (level, y, x), if there is one in metres."""
    dims = dim, *subset.grid.dims
    for name, variable in dataset.variables.items():
        is_depth = (
            get_attribute(variable, "standard_name") in ("depth", "altitude") or name == "depth"
        )
        in_metres = METRE_UNIT.fullmatch(get_attribute(variable, "units"))
        if is_depth and in_metres and {*dims} <= {*variable.dims}:
            depths = subset.select_nodes(load_static_field(variable, dims))
            return -depths if np.nansum(depths) < 0 else depths
    return None


def compute_parametric_depths(
    dataset: xarray.Dataset, name: str | None, dim: str | None, s: np.ndarray, subset: Subset
) -> tuple[np.ndarray, np.ndarray] | None:
    """Evaluate the CF formula of a sigma or s-coordinate, for the sea at rest.

    Parameters
    ----------
    dataset
        It supplies the formula's terms.
    name, dim, s
        The dimensionless vertical coordinate and its dimension, if they exist, and its values.
    subset
        The nodes at which to evaluate the formula.

    Returns
    -------
    tuple or None
        The depths (level, y, x) and the sea floor (y, x), in metres and positive downward; None
        if the dataset does not determine them.
    """
    axis = dataset.variables[name] if name else xarray.Variable((), 0)
    formula = re.findall(r"(\w+)\s*:\s*(\S+)", get_attribute(axis, "formula_terms"))
    sources = {term.lower(): source for term, source in formula}
    floor = _load_on_subset(dataset.variables.get(sources.get("depth")), subset)
    floor = load_sea_floor(dataset, subset) if floor is None else floor
    if floor is None:
        return None

    def load_term(*names: str) -> np.ndarray | None:
        """Load the first of `names` that exists. Some ROMS variants use global attributes."""
        for each in names:
            if each in dataset.variables:
                return load_static_field(dataset.variables[each], [dim]).squeeze()
            if each in dataset.attrs:
                return np.squeeze(dataset.attrs[each]).astype(float)
        return None

    terms = {term: load_term(sources[term]) for term in sources.keys() - {"eta", "depth"}}
    for term, names in ("c", ("Cs_r", "Cs_rho")), ("depth_c", ("hc",)):
        terms[term] = load_term(*names) if terms.get(term) is None else terms[term]
    standard_name = get_attribute(axis, "standard_name")
    if terms["c"] is not None and terms["depth_c"] is not None:
        transform = load_term("Vtransform")
        # The first transform is invalid if hc exceeds the minimum depth.
        if transform is None and not standard_name.startswith("ocean_"):
            is_second_transform = dataset.attrs.get("VertCoordType") == "NEW"
            transform = (
                np.array(2) if is_second_transform or terms["depth_c"] > np.nanmin(floor) else None
            )
        if transform is not None:
            standard_name = f"ocean_s_coordinate_g{transform:.0f}"
    elif name and name.lower() == "sigma":
        standard_name = standard_name or "ocean_sigma_coordinate"
    if standard_name == "ocean_sigma_coordinate":
        terms["sigma"] = -np.abs(s)  # POM counts it downward
    elif standard_name.startswith("ocean_s_"):
        stated = load_term("sc_r")
        terms["s"] = s = s if stated is None or stated.size != s.size else stated
    else:
        return None
    a, b = terms.get("a"), terms.get("b")
    if standard_name == "ocean_s_coordinate" and a is not None and b is not None:
        # cf_xarray 0.11 multiplies by tanh(a / 2) here. At rest, this form equals generic form 1.
        bottom_term = np.tanh(a * (s + 0.5)) / (2 * np.tanh(a / 2)) - 0.5
        terms["c"] = (1 - b) * np.sinh(a * s) / np.sinh(a) + b * bottom_term
        standard_name = "ocean_s_coordinate_g1"
    variables: dict[str, tuple] = {
        term: (("level",)[: np.ndim(values)], values)
        for term, values in terms.items()
        if values is not None and np.size(values) in (1, len(s)) and np.isfinite(values).all()
    }
    variables["eta"] = (), 0.0, {"standard_name": "sea_surface_height_above_geoid"}
    variables["depth"] = ("y", "x"), floor, {"standard_name": "sea_floor_depth_below_geoid"}
    formula_terms = " ".join(f"{term}: {term}" for term in variables)
    attrs = {"standard_name": standard_name, "formula_terms": formula_terms, "axis": "Z"}
    model = xarray.Dataset(variables, {"level": ("level", s, attrs)})
    try:
        model.cf.decode_vertical_coords(outnames={"level": "height"})
    except KeyError, ValueError, NotImplementedError:
        return None
    return -model.variables["height"].set_dims(("level", "y", "x")).values, floor
