"""The tasks on which other groups have published scores, as in docs/reference/published.md."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from navigation.swimmers.kinds import Direct
from navigation.task.areas import Box, Disc
from navigation.task.rewards import Reward
from navigation.task.task import Task
from solver.common.registry import normalize_name
from solver.common.settings import make_unknown_name_error
from solver.errors import InputError
from wakes.catalog import BUILT_IN_FLOWS, is_built_in_flow

TaskLike = Task | str | Path | None  # a task, its TOML file, or a published task's name


class Published(NamedTuple):
    """A published task, with the name of its flow."""

    flow: str
    task: Task


# Mecanna, Loisy and Eloy (2025): maximise the displacement along +y in a periodic box.
_MECANNA_TASK = Task(
    swimmer=Direct(),
    goal="direction",
    start=Box(x=(0, 2 * math.pi), y=(0, 2 * math.pi)),
    time_step=0.01,
    reward=Reward(discount=0.999),
)
# Gunnarson, Mandralis, Novati, Koumoutsakos and Dabiri (2021): reach a target, sensing u and v.
_GUNNARSON_TASK = Task(swimmer=Direct(), sensors="geo-no-heading", arrival="step-end")

PUBLISHED = {
    "taylor-green": Published(
        "taylor-green", _MECANNA_TASK.replace(speed=0.25, max_steps=4000, sensors="geo-du")
    ),
    "turbulence": Published(
        "turbulence",
        _MECANNA_TASK.replace(speed=2, max_steps=500, sensors="geo-gradient", held_out=1 / 3),
    ),
    "gunnarson": Published(
        "re400",
        _GUNNARSON_TASK.replace(
            time_step=0.3,
            max_steps=400,
            arrival_radius=1 / 12,
            start=Disc(centre=(-5, -2.05), radius=2),
            target=Disc(centre=(-5, 2.05), radius=2),
            region=Box(x=(-23.5, 7.5), y=(-7.5, 7.5)),
            reward={"discount": 0.985},
        ),
    ),
    "double-gyre": Published(
        "double-gyre",
        _GUNNARSON_TASK.replace(
            speed=1,
            time_step=0.01,
            max_steps=1000,
            arrival_radius=0.02,
            start=Disc(centre=(1.5, 0.5), radius=0.25),
            target=Disc(centre=(0.5, 0.5), radius=0.25),
        ),
    ),
}


def published(name: str) -> Published:
    """Return a published task.

    Parameters
    ----------
    name : {"taylor-green", "turbulence", "gunnarson", "double-gyre"}
        A key of `PUBLISHED`; see docs/reference/published.md.

    Returns
    -------
    flow : str
        The name of its flow.
    task : Task
        The published settings.
    """
    if normalize_name(name) not in PUBLISHED:
        raise make_unknown_name_error("published task", name, list(PUBLISHED))
    entry = PUBLISHED[normalize_name(name)]
    if entry.flow in BUILT_IN_FLOWS and not is_built_in_flow(entry.flow):
        raise InputError(
            f"a file or formula named {entry.flow} shadows this task's built-in flow; rename it"
        )
    return entry


def resolve_flow_and_task(flow: Any, task: TaskLike) -> tuple[Any, Task | None]:
    """Load a task from its file or name. A published task supplies `flow` if that is None."""
    if not isinstance(task, str | Path):
        return flow, task
    if Path(task).suffix or Path(task).is_file():
        return flow, Task.from_toml(task)
    entry = published(str(task))
    return entry.flow if flow is None else flow, entry.task


def resolve_task(task: TaskLike) -> Task:
    """Load a task from its file or name. None is the paper's task."""
    return resolve_flow_and_task(None, task)[1] or Task()
