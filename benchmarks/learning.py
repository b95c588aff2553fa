"""The default learner's CPU time against Stable-Baselines3's PPO, in the same environment."""

import time
from typing import Any

from tqdm import tqdm

import navigation
import wakes
from navigation.task.cases import VALIDATION_STREAM, draw_cases, make_random_stream
from workflows.command import Command, Result

TARGET_SUCCESS_RATE = 0.9
VALIDATION_INTERVAL = 500_000  # steps; validation does not count toward the peer's time


def learning(
    *,
    flow: str = "re400",
    sensors: str = "ego-gradient",
    steps: float = 2.2e7,
    max_time_ratio: float = 20,
) -> Result:
    """Train the default learner, and then the peer until it reaches 90 % or its time limit.

    Example: python -m benchmarks.learning --flow street

    Parameters
    ----------
    flow
        The flow to train in.
    sensors
        The sensor set.
    steps
        The steps over which the peer's learning rate decays to zero. They should roughly fill its
        time limit.
    max_time_ratio
        The peer's time limit, as a multiple of the default learner's CPU time.
    """
    from examples.stable_baselines import make_learner  # needs PyTorch

    loaded_flow, task = wakes.load(flow), navigation.Task(sensors=sensors)
    navigation.train(loaded_flow, task, steps=1)  # compiles the kernels
    start_time = time.process_time()
    policy = navigation.train(loaded_flow, task)
    seconds = time.process_time() - start_time

    model, peer_policy = make_learner(loaded_flow, sensors)
    cases = draw_cases(loaded_flow, task, 1000, make_random_stream(VALIDATION_STREAM))
    validations: list[dict[str, float]] = []
    bar = tqdm(desc="Stable-Baselines3", total=round(max_time_ratio * seconds), unit="CPU s")
    peer_seconds, resume_time = 0.0, time.process_time()

    def should_continue(*_: Any) -> bool:
        nonlocal peer_seconds, resume_time
        if model.num_timesteps < VALIDATION_INTERVAL * (len(validations) + 1):
            return True
        peer_seconds += time.process_time() - resume_time
        success_rate = navigation.evaluate(peer_policy, loaded_flow, cases, task).success_rate
        validations.append(
            {"steps": model.num_timesteps, "seconds": peer_seconds, "success_rate": success_rate}
        )
        bar.set_postfix_str(f"{success_rate:.0%}")
        bar.update(round(peer_seconds) - bar.n)
        resume_time = time.process_time()
        return success_rate < TARGET_SUCCESS_RATE and peer_seconds < max_time_ratio * seconds

    with bar:
        model.learn(int(max(steps, VALIDATION_INTERVAL)), should_continue)
    return {
        "seconds": seconds,
        "success_rate": navigation.evaluate(policy, loaded_flow).success_rate,
        "peer_seconds": peer_seconds,
        "peer_steps": validations[-1]["steps"],
        "peer_success_rate": navigation.evaluate(peer_policy, loaded_flow, task=task).success_rate,
        "peer_best_validation": max(validation["success_rate"] for validation in validations),
        "ratio": peer_seconds / seconds,
        "validations": validations,
    }


def format_summary(result: Result) -> str:
    return (
        "wakenav:           {success_rate:.1%} after {seconds:.1f} CPU s\n"
        "Stable-Baselines3: {peer_success_rate:.1%} after {peer_seconds:.1f} CPU s "
        "({ratio:.1f} times ours) and {peer_steps:,} steps; "
        "its best validation was {peer_best_validation:.1%}"
    ).format(**result)


if __name__ == "__main__":
    Command(learning, format_summary).main()
