"""Compute a wake and store it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from solver.common.files import get_sibling_path
from workflows.command import Command, Result
from workflows.runners.mpi import get_mpi_rank_and_size, open_solver_backend

if TYPE_CHECKING:  # imported lazily, so that --help is fast
    from solver.case import Case

_FORCE_LABELS = {
    "strouhal": "Strouhal number",
    "drag_mean": "mean drag",
    "lift_mean": "mean lift",
    "lift_amplitude": "lift amplitude",
}
_MOTION_LABELS = {
    "torque_mean": "mean torque",
    "power_mean": "mean power",
    "amplitude": "heave amplitude",
}


def generate_wake(
    *,
    re: float | None = None,
    resolution: float | None = None,
    config: Path | None = None,
    run_time: float | None = None,
    record_time: float | None = None,
    out: Path | None = None,
    threads: int | None = None,
    ksp: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    force: bool = False,
) -> Result:
    """Simulate the flow past bodies until it converges, then store and plot it.

    Example: python -m workflows.generate_wake --re 400

    On several MPI ranks: mpiexec -n 4 python -m workflows.generate_wake --resolution 256

    Parameters
    ----------
    re
        Reynolds number, from 5 to 2000 for a body of size 1. Default: that of --config, or 400.
    resolution
        Cells per diameter on the bodies. Default: chosen from Re; 64 at Re 400.
    config
        A TOML file with a domain, bodies and motions. Default: the paper's cylinder.
    run_time
        Simulate exactly this long, in D/U, and store the flow even if it is still in a transient.
        Default: until the flow is classified as steady, periodic or irregular.
    record_time
        The duration to store of a wake that does not repeat. Default: 100 for bodies of size 1.
    out
        The wake file. Default: named after the settings, such as runs/re400.h5.
    threads
        Number of threads, which only large grids use. Default: one for each core or MPI rank.
    ksp
        Solve the elliptic equations with PETSc's KSP and these options, such as "-pc_type hypre",
        or "" for its defaults. Default: the direct solver, which is faster.
    force
        Recompute the wake, and replace any existing file.
    """
    from solver.case import Case
    from wakes.generate import generate

    options: dict[str, Any] = {"re": re, "resolution": resolution}
    options |= {"run_time": run_time, "record_time": record_time}
    overrides = {name: value for name, value in options.items() if value is not None}
    case = Case.from_toml(config, **overrides) if config else Case(**overrides)
    with open_solver_backend(threads, ksp) as backend:
        path = generate(case, out, force=force, backend=backend)
        return backend.run_on_root(lambda: _plot_and_report(case, path, force))


def _plot_and_report(case: Case, path: Path, force: bool) -> Result:
    import wakes
    from workflows.figures.wake import draw_wake
    from workflows.validation.references import PAPER_CYLINDER

    flow = wakes.load(path.resolve())
    return {
        "wake": path,
        "figure": draw_wake(flow, get_sibling_path(path, ".png"), force),
        "reference": PAPER_CYLINDER.get(case.re, {}) if case.has_paper_geometry else {},
        "blockage": case.blockage,
        "duration": flow.duration,
        "moving": [body.moves for body in case.bodies],
        "stream": case.stream,
        "one_off": case.is_aperiodic,
        **flow.results,
    }


def format_summary(result: Result) -> str:
    """Return the flow's regime and a table of each body's forces."""
    lines = [_describe_regime(result)]
    for index, body in enumerate(result["bodies"]):
        if len(result["bodies"]) > 1:
            lines.append(f"Body {index + 1}")
        for key, label in _FORCE_LABELS.items():
            if body[key] is not None:
                lines.append(f"  {label:<16}{body[key]:z8.4f}")
                if reference := result["reference"].get(key):
                    lines[-1] += f"   reference {reference:<6g} ({body[key] / reference - 1:+.1%})"
            elif result["regime"] != "steady":
                lines.append(f"  {label:<16}    none   (the lift has no clear shedding peak)")
        for key, label in _MOTION_LABELS.items():
            if key in body and result["moving"][index]:
                lines.append(f"  {label:<16}{body[key]:z8.4f}")
    if result["stream"]:
        lines.append(
            f"The blockage is {result['blockage']:.1%} of the width. Side walls raise St and drag "
            "above their values in unbounded flow; see docs/results/validation.md."
        )
    return "\n".join([*lines, f"Wrote {result['wake']} and {result['figure']}"])


def _describe_regime(result: Result) -> str:
    period, mismatch = result["period"], result["loop_mismatch"]
    record = f"the last {result['duration'] or 0:g} D/U are stored"
    if result["one_off"]:
        return f"The motion does not repeat, so {record}."
    return {
        "steady": "The flow is steady.",
        "periodic": f"The wake repeats every {period or 0:#.4g} D/U, within {mismatch:.3f} U.",
        "irregular": f"The wake does not repeat (it changes by {mismatch:.2f} U in a cycle), "
        f"so {record}.",
        "transient": f"The flow may still be in a transient when `run_time` ends the run at "
        f"t = {result['end_time']:.4g} (it changes by {mismatch:.3f} U in a cycle); {record}.",
    }[result["regime"]]


command = Command(generate_wake, format_summary, is_silent=lambda: get_mpi_rank_and_size()[0] > 0)

if __name__ == "__main__":
    command.main()
