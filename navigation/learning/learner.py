"""`Learner`, the base class of every learning algorithm, and `Training`, its settings."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from navigation.learning.environments import TrainingEnvironments
from navigation.policy import Policy
from navigation.task.areas import Area
from navigation.task.derived import get_stated_units
from navigation.task.task import Task
from solver.common.checkpoints import Stateful
from solver.common.registry import NAME_NORMALIZER, Registry
from solver.common.settings import Settings
from solver.errors import InputError
from wakes import Flow

MAX_TRAINING_STEPS = 10**10
# The observation statistics come from a rollout of random actions of this length, sampled at this
# interval, since consecutive observations are strongly correlated.
RANDOM_ROLLOUT_STEPS, RANDOM_ROLLOUT_INTERVAL = 64, 8


class Training(Settings):
    """The settings of a training run. A learner's `DEFAULTS` override the defaults below.

    Parameters
    ----------
    learner
        The algorithm: "ppo", "vracer", or the name of a class decorated with `learner`.
    critic
        The critic's input: "state" for the full state, or "sensors" for the observations only.
    seed
        The seed of the initial weights, the training cases and the exploration noise.
    steps
        The number of time steps to train for, summed over all environments.
    width
        The number of units in each of the two hidden layers.
    learning_rate
        The learning rate before its schedule is applied. None selects the learner's default.
    steps_per_update
        For V-RACER only: time steps per gradient step. The paper uses 1.
    grow_from
        An initial start area for a curriculum, from which starts spread to the task's start area.
    """

    learner: Annotated[str, NAME_NORMALIZER] = "ppo"
    critic: Annotated[Literal["state", "sensors"], NAME_NORMALIZER] = "sensors"
    seed: int = Field(default=0, ge=0)
    steps: int = Field(default=5_000_000, ge=1, le=MAX_TRAINING_STEPS)
    width: int = Field(default=48, ge=1, le=1024)
    learning_rate: float | None = Field(default=None, gt=0)
    steps_per_update: float | None = Field(default=None, ge=0.1, le=10_000)
    grow_from: Area | None = None

    @classmethod
    def _apply_dependent_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return LEARNERS[str(values.get("learner", "ppo"))].DEFAULTS | values

    @pydantic.model_validator(mode="after")
    def _check_learner_support(self) -> Self:
        defaults = LEARNERS[self.learner].DEFAULTS
        if self.critic == "state" and defaults.get("critic") != "state":
            raise InputError(
                f"the learner '{self.learner}' uses only the sensors, and has no full-state "
                'critic; omit `critic`, or set `learner="ppo"`'
            )
        if "steps_per_update" in defaults and self.steps_per_update is None:
            raise InputError(
                f"the learner '{self.learner}' needs a number for `steps_per_update`, not None; "
                "omit it for the default"
            )
        if "steps_per_update" not in defaults and self.steps_per_update is not None:
            raise InputError(
                f"`steps_per_update` belongs to the learner 'vracer', not '{self.learner}'; "
                'omit it, or set `learner="vracer"`'
            )
        return self


class Learner(Stateful):
    """The base class of learning algorithms. A subclass implements `improve`.

    `navigation.train` calls `improve` until the step budget is used, and handles validation,
    checkpoints and the policy file.

    Attributes
    ----------
    practice : TrainingEnvironments
        The vectorised environments, which reset automatically.
    policy : Policy
        The policy under training. Its input standardisation is already fitted.
    network : Network
        The policy's network.
    random : numpy.random.Generator
        The seeded generator. Using no other keeps training reproducible.
    action_size : int
        The number of network outputs that encode the action.
    """

    DEFAULTS: ClassVar[dict[str, Any]] = {}  # of the `Training` settings
    ENVIRONMENT_COUNT = 512
    FEATURES = "derived"  # see `Policy.features`
    SQUASH = "tanh"  # see `Policy.squash`
    EXTRA_OUTPUT_COUNT = 0  # network outputs that precede the action, such as a value
    # The attributes that change during training, which `state_dict` returns: arrays, numbers,
    # generators, lists of them, and objects that have their own `REMEMBER`.
    REMEMBER: tuple[str, ...] = ("practice", "network")
    # The fractions of training at which the policy is validated. The best one is returned.
    VALIDATE_AT: tuple[float, ...] = (0.6, 0.85, 1.0)

    def __init__(self, flows: list[Flow], task: Task, training: Training) -> None:
        self.task, self.training = task, training
        self.practice = TrainingEnvironments(
            flows,
            task,
            self.ENVIRONMENT_COUNT,
            training.seed,
            training.grow_from,
            training.steps,
            self.SQUASH,
        )
        self.random = self.practice.random
        self.action_size = sum(control.output_count for control in task.dynamics.controls)
        observations = self._sample_observations(flows)
        self.policy = Policy.from_observations(
            task, self.FEATURES, observations, training.width, self.random, self.EXTRA_OUTPUT_COUNT
        )
        self.policy.flow_units, self.policy.squash = get_stated_units(flows[0]), self.SQUASH
        self.network = self.policy.network

    @classmethod
    def resolve_step_budget(cls, flows: list[Flow], task: Task, training: Training) -> Training:
        """Return `training` with this learner's default `steps` for the task, unless it is set."""
        return training

    def improve(self) -> None:
        """Run one iteration, of a fraction of a second: step `practice` and update `network`."""
        raise NotImplementedError

    def record_random_sample(self, environments: TrainingEnvironments) -> None:
        """Receive each sample of the random rollout, to standardise inputs of other networks."""

    def _sample_observations(self, flows: list[Flow]) -> np.ndarray:
        """Return observations (size, samples) under random actions, from separate environments."""
        environments = TrainingEnvironments(
            flows, self.task, self.ENVIRONMENT_COUNT, self.training.seed
        )
        observations, shape = [], (self.action_size, environments.count)
        for step in range(RANDOM_ROLLOUT_STEPS):
            environments.step(environments.random.standard_normal(shape))
            if step % RANDOM_ROLLOUT_INTERVAL == 0:
                observations.append(environments.gather("readings"))
                self.record_random_sample(environments)
        return np.hstack(observations)


LEARNERS: Registry[type[Learner]] = Registry("learner")


def learner(kind: type[Learner]) -> type[Learner]:
    """Register a learning algorithm, as a class decorator.

    Parameters
    ----------
    kind
        A subclass of `Learner`. The class `MyMethod` is selected by `learner="my-method"`.

    Returns
    -------
    type
        `kind`, unchanged.
    """
    return LEARNERS.add(kind)
