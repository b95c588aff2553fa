"""Sensor noise, and the best probe spacing.

Beyond the paper. Each of ego-gradient's two probes measures each velocity component with
independent Gaussian noise at every step. The gradient is their finite difference, so a wider
spacing has less noise but more truncation error. A policy is trained at Re 400 for each noise level
and spacing, and those trained without noise are also evaluated with it.
"""

import pandas as pd
from matplotlib.figure import Figure

from wakes.plotting import format_label
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import ANSWER, Claim, Statement, format_mean_and_range
from workflows.studies.engine.findings import Findings, Plate, pick, select_rows
from workflows.studies.engine.jobs import EvaluateJob, TrainJob
from workflows.studies.engine.scales import Scale

GOAL = "target"


def jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        policy.tested(noise=test_noise)
        for spacing in scale.spacings
        for noise in scale.noises
        for policy in scale.policies("ego-gradient", noise=noise, probe_spacing=spacing)
        for test_noise in ([noise] if noise else scale.noises)
    ]


def findings(scale: Scale) -> Findings:
    table = pd.DataFrame(
        job.build_row(
            spacing=job.task.probe_spacing,
            noise=job.task.noise,
            trained_noise=job.policy.task.noise,
        )
        for job in jobs(scale)
        if isinstance(job.policy, TrainJob)
    )
    matched_runs = table[table.noise == table.trained_noise]
    noise_free_runs = select_rows(table, trained_noise=0)
    caption = (
        "ego-gradient with sensor noise: the mean and range over seeds. A policy that often fails "
        "is timed only on its easier cases."
    )
    figure = _create_figure(matched_runs, noise_free_runs, scale)
    return Findings(
        table,
        _test_claims(matched_runs, noise_free_runs, scale),
        [Plate("success", figure, caption, [scale.learner])],
        [_format_best_spacings(matched_runs, scale)],
    )


def _test_claims(
    matched_runs: pd.DataFrame, noise_free_runs: pd.DataFrame, scale: Scale
) -> list[Claim]:
    def state_question(text: str) -> Statement:
        return Statement(text, "open", scale.learner, ANSWER)

    default_spacing, *wider_spacings = scale.spacings
    default_text, claims = scale.format_length(default_spacing), []
    for noise in scale.noises[1:]:
        text = f"With probes {default_text} apart and noise {noise:g}, is success above 90 %?"
        rates = pick(matched_runs, noise=noise, spacing=default_spacing)
        claims.append(state_question(text).above(rates, 0.9))

    noise = scale.noises[-1]
    default_rates = pick(matched_runs, noise=noise, spacing=default_spacing)
    for spacing in wider_spacings:
        text = f"At noise {noise:g}, do probes {scale.format_length(spacing)} apart"
        question = state_question(f"{text} beat those {default_text} apart?")
        rates = pick(matched_runs, noise=noise, spacing=spacing)
        claims.append(question.exceeds(rates, default_rates))
    text = f"At noise {noise:g} and spacing {default_text}, does it help to train with the noise?"
    noise_free_rates = pick(noise_free_runs, noise=noise, spacing=default_spacing)
    return [*claims, state_question(text).exceeds(default_rates, noise_free_rates)]


def _format_best_spacings(matched_runs: pd.DataFrame, scale: Scale) -> str:
    parts = []
    for noise, runs in matched_runs.groupby("noise"):
        spacing = runs.groupby("spacing").success_rate.mean().idxmax()
        rate = format_mean_and_range(pick(runs, spacing=spacing))
        time = format_mean_and_range(pick(runs, "mean_time", spacing=spacing), scale.units.time)
        parts.append(f"{scale.format_length(spacing)} at noise {noise:g}, with {rate} in {time}")
    return (
        f"The spacing with the highest mean success rate is {'; '.join(parts)}. "
        "Where the ranges in the figure overlap, the seeds do not determine the order."
    )


def _create_figure(
    matched_runs: pd.DataFrame, noise_free_runs: pd.DataFrame, scale: Scale
) -> Figure:
    figure, ((success_axes, time_axes, transfer_axes),) = drawing.panels(1, 3, 3.6, 3.4)
    for axes, table, column in (
        (success_axes, matched_runs, "success_rate"),
        (time_axes, matched_runs, "mean_time"),
        (transfer_axes, noise_free_runs, "success_rate"),
    ):
        table = table.assign(
            noise_index=table.noise.map(scale.noises.index),
            mean_time=table.mean_time / scale.time_unit[0],
        )
        for spacing, color in zip(scale.spacings, drawing.PALETTE, strict=False):
            runs, label = select_rows(table, spacing=spacing), scale.format_length(spacing)
            drawing.draw_band(axes, runs, "noise_index", column, color, f"spacing {label}")
        axes.set_xticks(range(len(scale.noises)), [f"{noise:g}" for noise in scale.noises])
        axes.set_xlabel(format_label("sensor noise", scale.units.speed))
    success_axes.set(title="trained with the noise", **drawing.SUCCESS_AXIS)
    time_axes.set(title="trained with the noise", ylabel=drawing.format_time_label(scale))
    transfer_axes.set(title="trained without noise", **drawing.SUCCESS_AXIS)
    drawing.add_top_legend(figure, success_axes)
    return figure
