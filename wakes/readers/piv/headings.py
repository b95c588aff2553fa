"""Match the column headings of a vector file to roles: positions, velocities and flags."""

import re
from typing import NamedTuple

from solver.common.table_headers import split_line

# Each axis has a name, an index, a velocity component and a unit vector. The two templates below
# refer to them as {0} to {3}.
_AXES = [("x", 0, "u", "i"), ("y", 1, "v", "j"), ("z", 2, "w", "k")]
_POSITION = r"{0}|{0}(pos|position|coord|coordinate)|(pos|position){0}|(points|coordinates){1}"
_VELOCITY = (
    r"{2}|{2}(mean|avg)|[uv]{0}|u{1}|vel(ocity)?[{0}{1}{2}{3}]|velocity{2}{0}|[{0}{2}]vel(ocity)?"
    r"|(displacement|d){0}|{0}displacement|(mean|average){2}|{0}{2}"
)
_ROLE_PATTERNS = {  # of headings in lower case, without units, spaces and punctuation
    **{axis[0]: _POSITION.format(*axis) for axis in _AXES},
    **{axis[2]: _VELOCITY.format(*axis) for axis in _AXES},
    "flags": r"flags?|status",  # OpenPIV, DynamicStudio: 0 is valid
    "invalid": r"isnan|invalid|outlier",  # PIVlab's Tecplot export: 0 is valid
    "mask": r"mask(ed)?",  # OpenPIV: 0 is valid
    "valid": r"chc|isvalid|valid",  # Insight, DaVis: above 0 is valid
    "type": r"vectortype|typevector",  # PIVlab: 0 masked, 1 valid, 2 rejected, 3 second peak
}
_ROLE = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _ROLE_PATTERNS.items()))
_UNIT = r"(?:[mcuμ]?m|px|pix|pixels?)(?:/\w+)?"
# [mm], (mm) or _mm, but not the component in Velocity[i].
_UNIT_SUFFIX = re.compile(rf"(?:[ _]\(?{_UNIT}\)?)?\[(?![ijk]\])(.*)\]|\((.*)\)|[ _]({_UNIT})$")


class Headings(NamedTuple):
    """One row of headings. A role is a key of `_ROLE_PATTERNS`, such as "x", "u" or "flags"."""

    columns: dict[str, int]  # the column index of each role
    units: dict[str, str]  # the unit of each role, as written
    column_count: int


def split_cells(row: str, separator: str | None) -> list[str]:
    """Return the cells of one line. The separator None is any run of whitespace."""
    if '"' in row and row.count('"') % 2 == 0:  # a quoted cell may contain the separator
        cells = split_line(row, separator) if separator else split_line(" ".join(row.split()), " ")
    else:
        cells = row.split(separator)
    stripped = (cell.strip().strip('"') for cell in cells)
    return ["" if cell == "NA" else cell for cell in stripped]  # R's missing value


def list_heading_rows(header: list[str], separator: str | None) -> list[list[str]]:
    """Return each line of `header` as a row of names, the likeliest to be the headings first."""
    rows = [_split_names(line, separator) for line in reversed(header)]
    text = "\n".join(header)
    if tecplot := re.search(r"VARIABLES\s*=(.*?)(DATASETAUXDATA|ZONE|$)", text, re.I | re.S):
        rows.insert(0, re.findall(r'"([^"]*)"', tecplot[1]) or re.findall(r"\w+", tecplot[1]))
    return rows


def find_headings(rows: list[list[str]], velocity_names: dict[str, str]) -> Headings | None:
    """Return the first of `rows` that names two positions and two velocities, or None.

    `velocity_names` maps "u" and "v" to the headings that the user selected, and may be empty.
    """
    matches = [match_headings(row, velocity_names) for row in rows if len(row) >= 4]
    matches = [
        match
        for match in matches
        if min(len(match.columns.keys() & set(roles)) for roles in ("xyz", "uvw")) >= 2
    ]
    if not matches:
        return None
    headings = matches[0]
    if any(headings.units.values()):
        return headings
    # PIVlab repeats Tecplot's VARIABLES in a comment with units.
    for other in matches:
        if other.columns == headings.columns and any(other.units.values()):
            return other
    unit_row = rows[0]  # spreadsheets put the units below the headings
    if len(unit_row) == headings.column_count and "/" in unit_row[headings.columns.get("u", 0)]:
        units = {role: unit_row[n].strip("[]() ") for role, n in headings.columns.items()}
        return headings._replace(units=units)
    return headings


def match_headings(headings: list[str], velocity_names: dict[str, str]) -> Headings:
    """Return the column and the unit of each role among `headings`."""
    pairs = [_split_unit(heading) for heading in headings]
    labels = {label.strip() for label, _ in pairs}
    names = [_normalize_name(label) for label, _ in pairs]

    def rank_column(index: int) -> tuple[bool, bool, bool, bool]:
        label, unit = pairs[index]
        is_derived = _is_derived_quantity(label.strip(), labels)
        return is_derived, len(names[index]) > 1, not unit, unit.lower().startswith("p")

    # Several columns may match one role. u precedes u_mean and dx, and millimetres precede the
    # pixels and indices that DynamicStudio also exports.
    columns: dict[str, int] = {}
    for index in sorted(range(len(names)), key=rank_column):
        if match := _ROLE.fullmatch(names[index]):
            columns.setdefault(str(match.lastgroup), index)
    if "u" not in columns:  # OpenFOAM's velocities are U and a suffix: Ub_x, UMean_x
        prefixes = [name[:-1] for name in names if re.fullmatch(r"u\w+x", name)]
        if len(prefixes) == 1:
            components = {u: prefixes[0] + x for x, _, u, _ in _AXES}
            columns |= {u: names.index(name) for u, name in components.items() if name in names}
    if velocity_names:
        columns = {role: index for role, index in columns.items() if role not in ("u", "v", "w")}
    for role, name in velocity_names.items():
        if name in headings:
            columns[role] = headings.index(name)
        elif (normalized := _normalize_name(_split_unit(name)[0])) in names:
            columns[role] = names.index(normalized)
    return Headings(columns, {role: pairs[n][1] for role, n in columns.items()}, len(headings))


def _split_names(line: str, separator: str | None) -> list[str]:
    """Split a header line, whose separator may differ from that of the rows."""
    if line.startswith("#DaVis"):
        return re.findall(r"\w+ \[.*?\]", line)
    line = line.lstrip("#% ")
    for candidate in separator, "\t", ",":
        if candidate and candidate in line:
            return split_cells(line, candidate)
    names = re.findall(r'"[^"]*"|(?:Vector )?\S+(?: [\[(][^\])]*[\])])?', line)
    return [name.strip('"') for name in names]


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _split_unit(heading: str) -> tuple[str, str]:
    """Return the label and the unit of a heading such as "u [m/s]"."""
    if not (suffix := _UNIT_SUFFIX.search(heading := heading.strip()[:200])):
        return heading, ""
    return heading[: suffix.start()], (suffix[suffix.lastindex or 0]).strip()


def _is_derived_quantity(label: str, labels: set[str]) -> bool:
    """Return whether a heading denotes a magnitude or a fluctuation: |V|, u', or V without U."""
    if re.search(r"[|'′]", label):
        return True
    return any(labels & letters == {label} for letters in ({*"uvw"}, {*"UVW"}))
