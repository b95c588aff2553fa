"""Parse one text file of vectors, from a PIV program or sampled from a simulation."""

import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from solver.common.files import MAX_TEXT_BYTES, require_readable_file
from solver.errors import FileError, InputError
from wakes.readers.piv.flags import decode_flags
from wakes.readers.piv.headings import find_headings, list_heading_rows, split_cells
from wakes.readers.piv.layout import Layout, detect_layout, reject_unrecognized_headings

_MAX_HEADER_LINES = 100  # the first row of numbers must be among this many lines
_MAX_LINE_LENGTH = 9999  # characters examined in a header line; bounds the cost of the patterns
_MAX_POSITION = 1e30  # a coordinate of this magnitude or more counts as missing
_MAX_VELOCITY = 1e9  # Insight writes 9.99e+09 for a missing value
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #DIV/0!
# Cells that are not numbers, with the number that each represents.
_WORD_VALUES = {"true": "1", "false": "0"} | dict.fromkeys(("", "n/a", "#n/a", "-nan(ind)"), "nan")


class ColumnOptions(NamedTuple):
    """The user's options that concern the columns of a file."""

    velocity_names: dict[str, str]  # the headings of "u" and "v", if the user selected them
    reject_flags: str | int | None


class VectorField(NamedTuple):
    """The vectors of one file, in the file's order and units."""

    layout: Layout
    xy: np.ndarray  # (2, row)
    uv: np.ndarray  # (2, row); NaN where the file marks a vector invalid
    is_masked: np.ndarray  # (row,): where the experimenter masked a body or a shadow
    line_count: int
    flag_rule: str  # see `decode_flags`


def read_vector_file(
    path: Path, options: ColumnOptions, first: VectorField | None = None
) -> VectorField:
    """Read one file. Its inferred columns and flag rule follow `first`, the first of its series."""
    if require_readable_file(path).stat().st_size > MAX_TEXT_BYTES:
        raise FileError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB", "export fewer vectors")
    # Titles contain directory names in any encoding, and only the numbers matter.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = text.rstrip("\n\x1a").split("\n")
    # NFKC converts full-width brackets and superscripts to ASCII.
    header = [unicodedata.normalize("NFKC", s).replace("−", "-") for s in lines[:_MAX_HEADER_LINES]]
    start = _find_first_row(path, header, options.velocity_names)
    header, separator = header[:start], _detect_separator(lines[start])
    _check_no_rows_skipped(path, header, separator, len(split_cells(lines[start], separator)))
    heading_rows = list_heading_rows(header, separator)
    headings = find_headings(heading_rows, options.velocity_names)

    if _has_tecplot_blocks(path, "\n".join(header)):
        table = _parse_tecplot_blocks(path, lines[start:], len(heading_rows[0]))
    else:
        used_columns = headings and set(headings.columns.values())
        table = _parse_rows(path, lines, start, separator, used_columns)
    _check_truncation(path, header, len(table), lines, text.endswith("\n"))
    if not headings and (options.velocity_names or "#DaVis" not in "".join(header)):
        reject_unrecognized_headings(path, heading_rows, table.shape[1], options.velocity_names)
    if first and options.reject_flags is None and _is_vector_type_column(table, first):
        first = None
    layout = detect_layout(path, header, headings, table, first and first.layout)

    columns = {role: table[:, index] for role, index in layout.columns.items()}
    xy, uv = np.array([columns["x"], columns["y"]]), np.array([columns["u"], columns["v"]])
    if not (has_position := (np.abs(xy) < _MAX_POSITION).all(axis=0)).all():
        line_number, _ = _list_data_lines(lines, start)[: has_position.argmin() + 1][-1]
        raise InputError(f"{path}, line {line_number} has no position; correct or delete it")
    rule = first.flag_rule or None if first else options.reject_flags
    is_invalid, is_masked, rule = decode_flags(path, layout.program, columns, rule)
    is_invalid |= ~(np.abs(uv) < _MAX_VELOCITY).all(axis=0)
    if layout.program in ("DaVis", "OpenPIV") and "valid" not in columns:
        is_invalid |= ~uv.any(axis=0)  # they write u = v = 0 where the image is blank
    uv = np.where(is_invalid, np.nan, uv).astype(np.float32)
    return VectorField(layout, xy, uv, is_masked, len(lines), rule)


def _is_vector_type_column(table: np.ndarray, first: VectorField) -> bool:
    """Return whether a column that was 0 or 1 in `first` proves to be PIVlab's vector type."""
    index = first.layout.columns.get("binary")
    if index is None or first.flag_rule != "zero":
        return False
    return bool(np.isin(table[:, index : index + 1], (2, 3)).any())


def make_truncation_error(path: Path, line_number: int) -> InputError:
    """Return the error for a file that ends prematurely at `line_number`."""
    return InputError(f"{path} is truncated at line {line_number}; export or copy it again")


def _detect_separator(row: str) -> str | None:
    """Return the separator of a row that may have decimal commas; None for any whitespace."""
    row = re.sub(r'"[^"]*"', "0", row)
    if ";" in row:
        return ";"
    if row.strip().count("\t") >= 3 and not re.search(r"\d +[-\d]|,\s", row):
        return "\t"
    return "," if re.search(r",\s|\s,|,\S*,|^\S*$", row.strip()) else None


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _find_first_row(path: Path, lines: list[str], velocity_names: dict[str, str]) -> int:
    """Return the index of the first row of numbers. Under headings, it may also contain labels."""
    for index, line in enumerate(lines):
        separator = _detect_separator(line[:_MAX_LINE_LENGTH])
        cells = split_cells(line[:_MAX_LINE_LENGTH], separator)
        if (number_count := _count_numbers(cells)) < 2 or len(cells) < 4 or line[0] == "#":
            continue
        if number_count == sum(map(bool, cells)):
            return index
        headings = find_headings(list_heading_rows(lines[:index], separator), velocity_names)
        if headings and headings.column_count == len(cells):
            positions = [cells[n] for role, n in headings.columns.items() if role in "xyz"]
            if _count_numbers(positions) == len(positions):
                return index
    raise InputError(
        f"{path} has no rows of x, y, u and v; export UTF-8 text with those four numeric columns"
    )


