"""Draw, validate and write cases. A case is an initial pose, a start time and a target.

A set of cases is an array of shape (n, 6) with the columns `COLUMNS`.
"""

from pathlib import Path
from typing import Any

import numpy as np

from navigation.task.areas import Area, format_limits
from navigation.task.case_tables import COLUMNS as COLUMNS
from navigation.task.case_tables import MAX_CASES, require_cases
from navigation.task.case_tables import T0 as T0
from navigation.task.case_tables import TARGET_X as TARGET_X
from navigation.task.case_tables import TARGET_Y as TARGET_Y
from navigation.task.case_tables import THETA as THETA
from navigation.task.case_tables import X as X
from navigation.task.case_tables import Y as Y
from navigation.task.case_tables import parse_cases as parse_cases
from navigation.task.case_tables import read_cases as read_cases
from navigation.task.derived import derive_episode_task
from navigation.task.holdout import TimeRange, get_start_times
from navigation.task.published import TaskLike, resolve_task
from navigation.task.task import Task
from solver.common.outputs import format_csv, write_text
from solver.common.quantities import format_length
from solver.errors import InputError
from wakes import Flow, load
from wakes.projection import Limits
from wakes.transforms.swept_obstacles import intersect_moving_obstacles

# Independent random streams, so that no training seed can reproduce the test cases.
TEST_STREAM, VALIDATION_STREAM, TRAINING_STREAM = range(3)
# An area is rejected if less than this fraction of it is free, which bounds the rejection sampling.
MIN_FREE_FRACTION = 0.02
# Candidates are drawn at least this many at a time, so that the fraction above is well estimated.
MIN_CANDIDATE_COUNT = 1000


