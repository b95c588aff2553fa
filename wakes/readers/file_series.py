"""The order and the times of a series that has one numbered file for each frame."""

import collections
import glob
import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from solver.common.quantities import convert_quantity
from solver.errors import InputError

Paths = str | Path | Iterable[str | Path]
# A longer run of skipped numbers suggests two separate recordings rather than lost frames.
MAX_CONSECUTIVE_MISSING = 10
# In frame intervals. Times in file names are rounded, so a step this near an integer is one.
_STEP_TOLERANCE = 0.11
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]\d+)?")


def sort_by_number(paths: Paths) -> list[Path]:
    """Return the distinct paths in natural order, so that frame9 precedes frame10."""
    files = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    if not files:
        raise InputError("there are no files to import; pass at least one")
    numbers = dict(zip(files, _extract_numbers(files), strict=True))
    return sorted(numbers, key=numbers.__getitem__)


def parse_interval(value: float | str, parameter: str = "dt") -> float:
    """Return the positive time interval `value`, converted to seconds if it has a unit."""
    interval = float(convert_quantity(value, "s"))
    if not 0 < interval < math.inf:
        raise InputError(f"`{parameter}` must be a positive, finite time, but is {value}")
    return interval


def check_series_names(files: list[Path]) -> None:
    """Raise an `InputError` unless the names of numbered `files` differ only in their numbers."""
    templates = [_NUMBER.sub("0", path.name).lower() for path in files]
    counts = collections.Counter(templates)
    template = max(counts, key=lambda each: ("0" in each, counts[each]))
    if len(counts) == 1 or "0" not in template:
        return
    member = files[templates.index(template)]
    mismatch = next(path for path, each in zip(files, templates, strict=True) if each != template)
    pattern = "[0-9]*".join(glob.escape(part) for part in _NUMBER.split(member.name))
    if mismatch.match(pattern):  # its name differs after a number
        pattern = "".join("[0-9]" if c.isdigit() else glob.escape(c) for c in member.name)
    raise InputError(
        f"{mismatch} is not named like {member.name}, so it may not be a frame of that series; "
        f"select one series, such as with the pattern '{member.parent / pattern}'"
    )


def get_directory_times(files: list[Path]) -> np.ndarray | None:
    """Return the times that name the directories of `files`, as in OpenFOAM, or None."""
    names = [path.parent.name for path in files]
    if not all(map(_NUMBER.fullmatch, names)) or len(set(map(float, names))) < len(files):
        return None
    return np.array(names, float)


def compute_numbered_times(
    files: list[Path], dt: float | str | None
) -> tuple[np.ndarray, list[str]]:
    """Compute frame times that are proportional to the numbers in the file names.

    Parameters
    ----------
    files
        At least two files, sorted by number.
    dt
        The interval between the two closest files. Skipped numbers are missing frames.

    Returns
    -------
    times : numpy.ndarray
        The time of each file since the first.
    notes : list of str
        A note for the user if the numbers are not evenly spaced.
    """
    check_series_names(files)
    if dt is None:
        raise InputError(f"the {len(files)} files state no times; set the frame interval `dt`")
    steps = _compute_relative_steps(files)
    index = int(steps.argmax())
    location = f"between {files[index]} and {files[index + 1]}"
    if steps[index] > MAX_CONSECUTIVE_MISSING + 1:
        raise InputError(
            f"the numbering skips {steps[index] - 1:.0f} files {location}, over the limit of "
            f"{MAX_CONSECUTIVE_MISSING}; import the files on one side of the gap"
        )
    note = f"The frame times follow the uneven file numbers; the largest step is {location}."
    times = parse_interval(dt) * np.concatenate([[0], np.cumsum(steps)])
    return times, [note] if steps[index] > 1 else []


def _extract_numbers(files: list[Path]) -> list[list[float]]:
    """Return the numbers in each path.

    A dot is a decimal point, unless it precedes a counter, as in run1.9 and run1.10.
    """
    integers, decimals = (
        [[float(number) for number in re.findall(pattern, str(path))] for path in files]
        for pattern in (r"\d+", r"\d+(?:\.\d+)?")
    )
    if len(set(map(len, integers))) == 1:
        steps = np.diff(np.unique(integers, axis=0), axis=0)
        if steps.size and (steps == steps[0]).all() and np.abs(steps[0]).sum() == 1:
            return integers
    return decimals


def _compute_relative_steps(files: list[Path]) -> np.ndarray:
    """Return the differences of consecutive file numbers, divided by the smallest difference."""
    numbers = _extract_numbers(files)
    if not any(numbers):
        return np.ones(len(files) - 1)
    if len(set(map(len, numbers))) == 1:
        differences = np.diff(numbers, axis=0)
        # Several numbers may vary: a PIV file may be named after both images of its pair.
        differences = differences[:, differences.any(axis=0)]
        if differences.size and (differences > 0).all():
            steps = differences[:, 0] / differences[:, 0].min()
            return np.where(np.abs(steps - steps.round()) < _STEP_TOLERANCE, steps.round(), steps)
    raise InputError(
        f"the files from {files[0]} to {files[-1]} are not numbered as one series; "
        "import the files of one run, whose names differ only by an increasing number"
    )
