"""The jobs of the `fish` study: top speed, random episodes, a reduced model's policy, and tests."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import navigation
from navigation import Box, Policy, Task, Training, Trajectory
from navigation.fish.episode import FISH, Episode, Resolved, task_for
from navigation.fish.flying import at_random, build_fish_trajectory, run_fish_episode
from navigation.fish.reduction import reduce_fish
from navigation.learning.provenance import get_task_code
from navigation.swimmers.kinds import Undulating
from navigation.task.cases import draw_cases
from solver.cruise import cruise, in_tank
from solver.mesh.backend import Backend
from solver.snapshot import Snapshot, capture_snapshot
from workflows.studies.engine.jobs import Job, StoredJob, get_wake_jobs, load_flow

WAKE_NAME = "re400"
RANDOM_START_AREA = Box(x=(-14, -7), y=(-1.5, 1.5))  # inside the wake
TRAINING_NOISE = 0.05  # sensor noise that stands for the fish's own flow at its probes
ANIMATED_CASE = 1  # the first test case in which the fish must advance upstream in the wake
ANIMATION_VIEW = -13 + 0j, 14.0, 9.0  # centre, width and height


@dataclasses.dataclass(frozen=True)
class FishJob(StoredJob):
    """A job whose settings are its fields, and which also stores its CPU time as "cpu_seconds"."""

    def compute_results(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def dependencies(self) -> Sequence[Job]:
        return get_wake_jobs(WAKE_NAME)

    @property
    def settings(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        # A field that is a job enters the provenance as a dependency.
        return {name: value for name, value in values.items() if not isinstance(value, Job)}

    def compute_arrays(self) -> dict[str, Any]:
        start_time = time.process_time()
        return self.compute_results() | {"cpu_seconds": time.process_time() - start_time}

    def load_trajectory(self) -> Trajectory:
        """Return the episode that a `RandomEpisodeJob` or a `ResolvedTestJob` stored."""
        arrays = self.load_arrays()
        return build_fish_trajectory(arrays["poses"], arrays["actions"], arrays["outcome"].decode())


@dataclasses.dataclass(frozen=True)
class TopSpeedJob(FishJob):
    """Measures the resolved fish's top speed in still water."""

    resolution: float
    label = "fish-speed"

    @property
    def dependencies(self) -> Sequence[Job]:
        return ()

    @property
    def cost(self) -> float:
        return _estimate_cost(self.resolution, 5)

    def compute_results(self) -> dict[str, Any]:
        return cruise(in_tank(FISH, re=400, resolution=self.resolution), Backend(1)).fish[0]


@dataclasses.dataclass(frozen=True)
class RandomEpisodeJob(FishJob):
    """Simulates the resolved fish in the wake under random headings, for system identification."""

    resolution: float
    steps: int
    seed: int
    label = "fish-random"

    @property
    def cost(self) -> float:
        return _estimate_cost(self.resolution, self.steps / 2 / FISH.frequency)

    def compute_results(self) -> dict[str, Any]:
        flow, random = load_flow(WAKE_NAME), np.random.default_rng(self.seed)
        task = task_for(FISH, Task(start=RANDOM_START_AREA, max_steps=self.steps, arrival_radius=0))
        (case,) = draw_cases(flow, task, 1, random)
        episode = Episode(Resolved(flow, task, FISH, self.resolution), case, random)
        return _convert_to_arrays(at_random(episode))


