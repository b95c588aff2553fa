"""Classification of nodes that lack data as solid or as gaps.

Values are (t, x, y) arrays of u + iv, with NaN where there is no valid vector.
docs/reference/missing-data.md states the rule.
"""

import numpy as np

from solver.errors import InputError
from wakes.preprocessing.source import GriddedSource
from wakes.preprocessing.zeros import NEIGHBOURHOOD
from wakes.splines import Grid

_SHORT_RECORD = 10  # frames, in all of which a vector may drop out by chance
# A hole that holds a square of this side is too thick to be a drop-out: in computed data, and in
# measured data, where one bad interrogation window spoils 3 × 3 vectors.
_THICK_SIDE, _THICK_MEASURED_SIDE = 3, 4
_LARGE_HOLE_SIZE = 16  # nodes; a computed hole of this size is a body however thin it is
# The mean velocity in a hole, relative to the stream, is about 1 for a drop-out and 0 for a body.
# Potential flow past a disc gives up to 0.6, since the nearest data lie one node off the wall.
_MAX_BODY_FLUX_RATIO = 0.7
_RING_WIDTH = 3  # nodes that define the stream around a hole, which must fit within the grid
_MIN_STREAM_FRACTION = 0.5  # mean velocity over mean speed; a vortex has less, and no stream
_MIN_DRY_FRACTION = 0.1  # of the frames; a node that is missing less often has gaps
# Weaker evidence of a tide needs this fraction: a radar's range varies daily too, and a few
# regular drop-outs can alias onto a tidal period.
_OFTEN_DRY_FRACTION = 0.2
_ISLAND_FRACTION = 0.75  # of the frames; a patch at sea that is missing this often may be an island
_MIN_DRY_CYCLE_FRACTION = 0.6  # of the tidal cycles; two outages are often coherent by chance
_TIDAL_PERIODS = np.array([44_714.0, 86_164.0])  # seconds: the constituents M2 and K1
_MIN_TIDAL_COHERENCE = 0.5  # a node that is dry for half of each cycle has 2/π; outages have 0
_MIN_DRY_FRAMES = 2.0  # the mean length of an outage; a shorter one is a drop-out
_MAX_DROPOUT_SECONDS = 7200.0  # a single frame that stands for longer may be a whole low tide


def find_solid_nodes(
    values: np.ndarray,
    t: np.ndarray,
    grid: Grid,
    missing_fraction: np.ndarray,
    is_empty: np.ndarray,
    stated_solid: np.ndarray,
    stated_fluid: np.ndarray,
    source: GriddedSource,
) -> tuple[np.ndarray, list[str]]:
    """Return the solid nodes (x, y), and notes for the summary.

    `is_empty` marks the nodes that have data in no frame, including those in `stated_solid`.
    """
    is_intermittent = (missing_fraction > 0) & ~is_empty
    solid = stated_solid
    if (is_empty & ~stated_solid).any():
        solid = stated_solid | _classify_holes(
            values, grid, is_empty, stated_solid, stated_fluid, bool(is_intermittent.any()), source
        )
    if source.missing_data.holes == "gap" or not is_intermittent.any():
        return solid, []
    dry = _find_intermittent_land(values, t, missing_fraction, solid, source)
    if source.on_globe:
        dry |= _resolve_ambiguous_islands(
            (missing_fraction > _ISLAND_FRACTION) & ~(solid | dry | stated_fluid), grid, source
        )
    note = f"{dry.sum()} nodes that are repeatedly dry or unmeasured are treated as solid."
    return solid | dry, [note] if dry.any() else []


