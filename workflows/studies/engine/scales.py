"""The scales of the studies: their learners, training budgets, seeds and numbers of cases."""

from collections.abc import Sequence
from typing import Any

import pydantic
from pydantic import Field

import navigation
import wakes
from navigation import Task, Training
from navigation.learning.training import split_settings
from navigation.task.derived import derive_episode_task
from solver.common.quantities import format_length, select_time_unit
from solver.common.settings import Settings
from wakes.flow import Units
from workflows.studies.engine.jobs import TrainJob, load_flow
from workflows.studies.engine.start_grid import StartGrid


class _MethodLabels(dict[str, str]):
    def __missing__(self, learner: str) -> str:
        return learner  # a user's learner is labelled by its name


# A method is a learner together with the input of its critic.
METHOD_LABELS = _MethodLabels(
    {
        "ppo": "PPO, full-state critic",
        "ppo-sensors": "PPO, sensors only",
        "vracer": "V-RACER, sensors only",
    }
)
COMPARED_SENSORS = ("geo", "ego-gradient")  # the sensor sets that the paper compares throughout
FIGURE_2_SENSORS = ("geo-blind", "geo", "ego-velocity", "ego-gradient")  # of the paper's Fig. 2
REYNOLDS_NUMBERS = (200, 300, 400, 500, 600, 1000)  # of the paper's wakes
# The paper's numbers of seeds, at Re 400 and in the vortex street.
PAPER_WAKE_SEEDS = {"geo-blind": 6, "geo": 17, "ego-velocity": 10, "ego-gradient": 16}
PAPER_STREET_SEEDS = 4


