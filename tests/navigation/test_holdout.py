"""Scores in a record come from an interval that training never used, or are labelled in-sample."""

import re

import gymnasium
import numpy as np
import pytest

import navigation
import wakes
from navigation import Task
from navigation.task.cases import draw_cases
from solver.errors import InputError
from workflows.train import format_summary, train

AREAS = {"start": {"centre": (3, 5), "radius": 1}, "target": {"centre": (7, 5), "radius": 1}}
TASK = Task(speed=1, time_limit=10, **AREAS)
TRAINING_STEPS = 20_000


def make_record(duration=60.0, seed=0, late_factor=1.0):
    """Return a record of random eddies. `late_factor` scales the last tenth of the record."""
    axis, t = np.linspace(0, 10, 11), np.linspace(0, duration, 121)
    phases = np.cumsum(np.random.default_rng(seed).normal(0, 0.1, (121, 1, 1)), axis=0)
    amplitude = 0.3 * np.where(t > 0.9 * duration, late_factor, 1)[:, None, None]
    u = amplitude * np.sin(axis[:, None] / 2 + phases + 0 * axis)
    return wakes.from_arrays(axis, axis, u, u.transpose(0, 2, 1), t, exact=True)


@pytest.fixture(scope="module")
def record():
    return make_record()


@pytest.fixture(scope="module")
def policy(record):
    return navigation.train(record, TASK, steps=TRAINING_STEPS)


def test_training_does_not_depend_on_held_out_interval(policy):
    other = navigation.train(make_record(late_factor=5), TASK, steps=TRAINING_STEPS)
    np.testing.assert_allclose(other.mean, policy.mean, atol=1e-5)
    np.testing.assert_allclose(other.episodes["reward"], policy.episodes["reward"], atol=1e-2)


def test_held_out_cases_start_after_all_gymnasium_episodes_end(record, policy):
    environments = gymnasium.make_vec("navigation:WakeNav-v0", 2000, flow=record, task=TASK)
    environments.reset(seed=0)
    training_end = environments.swimmers.get_poses()[3].max() + TASK.time_limit
    result = navigation.evaluate(policy, record)
    assert 35 < training_end <= result.cases[:, 3].min() and result.in_sample is False
    np.testing.assert_array_equal(result.cases, navigation.test_cases(record, TASK))
    baseline = navigation.evaluate("toward-target", record, task=TASK)
    np.testing.assert_array_equal(result.cases, baseline.cases)


def test_only_cases_in_training_interval_are_in_sample(record, policy):
    early_case = [[3, 5, 0, 1, 7, 5]]
    assert navigation.evaluate(policy, record, early_case).in_sample is True
    assert navigation.evaluate(policy, record, held_out=0).in_sample is True
    assert navigation.evaluate(policy, record, task=TASK.replace(time_limit=5)).in_sample is False
    assert navigation.evaluate(policy, make_record(seed=1), early_case).in_sample is False
    assert navigation.evaluate(policy, make_record(12.0)).in_sample is False


@pytest.mark.parametrize("settings", [{"time_limit": 10}, {}])
def test_error_for_short_record_states_a_sufficient_duration(settings):
    task, short = Task(speed=1, **AREAS, **settings), make_record(12.0)
    with pytest.raises(InputError, match="`held_out=0`"):
        gymnasium.make("navigation:WakeNav-v0", flow=short, task=task)
    with pytest.raises(InputError, match="`held_out=0`") as error:
        navigation.train(["street", short], task) if settings else navigation.train(short, task)
    required = float(re.search(r"at least ([\d.]+)", str(error.value))[1])
    environment = gymnasium.make("navigation:WakeNav-v0", flow=make_record(required), task=task)
    assert environment.unwrapped.task.held_out == 0.5
    assert navigation.evaluate("toward-target", short, task=task).success_rate > 0.5


def test_train_reports_every_flow_and_labels_in_sample_scores(in_scratch):
    make_record().save("record.h5")
    axis = np.linspace(0, 10, 3)
    wakes.from_arrays(axis, axis, np.full((3, 3), -2.0), np.zeros((3, 3))).save("adverse.h5")
    options = {
        "start": [3, 5],
        "target": [7, 5],
        "steps": TRAINING_STEPS,
        "held_out": 0,
        "time_limit": 10,
    }
    result = train(flow=["record.h5", "adverse.h5"], **options)
    recorded, adverse = result["flows"]
    assert recorded["in_sample"] and not adverse["in_sample"] and result["in_sample"]
    assert result["success_rate"] == pytest.approx(recorded["success_rate"] / 2)
    assert adverse["reachable_fraction"] == 0 and "speed" in adverse["reason"]
    assert "in-sample" in format_summary(result) and adverse["reason"] in format_summary(result)
    assert navigation.evaluate(result["policy"]).in_sample is True


def test_start_times_keep_episodes_within_their_interval():
    x, t = np.linspace(-24, 4, 8), np.linspace(0, 100, 6)
    flow = wakes.from_arrays(x, x + 10, np.ones((6, 8, 8)), np.zeros((6, 8, 8)), t)
    task = Task(max_steps=100, held_out=0.3)
    training_times = draw_cases(flow, task, 5000, np.random.default_rng(0))[:, 3]
    test_times = navigation.test_cases(flow, task)[:, 3]
    assert [training_times.min(), training_times.max()] == pytest.approx([0, 60], abs=0.2)
    assert [test_times.min(), test_times.max()] == pytest.approx([70, 90], abs=0.3)
    with pytest.raises(InputError, match="each part"):
        navigation.test_cases(flow, task.replace(held_out=0.05))
    with pytest.raises(InputError, match="steady or periodic"):
        navigation.test_cases("street", task)