def _check_no_rows_skipped(
    path: Path, header: list[str], separator: str | None, column_count: int
) -> None:
    """Raise an `InputError` if a line of `header` is mostly numbers, and so a damaged row."""
    for line_number, line in enumerate(header, 1):
        cells = [] if _COMMENT.match(line) else split_cells(line[:_MAX_LINE_LENGTH], separator)
        may_be_row = len(cells) == column_count or line_number == len(header)
        if may_be_row and _count_numbers(cells) > max(1, len(cells) / 2):
            raise InputError(
                f"{path}, line {line_number} is not a complete row of numbers; correct or delete it"
            )


def _has_tecplot_blocks(path: Path, header: str) -> bool:
    """Return whether a Tecplot zone has BLOCK packing: one variable after another, not rows."""
    if not re.search(r"^\s*ZONE\b", header, re.I | re.M):
        return False
    if re.search(r"\b(F|ZONETYPE)\s*=\s*FE|CELLCENTERED", header, re.I):
        raise FileError(
            f"{path} is a Tecplot mesh of finite elements or cell data, which is not supported",
            "open it in ParaView, and save it as .vtu",
        )
    return bool(re.search(r"\b(F|DATAPACKING)\s*=\s*BLOCK", header, re.I))


def _parse_tecplot_blocks(path: Path, lines: list[str], variable_count: int) -> np.ndarray:
    """Return the table (row, variable) from values that are listed variable by variable."""
    try:
        values = np.array(" ".join(lines).replace(",", " ").split(), float)
        return values.reshape(variable_count, -1).T
    except ValueError:
        raise FileError(
            f"{path} is not one Tecplot zone of {variable_count} equal blocks of numbers",
            "export one complete zone",
        ) from None


def _list_data_lines(lines: list[str], start: int) -> list[tuple[int, str]]:
    """Return the lines from index `start` with their line numbers, except comments and blanks."""
    numbered = enumerate(lines[start:], start + 1)
    return [(n, line) for n, line in numbered if line.strip(' \t,;"') and not _COMMENT.match(line)]


def _parse_rows(
    path: Path, lines: list[str], start: int, separator: str | None, used_columns: set[int] | None
) -> np.ndarray:
    """Return the rows from index `start` on. Columns outside `used_columns` may contain text."""
    rows, first_cells = lines[start:], split_cells(lines[start], separator)
    column_count = len(first_cells)
    unused_columns = set(range(column_count)) - used_columns if used_columns else set()
    text_columns = [n for n in unused_columns if not _NUMBER.fullmatch(first_cells[n])]
    if separator != "," and "," in "".join(rows):  # decimal commas
        rows = [row.replace(",", ".") for row in rows]
    try:
        converters: Any = dict.fromkeys(text_columns, len) or None  # `len` gives a dummy number
        return np.loadtxt(rows, delimiter=separator, comments=None, converters=converters, ndmin=2)
    except ValueError:
        pass  # The slow path accepts empty cells and quotes, and reports the line of an error.
    table = []
    for line_number, row in _list_data_lines(lines, start):
        cells = [
            "0" if index in unused_columns else _WORD_VALUES.get(cell.lower(), cell)
            for index, cell in enumerate(split_cells(row, separator))
        ]
        if len(cells) == column_count == _count_numbers(cells):
            table.append([float(cell.replace(",", ".").replace("−", "-")) for cell in cells])
        elif row.lstrip().upper().startswith("ZONE"):
            raise InputError(
                f"{path}, line {line_number} starts a second zone; export one zone to each file"
            )
        else:
            raise InputError(
                f"{path}, line {line_number} is not a row of {column_count} numbers "
                f"({row[:40]!r}); correct or delete it, or export the file again if it is truncated"
            )
    return np.array(table)


def _check_truncation(
    path: Path, header: list[str], row_count: int, lines: list[str], ends_with_newline: bool
) -> None:
    """Reject a file with fewer rows than its header states, or an incomplete last number."""
    text = "\n".join(header)
    shape = re.search(r"\bI\s*=\s*(\d+)[,\s]+J\s*=\s*(\d+)", text) or re.search(
        r'#DaVis.* (\d+) (\d+) "', text
    )
    if shape and row_count < int(shape[1]) * int(shape[2]):
        raise InputError(
            f"{path} ends at line {len(lines)} with {row_count} of its {shape[1]} × {shape[2]} "
            "vectors; export or copy it again"
        )
    stated_count = re.search(r"\b(?:FACE|POINT)_DATA +(\d+)", text)  # OpenFOAM
    if stated_count and row_count < int(stated_count[1]):
        raise make_truncation_error(path, len(lines))
    if not ends_with_newline:  # In a fixed format, the last number has as many digits as the rest.
        *widths, width = (len(re.split(r"[\s,;.]", line.strip())[-1]) for line in lines[-20:])
        is_fixed_format = len(set(widths)) == 1 and widths[0] >= 4
        if is_fixed_format and width < widths[0] and lines[-1][-1].isdigit():
            raise make_truncation_error(path, len(lines))
