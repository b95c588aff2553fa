"""Cubic B-spline interpolation of gridded values, which gives the fields of `wakes.fields`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from solver.common.jit import kernel
from wakes.fields import LAYER_DTYPE, ScalarSplines, Splines, VectorSplines

_TAPER_WIDTH = 3  # zero coefficients at the edges of a correction layer, which keep the sum smooth
# Numbers of lines that are solved together, so that they stay in the CPU cache: along the first
# axis, and along the second, for which they are transposed.
_BLOCK_COLUMNS, _BLOCK_ROWS = 4096, 40
_END_DECAY_NODES = 14  # over which the effect of an end condition decays to 10⁻⁸


class Grid(NamedTuple):
    """The increasing axes of a rectilinear grid. Splines need them evenly spaced."""

    x: np.ndarray
    y: np.ndarray


def fit_vector_field(
    grids: Sequence[Grid],
    get_values: Callable[[int, int], np.ndarray],
    frame_count: int = 1,
    frame_interval: float = 0.0,
    periodic: bool = False,
) -> VectorSplines:
    """Return the splines that interpolate gridded velocities.

    Parameters
    ----------
    grids
        One grid for each layer. The first covers the domain, and later ones refine parts of it.
    get_values
        Returns the velocities, of shape (x, y, 2), for a layer index and a frame index. Frames are
        requested one at a time and in order, to save memory.
    frame_count, frame_interval
        The number of frames, and the time between them. One frame gives a steady field.
    periodic
        Whether the first frame follows the last after one more `frame_interval`.
    """
    field = allocate_field(VectorSplines((0.0, 0.0)), grids, frame_count, frame_interval, periodic)
    return _fit_allocated_field(field, grids, get_values)


def fit_scalar_field(
    grids: Sequence[Grid],
    get_values: Callable[[int, int], np.ndarray],
    frame_count: int = 1,
    frame_interval: float = 0.0,
    periodic: bool = False,
    wraps: bool = False,
) -> ScalarSplines:
    """Return the splines that interpolate values of shape (x, y), as `fit_vector_field` does.

    If `wraps`, x is periodic, and the first grid's last x is the same point as its first.
    """
    template = ScalarSplines(0.0, wraps=wraps)
    field = allocate_field(template, grids, frame_count, frame_interval, periodic)
    return _fit_allocated_field(field, grids, lambda n, frame: get_values(n, frame)[..., None])


def fit_steady_scalar(
    grids: Sequence[Grid], values: Sequence[np.ndarray], wraps: bool = False
) -> ScalarSplines:
    """Return the steady field that interpolates one array (x, y) of `values` on each grid."""
    return fit_scalar_field(grids, lambda n, _: values[n], wraps=wraps)


def _fit_allocated_field[Kind: (VectorSplines, ScalarSplines)](
    field: Kind, grids: Sequence[Grid], get_values: Callable[[int, int], np.ndarray]
) -> Kind:
    for n in range(len(grids)):
        for frame, nodes in enumerate(get_node_values(field, n)):
            nodes[:] = get_values(n, frame)
    return solve_coefficients(field, grids)


def get_frame_timing(field: Splines) -> tuple[int, float, bool]:
    """Return the `frame_count`, `frame_interval` and `periodic` with which a field was fitted."""
    frame_interval = 1 / field.frame_rate if field.frames else 0.0
    return max(field.frames + (not field.periodic), 1), frame_interval, field.periodic


def allocate_field[Kind: (VectorSplines, ScalarSplines)](
    template: Kind,
    grids: Sequence[Grid],
    frame_count: int = 1,
    frame_interval: float = 0.0,
    periodic: bool = False,
) -> Kind:
    """Return a field with zero coefficients, and the type, `constant` and `wraps` of `template`.

    To fit it without copying data, write to `get_node_values`, then call `solve_coefficients`.
    """
    interval_count = frame_count if periodic else frame_count - 1
    time_size = interval_count + 3 if interval_count else 1
    layers: np.ndarray = np.empty(len(grids), LAYER_DTYPE)
    size = 0
    for n, (x, y) in enumerate(grids):
        per_dx, per_dy = ((len(axis) - 1) / (axis[-1] - axis[0]) for axis in (x, y))
        layers[n] = x[0], y[0], per_dx, per_dy, len(x) + 2, len(y) + 2, size
        size += time_size * (len(x) + 2) * (len(y) + 2) * np.size(template.constant)
    frame_rate = 1 / frame_interval if interval_count else 0.0
    coefficients = np.zeros(size, np.float32)
    return type(template)(
        template.constant,
        layers,
        coefficients,
        interval_count,
        frame_rate,
        periodic,
        template.wraps,
    )


def get_node_values(field: Splines, layer_index: int) -> np.ndarray:
    """Return the view (frames, x, y, components) that takes an allocated layer's values."""
    return _get_data_frames(field, layer_index)[:, 1:-1, 1:-1]


