"""Run jobs in parallel workers, each as soon as its dependencies are done."""

import dataclasses
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import closing
from graphlib import TopologicalSorter
from pathlib import Path

from solver.common.parallel import CRASHED, run_unordered
from workflows.studies.engine.jobs import Job


@dataclasses.dataclass
class RunOutcome:
    """The outcome of `run_jobs`. Jobs are identified by their paths."""

    completed_count: int = 0
    cpu_seconds: float = 0.0
    failed: dict[Path, str] = dataclasses.field(default_factory=dict)  # to the error message
    blocked: dict[Path, Path] = dataclasses.field(default_factory=dict)  # to the failed dependency


def expand_dependencies(jobs: Iterable[Job]) -> list[Job]:
    """Return the jobs and their transitive dependencies, once each, in topological order."""
    job_by_path: dict[Path, Job] = {}

    def add_job(job: Job) -> None:
        if job.path not in job_by_path:
            for dependency in job.dependencies:
                add_job(dependency)
            job_by_path[job.path] = job

    for job in jobs:
        add_job(job)
    return list(job_by_path.values())


def run_jobs(
    jobs: list[Job],
    workers: int,
    executor: Executor | None = None,
    on_finished: Callable[[Job], object] = lambda job: None,
) -> RunOutcome:
    """Run `jobs`, whose other dependencies must be done already.

    A failure blocks only the jobs that depend on it. `on_finished` is called for every job, whether
    it completed, failed or was blocked.
    """
    outcome, job_by_path = RunOutcome(), {job.path: job for job in jobs}
    graph = {
        job.path: [other.path for other in job.dependencies if other.path in job_by_path]
        for job in jobs
    }
    sorter, queue = TopologicalSorter(graph), deque[Job]()
    sorter.prepare()

    def enqueue_ready_jobs() -> None:
        while ready_paths := sorter.get_ready():
            for path in ready_paths:
                roots = [outcome.blocked.get(dependency, dependency) for dependency in graph[path]]
                if failed_path := next((root for root in roots if root in outcome.failed), None):
                    outcome.blocked[path] = failed_path
                    mark_finished(job_by_path[path])
                else:
                    queue.append(job_by_path[path])

    def mark_finished(job: Job) -> None:
        sorter.done(job.path)
        on_finished(job)

    enqueue_ready_jobs()
    with closing(run_unordered(_run_job, queue, workers, executor)) as results:
        for job, result in results:
            error_message, cpu_seconds = (CRASHED, 0.0) if result is CRASHED else result
            outcome.cpu_seconds += cpu_seconds
            if error_message:
                outcome.failed[job.path] = error_message
            else:
                outcome.completed_count += 1
            mark_finished(job)
            enqueue_ready_jobs()
    return outcome


def _run_job(job: Job) -> tuple[str, float]:
    """Run a job in a worker. Return its error message, or "" on success, and its CPU seconds."""
    start_time, error_message = time.process_time(), ""
    try:
        job.run()
    except Exception as error:
        error_message = " ".join(f"{type(error).__name__}: {error}".split())
    return error_message, time.process_time() - start_time
