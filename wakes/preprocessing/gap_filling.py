"""Gap filling in time or in space, accepted only if a hold-out test shows it to be accurate.

A gap is a connected set of missing fluid nodes in one frame.
Values are (t, x, y) arrays of u + iv, with NaN where there is no valid vector.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.preprocessing import spatial, temporal
from wakes.preprocessing.source import GriddedSource
from wakes.splines import Grid

# Gaps of up to this many nodes are tested as one pool, since each has few hold-out samples.
_SMALL_GAP_SIZE = 9
# In measured data the pool includes gaps whose nodes all lie within this many nodes of valid data,
# since an interrogation window spans two nodes.
_SMALL_MEASURED_DEPTH = 2
# Such gaps cluster in shear layers, where no window resolves the flow, so they get this multiple of
# the tolerance. Ordinary PIV fields give errors of 15 to 20 % there.
_SMALL_MEASURED_FACTOR = 2.0
# No fill can predict a withheld vector's noise, so an error of up to this multiple of it passes.
# White noise needs 1; overlapping PIV windows correlate the noise, which hides about half of it.
_NOISE_FACTOR = 2.0
_MAX_NOISE_FRACTION = 0.5  # of the rms speed; caps that allowance for a gap outside the pool
# A gap's mean error can hide a large local one, as in a fast strait. So the error in each square
# tile of _TILE_SIZE nodes a side is limited to _TILE_FACTOR times the tolerance.
_TILE_SIZE, _TILE_FACTOR = 8, 3.0
# If the error of a fill in time is below this fraction of the tolerance, none in space is tried.
_SKIP_SPACE_FRACTION = 0.2
_SAMPLE_COUNT = 20_000  # vectors that give the record's rms speed and noise


class RecordScales(NamedTuple):
    """The mean squared speed and noise of a record."""

    speed: float
    noise: float


class _Fills(NamedTuple):
    """The filled gaps of one frame. Errors, noises and speeds are mean squares for each gap."""

    frame_index: int
    nodes: np.ndarray  # (node, 2) indices, grouped by gap
    starts: np.ndarray  # the index of each gap in `nodes`, then the node count
    estimates: np.ndarray  # u + iv for each node
    errors: np.ndarray  # NaN if no test is possible
    noises: np.ndarray
    speeds: np.ndarray
    depths: np.ndarray  # the greatest distance to valid data, in nodes; NaN if it was not needed

    @property
    def has_estimates(self) -> np.ndarray:
        return ~np.isnan(self.estimates[self.starts[:-1]])

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def get_nodes(self, gap: int) -> np.ndarray:
        return self.nodes[self.starts[gap] : self.starts[gap + 1]]


def measure_scales(values: np.ndarray, solid: np.ndarray) -> RecordScales:
    """Return the speed and noise of a fixed random sample of the vectors outside `solid`."""
    rng = np.random.default_rng(0)
    i, j = np.unravel_index(rng.choice(np.flatnonzero(~solid), _SAMPLE_COUNT), solid.shape)
    samples = np.column_stack([rng.integers(len(values), size=_SAMPLE_COUNT), i, j])
    squares = np.abs(values[*samples.T].astype(complex)) ** 2
    squares = squares[~np.isnan(squares)]
    return RecordScales(
        squares.sum() / max(len(squares), 1), spatial.measure_noise(values, samples)
    )


def fill_gaps(
    values: np.ndarray,
    t: np.ndarray,
    grid: Grid,
    solid: np.ndarray,
    missing_fraction: np.ndarray,
    source: GriddedSource,
) -> tuple[np.ndarray, float]:
    """Give every node outside `solid` a value in every frame, or raise `InputError`.

    A gap that fails the hold-out test becomes solid if it is at the edge of a measurement's
    coverage (see `_is_fringe`), or anywhere with `holes="solid"`.

    Parameters
    ----------
    values
        u + iv, of shape (t, x, y). It is filled in place.
    t, grid
        The times of the frames, and the axes of the nodes.
    solid
        The mask (x, y) of the nodes that need no value.
    missing_fraction
        The fraction of the frames in which each node has no data, of shape (x, y).
    source
        Supplies the options for missing data.

    Returns
    -------
    solid : numpy.ndarray
        A copy of `solid` that includes the gaps that became solid.
    max_error : float
        The largest hold-out error of an accepted fill, as a fraction of the rms speed.
    """
    scales, tolerance = measure_scales(values, solid), source.missing_data.max_fill_error
    all_fills = list(_estimate_gaps(values, t, solid, scales, tolerance))
    errors, is_accurate = _evaluate_fills(all_fills, source)
    frame_starts = np.cumsum([0, *(len(fills.errors) for fills in all_fills)])
    solid = solid.copy()
    # Largest error first, so that the tolerance that a message suggests admits all the other gaps.
    failed = np.flatnonzero(~is_accurate)
    failures = []
    for index in failed[np.argsort(-np.nan_to_num(errors[failed], nan=np.inf), kind="stable")]:
        position = int(np.searchsorted(frame_starts, index, "right")) - 1
        failures.append((all_fills[position], int(index - frame_starts[position]), errors[index]))
    for fills, gap, error in failures:
        nodes = fills.get_nodes(gap)
        is_fringe = source.measured and _is_fringe(nodes, solid, missing_fraction)
        solid[*nodes.T] = True
        if not (is_fringe or source.missing_data.holes == "solid") or solid.all():
            for other_fills, other_gap, _ in failures:
                solid[*other_fills.get_nodes(other_gap).T] = True
            raise _make_gap_error(fills, gap, error, t, grid, source, not solid.all())
    # Written last, so that no estimate is used as data in another frame's test.
    for fills in all_fills:
        values[fills.frame_index][*fills.nodes.T] = fills.estimates
    return solid, float(errors.max(where=is_accurate & ~np.isnan(errors), initial=0))


def _evaluate_fills(
    all_fills: list[_Fills], source: GriddedSource
) -> tuple[np.ndarray, np.ndarray]:
    """Return every gap's error as a fraction of the rms speed, and whether that is acceptable."""
    errors, noises, speeds, sizes, depths, has_estimates = (
        np.concatenate([getattr(fills, name) for fills in all_fills])
        for name in ("errors", "noises", "speeds", "sizes", "depths", "has_estimates")
    )
    tolerance = source.missing_data.max_fill_error
    noise_limits = np.fmin(_NOISE_FACTOR * np.sqrt(noises / speeds), _MAX_NOISE_FRACTION)
    relative_errors = np.sqrt(errors / speeds)
    is_accurate = relative_errors <= np.fmax(tolerance, noise_limits)

    is_small = (sizes <= _SMALL_GAP_SIZE) & has_estimates
    if source.measured or source.fluid is not None:  # a radar's quality flags set `fluid`
        is_small |= depths <= _SMALL_MEASURED_DEPTH
        tolerance *= _SMALL_MEASURED_FACTOR
    weights = sizes * (is_small & ~np.isnan(errors))
    error, noise = np.sqrt(np.nan_to_num([errors, noises]) @ weights / (speeds @ weights or 1))
    if error <= max(tolerance, _NOISE_FACTOR * noise):
        relative_errors[is_small], is_accurate[is_small] = error, True
    return relative_errors, is_accurate


