"""Without `force`, no command replaces or deletes a file that it cannot show to be its own."""

import errno
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import navigation
import wakes
from optimal_control import plan_many
from solver.common import outputs
from solver.common.provenance import Provenance
from solver.common.storage import claim_result, create_result, has_result
from solver.errors import InputError
from workflows.export import export
from workflows.generate_wake import generate_wake
from workflows.plot import plot
from workflows.train import train

pytestmark = pytest.mark.usefixtures("in_scratch")
SHORT_TRAINING = {"steps": 20_000, "width": 8}
CASES = [[-8, 0, 2, 0, -9, 0.5], [-8, 0, 3, 0, -9, -0.5]]
PROVENANCE = Provenance("study result", {"speed": 1}, {"code": "first"})


def write_result(path, provenance, force=False):
    with create_result(path, provenance, force) as file:
        file["values"] = [1, 2, 3]


def test_a_result_with_other_inputs_is_replaced_only_with_force():
    path, other_inputs = Path("result.h5"), Provenance("study result", {"speed": 2})
    write_result(path, PROVENANCE)
    with pytest.raises(InputError, match=r"speed = 1, not 2.*`force=True`"):
        write_result(path, other_inputs)
    assert has_result(path, PROVENANCE)
    write_result(path, other_inputs, force=True)
    assert has_result(path, other_inputs) and list(Path().glob("*.h5")) == [path]


@pytest.mark.parametrize("force", [False, True])
def test_a_result_of_other_code_is_kept_as_a_backup(force):
    path, other_code = Path("result.h5"), Provenance("study result", {"speed": 1}, {"code": "new"})
    for provenance in PROVENANCE, PROVENANCE, other_code:
        write_result(path, provenance, force)
    assert has_result(path, other_code)
    (backup,) = Path().glob("result-previous-*.h5")
    assert has_result(backup, PROVENANCE)


def test_concurrent_claims_compute_a_result_once():
    def compute_if_needed(_):
        with claim_result("result.h5", PROVENANCE) as is_stored:
            if not is_stored:
                write_result("result.h5", PROVENANCE)
            return is_stored

    with ThreadPoolExecutor(4) as executor:
        assert sorted(executor.map(compute_if_needed, range(4))) == [False, True, True, True]


def test_an_output_is_replaced_only_if_unedited_and_from_the_same_source():
    table = Path("table.csv")
    outputs.write_text(table, "first", "speeds")
    outputs.write_text(table, "second", "speeds")
    outputs.write_text(table, "second")  # identical contents need no source key
    for source_key in "times", None:
        with pytest.raises(InputError, match="force=True"):
            outputs.write_text(table, "third", source_key)
    table.write_text("second, with a note")
    with pytest.raises(InputError, match="edited"):
        outputs.write_text(table, "third", "speeds")
    outputs.remove_output(table)
    assert table.read_text() == "second, with a note"
    assert outputs.write_text(table, "third", "speeds", force=True).read_text() == "third"
    assert not list(Path().glob("*partial*"))


def test_an_edited_figure_is_kept_and_the_new_one_gets_another_name():
    (figure_path,) = plot("uniform")["paths"]
    assert plot("uniform")["paths"] == [figure_path]
    with Image.open(figure_path) as image:
        image.putpixel((0, 0), (255, 0, 0))
        image.save(figure_path)
    edited = figure_path.read_bytes()
    assert plot("uniform")["paths"] != [figure_path]
    assert figure_path.read_bytes() == edited


def test_an_image_with_the_signature_of_release_0_1_0_is_not_replaced():
    Path("figure.gif").write_bytes(b"GIF89a!\xfe\x07wakenav, edited")
    with pytest.raises(InputError, match="edited"):
        outputs.check_replaceable(Path("figure.gif"), "speeds")


def test_inputs_with_the_same_file_name_get_separate_outputs(create_flow):
    names = [create_flow(speed).save(f"{speed}/a$5_$6.h5").name for speed in (1, 2)]
    for command in plot, export:
        first, second = (command(name)["paths"][0] for name in names)
        assert first.read_bytes() != second.read_bytes()
        assert command(names[0])["paths"][0] == first


def test_dollar_signs_in_a_flow_name_are_not_parsed_as_mathtext():
    name = wakes.load("uniform").save("a$5_$6.h5").name
    plan_many(name, CASES[:1], out="plans")
    assert plot("plans")["paths"][0].exists()