@dataclasses.dataclass(frozen=True)
class ReducedPolicyJob(FishJob):
    """Fits the reduced model to random episodes, trains a policy in it, and evaluates it there."""

    resolution: float
    runs: tuple[int, int]  # the number of random episodes, and the steps of each
    max_steps: int
    training: Training
    label = "fish-reduced"

    @functools.cached_property
    def fit_jobs(self) -> list[FishJob]:
        """The jobs that supply the data of the fit: the top speed, then the random episodes."""
        count, steps = self.runs
        episodes = [RandomEpisodeJob(self.resolution, steps, seed) for seed in range(count)]
        return [TopSpeedJob(self.resolution), *episodes]

    @property
    def dependencies(self) -> Sequence[Job]:
        return [*get_wake_jobs(WAKE_NAME), *self.fit_jobs]

    @property
    def code(self) -> tuple[Any, ...]:
        return type(self), *get_task_code(task_for(FISH)).values()

    @property
    def cost(self) -> float:
        return 3 + 1.5e-6 * self.training.steps

    @property
    def policy_path(self) -> Path:
        return self.path.with_name(f"policy-{self.path.name}")

    @property
    def swimmer(self) -> Undulating:
        """The fitted reduced model."""
        swimmer = self.load().task.swimmer
        assert isinstance(swimmer, Undulating)
        return swimmer

    def is_done(self) -> bool:
        return super().is_done() and self.policy_path.exists()

    def compute_results(self) -> dict[str, Any]:
        flow, (speed_job, *episode_jobs) = load_flow(WAKE_NAME), self.fit_jobs
        speed = round(float(speed_job.load_arrays()["speed"]), 3)
        model = reduce_fish([job.load_trajectory() for job in episode_jobs], flow, speed)
        task = Task(swimmer=model.swimmer, speed=speed, max_steps=self.max_steps, history=2)
        task = task_for(FISH, task.replace(noise=TRAINING_NOISE))
        navigation.train(flow, task, out=self.policy_path, force=True, **dict(self.training))
        evaluation = navigation.evaluate(self.load(), flow, noise=0)
        return {
            "speed_error": model.speed_error,
            "turn_error": model.turn_error,
            "arrived": evaluation.arrived,
            "time": evaluation.time,
        }

    def load(self) -> Policy:
        return navigation.load_policy(self.policy_path)


@dataclasses.dataclass(frozen=True)
class ResolvedTestJob(FishJob):
    """Runs the reduced model's policy on the resolved fish, in one test case."""

    policy: ReducedPolicyJob
    case: int  # an index of the test cases
    label = "fish-resolved"

    @property
    def dependencies(self) -> Sequence[Job]:
        return [*get_wake_jobs(WAKE_NAME), self.policy]

    @property
    def cost(self) -> float:
        duration = min(self.policy.max_steps / 2 / FISH.frequency, 20)
        return _estimate_cost(self.policy.resolution, duration)

    def compute_results(self) -> dict[str, Any]:
        flow, policy = load_flow(WAKE_NAME), self.policy.load()
        resolved = Resolved(flow, policy.task.replace(noise=0), FISH, self.policy.resolution)
        case = navigation.test_cases(flow, policy.task)[self.case]
        snapshots: list[Snapshot] = []

        def choose_action(episode: Episode) -> np.ndarray:
            if self.case == ANIMATED_CASE:
                snapshots.append(capture_snapshot(episode.simulation, *ANIMATION_VIEW))
            return policy.act(episode.readings)

        episode = Episode(resolved, case, np.random.default_rng(self.case))
        trajectory = run_fish_episode(episode, choose_action)
        return _convert_to_arrays(trajectory) | {
            "t": [snapshot.t for snapshot in snapshots],
            "extent": [snapshot.extent for snapshot in snapshots],
            "vorticity": [snapshot.vorticity for snapshot in snapshots],
            "fish": [snapshot.outlines[-1] for snapshot in snapshots],
        }

    def load_snapshots(self) -> list[Snapshot]:
        """Return the frames of the animation, which only `ANIMATED_CASE` has."""
        arrays = self.load_arrays()
        frames = zip(*(arrays[name] for name in ("t", "extent", "vorticity", "fish")), strict=True)
        return [
            Snapshot(t, tuple(extent), vorticity, [outline])
            for t, extent, vorticity, outline in frames
        ]


def _estimate_cost(resolution: float, duration: float) -> float:
    """Return the CPU seconds to simulate the resolved fish for `duration` time units."""
    return 0.5 + duration * (0.1 + 0.4 * (resolution / 192) ** 2.5)


def _convert_to_arrays(trajectory: Trajectory) -> dict[str, Any]:
    return {
        "outcome": trajectory.outcome,
        "poses": trajectory.poses,
        "actions": trajectory.interval_controls,
    }
