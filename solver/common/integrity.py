"""Checksums that detect damage to a stored HDF5 file, and allow users' annotations.

The user block holds a checksum of the whole file, which is verified without calling HDF5. If that
no longer matches, each attribute and dataset that wakenav wrote is verified by its own checksum.
"""

import hashlib
import io
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

SIGNATURE, USER_BLOCK_BYTES = b"wakenav sha256 ", 512
_MANIFEST = "checksums"  # the attribute that maps "path" and "path@attribute" to a checksum
_SUPERBLOCK_BYTES = 48  # HDF5 checks these itself, and changes them while a user has the file open
_TIMESTAMP_RESOLUTION = 3.0  # seconds, on the coarsest file systems
_BLOCK_BYTES = 2**22  # a larger dataset is hashed in blocks of about this size
_READ_TIMEOUT = 5  # seconds
# HDF5 has no checksum on its heap of strings, and can loop forever if that is damaged.
_READ_ALL_ATTRIBUTES = """
import faulthandler, sys, h5py
faulthandler.dump_traceback_later(float(sys.argv[2]), exit=True)
with open(sys.argv[1], "rb") as raw, h5py.File(raw) as file:
    for name in sys.argv[3:]:
        path, _, attribute = name.partition("@")
        file[path].attrs[attribute]
"""
# Every name in the wakes, policies and maps of release 0.2.0, which have no manifest.
_NAMES_WITHOUT_MANIFEST = frozenset(
    """kind format_version settings code extent results velocity obstacles pressure tables mercator
    tile repeats top_speed street constant layers coefficients frames frame_rate periodic wavelength
    row_offset circulation clip drift row_factor forces bodies mesh budget spectrum x y filled
    readings features squash flow_names flow_units sensor_sample steps units mean deviation episodes
    first second last residual problem grid nearness flow name""".split()  # noqa: SIM905
)
_verified_files: set[tuple] = set()
_log = logging.getLogger(__name__)


def write_manifest(file: h5py.File) -> None:
    """Record the checksum of every attribute and dataset."""
    checksums = {name: _hash_entry(file, name) for name in _list_entries(file)}
    # Fixed-length text is stored in the object header, which HDF5 protects with a checksum.
    file.attrs[_MANIFEST] = np.bytes_(json.dumps(checksums))


def write_file_checksum(path: Path) -> None:
    """Write the checksum of a closed file into its user block."""
    with path.open("r+b") as raw:
        user_block = _compute_user_block(raw)
        raw.seek(0)
        raw.write(user_block)


def is_unmodified(raw: io.BufferedIOBase) -> bool:
    """Return whether the file has the bytes that wakenav wrote. Each is hashed only once."""
    raw.seek(0)
    user_block, status = raw.read(USER_BLOCK_BYTES), os.fstat(raw.fileno())
    timestamps = status.st_mtime_ns, status.st_ctime_ns
    key = user_block, status.st_dev, status.st_ino, status.st_size, timestamps
    if key in _verified_files:
        return True
    # Within the resolution, another write could leave the timestamps as they are.
    is_cacheable = time.time() - status.st_ctime > _TIMESTAMP_RESOLUTION
    matches = user_block.startswith(SIGNATURE) and user_block == _compute_user_block(raw)
    if matches and is_cacheable:
        _verified_files.add(key)
    return matches


def is_file_unmodified(path: Path) -> bool:
    """Return `is_unmodified` for a file that is not open."""
    with path.open("rb") as raw:
        return is_unmodified(raw)


def has_intact_contents(file: h5py.File, path: Path) -> bool:
    """Return whether a modified file still has every entry that wakenav wrote, unchanged."""
    if _MANIFEST not in file.attrs:
        return _accept_without_manifest(file, path)
    checksums = json.loads(file.attrs[_MANIFEST])
    attributes = [name for name in checksums if "@" in name]

    def verify_entries(names: Any) -> bool:
        return all(_hash_entry(file, name) == checksums[name] for name in names)

    return (
        verify_entries(checksums.keys() - attributes)
        and _can_read_attributes(path, attributes)
        and verify_entries(attributes)
    )


def _accept_without_manifest(file: h5py.File, path: Path) -> bool:
    """A modified file of release 0.2.0 counts as annotated if it has a name that was added."""
    entries = list(_list_entries(file))
    names = {name.replace("@", "/").rpartition("/")[2] for name in entries}
    if names <= _NAMES_WITHOUT_MANIFEST:
        return False
    _log.warning("%s was annotated, and predates per-dataset checksums: it is not verified", path)
    return _can_read_attributes(path, [name for name in entries if "@" in name])


def _can_read_attributes(path: Path, names: list[str]) -> bool:
    """Read them in a subprocess with a timeout, which an endless loop in HDF5 cannot hang."""
    command = [
        sys.executable,
        "-P",
        "-c",
        _READ_ALL_ATTRIBUTES,
        str(path),
        str(_READ_TIMEOUT),
        *names,
    ]
    return subprocess.run(command, capture_output=True).returncode == 0


def _list_entries(node: h5py.Group | h5py.Dataset) -> Iterator[str]:
    """Yield "path" for each dataset under `node`, and "path@attribute" for each attribute."""
    yield from (f"{node.name}@{attribute}" for attribute in node.attrs)
    if isinstance(node, h5py.Dataset):
        yield node.name
    else:
        for child in node.values():
            yield from _list_entries(child)


def _hash_entry(file: h5py.File, name: str) -> str:
    """Hash the type, the shape and the values of a dataset or an attribute."""
    path, _, attribute = name.partition("@")
    values = file[path]
    if attribute or values.nbytes <= _BLOCK_BYTES or values.dtype.hasobject or not values.shape:
        values = np.asarray(values.attrs[attribute] if attribute else values[()])
        blocks: Iterable[np.ndarray] = [values]
    else:  # reading all of it at once would double the memory of a large flow
        row_count = max(1, _BLOCK_BYTES * len(values) // values.nbytes)
        blocks = (values[start : start + row_count] for start in range(0, len(values), row_count))
    digest = hashlib.sha256(f"{values.dtype.str}{values.shape}".encode())
    for block in blocks:
        is_text = block.dtype.hasobject
        digest.update(repr(block.tolist()).encode() if is_text else block.ravel().view("u1").data)
    return digest.hexdigest()[:16]


def _compute_user_block(raw: io.BufferedIOBase) -> bytes:
    raw.seek(USER_BLOCK_BYTES + _SUPERBLOCK_BYTES)
    digest = hashlib.file_digest(raw, "sha256").hexdigest()
    return (SIGNATURE + digest.encode()).ljust(USER_BLOCK_BYTES, b"\0")
