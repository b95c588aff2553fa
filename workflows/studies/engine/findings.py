"""The results that a study returns to the report, and functions to build and query its table."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from workflows.studies.engine.claims import Claim
from workflows.studies.engine.jobs import EvaluateJob


class Plate(NamedTuple):
    """A captioned figure of the report, which is saved as STUDY-NAME.png and .svg.

    `learners` are the learners of the policies that it shows. They are named below the figure.
    """

    name: str
    figure: Figure
    caption: str
    learners: Sequence[str] = ()


class Animation(NamedTuple):
    """A figure that is saved as STUDY-NAME.gif, with a frame after `redraw(t)` for each time."""

    name: str
    figure: Figure
    redraw: Callable[[float], object]
    times: Sequence[float]


class Findings(NamedTuple):
    """The return value of a study's `findings`.

    Parameters
    ----------
    table
        One row for each run and condition. It is saved as STUDY.csv.
    claims
        The tested claims.
    plates
        The figures.
    notes
        Paragraphs that follow the claims in the report.
    animations
        These are saved beside the report, and are not embedded in it.
    """

    table: pd.DataFrame
    claims: list[Claim]
    plates: list[Plate]
    notes: Sequence[str] = ()
    animations: Sequence[Animation] = ()


def table_of(evaluations: Iterable[EvaluateJob], *settings: str) -> pd.DataFrame:
    """Return a table with one row for each evaluation job, and a column for each task setting."""
    return pd.DataFrame(
        job.build_row(**{name: getattr(job.task, name) for name in settings}) for job in evaluations
    )


def select_rows(table: pd.DataFrame, **conditions: Any) -> pd.DataFrame:
    """Return the rows whose columns equal `conditions`. Raises `KeyError` if there are none."""
    rows = table[(table[list(conditions)] == pd.Series(conditions)).all(axis=1)]
    if rows.empty:
        raise KeyError(f"the table has no row with {conditions}")
    return rows


def pick(table: pd.DataFrame, column: str = "success_rate", **conditions: Any) -> np.ndarray:
    """Return `column` in the rows that match `conditions`: typically one value for each seed."""
    return select_rows(table, **conditions)[column].to_numpy(float)
