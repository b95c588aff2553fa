"""Statistics over training runs that differ only in their seed."""

import numpy as np

from workflows.command import Result

_FRACTION_KEYS = {"success_rate", "on_station"}  # whose intervals are clipped to [0, 1]


def aggregate_seeds(results: list[Result]) -> Result:
    """Return each seed's result, and the mean, 95 % interval and range of each float entry.

    A seed with a non-finite value, such as a mean time without arrivals, is excluded from the
    statistics of that entry.
    """
    keys = [key for key, value in results[0].items() if isinstance(value, float)]
    samples = {
        key: _collect_finite_values(results, key)
        for key in keys
        if key != "reachable_fraction"  # which does not depend on the seed
    }
    intervals = {key: compute_mean_interval(values) for key, values in samples.items()}
    for key in intervals.keys() & _FRACTION_KEYS:
        intervals[key] = intervals[key].clip(0, 1)
    results_by_flow = zip(*(result["flows"] for result in results), strict=True)
    return {
        "seeds": results,
        "policies": [result["policy"] for result in results],
        "merit": results[0]["merit"],
        "in_sample": results[0]["in_sample"],
        "flows": [_average_flow_results(flow_results) for flow_results in results_by_flow],
        **{key: float(values.mean()) for key, values in samples.items()},
        "intervals": {key: interval.tolist() for key, interval in intervals.items()},
        "ranges": {
            key: [float(min(values)), float(max(values))] for key, values in samples.items()
        },
    }


def compute_mean_interval(values: np.ndarray) -> np.ndarray:
    """Return Student's 95 % confidence interval (low, high) of the mean along the first axis.

    It is NaN for a single value.
    """
    from scipy.special import stdtrit  # slow to import

    count = len(values)
    std = values.std(axis=0, ddof=1) if count > 1 else np.nan
    half_width = stdtrit(count - 1, 0.975) * std / np.sqrt(count)
    return np.array([values.mean(axis=0) - half_width, values.mean(axis=0) + half_width])


def _collect_finite_values(results: list[Result], key: str) -> np.ndarray:
    """Return the finite values of `key`, or a single NaN if there are none."""
    values = np.array([result[key] for result in results])
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.array([np.nan])


def _average_flow_results(results: tuple[Result, ...]) -> Result:
    """Return one flow's success rate and metric, averaged over the seeds."""
    keys = "success_rate", results[0]["merit"]
    means = {key: float(np.mean([result[key] for result in results])) for key in keys}
    return {"flow": results[0]["flow"], "in_sample": results[0]["in_sample"], **means}
