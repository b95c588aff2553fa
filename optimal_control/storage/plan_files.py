"""The files of a plan directory, and `load_plans`. docs/reference/files.md describes the format.

The description, plan.json, holds the provenance and the checksum of each table. A solved case has
a table of its route, and a case with a departure window also one of its departures. summary.csv is
written last, so it marks the batch as finished.
"""

import contextlib
import csv
import dataclasses
import io
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from navigation.task.cases import COLUMNS, T0
from navigation.trajectory import Trajectory
from optimal_control.plan_batch import PlanBatch
from optimal_control.problem import Plan, Problem
from optimal_control.problem_setup import build_problem
from optimal_control.storage.provenance import deserialize_tasks, hash_cases
from solver.common.files import compute_checksum
from solver.common.outputs import format_csv
from solver.common.provenance import hash_json, to_json_value
from solver.common.storage import check_format_version
from solver.errors import FileError, InputError
from wakes.catalog import find_flow, is_same_flow, load
from wakes.flow import Flow

FORMAT_VERSION = 3
SUMMARY_FILE, DESCRIPTION_FILE = "summary.csv", "plan.json"
TABLE_PREFIXES = {"route": "case", "departures": "departures"}  # of each table's file name
_NUMERIC_FIELDS = ("time", "miss", "lower_bound", "front_time")  # of `Plan`, in the summary
_OPTION_NAMES = ("objective", "within", "depart_between")
_DESCRIPTION_KEYS_V1 = {"kind", "format_version", "flow_name", "settings"}
_DESCRIPTION_KEYS = _DESCRIPTION_KEYS_V1 | {"task", "heading", "per_case", "code", "files"}
_CHECKSUM_KEY = "checksum"
_MISSING_FLOW_REMEDY = "give an unchanged copy of the original flow with `flow`, or plan again"

Plans = Plan | Sequence[Plan] | str | Path
Checksums = dict[str, str]  # by file name


def resolve_plans(plans: Plans, flow: str | Path | Flow | None = None) -> list[Plan]:
    """Return a nonempty list from one plan, several plans, or their directory."""
    loaded = load_plans(plans, flow) if isinstance(plans, str | Path) else plans
    plan_list = list(loaded) if isinstance(loaded, Sequence) else [loaded]
    if not plan_list or not all(isinstance(plan, Plan) for plan in plan_list):
        raise InputError(
            f"`plans` must be a plan, a list of plans or their directory, not {plans!r:.60}"
        )
    return plan_list


def load_plans(path: str | Path, flow: str | Path | Flow | None = None) -> PlanBatch:
    """Load the plans that `plan_many` or the `plan` command stored.

    Parameters
    ----------
    path
        The plan directory.
    flow
        The flow that they were planned in. It is needed only if that has no file, or was moved.

    Returns
    -------
    PlanBatch
        A list with one plan for each case, in order.

    Raises
    ------
    InputError
        If the directory is unfinished or damaged, or its flow is missing or has changed.
    """
    directory = Path(path)
    description = read_description(directory)
    if not (directory / SUMMARY_FILE).exists():
        raise FileError(f"{directory} is unfinished", "run the command that started it again")
    settings = description["settings"]
    flow = _load_original_flow(directory, description, flow)
    tasks = deserialize_tasks(description, flow)
    with _report_damage(directory / SUMMARY_FILE):
        rows = _read_summary(directory, description)
        cases = np.array([[row[name] for name in COLUMNS] for row in rows], float)
        options = {name: settings[name] for name in _OPTION_NAMES if name in settings}
        if window := options.get("depart_between"):  # the summary has the chosen t0 instead
            cases[:, T0] = window[0]
        if hash_cases(cases) != settings["cases"]:
            raise ValueError("these are not the cases that were planned")
        problems = [
            build_problem(flow, task, case, heading, **options)
            for case, (task, heading) in zip(cases, tasks, strict=True)
        ]
    return PlanBatch(read_plans(directory, description, problems))


def _load_original_flow(
    directory: Path, description: dict[str, Any], source: str | Path | Flow | None
) -> Flow:
    settings, code = description["settings"]["flow"], description.get("code", {}).get("flow", {})
    try:
        if source:
            flow = load(source)
        else:
            flow = find_flow(description["flow_name"], settings, code, directory.resolve())
    except FileError as error:
        cause = f"{directory} cannot be read: {error.cause}"
        raise FileError(cause, _MISSING_FLOW_REMEDY) from None
    if not is_same_flow(flow, settings, code):
        raise FileError(f"the plans in {directory} were made in another flow", _MISSING_FLOW_REMEDY)
    return flow


def read_description(directory: Path) -> dict[str, Any]:
    """Return the verified contents of plan.json, without a user's annotations."""
    path = directory / DESCRIPTION_FILE
    if not path.is_file():
        raise FileError(f"{directory} is not a plan directory", "give one that `plan` wrote")
    with _report_damage(path):
        contents = json.loads(path.read_bytes())
        version = int(contents["format_version"])
        check_format_version(directory, version, FORMAT_VERSION)
        if version == 1 and _CHECKSUM_KEY not in contents:
            return {key: contents[key] for key in _DESCRIPTION_KEYS_V1}
        keys = contents.keys() & {_CHECKSUM_KEY, *_DESCRIPTION_KEYS}
        return verify_record({key: contents[key] for key in keys})