def make_random_stream(stream: int, seed: int = 0) -> np.random.Generator:
    """Return the generator for `TEST_STREAM`, `VALIDATION_STREAM` or `TRAINING_STREAM`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))


def test_cases(flow: Flow | str | Path, task: TaskLike = None, count: int = 1000) -> np.ndarray:
    """Return a task's fixed test set.

    Parameters
    ----------
    flow : Flow, str or path
        A flow, or anything that `wakes.load` accepts.
    task : Task, path or str, optional
        By default, the paper's task.
    count : int
        The number of cases. A smaller set is a prefix of a larger one.

    Returns
    -------
    ndarray, shape (count, 6)
        Rows of x, y, theta, t0, target_x and target_y. In a record, they lie in the held-out part.
    """
    flow = load(flow)
    task = derive_episode_task(resolve_task(task), flow)
    _, test_times = get_start_times(flow, task)
    return _sample_cases(flow, task, count, make_random_stream(TEST_STREAM), test_times)


test_cases.__test__ = False  # type: ignore[attr-defined]  # keeps pytest from collecting it


def draw_cases(flow: Flow, task: Task, count: int, random: np.random.Generator) -> np.ndarray:
    """Return random cases (count, 6) for training or validation, which avoid any held-out times."""
    training_times, _ = get_start_times(flow, task)
    return _sample_cases(flow, task, count, random, training_times)


def _sample_cases(
    flow: Flow, task: Task, count: int, random: np.random.Generator, start_times: TimeRange
) -> np.ndarray:
    """Draw cases whose start and target are in free space, by rejection sampling."""
    if not 1 <= count <= MAX_CASES:
        raise InputError(f"the number of cases is {count}; choose 1 to {MAX_CASES:,}")
    batches, accepted_count = [], 0
    while accepted_count < count:
        variates = random.random((max(count, MIN_CANDIDATE_COUNT), 6)).T
        start = _sample_area(flow, task.start, *variates[:2])
        heading = np.pi * (2 * variates[2] - 1)
        t0 = start_times[0] + (start_times[1] - start_times[0]) * variates[3]
        target = _sample_area(flow, task.target, *variates[4:]) if task.target else start
        is_start_free = is_in_free_space(flow, task, *start, t0)
        is_target_free = is_in_free_space(flow, task, *target)
        if is_start_free.mean() < MIN_FREE_FRACTION:
            raise _make_blocked_area_error("start", flow, task, *start)
        if is_target_free.mean() < MIN_FREE_FRACTION:
            raise _make_blocked_area_error("target", flow, task, *target)
        candidates = np.column_stack([*start, heading, t0, *target])
        batches.append(candidates[is_start_free & is_target_free])
        accepted_count += len(batches[-1])
    cases = np.concatenate(batches)[:count]
    align_longitudes(cases, flow, task.get_limits(flow))
    offsets = (cases[:, TARGET_X:] - cases[:, :THETA]) @ [1, 1j]
    axial_distances = (offsets * task.get_goal_geometry(flow).axis.conjugate()).real
    if task.goal_type.has_arrival() and (axial_distances < 0).all():
        raise InputError("the target lies downstream of every start; move `target` upstream")
    return cases


def _sample_area(flow: Flow, area: Area, a: np.ndarray, b: np.ndarray) -> tuple[Any, Any]:
    """Map two uniform variates to x and y that are uniform over the projected area."""
    return flow.projection.unproject(*area.to_projected(flow.projection).sample_points(a, b))


def _make_blocked_area_error(
    name: str, flow: Flow, task: Task, x: np.ndarray, y: np.ndarray
) -> InputError:
    """Explain why almost none of the points that were drawn from an area are in free space."""
    area, limits = f"the {name} area around ({x.mean():.4g}, {y.mean():.4g})", task.get_limits(flow)
    if flow.geometry.contains(limits, x, y).mean() < 0.5:
        return InputError(
            f"{area} is outside the allowed region ({format_limits(limits)}); "
            f"set the task's {name} or region, as {flow.geometry.point_description}"
        )
    is_free_without_margin = is_in_free_space(flow, task.replace(margin=0), x, y)
    if task.margin and is_free_without_margin.mean() >= MIN_FREE_FRACTION:
        margin = format_length(task.margin, flow.units.length)
        return InputError(f"{area} is within the margin of {margin}; move it, or lower `margin`")
    return InputError(f"{area} is {flow.geometry.obstacle_phrase}; move it")


def align_longitudes(cases: np.ndarray, flow: Flow, limits: Limits) -> None:
    """Shift longitudes in place, so that no jump of 360° lies between a start and its target."""
    cases[:, X], cases[:, TARGET_X] = flow.geometry.align_longitudes(
        limits, cases[:, X], cases[:, TARGET_X]
    )


def is_in_free_space(
    flow: Flow, task: Task, x: np.ndarray, y: np.ndarray, t: np.ndarray | float | None = None
) -> np.ndarray:
    """Return whether each point is inside the region and beyond the margin of every obstacle.

    With moving obstacles, a point must be free at its time `t` or, if that is None, at some time.
    """
    is_free = flow.geometry.contains(task.get_limits(flow), x, y)
    if t is None or not flow.obstacles_move:
        flow, t = intersect_moving_obstacles(flow), 0.0
    first_time = 0 if flow.duration else -np.inf
    times = np.broadcast_to(t, is_free.shape)[is_free].clip(first_time, flow.end)
    is_free[is_free] = flow.clearance(x[is_free], y[is_free], times) > task.margin
    return is_free


def validate_cases(source: Any, flow: Flow, task: Task) -> np.ndarray:
    """Return the cases (n, 6) in `source`, after checking them against the flow and the task.

    `source` is anything that `parse_cases` accepts, or None for the task's test set.
    """
    if source is None:
        return test_cases(flow, task)
    cases, limits = parse_cases(source, flow.time_of), task.get_limits(flow)
    align_longitudes(cases, flow, limits)
    blocked = flow.geometry.obstacle_phrase + (", within the margin" if task.margin else "")
    location = f"{blocked} or outside {format_limits(limits)}; move it"
    is_start_free = is_in_free_space(flow, task, *cases[:, [X, Y, T0]].T)
    require_cases(cases, is_start_free, f"starts {location}")
    if task.goal_type.has_point_target:
        is_target_free = is_in_free_space(flow, task, *cases[:, TARGET_X:].T)
        require_cases(cases, is_target_free, f"has its target {location}")
    if flow.duration is not None:
        is_in_record = (cases[:, T0] >= 0) & (cases[:, T0] < flow.end)
        message = f"starts outside the record; keep t0 in [0, {flow.duration:g})"
        require_cases(cases, is_in_record, message)
    return cases


def write_cases(path: str | Path, cases: np.ndarray, force: bool = False, **columns: Any) -> None:
    """Write a CSV table of cases, which `read_cases` reads back exactly.

    Parameters
    ----------
    path : str or Path
        The output file.
    cases : ndarray, shape (n, 6)
        Rows of x, y, theta, t0, target_x and target_y.
    force : bool
        Replace a file that has other contents.
    **columns : array_like, shape (n,)
        Further columns. NaN is written as an empty cell.
    """
    extra_columns = (np.asarray(column).tolist() for column in columns.values())
    rows = zip(*cases.T.tolist(), *extra_columns, strict=True)
    write_text(path, format_csv([*COLUMNS, *columns], rows), force=force)
