"""Measure a custom fish, fit a reduced model, train in it, and evaluate in the resolved flow.

It takes about five minutes; --small takes seconds, on a grid too coarse for accurate results.

    python examples/fish.py [--small]
"""

import sys

import numpy as np

import navigation
import wakes
from navigation.fish.episode import Episode, Resolved, task_for
from navigation.fish.flying import at_random, swim_resolved
from navigation.fish.reduction import reduce_fish
from solver.bodies import Fish
from solver.cruise import cruise, in_tank

small = "--small" in sys.argv
fish, flow = Fish(profile="eel", frequency=2.5), wakes.load("re400")
resolution = 48 if small else None

speed = cruise(in_tank(fish, re=400, resolution=resolution)).fish[0]["speed"]
print(f"Its top speed is {speed:.3f}")

fitting_task = task_for(fish, navigation.Task(max_steps=10 if small else 60))
resolved, rng = Resolved(flow, fitting_task, fish, resolution), np.random.default_rng(0)
starts = [np.array([x, 0, 0, 0, -5, 3]) for x in (-9, -11, -13)]  # x, y, θ, t0, target
rollouts = [at_random(Episode(resolved, start, rng)) for start in starts]
swimmer = reduce_fish(rollouts, flow, speed).swimmer
print(swimmer)

base_task = navigation.Task(swimmer=swimmer, speed=speed, history=2, noise=0.05)
task = task_for(fish, base_task.replace(max_steps=10) if small else base_task)
policy = navigation.train(flow, task, steps=100_000 if small else 32_000_000)
cases = navigation.test_cases(flow, task)[:2]
for trajectory in swim_resolved(policy, flow, cases, fish=fish, resolution=resolution):
    print(f"{trajectory.outcome} after {trajectory.time:.1f}")
