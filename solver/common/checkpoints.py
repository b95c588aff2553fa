"""Checkpoints of long computations: the `state_dict` protocol, its storage, and when to save."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import h5py
import numpy as np

from solver.common.files import atomic_write, move_to_backup, prepare_output
from solver.common.integrity import SIGNATURE
from solver.common.provenance import Provenance
from solver.common.storage import check_reusable, create_checksummed_hdf5, has_result, open_result
from solver.errors import ComputationError, FileError

MIN_INTERVAL = 10.0  # seconds between saves
MAX_TIME_FRACTION = 0.05  # of the run time spent on saving, so a large state is saved less often
_ARRAY_KEY = "__array__"  # marks a reference to a dataset in the JSON of a state

# Nested dicts and lists of JSON values, NumPy arrays and `StreamedArray`s. Tuples become lists.
State = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class StreamedArray:
    """An entry of a state that is too large to copy, or is distributed over MPI ranks.

    It is restored as an `h5py.Dataset`, from which each rank reads only the slices that it needs.

    Attributes
    ----------
    shape, dtype
        Of the full array.
    blocks
        Pairs (index, values) for `array[index] = values`. Every rank consumes them in the same
        order, so a generator may communicate; only the values on rank 0 are used.
    """

    shape: tuple[int, ...]
    dtype: Any
    blocks: Iterable[tuple[Any, Any]]

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        """Wrap an array that not every rank needs to read back."""
        return cls(array.shape, array.dtype, [(..., array)])


class SupportsStateDict(Protocol):
    """An object whose mutable state can be saved and restored."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Stateful:
    """Implements `state_dict` and `load_state_dict` for the attributes named in `REMEMBER`.

    Each attribute is an array, a JSON value, a NumPy `Generator`, another object with `REMEMBER`
    or `state_dict`, or a list of these.
    """

    REMEMBER: tuple[str, ...] = ()

    def state_dict(self) -> State:
        """Return the mutable state. Its arrays are not copies."""
        return {name: _get_state(getattr(self, name)) for name in self.REMEMBER}

    def load_state_dict(self, state: State) -> None:
        """Restore `state` into an object that was constructed with the same settings."""
        for name in self.REMEMBER:
            setattr(self, name, _restore_value(getattr(self, name, None), state[name]))


