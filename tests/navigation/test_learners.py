"""The learners' numerics, against finite differences and naive reference implementations."""

import numpy as np
import pytest

import wakes
from navigation import Task, Training
from navigation.learning import ppo, vracer
from navigation.learning.network import Network
from navigation.learning.optimizers import Adam, Soap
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
from navigation.swimmers.integrator import ARRIVED, LEFT, RUNNING, TIMEOUT

COLUMN_COUNT = BEHAVIOUR + 6  # of a transition with two action dimensions and no observation


@pytest.fixture
def random():
    return np.random.default_rng(1)


def make_network(random, output_size):
    network = Network(3, 5, output_size)
    network.parameters[:] = random.normal(0, 0.4, network.parameters.size)
    return network


def make_transitions(random, count):
    transitions = random.standard_normal((count, COLUMN_COUNT), np.float32)
    transitions[:, RATIO] = random.uniform(0.3, 2, count)
    transitions[:, OUTCOME] = RUNNING
    return transitions


def compute_reference_outputs(network, parameters, x):
    first, second, last, residual = network.split_layers(parameters)
    h1 = np.tanh(first[:, :-1] @ x + first[:, -1:])
    h2 = np.tanh(second[:, :-1] @ h1 + second[:, -1:]) + residual[:, :1] * h1 + residual[:, 1:]
    return last[:, :-1] @ h2 + last[:, -1:]


def compute_central_differences(function, point):
    point = point.astype(float)
    steps = 1e-6 * np.eye(len(point))
    return np.array([(function(point + step) - function(point - step)) / 2e-6 for step in steps])


def compute_log_density(action, mean, sigma):
    return -(((action - mean) / sigma) ** 2) / 2 - np.log(sigma)


def test_network_outputs_and_gradient_match_reference(random):
    network = make_network(random, 2)
    x = random.standard_normal((3, 70), np.float32) * np.float32(np.geomspace(0.01, 100, 70))
    d_outputs = random.standard_normal((2, 70), np.float32)
    expected_outputs = compute_reference_outputs(network, network.parameters, x)
    assert network.forward(x) == pytest.approx(expected_outputs, abs=2e-6)
    expected_gradient = compute_central_differences(
        lambda parameters: (d_outputs * compute_reference_outputs(network, parameters, x)).sum(),
        network.parameters,
    )
    assert network.backward(d_outputs) == pytest.approx(expected_gradient, abs=2e-4)


def test_surrogate_gradient_matches_finite_differences(random):
    network, x, std = make_network(random, 2), random.standard_normal((3, 90), np.float32), 0.5
    noise, drift = random.standard_normal((2, 2, 90), np.float32)
    advantages = random.standard_normal(90, np.float32)
    old_means = network.forward(x) + 0.14 * drift
    actions = old_means + std * noise
    old_log_density = compute_log_density(actions, old_means, std)

    def compute_objective(parameters):
        means = compute_reference_outputs(network, parameters, x)
        ratio = np.exp((compute_log_density(actions, means, std) - old_log_density).sum(axis=0))
        assert 0.2 < np.mean(np.abs(ratio - 1) > ppo.CLIP_RANGE) < 0.8  # both branches occur
        clipped_ratio = ratio.clip(1 - ppo.CLIP_RANGE, 1 + ppo.CLIP_RANGE)
        surrogate = np.minimum(ratio * advantages, clipped_ratio * advantages)
        return surrogate.sum() - ppo.ACTION_PENALTY * (means**2).sum() / 2

    d_means = ppo.compute_surrogate_gradient(network.forward(x), actions, noise, advantages, std)
    expected = compute_central_differences(compute_objective, network.parameters)
    assert network.backward(d_means) == pytest.approx(expected, abs=1e-3)


