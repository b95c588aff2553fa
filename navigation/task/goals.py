"""The goals of a task. Each defines its target set, its success condition and its metric."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from navigation.swimmers.integrator import ARRIVED, TIMEOUT
from navigation.task import paper
from navigation.task.areas import Area
from solver.common.registry import Registry
from solver.errors import InputError
from wakes.flow import Flow
from wakes.projection import Limits
from wakes.statistics import compute_flow_statistics

Measures = Mapping[str, np.ndarray]  # one value for each case; `Evaluation` lists the keys


class Goal:
    """Base class of goals, which are used as classes and never instantiated.

    Attributes
    ----------
    metric : str
        The key of `summarize_measures` by which policies are ranked.
    measure_names : tuple of str
        The measures that a saved table of cases includes, besides the time.
    success_outcome : int
        ARRIVED, or TIMEOUT for a goal that lasts the whole time limit.
    has_point_target : bool
        Whether the target is a point, as opposed to a line or a direction.
    senses_target : bool
        Whether the sensors report the target's position.
    rewards_proximity : bool
        Whether each step earns `Reward.nearness`.
    start, target : Area
        The default areas. A target of None is wherever the swimmer starts.
    """

    metric = "penalised_time"
    measure_names: ClassVar[tuple[str, ...]] = ()
    success_outcome = ARRIVED
    has_point_target = senses_target = True
    rewards_proximity = False
    start: ClassVar[Area] = paper.WAKE_START
    target: ClassVar[Area | None] = None

    @classmethod
    def has_arrival(cls) -> bool:
        """Return whether an episode ends on reaching a target set."""
        return cls.success_outcome == ARRIVED

    @classmethod
    def get_axis(cls, direction: complex, flow: Flow, limits: Limits) -> complex:
        """Return the unit vector along which progress is measured; 0 for toward the target.

        `direction` is the task's own unit vector, or 0 if it has none.
        """
        return 0j

    @classmethod
    def summarize_measures(cls, measures: Measures) -> dict[str, Any]:
        """Return the goal's statistics over all cases, including its `metric`."""
        arrived = measures["outcome"] == ARRIVED
        return {
            "mean_time": float(measures["time"][arrived].mean()) if arrived.any() else np.nan,
            "penalised_time": -float(cls.compute_scores(measures).mean()),
        }

    @classmethod
    def compute_scores(cls, measures: Measures) -> np.ndarray:
        """Return each case's metric, signed so that higher is better.

        By default that is minus the travel time. A failure counts as twice the available time.
        """
        return -np.where(measures["outcome"] == ARRIVED, measures["time"], 2 * measures["allowed"])


GOALS: Registry[type[Goal]] = Registry("goal")


@GOALS.add
class Target(Goal):
    """Come within the arrival radius of a point."""

    start, target = paper.START, paper.TARGET


@GOALS.add
class Source(Target):
    """Reach a point without observing its position, as in following a trail to its source."""

    senses_target = False


@GOALS.add
class Upstream(Goal):
    """Come within the arrival radius of the line that crosses the stream at the target."""

    has_point_target = senses_target = False
    target = paper.UPSTREAM_TARGET

    @classmethod
    def get_axis(cls, direction: complex, flow: Flow, limits: Limits) -> complex:
        if axis := direction or -compute_flow_statistics(flow, limits).downstream:
            return axis
        raise InputError("this flow has no mean stream; set `direction` to the upstream direction")


@GOALS.add
class Direction(Goal):
    """Maximise the displacement in one direction within the time limit."""

    metric, success_outcome = "score", TIMEOUT
    has_point_target = senses_target = False
    measure_names = ("gain",)

    @classmethod
    def get_axis(cls, direction: complex, flow: Flow, limits: Limits) -> complex:
        return direction or 1j

    @classmethod
    def summarize_measures(cls, measures: Measures) -> dict[str, Any]:
        return {
            "score": float(cls.compute_scores(measures).mean()),
            "mean_gain": float(measures["gain"].mean()),
        }

    @classmethod
    def compute_scores(cls, measures: Measures) -> np.ndarray:
        """Return the displacement divided by the swimmer's range in still water."""
        return measures["gain"] / measures["range"]


@GOALS.add
class Station(Goal):
    """Minimise the mean distance from the target over the time limit."""

    metric, success_outcome, rewards_proximity = "mean_distance", TIMEOUT, True
    measure_names = ("distance", "on_station")

    @classmethod
    def summarize_measures(cls, measures: Measures) -> dict[str, Any]:
        return {
            "mean_distance": float(measures["distance"].mean()),
            "on_station": float(measures["on_station"].mean()),
        }

    @classmethod
    def compute_scores(cls, measures: Measures) -> np.ndarray:
        return -measures["distance"]