class Scale(Settings):
    """The settings of a run of the studies. The field names are the keys of study.json.

    Parameters
    ----------
    name
        A key of `SCALES`.
    flow
        A custom flow that replaces the paper's flows, or None.
    task
        The task that each study varies. The default has the paper's arrival rule.
    learner
        The main learner.
    seeds
        The number of policies for each condition.
    close_seeds
        A larger number for the comparisons with small effects; see `policies`.
    paper_seeds
        Use the paper's number of seeds wherever it gives one.
    ppo_steps, vracer_steps, vracer_street_steps
        The training budgets. V-RACER has one for computed wakes and one for the vortex street.
    steps_per_update
        V-RACER's setting.
    generalist_share, longer_share, fish_share
        Factors on the budget: for the `generalist` study, for the longer runs of `sensors`, which
        separate a limit of the budget from one of the sensors, and for `fish`.
    grid
        The cases of the start map.
    plans
        The number of test cases that `optimal` plans.
    angles, noises, spacings, histories
        The rotations in degrees, sensor noises, probe spacings and history lengths to compare.
    errors
        The rms errors of the forecasts, as fractions of the swimmer's speed.
    forecasts
        The number of forecasts for each seed and error, since forecasts vary more than seeds.
    journeys
        The number of cases in each forecast.
    fish_resolution
        Grid cells along the fish. None selects the default of the `swim` command.
    fish_runs
        The number of random episodes to which the reduced model is fitted, and their steps.
    fish_episodes
        The number of resolved test episodes, and their maximum steps.
    """

    name: str
    flow: str | None = None
    task: Task = Task(arrival="step-end")
    learner: str = "ppo"
    seeds: int = Field(ge=1, le=100)
    close_seeds: int = 0
    paper_seeds: bool = False
    ppo_steps: int
    vracer_steps: int
    vracer_street_steps: int
    steps_per_update: float
    generalist_share: float
    longer_share: float
    grid: StartGrid = StartGrid()
    plans: int
    angles: tuple[float, ...] = (-90, -60, -45, -30, -20, -10, 0, 10, 20, 30, 45, 60, 90)
    noises: tuple[float, ...] = (0.0, 0.03, 0.1, 0.3)
    spacings: tuple[float, ...] = (0.1, 0.4, 1.0, 2.0, 4.0)
    histories: tuple[int, ...] = (0, 1, 4, 8)
    errors: tuple[float, ...] = (0.0, 0.05, 0.15, 0.4)
    forecasts: int = 2
    journeys: int = 4
    fish_resolution: float | None = None
    fish_runs: tuple[int, int] = (6, 60)
    fish_episodes: tuple[int, int] = (20, 336)
    fish_share: float = 8

    @pydantic.field_validator("learner")
    @classmethod
    def _check_learner(cls, name: str) -> str:
        return Training(learner=name).learner

    def adapt_to_flow(self, flow_name: str, task: Task) -> Scale:
        """Return the scale for a custom flow and task, with the grid and the sensors rescaled."""
        flow = wakes.load(flow_name)
        task = derive_episode_task(task, flow, is_training=True)
        length, speed = task.scales
        navigation.test_cases(flow, task)  # rejects a task that does not fit the flow
        return self.replace(
            flow=flow_name,
            task=task,
            grid=self.grid.adapt_to_flow(flow, task),
            noises=tuple(float(f"{noise * speed:.2g}") for noise in self.noises),
            spacings=tuple(float(f"{spacing * length:.2g}") for spacing in self.spacings),
            close_seeds=0,
        )

    @property
    def wake_name(self) -> str:
        """The flow for the experiments that the paper ran at Re 400."""
        return self.flow or "re400"

    @property
    def street_name(self) -> str:
        """The flow for the experiments that the paper ran in the vortex street."""
        return self.flow or "street"

    @property
    def units(self) -> Units:
        return load_flow(self.street_name).units

    @property
    def time_unit(self) -> tuple[int, str]:
        """The size and name of the unit in which to show times, such as (86400, "days")."""
        return select_time_unit(self.task.time_limit, self.units.time)

    def format_length(self, length: float) -> str:
        return format_length(length, self.units.length)

    @property
    def methods(self) -> list[str]:
        """The methods that test the paper's claims: the main learner, and the paper's V-RACER."""
        return list(dict.fromkeys([self.learner, "vracer"]))

    @property
    def all_methods(self) -> list[str]:
        """Every built-in method, and the main learner."""
        return list(dict.fromkeys([*METHOD_LABELS, self.learner]))

    @property
    def low_cost_methods(self) -> list[str]:
        """The methods for studies with many runs, where PPO replaces V-RACER as sensors-only."""
        return ["ppo", "ppo-sensors"] if self.learner == "ppo" else [self.learner]

    def with_more_seeds(self, method: str) -> Scale:
        """Triple `close_seeds` for a small effect, unless `method` is the expensive V-RACER."""
        return self if method == "vracer" else self.replace(close_seeds=3 * self.close_seeds)

    def build_training(self, method: str, flow_name: str, budget_factor: float = 1.0) -> Training:
        """Return the training settings. For a fair comparison they do not depend on the sensors."""
        if method == "vracer":
            steps = self.vracer_street_steps if flow_name == "street" else self.vracer_steps
            steps = round(budget_factor * steps)
            return Training(learner="vracer", steps=steps, steps_per_update=self.steps_per_update)
        steps = round(budget_factor * self.ppo_steps)
        if method not in METHOD_LABELS:
            return Training(learner=method, steps=steps)
        return Training(critic="state" if method == "ppo" else "sensors", steps=steps)

    def policies(
        self,
        sensors: str,
        flow: str | Sequence[str] | None = None,
        method: str | None = None,
        budget_factor: float = 1.0,
        **settings: Any,
    ) -> list[TrainJob]:
        """Return one training job for each seed.

        Parameters
        ----------
        sensors
            The sensor set.
        flow
            The name of the training flow, or several. The default is `wake_name`.
        method
            A key of `METHOD_LABELS`, or a user's learner. The default is `learner`.
        budget_factor
            A factor on the number of training steps.
        **settings
            Fields of `Task` or `Training`.
        """
        flows = (flow or self.wake_name,) if flow is None or isinstance(flow, str) else tuple(flow)
        defaults = dict(self.build_training(method or self.learner, flows[0], budget_factor))
        task, training = split_settings(self.task, defaults | {"sensors": sensors} | settings)

        seed_count = self.seeds
        # The paper's own conditions get `close_seeds`. V-RACER is expensive, so it gets them only
        # where the result is near a threshold; its other sensor sets fail by a wide margin.
        is_paper_condition = budget_factor == 1 and settings.keys() <= {
            "start",
            "goal",
            "max_steps",
        }
        is_close = sensors in COMPARED_SENSORS or "goal" in settings
        if is_paper_condition and (training.learner == "ppo" or is_close):
            seed_count = max(seed_count, self.close_seeds)
        if self.paper_seeds:
            if flows == ("street",):
                seed_count = PAPER_STREET_SEEDS
            elif flows == ("re400",) and task == self.task.replace(sensors=sensors):
                seed_count = PAPER_WAKE_SEEDS.get(sensors, seed_count)
        return [TrainJob(flows, task, training.replace(seed=seed)) for seed in range(seed_count)]


SCALES = {
    "quick": Scale(
        name="quick",
        seeds=1,
        ppo_steps=300_000,
        vracer_steps=60_000,
        vracer_street_steps=60_000,
        steps_per_update=64,
        generalist_share=2,
        longer_share=1.5,
        grid=StartGrid(2.0, 4),
        plans=2,
        angles=(-30, 0, 30),
        noises=(0.0, 0.1),
        spacings=(0.1, 1.0),
        histories=(0, 4),
        errors=(0.0, 0.15),
        forecasts=1,
        journeys=1,
        fish_resolution=48,
        fish_runs=(2, 15),
        fish_episodes=(2, 20),
        fish_share=1,
    ),
    "default": Scale(
        name="default",
        seeds=3,
        close_seeds=10,
        ppo_steps=4_000_000,
        vracer_steps=20_000_000,
        vracer_street_steps=5_000_000,
        steps_per_update=64,
        generalist_share=7.5,
        longer_share=5,
        plans=40,
    ),
    "paper": Scale(
        name="paper",
        learner="vracer",
        seeds=5,
        paper_seeds=True,
        ppo_steps=20_000_000,
        vracer_steps=20_000_000,
        vracer_street_steps=5_000_000,
        steps_per_update=1,
        generalist_share=5,
        longer_share=5,
        plans=200,
        errors=(0.0, 0.025, 0.05, 0.1, 0.15, 0.25, 0.4),
        forecasts=4,
        journeys=25,
    ),
}
