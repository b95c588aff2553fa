"""Options that several commands share, and the groups in which `--help` lists options.

This module is imported before a command prints its help, so it must not import Numba.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypedDict

from cyclopts import Group, Parameter


def create_option_group(name: str, sort_key: int, description: str = "") -> Parameter:
    """Return the annotation that lists an option under the heading `name` in `--help`.

    Groups are shown in increasing order of `sort_key`.
    """
    return Parameter(group=Group(name, description, sort_key=sort_key))


INPUT = create_option_group("Input", 10)
TASK = create_option_group(
    "Task",
    20,
    "An option overrides --config, which overrides the published task or an evaluated policy's "
    "task. The defaults apply if none of these has the setting.",
)
CASES = create_option_group("Cases", 30)
TRAINING = create_option_group("Training", 40)
PLANNING = create_option_group("Planning", 50)
OUTPUT = create_option_group("Output", 80)
EXECUTION = create_option_group("Execution", 90)

# The task settings whose option has another name, for `Command.option_names`.
TASK_OPTION_NAMES = {"arrival_radius": "radius"}


class TaskOptions(TypedDict, total=False):
    """The options that define a task. A value of None means the same as an absent key.

    The help is in the annotations because a derived TypedDict does not inherit a docstring.
    """

    task: Annotated[
        str | None,
        TASK,
        Parameter(
            help="A published task, with its flow: taylor-green, turbulence, gunnarson or "
            "double-gyre. [default: the paper's crossing]"
        ),
    ]
    config: Annotated[
        Path | None,
        TASK,
        Parameter(help="A TOML file of task settings, such as the region, reward and noise."),
    ]
    swimmer: Annotated[
        str | None,
        TASK,
        Parameter(
            help="point, direct, spheroid, inertial, throttled, undulating, or a swimmer from a "
            "plug-in. [default: point]"
        ),
    ]
    speed: Annotated[
        str | None,
        TASK,
        Parameter(
            help='The speed of the swimmer through the fluid, such as 0.8 or "0.4 m/s". '
            "[default: 0.8, unless the flow has units]"
        ),
    ]
    goal: Annotated[
        str | None,
        TASK,
        Parameter(help="target, source, upstream, direction or station. [default: target]"),
    ]
    radius: Annotated[
        str | None,
        TASK,
        Parameter(
            help="The arrival radius around the target. [default: 0.15 at the paper's scale; "
            "otherwise 1/40 of the distance to the target, or 1/1000 for a plan]"
        ),
    ]
    margin: Annotated[
        str | None,
        TASK,
        Parameter(
            help="The minimum distance from obstacles and land. "
            "[default: 0, or on the globe 0.45 of the grid spacing]"
        ),
    ]
    time_limit: Annotated[
        str | None,
        TASK,
        Parameter(
            help='The maximum duration of an episode or route, such as 100 or "30 days". '
            "[default: 59.5 in the paper's flows; otherwise derived from the flow and the distance]"
        ),
    ]


class EpisodeOptions(TaskOptions, total=False):
    """`TaskOptions`, and the distribution from which the cases of episodes are drawn."""

    start: Annotated[
        list[str] | None,
        CASES,
        Parameter(
            consume_multiple=True,
            help="X Y [RADIUS] of the disc from which start positions are drawn. "
            "[default radius: a tenth of the distance to --target]",
        ),
    ]
    target: Annotated[
        list[str] | None,
        CASES,
        Parameter(
            consume_multiple=True, help="X Y [RADIUS] of the disc from which targets are drawn."
        ),
    ]
    held_out: Annotated[
        float | None,
        CASES,
        Parameter(
            help="The fraction at the end of a record that is excluded from training and supplies "
            "the test cases. 0 accepts an in-sample score. "
            "[default: a third to a half, so that it holds the time limit]"
        ),
    ]


def check_option_names(options: Mapping[str, Any], option_type: Any) -> None:
    """Reject a keyword that the TypedDict `option_type` lacks, since `**options` accepts any."""
    from solver.common.settings import make_unknown_name_error  # slow to import

    known_names = sorted(option_type.__optional_keys__)
    if unknown_names := [name for name in options if name not in known_names]:
        raise make_unknown_name_error("option", unknown_names[0], known_names)