def test_gae_bootstraps_after_truncation_but_not_termination(random):
    outcomes = np.array([0, 0, ARRIVED, 0, 0, TIMEOUT, 0, LEFT, 0, 0, 0])
    rewards, values = random.normal(size=10), random.normal(size=11)
    gamma, gae_lambda, expected = 0.9, 0.8, np.zeros(10)
    for start in range(10):
        for t in range(start, 10):
            if outcomes[t] != RUNNING:
                break
            next_value = 0 if outcomes[t + 1] in (ARRIVED, LEFT) else values[t + 1]
            td_error = rewards[t] + gamma * next_value - values[t]
            expected[start] += (gamma * gae_lambda) ** (t - start) * td_error
    advantages = ppo.compute_gae(
        rewards[:, None], values[:, None], outcomes[:, None], gamma, gae_lambda
    )
    assert advantages[:, 0] == pytest.approx(expected)


def test_adam_matches_its_formula(random):
    parameters, expected, m, v = np.ones(4, np.float32), np.ones(4), 0, 0
    adam = Adam(4)
    for step, gradient in enumerate(random.standard_normal((30, 4), np.float32), 1):
        adam.step(parameters, gradient, 0.01)
        m = 0.9 * m + 0.1 * gradient
        v = np.maximum(0.999 * v + 0.001 * gradient**2, m**2)
        step_size = 0.01 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        expected += step_size * (0.9 * m + 0.1 * gradient) / np.sqrt(v)
    assert parameters == pytest.approx(expected, abs=1e-5)


def test_soap_fits_correlated_inputs_better_than_adam(random):
    def compute_fit_error(use_soap, x, targets, seed):
        network = Network.from_random_weights(3, 16, 1, np.random.default_rng(seed))
        soap, adam = Soap(network), Adam(network.parameters.size)
        for learning_rate in np.linspace(0.02, 0, 300):
            gradient = network.backward((targets - network.forward(x)) / 256)
            if use_soap:
                soap.step(learning_rate)
            else:
                adam.step(network.parameters, gradient, learning_rate)
        return np.std(targets - network.forward(x))

    errors = []
    for seed, latent in enumerate(random.standard_normal((15, 3, 256), np.float32)):
        x, targets = latent[:1] + 0.03 * latent, latent[1:2] - latent[2:]
        errors.append([compute_fit_error(use_soap, x, targets, seed) for use_soap in (False, True)])
    # One fit's error ratio ranges from 0.1 to 1 and depends on rounding. The medians' is near 0.35.
    adam_error, soap_error = np.median(errors, axis=0)
    assert soap_error < min(0.65 * adam_error, 0.05)


def test_retrace_returns_equal_weighted_sum_of_td_errors(random):
    transitions = make_transitions(random, 20)
    transitions[[6, 7, 19], OUTCOME] = ARRIVED, LEFT, TIMEOUT
    transitions[[6, 7], BOOTSTRAP_VALUE] = 0
    vracer.compute_retrace_returns(transitions, 0.3, 2.0, 0.9)
    for episode in np.split(transitions.astype(float), [7, 8]):
        values = np.append(episode[:, VALUE], episode[-1, BOOTSTRAP_VALUE])
        errors = (episode[:, REWARD] - 0.3) / 2 + 0.9 * values[1:] - values[:-1]
        weights = 0.9 * np.minimum(episode[:, RATIO], 1)
        for t, row in enumerate(episode):
            total = sum(np.prod(weights[t + 1 : s + 1]) * errors[s] for s in range(t, len(episode)))
            assert row[RETURN] == pytest.approx(values[t] + total, abs=1e-5)


def test_decompress_value_inverts_the_compression():
    for value in -300.0, -1e-3, 0.0, 0.5, 40.0:
        compressed = np.sign(value) * (np.sqrt(1 + abs(value)) - 1) + 0.01 * value
        assert vracer.decompress_value(compressed) == pytest.approx(value, abs=1e-9)


