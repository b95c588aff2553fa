"""Reachable sets that respect the turn limit: one set for each sector of the heading.

Time is divided into stages, each as long as a turn through one sector takes. A set contains the
swimmers whose heading is in its sector at the middle of the stage. During the stage that heading
leaves the sector by at most half its width, so in the next stage the swimmer belongs to the same
set or to a neighbouring one.
"""

import collections
import functools
import math

import shapely
from shapely import Geometry

from optimal_control.problem import Problem
from optimal_control.reachability.propagation import (
    GAUSS_NODES,
    Resolution,
    clip_set,
    create_initial_set,
    get_max_turn,
    propagate_set,
)
from optimal_control.scales import Scales

# The sets merge once there has been time for this fraction of a full turn. From then on the bound
# ignores the turn limit, and a step propagates one set in place of all of them.
MERGE_TURN_FRACTION = 0.7


class SectorSets:
    """The reachable sets by heading sector. Sector 0 is centred on the initial heading.

    If the initial heading is free, or there is no turn limit, one set covers every heading.
    """

    def __init__(
        self, problem: Problem, scales: Scales, resolution: Resolution, sector_count: int
    ) -> None:
        assert sector_count % 2, "a half turn in either direction must end on a sector's edge"
        self.problem, self.scales, self.resolution = problem, scales, resolution
        self.sector_count, self.sector_width = sector_count, 2 * math.pi / sector_count
        self.sets = {0: create_initial_set(problem, scales, resolution)}
        self.turn_rate, self.stage = get_max_turn(problem, 1.0), 0
        has_turn_limit = 0 < self.turn_rate < math.inf
        self.stage_end = self.sector_width / self.turn_rate if has_turn_limit else math.inf

    @property
    def points(self) -> Geometry:
        """All the sets, as a collection whose members may overlap."""
        return shapely.GeometryCollection(list(self.sets.values()))

    @property
    def has_sectors(self) -> bool:
        """Whether the sets have yet to merge."""
        return math.isfinite(self.stage_end)

    def propagate_sets(self, t: float, end_time: float, free_space: Geometry) -> None:
        """Take one step from `t` to `end_time`, which must not exceed `stage_end`."""
        for sector, points in self.sets.items():
            self.sets[sector] = propagate_set(
                self.problem, points, t, end_time - t, self.problem.speed, self.scales,
                self.resolution, functools.partial(self._get_turn_range, sector),
            )  # fmt: skip
        self.clip_sets(free_space)
        if end_time >= self.stage_end:
            self._start_next_stage()

    def clip_sets(self, allowed: Geometry) -> None:
        """Intersect every set with `allowed`, and discard those that become empty."""
        sets = {sector: clip_set(points, allowed) for sector, points in self.sets.items()}
        self.sets = {sector: points for sector, points in sets.items() if points.area}

    def _get_turn_range(self, sector: int, t: float, dt: float) -> tuple[float, float]:
        if not self.has_sectors:
            return -math.inf, math.inf
        width = self.sector_width
        time_from_middle = abs(t - self.stage_end + width / self.turn_rate / 2)
        # Gauss's rule would underestimate the integral across the kink of that absolute value.
        time_from_middle = max(time_from_middle, (0.5 - GAUSS_NODES[0]) * dt)
        half_angle = width / 2 + self.turn_rate * time_from_middle
        return sector * width - half_angle, sector * width + half_angle

    def _start_next_stage(self) -> None:
        self.stage += 1
        is_merging = self.stage >= MERGE_TURN_FRACTION * self.sector_count
        max_sector, sources = self.sector_count // 2, collections.defaultdict(list)
        for sector, points in self.sets.items():
            for successor in [0] if is_merging else [sector - 1, sector, sector + 1]:
                sources[(successor + max_sector) % self.sector_count - max_sector].append(points)
        self.sets = {sector: shapely.union_all(parts) for sector, parts in sources.items()}
        stage_end = (self.stage + 1) * self.sector_width / self.turn_rate
        self.stage_end = math.inf if is_merging else stage_end
