"""`PlanBatch`: a list of plans that converts to a table and plots its routes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from navigation.result_table import build_case_dataframe, format_outcome_counts
from optimal_control.problem import Plan
from solver.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_COLUMN_NAMES = ("status", "time", "miss", "lower_bound", "front_time", "gap")


class PlanBatch(list[Plan]):
    """The list of plans that `plan_many` and `load_plans` return. They share one flow."""

    def to_dataframe(self) -> pd.DataFrame:
        """Return a table with one row for each case.

        Returns
        -------
        pandas.DataFrame
            The case's six columns, then `status`, `time`, `miss`, `lower_bound`, `front_time`,
            `gap`, any `score`, `mean_distance` or `energy`, and `reason`. If the flow has dates,
            the table also has `departure` and `arrival`, in UTC.
        """
        problem = self[0].problem
        names = *_COLUMN_NAMES, *problem.measure_names, "reason"
        columns: dict[str, Any] = {
            name: np.array([getattr(plan, name) for plan in self]) for name in names
        }
        cases = np.array([plan.problem.case for plan in self])
        arrived = (columns["status"] == "solved") & (problem.target_set is not None)
        return build_case_dataframe(problem.flow, cases, columns, arrived=arrived)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the solved routes over the flow at the first one's departure time.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; by default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from wakes.plotting import plot_paths  # imports Matplotlib

        solved = [plan for plan in self if plan.route]
        if not solved:
            raise InputError("no plan in this batch is solved, so there is no route to plot")
        paths = [(route.x, route.y) for route in map(Plan.require_route, solved)]
        return plot_paths(solved[0].problem.flow, paths, solved[0].t0, ax)

    def __repr__(self) -> str:
        return format_outcome_counts("PlanBatch", np.array([plan.status for plan in self]))
