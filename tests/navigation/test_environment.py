"""The Gymnasium environments of `WakeNav-v0`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import navigation
from solver.errors import InputError

ENV_ID = "navigation:WakeNav-v0"


def run_episode(env, options, action):
    """Return the observations, the return, and (terminated, truncated, outcome)."""
    observation, _ = env.reset(options=options)
    observations, total_reward = [observation], 0
    while True:
        observation, reward, terminated, truncated, info = env.step([action])
        observations.append(observation)
        total_reward += reward
        if terminated or truncated:
            return np.array(observations), total_reward, (terminated, truncated, info["outcome"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"sensors": "geo", "noise": 0.1, "history": 2}])
def test_environment_passes_gymnasium_checker(options):
    check_env(gymnasium.make(ENV_ID, flow="street", **options).unwrapped)


def test_timeout_truncates_and_other_outcomes_terminate():
    env = gymnasium.make(ENV_ID, flow="uniform", max_steps=30)
    for start, expected in [
        ((-10, 0, np.pi), (True, False, "arrived")),
        ((-23, 0, np.pi), (True, False, "left")),
        ((-10, 0, 0), (False, True, "timeout")),
    ]:
        assert run_episode(env, {"start": start, "target": (-12, 0)}, 0)[2] == expected


def test_environment_matches_evaluation_exactly():
    options = {"start": (-12, -0.3, 1), "target": (-11, 2), "t0": 0.7}
    observations, total_reward, _ = run_episode(gymnasium.make(ENV_ID, flow="street"), options, 0.5)
    case = [-12, -0.3, 1, 0.7, -11, 2]
    result = navigation.evaluate(lambda rows: np.full(len(rows), 2), "street", case, record=True)
    assert (observations == result.paths[0].readings.astype(np.float32)).all()
    assert total_reward == result.reward[0]


def test_vector_environment_is_native_and_resets_on_next_step():
    envs = gymnasium.make_vec(ENV_ID, 3, flow="uniform", sensors="geo-blind", max_episode_steps=2)
    assert type(envs).__name__ == "WakeNavVectorEnv"
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    starts = [(-10, 0, np.pi), (-11.8, 0, np.pi), (-10, 1, 0)]
    observations, _ = envs.reset(seed=0, options={"start": starts, "target": (-12, 0)})
    assert observations in envs.observation_space
    _, rewards, terminated, _, info = envs.step(np.zeros((3, 1)))
    assert terminated.tolist() == [False, True, False]
    assert info["outcome"].tolist() == ["running", "arrived", "running"]
    assert rewards[:2] == pytest.approx([0.18, 200.05])
    observations, rewards, terminated, truncated, info = envs.step(np.zeros((3, 1)))
    assert (rewards[1], terminated.any(), truncated.tolist()) == (0, False, [True, False, True])
    assert info["episode"]["l"].tolist() == [2, 0, 2]
    assert observations[1, 1] > 0.3  # a new random case, whose target is across the stream

    after_reset, _ = envs.unwrapped.reset(options={"reset_mask": np.array([True, False, False])})
    assert (after_reset[1:] == observations[1:]).all()
    assert after_reset[0, 1] > 0.3


def test_rendered_frame_shows_swimmer_and_target():
    env = gymnasium.make(ENV_ID, flow="street", render_mode="rgb_array")
    env.reset(options={"start": (-17.75, -3, 0), "target": (-12, 3)})
    frame = env.render()
    height, width, _ = frame.shape
    assert frame[3 * height // 4, width // 4].tolist() == [0, 0, 0]
    assert frame[height // 4, width // 2].tolist() == [0, 128, 0]


def test_invalid_settings_options_and_actions_are_rejected():
    with pytest.raises(InputError, match="did you mean 'geo'"):
        gymnasium.make(ENV_ID, flow="street", sensors="goe")
    env = gymnasium.make(ENV_ID, flow="street").unwrapped
    for options, message in [
        ({"strat": (0, 0, 0)}, "did you mean 'start'"),
        ({"start": (-12, 0)}, "pass 3 numbers"),
        ({"start": (5, 0, 0)}, "outside"),
    ]:
        with pytest.raises(InputError, match=message):
            env.reset(options=options)
    env.reset()
    with pytest.raises(InputError, match="the action is"):
        env.step([np.nan])


@pytest.mark.parametrize("mask", [[True] * 4000, [True], [0, 2], [0, 1, 2], [[True] * 3], True])
def test_reset_mask_needs_one_boolean_for_each_swimmer(mask):
    envs = gymnasium.make_vec(ENV_ID, 3, flow="street")
    observations, _ = envs.reset(seed=0)
    with pytest.raises(InputError, match="pass 3 booleans"):
        envs.reset(options={"reset_mask": mask})
    assert (envs.reset(options={"reset_mask": [False] * 3, "t0": 0})[0] == observations).all()


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_cases_and_noise_come_from_np_random(make):
    env = make(ENV_ID, flow="street", noise=0.1)

    def reset_with_generator(seed):
        env.np_random = np.random.default_rng(seed)
        return env.reset()[0].tolist()

    first = reset_with_generator(1)
    assert first == reset_with_generator(1) != reset_with_generator(2)
    env.np_random.bit_generator.state = np.random.default_rng(1).bit_generator.state
    assert env.reset()[0].tolist() == first
    env.np_random = np.random.default_rng(3)
    env.step(env.action_space.sample())
    assert env.np_random.random() != np.random.default_rng(3).random()


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
@pytest.mark.parametrize(
    ("limits", "expected_length"),
    [
        ({}, 595),
        ({"max_episode_steps": -1}, 595),
        ({"max_episode_steps": 1500}, 1500),
        ({"max_steps": 700}, 700),
        ({"max_steps": 20, "max_episode_steps": 700}, 20),
    ],
)
def test_either_step_limit_sets_episode_length(make, limits, expected_length):
    env = make(make(ENV_ID, flow="uniform", speed=1, **limits).spec)
    env.reset(options={"start": (-10, 0, 0), "target": (-12, 2)})  # stationary against the stream
    truncated = [env.step([0])[3] for _ in range(expected_length)]
    assert np.flatnonzero(truncated).tolist() == [expected_length - 1]


def test_gymnasium_make_still_exposes_max_episode_steps():
    """The environment reads local variables of `gymnasium.make`, which a release could rename."""
    env = gymnasium.make(ENV_ID, flow="uniform", max_episode_steps=1500)
    assert env.unwrapped.task.max_steps == 1500, "update `_find_max_episode_steps`"
    assert gymnasium.make(env.spec).unwrapped.task.max_steps == 1500