def read_annotations(directory: Path) -> dict[str, Any]:
    """Return the keys that a user has added to an intact plan.json."""
    contents = json.loads((directory / DESCRIPTION_FILE).read_bytes())
    known_keys = {_CHECKSUM_KEY, *_DESCRIPTION_KEYS}
    return {key: value for key, value in contents.items() if key not in known_keys}


def read_plans(
    directory: Path, description: dict[str, Any], problems: Sequence[Problem]
) -> list[Plan]:
    """Read the plan for each of `problems` from a finished directory."""
    checksums = description.get("files")  # version 1 has none
    with _report_damage(directory / SUMMARY_FILE):
        pairs = zip(_read_summary(directory, description), problems, strict=True)
        return [read_plan(directory, row, problem, checksums) for row, problem in pairs]


def build_summary_row(index: int, plan: Plan) -> dict[str, Any]:
    """Return the row of summary.csv for case number `index`."""
    names = *_NUMERIC_FIELDS, "gap", *plan.problem.measure_names
    numbers = {name: getattr(plan, name) for name in names}
    case = dict(zip(COLUMNS, plan.problem.case, strict=True))
    return {"case": index, "status": plan.status, **numbers, **case, "reason": plan.reason}


def read_plan(
    directory: Path, row: dict[str, Any], problem: Problem, checksums: Checksums | None
) -> Plan:
    """Rebuild a plan from its summary `row` and its tables."""
    names = *_NUMERIC_FIELDS, *problem.measure_names
    numbers = {name: math.nan if row[name] == "" else float(row[name]) for name in names}
    index, route, departures = int(row["case"]), None, None
    if row["status"] == "solved":
        path = directory / get_table_name(index, "route")
        route = _read_route(path, problem, numbers["time"], checksums)
    if problem.window:
        problem = dataclasses.replace(problem, t0=float(row["t0"]))
        if checksums and (name := get_table_name(index, "departures")) in checksums:
            departures = _read_columns(directory / name, checksums)
    status, reason = row["status"], row["reason"]
    return Plan(problem, status, reason, route=route, departures=departures, **numbers)


def get_table_name(index: int, table: str) -> str:
    """Return the file name of the "route" or "departures" table of case number `index`."""
    return f"{TABLE_PREFIXES[table]}_{index:04d}.csv"


def compute_text_checksum(text: str) -> str:
    """Return the checksum of a table, as plan.json lists it."""
    return compute_checksum(text.encode(), 16)


def add_checksum(record: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON object with a checksum of its other entries."""
    return to_json_value(record) | {_CHECKSUM_KEY: hash_json(record)}


def verify_record(record: dict[str, Any]) -> dict[str, Any]:
    """Undo `add_checksum`, or raise `ValueError` if the record was modified."""
    record = dict(record)
    if record.pop(_CHECKSUM_KEY) != hash_json(record):
        raise ValueError("the checksum does not match")
    return record


def _read_summary(directory: Path, description: dict[str, Any]) -> list[dict[str, str]]:
    text = _read_verified_text(directory / SUMMARY_FILE, description.get("files"))
    return sorted(csv.DictReader(io.StringIO(text)), key=lambda row: int(row["case"]))


def _read_route(
    path: Path, problem: Problem, duration: float, checksums: Checksums | None
) -> Trajectory:
    columns, dynamics = _read_columns(path, checksums), problem.dynamics
    with _report_damage(path):
        if columns["t"][-1] != duration:  # the only check that version 1 allows
            raise ValueError("the route is truncated")
        return Trajectory(
            t=columns["t"],
            x=columns["x"],
            y=columns["y"],
            theta=columns["theta"],
            controls={name: columns[name] for name in dynamics.inputs},
            extra_states={name: columns[name] for name in dynamics.states[3:]},
        )


def _read_columns(path: Path, checksums: Checksums | None) -> dict[str, np.ndarray]:
    with _report_damage(path):
        names, *rows = csv.reader(io.StringIO(_read_verified_text(path, checksums)))
        values = np.array([[cell or "nan" for cell in row] for row in rows], float)
        return dict(zip(names, values.T, strict=True))


def _read_verified_text(path: Path, checksums: Checksums | None) -> str:
    """Return a table as it was written, without any columns that a user has appended."""
    text = path.read_text(encoding="utf-8-sig")  # which also normalises the line endings
    if checksums is None:
        if not text.endswith("\n"):
            raise ValueError("the last row is truncated")
        return text
    if compute_text_checksum(text) == checksums[path.name]:
        return text
    header, *rows = (row for row in csv.reader(io.StringIO(text)) if any(row))
    for column_count in range(len(header), 0, -1):
        text = format_csv(header[:column_count], (row[:column_count] for row in rows))
        if compute_text_checksum(text) == checksums[path.name]:
            return text
    raise ValueError("the checksum does not match")


@contextlib.contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    """Convert any parsing error in the block to a `FileError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise FileError(
            f"{path} is damaged, edited or missing", "restore it, or plan again with `force=True`"
        ) from error
