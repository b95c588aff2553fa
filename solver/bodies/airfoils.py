"""Airfoil outlines: NACA four-digit sections, and files in the formats of the UIUC database."""

import re
from pathlib import Path

import numpy as np

from solver.common.files import read_text
from solver.common.tables import read_columns
from solver.errors import InputError

EDGE_TOLERANCE = 0.02  # chords: how far a file's ends may be from the leading and trailing edges
# A row that starts with a coordinate or has only numbers; not a note such as "01/02/2003 revised".
_DAMAGED_ROW = re.compile(r"\W*(\d{1,3}([.,]\d*)?([\s,;|][\W\d]*)?|[01]?[.,]\d+[\s,;|].*)")


def compute_naca_half_thickness(s: np.ndarray, thickness: float) -> np.ndarray:
    """Return the half-thickness at the distances `s` from the leading edge, all in chords."""
    return (
        5
        * thickness
        * (0.2969 * np.sqrt(s) + np.polyval([-0.1036, 0.2843, -0.3516, -0.1260, 0], s))
    )


def compute_naca_section(digits: str) -> np.ndarray:
    """Return a section of chord 1 with a closed trailing edge, as 200 rows of (x, y).

    The points have cosine spacing, and the leading edge is at x = 1/2.
    """
    camber, crest, thickness = int(digits[0]) / 100, int(digits[1]) / 10, int(digits[2:]) / 100
    if camber and not crest:
        raise InputError(
            f"NACA {digits} has camber, but its position is 0; use a second digit from 1 to 9"
        )
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    s = (1 + np.cos(angles)) / 2
    curvature = camber / np.where(s < crest, crest, 1 - crest) ** 2
    camber_line = s + 1j * (camber - curvature * (s - crest) ** 2)
    slope = 2 * curvature * (crest - s)
    z = camber_line + 1j * np.exp(1j * np.arctan(slope)) * np.copysign(
        compute_naca_half_thickness(s, thickness), np.sin(angles)
    )
    return np.column_stack([0.5 - z.real, z.imag]).round(9)


def read_outline(path: str | Path, max_points: int) -> np.ndarray:
    """Read an outline as rows of (x, y).

    A table with the headings x and y is returned unchanged. Any other file must be an airfoil in
    Selig or Lednicer format, and is mirrored so that its leading edge points toward +x, with its
    mid-chord at x = 0.
    """
    lines = read_text(path).splitlines()
    if any({"x", "y"} <= set(re.split(r"[\s,;|#\"']+", line.lower())) for line in lines[:100]):
        return read_columns(path, ("x", "y"), max_points)
    points = _parse_points(path, lines)
    if len(points) > 3 and (points[0] >= 2).all() and not (points[0] % 1).any():
        points = _convert_lednicer_order(points[1:])  # the first row has each surface's point count
    if len(points) < 3 or not _is_selig_order(points[:, 0]):
        raise InputError(
            f"{path} is not a complete airfoil in Selig or Lednicer format, with its leading edge "
            "at x = 0; complete it, or add the header x,y if it is another kind of outline"
        )
    chord = points[:, 0].max()
    if abs(chord - 100) < 100 * EDGE_TOLERANCE:  # the file is in per cent of the chord
        points, chord = points / 100, chord / 100
    return points * (-1, 1) + (chord / 2, 0)


def _parse_points(path: str | Path, lines: list[str]) -> np.ndarray:
    """Return the rows of two numbers. A title may precede them, and notes may follow."""
    rows = [
        (line_number, line, _parse_point(line))
        for line_number, line in enumerate(lines, 1)
        if line.strip(' \t,;"') and not line.lstrip().startswith("#")
    ]
    valid = [index for index, (*_, point) in enumerate(rows) if point]
    for index, (line_number, line, point) in enumerate(rows):
        if point or not valid or index < valid[0]:
            continue
        if index < valid[-1] or (index == valid[-1] + 1 and _DAMAGED_ROW.fullmatch(line)):
            raise InputError(
                f"{path}, line {line_number} is '{line.strip()[:40]}'; expected the numbers x and y"
            )
    return np.array([point for *_, point in rows if point])


def _parse_point(line: str) -> list[float] | None:
    cells = re.sub(r'[;|()"]', " ", line.replace("−", "-")).strip(" \t,").split()
    if len(cells) != 2:  # commas are then separators, not decimal marks
        cells = " ".join(cells).replace(",", " ").split()
    try:
        numbers = [float(cell.strip(",").replace(",", ".")) for cell in cells]
    except ValueError:
        return None
    return numbers[:2] if len(numbers) == 2 or numbers[2:] == [0] else None  # CAD adds z = 0


def _convert_lednicer_order(points: np.ndarray) -> np.ndarray:
    """Join two surfaces that each run from the leading edge to the trailing edge, as Selig does."""
    upper, lower = np.split(points, [np.diff(points[:, 0]).argmin() + 1])
    shared_count = int((upper[0] == lower[0]).all())
    return np.vstack([upper[::-1], lower[shared_count:]])


def _is_selig_order(x: np.ndarray) -> bool:
    """Return whether `x` falls from the trailing edge to 0, and rises to the trailing edge."""
    leading_edge, tolerance = x.argmin(), EDGE_TOLERANCE * x.max()
    edge_error = max(abs(x[leading_edge]), x.max() - x[0], x.max() - x[-1])
    steps = np.append(-np.diff(x[: leading_edge + 1]), np.diff(x[leading_edge:]))
    return edge_error < tolerance and steps.min() > -tolerance
