"""The accuracy and cost of a map, against the planner and against hj_reachability."""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import navigation
import wakes
from navigation import Task
from optimal_control import TimeMap, plan_many, time_map
from optimal_control.problem_setup import create_problems
from optimal_control.storage.writer import get_default_plan_directory
from workflows.command import Command, Result

PHASE_COUNT = 16  # start times in a period; hj_reachability must stop its integration at each
FRAME_COUNT = 96  # velocity frames in a period that are tabulated for hj_reachability
HJ_SETUPS = tuple(
    f"{resolution} very_high {deadline_count}"
    for resolution, deadline_count in ((5, 8), (6, 4), (6, 8), (8, 8), (8, 16), (16, 0))
)


def maps(
    *,
    flow: str = "re400",
    target: tuple[float, float] = (-12, 2.15),
    cases: int = 400,
    seed: int = 0,
    hj: Path | None = None,
    setups: tuple[str, ...] = HJ_SETUPS,
) -> Result:
    """Compare a map with plans from random positions and phases in the paper's region.

    Example: python -m benchmarks.maps --hj hj-venv/bin/python

    Parameters
    ----------
    flow
        A periodic flow.
    target
        X Y.
    cases
        The number of random cases. Their plans are stored under runs/.
    seed
        The seed of the cases.
    hj
        A Python interpreter that has hj_reachability.
    setups
        The settings of hj_reachability, each as "CELLS ACCURACY DEADLINES": the cells per unit
        length, its name for a scheme, and the deadlines per period, or 0 to solve once for the
        arrival time.
    """
    wake, task = wakes.load(flow), Task(swimmer="direct")
    time_map(wake, target, task, cell=0.3)  # compile
    start_time = time.process_time()
    value_map = time_map(wake, target, task)
    map_cpu_time = time.process_time() - start_time
    peak_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    random, (left, right, bottom, top) = np.random.default_rng(seed), task.get_limits(wake)
    x, y = random.uniform((left, bottom), (right, top), (cases, 2)).T
    t0 = random.integers(PHASE_COUNT, size=cases) * wake.period / PHASE_COUNT
    table = np.column_stack(np.broadcast_arrays(x, y, 0, t0, *target))[wake.clearance(x, y) > 0]
    directory = get_default_plan_directory(create_problems(wake, table, task, "given"))
    plans = plan_many(wake, table, task, out=directory, progress=True)
    optimal = np.array([np.inf if plan.status == "unreachable" else plan.time for plan in plans])
    is_solved = np.isfinite(optimal) & (optimal > 0)

    value_map.time(x[0], y[0])  # compile
    start_time = time.process_time()
    times = value_map.time(*table[:, [0, 1, 3]].T)
    query_cpu_time = (time.process_time() - start_time) / len(table)
    evaluation = navigation.evaluate(value_map, cases=table[is_solved])
    time_ratios = (evaluation.time / optimal[is_solved])[evaluation.arrived]
    result: Result = {
        "cases: solved, unreachable, failed": [
            int(mask.sum()) for mask in (is_solved, np.isinf(optimal), np.isnan(optimal))
        ],
        "CPU s": map_cpu_time,
        "peak memory, MB": peak_kilobytes // 1024,
        "µs per query": 1e6 * query_cpu_time,
        **_summarize_errors(times, optimal),
        "controller's success rate, %": 100 * evaluation.success_rate,
        "controller's mean time / optimal": np.mean(time_ratios),
    }
    for setup in setups if hj else ():
        output = _run_hj_reachability(hj, value_map, table, *setup.split())
        times = np.where(np.array(output["times"]) <= task.time_limit, output["times"], np.inf)
        result[setup] = {"CPU s": output["cpu"], "CPU / wakenav's": output["cpu"] / map_cpu_time}
        result[setup] |= _summarize_errors(times, optimal)
    return result


def _summarize_errors(times: np.ndarray, optimal: np.ndarray) -> Result:
    is_solved = np.isfinite(optimal) & (optimal > 0)
    errors = 100 * np.abs(times[is_solved] / optimal[is_solved] - 1)
    return {
        "error, %: median, 90th, 99th": np.percentile(errors, [50, 90, 99], method="nearest"),
        "falsely unreachable, falsely reachable": [
            int(np.isinf(errors).sum()),
            int(np.isfinite(times[np.isinf(optimal)]).sum()),
        ],
    }


def _run_hj_reachability(
    python: Path, value_map: TimeMap, table: np.ndarray, resolution: str, *method: str
) -> Result:
    """Solve the map's problem with hj_map.py, and return its times for the cases in `table`."""
    flow, task = value_map.flow, value_map.task
    left, right, bottom, top = value_map.problem.limits
    x = np.linspace(left, right, round((right - left) * int(resolution)) + 1)
    y = np.linspace(bottom, top, round((top - bottom) * int(resolution)) + 1)
    frame_times = np.arange(FRAME_COUNT)[:, None, None] * flow.period / FRAME_COUNT
    with tempfile.TemporaryDirectory() as directory:
        np.savez(
            input_path := Path(directory, "problem.npz"),
            x=x,
            y=y,
            velocity=np.moveaxis(flow.velocity(x[:, None], y, frame_times), 0, -1).astype("f4"),
            period=flow.period,
            speed=task.speed,
            time_limit=task.time_limit,
            target=value_map.target,
            radius=task.arrival_radius,
            points=table[:, :2],
            phase_count=PHASE_COUNT,
            phases=np.round(table[:, 3] / flow.period * PHASE_COUNT).astype(int),
        )
        script = Path(__file__).with_name("hj_map.py")
        return json.loads(subprocess.check_output([python, script, input_path, *method]))


def format_summary(result: Result) -> str:
    with np.printoptions(precision=3, linewidth=200):
        return "\n".join(f"{name}: {value}" for name, value in result.items())


if __name__ == "__main__":
    Command(maps, format_summary).main()
