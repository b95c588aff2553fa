"""Tables, figures and exports: files that users edit, and that cannot hold their own provenance.

Each directory has a manifest, with a line for each file written: its checksum, the hash of its
source key, and its name. The source key is a string that identifies what the file was made from.
A file is replaced without `force` only if it has the same source key and is unmodified.
"""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from solver.common.files import (
    atomic_write,
    compute_checksum,
    lock_output,
    make_overwrite_error,
    prepare_output,
)
from solver.common.provenance import hash_json

MANIFEST_NAME = ".wakenav-receipts"
_CHECKSUM_DIGITS = 32


@contextmanager
def create_output(path: Path, source_key: str | None = None, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which atomically becomes `path` and is recorded in the manifest.

    Parameters
    ----------
    path
        The file to write.
    source_key
        Identifies what the file is made from. If None, only identical contents are replaced.
    force
        Replace any existing file, instead of raising `FileError`.
    """
    # The stack is outermost, so that the lock is held until the rename.
    with ExitStack() as stack, atomic_write(path) as temporary_path:
        yield temporary_path
        stack.enter_context(lock_output(path.with_name(MANIFEST_NAME)))
        checksum = _checksum_file(temporary_path)
        if not (path.exists() and _checksum_file(path) == checksum):
            check_replaceable(path, source_key, force)
        entry = _format_manifest_entry(path, source_key, checksum)
        if source_key is not None and entry not in _read_manifest(path.parent):
            with _get_writable_manifest(path.parent).open("ab") as manifest:
                manifest.write(b"\n" + entry)  # the newline ends any line that was truncated


def write_text(
    path: str | Path, text: str, source_key: str | None = None, force: bool = False
) -> Path:
    """Write UTF-8 text through `create_output`, and return the path."""
    with create_output(Path(path), source_key, force) as temporary_path:
        temporary_path.write_bytes(text.encode())
    return Path(path)


def format_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """Return a CSV table, with an empty cell for NaN."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(["" if cell != cell else cell for cell in row] for row in rows)
    return text.getvalue()


def check_replaceable(path: Path, source_key: str | None, force: bool = False) -> None:
    """Raise `FileError` before long work if `create_output` would raise it afterwards."""
    prepare_output(path)
    if not _is_available(path, source_key, force):
        reason = "was made with other settings or by another program, or was edited"
        raise make_overwrite_error(path, reason)


def remove_output(path: Path) -> None:
    """Remove an outdated output with any source key, unless it was edited."""
    if path.is_file():
        expected = [_checksum_file(path).encode(), os.fsencode(path.name)]
        if any(entry.split(b" ", 2)[::2] == expected for entry in _read_manifest(path.parent)):
            path.unlink()


def find_available_path(path: Path, source_key: str, force: bool = False) -> Path:
    """Return a default path, with a hash of `source_key` appended if it cannot be replaced."""
    if _is_available(path, source_key, force):
        return path
    return path.with_stem(f"{path.stem}-{hash_json(source_key)}")


def find_available_directory(main_file: Path, source_key: str, force: bool = False) -> Path:
    """Return the directory of `main_file`, with a hash appended if that cannot be replaced."""
    if _is_available(main_file, source_key, force):
        return main_file.parent
    return Path(f"{main_file.parent}-{hash_json(source_key)}")


def get_source_key(source: str | Path, output_directory: Path) -> str:
    """Return the source key of a file or a named flow, for outputs in `output_directory`.

    A file's key is its relative path, so the key survives moving both together.
    """
    if isinstance(source, str) and not Path(source).exists():
        return source.lower()
    path, output_directory = Path(source).resolve(), output_directory.resolve()
    if path.anchor == output_directory.anchor:  # no relative path leads to another drive
        path = Path(os.path.relpath(path, output_directory))
    return path.as_posix().removesuffix(".h5")  # so that re400 and re400.h5 share a key


def _is_available(path: Path, source_key: str | None, force: bool) -> bool:
    if force or not path.exists():
        return True
    if source_key is None or not path.is_file():
        return False
    entry = _format_manifest_entry(path, source_key, _checksum_file(path))
    return entry in _read_manifest(path.parent)


def _checksum_file(path: Path) -> str:
    return compute_checksum(path, _CHECKSUM_DIGITS)


def _format_manifest_entry(path: Path, source_key: str | None, checksum: str) -> bytes:
    return f"{checksum} {hash_json(source_key)} ".encode() + os.fsencode(path.name)


def _read_manifest(directory: Path) -> list[bytes]:
    """Return the entries of every user's manifest."""
    paths = [path for path in directory.glob(f"{MANIFEST_NAME}*") if path.suffix != ".lock"]
    readable_paths = (path for path in paths if os.access(path, os.R_OK))
    return [line for path in readable_paths for line in path.read_bytes().splitlines()]


def _get_writable_manifest(directory: Path) -> Path:
    """In a shared directory, each further user appends to a file of their own."""
    path = directory / MANIFEST_NAME
    if os.name == "posix" and path.exists() and path.stat().st_uid != os.geteuid():
        return directory / f"{MANIFEST_NAME}-{os.geteuid()}"
    return path
