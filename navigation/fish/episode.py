"""One episode of a resolved fish, which is coupled to the flow at every step of the solver."""

import math
from typing import Any, NamedTuple

import numpy as np

from navigation.rollout.step_rules import StepRules, score_step
from navigation.sensors.base import SensorContext, read_sensor_set
from navigation.swimmers.integrator import (
    COLLIDED,
    RUNNING,
    compute_goal_distance,
    detect_termination,
)
from navigation.swimmers.kinds import Undulating
from navigation.swimmers.state import EXTRA
from navigation.task.task import Task
from solver.bodies.fish import Fish, GaitCommand
from solver.bodies.fish_surface import select_fish_surfaces
from solver.case import Case
from solver.errors import CollisionError, InputError
from solver.lateral_line import sample_lateral_line
from solver.mesh.backend import Backend
from solver.pressure import PressureSolver
from solver.simulation import Simulation
from wakes.flow import Flow
from wakes.kinds import FlowKind
from wakes.splines import Grid, fit_steady_scalar, fit_vector_field

FISH = Fish(frequency=2.8)  # at Re 400 its maximum speed is slightly below the free stream's
LATERAL_LINE_STATIONS = np.array([0.1, 0.4, 0.7])  # in body lengths from the nose
DEFAULT_TIME_LIMIT = 60  # in body lengths / U, close to the paper's
# The local field for the sensors extends this many probe spacings from the fish, which covers the
# farthest built-in probe (that of `lateral-line`), plus this many cells for the spline's stencil.
SENSOR_RANGE_IN_SPACINGS, SENSOR_PADDING_CELLS = 2.1, 4


def task_for(fish: Fish, task: Task | None = None) -> Task:
    """Return a task for a resolved fish, or for its reduced model.

    Parameters
    ----------
    fish : Fish
    task : Task, optional
        Settings to keep, except for `time_step`, which is always half a tail beat.

    Returns
    -------
    Task
        By default its swimmer is `undulating`, its arrival radius is half a body length, and its
        probes are half a body length to each side, where the fish's own flow is weak.
    """
    defaults = Task(
        arrival_radius=fish.length / 2,
        probe_spacing=fish.length,
        max_steps=round(2 * DEFAULT_TIME_LIMIT * fish.frequency * fish.length),
        swimmer=Undulating(),
    )
    task = defaults.replace(**task.get_explicit_values() if task else {})
    task = task.replace(time_step=0.5 / fish.frequency)
    if not isinstance(task.swimmer, Undulating):
        raise InputError(
            f"a fish cannot use the swimmer '{task.swimmer.kind}'; choose 'undulating'"
        )
    if not task.has_compiled_reward:
        raise InputError(
            "a resolved fish supports only the reward terms progress, step, arrival and failure; "
            "remove the reward function, or choose another goal than 'station'"
        )
    return task


class Resolved(NamedTuple):
    """The setup that all episodes of a resolved fish share.

    Attributes
    ----------
    flow : Flow
        A computed wake of fixed bodies, from which each episode starts.
    task : Task
        From `task_for`.
    fish : Fish
    resolution : float, optional
        The solver's cells per unit length; by default as for the `swim` command.
    """

    flow: Flow
    task: Task
    fish: Fish = FISH
    resolution: float | None = None

    def build_solver_case(self, x: float, y: float, theta: float) -> Case:
        """Return the wake's solver case, with the fish added at this pose."""
        flow = self.flow
        if flow.kind is not FlowKind.COMPUTED or flow.is_perturbed or flow.obstacles_move:
            raise InputError("a resolved fish needs a computed wake of fixed bodies, such as re400")
        fish = self.fish.replace(centre=(x, y), angle=math.degrees(theta))
        changes: dict[str, Any] = {
            "bodies": [*flow.settings["bodies"], fish],
            "resolution": self.resolution,
            "run_time": self.task.time_limit,
            "record_time": None,
        }
        return Case(**flow.settings | changes)


