"""Goals, rewards and their metrics, in flows of any direction and any units."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import navigation
import wakes
from navigation import Box, Disc, Task
from navigation.learning import training
from solver.errors import InputError

AXIS = np.linspace(-30, 30, 5)
CENTRE_DISC = Disc(centre=(0, 0), radius=1)


def make_uniform_flow(velocity):
    return wakes.from_arrays(
        AXIS, AXIS, *np.multiply.outer([velocity.real, velocity.imag], np.ones((5, 5)))
    )


def make_constant_policy(action):
    return lambda readings: np.full(len(readings), action)


def test_arrival_is_detected_within_step_unless_step_end_is_set():
    cases = [[-5, 0, np.pi, 0, -8 - d, 0] for d in np.linspace(0, 1, 200)]
    result = navigation.evaluate(make_constant_policy(0), "uniform", cases, arrival_radius=0.05)
    assert result.time == pytest.approx((np.linspace(3, 4, 200) - 0.05) / 1.8)
    assert result.arrived.all()
    step_end_result = navigation.evaluate(
        make_constant_policy(0), "uniform", cases, arrival_radius=0.05, arrival="step-end"
    )
    assert step_end_result.success_rate == pytest.approx(0.1 / 0.18, abs=0.05)
    at_target = navigation.evaluate(make_constant_policy(0), "uniform", [-12, 0, np.pi, 0, -12, 0])
    assert (at_target.outcome[0], at_target.time[0]) == ("arrived", 0)


def test_paper_region_applies_only_to_paper_flows():
    assert Task().get_limits(make_uniform_flow(0j)) == (-30, 30, -30, 30)
    assert Task().get_limits(wakes.load("street")) == (-23.5, -0.5, -6, 6)


@given(st.floats(-np.pi, np.pi))
def test_upstream_opposes_stream_of_any_direction(angle):
    downstream = np.exp(1j * angle)
    target = Disc(centre=(-5 * downstream.real, -5 * downstream.imag), radius=0)
    task = Task(goal="upstream", swimmer="direct", start=CENTRE_DISC, target=target, max_steps=200)
    case = [0, 0, 0, 0, *target.centre]
    upstream_result, downstream_result = (
        navigation.evaluate(
            make_constant_policy(angle + t), make_uniform_flow(0.3 * downstream), case, task
        )
        for t in (np.pi, 0)
    )
    assert (
        upstream_result.time[0] == pytest.approx(4.85 / 0.5, rel=1e-5)
        and upstream_result.arrived[0]
    )
    assert not downstream_result.arrived[0]


def test_upstream_goal_needs_stream_and_upstream_target():
    task = Task(goal="upstream", start=CENTRE_DISC, target=Disc(centre=(5, 0), radius=0))
    for flow, message in (
        (make_uniform_flow(1 + 0j), "downstream of every start"),
        (make_uniform_flow(0j), "`direction`"),
    ):
        with pytest.raises(InputError, match=message):
            navigation.test_cases(flow, task)


@pytest.mark.parametrize("direction", [30, (3**0.5, 1)])
def test_direction_score_is_displacement_over_range(direction):
    task = Task(
        goal="direction", direction=direction, swimmer="direct", start=CENTRE_DISC, max_steps=50
    )
    summary = navigation.evaluate(
        make_constant_policy(np.pi / 6), make_uniform_flow(0.4j), task=task
    ).summary()
    assert summary["score"] == pytest.approx((0.8 + 0.4 / 2) / 0.8)
    assert (summary["merit"], summary["success_rate"]) == ("score", 1)


def test_station_metric_is_mean_distance_and_penalizes_leaving():
    task = Task(
        goal="station", swimmer="throttled", start=CENTRE_DISC, max_steps=100, arrival_radius=1.02
    )
    drifting = navigation.evaluate(
        lambda r: np.zeros((len(r), 2)), make_uniform_flow(0.5 + 0j), task=task
    )
    summary = drifting.summary()
    assert (summary["mean_distance"], summary["on_station"]) == pytest.approx((2.525, 0.2))
    leaving = navigation.evaluate(
        lambda r: np.zeros((len(r), 2)),
        make_uniform_flow(0.5 + 0j),
        task=task,
        region={"x": (-2, 2), "y": (-2, 2)},
    )
    assert leaving.summary()["mean_distance"] > summary["mean_distance"]


@pytest.mark.parametrize(
    ("goal", "measure", "low", "high"),
    [("direction", "score", 1.1, 1.25), ("station", "mean_distance", 0, 0.4)],
)
def test_goals_without_arrival_are_learnt(goal, measure, low, high):
    task = Task(goal=goal, start=CENTRE_DISC, sensors="geo", max_steps=100)
    policy = navigation.train(make_uniform_flow(0.2j), task, steps=5e5, width=32)
    assert low < navigation.evaluate(policy, make_uniform_flow(0.2j)).summary()[measure] <= high


def test_custom_reward_is_learnt_and_selects_policy(monkeypatch):
    def reward_for_staying(move):
        return 1e-4 * ((abs(move.x) < 1) & (abs(move.y) < 1))

    scores, evaluate = [], training.evaluate

    def evaluate_and_record(*arguments):
        result = evaluate(*arguments)
        scores.append(result.measures["value"].mean())
        return result

    monkeypatch.setattr(training, "evaluate", evaluate_and_record)
    monkeypatch.setattr("navigation.learning.ppo.Ppo.VALIDATE_AT", (0.3, 0.6, 1.0))
    flow, target = make_uniform_flow(0.3 + 0j), Disc(centre=(3, 0), radius=0)
    task = Task(
        reward=reward_for_staying,
        start=Box(x=(-1, 1), y=(-1, 1)),
        target=target,
        max_steps=100,
        sensors="geo",
    )
    policy = navigation.train(flow, task, steps=6e5, width=32)
    result = navigation.evaluate(policy, flow)
    assert result.reward.mean() > 85e-4 and result.summary()["merit"] == "mean_value"
    assert result.score == pytest.approx(max(scores), rel=0.03)


def test_changed_reward_terms_become_metric():
    task = Task(reward={"progress": 0, "arrival": 0, "step": 1}, max_steps=20)
    cases = [[-10, 0, np.pi, 0, -12, 0], [-10, 0, 0, 0, -12, 5]]
    arrival_score, timeout_score = navigation.evaluate(
        make_constant_policy(0), "uniform", cases, task
    ).scores
    assert timeout_score > arrival_score
    arrival_score, timeout_score = navigation.evaluate(
        make_constant_policy(0), "uniform", cases, max_steps=20
    ).scores
    assert arrival_score > timeout_score


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda move: np.ones(2), "the shape"),
        (lambda move: np.nan, "NaN"),
        ("none-such", "unknown reward function"),
        ({"function": abs, "failure": -1}, "would replace failure"),
    ],
)
def test_invalid_reward_is_rejected(reward, message):
    with pytest.raises(InputError, match=message):
        navigation.evaluate(make_constant_policy(0), "uniform", reward=reward)


def make_eddy_task(length=1.0, time=1.0, shift=0j, rotation=1 + 0j, mirror=False):
    """Return one flow and task, scaled, shifted, mirrored and rotated by a multiple of 90°."""

    def transform_point(z):
        return (np.conj(z) if mirror else z) * rotation * length + shift

    axis, t = np.linspace(-6, 6, 49), np.arange(16) / 4
    z = (axis + 1j * axis[:, None]) / rotation
    z = np.conj(z) if mirror else z
    phase = 1.5 * z.real + np.pi / 2 * t[:, None, None]
    w = -0.4 + 0.6 * (
        np.sin(phase) * np.cos(1.5 * z.imag) - 1j * np.cos(phase) * np.sin(1.5 * z.imag)
    )
    w = (np.conj(w) if mirror else w) * rotation * length / time
    x, y = axis * length + shift.real, axis * length + shift.imag
    start, target = (
        Disc(centre=(c.real, c.imag), radius=length) for c in transform_point(np.array([-2j, 2j]))
    )
    task = Task(
        speed=0.8 * length / time, turn_limit=4 / time, time_step=0.1 * time, max_steps=150,
        arrival_radius=0.15 * length, probe_spacing=0.1 * length, start=start, target=target,
    )  # fmt: skip
    return wakes.from_arrays(x, y, w.real, w.imag, t * time, period=4 * time), task


def train_and_measure_time(time=1.0, **transformation):
    """Return a trained policy's penalised travel time, in the untransformed task's time unit."""
    flow, task = make_eddy_task(time=time, **transformation)
    result = navigation.evaluate(navigation.train(flow, task, steps=6e5, width=32), flow)
    return -result.score / time


@pytest.fixture(scope="module")
def reference_time():
    return train_and_measure_time()


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_training_is_invariant_to_units_and_axes(seed, reference_time):
    random = np.random.default_rng(seed)
    length, time = 10 ** random.uniform(-3, 6, 2) if seed > 1 else [(1e-3, 1e6), (1e6, 1e-3)][seed]
    shift = 1e3 * length * complex(*random.normal(size=2))
    actual = train_and_measure_time(
        length=length, time=time, shift=shift, rotation=1j**seed, mirror=seed % 2
    )
    assert actual == pytest.approx(reference_time, rel=0.12)


@pytest.mark.parametrize("length", [1e4, 1e-4])
def test_default_speed_out_of_proportion_is_rejected(length):
    flow, task = make_eddy_task(length)
    settings = {
        name: value for name, value in task.get_explicit_values().items() if name != "speed"
    }
    with pytest.raises(InputError, match="set `speed` in the flow's units"):
        navigation.evaluate(make_constant_policy(0), flow, task=Task(**settings))
    explicit = Task(**settings | {"speed": 0.8, "max_steps": 2})
    assert len(navigation.evaluate(make_constant_policy(0), flow, task=explicit).outcome) == 1000
