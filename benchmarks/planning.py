"""The planner compared with the paper's method in CasADi and IPOPT, and with trained policies."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi
import numpy as np
from scipy.interpolate import make_interp_spline
from tqdm import tqdm

import navigation
import wakes
from benchmarks.planning_cases import Frame, create_eddy_problem
from navigation.task.cases import test_cases
from navigation.task.task import Task
from navigation.trajectory import Trajectory
from optimal_control.planner import solve_problem
from optimal_control.problem import Problem
from optimal_control.problem_setup import build_problem
from optimal_control.simulation import extend_route, get_route_scales, simulate_route
from solver.errors import InputError
from wakes import Flow
from wakes.street import Street, compute_smoothed_velocity
from workflows.command import Command, Result

NODE_COUNT = 350  # of the baseline's mesh
BASELINE_TIMEOUT = 20.0  # CPU seconds; a few of the baseline's failures would take minutes
MISS_TOLERANCE = 0.05  # the baseline counts as solved if its replay passes this near the target set


def benchmark_planning(
    *,
    flow: str = "re400",
    cases: int = 200,
    first: int = 0,
    baseline_cases: int = 200,
    policies: tuple[Path, ...] = (),
    log: Path | None = None,
    units: int = 0,
) -> Result:
    """Plan test cases on one core, and compare the fraction solved, travel time and CPU time.

    Example: python -m benchmarks.planning --flow street --baseline-cases 20

    Parameters
    ----------
    flow
        street, or a periodic wake.
    cases
        The number of test cases to plan.
    first
        The index of the first test case.
    baseline_cases
        How many of them the baseline also solves.
    policies
        A policy to compare travel times with; may be repeated.
    log
        Append each case's result to this file, and skip the cases that it already holds.
    units
        Instead, plan this many problems among eddies, each again in other units and axes.
    """
    if units:
        return compare_frames(units)
    loaded_flow, task = wakes.load(flow), Task()
    if loaded_flow.period is None:
        raise InputError("the baseline needs a periodic flow; set `flow` to street or a wake")
    table = test_cases(loaded_flow, task, first + cases)[first:]
    problems = [build_problem(loaded_flow, task, case) for case in table]
    solve_problem(problems[0])  # neither solver's CPU time includes compilation or setup
    run_baseline = create_baseline_solver(loaded_flow, task) if baseline_cases else None

    records = {}
    if log and log.exists():
        records = {row["key"]: row for row in map(json.loads, log.read_text().splitlines())}

    def measure_case(solver: Callable[[Problem], Result], solver_name: str, index: int) -> Result:
        key = f"{solver_name} {flow} {first + index}"
        if key not in records:
            start_time = time.process_time()
            row = solver(problems[index])
            records[key] = row | {"cpu": time.process_time() - start_time, "key": key}
            if log:
                with log.open("a") as file:
                    print(json.dumps(records[key]), file=file)
        return records[key]

    planner_rows, baseline_rows = [], []
    for index in tqdm(range(cases), unit="case"):
        planner_rows.append(measure_case(run_planner, "planner", index))
        if run_baseline and index < baseline_cases:
            baseline_rows.append(measure_case(run_baseline, "baseline", index))

    planner = _stack_rows(planner_rows)
    solved, times = planner["solved"], planner["time"]
    result: Result = {
        "cases": cases,
        "solved": int(solved.sum()),
        "solved by collocation": int((solved & planner["refined"]).sum()),
        "slower than the beam search": int((times > planner["front_time"]).sum()),
        "mean time": times[solved].mean(),
        "gap: min, median, 90th percentile, max": np.percentile(
            planner["gap"][solved], [0, 50, 90, 100]
        ),
        "CPU s: median, mean, max": [f(planner["cpu"]) for f in (np.median, np.mean, np.max)],
    }
    for policy in policies:
        evaluation = navigation.evaluate(policy, loaded_flow, table)
        both_arrived = evaluation.arrived & solved
        policy_times, planner_times = evaluation.time[both_arrived], times[both_arrived]
        result[policy.name] = {
            "arrived": int(evaluation.arrived.sum()),
            "total time / the planner's": policy_times.sum() / planner_times.sum(),
            "min of time / the planner's": (policy_times / planner_times).min(),
        }
    if baseline_rows:
        planner = _stack_rows(planner_rows[: len(baseline_rows)])
        result["baseline"] = _compare_with_baseline(planner, _stack_rows(baseline_rows))
    return result


def run_planner(problem: Problem) -> Result:
    plan = solve_problem(problem)
    row = {name: getattr(plan, name) for name in ("time", "front_time", "gap")}
    return row | {"solved": plan.status == "solved", "refined": not plan.reason}


def compare_frames(count: int) -> Result:
    """Measure how the travel time and CPU time change under random units and axes."""
    rng, times, cpu_times = np.random.default_rng(0), [], []
    solve_problem(create_eddy_problem(0, Frame()))  # compiles the kernels
    for seed in tqdm(range(count), unit="case"):
        for frame in Frame(), Frame.from_rng(rng):
            problem, start_time = create_eddy_problem(seed, frame), time.process_time()
            times.append(solve_problem(problem).time / frame.time)
            cpu_times.append(time.process_time() - start_time)
    changes = np.divide(times[1::2], times[::2]) - 1
    cpu_ratios = np.divide(cpu_times[1::2], cpu_times[::2])
    return {
        "change in time, %: median, max": 100 * np.percentile(abs(changes), [50, 100]),
        "CPU ratio: min, median, max": np.percentile(cpu_ratios, [0, 50, 100]),
    }


def create_baseline_solver(flow: Flow, task: Task) -> Callable[[Problem], Result]:
    """Return trapezoidal collocation from a straight line, with IPOPT's default settings."""
    velocity = _build_symbolic_velocity(flow, task).map(NODE_COUNT)
    left, right, bottom, top = task.get_limits(flow)
    opti: Any = casadi.Opti()
    state, turn_rate = opti.variable(3, NODE_COUNT), opti.variable(1, NODE_COUNT - 1)
    duration = opti.variable()
    start, target, t0 = opti.parameter(3), opti.parameter(2), opti.parameter()
    position, theta, h = state[:2, :], state[2, :], duration / (NODE_COUNT - 1)
    t = t0 + h * casadi.DM(np.arange(NODE_COUNT)).T
    swimming_velocity = task.speed * casadi.vertcat(casadi.cos(theta), casadi.sin(theta))
    rates = velocity(casadi.vertcat(position, t)) + swimming_velocity
    opti.minimize(duration)
    opti.subject_to(casadi.diff(position, 1, 1) == h * (rates[:, 1:] + rates[:, :-1]) / 2)
    opti.subject_to(casadi.diff(theta) == h * turn_rate)
    opti.subject_to(state[:, 0] == start)
    opti.subject_to(casadi.sumsqr(position[:, -1] - target) <= task.arrival_radius**2)
    opti.subject_to(opti.bounded(-task.turn_limit, turn_rate, task.turn_limit))
    opti.subject_to(opti.bounded(left, position[0, :], right))
    opti.subject_to(opti.bounded(bottom, position[1, :], top))
    opti.subject_to(opti.bounded(0.01, duration, task.time_limit))
    options = {
        "expand": isinstance(flow.field, Street),
        "detect_simple_bounds": True,
        "print_time": False,
    }
    opti.solver("ipopt", options, {"print_level": 0, "sb": "yes", "max_cpu_time": BASELINE_TIMEOUT})

    def run_baseline(problem: Problem) -> Result:
        (x, y, heading), goal = problem.start, problem.target
        bearing = math.atan2(goal[1] - y, goal[0] - x)
        bearing = heading + math.remainder(bearing - heading, 2 * math.pi)
        opti.set_value(start, problem.start)
        opti.set_value(target, goal)
        opti.set_value(t0, problem.t0)
        opti.set_initial(state, np.linspace((x, y, bearing), (*goal, bearing), NODE_COUNT).T)
        opti.set_initial(duration, math.dist((x, y), goal) / task.speed)
        try:
            solution = opti.solve()
        except RuntimeError:
            return {"converged": False, "solved": False, "arrived": False, "time": math.nan}
        reported_time = float(solution.value(duration))
        route = Trajectory(np.linspace(0, reported_time, NODE_COUNT), *solution.value(state))
        route = extend_route(problem, route, get_route_scales(problem, route))
        rollout = simulate_route(problem, route)
        arrived = rollout.outcome == "arrived"
        return {
            "converged": True,
            "solved": rollout.miss <= task.arrival_radius + MISS_TOLERANCE,
            "arrived": arrived,
            "time": rollout.time if arrived else reported_time,
        }

    return run_baseline


