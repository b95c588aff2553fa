"""Runs on real MPI ranks. These need the conda environment, and are skipped without it."""

import importlib.util
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import wakes
from solver.case import Case
from wakes.generate import generate

HAS_PETSC = importlib.util.find_spec("petsc4py") is not None
needs_petsc = pytest.mark.skipif(not HAS_PETSC, reason="needs petsc4py")


@pytest.fixture
def mpiexec(monkeypatch, in_scratch):
    """Returns a function that gives the launcher's arguments for a number of ranks."""
    monkeypatch.setenv("OMPI_MCA_btl", "self,sm")
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")  # there may be more ranks than cores
    executable = str(Path(sys.executable).with_name("mpiexec"))
    return lambda rank_count: [executable, "--oversubscribe", "-n", str(rank_count)]


def run_program(launcher, program):
    arguments = [*launcher, sys.executable, "-c", program]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300)


@cache
def compute_serial_wake(**settings):
    return wakes.load(generate(Case(**settings)))


def assert_matches_serial_wake(path, **settings):
    parallel, serial = wakes.load(path), compute_serial_wake(**settings)
    for quantity in "strouhal", "drag_mean", "lift_amplitude":
        assert parallel.results[quantity] == pytest.approx(serial.results[quantity], rel=0.002)
    points = np.linspace(-24, 8, 300), np.linspace(-8, 8, 150)[:, None], 1.0
    assert np.abs(parallel.velocity(*points) - serial.velocity(*points)).max() < 0.01


@needs_petsc
@pytest.mark.parametrize("rank_count", [2, 3, 4])
def test_wake_matches_serial_run(workflow_process, mpiexec, rank_count):
    options = "--re", 100, "--out", "wake.h5"
    result = workflow_process("generate_wake", *options, launcher=mpiexec(rank_count))
    assert result["ranks"] == rank_count
    assert_matches_serial_wake("wake.h5", re=100)


@needs_petsc
@pytest.mark.parametrize(
    ("rank_count", "options"),
    [
        (1, ""),
        (2, ""),
        (2, "-pc_type hypre"),
        (2, "-pc_type cholesky -pc_factor_mat_solver_type mumps"),
    ],
)
def test_ksp_matches_direct_solver(mpiexec, rank_count, options):
    program = f"""
import numpy as np
from solver.case import Case
from solver.mesh.petsc import PetscBackend
from solver.simulation import Simulation
runs = [Simulation(Case(re=30), PetscBackend(1, options)) for options in (None, {options!r})]
for run in runs:
    run.start()
    for _ in range(4):
        run.advance()
np.testing.assert_allclose(runs[0].force_history, runs[1].force_history, atol=2e-3)
"""
    process = run_program(mpiexec(rank_count), program)
    assert process.returncode == 0, process.stderr


MOVING_CASE = """
re = 100
resolution = 32
domain = [-8, 4, -4, 4]
run_time = 12
[[bodies]]
shape = "naca"
heave = { amplitude = 0.2, frequency = 0.4 }
pitch = { amplitude = 20, frequency = 0.4, phase = 90 }
[[bodies]]
centre = [-2, 0.3]
spring = { mass = 2, frequency = 0.3 }
"""


@needs_petsc
def test_moving_bodies_and_pressure_match_serial_run(workflow_process, mpiexec):
    Path("case.toml").write_text(MOVING_CASE)
    options = "--config", "case.toml", "--out", "wake.h5"
    workflow_process("generate_wake", *options, launcher=mpiexec(3))
    parallel, serial = wakes.load("wake.h5"), wakes.load(generate(Case.from_toml("case.toml")))
    np.testing.assert_allclose(parallel.tables["bodies"], serial.tables["bodies"], atol=0.01)
    points = np.linspace(-8, 4, 300), np.linspace(-4, 4, 200)[:, None], 5.0
    is_fluid = serial.clearance(*points) > 0
    for name in "velocity", "pressure", "clearance":
        difference = getattr(parallel, name)(*points) - getattr(serial, name)(*points)
        assert np.abs(difference[..., is_fluid]).max() < 0.02


@needs_petsc
def test_fish_matches_serial_run(workflow, workflow_process, mpiexec):
    arguments = "swim", "--resolution", 64, "--run-time", 1
    parallel = workflow_process(*arguments, "--out", "parallel", launcher=mpiexec(2))
    serial = workflow(*arguments)
    for quantity in "speed", "power":
        assert parallel[quantity] == pytest.approx(serial[quantity], rel=0.005)


# The failure is injected into the progress bar, which is called after every step. A disabled bar
# does not count, so its increment is the simulation's time.
FAIL_ON_ONE_RANK = """
import tqdm
from mpi4py import MPI
from solver.common import checkpoints
from workflows.generate_wake import generate_wake
checkpoints.MIN_INTERVAL, update = 0.05, tqdm.tqdm.update
def update_or_fail(bar, t):
    if MPI.COMM_WORLD.rank == 1 and t > 35:
        raise MemoryError
    update(bar, t)
tqdm.tqdm.update = update_or_fail
generate_wake(re=100, resolution=16, out="wake.h5")
"""


@needs_petsc
def test_failure_on_one_rank_aborts_all_and_other_rank_count_resumes(workflow_process, mpiexec):
    process = run_program(mpiexec(2), FAIL_ON_ONE_RANK)
    assert process.returncode == 1 and process.stderr.count("error on rank 1: MemoryError") == 1
    assert Path("wake.h5.checkpoint").exists() and not Path("wake.h5").exists()
    options = "--re", 100, "--resolution", 16, "--out", "wake.h5"
    workflow_process("generate_wake", *options, launcher=mpiexec(3))
    assert_matches_serial_wake("wake.h5", re=100, resolution=16)


FAIL_TO_START_PETSC = """
import petsc4py
from mpi4py import MPI
from workflows.generate_wake import generate_wake
def raise_mpi_error(*arguments):
    raise RuntimeError("General MPI error")
if MPI.COMM_WORLD.rank == 1:
    petsc4py.__getattr__ = raise_mpi_error
generate_wake(re=20)
"""


@needs_petsc
def test_petsc_startup_failure_on_one_rank_aborts_all(mpiexec):
    process = run_program(mpiexec(2), FAIL_TO_START_PETSC)
    assert process.returncode == 1 and "PETSc did not start" in process.stderr


@needs_petsc
def test_benchmark_counts_traffic_on_same_mesh_as_serial_run(mpiexec):
    program = """
from benchmarks import ranks
ranks.CASES["tiny"] = 32, (-2, -1, 1, 1), 1
ranks.measure_case("tiny", {!r})
"""
    serial = json.loads(run_program([], program.format("serial")).stdout)
    parallel = json.loads(run_program(mpiexec(2), program.format("mpi")).stdout)
    assert parallel["cells"] == serial["cells"]
    assert min(parallel[kind] for kind in ("halo", "transfers", "sums", "moments")) > 0


@needs_petsc
@pytest.mark.parametrize(
    ("options", "message"),
    [(("--out", "notes.h5"), "--force"), (("--ksp", "-pc_type none_such"), "PETSc")],
)
def test_input_error_is_reported_once(workflow_process, mpiexec, options, message):
    Path("notes.h5").write_text("notes")
    assert message in workflow_process("generate_wake", *options, launcher=mpiexec(2), status=2)


@pytest.mark.skipif(HAS_PETSC, reason="needs an installation without petsc4py")
def test_missing_petsc_error_names_installation_command(workflow, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "0")
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)  # so that this process does not start MPI
    assert "environment.yml" in workflow("generate_wake", status=2)
    assert not Path("runs").exists()
