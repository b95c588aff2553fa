"""The settings of a task's reward and power model, and the interface of reward functions."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pydantic
from pydantic import Field

from solver.common.code_hash import hash_code
from solver.common.registry import Registry, get_registry_name, normalize_name
from solver.common.settings import Settings
from solver.errors import InputError


class Move(NamedTuple):
    """The argument of a reward function: one time step, as arrays with an entry for each swimmer.

    Attributes
    ----------
    x, y, theta, t
        The pose and the time at the end of the step.
    dx, dy, dt
        The displacement and the duration. On the globe, dx and dy are in metres.
    target_x, target_y
        The position of the target.
    distance
        The remaining distance to the goal.
    progress
        The decrease in that distance.
    energy
        The energy spent in the step.
    arrived
        Whether the swimmer reached the target.
    failed
        Whether it left the region or collided.
    action : dict of str to ndarray
        The value of each control, by name.
    random : Generator
        The seeded source of any random numbers.
    """

    x: np.ndarray
    y: np.ndarray
    theta: np.ndarray
    t: np.ndarray
    dx: np.ndarray
    dy: np.ndarray
    dt: np.ndarray
    target_x: np.ndarray
    target_y: np.ndarray
    distance: np.ndarray
    progress: np.ndarray
    energy: np.ndarray
    arrived: np.ndarray
    failed: np.ndarray
    action: dict[str, np.ndarray]
    random: np.random.Generator


RewardFunction = Callable[[Move], Any]
REWARDS: Registry[RewardFunction] = Registry("reward function")


def reward(function: RewardFunction) -> RewardFunction:
    """Register a reward function, so that a task can select `my_reward` as "my-reward".

    Parameters
    ----------
    function : callable
        Takes a `Move`, and returns one finite number for each swimmer.
    """
    return REWARDS.add(function)


class Reward(Settings):
    """The weights of the built-in reward's terms, or a function that replaces them.

    Parameters
    ----------
    progress : float
        The reward for each unit by which the distance to the goal decreases.
    arrival : float
        The reward on reaching the target.
    failure : float
        The reward on leaving the region or colliding; negative for a penalty.
    step : float
        The reward on every time step; negative for a penalty.
    nearness : float
        For the goal `station`: the reward per time step at the target. It decreases with distance.
    energy : float
        The cost of a unit of energy, for a swimmer that controls its speed.
    function : str or callable, optional
        A reward function or its registered name. The terms must then keep their defaults.
    discount : float
        The discount factor for each time step.
    """

    progress: float = 1.0
    arrival: float = 200.0
    failure: float = 0.0
    step: float = 0.0
    nearness: float = 1.0
    energy: float = 1.0
    function: str | None = None
    discount: float = Field(default=0.995, gt=0, le=1)

    @pydantic.field_validator("function", mode="before")
    @classmethod
    def _register_function(cls, value: Any) -> Any:
        """Replace a function by its name, registering it if necessary."""
        if not callable(value):
            return normalize_name(value) if isinstance(value, str) else value
        name = get_registry_name(value) if hasattr(value, "__name__") else "function"
        if REWARDS.get(name) is not value:  # unregistered functions may share a name, as lambdas do
            name = f"{name.strip('<>')}-{hash_code(value)[:8]}"
            REWARDS[name] = value
        return name

    @pydantic.model_validator(mode="after")
    def _reject_ignored_terms(self) -> Self:
        terms = self.model_dump(exclude_defaults=True, exclude={"function", "discount"})
        if self.function and terms:
            raise InputError(
                f"the reward function would replace {', '.join(terms)}; "
                "set either the function or the terms"
            )
        return self


def _parse_reward(value: Any) -> Any:
    """Accept a reward function, or its name, in place of a `Reward`."""
    return Reward(function=value) if isinstance(value, str) or callable(value) else value


RewardField = Annotated[Reward, pydantic.BeforeValidator(_parse_reward)]


class Power(Settings):
    """The power model ``idle + drag * speed ** exponent``, for a speed through the water.

    Parameters
    ----------
    idle : float
        The power at rest, such as a vehicle's hotel load.
    drag, exponent : float
        The coefficient and the exponent of the propulsive power.
    """

    idle: float = Field(default=0.0, ge=0)
    drag: float = Field(default=0.5, ge=0)
    exponent: float = Field(default=2.0, gt=0)

    def __call__(self, speed: Any) -> Any:
        return self.idle + self.drag * speed**self.exponent