@pytest.mark.slow
def test_policies_whose_names_differ_after_a_dot_get_separate_sibling_files():
    results = [train(flow=["uniform"], seed=n, out=f"speed0.{n}", **SHORT_TRAINING) for n in (6, 8)]
    assert len({path for result in results for path in (result["curve"], *result["figures"])}) == 6

    Path("mine-paths.png").write_text("wakenav notes")
    with pytest.raises(InputError, match=r"mine-paths\.png"):
        train(flow=["uniform"], out="mine.h5", **SHORT_TRAINING)
    Path("other-curve.csv").write_bytes(Path(results[0]["curve"]).read_bytes())
    with pytest.raises(InputError, match=r"other-curve\.csv"):
        navigation.train("uniform", out="other.h5", **SHORT_TRAINING)
    assert not list(Path().glob("*.h5"))  # both were rejected before training


@pytest.mark.parametrize(
    "compute_result",
    [
        lambda: generate_wake(re=20, out="out", force=True),
        lambda: navigation.train("uniform", out="out", force=True, **SHORT_TRAINING),
        lambda: plan_many("uniform", CASES, out="out", force=True),
    ],
    ids=["wake", "policy", "plans"],
)
def test_force_does_not_replace_another_programs_checkpoint(compute_result):
    Path("out.checkpoint").write_text("weights")
    with pytest.raises(InputError, match="move it away"):
        compute_result()
    assert Path("out.checkpoint").read_text() == "weights"


@pytest.mark.parametrize("force", [False, True])
def test_planning_keeps_files_that_it_did_not_write(force):
    directory = Path("plans")
    plan_many("uniform", CASES, out=directory)
    (directory / "summary.csv").rename(directory / "summary_old.csv")
    for name in "case_0000_annotated.csv", "case_0007.csv":
        (directory / name).write_text("mine")
    contents_before = {path: path.read_bytes() for path in directory.iterdir()}
    plan_many("uniform", CASES, out=directory, force=force)
    assert all(path.read_bytes() == contents for path, contents in contents_before.items())

    (directory / "case_0001.csv").write_text("edited")
    plan_many("uniform", CASES[:1], out=directory, force=True)
    assert (directory / "case_0001.csv").read_text() == "edited"


def test_a_directory_or_a_device_is_never_replaced(create_flow):
    Path("directory").mkdir()
    for path in "directory", os.devnull:
        with pytest.raises(InputError, match="to a file name"):
            create_flow().save(path, force=True)


def test_a_file_name_is_rejected_as_an_output_directory():
    plan_many("uniform", CASES[:1], out="plans")
    for source in "plans", "uniform":
        with pytest.raises(InputError, match="names a file"):
            export(source, out=Path("track.nc"))
    assert not Path("track.nc").exists()


@pytest.mark.slow
def test_of_two_concurrent_trainings_on_one_output_exactly_one_succeeds():
    command = [sys.executable, "-m", "workflows.train", "--flow=uniform", "--steps=2e5"]
    processes = [
        subprocess.Popen([*command, "--out=p.h5", f"--seed={seed}"], stderr=subprocess.DEVNULL)
        for seed in (0, 1)
    ]
    statuses = [process.wait() for process in processes]
    assert sorted(statuses) == [0, 2]
    policy = navigation.load_policy("p.h5")
    assert policy.training["seed"] == statuses.index(0)
    curve = np.genfromtxt("p-curve.csv", delimiter=",", names=True, ndmin=1)
    assert curve["reward"] == pytest.approx(policy.learning_curve()["reward"], rel=1e-5)


def test_an_annotated_policy_is_reused_and_is_backed_up_when_rewritten():
    policy = navigation.train("uniform", out="policy.h5", **SHORT_TRAINING)
    with h5py.File("policy.h5", "r+") as file:
        file.attrs["note"] = "the good one"
    annotated = Path("policy.h5").read_bytes()
    navigation.train("uniform", out="policy.h5", **SHORT_TRAINING)
    assert Path("policy.h5").read_bytes() == annotated
    policy.save("policy.h5")
    assert Path("policy-previous-1.h5").read_bytes() == annotated


def test_a_file_system_without_locks_is_usable(create_flow, monkeypatch):
    def fail_to_lock(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.flock", fail_to_lock)
    assert not wakes.load(create_flow().save("flow.h5").name).steady
    assert outputs.write_text("table.csv", "text", "speeds").read_text() == "text"


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="changes user")
@pytest.mark.parametrize("mode", [0o777, 0o1777])
def test_two_users_can_write_in_one_directory(mode, create_flow, monkeypatch):
    previous_umask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as directory:  # pytest's own is private
        Path(directory).chmod(mode)
        monkeypatch.chdir(directory)
        outputs.write_text("first.csv", "text", "speeds")
        Path(".second.h5.lock").touch()  # not writable by others
        flow = create_flow().save("first.h5")
        os.seteuid(65534)
        try:
            for text in "text", "other text":
                assert outputs.write_text("second.csv", text, "speeds").read_text() == text
            flow.save("second.h5")
        finally:
            os.seteuid(0)
            os.umask(previous_umask)
        assert Path("second.h5").stat().st_uid == 65534
