"""Throughput of the environment, of both learners' updates, and of evaluation."""

import time
import tracemalloc
from collections.abc import Callable

import gymnasium
import numpy as np
from scipy.integrate import solve_ivp

import navigation
import wakes
from navigation.evaluation import limit_blas_threads
from navigation.learning import ppo, vracer
from navigation.learning.network import Network
from navigation.rollout.batch import SwimmerBatch
from wakes import Flow
from wakes.street import Street
from workflows.command import Command, Result

ENVIRONMENT_COUNT = 2048


def swimming(*, flow: str = "re400") -> Result:
    """Time each component and its baseline, on one core.

    Example: python -m benchmarks.swimming
    """
    wake = wakes.load(flow)
    with limit_blas_threads():
        policy = navigation.train(wake, steps=2e6)
        return {
            "environment": {name: _time_environment(wakes.load(name)) for name in ("street", flow)},
            "updates": {"ppo": _time_ppo_update(wake), "vracer": _time_vracer_update(wake)},
            "evaluation": {
                count: _time_evaluation(policy, wake, count) for count in (1, 34_020, 100_000)
            },
        }


def _measure_cpu_time(function: Callable[[], object], repeat_count: int) -> float:
    """Return the CPU seconds of one call, as the minimum of three means."""
    means = []
    for _ in range(3):
        start_time = time.process_time()
        for _ in range(repeat_count):
            function()
        means.append((time.process_time() - start_time) / repeat_count)
    return min(means)


def _compute_street_velocity(x: float, y: float, t: float) -> np.ndarray:
    """Evaluate the paper's equations 2 and 3 in NumPy."""
    street = Street.from_parameters()
    k, z = np.pi / street.wavelength, complex(x - street.drift * t, y)
    lower = 1 / np.tan(k * (z + 1j * street.row_offset))
    upper = 1 / np.tan(k * (z - 1j * street.row_offset - street.wavelength / 2))
    w = 0.5j * street.circulation / street.wavelength * (lower - upper)
    return np.clip([w.real, -w.imag], -street.clip, street.clip) - (1, 0)


def _take_reference_step(
    flow: Flow, case: np.ndarray, turn_rate: float
) -> tuple[np.ndarray, list[float]]:
    """Return the next pose and the `ego-gradient` readings, by RK45 in steps of at most 0.01."""
    velocity: Callable = (
        _compute_street_velocity if isinstance(flow.field, Street) else flow.velocity
    )

    def compute_rates(t: float, pose: np.ndarray) -> list[float]:
        u, v = velocity(pose[0], pose[1], t)
        return [u + 0.8 * np.cos(pose[2]), v + 0.8 * np.sin(pose[2]), turn_rate]

    end_time = case[3] + 0.1
    pose = solve_ivp(compute_rates, (case[3], end_time), case[:3], max_step=0.01).y[:, -1]
    axes = np.array([[np.cos(pose[2]), np.sin(pose[2])], [-np.sin(pose[2]), np.cos(pose[2])]])
    left, right = (
        axes @ velocity(*(pose[:2] + offset * axes[1]), end_time) for offset in (0.05, -0.05)
    )
    return pose, [*axes @ (case[4:] - pose[:2]), *(left + right) / 2, *(left - right) / 0.1]


