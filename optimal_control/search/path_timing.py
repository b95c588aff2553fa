"""Travel times along straight edges, and the conversion of a timed path into a seed.

A roadmap's path waits just before an edge that the flow blocks, often inside a channel. A swimmer
of fixed speed cannot stand still, so each wait is moved back to a wide area and spent in circles.
"""

import math

import numpy as np

from navigation.trajectory import Trajectory
from optimal_control.problem import Problem
from solver.common.jit import kernel
from wakes.sampler import VelocityField, velocity

MIN_EDGE_SAMPLES, MAX_EDGE_SAMPLES = 3, 30  # of the velocity; an edge that needs more is blocked
HOLD_SAMPLES = 12  # of the velocity during a wait
MAX_CIRCLE_RADIUS = 0.4  # over the clearance; the circle starts at the node, so it must be < 0.5
POINTS_PER_CIRCLE = 16  # each turns by 0.4 radians, well within one collocation interval's limit
MIN_CIRCLING_WAIT = 0.05  # over the time so far; collocation absorbs less by bending the path


@kernel
def compute_edge_time(
    field: VelocityField,
    start: complex,
    end: complex,
    t: float,
    speed: float,
    max_step: float = math.inf,
) -> float:
    """Return the time along a straight line, or infinity if the flow prevents that course.

    The flow is sampled at least every `max_step`, since it may change during a slow passage.
    """
    length = abs(end - start)
    direction, remaining, elapsed = (end - start) / length, length, 0.0
    for _ in range(MAX_EDGE_SAMPLES):
        step = min(length / MIN_EDGE_SAMPLES, remaining)
        z = end - (remaining - step / 2) * direction
        u, v = velocity(field, z.real, z.imag, t + elapsed)
        current = complex(u, v) * direction.conjugate()
        forward_squared = speed**2 - current.imag**2
        if forward_squared < 0 or current.real + math.sqrt(forward_squared) <= 0:
            break
        ground_speed = (current.real + math.sqrt(forward_squared)) * field.scale(z.imag)
        step = min(step, ground_speed * max_step)
        remaining, elapsed = remaining - step, elapsed + step / ground_speed
        if remaining < 1e-9 * length:
            return elapsed
    return math.inf


@kernel
def can_hold_position(
    field: VelocityField, z: complex, t: float, duration: float, speed: float
) -> bool:
    """Return whether the flow at `z` is slower than the swimmer from `t` for `duration`."""
    for n in range(HOLD_SAMPLES):
        # Golden-ratio spacing cannot alias with the period of a tide.
        u, v = velocity(field, z.real, z.imag, t + duration * (n * 0.618034 % 1))
        if u * u + v * v >= speed**2:
            return False
    return True


def convert_to_route(problem: Problem, positions: np.ndarray, times: np.ndarray) -> Trajectory:
    """Return a path as a route, with the headings that hold it against the flow.

    `positions` are complex, and repeat where the path waits.
    """
    dynamics = problem.dynamics
    if "speed" not in dynamics.inputs and not np.diff(positions).all():
        positions, times = _replace_waits(problem, positions, times)
    midpoints, dt = (positions[1:] + positions[:-1]) / 2, np.diff(times)
    u, v = problem.flow.velocity(midpoints.real, midpoints.imag, problem.t0 + times[:-1] + dt / 2)
    scale = np.array([problem.flow.field.scale(y) for y in midpoints.imag])
    swimming_velocity = np.diff(positions) / (dt * scale) - (u + 1j * v)
    headings = np.angle(swimming_velocity)
    first_heading = headings[0] if problem.chooses_heading else problem.start[2]
    headings = np.unwrap(np.append(first_heading, headings))
    theta = np.interp(times, np.append(0, times[:-1] + dt / 2), headings)

    nominal = [c.from_normalized(0) if c.nominal is None else c.nominal for c in dynamics.controls]
    controls = np.tile(np.array(nominal, float), (len(dt), 1))
    for name, values in ("speed", np.abs(swimming_velocity)), ("turn_rate", np.diff(theta) / dt):
        if name in dynamics.inputs:
            controls[:, dynamics.inputs.index(name)] = values
    states = problem.get_initial_states(np.column_stack([positions.real, positions.imag, theta]))
    return Trajectory.from_states(dynamics, times, states, controls.clip(*problem.control_limits))


