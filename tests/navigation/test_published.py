"""The published tasks, and the surfing baseline that they are compared with."""

import gymnasium
import numpy as np
import pytest
import scipy.linalg
from gymnasium.utils.env_checker import check_env

import navigation
import wakes
from navigation import Task
from navigation.controllers.surfing import SurfingController
from navigation.rollout.batch import SwimmerBatch
from solver.errors import InputError
from workflows.evaluate import evaluate
from workflows.train import train

TAYLOR_GREEN_TASK = navigation.published("taylor-green").task


def test_surfing_reaches_its_published_score():
    """Mecanna et al. give 1.48, and a rerun 1.493. The standard error of these cases is 0.007."""
    assert evaluate("surfing,tau=2", task="taylor-green")["score"] == pytest.approx(1.49, abs=0.02)


def test_surfing_tunes_tau_under_rotation():
    coarse = {"task": "taylor-green", "time_step": 0.2, "max_steps": 200}
    tuned_score = navigation.evaluate("surfing", **coarse, rotation=40).score
    assert tuned_score > 1.45 > 1.1 > navigation.evaluate("surfing,tau=0", **coarse).score
    with pytest.raises(InputError, match="did you mean 'tau'"):
        navigation.evaluate("surfing,taus=2", **coarse)


def test_surfing_heading_matches_matrix_exponential():
    readings = np.random.default_rng(0).standard_normal((200, 7))
    headings = SurfingController(1.7, Task(swimmer="direct"), 0j)(readings)[:, 0]
    for row, heading in zip(readings, headings, strict=True):
        direction = scipy.linalg.expm(1.7 * row[3:].reshape(2, 2)).T @ row[:2]
        assert [np.cos(heading), np.sin(heading)] == pytest.approx(direction / np.hypot(*direction))


def test_gradients_are_read_in_compass_frame():
    flow, task = wakes.load("taylor-green"), TAYLOR_GREEN_TASK.replace(sensors="geo-gradient")
    x, y = (cases := navigation.test_cases(flow, task, 50)).T[:2]
    du_dx, du_dy = 0.5 * np.sin(x) * np.sin(y), -0.5 * np.cos(x) * np.cos(y)
    for rotation, expected in (0, [du_dx, du_dy, -du_dy]), (90, [-du_dx, du_dy, -du_dy]):
        swimmers = SwimmerBatch(flow, task.replace(rotation=rotation), cases, None)
        assert swimmers.readings == pytest.approx(np.array(expected), abs=1e-3)


@pytest.mark.slow
def test_short_training_exceeds_surfing_in_taylor_green(in_scratch):
    result = train(task="taylor-green", steps=4e7)
    assert 1.58 < result["score"] < 1.76  # with full knowledge the best is 1.73
    policy = navigation.load_policy(result["policy"])
    assert policy.names == ["du_dx", "du_dy"]
    assert evaluate(result["policy"], first=20)["score"] > 1.3


def test_short_training_exceeds_published_success_in_double_gyre():
    policy = navigation.train(task="double-gyre", steps=2e6)
    assert navigation.evaluate(policy).success_rate > 0.9


@pytest.mark.parametrize(("name", "reading_count"), [("TaylorGreen", 2), ("DoubleGyre", 4)])
def test_published_task_is_gymnasium_environment(name, reading_count):
    environment = gymnasium.make(f"navigation:{name}-v0")
    check_env(environment.unwrapped, skip_render_check=True)
    assert environment.observation_space.shape == (reading_count,)


def test_published_environments_accept_other_flow(wake_400):
    gunnarson = gymnasium.make_vec("navigation:Gunnarson-v0", 4, flow=wake_400)
    assert gunnarson.reset(seed=0)[0].shape == (4, 4)
    turbulence = gymnasium.make("navigation:Turbulence-v0", flow="taylor-green", held_out=0)
    assert turbulence.reset(seed=0)[0].shape == (3,)
    with pytest.raises(InputError, match="did you mean 'turbulence'"):
        gymnasium.make("navigation:WakeNav-v0", task="turbulance")


def test_custom_flow_that_shadows_published_flow_is_rejected():
    @wakes.formula(x=(0, 1), y=(0, 1))
    def double_gyre(x, y, t):
        return 7, 0

    assert wakes.load("double-gyre").velocity(0.5, 0.5)[0] == pytest.approx(7)
    with pytest.raises(InputError, match="shadows this task's built-in flow"):
        navigation.train(task="double-gyre")