def solve_coefficients[Kind: (VectorSplines, ScalarSplines)](
    field: Kind, grids: Sequence[Grid]
) -> Kind:
    """Replace the node values in `field` by the coefficients that interpolate them, and return it.

    Each layer fits the residual of the coarser ones. The tensor-product system is solved as a
    tridiagonal system along x, then y, then t.
    """
    component_count, layers = np.size(field.constant), list(field.layers)
    for n, grid in enumerate(grids):
        coarser_layers = [
            (_get_data_frames(field, m), _build_evaluation_matrices(layers[m], grid))
            for m in range(n)
            if _do_grids_overlap(grids[m], grid)
        ]
        for frame, block in enumerate(_get_data_frames(field, n)):
            for coarse, (x_matrix, y_matrix) in coarser_layers:
                partial = x_matrix @ coarse[frame].reshape(x_matrix.shape[1], -1)
                block[1:-1, 1:-1] -= y_matrix @ partial.reshape(len(x_matrix), -1, component_count)
            solve = _solve_wrapped if field.wraps and n == 0 else _solve_natural
            solve(block.reshape(len(block), -1))
            node_dtype = f"u{block.itemsize * component_count}"
            _solve_natural_transposed(block.view(node_dtype).reshape(len(block), -1))
            if n > 0:
                block[:_TAPER_WIDTH] = block[-_TAPER_WIDTH:] = 0
                block[:, :_TAPER_WIDTH] = block[:, -_TAPER_WIDTH:] = 0
    for n in range(len(grids) if field.frames else 0):
        series = get_layer_coefficients(field, n).reshape(field.frames + 3, -1)
        (_solve_periodic if field.periodic else _solve_natural)(series)
    return field


def _get_data_frames(field: Splines, layer_index: int) -> np.ndarray:
    """Return a layer's coefficients without the ghost frames."""
    block = get_layer_coefficients(field, layer_index)
    return block[1 : -2 if field.periodic else -1] if field.frames else block


def get_layer_coefficients(field: Splines, layer_index: int) -> np.ndarray:
    """Return a view of one layer's coefficients, of shape (frames, x, y, components)."""
    layer = field.layers[layer_index]
    time_size = field.frames + 3 if field.frames else 1
    shape = time_size, layer["rows"], layer["columns"], np.size(field.constant)
    return field.coefficients[layer["start"] : layer["start"] + np.prod(shape)].reshape(shape)


def get_layer_grid(field: Splines, layer_index: int) -> Grid:
    """Return the nodes of one layer."""
    layer = field.layers[layer_index]
    return Grid(
        layer["x"] + np.arange(layer["rows"] - 2) / layer["per_dx"],
        layer["y"] + np.arange(layer["columns"] - 2) / layer["per_dy"],
    )


def _do_grids_overlap(a: Grid, b: Grid) -> bool:
    return all(p[0] < q[-1] and q[0] < p[-1] for p, q in zip(a, b, strict=True))


