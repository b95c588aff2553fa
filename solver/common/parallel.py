"""Runs a function over items in worker processes. A crash loses only the item that caused it."""

import os
import pickle
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import cloudpickle
import loky
import psutil

from solver.common import code_hash
from solver.common.progress import create_progress_bar
from solver.common.registry import get_user_extensions, install_extensions
from solver.errors import ComputationError, InputError

CRASHED = "its process crashed, or ran out of memory"  # a sentinel: compare with `is`
_SINGLE_THREAD_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_PARENT_POLL_INTERVAL = 0.5  # seconds
_worker_state: dict[str, Any] = {}


def resolve_worker_count(workers: int | None) -> int:
    """Return the number of processes to start: by default, and at most, one per core."""
    if workers is not None and workers < 1:
        raise InputError(f"`workers` must be at least 1, not {workers}")
    return min(workers or loky.cpu_count(), loky.cpu_count())


def run_unordered[Item](
    function: Callable[[Item], Any],
    pending: deque[Item],
    workers: int,
    executor: Executor | None = None,
) -> Generator[tuple[Item, Any]]:
    """Yield (item, result) in order of completion. The result is `CRASHED` if its worker died.

    Parameters
    ----------
    function
        Called in a worker for each item. The worker also receives the user's extensions.
    pending
        The items, which are removed as they start. The caller may add more while iterating.
    workers
        Maximum number of items that run at once.
    executor
        Runs the items. By default new local processes do.
    """
    context = cloudpickle.dumps((get_user_extensions(), code_hash.source_load_time, function))
    # Items that were running at a crash are retried one at a time, to find which caused it.
    retries: deque[Item] = deque()
    while pending or retries:
        running: dict[Future, Item] = {}
        try:
            with nullcontext(executor) if executor else _start_pool(workers, context) as pool:
                while pending or retries or running:
                    queue, max_running = (retries, 1) if retries else (pending, workers)
                    while queue and len(running) < max_running:
                        arguments = context if executor else None, cloudpickle.dumps(queue[0])
                        future = pool.submit(_run_item, *arguments)
                        running[future] = queue.popleft()
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        result = future.result()
                        yield running.pop(future), result
        except BrokenExecutor:
            if not running:
                raise ComputationError(
                    "the executor accepts no more jobs; run it again to resume"
                ) from None
            if len(running) == 1:
                yield running.popitem()[1], CRASHED
            retries.extend(running.values())


def map_in_parallel[Item](
    function: Callable[[Item], Any],
    items: Sequence[Item],
    workers: int,
    executor: Executor | None,
    unit: str,
) -> list[Any]:
    """Return the results of `run_unordered` in the order of `items`, with a progress bar.

    `unit` names one item, such as "seed". A crash raises `ComputationError` once the other items
    have finished.
    """
    worker_count = min(workers, len(items))
    with closing(run_unordered(function, deque(items), worker_count, executor)) as completed:
        results = dict(create_progress_bar(completed, f"{unit}s", len(items), unit=unit))
    for item in items:
        if results[item] is CRASHED:
            raise ComputationError(f"{unit} {item} failed: {CRASHED}; run it again")
    return [results[item] for item in items]


@contextmanager
def _start_pool(workers: int, context: bytes) -> Iterator[Executor]:
    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=_initialize_worker,
        initargs=(context, os.getpid()),
        env=_SINGLE_THREAD_ENVIRONMENT,
    )
    try:
        with warnings.catch_warnings():
            # loky restarts a worker whose memory has grown, as by loading wakes. No job is lost.
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped)")
            yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)  # long jobs resume from their checkpoints
        raise
    pool.shutdown()


def _initialize_worker(context: bytes, parent_pid: int) -> None:
    """The context holds what all items share, such as a flow, and is sent only once."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    _worker_state["function"] = _load_context(context)


def _exit_with_parent(parent_pid: int) -> None:
    try:
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_INTERVAL)
    finally:
        os._exit(1)


def _run_item(context: bytes | None, item: bytes) -> Any:
    function = _worker_state["function"] if context is None else _load_context(context)
    return function(pickle.loads(item))


def _load_context(context: bytes) -> Callable[[Any], Any]:
    extensions, code_hash.source_load_time, function = pickle.loads(context)
    install_extensions(extensions)
    return function
