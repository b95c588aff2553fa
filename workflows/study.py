"""Run one or all of the paper's studies, and compare the results with its claims."""

from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import cyclopts

from workflows.command import Command, Result
from workflows.options import (
    EXECUTION,
    INPUT,
    OUTPUT,
    TASK_OPTION_NAMES,
    TRAINING,
    EpisodeOptions,
    check_option_names,
)
from workflows.runners.mpi import get_mpi_rank_and_size, run_with_workers


def study(
    *names: Annotated[str, INPUT],
    flow: Annotated[str | None, INPUT] = None,
    scale: Annotated[str, TRAINING] = "default",
    seeds: Annotated[int | None, TRAINING] = None,
    learner: Annotated[str | None, TRAINING] = None,
    out: Annotated[Path | None, OUTPUT] = None,
    force: Annotated[bool, OUTPUT] = False,
    estimate: Annotated[bool, EXECUTION] = False,
    workers: Annotated[int | None, EXECUTION] = None,
    executor: Annotated[Executor | None, cyclopts.Parameter(parse=False)] = None,
    **task_options: Unpack[EpisodeOptions],
) -> Result:
    """Run studies, and write their tables, their figures and one report.html.

    Wakes, policies and plans are stored in runs/ and reused, so an interrupted study resumes.
    Under mpiexec, rank 0 distributes the jobs and the other ranks run them.

    Example: python -m workflows.study rotation --scale quick

    Parameters
    ----------
    names
        all, or any of sensors, trajectories, optimal, rotation, reynolds, start-map, preferred,
        everywhere, bearing, upstream, decay, memory, noise, generalist, forecast, trail,
        pressure and fish, or a study from a plug-in.
    flow
        A flow to use instead of the paper's. With this or any task option, all means the studies
        that apply to the flow and the task.
    scale
        quick is a smoke test that takes minutes. default takes about 5 CPU hours for all studies.
        paper uses the paper's learner, steps and seeds, and needs a cluster.
    seeds
        The number of policies for each condition.
        [default: 1 for quick, 3 for default, the paper's for paper]
    learner
        ppo, with its full-state critic; vracer; or a learner from a plug-in.
        [default: ppo; vracer for paper]
    out
        The directory for the tables, figures and report. [default: runs/study-SCALE]
    force
        Replace tables and figures that were made with other settings.
    estimate
        Only print the estimated cost.
    workers
        The number of local processes. It does not affect the results. [default: one for each core]
    executor
        From Python: any `concurrent.futures.Executor` whose workers share the working directory.
    **task_options
        The fields of `workflows.options.EpisodeOptions`: a custom task, which each study varies.
    """
    from workflows.runners import run_studies  # slow to import
    from workflows.studies.engine.jobs import clear_caches

    check_option_names(task_options, EpisodeOptions)
    clear_caches()
    run_studies.check_study_names(names)
    settings = run_studies.build_scale(names, scale, seeds, learner, flow, task_options)
    selected_names = run_studies.select_studies(names, settings)
    directory = Path(out or run_studies.get_default_directory(settings))
    run = partial(run_studies.run_studies, selected_names, settings, directory, estimate, force)
    return run_with_workers(run, workers, executor)


def format_summary(result: Result) -> str:
    """Return the text that the command prints for the result of `study`."""
    from workflows.runners.run_studies import format_study_summary

    return format_study_summary(result)


command = Command(study, format_summary, lambda: get_mpi_rank_and_size()[0] > 0, TASK_OPTION_NAMES)

if __name__ == "__main__":
    command.main()
