"""The preferred headings of a policy.

Fig. 6G and H of the paper. At each position, for the start map's target and phase, a preferred
heading is a stable zero of the turn rate as a function of the heading. The paper's equation 4 gives
two optimal headings across a uniform stream toward the wake: for minimum time and minimum drift.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from navigation.rollout.batch import SwimmerBatch
from navigation.sensors.base import wrap_angle
from optimal_control.closed_forms import TIME_OPTIMAL_HEADING, drift_optimal_heading
from wakes.plotting import draw_flow
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Claim, Statement
from workflows.studies.engine.findings import Findings, Plate, pick
from workflows.studies.engine.jobs import TrainJob, load_flow
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, Scale
from workflows.studies.engine.start_grid import StartGrid

PAPER_FLOWS_ONLY = True
GRID = StartGrid(spacing=1.0, heading_count=120)
HEADING_TOLERANCE = np.radians(10)  # within which a heading matches an optimal one
HEADING_COLORS = {
    "other": "0.15",
    "time-optimal": drawing.PALETTE[2],
    "drift-optimal": drawing.PALETTE[4],
}


def jobs(scale: Scale) -> list[TrainJob]:
    return [
        job
        for method in scale.methods
        for sensors in COMPARED_SENSORS
        for job in scale.with_more_seeds(method).policies(sensors, method=method)
    ]


def findings(scale: Scale) -> Findings:
    figure, grid = drawing.panels(len(scale.methods), len(COMPARED_SENSORS), 5.6, 3.0)
    rows, position_count = [], GRID.build_positions()[0].size
    for job in jobs(scale):
        headings, sensors = _find_preferred_headings(job), job.task.sensors
        counts = headings.groupby(["x", "y"]).size()
        outside_wake = headings[(headings.x < -14) & (headings.y.abs() > 2.5)]
        rows.append(
            {
                "sensors": sensors,
                "learner": job.method,
                "seed": job.training.seed,
                "headings_per_place": len(headings) / position_count,
                "several": (counts > 1).sum() / position_count,
                "between_the_optima": outside_wake.is_between.mean(),
            }
        )
        if job.training.seed == 0:
            axes = grid[scale.methods.index(job.method), COMPARED_SENSORS.index(sensors)]
            _draw_headings(axes, headings, f"{sensors}, {METHOD_LABELS[job.method]}")
    table = pd.DataFrame(rows)
    claims = [claim for method in scale.methods for claim in _test_claims(table, method)]
    caption = (
        "Preferred headings of the first seed at Re 400. Green is within 10° of equation 4's "
        "minimum-time heading, and orange within 10° of its minimum-drift heading."
    )
    note = "Downstream and outside the wake means x < −14 and |y| > 2.5. The tolerance is 10°."
    return Findings(table, claims, [Plate("headings", figure, caption, scale.methods)], [note])


def find_stable_zeros(turn_rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and the headings at which `turn_rates` decrease through zero.

    Each row is sampled at evenly spaced headings from −π, and is interpolated linearly.
    """
    next_rates = np.roll(turn_rates, -1, axis=1)
    rows, columns = np.nonzero((turn_rates > 0) & (next_rates <= 0))
    before, after = turn_rates[rows, columns], next_rates[rows, columns]
    zero_columns = columns + before / (before - after)
    return rows, wrap_angle(2 * np.pi * zero_columns / turn_rates.shape[1] - np.pi)


def _find_preferred_headings(job: TrainJob) -> pd.DataFrame:
    """Return one row for each preferred heading at each position of `GRID`."""
    batch = SwimmerBatch(load_flow("re400"), job.task, GRID.build_cases(), np.random.default_rng(0))
    turn_rates = job.load().act(batch.readings.T).reshape(-1, GRID.heading_count)
    position_indices, theta = find_stable_zeros(turn_rates)
    x, y = (values.ravel()[position_indices] for values in GRID.build_positions())
    inward = -np.sign(y) * theta  # measured toward the wake
    min_time, min_drift = TIME_OPTIMAL_HEADING, drift_optimal_heading(job.task.speed)
    matches = [abs(inward - optimum) < HEADING_TOLERANCE for optimum in (min_time, min_drift)]
    kind = np.select(matches, ["time-optimal", "drift-optimal"], "other")
    is_between = (min_drift - HEADING_TOLERANCE < inward) & (inward < min_time + HEADING_TOLERANCE)
    return pd.DataFrame({"x": x, "y": y, "theta": theta, "kind": kind, "is_between": is_between})


def _test_claims(table: pd.DataFrame, method: str) -> list[Claim]:
    text = "More positions have several preferred headings for ego-gradient than for geo"
    geo, ego = (pick(table, "several", learner=method, sensors=s) for s in COMPARED_SENSORS)
    claims = [Statement(text, "ego has several", method).exceeds(ego, geo)]
    for sensors in COMPARED_SENSORS:
        text = (
            f"Downstream and outside the wake, {sensors} prefers the headings of equation 4, "
            "or one between them"
        )
        fractions = pick(table, "between_the_optima", learner=method, sensors=sensors)
        claims.append(Statement(text, "mostly", method).above(fractions, 0.5))
    return claims


def _draw_headings(axes: Axes, headings: pd.DataFrame, title: str) -> None:
    draw_flow(axes, load_flow("re400"), (-23.8, 0.8, -5.8, 5.8), pixel_count=60_000)
    drawing.fade_background(axes, 0.45)
    arrows = headings.x, headings.y, np.cos(headings.theta), np.sin(headings.theta)
    colors = list(headings.kind.map(HEADING_COLORS))
    axes.quiver(*arrows, color=colors, scale=1.5, scale_units="xy", width=0.003)
    drawing.draw_targets(axes, *GRID.target)
    axes.set_title(title)
    axes.label_outer()
