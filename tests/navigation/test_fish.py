"""The resolved fish's episodes and environment, and its reduced model."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import navigation
import wakes
from navigation import Task
from navigation.fish.episode import FISH, Episode, Resolved, task_for
from navigation.fish.flying import at_random, build_fish_trajectory, swim_resolved
from navigation.fish.reduction import reduce_fish
from navigation.rollout.batch import SwimmerBatch
from navigation.swimmers.kinds import Undulating
from solver.errors import InputError

CASE = np.array([-12, -3, 0.5, 1.3, -12, 2.0])


@pytest.fixture
def env(wake_400):
    return gymnasium.make(
        "navigation:WakeFish-v0", flow=wake_400, resolution=48, render_mode="rgb_array"
    )


@pytest.mark.slow
def test_environment_passes_gymnasium_checker(env):
    check_env(env.unwrapped)


def test_episode_depends_only_on_its_seed(env):
    def collect_observations(seed, step_count):
        observation, _ = env.reset(seed=seed)
        return [observation, *(env.step([0.3, 1])[0] for _ in range(step_count))]

    first, other, repeated = (collect_observations(*run) for run in ((5, 3), (6, 1), (5, 3)))
    np.testing.assert_array_equal(first, repeated)
    assert not np.array_equal(first[0], other[0])
    assert len(first[0]) == len(env.unwrapped.names)


def test_info_reports_pose_and_flow_time(env):
    _, info = env.reset(options={"start": CASE[:3], "t0": 1.3})
    assert [info[name] for name in ("x", "y", "theta", "t")] == pytest.approx(CASE[:4])
    assert env.step([0, 1])[4]["t"] == pytest.approx(1.3 + 0.5 / FISH.frequency)


def test_motionless_fish_drifts_and_senses_as_in_stored_wake(wake_400):
    task, random = task_for(FISH), np.random.default_rng(0)
    episode = Episode(Resolved(wake_400, task, resolution=64), CASE, random)
    reduced = SwimmerBatch(wake_400, task, CASE[None], random)
    for _ in range(15):
        episode.step([0, 0])
        reduced.step(np.zeros((2, 1)))
    assert episode.pose == pytest.approx(reduced.get_poses()[:, 0], abs=0.1)
    final_case = np.array([[*episode.pose, *CASE[4:]]])
    expected_readings = SwimmerBatch(wake_400, task, final_case, random).readings[:, 0]
    assert episode.readings == pytest.approx(expected_readings, abs=0.03)
    x, y, _, t = episode.pose
    assert episode.skin["pressure"].mean() == pytest.approx(wake_400.pressure(x, y, t), abs=0.02)


def test_wall_shear_in_a_glide_is_near_blasius_solution(wake_400):
    resolved = Resolved(wake_400, task_for(FISH), resolution=96)
    episode = Episode(resolved, np.array([-10, -5, 0, 0, -12, 2.0]), None)
    for beat in [1] * 12 + [0] * 2:
        episode.step([0, beat])
    skin = episode.skin
    speed = episode.fish.state[1, 0] - wake_400.velocity(*episode.pose[[0, 1, 3]])[0]
    blasius_shear = 0.332 * speed**1.5 / np.sqrt(400 * 0.1)
    assert speed > 0.3 and (skin["along"] < 0).all()
    assert 0.5 < -skin["shear"][:, 0].mean() / blasius_shear < 3  # the nose is not a flat plate


def test_arrival_and_leaving_terminate_episode(env):
    env.reset(options={"start": (-12, 2, 0), "target": (-12.6, 2)})
    _, reward, terminated, truncated, info = env.step([0, -1])
    assert (terminated, truncated, info["outcome"]) == (True, False, "arrived") and reward > 200
    env.reset(options={"start": (-23.4, 4, np.pi / 2)})
    assert env.step([0, -1])[4]["outcome"] == "left"
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.unwrapped.step([0, 0])


def test_episode_ends_exactly_at_time_limit(wake_400):
    resolved = Resolved(wake_400, task_for(FISH, Task(time_limit=0.25)), resolution=48)
    trajectory = at_random(Episode(resolved, CASE, np.random.default_rng(0)))
    assert (trajectory.outcome, trajectory.time) == ("timeout", pytest.approx(0.25))
    assert list(trajectory.to_dataframe()) == ["t", "x", "y", "theta", "bend", "beat"]


def test_fit_recovers_parameters_of_known_swimmer(wake_400):
    expected = Undulating(surge_time=0.6, yaw_time=0.3, bend_drag=0.2, spin=0.6, strain=0.4)
    task = task_for(FISH, Task(swimmer=expected, arrival_radius=0))
    start = {"x": (-9, -5), "y": (-2, 2)}
    cases = navigation.test_cases(wake_400, task.replace(start=start), count=5)
    random = np.random.default_rng(0)
    swimmers = SwimmerBatch(wake_400, task, cases, random)
    actions = random.uniform((-2, 0), (2, 1), (8, 5, 2)).repeat(4, 0)
    poses = [swimmers.get_poses()]
    for action in actions:
        swimmers.step(action.T)
        poses.append(swimmers.get_poses())
    trajectories = [
        build_fish_trajectory(np.array(poses)[..., n], actions[:, n], "timeout") for n in range(5)
    ]
    model = reduce_fish(trajectories, wake_400, task.speed)
    assert dict(model.swimmer) == pytest.approx(dict(expected), rel=0.25)
    assert model.turn_error < 0.05


@pytest.mark.slow
def test_episodes_in_workers_match_serial_episode(wake_400):
    task = task_for(FISH, Task(max_steps=3, history=1))
    policy = navigation.train(wake_400, task, steps=20_000)
    cases = navigation.test_cases(wake_400, task, count=2)
    _, trajectory = swim_resolved(policy, wake_400, cases, resolution=48, workers=2)
    episode = Episode(Resolved(wake_400, task, resolution=48), cases[1], None)
    for _ in range(3):
        episode.step(policy.act(episode.readings))
    assert trajectory.outcome == "timeout" and trajectory.flow is wake_400
    assert trajectory.poses[-1] == pytest.approx(episode.pose, abs=1e-5)


def test_environment_rejects_analytic_flow():
    with pytest.raises(InputError, match="computed wake"):
        gymnasium.make("navigation:WakeFish-v0", flow=wakes.load("street"))
