"""A result is reused if and only if computing it again would give the same result."""

import itertools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import navigation
import wakes
from optimal_control import load_plans, plan_many
from solver.bodies import Body
from solver.case import Case
from solver.common import code_hash
from solver.common.code_hash import _PACKAGE_HASHES, hash_code
from solver.common.registry import PACKAGES
from solver.errors import InputError
from wakes.generate import find_default_wake_path, generate
from workflows.plan import plan
from workflows.study import study
from workflows.train import train

pytestmark = pytest.mark.usefixtures("in_scratch")
ROOT = Path(__file__).parents[2]
SHORT_TRAINING = {"steps": 20_000, "width": 8}
SCRIPT = '''
import functools
import numpy as np
GAINS = np.array([1.0, 2.0])
NAMES = {"a", "b", "c"}

class Filter:
    width: int = 3
    def __call__(self, x):
        return x / self.width

def scale_value(x, power=2):
    return GAINS[0] * x**power

def create_function(offset):
    def function(x):
        """A docstring."""
        return [Filter()(scale_value(v)) + offset + len(NAMES) for v in np.sin(x)]
    return functools.partial(function)

root = create_function(0.5)
'''


@pytest.fixture(params=["file", "notebook"])
def hash_script(request, tmp_path):
    """Hashes a script's `root`, whose source is in a file or is unavailable."""
    paths = (tmp_path / f"script_{index}.py" for index in itertools.count())

    def compute_hash(script):
        path = next(paths)
        scope = {"__name__": "script", "__file__": str(path)}
        if request.param == "file":
            path.write_text(script)
            os.utime(path, (0, 0))  # written before this process started
        exec(compile(script, path, "exec"), scope)
        unpickled = cloudpickle.loads(cloudpickle.dumps(scope["root"]))
        assert hash_code(unpickled) == hash_code(scope["root"])  # as in a worker process
        return hash_code(unpickled)

    return compute_hash


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5", "0.6"),
        ("1.0, 2.0", "1.5, 2.0"),
        ("int = 3", "int = 4"),
        ("x / self", "x * self"),
        ("power=2", "power=3"),
        ("np.sin", "np.cos"),
        ('"c"', '"c", "d"'),
    ],
)
def test_a_hash_changes_with_anything_that_the_code_uses(old, new, hash_script):
    assert hash_script(SCRIPT.replace(old, new)) != hash_script(SCRIPT)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import functools", "# a note\nUNUSED = 1\n\nimport functools"),
        ("class Filter:", 'class Filter:\n    """A mean."""'),
        ("width: int", "width: float"),
    ],
)
def test_a_hash_ignores_code_outside_the_definitions_in_use(old, new, hash_script):
    assert old in SCRIPT and hash_script(SCRIPT.replace(old, new)) == hash_script(SCRIPT)


def test_two_lambdas_on_one_line_have_different_hashes(hash_script):
    script = "root = [lambda x: x + 1, lambda x: x - 1]"
    assert hash_script(f"{script}[0]") != hash_script(f"{script}[1]")
    first, second = [lambda x: x + 1, lambda x: x - 1]
    assert hash_code(first) != hash_code(second)


def test_a_script_edited_while_it_runs_is_not_hashed_as_its_new_text(hash_script, tmp_path):
    path = tmp_path / "running.py"
    scope = {"__name__": "script", "__file__": str(path)}
    exec(compile(SCRIPT, path, "exec"), scope)
    path.write_text(edited := SCRIPT.replace("x / self", "x * self"))
    assert hash_code(scope["root"]) != hash_script(edited)


def test_hashes_are_equal_across_processes_and_follow_each_package_that_is_imported():
    program = "from solver.common import code_hash; print(*code_hash._PACKAGE_HASHES.values())"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, package, ignore=shutil.ignore_patterns("__pycache__"))

    def find_changed_packages():
        output = subprocess.check_output([sys.executable, "-c", program], text=True).split()
        return [p for p, h in zip(PACKAGES, output, strict=True) if h != _PACKAGE_HASHES[p]]

    assert find_changed_packages() == []
    for index, name in (3, "optimal_control/planner.py"), (0, "solver/common/bspline.py"):
        Path(name).write_bytes(Path(name).read_bytes() + b"EDITED = 1\n")
        assert find_changed_packages() == list(PACKAGES[index:])


def define_sensor(spacing, gain_file=None):
    @navigation.sensor
    def custom_sensor(around):
        gain = float(Path(gain_file).read_text()) if gain_file else 1
        return {"dx_b": around.target()[0], "v_b": gain * around.flow(left=spacing)[1]}


def test_an_edited_sensor_is_retrained_and_is_rejected_by_the_old_policy():
    def train_with_sensor(*arguments):
        define_sensor(*arguments)
        return train(flow=["street"], sensors="custom-sensor", **SHORT_TRAINING)["policy"]

    first, second = train_with_sensor(0.1), train_with_sensor(1.0)
    assert first != second
    with pytest.raises(InputError, match="has changed since training"):
        navigation.evaluate(first)
    shutil.copy(first, "named.h5")
    retrained = navigation.train(
        "street", sensors="custom-sensor", out="named.h5", **SHORT_TRAINING
    )
    assert retrained.code == navigation.load_policy(second).code
    assert Path("named-previous-1.h5").read_bytes() == Path(first).read_bytes()

    Path("gain").write_text("1")
    calibrated = train_with_sensor(0.1, "gain")
    assert len(navigation.evaluate(first).outcome) == 1000  # other code, but the same observations
    Path("gain").write_text("2")
    assert train_with_sensor(0.1, "gain") != calibrated
    assert train_with_sensor(0.1) == first


