"""`Trajectory`: the time series of one swimmer, whether planned, simulated or recorded."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from navigation.swimmers.dynamics import POSE_NAMES, Dynamics
from solver.common.outputs import format_csv
from wakes.flow import Flow

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Columns = Mapping[str, np.ndarray]
POSE_COLUMNS = ("t", *POSE_NAMES)


@dataclasses.dataclass(eq=False, repr=False)
class Trajectory:
    """The states and controls of one swimmer, with one row for each time.

    A trajectory unpacks as its four pose columns: ``t, x, y, theta = trajectory``.

    Attributes
    ----------
    t : ndarray, shape (rows,)
        Time. A planned route starts at 0, and an evaluated path at its case's `t0`.
    x, y : ndarray, shape (rows,)
        Position; longitude and latitude in degrees on the globe.
    theta : ndarray, shape (rows,)
        Heading in radians, counterclockwise from +x or east. It is not wrapped.
    controls : mapping of str to ndarray, shape (rows,)
        Each control is held from its row to the next. The default is the `turn_rate` that
        reproduces `theta`.
    extra_states : mapping of str to ndarray, shape (rows,)
        The swimmer's states after its pose.
    readings : ndarray, shape (rows, k)
        The policy's observations, if they were recorded.
    reading_names : tuple of str
        The names of the k readings.
    outcome : str or None
        How the episode ended, such as "arrived". None for a planned route.
    flow : Flow or None
        The flow that provides the dates, the geometry and the background of `plot`.
    time_offset : float
        The flow's time at ``t = 0``.
    """

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    theta: np.ndarray
    controls: Columns = dataclasses.field(default_factory=dict)
    extra_states: Columns = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    readings: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 0)))
    reading_names: tuple[str, ...] = ()
    outcome: str | None = None
    flow: Flow | None = None
    time_offset: float = 0.0

    def __post_init__(self) -> None:
        if not self.controls:
            self.controls = {"turn_rate": self._differentiate_heading()}

    @classmethod
    def from_states(
        cls, dynamics: Dynamics, t: np.ndarray, states: np.ndarray, interval_controls: np.ndarray
    ) -> Self:
        """Build a trajectory from the arrays of an integrator or an optimiser.

        Parameters
        ----------
        dynamics : Dynamics
            Provides the names of the states and controls.
        t : ndarray, shape (rows,)
        states : ndarray, shape (rows, states)
        interval_controls : ndarray, shape (rows - 1, controls)
            The last row repeats the last interval's controls, with a turn rate of 0.
        """
        names = dynamics.inputs
        last_row = interval_controls[-1] if len(interval_controls) else np.zeros(len(names))
        last_row = np.where(np.array(names) == "turn_rate", 0.0, last_row)
        controls = dict(zip(names, np.vstack([interval_controls, last_row]).T, strict=True))
        extra_states = dict(zip(dynamics.states[3:], states.T[3:], strict=True))
        x, y, theta = states.T[:3]
        return cls(t, x, y, theta, controls, extra_states)

    @property
    def time(self) -> float:
        """The duration, from the first row to the last."""
        return float(self.t[-1] - self.t[0])

    @property
    def turn_rate(self) -> np.ndarray:
        """The control of that name or, if there is none, the mean dθ/dt up to the next row."""
        if "turn_rate" in self.controls:
            return self.controls["turn_rate"]
        return self._differentiate_heading()

    @property
    def compass(self) -> np.ndarray:
        """The headings in degrees clockwise from north or +y, rounded to three decimals."""
        return np.round(90 - np.degrees(self.theta), 3) % 360

    @property
    def poses(self) -> np.ndarray:
        """x, y, theta and t, with shape (rows, 4)."""
        return np.column_stack([self.x, self.y, self.theta, self.t])

    @property
    def states(self) -> np.ndarray:
        """x, y, theta and the extra states, with shape (rows, states)."""
        return np.column_stack([self.x, self.y, self.theta, *self.extra_states.values()])

    @property
    def actions(self) -> np.ndarray:
        """The controls at every row, with shape (rows, controls)."""
        return np.column_stack(list(self.controls.values()))

    @property
    def interval_controls(self) -> np.ndarray:
        """The controls between consecutive rows, with shape (rows - 1, controls)."""
        return self.actions[:-1]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The pose, controls and extra states by name, in the order of a route's CSV file."""
        pose = dict(zip(POSE_COLUMNS, self, strict=True))
        return {**pose, "turn_rate": self.turn_rate, **self.controls, **self.extra_states}

    def resample(self, t: np.ndarray) -> Trajectory:
        """Return the trajectory at the increasing times `t`, without its readings.

        States are interpolated linearly. Each new interval takes the controls at its midpoint.
        """
        midpoints = np.append((t[:-1] + t[1:]) / 2, t[-1:])
        rows = np.searchsorted(self.t, midpoints, "right").clip(1) - 1
        x, y, theta = (np.interp(t, self.t, column) for column in (self.x, self.y, self.theta))
        controls = {name: column[rows] for name, column in self.controls.items()}
        extra_states = {
            name: np.interp(t, self.t, column) for name, column in self.extra_states.items()
        }
        return Trajectory(
            t, x, y, theta, controls, extra_states, flow=self.flow, time_offset=self.time_offset
        )

    def with_positions(self, x: np.ndarray, y: np.ndarray) -> Trajectory:
        """Return the same states and controls in other coordinates, detached from the flow."""
        return Trajectory(self.t, x, y, self.theta, self.controls, self.extra_states)

    def with_flow(self, flow: Flow | None, time_offset: float = 0.0) -> Self:
        """Return a copy attached to `flow`, whose time is ``time_offset + t``.

        Pass None before sending a trajectory to another process, to avoid pickling the flow.
        """
        return dataclasses.replace(self, flow=flow, time_offset=time_offset)

    def to_dataframe(self) -> pd.DataFrame:
        """Return a table with one row for each time.

        Returns
        -------
        DataFrame
            `t`, `x`, `y`, `theta`, the controls and the extra states. A flow with dates adds `date`
            in UTC. A flow on the globe adds `longitude`, `latitude` and `heading`, in degrees from
            true north. Recorded readings follow, each with the prefix ``reading_``, and a control
            whose name is taken has the prefix ``control_``.
        """
        import pandas as pd  # slow to import

        table: dict[str, Any] = dict(zip(POSE_COLUMNS, self, strict=True))
        if self.flow is not None:
            if (dates := self.flow.to_datetimes(self.time_offset + self.t)) is not None:
                table["date"] = pd.to_datetime(dates, utc=True)
            geometry = self.flow.geometry
            if (heading := geometry.to_true_heading(self.theta)) is not None:
                longitude = geometry.normalize_x(self.x)
                table |= {"longitude": longitude, "latitude": self.y, "heading": heading}
        for name, column in self.controls.items():
            table[f"control_{name}" if name in table else name] = column
        table |= self.extra_states
        for index, name in enumerate(self.reading_names):
            table[f"reading_{name}"] = self.readings[:, index]
        return pd.DataFrame(table)

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Plot the path over the flow at its start time.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure. Several trajectories can share one.
        **style
            Options of `Axes.plot`, such as `color` and `label`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from wakes import plotting  # imports Matplotlib, which is slow

        if self.flow is not None:
            start_time = self.time_offset + float(self.t[0])
            return plotting.plot_paths(self.flow, [(self.x, self.y)], start_time, ax, **style)
        axes = plotting.get_axes(ax)
        axes.plot(self.x, self.y, **style)
        axes.set(xlabel="x", ylabel="y", aspect="equal")
        return axes

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.t, self.x, self.y, self.theta))

    def __getitem__(self, index: int | slice) -> Any:
        return (self.t, self.x, self.y, self.theta)[index]

    def __len__(self) -> int:
        """The number of pose columns. The number of rows is ``len(trajectory.t)``."""
        return len(POSE_COLUMNS)

    def __repr__(self) -> str:
        start, end = (f"({self.x[row]:.5g}, {self.y[row]:.5g})" for row in (0, -1))
        outcome = f", {self.outcome}" if self.outcome else ""
        return (
            f"{type(self).__name__}({len(self.t):,} rows from {start} to {end}, "
            f"time={self.time:.5g}{outcome})"
        )

    def _differentiate_heading(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # an episode that ends at its start has dt = 0
            return np.append(np.diff(self.theta) / np.diff(self.t), 0.0)


def format_csv_columns(columns: Columns) -> str:
    """Return numeric columns of equal length as CSV text with a header."""
    return format_csv(list(columns), np.column_stack(list(columns.values())).tolist())


def subdivide_intervals(t: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """Return `t` with each interval divided into its number of equal subintervals."""
    original_indices = np.append(0, np.cumsum(np.broadcast_to(counts, len(t) - 1)))
    return np.interp(np.arange(original_indices[-1] + 1), original_indices, t)
