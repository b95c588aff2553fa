"""`train`: the training loop, with validation, checkpoints and the reuse of stored policies."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from navigation.evaluation import evaluate, limit_blas_threads
from navigation.learning.learner import LEARNERS, Training
from navigation.learning.provenance import (
    compute_sensor_sample,
    get_task_code,
    hash_user_code,
    nest_flow_code,
)
from navigation.policy import Policy, load_policy
from navigation.task.cases import VALIDATION_STREAM, draw_cases, make_random_stream
from navigation.task.derived import derive_episode_task, get_stated_units
from navigation.task.holdout import get_start_times, truncate_to_training_interval
from navigation.task.published import TaskLike, resolve_flow_and_task
from navigation.task.task import Task
from solver.common.checkpoints import Checkpoint, Stateful
from solver.common.code_hash import hash_code
from solver.common.files import get_sibling_path, lock_output
from solver.common.outputs import check_replaceable, format_csv, write_text
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance, to_json_value
from solver.common.settings import make_unknown_name_error
from solver.common.storage import check_reusable
from solver.errors import ComputationError, FileError, InputError
from wakes import Flow, load

VALIDATION_CASE_COUNT = 1000  # in all flows together; as many as there are test cases
_log = logging.getLogger(__name__)

FlowLike = Flow | str | Path
ProgressCallback = Callable[[int, int, np.ndarray], object]


def train(
    flow: FlowLike | Sequence[FlowLike] | None = None,
    task: TaskLike = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Policy:
    """Train a policy by reinforcement learning.

    Parameters
    ----------
    flow
        A flow or its name, or a list of flows to train in at once. The default is "re400".
    task
        A `Task`, a TOML file, or the name of a published task, which also selects its flow. The
        default is the paper's task. The end of a record is held out for the test cases, unless
        `held_out` is 0.
    out
        The policy file. If it already holds this policy, that is returned without training. An
        interrupted call resumes from its checkpoint. By default nothing is written.
    force
        Replace a file that was made with other settings.
    progress
        Called after each iteration with the steps so far, the total steps, and the records of the
        finished episodes (see `Policy.episodes`).
    **settings
        Fields of `Training`, such as `learner` and `seed`, or of `Task`, such as `sensors`.

    Returns
    -------
    Policy
        For PPO, the final policy. For other learners, the one with the best validation score.

    Raises
    ------
    InputError
        If a setting is invalid, or `out` holds something else.
    ComputationError
        If the network's parameters become non-finite.

    Examples
    --------
    >>> policy = navigation.train("street", sensors="geo", seed=1)  # doctest: +SKIP
    >>> navigation.evaluate(policy).success_rate  # doctest: +SKIP
    """
    flow, task = resolve_flow_and_task(flow, task)
    task, training = split_settings(task or Task(), settings)
    flow = "re400" if flow is None else flow
    flows = [load(source) for source in ([flow] if isinstance(flow, FlowLike) else flow)]
    if not flows:
        raise InputError("`flow` is an empty list; pass at least one flow")
    task, training = resolve_training(flows, task, training)
    provenance = build_policy_provenance(flows, task, training)
    # NumPy's warnings are suppressed because the loop reports non-finite parameters itself.
    with limit_blas_threads(), np.errstate(all="ignore"):
        if out is None:
            return _TrainingRun(flows, task, training, provenance).run(progress)
        return _train_to_file(flows, task, training, provenance, Path(out), force, progress)


def split_settings(task: Task, settings: dict[str, Any]) -> tuple[Task, Training]:
    """Apply those `settings` that are fields of `Task`, and build a `Training` from the others."""
    known_names = [*Training.model_fields, *Task.model_fields]
    for name in settings.keys() - known_names:
        raise make_unknown_name_error("setting", name, known_names)
    task_settings, training_settings = (
        {name: value for name, value in settings.items() if name in settings_type.model_fields}
        for settings_type in (Task, Training)
    )
    task = task.replace(**task_settings)
    get_task_code(task)  # rejects an unknown sensor set or reward before a wake is computed
    return task, Training(**training_settings)


def resolve_training(flows: list[Flow], task: Task, training: Training) -> tuple[Task, Training]:
    """Derive the unset task settings and the step budget.

    The task is derived from the first flow, truncated to the duration of the shortest record.
    """
    units = dict.fromkeys(get_stated_units(flow) or "no stated units" for flow in flows)
    if len(units) > 1:
        raise InputError(
            f"the training flows are in different units ({', '.join(units)}); "
            "import them in the same units"
        )
    reference_flow, min_duration = flows[0], min(flow.end for flow in flows)
    if min_duration < reference_flow.end:
        reference_flow = dataclasses.replace(reference_flow, period=None, duration=min_duration)
    task = derive_episode_task(task, reference_flow, is_training=True)
    get_start_times(reference_flow, task)  # rejects a `held_out` that does not fit the record
    training_flows = [truncate_to_training_interval(task, flow) for flow in flows]
    return task, LEARNERS[training.learner].resolve_step_budget(training_flows, task, training)


def build_policy_provenance(
    flows: Sequence[Flow | Provenance],
    task: Task,
    training: Training,
    hash_function: Callable[..., str] = hash_code,
) -> Provenance:
    """Return the settings and code hashes that determine a policy.

    A flow that has not been computed yet may be passed as its provenance. `hash_function` may be a
    cached `hash_code`.
    """
    settings = {"task": task, "training": training, "flows": [flow.settings for flow in flows]}
    code_by_role = get_task_code(task) | {"learner": LEARNERS[training.learner]}
    code = {BUILT_IN_CODE_KEY: hash_function(_TrainingRun)} | hash_user_code(code_by_role, task)
    return Provenance("policy", settings, code | nest_flow_code([flow.code for flow in flows]))


def get_curve_path(policy_path: Path) -> Path:
    """Return the path of the CSV file with the learning curve of the policy in `policy_path`."""
    return get_sibling_path(policy_path, "-curve.csv")


class _TrainingRun(Stateful):
    """A learner, and the selection of its best policy on validation cases."""

    REMEMBER = ("learner", "best_score", "validation_count")

    def __init__(
        self, flows: list[Flow], task: Task, training: Training, provenance: Provenance
    ) -> None:
        self.flows, self.task, self.training, self.provenance = flows, task, training, provenance
        # The learner receives only truncated flows, so it cannot sample a held-out interval.
        self.training_flows = [truncate_to_training_interval(task, flow) for flow in flows]
        self.training_task = task.replace(held_out=0)
        if task.held_out and task.goal == "upstream":  # keep the direction of the full record
            axis = task.get_goal_geometry(flows[0]).axis
            self.training_task = self.training_task.replace(direction=[axis.real, axis.imag])
        random = make_random_stream(VALIDATION_STREAM)
        case_count = math.ceil(VALIDATION_CASE_COUNT / len(flows))
        self.validation_cases = [
            draw_cases(flow, self.training_task, case_count, random) for flow in self.training_flows
        ]
        self.learner = LEARNERS[training.learner](self.training_flows, self.training_task, training)
        self.best_policy: Policy | None = None
        self.best_score = -math.inf
        self.validation_count = 0  # of the learner's `VALIDATE_AT` that have been reached

    @property
    def is_finite(self) -> bool:
        policy = self.learner.policy
        return all(np.isfinite(array).all() for array in (policy.network.parameters, policy.mean))

    def run(
        self,
        progress: ProgressCallback | None,
        after_iteration: Callable[[], None] = lambda: None,
    ) -> Policy:
        """Train until the last validation, and return the best policy."""
        environments, schedule = self.learner.practice, self.learner.VALIDATE_AT
        while self.validation_count < len(schedule):
            if environments.progress >= schedule[self.validation_count]:
                self.validate_policy()
                self.validation_count = sum(environments.progress >= point for point in schedule)
                continue
            self.learner.improve()
            if not self.is_finite:
                raise ComputationError(
                    f"the network's parameters became non-finite after {environments.steps:,} "
                    "steps; check the sensors, the reward and the swimmer's longest_step, or "
                    "lower `learning_rate`"
                )
            if progress:
                progress(environments.steps, self.training.steps, environments.episodes)
            after_iteration()
        return self.build_policy()

    def validate_policy(self) -> None:
        """Keep a copy of the current policy if its validation score is the best so far."""
        policy = self.learner.policy
        if len(self.learner.VALIDATE_AT) == 1:  # a single candidate needs no score
            self.best_policy = policy.copy_parameters()
            return
        # A custom reward is the metric, so it must have the same scale as in training.
        task = self.learner.practice.task if self.task.has_custom_reward else self.training_task
        task = task.specify_all()
        pairs = zip(self.training_flows, self.validation_cases, strict=True)
        score = np.mean([evaluate(policy, flow, cases, task).score for flow, cases in pairs])
        if score >= self.best_score:
            self.best_policy, self.best_score = policy.copy_parameters(), float(score)

    def build_policy(self) -> Policy:
        """Return the best policy so far, with the provenance and episode log of the entire run."""
        return dataclasses.replace(
            self.best_policy or self.learner.policy,
            task=self.task,
            training=to_json_value(self.training),
            flows=to_json_value(self.provenance.settings["flows"]),
            code=self.provenance.code,
            sensor_sample=compute_sensor_sample(self.task),
            flow_names=[flow.name for flow in self.flows],
            steps=self.learner.practice.steps,
            episodes=self.learner.practice.episodes,
        )


def _train_to_file(
    flows: list[Flow],
    task: Task,
    training: Training,
    provenance: Provenance,
    path: Path,
    force: bool,
    progress: ProgressCallback | None,
) -> Policy:
    """Return the policy in `path` if it is complete; otherwise resume or start, and save it."""

    def load_complete_policy() -> Policy | None:
        if not check_reusable(path, provenance, force):
            return None
        policy = load_policy(path)
        if policy.steps < training.steps:  # saved by an interrupt
            return None
        policy.flow_names = [flow.name for flow in flows]
        if not get_curve_path(path).exists():
            _write_curve(policy, path, force)
        return policy

    if policy := load_complete_policy():  # without the lock, so the directory may be read-only
        return policy
    with lock_output(path):
        if policy := load_complete_policy():  # the lock's last holder may have trained it
            return policy
        run = _TrainingRun(flows, task, training, provenance)
        return _run_with_checkpoints(run, path, force, progress)


def _run_with_checkpoints(
    run: _TrainingRun, path: Path, force: bool, progress: ProgressCallback | None
) -> Policy:
    checkpoint = Checkpoint(path, run.provenance, "training checkpoint", force=force)
    if checkpoint.restore(run) and run.validation_count:
        run.best_policy = load_policy(checkpoint.path)
    check_replaceable(get_curve_path(path), path.name, force)

    def save_checkpoint_if_due() -> None:
        # The best policy is at the file's top level, so that `load_policy` opens a checkpoint too.
        if checkpoint.save_if_due(run, lambda file: run.build_policy().write_hdf5(file)):
            _write_curve(run.build_policy(), path, force)

    def save_policy(policy: Policy) -> None:
        policy.save(path, force)
        _write_curve(policy, path, force)

    with checkpoint:
        try:
            policy = run.run(progress, save_checkpoint_if_due)
        except KeyboardInterrupt:
            # An update may be incomplete, so the policy is usable but the state is not resumable.
            if run.is_finite:
                run.validate_policy()
                policy = run.build_policy()
                policy.steps = min(policy.steps, run.training.steps - 1)  # marks it incomplete
                save_policy(policy)
            raise
        save_policy(policy)
    policy.directory = path.resolve().parent
    return policy


def _write_curve(policy: Policy, policy_path: Path, force: bool) -> None:
    curve = policy.learning_curve()
    rows = [
        (step, episode, *(f"{mean:.6g}" for mean in means))
        for step, episode, *means in zip(*curve.values(), strict=True)
    ]
    text = format_csv(list(curve), rows)
    try:
        write_text(get_curve_path(policy_path), text, policy_path.name, force)
    except FileError as error:  # the user has opened or edited it, which must not stop training
        _log.warning("the learning curve was not written: %s", error.cause)