def _is_fringe(nodes: np.ndarray, solid: np.ndarray, missing_fraction: np.ndarray) -> bool:
    """Return whether a gap usually lacks data and adjoins `solid` or the border of the grid."""
    is_outside = np.pad(solid, 1, constant_values=True)
    adjoins = any(is_outside[*(nodes + offset).T].any() for offset in np.ndindex(3, 3))
    return adjoins and bool(missing_fraction[*nodes.T].mean() >= 0.5)


def _estimate_gaps(
    values: np.ndarray, t: np.ndarray, solid: np.ndarray, scales: RecordScales, tolerance: float
) -> Iterator[_Fills]:
    """Yield each frame's best fills: first for nodes with a temporal test, then for the rest."""
    indices, is_fluid = np.full(solid.shape, -1, np.int32), ~solid
    for n in range(len(values)):
        is_missing = np.isnan(values[n].real) & is_fluid
        if not is_missing.any():
            continue
        nodes = np.ascontiguousarray(np.argwhere(is_missing))
        frames = np.ascontiguousarray(values[[m for m in (n, n - 1, n + 1) if 0 <= m < len(t)]])
        estimates, errors = temporal.interpolate_in_time(values, t, n, nodes)
        has_test = ~np.isnan(errors[:, 0])
        for is_temporal in True, False:
            if not (is_included := has_test == is_temporal).any():
                continue
            grouped_nodes, starts = spatial.group_nodes(nodes[is_included], indices)
            keys = (
                np.ravel_multi_index(tuple(each.T), solid.shape) for each in (nodes, grouped_nodes)
            )
            rows = np.searchsorted(*keys)
            fills = _choose_orders(n, grouped_nodes, starts, estimates[rows], errors[rows], scales)
            is_selected = ~(fills.errors <= (_SKIP_SPACE_FRACTION * tolerance) ** 2 * fills.speeds)
            spatial_fills = spatial.interpolate_in_space(
                frames, grouped_nodes, starts, is_selected, indices
            )
            fills = _choose_method(fills, *spatial_fills, scales)
            frames[0, *grouped_nodes.T] = fills.estimates
            yield fills


