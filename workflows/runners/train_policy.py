"""The `train` command for one seed or several: training, evaluation, diagnosis and figures."""

import functools
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import navigation
import wakes
from navigation import Task, Training
from navigation.learning.training import ProgressCallback, build_policy_provenance, get_curve_path
from navigation.results import combine_evaluations
from navigation.task.case_groups import CaseGroup
from navigation.task.holdout import can_split
from solver.common.files import get_base_name, get_sibling_path, lock_output
from solver.common.outputs import check_replaceable, get_source_key
from solver.common.parallel import map_in_parallel
from solver.common.progress import create_progress_bar
from workflows.command import Result
from workflows.runners.diagnosis import LOW_SUCCESS_RATE, diagnose_reachability, format_diagnosis
from workflows.runners.evaluation_report import summarize_evaluation
from workflows.runners.seed_statistics import aggregate_seeds

# A run that is below this success rate at this fraction of its steps is diagnosed at once. The main
# job succeeds in about 80 % of its training episodes by then.
EARLY_DIAGNOSIS_SUCCESS_RATE, EARLY_DIAGNOSIS_PROGRESS = 0.3, 0.3
PROGRESS_WINDOW = 500  # episodes in the progress bar's success rate, as in the learning curve

Diagnoser = Callable[[wakes.Flow], Result]


def train_one_seed(
    flows: list[wakes.Flow], task: Task, training: Training, out: Path | None, force: bool
) -> Result:
    """Train with a progress bar, evaluate in each flow, and plot the curve and the paths."""
    path = Path(out or _get_default_policy_path(flows, task, training))
    with lock_output(path):
        for suffix in "-learning.png", "-paths.png":  # fail before training, not after it
            figure_path = get_sibling_path(path, suffix)
            check_replaceable(figure_path, get_source_key(path, path.parent), force)
        previous_mtime = path.stat().st_mtime_ns if path.exists() else None
        diagnose_flow = _create_diagnoser(task)
        progress = _ProgressDisplay(task.goal_type.success_outcome, lambda: diagnose_flow(flows[0]))
        try:
            with closing(progress):
                result = _train_and_evaluate(flows, task, training, path, force, progress)
        except KeyboardInterrupt:
            if path.exists() and path.stat().st_mtime_ns != previous_mtime:
                print(f"The best policy so far is in {path}.", file=sys.stderr)
            raise
        result = _add_diagnoses(result, flows, diagnose_flow)

        from workflows.figures.policy import draw_policy  # slow to import

        return result | {"figures": list(map(str, draw_policy(path, flows[0], force=force)))}


def train_several_seeds(
    flows: list[wakes.Flow],
    task: Task,
    training: Training,
    seed_count: int,
    out: Path | None,
    force: bool,
    executor: Executor | None,
    workers: int,
) -> Result:
    """Train and evaluate consecutive seeds in parallel, and plot their statistics."""
    seeds = range(training.seed, training.seed + seed_count)
    if out:
        paths = {seed: get_sibling_path(out, f"-{seed}.h5") for seed in seeds}
        figure_path = get_sibling_path(out, "-seeds.png")
    else:
        paths = {
            seed: _get_default_policy_path(flows, task, training.replace(seed=seed))
            for seed in seeds
        }
        figure_path = get_sibling_path(paths[seeds[0]], f"-{seed_count}seeds.png")
    check_replaceable(figure_path, get_source_key(paths[seeds[0]], figure_path.parent), force)
    sources = [flow.name or flow for flow in flows]  # a name is cheaper to send to a worker

    def train_seed(seed: int) -> Result:
        loaded_flows = [wakes.load(source) for source in sources]
        seed_training = training.replace(seed=seed)
        return _train_and_evaluate(loaded_flows, task, seed_training, paths[seed], force)

    diagnose_flow = _create_diagnoser(task)
    results = map_in_parallel(train_seed, seeds, workers, executor, "seed")
    result = aggregate_seeds([_add_diagnoses(each, flows, diagnose_flow) for each in results])

    from workflows.figures.seeds import draw_seeds  # slow to import

    return result | {"figures": [str(draw_seeds(result, figure_path, force))]}


