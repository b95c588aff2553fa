"""The cost of ocean routes, against a crossing of the Re 400 wake and against HALEM."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyproj
import xarray as xr

import navigation
import optimal_control
import wakes
from examples.make_forecast import forecast
from navigation import Task
from wakes import Flow
from workflows.command import Command, Result

GEOD = pyproj.Geod(ellps="WGS84")
LEG_LENGTH = 500e3  # metres
# Prints the CPU time of a whole process that imports a file and plans one route.
WAKENAV_SCRIPT = """
import json, sys, time, navigation, optimal_control, wakes
file, start, target, speed = json.loads(sys.argv[1])
task = navigation.Task(speed=speed, margin=0, arrival_radius=0)
optimal_control.plan(wakes.from_files([file]), start, target, task=task)
print(time.process_time())
"""

Leg = list[list[float]]  # the start and the target, each as longitude and latitude


def ocean(
    *,
    files: list[Path] | None = None,
    speed: float = 0.4,
    legs: int = 12,
    halem: Path | None = None,
) -> Result:
    """Plan random legs of 500 km between nodes of the forecast's grid.

    Example: python -m benchmarks.ocean --halem halem-venv/bin/python

    Parameters
    ----------
    files
        Currents on a grid of longitude and latitude. [default: the glider example's forecast]
    speed
        The vehicle's speed, in m/s.
    legs
        The number of legs, and of crossings of the wake.
    halem
        A Python interpreter that has the packages of benchmarks/halem_route.py.
    """
    flow = wakes.from_files(files) if files else wakes.from_dataset(forecast())
    dataset = _sample_at_nodes(flow)
    endpoints, wake = _sample_legs(dataset, legs), wakes.load("re400")
    wake_cases = [
        (wake, case[:3], case[4:], case[3]) for case in navigation.test_cases(wake)[:legs]
    ]
    ocean_cases = [(flow, *leg, 0.0, Task(speed=speed)) for leg in endpoints]
    _time_plan(wake_cases[0]), _time_plan(ocean_cases[0])  # compile
    plans, leg_times, crossing_times = [], [], []
    for ocean_case, wake_case in zip(ocean_cases, wake_cases, strict=True):
        plan, cpu_time = _time_plan(ocean_case)
        plans.append(plan)
        leg_times.append(cpu_time)
        crossing_times.append(_time_plan(wake_case)[1])
    result = {
        "statuses": [plan.status for plan in plans],
        "worst_gap": np.nanmax([plan.gap for plan in plans]),
        "leg_cpu": statistics.mean(leg_times),
        "crossing_cpu": statistics.mean(crossing_times),
    }
    result["leg_over_crossing"] = result["leg_cpu"] / result["crossing_cpu"]
    return result | (_compare_with_halem(halem, flow, dataset, endpoints, speed) if halem else {})


def _time_plan(arguments: tuple) -> tuple[optimal_control.Plan, float]:
    start_time = time.process_time()
    return optimal_control.plan(*arguments), time.process_time() - start_time


def _sample_at_nodes(flow: Flow) -> xr.Dataset:
    """Return the currents in a layout that both programs read, with NaN on land."""
    x, y = flow.tables["x"], flow.tables["y"]
    t = np.linspace(0, flow.duration, flow.results["frames"])
    velocity = flow.velocity(x, y[:, None], t[:, None, None])
    velocity[:, :, flow.clearance(x, y[:, None]) < 0] = np.nan
    dates = np.datetime64(flow.epoch, "s") + t.astype("timedelta64[s]")
    axes = {"time": dates, "latitude": y, "longitude": x}
    variables = {
        name: (list(axes), component, {"units": "m/s"})
        for name, component in zip(("uo", "vo"), velocity, strict=True)
    }
    return xr.Dataset(variables, axes)


def _sample_legs(dataset: xr.Dataset, count: int) -> list[Leg]:
    """Return random legs between water nodes, since HALEM moves any endpoint to a node."""
    rows, columns = np.nonzero(np.isfinite(dataset.uo.values[0, 2:-2, 2:-2]))
    nodes = np.column_stack([dataset.longitude[columns + 2], dataset.latitude[rows + 2]])
    pairs = np.random.default_rng(0).choice(nodes, (200 * count, 2))
    lengths = GEOD.inv(*pairs[:, 0].T, *pairs[:, 1].T)[2]
    return pairs[np.abs(lengths / LEG_LENGTH - 1) < 0.05][:count].tolist()


def _compare_with_halem(
    python: Path, flow: Flow, dataset: xr.Dataset, legs: list[Leg], speed: float
) -> Result:
    """Compare the travel times, and the CPU time of a whole process from the file to one route."""
    task = Task(speed=speed, margin=0, arrival_radius=0)
    optimal_times = np.array([optimal_control.plan(flow, *leg, task=task).time for leg in legs])
    with tempfile.TemporaryDirectory() as directory:
        dataset.to_netcdf(path := str(Path(directory, "currents.nc")))
        commands = (
            [sys.executable, "-c", WAKENAV_SCRIPT, json.dumps([path, *leg, speed])] for leg in legs
        )
        cpu_time = statistics.mean(float(subprocess.check_output(command)) for command in commands)
        result: Result = {"file_to_route_cpu": cpu_time, "days": optimal_times / 86400}
        for layer_count in 1, 2:
            request = {"file": path, "legs": legs, "speed": speed, "layers": layer_count}
            request["depart"] = flow.epoch.strftime("%d/%m/%Y %H:%M:%S")
            script = Path(__file__).with_name("halem_route.py")
            routes = json.loads(subprocess.check_output([python, script, json.dumps(request)]))
            search_time = (routes[-1]["cpu"] - routes[0]["cpu"]) / max(len(routes) - 1, 1)
            reported_times = np.array([route["time"] for route in routes])
            simulated_times = np.array(
                [_integrate_track_time(flow, np.array(route["path"]), speed) for route in routes]
            )
            result[f"halem_{layer_count}_layers"] = {
                "cpu_ratio": routes[0]["cpu"] / cpu_time,
                "cpu_of_each_further_route": search_time,
                "reported_time_ratio": reported_times / optimal_times,
                "simulated_time_ratio": simulated_times / optimal_times,
            }
    return result


def _integrate_track_time(
    flow: Flow, path: np.ndarray, speed: float, segments_per_edge: int = 20
) -> float:
    """Return the time to follow `path` (n, 2) over the ground; inf if that is infeasible."""
    fractions = np.arange((len(path) - 1) * segments_per_edge + 1) / segments_per_edge
    x, y = (np.interp(fractions, np.arange(len(path)), column) for column in path.T)
    bearings, _, lengths = GEOD.inv(x[:-1], y[:-1], x[1:], y[1:])
    t, midpoints = 0.0, ((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
    for *position, bearing, length in zip(*midpoints, bearings, lengths, strict=True):
        if t > flow.end or flow.clearance(*position) < 0:
            return np.inf
        # Its components are along and across the track.
        current = complex(*flow.velocity(*position, t)) / np.exp(1j * np.radians(90 - bearing))
        along_squared = speed**2 - current.imag**2
        if along_squared < 0 or (ground_speed := current.real + np.sqrt(along_squared)) <= 0:
            return np.inf
        t += length / ground_speed
    return t


def format_summary(result: Result) -> str:
    with np.printoptions(precision=3, linewidth=200):
        return "\n".join(f"{name}: {value}" for name, value in result.items())


if __name__ == "__main__":
    Command(ocean, format_summary).main()
