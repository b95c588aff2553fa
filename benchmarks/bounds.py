"""Lower bounds compared with simulated travel times, in random flows with random obstacles."""

import numpy as np
from tqdm import tqdm

import wakes
from navigation.task.task import Task
from optimal_control.planner import solve_problem
from optimal_control.problem import HeadingMode, Plan, Problem
from optimal_control.problem_setup import build_problem
from optimal_control.projection import project_problem
from optimal_control.reachability.bound_refinement import (
    DEADLINE_FACTOR,
    REFINEMENT_LEVELS,
    compute_corridor_bound,
)
from optimal_control.reachability.corridor_sweep import Corridor
from optimal_control.reachability.forward_sweep import compute_lower_bound
from workflows.command import Command, Result

AXIS = np.linspace(-3, 3, 61)
OBSTACLE_KINDS = ("none", "walls", "islands", "channel")
TIME_DEPENDENCES = ("steady", "periodic", "record")
SWIMMERS = ("point", "point", "throttled", "direct", "spheroid")


def benchmark_bounds(*, cases: int = 24, first: int = 0, levels: int = 2) -> Result:
    """Plan random problems, and check every sweep's bound against the simulated travel time.

    Example: python -m benchmarks.bounds --cases 72

    Parameters
    ----------
    cases
        The number of problems. Any 24 consecutive seeds cover each kind of obstacle and time
        dependence, on a plane and on the globe.
    first
        The first seed.
    levels
        How many of the three refinement levels to compute for each, whatever its gap.
    """
    statuses, gaps, invalid_seeds = [], [], []
    for seed in tqdm(range(first, first + cases), unit="case"):
        plan = solve_problem(create_random_problem(seed))
        statuses.append(plan.status)
        if plan.status == "solved":
            gaps.append([1 - bound / plan.time for bound in compute_all_bounds(plan, levels)])
            invalid_seeds += [seed] * (min(gaps[-1]) < 0)
    names = ["plan", "first sweep", *(f"level {n + 1}" for n in range(levels))]
    return {
        **{status: statuses.count(status) for status in ("solved", "unreachable", "failed")},
        "seeds with a bound above the simulated time": invalid_seeds,
        "gap in %: min, median, 90th percentile, max": {
            name: np.percentile(100 * column, [0, 50, 90, 100]).round(4).tolist()
            for name, column in zip(names, np.transpose(gaps), strict=False)
        },
    }


def compute_all_bounds(plan: Plan, level_count: int) -> list[float]:
    """Return the plan's bound, the first sweep's, and those of the first refinement levels."""
    problem = project_problem(plan.problem).planar
    corridor = Corridor.from_deadline(problem, DEADLINE_FACTOR * plan.time)
    refined_bounds = [
        compute_corridor_bound(corridor, [level], plan.time)
        for level in REFINEMENT_LEVELS[:level_count]
    ]
    return [plan.lower_bound, compute_lower_bound(plan.problem), *refined_bounds]


def create_random_problem(seed: int) -> Problem:
    """Return a problem in a square of side 6 at speed 1, or of side 6° at 1 m/s on the globe."""
    rng, on_globe = np.random.default_rng(seed), seed // 12 % 2 == 1
    z = AXIS + 1j * AXIS[:, None]
    start = 2 * np.exp(2j * np.pi * rng.random())
    target = -start * rng.uniform(0, 1) + 0.5 * np.exp(2j * np.pi * rng.random())
    mask = _draw_obstacle_mask(OBSTACLE_KINDS[seed % 4], z / (start / 2), rng)
    mask &= (abs(z - start) > 0.25) & (abs(z - target) > 0.15)

    dependence = TIME_DEPENDENCES[seed % 3]
    if on_globe and dependence == "periodic":  # ocean data are not periodic
        dependence = "record"
    is_steady, is_periodic = dependence == "steady", dependence == "periodic"
    t = np.linspace(0, 4, 16, endpoint=False) if is_periodic else np.linspace(0, 12, 37)
    velocity = _draw_velocity(z, t[:1] if is_steady else t, rng)
    latitude = rng.uniform(-75, 75)
    scale = 111e3 if on_globe else 1.0  # of both length and time

    def convert_positions(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if on_globe:
            return z.real / np.cos(np.radians(latitude)), z.imag + latitude
        return z.real, z.imag

    flow = wakes.from_arrays(
        *convert_positions(AXIS * (1 + 1j)),
        velocity.real.squeeze(),
        velocity.imag.squeeze(),
        None if is_steady else t * scale,
        period=4 * scale if is_periodic else None,
        mask=mask,
        on_globe=on_globe,
    )
    task = Task(
        swimmer=rng.choice(SWIMMERS).item(),
        speed=1,
        turn_limit=10 ** rng.uniform(0, 1.3) / scale,
        arrival_radius=rng.choice([0, 0.03, 0.2]) * scale,
        time_step=0.1 * scale,
        max_steps=150,
    )
    x, y = convert_positions(np.array([start, target]))
    heading: HeadingMode = "given" if rng.random() < 0.75 else "free"
    theta, t0 = rng.uniform(-np.pi, np.pi), rng.uniform(0, 2) * scale
    return build_problem(flow, task, (x[0], y[0], theta, t0, x[1], y[1]), heading)


def _draw_velocity(z: np.ndarray, t: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return u + iv as six plane waves, which may be divergent and faster than the swimmer."""
    wavenumbers, amplitudes = rng.normal(size=(2, 6, 2)) @ [1, 1j]
    frequencies, phases = rng.integers(-1, 2, 6) * np.pi / 2, rng.uniform(0, 2 * np.pi, 6)
    angles = (z[..., None] * 1.5 * wavenumbers).real + frequencies * t[:, None, None, None] + phases
    return np.cos(angles) @ amplitudes * rng.uniform(0.05, 0.4)


def _draw_obstacle_mask(kind: str, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return which of the nodes `z` are solid, in axes that put the start at (2, 0)."""
    mask = np.zeros(z.shape, bool)
    for _ in range(3):
        centre, size = complex(*rng.uniform(-1.3, 1.3, 2)), rng.uniform(0.2, 0.6)
        if kind == "walls":  # one or two nodes thick
            local = (z - centre) * np.exp(1j * rng.uniform(-0.8, 0.8))
            mask |= (abs(local.real) < 0.07) & (abs(local.imag) < 2 * size)
        elif kind == "islands":
            mask |= abs(z - centre) < size
        elif kind == "channel":
            is_bank = abs(z.imag - np.sin(2 * z.real + centre.real)) > size + 0.1
            mask = (abs(z.real - 0.8) < 0.7) & is_bank
    return mask


def format_summary(result: Result) -> str:
    return "\n".join(
        "\n  ".join([name, *(f"{key:<14}{row}" for key, row in value.items())])
        if isinstance(value, dict)
        else f"{name}: {value}"
        for name, value in result.items()
    )


if __name__ == "__main__":
    Command(benchmark_bounds, format_summary).main()
