"""Damage to a stored file is detected, and a user's annotations are not mistaken for damage."""

import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

import wakes
from optimal_control import load_plans, plan_many
from solver.common import integrity, storage
from solver.errors import InputError

pytestmark = pytest.mark.usefixtures("in_scratch")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def flow_path(create_flow, in_scratch):
    return Path(create_flow().save("flow.h5").name)


def flip_random_bits(path, count):
    """Yield `count` times, each time with a different single bit of the file flipped."""
    original = path.read_bytes()
    for bit in np.random.default_rng(0).choice(8 * len(original), count, replace=False):
        damaged = bytearray(original)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        yield
    path.write_bytes(original)


def annotate_file(path):
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = "tank 2, second run"
        file["velocity"].attrs["checked"] = 1
        file["notes/temperature"] = [19.5, 19.7]


@pytest.mark.parametrize("is_annotated", [False, True])
def test_no_flipped_bit_changes_a_stored_flow(is_annotated, flow_path, monkeypatch):
    expected = repr(vars(wakes.load(flow_path)))
    if is_annotated:
        annotate_file(flow_path)
    assert repr(vars(wakes.load(flow_path))) == expected
    # The seeded flips miss the few bytes that hang HDF5, which the next test covers.
    monkeypatch.setattr(integrity, "_can_read_attributes", lambda *_: True)
    rejected_count = 0
    for _ in flip_random_bits(flow_path, 100):
        try:
            assert repr(vars(wakes.load(flow_path))) == expected
        except InputError as error:
            assert "damaged" in str(error)
            rejected_count += 1
    assert rejected_count > 30  # the other bits are padding or the annotation


def test_a_damaged_string_heap_is_rejected_and_does_not_hang(flow_path, monkeypatch):
    monkeypatch.setattr(integrity, "_READ_TIMEOUT", 1)
    contents = bytearray(flow_path.read_bytes())
    heap = contents.index(b"GCOL")
    contents[heap + 16 : heap + 32] = bytes(16)  # an object of size 0
    flow_path.write_bytes(contents)
    with pytest.raises(InputError, match="damaged"):
        wakes.load(flow_path)


@pytest.mark.parametrize("name", ["velocity/coefficients", "tables/x"])
def test_edited_data_is_rejected_in_an_annotated_file(name, flow_path):
    annotate_file(flow_path)
    with h5py.File(flow_path, "r+") as file:
        file[name][1] += 1
    with pytest.raises(InputError, match="edited"):
        wakes.load(flow_path)


def test_hashing_in_blocks_gives_the_same_checksums(flow_path, monkeypatch):
    annotate_file(flow_path)
    monkeypatch.setattr(integrity, "_BLOCK_BYTES", 20)
    assert not wakes.load(flow_path).steady


@pytest.mark.parametrize("name", ["plan.json", "summary.csv", "case_0000.csv"])
def test_no_flipped_bit_changes_a_plan(name):
    expected = plan_many("uniform", [[-8, 0, 2, 0, -9, 0.5]], out="plans")
    for _ in flip_random_bits(Path("plans", name), 100):
        try:
            plans = load_plans("plans")
        except InputError:
            continue
        assert plans.to_dataframe().equals(expected.to_dataframe())
        np.testing.assert_equal(plans[0].route.columns, expected[0].route.columns)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_loads_while_it_is_open_in_h5py(mode, flow_path):
    for path in flow_path, shutil.copyfile(FIXTURES / "wake-v1.h5", "old.h5"):
        with h5py.File(path, mode):
            assert not wakes.load(path).steady


@pytest.mark.parametrize("method_name", ["write", "seek"])
def test_ctrl_c_inside_hdf5_leaves_no_partial_file(method_name, create_flow, monkeypatch, ctrl_c):
    original_method = getattr(storage._DeferredErrorFile, method_name)

    def call_with_interrupt(self, *arguments):
        signal.raise_signal(signal.SIGINT)
        return original_method(self, *arguments)

    monkeypatch.setattr(storage._DeferredErrorFile, method_name, call_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        create_flow().save("flow.h5")
    assert not [path for path in Path().iterdir() if path.suffix == ".h5"]
