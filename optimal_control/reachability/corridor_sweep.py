"""Forward sweeps that are restricted to a corridor, which makes a fine resolution affordable."""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np
import shapely
from shapely import Geometry

from optimal_control.problem import Problem
from optimal_control.reachability.backward_sweep import get_free_space_in_reach, sweep_backward
from optimal_control.reachability.contact import get_contact_free_step, touches_target
from optimal_control.reachability.currents import get_max_target_currents
from optimal_control.reachability.extents import Extents
from optimal_control.reachability.heading_sectors import SectorSets
from optimal_control.reachability.propagation import (
    COARSE,
    SHORT_STEP,
    Resolution,
    get_step_end,
    propagate_set,
)
from optimal_control.reachability.thin_walls import ThinWalls
from optimal_control.scales import Scales, get_problem_scales

MAX_VERTEX_COUNT = 10_000_000  # advected in one sweep, which then returns the time it has reached
SET_OVERHEAD = 100  # the fixed cost of one step of one set, as a number of vertices


class Corridor(NamedTuple):
    """For each of `times`, a set that contains every route that arrives by the last of them."""

    problem: Problem
    scales: Scales
    free_space: Geometry
    walls: ThinWalls
    times: np.ndarray
    sets: list[Geometry]

    @classmethod
    def from_deadline(
        cls, problem: Problem, deadline: float, extents: Extents | None = None
    ) -> Self:
        """Compute the corridor by a coarse backward sweep, clipped to a forward one's `extents`."""
        target_set, deadline = problem.require_target_set(), min(deadline, problem.horizon)
        scales = get_problem_scales(problem, deadline)
        times = np.linspace(0, deadline, math.ceil(deadline / COARSE.step / scales.time) + 1)
        free_space = get_free_space_in_reach(problem, target_set, deadline, problem.speed, scales)
        dilation = _get_step_travel(problem, times)
        sets = sweep_backward(
            problem, target_set, free_space, times, problem.speed, scales, dilation, COARSE, extents
        )
        shapely.prepare(sets)
        return cls(problem, scales, free_space, ThinWalls(problem, free_space), times, sets)


def _get_step_travel(problem: Problem, times: np.ndarray) -> float:
    """Return one step's distance near the target: the dilation for a collision after arrival."""
    currents = get_max_target_currents(problem, problem.require_target_set(), times)
    return float((problem.speed + currents.max()) * times[1])


class CorridorSweep:
    """The reachable set inside a corridor, advanced from one target contact to the next."""

    def __init__(self, corridor: Corridor, resolution: Resolution, sector_count: int) -> None:
        self.corridor, self.resolution = corridor, resolution
        self.target_set = corridor.problem.require_target_set()
        self.sectors = SectorSets(corridor.problem, corridor.scales, resolution, sector_count)
        self.time, self.vertex_count = 0.0, 0
        self.history = [self.sectors.points]  # at each of the corridor's times so far

    def advance_to_contact(self) -> float:
        """Return the first time from now at which a swimmer may arrive; inf if none can."""
        while self._is_running():
            start_time = self.time
            if self.vertex_count > MAX_VERTEX_COUNT or not (dt := self._get_contact_free_step()):
                return start_time
            self._take_step(dt)
            if self.sectors.sets and touches_target(self.target_set, self.sectors.points):
                return start_time
        return math.inf

    def advance_past_contact(self, max_time: float) -> bool:
        """Advance until the set is clear of the target. Return whether it is by `max_time`."""
        scales = self.corridor.scales
        while self._is_running() and self._get_contact_free_step() < SHORT_STEP * scales.time:
            if self.time > max_time or self.vertex_count > MAX_VERTEX_COUNT:
                return False
            self._take_step(self.resolution.step * scales.time / 2)
        return self.time <= max_time

    def narrow_corridor(self, contact_time: float) -> Corridor:
        """Return the corridor of the routes that arrive between `contact_time` and now.

        Until the contact, it is the intersection of this sweep's sets and a backward sweep's.
        """
        problem, scales, _, _, times, _ = self.corridor
        contact_times, contact_sets = self._sweep_contact_backward(contact_time)
        times, t = times[times < contact_time], contact_time
        points, earlier_sets = contact_sets[0], []
        for index in reversed(range(len(times))):
            step_count = math.ceil((t - times[index]) / (self.resolution.step * scales.time))
            for start, end in itertools.pairwise(np.linspace(t, times[index], step_count + 1)):
                points = propagate_set(
                    problem, points, start, end - start, problem.speed, scales, self.resolution
                )
            points = points.intersection(shapely.union_all(shapely.get_parts(self.history[index])))
            earlier_sets.append(points)
            t = times[index]
        sets = earlier_sets[::-1] + contact_sets
        return self.corridor._replace(times=np.append(times, contact_times), sets=sets)

    def _sweep_contact_backward(self, contact_time: float) -> tuple[np.ndarray, list[Geometry]]:
        """Return times from `contact_time` to now, and the backward reachable set at each."""
        problem, scales, free_space, *_ = self.corridor
        problem = problem.with_departure(problem.t0 + contact_time)
        duration = self.time - contact_time
        times = np.linspace(0, duration, math.ceil(duration / (SHORT_STEP * scales.time)) + 1)
        travel = _get_step_travel(problem, times)
        is_clear = free_space.contains(self.target_set.build_polygon(travel, free_space))
        dilation = 0.0 if is_clear and not problem.flow.obstacles_move else travel
        sets = sweep_backward(
            problem, self.target_set, free_space, times, problem.speed, scales, dilation,
            self.resolution,
        )  # fmt: skip
        return np.linspace(contact_time, self.time, len(times)), sets

    def _is_running(self) -> bool:
        return bool(self.sectors.sets) and self.time < self.corridor.times[-1]

    def _get_contact_free_step(self) -> float:
        problem, scales, points = self.corridor.problem, self.corridor.scales, self.sectors.points
        return get_contact_free_step(problem, points, self.time, scales, self.resolution)

    def _take_step(self, max_step: float) -> None:
        points, index = self.sectors.points, len(self.history)
        overhead = SET_OVERHEAD * len(self.sectors.sets)
        self.vertex_count += overhead + shapely.get_num_coordinates(points)
        dt = self.corridor.walls.limit_step(points, self.time, max_step)
        clip_time = float(self.corridor.times[index])
        end_time = get_step_end(self.time, dt, min(clip_time, self.sectors.stage_end))
        self.sectors.propagate_sets(self.time, end_time, self.corridor.free_space)
        self.time = end_time
        if end_time >= clip_time:
            self.sectors.clip_sets(self.corridor.sets[index])
            self.history.append(self.sectors.points)
