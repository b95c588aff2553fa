"""Viscous decay of the vortices.

Supplementary Fig. 5 of the paper. One vortex is tracked downstream in each wake from x = −4. An
Oseen vortex of circulation Γ has the peak vorticity ω with 1/ω = 1/ω₀ + 4π t / (Γ Re). Its initial
peak and circulation are those measured at the first point, so no parameter is fitted.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import ndimage

from wakes import Flow
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Statement
from workflows.studies.engine.findings import Findings, Plate, select_rows
from workflows.studies.engine.jobs import Job, WakeJob, load_flow
from workflows.studies.engine.scales import REYNOLDS_NUMBERS, Scale

PAPER_FLOWS_ONLY = True
START_X, END_X = -4.0, -20.0  # of the tracking
SAMPLE_SPACING, TIME_STEP = 0.03, 0.5
CONVECTION_SPEED = 0.85  # approximate; it only predicts where to search at the next step
SEARCH_RADIUS = 0.7  # around that prediction, for the peak
# The circulation is integrated within the contour at this fraction of the peak. An Oseen vortex has
# the same fraction of its circulation outside it, which is corrected for.
CONTOUR_FRACTION = 0.02


def jobs(scale: Scale) -> list[Job]:
    return [WakeJob(f"re{re}") for re in REYNOLDS_NUMBERS]


def findings(scale: Scale) -> Findings:
    table = pd.concat(
        track_vortex(load_flow(f"re{re}"), re).assign(re=re) for re in REYNOLDS_NUMBERS
    )
    track = select_rows(table, re=400)
    first_peak, last_peak = track.peak.iloc[[0, -1]]
    max_error = (track.peak / track.oseen_peak - 1).abs().max()
    claims = [
        Statement("At Re 400, gradients decay downstream", "they decay").exactly(
            last_peak < 0.75 * first_peak,
            f"peak vorticity falls from {first_peak:.1f} to {last_peak:.1f}",
            f"by over a quarter from x = {START_X:g} to {END_X:g}",
        ),
        Statement("They decay as an Oseen vortex does", "illustrated by it").exactly(
            max_error < 0.2, f"the peak differs by at most {100 * max_error:.0f} %", "within 20 %"
        ),
    ]
    caption = "One tracked vortex in each wake (solid), and the Oseen vortex (dashed)."
    return Findings(table, claims, [Plate("vortices", _create_figure(table), caption)])


def track_vortex(flow: Flow, re: float) -> pd.DataFrame:
    """Track the strongest anticlockwise vortex that passes `START_X` in the first 6 time units.

    The columns are its `age`, `x`, `y`, `peak` vorticity and `circulation`, and the `oseen_peak`.
    """
    times, y_samples = np.arange(0, 6, 0.05), np.arange(-2, 2, SAMPLE_SPACING)
    section = flow.vorticity(START_X, y_samples, times[:, None])
    time_index, y_index = np.unravel_index(section.argmax(), section.shape)
    start_time, x, y, age = times[time_index], START_X, float(y_samples[y_index]), 0.0
    offsets = np.arange(-1.8, 1.8, SAMPLE_SPACING)
    is_searched = np.hypot(offsets, offsets[:, None]) < SEARCH_RADIUS
    rows = []
    while x > END_X and start_time + age <= (flow.duration or 200):
        vorticity = flow.vorticity(x + offsets, y + offsets[:, None], start_time + age)
        j, i = np.unravel_index((vorticity * is_searched).argmax(), vorticity.shape)
        x, y, peak = x + float(offsets[i]), y + float(offsets[j]), vorticity[j, i]
        labels, _ = ndimage.label(vorticity > CONTOUR_FRACTION * peak)
        core = vorticity[labels == labels[j, i]]
        circulation = core.sum() * SAMPLE_SPACING**2 / (1 - CONTOUR_FRACTION)
        rows.append({"age": age, "x": x, "y": y, "peak": peak, "circulation": circulation})
        x, age = x - CONVECTION_SPEED * TIME_STEP, age + TIME_STEP
    track = pd.DataFrame(rows)
    growth_rate = 4 * np.pi / (track.circulation[0] * re)  # of 1 / peak
    return track.assign(oseen_peak=1 / (1 / track.peak[0] + growth_rate * track.age))


def _create_figure(table: pd.DataFrame) -> Figure:
    figure, ((peak_axes, circulation_axes),) = drawing.panels(1, 2, 4.6, 3.3)
    for re, color in zip(REYNOLDS_NUMBERS, drawing.PALETTE, strict=True):
        track = select_rows(table, re=re)
        peak_axes.plot(-track.x, track.peak, color=color, label=f"Re {re}")
        peak_axes.plot(-track.x, track.oseen_peak, "--", color=color, linewidth=1)
        circulation_axes.plot(-track.x, track.circulation, color=color)
    peak_axes.set(ylabel="peak vorticity, U / D")
    circulation_axes.set(ylabel="circulation, U D")
    for axes in peak_axes, circulation_axes:
        axes.set(xlabel="distance downstream, D", ylim=(0, None))
        axes.grid(alpha=0.25)
    drawing.add_top_legend(figure, peak_axes)
    return figure
