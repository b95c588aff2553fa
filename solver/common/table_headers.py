"""Find the header of a user's table: its line, its separator and the columns that it names."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from solver.errors import InputError

MAX_TITLE_LINES = 100  # the header is searched for within this many lines
COMMENT = re.compile(r" *#+(\s|$)")  # but not #N/A or the label #1
NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,]*([eE][-+−]?\d+)?\s*")
UNIT_SUFFIX = re.compile(r"\s*[\[(](.+)[\])]\s*$")


class Header(NamedTuple):
    """The line of a table that names its columns."""

    line_number: int  # from 1
    separator: str
    cells: list[str]


def make_line_error(path: str | Path, line_number: int, message: str) -> InputError:
    """Return an error that locates `message` in a file."""
    return InputError(f"{path}, line {line_number}: {message}")


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one CSV line, which may be quoted."""
    text = line.strip(" ")[:99_999]  # within the csv module's limit
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True))


def split_header(line: str, separator: str) -> list[str]:
    """Return the cells of a header line, which may be marked as a comment."""
    line = line.lstrip("# ")[:9999]
    if separator == " ":
        line = re.sub(r" +(?=[\[(])", "", line)  # a unit belongs to the name before it
    return split_line(line, separator)


def count_numbers(cells: list[str]) -> int:
    """Return how many of `cells` are numbers, with either decimal mark."""
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def normalize_name(name: str) -> str:
    """Return a column name in lower case, without spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", name.lower()).replace("θ", "theta")


def find_header(lines: list[str], columns: Sequence[str]) -> Header:
    """Return the line and separator that name the most of `columns`."""
    expected_names = set(map(normalize_name, columns))

    def rank_header(header: Header) -> tuple[int, bool, bool]:
        names = {normalize_name(UNIT_SUFFIX.sub("", cell[:200])) for cell in header.cells}
        # A title or a comment may name the columns too, but it has no numbers directly below it.
        below = lines[header.line_number : header.line_number + MAX_TITLE_LINES]
        row = next((line for line in below if line.strip() and not COMMENT.match(line)), "")
        cells = split_line(row[:9999], header.separator)
        has_numbers = 2 * count_numbers(cells) > len(columns)
        is_comment = lines[header.line_number - 1].startswith("#")
        return len(expected_names & names), has_numbers, not is_comment

    candidates = (
        Header(line_number, separator, split_header(line, separator))
        for line_number, line in enumerate(lines[:MAX_TITLE_LINES], 1)
        for separator in ",;\t| "
    )
    return max(candidates, key=rank_header)


def find_column(path: str | Path, header: Header, name: str, columns: Sequence[str]) -> int:
    """Return the index of the column `name`. An error lists all the expected `columns`."""
    names, expected = list(map(normalize_name, header.cells)), normalize_name(name)
    if expected not in names:
        names = [UNIT_SUFFIX.sub("", cell[:200]) for cell in names]
    if (count := names.count(expected)) != 1:
        raise InputError(
            f"{path} has {'more than one' if count else 'no'} column '{name}'; "
            f"use the header {','.join(columns)}"
        )
    return names.index(expected)


def check_titles(path: str | Path, lines: list[str], header: Header, indices: list[int]) -> None:
    """Reject a line above the header that has numbers at `indices`, since it would be skipped."""
    for line_number, line in enumerate(lines[: header.line_number - 1], 1):
        cells = [] if line.startswith("#") else split_line(line, header.separator)
        if len(cells) > max(indices) and all(NUMBER.fullmatch(cells[n]) for n in indices):
            raise make_line_error(
                path, line_number, "this row is above the header; move the header up"
            )
