"""`WakeRun`: runs a simulation until its wake is classified as steady, periodic or irregular."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from solver.case import Case
from solver.common.checkpoints import Stateful
from solver.errors import ComputationError
from solver.mesh.backend import Backend
from solver.simulation import Simulation
from wakes.flow import Flow
from wakes.solver_run import convergence
from wakes.solver_run.convergence import OBSERVATION_TIME, PERIODIC_TOLERANCE, Classification
from wakes.solver_run.conversion import convert_to_flow
from wakes.solver_run.force_history import ForceHistory
from wakes.solver_run.moving_force_history import create_force_history
from wakes.solver_run.recording import Recording, get_record_duration
from wakes.solver_run.setup_checks import check_setup

FIRST_CHECK_TIME, CHECK_INTERVAL = 10.0, 2.0
# By this time the start-up has decayed, and a slow transient, such as two wakes locking in phase,
# can be detected.
STARTUP_TIME = 150.0
TRANSIENT_TIME_LIMIT = 4000.0
COARSE_AMPLITUDE_TOLERANCE = 0.004  # relative change in a cycle that ends a lone body's transient
MIN_COARSE_BODY_CELLS = 15  # across each body, for the coarse stage to be used


class Schedule(NamedTuple):
    """The limits on the stages of a `WakeRun`, in simulated time."""

    flush_duration: float  # for the wake of the coarse stage to leave the domain
    latest_refinement_time: float
    end_time: float  # at the latest


class WakeRun(Stateful):
    """A simulation that goes through three stages.

    1. Coarse: the transient, without the finest level.
    2. Flush: at full resolution, until the coarse wake has left the domain.
    3. Recording: frames are kept until the flow can be classified.

    Call `start` or `load_state_dict`, then `advance` until `classification` is set, and then
    `build_flow`. All but the last are collective.

    Attributes
    ----------
    refinement_time, recording_start_time
        When stages 2 and 3 begin; infinite while that is not known.
    cycle_changes
        Rows of t and the largest change in velocity over the cycle before it.
    mesh_history
        Rows of (t, level, x_min, x_max, y_min, y_max): every patch, whenever the mesh changes.
    """

    REMEMBER = (
        "simulation",
        "recording",
        "refinement_time",
        "recording_start_time",
        "next_check_time",
        "cycle_changes",
        "mesh_history",
        "convergence_status",
    )

    def __init__(self, case: Case, backend: Backend) -> None:
        check_setup(case)
        self.case, self.schedule = case, _compute_schedule(case)
        coarsening = int(_can_start_coarse(case, self.schedule))
        self.simulation = Simulation(case, backend, coarsening=coarsening)
        self.recording = Recording(self.simulation)
        self.is_single_body = len(case.bodies) == 1  # whose wake has no other to lock on to
        self.refinement_time = math.inf if coarsening else 0.0
        self.recording_start_time = (
            case.end_time - self.recording.retained_duration if case.end_time else math.inf
        )
        self.next_check_time = math.inf if case.is_aperiodic else FIRST_CHECK_TIME * case.time_scale
        self.cycle_changes: list[list[float]] = []
        self.mesh_history: list[list[float]] = []
        self.convergence_status = "starting"
        self.classification: Classification | None = None

    def start(self) -> None:
        """Initialise the flow at t = 0."""
        self.simulation.start()
        if self.recording_start_time <= 0:
            self._record_frame()

    @property
    def status(self) -> str:
        """The latest end time, the stage and the convergence, for a progress bar."""
        if self.simulation.coarsening:
            stage = "coarse"
        else:
            stage = "recording" if self.recording.times else "full grid"
        return f"ends by t = {self.schedule.end_time:.4g}, {stage}, {self.convergence_status}"

    def advance(self) -> None:
        """Take one coarse step, and check for convergence if that is due."""
        simulation, schedule = self.simulation, self.schedule
        simulation.advance()
        t = simulation.time
        if t > self.recording_start_time:
            self._record_frame()
        if t < min(self.next_check_time, schedule.end_time):
            return

        # A check reads the whole force history, so a long run checks less often.
        interval = max(CHECK_INTERVAL * self.case.time_scale, self.next_check_time / 100)
        self.next_check_time += interval
        run_on_root = simulation.backend.run_on_root
        if simulation.coarsening:
            is_settled, self.convergence_status = run_on_root(self._check_coarse_stage)
            if is_settled or self.next_check_time > schedule.latest_refinement_time:
                simulation.refine()
                self.refinement_time = t
            return
        self.recording_start_time, self.convergence_status, self.classification = run_on_root(
            self._check_convergence
        )
        if t >= schedule.end_time and not self.classification:
            raise ComputationError(
                f"the flow is still in a transient at t = {t:.4g} ({self.convergence_status}); "
                "set a longer `run_time`, which also stores the flow in whatever state it reaches"
            )

    def build_flow(self) -> Flow:
        """Return the flow, once it is classified. Call this on rank 0 only."""
        assert self.classification
        # The stored histories omit the initial perturbation and the transient of the refinement.
        t = np.array([row[0] for row in self.simulation.force_history])
        follows_refinement = (self.refinement_time < t) & (t < self._recovery_time)
        is_physical = (t > self.simulation.perturbation_end_time) & ~follows_refinement
        flow = convert_to_flow(
            self.recording, self._get_forces(), self.classification, self.mesh_history, is_physical
        )
        return dataclasses.replace(flow, settings=serialize_case(self.case))

    def _record_frame(self) -> None:
        mesh, t = self.simulation.mesh, self.simulation.time
        self.recording.record_frame(is_last=t >= self.schedule.end_time)
        rows = [
            [t, level, *mesh.grids.get_extent(level, box)]
            for level, boxes in enumerate(mesh.layout)
            for box in boxes
        ]
        if [row[1:] for row in rows] != [row[1:] for row in self.mesh_history[-len(rows) :]]:
            self.mesh_history += rows

    @property
    def _recovery_time(self) -> float:
        """When the forces have recovered from the refinement; 0 if there has been none."""
        was_refined = 0 < self.refinement_time < math.inf
        return self.refinement_time + self.case.time_scale if was_refined else 0.0

    @property
    def _flush_end_time(self) -> float:
        return self.refinement_time + self.schedule.flush_duration

    @property
    def _is_past_startup(self) -> bool:
        return self.simulation.time > STARTUP_TIME * self.case.time_scale

    @property
    def _observation_start_time(self) -> float:
        return self._flush_end_time if self.case.end_time else self.recording_start_time

    @property
    def _min_observation_time(self) -> float:
        """How long the flow must be observed before it may be classified as irregular."""
        return max(OBSERVATION_TIME * self.case.time_scale, self.recording.record_duration)

    def _get_forces(self) -> ForceHistory:
        start_time = max(self.simulation.perturbation_end_time, self._recovery_time)
        return create_force_history(self.simulation, start_time)

    def _check_coarse_stage(self) -> tuple[bool, str]:
        """Return whether the forces show that the transient is over, and their status."""
        forces = self._get_forces()
        is_settled = (
            forces.is_constant
            or (self.is_single_body and forces.has_settled_amplitude(COARSE_AMPLITUDE_TOLERANCE))
            or (self._is_past_startup and convergence.are_forces_stationary(forces))
        )
        return is_settled, forces.status

    def _check_convergence(self) -> tuple[float, str, Classification | None]:
        """Return the new `recording_start_time`, `convergence_status` and `classification`."""
        forces, t, start_time = self._get_forces(), self.simulation.time, self.recording_start_time
        if t <= start_time:
            if self._should_start_recording(forces):
                start_time = max(self._flush_end_time, t)
            return start_time, forces.status, None
        change = convergence.measure_cycle_change(forces, self.recording)
        if math.isinf(change) and t < self.schedule.end_time:
            return start_time, forces.status, None
        self.cycle_changes.append([t, change])
        status = f"changes {change:.2g} U per cycle (tolerance {PERIODIC_TOLERANCE})"
        irregular_time = self._observation_start_time + self._min_observation_time
        if t < irregular_time < self.schedule.end_time:
            status += f", irregular from t = {irregular_time:.4g}"
        return start_time, status, self._classify_flow(forces)

    def _should_start_recording(self, forces: ForceHistory) -> bool:
        """Frames cost time, so recording waits for the flush and for any slow transient."""
        if self.case.end_time or self.next_check_time <= self._flush_end_time:
            return False
        is_in_startup = self.simulation.time < STARTUP_TIME * self.case.time_scale
        return (
            (self.is_single_body and is_in_startup)
            or forces.is_constant
            or convergence.are_forces_stationary(forces)
        )

    def _classify_flow(self, forces: ForceHistory) -> Classification | None:
        t, end_time, recording = self.simulation.time, self.case.end_time, self.recording
        if end_time and t < end_time:
            return None
        if self.case.is_aperiodic:
            return convergence.classify_as_aperiodic("transient", forces, recording)
        result = None
        if self.is_single_body or forces.is_constant or end_time or self._is_past_startup:
            result = convergence.classify_converged_flow(forces, recording)
        observed_time = t - self._observation_start_time
        if not result and observed_time > self._min_observation_time:
            changes = np.array(self.cycle_changes)
            result = convergence.classify_observed_flow(forces, recording, changes, observed_time)
        if not result and end_time:
            result = convergence.classify_as_aperiodic("transient", forces, recording)
        return result


def _compute_schedule(case: Case) -> Schedule:
    observation_time = OBSERVATION_TIME * case.time_scale
    flush = 0.0
    if case.stream:
        distance = max(envelope.region.bounds[2] for envelope in case.envelopes) - case.domain[0]
        flush = min(distance / case.stream, max(distance, observation_time))
    fine_duration = flush + max(observation_time, get_record_duration(case))
    if end_time := case.end_time:
        latest_refinement_time = end_time - fine_duration - FIRST_CHECK_TIME * case.time_scale
        return Schedule(flush, latest_refinement_time, end_time)
    limit = TRANSIENT_TIME_LIMIT * case.time_scale
    return Schedule(flush, 0.75 * limit, limit + fine_duration)


def _can_start_coarse(case: Case, schedule: Schedule) -> bool:
    """Return whether a coarse stage resolves the bodies, is flushed out, and has time to help."""
    grids = case.grids
    h = 2 * grids.get_spacing(grids.finest)
    is_resolved = all(
        body.size >= MIN_COARSE_BODY_CELLS * h
        and h * math.sqrt(case.re * envelope.relative_speed / body.size) < 1  # the boundary layer
        for body, envelope in zip(case.bodies, case.envelopes, strict=True)
    )
    is_flushed = bool(case.stream) and not case.is_aperiodic
    has_time = schedule.latest_refinement_time > FIRST_CHECK_TIME * case.time_scale
    return grids.finest > 0 and is_resolved and is_flushed and has_time


def serialize_case(case: Case) -> dict[str, Any]:
    """Return the settings as a wake file stores them: an explicit resolution, no unset times."""
    unset = {name for name in ("run_time", "record_time") if getattr(case, name) is None}
    return case.model_dump(mode="json", exclude=unset) | {"resolution": case.cells_per_unit}
