"""Select the two variables that hold the current, and determine their direction."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import xarray

from solver.errors import InputError
from wakes.readers.netcdf.decoding import get_attribute

Components = Literal["east", "grid"]

# For files without standard names, in order of preference.
_CONVENTIONAL_NAMES = (
    ("utotal", "vtotal"),
    ("uo", "vo"),
    ("water_u", "water_v"),
    ("eastward_eulerian_current_velocity", "northward_eulerian_current_velocity"),
    ("u_eastward", "v_northward"),
    ("vozocrtx", "vomecrty"),
    ("uoce", "voce"),
    ("urot", "vrot"),
    ("uvel", "vvel"),
    ("ucur", "vcur"),
    ("ewct", "nsct"),
    ("u_velocity", "v_velocity"),
    ("u", "v"),
    ("velocity[0]", "velocity[1]"),
    ("u_sur_eastward", "v_sur_northward"),
    ("u_sur", "v_sur"),
    ("uos", "vos"),
    ("ssu", "ssv"),
    ("sozocrtx", "somecrty"),
    ("ugos", "vgos"),
    ("ubar_eastward", "vbar_northward"),
    ("ubar", "vbar"),
    ("utide", "vtide"),
)
# The part of the current that a conventional name of u denotes, if it is not the total.
_PARTIAL_NAMES = {
    "ugos": "geostrophic",
    "ubar": "barotropic",
    "ubar_eastward": "barotropic",
    "utide": "tidal",
}
# Any other word in a standard name, such as "geostrophic", denotes a part of the current.
_TOTAL_WORDS = {"eastward", "x", "sea", "water", "velocity", "surface", "at", "u", "location"}
# Velocities of the wind, of waves (Stokes drift) and of sea ice.
_NOT_CURRENT = re.compile(r"wind|stokes|(\b|_)(ice|air)(\b|_)")
# Standard names of other quantities, and of velocities that cannot be used as the current.
_NOT_VELOCITY = re.compile(
    r"^(?!.*(velocity|current|momentum))[a-z]+(_[a-z]+){2,}$"
    r"|_flag|standard_error|assuming_.*_geoid|bolus|eddy|westward|southward"
)


class _Candidate(NamedTuple):
    u: str
    v: str
    part: str  # which part of the current, or "" for the total


def split_vector_variable(dataset: xarray.Dataset, name: str) -> xarray.Dataset:
    """Add NAME[0] and NAME[1] if the variable `name` holds both components."""
    variable = dataset.variables.get(name)
    if variable is None or variable.ndim < 3:
        return dataset
    dims = [
        str(dim)
        for dim, size in variable.sizes.items()
        if size in (2, 3) and not re.fullmatch(r"(?i)[xyzt]|.*(time|depth|lon|lat|lev).*", str(dim))
    ]
    dims = [dim for dim in dims if re.search("(?i)comp|vec|dir", dim)] or dims
    if len(dims) != 1:
        return dataset
    indices = [0, 1]
    if dims[0] in dataset.variables and dataset.variables[dims[0]].dtype.kind in "OSU":
        labels = [label[:1].lower() for label in dataset[dims[0]].values.astype(str)]
        matches = [[n for n, label in enumerate(labels) if label in s] for s in ("uxe", "vyn")]
        indices = [match[0] for match in matches] if all(matches) else indices
    components = {f"{name}[{k}]": variable.isel({dims[0]: n}) for k, n in enumerate(indices)}
    return dataset.assign(components)


def select_velocity_names(
    datasets: Sequence[xarray.Dataset], u: str | None, v: str | None, needs_levels: bool
) -> tuple[str, str, str]:
    """Return the names of u and v, and which part of the current they are ("" for the total).

    `u` and `v` are the user's selection, if any. With `needs_levels`, a current that has a vertical
    dimension is preferred to a surface current.
    """
    fields = {
        str(name): dataset.variables[name]
        for dataset in datasets
        for name in dataset.data_vars
        if dataset.variables[name].ndim >= 2
    }
    listing = ", ".join(list(fields)[:30]) or "no gridded variables"
    if v is None and f"{u}[0]" in fields:
        return f"{u}[0]", f"{u}[1]", ""
    if u or v:
        if u is None or v is None or u == v or not {u, v} <= fields.keys():
            raise InputError(f"`u` and `v` must name two different variables among {listing}")
        return u, v, ""
    if any("radial_sea_water" in get_attribute(each, "standard_name") for each in fields.values()):
        raise InputError(
            "the data are one radar's radial velocities, which do not determine the current; "
            "import total vectors, or select the variables with `u` and `v`"
        )
    candidates = _list_candidates(fields)
    if not candidates:
        raise InputError(
            f"cannot identify the two components of the current among {listing}; "
            "select them with `u` and `v`, and include the files of both"
        )
    totals = [each for each in candidates if not each.part]
    if needs_levels:
        totals.sort(key=lambda each: -fields[each.u].ndim)
    # Copernicus's merged product labels its tide-free uo as the total current.
    if not totals or {each.u for each in candidates} == {"uo", "utide"}:
        if len({each.part for each in candidates}) > 1:
            options = " or ".join(f"`u={each.u!r}` `v={each.v!r}`" for each in candidates)
            raise InputError(
                f"the data hold parts of the current but not their total; select one with "
                f"{options}, or add them in xarray and use wakes.from_dataset"
            )
        return candidates[0]
    return totals[0]


def _list_candidates(fields: Mapping[str, xarray.Variable]) -> list[_Candidate]:
    """Return the pairs of variables that may be the current, in order of preference."""
    standard_names = {
        name: _get_standard_name(field)
        for name, field in fields.items()
        if not _NOT_VELOCITY.search(get_attribute(field, "standard_name"))
        # A sea-water standard name overrides a long name such as "geostrophic + wind driven".
        and not _NOT_CURRENT.search(
            _get_standard_name(field).partition("_due_to")[0] or _describe_variable(name, field)
        )
    }
    by_lower_case = {name.lower(): name for name in standard_names}
    pairs = [
        (by_lower_case[u], by_lower_case[v])
        for u, v in _CONVENTIONAL_NAMES
        if {u, v} <= by_lower_case.keys()
    ]
    for east in dict.fromkeys(standard_names.values()):
        north = re.sub(r"(?<![a-z])x_", "y_", east.replace("eastward", "northward"))
        north = north.replace("_u_", "_v_")
        u_names, v_names = (
            [n for n, each in standard_names.items() if each == s] for s in (east, north)
        )
        if north == east or not (u_names and v_names) or any(u in u_names for u, _ in pairs):
            continue
        if len(u_names) + len(v_names) > 2 and not _get_part(u_names[0], east):
            raise InputError(
                f"{', '.join(u_names)} and {', '.join(v_names)} are all labelled as the current; "
                "select two with `u` and `v`"
            )
        pairs.append((u_names[0], v_names[0]))

    def get_sort_key(pair: tuple[str, str]) -> tuple[bool, ...]:
        name, standard_name = pair[0].lower(), standard_names[pair[0]]
        is_surface = "surface" in standard_name
        return name != "utotal", not standard_name, is_surface, "eastward" not in standard_name

    return [
        _Candidate(u, v, _get_part(u, standard_names[u]))
        for u, v in sorted(pairs, key=get_sort_key)
    ]


def _get_standard_name(field: xarray.Variable) -> str:
    """Return the standard name of a sea-water velocity, which NEMO writes as `long_name`."""
    for key in "standard_name", "long_name":
        match = re.match(r"\w*sea_water\w*_velocity\w*", get_attribute(field, key))
        if match:
            return match[0]
    return ""


def _get_part(name: str, standard_name: str) -> str:
    """Return which part of the current a variable is, such as "tidal"; "" for the total."""
    words = [word for word in standard_name.split("_") if word not in _TOTAL_WORDS]
    return " ".join(words) or _PARTIAL_NAMES.get(name.lower(), "")


def _describe_variable(name: str, field: xarray.Variable) -> str:
    labels = name, get_attribute(field, "standard_name"), get_attribute(field, "long_name")
    return " ".join(labels).lower()


def get_stated_components(name: str, field: xarray.Variable) -> Components | None:
    """Return "east" if u is labelled as eastward, "grid" if as along the grid, or else None.

    The standard name takes precedence over the variable's name and long name.
    """
    for label in get_attribute(field, "standard_name"), _describe_variable(name, field):
        is_east = re.search(r"eastward|\beast(ern)? (comp|vel|cur)|^(u_?east|ewct|urot)", label)
        is_grid = re.search(r"(\b|_)(x|xi|i)(\b|_)|^[sv]ozocrtx", label)
        if bool(is_east) != bool(is_grid):
            return "east" if is_east else "grid"
        if not is_east and "u-momentum" in label:
            return "grid"
    return None
