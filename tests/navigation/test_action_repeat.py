"""Repeated actions, antithetic pairs and the target curriculum of the training environments."""

import numpy as np
import pytest

import navigation
import wakes
from navigation import Task
from navigation.learning.action_repeat import compute_action_repeat
from navigation.learning.antithetic import AntitheticPairs
from navigation.learning.environments import TrainingEnvironments
from navigation.rollout.batch import SwimmerBatch
from navigation.swimmers.integrator import ARRIVED

TAYLOR_GREEN_TASK = navigation.published("taylor-green").task


@pytest.mark.parametrize("changes", [{}, {"history": 2}, {"history": 9}, {"max_steps": 10}])
def test_repeated_action_matches_single_steps(changes):
    flow, random = wakes.load("double-gyre"), np.random.default_rng(0)
    task = navigation.published("double-gyre").task.replace(
        start={"centre": (0.5, 0.5), "radius": 0.25},
        arrival_radius=0.05,
        reward={"step": -1},
        **changes,
    )
    cases = navigation.test_cases(flow, task, 500)
    merged, stepwise = (SwimmerBatch(flow, task, cases, None) for _ in range(2))
    for headings in random.uniform(-3, 3, (4, 1, 500)):
        rewards = merged.step(headings, repeat_count=3)
        is_close = np.isclose(rewards, sum(stepwise.step(headings) for _ in range(3)), atol=2e-3)
        is_close &= np.isclose(merged.readings, stepwise.readings, atol=0.02).all(axis=0) | (
            merged.outcomes == ARRIVED
        )
        assert (
            is_close & (merged.steps == stepwise.steps) & (merged.outcomes == stepwise.outcomes)
        ).mean() > 0.98
    assert (merged.outcomes == ARRIVED).sum() > 10


def test_action_repeat_scales_inversely_with_time_step():
    street, taylor_green = wakes.load("street"), wakes.load("taylor-green")
    assert compute_action_repeat(street, Task()) == 2
    assert compute_action_repeat(street, navigation.published("gunnarson").task) == 1
    finer_task = TAYLOR_GREEN_TASK.replace(time_step=0.001, max_steps=40_000)
    assert (
        compute_action_repeat(taylor_green, finer_task)
        == 10 * compute_action_repeat(taylor_green, TAYLOR_GREEN_TASK)
        > 100
    )


def test_antithetic_pairs_share_flow_and_state_and_mirror_noise():
    environments = TrainingEnvironments(
        [wakes.load("street"), wakes.load("uniform")], Task(history=1), 10
    )
    pairs = AntitheticPairs(environments)
    assert pairs.partner_indices.tolist() == [2, 3, 0, 1, 4, 7, 8, 5, 6, 9]
    environments.step(noise := pairs.mirror_noise(environments.random.standard_normal((1, 10))))
    is_paired = pairs.partner_indices != np.arange(10)
    assert (pairs.subtract_pair_mean(noise) == noise * is_paired).all()
    pairs.synchronize_states()
    readings = environments.gather("readings")
    assert (readings == readings[:, pairs.partner_indices]).all() and len(set(readings[0])) == 6


def test_point_target_is_randomised_only_early_in_training():
    task = Task(target={"centre": (-12, 2), "radius": 0}, max_steps=1)
    environments = TrainingEnvironments([wakes.load("street")], task, 2000, total_steps=40_000)
    assert np.ptp(environments.gather("state")[4]) > 2
    while environments.progress < 1:
        environments.step(np.zeros((1, 2000)))
    assert np.ptp(environments.gather("state")[4]) == 0
