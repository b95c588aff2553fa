"""`Task`: a swimmer, its goal, the distribution of its cases, its sensors and its reward."""

import cmath
import math
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pydantic
from pydantic import Field

from navigation.swimmers.base import Degrees, SwimmerField
from navigation.swimmers.dynamics import Dynamics
from navigation.swimmers.integrator import GoalGeometry
from navigation.swimmers.kinds import Point
from navigation.task import paper
from navigation.task.areas import Area, Box, get_distance_between_areas
from navigation.task.goals import GOALS, Goal
from navigation.task.rewards import Power, Reward, RewardField
from solver.common.quantities import Duration, Length, Rate, Speed, contains_unit
from solver.common.registry import NAME_NORMALIZER, normalize_name
from solver.common.settings import Settings, normalize_keys
from solver.errors import InputError
from wakes.fields import TiledSplines
from wakes.flow import Flow
from wakes.projection import Limits, project_limits

ProbeOffsets = tuple[tuple[Length, Length], ...]  # (ahead, left) in the body frame
_PROBE_SETTINGS = "probes", "pressure_probes"
MAX_STEPS = 100_000  # of an episode, which bounds the run time of an evaluation


class Scales(NamedTuple):
    """The units of length and speed in which a task has the size of the paper's."""

    length: float
    speed: float

    @property
    def time(self) -> float:
        return self.length / self.speed


