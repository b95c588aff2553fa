"""Writes plans to a directory as they are solved, so that an interrupted batch resumes.

The cases are independent, so the checkpoint is a journal rather than a snapshot: each solved case
appends one line, with its summary row and the checksums of its tables, to DIRECTORY.checkpoint.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from navigation.trajectory import format_csv_columns
from optimal_control.problem import Plan, Problem
from optimal_control.storage.plan_files import (
    DESCRIPTION_FILE,
    FORMAT_VERSION,
    SUMMARY_FILE,
    TABLE_PREFIXES,
    Checksums,
    add_checksum,
    build_summary_row,
    compute_text_checksum,
    get_table_name,
    read_annotations,
    read_description,
    read_plan,
    read_plans,
    verify_record,
)
from optimal_control.storage.provenance import get_batch_provenance, serialize_tasks
from solver.common.checkpoints import get_checkpoint_path, make_foreign_checkpoint_error
from solver.common.files import (
    atomic_write,
    get_base_name,
    lock_output,
    make_overwrite_error,
    move_to_backup,
)
from solver.common.outputs import format_csv
from solver.common.provenance import Provenance
from solver.errors import FileError

_JOURNAL_HEADER = b"wakenav plan checkpoint"
_TABLE_NAME = re.compile(rf"({'|'.join(TABLE_PREFIXES.values())})_\d{{4,}}\.csv")


def get_default_plan_directory(problems: Sequence[Problem]) -> Path:
    """Return a directory in runs/ that no other settings or code share."""
    flow_name = get_base_name(problems[0].flow.name) or "flow"
    return get_batch_provenance(problems).get_default_path(f"plan-{flow_name}", suffix="")


@contextlib.contextmanager
def open_plan_writer(
    directory: str | Path, problems: Sequence[Problem], force: bool
) -> Iterator[PlanWriter]:
    """Lock `directory` and yield its writer. If the block succeeds, write the summary."""
    with lock_output(Path(directory, DESCRIPTION_FILE)):
        writer = PlanWriter(Path(directory), problems, force)
        yield writer
        writer.write_summary()


class PlanWriter:
    """Stores the plans of one batch. Construction reuses, resumes or starts the directory.

    Attributes
    ----------
    plans
        The plans stored so far, by case index, including those of an earlier run.
    """

    def __init__(self, directory: Path, problems: Sequence[Problem], force: bool) -> None:
        self.directory, self.problems, self.force = directory, problems, force
        self.journal_path = get_checkpoint_path(directory.resolve())
        self.provenance = get_batch_provenance(problems)
        self.plans: dict[int, Plan] = {}
        self.checksums: Checksums = {}

        description = self._read_existing_description()
        is_current = description is not None and self._check_reusable(description)
        if description and not (is_current or force):
            self._move_plans_to_backup()
            description = None
        self.annotations = read_annotations(directory) if is_current else {}
        has_summary = (directory / SUMMARY_FILE).exists()
        self.is_finished = is_current and has_summary and not force
        if description and self.is_finished:
            self.plans = dict(enumerate(read_plans(directory, description, problems)))
        elif is_current and self._read_journal() and not has_summary:
            self._resume_batch()
        else:
            self._start_batch(description.get("files", {}) if description else {})

    def add_plan(self, index: int, plan: Plan) -> None:
        """Store the plan of case number `index`."""
        tables = {"route": plan.route and plan.route.columns, "departures": plan.departures}
        texts = {table: format_csv_columns(columns) for table, columns in tables.items() if columns}
        checksums = {table: compute_text_checksum(text) for table, text in texts.items()}
        entry = add_checksum(build_summary_row(index, plan) | checksums)
        # The journal comes first, so that every table on disk is known to be wakenav's.
        with self.journal_path.open("a", encoding="utf-8") as journal:
            journal.write("\n" + json.dumps(entry))
        for table, text in texts.items():
            self._write_table(get_table_name(index, table), text)
        self.plans[index] = plan

    def write_summary(self) -> None:
        """Mark the batch as finished, and remove its journal."""
        if not self.is_finished:
            rows = [build_summary_row(index, plan) for index, plan in sorted(self.plans.items())]
            summary = format_csv(list(rows[0]), (row.values() for row in rows))
            checksums = dict(sorted(self.checksums.items()))
            self._write_description(checksums | {SUMMARY_FILE: compute_text_checksum(summary)})
            self._write_table(SUMMARY_FILE, summary)
        with contextlib.suppress(FileError):  # another program's checkpoint stays
            if self._read_journal():
                self.journal_path.unlink()

    def _read_existing_description(self) -> dict[str, Any] | None:
        try:
            return read_description(self.directory)
        except FileError:
            paths = self.directory / SUMMARY_FILE, self.directory / DESCRIPTION_FILE
            if not self.force and any(path.exists() for path in paths):
                reason = "holds another program's files, or damaged ones"
                raise make_overwrite_error(self.directory, reason) from None
            return None

    def _check_reusable(self, description: dict[str, Any]) -> bool:
        """Apply the overwrite rule. With `force`, a difference is not an error."""
        stored = Provenance("plan", description["settings"], description.get("code", {}))
        if self.force:
            return not self.provenance.find_difference(stored)
        if "code" not in description:
            raise make_overwrite_error(self.directory, "holds plans of format version 1")
        return self.provenance.check_reusable(stored, self.directory)

    def _move_plans_to_backup(self) -> None:
        """Move the plans of other code into a subdirectory, from which they still load."""
        self._read_journal()  # rejects another program's checkpoint before anything is moved
        members = [
            path
            for path in self.directory.iterdir()
            if path.name in (SUMMARY_FILE, DESCRIPTION_FILE) or _TABLE_NAME.fullmatch(path.name)
        ]
        move_to_backup(self.directory / "plans", members)

    def _resume_batch(self) -> None:
        for entry in self._read_journal():
            index, checksums = entry["case"], _get_table_checksums(entry)
            with contextlib.suppress(FileError):  # such a case is solved again
                self.plans[index] = read_plan(
                    self.directory, entry, self.problems[index], checksums
                )
                self.checksums |= checksums

    def _start_batch(self, previous_checksums: Checksums) -> None:
        """Remove the previous batch's tables, except those that were edited."""
        known_checksums: Checksums = {}
        for entry in self._read_journal():
            known_checksums |= _get_table_checksums(entry)
        known_checksums |= previous_checksums
        tables = TABLE_PREFIXES if self.problems[0].window else ["route"]
        indices = range(len(self.problems))
        required_names = {get_table_name(index, table) for index in indices for table in tables}
        stale_paths = []
        for prefix in TABLE_PREFIXES.values():
            for path in self.directory.glob(f"{prefix}_*.csv"):
                if _has_checksum(path, known_checksums.get(path.name)):
                    stale_paths.append(path)
                elif path.name in required_names and not self.force:
                    raise make_overwrite_error(path)
        for path in self.directory / SUMMARY_FILE, *stale_paths:
            path.unlink(missing_ok=True)
        _write_atomically(self.journal_path, _JOURNAL_HEADER)
        self._write_description({})

    def _read_journal(self) -> list[dict[str, Any]]:
        """Return the intact entries. A case whose line was truncated is solved again."""
        if not self.journal_path.exists():
            return []
        lines = self.journal_path.read_bytes().splitlines() if self.journal_path.is_file() else []
        if lines[:1] != [_JOURNAL_HEADER]:
            raise make_foreign_checkpoint_error(self.journal_path)
        entries = []
        for line in lines[1:]:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                entries.append(verify_record(json.loads(line)))
        return entries

    def _write_table(self, name: str, text: str) -> None:
        path, self.checksums[name] = self.directory / name, compute_text_checksum(text)
        if path.exists() and not (self.force or _has_checksum(path, self.checksums[name])):
            raise make_overwrite_error(path)
        _write_atomically(path, text.encode())

    def _write_description(self, checksums: Checksums) -> None:
        description = {
            "kind": "plan",
            "format_version": FORMAT_VERSION,
            "flow_name": self.problems[0].flow.name,
            "settings": self.provenance.settings,
            **serialize_tasks(self.problems),
            "code": self.provenance.code,
            "files": checksums,
        }
        text = json.dumps(add_checksum(description) | self.annotations, indent=1)
        _write_atomically(self.directory / DESCRIPTION_FILE, text.encode())


def _write_atomically(path: Path, contents: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(contents)


def _get_table_checksums(entry: dict[str, Any]) -> Checksums:
    tables = (table for table in TABLE_PREFIXES if table in entry)
    return {get_table_name(entry["case"], table): entry[table] for table in tables}


def _has_checksum(path: Path, checksum: str | None) -> bool:
    return path.is_file() and compute_text_checksum(path.read_text("utf-8", "replace")) == checksum
