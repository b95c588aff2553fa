"""The optimal departure and its curve, compared with a dense scan of independent plans."""

import json
from pathlib import Path

import numpy as np

from benchmarks.planning_cases import PlanningCase, generate_cases
from workflows.command import Command, Result


def benchmark_departure(
    *,
    flows: tuple[str, ...] = ("re400", "street", "sea"),
    cases: int = 3,
    days: float = 14.0,
) -> Result:
    """Optimise each case's departure, then plan at each point of its curve and midway between.

    Example: python -m benchmarks.departure

    Parameters
    ----------
    flows
        Any unsteady flows, or sea for the tutorial's forecast.
    cases
        The number of cases in each flow.
    days
        The length of the window on the globe. Elsewhere it is one period, or half the record.
    """
    result: Result = {}
    for flow_name in flows:
        flow_cases = list(generate_cases(flow_name, cases))
        flow_cases[0].time_plan(depart_between=(0, 1))  # compiles the kernels
        rows = (_compare_with_scan(case, days) for case in flow_cases)
        cpu_ratios, time_ratios, curve_errors = zip(*rows, strict=True)
        errors = np.concatenate(curve_errors)
        result[Path(flow_name).stem] = {
            "CPU / one plan's: median, max": [np.median(cpu_ratios), max(cpu_ratios)],
            "best time / the scan's: min, max": [min(time_ratios), max(time_ratios)],
            "curve points": len(errors),
            "median curve error": np.median(abs(errors)),
            "points over 1 % too slow, or missing": int((errors > 0.01).sum()),
            "curve error: min, max": [errors.min(), errors[np.isfinite(errors)].max()],
        }
    return result


def _compare_with_scan(case: PlanningCase, days: float) -> tuple[float, float, np.ndarray]:
    """Return the ratio of CPU times, the ratio of best times, and the curve's relative errors."""
    flow = case.flow
    last_departure = 86400 * days if flow.on_globe else flow.period or flow.end / 2
    best, cpu_time = case.time_plan(depart_between=(0, last_departure))
    is_sample = best.departures["t0"] != best.t0
    t0, curve = best.departures["t0"][is_sample], best.departures["time"][is_sample]
    scan_t0 = np.append(t0, (t0[1:] + t0[:-1]) / 2)
    plans, scan_cpu_times = zip(*map(case.time_plan, scan_t0), strict=True)
    times = np.array([plan.time for plan in plans])
    errors = np.nan_to_num(curve, nan=np.inf) / times[: len(t0)] - 1
    is_solved = np.isfinite(times)
    cpu_ratio = cpu_time / np.mean(scan_cpu_times, where=is_solved)
    return cpu_ratio, best.time / np.nanmin(times), errors[is_solved[: len(t0)]]


if __name__ == "__main__":
    Command(benchmark_departure, lambda result: json.dumps(result, indent=1)).main()
