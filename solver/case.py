"""`Case`: a validated flow problem."""

import math
from collections.abc import Sequence

import numpy as np
import pydantic
import shapely

from solver.bodies import Circle
from solver.bodies.collisions import DeformedOutlines, find_first_collision
from solver.conditions import Conditions
from solver.errors import InputError

DOMAIN_SIDE_LIMITS = (1, 1000)  # in sizes of the largest body
MIN_BODY_CELLS = 4
MIN_EDGE_CELLS = 4  # between a body and the edge of the domain
MIN_GAP_CELLS = 2  # between two bodies
MAX_WALL_SPEED = 10.0


class Case(Conditions):
    """A uniform stream toward −x, or fluid at rest, around bodies and between free-slip walls.

    Lengths are in units of a reference diameter D, and speeds in units of a reference speed. The
    defaults are the paper's cylinder. `Case.from_toml(path)` reads the same settings from a file.

    Parameters
    ----------
    re
        Reynolds number, based on the unit length and the unit speed.
    stream
        Free-stream speed U, from 0 to 1.
    resolution
        Cells per unit length on the bodies. Default: enough for their boundary layers.
    domain
        (x_min, x_max, y_min, y_max). The inlet is at x_max.
    bodies
        Instances of `solver.bodies.Body`, or dicts of their settings.
    run_time
        The time at which a wake's run ends. Default: when the flow's regime is established.
    record_time
        The duration to store of a wake that does not repeat. Default: 100 for bodies of size 1.

    Raises
    ------
    InputError
        If the case is outside the solver's limits, or its bodies would collide.
    """

    @pydantic.model_validator(mode="after")
    def _check_limits(self) -> Case:
        _check_reynolds_numbers(self)
        _check_extents(self)
        _check_motions(self)
        _check_positions(self)
        return self


def _check_reynolds_numbers(case: Case) -> None:
    """Check each body that has its own levels, and the largest of the others."""
    bodies = [case.bodies[index] for index in case.local_refinements]
    if case.wake_level_bodies:
        bodies.append(max(case.wake_level_bodies, key=lambda body: body.size))
    for body in bodies or [Circle()]:
        body.check_reynolds_number(case.re)


def _check_extents(case: Case) -> None:
    left, right, bottom, top = case.domain
    size, (low, high) = case.size, DOMAIN_SIDE_LIMITS
    if not all(low <= round(side / size, 6) <= high for side in (right - left, top - bottom)):
        raise InputError(
            f"the domain {list(case.domain)} must be [x_min, x_max, y_min, y_max], "
            f"with each side from {low * size:g} to {high * size:g} long for these bodies"
        )
    if case.run_time and case.record_time and case.record_time > case.run_time:
        raise InputError(
            f"`record_time={case.record_time:g}` is longer than `run_time={case.run_time:g}`; "
            "shorten the record or lengthen the run"
        )


def _check_motions(case: Case) -> None:
    table_end = min((motion.end_time for motion in case.motions), default=math.inf)
    if case.run_time and case.run_time > table_end * (1 + 1e-9):
        raise InputError(
            f"a motion's table ends at t = {table_end:g}, before `run_time={case.run_time:g}`; "
            "shorten the run, or set the table's period"
        )
    if case.is_aperiodic and not case.end_time:
        raise InputError("a motion does not repeat; set its period, or set `run_time`")
    spins = any(getattr(body, "spin", 0.0) for body in case.bodies)
    if case.bodies and not (case.stream or case.wall_speed or spins):
        raise InputError("stream is 0 and nothing moves; set a stream, or add a motion")
    if case.wall_speed > MAX_WALL_SPEED:
        raise InputError(
            f"a body moves at the speed {case.wall_speed:g}, over the limit of "
            f"{MAX_WALL_SPEED:g}; lower its amplitude or frequency"
        )


def _check_positions(case: Case) -> None:
    h = 1 / case.cells_per_unit
    fixed = {n: body for n, body in enumerate(case.bodies, 1) if not body.moves}
    for n, body in enumerate(case.bodies, 1):
        if n in fixed and not _get_allowed_region(case).contains(body.polygon):
            raise InputError(
                f"body {n} is outside the domain or within {MIN_EDGE_CELLS} cells of its edge; "
                "move it or enlarge the domain"
            )
        if body.size < MIN_BODY_CELLS * h:
            raise InputError(
                f"body {n} is under {MIN_BODY_CELLS} cells long; "
                f"raise the resolution to {math.ceil(MIN_BODY_CELLS / body.size)} or more"
            )
        for m, other in fixed.items():
            if m < n and n in fixed and body.polygon.dwithin(other.polygon, MIN_GAP_CELLS * h):
                raise InputError(
                    f"bodies {m} and {n} overlap or are under {MIN_GAP_CELLS} cells apart; "
                    "move them apart, or use one outline for both"
                )
    if case.moves:
        times = case.sample_times
        poses = [body.compute_kinematics(times)[0] for body in case.bodies]
        if message := describe_collision(case, times, poses, {}):
            raise InputError(message)


def describe_collision(
    case: Case, times: np.ndarray, poses: Sequence[np.ndarray], outlines: DeformedOutlines
) -> str:
    """Return the message for the first collision, or "" if there is none.

    `poses` has one array of shape (3, len(times)) for each body.
    """
    min_gap = MIN_GAP_CELLS / case.cells_per_unit
    region = _get_allowed_region(case)
    collision = find_first_collision(case.bodies, poses, region, min_gap, outlines)
    if not collision:
        return ""
    t, numbers = times[collision.sample], [index + 1 for index in collision.bodies]
    if len(numbers) == 1:
        return (
            f"body {numbers[0]} leaves the domain, or comes within {MIN_EDGE_CELLS} cells of its "
            f"edge, at t = {t:.3g}; enlarge the domain or reduce the motion"
        )
    return (
        f"bodies {numbers[0]} and {numbers[1]} collide, or come within {MIN_GAP_CELLS} cells, "
        f"at t = {t:.3g}; move them apart or reduce the motion"
    )


def _get_allowed_region(case: Case) -> shapely.Polygon:
    (left, right, bottom, top), margin = case.domain, MIN_EDGE_CELLS / case.cells_per_unit
    return shapely.box(left + margin, bottom + margin, right - margin, top - margin)
