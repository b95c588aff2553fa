"""A plug-in script extends every registry, for commands and for their workers."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wakes

SCRIPT = '''
import numpy as np

import navigation
import wakes
from helper import LIFT
from solver.bodies import Body, shape
from workflows.studies import study
from workflows.studies.engine.findings import Findings, table_of


@navigation.swimmer
class Riser(navigation.Swimmer):
    rise: float = 0.0

    def rates(self, state, control, water):
        return (
            water.u + self.speed * np.cos(state.theta),
            water.v + self.speed * np.sin(state.theta) + LIFT * self.rise,
            control.turn_rate,
        )


@navigation.sensor
def bare(around):
    return dict(zip(("dx_b", "dy_b"), around.target()))


@navigation.reward
def eager(move):
    return move.progress + 5 * move.arrived


@wakes.formula((-5, 5), (-5, 5))
def swirl(x, y, t):
    return -0.1 * y, 0.1 * x


@shape
class Wedge(Body):
    def corners(self):
        return np.array([[0.5, 0], [-0.5, 0.5], [-0.5, -0.5]])


@navigation.learner
class Guess(navigation.Learner):
    """Moves toward the actions that earned more than the others."""

    def improve(self):
        means = self.network.forward(self.policy.inputs(self.practice.gather("readings")))
        noise = self.random.standard_normal(means.shape, np.float32)
        rewards, _ = self.practice.step(means + noise, repeat_count=3)
        better = np.float32((rewards - rewards.mean()) / (rewards.std() + 1e-9))
        self.network.parameters += 0.3 * self.network.backward(better * noise / len(rewards))


@study
class Speeds:
    """Does speed help?

    Two speeds are compared.
    """

    def jobs(scale):
        return [p.tested() for v in (0.5, 1) for p in scale.policies("bare", speed=v)]

    def findings(scale):
        return Findings(table_of(Speeds.jobs(scale), "speed"), [], [])
'''
TASK = """
sensors = "bare"
reward = "eager"
max_steps = 100
swimmer = { kind = "riser", rise = 0.1 }
start = { centre = [-1, 0], radius = 1 }
target = { centre = [1, 0], radius = 1 }
"""
PLUGIN_OPTIONS = "--plugin", "code/mine.py", "--flow", "swirl", "--config", "task.toml"


@pytest.fixture(autouse=True)
def plugin_files(in_scratch):
    Path("code").mkdir()
    Path("code/mine.py").write_text(SCRIPT)
    Path("code/helper.py").write_text("LIFT = 1.0")
    Path("task.toml").write_text(TASK)


@pytest.mark.slow
def test_workers_train_with_a_plugin_and_retrain_after_it_is_edited(workflow, monkeypatch):
    options = *PLUGIN_OPTIONS, "--learner", "guess", "--steps", 3e5
    result = workflow("train", *options, "--seeds", 2)
    first, second = result["seeds"]
    assert first["policy"] != second["policy"] and result["success_rate"] > 0.5
    modified_time = Path(first["policy"]).stat().st_mtime_ns
    assert workflow("train", *options)["policy"] == first["policy"]
    assert Path(first["policy"]).stat().st_mtime_ns == modified_time

    assert "--plugin" in workflow("evaluate", first["policy"], status=2)
    with monkeypatch.context() as patch:
        patch.setenv("WAKENAV_PLUGIN", "code/mine.py")
        evaluation = workflow("evaluate", first["policy"])
    assert evaluation["success_rate"] == first["success_rate"]
    Path("code/helper.py").write_text("LIFT = -1.25")
    original = Path(first["policy"]).read_bytes()
    workflow("train", *options, "--out", first["policy"])
    (backup,) = Path("runs").glob("*-previous-1.h5")
    assert backup.read_bytes() == original != Path(first["policy"]).read_bytes()


@pytest.mark.slow
def test_workers_plan_with_a_plugin(workflow):
    result = workflow("plan", *PLUGIN_OPTIONS, "--test-cases", 8, "--workers", 2)
    assert result["solved"] == 8


@pytest.mark.slow
def test_workers_run_a_plugins_study(workflow):
    options = "speeds", *PLUGIN_OPTIONS, "--scale", "quick", "--learner", "guess"
    result = workflow("study", *options)
    slow_time, fast_time = pd.read_csv(result["tables"][0]).mean_time
    assert fast_time < slow_time and "Does speed help" in Path(result["report"]).read_text(
        encoding="utf-8"
    )
    assert workflow("study", *options, "--estimate")["reused"] == 4


def test_a_plugins_shape_becomes_the_obstacle_of_its_wake(workflow):
    Path("case.toml").write_text('re = 20\nresolution = 16\n[[bodies]]\nshape = "wedge"')
    result = workflow("generate_wake", *PLUGIN_OPTIONS[:2], "--config", "case.toml")
    is_inside = wakes.load(result["wake"]).clearance([-0.4, 0.3], 0.35) < 0
    assert is_inside.tolist() == [True, False]


def test_an_error_in_a_plugin_names_its_file_and_line(workflow):
    shutil.rmtree("code")
    Path("bad.py").write_text("import navigation\nnp.cos(1)")
    assert "bad.py, line 2: NameError" in workflow("train", "--plugin", "bad.py", status=2)


@pytest.mark.slow
def test_built_in_studies_run_in_a_users_flow_and_units(workflow):
    x, t = np.linspace(0, 6e4, 31), np.arange(8) * 3600.0
    u = 0.1 + 0.1 * np.sin(x[:, None] / 1e4 + 2 * np.pi * t[:, None, None] / 28_800) + 0 * x
    island = np.hypot(x - 3e4, x[:, None] - 5e4) < 6e3
    wakes.from_arrays(x, x, u, 0 * u, t, period=28_800, mask=island).save("bay.h5")
    Path("task.toml").write_text(
        "speed = 0.5\nturn_limit = 0.002\ntime_step = 600\nmax_steps = 150\narrival_radius = 600\n"
        "probe_spacing = 500\nstart = { x = [2e4, 3e4], y = [1e4, 2e4] }\n"
        "target = { centre = [3e4, 3e4], radius = 4e3 }"
    )
    options = "--flow", "bay.h5", "--config", "task.toml", "--scale", "quick"
    assert "paper's own wakes" in workflow("study", "decay", *options, status=2)
    result = workflow("study", "all", *options)
    assert len(result["studies"]) == 9
    tables = {Path(path).stem: pd.read_csv(path) for path in result["tables"]}
    assert tables["optimal"].query("learner == 'ppo'").time_ratio.dropna().between(1, 1.5).all()
    rotation_claims = [
        c for c in result["claims"] if "flow itself" in c["text"] and "ego" in c["text"]
    ]
    assert [claim["verdict"] for claim in rotation_claims] == ["agrees"]