def _build_evaluation_matrices(layer: np.void, grid: Grid) -> list[np.ndarray]:
    """Return the layer's B-splines at another grid's nodes: (nodes, coefficients) for x and y."""
    matrices = []
    for nodes, origin, density, size in (
        (grid.x, layer["x"], layer["per_dx"], layer["rows"]),
        (grid.y, layer["y"], layer["per_dy"], layer["columns"]),
    ):
        distance = np.abs((nodes[:, None] - origin) * density - np.arange(-1, size - 1))
        spline = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
        matrices.append(spline.astype(np.float32))
    return matrices


@kernel
def _solve_natural(c: np.ndarray) -> None:
    """Replace the values in rows 1 … n-2 of `c` by the natural spline's n coefficients.

    The Thomas algorithm solves (c[i-1] + 4 c[i] + c[i+1]) / 6 = value[i], with zero curvature at
    the ends. SciPy's prefilter lacks that condition; its mirror would force a zero slope there.
    """
    last = len(c) - 2
    factor = np.zeros(last + 1, np.float32)
    for i in range(2, last):
        factor[i] = 1 / (4 - factor[i - 1])
    for start in range(0, c.shape[1], _BLOCK_COLUMNS):
        end = start + _BLOCK_COLUMNS
        for i in range(2, last):
            row, before, scale = c[i, start:end], c[i - 1, start:end], factor[i]
            for k in range(len(row)):
                row[k] = (np.float32(6) * row[k] - before[k]) * scale
        for i in range(last - 1, 1, -1):
            row, after, scale = c[i, start:end], c[i + 1, start:end], factor[i]
            for k in range(len(row)):
                row[k] -= scale * after[k]
    for k in range(c.shape[1]):
        c[0, k] = 2 * c[1, k] - c[2, k]
        c[last + 1, k] = 2 * c[last, k] - c[last - 1, k]


@kernel
def _solve_natural_transposed(nodes: np.ndarray) -> None:
    """Apply `_solve_natural` along axis 1. Each integer of `nodes` packs a node's components."""
    transposed = np.zeros((nodes.shape[1], _BLOCK_ROWS), nodes.dtype)
    for start in range(0, len(nodes), _BLOCK_ROWS):
        rows = nodes[start : start + _BLOCK_ROWS]
        for i in range(len(rows)):
            for j in range(nodes.shape[1]):
                transposed[j, i] = rows[i, j]
        _solve_natural(transposed.view(np.float32))
        for i in range(len(rows)):
            for j in range(nodes.shape[1]):
                rows[i, j] = transposed[j, i]


def _solve_wrapped(c: np.ndarray) -> None:
    """Solve `_solve_periodic`'s equations in place, several times faster on a long axis.

    The periodic spline differs from the natural one only near the seam, where it equals the
    natural spline through a strip that is centred on the seam.
    """
    node_count = len(c) - 3
    c[-2] = c[1]
    rows = np.arange(-2 * _END_DECAY_NODES, 2 * _END_DECAY_NODES + 1) % node_count + 1
    strip = c[rows]
    _solve_natural(strip)
    _solve_natural(c)
    c[rows[_END_DECAY_NODES:-_END_DECAY_NODES]] = strip[_END_DECAY_NODES:-_END_DECAY_NODES]
    c[[0, -2, -1]] = c[np.array([-1, 0, 1]) % node_count + 1]


def _solve_periodic(c: np.ndarray) -> None:
    """Replace the values in rows 1 … n-3 of `c` by the periodic spline's n coefficients."""
    from scipy.ndimage import spline_filter1d  # slow to import

    cycle = c[1:-2]
    spline_filter1d(cycle, axis=0, output=cycle, mode="grid-wrap")
    c[[0, -2, -1]] = cycle[np.array([-1, 0, 1]) % len(cycle)]
