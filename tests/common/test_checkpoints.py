"""The `state_dict` protocol restores a state exactly, and only into the same computation."""

from pathlib import Path

import numpy as np
import pytest

from solver.common import integrity
from solver.common.checkpoints import Checkpoint, Stateful, StreamedArray, write_state
from solver.common.provenance import Provenance
from solver.errors import ComputationError, InputError

pytestmark = pytest.mark.usefixtures("in_scratch")


class Counter:
    """A user's class, which has `REMEMBER` without inheriting from `Stateful`."""

    REMEMBER = ("count",)
    count = 0


class RandomWalk(Stateful):
    REMEMBER = ("random", "position", "history", "counters", "best")

    def __init__(self):
        self.random, self.position = np.random.default_rng(0), np.zeros(2, np.float32)
        self.history, self.counters, self.best = [], [Counter()], -np.inf

    def step(self):
        self.position += self.random.normal(size=2)
        self.history.append(self.position.copy())
        self.counters[0].count += 1
        self.best = max(self.best, self.position[0])


class StreamedState:
    def __init__(self):
        self.produced_rows = []

    def generate_blocks(self):
        for row in range(3):
            self.produced_rows.append(row)
            yield row, [row, -row]

    def state_dict(self):
        return {"field": StreamedArray((3, 2), "f4", self.generate_blocks())}


def create_checkpoint(speed=1, code="first", force=False):
    provenance = Provenance("wake", {"speed": speed}, {"code": code})
    return Checkpoint(Path("out.h5"), provenance, "wake checkpoint", force=force)


@pytest.fixture
def always_due(monkeypatch):
    monkeypatch.setattr(Checkpoint, "is_due", True)


@pytest.fixture
def saved_walk(always_due, in_scratch):
    walk = RandomWalk()
    walk.step()
    assert create_checkpoint().save_if_due(walk)
    return walk


def test_a_restored_object_continues_identically(saved_walk):
    restored = RandomWalk()
    view = restored.position[:1]
    assert create_checkpoint().restore(restored)
    for walk in saved_walk, restored:
        walk.step()
    np.testing.assert_equal(restored.state_dict(), saved_walk.state_dict())
    assert restored.counters[0].count == 2 and view[0] == saved_walk.position[0]


def test_nothing_is_saved_before_the_interval_has_passed():
    checkpoint = create_checkpoint()
    assert not checkpoint.save_if_due(RandomWalk()) and not checkpoint.restore(RandomWalk())


def test_a_streamed_array_is_restored_as_a_dataset(always_due):
    create_checkpoint().save_if_due(StreamedState())
    with create_checkpoint().open_state() as state:
        assert state["field"][1:].tolist() == [[1, -1], [2, -2]]


def test_a_rank_that_does_not_write_still_consumes_every_block():
    source = StreamedState()
    write_state(None, source.state_dict())
    assert source.produced_rows == [0, 1, 2]


def test_saving_does_not_read_the_previous_checkpoint(saved_walk, monkeypatch):
    monkeypatch.setattr(integrity, "is_unmodified", lambda _: pytest.fail("it was read"))
    assert create_checkpoint().save_if_due(saved_walk)


def test_a_checkpoint_with_other_settings_is_discarded_only_with_force(saved_walk):
    with pytest.raises(InputError, match="speed = 1, not 2"):
        create_checkpoint(speed=2).restore(RandomWalk())
    assert not create_checkpoint(speed=2, force=True).restore(RandomWalk())


def test_a_checkpoint_of_other_code_is_kept_but_not_resumed(saved_walk):
    contents = Path("out.h5.checkpoint").read_bytes()
    assert not create_checkpoint(code="edited").restore(RandomWalk())
    assert Path("out.h5.checkpoint-previous-1").read_bytes() == contents


@pytest.mark.parametrize(
    ("error", "is_kept"), [(KeyboardInterrupt, True), (ComputationError, False)]
)
def test_only_a_resumable_failure_keeps_the_checkpoint(error, is_kept, saved_walk):
    with pytest.raises(error), create_checkpoint():
        raise error
    assert Path("out.h5.checkpoint").exists() == is_kept
