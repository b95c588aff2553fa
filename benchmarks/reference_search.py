"""A slow, simple search that shares no code with the planner, and random flows to test it in.

It is Dijkstra's algorithm on a lattice with 48 directions, run backward in time from the target.
Every path that it finds is feasible, so each of its times is an upper bound on the minimum time.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

import wakes
from navigation import Task

WIDTH, HEIGHT, CELL_SIZE = 12.0, 6.0, 0.2  # of the random flows and their grid
SPEED, ARRIVAL_RADIUS, TIME_LIMIT, TIDAL_PERIOD = 1.0, 0.25, 40.0, 10.0
TASK = Task(
    swimmer="direct",
    speed=SPEED,
    arrival_radius=ARRIVAL_RADIUS,
    time_step=0.05,
    max_steps=round(TIME_LIMIT / 0.05),
)
KINDS = ("islands", "strait", "tide", "tidal-strait")

STENCIL = np.array([a for a in itertools.product(range(-4, 5), repeat=2) if math.gcd(*a) == 1])
SEGMENT_COUNT = 4  # of an edge, each integrated by the midpoint rule
CLEARANCE_SAMPLE_COUNT = 16  # along an edge: closer together than the thinnest wall is thick
MIN_CLEARANCE = 0.01
# Beyond these limits the midpoint rule is inaccurate, and an edge is not used.
MIN_GROUND_SPEED, MAX_CROSS_CURRENT, MAX_SEGMENT_TIME = 0.1, 0.95 * SPEED, 0.2
WAIT_DURATION = 0.25  # the duration of an edge from a node to itself


class Scenario(NamedTuple):
    flow: wakes.Flow
    target: tuple[float, float]
    arrival_time: float  # at which the reference paths end


class Starts(NamedTuple):
    """From (x, y) at `t0`, a path reaches the target in `time`; inf if none was found."""

    x: np.ndarray
    y: np.ndarray
    t0: np.ndarray
    time: np.ndarray


def make_scenario(kind: str, seed: int) -> Scenario:
    """Return random eddies and islands, with a tide or a wall with a strait according to `kind`.

    The strait has two bends and is one to three nodes wide. Currents may exceed the swimmer's
    speed, and are not tangent to the obstacles.
    """
    random = np.random.default_rng([KINDS.index(kind), seed])
    x, y = (np.linspace(0, side, round(side / CELL_SIZE) + 1) for side in (WIDTH, HEIGHT))
    z = x + 1j * y[:, None]
    wavenumbers = random.normal(0, 0.7, (10, 2)) @ [1, 1j]
    phases = (z[..., None] * wavenumbers.conj()).real + random.uniform(
        0, 2 * np.pi, len(wavenumbers)
    )
    current = np.sin(phases) @ (1j * wavenumbers)
    mean_speed = random.uniform(0.1, 0.5 if "strait" in kind else 1.4)
    current *= mean_speed / abs(current).mean()

    solid = np.zeros(z.shape, bool)
    for _ in range(6):
        centre = complex(random.uniform(1, 9), random.uniform(0, HEIGHT))
        solid |= abs(z - centre) < random.uniform(0.15, 0.8)
    if "strait" in kind:
        width, (entry_row, exit_row) = random.integers(1, 4), random.integers(5, 24, 2)
        solid[:, 22:39] = False
        solid[:, 26:35] = True
        solid[entry_row : entry_row + width, 26 : 29 + width] = False
        solid[min(entry_row, exit_row) : max(entry_row, exit_row) + width, 29 : 29 + width] = False
        solid[exit_row : exit_row + width, 29:35] = False

    t, period = None, None
    if kind.startswith("tid"):
        t, period = np.linspace(0, TIDAL_PERIOD, 16, endpoint=False), TIDAL_PERIOD
        amplitude = random.uniform(0.4, 1.5) * np.exp(1j * random.normal(0, 0.3))
        current = current + amplitude * np.sin(2 * np.pi * t / period)[:, None, None]
    flow = wakes.from_arrays(
        x, y, current.real, current.imag, t, period=period, mask=solid, exact=True
    )
    target = 10.5, round(random.uniform(1.5, 4.5), 1)
    return Scenario(flow, target, TIME_LIMIT + random.uniform(0, TIDAL_PERIOD))


def search_backward(scenario: Scenario, spacing: float = CELL_SIZE / 2) -> Starts:
    """Return the latest departure from each free lattice node that arrives at `arrival_time`.

    In a steady flow `time` approximates the minimum time, within 1 % in weak currents. In a tide,
    another path from the same start and `t0` may be much faster.
    """
    flow, target, arrival_time = scenario
    x, y = (np.linspace(0, side, round(side / spacing) + 1) for side in (WIDTH, HEIGHT))
    z = (x[:, None] + 1j * y).ravel()
    is_free = flow.clearance(z.real, z.imag) > MIN_CLEARANCE
    is_free &= (z.real > 0) & (z.real < WIDTH) & (z.imag > 0) & (z.imag < HEIGHT)
    time = np.where(is_free & (abs(z - complex(*target)) < ARRIVAL_RADIUS), 0.0, np.inf)
    pending = time.copy()  # the time to go at which each node is next expanded

    while (earliest := pending.min()) < TIME_LIMIT:
        # Nodes are expanded in batches. One whose time falls again is expanded again.
        nodes = np.flatnonzero(pending < earliest + spacing / SPEED)
        time_to_go, pending[nodes] = pending[nodes], np.inf
        i, j = np.divmod(nodes[:, None], len(y))
        sources = (i + STENCIL[:, 0]).clip(0, len(x) - 1) * len(y)
        sources += (j + STENCIL[:, 1]).clip(0, len(y) - 1)
        is_open = is_free[sources] & (time[sources] > time_to_go[:, None])
        batch_index, sources = np.nonzero(is_open)[0], sources[is_open]
        end, end_time = z[nodes[batch_index]], arrival_time - time_to_go[batch_index]
        candidate = arrival_time - _find_departure_times(flow, z[sources], end, end_time)
        is_better = candidate < time[sources]
        np.minimum.at(time, sources[is_better], candidate[is_better])
        pending[sources[is_better]] = time[sources[is_better]]

        if flow.period:  # a swimmer may hold its position until the tide turns
            times = arrival_time - time_to_go - WAIT_DURATION * np.array([[0], [0.5], [1]])
            current = np.hypot(*flow.velocity(z[nodes].real, z[nodes].imag, times)).max(axis=0)
            can_wait = (
                (current < SPEED) & is_open.any(axis=1) & (time_to_go < time[nodes] + flow.period)
            )
            pending[nodes[can_wait]] = np.minimum(
                pending[nodes[can_wait]], time_to_go[can_wait] + WAIT_DURATION
            )

    z, time = z[is_free], np.where(time < TIME_LIMIT, time, np.inf)[is_free]
    return Starts(z.real, z.imag, arrival_time - np.minimum(time, TIME_LIMIT), time)


def _find_departure_times(
    flow: wakes.Flow, start: np.ndarray, end: np.ndarray, end_time: np.ndarray
) -> np.ndarray:
    """Return when to leave `start` on a straight track to be at `end` at `end_time`, or -inf."""
    length = abs(end - start)
    direction, t = (end - start) / np.maximum(length, 1e-12), end_time.copy()
    is_feasible, duration = length > 0, np.zeros(len(start))
    for segment in range(SEGMENT_COUNT):
        z = end + (segment + 0.5) / SEGMENT_COUNT * (start - end)
        for _ in range(2 if flow.period else 1):  # the midpoint's time depends on the duration
            u, v = flow.velocity(z.real, z.imag, t - duration / 2)
            current = (u + 1j * v) * direction.conj()  # along and across the track
            ground_speed = current.real + np.sqrt(np.maximum(SPEED**2 - current.imag**2, 0))
            duration = length / SEGMENT_COUNT / np.maximum(ground_speed, MIN_GROUND_SPEED)
        is_feasible &= (abs(current.imag) < MAX_CROSS_CURRENT) & (ground_speed > MIN_GROUND_SPEED)
        is_feasible &= duration < MAX_SEGMENT_TIME
        t -= duration
    is_near_obstacle = is_feasible & (flow.clearance(end.real, end.imag) < 2 * length)
    z = np.linspace(start[is_near_obstacle], end[is_near_obstacle], CLEARANCE_SAMPLE_COUNT)
    is_feasible[is_near_obstacle] = (flow.clearance(z.real, z.imag) > MIN_CLEARANCE).all(axis=0)
    return np.where(is_feasible, t, -np.inf)
