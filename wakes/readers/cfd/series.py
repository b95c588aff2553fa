"""List the frames of a CFD series and compute their times, from an index or from file numbers."""

import contextlib
import functools
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from solver.common.files import read_text
from solver.errors import FileError, InputError
from wakes.readers.cfd.snapshot import Frame, Snapshot, join_blocks
from wakes.readers.cfd.vtk_files import read_vtk_file
from wakes.readers.cfd.xdmf import list_xdmf_frames
from wakes.readers.file_series import compute_numbered_times, get_directory_times, parse_interval
from wakes.readers.formats import VTK_INDEX_SUFFIXES, XDMF_SUFFIXES

MAX_FRAMES = 5000
_PARSE_ERRORS = ValueError, LookupError, TypeError, SyntaxError, OSError, RecursionError, zlib.error


def list_frames(files: list[Path]) -> tuple[list[Frame], dict[str, str]]:
    """List the frames of `files` without reading their meshes.

    Returns
    -------
    frames : list of Frame
        Sorted by time if the indexes state every time, and otherwise in the order of `files`.
    information : dict
        The `Information` elements of the last XDMF file, by name.
    """
    frames: list[Frame] = []
    information: dict[str, str] = {}
    earlier_times: set[float] = set()
    for path in files:
        with _translate_parse_errors(path):
            if path.suffix.lower() in XDMF_SUFFIXES:
                file_frames, information = list_xdmf_frames(path)
            elif path.suffix.lower() in VTK_INDEX_SUFFIXES:
                file_frames = [
                    Frame(time, functools.partial(_read_blocks, entries))
                    for time, entries in _parse_index(path).items()
                ]
            else:
                file_frames = [Frame(None, functools.partial(read_vtk_file, path))]
        times = {frame.time for frame in file_frames if frame.time is not None}
        if not file_frames or not all(map(math.isfinite, times)):
            raise FileError(f"{path} lists no meshes with finite times", "export it again")
        if times & earlier_times:
            raise InputError(
                f"{path} repeats times of the preceding files; import only the velocity's series"
            )
        earlier_times |= times
        frames += [Frame(time, _translate_parse_errors(path)(read)) for time, read in file_frames]
    if len(frames) > MAX_FRAMES:
        raise InputError(
            f"the series has {len(frames):,} frames, over the limit of {MAX_FRAMES:,}; import fewer"
        )
    if None not in (index_times := [frame.time for frame in frames]):
        frames = [frames[n] for n in np.argsort(np.array(index_times))]
    return frames, information


def compute_frame_times(
    files: list[Path], stated_times: list[float | None], dt: float | str | None
) -> tuple[np.ndarray | None, np.ndarray, list[str]]:
    """Compute the times from `dt`, or else from `stated_times` or the files' directories.

    Returns
    -------
    t : numpy.ndarray or None
        Increasing times since the first frame; None for a single frame.
    order : numpy.ndarray
        For each of `t`, the frame's index in `stated_times`.
    notes : list of str
    """
    order = np.arange(len(stated_times))
    if len(stated_times) == 1:
        return None, order, []
    if dt is None and None not in stated_times and len(set(stated_times)) > 1:
        t, order = np.unique(np.array(stated_times), return_index=True)
        if len(t) < len(stated_times):
            raise InputError("several files have the same time; import one file for each time")
        return t - t[0], order, []
    if len(files) == len(stated_times):
        if dt is None and (directory_times := get_directory_times(files)) is not None:
            return np.sort(directory_times) - directory_times.min(), directory_times.argsort(), []
        t, notes = compute_numbered_times(files, dt)
        return t, order, notes
    if dt is None:
        raise InputError(f"{files[0]} states no times; set the frame interval `dt`")
    return parse_interval(dt) * order, order, []


@contextlib.contextmanager
def _translate_parse_errors(path: Path) -> Iterator[None]:
    """Convert the exceptions that a malformed file causes to a `FileError` that names it."""
    try:
        yield
    except InputError:
        raise
    except _PARSE_ERRORS as error:
        raise FileError(
            f"{path} is damaged or has an unknown layout ({error!s:.80})", "export it again"
        ) from None


def _parse_index(path: Path) -> dict[float, list[tuple[str, Path]]]:
    """Return the block keys and files of each time in a .pvd or .series file."""
    if path.suffix.lower() == ".pvd":
        entries = [
            (e.get("timestep"), [e.get(key) for key in ("group", "part", "name")], e.attrib["file"])
            for e in ElementTree.fromstring(read_text(path)).iter("DataSet")
        ]
    else:
        entries = [(e["time"], [], e["name"]) for e in json.loads(read_text(path))["files"]]
    blocks_by_time: dict[float, list[tuple[str, Path]]] = {}
    for time, labels, name in entries:
        key = str(labels) if time is not None else name  # without a time, no entry is a restart
        file = path.parent / name.replace("\\", "/")
        blocks_by_time.setdefault(float(time or 0), []).append((key, file))
    for t, blocks in blocks_by_time.items():
        # A restart may have deleted a block's earlier file, so only the last one must exist.
        for file in dict(blocks).values():
            if not file.is_file():
                raise FileError(f"{path} lists {file}, which is missing", "restore that file")
        blocks_by_time[t] = [(key, file) for key, file in dict.fromkeys(blocks) if file.is_file()]
    return blocks_by_time


def _read_blocks(entries: list[tuple[str, Path]]) -> Snapshot:
    """Join the files of one time. A restart repeats a key, bounds and fields; the last wins."""
    blocks = {}
    for key, path in entries:
        block = read_vtk_file(path)
        bounds = [block.points.min(0, initial=np.inf), block.points.max(0, initial=-np.inf)]
        field_names = sorted(block.point_data | block.cell_data)
        blocks[key, np.array(bounds, np.float32).tobytes(), *field_names] = block
    return join_blocks(list(blocks.values()))
