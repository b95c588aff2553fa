"""The default learner: proximal policy optimisation (PPO; Schulman et al. 2017).

Each iteration collects a rollout in all environments, computes advantages by generalised advantage
estimation (GAE), and trains the policy and the critic for one epoch. A minibatch is one time step
of all environments, so only the order of the steps is shuffled.

It differs from the usual PPO in these ways, which docs/method/learning.md explains:

- The critic may observe the full state (an asymmetric critic), and its output is compressed.
- Environments form antithetic pairs, and a pair's mean advantage is the baseline.
- The standard deviation of the Gaussian policy follows a schedule instead of being learnt.
- The optimiser is SOAP.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from navigation.learning.action_repeat import compute_action_repeat
from navigation.learning.antithetic import AntitheticPairs
from navigation.learning.critic_features import FlowFrame, compute_critic_features
from navigation.learning.environments import TrainingEnvironments
from navigation.learning.learner import MAX_TRAINING_STEPS, Learner, Training, learner
from navigation.learning.network import Network
from navigation.learning.optimizers import Soap
from navigation.policy import compute_standardization, standardize_inplace
from navigation.swimmers.integrator import ARRIVED, RUNNING, TIMEOUT
from navigation.task.task import Task
from wakes.flow import Flow


class RolloutSettings(NamedTuple):
    """The hyperparameters that depend on what the critic observes."""

    n_steps: int  # decisions per environment in one rollout
    gae_lambda: float  # λ of the advantages
    critic_lambda: float  # λ of the critic's targets
    use_pair_baseline: bool  # valid only if a pair stays close together throughout a rollout


# A critic that observes only the sensors is less accurate, so its estimates get less weight than
# the sampled rewards: the rollouts are longer and λ is higher.
ROLLOUT_SETTINGS = {
    "state": RolloutSettings(10, gae_lambda=0.85, critic_lambda=0.78, use_pair_baseline=True),
    "sensors": RolloutSettings(48, gae_lambda=0.975, critic_lambda=0.96, use_pair_baseline=False),
}
DEFAULT_DECISION_COUNT = 5_000_000  # the default training budget, summed over all environments
DEFAULT_LEARNING_RATE = 7e-3
WARM_UP_FRACTION = 0.02  # of training, within which the learning rate rises from a tenth
CLIP_RANGE = 0.2  # the standard ε of PPO's clipped objective
INITIAL_ACTION_STD, FINAL_ACTION_STD = 0.5, 0.12  # of the exploration noise
# The weight of an L2 penalty on the mean action. Beyond a control's limit the action is clipped and
# the objective is flat, so nothing else would bring the mean back.
ACTION_PENALTY = 0.02
# The extra weight of the critic's errors that differ within a pair, which bias the advantages.
PAIR_ERROR_WEIGHT = 3.0
# value = VALUE_SCALE × sinh(critic output). Above this scale the output is linear in the remaining
# time, so a lost step has the same advantage in a long episode as in a short one.
VALUE_SCALE = 0.7
# Rewards are scaled so that a high return is about this, in any units. That return is estimated
# from the terminal rewards and this number of decisions.
NORMALISED_RETURN, RETURN_HORIZON = 2, 50


class RolloutBuffer(NamedTuple):
    """One rollout of T decisions in N environments, with actions of size A."""

    policy_inputs: list[np.ndarray]  # T + 1 arrays of shape (features, N)
    critic_inputs: list[np.ndarray]  # likewise
    noise: np.ndarray  # (T, A, N), standard normal
    actions: np.ndarray  # (T, A, N): mean + action_std × noise, before clipping
    rewards: np.ndarray  # (T, N), normalised
    outcomes: np.ndarray  # (T + 1, N): the outcome before each decision, and after the last


class Minibatch(NamedTuple):
    """One time step of a `RolloutBuffer`, with its advantages and the critic's targets."""

    policy_inputs: np.ndarray  # (features, N)
    critic_inputs: np.ndarray  # (features, N)
    noise: np.ndarray  # (A, N)
    actions: np.ndarray  # (A, N)
    advantages: np.ndarray  # (N,), normalised
    critic_targets: np.ndarray  # (N,), in the units of the critic's output
    weights: np.ndarray  # (N,): 1 / N, or 0 where the step only reset the environment
    is_paired: np.ndarray  # (N,): whether the pair's difference enters the critic's loss


