"""A body's prescribed surge, heave or pitch as a function of time, and its elastic mounting."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat

from solver.common.registry import Registry, get_registry_name
from solver.common.settings import Settings, normalize_keys
from solver.common.tables import read_columns
from solver.errors import InputError

MAX_TABLE_ROWS = 200_000
MAX_COMMON_CYCLES = 4  # of the slowest motion, in a period that is common to all motions
# Samples of a motion for the checks before a run: in a cycle, if it has no cycle, and at most.
SAMPLES_PER_CYCLE, APERIODIC_SAMPLES, MAX_SAMPLES = 256, 4096, 20_000
_DIFFERENCE_STEP = 1e-5  # in time, for the central difference that gives a velocity

MOTIONS: Registry[Callable[[float], float]] = Registry("motion")
motion = MOTIONS.add


class Motion(Settings):
    """A displacement, or an angle in degrees, as a function of t ≥ 0."""

    def __call__(self, t: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @property
    def cycle_time(self) -> float | None:
        """The period, or None if the motion does not repeat."""
        return getattr(self, "period", None)

    @property
    def end_time(self) -> float:
        """The last time at which the motion is defined."""
        return math.inf

    def evaluate_with_rate(self, t: np.ndarray) -> np.ndarray:
        """Return the value and its rate of change, with shape (2, len(t))."""
        earlier_t = np.maximum(t - _DIFFERENCE_STEP, 0)
        value, earlier, later = self(np.array([t, earlier_t, t + _DIFFERENCE_STEP]))
        return np.array([value, (later - earlier) / (t + _DIFFERENCE_STEP - earlier_t)])


class Sinusoid(Motion):
    """amplitude × sin(2π frequency t + phase), with the phase in degrees."""

    amplitude: float
    frequency: PositiveFloat
    phase: float = 0.0

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return self.amplitude * np.sin(2 * np.pi * self.frequency * t + math.radians(self.phase))

    @property
    def cycle_time(self) -> float:
        return 1 / self.frequency


class Ramp(Motion):
    """rate × t + acceleration × t² / 2."""

    rate: float = 0.0
    acceleration: float = 0.0

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return t * (self.rate + self.acceleration * t / 2)


class TabulatedMotion(Motion):
    """The cubic spline through rows of (t, value), with t measured from the first row.

    With a `period`, the table must cover one period, and the spline is periodic.
    """

    table: tuple[tuple[float, float], ...] = Field(min_length=2, max_length=MAX_TABLE_ROWS)
    period: PositiveFloat | None = None

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return self._spline(t)

    @property
    def end_time(self) -> float:
        return math.inf if self.period else self.table[-1][0] - self.table[0][0]

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline  # slow to import

        t, values = (np.array(self.table) - (self.table[0][0], 0)).T
        if not self.period:
            return CubicSpline(t, values)
        in_period = t < self.period * (1 - 1e-4)  # the last row may repeat the first
        closed = np.append(t[in_period], self.period), np.append(values[in_period], values[0])
        return CubicSpline(*closed, bc_type="periodic")

    @pydantic.model_validator(mode="after")
    def _check_table(self) -> TabulatedMotion:
        t, values = np.transpose(self.table)
        if (unsorted := np.flatnonzero(np.diff(t) <= 0)).size:
            earlier, later = t[unsorted[0]], t[unsorted[0] + 1]
            raise InputError(f"t must increase, but {later:g} follows {earlier:g}; sort the rows")
        if not self.period:
            return self
        gap = self.period - (t[-1] - t[0])
        if not -1e-4 * self.period <= gap <= 2 * np.diff(t).max():
            raise InputError(
                f"the table spans {t[-1] - t[0]:g} but its period is {self.period:g}; "
                "tabulate exactly one period"
            )
        max_slope = np.abs(np.diff(values) / np.diff(t)).max()
        if abs(values[-1] - values[0]) > 2 * max_slope * max(gap, 0) + 0.01 * np.ptp(values):
            raise InputError(
                f"the table starts at {values[0]:g} and ends at {values[-1]:g}, so it is not "
                "periodic; omit its period"
            )
        return self


class FunctionMotion(Motion):
    """A user's function of a scalar time, or the name under which `@motion` registered it."""

    function: Callable[[float], float]
    period: PositiveFloat | None = None

    def __call__(self, t: np.ndarray) -> np.ndarray:
        values = np.vectorize(self.function, [float])(t)
        if not np.isfinite(values).all():
            raise InputError(
                f"the motion '{self._serialize_function(self.function)}' is not a finite number "
                f"at t = {t[~np.isfinite(values)].min():.4g}; correct the function"
            )
        return values

    @pydantic.field_validator("function", mode="before")
    @classmethod
    def _look_up_function(cls, value: Any) -> Any:
        return MOTIONS[value] if isinstance(value, str) else value

    @pydantic.field_serializer("function")
    def _serialize_function(self, function: Any) -> str:
        return get_registry_name(function if hasattr(function, "__name__") else type(function))

    @pydantic.model_validator(mode="after")
    def _check_period(self) -> FunctionMotion:
        if self.period:
            first, second = self(self.period * np.linspace([0, 1], [1, 2], 50).T)
            if np.abs(second - first).max() > 1e-3 * np.ptp(first):
                raise InputError(
                    f"the function does not repeat after {self.period:g}; "
                    "correct its period, or omit it"
                )
        return self


