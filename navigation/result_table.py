"""`ResultTable`: an outcome and its measures for each case, from any kind of evaluation."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from navigation.swimmers.integrator import OUTCOMES
from navigation.task.cases import COLUMNS, T0, write_cases
from navigation.task.task import Task
from wakes.flow import Flow

if TYPE_CHECKING:
    import pandas as pd

NORMAL_QUANTILE_95 = 1.959964  # of a two-sided 95 % interval


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ResultTable:
    """The results of running a set of cases.

    Attributes
    ----------
    flow : Flow
        The flow to whose coordinates and time the cases refer.
    task : Task
    cases : ndarray, shape (n, 6)
        Rows of x, y, theta, t0, target_x and target_y.
    outcome : ndarray of str, shape (..., n)
        How each episode ended. An ensemble has a leading axis for its members.
    measures : dict of str to ndarray, shape (..., n)
        The numeric results, which always include `time`.
    paths
        The recorded trajectories.
    """

    flow: Flow
    task: Task
    cases: np.ndarray
    outcome: np.ndarray
    measures: dict[str, np.ndarray]
    paths: Any = dataclasses.field(default_factory=list)

    @property
    def time(self) -> np.ndarray:
        """The duration of each episode, whatever its outcome."""
        return self.measures["time"]

    @property
    def arrived(self) -> np.ndarray:
        """Whether each episode reached its target."""
        return self.outcome == "arrived"

    @property
    def succeeded(self) -> np.ndarray:
        """Whether each episode arrived or, for a goal without arrival, reached the time limit."""
        return self.outcome == OUTCOMES[self.task.goal_type.success_outcome]

    @property
    def success_rate(self) -> float:
        """The fraction of episodes that succeeded."""
        return float(self.succeeded.mean())

    @property
    def success_interval(self) -> tuple[float, float]:
        """The 95 % Wilson interval of `success_rate`, with one trial for each case.

        In an ensemble each member is one trial, since its cases share its errors.
        """
        trials = self.succeeded.reshape(len(self.outcome), -1).mean(axis=1)
        return compute_wilson_interval(float(trials.sum()), len(trials))

    def get_columns(self) -> dict[str, Any]:
        """Return the columns that follow the case's six, with one entry for each episode."""
        measures = {name: values.ravel() for name, values in self.measures.items()}
        return {"outcome": self.outcome.ravel(), **measures}

    def to_dataframe(self) -> pd.DataFrame:
        """Return a table with one row for each episode.

        Returns
        -------
        DataFrame
            The case, its outcome and its measures. A flow with dates adds `departure` and
            `arrival` in UTC; `arrival` is NaT for an episode that did not arrive.
        """
        cases, arrived = self._repeat_cases(), self.arrived.ravel()
        return build_case_dataframe(self.flow, cases, self.get_columns(), arrived)

    def save(self, path: str | Path, force: bool = False, **columns: Any) -> None:
        """Write a CSV table with one row for each episode, which can be read back as cases.

        Parameters
        ----------
        path : str or Path
        force : bool
            Replace a file that has other contents.
        **columns : array_like
            Further columns, with one entry for each episode.
        """
        write_cases(path, self._repeat_cases(), force, **self.get_columns() | columns)

    def __repr__(self) -> str:
        return format_outcome_counts(type(self).__name__, self.outcome)

    def _repeat_cases(self) -> np.ndarray:
        """Return the case of each entry of the flattened `outcome`."""
        return np.tile(self.cases, (self.outcome.size // len(self.cases), 1))


def build_case_dataframe(
    flow: Flow, cases: np.ndarray, columns: Mapping[str, Any], arrived: np.ndarray
) -> pd.DataFrame:
    """Return a table of cases and their results.

    Parameters
    ----------
    flow : Flow
        If it has dates, the columns `departure` and `arrival` are added, in UTC.
    cases : ndarray, shape (n, 6)
    columns : mapping of str to array_like, shape (n,)
        The results, which must include the duration `time`.
    arrived : ndarray of bool, shape (n,)
        The rows that have an arrival date. The others get NaT.
    """
    import pandas as pd  # slow to import

    table = pd.DataFrame({**dict(zip(COLUMNS, cases.T, strict=True)), **columns})
    if flow.epoch is not None:
        arrival_times = cases[:, T0] + np.where(arrived, columns["time"], 0.0)
        table["departure"] = pd.to_datetime(flow.to_datetimes(cases[:, T0]), utc=True)
        table["arrival"] = pd.to_datetime(flow.to_datetimes(arrival_times), utc=True).where(arrived)
    return table


def format_outcome_counts(type_name: str, outcomes: Sequence[str] | np.ndarray) -> str:
    """Return a one-line repr, such as "Evaluation(8 cases: 7 arrived, 1 timeout)"."""
    *member_axis, case_count = np.shape(outcomes)
    size = f"{case_count:,} case{'' if case_count == 1 else 's'}"
    if member_axis:
        size = f"{member_axis[0]:,} member{'' if member_axis[0] == 1 else 's'} × {size}"
    counts = collections.Counter(np.ravel(outcomes).tolist()).most_common()
    details = ", ".join(f"{count:,} {outcome}" for outcome, count in counts)
    return f"{type_name}({size}: {details})" if counts else f"{type_name}({size})"


def compute_wilson_interval(success_count: float, trial_count: int) -> tuple[float, float]:
    """Return the 95 % Wilson score interval of a binomial proportion.

    SciPy has this too, but importing `scipy.stats` takes longer than an evaluation.
    """
    z, n = NORMAL_QUANTILE_95, trial_count
    centre = (success_count + z * z / 2) / (n + z * z)
    half_width = z * math.sqrt(success_count * (n - success_count) / n + z * z / 4) / (n + z * z)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)
