"""`WakeNav-v0`: a task as a Gymnasium environment, single or vectorised."""

import inspect
import math
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from navigation.rendering import render_frame
from navigation.rollout.batch import SwimmerBatch
from navigation.sensors.base import reading_names
from navigation.swimmers.integrator import OUTCOMES, RUNNING, TIMEOUT
from navigation.task.cases import draw_cases, validate_cases
from navigation.task.derived import derive_episode_task
from navigation.task.published import TaskLike, resolve_flow_and_task
from navigation.task.task import Task
from solver.common.settings import make_unknown_name_error
from solver.errors import InputError
from wakes import Flow, load

RESET_OPTION_COLUMNS = {"start": slice(0, 3), "t0": slice(3, 4), "target": slice(4, 6)}  # of a case
MAX_ENVIRONMENTS = 1_000_000
CASE_BUFFER_SIZE = 1000  # cases drawn at a time, since each draw has a large fixed cost
_OUTCOME_NAMES = np.array(OUTCOMES, object)


class WakeNavVectorEnv(VectorEnv):
    """Many swimmers, advanced by one compiled step. A finished episode restarts on the next step.

    An observation holds the task's raw readings. An action of -1 or 1 is a control's lower or upper
    limit. Arriving, leaving the region and colliding terminate an episode, and the time limit
    truncates it.

    Parameters
    ----------
    num_envs : int
    flow : Flow, str or path, optional
        By default, a published task's flow, or else "re400".
    task : Task, path or str, optional
        A task, its TOML file or a published task's name; by default the paper's task.
    render_mode : {None, "rgb_array"}
    **changes
        Settings of the task to change. `max_episode_steps` is Gymnasium's name for `max_steps`.

    Attributes
    ----------
    flow : Flow
    task : Task
        With its derived settings.
    names : list of str
        The names of the observation's entries.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 10,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        flow: Flow | str | Path | None = None,
        task: TaskLike = None,
        render_mode: str | None = None,
        **changes: Any,
    ) -> None:
        check_render_mode(render_mode)
        if not 1 <= num_envs <= MAX_ENVIRONMENTS:
            raise InputError(f"num_envs is {num_envs}; choose 1 to {MAX_ENVIRONMENTS:,}")
        step_limit = changes.pop("max_episode_steps", None)
        step_limit = None if step_limit == -1 else step_limit  # -1 is Gymnasium's "no TimeLimit"
        if step_limit is not None and "time_limit" not in changes:
            changes["max_steps"] = min(step_limit, changes.get("max_steps", step_limit))
        flow, task = resolve_flow_and_task(flow, task)
        task = (task or Task()).replace(**changes)
        reading_names(task)  # rejects an unknown sensor set before a wake is computed
        self.flow = load(flow or "re400")
        self.task = derive_episode_task(task, self.flow, is_training=True)
        if step_limit is not None and step_limit < self.task.max_steps:
            self.task = self.task.replace(max_steps=step_limit)
        self.names, self.controls = reading_names(self.task), self.task.dynamics.controls
        self.num_envs, self.render_mode = num_envs, render_mode
        self.single_observation_space = make_observation_space(len(self.names))
        self.single_action_space = Box(-1, 1, (len(self.controls),))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._swimmers: SwimmerBatch | None = None
        self._case_buffer = np.empty((0, 6))
        self._buffer_generator: np.random.Generator | None = None

    @property
    def swimmers(self) -> SwimmerBatch:
        """The underlying batch, which exists after the first `reset`."""
        if self._swimmers is None:
            raise gymnasium.error.ResetNeeded("no episode has started; call reset first")
        return self._swimmers

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes.

        Parameters
        ----------
        seed : int, optional
        options : dict, optional
            `start` (x, y, theta), `target` (x, y) and `t0` replace the random values; each is one
            value for all swimmers, or has a row for each. `reset_mask`, with a boolean for each
            swimmer, restarts only the selected episodes.
        """
        super().reset(seed=seed)
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        indices = np.arange(self.num_envs) if mask is None else self._parse_reset_mask(mask)
        self._sync_generator(discard_buffer=mask is None)
        cases = self._take_cases(len(indices))
        cases = apply_reset_options(cases, options, self.flow, self.task, indices, self.num_envs)
        if mask is None and self._swimmers is None:
            self._swimmers = SwimmerBatch(self.flow, self.task, cases, self.np_random)
        else:
            self.swimmers.restart_episodes(indices, cases)
        return self.get_observations(), self._get_info()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        rewards = self.apply_actions(actions, autoreset=True)
        truncated = self.swimmers.outcomes == TIMEOUT
        terminated = (self.swimmers.outcomes != RUNNING) & ~truncated
        return self.get_observations(), rewards, terminated, truncated, self._get_info()

    def apply_actions(self, actions: Any, autoreset: bool) -> np.ndarray:
        """Advance one time step under normalised actions, and return the rewards."""
        normalised, shape = np.asarray(actions, float), (self.num_envs, len(self.controls))
        if normalised.size != math.prod(shape) or np.isnan(normalised).any():
            raise InputError(
                f"the action is {actions!r:.60}; pass numbers in [-1, 1], in the shape {shape}"
            )
        self._sync_generator()
        rows = np.minimum(np.maximum(normalised, -1), 1).reshape(shape).T
        values = [c.from_normalized(row) for c, row in zip(self.controls, rows, strict=True)]
        return self.swimmers.step(np.array(values), self._take_cases if autoreset else None)

    def render(self) -> tuple[np.ndarray, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(render_frame(self.flow, self.task, state) for state in self.swimmers.state.T)

    def get_observations(self) -> np.ndarray:
        """Return the current readings, with shape (num_envs, len(names))."""
        return self.swimmers.readings.T.astype(np.float32, order="C")

    def _get_info(self) -> dict[str, Any]:
        return {
            "outcome": _OUTCOME_NAMES[self.swimmers.outcomes],
            "_outcome": np.ones(self.num_envs, bool),  # Gymnasium's mask of the valid entries
        }

    def _parse_reset_mask(self, mask: Any) -> np.ndarray:
        """Return the selected indices. The kernels that use them do not check bounds."""
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise InputError(
                f"reset_mask has dtype {mask.dtype} and shape {mask.shape}; "
                f"pass {self.num_envs} booleans, one for each swimmer"
            )
        return np.flatnonzero(mask)

    def _sync_generator(self, discard_buffer: bool = False) -> None:
        """Draw cases and noise from `np_random`, which seeding or the user may have replaced."""
        if discard_buffer or self._buffer_generator is not self.np_random:
            self._case_buffer, self._buffer_generator = self._case_buffer[:0], self.np_random
            if self._swimmers is not None:
                self._swimmers.random = self.np_random

    def _take_cases(self, count: int) -> np.ndarray:
        if len(self._case_buffer) < count:
            draw_count = max(count, CASE_BUFFER_SIZE)
            self._case_buffer = draw_cases(self.flow, self.task, draw_count, self.np_random)
        cases, self._case_buffer = self._case_buffer[:count], self._case_buffer[count:]
        return cases


class WakeNavEnv(gymnasium.Env):
    """One swimmer, with the parameters and attributes of `WakeNavVectorEnv`.

    Its `info` has `outcome`, `is_success`, `x`, `y`, `theta` and `t`.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 10,
    }

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        options.setdefault("max_episode_steps", _find_max_episode_steps(type(self)))
        self._vector_env = vector_env = WakeNavVectorEnv(1, render_mode=render_mode, **options)
        self.flow, self.task, self.names = vector_env.flow, vector_env.task, vector_env.names
        self.observation_space = vector_env.single_observation_space
        self.action_space = vector_env.single_action_space
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start a new episode. `options` may set `start` (x, y, theta), `target` and `t0`."""
        super().reset(seed=seed)
        self._vector_env.np_random = self.np_random
        return self._vector_env.reset(options=options)[0][0], self._get_info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        vector_env = self._vector_env
        vector_env.np_random = self.np_random
        reward = vector_env.apply_actions(action, autoreset=False).item()
        terminated, truncated = split_outcome(vector_env.swimmers.outcomes.item())
        return vector_env.get_observations()[0], reward, terminated, truncated, self._get_info()

    def render(self) -> Any:
        frames = self._vector_env.render()
        return frames and frames[0]

    def _get_info(self) -> dict[str, Any]:
        swimmers = self._vector_env.swimmers
        return build_info(self.task, swimmers.outcomes.item(), swimmers.get_poses()[:, 0])


def _find_max_episode_steps(env_class: type) -> int | None:
    """Return the `max_episode_steps` of the `gymnasium.make` call that is building `env_class`.

    Unlike `make_vec`, `make` passes that value only to its TimeLimit wrapper, which can shorten an
    episode but cannot extend the task's own limit. Gymnasium has no public way to read it: a
    registered wrapper could, but `make_vec` rejects an environment that has one. So it is read from
    the caller's stack frame. Outside `make`, the result is None.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not gymnasium.make.__code__:
        frame = frame.f_back
    variables = frame.f_locals if frame else {}
    if variables.get("env_creator") is not env_class:  # the limit belongs to an enclosing class
        return None
    registered_limit = getattr(variables.get("env_spec"), "max_episode_steps", None)
    return variables.get("max_episode_steps") or registered_limit


def check_render_mode(render_mode: str | None) -> None:
    """Reject any mode except None and "rgb_array"."""
    if render_mode not in (None, "rgb_array"):
        raise make_unknown_name_error("render mode", str(render_mode), ["rgb_array"])


def make_observation_space(size: int) -> Box:
    """Return the space of all finite float32 vectors. Gymnasium warns about infinite bounds."""
    max_value = float(np.finfo(np.float32).max)
    return Box(-max_value, max_value, (size,), np.float32)


def split_outcome(outcome: int) -> tuple[bool, bool]:
    """Return Gymnasium's (terminated, truncated) for an index into `OUTCOMES`."""
    return outcome not in (RUNNING, TIMEOUT), outcome == TIMEOUT


def build_info(task: Task, outcome: int, pose: np.ndarray) -> dict[str, Any]:
    """Return the `info` of a single environment, whose `pose` is x, y, theta and t."""
    x, y, theta, t = pose.tolist()
    is_success = outcome == task.goal_type.success_outcome
    info = {"outcome": OUTCOMES[outcome], "is_success": is_success}
    return info | {"x": x, "y": y, "theta": theta, "t": t}


def apply_reset_options(
    cases: np.ndarray,
    options: dict[str, Any],
    flow: Flow,
    task: Task,
    indices: Any = 0,
    env_count: int = 1,
) -> np.ndarray:
    """Overwrite random `cases` with the options of `reset`, and return them validated.

    The cases are for the environments `indices`, out of `env_count`.
    """
    for name, value in options.items():
        if name not in RESET_OPTION_COLUMNS:
            raise make_unknown_name_error("reset option", name, list(RESET_OPTION_COLUMNS))
        columns = cases[:, RESET_OPTION_COLUMNS[name]]
        try:
            if name == "t0" and np.asarray(value).dtype.kind not in "fiu":  # dates, or "3 h"
                value = [flow.time_of(entry) for entry in np.ravel(value)]
            rows = np.reshape(np.asarray(value, float), (-1, columns.shape[1]))
            columns[:] = rows[indices] if len(rows) == env_count else rows
        except InputError:
            raise
        except TypeError, ValueError:
            raise InputError(f"{name} is {value!r:.60}; pass {columns.shape[1]} numbers") from None
    if task.target is None and "target" not in options:
        cases[:, RESET_OPTION_COLUMNS["target"]] = cases[:, :2]
    if options and len(cases):
        cases = validate_cases(cases, flow, task)
    return cases