def _time_environment(flow: Flow) -> Result:
    """Compare the speed and the accuracy of the compiled step with those of `solve_ivp`."""
    random, task = np.random.default_rng(0), navigation.Task(arrival="step-end")
    actions = random.uniform(-1, 1, (64, ENVIRONMENT_COUNT, 1))
    envs = gymnasium.make_vec("navigation:WakeNav-v0", ENVIRONMENT_COUNT, flow=flow)
    envs.reset(seed=0)
    vector_time = _measure_cpu_time(lambda: [envs.step(action) for action in actions], 2)
    env = gymnasium.make("navigation:WakeNav-v0", flow=flow)
    single_time = _measure_cpu_time(lambda: [env.reset(), *map(env.step, actions[:, 0])], 10)

    wake_task = task.replace(start=navigation.Box(x=(-16, -8), y=(-1, 1)))
    cases, turn_rates = navigation.test_cases(flow, wake_task, 200), 4 * actions[0, :200, 0]
    start_time = time.process_time()
    steps = [_take_reference_step(flow, *pair) for pair in zip(cases, turn_rates, strict=True)]
    reference_rate = len(cases) / (time.process_time() - start_time)
    poses, readings = zip(*steps, strict=True)
    swimmers = SwimmerBatch(flow, task, cases, random)
    swimmers.step(turn_rates)
    errors = np.linalg.norm(swimmers.state[:3].T - poses, axis=1)
    return {
        "steps_per_second": actions.size / vector_time,
        "single_steps_per_second": len(actions) / single_time,
        "reference_steps_per_second": reference_rate,
        "speedup": actions.size / vector_time / reference_rate,
        "median_error": np.median(errors),
        "max_error": errors.max(),
        "max_reading_error": np.abs(swimmers.readings.T - readings).max(),
    }


def _time_update(update: Callable[[], object], networks: list[Network], batch_size: int) -> Result:
    """Return an update's rate, and its ratio to the rate of the matrix products alone."""
    products = []
    for network in networks:
        for layer, (output_count, input_count) in enumerate(network.shapes[:3]):
            input_count -= 1  # without the bias
            weights = np.ones((output_count, input_count), np.float32)
            inputs = np.ones((input_count, batch_size), np.float32)
            outputs = np.ones((output_count, batch_size), np.float32)
            products += [(weights, inputs, outputs.copy()), (outputs, inputs.T, weights.copy())]
            products += [(weights.T, outputs, inputs.copy())] if layer else []
    product_time = _measure_cpu_time(lambda: [np.dot(*product) for product in products], 500)
    update_time = _measure_cpu_time(update, 1000)
    return {"updates_per_second": 1 / update_time, "efficiency": product_time / update_time}


def _time_ppo_update(flow: Flow) -> Result:
    learner = ppo.Ppo([flow], navigation.Task(), navigation.Training())
    learner.improve()
    minibatch = learner.build_minibatches(learner.collect_rollout(action_std=0.5))[0]

    def update_networks() -> None:
        learner.update_policy(minibatch, action_std=0.5, learning_rate=1e-5)
        learner.update_critic(minibatch, learning_rate=1e-5)

    return _time_update(update_networks, [learner.network, learner.critic], len(minibatch.weights))


def _time_vracer_update(flow: Flow) -> Result:
    learner = vracer.Vracer([flow], navigation.Task(), navigation.Training(learner="vracer"))
    while not learner.update_count:
        learner.improve()
    return _time_update(learner.update_network, [learner.network], vracer.BATCH_SIZE)


def _time_evaluation(policy: navigation.Policy, flow: Flow, count: int) -> Result:
    cases = navigation.test_cases(flow, count=count)
    tracemalloc.start()
    start_time = time.process_time()
    navigation.evaluate(policy, flow, cases)
    seconds, peak_bytes = time.process_time() - start_time, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "megabytes": peak_bytes / 1e6}


def format_summary(result: Result) -> str:
    templates = {
        "environment": "{name}: {steps_per_second:,.0f} steps/s, {speedup:,.0f} times solve_ivp's "
        "{reference_steps_per_second:.0f} (single environment: {single_steps_per_second:,.0f}); "
        "step error against solve_ivp: median {median_error:.0e}, maximum {max_error:.0e} "
        "(readings {max_reading_error:.0e})",
        "updates": "{name}: {updates_per_second:,.0f} updates/s, "
        "{efficiency:.2f} of the rate of the matrix products alone",
        "evaluation": "{name:,} cases: {seconds:.2f} CPU s, {megabytes:.0f} MB of arrays",
    }
    return "\n".join(
        template.format(name=name, **values)
        for section, template in templates.items()
        for name, values in result[section].items()
    )


command = Command(swimming, format_summary)

if __name__ == "__main__":
    command.main()
