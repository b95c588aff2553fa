"""Bounding boxes of a forward sweep, which keep a backward sweep's cost linear in its duration."""

import bisect

import numpy as np
import shapely
from shapely import Geometry

from optimal_control.scales import Scales

MIN_DURATION = 40  # in time scales; a shorter corridor is cheaper without clipping


class Extents:
    """For each recorded time, a box that contains every position reached until then."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.boxes: list[np.ndarray] = []  # rows (x min, y min, -x max, -y max)

    def record_set(self, t: float, points: Geometry) -> None:
        """Add the reachable set at the time `t`, which must be the latest so far."""
        box = np.multiply(points.bounds, [1, 1, -1, -1])
        self.times.append(t)
        self.boxes.append(np.fmin(box, self.boxes[-1]) if self.boxes else box)

    def clip_set(self, points: Geometry, t: float, scales: Scales) -> Geometry:
        """Return `points` without the positions that no swimmer can have reached by time `t`."""
        if not self.times or self.times[-1] < max(t, MIN_DURATION * scales.time):
            return points
        # One length scale of padding covers the motion between recorded times.
        box = self.boxes[bisect.bisect_left(self.times, t)] - scales.length
        return points.intersection(shapely.box(*box * [1, 1, -1, -1]))
