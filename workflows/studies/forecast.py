"""Controllers under forecast error.

Beyond the paper. The true flow is always the same, at Re 400. A forecast is that flow plus random
eddies, which are divergence-free and vanish at obstacles. Its error is their rms speed divided by
the swimmer's. Each controller is computed from the forecast alone, and then runs in the true flow:
an open-loop route, the same route replanned at intervals from the true pose, a map that is queried
at the true position, and policies that were trained in the forecast and observe the true flow.

Each run has its own forecast, training seed and start positions, which all controllers share, so
the tests are paired by run. There is one target, since a map has only one. Times are compared with
the optimum in the true flow.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import navigation
from navigation.task.areas import Box, Disc
from navigation.task.cases import is_in_free_space
from solver.common.quantities import format_duration
from wakes.statistics import generate_quasirandom_points
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import (
    ANSWER,
    SUCCESS_THRESHOLD,
    Claim,
    Statement,
    format_mean_and_range,
)
from workflows.studies.engine.findings import Findings, Plate, pick, select_rows
from workflows.studies.engine.forecast_jobs import (
    MAP,
    OPEN_LOOP,
    REPLANNING,
    Forecast,
    ForecastPlanJob,
    ForecastTrainJob,
)
from workflows.studies.engine.jobs import Job, get_wake_jobs, load_flow
from workflows.studies.engine.planning_jobs import PlanJob
from workflows.studies.engine.scales import COMPARED_SENSORS, Scale

GOAL = "target"
# In the task's length and time scales.
EDDY_SIZE, EDDY_LIFETIME, REPLANNING_INTERVAL = 1.0, 2.0, 2.0
ERROR_SAMPLE_COUNT = 5000  # points at which a forecast's error is measured
CONTROLLER_COLORS = {OPEN_LOOP: "#d55e00", REPLANNING: "#e69f00", MAP: "#009e73"}
CONTROLLER_COLORS |= {sensors: drawing.SENSOR_COLORS[sensors] for sensors in COMPARED_SENSORS}
FAILURE_OUTCOMES = ("collided", "left", "timeout", "missed", "unplanned")


def jobs(scale: Scale) -> list[Job]:
    return [
        job
        for run in _create_runs(scale).values()
        for job in (run, *_create_train_jobs(scale, run), *_create_optimum_jobs(run))
    ]


def findings(scale: Scale) -> Findings:
    rows, true_flow = [], load_flow(scale.wake_name)
    for (error, run_index), run in _create_runs(scale).items():
        optimal_times = np.array([job.load().time for job in _create_optimum_jobs(run)])
        results = run.load()
        for job in _create_train_jobs(scale, run):
            evaluation = navigation.evaluate(job.load(), true_flow, run.build_cases(), margin=0)
            results[job.task.sensors] = evaluation.outcome, evaluation.time
        condition = {"error": error, "run": run_index} | _measure_error(run)
        rows += [
            {"steering": name} | condition | _summarize_outcomes(*results[name], optimal_times)
            for name in CONTROLLER_COLORS
            if name in results
        ]
    table = pd.DataFrame(rows)
    caption = (
        "Each run, and the mean. Times cover only arrivals, so a controller that often fails is "
        "timed on its easier cases."
    )
    plate = Plate("errors", _create_figure(table, scale), caption, [scale.learner])
    return Findings(table, _test_claims(table, scale), [plate], _format_notes(table, scale))


def _create_runs(scale: Scale) -> dict[tuple[float, int], ForecastPlanJob]:
    """Return a job for each error and run index, with one target and the planner's arrival rule."""
    assert scale.task.target is not None
    target = Disc(centre=scale.task.target.centre, radius=0)
    task = scale.task.replace(target=target, arrival="anywhere")
    name, scales, case_count = scale.wake_name, scale.task.scales, scale.journeys
    is_unbounded = not get_wake_jobs(name) and not np.isfinite(load_flow(name).bounds).all()
    bounds = task.get_limits(load_flow(name)) if is_unbounded else None
    size, lifetime = EDDY_SIZE * scales.length, EDDY_LIFETIME * scales.time
    return {
        (error, index): ForecastPlanJob(
            Forecast(name, error * task.speed, size, lifetime, index, bounds),
            task,
            range(index * case_count, (index + 1) * case_count),
            REPLANNING_INTERVAL * scales.time,
        )
        for error in scale.errors
        for index in range(scale.seeds * scale.forecasts)
    }


def _create_train_jobs(scale: Scale, run: ForecastPlanJob) -> list[ForecastTrainJob]:
    """Train for the entire target area, since with one target some seeds never find it."""
    scale = scale.replace(task=scale.task.replace(arrival="anywhere"))
    templates = (scale.policies(sensors)[0] for sensors in COMPARED_SENSORS)
    seed = run.forecast.seed
    return [
        ForecastTrainJob(job.flows, job.task, job.training.replace(seed=seed), run.forecast)
        for job in templates
    ]


def _create_optimum_jobs(run: ForecastPlanJob) -> list[PlanJob]:
    return [PlanJob(run.forecast.flow, index, run.task) for index in run.case_indices]


