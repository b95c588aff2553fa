"""The output directory: each study's NAME.csv, NAME.json and figures, and one report.html."""

import base64
import dataclasses
import functools
import inspect
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from solver.common.code_hash import hash_code
from solver.common.files import RUNS_DIRECTORY, lock_output
from solver.common.outputs import (
    check_replaceable,
    find_available_directory,
    remove_output,
    write_text,
)
from solver.common.provenance import hash_json, to_json_value
from workflows.figures.output import save_animation, save_figure
from workflows.studies import list_study_names, load_study_definition
from workflows.studies.engine.findings import Plate
from workflows.studies.engine.jobs import Job, TrainJob
from workflows.studies.engine.runner import expand_dependencies
from workflows.studies.engine.scales import METHOD_LABELS, Scale

SETTINGS_FILE, REPORT_FILE, CLAIMS_FILE = "study.json", "report.html", "claims.csv"


def find_report_directory(name: str, scale: Scale) -> Path:
    """Return runs/NAME, or a name with a hash if another release or program uses that one."""
    return find_available_directory(RUNS_DIRECTORY / name / SETTINGS_FILE, _get_source_key(scale))


@contextmanager
def lock_report_directory(
    directory: Path, names: list[str], scale: Scale, force: bool
) -> Iterator[None]:
    """Hold the directory's lock. Raises at once if an output file may not be replaced."""
    source_key = _get_source_key(scale)
    file_names = [SETTINGS_FILE, REPORT_FILE, CLAIMS_FILE]
    file_names += [f"{name}.{suffix}" for name in names for suffix in ("csv", "json")]

    def check_outputs() -> None:
        figure_names = [file for name in names for file in _list_figure_files(directory, name)]
        for file_name in file_names + figure_names:
            check_replaceable(directory / file_name, source_key, force)

    check_outputs()
    with lock_output(directory / SETTINGS_FILE):
        check_outputs()  # the lock's last holder may have written files
        write_text(directory / SETTINGS_FILE, scale.model_dump_json(indent=1), source_key, force)
        yield


@dataclasses.dataclass(frozen=True)
class SectionJob(Job):
    """Writes one study's table, figures and report section. It is cheap, so it always runs."""

    name: str
    scale: Scale
    directory: Path
    force: bool = False
    cost = 4.0

    @property
    def path(self) -> Path:
        return self.directory / f"{self.name}.json"

    @functools.cached_property
    def dependencies(self) -> list[Job]:
        return list(load_study_definition(self.name).jobs(self.scale))

    @property
    def input_hash(self) -> str:
        """A hash of the settings, code and dependencies that determine the findings."""
        code_hash = hash_code(load_study_definition(self.name).findings)
        dependency_paths = [job.path.as_posix() for job in self.dependencies]
        return hash_json([_get_source_key(self.scale), code_hash, dependency_paths])

    def is_done(self) -> bool:
        return False

    def run(self) -> None:
        findings = load_study_definition(self.name).findings(self.scale)
        source_key = _get_source_key(self.scale)
        table = findings.table.to_csv(index=False, float_format="%.6g", lineterminator="\n")
        write_text(self.directory / f"{self.name}.csv", table, source_key, self.force)
        for name, figure, redraw, times in findings.animations:
            path = self.directory / f"{self.name}-{name}.gif"
            save_animation(figure, redraw, times, path, source_key, self.force)
        self._write_section(
            claims=[{"study": self.name, **claim._asdict()} for claim in findings.claims],
            figures=[self._save_plate(plate) for plate in findings.plates],
            notes=list(findings.notes),
        )

    def record_failure(self, cause: str) -> None:
        """Remove this study's outdated table and figures, and note `cause` for the report."""
        for file_name in f"{self.name}.csv", *_list_figure_files(self.directory, self.name):
            remove_output(self.directory / file_name)
        self._write_section(claims=[], figures=[], notes=[], failure=cause)

    def _save_plate(self, plate: Plate) -> dict[str, str]:
        """Save a figure as PNG and SVG, and return its entry in NAME.json."""
        if plate.learners:
            labels = "; ".join(METHOD_LABELS[learner] for learner in plate.learners)
            plate.figure.supxlabel(f"Learner: {labels}", fontsize=9, color="0.3")
        stem, source_key = f"{self.name}-{plate.name}", _get_source_key(self.scale)
        save_figure(plate.figure, self.directory / f"{stem}.png", source_key, self.force)
        plate.figure.set_layout_engine("none")  # reusing the layout halves the cost
        save_figure(plate.figure, self.directory / f"{stem}.svg", source_key, self.force)
        return {"file": f"{stem}.png", "caption": plate.caption}

    def _write_section(self, **entries: Any) -> None:
        docstring = inspect.cleandoc(load_study_definition(self.name).__doc__ or self.name)
        title, *paragraphs = docstring.split("\n\n")
        section = {
            "name": self.name,
            "title": title.rstrip("."),
            "paragraphs": paragraphs,
            "scale": to_json_value(self.scale),
            "budgets": self._format_budgets(),
            "mark": self.input_hash,
            **entries,
        }
        text = json.dumps(section, indent=1)
        write_text(self.path, text, _get_source_key(self.scale), self.force)

    def _format_budgets(self) -> list[str]:
        """Describe each distinct training budget, with the number of policies that have it."""
        counts: Counter[str] = Counter()
        for job in expand_dependencies(self.dependencies):
            if isinstance(job, TrainJob):
                budget = f"{METHOD_LABELS[job.method]}, in {', '.join(job.flows)}: "
                budget += f"{job.training.steps:,} steps"
                if job.training.steps_per_update:
                    budget += f", {job.training.steps_per_update:g} per update"
                counts[budget] += 1
        return [f"{budget} ({count} trained)" for budget, count in counts.items()]


def write_report(directory: Path, scale: Scale, force: bool) -> Path:
    """Write claims.csv and a self-contained report.html for the directory's up-to-date studies."""
    sections = [
        section
        for name in list_study_names()
        if (section := _read_section(directory, name))
        and section["mark"] == SectionJob(name, scale, directory).input_hash
    ]
    for figure in (figure for section in sections for figure in section["figures"]):
        if (image_path := directory / figure["file"]).exists():
            figure["data"] = base64.b64encode(image_path.read_bytes()).decode()
    source_key = _get_source_key(scale)
    claims = pd.DataFrame(claim for section in sections for claim in section["claims"])
    claims_text = claims.to_csv(index=False, lineterminator="\n")
    write_text(directory / CLAIMS_FILE, claims_text, source_key, force)
    template_text = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    template = jinja2.Template(template_text, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(sections=sections, scale=scale, method_labels=METHOD_LABELS)
    return write_text(directory / REPORT_FILE, page, source_key, force)


def _get_source_key(scale: Scale) -> str:
    """Return the key that lets a run replace the outputs of an earlier run with equal settings."""
    return scale.model_dump_json(exclude_defaults=True)


def _list_figure_files(directory: Path, name: str) -> list[str]:
    """Return the file names of the figures that a study's last run wrote."""
    files = [Path(figure["file"]) for figure in _read_section(directory, name).get("figures", [])]
    return [file.with_suffix(suffix).name for file in files for suffix in (".png", ".svg")]


def _read_section(directory: Path, name: str) -> dict[str, Any]:
    """Return the contents of NAME.json, or {} if it is missing or is another program's file."""
    try:
        section = json.loads((directory / f"{name}.json").read_bytes())
        return section if {"mark", "figures"} <= section.keys() else {}
    except OSError, ValueError, AttributeError:
        return {}
