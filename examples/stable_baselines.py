"""Train Stable-Baselines3's PPO on WakeNav-v0, and evaluate it on the standard test cases.

    pip install stable-baselines3
    python examples/stable_baselines.py            # about 90 s; --small takes seconds

`PPO("MlpPolicy", gymnasium.make("navigation:WakeNav-v0"))` works too, but a single environment is
slow. Stable-Baselines3 has its own vector environment interface, which `Adapter` implements.
"""

import argparse

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import navigation


class Adapter(VecEnv):
    """Resets finished environments within the same step, as Stable-Baselines3 expects."""

    def __init__(self, envs):
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self):
        return self.envs.reset(seed=self._seeds[0])[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, terminated, truncated, _ = self.envs.step(self.actions)
        done = terminated | truncated
        infos = [{}] * self.num_envs
        for n in np.flatnonzero(done):
            infos[n] = {
                "terminal_observation": observations[n],
                "TimeLimit.truncated": truncated[n],
            }
        if done.any():
            observations = self.envs.reset(options={"reset_mask": done})[0]
        return observations, rewards, done, infos

    def get_attr(self, name, indices=None):
        return [getattr(self.envs, name)] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    def close(self):
        self.envs.close()

    set_attr = env_method = None  # PPO needs neither


def make_learner(flow, sensors="ego-gradient", seed=0):
    """Return PPO, and its policy as a function from raw observations to turn rates."""
    torch.set_num_threads(1)
    envs = gymnasium.make_vec("navigation:WakeNav-v0", 512, flow=flow, sensors=sensors)
    discount = envs.task.reward.discount
    scaled = VecNormalize(Adapter(envs), gamma=discount, clip_reward=100)
    model = PPO(
        "MlpPolicy",
        scaled,
        n_steps=64,
        batch_size=1024,
        n_epochs=2,
        learning_rate=lambda remaining: 3e-3 * remaining,
        gamma=discount,
        gae_lambda=0.98,  # high, since a critic with only the observations is inaccurate
        ent_coef=0.005,
        seed=seed,
        device="cpu",
    )

    def select_actions(observations):
        actions, _ = model.predict(scaled.normalize_obs(observations), deterministic=True)
        return envs.task.turn_limit * actions

    return model, select_actions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--flow", default="street")
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    options = parser.parse_args()
    model, policy = make_learner(options.flow, "geo")
    model.learn(30_000 if options.small else 8_000_000)
    print(navigation.evaluate(policy, options.flow, sensors="geo"))
