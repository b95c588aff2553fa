"""A flow's characteristic scales and directions, from which other packages derive defaults."""

import functools
from typing import NamedTuple

import numpy as np

from wakes.flow import Flow
from wakes.projection import Limits

SAMPLE_COUNT = 20_000  # points in space and time; about 200 of them exceed `_PEAK_QUANTILE`
_PEAK_QUANTILE = 0.99  # stands for the maximum, which a few singular points would dominate
_MIN_STREAM_FRACTION = 0.05  # of the rms speed; a weaker mean flow defines no direction
_ROBERTS_BASE = 1.2207440846  # the positive root of x⁴ = x + 1


class FlowStatistics(NamedTuple):
    """Statistics of a region of a flow. Vectors and positions are complex numbers, x + iy."""

    stream: complex  # the free-stream velocity or, if the flow has none, the mean velocity
    rms_speed: float
    max_speed: float
    peak_gradient: float  # the 99th percentile of the Frobenius norm of ∇u
    # The centroid of the unsteadiness (or, in a steady flow, of the gradient), and its standard
    # deviation across the stream, in projected coordinates. In a wake, its axis and half-width.
    centre: complex
    width: float
    slowness: float  # 1 / the speed at which the pattern is advected; 0 if it is stationary

    @property
    def downstream(self) -> complex:
        """The unit vector along `stream`, or 0 if that is negligible."""
        is_significant = abs(self.stream) > _MIN_STREAM_FRACTION * self.rms_speed
        return self.stream / abs(self.stream) if is_significant else 0j


def generate_quasirandom_points(count: int) -> np.ndarray:
    """Return Roberts's low-discrepancy sequence in the unit cube, with the shape (3, count)."""
    return (0.5 + np.arange(count) / _ROBERTS_BASE ** np.arange(1, 4)[:, None]) % 1


@functools.lru_cache(maxsize=4)
def compute_flow_statistics(flow: Flow, limits: Limits) -> FlowStatistics:
    """Estimate the statistics by quasi-Monte Carlo, over the fluid within `limits` and all time."""
    left, right, bottom, top = limits
    x_fraction, y_fraction, t_fraction = generate_quasirandom_points(SAMPLE_COUNT)
    x, y = left + x_fraction * (right - left), bottom + y_fraction * (top - bottom)
    t = t_fraction * (flow.period or flow.duration or 0.0)
    if (is_fluid := flow.clearance(x, y, t) > 0).any():
        x, y, t = x[is_fluid], y[is_fluid], t[is_fluid]
    velocity, d_dx, d_dy, d_dt = (u + 1j * v for u, v in flow.derivatives(x, y, t))
    x, y = flow.projection.project(x, y)

    stream = complex(*flow.field.constant) or complex(velocity.mean())
    direction = stream / abs(stream) if stream else 1 + 0j
    gradient = np.hypot(abs(d_dx), abs(d_dy))
    variation = gradient if flow.steady else abs(d_dt)
    variation = np.minimum(variation, np.quantile(variation, _PEAK_QUANTILE))
    weights = variation**2 if variation.any() else np.ones(len(x))
    centre = np.average(x + 1j * y, weights=weights)
    cross_stream = ((x + 1j * y - centre) / direction).imag
    # A least-squares fit of ∂u/∂s = −slowness ∂u/∂t, which holds for a frozen, advected pattern.
    d_ds = direction.real * d_dx + direction.imag * d_dy
    slowness = -(d_ds * d_dt.conj()).real.sum() / (abs(d_dt) ** 2).sum() if d_dt.any() else 0.0
    return FlowStatistics(
        stream=stream,
        rms_speed=float(np.sqrt(np.mean(abs(velocity) ** 2))),
        max_speed=float(abs(velocity).max()),
        peak_gradient=float(np.quantile(gradient, _PEAK_QUANTILE)),
        centre=complex(centre),
        width=float(np.sqrt(np.average(cross_stream**2, weights=weights))),
        slowness=float(slowness),
    )
