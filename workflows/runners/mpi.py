"""Running a command on several MPI ranks, as one solver or as a pool of workers."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from solver.common.parallel import resolve_worker_count
from solver.errors import InputError

if TYPE_CHECKING:  # imported lazily, so that --help is fast
    from solver.mesh.backend import Backend
    from solver.mesh.petsc import PetscBackend

_ERROR_TIMEOUT = 5.0  # seconds to wait for the other ranks to raise the same error
_LAUNCHER_MISMATCH = (
    "the launcher does not match mpi4py's MPI; use that MPI's mpiexec, or another srun --mpi"
)


def get_mpi_rank_and_size() -> tuple[int, int]:
    """Return this process's rank and the number of ranks, from the launcher's environment.

    Without a launcher that is (0, 1). The tasks of a Slurm step are ranks only if srun has
    connected them through PMI or PMIx.
    """
    for rank_variable, size_variable in (
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ):
        if rank_variable in os.environ and size_variable in os.environ:
            return int(os.environ[rank_variable]), int(os.environ[size_variable])
    return 0, 1


def run_with_workers(
    run_jobs: Callable[[Executor | None, int], dict[str, Any]],
    workers: int | None,
    executor: Executor | None,
) -> dict[str, Any]:
    """Return `run_jobs(executor, worker_count)`, where an executor of None means local processes.

    Under MPI and without an `executor`, rank 0 calls it with an MPI executor. The other ranks serve
    as its workers during this call, and return an empty dict.
    """
    local_count, rank_count = resolve_worker_count(workers), get_mpi_rank_and_size()[1]
    if executor is not None or rank_count == 1:
        return run_jobs(executor, workers if executor and workers else local_count)
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except ImportError, RuntimeError:  # the latter if it finds no MPI library
        raise InputError(
            "sharing jobs under mpiexec needs mpi4py; install it with `pip install mpi4py`"
        ) from None
    if MPI.COMM_WORLD.size != rank_count:
        raise InputError(_LAUNCHER_MISMATCH)
    with MPICommExecutor() as mpi_executor:
        return run_jobs(mpi_executor, rank_count - 1) if mpi_executor else {}


@contextmanager
def open_solver_backend(threads: int | None, ksp_options: str | None) -> Iterator[Backend]:
    """Yield the solver's backend for this launch.

    Under MPI, an error on any rank ends all ranks, with one message.
    """
    from solver.mesh.backend import Backend

    rank_count = get_mpi_rank_and_size()[1]
    if rank_count == 1 and ksp_options is None:
        yield Backend(threads)
        return
    backend = _create_petsc_backend(threads, ksp_options)
    if backend.ranks != rank_count:
        raise InputError(_LAUNCHER_MISMATCH)
    if any(options != sys.argv[1:] for options in backend.world.allgather(sys.argv[1:])):
        raise InputError(
            "the MPI ranks were given different options; "
            "start independent tasks with `srun --mpi=none`"
        )
    error_communicator = backend.world.Dup()
    try:
        yield backend
    except Exception as error:
        # If every rank has failed, each raises and rank 0 reports. Otherwise the others are waiting
        # for this rank, so it aborts. The deadlines are staggered, so that only one rank prints.
        barrier = error_communicator.Ibarrier()
        deadline = time.monotonic() + _ERROR_TIMEOUT * (1 + backend.rank / backend.ranks)
        while not barrier.Test():
            if time.monotonic() > deadline:
                print(f"error on rank {backend.rank}: {error!r}", file=sys.stderr, flush=True)
                backend.world.Abort(2 if isinstance(error, InputError) else 1)
            time.sleep(0.01)
        raise


def _create_petsc_backend(threads: int | None, ksp_options: str | None) -> PetscBackend:
    try:
        from mpi4py import MPI

        try:
            from solver.mesh.petsc import PetscBackend
        except RuntimeError:  # in the first communication, so finalising MPI would hang
            remedy = "if the ranks cannot reach each other, check your MPI's network settings"
            print(f"error: PETSc did not start; {remedy}", file=sys.stderr, flush=True)
            MPI.COMM_WORLD.Abort(1)
    except ImportError:
        raise InputError(
            "MPI runs and --ksp need petsc4py and mpi4py; "
            "install them with `conda env create -f environment.yml`"
        ) from None
    except RuntimeError:  # mpi4py's wheel loads the MPI library only when it is imported
        raise InputError(
            "mpi4py finds no MPI library; load your site's MPI module, "
            "or install one with `conda env create -f environment.yml`"
        ) from None
    return PetscBackend(threads, ksp_options)
