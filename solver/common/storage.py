"""Result files: HDF5 with a kind, a format version, provenance and checksums.

`create_result` writes one and `open_result` reads one. `claim_result` guards the computation in
between, so that concurrent runs compute a result only once.
"""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py

from solver.common import integrity
from solver.common.files import (
    OVERWRITE_REMEDY,
    atomic_write,
    lock_output,
    move_to_backup,
    prepare_output,
    require_readable_file,
)
from solver.common.interrupts import defer_interrupts
from solver.common.provenance import Provenance, to_json_value
from solver.errors import FileError, InputError

FORMAT_VERSIONS = {
    "wake": 2,
    "wake checkpoint": 2,
    "policy": 2,
    "training checkpoint": 2,
    "study result": 2,
    "map": 3,
}


@contextmanager
def create_result(
    path: str | Path, provenance: Provenance, force: bool = False
) -> Iterator[h5py.File]:
    """Write a result file atomically, under a lock and subject to the overwrite rule.

    An existing file with the same inputs is replaced, and is kept as a backup if it was annotated
    or computed by other code.

    Parameters
    ----------
    path
        The file to write.
    provenance
        Stored in the root's attributes. Its `kind` must be a key of `FORMAT_VERSIONS`.
    force
        Replace any other existing file, instead of raising `FileError`.
    """
    path = Path(path)
    with lock_output(path), atomic_write(path) as temporary_path:
        with create_checksummed_hdf5(temporary_path, provenance) as file:
            yield file
        try:
            needs_backup = path.is_file() and not (
                check_reusable(path, provenance) and integrity.is_file_unmodified(path)
            )
        except InputError:
            if not force:
                raise
            needs_backup = False
        if needs_backup:
            move_to_backup(path)


@contextmanager
def open_result(path: str | Path, *kinds: str) -> Iterator[h5py.File]:
    """Open a result file for reading, after verifying its checksums.

    Raises
    ------
    FileError
        If the file is missing, damaged, too new, or not of one of `kinds`. Any other exception in
        the block is reported as damage too, since version 1 has no checksum of its metadata.
    """
    expected_kind = " or ".join(kinds)
    damage_error = FileError(
        f"{path} is damaged, had its data edited, or is not a {expected_kind} file",
        "copy or compute it again",
    )
    # Through a Python file, since HDF5 rejects a path that is already open with other options.
    with require_readable_file(path).open("rb") as raw, defer_interrupts():
        has_user_block = not raw.read(4).startswith(b"\x89HDF")
        is_unmodified = integrity.is_unmodified(raw)
        try:
            with h5py.File(raw, "r") as file:
                # Reading a string from a damaged file can hang HDF5, but a number is safe.
                version = file.attrs.get("format_version", 1)
                check_format_version(path, version, max(FORMAT_VERSIONS.values()))
                has_checksums = has_user_block or version > 1
                if has_checksums and not (
                    is_unmodified or integrity.has_intact_contents(file, Path(path))
                ):
                    raise damage_error
                if (kind := str(file.attrs.get("kind"))) not in kinds:
                    actual_kind = f"a {kind}" if kind in FORMAT_VERSIONS else "another program's"
                    raise FileError(f"{path} is {actual_kind} file", f"give a {expected_kind} file")
                check_format_version(path, version, FORMAT_VERSIONS[kind])
                yield file
        except InputError, MemoryError:
            raise
        except Exception as error:
            raise damage_error from error


def check_format_version(path: str | Path, version: int, max_version: int) -> None:
    """Raise `FileError` if a later release wrote `path`."""
    if version > max_version:
        raise FileError(f"{path} has the newer format version {version}", "upgrade wakenav")


def read_provenance(group: h5py.Group) -> Provenance:
    """Return the provenance in the attributes of an open file or group."""
    settings, code = group.attrs["settings"], group.attrs.get("code", "{}")  # version 1 has no code
    return Provenance(str(group.attrs["kind"]), json.loads(settings), json.loads(code))


def load_provenance(path: Path, kind: str) -> Provenance:
    """Return the provenance of a result file of this `kind`."""
    with open_result(path, kind) as file:
        return read_provenance(file)


def has_result(path: Path, provenance: Provenance) -> bool:
    """Return whether `path` is an intact result with this provenance, without raising."""
    with suppress(InputError):
        return not provenance.find_difference(load_provenance(path, provenance.kind))
    return False


def check_reusable(path: str | Path, provenance: Provenance, force: bool = False) -> bool:
    """Return whether `path` holds this result, so that it need not be computed.

    With `force` the result is never reused.

    Raises
    ------
    FileError
        If `create_result` would reject the path later: it has other inputs, is damaged or is
        another program's, unless `force` is set; or its directory is not writable.
    """
    path = Path(path)
    if not force and path.is_file():
        try:
            stored = load_provenance(path, provenance.kind)
        except FileError as error:
            raise FileError(error.cause, OVERWRITE_REMEDY) from None
        if provenance.check_reusable(stored, path):
            return True
    prepare_output(path)
    return False


@contextmanager
def claim_result(path: str | Path, provenance: Provenance, force: bool = False) -> Iterator[bool]:
    """Yield whether the result is stored already. If it is not, hold its lock during the block.

    A stored result needs no lock, so its directory may be read-only.
    """
    if check_reusable(path, provenance, force):
        yield True
        return
    with lock_output(Path(path)):
        yield check_reusable(path, provenance, force)  # the lock's last holder may have stored it


@contextmanager
def create_checksummed_hdf5(path: Path, provenance: Provenance) -> Iterator[h5py.File]:
    """Write a file that `open_result` accepts directly to `path`, which is a temporary file."""
    # The 1.8 format checksums its own metadata.
    options = {"userblock_size": integrity.USER_BLOCK_BYTES, "libver": ("v108", "v108")}
    with create_hdf5(path, **options) as file:
        file.attrs.update(
            kind=provenance.kind,
            format_version=FORMAT_VERSIONS[provenance.kind],
            settings=json.dumps(to_json_value(provenance.settings)),
            code=json.dumps(provenance.code),
        )
        yield file
        integrity.write_manifest(file)
    integrity.write_file_checksum(path)


@contextmanager
def create_hdf5(path: Path, **options: Any) -> Iterator[h5py.File]:
    """Create any HDF5 file so that neither a full disk nor Ctrl-C can crash the library."""
    with (
        defer_interrupts(),
        _DeferredErrorFile(path, "w+") as raw,
        h5py.File(raw, "w", **options) as file,
    ):
        yield file


class _DeferredErrorFile(io.FileIO):
    """Raises a write error only on exit, since HDF5 crashes the process if a write fails."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data)
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error.with_traceback(None)
            return 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error
