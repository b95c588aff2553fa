"""The figure of `train --seeds`: the learning curves, and each seed's test results."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import navigation
from navigation import Policy
from solver.common.outputs import get_source_key
from wakes.plotting import PATH_COLORS, format_label
from workflows.command import Result
from workflows.figures.output import create_figure, save_figure
from workflows.figures.policy import format_training_title, get_smoothing_window
from workflows.runners.seed_statistics import compute_mean_interval

SEED_COLOR, MEAN_COLOR = PATH_COLORS[:2]
_DIMENSION_BY_METRIC = {"penalised_time": "time", "mean_distance": "length"}


def draw_seeds(result: Result, path: Path, force: bool = False) -> Path:
    """Save the figure of a result from `aggregate_seeds`, and return `path`."""
    source_key = get_source_key(result["policies"][0], path.parent)
    return save_figure(create_seeds_figure(result), path, source_key, force)


def create_seeds_figure(result: Result) -> Figure:
    """Return three panels: the learning curves, the test metric and the test success rate."""
    policies = [navigation.load_policy(path) for path in result["policies"]]
    figure = create_figure(10, 3.3)
    curve_axes, metric_axes, success_axes = figure.subplots(1, 3, width_ratios=(2, 1, 1))
    _draw_learning_curves(curve_axes, policies)

    seeds, metric = [policy.training["seed"] for policy in policies], result["merit"]
    unit = result["seeds"][0]["units"].get(_DIMENSION_BY_METRIC.get(metric), "")
    for axes, key, factor, label in (
        (metric_axes, metric, 1, format_label(f"test {metric.replace('_', ' ')}", unit)),
        (success_axes, "success_rate", 100, "test success rate, %"),
    ):
        values = [factor * seed_result[key] for seed_result in result["seeds"]]
        axes.plot(seeds, values, "o", color=SEED_COLOR)
        axes.axhline(factor * result[key], color=MEAN_COLOR)
        low, high = np.multiply(factor, result["intervals"][key])
        axes.axhspan(low, high, color=MEAN_COLOR, alpha=0.25, linewidth=0)
        axes.set(xlabel="seed", ylabel=label)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.ticklabel_format(useOffset=False)
    title = f"{format_training_title(policies[0])}: each seed, the mean, and its 95 % interval"
    figure.suptitle(
        f"{title} (in-sample)" if result["in_sample"] else title, fontsize=11, wrap=True
    )
    return figure


def _draw_learning_curves(axes: Axes, policies: list[Policy]) -> None:
    """Draw each seed's curve and their mean with its interval, on a common grid of steps."""
    curves = [policy.learning_curve(get_smoothing_window(policy)) for policy in policies]
    if curves := [curve for curve in curves if len(curve["step"])]:
        steps = np.linspace(max(curve["step"][0] for curve in curves), policies[0].steps, 200)
        returns = np.array([np.interp(steps, curve["step"], curve["reward"]) for curve in curves])
        axes.plot(steps / 1e6, returns.T, color="0.6", linewidth=0.5)
        axes.plot(steps / 1e6, returns.mean(axis=0), color=MEAN_COLOR)
        low, high = compute_mean_interval(returns)
        axes.fill_between(steps / 1e6, low, high, color=MEAN_COLOR, alpha=0.25, linewidth=0)
    axes.set(xlabel="environment steps, millions", ylabel="training episode return")
