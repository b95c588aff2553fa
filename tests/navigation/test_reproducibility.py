"""A case's result depends only on the case and the seed, and summaries count failures."""

import random

import numpy as np
import pytest
from scipy.stats import kstest

import navigation
import wakes
from navigation import Task
from navigation.sensors.case_noise import CaseNoise, hash_cases
from navigation.task.rewards import REWARDS
from solver.errors import InputError
from workflows.figures.policy import format_task_title

GENERATOR = np.random.default_rng(0)
UNSEEDED_DRAWS = {
    "legacy": lambda: np.random.standard_normal(),  # noqa: NPY002
    "standard library": lambda: random.gauss(0, 1),
    "generator": lambda: GENERATOR.normal(),
    "fresh generator": lambda: np.random.default_rng().normal(),
    "rare event": lambda: 1.0 * (np.random.random() < 1e-9),  # noqa: NPY002
}


def make_flow(kind):
    x, y = np.linspace(10, 12, 21), np.linspace(40, 42, 21)
    u = 0.1 * np.sin(np.pi * y[:, None] + 0 * x)
    if kind == "globe":
        return wakes.from_arrays(x, y, u, 0 * u, on_globe=True, mask=(x > 11.75) & (y[:, None] > 0))
    flow = wakes.from_arrays(x, y, u, 0 * u)
    return wakes.tiled(flow) if kind == "tiled" else flow


@pytest.mark.parametrize("kind", ["globe", "unitless", "tiled"])
def test_case_result_is_independent_of_batch(kind):
    flow, generator = make_flow(kind), np.random.default_rng(1)
    cases = generator.uniform([10.3, 40.3, -3, 0, 0, 0], [11.2, 41.7, 3, 0, 0, 0], (5, 6))
    cases[:, 4:] = cases[:, :2] + np.outer(np.geomspace(0.002, 0.4, 5), [1, 0.2])
    cases[1, [0, 4]] = 11.745, 11.6  # within the default margin of the coast
    batch = navigation.evaluate("toward-target", flow, cases, speed=0.4, record=True)
    assert batch.arrived[2:].all() and isinstance(batch.derived["arrival_radius"], list)
    for index, case in enumerate(cases):
        single = navigation.evaluate("toward-target", flow, [case], speed=0.4)
        assert (single.outcome[0], single.time[0]) == (batch.outcome[index], batch.time[index])
        assert batch.paths[index].x[0] == pytest.approx(case[0])


def test_sensor_noise_is_independent_of_batch():
    cases = navigation.test_cases("street", count=6)
    options = {"noise": 0.3, "speed": 1.5, "max_steps": 60}
    batch = navigation.evaluate("surfing,tau=1", "street", [*cases, cases[0]], **options)
    for index, case in enumerate(cases):
        single = navigation.evaluate("surfing,tau=1", "street", [case], **options)
        assert single.reward[0] == pytest.approx(batch.reward[index], rel=1e-6)
    assert batch.reward[-1] != batch.reward[0]  # a repeated case is a new sample


def test_case_noise_is_white_and_gaussian():
    noise = CaseNoise(hash_cases(np.zeros((400, 6)), seed=0), np.random.PCG64(0))
    samples = np.vstack([noise.standard_normal((2, 400)) for _ in range(200)])
    assert kstest(samples.ravel(), "norm").pvalue > 1e-4
    for axis in 0, 1:  # five standard errors
        assert abs(np.mean(samples * np.roll(samples, 1, axis))) < 5 / 400


@pytest.mark.parametrize("draw", UNSEEDED_DRAWS.values(), ids=UNSEEDED_DRAWS)
def test_random_rates_are_rejected(draw):
    @navigation.swimmer
    class Brownian(navigation.Swimmer):
        def rates(self, state, control, water):
            return water.u, water.v, control.turn_rate + draw()

    with pytest.raises(InputError, match="random numbers in `rates`"):
        navigation.evaluate("toward-target", "street", swimmer="brownian")


@pytest.mark.parametrize("draw", UNSEEDED_DRAWS.values(), ids=UNSEEDED_DRAWS)
def test_unseeded_sensors_and_rewards_are_rejected(draw):
    @navigation.sensor
    def noisy_sensor(around):
        return {"theta": around.heading() + draw()}

    with pytest.raises(InputError, match=r"around\.random"):
        navigation.evaluate(
            lambda observations: observations[:, 0], "street", sensors="noisy-sensor"
        )
    with pytest.raises(InputError, match=r"move\.random"):
        navigation.evaluate("toward-target", "street", reward=lambda move: move.progress + draw())


def test_seeded_sensors_and_rewards_follow_seed():
    @navigation.sensor
    def noisy_sensor(around):
        return {"noise": around.random.normal(size=around.heading().shape)}

    task = Task(
        sensors="noisy-sensor", max_steps=3, reward=lambda move: move.y + move.random.normal()
    )
    first, repeated, other_seed = (
        navigation.evaluate(
            lambda observations: observations[:, 0], "street", task=task, seed=seed
        ).reward.tolist()
        for seed in (0, 0, 1)
    )
    assert first == repeated != other_seed


def test_metric_ranks_few_fast_arrivals_below_many_slow_ones():
    task = Task(speed=1.5)
    reliable = navigation.evaluate("uniform-stream", "uniform", task=task).summary()

    def turn_away_if_far(observations):
        dx, dy, theta = observations.T
        heading = np.where(np.hypot(dx, dy) < 2, np.arctan2(dy, dx), np.pi)
        return np.angle(np.exp(1j * (heading - theta))) / task.time_step

    unreliable = navigation.evaluate(
        turn_away_if_far, "uniform", task=task, sensors="geo-blind"
    ).summary()
    assert 0 < unreliable["success_rate"] < 0.2 and unreliable["mean_time"] < reliable["mean_time"]
    assert unreliable[unreliable["merit"]] > 10 * reliable[reliable["merit"]]


def test_title_names_settings_that_are_not_default():
    assert format_task_title(Task()) == "ego-gradient"
    assert format_task_title(Task(history=8, noise=0.1)) == "ego-gradient, history=8, noise=0.1"


def test_policy_with_undefined_reward_is_evaluated_without_reward(tmp_path):
    task = Task(reward=lambda move: move.progress, max_steps=20)
    policy = navigation.train("street", task, steps=1000, out=tmp_path / "policy.h5")
    expected = navigation.evaluate(policy)
    del REWARDS[task.reward.function]
    result = navigation.evaluate(tmp_path / "policy.h5")
    np.testing.assert_array_equal(result.time, expected.time)
    summary = result.summary()
    assert np.isnan(result.reward).all() and np.isfinite(summary[summary["merit"]])
