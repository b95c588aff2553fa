"""The job runner: dependency order, and the isolation of failures."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from solver.common.parallel import CRASHED
from workflows.studies.engine.jobs import Job
from workflows.studies.engine.runner import expand_dependencies, run_jobs


@pytest.fixture
def make_job(tmp_path):
    """Makes jobs that write their inputs and name. The class is local, to be pickled by value."""

    @dataclasses.dataclass(frozen=True)
    class TextJob(Job):
        name: str
        inputs: tuple = ()

        @property
        def path(self):
            return tmp_path / self.name

        @property
        def dependencies(self):
            return self.inputs

        def run(self):
            if self.name == "raises":
                raise ValueError("two\nlines")
            if self.name == "crashes":
                os._exit(1)
            self.path.write_text("".join(job.path.read_text() for job in self.inputs) + self.name)

    return lambda name, *inputs: TextJob(name, inputs)


def test_shared_dependency_runs_once_and_first(make_job):
    root = make_job("d", make_job("b", make_job("a")), make_job("c", make_job("a")))
    finished = []
    outcome = run_jobs(expand_dependencies([root]), 4, ThreadPoolExecutor(4), finished.append)
    assert sorted(job.name for job in finished) == list("abcd")
    assert (outcome.completed_count, outcome.failed) == (4, {})
    assert root.path.read_text() == "abacd"


def test_error_blocks_only_dependent_jobs(make_job):
    failing = make_job("raises")
    last = make_job("last", make_job("next", failing), failing, make_job("sibling"))
    jobs = expand_dependencies([last, make_job("other")])
    outcome = run_jobs(jobs, 2, ThreadPoolExecutor(2))
    assert outcome.failed == {failing.path: "ValueError: two lines"}
    blocked = {path.name: cause for path, cause in outcome.blocked.items()}
    assert blocked == {"next": failing.path, "last": failing.path}
    assert [job.name for job in jobs if job.is_done()] == ["sibling", "other"]


@pytest.mark.slow
def test_crashed_worker_loses_no_other_job(make_job):
    jobs = [make_job("crashes"), make_job("a"), make_job("b")]
    outcome = run_jobs(jobs, 2)
    assert outcome.failed == {jobs[0].path: CRASHED}
    assert [job.path.read_text() for job in jobs[1:]] == ["a", "b"]
