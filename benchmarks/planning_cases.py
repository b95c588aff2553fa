"""Planning problems that the benchmarks and the tests share."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import navigation
import optimal_control
import wakes
from examples.make_forecast import forecast
from navigation import Task
from navigation.task.cases import is_in_free_space
from optimal_control.problem import Problem
from optimal_control.problem_setup import build_problem
from wakes import Flow
from wakes.readers.arrays import fit_distance_field
from wakes.splines import Grid


class PlanningCase(NamedTuple):
    """The positional arguments of `plan`, except the departure time."""

    flow: Flow
    start: Any
    target: Any
    task: Task

    def time_plan(self, t0: float = 0.0, **options: Any) -> tuple[optimal_control.Plan, float]:
        """Return a plan, and the CPU seconds that it took."""
        start_time = time.process_time()
        plan = optimal_control.plan(self.flow, self.start, self.target, t0, self.task, **options)
        return plan, time.process_time() - start_time


def generate_cases(flow_name: str, count: int) -> Iterator[PlanningCase]:
    """Yield a flow's first test cases or, on the globe, random legs of about 400 km at 0.4 m/s.

    The name "sea" selects the tutorial's synthetic forecast.
    """
    flow = wakes.from_dataset(forecast()) if flow_name == "sea" else wakes.load(flow_name)
    if not flow.on_globe:
        for row in navigation.test_cases(flow)[:count]:
            yield PlanningCase(flow, row[:3], row[4:], Task())
        return
    rng, task = np.random.default_rng(0), Task(speed=0.4)
    low, high = np.reshape(flow.bounds, (2, 2)).T
    for _ in range(100 * count):
        start, offset = rng.uniform(low, high), 3.6 * np.exp(2j * np.pi * rng.random())
        target = np.add(start, (offset.real / np.cos(np.radians(start[1])), offset.imag))
        if is_in_free_space(flow, task, *np.transpose([start, target])).all():
            case = PlanningCase(flow, start, target, task)
            if case.time_plan()[0].time < flow.end / 3:  # leaves time for later departures
                yield case
                if not (count := count - 1):
                    return


class Frame(NamedTuple):
    """Other units and axes, in which a point z lies at (z × rotation + shift) × length."""

    length: float = 1.0
    time: float = 1.0
    shift: complex = 0j
    rotation: complex = 1 + 0j
    is_mirrored: bool = False

    @classmethod
    def from_rng(cls, rng: np.random.Generator) -> Frame:
        """Draw units from 10⁻³ to 10⁶, a shift of up to 10⁶ lengths, and any orientation."""
        length, time, distance = 10 ** rng.uniform((-3, -3, 0), (6, 6, 6))
        direction, rotation = np.exp(2j * np.pi * rng.random(2))
        return cls(length, time, distance * direction, rotation, rng.random() < 0.5)

    def rotate_vector(self, z: Any) -> Any:
        return (np.conj(z) if self.is_mirrored else z) * self.rotation

    def transform_point(self, z: complex) -> tuple[float, float]:
        z = (self.rotate_vector(z) + self.shift) * self.length
        return z.real, z.imag


def create_eddy_problem(seed: int, frame: Frame, **task_settings: Any) -> Problem:
    """Return a random route past a circular island in travelling eddies, expressed in `frame`."""
    axis, t = np.linspace(-7, 7, 113), np.linspace(0, 3, 16, endpoint=False)
    z = (axis + 1j * axis[:, None]) / frame.rotation
    z = z.conj() if frame.is_mirrored else z
    x_phase, y_phase = 1.5 * z.real + 2 * np.pi * t[:, None, None] / 3, 1.5 * z.imag
    velocity = np.sin(x_phase) * np.cos(y_phase) - 1j * np.cos(x_phase) * np.sin(y_phase)
    velocity = frame.rotate_vector(velocity) * frame.length / frame.time
    x, y = (centre + axis * frame.length for centre in frame.transform_point(0j))
    flow = wakes.from_arrays(
        x, y, velocity.real, velocity.imag, t * frame.time, period=3 * frame.time
    )
    island = fit_distance_field(Grid(x, y), (abs(z.T) - 0.6) * frame.length, frame.length)

    side, offset, heading, phase = np.exp(2j * np.pi * np.random.default_rng(seed).random(4))
    start, target = 2 * side, -2 * side + 0.8 * offset
    task = Task(
        speed=0.7 * frame.length / frame.time,
        turn_limit=3 / frame.time,
        arrival_radius=0.1 * frame.length,
        time_step=0.1 * frame.time,
    ).replace(**task_settings)
    theta, t0 = np.angle(frame.rotate_vector(heading)), (1 + phase.real) * frame.time
    case = *frame.transform_point(start), theta, t0, *frame.transform_point(target)
    return build_problem(dataclasses.replace(flow, obstacles=island), task, case)