class Task(Settings):
    """A navigation task. The defaults are those of Jiao et al. (2025).

    Values are in the flow's units. In a flow with SI units, they may be text with a unit, such as
    "0.8 knot". Outside the paper's flows, the unspecified time step, time limit, turn limit,
    arrival radius, probe spacing and margin are derived from the flow and the goal's distance.

    Parameters
    ----------
    swimmer : str, dict or Swimmer
        The name of a swimmer model, or a table of its `kind` and parameters.
    speed : float
        The speed through the water; the maximum, if the swimmer controls it.
    turn_limit : float
        The maximum turn rate, in radians for each unit of time.
    power : Power or dict
        The power as a function of speed, from which energies are computed.
    time_step : float
        The duration for which each action is held.
    max_steps : int
        The maximum number of time steps in an episode.
    time_limit : float
        The maximum duration of an episode or a route. Any two of `time_step`, `max_steps` and
        `time_limit` determine the third.
    goal : {"target", "source", "upstream", "direction", "station"}
        Reach a point; reach a point that the sensors do not report; reach the line across the
        stream at the target; maximise the displacement along `direction`; or stay near the target.
    direction : float or (float, float), optional
        For `upstream` and `direction`: degrees counterclockwise from +x, or a vector.
    arrival_radius : float
        The distance from the target within which the swimmer has arrived.
    arrival : {"anywhere", "step-end"}
        Whether arrival is detected along the whole path, or only at the end of each time step.
    start, target : Disc, Box or dict
        The areas from which cases are drawn. A target of None is wherever the swimmer starts.
    region : Box or dict, optional
        An episode fails on leaving it; see `get_limits`.
    margin : float
        The distance to keep from obstacles.
    held_out : float
        The fraction at the end of a record that is reserved for the test cases.
    reward : Reward, dict, str or callable
        The weights of the built-in reward, or a reward function or its registered name.
    sensors : str
        The name of a sensor set in `SENSORS`.
    probe_spacing : float
        The distance between the two probes that measure a gradient.
    probes, pressure_probes : sequence of (float, float)
        Offsets (ahead, left) of velocity and pressure probes. They select the sensor set "probes".
    noise : float
        The standard deviation of each velocity component at each probe.
    history : int
        The number of earlier readings and actions that are stacked in each observation.
    rotation : float
        Degrees by which the flow, start and target are rotated counterclockwise from the compass.
    length_scale : float, optional
        The length by which the learner normalises; see `scales`.

    Examples
    --------
    >>> Task(speed=0.6, sensors="geo").replace(time_limit=100).max_steps
    1000
    """

    swimmer: SwimmerField = Point()
    speed: Speed = Field(default=paper.SPEED, gt=0)
    turn_limit: Rate = Field(default=4.0, gt=0)
    power: Power = Power()
    time_step: Duration = Field(default=paper.TIME_STEP, gt=0)
    max_steps: int = Field(default=paper.MAX_STEPS, ge=1, le=MAX_STEPS)
    time_limit: Duration = Field(default=paper.TIME_LIMIT, gt=0)

    goal: Annotated[str, NAME_NORMALIZER] = "target"
    direction: Degrees | None = None
    arrival_radius: Length = Field(default=0.15, ge=0)
    arrival: Annotated[Literal["anywhere", "step-end"], NAME_NORMALIZER] = "anywhere"
    start: Area = paper.START
    target: Area | None = paper.TARGET
    region: Box | None = None
    margin: Length = Field(default=0.0, ge=0)
    held_out: float = Field(default=0.0, ge=0, lt=1)
    reward: RewardField = Reward()

    sensors: Annotated[str, NAME_NORMALIZER] = "ego-gradient"
    probe_spacing: Length = Field(default=0.1, gt=0)
    probes: ProbeOffsets = Field(default=(), max_length=64)
    pressure_probes: ProbeOffsets = Field(default=(), max_length=64)
    noise: Speed = Field(default=0.0, ge=0)
    history: int = Field(default=0, ge=0, le=32)
    rotation: Degrees = 0.0

    length_scale: Length | None = Field(default=None, gt=0)
    in_si: bool = Field(default=False, exclude=True, repr=False)  # whether any value had a unit

    @classmethod
    def _apply_dependent_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if "goal" in values:
            goal = GOALS[normalize_name(str(values["goal"]))]
            defaults = {"start": goal.start, "target": goal.target}
        if any(hasattr(values.get(key), "__len__") and len(values[key]) for key in _PROBE_SETTINGS):
            defaults["sensors"] = "probes"
        if contains_unit(values):
            defaults["in_si"] = True
        return defaults | values

    @pydantic.field_validator("direction", mode="before")
    @classmethod
    def _convert_vector_to_degrees(cls, value: Any) -> Any:
        if np.shape(value) != (2,):
            return value
        if not any(value):
            raise InputError("the vector is zero; give degrees, or a nonzero vector [dx, dy]")
        return math.degrees(math.atan2(value[1], value[0]))

    @pydantic.model_validator(mode="after")
    def _check_consistency(self) -> Self:
        has_probes = self.probes or self.pressure_probes
        if self.sensors == "probes" and not has_probes:
            raise InputError(
                "the sensor set 'probes' has no probes; set probes = [[ahead, left], …]"
            )
        if has_probes and self.sensors != "probes":
            raise InputError(f"sensors '{self.sensors}' would ignore the probes; choose 'probes'")
        if self.direction is not None and self.goal_type.has_point_target:
            raise InputError(f"the goal '{self.goal}' has no direction; set goal = 'direction'")
        if self.target is None and self.goal_type.target is not None:
            raise InputError(f"the goal '{self.goal}' needs a target; set `target`")
        return self

    @pydantic.model_validator(mode="after")
    def _resolve_horizon(self) -> Self:
        """Compute whichever of time_step, max_steps and time_limit was not specified."""
        specified, values = self.model_fields_set, self.__dict__
        if "time_limit" not in specified:
            values["time_limit"] = self.max_steps * self.time_step
        elif "max_steps" not in specified:
            values["max_steps"] = count_steps(self.time_limit, self.time_step)
        elif "time_step" not in specified:
            values["time_step"] = self.time_limit / self.max_steps
        elif self.max_steps != count_steps(self.time_limit, self.time_step):
            raise InputError(
                f"time_limit = {self.time_limit:g} is not max_steps × time_step = "
                f"{self.max_steps} × {self.time_step:g}; set time_limit or max_steps, not both"
            )
        return self

    @pydantic.model_serializer(mode="wrap")
    def _omit_computed_time_limit(self, serialize: Any) -> dict[str, Any]:
        """A restored task would otherwise treat the computed time_limit as specified."""
        values: dict[str, Any] = serialize(self)
        if "time_limit" not in self.model_fields_set:
            values.pop("time_limit", None)
        return values

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        """Return a stored task. One without `arrival` predates it, and used the paper's rule."""
        legacy_defaults: dict[str, Any] = {"arrival": "step-end"}
        return cls(**legacy_defaults | stored)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some settings changed.

        A new goal or new probes bring their own defaults for the areas and the sensor set, unless
        those were specified. A dict for `reward`, `power` or `swimmer` changes only its own keys.

        A new `time_limit` supersedes the previous `max_steps` and vice versa. A new `time_step`
        preserves `time_limit` if that was specified, and otherwise `max_steps`.
        """
        values, changes = self.get_explicit_values(), normalize_keys(changes)
        if {"time_limit", "max_steps"} <= values.keys():
            values["time_step"] = self.time_step
            del values["max_steps"]
        if changes.keys() & {"time_limit", "max_steps"}:
            values = {k: v for k, v in values.items() if k not in ("time_limit", "max_steps")}
        for name in changes.keys() & {"goal", *_PROBE_SETTINGS}:
            defaults = self._apply_dependent_defaults({name: getattr(self, name)})
            values = {k: v for k, v in values.items() if k not in defaults or v != defaults[k]}
        for name in "reward", "power":
            if isinstance(changes.get(name), dict):
                changes[name] = getattr(self, name).replace(**changes[name])
        swimmer = changes.get("swimmer")
        if isinstance(swimmer, dict) and "kind" not in normalize_keys(swimmer):
            changes["swimmer"] = self.swimmer.replace(**swimmer)
        return type(self)(**(values | changes))

    def specify_all(self) -> Self:
        """Return a copy in which every setting counts as specified, so that none is derived."""
        values = dict(self) | {"start": self.start.model_copy()}  # no longer the default object
        values["target"] = self.target and self.target.model_copy()
        specified = values.keys() - ({"time_limit"} - self.model_fields_set)
        return self.model_construct(specified, **values)

    def with_sensors(self, sensors: str) -> Self:
        """Return a copy with this sensor set, and without probes or history."""
        return self.replace(sensors=sensors, probes=(), pressure_probes=(), history=0)

    def pin_to_flow(self, flow: Flow) -> Self:
        """Return a copy that keeps its region and direction in `flow` when it runs in another."""
        limits, axis = self.get_limits(flow), self.get_goal_geometry(flow).axis
        task = self.replace(region=Box(x=limits[:2], y=limits[2:]))
        return task.replace(direction=[axis.real, axis.imag]) if axis else task

    @property
    def goal_type(self) -> type[Goal]:
        """The class that `goal` names."""
        return GOALS[self.goal]

    @property
    def dynamics(self) -> Dynamics:
        """The swimmer's equations of motion, with this task's speed and turn limit."""
        return Dynamics(self.swimmer.with_limits(self.speed, self.turn_limit))

    @property
    def specifies_time_step(self) -> bool:
        """Whether `time_step` was specified, directly or through the two other horizon settings."""
        specified = self.model_fields_set
        return "time_step" in specified or {"time_limit", "max_steps"} <= specified

    @property
    def has_speed_control(self) -> bool:
        """Whether the swimmer chooses its speed."""
        return any(control.name == "speed" for control in self.dynamics.controls)

    @property
    def has_custom_reward(self) -> bool:
        """Whether the reward differs from the goal's default, so that the return ranks policies."""
        charges_energy = self.has_speed_control and self.reward.energy != 0
        return charges_energy or self.reward.replace(discount=1, energy=1) != Reward(discount=1)

    @property
    def has_compiled_reward(self) -> bool:
        """Whether the reward has only the terms of `score_step`: progress, steps and outcomes."""
        return not (
            self.reward.function or self.goal_type.rewards_proximity or self.has_speed_control
        )

    @property
    def scales(self) -> Scales:
        """The scales of the distance to the target or, without one, of the swimmer's range."""
        distance = get_distance_between_areas(self.start, self.target) if self.target else 0.0
        length = (
            self.length_scale
            or distance / paper.TYPICAL_DISTANCE
            or self.speed * self.time_limit / paper.RANGE
        )
        return Scales(length, self.speed / paper.SPEED)

    def get_limits(self, flow: Flow) -> Limits:
        """Return (left, right, bottom, top) of the part of `region` that the flow covers.

        The default region is the whole flow, except in the paper's flows and in tiled flows.
        """
        region = (*self.region.x, *self.region.y) if self.region else self._get_default_region(flow)
        return flow.geometry.clip_region(region, self.start.centre[0])

    def get_goal_geometry(self, flow: Flow) -> GoalGeometry:
        """Return the region in projected coordinates, and the shape of the target set."""
        limits, goal = self.get_limits(flow), self.goal_type
        left, right, bottom, top = project_limits(flow.projection, limits)
        if flow.geometry.is_full_circle(limits):
            left, right = -math.inf, math.inf
        direction = 0j if self.direction is None else cmath.rect(1, math.radians(self.direction))
        return GoalGeometry(
            left,
            right,
            bottom,
            top,
            axis=complex(goal.get_axis(direction, flow, limits)),
            radius=float(self.arrival_radius) if goal.has_arrival() else -math.inf,
            step_ends_only=self.arrival == "step-end",
        )

    def _get_default_region(self, flow: Flow) -> Limits | None:
        """Return None for the whole flow. An unbounded flow gets a finite region."""
        if isinstance(flow.field, TiledSplines):
            # One tile around the areas, or all that the swimmer can reach if it has no target.
            left, right, bottom, top = flow.tile
            padding = max(right - left, top - bottom)
            if self.goal == "direction":
                padding = (self.speed + flow.field.top_speed) * self.time_limit
            x, y = np.hstack([area.get_outline() for area in (self.start, self.target) if area])
            return x.min() - padding, x.max() + padding, y.min() - padding, y.max() + padding
        if not paper.is_paper_flow(flow):
            return None
        if self.goal == "direction" and not math.isfinite(flow.bounds[0]):
            max_speed = self.speed + 2 * math.hypot(*flow.field.constant)
            (x, y), radius = self.start.centre, self.start.radius + max_speed * self.time_limit
            return x - radius, x + radius, y - radius, y + radius
        return paper.REGION


def count_steps(time_limit: float, time_step: float) -> int:
    """Return the number of steps in `time_limit`, the last of which may be partial."""
    return max(math.ceil(min(time_limit / time_step, 1e18) - 1e-9), 1)
