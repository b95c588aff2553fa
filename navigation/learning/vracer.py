"""The paper's learner: V-RACER with remember-and-forget experience replay (ReF-ER).

The algorithm is by Novati and Koumoutsakos (2019), and the constants are the defaults of their
library, smarties. One network maps the raw observation to the value and the mean action.
docs/method/learning.md has the equations. With several steps per update, the schedules follow the
number of steps, and the learning rate grows as the square root of `steps_per_update`.
"""

import math
from typing import Any, ClassVar

import numpy as np

from navigation.learning.learner import Learner, Training, learner
from navigation.learning.optimizers import EPSILON, Adam
from navigation.learning.replay import (
    ACTION,
    BEHAVIOUR,
    BOOTSTRAP_VALUE,
    MEAN,
    OUTCOME,
    RATIO,
    RETURN,
    REWARD,
    SIGMA,
    VALUE,
    ReplayBuffer,
    count_far_policy,
)
from navigation.policy import standardize_inplace
from navigation.swimmers.integrator import RUNNING, TIMEOUT
from navigation.task.task import Task
from solver.common.jit import inner_kernel, kernel
from wakes.flow import Flow

BATCH_SIZE = 256
BASE_LEARNING_RATE = 1e-4  # at one step per update
ANNEALING_RATE = 5e-7  # the learning rate and the ratio cutoff decay as 1 / (1 + this × steps)
BASE_CAPACITY = 2**14  # the buffer holds this × √(observation size + action size) transitions
MAX_FAR_FRACTION = 0.1  # ReF-ER's target for the fraction of far-policy transitions
INITIAL_BETA = 1e-4
INITIAL_VARIANCE = 0.2  # of the Gaussian policy
NOISE_LIMIT = 3  # in standard deviations; noise beyond it is redrawn uniformly within it
ACTION_LIMIT = 8.3178  # of an action before tanh
LOG_RATIO_LIMIT = 7  # keeps the importance ratio finite
# The standardisation is updated after this many updates, and all returns after this many steps.
SWEEP_INTERVAL = 1000
STEPS_PER_ITERATION = 8  # of every environment in one call of `improve`; not from smarties


