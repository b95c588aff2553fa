"""Compare the solver and the planner with published results."""

from pathlib import Path

from solver.common.files import RUNS_DIRECTORY, check_output_directory
from solver.common.settings import make_unknown_name_error
from workflows.command import Command, Result


def validate(*names: str, out: Path = RUNS_DIRECTORY / "validation", force: bool = False) -> Result:
    """Run validation cases, compare each value with its reference, and plot the curves.

    Example: python -m workflows.validate re400 impulsive

    Parameters
    ----------
    names
        Fixed bodies: re200, re300, re400, re500, re600, re1000, axis, wide20, wide40, wide100,
        wide200, wide400, wide1000, spinning, square, pair, foil0, foil9, foil10, impulsive, grid,
        outlet. Moving bodies: surging, heaving, spring, turbine, added-mass, towed, twisting.
        Pressure: vortex, surface, force. Free swimming: fish, eel, slow-fish, momentum. Routes:
        circular, techy, gyres, vortices. Default: all of these, which takes several minutes. The
        slower cases grid-fine and wandering run only if named. The wakes are stored in runs/.
    out
        The directory for the plots.
    force
        Replace files in that directory that wakenav did not write.
    """
    from workflows.figures.validation import draw_report
    from workflows.validation.catalog import CASES, SLOW_CASES

    all_cases = CASES | SLOW_CASES
    selected_names = [name.lower() for name in names] or list(CASES)
    for name in selected_names:
        if name not in all_cases:
            raise make_unknown_name_error("case", name, list(all_cases))
    check_output_directory(Path(out))
    cases, figures = {}, []
    for name in selected_names:
        report = all_cases[name]()
        cases[name] = report.checks
        figures.append(draw_report(name, report, Path(out, f"{name}.png"), force))
    passed = all(check["verdict"] != "fail" for checks in cases.values() for check in checks)
    return {"cases": cases, "passed": passed, "figures": figures}


def format_summary(result: Result) -> str:
    """Return a table with one row for each check."""
    lines = [f"{'case':<11}{'quantity':<42}{'value':>9}{'reference':>11}{'tolerance':>11}  result"]
    for name, checks in result["cases"].items():
        for check in checks:
            reference = "" if check["reference"] is None else f"{check['reference']:g}"
            lines.append(
                f"{name:<11}{check['quantity']:<42}{check['value']:>9.4f}{reference:>11}"
                f"{check['tolerance'] or '':>11}  {check['verdict']}"
            )
    return "\n".join([*lines, f"Plots are in {result['figures'][0].parent}"])


command = Command(validate, format_summary)

if __name__ == "__main__":
    command.main()
