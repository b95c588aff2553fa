"""Checks that frames and grid lines are dense enough for accurate interpolation.

Values are (t, x, y) arrays of u + iv.
"""

import itertools

import numpy as np

from solver.errors import InputError
from wakes.preprocessing.axes import compute_stable_weights
from wakes.preprocessing.gap_filling import describe_tolerance_remedy
from wakes.preprocessing.source import GriddedSource
from wakes.preprocessing.timeline import compute_regular_steps
from wakes.preprocessing.zeros import select_sample_frames
from wakes.splines import Grid

_MIN_SPECTRUM_LENGTH = 12  # frames; fewer give no useful spectrum
_SPECTRUM_NODE_COUNT = 500  # nodes over which the spectrum is averaged; bounds the cost
_MIN_BAND_STEPS = 3  # a single absent row or column is within the grid's own resolution


def check_frame_interval(
    values: np.ndarray, t: np.ndarray, solid: np.ndarray, source: GriddedSource
) -> None:
    """Reject an ocean record whose longest step is too long for a spline to follow its tide."""
    steps = np.diff(t)
    changes = np.flatnonzero(np.abs(steps[1:] / steps[:-1] - 1) > 0.01) + 1
    nodes = np.flatnonzero(~solid)
    i, j = np.unravel_index(nodes[:: len(nodes) // _SPECTRUM_NODE_COUNT + 1], solid.shape)
    errors = [
        _estimate_spline_error(values[first : last + 1, i, j], steps.max() / steps[first])
        for first, last in itertools.pairwise([0, *changes, len(steps)])
        if last - first + 1 >= _MIN_SPECTRUM_LENGTH
    ]
    if (error := max(errors, default=0)) > source.missing_data.max_fill_error:
        raise InputError(
            f"frames {steps.max() / 3600:.3g} h apart do not resolve this current: between them "
            f"the rms error is about {error:.0%} of the rms speed; import more frequent frames "
            f"or daily means, or {describe_tolerance_remedy(error)}"
        )


def _estimate_spline_error(series: np.ndarray, step_ratio: float) -> float:
    """Return the relative rms error of a spline through frames `step_ratio` times as far apart.

    A cubic spline through a sinusoid of f cycles per frame gives the alias a fraction r / (1 + r)
    of the amplitude, where r = (f / (1 − f))⁴. White noise is not counted.
    """
    series, count = series.astype(complex), len(series)
    window = np.hanning(count + 2)[1:-1, None]
    spectrum = np.fft.fft((series - series.mean(axis=0)) * window, axis=0)
    power = np.mean(np.abs(spectrum) ** 2, axis=1) / (count * np.sum(window**2))
    frequency = np.minimum(np.abs(np.fft.fftfreq(count)) * step_ratio, 0.5)
    ratio = (frequency / (1 - frequency)) ** 4
    variance = 2 * (ratio / (1 + ratio)) ** 2 @ (power - np.median(power)).clip(0)
    return float(np.sqrt(variance / (np.mean(np.abs(series) ** 2) or 1)))


def check_absent_bands(
    values: np.ndarray, grid: Grid, solid: np.ndarray, source: GriddedSource
) -> None:
    """Reject a band of absent rows or columns unless a hold-out test beside it passes."""
    for name, axis in zip("xy", grid, strict=True):
        step_counts = np.round(np.diff(axis) / compute_regular_steps(axis)).astype(int)
        # An axis of 5 nodes or fewer may have any spacing, and would allow no test.
        for index in np.flatnonzero((step_counts >= _MIN_BAND_STEPS) & (len(axis) > 5)):
            sample = np.where(solid, np.nan, values[select_sample_frames(len(values))])
            sample = np.moveaxis(sample, 1 if name == "x" else 2, 0)
            if np.isnan(sample[index : index + 2]).all():  # the band lies within land
                continue
            error = _compute_band_error(sample, axis, int(index), int(step_counts[index]))
            if error <= source.missing_data.max_fill_error:
                continue
            reason = "it is too wide for a hold-out test; supply them"
            if not np.isnan(error):
                reason = (
                    f"a hold-out test gives an error of {error:.0%} of the rms speed; "
                    f"supply them, {describe_tolerance_remedy(error)}"
                )
            raise InputError(
                f"the grid has no nodes between {name} = {axis[index]:g} and {axis[index + 1]:g}, "
                f"and that band cannot be filled: {reason}, or import only one side of it"
            )


def _compute_band_error(sample: np.ndarray, axis: np.ndarray, index: int, width: int) -> float:
    """Return the relative error when `width` steps are withheld on either side of node `index`."""
    errors = []
    for first in index - width - 1, index + 2:
        if first >= 0 and first + width < len(axis):
            withheld = np.arange(first + 1, first + width)
            retained = np.delete(np.arange(len(axis)), withheld)
            nodes, weights = compute_stable_weights(axis[retained], axis[withheld])
            estimates = np.einsum("nk,nk...->n...", weights, sample[retained[nodes]])
            errors.append(np.abs(estimates - sample[withheld]))
    if np.isnan(errors).all():
        return np.nan
    return float(np.sqrt(np.nanmean(np.square(errors)) / (np.nanmean(np.abs(sample) ** 2) or 1)))