def _choose_orders(
    frame_index: int,
    nodes: np.ndarray,
    starts: np.ndarray,
    estimates: np.ndarray,
    errors: np.ndarray,
    scales: RecordScales,
) -> _Fills:
    """Return the temporal fills, with the polynomial order that is best for each gap.

    `estimates` and their mean squared `errors` have shape (node, order). `nodes` and `starts` are
    as in `_Fills`.
    """
    sizes = np.diff(starts)
    mean_errors = np.add.reduceat(errors, starts[:-1], dtype=float) / sizes[:, None]
    selection = np.arange(len(nodes)), np.repeat(mean_errors.argmin(axis=1), sizes)
    estimates, errors, gap_errors = estimates[selection], errors[selection], mean_errors.min(axis=1)
    speeds = _compute_squared_speeds(estimates, starts, scales)
    for gap in np.flatnonzero(sizes > _TILE_SIZE**2):
        members = slice(starts[gap], starts[gap + 1])
        i, j = nodes[members].T // _TILE_SIZE
        tiles = i * (j.max() + 1) + j
        # A tile with few nodes counts as a quarter full, so that no single node dominates.
        counts = np.bincount(tiles).clip(_TILE_SIZE**2 / 4)
        tile_speeds = np.bincount(tiles, np.abs(estimates[members]) ** 2) / counts
        ratios = np.bincount(tiles, errors[members]) / counts / np.fmax(tile_speeds, speeds[gap])
        gap_errors[gap] = np.maximum(gap_errors[gap], ratios.max() * speeds[gap] / _TILE_FACTOR**2)
    noises = np.full(len(sizes), scales.noise)
    return _Fills(
        frame_index, nodes, starts, estimates, gap_errors, noises, speeds, np.nan * speeds
    )


def _choose_method(
    temporal_fills: _Fills,
    estimates: np.ndarray,
    errors: np.ndarray,
    noises: np.ndarray,
    depths: np.ndarray,
    scales: RecordScales,
) -> _Fills:
    """Return `temporal_fills`, with the spatial fills wherever those have a smaller error."""
    has_estimates = ~np.isnan(estimates[temporal_fills.starts[:-1]])
    is_better = (errors < temporal_fills.errors) | (np.isnan(temporal_fills.errors) & has_estimates)
    estimates = np.where(
        np.repeat(is_better, temporal_fills.sizes), estimates, temporal_fills.estimates
    )
    return temporal_fills._replace(
        estimates=estimates,
        errors=np.where(is_better, errors, temporal_fills.errors),
        noises=np.fmax(noises, temporal_fills.noises),
        speeds=_compute_squared_speeds(estimates, temporal_fills.starts, scales),
        depths=depths,
    )


def _compute_squared_speeds(
    estimates: np.ndarray, starts: np.ndarray, scales: RecordScales
) -> np.ndarray:
    """Return each gap's mean squared speed, or the record's if that is larger."""
    squares = np.add.reduceat(np.abs(estimates.astype(complex)) ** 2, starts[:-1])
    return np.fmax(squares / np.diff(starts), scales.speed or np.finfo(float).tiny)


def _make_gap_error(
    fills: _Fills,
    gap: int,
    error: float,
    t: np.ndarray,
    grid: Grid,
    source: GriddedSource,
    can_be_solid: bool,
) -> InputError:
    nodes, tolerance = fills.get_nodes(gap), source.missing_data.max_fill_error
    x, y = grid.x[nodes[:, 0]], grid.y[nodes[:, 1]]
    when = f" at {source.format_time(t[fills.frame_index])}" if len(t) > 1 else ""
    remedies = ["supply the missing data"]
    if len(t) > 1:
        remedies.append("import only the frames before or after the gap (`dates`, or fewer files)")
    if can_be_solid:
        remedies.append('make such gaps obstacles with `holes="solid"`')
    if math.isnan(error):
        reason = "it is too large for a hold-out test on the remaining data"
    else:
        rms_error = f"{error * math.sqrt(fills.speeds[gap]):.2g}{' m/s' * (source.units == 'SI')}"
        reason = (
            f"a hold-out test gives an rms error of {rms_error}, {error:.0%} of the rms speed, "
            f"above `max_fill_error={tolerance:g}`"
        )
        remedies.append(describe_tolerance_remedy(error))
    return InputError(
        f"the gap in the data{when}, over x = {x.min():g} to {x.max():g} and y = {y.min():g} to "
        f"{y.max():g}, cannot be filled: {reason}; {', '.join(remedies[:-1])}, or {remedies[-1]}"
    )


def describe_tolerance_remedy(error: float) -> str:
    """Return the advice to raise `max_fill_error` to just above `error`."""
    tolerance = math.floor(20 * error + 1) / 20
    return f"accept that error with `max_fill_error={tolerance:g}`"
