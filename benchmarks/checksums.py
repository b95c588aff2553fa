"""Print checksums of results at fixed seeds, to show that a refactoring changes no bit of them.

Run it on one machine under each checkout, and compare the outputs:

    PYTHONPATH=CHECKOUT python benchmarks/checksums.py > CHECKOUT.txt

It uses only documented names, and computes in a temporary directory. It takes about five minutes.
"""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import workflows  # noqa: F401  (keeps BLAS on one thread)

# isort: split
import gymnasium
import numpy as np

import navigation
import optimal_control
import wakes
from examples.make_forecast import forecast
from examples.make_piv import write_series
from navigation import Task
from solver.bodies import Circle, Fish, Naca
from solver.case import Case
from solver.cruise import cruise, in_tank
from wakes.generate import generate

Results = Iterator[tuple[str, Any]]  # a label, and a sequence of arrays


def sample_flow(flow: wakes.Flow) -> list[np.ndarray]:
    left, right, bottom, top = flow.bounds
    low, high = (left, bottom, 0), (right, top, flow.period or flow.duration or 1)
    x, y, t = np.random.default_rng(0).uniform(low, high, (10_000, 3)).T
    pressure = flow.pressure(x, y, t) if flow.has_pressure else 0
    return [flow.velocity(x, y, t), flow.clearance(x, y, t), pressure]


def get_plan_arrays(plan: optimal_control.Plan) -> list[Any]:
    return [plan.time, plan.lower_bound, *(plan.route or ())]


def compute_flows() -> Results:
    yield "Re 400 wake", sample_flow(wakes.load("re400"))
    bodies = {
        "heaving foil": Naca(heave={"amplitude": 0.3, "frequency": 0.4}),
        "cylinder on a spring": Circle(spring={"mass": 2, "frequency": 0.2}),
    }
    for label, body in bodies.items():
        case = Case(re=100, resolution=16, domain=(-10, 4, -4, 4), bodies=[body], run_time=40)
        yield label, sample_flow(wakes.load(generate(case)))
    yield "fish", [cruise(in_tank(Fish(), re=400, resolution=48)).fish[0]["speed"]]
    write_series(directory := Path("piv"))
    yield "PIV loop", sample_flow(wakes.from_files(directory, dt="40 ms", period="auto"))
    yield "perturbed wake", sample_flow(wakes.perturbed("re400", rms=0.03, size=1))


def compute_policies() -> Results:
    settings: dict[str, dict[str, Any]] = {
        "PPO": {"flow": "re400", "steps": 1_000_000},
        "PPO with noise and history": {
            "flow": "street",
            "steps": 200_000,
            "noise": 0.02,
            "history": 2,
        },
        "PPO in Taylor-Green": {"task": "taylor-green", "steps": 200_000},
        "V-RACER": {"flow": "street", "learner": "vracer", "steps": 200_000},
    }
    for label, options in settings.items():
        evaluation = navigation.evaluate(navigation.train(**options, seed=1))
        yield label, [evaluation.time, evaluation.reward]
    for name, action in ("WakeNav-v0", [0.3]), ("WakeFish-v0", [0.2, 1.0]):
        environment = gymnasium.make(f"navigation:{name}", flow="re400")
        environment.reset(seed=0)
        yield name, [value for _ in range(3) for value in environment.step(action)[:2]]


def compute_plans() -> Results:
    plan, crossing = optimal_control.plan, ((-12, -2, 0), (-12, 2))
    for flow in "re400", "street":
        plans = optimal_control.plan_many(flow, navigation.test_cases(flow)[:4], workers=1)
        yield f"plans in {flow}", [array for each in plans for array in get_plan_arrays(each)]
    yield "departure", get_plan_arrays(plan("street", *crossing, depart_between=(0, 4)))
    energy_plan = plan("street", *crossing, task=Task(speed=1.2), objective="energy", within=12)
    yield "minimum energy", get_plan_arrays(energy_plan)
    station = Task(swimmer="throttled", goal="station", max_steps=100)
    yield "station keeping", get_plan_arrays(plan("street", (-12, 0, 0), task=station))

    sea, glider = wakes.from_dataset(forecast()), Task(speed="0.4 m/s", arrival_radius="10 km")
    yield "imported sea", sample_flow(sea)
    mission = plan(sea, (-20, -35), (-28, -34.5), task=glider)
    waypoints = optimal_control.waypoints(mission)
    yield "mission", [*get_plan_arrays(mission), waypoints.t, waypoints.compass]
    truth = wakes.perturbed(sea, rms="3 cm/s", size="60 km", lifetime="5 days", seed=0)
    replanned = optimal_control.fly_plans(mission, truth, replan_every="4 days")
    yield "replanning", [replanned.time, replanned.miss]
    value_map = optimal_control.time_map(sea, (-28, -34.5), glider)
    yield "map", value_map.time_and_heading(np.linspace(-29, -19, 100), -37.5)
    cases = [[-21, -37, 0, 0, -28, -34.5]]
    yield "map controller", [navigation.evaluate(value_map, cases=cases).time]


def print_checksums() -> None:
    for compute_results in compute_flows, compute_policies, compute_plans:
        for label, arrays in compute_results():
            data = b"".join(np.asarray(array, np.float64).tobytes() for array in arrays)
            print(f"{hashlib.sha256(data).hexdigest()[:16]}  {label}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        print_checksums()
