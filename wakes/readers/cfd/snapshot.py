"""`Snapshot`, a mesh with its fields at one time, and the joining of several blocks into one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from solver.errors import InputError

# Each block of cells has a type, named as in meshio, and point indices of shape (cell, corner).
CellBlocks = list[tuple[str, np.ndarray]]
# Prefixes of cell types; all others are polygons.
VOLUME_CELLS = ("hexahedron", "wedge", "polyhedron", "tetra", "pyramid", "voxel")
LINE_CELLS = ("line", "vertex")


class Snapshot(NamedTuple):
    """A mesh with its fields at one time, in the file's units."""

    points: np.ndarray  # (point, 2 or 3)
    cells: CellBlocks
    point_data: dict[str, Any]
    cell_data: dict[str, Any]  # concatenated over `cells`
    time: float | None = None
    block_count: int = 1  # of the blocks that were joined into this mesh
    unread_fields: tuple[str, ...] = ()  # for messages: each name, with the reason

    @property
    def cell_count(self) -> int:
        return sum(len(corners) for _, corners in self.cells)

    @property
    def points_3d(self) -> np.ndarray:
        """The points as (point, 3), with z = 0 if the file has no z."""
        return np.pad(self.points, [(0, 0), (0, 3 - self.points.shape[1])])


class Frame(NamedTuple):
    """One entry of a series, whose mesh is read on demand."""

    time: float | None  # as the index states it; the snapshot may state its own
    read: Callable[[], Snapshot]


def is_same_mesh(a: Snapshot, b: Snapshot) -> bool:
    """Return whether two snapshots have equal points and connectivity."""
    first, second = ([s.points, *(corners for _, corners in s.cells)] for s in (a, b))
    return len(first) == len(second) and all(map(np.array_equal, first, second, strict=True))


def build_structured_cells(*point_counts: int) -> CellBlocks:
    """Return the cells of a structured grid. `point_counts` has the slowest-varying axis first."""
    index = np.arange(np.prod(point_counts)).reshape(point_counts).squeeze()
    if index.ndim < 2:
        return []
    corners = [index[..., :-1, :-1], index[..., :-1, 1:], index[..., 1:, 1:], index[..., 1:, :-1]]
    if index.ndim == 2:
        return [("quad", np.stack(corners, -1).reshape(-1, 4))]
    corners = [corner[:-1] for corner in corners] + [corner[1:] for corner in corners]
    return [("hexahedron", np.stack(corners, -1).reshape(-1, 8))]


def join_blocks(blocks: list[Snapshot]) -> Snapshot:
    """Return the blocks of one time as one mesh, with the fields that every block has.

    Blocks on the same mesh hold different fields of it. Boundary patches, which have fewer
    dimensions than the other blocks, are omitted.
    """
    dimension = max(map(_get_dimension, blocks))
    parts: list[Snapshot] = []
    # Parts are indexed by their first two points, so that the search takes linear time.
    indices_by_key: dict[bytes, list[int]] = {}
    for block in (each for each in blocks if _get_dimension(each) == dimension):
        indices = indices_by_key.setdefault(np.asarray(block.points[:2], float).tobytes(), [])
        index = next((n for n in indices if is_same_mesh(parts[n], block)), None)
        if index is None:
            indices.append(len(parts))
            parts.append(block)
        else:
            parts[index] = _merge_fields(parts[index], block)
    parts = _drop_blocks_without_flow(parts)
    if len(parts) == 1:
        return parts[0]
    point_offsets = np.cumsum([0] + [len(part.points) for part in parts[:-1]])
    cells = [
        (cell_type, corners + offset)
        for part, offset in zip(parts, point_offsets, strict=True)
        for cell_type, corners in part.cells
    ]
    unread_fields = [name for part in parts for name in part.unread_fields]

    def concatenate_fields(data: list[dict[str, Any]]) -> dict[str, Any]:
        names = dict.fromkeys(name for fields in data for name in fields)
        common = [name for name in names if all(name in fields for fields in data)]
        unread_fields.extend(
            f"{name} (in some blocks only)" for name in names if name not in common
        )
        return {name: np.concatenate([fields[name] for fields in data]) for name in common}

    return Snapshot(
        np.vstack([part.points_3d for part in parts]),
        cells,
        concatenate_fields([part.point_data for part in parts]),
        concatenate_fields([part.cell_data for part in parts]),
        parts[0].time,
        sum(part.block_count for part in parts),
        tuple(dict.fromkeys(unread_fields)),
    )


def _get_dimension(block: Snapshot) -> int:
    """Return the highest topological dimension of the cells, or 0 if there are none."""
    dimensions = (
        3 if cell_type.startswith(VOLUME_CELLS) else 1 if cell_type.startswith(LINE_CELLS) else 2
        for cell_type, corners in block.cells
        if len(corners)
    )
    return max(dimensions, default=0)


def _drop_blocks_without_flow(blocks: list[Snapshot]) -> list[Snapshot]:
    """Drop solids and cell labels: blocks with no vector field, within the bounds of the others."""

    def has_vectors(block: Snapshot) -> bool:
        fields = [*block.point_data.values(), *block.cell_data.values()]
        return any(np.shape(field)[1:] in ((2,), (3,)) for field in fields)

    def compute_bounds(selection: list[Snapshot]) -> np.ndarray:
        points = np.vstack([block.points_3d for block in selection])
        return np.array([points.min(axis=0), points.max(axis=0)])

    fluid = list(filter(has_vectors, blocks))
    if 0 < len(fluid) < len(blocks) and np.allclose(compute_bounds(fluid), compute_bounds(blocks)):
        return fluid
    return blocks


def _merge_fields(a: Snapshot, b: Snapshot) -> Snapshot:
    """Return the union of the fields of two blocks on the same mesh."""
    for first, second in (a.point_data, b.point_data), (a.cell_data, b.cell_data):
        for name in first.keys() & second.keys():
            if not np.array_equal(first[name], second[name], equal_nan=True):
                raise InputError(
                    f"two blocks on the same mesh hold different values of '{name}' at one time; "
                    "export them with different times, or export only one"
                )
    return a._replace(
        point_data=a.point_data | b.point_data,
        cell_data=a.cell_data | b.cell_data,
        unread_fields=a.unread_fields + b.unread_fields,
    )