def test_vracer_gradient_matches_finite_differences(random):
    count, sigma, beta, cutoff = 60, np.array([0.5, 0.45], np.float32), 0.7, 1.5
    network, x = make_network(random, 3), random.standard_normal((3, count), np.float32)
    minibatch = make_transitions(random, count)
    action, old_mean, old_sigma = (
        minibatch[:, BEHAVIOUR + offset :: 3].T for offset in (ACTION, MEAN, SIGMA)
    )
    old_sigma[:] = random.uniform(0.4, 0.6, old_sigma.shape)
    old_mean[:] = network.forward(x)[1:] + 0.2 * old_mean
    action[:] = old_mean + old_sigma * action
    old_log_density = compute_log_density(action, old_mean, old_sigma)
    returns = minibatch[:, RETURN].astype(float)

    def compute_terms(variables):
        """Return V, ρ and the KL divergence, for the network's parameters followed by σ."""
        outputs, sigma = compute_reference_outputs(network, variables[:-2], x), variables[-2:, None]
        log_ratio = compute_log_density(action, outputs[1:], sigma) - old_log_density
        variance_ratio = (sigma / old_sigma) ** 2
        mean_term = ((outputs[1:] - old_mean) / old_sigma) ** 2
        divergence = (variance_ratio - 1 - np.log(variance_ratio) + mean_term) / 2
        values = np.array([vracer.decompress_value(output) for output in outputs[0]])
        return values, np.exp(log_ratio.sum(axis=0)), divergence.sum(axis=0)

    variables = np.append(network.parameters, sigma).astype(float)
    current_values, current_ratios, _ = compute_terms(variables)
    is_near = (1 / cutoff <= current_ratios) & (current_ratios <= cutoff)
    assert 10 < is_near.sum() < count - 10

    def compute_objective(variables):
        values, ratios, divergence = compute_terms(variables)
        value_loss = np.minimum(current_ratios, 1) * (returns - values) ** 2 / 2
        gain = ratios * (returns - current_values) - value_loss
        return np.mean(beta * is_near * gain - (1 - beta) * divergence)

    vracer.update_values_and_ratios(minibatch, network.forward(x), sigma)
    assert minibatch[:, VALUE] == pytest.approx(current_values, abs=1e-4)
    assert minibatch[:, RATIO] == pytest.approx(current_ratios, abs=1e-4)
    assert count_far_policy(minibatch, cutoff) == count - is_near.sum()
    d_outputs, d_sigma = vracer.compute_objective_gradient(
        minibatch, network.forward(x), sigma, beta, cutoff
    )
    expected = compute_central_differences(compute_objective, variables)
    assert np.append(network.backward(d_outputs), d_sigma) == pytest.approx(expected, abs=1e-4)


def test_replay_buffer_keeps_fewest_complete_episodes_that_fill_it(random):
    replay, expected_episodes = ReplayBuffer(50, 12, COLUMN_COUNT), []
    for length in random.integers(1, 13, 100):
        episode = make_transitions(random, length)
        episode[-1, OUTCOME], episode[:, RATIO] = LEFT, 1
        replay.add_episode(episode, 1.5)
        expected_episodes.append(episode)
        while sum(map(len, expected_episodes[1:])) >= 50:
            expected_episodes.pop(0)
        assert (replay.transitions == np.concatenate(expected_episodes)).all()


def test_vracer_matches_first_log_line_of_smarties():
    """For observations of size 5: just over 40,132 transitions, β = 0.472, weight norm 16.6."""
    for seed in range(8):
        training = Training(learner="vracer", steps_per_update=1, seed=seed)
        learner = vracer.Vracer([wakes.load("street")], Task(sensors="geo"), training)
        while not learner.update_count:
            learner.improve()
        step_count, update_count = learner.practice.steps, learner.update_count
        learner.improve()
        assert learner.update_count - update_count == learner.practice.steps - step_count
        while learner.update_count < 1000:
            learner.update_network()
        if learner.beta > 0.3:  # one seed in four drifts far-policy, which holds β near 0.17
            break
    transitions = learner.replay.transitions
    assert 40_132 <= len(transitions) < 40_132 + 595
    assert learner.beta == pytest.approx(0.472, abs=0.005)
    assert np.linalg.norm(learner.network.parameters) == pytest.approx(16.6, abs=0.35)

    column = learner.observation_column
    distance = np.hypot(*transitions[:, column : column + 2].T)
    is_running = transitions[:-1, OUTCOME] == RUNNING
    progress = -np.diff(distance)
    assert transitions[:-1, REWARD][is_running] == pytest.approx(progress[is_running], abs=1e-5)
    assert (transitions[transitions[:, OUTCOME] == LEFT, BOOTSTRAP_VALUE] == 0).all()