def _classify_holes(
    values: np.ndarray,
    grid: Grid,
    is_empty: np.ndarray,
    stated_solid: np.ndarray,
    stated_fluid: np.ndarray,
    has_dropouts: bool,
    source: GriddedSource,
) -> np.ndarray:
    """Return the empty nodes that are solid. The others are gaps."""
    from scipy import ndimage  # slow to import

    holes = source.missing_data.holes
    if holes == "solid" or source.distance:
        return is_empty
    is_short = len(values) == 1 or (
        len(values) < _SHORT_RECORD and (source.measured or has_dropouts)
    )
    # On the globe an isolated empty node is an island, and filling it would allow routes over it.
    if source.on_globe or not (is_short or source.measured):
        is_fluid = stated_fluid | (holes == "gap")
        if not (is_empty & is_fluid).any():
            return is_empty
        is_outside = stated_solid | ~is_fluid | _mark_border(is_empty)
        return ndimage.binary_propagation(is_empty & is_outside, NEIGHBOURHOOD, is_empty)

    # Drop-outs that happen to touch a measured body are not part of it.
    is_thick = ndimage.binary_opening(is_empty, np.ones((_THICK_SIDE, _THICK_SIDE), bool))
    is_trimmed = source.measured and is_short
    candidates = ndimage.binary_dilation(is_thick, mask=is_empty) if is_trimmed else is_empty
    labels, _ = ndimage.label(candidates, NEIGHBOURHOOD)
    side = _THICK_MEASURED_SIDE if source.measured else _THICK_SIDE
    is_large = np.bincount(labels.ravel()) >= (np.inf if is_trimmed else _LARGE_HOLE_SIZE)
    is_large[labels[ndimage.binary_erosion(is_empty, np.ones((side, side), bool))]] = True
    is_enclosed = np.ones_like(is_large)
    outside = (
        ndimage.binary_propagation(_mark_border(is_empty), NEIGHBOURHOOD, is_thick) | stated_solid
    )
    is_enclosed[labels[ndimage.binary_dilation(outside, NEIGHBOURHOOD, _RING_WIDTH)]] = False
    is_solid = is_large & ~(is_enclosed & (holes == "gap"))
    if source.measured and holes is None:
        windows = ndimage.find_objects(labels)
        for label in np.unique(labels[is_thick & is_enclosed[labels]]):
            window = tuple(
                slice(s.start - _RING_WIDTH, s.stop + _RING_WIDTH) for s in windows[label - 1]
            )
            if _deflects_stream(values[:_SHORT_RECORD, *window], labels[window] == label):
                is_solid[label] = True
            elif is_large[label] and is_short:
                reason = "have no valid vector, and the flow around them does not show a body"
                raise _make_ambiguous_hole_error(labels == label, grid, reason)
    return is_solid[labels] & candidates


def _mark_border(mask: np.ndarray) -> np.ndarray:
    """Return a mask of the same shape that is true on the grid's border."""
    return np.pad(np.zeros_like(mask[1:-1, 1:-1]), 1, constant_values=True)


def _deflects_stream(values: np.ndarray, hole: np.ndarray) -> bool:
    """Return whether the mean flow passes around `hole`, as it does around a body."""
    from scipy import ndimage

    is_valid = ~np.isnan(values)
    has_data = is_valid.any(axis=0)
    mean = np.sum(values, axis=0, where=is_valid) / is_valid.sum(axis=0).clip(1)
    nearest = ndimage.distance_transform_edt(~has_data, None, False, return_indices=True)
    mean = mean[*nearest]
    ambient = mean[has_data]
    stream = ambient.mean()
    if abs(stream) <= _MIN_STREAM_FRACTION * np.abs(ambient).mean():
        return False
    # The mean velocity within the hole, from the normal velocity on its boundary: ∮ x (u · n) ds.
    i, j = np.nonzero(hole)
    positions, flux = i - i.mean() + 1j * (j - j.mean()), 0j
    for di, dj in (1, 0), (-1, 0), (0, 1), (0, -1):
        normal, is_face = complex(di, dj), ~hole[i + di, j + dj]
        outflow = (mean[i + di, j + dj] / normal).real
        flux += ((positions + normal / 2) * outflow)[is_face].sum()
    return bool((flux / len(i) / stream).real < _MAX_BODY_FLUX_RATIO)


def describe_extent(nodes: np.ndarray, grid: Grid) -> str:
    """Return the bounding box of the mask `nodes` (x, y), for messages."""
    x, y = grid.x[nodes.any(axis=1)], grid.y[nodes.any(axis=0)]
    return f"x = {x.min():g} to {x.max():g} and y = {y.min():g} to {y.max():g}"


def _make_ambiguous_hole_error(hole: np.ndarray, grid: Grid, reason: str) -> InputError:
    return InputError(
        f"{hole.sum()} nodes over {describe_extent(hole, grid)} {reason}; "
        'set `holes="solid"` if they are an obstacle, or `holes="gap"` to fill them'
    )