def test_an_edited_shape_changes_the_provenance_of_its_wake():
    def create_case(height):
        class Wedge(Body):
            def corners(self):
                return np.array([[0.5, 0], [-0.5, height], [-0.5, -height]])

        return Case(re=20, bodies=[Wedge()], domain=(-10, 6, -6, 6), resolution=16)

    assert (
        find_default_wake_path(create_case(0.5))
        == find_default_wake_path(create_case(0.5))
        != find_default_wake_path(create_case(0.6))
    )
    generate(create_case(0.5), "wedge.h5")
    with pytest.raises(InputError, match="shapes"):
        generate(create_case(0.6), "wedge.h5")


@pytest.mark.slow
def test_an_edit_to_wakenav_changes_every_default_path(monkeypatch):
    def compute_results():
        return (
            generate(Case(re=20)),
            train(flow=["uniform"], **SHORT_TRAINING)["policy"],
            plan(flow="uniform", start=(-8, 0, 2), target=(-9, 0.5))["folder"],
        )

    original_paths = compute_results()
    with monkeypatch.context() as patch:
        patch.setattr(code_hash, "_PACKAGE_HASHES", dict.fromkeys(PACKAGES, "edited"))
        assert not set(compute_results()) & set(original_paths)
    assert compute_results() == original_paths


@pytest.mark.slow
def test_results_open_after_their_flow_is_recomputed_by_other_code(monkeypatch):
    flow = generate(Case(re=20), "wake.h5")
    navigation.train(flow, out="policy.h5", **SHORT_TRAINING)
    plan_many(flow, [[-8, 3, 2, 0, -9, 3.5]], out="plans")
    monkeypatch.setattr(code_hash, "_PACKAGE_HASHES", dict.fromkeys(PACKAGES, "edited"))
    generate(Case(re=20), flow)
    assert wakes.load(flow).code != wakes.load("wake-previous-1.h5").code
    assert len(navigation.evaluate("policy.h5").outcome) == 1000
    assert load_plans("plans")[0].status == "solved"


@pytest.mark.slow
def test_a_study_is_recomputed_after_its_learner_is_edited(monkeypatch):
    def count_reused_jobs():
        with ThreadPoolExecutor(1) as executor:
            return study("bearing", scale="quick", executor=executor, workers=1)["reused"]

    assert (count_reused_jobs(), count_reused_jobs()) == (0, 4)
    monkeypatch.setitem(_PACKAGE_HASHES, "navigation", "edited")
    assert count_reused_jobs() == 0

    table = Path("runs/study-quick/bearing.csv")
    table.write_text(edited := table.read_text() + "my own row\n")
    with pytest.raises(InputError, match=r"bearing\.csv"):
        count_reused_jobs()
    assert table.read_text() == edited


@pytest.mark.slow
@pytest.mark.parametrize("flow", ["re20", "runs/flows/mine.h5"])
def test_a_copied_runs_directory_is_self_contained(flow, monkeypatch):
    generate(Case(re=20), None if flow == "re20" else flow)
    navigation.train(flow, out="runs/policy.h5", **SHORT_TRAINING)
    plan_many(flow, [[-8, 3, 2, 0, -9, 3.5]], out="runs/plans")
    times = navigation.evaluate("runs/policy.h5").time
    copy = shutil.copytree("runs", "elsewhere/results")
    for wake in Path("runs").rglob("*.h5"):
        wake.unlink()
        velocity = np.ones((2, 2))
        wakes.from_arrays([0, 1], [0, 1], velocity, velocity).save(wake)

    for directory, prefix in (".", f"{copy}/"), (copy, ""):
        monkeypatch.chdir(directory)
        before = set(Path().rglob("*"))
        assert (navigation.evaluate(f"{prefix}policy.h5").time == times).all()
        assert load_plans(f"{prefix}plans")[0].status == "solved"
        assert set(Path().rglob("*")) == before
    if flow == "re20":
        assert wakes.load(flow).steady and not Path("runs").exists()


def test_a_worker_computes_the_same_hash_from_fewer_globals():
    script = {"__name__": "a_users_script"}
    exec("learner = [1]\ndef improve(self): return self.learner", script)
    unpickled = cloudpickle.loads(cloudpickle.dumps(script["improve"]))
    assert "learner" not in unpickled.__globals__
    assert hash_code(unpickled) == hash_code(script["improve"])


@pytest.mark.parametrize("is_installed", [True, False])
def test_an_installed_library_in_any_directory_is_hashed_by_name(
    tmp_path, monkeypatch, is_installed
):
    name = f"helper_{is_installed}"
    (tmp_path / f"{name}.py").write_text("GAIN = 1\ndef gain():\n    return GAIN\n")
    (tmp_path / "some-1.dist-info").mkdir()
    (tmp_path / "some-1.dist-info/RECORD").write_text(f"{name if is_installed else 'other'}.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    helper = __import__(name)
    gain = helper.gain

    def call_library():
        return gain()

    before = hash_code(call_library)
    helper.GAIN = 2
    assert (hash_code(call_library) == before) == is_installed
