"""Convert a series of vector files, one for each frame, to a `GriddedSource`."""

from pathlib import Path

import numpy as np

from solver.errors import InputError
from wakes.preprocessing.extension import extend_into_body
from wakes.preprocessing.source import GriddedSource, GridFrames, Holes
from wakes.readers.file_series import (
    Paths,
    check_series_names,
    compute_numbered_times,
    get_directory_times,
    sort_by_number,
)
from wakes.readers.piv.gridding import MAX_VECTORS, arrange_on_grid
from wakes.readers.piv.units import resolve_units
from wakes.readers.piv.v_sign import check_v_sign
from wakes.readers.piv.vector_file import ColumnOptions, VectorField, read_vector_file

# In vectors. One bad interrogation window invalidates 3 × 3, so a thicker region is a mask.
_MIN_MASK_SIDE = 4
_PROGRAMS_WITHOUT_V_SIGN = ("OpenPIV", "a table")  # in the others, v points along y


def read_piv(
    paths: Paths,
    *,
    dt: float | str | None = None,
    units: str | None = None,
    pulse: float | str | None = None,
    flip_v: bool | None = None,
    u: str | None = None,
    v: str | None = None,
    reject_flags: str | int | None = None,
    holes: Holes | None = None,
) -> GriddedSource:
    """Read the vectors of a PIV program, OpenFOAM's raw samples, or plain tables of x, y, u, v.

    Parameters
    ----------
    paths
        One text file for each frame.
    dt, units, pulse, flip_v, u, v, reject_flags
        See `wakes.from_files`.
    holes
        If "gap", the regions that PIVlab marks with isNaN are not treated as bodies.

    Returns
    -------
    GriddedSource
        Invalid vectors are NaN, and masked regions are bodies.
    """
    files = sort_by_number(paths)
    check_series_names(files)
    if bool(u) != bool(v):
        raise InputError("a table has one column for each component; set both `u` and `v`")
    options = ColumnOptions({"u": u, "v": v} if u and v else {}, reject_flags)
    first = read_vector_file(files[0], options)
    is_simulated = first.layout.program == "OpenFOAM"
    if (vector_count := first.xy.shape[1] * len(files)) > MAX_VECTORS:
        raise InputError(
            f"the files hold {vector_count:,} vectors, over the limit of {MAX_VECTORS:,}; "
            "import fewer files"
        )
    notes = [f"Read {'' if is_simulated else 'PIV '}vectors from {first.layout.program}."]
    if first.flag_rule:
        notes.append(f"The flags that reject a vector are: {first.flag_rule} (`reject_flags`).")

    t = None
    if len(files) > 1:
        if is_simulated and dt is None and (times := get_directory_times(files)) is not None:
            files, t = [files[n] for n in times.argsort()], np.sort(times) - times.min()
            first = read_vector_file(files[0], options)
        else:
            t, time_notes = compute_numbered_times(files, dt)
            notes += time_notes
    scales = resolve_units(first.layout, units, None if t is None else dt, pulse)
    notes += scales.notes

    x, y, uv, is_masked = arrange_on_grid(files, _read_series(files, options, first))
    if np.isnan(uv).all():
        raise InputError(f"every vector of {files[0]} is marked invalid; check the PIV analysis")
    if flip_v is None and first.layout.program in _PROGRAMS_WITHOUT_V_SIGN:
        check_v_sign(x, y, uv)
    if is_simulated:
        is_masked = np.isnan(uv[:, 0])  # a solver has no cells inside a body
    elif first.layout.program == "PIVlab" and "invalid" in first.layout.columns and holes != "gap":
        is_masked |= _find_thick_regions(np.isnan(uv[:, 0]))
    if flip_v:
        notes.append("The sign of v is reversed (`flip_v`).")
    uv[:, 0] *= scales.speed
    uv[:, 1] *= -scales.speed if flip_v else scales.speed
    is_always_masked = np.asarray(is_masked.all(axis=0))
    has_moving_mask = not np.array_equal(is_always_masked, is_masked.any(axis=0))

    def read_frame(index: int) -> tuple[np.ndarray, np.ndarray]:
        u, v = uv[index]
        return extend_into_body(u, v, is_masked[index]) if has_moving_mask else (u, v)

    return GriddedSource(
        GridFrames(x * scales.length, y * scales.length, read_frame),
        t=t,
        units=scales.unit_system,
        solid=is_always_masked if is_always_masked.any() else None,
        moving=is_masked if has_moving_mask else (),
        measured=not is_simulated,
        notes=notes,
    )


def _read_series(
    files: list[Path], options: ColumnOptions, first: VectorField
) -> list[VectorField]:
    """Read the files after the first. Fields with the first's positions share its array."""
    fields = [first]
    for path in files[1:]:
        field = read_vector_file(path, options, first)
        if field.layout.units != first.layout.units:
            raise InputError(
                f"{path} and {files[0]} have different units; import the files of one run"
            )
        has_same_positions = np.array_equal(field.xy, first.xy)
        fields.append(field._replace(xy=first.xy) if has_same_positions else field)
    return fields


def _find_thick_regions(is_nan: np.ndarray) -> np.ndarray:
    """Extract the mask (y, x) from PIVlab's isNaN (frame, y, x), by morphological opening.

    PIVlab sets isNaN for masked and for rejected vectors alike.
    """
    from scipy import ndimage  # slow to import

    is_always_nan = is_nan.all(axis=0)
    core = ndimage.binary_opening(is_always_nan, np.ones((_MIN_MASK_SIDE, _MIN_MASK_SIDE), bool))
    return ndimage.binary_dilation(core, iterations=2, mask=is_always_nan)
