"""File system primitives: atomic writes, locks, backups, checksums and checks of paths."""

import errno
import hashlib
import itertools
import logging
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import filelock

from solver.errors import FileError

RUNS_DIRECTORY = Path("runs")  # holds every output that is not given a path
MAX_TEXT_BYTES = 200_000_000  # a text input is read into memory at once
OVERWRITE_REMEDY = "choose another `out` path, or replace it with `force=True`"
_TEMPORARY_PREFIX = ".wakenav-partial-"
_STALE_TEMPORARY_AGE = 3600  # seconds without a write, after which the writer is presumed dead
_SILENT_LOCK_WAIT = 2  # seconds to wait for a lock before the wait is logged
_FILE_SUFFIX = re.compile(
    r"\.(csv|txt|xlsx|(geo)?json|gpx|km[lz]|html|pdf|nc4?|h5|hdf5|mat|npz|onnx|xd?mf|vt[ku]|pvd"
    r"|png|jpg|svg|gif|mp4|zip)",
    re.IGNORECASE,
)
# A file system without locks, or another user's lock file that is not writable.
_LOCKING_UNAVAILABLE = (errno.ENOLCK, errno.ENOTSUP, errno.EACCES, errno.EPERM)
_log = logging.getLogger(__name__)


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    This replaces `path` unconditionally. `storage.create_result` and `outputs.create_output` add
    the checks that protect users' files.
    """
    path = Path(path)
    prepare_output(path)
    _remove_stale_temporary_files(path.parent.resolve())
    token = uuid.uuid4().hex[:12]
    temporary_path = path.with_name(f"{_TEMPORARY_PREFIX}{token}{path.suffix}")
    try:
        yield temporary_path
        try:
            temporary_path.replace(path)
        except PermissionError:  # open in another program on Windows, or owned by another user
            fallback_path = temporary_path.replace(path.with_stem(f"{path.stem}-{token[-8:]}"))
            raise FileError(
                f"{path} is in use or protected, so the new file is {fallback_path}",
                "rename it manually",
            ) from None
    finally:
        temporary_path.unlink(missing_ok=True)


@cache
def _remove_stale_temporary_files(directory: Path) -> None:
    """Remove the temporary files of killed writers, once per process and directory."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _STALE_TEMPORARY_AGE:
                path.unlink()


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold a reentrant lock on an output path, against other processes and threads."""
    prepare_output(path)
    lock_path = path.parent.resolve() / f".{path.name.lstrip('.')}.lock"
    # Writable by all, so that users who share the directory wait for each other.
    lock = filelock.FileLock(lock_path, mode=0o666, is_singleton=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(timeout=_SILENT_LOCK_WAIT))
        except filelock.Timeout:
            _log.info("waiting for another run that is writing %s", path)
            stack.enter_context(lock.acquire())
        except OSError as error:
            if error.errno not in _LOCKING_UNAVAILABLE:
                raise
            # Writes are atomic without the lock, which only keeps two runs from repeating work.
            _log.debug("%s cannot be locked (%s)", lock_path, error.strerror)
        yield


def move_to_backup(path: Path, members: Iterable[Path] | None = None) -> None:
    """Rename a result that is about to be replaced to the first unused NAME-previous-N.

    Parameters
    ----------
    path
        The result's file.
    members
        For a result of several files: these are moved instead, into a directory of that name.
    """
    base_name = get_base_name(path)
    suffix = path.name.removeprefix(base_name)
    candidates = (path.with_name(f"{base_name}-previous-{n}{suffix}") for n in itertools.count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    if members is None:
        path.rename(backup_path)
    else:
        backup_path.mkdir()
        for member in members:
            member.move_into(backup_path)
    _log.warning(
        "the previous result was annotated or computed by other code, and is kept as %s",
        backup_path,
    )


def compute_checksum(contents: bytes | Path, digit_count: int) -> str:
    """Return the first `digit_count` hexadecimal digits of the SHA-256 of bytes or a file."""
    if isinstance(contents, bytes):
        return hashlib.sha256(contents).hexdigest()[:digit_count]
    with contents.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:digit_count]


def get_base_name(path: str | Path) -> str:
    """Return the file name without .h5 or .hdf5. Unlike `Path.stem`, this keeps "speed0.6"."""
    return re.sub(r"\.(h5|hdf5)$", "", Path(path).name, flags=re.IGNORECASE)


def get_sibling_path(path: str | Path, suffix: str) -> Path:
    """Return `path` with its HDF5 extension replaced by `suffix`, such as "-curve.csv"."""
    return Path(path).with_name(get_base_name(path) + suffix)


def prepare_output(path: Path) -> None:
    """Create the parent directory of `path`, and raise `FileError` if it is not writable.

    Call this before long work, so that a bad path fails early.
    """
    if path.exists() and not path.is_file():
        raise FileError(f"{path} is a directory or a device", "set `out` to a file name")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise FileError(
            f"cannot write in {path.parent} ({error.strerror})", "choose another `out` path"
        ) from None


def check_output_directory(path: Path, alternatives: str = "") -> None:
    """Reject a file name where the output is a directory. `alternatives` extends the remedy."""
    if path.is_file() or (_FILE_SUFFIX.fullmatch(path.suffix) and not path.is_dir()):
        raise FileError(
            f"{path} names a file, but the output is a directory of files",
            f"set `out` to a directory name{alternatives}",
        )


def make_overwrite_error(
    path: Path, reason: str = "was made with other settings or by another program"
) -> FileError:
    """Return the error for an existing file that only `force` may replace."""
    return FileError(f"{path} {reason}", OVERWRITE_REMEDY)


def require_readable_file(path: str | Path) -> Path:
    """Return `path`, or raise `FileError` if it is not a readable file."""
    if Path(path).is_dir():
        raise FileError(f"{path} is a directory", "give a file")
    if not Path(path).is_file():
        raise FileError(f"there is no file {path}", "check the name")
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise FileError(f"cannot read {path} ({error.strerror})", "check its permissions") from None
    return Path(path)


def read_text(path: str | Path) -> str:
    """Read a user's UTF-8 file, with or without a byte order mark, or raise `FileError`."""
    path = require_readable_file(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise FileError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB", "split it")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text", "save it as UTF-8") from None
