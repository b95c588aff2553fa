"""Time every command and public function, cold and warm, on small and large inputs.

python -m benchmarks.interfaces [commands] [functions] [CHECKOUT]. Run nothing else meanwhile.
With another checkout, it times the main job in both, alternately.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import workflows  # noqa: F401  (keeps BLAS on one thread)

# isort: split


import gymnasium
import numpy as np

import navigation
import optimal_control
import wakes
from examples.make_forecast import forecast
from examples.make_piv import write_series

ROOT = Path(__file__).parent.parent
TRIP = "--flow sea.h5 --target -27 -37 --speed 0.45"
COMMANDS = [
    "train --out policy.h5",
    "generate_wake --re 270",
    "evaluate policy.h5 --flow re270",
    "plan --flow re270 --start -13 -3 1 --target -11 3 --out plan",
    "plot re270 --animate",
    "plot policy.h5 --optimal",
    "export re270",
    "export policy.h5",
    "validate impulsive",
    "swim --re 500",
    "import_flow piv --dt 0.04 --period auto --out tank.h5",
    "import_flow forecast.nc --out sea.h5",
    f"plan {TRIP} --start -21 -36 --out voyage",
    "plot voyage",
    "export voyage",
    "evaluate voyage --replan-every 172800",
    f"plan {TRIP} --start -21 -36 --depart-between 2030-03-01 2030-03-14",
    f"plan {TRIP} --start -21 -36 --objective energy --within 2000000",
    f"plan {TRIP} --map --radius 5000 --out map.h5",
    "plot map.h5",
    "evaluate map.h5",
    "train --task double-gyre --seeds 2",
    "study rotation --scale quick",
]
INVALID_COMMANDS = [
    "generate_wake --re 1e6",
    "train --sensors none",
    "evaluate none.h5",
    "plan --flow street --start 9 9 0 --target -12 2",
    "study none",
    "validate none",
    "plot none.h5",
    "export none.h5",
    "swim --re 1e6",
    "import_flow none.nc",
]


def time_command(
    line: str, directory: str, cache: str, status: int = 0, root: Path = ROOT
) -> float:
    name, *options = line.split()
    variables = {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": cache}
    start_time = time.perf_counter()
    command = [sys.executable, "-m", f"workflows.{name}", *options]
    process = subprocess.run(
        command, cwd=directory, env=os.environ | variables, capture_output=True
    )
    assert process.returncode == status, process.stderr
    return time.perf_counter() - start_time


def time_commands() -> None:
    with contextlib.ExitStack() as stack:
        cache, cold, warm = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(3))
        for directory in cold, warm:
            forecast().to_netcdf(Path(directory, "forecast.nc"))
            write_series(Path(directory, "piv"))
        for line in COMMANDS:
            cold_time, warm_time = (
                time_command(line, directory, cache) for directory in (cold, warm)
            )
            print(f"{line}: {cold_time:.1f} s the first time, {warm_time:.1f} s once compiled")
        for line in INVALID_COMMANDS:
            help_time = time_command(f"{line.split()[0]} --help", warm, cache)
            rejection_time = time_command(line, warm, cache, status=2)
            print(f"{line}: rejected in {rejection_time:.2f} s; --help {help_time:.2f} s")


def compare_main_job(other_checkout: Path) -> None:
    for _ in range(3):
        for root in ROOT, other_checkout:
            with contextlib.ExitStack() as stack:
                cache, *directories = (
                    stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(3)
                )
                cold_time, warm_time = (
                    time_command("train", directory, cache, root=root) for directory in directories
                )
            print(f"{root}: {cold_time:.1f} s the first time, {warm_time:.1f} s once compiled")


def time_function(label: str, function, *arguments, **options):
    """The first call may compile. The second is timed, and the third traced."""
    durations = []
    for _ in range(2):
        start_time = time.perf_counter()
        function(*arguments, **options)
        durations.append(time.perf_counter() - start_time)
    tracemalloc.start()
    result = function(*arguments, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"{label}: {durations[0]:.2g} s, then {durations[1]:.2g} s, {peak / 1e6:.0f} MB", flush=True
    )
    return result


def time_wake_functions() -> None:
    rng = np.random.default_rng(0)
    flow = wakes.load("re270")
    policy = navigation.train(flow, steps=1_000_000)

    time_function("load", wakes.load, "re270")
    for count in 1, 10**6, 10**7:
        points = rng.uniform((-23, -6, 0), (-1, 6, 50), (count, 3)).T
        time_function(f"velocity, {count:,} scattered points", flow.velocity, *points)
    time_function("gradient, 1,000,000 scattered points", flow.gradient, *points[:, : 10**6])
    time_function("pressure, 1,000,000 scattered points", flow.pressure, *points[:, : 10**6])
    for count in 1, 10**6:
        time_function(f"act, {count:,} observations", policy.act, rng.normal(size=(count, 6)))
    for count in 1, 10**3, 10**4:
        cases = navigation.test_cases(flow, count=count)
        time_function(f"evaluate, {count:,} cases", navigation.evaluate, policy, flow, cases)
    time_function("plan", optimal_control.plan, flow, (-13, -3, 1), (-11, 3))
    time_function("export_onnx", navigation.export_onnx, policy, "policy.onnx", force=True)
    time_function(
        "reachable, 10,000 points", optimal_control.reachable, flow, *points[:2, :10_000], (-11, 3)
    )
    fish = gymnasium.make("navigation:WakeFish-v0", flow=flow)
    time_function("WakeFish-v0, reset", fish.reset, seed=0)
    time_function("  step", fish.step, [0, 1])

    x, y = np.linspace(-24, 0, 193), np.linspace(-6, 6, 97)
    one_cycle = flow.velocity(x, y[:, None], flow.period * np.arange(40)[:, None, None] / 40)
    for frames in 800, 8000:
        u, v = np.tile(one_cycle.astype(np.float32), (1, frames // 40, 1, 1))
        t = flow.period * np.arange(frames) / 40
        record = time_function(f"from_arrays, {frames} frames", wakes.from_arrays, x, y, u, v, t)
        time_function("  save", record.save, "record.h5", force=True)
        time_function("  load", wakes.load, "record.h5")
        time_function("  evaluate 1000 cases", navigation.evaluate, policy, record)


def time_ocean_functions() -> None:
    task, start, target = navigation.Task(speed=0.45), (-21, -36), (-27, -37)
    for cell, days in (1 / 8, 60), (1 / 8, 600), (1 / 25, 60):
        forecast(cell, days).to_netcdf(name := f"sea-{cell}-{days}.nc")
        sea = time_function(f"from_files, {days} days at {cell}°", wakes.from_files, name)
        plan = time_function("  plan", optimal_control.plan, sea, start, target, task=task)
        time_function("  waypoints", optimal_control.waypoints, plan)
        other = time_function("  perturbed", wakes.perturbed, sea, 0.03, 60_000, 432_000)
        time_function("  fly_plans", optimal_control.fly_plans, plan, other)
        time_function("  time_map", optimal_control.time_map, sea, target, task)


if __name__ == "__main__":
    parts = {"commands": [time_commands], "functions": [time_wake_functions, time_ocean_functions]}
    jobs = [
        job
        for word in sys.argv[1:] or parts
        for job in parts.get(word) or [functools.partial(compare_main_job, Path(word).resolve())]
    ]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for job in jobs:
            job()