def _find_intermittent_land(
    values: np.ndarray,
    t: np.ndarray,
    missing_fraction: np.ndarray,
    solid: np.ndarray,
    source: GriddedSource,
) -> np.ndarray:
    """Return tidal flats, and the parts of a measurement's fringe that mostly lack data."""
    from scipy import ndimage

    background = np.quantile(missing_fraction[~solid], 0.25)
    is_frequent = ~solid & (missing_fraction >= _MIN_DRY_FRACTION + 3 * background)
    is_mostly_missing = ~solid & (missing_fraction > 0.5)
    if not (is_frequent | is_mostly_missing).any():
        return is_frequent
    is_recurrent, is_tidal = np.zeros((2, *solid.shape), bool)
    nodes = np.nonzero(is_frequent | is_mostly_missing)
    is_recurrent[nodes], is_tidal[nodes] = _classify_outages(values, t, nodes, source)
    labels, patch_count = ndimage.label(is_frequent, NEIGHBOURHOOD)
    tidal_fractions = np.asarray(ndimage.mean(is_tidal, labels, np.arange(patch_count + 1)))
    is_tidal_flat = is_frequent & (tidal_fractions > 0.5)[labels]
    is_fringe = is_mostly_missing & (is_recurrent | source.measured)
    is_fringe &= ndimage.binary_opening(is_fringe | solid, NEIGHBOURHOOD)
    is_coastal = ndimage.binary_dilation(solid, NEIGHBOURHOOD)
    # On the globe the tide's period identifies a sandbank offshore too.
    seeds = (is_tidal_flat & (is_coastal | source.on_globe)) | (
        is_fringe & (is_coastal | _mark_border(solid))
    )
    return ndimage.binary_propagation(seeds, NEIGHBOURHOOD, is_tidal_flat | is_fringe)


def _resolve_ambiguous_islands(
    is_rarely_valid: np.ndarray, grid: Grid, source: GriddedSource
) -> np.ndarray:
    """Return the thick patches of `is_rarely_valid` if holes="solid"; otherwise raise for any."""
    from scipy import ndimage

    patches = ndimage.binary_opening(is_rarely_valid, NEIGHBOURHOOD)
    if not patches.any() or source.missing_data.holes == "solid":
        return ndimage.binary_propagation(patches, NEIGHBOURHOOD, is_rarely_valid)
    reason = f"lack data in over {_ISLAND_FRACTION:.0%} of the frames, but not in all"
    raise _make_ambiguous_hole_error(patches, grid, reason)


def _classify_outages(
    values: np.ndarray, t: np.ndarray, nodes: tuple[np.ndarray, ...], source: GriddedSource
) -> tuple[np.ndarray, np.ndarray]:
    """Return which `nodes` lack data more than once, and which do so as a tidal flat would."""
    frames = [n for n in range(len(values)) if not np.isnan(values[n].real).all()]
    phases = np.exp(2j * np.pi * t[frames, None] / _TIDAL_PERIODS)
    outage_counts, missing_counts = np.zeros((2, len(nodes[0])))
    phase_sums, was_missing = np.zeros((2, len(nodes[0])), complex), np.zeros(len(nodes[0]), bool)
    for n, phase in zip(frames, phases - phases.mean(axis=0), strict=True):
        is_missing = np.isnan(values[n][nodes])
        outage_counts += is_missing & ~was_missing
        missing_counts += is_missing
        phase_sums += phase[:, None] * is_missing
        was_missing = is_missing

    is_tidal = is_long = missing_counts >= _MIN_DRY_FRAMES * outage_counts
    if source.on_globe:
        cycle_counts = np.minimum((t[-1] - t[0]) / _TIDAL_PERIODS[:, None], len(frames) / 4)
        is_coherent = np.abs(phase_sums) > _MIN_TIDAL_COHERENCE * missing_counts
        follows_m2, follows_k1 = is_coherent & (
            outage_counts > _MIN_DRY_CYCLE_FRACTION * cycle_counts
        )
        is_often_missing = missing_counts > _OFTEN_DRY_FRACTION * len(frames)
        is_sparse = t[-1] - t[0] > (len(t) - 1) * _MAX_DROPOUT_SECONDS
        is_tidal = follows_m2 & (is_long | (is_often_missing & is_sparse))
        is_tidal |= follows_k1 & is_long & is_often_missing
    is_recurrent = outage_counts > 1
    return is_recurrent, is_tidal & is_recurrent & (not source.measured)