@learner
class Vracer(Learner):
    """V-RACER, an off-policy actor-critic learner. See the module's docstring."""

    DEFAULTS: ClassVar[dict[str, Any]] = {"width": 128, "steps_per_update": 16}
    FEATURES = "raw"
    EXTRA_OUTPUT_COUNT = 1  # the compressed value
    REMEMBER = (
        *Learner.REMEMBER,
        "raw_sigma",
        "network_optimizer",
        "sigma_optimizer",
        "replay",
        "current_episodes",
        "running_mean",
        "running_std",
        "beta",
        "update_count",
        "pending_updates",
    )
    VALIDATE_AT = tuple(tenth / 10 for tenth in range(1, 11))

    def __init__(self, flows: list[Flow], task: Task, training: Training) -> None:
        self.steps_per_update = training.steps_per_update or 1.0
        # In proportion to `steps_per_update`, so that the policy changes equally within an episode.
        self.ENVIRONMENT_COUNT = int(np.clip(2 * self.steps_per_update, 32, 128))
        super().__init__(flows, task, training)
        default_learning_rate = BASE_LEARNING_RATE * math.sqrt(self.steps_per_update)
        self.learning_rate = training.learning_rate or default_learning_rate
        self.observation_size = observation_size = len(self.policy.names)
        # The batch sizes of acting and training differ, so each keeps its own activations.
        self.actor = self.network.share_parameters()

        # The statistics of the observation, followed by the reward's. The policy holds views.
        self.running_mean = np.zeros(observation_size + 1, np.float32)
        self.running_std = np.ones(observation_size + 1, np.float32)
        self.policy.mean, self.policy.deviation = self.running_mean[:-1], self.running_std[:-1]

        initial_sigma = math.sqrt(INITIAL_VARIANCE)
        raw_sigma = initial_sigma - 1 / (4 * initial_sigma)  # the inverse of the property `sigma`
        self.raw_sigma = np.full(self.action_size, raw_sigma, np.float32)
        self.network_optimizer = Adam(self.network.parameters.size)
        self.sigma_optimizer = Adam(self.action_size)

        self.observation_column = BEHAVIOUR + 3 * self.action_size
        self.next_observation_column = self.observation_column + observation_size
        column_count = self.next_observation_column + observation_size
        capacity = int(BASE_CAPACITY * math.sqrt(observation_size + self.action_size))
        self.replay = ReplayBuffer(capacity, task.max_steps, column_count)
        self.current_episodes = np.zeros(
            (self.ENVIRONMENT_COUNT, task.max_steps + 1, column_count), np.float32
        )
        self.beta = INITIAL_BETA  # the weight of the objective; the KL penalty has 1 − β
        self.update_count, self.pending_updates = 0, 0.0

    @property
    def annealing_factor(self) -> float:
        return 1 / (1 + ANNEALING_RATE * self.update_count * self.steps_per_update)

    @property
    def ratio_cutoff(self) -> float:
        """ReF-ER's C: a transition is near-policy if its ratio is between 1 / C and C."""
        return 1 + math.sqrt(1 / 2) * self.annealing_factor

    @property
    def sigma(self) -> np.ndarray:
        """The policy's standard deviation, which is positive for any value of `raw_sigma`."""
        return (self.raw_sigma + np.sqrt(1 + self.raw_sigma**2)) / 2

    def improve(self) -> None:
        """Alternate environment steps with updates, which start once the buffer is full."""
        for _ in range(STEPS_PER_ITERATION):
            self.collect_transitions()
            if len(self.replay.transitions) >= self.replay.capacity:
                self.pending_updates += self.ENVIRONMENT_COUNT / self.steps_per_update
            while self.pending_updates >= 1:
                self.pending_updates -= 1
                self.update_network()

    def collect_transitions(self) -> None:
        """Take one step in every environment, and move finished episodes to the replay buffer."""
        observations, step_indices = self.practice.gather("readings"), self.practice.gather("steps")
        outputs, sigma = self.actor.forward(self.policy.inputs(observations)), self.sigma
        actions = outputs[1:] + sigma[:, None] * self._sample_noise()
        actions = actions.clip(-ACTION_LIMIT, ACTION_LIMIT)
        rewards, outcomes = self.practice.step(actions)
        observations /= self.policy.units[:, None]
        # A step that only resets writes a row beyond the finished episode, which nothing reads.
        _write_transitions(
            self.current_episodes,
            step_indices,
            observations,
            outputs,
            actions,
            sigma,
            rewards,
            outcomes,
        )
        for index in outcomes.nonzero()[0]:
            episode = self.current_episodes[index, : step_indices[index] + 1]
            final_observation = self.practice.gather("readings")[:, index] / self.policy.units
            episode[-1, self.next_observation_column :] = final_observation
            episode[-1, BOOTSTRAP_VALUE] = 0
            if outcomes[index] == TIMEOUT:
                self._update_bootstrap_values(episode, np.array([-1]))
            self._update_returns(episode)
            self.replay.add_episode(episode, self.ratio_cutoff)

    def update_network(self) -> None:
        """Take one gradient step on a minibatch from the replay buffer."""
        transitions, cutoff, sigma = self.replay.transitions, self.ratio_cutoff, self.sigma
        learning_rate = self.learning_rate * self.annealing_factor

        # Periodically refresh the quantities that depend on the entire buffer.
        if self.update_count % SWEEP_INTERVAL == 0:
            self._update_standardization(10 * learning_rate if self.update_count else 1.0)
        if self.update_count % math.ceil(SWEEP_INTERVAL / self.steps_per_update) == 0:
            self._update_returns(transitions)
            self.replay.far_count = count_far_policy(transitions, cutoff)

        # Sample a minibatch, and store its values and ratios under the current policy.
        indices = self.random.choice(len(transitions), BATCH_SIZE, replace=False, shuffle=False)
        if len(truncated_indices := indices[transitions[indices, OUTCOME] == TIMEOUT]):
            self._update_bootstrap_values(transitions, truncated_indices)
        inputs = self._compute_inputs(transitions, indices, self.observation_column)
        outputs, minibatch = self.network.forward(inputs), transitions[indices]
        previous_far_count = count_far_policy(minibatch, cutoff)
        update_values_and_ratios(minibatch, outputs, sigma)
        transitions[indices, VALUE] = minibatch[:, VALUE]
        transitions[indices, RATIO] = minibatch[:, RATIO]

        # Ascend the ReF-ER objective.
        d_outputs, d_sigma = compute_objective_gradient(
            minibatch, outputs, sigma, self.beta, cutoff
        )
        d_raw_sigma = d_sigma * sigma / np.sqrt(1 + self.raw_sigma**2)
        gradient = self.network.backward(d_outputs)
        self.network_optimizer.step(self.network.parameters, gradient, learning_rate)
        self.sigma_optimizer.step(self.raw_sigma, d_raw_sigma.astype(np.float32), learning_rate)
        self.update_count += 1

        # The cutoff has now decayed by one update, so `cutoff` is out of date.
        self.replay.far_count += count_far_policy(minibatch, self.ratio_cutoff) - previous_far_count
        self._adapt_beta()

    def _adapt_beta(self) -> None:
        """Move β toward 0 while too many transitions are far-policy, and otherwise toward 1."""
        size = len(self.replay.transitions)
        rate = 0.1 * BATCH_SIZE / size
        is_near_policy = self.replay.far_count <= MAX_FAR_FRACTION * size
        increase = min(rate, 1 - self.beta) if is_near_policy else 0
        self.beta = (1 - min(rate, self.beta)) * self.beta + increase

    def _sample_noise(self) -> np.ndarray:
        shape = self.action_size, self.ENVIRONMENT_COUNT
        normal = self.random.standard_normal(shape)
        uniform = self.random.uniform(-NOISE_LIMIT, NOISE_LIMIT, shape)
        return np.where(np.abs(normal) > NOISE_LIMIT, uniform, normal)

    def _compute_inputs(
        self, transitions: np.ndarray, indices: np.ndarray, column: int
    ) -> np.ndarray:
        """Return the standardised observations (size, samples) that are stored from `column` on."""
        observations = transitions[indices, column : column + self.observation_size].T.copy()
        return standardize_inplace(observations, self.policy.mean, self.policy.deviation)

    def _update_bootstrap_values(self, transitions: np.ndarray, indices: np.ndarray) -> None:
        inputs = self._compute_inputs(transitions, indices, self.next_observation_column)
        outputs = self.network.share_parameters().forward(inputs)
        for index, output in zip(indices, outputs[0], strict=True):
            transitions[index, BOOTSTRAP_VALUE] = decompress_value(float(output))

    def _update_returns(self, transitions: np.ndarray) -> None:
        reward_mean, reward_std = float(self.running_mean[-1]), float(self.running_std[-1])
        compute_retrace_returns(transitions, reward_mean, reward_std, self.task.reward.discount)

    def _update_standardization(self, rate: float) -> None:
        """Move the running statistics toward those of the buffer, by the fraction `rate`."""
        columns = [*range(self.observation_column, self.next_observation_column), REWARD]
        samples = self.replay.transitions[:, columns].astype(float)
        self.running_mean += rate * (samples.mean(axis=0) - self.running_mean)
        std = np.sqrt(np.maximum(((samples - self.running_mean) ** 2).mean(axis=0), EPSILON))
        self.running_std += rate * (std - self.running_std)