class Spring(Settings):
    """An elastic mounting across the stream:  m y″ + 2 ζ m ω y′ + m ω² y = the fluid's force.

    Parameters
    ----------
    mass
        m / (ρ D²).
    frequency
        The natural frequency in vacuum, ω / 2π.
    damping
        The damping ratio ζ.
    """

    mass: PositiveFloat
    frequency: NonNegativeFloat
    damping: NonNegativeFloat = 0.0

    @property
    def stiffness(self) -> float:
        return self.mass * (2 * math.pi * self.frequency) ** 2

    @property
    def damping_coefficient(self) -> float:
        return 2 * self.damping * self.mass * 2 * math.pi * self.frequency


def find_common_period(motions: Sequence[Motion]) -> float | None:
    """Return the common period of `motions`, or None if it exceeds `MAX_COMMON_CYCLES` cycles."""
    periods = [motion.cycle_time or math.inf for motion in motions]
    if not periods or math.isinf(longest := max(periods)):
        return None
    ratios = [Fraction(longest / period).limit_denominator(MAX_COMMON_CYCLES) for period in periods]
    cycle_count = math.lcm(*(ratio.denominator for ratio in ratios))
    is_exact = np.allclose(np.array(ratios, float) * periods, longest, rtol=1e-5, atol=0)
    return cycle_count * longest if is_exact and cycle_count <= MAX_COMMON_CYCLES else None


def choose_sample_times(motions: Sequence[Motion], duration: float) -> np.ndarray:
    """Return evenly spaced times from 0 to `duration` that resolve the fastest of `motions`."""
    counts = [
        duration / motion.cycle_time * SAMPLES_PER_CYCLE if motion.cycle_time else APERIODIC_SAMPLES
        for motion in motions
    ]
    return np.linspace(0, duration, round(min(max(counts, default=0), MAX_SAMPLES)) + 1)


def _parse_motion(value: Any, field: pydantic.ValidationInfo) -> Any:
    """Construct a `Motion` from a function, a table, a table's path, or a dict of settings."""
    if value is None or isinstance(value, Motion):
        return value
    if callable(value):
        return FunctionMotion(function=value)
    if isinstance(value, int | float):
        raise InputError(
            f"expected a motion, not the number {value:g}; "
            f"write {{ amplitude = {value:g}, frequency = … }}"
        )
    settings = normalize_keys(value) if isinstance(value, dict) else {"table": value}
    if isinstance(settings.get("table"), str | Path):
        columns = "t", str(field.field_name)
        settings["table"] = read_columns(settings["table"], columns, MAX_TABLE_ROWS)
    if "table" in settings:
        return TabulatedMotion(**settings)
    if "function" in settings:
        return FunctionMotion(**settings)
    if settings.keys() & {"rate", "acceleration"}:
        return Ramp(**settings)
    return Sinusoid(**settings)


AnyMotion = Annotated[
    pydantic.SerializeAsAny[Motion] | None, pydantic.BeforeValidator(_parse_motion)
]