@learner
class Ppo(Learner):
    """PPO with separate networks for the policy and the critic. See the module's docstring."""

    DEFAULTS: ClassVar[dict[str, Any]] = {"critic": "state"}
    SQUASH = "clip"
    REMEMBER = (
        *Learner.REMEMBER,
        "critic",
        "policy_optimizer",
        "critic_optimizer",
        "last_inputs",
        "return_scale",
    )
    VALIDATE_AT = (1.0,)  # the learning rate decays to 0, so the last policy is the best

    @classmethod
    def resolve_step_budget(cls, flows: list[Flow], task: Task, training: Training) -> Training:
        if "steps" in training.model_fields_set:
            return training
        steps = DEFAULT_DECISION_COUNT * _compute_min_action_repeat(flows, task)
        return training.replace(steps=min(steps, MAX_TRAINING_STEPS))

    def __init__(self, flows: list[Flow], task: Task, training: Training) -> None:
        self.action_repeat = _compute_min_action_repeat(flows, task)
        self.rollout_settings = ROLLOUT_SETTINGS[training.critic]
        self.flow_frames: list[FlowFrame] = []
        self.state_samples: list[np.ndarray] = []
        super().__init__(flows, task, training)  # which fills those two lists
        self.pairs = AntitheticPairs(self.practice)
        self.state_standardization = compute_standardization(np.hstack(self.state_samples))
        self.last_inputs = self._compute_inputs()
        critic_input_size = len(self.last_inputs[-1])
        self.critic = Network.from_random_weights(critic_input_size, training.width, 1, self.random)
        self.policy_optimizer, self.critic_optimizer = Soap(self.network), Soap(self.critic)
        self.return_scale = _estimate_return_scale(self.practice.task, self.action_repeat)

    def record_random_sample(self, environments: TrainingEnvironments) -> None:
        if not self.flow_frames:
            self.flow_frames = [FlowFrame.from_batch(batch) for batch in environments.batches]
        self.state_samples.append(self._compute_full_state(environments))

    def improve(self) -> None:
        """Run one iteration of PPO."""
        progress = self.practice.progress
        action_std = INITIAL_ACTION_STD * (FINAL_ACTION_STD / INITIAL_ACTION_STD) ** progress
        learning_rate = self.training.learning_rate or DEFAULT_LEARNING_RATE
        learning_rate *= (1 - progress) * min(0.1 + progress / WARM_UP_FRACTION, 1)

        rollout = self.collect_rollout(action_std)
        minibatches = self.build_minibatches(rollout)
        for index in self.random.permutation(len(minibatches)):
            self.update_policy(minibatches[index], action_std, learning_rate)
        for index in self.random.permutation(len(minibatches)):
            self.update_critic(minibatches[index], learning_rate)

    def collect_rollout(self, action_std: float) -> RolloutBuffer:
        """Step all environments with the Gaussian policy. Each pair starts from one state."""
        environments, n_steps = self.practice, self.rollout_settings.n_steps
        self.pairs.synchronize_states(*self.last_inputs)
        shape = n_steps, self.action_size, environments.count
        noise = self.pairs.mirror_noise(self.random.standard_normal(shape, np.float32))
        actions = np.empty_like(noise)
        rewards = np.empty((n_steps, environments.count), np.float32)
        outcomes = np.tile(environments.gather("outcomes"), (n_steps + 1, 1))
        inputs = [self.last_inputs]
        for t in range(n_steps):
            actions[t] = self.network.forward(inputs[t][0]) + action_std * noise[t]
            rewards[t], outcomes[t + 1] = environments.step(actions[t], self.action_repeat)
            inputs.append(self._compute_inputs())
        self.last_inputs = inputs[-1]
        self._normalize_rewards(rewards)
        policy_inputs, critic_inputs = [each[0] for each in inputs], [each[-1] for each in inputs]
        return RolloutBuffer(policy_inputs, critic_inputs, noise, actions, rewards, outcomes)

    def build_minibatches(self, rollout: RolloutBuffer) -> list[Minibatch]:
        """Compute the advantages and the critic's targets, and split the rollout by time step."""
        settings, pairs = self.rollout_settings, self.pairs
        outputs = np.array([self.critic.forward(inputs)[0] for inputs in rollout.critic_inputs])
        values = VALUE_SCALE * np.sinh(outputs)
        # Dividing by d value / d output converts an advantage to the units of the critic's output.
        value_slopes = VALUE_SCALE * np.cosh(outputs[:-1])
        gamma = self.task.reward.discount**self.action_repeat
        advantages, critic_errors = (
            compute_gae(rollout.rewards, values, rollout.outcomes, gamma, gae_lambda) / value_slopes
            for gae_lambda in (settings.gae_lambda, settings.critic_lambda)
        )
        critic_targets = outputs[:-1] + critic_errors

        if settings.use_pair_baseline:
            advantages = pairs.subtract_pair_mean(advantages)
        else:
            advantages = advantages - advantages.mean()
        advantages /= advantages.std() + 1e-8

        is_running = rollout.outcomes[:-1] == RUNNING  # any other step only resets its environment
        weights = is_running / np.float32(self.practice.count)
        is_partner_running = is_running.take(pairs.partner_indices, -1)
        is_paired = is_running & is_partner_running & settings.use_pair_baseline
        return [
            Minibatch(
                rollout.policy_inputs[t],
                rollout.critic_inputs[t],
                rollout.noise[t],
                rollout.actions[t],
                advantages[t],
                critic_targets[t],
                weights[t],
                is_paired[t],
            )
            for t in range(settings.n_steps)
        ]

    def update_policy(self, minibatch: Minibatch, action_std: float, learning_rate: float) -> None:
        """Take one gradient step on the clipped surrogate objective."""
        means = self.network.forward(minibatch.policy_inputs)
        d_means = compute_surrogate_gradient(
            means, minibatch.actions, minibatch.noise, minibatch.advantages, action_std
        )
        self.network.backward(minibatch.weights * d_means)
        self.policy_optimizer.step(learning_rate)

    def update_critic(self, minibatch: Minibatch, learning_rate: float) -> None:
        """Take one gradient step on the squared error, plus its part that differs within pairs."""
        errors = minibatch.critic_targets - self.critic.forward(minibatch.critic_inputs)
        pair_term = PAIR_ERROR_WEIGHT * self.pairs.subtract_pair_mean(errors) * minibatch.is_paired
        self.critic.backward(minibatch.weights * (errors + pair_term))
        self.critic_optimizer.step(learning_rate)

    def _normalize_rewards(self, rewards: np.ndarray) -> None:
        """Scale the rewards in place. A reward function's scale is known only from its samples."""
        if self.task.reward.function:
            sampled_scale = RETURN_HORIZON * np.abs(rewards).mean() + np.abs(rewards).max()
            self.return_scale = max(self.return_scale, float(sampled_scale))
        rewards *= NORMALISED_RETURN / (self.return_scale or 1)

    def _compute_inputs(self) -> list[np.ndarray]:
        """Return the policy's current inputs, followed by the critic's if those are different."""
        policy_inputs = self.policy.inputs(self.practice.gather("readings"))
        if self.training.critic == "sensors":
            return [policy_inputs]
        full_state = self._compute_full_state(self.practice)
        return [policy_inputs, standardize_inplace(full_state, *self.state_standardization)]

    def _compute_full_state(self, environments: TrainingEnvironments) -> np.ndarray:
        by_flow = map(compute_critic_features, environments.batches, self.flow_frames, strict=True)
        return np.hstack(list(by_flow))


