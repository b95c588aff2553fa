"""Train and plan in a flow made from NumPy arrays: an oscillating double gyre with an island.

`python examples/own_flow.py` takes about ten seconds; --small only checks that it runs.
"""

import sys

import numpy as np

import navigation
import optimal_control
import wakes

PERIOD = 10.0

if __name__ == "__main__":
    x, y, t = np.linspace(0, 10, 101), np.linspace(0, 5, 51), np.arange(40) * PERIOD / 40
    grid_t, grid_y, grid_x = np.meshgrid(t, y, x, indexing="ij")
    shift = 0.6 * np.sin(2 * np.pi * grid_t / PERIOD) * np.sin(np.pi * grid_x / 10)
    psi = 1.6 * np.sin(np.pi * (grid_x + shift) / 5) * np.sin(np.pi * grid_y / 5)
    u, v = np.gradient(psi, y, axis=1), -np.gradient(psi, x, axis=2)
    island = np.hypot(x - 7.5, y[:, None] - 2.5) < 0.6
    # Every command accepts the saved file as its --flow.
    flow = wakes.from_arrays(x, y, u, v, t, period=PERIOD, mask=island).save("runs/gyre.h5")

    task = navigation.Task(
        sensors="geo",
        start=navigation.Disc(centre=(2, 1.5), radius=1),
        target=navigation.Disc(centre=(8.8, 3.8), radius=0.5),
    )
    policy = navigation.train(flow, task, steps=3e5 if "--small" in sys.argv else 2e6)
    print(navigation.evaluate(policy, flow))

    start, target = (2.0, 1.5, 0.0), (8.8, 3.8)
    plan = optimal_control.plan(flow, start, target, task=task)
    evaluation = navigation.evaluate(policy, flow, [[*start, 0.0, *target]])
    print(f"plan: {plan.status} {plan.time:.2f}")
    print(f"policy: {evaluation.outcome[0]} {evaluation.time[0]:.2f}")
