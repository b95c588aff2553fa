"""The time to go by hj_reachability, run by `benchmarks.maps` in that package's environment.

Usage: hj_map.py PROBLEM.npz ACCURACY DEADLINES

It solves the standard level-set problem for DEADLINES deadlines in each period, and finds the
earliest that each point can meet. With 0 deadlines, it solves once for the arrival time itself.
"""

import json
import os
import sys
import time

if hasattr(os, "sched_setaffinity"):  # more threads only add to the CPU time
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import hj_reachability as hj
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import RegularGridInterpolator

problem, accuracy, deadline_count = dict(np.load(sys.argv[1])), sys.argv[2], int(sys.argv[3])
period, speed, time_limit = (float(problem[name]) for name in ("period", "speed", "time_limit"))
x, y, velocity = problem["x"], problem["y"], jnp.asarray(problem["velocity"])
phase_count = int(problem["phase_count"])
corner, spacing = jnp.array([x[0], y[0]]), jnp.array([x[1] - x[0], y[1] - y[0]])


class Swimmer(hj.Dynamics):
    """The flow is tabulated at the nodes, and interpolated linearly between its frames."""

    def __init__(self):
        super().__init__("min", "max", None, None)

    def sample_current(self, state, t):
        i, j = jnp.round((state - corner) / spacing).astype(int)
        frame, fraction = jnp.divmod(t / period * len(velocity), 1)
        before, after = (velocity[(frame.astype(int) + k) % len(velocity)] for k in (0, 1))
        return (before + fraction * (after - before))[i, j]

    def hamiltonian(self, state, t, value, gradient):
        return gradient @ self.sample_current(state, t) - speed * jnp.linalg.norm(gradient)

    def partial_max_magnitudes(self, state, t, value, gradients):
        return jnp.abs(self.sample_current(state, t)) + speed

    __call__ = optimal_control_and_disturbance = None  # unused, given the Hamiltonian


swimmer = Swimmer()
grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(
    hj.sets.Box(corner, jnp.array([x[-1], y[-1]])), (len(x), len(y))
)
target_distance = jnp.linalg.norm(grid.states - problem["target"], axis=-1) - problem["radius"]
# The level set is steeper inside the target, or dissipation would erode so small a disc.
target_distance = jnp.minimum(target_distance, 3 * target_distance)
boundary_distance = jnp.maximum(corner - grid.states, grid.states - grid.domain.hi).max(axis=-1)
settings = hj.SolverSettings.with_accuracy(
    accuracy,
    CFL_number=0.95,
    value_postprocessor=(
        (lambda t, value: jnp.maximum(jnp.minimum(value, target_distance), boundary_distance))
        if deadline_count
        else (lambda t, value: jnp.where(target_distance <= 0, t, value))
    ),
)
interval, cpu_time = period / phase_count, 0.0


def integrate_backward(last, count, values):
    """Return the values at the query points for `count` time indices, from `last` downward."""
    global cpu_time
    hj.step(settings, swimmer, grid, 0.0, values, -1e-3, progress_bar=False).block_until_ready()
    samples = {}
    for n in range(last, last - count, -1):
        samples[n] = RegularGridInterpolator((x, y), np.asarray(values))(problem["points"])
        start = time.process_time()
        values = hj.step(
            settings, swimmer, grid, n * interval, values, (n - 1) * interval, progress_bar=False
        ).block_until_ready()
        cpu_time += time.process_time() - start
    return samples


def solve_level_sets():
    stride, durations, levels = phase_count // deadline_count, [], []
    step_count = int(time_limit / interval) + stride + 2
    for last in range(0, phase_count, stride):
        for n, level in integrate_backward(last, step_count, target_distance).items():
            durations.append(
                np.where(n % phase_count == problem["phases"], (last - n) * interval, np.nan)
            )
            levels.append(level)
    durations.append(np.full(len(problem["phases"]), -1e-6))
    levels.append(RegularGridInterpolator((x, y), np.asarray(target_distance))(problem["points"]))
    return list(
        map(find_first_crossing, np.transpose(durations), np.transpose(levels), strict=True)
    )


def find_first_crossing(durations, levels):
    order = np.argsort(durations)[: np.isfinite(durations).sum()]
    durations, levels = durations[order], levels[order]
    if (k := (levels <= 0).argmax()) == 0:
        return 0.0 if levels[0] <= 0 else np.inf
    # The level saturates just below 0, so the previous slope may locate the crossing better.
    descent_rates = -np.diff(levels) / np.diff(durations)
    return durations[k - 1] + levels[k - 1] / descent_rates[max(k - 2, 0) : k].max()


def solve_arrival_time():
    last = int(1.1 * time_limit / interval) + phase_count
    samples = integrate_backward(
        last, last + 1, last * interval + jnp.maximum(target_distance, 0) / speed
    )
    return [samples[phase][n] - phase * interval for n, phase in enumerate(problem["phases"])]


times = solve_level_sets() if deadline_count else solve_arrival_time()
print(json.dumps({"times": [float(value) for value in times], "cpu": cpu_time}))
