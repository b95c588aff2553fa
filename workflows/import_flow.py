"""The import_flow command: convert ocean, PIV or CFD files to a stored flow."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from solver.common.files import RUNS_DIRECTORY, get_sibling_path, prepare_output
from solver.errors import InputError
from workflows.command import Command, Quantities, Result
from workflows.options import INPUT, OUTPUT, create_option_group

_NETCDF = create_option_group("NetCDF files", 20)
_PIV = create_option_group("PIV files", 30)
_MISSING_DATA = create_option_group("Missing data", 40)
_MAX_NAME_LENGTH = 40  # of the part of the default file name that comes from the input


def import_flow(
    *files: Annotated[Path, INPUT],
    u: Annotated[str | None, INPUT] = None,
    v: Annotated[str | None, INPUT] = None,
    dt: Annotated[str | None, INPUT] = None,
    period: Annotated[str | None, INPUT] = None,
    units: Annotated[str | None, INPUT] = None,
    depth: Annotated[Quantities, _NETCDF] = None,
    level: Annotated[int | None, _NETCDF] = None,
    box: Annotated[tuple[float, float, float, float] | None, _NETCDF] = None,
    dates: Annotated[tuple[str, str] | None, _NETCDF] = None,
    components: Annotated[Literal["east", "grid"] | None, _NETCDF] = None,
    mask: Annotated[str | None, _NETCDF] = None,
    pulse: Annotated[str | None, _PIV] = None,
    flip_v: Annotated[bool | None, _PIV, Parameter(negative="--no-flip-v")] = None,
    reject_flags: Annotated[str | None, _PIV] = None,
    zeros: Annotated[Literal["missing", "water"] | None, _MISSING_DATA] = None,
    holes: Annotated[Literal["solid", "gap"] | None, _MISSING_DATA] = None,
    max_fill_error: Annotated[float | None, _MISSING_DATA] = None,
    out: Annotated[Path | None, OUTPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
) -> Result:
    """Import ocean currents, PIV measurements or CFD results as a flow, and plot it.

    Example: python -m workflows.import_flow agulhas/*.nc --depth 0 200 --out agulhas.h5

    Parameters
    ----------
    files
        NetCDF, PIV text, VTK or XDMF files, or a directory of them.
    u
        The variable or column that holds u, or both components. [default: from the metadata]
    v
        The variable or column that holds v.
    dt
        The interval between frames, such as "5 ms". [default: from the metadata]
    period
        Make the flow periodic with this period, or "auto" to estimate it. [default: not periodic]
    units
        The files' units, such as cm/s or mm,m/s. [default: from the metadata]
    depth
        A depth in metres, or two depths to average between, as for a glider's dive.
        [default: the top level]
    level
        The index of one vertical level, from 0, instead of --depth.
    box
        The region to read: west, east, south, north. [default: all]
    dates
        The first and last date to read, in UTC. [default: all]
    components
        Whether u points east or along a curvilinear grid. [default: from the metadata]
    mask
        The variable that marks land: NAME, NAME=VALUE or none. [default: from the metadata]
    pulse
        The interval between the two images of a pair, if the files hold displacements.
    flip_v
        Reverse v, or keep it without a check.
        [default: keep it, but stop if the divergence contradicts its sign]
    reject_flags
        The flags that mark an invalid vector: nonzero, zero, none, or a bit mask.
        [default: the PIV program's convention]
    zeros
        Whether exact zeros are missing data (land, if in every frame) or still water.
        [default: inferred from the data]
    holes
        Whether regions that always or repeatedly lack data are obstacles, or gaps to fill.
        [default: inferred from the data]
    max_fill_error
        The largest hold-out error of a filled gap, as a fraction of the rms speed. [default: 0.15]
    out
        The output file. [default: in runs/, named after the input and a hash of its data]
    force
        Replace an existing output file.
    """
    import wakes
    from solver.common.provenance import Provenance
    from workflows.figures.imported import draw_imported_flow

    if depth and not files:  # --depth preceded the files, and consumed them
        files = tuple(Path(token) for token in depth if Path(token).exists())
        depth = [token for token in depth if Path(token) not in files]
    prepare_output(out or RUNS_DIRECTORY / "flow.h5")
    if out and out.exists() and any(path.exists() and out.samefile(path) for path in files):
        raise InputError(f"{out} is one of the input files; choose another `out` path")
    flow = wakes.from_files(
        files,
        u=u,
        v=v,
        dt=dt,
        period=period,
        units=units,
        depth=depth,
        level=level,
        box=box,
        dates=dates,
        components=components,
        mask=mask,
        pulse=pulse,
        flip_v=flip_v,
        reject_flags=reject_flags,
        zeros=zeros,
        holes=holes,
        max_fill_error=max_fill_error,
    )
    path = out or Provenance("wake", flow.settings, flow.code).get_default_path(_derive_name(files))
    flow.save(path, force)
    return {
        "flow": path,
        "figure": draw_imported_flow(flow, path, get_sibling_path(path, ".png"), force),
        "nodes": [len(flow.tables[axis]) for axis in "xy"],
        "on_globe": flow.on_globe,
        "units": flow.units._asdict(),
        "dates": flow.epoch and [flow.date_of(0), flow.date_of(flow.duration or 0)],
    } | flow.results


def _derive_name(files: tuple[Path, ...]) -> str:
    """Return the common prefix of the file names or, if it has no word, their directory's name."""
    prefix = os.path.commonprefix([path.stem for path in files])  # noqa: RUF071
    name = prefix if re.search("[a-zA-Z]{2}", prefix) else files[0].resolve().parent.name
    return re.sub(r"[^\w-]+", "-", name)[:_MAX_NAME_LENGTH].strip("-_") or "flow"


def format_summary(result: Result) -> str:
    """Describe how the files were interpreted, and the flow that was written."""
    units, (west, east, south, north) = result["units"], result["bounds"]
    x_name, y_name, length_unit = (
        ("longitude", "latitude", "") if result["on_globe"] else ("x", "y", units["length"])
    )
    if result["period"]:
        time_range = f"looped with a period of {result['period']:.5g} {units['time']}"
    elif result["duration"] is None:
        time_range = "so the flow is steady"
    elif result["dates"]:
        time_range = "from {} to {}".format(*result["dates"])
    else:
        time_range = f"over {result['duration']:.6g} {units['time']}"
    fill_error = result.get("fill_error")
    lines = [
        *result["notes"],
        "  grid       {} × {}".format(*result["nodes"])
        + f", {x_name} {west:.6g} to {east:.6g}, {y_name} {south:.6g} to {north:.6g} {length_unit}",
        f"  frames     {result['frames']}, {time_range}",
        f"  max speed  {result['top_speed']:.3g} {units['speed']}",
        f"  solid      {result['solid_share']:.1%} of the nodes",
        f"  filled     {result['filled_share']:.2%} of the vectors in the fluid"
        + (f", with a hold-out error of {fill_error:.1%}" if fill_error else "")
        + (f"; {result['outliers']} were outliers" if result["outliers"] else ""),
        f"Wrote {result['flow']} and {result['figure']}",
    ]
    return "\n".join(line.rstrip() for line in lines)


command = Command(import_flow, format_summary)

if __name__ == "__main__":
    command.main()
