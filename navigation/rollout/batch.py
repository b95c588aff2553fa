"""`SwimmerBatch`: the vectorised environment behind training, evaluation and Gymnasium."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from navigation.determinism import is_deterministic
from navigation.rollout.custom_rewards import add_energy_and_proximity, call_reward_function
from navigation.rollout.kernels import advance_states, reset_states
from navigation.rollout.step_rules import StepRules
from navigation.sensors.base import SENSORS, SensorContext, read_sensor_set, reading_names
from navigation.swimmers.base import HeadingControl
from navigation.swimmers.integrator import ARRIVED, COLLIDED, LEFT, RUNNING
from navigation.swimmers.state import (
    COS,
    EXTRA,
    GOAL_DISTANCE,
    SIN,
    TARGET_X,
    TARGET_Y,
    THETA,
    TIME,
    X,
    Y,
)
from navigation.task.cases import align_longitudes
from navigation.task.rewards import REWARDS, Move
from navigation.task.task import Task
from solver.common.registry import is_built_in
from solver.errors import InputError
from wakes.flow import Flow
from wakes.transforms.margins import inflate_obstacles

MAX_SUBSTEPS = 100  # that a stiff swimmer may need in each time step, which bounds a step's cost


class SwimmerBatch:
    """Independent episodes of one task in one flow. The last axis of each array is the swimmer.

    Parameters
    ----------
    flow : Flow
    task : Task
        With all its settings derived.
    cases : ndarray, shape (n, 6)
        Valid cases, one for each swimmer.
    random : Generator
        The source of sensor noise and of random rewards.

    Attributes
    ----------
    state : ndarray, shape (rows, n)
        Its rows are named in `navigation.swimmers.state`.
    steps : ndarray, shape (n,)
        The number of time steps in each episode so far.
    outcomes : ndarray, shape (n,)
        Indices into `OUTCOMES`.
    current_readings : ndarray, shape (k, n)
    history : ndarray, shape (task.history, k + controls, n)
        The readings at each earlier step and the actions that followed, most recent first.
    """

    REMEMBER = ("state", "steps", "outcomes", "current_readings", "history")

    def __init__(
        self, flow: Flow, task: Task, cases: np.ndarray, random: np.random.Generator
    ) -> None:
        self.flow, self.task, self.random = flow, task, random
        self.obstacles = inflate_obstacles(flow, task.margin).obstacles
        reading_names(task)  # rejects an invalid sensor set
        self.dynamics = task.dynamics
        self._check_time_step()
        self.goal_geometry, self.limits = task.get_goal_geometry(flow), task.get_limits(flow)
        self.compiled_dynamics, self.controls = self.dynamics.compiled, self.dynamics.controls
        self.control_names = [control.name for control in self.controls]
        self.has_heading_control = any(isinstance(c, HeadingControl) for c in self.controls)
        self._rules = StepRules.from_task(task, flow.end)
        self._reward_function = task.reward.function and REWARDS[task.reward.function]
        self._has_compiled_reward = task.has_compiled_reward

        count = len(cases)
        self.state = np.empty((EXTRA + len(task.swimmer.extra_states), count))
        self.steps, self.outcomes = np.empty(count, np.int64), np.empty(count, np.int8)
        self._reset_states(np.arange(count), cases)
        self.current_readings = self._read_sensors(self.state)
        frame_size = len(self.current_readings) + len(self.controls)
        self.history = np.zeros((task.history, frame_size, count))
        self._reset_history(slice(None))
        self._require_seeded_functions()

    @property
    def readings(self) -> np.ndarray:
        """The observations, with shape (len(reading_names(task)), n)."""
        if not self.task.history:
            return self.current_readings
        return np.concatenate([self.current_readings, *self.history])

    def step(
        self,
        actions: np.ndarray,
        new_cases: Callable[[int], np.ndarray] | None = None,
        repeat_count: int = 1,
    ) -> np.ndarray:
        """Apply the actions, and return the rewards.

        Parameters
        ----------
        actions : ndarray, shape (controls, n)
            They are clipped to their limits.
        new_cases : callable, optional
            Returns a given number of cases. Swimmers whose episodes had already ended then use this
            step to restart. Without it, they are left unchanged.
        repeat_count : int
            The number of time steps for which the actions are repeated.

        Returns
        -------
        ndarray, shape (n,)
            The rewards, summed over those time steps.
        """
        actions = self.clip_actions(actions)
        finished = self.outcomes.nonzero()[0]
        rewards = np.zeros(len(self.steps))
        # Steps that neither enter the history nor need a Python reward are merged into one move.
        single_steps = (
            min(self.task.history, repeat_count) if self._has_compiled_reward else repeat_count
        )
        move_lengths = [repeat_count - single_steps] * (repeat_count > single_steps) + [
            1
        ] * single_steps
        for move_number, step_count in enumerate(move_lengths, 1):
            rewards += self._advance_states(actions, step_count)
            if self.task.history:
                self.history[1:] = self.history[:-1]
                self.history[0] = np.concatenate([self.current_readings, actions])
                if move_number < len(move_lengths):
                    self.current_readings = self._read_sensors(self.state)
        is_restarting = new_cases is not None and len(finished)
        if new_cases is not None and is_restarting:
            self._reset_states(finished, new_cases(len(finished)))
        self.current_readings = self._read_sensors(self.state)
        if is_restarting:
            self._reset_history(finished)
        return rewards

    def restart_episodes(self, indices: np.ndarray, cases: np.ndarray) -> None:
        """Start the swimmers with these `indices` on new `cases` immediately."""
        self._reset_states(indices, cases)
        self.current_readings[:, indices] = self._read_sensors(np.take(self.state, indices, axis=1))
        self._reset_history(indices)

    def keep_swimmers(self, indices: np.ndarray) -> None:
        """Remove all swimmers except those with these `indices`."""
        for name in self.REMEMBER:
            setattr(self, name, np.take(getattr(self, name), indices, axis=-1))

    def get_poses(self) -> np.ndarray:
        """Return x, y, theta and t in the user's coordinates, with shape (4, n)."""
        poses = self.state[: TIME + 1].copy()
        poses[X], poses[Y] = self.flow.projection.unproject(poses[X], poses[Y])
        return poses

    def clip_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the actions within their limits, with shape (controls, n)."""
        rows = np.asarray(actions, float).reshape(len(self.controls), -1)
        return np.array([c.clip_values(row) for c, row in zip(self.controls, rows, strict=True)])

    def compute_power(self, actions: np.ndarray) -> np.ndarray | float:
        """Return the power at the commanded speeds, or at the task's speed if that is fixed."""
        if "speed" in self.control_names:
            return self.task.power(actions[self.control_names.index("speed")])
        return self.task.power(self.task.speed)

    def _advance_states(self, actions: np.ndarray, step_count: int) -> np.ndarray:
        """Advance the running swimmers by `step_count` time steps, and return their rewards."""
        is_running, inputs = self.outcomes == RUNNING, actions
        if self.has_heading_control:  # set the heading, and integrate with a turn rate of 0
            inputs, row = actions.copy(), self.control_names.index("heading")
            theta = actions[row] - math.radians(self.task.rotation)
            np.copyto(self.state[THETA], theta, where=is_running)
            inputs[row] = 0
        previous_state = self.state if self._has_compiled_reward else self.state.copy()
        rewards = advance_states(
            self.flow.field,
            self.obstacles,
            self.compiled_dynamics,
            self.goal_geometry,
            self._rules,
            self.state,
            self.steps,
            self.outcomes,
            inputs,
            step_count,
        )
        if self._has_compiled_reward:
            return rewards

        move = self._build_move(previous_state, actions, self.random)
        if self._reward_function:
            rewards = call_reward_function(self._reward_function, self.task, move)
        else:
            add_energy_and_proximity(rewards, self.task, move, self.steps)
        return np.where(is_running, rewards, 0.0)

    def _build_move(
        self, previous_state: np.ndarray, actions: np.ndarray, random: np.random.Generator
    ) -> Move:
        """Describe the last step in the user's coordinates, with arrays that may be modified."""
        state, projection = self.state.copy(), self.flow.projection
        change = state - previous_state
        change[[X, Y]] /= projection.get_scale(state[Y])
        for rows in [X, Y], [TARGET_X, TARGET_Y]:
            state[rows] = projection.unproject(*state[rows])
        return Move(
            x=state[X],
            y=state[Y],
            theta=state[THETA],
            t=state[TIME],
            dx=change[X],
            dy=change[Y],
            dt=change[TIME],
            target_x=state[TARGET_X],
            target_y=state[TARGET_Y],
            distance=state[GOAL_DISTANCE],
            progress=-change[GOAL_DISTANCE],
            energy=self.compute_power(actions) * change[TIME],
            arrived=self.outcomes == ARRIVED,
            failed=(self.outcomes == LEFT) | (self.outcomes == COLLIDED),
            action=dict(zip(self.control_names, actions.copy(), strict=True)),
            random=random,
        )

    def _reset_states(self, indices: np.ndarray, cases: np.ndarray) -> None:
        flow, projected = self.flow, cases.copy()
        align_longitudes(projected, flow, self.limits)
        for x, y in (X, Y), (TARGET_X, TARGET_Y):
            projected[:, x], projected[:, y] = flow.projection.project(
                projected[:, x], projected[:, y]
            )
        arrays = self.state, self.steps, self.outcomes
        reset_states(flow.field, self.goal_geometry, *arrays, indices, projected)
        if self.task.swimmer.extra_states:
            initial_states = self.dynamics.compute_initial_states(flow, cases.T[:3], cases[:, 3])
            self.state[EXTRA:, indices] = initial_states[3:]

    def _reset_history(self, indices: np.ndarray | slice) -> None:
        """Fill the swimmers' history with their current readings and with actions of 0."""
        if self.task.history:
            reading_count = len(self.current_readings)
            self.history[:, :, indices] = 0
            self.history[:, :reading_count, indices] = self.current_readings[:, indices]

    def _read_sensors(self, state: np.ndarray) -> np.ndarray:
        if self.has_heading_control:  # such a swimmer has no body frame, and uses the compass's
            state, angle = state.copy(), -math.radians(self.task.rotation)
            state[COS], state[SIN] = math.cos(angle), math.sin(angle)
        readings = read_sensor_set(self._build_sensor_context(state, self.random))
        return np.array(list(readings.values()), float)

    def _build_sensor_context(
        self, state: np.ndarray, random: np.random.Generator
    ) -> SensorContext:
        flow = self.flow
        return SensorContext(self.task, flow.field, state, random, lambda: flow.sampled_pressure)

    def _check_time_step(self) -> None:
        task, stable_step = self.task, self.dynamics.swimmer.longest_step()
        if stable_step < task.time_step / MAX_SUBSTEPS:
            raise InputError(
                f"the swimmer '{task.swimmer.kind}' needs integration steps of {stable_step:g}, "
                f"less than 1/{MAX_SUBSTEPS} of time_step = {task.time_step:g}; lower `time_step` "
                "or, if its response time is negligible, use the swimmer 'point'"
            )

    def _require_seeded_functions(self) -> None:
        """Reject a user's sensor set or reward whose random numbers the seed does not control."""
        task = self.task
        actions = np.zeros((len(self.controls), len(self.steps)))

        def read_sensors() -> Any:
            context = self._build_sensor_context(self.state.copy(), np.random.default_rng(0))
            return list(read_sensor_set(context).values())

        def compute_reward() -> Any:
            move = self._build_move(self.state, actions, np.random.default_rng(0))
            return self._reward_function and self._reward_function(move)

        if not is_built_in(SENSORS[task.sensors]) and not is_deterministic(read_sensors, 2):
            raise InputError(
                f"the sensor set '{task.sensors}' draws random numbers that the seed does not "
                "control; draw them from `around.random`, a NumPy Generator"
            )
        if self._reward_function and not is_deterministic(compute_reward, 2):
            raise InputError(
                f"the reward function '{task.reward.function}' draws random numbers that the seed "
                "does not control; draw them from `move.random`, a NumPy Generator"
            )
