"""Read the numeric columns of a user's table. pandas parses the rows under the header.

Every row under the header is data, whatever its values or label. An error names the line.
"""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from solver.common.files import read_text
from solver.common.table_headers import (
    COMMENT,
    MAX_TITLE_LINES,
    NUMBER,
    UNIT_SUFFIX,
    Header,
    check_titles,
    count_numbers,
    find_column,
    find_header,
    make_line_error,
    normalize_name,
    split_header,
    split_line,
)
from solver.errors import InputError

# By column: a function that converts text such as "3 h" or a date to a number.
Converters = Mapping[str, Callable[[str], float]]


class Table(NamedTuple):
    """The selected columns of a table."""

    values: np.ndarray  # (rows, columns)
    line_numbers: np.ndarray  # of the rows, from 1
    unitless_columns: set[str]  # those with only plain numbers, and no unit in the header


def read_columns(path: str | Path, columns: Sequence[str], max_rows: int) -> np.ndarray:
    """Return the values of `read_table` for a table of plain numbers."""
    return read_table(path, columns, max_rows, {}).values


def read_table(
    path: str | Path, columns: Sequence[str], max_rows: int, converters: Converters
) -> Table:
    """Read the named columns, which may be in any order and among any others.

    Parameters
    ----------
    path
        UTF-8 text, separated by commas, semicolons, tabs, bars or spaces.
    columns
        The names to read. Letter case, spaces, hyphens and underscores are ignored.
    max_rows
        A longer table is rejected.
    converters
        These columns may hold text, or state a unit in the header, as in ``theta [deg]``.

    Returns
    -------
    Table
        Its columns are in the order of `columns`.

    Raises
    ------
    InputError
        If a line is malformed or ambiguous. The message names the line.
    """
    # Not splitlines(), which also breaks at characters that editors show within a line.
    lines = read_text(path).split("\n")
    header = find_header(lines, columns)
    indices = [find_column(path, header, name, columns) for name in columns]
    length_error = InputError(f"{path} has over {max_rows:,} rows; split it, or delete some")
    if len(lines) > 2 * max_rows + 2 * MAX_TITLE_LINES:  # rows may be double-spaced
        raise length_error
    check_titles(path, lines, header, indices)
    rows = _remove_comments(path, lines, header, has_labels=0 not in indices)
    cells, line_numbers = _parse_plain_rows(rows, header, indices) or _parse_rows(
        path, rows, header, indices
    )
    if not len(cells):
        raise InputError(f"{path} has no rows under its header; add some")
    if len(cells) > max_rows:
        raise length_error
    trailing_cells = cells.iloc[:, max(indices) + 1 :].to_numpy()
    _check_row_lengths(path, lines, header, trailing_cells, line_numbers)
    cells = cells.iloc[:, indices].to_numpy()
    if cells.dtype == object:
        _check_decimal_marks(path, cells, line_numbers, header.separator)
    table = Table(np.empty((len(cells), len(columns))), line_numbers, set())
    for values, column, name, index in zip(table.values.T, cells.T, columns, indices, strict=True):
        unit = UNIT_SUFFIX.search(header.cells[index])
        if unit and name not in converters:
            raise make_line_error(
                path,
                header.line_number,
                f"column '{name}' states the unit '{unit[1]:.20}', which is not converted; "
                "convert its values to the flow's units, and remove the unit",
            )
        values[:], is_text = _convert_column(
            path, name, column, line_numbers, converters.get(name), unit and unit[1]
        )
        if not unit and not is_text:
            table.unitless_columns.add(name)
    return table


def _remove_comments(
    path: str | Path, lines: list[str], header: Header, has_labels: bool
) -> list[str]:
    """Return the lines under the header, with comments blanked and trailing separators removed."""
    rows = [line.rstrip(f" {header.separator}").lstrip(" ") for line in lines[header.line_number :]]
    names, is_quoted = list(map(normalize_name, header.cells)), False
    for index, row in enumerate(rows):
        toggles_quote = '"' in row and row.count('"') % 2 == 1
        if row[:1] != "#" or not COMMENT.match(row) or (is_quoted and toggles_quote):
            is_quoted ^= toggles_quote
            continue
        line_number, rows[index] = header.line_number + index + 1, ""
        cells = list(map(normalize_name, split_header(row, header.separator)))
        if cells != names and sorted(cells) == sorted(names):
            raise make_line_error(path, line_number, "this is a second header; keep one table")
        if has_labels and 2 * count_numbers(cells) >= min(len(cells), len(names)) > 2:
            raise _make_hash_error(path, line_number)
    return rows


