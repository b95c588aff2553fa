"""Training from end to end: it learns, it resumes exactly, and its outputs are correct."""

import functools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.stats import binomtest

import navigation
import wakes
from navigation import Box, Disc, Task
from navigation.learning.environments import TrainingEnvironments
from navigation.result_table import compute_wilson_interval
from solver.common.checkpoints import Checkpoint
from solver.errors import ComputationError, InputError
from workflows.evaluate import evaluate
from workflows.figures.policy import create_learning_figure, create_paths_figure, draw_policy
from workflows.figures.seeds import create_seeds_figure
from workflows.train import train

SHORT_RUN = {"steps": 60_000, "max_steps": 20, "width": 8}


@pytest.fixture(scope="module")
def train_result(tmp_path_factory):
    """The result of the `train` command for a policy that has converged in the vortex street."""
    return train(flow=["street"], steps=3e6, out=tmp_path_factory.mktemp("policy") / "street.h5")


@pytest.fixture(scope="module")
def street_policy(train_result):
    return navigation.load_policy(train_result["policy"])


def test_default_learner_crosses_the_street(train_result):
    assert train_result["success_rate"] > 0.95
    assert train_result["success_interval"][0] < train_result["success_rate"]
    curve = pd.read_csv(train_result["curve"])
    assert curve.success_rate.iloc[0] < 0.5 < 0.9 < curve.success_rate.iloc[-1]
    figures = [Path(path) for path in train_result["figures"]]
    assert [path.name for path in figures] == ["street-learning.png", "street-paths.png"]
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in figures)


def test_learning_curve_is_a_moving_average(street_policy):
    curve = street_policy.learning_curve()
    expected = pd.Series(street_policy.episodes["reward"]).rolling(500).mean()
    assert curve["reward"] == pytest.approx(expected[curve["episode"] - 1].to_numpy())


def test_learning_figure_plots_the_learning_curve(street_policy):
    curve = street_policy.learning_curve()
    (return_line,), (success_line,) = (a.lines for a in create_learning_figure(street_policy).axes)
    assert return_line.get_xdata() == pytest.approx(curve["step"] / 1e6)
    assert return_line.get_ydata() == pytest.approx(curve["reward"])
    assert success_line.get_ydata() == pytest.approx(100 * curve["success_rate"])


def test_paths_figure_plots_each_recorded_path(street_policy):
    cases = navigation.test_cases("street", count=2)
    evaluation = navigation.evaluate(street_policy, "street", cases, record=True)
    lines, labels = create_paths_figure(evaluation).axes[0].get_legend_handles_labels()
    assert [label.split()[0] for label in labels] == evaluation.outcome.tolist()
    for line, path in zip(lines, evaluation.paths, strict=True):
        assert line.get_xydata() == pytest.approx(np.column_stack([path.x, path.y]))


def test_seeds_figure_plots_each_seed_and_the_mean(in_scratch):
    options = {"flow": ["street"], "steps": 60_000, "width": 8, "time_limit": 2, "goal": "station"}
    with ThreadPoolExecutor(1) as executor:
        result = train(**options, seed=3, seeds=2, executor=executor)
    distances = [seed_result["mean_distance"] for seed_result in result["seeds"]]
    seed_line, mean_line = create_seeds_figure(result).axes[1].lines
    assert seed_line.get_xydata() == pytest.approx(np.column_stack([[3, 4], distances]))
    assert mean_line.get_ydata() == pytest.approx([np.mean(distances)] * 2)


def test_evaluate_command_reproduces_the_result_and_its_table(train_result, tmp_path):
    policy_path, table_path = train_result["policy"], tmp_path / "all.csv"
    result = evaluate(policy_path, rotate=70, out=table_path)
    assert result["mean_time"] == train_result["mean_time"]  # egocentric, so rotation-invariant
    table = pd.read_csv(table_path)
    assert table.time[table.outcome == "arrived"].mean() == pytest.approx(result["mean_time"])
    assert evaluate(policy_path, cases=table_path) | {"table": result["table"]} == result
    assert evaluate(policy_path, flow="uniform", first=200)["success_rate"] < 0.15

    (tmp_path / "task.toml").write_text("Sensors = 'ego-gradient-along'")
    with pytest.raises(InputError, match=r"trained with .?sensors ?= ?.ego-gradient"):
        evaluate(policy_path, config=tmp_path / "task.toml")
    with pytest.raises(InputError, match="force=True"):
        evaluate(policy_path, first=5, out=table_path)