@inner_kernel
def decompress_value(output: float) -> float:
    """Return V from the network's output h(V) = sgn V (√(1 + |V|) − 1) + V / 100.

    The compression keeps the output small for large returns.
    """
    magnitude = abs(np.float64(output))
    return math.copysign(100 * (magnitude + 51 - math.sqrt(2601 + 100 * magnitude)), output)


@kernel
def compute_retrace_returns(
    transitions: np.ndarray, reward_mean: float, reward_std: float, gamma: float
) -> None:
    """Write the RETURN column of complete episodes, by the Retrace recursion

    Q[t] = standardised reward + γ (V[t+1] + min(1, ρ[t+1]) (Q[t+1] − V[t+1])).
    """
    next_value = 0.0
    for n in range(len(transitions) - 1, -1, -1):
        row = transitions[n]
        if row[OUTCOME] != RUNNING:
            next_value = row[BOOTSTRAP_VALUE]
        row[RETURN] = (row[REWARD] - reward_mean) / reward_std + gamma * next_value
        next_value = row[VALUE] + min(1.0, row[RATIO]) * (row[RETURN] - row[VALUE])


@kernel
def update_values_and_ratios(minibatch: np.ndarray, outputs: np.ndarray, sigma: np.ndarray) -> None:
    """Write the VALUE and RATIO columns from the network's `outputs` (1 + action size, samples)."""
    for n, row in enumerate(minibatch):
        log_ratio = 0.0
        for k in range(len(sigma)):
            action, old_mean, old_sigma = _get_behaviour(row, k)
            z = (action - _clip_magnitude(outputs[1 + k, n], ACTION_LIMIT)) / sigma[k]
            old_z = (action - old_mean) / old_sigma
            log_ratio += (old_z**2 - z**2) / 2 + math.log(old_sigma / sigma[k])
        row[VALUE] = decompress_value(outputs[0, n])
        row[RATIO] = math.exp(_clip_magnitude(log_ratio, LOG_RATIO_LIMIT))


