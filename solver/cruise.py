"""Free swimming: simulate fish until their speeds settle, and measure their performance."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from solver.bodies.fish import Fish
from solver.bodies.fish_surface import FishSurface, select_fish_surfaces
from solver.case import Case
from solver.common.checkpoints import Checkpoint, State
from solver.errors import CollisionError, InputError
from solver.mesh.backend import Backend
from solver.simulation import Simulation
from solver.snapshot import Snapshot, capture_snapshot

SPEED_TOLERANCE = 1e-3  # the relative change in a beat below which a speed has settled
MIN_BEAT_COUNT = 2  # the amplitude ramps up during the first
TANK_DOMAIN = -6, 12, -4, 4  # in body lengths
FRAMES_PER_BEAT, MAX_FRAME_COUNT = 10, 50
FRAME_SIZE = 5.0, 2.5  # width and height, in lengths of the first fish

Metrics = dict[str, float]


class Cruise(NamedTuple):
    """The result of `cruise`.

    Attributes
    ----------
    fish
        For each fish, the means over the last beat: "speed", "lengths_per_beat", "strouhal",
        "power" and "cost_of_transport".
    ending
        Why the run ended: "settled", "time", "edge", or the message of a collision.
    beats
        One row for each beat: its end time, then each fish's mean speed.
    frames
        Snapshots of the last few beats.
    simulation
        In its final state.
    """

    fish: list[Metrics]
    ending: str
    beats: np.ndarray
    frames: list[Snapshot]
    simulation: Simulation


def in_tank(fish: Fish, **changes: Any) -> Case:
    """Return a case with `fish` alone in fluid at rest, and space ahead of it.

    Parameters
    ----------
    fish
        The only body.
    **changes
        Other settings of the `Case`, such as `re`.
    """
    tank: dict[str, Any] = {"stream": 0, "domain": tuple(fish.length * x for x in TANK_DOMAIN)}
    return Case(bodies=[fish], **tank | changes)


def cruise(
    case: Case,
    backend: Backend | None = None,
    progress: Callable[[float], object] = id,
    checkpoint: Checkpoint | None = None,
) -> Cruise:
    """Simulate the fish of a case, in whole beats of the slowest.

    The run ends when every speed has settled, unless the case has a `run_time`. It also ends when
    the time is up, at a collision, or before a fish reaches the edge of the domain.

    Parameters
    ----------
    case
        It must have at least one `solver.bodies.Fish`.
    backend
        The threads or MPI ranks to use. Default: one thread for each core.
    progress
        Called with the time after each beat.
    checkpoint
        Where to resume from, and to save the state between beats.

    Returns
    -------
    Cruise
    """
    frequencies = [body.frequency for body in case.bodies if isinstance(body, Fish)]
    if not frequencies:
        raise InputError('the case has no fish; add a body with shape = "fish"')
    period = 1 / min(frequencies)
    max_beat_count = math.floor((case.end_time or 0) / period + 1e-6)
    if max_beat_count < MIN_BEAT_COUNT:
        raise InputError(
            f"the run ends at t = {case.end_time:g}, before two beats are complete; "
            f"set `run_time` to at least {MIN_BEAT_COUNT * period:.4g}"
        )
    run = _CruiseRun(Simulation(case, backend), period)
    if not (checkpoint and checkpoint.restore(run)):
        run.simulation.start()

    ending = "time"
    while len(run.metrics) < max_beat_count and ending == "time":
        if checkpoint:
            checkpoint.save_if_due(run)
        try:
            run.simulate_beat()
        except CollisionError as error:
            if len(run.metrics) < MIN_BEAT_COUNT:
                raise
            ending = str(error)
            break
        progress(run.simulation.time)
        if run.has_settled and not case.run_time:
            ending = "settled"
        elif MIN_BEAT_COUNT <= len(run.metrics) < max_beat_count and run.is_near_edge:
            ending = "edge"
    beats = np.column_stack([period * np.arange(1, len(run.metrics) + 1), run.speeds])
    return Cruise(run.metrics[-1], ending, beats, list(run.frames), run.simulation)


class _CruiseRun:
    """A simulation, with the metrics of each beat so far and the latest frames."""

    def __init__(self, simulation: Simulation, period: float) -> None:
        self.simulation, self.period = simulation, period
        self.fish = select_fish_surfaces(simulation.surfaces)
        self.metrics: list[list[Metrics]] = []  # by beat, then by fish
        self.frames: deque[Snapshot] = deque(maxlen=MAX_FRAME_COUNT)

    def simulate_beat(self) -> None:
        simulation, stream, leader = self.simulation, self.simulation.case.stream, self.fish[0]
        start_time, first_row = simulation.time, len(simulation.body_history)
        start_centres, tail_positions = [fish.centre for fish in self.fish], []
        width, height = (side * leader.fish.length for side in FRAME_SIZE)
        for t in start_time + self.period * np.arange(1, FRAMES_PER_BEAT + 1) / FRAMES_PER_BEAT:
            simulation.advance_to(t)
            tail_positions.append(  # in the frame of the free stream
                [fish.sample_flanks(np.ones(1))[0][0, 0] + stream * t for fish in self.fish]
            )
            frame = capture_snapshot(simulation, leader.centre - width / 5, width, height)
            self.frames.append(frame)
        power = simulation.column("power", len(simulation.body_history) - first_row).mean(axis=0)
        metrics = []
        tail_paths = np.transpose(tail_positions)
        for fish, start_centre, tail_path in zip(self.fish, start_centres, tail_paths, strict=True):
            velocity = (fish.centre - start_centre) / self.period + stream
            metrics.append(_compute_metrics(fish.fish, velocity, tail_path, power[fish.body_index]))
        self.metrics.append(metrics)

    @property
    def speeds(self) -> np.ndarray:
        """Shape (beats, fish)."""
        return np.array([[metrics["speed"] for metrics in beat] for beat in self.metrics])

    @property
    def has_settled(self) -> bool:
        speeds = self.speeds[-3:]
        max_change = 2 * SPEED_TOLERANCE * speeds.min()
        return len(self.metrics) > 3 and np.ptp(speeds, axis=0).max() < max_change

    @property
    def is_near_edge(self) -> bool:
        return any(_is_approaching_edge(self.simulation.case, fish) for fish in self.fish)

    def state_dict(self) -> State:
        simulation = self.simulation.state_dict()
        return {"simulation": simulation, "metrics": self.metrics, "frames": list(self.frames)}

    def load_state_dict(self, state: State) -> None:
        self.simulation.load_state_dict(state["simulation"])
        self.metrics = state["metrics"]
        self.frames.extend(
            Snapshot(t, tuple(extent), vorticity, outlines)
            for t, extent, vorticity, outlines in state["frames"]
        )


def _compute_metrics(fish: Fish, velocity: complex, tail_path: np.ndarray, power: float) -> Metrics:
    speed = abs(velocity)
    # The tail's peak-to-peak excursion across the path, from its rms as for a sinusoid.
    excursion = 2 * math.sqrt(2) * (tail_path * velocity.conjugate() / speed).imag.std()
    return {
        "speed": speed,
        "lengths_per_beat": speed / (fish.length * fish.frequency),
        "strouhal": fish.frequency * excursion / speed,
        "power": power,
        "cost_of_transport": power / 2 / (fish.polygon.area * speed),
    }


def _is_approaching_edge(case: Case, surface: FishSurface) -> bool:
    """Return whether the fish has moved toward an edge, and its nose is about a length from it."""
    left, right, bottom, top = case.domain

    def measure_clearance(z: complex) -> float:
        return min(z.real - left, right - z.real, z.imag - bottom, top - z.imag)

    clearance, length = measure_clearance(surface.centre), surface.fish.length
    initial_clearance = measure_clearance(complex(*surface.fish.centre))
    return clearance < 1.5 * length and clearance < initial_clearance - length / 2