def test_policy_is_not_faster_than_the_optimal_route(train_result, in_scratch):
    result = evaluate(train_result["policy"], first=1, optimal=True, out="times.csv")
    table = pd.read_csv("times.csv")
    assert 1 <= result["time_ratio"] == pytest.approx(table.time[0] / table.optimal_time[0])


@pytest.mark.slow
def test_optimal_route_is_drawn_and_animated(train_result, tmp_path):
    options = {"count": 1, "optimal": True, "animate": True, "output_directory": tmp_path}
    paths = draw_policy(train_result["policy"], **options)
    assert [path.name for path in paths[1:]] == ["street-optimal.png", "street-optimal.gif"]


def test_success_interval_matches_scipy_wilson_interval():
    for success_count in 0, 7, 990, 1000:
        expected = tuple(binomtest(success_count, 1000).proportion_ci(method="wilson"))
        assert compute_wilson_interval(success_count, 1000) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"critic": "sensors"}, id="ppo"),
        pytest.param({"learner": "vracer", "steps": 5e5}, id="vracer", marks=pytest.mark.slow),
    ],
)
def test_sensors_only_learners_solve_an_easy_task_in_a_custom_flow(settings):
    x = np.linspace(0, 6, 31)
    mask = np.hypot(x - 3, x[:, None] - 5) < 0.5
    flow = wakes.from_arrays(x, x, 0.2 + 0.0 * mask, 0.0 * mask, mask=mask)
    area = Box(x=(2, 4), y=(2, 4))
    task = Task(start=area, target=area, sensors="ego-velocity", max_steps=60)
    policy = navigation.train(flow, task, **{"steps": 4e5, "width": 32} | settings)
    assert navigation.evaluate(policy, flow).success_rate > 0.9
    with pytest.raises(InputError, match="flow"):  # which was never saved
        navigation.evaluate(policy)


def test_start_curriculum_grows_and_flows_split_the_environments():
    task = Task(start=Box(x=(-23, -1), y=(-5, 5)), sensors="geo", max_steps=1)
    flows = [wakes.load("street"), wakes.load("uniform")]
    initial_area = Disc(centre=(-12, -4), radius=0.1)
    environments = TrainingEnvironments(flows, task, 2000, 0, initial_area, total_steps=40_000)
    assert np.ptp(environments.gather("state")[0]) < 0.2
    while environments.progress < 1:
        environments.step(np.zeros((1, 2000)))
    assert np.ptp(environments.gather("state")[0]) > 21
    is_uniform = np.isclose(environments.gather("readings")[3], -1, atol=1e-12, rtol=0)
    assert is_uniform.tolist() == [False] * 1000 + [True] * 1000


class SimulatedKill(BaseException):
    """Unlike KeyboardInterrupt, it gives training no chance to save the policy."""


RESUMED_RUN = SHORT_RUN | {"steps": 130_000, "noise": 0.01, "history": 1, "sensors": "geo-blind"}
RESUMED_RUN["flow"] = ["street", "uniform"]
LEARNER_SETTINGS = {"ppo": {}, "vracer": {"learner": "vracer", "steps_per_update": 128}}


@functools.cache
def train_without_interruption(learner):
    return navigation.train(**RESUMED_RUN | LEARNER_SETTINGS[learner])


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["ppo", "vracer"])
@pytest.mark.parametrize("interruption", [SimulatedKill, KeyboardInterrupt])
def test_interrupted_run_resumes_to_identical_policy(learner, interruption, tmp_path, monkeypatch):
    path = tmp_path / "policy.h5"
    run = functools.partial(navigation.train, out=path, **RESUMED_RUN | LEARNER_SETTINGS[learner])

    def checkpoint_then_interrupt(steps, total_steps, episodes):
        if steps > 110_000:
            raise interruption
        monkeypatch.setattr(Checkpoint, "is_due", 98_000 < steps < 105_000)

    with pytest.raises(interruption):
        run(progress=checkpoint_then_interrupt)
    partial_path = path if interruption is KeyboardInterrupt else f"{path}.checkpoint"
    assert len(navigation.evaluate(partial_path).outcome) == 1000

    monkeypatch.setattr(Checkpoint, "is_due", False)
    reported_steps = []
    run(progress=lambda steps, *_: reported_steps.append(steps))
    assert reported_steps[0] > 98_000
    resumed, expected = navigation.load_policy(path), train_without_interruption(learner)
    assert (resumed.network.parameters == expected.network.parameters).all()
    assert (resumed.episodes == expected.episodes).all()
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == ["policy-curve.csv", "policy.h5"]


