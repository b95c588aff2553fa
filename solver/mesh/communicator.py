"""Threads and collective operations in one process. `solver.mesh.petsc` has the MPI version."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from solver.common.machine import count_available_cores
from solver.errors import InputError


class Communicator:
    """A thread pool, and the collective operations of a run with one rank.

    A method that is *collective* must be called by every rank, in the same order. All methods
    here but `run_threaded` are.

    Parameters
    ----------
    threads
        Number of threads. Default: one for each available core.
    """

    rank = 0
    ranks = 1

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self.threads = threads or count_available_cores()
        self._pool = ThreadPoolExecutor(self.threads)

    def run_threaded[T](self, task: Callable[[T], Any], items: Sequence[T]) -> None:
        """Call `task` on every item, using the calling thread and the pool."""
        if len(items) == 1 or self.threads == 1:
            for item in items:
                task(item)
            return
        pending = iter(items)

        def process_pending() -> None:
            for item in pending:
                task(item)

        extra_threads = min(self.threads, len(items)) - 1
        futures = [self._pool.submit(process_pending) for _ in range(extra_threads)]
        process_pending()
        for future in futures:
            future.result()

    def allocate_array(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return a zeroed float32 array for this rank's part of a patch."""
        return np.zeros(shape, np.float32)

    def all_reduce(self, values: np.ndarray) -> None:
        """Replace `values` in place by its sum over all ranks."""

    def all_gather_into(self, parts: np.ndarray) -> None:
        """Fill in the other ranks' parts of `parts`, whose first axis is split evenly by rank."""

    def all_gather[T](self, value: T) -> list[T]:
        """Return every rank's `value`, in the order of the ranks."""
        return [value]

    def run_on_root[T](self, task: Callable[[], T]) -> T:
        """Call `task` on rank 0 only. Every rank returns its result or raises its exception."""
        return task()
