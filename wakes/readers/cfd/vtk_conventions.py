"""The cell type codes and the time field that all VTK formats share."""

from typing import Any

import numpy as np

from wakes.readers.cfd.snapshot import CellBlocks

# The name in a `Snapshot` for each code. Volume cells need no exact name, since only the
# positions of their points are used.
_CELL_TYPES = {
    5: "triangle",
    7: "polygon",
    8: "pixel",
    9: "quad",
    22: "triangle6",
    23: "quad8",
    28: "quad9",
    42: "polyhedron",
    69: "VTK_LAGRANGE_TRIANGLE",
    70: "VTK_LAGRANGE_QUADRILATERAL",
    **dict.fromkeys((0, 1, 2, 3, 4, 21, 35, 68), "line"),
    **dict.fromkeys((10, 24), "tetra"),
    **dict.fromkeys((11, 12, 25, 29), "hexahedron"),
    **dict.fromkeys((13, 15, 16, 26), "wedge"),
    **dict.fromkeys((14, 27), "pyramid"),
}


def group_cells(
    type_codes: np.ndarray, starts: np.ndarray, corner_counts: np.ndarray, connectivity: np.ndarray
) -> CellBlocks:
    """Return one block for each run of consecutive cells with the same type and corner count.

    The first three arguments have one entry for each cell; `starts` index `connectivity`.
    """
    is_new_run = (np.diff(type_codes, prepend=-1) != 0) | (np.diff(corner_counts, prepend=-1) != 0)
    first_cells = np.flatnonzero(is_new_run)
    return [
        (
            _CELL_TYPES.get(int(type_codes[first]), f"VTK type {type_codes[first]}"),
            connectivity[run_starts[:, None] + np.arange(corner_counts[first])],
        )
        for first, run_starts in zip(first_cells, np.split(starts, first_cells)[1:], strict=True)
    ]


def find_time(field_data: dict[str, Any]) -> float | None:
    """Return the time in a dataset's field data, if it has one."""
    for name, values in field_data.items():
        if name.lower() in ("timevalue", "time") and np.size(values) == 1:
            return float(np.ravel(values)[0])
    return None