INTERRUPT_AT_FIRST_PROGRESS = """
import runpy, signal, tqdm
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
tqdm.tqdm.update = lambda *_: signal.raise_signal(signal.SIGINT)
runpy.run_module("workflows", run_name="__main__")
"""


def test_sigint_saves_the_policy_and_exits_with_130(tmp_path):
    path = tmp_path / "policy.h5"
    arguments = "train", "--flow=street", "--steps=1e9", f"--out={path}"
    command = [sys.executable, "-c", INTERRUPT_AT_FIRST_PROGRESS, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert process.returncode == 130 and str(path) in process.stderr
    assert 0 < navigation.load_policy(path).steps < 1e9


def test_stored_policy_is_reused_and_replaced_only_with_force(tmp_path):
    path = tmp_path / "policy.h5"
    navigation.train("street", out=path, **SHORT_RUN)
    original = path.read_bytes()
    navigation.train("street", out=path, progress=pytest.fail, **SHORT_RUN)
    with pytest.raises(InputError, match="force=True"):
        navigation.train("street", out=path, seed=1, **SHORT_RUN)
    assert path.read_bytes() == original
    navigation.train("street", out=path, seed=1, force=True, **SHORT_RUN)
    assert navigation.load_policy(path).training["seed"] == 1

    path.write_bytes(original[: len(original) // 2])
    with pytest.raises(InputError, match="damaged"):
        navigation.load_policy(path)
    path.write_bytes(original)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="newer"):
        navigation.load_policy(path)


@pytest.mark.parametrize("learner", ["ppo", "vracer"])
def test_non_finite_parameters_stop_training(learner, tmp_path):
    path = tmp_path / "policy.h5"
    with pytest.raises(ComputationError, match="non-finite"):
        navigation.train("street", out=path, learner=learner, learning_rate=1e38, **SHORT_RUN)
    assert not path.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "dqn"}, "choose from ppo, vracer"),
        ({"learner": "vracer", "critic": "state"}, "only the sensors"),
        ({"learner": "vracer", "steps_per_update": None}, "needs a number"),
        ({"steps_per_update": 4}, "belongs to the learner 'vracer'"),
        ({"steps": 0}, "steps"),
        ({"sensor": "geo"}, "did you mean 'sensors'"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        navigation.train("street", **settings)


@pytest.mark.parametrize("command", [train, evaluate])
def test_unknown_keyword_of_a_command_is_rejected(command):
    with pytest.raises(InputError, match="did you mean 'time_limit'"):
        command(timelimit=10)


def test_repeated_flow_is_pooled_once_for_each_occurrence(in_scratch):
    flow, options = wakes.load("street"), {"steps": 1000, "time_limit": 1, "goal": "station"}
    assert train(flow=[flow, flow], **options)["cases"] == 2000


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sensors": "geo", "history": 2, "turn_limit": 2},
        {"sensors": "ego-bearing", "history": 1},
        {"sensors": "ego-gradient-both", "goal": "upstream"},
        {"probes": [(0.1, 0), (0, 0.1), (0, -0.1)], "history": 2},
        {"learner": "vracer", "learning_rate": 0.01, "steps_per_update": 128},
    ],
)
def test_onnx_model_matches_policy(settings, tmp_path):
    policy = navigation.train("street", **SHORT_RUN | settings)
    policy.network.layers.last[:] *= 0.3 / policy.network.layers.last.std()  # so that actions vary
    session = onnxruntime.InferenceSession(navigation.export_onnx(policy, tmp_path / "model.onnx"))
    observations = np.random.default_rng(0).standard_normal((1500, len(policy.names)), np.float32)
    expected = policy.act(observations)
    assert expected.std() > 0.01
    (actions,) = session.run(["turn_rate"], {"readings": observations})
    assert actions == pytest.approx(expected, abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["readings"]) == policy.names


@pytest.mark.slow
def test_short_training_crosses_the_re_400_wake(wake_400):
    evaluation = navigation.evaluate(navigation.train(wake_400, steps=5e6), wake_400)
    assert evaluation.success_rate >= 0.97
    assert evaluation.mean_time < 24