def _build_symbolic_velocity(flow: Flow, task: Task) -> casadi.Function:
    """Return the street's formula, or a cubic spline of a wake with a spacing of about 0.1."""
    if isinstance(flow.field, Street):
        point = casadi.SX.sym("point", 3)
        # IPOPT rarely converges on the exact street's kinks, so they are smoothed here too.
        u, v = compute_smoothed_velocity(flow.field, *casadi.vertsplit(point), 0.005, casadi)
        return casadi.Function("velocity", [point], [casadi.vertcat(u + flow.field.constant[0], v)])
    assert flow.period
    left, right, bottom, top = task.get_limits(flow)
    ranges = (left - 0.1, right + 0.1), (bottom - 0.1, top + 0.1), (-0.5, flow.period + 0.5)
    axes = [np.linspace(low, high, round((high - low) / 0.1) + 1) for low, high in ranges]
    values, knots = flow.velocity(*np.ix_(*axes)), []
    for n, axis in enumerate(axes, 1):
        spline = make_interp_spline(axis, values, axis=n)
        values = np.moveaxis(spline.c, 0, n)
        knots.append(spline.t.tolist())
    table = casadi.Function.bspline("table", knots, values.ravel("F").tolist(), [3, 3, 3], 2)
    point = casadi.MX.sym("point", 3)
    wrapped_point = casadi.vertcat(point[:2], casadi.fmod(point[2], flow.period))
    return casadi.Function("velocity", [point], [table(wrapped_point)])


