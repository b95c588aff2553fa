"""Exact solutions for a swimmer without a turn limit in the uniform stream (u, v) = (-1, 0).

Equation numbers refer to Jiao et al. (2025). Headings are in radians from the x axis.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from navigation.controllers.baselines import compute_uniform_stream_heading

TIME_OPTIMAL_HEADING = math.pi / 2  # equation 4: the fastest crossing toward +y


def drift_optimal_heading(speed: float = 0.8) -> float:
    """Return the heading that crosses toward +y with the minimum downstream drift (equation 4).

    For a `speed` above the stream's, it is the heading that cancels the drift.
    """
    return math.acos(min(speed, 1 / speed))


def direct_heading(dx: ArrayLike, dy: ArrayLike, speed: float = 0.8) -> np.ndarray:
    """Return the minimum-time heading to a point (equation 5).

    Parameters
    ----------
    dx, dy
        The offset of the point from the swimmer.
    speed
        The swimmer's speed V relative to the stream.

    Returns
    -------
    numpy.ndarray
        Headings in the broadcast shape of `dx` and `dy`; NaN where the point is unreachable.
    """
    heading = compute_uniform_stream_heading(np.asarray(dx, float), np.asarray(dy, float), speed)
    return np.where(np.isfinite(direct_time(dx, dy, speed)), heading, np.nan)


def direct_time(
    dx: ArrayLike, dy: ArrayLike, speed: float = 0.8, radius: float = 0.0
) -> np.ndarray:
    """Return the minimum time to a disc: the smallest T with |(dx + T, dy)| ≤ V T + radius.

    Parameters
    ----------
    dx, dy
        The offset of the disc's centre from the swimmer.
    speed
        The swimmer's speed V relative to the stream.
    radius
        The radius of the disc.

    Returns
    -------
    numpy.ndarray
        Times in the broadcast shape of `dx` and `dy`; infinite where the disc is unreachable.
    """
    dx, dy = np.asarray(dx, float), np.asarray(dy, float)
    # The smaller positive root of (1 - V²) T² - 2 b T + c = 0, in a form that is stable at V = 1.
    b, c = speed * radius - dx, dx**2 + dy**2 - radius**2
    with np.errstate(invalid="ignore", divide="ignore"):
        time = c / (b + np.sqrt(b**2 - (1 - speed**2) * c))
    return np.where(c <= 0, 0.0, np.where(time > 0, time, np.inf))
