"""The ways to start a command, and its isolation from the files around it."""

import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from workflows.__main__ import COMMANDS
from workflows.runners.mpi import get_mpi_rank_and_size

ROOT = Path(__file__).parents[2]


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.fixture(params=["wakenav plan", "-m workflows plan", "-m workflows.plan"])
def plan_command(request, tmp_path_factory):
    """Python's arguments for each way to start `plan`. The script is like the one pip installs."""
    entry = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["wakenav"]
    module, function = entry.split(":")
    script = tmp_path_factory.mktemp("bin") / "wakenav"
    script.write_text(f"from {module} import {function}\n{function}()")
    return [script if token == "wakenav" else token for token in request.param.split()]


@pytest.mark.slow
def test_commands_and_workers_ignore_files_in_the_working_directory(plan_command, in_scratch):
    for name in "solver", "wakes", "navigation":
        Path(f"{name}.py").write_text("raise SystemExit('mine')")
    Path("ipopt.opt").write_text("max_iter 0\nprint_level 5\n")
    Path("cases.csv").write_text("x,y,theta,t0,target_x,target_y" + "\n-8,0,2,0,-10,1" * 8)
    process = run_python(*plan_command, "--flow", "uniform", "--cases", "cases.csv", "--json")
    assert process.returncode == 0, process.stderr
    summary = Path(json.loads(process.stdout)["folder"], "summary.csv").read_text()
    assert summary.count("solved") == 8 and "search's route" not in summary


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_during_the_imports_gives_one_line(plan_command, tmp_path):
    (tmp_path / "cyclopts.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    process = run_python(
        *plan_command,
        env=os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    )
    assert (process.returncode, process.stderr) == (130, "error: interrupted\n")


def test_importing_workflows_leaves_a_users_path_and_signal_handler_unchanged(in_scratch):
    Path("mine").mkdir()
    Path("mine/__main__.py").touch()
    Path("mine/__init__.py").write_text(
        "import signal, sys; state = lambda: (signal.getsignal(2), sys.path[:])\n"
        "before = state(); import workflows; assert state() == before"
    )
    assert run_python("-m", "mine", "workflows").returncode == 0


@pytest.mark.parametrize("package", ["wakes", "navigation", "optimal_control"])
def test_the_import_error_explains_that_a_users_solver_py_shadows_the_package(package, in_scratch):
    Path("solver.py").touch()
    last_line = run_python("-c", f"import {package}").stderr.splitlines()[-1]
    assert last_line.startswith("ImportError") and "solver.py hides" in last_line


def test_hyphenated_names_the_version_and_misspelt_names():
    assert "--resolution" in run_python("-m", "workflows", "generate-wake", "--help").stdout
    assert (
        importlib.metadata.version("wakenav") in run_python("-m", "workflows", "--version").stdout
    )
    process = run_python("-m", "workflows", "trian")
    assert (process.returncode, process.stdout) == (
        2,
        "",
    ) and "did you mean 'train'" in process.stderr


def test_the_command_list_matches_the_command_modules():
    listing = run_python("-m", "workflows").stdout
    names = {line.split()[0] for line in listing.splitlines() if line.startswith("  ")}
    sources = {path.stem: path.read_text("utf-8") for path in ROOT.glob("workflows/*.py")}
    assert names == {name for name, source in sources.items() if "command.main()" in source}
    assert {"generate_wake", "train", "evaluate", "plan", "validate", "plot", "export"} <= names


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_of_each_command_has_an_example(name, capsys):
    importlib.import_module(f"workflows.{name}").command.execute(["--help"])
    assert f"Example: python -m workflows.{name}" in capsys.readouterr().out


def test_help_imports_no_slow_library():
    program = (
        "import importlib, sys; from workflows.__main__ import COMMANDS\n"
        "for name in COMMANDS:\n"
        "    importlib.import_module(f'workflows.{name}').command.execute(['--help'])\n"
        "print({'numba', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    process = run_python("-c", program)
    assert process.stdout.endswith("\nset()\n"), process.stderr


@pytest.mark.parametrize(
    ("pmi_variables", "expected"),
    [({}, (0, 1)), ({"PMIX_RANK": "1"}, (1, 2)), ({"PMI_RANK": "1", "PMI_SIZE": "2"}, (1, 2))],
)
def test_slurm_tasks_are_ranks_only_under_pmi(pmi_variables, expected, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            os, "environ", {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"} | pmi_variables
        )
        rank_and_size = get_mpi_rank_and_size()
    assert rank_and_size == expected


def test_a_missing_mpi_library_gives_one_error(workflow_process, tmp_path):
    (tmp_path / "fake").mkdir()
    (tmp_path / "fake/mpi4py.py").write_text("raise RuntimeError('cannot load MPI library')")
    environment = {
        "PMI_RANK": "0",
        "PMI_SIZE": "2",
        "PYTHONPATH": f"{tmp_path}/fake{os.pathsep}{ROOT}",
    }
    assert "no MPI library" in workflow_process("generate_wake", status=2, environment=environment)
