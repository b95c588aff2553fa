"""The `study` command: select the studies, run their jobs, and write the report."""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import wakes
from solver.common.progress import create_progress_bar
from solver.common.provenance import hash_json
from solver.common.registry import normalize_name
from solver.common.settings import make_unknown_name_error
from solver.errors import ComputationError, InputError
from workflows.command import Result
from workflows.runners.task_setup import build_task, get_default_flow_name, parse_areas
from workflows.studies import list_study_names, load_study_definition
from workflows.studies.engine import report, runner
from workflows.studies.engine.jobs import Job, load_flow
from workflows.studies.engine.scales import SCALES, Scale

_PROGRESS_FORMAT = "{percentage:3.0f}% |{bar:20}| {elapsed}, {remaining} remaining"


def check_study_names(names: Sequence[str]) -> None:
    """Raise `InputError` if `names` is empty or has an unknown name."""
    known_names = ["all", *list_study_names()]
    if not names:
        raise InputError(f"no study is named; choose from {', '.join(known_names)}")
    for name in set(map(normalize_name, names)).difference(known_names):
        raise make_unknown_name_error("study", name, known_names)


def build_scale(
    names: Sequence[str],
    scale_name: str,
    seeds: int | None,
    learner: str | None,
    flow_name: str | None,
    task_options: Mapping[str, Any],
) -> Scale:
    """Return the scale `scale_name`, changed by the command's other options."""
    scale_name = scale_name.strip().lower()
    if scale_name not in SCALES:
        raise make_unknown_name_error("scale", scale_name, list(SCALES))
    scale = SCALES[scale_name]
    if seeds is not None:
        scale = scale.replace(seeds=seeds, close_seeds=0, paper_seeds=False)
    if learner is not None:
        scale = scale.replace(learner=learner.strip().lower())
    if all(value is None for value in (flow_name, *task_options.values())):
        return scale
    task = build_task(task_options)
    flow_name = flow_name or get_default_flow_name(task_options.get("task"))
    # An inapplicable study is reported first, since it may be why the task does not fit the flow.
    select_studies(names, scale.replace(flow=flow_name, task=task))
    areas = parse_areas(wakes.load(flow_name), task_options)
    return scale.adapt_to_flow(flow_name, task.replace(**areas))


def select_studies(names: Sequence[str], scale: Scale) -> list[str]:
    """Return the named studies in report order. "all" adds those that apply to the flow."""
    requested_names, selected_names = set(map(normalize_name, names)), []
    for name in list_study_names():
        if name not in requested_names and "all" not in requested_names:
            continue
        if not (problem := _find_incompatibility(load_study_definition(name), scale)):
            selected_names.append(name)
        elif name in requested_names:
            raise InputError(f"the study '{name}' {problem}")
    if not selected_names:
        raise InputError(f"no study has the goal '{scale.task.goal}'; add your own with `plugin`")
    return selected_names


def _find_incompatibility(definition: Any, scale: Scale) -> str:
    """Return why a study cannot run with a custom flow and task, or "" if it can."""
    if not scale.flow:
        return ""
    if getattr(definition, "PAPER_FLOWS_ONLY", False):
        return "applies only to the paper's own wakes; omit `flow` and the task options"
    if (goal := getattr(definition, "GOAL", scale.task.goal)) != scale.task.goal:
        return f"needs the goal '{goal}', not '{scale.task.goal}'; set `goal='{goal}'`"
    if getattr(definition, "NEEDS_PRESSURE", False) and not load_flow(scale.flow).has_pressure:
        return "needs a flow with pressure; set `flow` to a computed wake"
    return ""


def get_default_directory(scale: Scale) -> Path:
    """Return runs/study-SCALE, with a hash of the settings if any differs from that scale's."""
    suffix = "" if dict(scale) == dict(SCALES[scale.name]) else f"-{hash_json(scale)}"
    return report.find_report_directory(f"study-{scale.name}{suffix}", scale)


def run_studies(
    names: list[str],
    scale: Scale,
    directory: Path,
    estimate_only: bool,
    force: bool,
    executor: Executor | None,
    workers: int,
) -> Result:
    """Run the jobs whose results are not stored yet, and write the report to `directory`."""
    sections = [report.SectionJob(name, scale, directory, force) for name in names]
    if estimate_only:
        return _estimate_cost(sections, workers)[0]
    with report.lock_report_directory(directory, names, scale, force):
        result, pending_jobs = _estimate_cost(sections, workers)
        print(_format_estimate(result), file=sys.stderr)
        total = result["estimated_cpu_seconds"] * (1 + 1e-9)  # rounding must not overfill the bar
        with create_progress_bar(total=total, bar_format=_PROGRESS_FORMAT, smoothing=0) as bar:
            outcome = runner.run_jobs(
                pending_jobs, workers, executor, lambda job: bar.update(job.cost)
            )
        for section in sections:
            if section.path in outcome.blocked:
                section.record_failure(f"it depends on {outcome.blocked[section.path]}")
            elif section.path in outcome.failed:
                section.record_failure(outcome.failed[section.path])
        report_path = report.write_report(directory, scale, force)
        if outcome.failed:
            for path, message in outcome.failed.items():
                print(f"{path} failed: {message}", file=sys.stderr)
            raise ComputationError(
                f"{len(outcome.failed)} of {len(pending_jobs)} jobs failed, and {report_path} has "
                "the studies that do not depend on them; run the same command again to retry them"
            )
        contents = [json.loads(section.path.read_bytes()) for section in sections]
    return result | {
        "report": str(report_path),
        "tables": [str(directory / f"{name}.csv") for name in names],
        "cpu_seconds": outcome.cpu_seconds,
        "claims": [claim for content in contents for claim in content["claims"]],
    }


def _estimate_cost(sections: list[report.SectionJob], workers: int) -> tuple[Result, list[Job]]:
    """Return the result of `--estimate`, and the jobs that remain to be run."""
    jobs = runner.expand_dependencies(sections)
    pending_jobs = [job for job in jobs if not job.is_done()]
    cpu_seconds = sum(job.cost for job in pending_jobs)
    result = {
        "studies": [section.name for section in sections],
        "scale": sections[0].scale.name,
        "jobs": len(jobs),
        "reused": len(jobs) - len(pending_jobs),
        "workers": workers,
        "estimated_cpu_seconds": cpu_seconds,
        "estimated_seconds": max(cpu_seconds / workers, *(job.cost for job in pending_jobs)),
    }
    return result, pending_jobs


def format_study_summary(result: Result) -> str:
    """Format the result of `run_studies`."""
    if "report" not in result:
        return _format_estimate(result)
    verdict_counts = Counter(claim["verdict"] for claim in result["claims"])
    counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdict_counts.items()))
    return "\n".join(
        [
            f"Verdicts: {counts}. This run took {_format_seconds(result['cpu_seconds'])} of CPU.",
            *(f"table    {path}" for path in result["tables"]),
            f"report   {result['report']}",
        ]
    )


def _format_estimate(result: Result) -> str:
    return (
        f"Scale {result['scale']}: {result['jobs']} jobs, {result['reused']} of them reused. "
        f"Estimated cost: {_format_seconds(result['estimated_cpu_seconds'])} of CPU, about "
        f"{_format_seconds(result['estimated_seconds'])} on {result['workers']} worker(s)."
    )


def _format_seconds(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
