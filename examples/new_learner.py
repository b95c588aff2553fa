"""Compare a custom learner with the surfing baseline and PPO on a published task.

python examples/new_learner.py     # a minute; --small only checks that it runs
wakenav train --plugin examples/new_learner.py --learner reinforce --task taylor-green --seeds 5
"""

import sys

import numpy as np

import navigation


@navigation.learner
class Reinforce(navigation.Learner):
    """Williams's REINFORCE with a Gaussian policy, and the batch's mean return as the baseline."""

    ROLLOUT_LENGTH = 16  # actions per update
    ACTION_REPEAT = 25  # time steps per action
    ACTION_STD = 0.3
    LEARNING_RATE = 0.3

    def improve(self):
        inputs, noises, rewards = [], [], []
        for _ in range(self.ROLLOUT_LENGTH):
            inputs.append(self.policy.inputs(self.practice.gather("readings")))
            means = self.network.forward(inputs[-1])
            noises.append(self.random.standard_normal(means.shape, np.float32))
            actions = means + self.ACTION_STD * noises[-1]
            rewards.append(self.practice.step(actions, self.ACTION_REPEAT)[0])
        returns = np.cumsum(rewards[::-1], axis=0)[::-1]
        advantages = (returns - returns.mean(axis=1, keepdims=True)).ravel()
        self.network.forward(np.hstack(inputs))
        weights = np.hstack(noises) * np.float32(
            advantages / (advantages.std() + 1e-9) / len(advantages)
        )
        self.network.parameters += self.LEARNING_RATE * self.network.backward(weights)


if __name__ == "__main__":
    steps = 2e5 if "--small" in sys.argv else 1e8
    print(f"surfing: {navigation.evaluate('surfing,tau=2', task='taylor-green').score:.3f}")
    for learner in "reinforce", "ppo":
        policy = navigation.train(task="taylor-green", learner=learner, steps=steps)
        print(f"{learner}: {navigation.evaluate(policy).score:.3f}")