def _make_hash_error(path: str | Path, line_number: int) -> InputError:
    message = "'#' may start a label or a comment; delete the row, or put its label in quotes"
    return make_line_error(path, line_number, message)


def _read_csv(rows: list[str], header: Header, **options: Any) -> Any:
    """Return a DataFrame of `rows`, blank ones included, under a row of zeros."""
    import pandas as pd  # slow to import

    # pandas takes the column count from the first row, which stands in for the header.
    text = "\n".join([header.separator.join("0" * len(header.cells)), *rows])
    return pd.read_csv(
        io.BytesIO(text.replace("\0", "\ufffd").encode()),
        sep=header.separator,
        header=None,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        **options,
    )


def _parse_plain_rows(
    rows: list[str], header: Header, indices: list[int]
) -> tuple[Any, np.ndarray] | None:
    """Parse like `_parse_rows`, but ten times as fast, with floats in the columns `indices`.

    Return None unless all cells in those columns are plain numbers.
    """
    if header.separator == ";" or any('"' in row or row[:1] == "#" for row in rows):
        return None
    dtypes = {index: float if index in indices else object for index in range(len(header.cells))}
    try:
        cells = _read_csv(list(filter(None, rows)), header, dtype=dtypes)
    except ValueError:
        return None
    return cells[1:], header.line_number + 1 + np.flatnonzero(list(map(len, rows)))


