"""Export a flow for ParaView, a policy as ONNX, or plans as waypoints."""

from pathlib import Path
from typing import Annotated

from solver.common.files import RUNS_DIRECTORY, check_output_directory
from solver.common.outputs import find_available_directory, find_available_path, get_source_key
from workflows.command import Command, Result, format_paths
from workflows.inputs import detect_input_kind, get_output_stem, reject_inapplicable_options
from workflows.options import INPUT, OUTPUT


def export(
    file: Annotated[str, INPUT],
    /,
    *,
    out: Annotated[Path | None, OUTPUT] = None,
    frames: Annotated[int | None, OUTPUT] = None,
    name: Annotated[str | None, OUTPUT] = None,
    flow: Annotated[str | None, INPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
) -> Result:
    """Write a flow as an XDMF time series, a policy as an ONNX model, or plans as waypoints.

    Example: python -m workflows.export re400

    Parameters
    ----------
    file
        A policy file, a plan directory, a wake file, or a flow name such as street or re400.
    out
        For a flow, a directory; for a policy, a file. Default: in runs/, named after the input.
        For plans, a directory, or one .gpx, .geojson or .csv file. Default: the plan directory.
    frames
        For a flow: the number of time steps. Default: its stored frames, or 64 for a formula.
    name
        For plans: the name of the route. Default: the name of the flow.
    flow
        For plans: their flow, if it has been moved.
    force
        Replace files that were edited, or exported from another input.
    """
    kind = detect_input_kind(file, "wake", "policy")
    reject_inapplicable_options(
        kind, frames=(frames, "wake"), name=(name, "plan"), flow=(flow, "plan")
    )
    if kind == "plan":
        from optimal_control import export_waypoints

        return {"paths": export_waypoints(file, out, flow, name, force)}
    if kind == "policy":
        return {"paths": [_export_policy(file, out, force)]}
    return {"paths": _export_flow(file, out, frames, force)}


def _export_policy(file: str, out: Path | None, force: bool) -> Path:
    from navigation import export_onnx

    default_path = RUNS_DIRECTORY / f"{get_output_stem(file)}.onnx"
    path = out or find_available_path(default_path, get_source_key(file, RUNS_DIRECTORY), force)
    return export_onnx(file, path, force)


def _export_flow(file: str, out: Path | None, frames: int | None, force: bool) -> list[Path]:
    import wakes
    from wakes.paraview import SERIES_FILE, export_series, get_series_key

    if out:
        check_output_directory(Path(out))
    flow = wakes.load(file)
    default_name = f"{get_output_stem(file)}-paraview" + (f"-{frames}" if frames else "")
    main_file = RUNS_DIRECTORY / default_name / SERIES_FILE
    directory = out or find_available_directory(main_file, get_series_key(flow), force)
    return export_series(flow, directory, frames, force)


command = Command(export, format_paths)

if __name__ == "__main__":
    command.main()
