"""Rotating the flow relative to the compass.

Fig. 5A and B of the paper. Policies trained at Re 400 are evaluated with the flow, the starts and
the targets all rotated by one angle. This is implemented by rotating the compass, which egocentric
observations do not contain. As a check, at one angle the flow itself is rotated and resampled.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import navigation
import wakes
from navigation.task.cases import is_in_free_space
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Claim, Statement, format_mean_and_range
from workflows.studies.engine.findings import Findings, Plate, pick, select_rows, table_of
from workflows.studies.engine.jobs import EvaluateJob, load_flow
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, Scale

GOAL = "target"
FLOW_ROTATION = -30.0  # degrees, for the check with the resampled flow
# The check's tolerance in the success rate. Resampling perturbs paths and changes a few outcomes.
RESAMPLING_TOLERANCE = 0.05
# The size of the resampled flow: its nodes within the task's region, and its maximum frames.
RESAMPLED_NODE_COUNT, MAX_PERIODIC_FRAMES, MAX_RECORD_FRAMES = 25_000, 48, 400


@dataclasses.dataclass(frozen=True)
class RotatedFlowJob(EvaluateJob):
    """Evaluates with the flow and the cases rotated by `FLOW_ROTATION`, and the compass fixed."""

    @property
    def label(self) -> str:
        return f"turned-{super().label}"

    @property
    def cost(self) -> float:
        return 2.0

    def compute_arrays(self) -> dict[str, Any]:
        rotation, cases = np.exp(1j * np.radians(FLOW_ROTATION)), self.build_cases()
        for column in 0, 4:  # the start and the target
            points = (cases[:, column] + 1j * cases[:, column + 1]) * rotation
            cases[:, column], cases[:, column + 1] = points.real, points.imag
        cases[:, 2] += np.angle(rotation)
        flow = rotate_flow(load_flow(self.flow), self.task, rotation)
        assert not isinstance(self.policy, str)
        return navigation.evaluate(self.policy.load(), flow, cases, region=None).measures


def jobs(scale: Scale) -> list[EvaluateJob]:
    return _create_compass_jobs(scale) + _create_rotated_flow_jobs(scale)


def findings(scale: Scale) -> Findings:
    compass_table = table_of(_create_compass_jobs(scale), "rotation")
    claims = [claim for method in scale.methods for claim in _test_claims(compass_table, method)]
    flow_table = table_of(_create_rotated_flow_jobs(scale)).assign(rotation=FLOW_ROTATION)
    if len(flow_table):
        claims += [
            _compare_rotations(flow_table, compass_table, scale.learner, sensors)
            for sensors in COMPARED_SENSORS
        ]
    caption = "Success rate against the anticlockwise rotation: the mean and range over seeds."
    plate = Plate("success", _create_figure(compass_table, scale), caption, scale.methods)
    table = pd.concat([compass_table.assign(turned="compass"), flow_table.assign(turned="flow")])
    return Findings(table, claims, [plate])


def rotate_flow(flow: wakes.Flow, task: navigation.Task, rotation: complex) -> wakes.Flow:
    """Resample the task's region of `flow`, rotated about the origin.

    `rotation` is a complex number of modulus 1. Everything outside the rotated region is solid.
    """
    left, right, bottom, top = task.get_limits(flow)
    corners = np.add.outer([left, right], [1j * bottom, 1j * top]) * rotation
    spacing = np.sqrt((right - left) * (top - bottom) / RESAMPLED_NODE_COUNT)
    x, y = (
        np.arange(values.min(), values.max() + spacing, spacing)
        for values in (corners.real, corners.imag)
    )
    source = (x + 1j * y[:, None]) / rotation
    clipped_source = source.real.clip(left, right), source.imag.clip(bottom, top)
    max_frames = MAX_PERIODIC_FRAMES if flow.period else MAX_RECORD_FRAMES
    frame_count = min(getattr(flow.field, "frames", MAX_PERIODIC_FRAMES), max_frames)
    times = np.linspace(0, flow.period or flow.duration or 0, frame_count + 1)
    velocity = np.array(
        [rotation * np.tensordot([1, 1j], flow.velocity(*clipped_source, t), 1) for t in times]
    )
    mask_times, mask_task = times if flow.obstacles_move else times[:1], task.replace(margin=0)
    mask = ~np.array(
        [is_in_free_space(flow, mask_task, source.real, source.imag, t) for t in mask_times]
    )
    frame_times, velocity = (None, velocity[0]) if flow.steady else (times, velocity)
    rotated = wakes.from_arrays(
        x, y, velocity.real, velocity.imag, frame_times, period=flow.period, mask=mask
    )
    return dataclasses.replace(rotated, unit_system=flow.unit_system)


def _create_compass_jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        policy.tested(rotation=angle)
        for method in scale.methods
        for sensors in COMPARED_SENSORS
        for policy in scale.policies(sensors, method=method)
        for angle in scale.angles
    ]


def _create_rotated_flow_jobs(scale: Scale) -> list[EvaluateJob]:
    if scale.flow and load_flow(scale.flow).on_globe:
        return []  # rotating longitude and latitude does not preserve distances
    policies = (policy for sensors in COMPARED_SENSORS for policy in scale.policies(sensors))
    return [RotatedFlowJob(policy, scale.wake_name, policy.task) for policy in policies]


def _test_claims(table: pd.DataFrame, method: str) -> list[Claim]:
    geo, ego = (select_rows(table, learner=method, sensors=s) for s in COMPARED_SENSORS)
    claims = [
        Statement(f"geo collapses at {angle:+}°", "nearly 0", method).below(
            pick(geo, rotation=angle), 0.2
        )
        for angle in (-30, 30)
    ]
    rates_by_seed = ego.groupby("seed").success_rate
    max_change = (rates_by_seed.max() - rates_by_seed.min()).max()
    statement = Statement("ego-gradient is unchanged at every angle", "invariant", method)
    measured = f"changes by at most {100 * max_change:.1f} points"
    return [
        *claims,
        statement.exactly(max_change < 0.01, measured, "under 1 point, for every seed"),
    ]


def _compare_rotations(
    flow_table: pd.DataFrame, compass_table: pd.DataFrame, method: str, sensors: str
) -> Claim:
    rates = pick(flow_table, sensors=sensors)
    expected = pick(compass_table, learner=method, sensors=sensors, rotation=FLOW_ROTATION)
    text = f"With the flow itself rotated by {FLOW_ROTATION:g}°, {sensors} does as with the compass"
    return Statement(text, "the same", method).exactly(
        np.abs(rates - expected).max() < RESAMPLING_TOLERANCE,
        f"{format_mean_and_range(rates)} against {format_mean_and_range(expected)}",
        f"within {100 * RESAMPLING_TOLERANCE:g} points, for every seed",
    )


def _create_figure(table: pd.DataFrame, scale: Scale) -> Figure:
    figure, grid = drawing.panels(1, len(scale.methods), 4.6, 3.2, sharey=True)
    for axes, method in zip(grid.flat, scale.methods, strict=True):
        for sensors in COMPARED_SENSORS:
            runs = select_rows(table, learner=method, sensors=sensors)
            color = drawing.SENSOR_COLORS[sensors]
            drawing.draw_band(axes, runs, "rotation", "success_rate", color, sensors)
        axes.set(title=METHOD_LABELS[method], xlabel="rotation, degrees", **drawing.SUCCESS_AXIS)
        axes.label_outer()
    drawing.add_top_legend(figure, axes)
    return figure