def _parse_rows(
    path: str | Path, rows: list[str], header: Header, indices: list[int]
) -> tuple[Any, np.ndarray]:
    """Return a DataFrame of the non-blank rows' cells as strings, and the rows' line numbers."""
    import pandas as pd

    separator, column_count = header.separator, len(header.cells)

    def parse_text(row_count: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells, and the line number of each row and of the row after the last."""
        cells = _read_csv(rows, header, nrows=row_count, dtype=object).to_numpy()
        line_counts = np.ones(len(cells), int)
        if any('"' in row for row in rows):
            line_counts += ["".join(row).count("\n") for row in cells.tolist()]
        line_numbers = header.line_number + np.append(0, line_counts.cumsum())
        for index in np.flatnonzero(line_counts > 1):
            notes = "\n".join(cell for cell in cells[index] if "\n" in cell)
            pieces = re.split(f"[\n{separator}]", notes.replace('"', ""))
            if len(pieces) >= len(indices) and 2 * count_numbers(pieces) >= len(indices):
                raise make_quote_error(line_numbers[index])
        return cells, line_numbers

    def make_quote_error(line_number: int) -> InputError:
        message = 'a quote (") opens here and encloses the rows below; close or remove it'
        return make_line_error(path, line_number, message)

    try:
        cells, line_numbers = parse_text(None)
    except pd.errors.ParserError as error:  # pandas counts rows, which may span several lines.
        if long_row := re.search(r"line (\d+), saw (\d+)", str(error)):
            line_number = parse_text(int(long_row[1]) - 1)[1][-1]
            raise _make_length_error(path, line_number, int(long_row[2]), column_count) from None
        if open_quote := re.search(r"starting at row (\d+)", str(error)):
            raise make_quote_error(parse_text(int(open_quote[1]))[1][-1]) from None
        raise InputError(f"{path} is not a table ({error!s:.80}); save it as CSV") from None
    cells, line_numbers = cells[1:], line_numbers[1:-1]
    # A spreadsheet saves a comment as the first cell of an otherwise empty row.
    is_data = np.array([cell.lstrip()[:1] not in ("", "#") for cell in cells[:, 0]], bool)
    for index in np.flatnonzero(~is_data):
        is_data[index] = bool("".join(cells[index, 1:]).strip())
    cells, line_numbers = cells[is_data], line_numbers[is_data]
    if 0 not in indices:
        hash_line_numbers = [
            n for n in line_numbers.tolist() if rows[n - header.line_number - 1][:1] == "#"
        ]
        if 0 < len(hash_line_numbers) < len(cells):
            raise _make_hash_error(path, hash_line_numbers[0])
    return pd.DataFrame(cells, dtype=object, copy=False), line_numbers


def _make_length_error(
    path: str | Path, line_number: int, count: int, column_count: int
) -> InputError:
    return InputError(
        f"{path}, line {line_number} has {count} values under {column_count} headings; "
        "write one for each, and quote any that contains a separator"
    )


def _check_row_lengths(
    path: str | Path,
    lines: list[str],
    header: Header,
    trailing_cells: np.ndarray,
    line_numbers: np.ndarray,
) -> None:
    """Reject rows of unequal length if the trailing columns hold numbers, which may be shifted."""
    column_count, separator = len(header.cells), header.separator
    if not any(map(NUMBER.fullmatch, trailing_cells.ravel())):
        return
    counts = {}  # the first line of each length
    for line_number in line_numbers[::-1].tolist():
        line = lines[line_number - 1]
        if '"' not in line and separator != " ":
            counts[line.count(separator) + 1] = line_number
        elif line.count('"') % 2 == 0:  # else the row spans several lines
            counts[len(split_line(line, separator))] = line_number
    if len(counts) > 1:
        count = min(counts.keys() - {column_count})
        raise _make_length_error(path, counts[count], count, column_count)


def _check_decimal_marks(
    path: str | Path, cells: np.ndarray, line_numbers: np.ndarray, separator: str
) -> None:
    """Reject mixed decimal marks, and a mark that may separate thousands wherever it occurs."""
    first_rows = {}
    for mark in ".,":
        if any(mark in "".join(column) for column in cells.T):
            indices = (n for n, cell in enumerate(cells.flat) if mark in cell)
            index = next((n for n in indices if _is_plain_number(cells.flat[n])), None)
            if index is not None:
                first_rows[mark] = index // cells.shape[1]
    if len(first_rows) > 1:
        message = "numbers have both points and commas; use one decimal mark"
        raise make_line_error(path, line_numbers[max(first_rows.values())], message)
    for mark, row in first_rows.items():
        if mark == "." and separator != ";":  # dots separate thousands only in ;-separated files
            return
        digits = r"\d00" if (mark, separator) == (",", ";") else r"\d{3}"
        thousands = re.compile(rf"\s*[-+−]?[1-9]\d{{0,2}}[{mark}]{digits}\s*")
        marked = (cell for cell in cells.flat if mark in cell and _is_plain_number(cell))
        if all(map(thousands.fullmatch, marked)):
            cell = next(filter(thousands.fullmatch, cells[row])).strip()
            remedy = f"write {cell.replace(mark, '')} or {cell}0"
            message = f"'{cell}' may be in thousands or a decimal; {remedy}"
            raise make_line_error(path, line_numbers[row], message)


def _is_plain_number(cell: str) -> bool:
    return cell.count(".") + cell.count(",") < 2 and bool(NUMBER.fullmatch(cell))


def _convert_column(
    path: str | Path,
    name: str,
    cells: np.ndarray,
    line_numbers: np.ndarray,
    converter: Callable[[str], float] | None,
    unit: str | None,
) -> tuple[np.ndarray, bool]:
    """Return the column's values, and whether `converter` read any cell."""
    values, is_text = np.empty(len(cells)), np.zeros(len(cells), bool)
    converted: dict[str, float] = {}  # dates repeat, and are slow to parse
    numbers: Any = cells
    if cells.dtype == object:  # one replacement in all cells is the fastest
        numbers = "\0".join(cells).replace(",", ".").replace("−", "-").split("\0")
    index = 0
    try:
        try:
            values = np.array(numbers, float)
        except ValueError:
            for index, cell in enumerate(cells):
                try:
                    values[index] = float(numbers[index])
                except ValueError:
                    if cell not in converted:
                        converted[cell] = _convert_text(name, cell.strip(), converter)
                    values[index], is_text[index] = converted[cell], True
        if converter and unit and not is_text.all():
            index = int(is_text.argmin())
            values[~is_text] *= converter(f"1 {unit}")
        if not (is_finite := np.isfinite(values)).all():
            index = int(is_finite.argmin())
            raise InputError(f"{name} is '{cells[index]!s:.40}', not finite; write a number")
    except InputError as error:
        raise make_line_error(path, line_numbers[index], str(error)) from None
    return values, bool(is_text.any())


def _convert_text(name: str, cell: str, converter: Callable[[str], float] | None) -> float:
    if not cell:
        raise InputError(f"{name} is ''; write a value under each heading")
    if converter and re.search(r"\d", cell):
        return converter(cell)
    remedy = "write a plain number, with no unit or thousands separator, and only one header"
    raise InputError(f"{name} is {cell[:40]!r}; {remedy}")
