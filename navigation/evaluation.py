"""`evaluate`: run a policy on a set of cases."""

from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from navigation.evaluation_setup import EvaluationJob, PolicyLike, prepare_job
from navigation.results import Evaluation
from navigation.rollout.batch import SwimmerBatch
from navigation.rollout.episodes import TrajectoryRecorder, run_episodes
from navigation.sensors.base import reading_names
from navigation.sensors.case_noise import CaseNoise, hash_cases
from navigation.task.published import TaskLike, resolve_flow_and_task
from solver.errors import InputError
from wakes import Flow

BATCH_SIZE = 4096  # swimmers that are stepped together, which bounds the memory of an evaluation
MAX_RECORDED_VALUES = 250_000_000  # 2 GB of float64


def evaluate(
    policy: PolicyLike,
    flow: Flow | str | Path | None = None,
    cases: Any = None,
    task: TaskLike = None,
    *,
    record: bool = False,
    seed: int = 0,
    **changes: Any,
) -> Evaluation:
    """Run a policy, without exploration noise, until every case has ended.

    Parameters
    ----------
    policy : Policy, path, str, TimeMap or callable
        A trained policy or its file, a baseline's name, a map from `optimal_control`, or a function
        from readings of shape (n, k) to actions of shape (n,) or (n, controls). Actions are clipped
        to their limits.
    flow : Flow, str or path, optional
        By default, the first flow that the policy was trained in, or else "re400".
    cases : path, DataFrame or array_like of shape (n, 6), optional
        By default, the task's 1000 test cases.
    task : Task, path or str, optional
        By default, the policy's own task, or else the paper's. The name of a published task also
        selects its flow.
    record : bool
        Keep each case's trajectory and readings in `Evaluation.paths`.
    seed : int
        Seed of the sensor noise. A case's noise does not depend on the other cases.
    **changes
        Settings of the task to change, such as ``rotation=30`` or ``time_limit=150``.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> result = evaluate("surfing", "street")
    >>> result.success_rate, result.to_dataframe()  # doctest: +SKIP
    """
    flow, task = resolve_flow_and_task(flow, task)
    return run_job(prepare_job(policy, flow, cases, task, changes), record, seed)


def run_job(job: EvaluationJob, record: bool = False, seed: int = 0) -> Evaluation:
    """Run each group of cases with its own task, and return the results in the cases' order."""
    task = job.groups[0].task
    if record:
        _check_recording_size(job)
    noise_keys, shared_stream = hash_cases(job.cases, seed), np.random.PCG64(seed)
    batches, paths = [], []
    with limit_blas_threads():
        for group, controller in zip(job.groups, job.controllers, strict=True):
            for offset in range(0, len(group.indices), BATCH_SIZE):
                indices = group.indices[offset : offset + BATCH_SIZE]
                noise = CaseNoise(noise_keys[indices], shared_stream)
                swimmers = SwimmerBatch(job.flow, group.task, job.cases[indices], noise)
                recorder = TrajectoryRecorder(swimmers) if record else None
                batches.append(run_episodes(controller, swimmers, noise, recorder))
                if recorder:
                    paths += recorder.build_trajectories(batches[-1]["outcome"])
    order = np.argsort(np.concatenate([group.indices for group in job.groups]))
    measures = {k: np.concatenate([batch[k] for batch in batches])[order] for k in batches[0]}
    if not job.has_reward:
        measures |= {name: np.full(len(order), np.nan) for name in ("reward", "value")}
    paths = [paths[index] for index in order] if record else []
    return Evaluation(
        job.flow, task, job.cases, measures, paths, job.in_sample, job.derived, job.groups
    )


def limit_blas_threads() -> threadpoolctl.threadpool_limits:
    """Return a context in which BLAS uses one thread.

    The networks' matrices are too small to gain from more, and the thread count changes rounding.
    """
    return threadpoolctl.threadpool_limits(1, "blas")


def _check_recording_size(job: EvaluationJob) -> None:
    row_count = sum(len(group.indices) * group.task.max_steps for group in job.groups)
    column_count = 6 + len(reading_names(job.groups[0].task))  # case index, pose and one control
    if row_count * column_count > MAX_RECORDED_VALUES:
        raise InputError(
            f"recording {len(job.cases):,} paths could store {row_count * column_count:,} values, "
            f"and the maximum is {MAX_RECORDED_VALUES:,}; record fewer cases at a time"
        )
