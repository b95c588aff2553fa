"""`Swimmer`, the base class of every swimmer model, and `Control`, one of its actions."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pydantic

from solver.common.quantities import convert_quantity
from solver.common.registry import Registry, get_registry_name
from solver.common.settings import Settings, normalize_keys
from solver.errors import InputError

# Bounds a normalised nominal value away from ±1, where the inverse of tanh is infinite.
MAX_NORMALISED_NOMINAL = 0.95

Degrees = Annotated[
    float, pydantic.BeforeValidator(lambda value: convert_quantity(value, "degree"))
]


class Squash(NamedTuple):
    """A function that maps a network's output into [-1, 1], and its inverse."""

    function: Callable[[Any], Any]
    inverse: Callable[[float], float]


SQUASHES = {
    "tanh": Squash(np.tanh, math.atanh),
    "clip": Squash(lambda output: np.minimum(np.maximum(output, -1.0), 1.0), float),
}


@dataclasses.dataclass(frozen=True)
class Control:
    """A bounded scalar action, which a policy chooses and `Swimmer.rates` reads by name.

    Parameters
    ----------
    name : str
        The attribute by which `rates` reads it. A control named "speed" consumes energy according
        to the task's `power`.
    low, high : float
        Finite limits.
    nominal : float, optional
        The value that an untrained policy chooses; by default the midpoint of the limits.
    """

    name: str
    low: float
    high: float
    nominal: float | None = None

    output_count: ClassVar[int] = 1  # network outputs that determine it

    def from_normalized(self, normalised: Any) -> Any:
        """Map values from [-1, 1] to [low, high]."""
        return (self.low + self.high) / 2 + (self.high - self.low) / 2 * normalised

    def from_outputs(self, outputs: Sequence[Any], squash: Squash) -> Any:
        """Return the control's value for its `output_count` network outputs."""
        if self.nominal is None:
            return self.from_normalized(squash.function(outputs[0]))
        normalised = (2 * self.nominal - self.low - self.high) / (self.high - self.low)
        normalised = min(max(normalised, -MAX_NORMALISED_NOMINAL), MAX_NORMALISED_NOMINAL)
        return self.from_normalized(squash.function(outputs[0] + squash.inverse(normalised)))

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """Clip `values` to the limits."""
        return np.minimum(np.maximum(values, self.low), self.high)


class HeadingControl(Control):
    """A heading that the swimmer adopts instantly.

    `Swimmer.rates` sees this control as `turn_rate`. That is 0 in an episode, which holds the
    heading for a step, and unbounded in a plan.
    """

    output_count = 2  # the components of a vector, since an angle is discontinuous at ±π

    def from_outputs(self, outputs: Sequence[Any], squash: Squash) -> Any:
        return np.arctan2(outputs[1], outputs[0])

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        return values


HEADING = HeadingControl("heading", -math.pi, math.pi)


class Swimmer(Settings):
    """Base class of swimmer models. Subclass it, define `rates`, and decorate it with `swimmer`.

    The fields of a subclass are its numeric parameters, which a task's `[swimmer]` table sets. The
    state is x, y, the heading theta, and any extra states.

    Attributes
    ----------
    extra_states : tuple of str
        The names of the states after x, y and theta.
    dimensional : tuple of str
        The fields that must be specified in a flow with units, since their defaults have none.
    """

    extra_states: ClassVar[tuple[str, ...]] = ()
    dimensional: ClassVar[tuple[str, ...]] = ()
    _speed: float = 1.0
    _turn_limit: float = 1.0

    def rates(self, state: Any, control: Any, water: Any) -> tuple[Any, ...]:
        """Return the time derivatives of x, y, theta and the extra states, in that order.

        Numba compiles this method and CasADi traces it. Use only arithmetic and NumPy's scalar
        functions, and do not branch on the arguments. It may read the fields of `self`,
        `self.speed` and `self.turn_limit`.

        Parameters
        ----------
        state
            Has the attributes x, y, theta and each of `extra_states`.
        control
            Has an attribute for each of `controls`.
        water
            The local flow, with the attributes u, v, du_dx, du_dy, dv_dx, dv_dy and t.
        """
        raise NotImplementedError

    def controls(self) -> list[Control]:
        """Return the actions; by default a `turn_rate` within ±`turn_limit`."""
        return [Control("turn_rate", -self.turn_limit, self.turn_limit)]

    def initial(self, state: Any, water: Any) -> tuple[Any, ...]:
        """Return the initial extra states, given arrays of the initial pose and local flow."""
        return (0.0,) * len(self.extra_states)

    def top_speed(self) -> float | None:
        """Return an upper bound on the speed through the water, or None if there is none.

        The planner needs this to compute a lower bound on the travel time.
        """
        return None

    def top_turn_rate(self) -> float:
        """Return an upper bound on |dθ/dt|, for a swimmer that moves along its heading."""
        return math.inf

    def longest_step(self) -> float:
        """Return the largest integration step that is stable for the fastest time constant."""
        return math.inf

    @property
    def speed(self) -> float:
        """The task's `speed`."""
        return self._speed

    @property
    def turn_limit(self) -> float:
        """The task's `turn_limit`."""
        return self._turn_limit

    def with_limits(self, speed: float, turn_limit: float) -> Self:
        """Return a copy with a task's speed and turn limit."""
        copy = self.model_copy()
        copy._speed, copy._turn_limit = speed, turn_limit
        return copy

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        """The name under which the class is registered."""
        return get_registry_name(type(self))

    @classmethod
    def _apply_dependent_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        for name in values.keys() & {"speed", "turn_limit"}:
            raise InputError(f"{name} is a setting of the task; move it above [swimmer]")
        return values


SWIMMERS: Registry[type[Swimmer]] = Registry("swimmer")


def swimmer(kind: type[Swimmer]) -> type[Swimmer]:
    """Register a swimmer model, so that a task can select `MyGlider` as "my-glider".

    Parameters
    ----------
    kind : type
        A subclass of `Swimmer` that defines `rates`.

    Returns
    -------
    type
        `kind`, so that this function can be used as a class decorator.
    """
    return SWIMMERS.add(kind)


def _parse_swimmer(value: Any) -> Any:
    """Build a swimmer from its kind, or from a table of its kind and parameters."""
    if isinstance(value, str):
        value = {"kind": value}
    if not isinstance(value, dict):
        return value
    parameters = normalize_keys(value)
    return SWIMMERS[str(parameters.pop("kind", "point"))](**parameters)


SwimmerField = Annotated[pydantic.SerializeAsAny[Swimmer], pydantic.BeforeValidator(_parse_swimmer)]