class Episode:
    """A simulation that starts from the stored wake, with the fish straight and drifting.

    Parameters
    ----------
    resolved : Resolved
    case : ndarray, shape (6,)
        x, y, theta, t0, target_x and target_y.
    random : Generator
        The source of sensor noise.

    Attributes
    ----------
    simulation : Simulation
    theta : float
        The heading, averaged over the last beat.
    action : ndarray, shape (2,)
        The last action: the body's bend and the tail beat's relative amplitude.
    steps : int
        The number of half beats so far.
    outcome : int
        An index into `OUTCOMES`.
    """

    def __init__(self, resolved: Resolved, case: np.ndarray, random: np.random.Generator) -> None:
        self.flow, self.task, self.random = resolved.flow, resolved.task, random
        x, y, self.theta, self.t0, *target = case.tolist()
        self.target, self.goal_geometry = complex(*target), self.task.get_goal_geometry(self.flow)
        self._rules = StepRules.from_task(self.task)  # the solver continues past the record's end
        solver_case = resolved.build_solver_case(x, y, self.theta)
        self.simulation = Simulation(solver_case, Backend(1), kick=False)
        self.simulation.start(self._sample_initial_vorticity, self._sample_initial_outflow)
        (self.fish,) = select_fish_surfaces(self.simulation.surfaces)
        self.pressure, self.outcome, self.steps = PressureSolver(self.simulation), RUNNING, 0
        self.action, self._body_angle = np.zeros(2), self.theta
        self._current_readings = self._read_sensors()
        self._history = [np.append(self._current_readings, self.action)] * self.task.history

    @property
    def pose(self) -> np.ndarray:
        """x and y of the centre of mass, the heading theta, and the flow's time t."""
        centre = self.fish.centre
        return np.array([centre.real, centre.imag, self.theta, self.t0 + self.simulation.time])

    @property
    def readings(self) -> np.ndarray:
        """The observation of the task's sensor set, with its history, as a policy expects it."""
        return np.concatenate([self._current_readings, *self._history])

    @property
    def skin(self) -> dict[str, np.ndarray]:
        """The lateral line's quantities by name, each with shape (flanks, stations)."""
        return sample_lateral_line(self.fish, self.pressure, LATERAL_LINE_STATIONS)

    def step(self, action: np.ndarray) -> float:
        """Ramp to the bend and beat in `action` over half a tail beat, and return the reward."""
        task, geometry = self.task, self.goal_geometry
        controls = task.dynamics.controls
        self.action = np.array([c.clip_values(a) for c, a in zip(controls, action, strict=True)])
        start, start_time = self.fish.centre, self.pose[3]
        self.steps += 1
        self.fish.set_command(GaitCommand(*self.action.tolist()), self.steps * task.time_step)
        try:
            self.simulation.advance_to(min(self.steps * task.time_step, task.time_limit))
        except CollisionError:
            outcome = COLLIDED
        else:
            move = start, self.fish.centre, start_time, task.time_step
            outcome, _ = detect_termination(self.flow.obstacles, geometry, self.target, *move, True)

        # The body's axis oscillates with each beat. Averaging over half a beat cancels that.
        previous_angle, self._body_angle = self._body_angle, self.fish.heading
        self.theta = (previous_angle + self._body_angle) / 2
        frame = np.append(self._current_readings, self.action)
        self._history = [frame, *self._history][: task.history]
        self._current_readings = self._read_sensors()

        progress = compute_goal_distance(geometry, self.target, start)
        progress -= compute_goal_distance(geometry, self.target, self.fish.centre)
        reward, self.outcome = score_step(
            self._rules, outcome, progress, step_count=1, total_steps=self.steps, t=self.pose[3]
        )
        return reward

    def _sample_initial_vorticity(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.flow.vorticity(x.clip(*self.flow.bounds[:2]), y, self.t0)

    def _sample_initial_outflow(self, y: np.ndarray) -> np.ndarray:
        return self.flow.velocity(self.flow.bounds[0], y, self.t0)[0]

    def _read_sensors(self) -> np.ndarray:
        """Return the current readings, from steady splines fitted to the solution near the fish."""
        simulation, task, centre = self.simulation, self.task, self.fish.centre
        self.pressure.solve()
        grids, level = simulation.mesh.grids, max(simulation.wake_level - 1, 0)
        spacing = grids.get_spacing(level)
        probe_distances = [math.hypot(*probe) for probe in (*task.probes, *task.pressure_probes)]
        sensor_range = max([SENSOR_RANGE_IN_SPACINGS * task.probe_spacing, *probe_distances])
        padding = sensor_range + SENSOR_PADDING_CELLS * spacing
        box = grids.get_covering_box(level, (centre.real, centre.imag) * 2, padding)
        psi, p = self.pressure.mesh.sample_finest(level, box.rows, box.columns, 0.0)
        left, right, bottom, top = grids.get_extent(level, box)
        grid = Grid(np.linspace(left, right, len(psi)), np.linspace(bottom, top, len(psi.T)))
        dpsi_dx, dpsi_dy = np.gradient(psi, spacing)
        velocity = np.stack([dpsi_dy - simulation.case.stream, -dpsi_dx], axis=-1)
        field = fit_vector_field([grid], lambda *_: velocity)

        heading = math.cos(self.theta), math.sin(self.theta)
        distance = compute_goal_distance(self.goal_geometry, self.target, centre)
        state = np.zeros((EXTRA + len(task.swimmer.extra_states), 1))
        state[:EXTRA, 0] = *self.pose, self.target.real, self.target.imag, *heading, distance
        context = SensorContext(
            task, field, state, self.random, lambda: fit_steady_scalar([grid], [p])
        )
        return np.concatenate(list(read_sensor_set(context).values()))
