"""Spline fields that compiled kernels evaluate: a constant plus layers of cubic B-splines.

The splines are tensor products in x, y and t. The first layer covers the whole domain, and is
extrapolated as a constant beyond it. Each further layer adds a correction inside a rectangle.
`wakes.splines` fits the coefficients, and `wakes.sampler` describes the common interface.

The names of the tuples' fields are keys of wake files.
"""

import math
from typing import NamedTuple

import numpy as np

from solver.common.bspline import Weights, compute_bspline_weights
from solver.common.jit import inner_kernel
from solver.common.simd import sum_weighted_vectors

# A layer is a uniform grid whose node (0, 0) is at (x, y), with `per_dx` and `per_dy` nodes per
# unit length. Its coefficients begin at the index `start`, and have the shape
# (frames, rows, columns, components). Rows run along x. Each axis has one ghost at either end.
LAYER_DTYPE = np.dtype(
    [(name, "f8") for name in ("x", "y", "per_dx", "per_dy")]
    + [(name, "i8") for name in ("rows", "columns", "start")]
)
# Accumulators for four adjacent nodes. A tuple's length is a compile-time constant in Numba.
_SCALAR_ZEROS, _VECTOR_ZEROS = (0.0,) * 4, (0.0,) * 8


class VectorSplines(NamedTuple):
    """A velocity field (u, v)."""

    constant: tuple[float, float]  # the free stream, to which the layers are added
    layers: np.ndarray = np.empty(0, LAYER_DTYPE)
    coefficients: np.ndarray = np.empty(0, np.float32)  # of all layers, flattened
    frames: int = 0  # number of time intervals; 0 if the field is steady
    frame_rate: float = 0.0  # frames per unit time
    periodic: bool = False  # in time
    wraps: bool = False  # whether x is periodic, over the first layer's width

    @property
    def has_uniform_scale(self) -> bool:
        return True

    def evaluate(
        self, x: float, y: float, t: float, nx: int, ny: int, nt: int
    ) -> tuple[float, float]:
        u, v = self.constant if nx + ny + nt == 0 else (0.0, 0.0)
        du, dv = _sum_layers(self, _VECTOR_ZEROS, x, y, t, nx, ny, nt)
        return u + du, v + dv

    def scale(self, y: float) -> float:
        return 1.0


class ScalarSplines(NamedTuple):
    """A scalar field, such as pressure or signed distance, laid out like `VectorSplines`."""

    constant: float
    layers: np.ndarray = np.empty(0, LAYER_DTYPE)
    coefficients: np.ndarray = np.empty(0, np.float32)
    frames: int = 0
    frame_rate: float = 0.0
    periodic: bool = False
    wraps: bool = False

    def evaluate(self, x: float, y: float, t: float, nx: int, ny: int, nt: int) -> tuple[float]:
        value = self.constant if nx + ny + nt == 0 else 0.0
        return (value + _sum_layers(self, _SCALAR_ZEROS, x, y, t, nx, ny, nt)[0],)


Splines = VectorSplines | ScalarSplines


class TiledSplines(NamedTuple):
    """A velocity field that is periodic in space, stored as one tile."""

    splines: VectorSplines
    tile: tuple[float, float, float, float]
    repeats: tuple[bool, bool]  # whether it is periodic in x, and in y
    top_speed: float  # the maximum over all nodes and frames

    @property
    def constant(self) -> tuple[float, float]:
        return self.splines.constant

    @property
    def has_uniform_scale(self) -> bool:
        return True

    def evaluate(
        self, x: float, y: float, t: float, nx: int, ny: int, nt: int
    ) -> tuple[float, float]:
        x, y = _wrap_into_tile(self.tile, self.repeats, x, y)
        return self.splines.evaluate(x, y, t, nx, ny, nt)

    def scale(self, y: float) -> float:
        return 1.0


class TiledScalars(NamedTuple):
    """A scalar field that is periodic in space, stored as one tile."""

    splines: ScalarSplines
    tile: tuple[float, float, float, float]
    repeats: tuple[bool, bool]
    constant: float = 0.0

    def evaluate(self, x: float, y: float, t: float, nx: int, ny: int, nt: int) -> tuple[float]:
        x, y = _wrap_into_tile(self.tile, self.repeats, x, y)
        return self.splines.evaluate(x, y, t, nx, ny, nt)


@inner_kernel
def _sum_layers(
    field: Splines,
    zeros: tuple[float, ...],
    x: float,
    y: float,
    t: float,
    nx: int,
    ny: int,
    nt: int,
) -> tuple[float, float]:
    """Return the sum of the layers' derivatives of order (nx, ny, nt); a scalar's value twice."""
    if field.frames:
        t_index = t * field.frame_rate
        if field.periodic:
            t_index -= field.frames * math.floor(t_index / field.frames)
        frame, t_weights = _evaluate_basis(t_index, field.frames, field.frame_rate, nt)
    else:
        frame, t_weights = 0, (1.0 if nt == 0 else 0.0, 0.0, 0.0, 0.0)

    if field.wraps:
        base = field.layers[0]
        width = (base.rows - 3) / base.per_dx
        x -= width * np.floor((x - base.x) / width)

    u = v = 0.0
    component_count = len(zeros) // 4
    for n in range(len(field.layers)):
        layer = field.layers[n]
        y_index, x_index = (y - layer.y) * layer.per_dy, (x - layer.x) * layer.per_dx
        if n > 0 and not (0 < x_index < layer.rows - 3 and 0 < y_index < layer.columns - 3):
            continue
        row, x_weights = _evaluate_basis(x_index, layer.rows - 3, layer.per_dx, nx)
        column, y_weights = _evaluate_basis(y_index, layer.columns - 3, layer.per_dy, ny)
        # Of the 4 × 4 × 4 coefficients, those along y are contiguous, so t and x are summed first.
        row_stride = component_count * layer.columns
        frame_stride = row_stride * layer.rows if field.frames else 0
        first = layer.start + frame * frame_stride + row * row_stride + column * component_count
        # The SIMD sum bypasses NUMBA_BOUNDSCHECK, so read its last element here.
        _ = field.coefficients[first + 3 * (frame_stride + row_stride) + len(zeros) - 1]
        partial_sums = sum_weighted_vectors(
            field.coefficients, first, (frame_stride, row_stride), t_weights, x_weights, zeros
        )
        for j in range(4):
            u += y_weights[j] * partial_sums[component_count * j]
            v += y_weights[j] * partial_sums[component_count * j + component_count - 1]
    return u, v


@inner_kernel
def _evaluate_basis(
    index: float, interval_count: int, node_density: float, order: int
) -> tuple[int, Weights]:
    """Return the interval of a fractional node `index`, and its four B-splines' derivatives."""
    index = min(index, interval_count) if index > 0 else 0.0  # this also maps NaN to 0
    interval = min(int(index), interval_count - 1)
    return interval, compute_bspline_weights(index - interval, node_density, order)


@inner_kernel
def _wrap_into_tile(
    tile: tuple[float, float, float, float], repeats: tuple[bool, bool], x: float, y: float
) -> tuple[float, float]:
    left, right, bottom, top = tile
    if repeats[0]:
        x -= (right - left) * math.floor((x - left) / (right - left))
    if repeats[1]:
        y -= (top - bottom) * math.floor((y - bottom) / (top - bottom))
    return x, y
