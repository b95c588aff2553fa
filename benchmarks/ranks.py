"""Two MPI ranks against the serial solver, and a model of the speed-up on more ranks.

Usage: python -m benchmarks.ranks, in the conda environment. Run nothing else meanwhile.
"""

import json
import math
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.wake import start_with_regions, time_steps
from solver.mesh.backend import Backend
from solver.mesh.patch import MAX_SLAB_NODES

# The resolution, the region kept at that resolution, and the number of coarse steps to time.
CASES = {"small": (256, (-8, -1.5, 1, 1.5), 6), "large": (256, (-24, -8, 8, 8), 1)}
LATENCY, BANDWIDTH = 5e-6, 5e9  # assumed: seconds per message, Python included; bytes per second


def measure_case(case: str, mode: str) -> None:
    """Print, as JSON, the time and the traffic per finest step. `mode` is "serial" or "mpi"."""
    traffic: Counter[str] = Counter()
    backend = Backend(1) if mode == "serial" else create_counting_backend(traffic)
    resolution, bounds, step_count = CASES[case]
    simulation = start_with_regions(resolution, [bounds], backend)
    traffic.clear()
    _, nanoseconds = time_steps(simulation, step_count)
    fine_step_count = (step_count + 1) * simulation.substep_count
    result = {name: count / fine_step_count for name, count in traffic.items()} | {
        "step": 1e-9 * nanoseconds * simulation.cell_updates / fine_step_count,
        "cells": simulation.mesh.cell_count,
        "megabytes": max(
            backend.all_gather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
        ),
    }
    if backend.rank == 0:
        print(json.dumps(result))


def create_counting_backend(traffic: Counter[str]) -> Backend:
    """Return an MPI backend that counts its messages, and their bytes by kind, in `traffic`."""
    from solver.mesh.petsc import PetscBackend

    class CountingBackend(PetscBackend):
        def exchange_halo(self, patch, slot, quantity_count=2):
            byte_count = quantity_count * 4 * patch.scratch[0, 0].nbytes
            traffic.update(exchanges=quantity_count, halo=byte_count)
            super().exchange_halo(patch, slot, quantity_count)

        def all_reduce(self, values):
            traffic.update(collectives=1, sums=values.nbytes)
            super().all_reduce(values)

        def all_gather_into(self, parts):
            traffic.update(collectives=1, moments=parts.nbytes)
            super().all_gather_into(parts)

        def all_gather(self, value):
            traffic.update(collectives=1)
            return super().all_gather(value)

        def create_node_reader(self, patch, i, j):
            reader = super().create_node_reader(patch, i, j)
            reader.fetch_values = count_transfers(reader.fetch_values, 2, 4 * i.size)
            return reader

        def create_block_writer(self, *block):
            writer = super().create_block_writer(*block)
            writer.send_values = count_transfers(writer.send_values, 1, writer.values[0].nbytes)
            return writer

    def count_transfers(method, quantity_count, byte_count):
        def wrapper(*arguments):
            traffic.update(exchanges=quantity_count, transfers=quantity_count * byte_count)
            method(*arguments)

        return wrapper

    return CountingBackend()


def estimate_speedup(serial: dict, parallel: dict, rank_count: int) -> float:
    """Extrapolate from two ranks, assuming an even load and no overlap with communication."""
    message_count = 2 * parallel["exchanges"] + parallel["collectives"] * math.log2(rank_count)
    # In the worst case all transfers between levels leave the rank, and each rank adds slabs.
    byte_count = parallel["halo"] + parallel["transfers"] * 2 / rank_count
    byte_count += parallel["sums"] * math.log2(rank_count)
    byte_count += parallel["moments"] * max(1, rank_count * 2 * MAX_SLAB_NODES / serial["cells"])
    overhead = max(0.0, parallel["step"] - serial["step"] / 2) * 2 / rank_count
    return serial["step"] / (
        serial["step"] / rank_count + overhead + message_count * LATENCY + byte_count / BANDWIDTH
    )


def compare_elliptic_solvers() -> None:
    from solver.mesh.petsc import PetscBackend

    mumps = "-pc_type cholesky -pc_factor_mat_solver_type mumps"
    seconds = {}
    for options in None, "", "-pc_type hypre", mumps:
        backend = PetscBackend(1, options)
        seconds[options] = time_steps(start_with_regions(64, [(-1.5, -1, 1, 1)], backend), 4)[0]
        if backend.rank == 0:
            ratio = seconds[options] / seconds[None]
            print(f"--ksp {options!r}: {ratio:.1f} times the direct solver")


def main() -> None:
    mpiexec = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2"]
    this_module = [sys.executable, "-m", __spec__.name]
    subprocess.run([*mpiexec, *this_module, "ksp"], check=True)
    for case in CASES:
        serial = json.loads(subprocess.check_output([*this_module, case, "serial"]))
        parallel = json.loads(subprocess.check_output([*mpiexec, *this_module, case, "mpi"]))
        print(
            f"{serial['cells']:,} cells: two ranks are {serial['step'] / parallel['step']:.2f} "
            f"times as fast; {parallel['megabytes']:.0f} MB each against "
            f"{serial['megabytes']:.0f} MB ({parallel['megabytes'] / serial['megabytes']:.0%})"
        )
        rounded = {name: round(value, 4) for name, value in parallel.items()}
        print("  per rank and finest step:", rounded)
        speedups = {n: round(estimate_speedup(serial, parallel, n), 1) for n in (4, 16, 64)}
        print("  estimated speed-up:", speedups)


if __name__ == "__main__":
    if sys.argv[1:] == ["ksp"]:
        compare_elliptic_solvers()
    elif sys.argv[1:]:
        measure_case(*sys.argv[1:])
    else:
        main()
