"""Convert a plan to a few legs of constant heading and speed, for a pilot or an autopilot.

Subsampling the route would not work, because its headings lead elsewhere when they are held
constant. The legs are therefore optimised anew by `shooting`, rounded as they are exported, and
verified by simulation.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from navigation.trajectory import Trajectory
from optimal_control.missions.shooting import MinimumEnergyShooting, MinimumTimeShooting
from optimal_control.problem import Plan, Problem
from optimal_control.target_sets import TargetDisc
from solver.errors import ComputationError, InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEG_COUNTS = (1, 2, 3, 5, 7, 10, 14, 20, 28, 40, 60)  # tried in order; each about 1.4 × the last


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Waypoints(Trajectory):
    """A `Trajectory` with one row for each waypoint.

    From each waypoint, the vehicle holds its heading and speed until the time of the next one. The
    last row is the arrival, and repeats the last leg's heading and speed.

    Attributes
    ----------
    t : ndarray, shape (waypoints,)
        The time since departure.
    x, y, theta, compass : ndarray, shape (waypoints,)
        As in `Trajectory`.
    speed : float or ndarray, shape (waypoints,)
        Through the water. It is an array for a minimum-energy plan.
    track : Trajectory
        The simulated path between the waypoints, which the current bends.
    """

    speed: float | np.ndarray
    track: Trajectory

    @classmethod
    def from_track(
        cls, problem: Problem, track: Trajectory, stride: int, speed: float | np.ndarray
    ) -> Self:
        """Take every `stride`-th row of `track`, which is in user coordinates, as a waypoint."""
        t, x, y, theta = (column[::stride] for column in track)
        return cls(
            t,
            x,
            y,
            theta,
            {"speed": np.full(len(t), speed)},
            flow=problem.flow,
            time_offset=problem.t0,
            speed=speed,
            track=track.with_flow(problem.flow, problem.t0),
        )

    def plot(self, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Plot the track over the flow at departure, with a marker at each waypoint.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.
        **line_options
            Options of `Axes.plot` for the track.

        Returns
        -------
        matplotlib.axes.Axes
        """
        axes = self.track.plot(ax, **line_options)
        x = self.flow.projection.wrap_x(self.x) if self.flow else self.x
        axes.scatter(x, self.y, 22, "white", edgecolors=axes.lines[-1].get_color(), zorder=3)
        return axes


def waypoints(plan: Plan) -> Waypoints:
    """Return the fewest constant-heading legs that cost at most 2 % more than a plan.

    The vehicle is assumed to turn instantly, and to hold its top speed unless the plan minimises
    energy. If no number of legs meets the 2 %, the cheapest feasible legs are returned.

    Parameters
    ----------
    plan : Plan
        A solved plan with the goal "target".

    Returns
    -------
    Waypoints

    Raises
    ------
    ComputationError
        If no set of up to 60 legs arrives in time and keeps the margin.
    """
    problem = plan.problem
    if plan.route is None:
        raise InputError(f"this plan's status is '{plan.status}'; waypoints need a solved plan")
    if not isinstance(problem.target_set, TargetDisc) or not problem.has_top_speed:
        raise InputError(
            "waypoints need the goal 'target' and a vehicle with a top speed, but this plan has "
            f"the goal '{problem.task.goal}' and the swimmer '{problem.task.swimmer.kind}'; "
            "plan again with those settings, or use the route's own CSV table"
        )
    if not plan.time:
        return Waypoints.from_track(problem, plan.route, 1, problem.speed)
    shooting_type = (
        MinimumEnergyShooting if problem.objective.optimizes_speed else MinimumTimeShooting
    )
    shooting, candidates = shooting_type(plan, plan.route), []
    for leg_count in LEG_COUNTS:
        if shooting.is_too_coarse(leg_count) and leg_count < LEG_COUNTS[-1]:
            continue
        if verified := shooting.verify_legs(shooting.optimize_legs(leg_count)):
            candidate = Waypoints.from_track(problem, *verified)
            if problem.compute_cost(candidate.track) <= shooting.acceptable_cost:
                return candidate
            candidates.append(candidate)
    if not candidates:
        raise ComputationError(
            f"no set of up to {LEG_COUNTS[-1]} constant-heading legs reaches the target in time; "
            "use the route's own CSV table, or plan again with a larger arrival radius or "
            f"{shooting.time_remedy}"
        )
    return min(candidates, key=lambda candidate: problem.compute_cost(candidate.track))
