"""Plot or animate a flow, a policy, plans or a map."""

from pathlib import Path
from typing import Annotated

from solver.common.files import RUNS_DIRECTORY
from solver.common.outputs import find_available_path, get_source_key
from workflows.command import Command, Result, format_paths
from workflows.inputs import detect_input_kind, get_output_stem, reject_inapplicable_options
from workflows.options import CASES, INPUT, OUTPUT, create_option_group

FIGURES = create_option_group("Figures", 50)


def plot(
    file: Annotated[str, INPUT],
    /,
    *,
    flow: Annotated[str | None, INPUT] = None,
    cases: Annotated[Path | None, CASES] = None,
    case: Annotated[int | None, CASES] = None,
    t0: Annotated[str | None, CASES] = None,
    animate: Annotated[bool, FIGURES] = False,
    pressure: Annotated[bool, FIGURES] = False,
    optimal: Annotated[bool, FIGURES] = False,
    trade_off: Annotated[bool, FIGURES] = False,
    out: Annotated[Path | None, OUTPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
) -> Result:
    """Plot a flow's vorticity and forces, a policy's learning curve and paths, routes or a map.

    Example: python -m workflows.plot re400 --animate

    Parameters
    ----------
    file
        A policy file, a plan directory, a map, a wake file, or a flow name such as street or re400.
    flow
        For a policy or plans: the flow. [default: the one that they were made in]
    cases
        For a policy: a CSV table of cases. [default: the first few test cases]
    case
        For plans: the index of the case to plot. [default: the first six solved cases]
    t0
        For a map: the time or date to plot. [default: its first]
    animate
        Also write an animation, as a GIF.
    pressure
        For a flow: plot the pressure instead of the vorticity.
    optimal
        For a policy: add the minimum-time routes for comparison.
    trade_off
        For a minimum-energy plan: also plan for earlier deadlines, and write a table and a figure
        of the energy against the deadline.
    out
        The output directory. [default: beside a policy, plans or a map; runs/ for a flow]
    force
        Replace files that were edited, or that wakenav did not write.
    """
    kind = detect_input_kind(file, "wake", "policy", "map")
    reject_inapplicable_options(
        kind,
        optimal=(optimal or None, "policy"),
        cases=(cases, "policy"),
        pressure=(pressure or None, "wake"),
        case=(case, "plan"),
        flow=(flow, "policy", "plan"),
        trade_off=(trade_off or None, "plan"),
        t0=(t0, "map"),
    )
    # The figure modules are slow to import.
    if kind == "plan":
        from workflows.figures.plans import draw_plans

        paths = draw_plans(
            file,
            flow,
            case=case,
            animate=animate,
            trade_off=trade_off,
            output_directory=out,
            force=force,
        )
    elif kind == "map":
        from workflows.figures.time_maps import draw_map

        paths = draw_map(file, t0, animate=animate, output_directory=out, force=force)
    elif kind == "policy":
        from workflows.figures.policy import draw_policy

        paths = draw_policy(
            file, flow, cases, optimal=optimal, animate=animate, output_directory=out, force=force
        )
    else:
        paths = _plot_flow(file, pressure, animate, Path(out or RUNS_DIRECTORY), force)
    return {"paths": paths}


def _plot_flow(
    file: str, pressure: bool, animate: bool, output_directory: Path, force: bool
) -> list[Path]:
    import wakes
    from wakes.plotting import Quantity
    from workflows.figures.wake import animate_wake, draw_wake

    flow = wakes.load(file)
    if pressure:
        _ = flow.sampled_pressure  # raises an error that explains why a flow has no pressure
    quantity: Quantity = "pressure" if pressure else "vorticity"
    stem = get_output_stem(file) + ("-pressure" if pressure else "")

    def find_path(suffix: str) -> Path:
        source_key = get_source_key(flow.name, output_directory)
        return find_available_path(output_directory / (stem + suffix), source_key, force)

    paths = [draw_wake(flow, find_path(".png"), force, quantity)]
    if animate:
        paths.append(animate_wake(flow, find_path(".gif"), force, quantity))
    return paths


command = Command(plot, format_paths)

if __name__ == "__main__":
    command.main()