def _get_default_policy_path(flows: list[wakes.Flow], task: Task, training: Training) -> Path:
    flow_label = get_base_name(flows[0].name) or "flow"
    if len(flows) > 1:
        flow_label = f"{len(flows)}flows"
    name = f"policy-{flow_label}-{task.sensors}-{training.learner}-{training.seed}"
    return build_policy_provenance(flows, task, training).get_default_path(name)


def _train_and_evaluate(
    flows: list[wakes.Flow],
    task: Task,
    training: Training,
    path: Path,
    force: bool,
    progress: ProgressCallback | None = None,
) -> Result:
    policy = navigation.train(
        flows, task, out=path, force=force, progress=progress, **dict(training)
    )
    evaluations = [navigation.evaluate(policy, flow) for flow in flows]
    return {
        "policy": str(path),
        **summarize_evaluation(combine_evaluations(evaluations)),
        "flows": [
            {"flow": flow.name} | summarize_evaluation(evaluation)
            for flow, evaluation in zip(flows, evaluations, strict=True)
        ],
        "steps": policy.steps,
        "learner": training.learner,
        "critic": training.critic,
        "curve": str(get_curve_path(path)),
    }


def _create_diagnoser(task: Task) -> Diagnoser:
    """Return a function that diagnoses a flow's test cases. It is cached across policies."""

    @functools.cache
    def diagnose_flow(flow: wakes.Flow) -> Result:
        flow_task = (task if can_split(task, flow) else task.replace(held_out=0)).specify_all()
        cases = navigation.test_cases(flow, flow_task)
        return diagnose_reachability(flow, cases, [CaseGroup(np.arange(len(cases)), flow_task)])

    return diagnose_flow


def _add_diagnoses(result: Result, flows: list[wakes.Flow], diagnose_flow: Diagnoser) -> Result:
    """Diagnose each flow with a low success rate. The top level gets the worst flow's diagnosis."""
    success_rates = [flow_result["success_rate"] for flow_result in result["flows"]]
    diagnoses = [
        diagnose_flow(flow) if success_rate < LOW_SUCCESS_RATE else {}
        for flow, success_rate in zip(flows, success_rates, strict=True)
    ]
    flow_results = [
        flow_result | diagnosis
        for flow_result, diagnosis in zip(result["flows"], diagnoses, strict=True)
    ]
    return result | {"flows": flow_results} | diagnoses[int(np.argmin(success_rates))]


class _ProgressDisplay:
    """A `ProgressCallback` with a progress bar and the early diagnosis.

    The bar is created on the first call, so it does not appear when a stored policy is reused.
    """

    def __init__(self, success_outcome: int, diagnose_flow: Callable[[], Result]) -> None:
        self.success_outcome, self.diagnose_flow = success_outcome, diagnose_flow
        self.is_diagnosis_pending = True
        self.bar: Any = None

    def __call__(self, steps: int, total_steps: int, episodes: np.ndarray) -> None:
        if self.bar is None:
            self.bar = create_progress_bar(
                desc="training", total=total_steps, initial=steps, unit="step", unit_scale=True
            )
        if len(episodes):
            success_rate = np.mean(episodes["outcome"][-PROGRESS_WINDOW:] == self.success_outcome)
            self.bar.set_postfix_str(f"success {success_rate:.0%}", refresh=False)
            if self.is_diagnosis_pending and steps >= EARLY_DIAGNOSIS_PROGRESS * total_steps:
                self.is_diagnosis_pending = False
                if success_rate < EARLY_DIAGNOSIS_SUCCESS_RATE:
                    self._report_unreachable_cases()
        self.bar.update(min(steps, total_steps) - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def _report_unreachable_cases(self) -> None:
        diagnosis = self.diagnose_flow()
        if diagnosis.get("reachable_fraction", 1) < LOW_SUCCESS_RATE:
            lines = [*format_diagnosis(diagnosis), "Training continues; press Ctrl-C to stop it."]
            print("", *lines, sep="\n", file=sys.stderr)
