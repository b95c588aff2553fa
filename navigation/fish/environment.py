"""`WakeFish-v0`: a resolved fish as a Gymnasium environment."""

from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from PIL import Image, ImageDraw

from navigation.environment import (
    apply_reset_options,
    build_info,
    check_render_mode,
    make_observation_space,
    split_outcome,
)
from navigation.fish.episode import FISH, LATERAL_LINE_STATIONS, Episode, Resolved, task_for
from navigation.rendering import IMAGE_SIZE, map_vorticity_to_rgb
from navigation.sensors.base import reading_names
from navigation.swimmers.integrator import RUNNING
from navigation.task.cases import draw_cases
from navigation.task.holdout import derive_held_out
from navigation.task.published import TaskLike, resolve_task
from solver.errors import InputError
from solver.snapshot import capture_snapshot
from wakes import Flow, load

SKIN_QUANTITIES = "along", "across", "pressure", "shear"
VIEW_SIZE = 8.0, 6.0  # width and height of a rendered frame, in body lengths
VORTICITY_SCALE = 4  # at which a frame's colours saturate, in U / body length


class WakeFishEnv(gymnasium.Env):
    """A fish that is coupled to the flow solver. Each step is half a tail beat.

    An action is the bend and the beat for the next step, with -1 and 1 as their limits. An
    observation holds the task's readings, the lateral line, the last action, and ±1 for the half of
    the beat that comes next.

    Parameters
    ----------
    flow : Flow, str or path
        A computed wake of fixed bodies.
    task : Task, path or str, optional
    fish : dict, optional
        Settings of the fish to change.
    resolution : float, optional
        The solver's cells per unit length.
    render_mode : {None, "rgb_array"}
    **changes
        Settings of the task to change.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 5,
    }

    def __init__(
        self,
        flow: Flow | str | Path = "re400",
        task: TaskLike = None,
        fish: dict[str, Any] | None = None,
        resolution: float | None = None,
        render_mode: str | None = None,
        **changes: Any,
    ) -> None:
        check_render_mode(render_mode)
        self.render_mode = render_mode
        body = FISH.replace(**(fish or {}))
        task = task_for(body, resolve_task(task).replace(**changes))
        skin_names = [
            f"{quantity}_{side}{station + 1}"
            for quantity in SKIN_QUANTITIES
            for side in ("left", "right")
            for station in range(len(LATERAL_LINE_STATIONS))
        ]
        self.names = [*reading_names(task), *skin_names, "bend", "beat", "half"]
        self.flow = load(flow)
        self.task = derive_held_out(task, self.flow, is_training=True)
        self.resolved = Resolved(self.flow, self.task, body, resolution)
        (case,) = draw_cases(self.flow, self.task, 1, np.random.default_rng(0))
        self.resolved.build_solver_case(*case[:3])  # rejects an unsuitable flow before `reset`
        self.observation_space = make_observation_space(len(self.names))
        self.action_space = Box(-1, 1, (2,), np.float32)
        self.episode: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start a new episode. `options` may set `start` (x, y, theta), `target` and `t0`."""
        super().reset(seed=seed)
        cases = draw_cases(self.flow, self.task, 1, self.np_random)
        (case,) = apply_reset_options(cases, options or {}, self.flow, self.task)
        self.episode = episode = Episode(self.resolved, case, self.np_random)
        return _get_observation(episode), build_info(self.task, episode.outcome, episode.pose)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        episode, normalised = self.episode, np.asarray(action, float)
        if episode is None or episode.outcome != RUNNING:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset")
        if normalised.shape != (2,) or not np.isfinite(normalised).all():
            raise InputError(f"the action is {action}; pass two finite numbers, bend and beat")
        controls = self.task.dynamics.controls
        values = [c.from_normalized(value) for c, value in zip(controls, normalised, strict=True)]
        reward = episode.step(np.array(values))
        terminated, truncated = split_outcome(episode.outcome)
        info = build_info(self.task, episode.outcome, episode.pose)
        return _get_observation(episode), reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None or self.episode is None:
            return None
        episode, length = self.episode, self.resolved.fish.length
        width, height = np.multiply(VIEW_SIZE, length)
        snapshot = capture_snapshot(episode.simulation, episode.fish.centre, width, height)
        top_left, scale = episode.fish.centre + complex(-width, height) / 2, IMAGE_SIZE / width

        def to_pixels(points: Any) -> list[float]:
            """Convert complex points to Pillow's flat list of coordinates."""
            return np.ravel((points - top_left).conjugate() * scale).view(float).tolist()

        left, right, bottom, top = snapshot.extent
        corners = np.array([complex(left, top), complex(right, bottom)])
        x0, y0, x1, y1 = map(round, to_pixels(corners))
        colours = map_vorticity_to_rgb(snapshot.vorticity.T[::-1] * length / VORTICITY_SCALE)
        background = Image.fromarray(colours).resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR)
        image = Image.new("RGB", (IMAGE_SIZE, round(height * scale)), "lightgrey")
        image.paste(background, (x0, y0))
        draw, half_diagonal = ImageDraw.Draw(image), self.task.arrival_radius * (1 - 1j)
        target_box = to_pixels(episode.target + np.array([-half_diagonal, half_diagonal]))
        draw.ellipse(target_box, outline="green", width=2)
        for outline in snapshot.outlines:
            draw.polygon(to_pixels(outline), fill="black")
        return np.asarray(image)


def _get_observation(episode: Episode) -> np.ndarray:
    skin = episode.skin
    parts = episode.readings, *(skin[name].ravel() for name in SKIN_QUANTITIES), episode.action
    return np.concatenate([*parts, [(-1) ** episode.steps]], dtype=np.float32)
