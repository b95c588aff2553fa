"""The manual's snippets run, page by page and in order, with less training and coarser grids."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import meshio
import numpy as np
import pytest
import xarray as xr

import navigation
import optimal_control
import wakes
from examples.make_forecast import forecast
from examples.make_piv import write_series
from solver.case import Case

ROOT = Path(__file__).parents[2]
SNIPPET = re.compile(r"(?:`(\w+\.toml)`[^\n]*\n\n)?^```(python|sh|toml)\n(.*?)^```", re.M | re.S)
PAGES = {
    path.relative_to(ROOT / "docs").as_posix(): snippets
    for path in sorted(ROOT.glob("docs/**/*.md"))
    if (snippets := SNIPPET.findall(path.read_text(encoding="utf-8")))
}
TRAINING_STEPS = 50_000
# Regular expressions and their replacements. They change the cost of a snippet, not what it calls.
REDUCTIONS = {
    r" --steps \S+": "",
    r"wakenav train": f"wakenav train --steps {TRAINING_STEPS}",
    r"--(seeds|first|test-cases) \d+": r"--\1 2",
    r"\bre[23]00\b": "re400",
    r"generate_wake --config": "generate_wake --re 100 --resolution 16 --config",
    r"wakenav swim": "wakenav swim --resolution 32 --run-time 2",
    r"wakenav study (?!.*--estimate)": "wakenav study --estimate ",  # test_study.py runs them
    r" --animate": "",  # the figure tests cover it
    r"Case\(re=150,": "Case(re=20, resolution=16,",
    r"resolution=128": "resolution=32",
    r"range\(20\)": "range(2)",
    r"points=10": "points=2",
    r"Task\(speed=0.925,": "Task(speed=0.925, max_steps=3,",
}
CLUSTER_COMMANDS = re.compile(r"\b(conda|mpiexec|srun|pip)\b")  # test_mpi.py covers these launchers


def write_ocean_files():
    """Write the files that the NetCDF page names, with their regions, dates and depths."""
    currents = forecast(cell=0.25, days=10)
    Path("agulhas").mkdir()
    agulhas = currents.assign_coords(
        longitude=currents.longitude + 49, time=xr.date_range("2002-01-01", periods=10)
    )
    for index in range(10):
        agulhas.isel(time=[index]).to_netcdf(f"agulhas/{index:02d}.nc")
    regional = currents.assign_coords(
        longitude=currents.longitude + 38,
        latitude=currents.latitude + 105,
        time=xr.date_range("2016-02-01", periods=10),
    ).expand_dims(depth=[0.0, 100.0, 300.0], axis=1)
    regional.depth.attrs.update(units="m", positive="down")
    regional.to_netcdf("roms_his.nc")


def write_laboratory_files():
    """Write a PIV series, and a ParaView collection of a travelling wave of period 1."""
    write_series(Path("piv"), 8)
    x, y = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 2, 17), np.linspace(0, 1, 9)))
    corners = np.flatnonzero((x < 2) & (y < 1))[:, None] + [0, 1, 18, 17]
    entries = []
    for index, t in enumerate(np.arange(48) / 12):
        velocity = np.column_stack([1 + 0 * x, 0.3 * np.sin(np.pi * (x - 2 * t)), 0 * x])
        mesh = meshio.Mesh(np.column_stack([x, y, 0 * x]), [("quad", corners)], {"U": velocity})
        mesh.write(f"{index}.vtu")
        entries.append(f'<DataSet timestep="{t}" file="{index}.vtu"/>')
    collection = f'<VTKFile type="Collection"><Collection>{"".join(entries)}</Collection></VTKFile>'
    Path("cylinder.pvd").write_text(collection)


def write_airfoil():
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    np.savetxt("naca2412.dat", np.column_stack([(1 + np.cos(angles)) / 2, 0.06 * np.sin(angles)]))


def write_plan_and_members():
    sea = wakes.from_dataset(forecast(cell=0.25, days=12)).save("sea.h5")
    task = navigation.Task(speed="0.4 m/s", arrival_radius="10 km")
    optimal_control.plan_many(sea, [[-21, -37, 3, 0, -23, -37]], task, out="leg")
    for seed in range(2):
        wakes.perturbed(sea, "3 cm/s", "60 km", "5 days", seed).save(f"members/{seed:02d}.h5")


INPUT_WRITERS = {
    "reference/flows.md": write_airfoil,
    "reference/forecasts.md": write_plan_and_members,
    "reference/importing.md": write_ocean_files,
    "reference/laboratory.md": write_laboratory_files,
}


def expand_pattern(word):
    return sorted(Path().glob(word)) if "*" in word else [word]


def run_shell_snippet(text, workflow, monkeypatch):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        match [str(each) for word in words for each in expand_pattern(word)]:
            case ["wakenav", name, *options]:
                assert workflow(name, *options), line
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
            case ["export", assignment]:
                monkeypatch.setenv(*assignment.split("="))
            case unknown:
                assert not unknown, f"cannot run {line!r}"


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, wake_400, workflow, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    Path("runs").mkdir()
    shutil.copy(wake_400.name, "runs/re400.h5")
    INPUT_WRITERS.get(page, lambda: None)()
    train = navigation.train
    monkeypatch.setattr(
        navigation,
        "train",
        lambda *arguments, **options: train(*arguments, **options | {"steps": TRAINING_STEPS}),
    )
    # A module with a source file, as a user's script is: custom code is hashed from its source.
    script = types.ModuleType("snippets")
    script.__file__ = str(Path("snippets.py").resolve())
    monkeypatch.setitem(sys.modules, "snippets", script)

    source = ""
    for file_name, language, text in PAGES[page]:
        for pattern, replacement in REDUCTIONS.items():
            text = re.sub(pattern, replacement, text)
        if language == "toml":
            settings = tomllib.loads(text)
            (Case if "bodies" in settings else navigation.Task)(**settings)
            Path(file_name or "unnamed.toml").write_text(text)
        elif language == "python" and "__main__" in text:
            Path("main.py").write_text(text)
            subprocess.run([sys.executable, "main.py"], check=True)
        elif language == "python":
            padded_text = "\n" * source.count("\n") + text
            Path(script.__file__).write_text(source := source + text)
            exec(compile(padded_text, script.__file__, "exec"), vars(script))
        elif not CLUSTER_COMMANDS.search(text):
            run_shell_snippet(text, workflow, monkeypatch)