def _measure_error(run: ForecastPlanJob) -> dict[str, float]:
    """Return the rms error in free space, relative to the swimmer's speed and the current's std."""
    true_flow, task = load_flow(run.forecast.flow), run.task
    unit_x, unit_y, unit_t = generate_quasirandom_points(ERROR_SAMPLE_COUNT)
    limits = task.get_limits(true_flow)
    x, y = Box(x=limits[:2], y=limits[2:]).sample_points(unit_x, unit_y)
    points = np.array([x, y, unit_t * (true_flow.period or true_flow.duration or 0.0)])
    points = points[:, is_in_free_space(true_flow, task, x, y)]
    true_velocity, forecast_velocity = (
        [1, 1j] @ flow.velocity(*points) for flow in (true_flow, run.forecast.load())
    )
    rms_error = np.sqrt(np.mean(abs(forecast_velocity - true_velocity) ** 2))
    std = true_velocity.std()
    return {
        "measured_error": rms_error / task.speed,
        "error_over_variation": rms_error / std if std > 1e-6 * task.speed else np.nan,
    }


def _summarize_outcomes(
    outcomes: np.ndarray, times: np.ndarray, optimal_times: np.ndarray
) -> dict[str, float]:
    is_compared = (outcomes == "arrived") & (optimal_times > 0)
    time_ratio = np.nan
    if is_compared.any():
        time_ratio = times[is_compared].sum() / optimal_times[is_compared].sum()
    return {
        "cases": len(optimal_times),
        "solvable": np.isfinite(optimal_times).sum(),
        "success_rate": np.mean(outcomes == "arrived"),
        "time_ratio": time_ratio,
    } | {outcome: (outcomes == outcome).sum() for outcome in FAILURE_OUTCOMES}


def _test_claims(table: pd.DataFrame, scale: Scale) -> list[Claim]:
    def state_question(text: str, controller: str, unit: str = "%") -> Statement:
        learner = scale.learner if controller in COMPARED_SENSORS else "none"
        return Statement(text, "open", learner, ANSWER, unit)

    controllers, claims = list(table.steering.unique()), []
    reference = MAP if MAP in controllers else REPLANNING
    comparisons = [(REPLANNING, OPEN_LOOP), *([(MAP, REPLANNING)] if reference == MAP else [])]
    comparisons += [(sensors, reference) for sensors in COMPARED_SENSORS]
    for error in scale.errors:
        runs = select_rows(table, error=error)
        rates, ratios = (
            {name: pick(runs, column, steering=name) for name in controllers}
            for column in ("success_rate", "time_ratio")
        )
        prefix = f"At an error of {100 * error:g} %, does"
        if error:
            for name in controllers:
                text = f"{prefix} {name} arrive in over {100 * SUCCESS_THRESHOLD:g} % of the cases?"
                claims.append(state_question(text, name).above(rates[name], SUCCESS_THRESHOLD))
            for name, other in comparisons:
                text = f"{prefix} {name} arrive more often than {other}? (the difference)"
                claims.append(state_question(text, name).above(rates[name] - rates[other], 0))
        for name in COMPARED_SENSORS:
            text = f"{prefix} {name} take longer than {reference}? (the ratio, where both arrive)"
            claims.append(
                state_question(text, name, "×").above(ratios[name] / ratios[reference], 1)
            )
    return claims


def _format_notes(table: pd.DataFrame, scale: Scale) -> list[str]:
    scales = scale.task.scales
    lifetime, interval = (
        format_duration(duration * scales.time, scale.units.time)
        for duration in (EDDY_LIFETIME, REPLANNING_INTERVAL)
    )
    exact_runs, worst_runs = (
        select_rows(table, error=scale.errors[index], steering=OPEN_LOOP) for index in (0, -1)
    )
    return [
        f"The eddies' size is {scale.format_length(EDDY_SIZE * scales.length)} and their lifetime "
        f"{lifetime}, but they are steady or periodic if the flow is. Routes are replanned every "
        f"{interval}. In the region, the largest error measures "
        f"{format_mean_and_range(worst_runs.measured_error)} of the swimmer's speed, and "
        f"{format_mean_and_range(worst_runs.error_over_variation)} of the current's standard "
        "deviation.",
        f"Runs × cases at each error: {len(exact_runs)} × {scale.journeys}. In the true flow the "
        f"planner solves {exact_runs.solvable.sum()} of the {exact_runs.cases.sum()}.",
    ]


def _create_figure(table: pd.DataFrame, scale: Scale) -> Figure:
    figure, ((success_axes, time_axes),) = drawing.panels(1, 2, 4.4, 3.4)
    for index, (name, runs) in enumerate(table.groupby("steering", sort=False)):
        x, color = runs.error.map(scale.errors.index) + 0.07 * (index - 2), CONTROLLER_COLORS[name]
        for axes, values in (success_axes, 100 * runs.success_rate), (time_axes, runs.time_ratio):
            axes.plot(x, values, "o", color=color, markersize=3, alpha=0.4)
            axes.plot(values.groupby(x).mean(), "_-", color=color, label=name)
    for axes in success_axes, time_axes:
        axes.set_xticks(range(len(scale.errors)), [f"{100 * error:g}" for error in scale.errors])
        axes.set_xlabel("forecast error, % of the swimmer's speed")
    success_axes.set(**drawing.SUCCESS_AXIS)
    time_axes.set(ylabel="time / optimal time")
    drawing.add_top_legend(figure, success_axes)
    return figure