def _get_state(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if hasattr(value, "REMEMBER"):  # a user's class need not inherit from `Stateful`
        return Stateful.state_dict(value)
    return [_get_state(item) for item in value] if isinstance(value, list) else value


def _restore_value(current: Any, saved: Any) -> Any:
    """Restore in place where possible, since other objects may hold references or views."""
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = saved
    elif hasattr(current, "load_state_dict"):
        current.load_state_dict(saved)
    elif hasattr(current, "REMEMBER"):
        Stateful.load_state_dict(current, saved)
    elif isinstance(current, list) and isinstance(saved, list) and len(current) == len(saved):
        current[:] = map(_restore_value, current, saved, strict=True)
    elif (
        isinstance(current, np.ndarray)
        and isinstance(saved, np.ndarray | np.generic)
        and (current.shape, current.dtype) == (saved.shape, saved.dtype)
        and current.flags.writeable
    ):
        current[...] = saved
    else:
        return saved
    return current


def write_state(group: h5py.Group | None, state: State) -> None:
    """Store a state as the JSON dataset "state", with a dataset in "arrays" for each array.

    MPI ranks other than 0 pass `group=None`, and only consume the blocks of streamed arrays.
    """
    array_count = 0

    def write_array(array: Any) -> dict[str, Any]:
        nonlocal array_count
        name, is_streamed = f"arrays/{array_count}", isinstance(array, StreamedArray)
        array_count += 1
        if is_streamed:
            dataset = (
                None if group is None else group.create_dataset(name, array.shape, array.dtype)
            )
            for index, values in array.blocks:
                if dataset is not None:
                    dataset[index] = values
        elif group is not None:
            group[name] = array
        return {_ARRAY_KEY: name, "is_streamed": is_streamed}

    text = json.dumps(state, default=write_array)
    if group is not None:
        group["state"] = text


def read_state(group: h5py.Group) -> State:
    """Return the state that `write_state` stored. Streamed arrays need the file to stay open."""

    def read_array(entry: dict[str, Any]) -> Any:
        if _ARRAY_KEY not in entry:
            return entry
        dataset = group[entry[_ARRAY_KEY]]
        return dataset if entry["is_streamed"] else dataset[()]

    return json.loads(group["state"][()], object_hook=read_array)


class Ranks(Protocol):
    """The part of the solver's `Backend` that a checkpoint uses under MPI."""

    @property
    def rank(self) -> int: ...

    def run_on_root[T](self, function: Callable[[], T], /) -> T: ...


class _SingleProcess(NamedTuple):
    rank: int = 0

    def run_on_root[T](self, function: Callable[[], T], /) -> T:
        return function()


class Checkpoint:
    """The file OUT.checkpoint, from which an interrupted computation of OUT resumes.

    As a context manager it removes the file when the computation succeeds or raises
    `ComputationError`, since resuming a failed computation would fail again.

    Parameters
    ----------
    output_path
        The result that is being computed. The caller holds its lock.
    provenance
        Of that result. Only a checkpoint with the same settings and code is resumed.
    kind
        The checkpoint's key in `storage.FORMAT_VERSIONS`.
    force
        Replace a checkpoint that is damaged or has other settings, instead of raising `FileError`.
    backend
        Under MPI. Every method is then collective, and rank 0 writes the file.
    """

    def __init__(
        self,
        output_path: Path,
        provenance: Provenance,
        kind: str,
        *,
        force: bool = False,
        backend: Ranks | None = None,
    ) -> None:
        self.path = get_checkpoint_path(output_path)
        self.provenance = Provenance(kind, provenance.settings, provenance.code)
        self.force = force
        self.backend: Ranks = backend or _SingleProcess()
        self._last_save_time, self._save_duration = time.monotonic(), 0.0

    @property
    def is_due(self) -> bool:
        """Whether enough time has passed since the last save, on this rank's clock."""
        interval = max(MIN_INTERVAL, self._save_duration / MAX_TIME_FRACTION)
        return time.monotonic() - self._last_save_time > interval

    def restore(self, target: SupportsStateDict) -> bool:
        """Load the saved state into `target`, and return whether there was one to resume."""
        with self.open_state() as state:
            if state is not None:
                target.load_state_dict(state)
            return state is not None

    @contextmanager
    def open_state(self) -> Iterator[State | None]:
        """Yield the saved state, or None if the computation must start from the beginning."""
        if self.backend.run_on_root(self._check_resumable):
            with open_result(self.path, self.provenance.kind) as file:
                yield read_state(file)
        else:
            yield None

    def save_if_due(
        self, source: SupportsStateDict, write_extra: Callable[[h5py.File], None] | None = None
    ) -> bool:
        """Save the state of `source` if `is_due`, and return whether it was saved.

        Call `restore` or `open_state` first: they check that the file may be replaced.
        `write_extra` adds entries for other readers, such as the best policy so far.
        """
        if not self.backend.run_on_root(lambda: self.is_due):
            return False
        start_time = time.monotonic()
        if self.backend.rank == 0:
            with (
                atomic_write(self.path) as temporary_path,
                create_checksummed_hdf5(temporary_path, self.provenance) as file,
            ):
                write_state(file, source.state_dict())
                if write_extra:
                    write_extra(file)
        else:
            write_state(None, source.state_dict())
        self._last_save_time = time.monotonic()
        self._save_duration = self._last_save_time - start_time
        return True

    def remove(self) -> None:
        """Delete the file, once the result is stored."""
        if self.backend.rank == 0:
            self.path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, ComputationError):
            self.remove()

    def _check_resumable(self) -> bool:
        """Return whether to resume from the file. If not, it may be replaced and removed."""
        if not self.path.exists():
            return False
        prepare_output(self.path)
        with self.path.open("rb") as file:
            if not SIGNATURE.startswith(file.read(len(SIGNATURE))):  # a truncated one is wakenav's
                raise make_foreign_checkpoint_error(self.path)
        if self.force:
            return has_result(self.path, self.provenance)
        if not (is_current := check_reusable(self.path, self.provenance)):
            move_to_backup(self.path)  # only the code that wrote it can resume it
        return is_current


def get_checkpoint_path(output_path: Path) -> Path:
    """Return OUT.checkpoint."""
    return Path(f"{output_path}.checkpoint")


def make_foreign_checkpoint_error(path: Path) -> FileError:
    """Return the error for another program's OUT.checkpoint, which `force` does not replace."""
    return FileError(
        f"{path} is not a checkpoint of this release", "move it away, or choose another `out` path"
    )