@kernel
def compute_objective_gradient(
    minibatch: np.ndarray, outputs: np.ndarray, sigma: np.ndarray, beta: float, cutoff: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ReF-ER gradient with respect to `outputs` and to `sigma`.

    It is the mean over the minibatch, whose values and ratios must be up to date, of

        [near-policy] β (min(1, ρ) δ ∇V + ρ δ ∇log π) − (1 − β) ∇KL(π ‖ behaviour),   δ = Q − V.
    """
    d_outputs, d_sigma = np.empty_like(outputs), np.zeros(len(sigma))
    for n, row in enumerate(minibatch):
        ratio = row[RATIO]
        error = beta * (row[RETURN] - row[VALUE]) if 1 / cutoff <= ratio <= cutoff else 0.0
        # The derivative of `decompress_value`.
        value_slope = 100 - 5000 / math.sqrt(2601 + 100 * abs(np.float64(outputs[0, n])))
        d_outputs[0, n] = min(1.0, ratio) * error * value_slope / len(minibatch)
        for k in range(len(sigma)):
            action, old_mean, old_sigma = _get_behaviour(row, k)
            mean = _clip_magnitude(outputs[1 + k, n], ACTION_LIMIT)
            z = (action - mean) / sigma[k]
            d_mean = ratio * error * z / sigma[k]
            if mean != outputs[1 + k, n] and d_mean * mean > 0:  # further beyond ACTION_LIMIT
                d_mean = 0.0
            kl_d_mean = (mean - old_mean) / old_sigma**2
            kl_d_sigma = sigma[k] / old_sigma**2 - 1 / sigma[k]
            d_outputs[1 + k, n] = (d_mean - (1 - beta) * kl_d_mean) / len(minibatch)
            d_sigma[k] += ratio * error * (z**2 - 1) / sigma[k] - (1 - beta) * kl_d_sigma
    return d_outputs, d_sigma / len(minibatch)


@kernel
def _write_transitions(
    episodes: np.ndarray,
    step_indices: np.ndarray,
    observations: np.ndarray,
    outputs: np.ndarray,
    actions: np.ndarray,
    sigma: np.ndarray,
    rewards: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """Write one row for each environment to `episodes` (environments, steps, columns)."""
    for n in range(len(step_indices)):
        row = episodes[n, step_indices[n]]
        for k in range(len(sigma)):
            column = BEHAVIOUR + 3 * k
            row[column + ACTION], row[column + SIGMA] = actions[k, n], sigma[k]
            row[column + MEAN] = _clip_magnitude(outputs[1 + k, n], ACTION_LIMIT)
        row[VALUE], row[RATIO] = decompress_value(outputs[0, n]), 1
        row[REWARD], row[OUTCOME] = rewards[n], outcomes[n]
        for k in range(len(observations)):
            row[BEHAVIOUR + 3 * len(sigma) + k] = observations[k, n]


@inner_kernel
def _get_behaviour(row: np.ndarray, dimension: int) -> tuple[float, float, float]:
    column = BEHAVIOUR + 3 * dimension
    return row[column + ACTION], row[column + MEAN], row[column + SIGMA]


@inner_kernel
def _clip_magnitude(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
