"""Train a policy, evaluate it and plot the results. With no options, this is the main job."""

import sys
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import cyclopts

from solver.errors import InputError
from workflows.command import Command, Result
from workflows.options import (
    EXECUTION,
    INPUT,
    OUTPUT,
    TASK_OPTION_NAMES,
    TRAINING,
    EpisodeOptions,
    check_option_names,
    create_option_group,
)
from workflows.runners.mpi import get_mpi_rank_and_size, run_with_workers

MAX_SEEDS = 1000  # a guard against a mistyped count
OBSERVATION = create_option_group("Observation", 35)


def train(
    *,
    flow: Annotated[list[str] | None, INPUT] = None,
    sensors: Annotated[str | None, OBSERVATION] = None,
    history: Annotated[int | None, OBSERVATION] = None,
    learner: Annotated[str, TRAINING] = "ppo",
    critic: Annotated[str | None, TRAINING] = None,
    seed: Annotated[int, TRAINING] = 0,
    seeds: Annotated[int | None, TRAINING] = None,
    steps: Annotated[float | None, TRAINING] = None,
    steps_per_update: Annotated[float | None, TRAINING] = None,
    learning_rate: Annotated[float | None, TRAINING] = None,
    width: Annotated[int | None, TRAINING] = None,
    out: Annotated[Path | None, OUTPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
    workers: Annotated[int | None, EXECUTION] = None,
    executor: Annotated[Executor | None, cyclopts.Parameter(parse=False)] = None,
    **task_options: Unpack[EpisodeOptions],
) -> Result:
    """Train a policy, evaluate it on the 1000 test cases, and plot its learning curve and paths.

    Example: python -m workflows.train --flow street --sensors geo --seed 1

    Parameters
    ----------
    flow
        A wake file, a built-in flow such as street, or a name such as re400 for the cylinder wake
        at any Reynolds number, which is computed if it is missing. Repeat the option to train in
        several flows at once; each is evaluated. [default: re400]
    sensors
        The sensor set: geo, geo-blind, geo-no-heading, ego-velocity, ego-gradient,
        ego-gradient-along, ego-gradient-both, ego-bearing, ego-pressure, lateral-line, or another
        from docs/reference/task.md. [default: ego-gradient]
    history
        Frame stacking: the number of earlier observations and actions that the policy also
        receives. [default: 0]
    learner
        ppo, which is fast; vracer, which the paper used; or a learner from a plug-in.
    critic
        The critic's input: state or sensors. The policy itself uses only the sensors.
        [default: state for ppo, sensors for vracer]
    seed
        The random seed of the training run.
    seeds
        Train this many policies in parallel, with consecutive seeds from --seed, and report means
        with confidence intervals.
    steps
        The number of time steps, summed over all environments. [default: for ppo, 5e6 times the
        action repeat, which is 1e7 in the paper's task; 5e6 for vracer]
    steps_per_update
        For vracer: time steps per gradient step. The paper uses 1. [default: 16]
    learning_rate
        The learning rate before its schedule is applied. [default: 7e-3 for ppo; for vracer, 1e-4
        times the square root of --steps-per-update]
    width
        The number of units in each of the two hidden layers. [default: 48 for ppo, 128 for vracer]
    out
        The policy file. [default: in runs/, named after the settings]
    force
        Replace files that were made with other settings.
    workers
        For --seeds: the number of local processes. Under mpiexec the ranks are the workers.
        [default: one for each core]
    executor
        For `seeds`, from Python: any `concurrent.futures.Executor`.
    **task_options
        The fields of `workflows.options.EpisodeOptions`, such as `task`, `speed` and `start`.
    """
    import wakes  # only here, so that --help does not wait for Numba
    from navigation.learning.training import resolve_training, split_settings
    from navigation.task.derived import get_derived_settings
    from workflows.runners.task_setup import build_task, get_default_flow_name, parse_areas
    from workflows.runners.train_policy import train_one_seed, train_several_seeds

    check_option_names(task_options, EpisodeOptions)
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"`seeds` is {seeds}; give 1 to {MAX_SEEDS}")
    settings = {
        "sensors": sensors,
        "history": history,
        "learner": learner,
        "critic": critic,
        "seed": seed,
        "steps": steps,
        "steps_per_update": steps_per_update,
        "learning_rate": learning_rate,
        "width": width,
    }
    requested_task, training = split_settings(
        build_task(task_options),
        {name: value for name, value in settings.items() if value is not None},
    )
    sources = [flow] if isinstance(flow, str | Path | wakes.Flow) else flow
    sources = sources or [get_default_flow_name(task_options.get("task"))]
    flows = [wakes.load(source) for source in sources]
    requested_task = requested_task.replace(**parse_areas(flows[0], task_options))
    task, training = resolve_training(flows, requested_task, training)

    if seeds is None:
        result = train_one_seed(flows, task, training, out, force)
    else:
        train_seeds = partial(train_several_seeds, flows, task, training, seeds, out, force)
        result = run_with_workers(train_seeds, workers, executor)
    derived = get_derived_settings(requested_task, task)
    return result | {"derived": derived, "units": flows[0].units._asdict()}


def format_summary(result: Result) -> str:
    """Return the text that the command prints for the result of `train`."""
    from workflows.runners.evaluation_report import format_training_summary

    return format_training_summary(result)


def _is_worker_rank() -> bool:
    """Return whether this is an MPI rank that trains seeds for rank 0."""
    has_seeds = any(argument.startswith("--seeds") for argument in sys.argv)
    return has_seeds and get_mpi_rank_and_size()[0] > 0


command = Command(train, format_summary, _is_worker_rank, TASK_OPTION_NAMES)

if __name__ == "__main__":
    command.main()
