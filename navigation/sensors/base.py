"""The interface of sensor sets, each a function from a `SensorContext` to named readings.

Every reading is an array with one value for each swimmer. A name that ends in _b is a component in
the body frame, whose axis t points ahead and whose axis n points to the left. The compass frame is
the flow's frame, rotated by the task's `rotation`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from navigation.sensors.probes import sample_gradient, sample_pressure, sample_velocity
from navigation.swimmers.state import COS, EXTRA, SIN, TARGET_X, TARGET_Y, THETA, Y
from navigation.task.task import Task
from solver.common.registry import Registry
from solver.errors import InputError
from wakes.fields import ScalarSplines, VectorSplines
from wakes.sampler import ScalarField, VelocityField

Readings = dict[str, np.ndarray]
Vector = tuple[np.ndarray, np.ndarray]


class SensorContext(NamedTuple):
    """The argument of a sensor set: the quantities that n swimmers can measure.

    Attributes
    ----------
    task : Task
        Supplies the noise level, the probe spacing and the rotation of the compass.
    field : VelocityField
        The flow's velocity, which the methods sample.
    state : ndarray, shape (rows, n)
        Its rows are named in `navigation.swimmers.state`.
    random : Generator
        The seeded source of any noise.
    get_pressure_field : callable
        Called only when a pressure is read, since a flow may have none.
    """

    task: Task
    field: VelocityField
    state: np.ndarray
    random: np.random.Generator
    get_pressure_field: Callable[[], ScalarField]

    def flow(self, ahead: float = 0.0, left: float = 0.0) -> np.ndarray:
        """Return (u_b, v_b) at a probe fixed to the body, with the task's noise: shape (2, n)."""
        values = sample_velocity(self.field, self.state, float(ahead), float(left))
        if self.task.noise:
            values += self.task.noise * self.random.standard_normal(values.shape)
        return values

    def pressure(self, ahead: float = 0.0, left: float = 0.0) -> np.ndarray:
        """Return `Flow.pressure` at a probe, with noise of `noise` × `speed`: shape (n,)."""
        pressure_field = self.get_pressure_field()
        values = sample_pressure(pressure_field, self.field, self.state, float(ahead), float(left))
        if self.task.noise:
            values += self.task.noise * self.task.speed * self.random.standard_normal(values.shape)
        return values

    def gradient(self) -> np.ndarray:
        """Return ((∂u/∂x, ∂u/∂y), (∂v/∂x, ∂v/∂y)) in the compass frame: shape (2, 2, n).

        The noise is that of a finite difference between two probes `probe_spacing` apart.
        """
        values = sample_gradient(self.field, self.state)
        if self.task.rotation:
            angle = np.radians(self.task.rotation)
            rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            values = np.einsum("ia,abn,jb->ijn", rotation, values, rotation)
        if self.task.noise:
            noise = self.task.noise * 2**0.5 / self.task.probe_spacing
            values += noise * self.random.standard_normal(values.shape)
        return values

    def target(self) -> Vector:
        """Return (dx_b, dy_b), the vector from the swimmer to its target in the body frame."""
        dx, dy = self.state[TARGET_X : TARGET_Y + 1] - self.state[: Y + 1]
        scale = self.field.scale((self.state[Y] + self.state[TARGET_Y]) / 2)
        cos, sin = self.state[COS] / scale, self.state[SIN] / scale
        return dx * cos + dy * sin, dy * cos - dx * sin

    def heading(self) -> np.ndarray:
        """Return θ in the compass frame, in (-π, π]."""
        return wrap_angle(self.state[THETA] + np.radians(self.task.rotation))

    def own(self, name: str) -> np.ndarray:
        """Return the swimmer's extra state of that name."""
        return self.state[EXTRA + self.task.swimmer.extra_states.index(name)]

    def by_compass(self, vector: Vector | np.ndarray) -> Vector:
        """Rotate a vector from the body frame to the compass frame."""
        cos, sin = self.state[COS], self.state[SIN]
        if self.task.rotation:
            heading = (cos + 1j * sin) * np.exp(1j * np.radians(self.task.rotation))
            cos, sin = heading.real, heading.imag
        return vector[0] * cos - vector[1] * sin, vector[0] * sin + vector[1] * cos


SensorSet = Callable[[SensorContext], Readings]
SENSORS: Registry[SensorSet] = Registry("sensor set")
TARGET_READINGS = ("dx", "dy", "dx_b", "dy_b", "bearing")  # removed if the goal hides the target


def sensor(function: SensorSet) -> SensorSet:
    """Register a sensor set, so that a task can select `my_sensor` as "my-sensor".

    Parameters
    ----------
    function : callable
        Takes a `SensorContext`, and returns a dict of arrays with one value for each swimmer.
    """
    return SENSORS.add(function)


def read_sensor_set(context: SensorContext) -> Readings:
    """Return the readings of the task's sensor set, without any that its goal hides."""
    readings = SENSORS[context.task.sensors](context)
    if not context.task.goal_type.senses_target:
        return {name: value for name, value in readings.items() if name not in TARGET_READINGS}
    return readings


def reading_names(task: Task) -> list[str]:
    """Return the names of the columns of a task's observations.

    Parameters
    ----------
    task : Task
        Its `sensors`, `goal`, `swimmer` and `history` determine the columns.

    Returns
    -------
    list of str
        The current readings and then, for each step of `history`, the readings and actions at that
        step. For example, "u[-2]" is u two steps ago.
    """
    swimmer_count = 3
    state = np.ones((EXTRA + len(task.swimmer.extra_states), swimmer_count))
    stream, random = VectorSplines((-1.0, 0.0)), np.random.default_rng(0)
    context = SensorContext(task, stream, state, random, lambda: ScalarSplines(0.0))
    readings = read_sensor_set(context)
    if not readings or any(np.shape(value) != (swimmer_count,) for value in readings.values()):
        raise InputError(
            f"the sensor set '{task.sensors}' has no valid readings with the goal '{task.goal}'; "
            "it must return a dict of arrays, each with one value for each swimmer"
        )
    frame_names = [*readings, *(control.name for control in task.dynamics.controls)]
    return [
        *readings,
        *(f"{name}[-{lag}]" for lag in range(1, task.history + 1) for name in frame_names),
    ]


def wrap_angle(angle: np.ndarray) -> np.ndarray:
    """Return the equivalent angle in (-π, π]."""
    return angle - 2 * np.pi * np.ceil(angle / (2 * np.pi) - 0.5)