def compute_gae(
    rewards: np.ndarray, values: np.ndarray, outcomes: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Return advantages (T, N) by generalised advantage estimation (Schulman et al. 2016).

    `rewards` has the shape (T, N), and `values` and `outcomes` have the shape (T + 1, N). A
    truncated episode (a timeout) bootstraps from its last value, and a terminated one does not.
    The advantage of a step that only resets its environment is 0.
    """
    is_running = outcomes == RUNNING
    next_values = values[1:] * (is_running | (outcomes == TIMEOUT))[1:]
    advantages = (rewards + gamma * next_values - values[:-1]) * is_running[:-1]
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += gamma * gae_lambda * advantages[t + 1] * is_running[t]
    return advantages


def compute_surrogate_gradient(
    means: np.ndarray,
    actions: np.ndarray,
    noise: np.ndarray,
    advantages: np.ndarray,
    action_std: float,
) -> np.ndarray:
    """Return the gradient of the clipped surrogate objective with respect to `means` (A, N).

    With the probability ratio ρ = π / π_old, each sample's objective is

        min(ρ advantage, clip(ρ, 1 ± CLIP_RANGE) advantage) − ACTION_PENALTY |mean|² / 2.

    `noise` is (action − old mean) / `action_std`, which determines π_old.
    """
    z = (actions - means) / action_std
    ratio = np.exp((noise * noise - z * z).sum(axis=0) / 2)
    is_unclipped = np.where(advantages > 0, ratio < 1 + CLIP_RANGE, ratio > 1 - CLIP_RANGE)
    return is_unclipped * ratio * advantages * z / action_std - ACTION_PENALTY * means


def _compute_min_action_repeat(flows: list[Flow], task: Task) -> int:
    return min(compute_action_repeat(flow, task) for flow in flows)


def _estimate_return_scale(task: Task, action_repeat: int) -> float:
    """Return the magnitude of a high return from the reward's weights; 0 for a reward function."""
    reward = task.reward
    if reward.function:
        return 0.0
    step_reward = abs(reward.step) + abs(reward.progress) * task.speed * task.time_step
    step_reward += abs(reward.nearness) * task.goal_type.rewards_proximity
    if task.has_speed_control:
        step_reward += abs(reward.energy) * task.power(task.speed) * task.time_step
    return (
        abs(reward.arrival) * (task.goal_type.success_outcome == ARRIVED)
        + abs(reward.failure)
        + RETURN_HORIZON * action_repeat * step_reward
    )
