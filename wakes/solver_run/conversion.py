"""Conversion of a finished run to a `Flow`, with its fields, obstacles, results and tables."""

import math

import numpy as np

from solver.case import Case
from wakes.flow import Flow
from wakes.kinds import FlowKind
from wakes.solver_run.body_history import BodyHistory
from wakes.solver_run.convergence import Classification
from wakes.solver_run.force_history import ForceHistory
from wakes.solver_run.obstacles import fit_moving_obstacles, fit_static_obstacles
from wakes.solver_run.recording import Recording, blend_periods


def convert_to_flow(
    recording: Recording,
    forces: ForceHistory,
    classification: Classification,
    mesh_history: list[list[float]],
    stored_rows: np.ndarray,
) -> Flow:
    """Return the flow of one frame, one period or one record, according to `classification`.

    `mesh_history` is `WakeRun.mesh_history`. The mask `stored_rows` selects the steps that the
    tables of forces and bodies keep.
    """
    simulation, case = recording.simulation, recording.simulation.case
    period, is_steady = classification.period, classification.regime == "steady"
    duration = period or (0.0 if is_steady else recording.record_duration)
    end = _choose_end_time(case, recording.times[-1], duration, bool(period))
    start, last_force_time = end - duration, min(end, forces.times[-1])

    if period:
        velocity, pressure = recording.fit_periodic_fields(period, end)
        force_statistics, t = forces.compute_periodic_statistics(period)
    else:
        velocity, pressure = (
            recording.fit_steady_fields() if is_steady else recording.fit_record_fields(end)
        )
        force_statistics, t = forces.compute_statistics(
            min(start, last_force_time), last_force_time
        )
    body_history = BodyHistory(simulation)
    statistics = zip(force_statistics, body_history.compute_statistics(t), strict=True)
    bodies = [of_forces | of_motion for of_forces, of_motion in statistics]

    def get_poses(t: np.ndarray) -> np.ndarray:
        if period:
            return blend_periods(body_history.get_poses, t / duration, duration, end)
        return body_history.get_poses(start + t)

    if is_steady or not case.moves:
        final_poses = body_history.get_poses(np.array([last_force_time]))[..., 0]
        obstacles = fit_static_obstacles(case, final_poses)
    else:
        obstacles = fit_moving_obstacles(case, get_poses, duration, bool(period))

    # In the flow's own time, starting with the layout that was current at t = 0.
    patches = np.array(mesh_history) - np.array([start, 0, 0, 0, 0, 0])
    patches = patches[patches[:, 0] >= patches[patches[:, 0] <= 0, 0].max(initial=-math.inf)]
    mesh = simulation.mesh
    return Flow(
        name="",
        kind=FlowKind.COMPUTED,
        field=velocity,
        pressure_field=pressure,
        period=period,
        duration=None if period or is_steady else duration,
        bounds=mesh.grids.get_extent(0, mesh.grids.root),
        obstacles=obstacles,
        results={
            **classification._asdict(),
            **bodies[0],
            "bodies": bodies,
            "blockage": case.blockage,
            "scale": case.breadth,
            "cells": mesh.cell_count,
            "ranks": simulation.backend.ranks,
            "cell_steps": simulation.cell_updates,
            "start_time": start,
            "end_time": simulation.time,
        },
        tables={
            "forces": np.array(simulation.force_history)[stored_rows],
            "bodies": body_history.table[stored_rows],
            "mesh": patches,
        },
    )


def _choose_end_time(case: Case, latest_time: float, duration: float, is_periodic: bool) -> float:
    """End the stored interval so that it starts with a period of the motion, keeping its phase."""
    end = case.end_time or latest_time
    if case.period and (is_periodic or not case.end_time):
        return math.floor((end - duration) / case.period + 1e-9) * case.period + duration
    return end