def _replace_waits(
    problem: Problem, positions: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a path that arrives at the same time and never stands still."""
    has_moved = np.diff(positions) != 0
    is_arrival, is_departure = np.append(True, has_moved), np.append(has_moved, True)
    nodes, arrivals, departures = positions[is_arrival], times[is_arrival], times[is_departure]
    left, right, bottom, top = problem.limits
    x, y = nodes.real, nodes.imag
    clearance = problem.flow.clearance(x, y, problem.t0 + arrivals)
    clearance = np.min([clearance, x - left, right - x, y - bottom, top - y], axis=0)

    index, loops = len(nodes) - 1, []
    while index >= 0:
        wait = departures[index] - arrivals[index]
        if 0 < wait < MIN_CIRCLING_WAIT * arrivals[index]:
            for column in arrivals[: index + 1], departures[:index]:
                column *= departures[index] / (departures[index] - wait)
        elif wait > 0:
            latest = _compute_latest_departures(problem, nodes[: index + 1], departures)
            scores = {
                n: min(clearance[n], problem.speed * wait)
                * can_hold_position(
                    problem.flow.field, nodes[n], problem.t0 + arrivals[n], t - arrivals[n],
                    problem.speed,
                )
                for n, t in latest.items()
            }  # fmt: skip
            index = max(scores, key=scores.__getitem__)
            for n in range(index + 1, max(latest) + 1):
                arrivals[n] = departures[n] = latest[n]
            interval = arrivals[index], latest[index]
            direction = nodes[index + 1] - nodes[index]
            circles = _make_circles(problem, nodes[index], direction, clearance[index], *interval)
            loops.append((index + 1, circles))
        index -= 1
    for index, (loop_positions, loop_times) in loops:  # from the last, so indices stay valid
        nodes = np.insert(nodes, index, loop_positions)
        arrivals = np.insert(arrivals, index, loop_times)
    return nodes, arrivals


def _compute_latest_departures(
    problem: Problem, nodes: np.ndarray, departures: np.ndarray
) -> dict[int, float]:
    """Return, by index from the last node back, when to leave so as not to wait at the last."""
    field, last = problem.flow.field, len(nodes) - 1
    latest = {last: float(departures[last])}
    for n in reversed(range(last)):
        t = latest[n + 1]
        for _ in range(3):  # a fixed-point iteration, since the edge's time depends on t
            dt = compute_edge_time(field, nodes[n], nodes[n + 1], problem.t0 + t, problem.speed)
            if (t := latest[n + 1] - dt) <= departures[n]:
                return latest
        latest[n] = t
    return latest


def _make_circles(
    problem: Problem,
    position: complex,
    direction: complex,
    clearance: float,
    start_time: float,
    end_time: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and times of whole circles through `position` that fill an interval."""
    duration, speed = end_time - start_time, problem.speed * problem.flow.field.scale(position.imag)
    count = math.ceil(speed * duration / (math.tau * MAX_CIRCLE_RADIUS * clearance))
    angles = np.linspace(0, math.tau * count, POINTS_PER_CIRCLE * count + 1)
    shape = 1j * direction / abs(direction) * (1 - np.exp(1j * angles))
    times = np.linspace(start_time, end_time, len(angles))
    radius = speed * duration / (math.tau * count)
    for _ in range(3):  # a current makes each circle slower than in still fluid
        points = position + radius * shape
        edges = zip(points, points[1:], problem.t0 + times, strict=False)
        dt = np.array([compute_edge_time(problem.flow.field, *e, problem.speed) for e in edges])
        dt = np.minimum(dt, 10 * duration / len(dt))  # an edge away from the node may be blocked
        times = start_time + duration * np.append(0, dt.cumsum()) / dt.sum()
        radius *= duration / dt.sum()
    return (position + radius * shape)[1:], times[1:]
