"""Recover the rectilinear grid of vectors that are listed in any order, with some rows missing."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.readers.piv.vector_file import VectorField, make_truncation_error

MAX_VECTORS = 200_000_000  # in all files: 1.6 GB in single precision
_MAX_NODES_PER_VECTOR = 20  # a grid that is emptier than this is a set of scattered points
# As fractions of the largest gap between coordinates: smaller gaps lie within one grid line.
_MERGE_FRACTION, _JITTERED_MERGE_FRACTION = 1e-4, 0.1
_MAX_ROUNDING_ERROR = 0.1  # in steps: grid lines this near a uniform axis are snapped to it
# A file that occupies a smaller fraction of the grid lines has a grid of its own. Two grids that
# are offset from each other occupy half each.
_MIN_LINE_COVERAGE = 0.6


class GriddedVectors(NamedTuple):
    """The vectors of a series on one grid, in the files' units."""

    x: np.ndarray
    y: np.ndarray
    uv: np.ndarray  # (frame, component, y, x); NaN where a vector is invalid or absent
    is_masked: np.ndarray  # (frame, y, x)


def arrange_on_grid(files: list[Path], fields: list[VectorField]) -> GriddedVectors:
    """Assign the vectors of each file to the nodes of a grid that is common to all files."""
    distinct_xy = {id(field.xy): field.xy for field in fields}.values()
    row_count = max(xy.shape[1] for xy in distinct_xy)
    coordinates = [
        np.unique(np.concatenate([np.unique(xy[axis]) for xy in distinct_xy])) for axis in (0, 1)
    ]
    if min(map(len, coordinates)) < 2:
        raise InputError(
            f"the vectors of {files[0]} lie on one line; import a two-dimensional field"
        )
    is_jittered = len(coordinates[0]) * len(coordinates[1]) > 2 * row_count
    (x, x_edges), (y, y_edges) = (_find_grid_lines(values, is_jittered) for values in coordinates)
    node_count = len(x) * len(y)
    if (
        node_count > _MAX_NODES_PER_VECTOR * row_count
        or node_count * len(files) > 2 * MAX_VECTORS
        or min(len(x), len(y)) < 2
    ):
        raise InputError(
            f"the vectors of {files[0]} do not lie on a rectangular grid; interpolate them onto "
            "one, or export a simulation's mesh as VTK (in OpenFOAM, surfaceFormat vtk)"
        )
    uv = np.full((len(files), 2, node_count), np.nan, np.float32)
    is_masked, previous_xy = np.zeros((len(files), node_count), bool), None
    for path, field, frame_uv, frame_mask in zip(files, fields, uv, is_masked, strict=True):
        if field.xy is not previous_xy:
            previous_xy = field.xy
            i, j = np.searchsorted(x_edges, field.xy[0]), np.searchsorted(y_edges, field.xy[1])
            nodes = j * len(x) + i
            _check_duplicates(path, field, nodes)
            if np.count_nonzero(np.bincount(nodes)) < node_count:
                _check_incomplete_grid(path, field, i, j, x, y)
        frame_uv[:, nodes] = field.uv
        frame_mask[nodes] = field.is_masked
    shape = len(y), len(x)
    return GriddedVectors(x, y, uv.reshape(-1, 2, *shape), is_masked.reshape(-1, *shape))


def _find_grid_lines(coordinates: np.ndarray, is_jittered: bool) -> tuple[np.ndarray, np.ndarray]:
    """Cluster sorted coordinates. Return the grid lines, and the midpoints between them."""
    gaps = np.diff(coordinates)
    is_new_line = gaps > gaps.max() * (_JITTERED_MERGE_FRACTION if is_jittered else _MERGE_FRACTION)
    line_indices = np.concatenate([[0], np.cumsum(is_new_line)])
    lines = np.bincount(line_indices, coordinates) / np.bincount(line_indices)
    uniform_lines, step = np.linspace(lines[0], lines[-1], len(lines), retstep=True)
    is_uniform = np.abs(lines - uniform_lines).max() < _MAX_ROUNDING_ERROR * step
    return uniform_lines if is_uniform else lines, (lines[1:] + lines[:-1]) / 2


def _check_duplicates(path: Path, field: VectorField, nodes: np.ndarray) -> None:
    """Reject different vectors at one node. A parallel solver repeats equal ones."""
    counts = np.bincount(nodes)
    if counts.max() == 1:
        return
    last_row_by_node = np.zeros(len(counts), int)
    last_row_by_node[nodes] = np.arange(len(nodes))
    last_rows = last_row_by_node[nodes]
    is_equal = np.isclose(field.uv, field.uv[:, last_rows], 1e-4, 0, equal_nan=True).all(axis=0)
    is_equal &= (field.xy == field.xy[:, last_rows]).all(axis=0)
    if not is_equal.all():
        x, y = field.xy[:, is_equal.argmin()]
        raise InputError(
            f"{path} has several vectors at ({x:g}, {y:g}); "
            "export one plane at one time to each file, on a rectangular grid"
        )


def _check_incomplete_grid(
    path: Path, field: VectorField, i: np.ndarray, j: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    """Reject a file whose nodes are missing through truncation, a typo or a different grid."""
    # Rows may be missing anywhere, but an ordered file that lacks only its last rows is truncated.
    for inner, outer, inner_count in (i, j, len(x)), (j, i, len(y)):
        ranks = abs(outer - outer[0]) * inner_count + abs(inner - inner[0])
        if np.array_equal(ranks, np.arange(len(inner))):
            raise make_truncation_error(path, field.line_count)
    for indices, axis in (i, x), (j, y):
        is_isolated = np.bincount(indices)[indices] == 1
        if is_isolated.any() and not np.allclose(np.diff(axis), axis[1] - axis[0], 1e-6, 0):
            position = field.xy[:, is_isolated.argmax()]
            raise InputError(
                f"the vector at ({position[0]:g}, {position[1]:g}) in {path} is not on the grid "
                "of the others; correct or delete its line"
            )
    if any(len(np.unique(n)) < _MIN_LINE_COVERAGE * len(axis) for n, axis in ((i, x), (j, y))):
        raise InputError(
            f"{path} and the other files have different grids; import the files of one run"
        )
