"""Simulate a freely swimming fish, and measure and animate it."""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from solver.common.files import RUNS_DIRECTORY, check_output_directory, lock_output
from solver.common.progress import create_progress_bar
from workflows.command import Command, Result
from workflows.runners.mpi import get_mpi_rank_and_size, open_solver_backend

if TYPE_CHECKING:  # imported lazily, so that --help is fast
    from solver.cruise import Cruise

DEFAULT_FREQUENCY = 3.2
_FILE_NAMES = {"track": "track.csv", "figure": "swim.png", "film": "swim.gif"}  # by result key
_METRIC_LABELS = {
    "speed": "speed",
    "lengths_per_beat": "lengths per beat",
    "strouhal": "Strouhal number",
    "power": "power",
    "cost_of_transport": "cost of transport",
}
_ENDING_DESCRIPTIONS = {
    "settled": "The speed settled",
    "time": "The run reached its time limit",
    "edge": "A fish approached the edge of the domain, possibly before its speed settled,",
}


def swim(
    *,
    config: Path | None = None,
    re: float | None = None,
    resolution: float | None = None,
    run_time: float | None = None,
    out: Path | None = None,
    threads: int | None = None,
    force: bool = False,
) -> Result:
    """Simulate a swimming fish, and report its speed, Strouhal number, power and cost of transport.

    Example: python -m workflows.swim --config fish.toml

    Parameters
    ----------
    config
        A TOML file as for generate_wake, with at least one body whose shape is "fish".
        Default: a fish of length 1 and frequency 3.2, in fluid at rest.
    re
        Reynolds number, based on unit length and speed. Default: that of --config, or 400.
    resolution
        Cells per unit length on the fish. Default: 192 or 256 along its body.
    run_time
        Simulate the whole beats that fit in this time. Default: until the speed settles, or for
        40 beats.
    out
        The directory for the trajectory, figure and animation. Default: named after the settings,
        in runs/.
    threads
        Number of threads, which only large grids use. Default: one for each core.
    force
        Replace output files that were edited, or that belong to another case.
    """
    from solver.bodies import Fish
    from solver.case import Case
    from solver.common.checkpoints import Checkpoint
    from solver.common.code_hash import hash_code
    from solver.common.outputs import check_replaceable
    from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance, hash_json
    from solver.cruise import cruise, in_tank

    options: dict[str, Any] = {"re": re, "resolution": resolution, "run_time": run_time}
    overrides = {name: value for name, value in options.items() if value is not None}
    if config:
        case = Case.from_toml(config, **overrides)
    else:
        case = in_tank(Fish(frequency=DEFAULT_FREQUENCY), **overrides)
    if out:
        check_output_directory(Path(out))
    source_key = hash_json(case)
    directory = Path(out or RUNS_DIRECTORY / f"swim-{source_key}")
    paths = {key: directory / name for key, name in _FILE_NAMES.items()}
    provenance = Provenance("swim", case, {BUILT_IN_CODE_KEY: hash_code(cruise)})

    with open_solver_backend(threads, None) as backend, ExitStack() as stack:
        backend.run_on_root(lambda: stack.enter_context(lock_output(paths["track"])))
        for path in paths.values():
            backend.run_on_root(functools.partial(check_replaceable, path, source_key, force))
        checkpoint = Checkpoint(
            paths["track"], provenance, "wake checkpoint", force=force, backend=backend
        )
        stack.enter_context(checkpoint)
        bar_format = "t = {n:.2f} [{elapsed}]"
        with create_progress_bar(bar_format=bar_format, disable=backend.rank > 0, delay=1) as bar:
            result = cruise(case, backend, lambda t: bar.update(t - bar.n), checkpoint)
        backend.run_on_root(lambda: _write_outputs(result, paths, source_key, force))
    return {
        **result.fish[0],
        "fish": result.fish,
        "ending": result.ending,
        "beats": len(result.beats),
        "end_time": result.beats[-1, 0],
        "resolution": case.cells_per_unit,
        "cells": result.simulation.mesh.cell_count,
        **paths,
    }


def _write_outputs(result: Cruise, paths: dict[str, Path], source_key: str, force: bool) -> None:
    import numpy as np

    from solver.bodies.fish_surface import select_fish_surfaces
    from solver.common.outputs import format_csv, write_text
    from workflows.figures.fish import create_animation_figure, create_cruise_figure
    from workflows.figures.output import save_animation, save_figure

    simulation, rows = result.simulation, []
    t = [row[0] for row in simulation.body_history]
    for fish in select_fish_surfaces(simulation.surfaces):
        x, y, angle, power = (
            simulation.column(name)[:, fish.body_index] for name in ("x", "y", "angle", "power")
        )
        trajectory = np.column_stack([t, x, y, fish.initial_angle + angle, power])
        rows += [[fish.body_index + 1, *row] for row in trajectory.tolist()]
    table = format_csv(["body", "t", "x", "y", "theta", "power"], rows)
    write_text(paths["track"], table, source_key, force)
    save_figure(create_cruise_figure(result), paths["figure"], source_key, force)
    figure, redraw = create_animation_figure(result.frames)
    times = [frame.t for frame in result.frames]
    save_animation(figure, redraw, times, paths["film"], source_key, force)


def format_summary(result: Result) -> str:
    """Return why the run ended, and a table of each fish's metrics."""
    when = f"after {result['beats']} beats, at t = {result['end_time']:.4g}"
    ending = _ENDING_DESCRIPTIONS.get(result["ending"])
    lines = [f"{ending} {when}." if ending else f"The run stopped {when}: {result['ending']}."]
    for number, metrics in enumerate(result["fish"], 1):
        if len(result["fish"]) > 1:
            lines.append(f"Fish {number}")
        lines += [f"  {label:<18}{metrics[key]:9.4g}" for key, label in _METRIC_LABELS.items()]
    return "\n".join([*lines, f"Wrote {', '.join(str(result[key]) for key in _FILE_NAMES)}"])


command = Command(swim, format_summary, is_silent=lambda: get_mpi_rank_and_size()[0] > 0)

if __name__ == "__main__":
    command.main()
