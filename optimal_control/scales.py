"""The characteristic length and time of a problem, which scale every step size and tolerance.

They are estimated from the flow within reach of the route. A plan is therefore invariant under a
change of units or axes, and does not depend on distant parts of the flow.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import shapely

from optimal_control.obstacles import get_obstacle_cell_size, get_swept_obstacles
from optimal_control.problem import Problem
from wakes.statistics import generate_quasirandom_points

STEPS_PER_TIME_SCALE = 10  # of the beam search
TURNOVER_FACTOR = 1.2  # time scale × |∇u| in the eddies; the Re 400 wake then has a scale near 1
SAMPLE_COUNT = 1500  # flow samples for one estimate
MAX_SEARCH_TIME_SCALES = 1000  # the beam search's history then takes 2 GB


class Scales(NamedTuple):
    """The length scale and the time scale. In the wake at Re 400 both are about 1."""

    length: float
    time: float

    @property
    def step(self) -> float:
        """The time step of the beam search."""
        return self.time / STEPS_PER_TIME_SCALE


def get_problem_scales(problem: Problem, duration: float) -> Scales:
    """Return the scales for a route of about this `duration`."""
    # The duration is rounded up to a power of 2, so that most calls reuse a cached estimate.
    direct_time = estimate_direct_time(problem)
    level = max(math.ceil(math.log2(duration / direct_time) - 1e-6), 0)
    speed, time = _estimate_flow_scales(problem, direct_time * 2**level)
    time = min(time, STEPS_PER_TIME_SCALE * duration / problem.objective.min_step_count)
    return Scales(float(speed * time), float(time))


def get_max_search_time(problem: Problem) -> float:
    """Return the longest travel time that the search covers: at most the problem's horizon."""
    time_scale = get_problem_scales(problem, problem.horizon).time
    return min(problem.horizon, MAX_SEARCH_TIME_SCALES * time_scale)


@functools.lru_cache(maxsize=4)
def estimate_direct_time(problem: Problem) -> float:
    """Return distance / (speed + flow speed at the start), or the horizon for a distance of 0."""
    return problem.distance / (problem.speed + _get_initial_flow_speed(problem)) or problem.horizon


def estimate_variation_time(problem: Problem, duration: float) -> float:
    """Return the time scale of the flow's unsteadiness near the route: for a sine, period / 2π."""
    duration = min(duration, problem.flow.end - problem.t0)
    centre = (problem.origin + problem.goal_position) / 2
    x, y, t = _sample_free_space(problem, centre, problem.distance, duration)
    velocity, _, _, acceleration = problem.flow.derivatives(x, y, t)
    change = velocity - problem.flow.velocity(x, y, np.roll(t, len(t) // 3))
    squares = (acceleration**2).sum(axis=0)
    squares = np.minimum(squares, np.quantile(squares, 0.98) or np.inf)  # clips singular points
    return math.sqrt(np.sum(change**2) / 2 / squares.sum()) if squares.any() else math.inf


def _get_initial_flow_speed(problem: Problem) -> float:
    return math.hypot(*problem.flow.velocity(*problem.start[:2], problem.t0))


@functools.lru_cache(maxsize=32)
def _estimate_flow_scales(problem: Problem, duration: float) -> tuple[float, float]:
    """Return the speed scale, and the largest time scale that resolves the flow within reach."""
    flow, speed, goal = problem.flow, problem.speed, problem.goal_position
    centre = (problem.origin + goal) / 2
    radius = abs(goal - centre) + duration * max(speed, _get_initial_flow_speed(problem)) / 2
    x, y, t = _sample_free_space(problem, centre, radius, min(duration, flow.end - problem.t0))
    velocity, d_dx, d_dy, d_dt = (u + 1j * v for u, v in flow.derivatives(x, y, t))
    rms_speed = math.sqrt(np.mean(abs(velocity) ** 2))

    # The velocity gradient that a moving swimmer meets, clipped at the few singular points.
    gradients = np.maximum(np.hypot(abs(d_dx), abs(d_dy)), abs(d_dt) / (speed + rms_speed))
    gradients = np.minimum(gradients, np.quantile(gradients, 0.99))
    time = math.inf
    if gradients.any() and (fluctuation := velocity.std()):
        # The mean is weighted by the gradient itself, so that calm regions do not dilute it.
        time = TURNOVER_FACTOR * gradients.sum() / (gradients**2).sum()
        # A step must also resolve weak, rapid fluctuations. The error of Gauss's rule is
        # fluctuation × (frequency × step)⁴ / 4320, which this limits to 0.1 % of the speed.
        frequency = (speed + rms_speed) * math.sqrt(np.mean(gradients**2)) / fluctuation
        time = min(time, STEPS_PER_TIME_SCALE * (4 * speed / fluctuation) ** 0.25 / frequency)
    obstacles = get_swept_obstacles(flow, problem.limits)
    if obstacles.dwithin(shapely.Point(centre.real, centre.imag), radius):
        max_step_length = max(4 * get_obstacle_cell_size(flow), radius / 50)
        time = min(time, STEPS_PER_TIME_SCALE * max_step_length / speed)
    return max(speed, rms_speed / 4), float(time)


def _sample_free_space(
    problem: Problem, centre: complex, radius: float, duration: float
) -> np.ndarray:
    """Return quasirandom (x, y, t), shape (3, n), in the free space of a disc and in `duration`."""
    left, right, bottom, top = problem.limits
    radius = min(radius, math.hypot(right - left, top - bottom))
    coverage = min(right - left, 2 * radius) * min(top - bottom, 2 * radius) / (2 * radius) ** 2
    # Half a disc and its mirror image, with more points if the region covers little of the disc.
    count = round(SAMPLE_COUNT / 2 / max(coverage, 0.01))
    area_fractions, angle_fractions, time_fractions = generate_quasirandom_points(count)
    half_disc = radius * np.sqrt(area_fractions) * np.exp(1j * np.pi * angle_fractions)
    z = np.append(problem.origin, centre + problem.bearing * np.append(half_disc, half_disc.conj()))
    t = problem.t0 + duration * np.concatenate([[0], time_fractions, time_fractions])
    points = np.array([z.real, z.imag, t])
    points = points[:, (left <= z.real) & (z.real <= right) & (bottom <= z.imag) & (z.imag <= top)]
    return points[:, problem.flow.clearance(*points) > 0]