def _stack_rows(rows: list[Result]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _compare_with_baseline(
    planner: dict[str, np.ndarray], baseline: dict[str, np.ndarray]
) -> Result:
    def summarize_ratios(mask: np.ndarray) -> Any:
        ratios = (baseline["time"] / planner["time"])[mask & planner["solved"]]
        return np.percentile(ratios, [0, 50, 100]) if len(ratios) else None

    baseline_cpu, planner_cpu = (
        columns["cpu"].sum() / max(columns["solved"].sum(), 1) for columns in (baseline, planner)
    )
    is_near_miss = baseline["solved"] & ~baseline["arrived"]
    cpu_times = [baseline_cpu, planner_cpu, baseline_cpu / planner_cpu]
    return {
        "cases": len(baseline["cpu"]),
        **{name: int(baseline[name].sum()) for name in ("converged", "solved", "arrived")},
        "solved by the planner": int(planner["solved"].sum()),
        "simulated time / planner's: min, median, max": summarize_ratios(baseline["arrived"]),
        "reported time / planner's, for near misses": summarize_ratios(is_near_miss),
        "CPU s per solved case: baseline, planner, ratio": cpu_times,
        "median CPU s: baseline, planner": [np.median(baseline["cpu"]), np.median(planner["cpu"])],
    }


def format_summary(result: Result, indent: str = "") -> str:
    return "\n".join(
        f"{name}\n{format_summary(value, '  ')}"
        if isinstance(value, dict)
        else f"{indent + name:<50}{'none' if value is None else np.round(value, 5)}"
        for name, value in result.items()
    )


if __name__ == "__main__":
    Command(benchmark_planning, format_summary).main()
