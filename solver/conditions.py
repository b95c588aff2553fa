"""The settings of a `Case`, and the scales, resolution and grids that are derived from them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import AfterValidator, Field, PositiveFloat

from solver.bodies.body import (
    AnyBody,
    Body,
    LocalRefinement,
    MotionEnvelope,
    compute_frontal_width,
)
from solver.bodies.geometry import find_sharp_corners, measure_breadth
from solver.bodies.motions import Motion, choose_sample_times, find_common_period
from solver.bodies.shapes import Circle
from solver.common.settings import Settings
from solver.mesh.boxes import IndexBox
from solver.mesh.grids import NestedGrids

MAX_BODIES = 200
MIN_ROOT_CELLS = 48  # along the shorter side of the domain, on level 0
REFINEMENT_TOLERANCE = 0.06  # on the error indicator of `stencils.tag_nodes`, at default resolution

# Minimum cells across the smallest body's boundary layer, of thickness √(size / Re).
BOUNDARY_LAYER_CELLS = 2.56
# The same for a fixed foil. Its drag is the small difference between pressure and leading-edge
# suction, and converges at first order: this keeps it within the 3 % that `validate` allows.
FOIL_BOUNDARY_LAYER_CELLS = 6.0
STOKES_LAYER_CELLS = 4.0  # the same for an oscillation's layer, of thickness √(1 / (π f Re))
MAX_STOKES_BODY_CELLS = 512  # across a body, since noise in a motion's table could request more
CORNER_BODY_CELLS = 64  # across a body at least: ω is singular at a corner, and converges slowly

CIRCLE_SHEDDING_PERIOD = 5.0  # roughly, for a unit circle; the solver's times are written for it
MIN_SHEDDING_RE = 25  # on a body's size: no shape sheds below this
SYMMETRY_BREAKING_SPEED = 0.05  # in U: a body that moves sideways this fast needs no perturbation
CHECKED_CYCLES = 50  # over which motions without a common period are checked before a run


class Conditions(Settings):
    """The settings of `solver.case.Case`, which documents them, without its validation."""

    re: float = 400.0
    stream: float = Field(default=1.0, ge=0, le=1)
    resolution: float | None = Field(default=None, gt=0, le=1e9)
    domain: tuple[float, float, float, float] = (-24.0, 8.0, -8.0, 8.0)
    bodies: Annotated[Sequence[AnyBody], AfterValidator(tuple)] = Field(
        default=(Circle(),), max_length=MAX_BODIES
    )
    run_time: PositiveFloat | None = None
    record_time: PositiveFloat | None = None

    @property
    def has_paper_geometry(self) -> bool:
        """Whether the stream, the domain and the body are the defaults, which are the paper's."""
        fields = Conditions.model_fields
        return all(
            getattr(self, key) == fields[key].default for key in ("stream", "domain", "bodies")
        )

    # Motion

    @property
    def moves(self) -> bool:
        """Whether any body moves."""
        return any(body.moves for body in self.bodies)

    @cached_property
    def has_self_propelled_body(self) -> bool:
        return any(body.is_self_propelled for body in self.bodies)

    @cached_property
    def is_aperiodic(self) -> bool:
        """Whether some body's motion never repeats, so that the flow approaches no final state."""
        return any(body.is_aperiodic for body in self.bodies)

    @property
    def motions(self) -> list[Motion]:
        """The prescribed motions of all bodies."""
        return [motion for body in self.bodies for motion in body.motions.values()]

    @cached_property
    def motion_periods(self) -> list[float]:
        """Their periods in increasing order; infinite for a motion that does not repeat."""
        return sorted(motion.cycle_time or math.inf for motion in self.motions)

    @cached_property
    def period(self) -> float | None:
        """Their common period, if they have a short one."""
        return find_common_period(self.motions)

    @property
    def end_time(self) -> float | None:
        """The time at which a run ends, if that is known in advance."""
        table_end = min((motion.end_time for motion in self.motions), default=math.inf)
        run_times = [body.default_run_time for body in self.bodies if body.default_run_time]
        end = min(table_end, max(run_times, default=math.inf))
        return self.run_time or (end if end < math.inf else None)

    @property
    def sample_times(self) -> np.ndarray:
        """Times that cover the full range of the prescribed motions."""
        longest_period = max(self.motion_periods, default=0.0)
        duration = self.period or self.end_time or CHECKED_CYCLES * longest_period
        return choose_sample_times(self.motions, duration)

    @cached_property
    def envelopes(self) -> list[MotionEnvelope]:
        """The bounds on each body's motion."""
        return [body.compute_envelope(self.sample_times, self.stream) for body in self.bodies]

    @property
    def needs_perturbation(self) -> bool:
        """Whether shedding would be slow to start, because no motion breaks the symmetry."""
        threshold = SYMMETRY_BREAKING_SPEED * self.stream
        breaks_symmetry = any(envelope.lateral_speed > threshold for envelope in self.envelopes)
        return bool(self.stream) and not (breaks_symmetry or self.is_aperiodic)

    @property
    def blockage(self) -> float:
        """The largest fraction of the domain's width that the bodies cover, seen from upstream."""
        _, _, bottom, top = self.domain
        return compute_frontal_width(self.bodies, self.sample_times) / (top - bottom)

    # Scales

    @cached_property
    def wall_speed(self) -> float:
        """The speed of the fastest point of any body. A body on a spring counts as `stream`."""
        spring_speeds = [self.stream for body in self.bodies if body.spring]
        return max([0.0, *spring_speeds, *(envelope.wall_speed for envelope in self.envelopes)])

    @cached_property
    def reference_speed(self) -> float:
        """The scale of the fluid's speed."""
        return max(self.stream, self.wall_speed) or 1.0

    @cached_property
    def size(self) -> float:
        """The size of the largest body."""
        return max((body.size for body in self.bodies), default=1.0)

    @cached_property
    def breadth(self) -> float:
        """The largest breadth of a body. Fixed bodies under half a breadth apart shed as one."""
        fixed = [body for body in self.bodies if not body.moves]
        buffered = shapely.union_all([body.polygon.buffer(body.breadth / 4) for body in fixed])
        clusters = [
            shapely.MultiPolygon([body.polygon for body in fixed if part.intersects(body.polygon)])
            for part in shapely.get_parts(buffered if fixed else [])
        ]
        body_breadths = (envelope.breadth for envelope in self.envelopes)
        return max([*map(measure_breadth, clusters), *body_breadths], default=1.0)

    @cached_property
    def min_period(self) -> float:
        """The effective period of the fastest motion, prescribed or free; infinite if none."""
        return min((envelope.period for envelope in self.envelopes), default=math.inf)

    @cached_property
    def time_scale(self) -> float:
        """The longest period of shedding or motion, over the shedding period of a unit circle."""
        periods = [*self.motion_periods, self.period or math.inf]
        scales = [period / CIRCLE_SHEDDING_PERIOD for period in periods if period < math.inf]
        if scales and not self.stream and not self.is_aperiodic:  # there is no shedding period
            return scales[-1]
        return max([self.breadth / (self.stream or self.reference_speed), *scales])

    @cached_property
    def min_time_scale(self) -> float:
        """Like `time_scale`, for the narrowest body that sheds, or the fastest motion."""
        shedding_scales = [
            envelope.breadth / self.reference_speed
            for body, envelope in zip(self.bodies, self.envelopes, strict=True)
            if self.re * body.size * self.reference_speed > MIN_SHEDDING_RE
        ]
        motion_scale = 2 * self.min_period / CIRCLE_SHEDDING_PERIOD
        run_scale = (self.end_time or 0) / 10 if self.is_aperiodic else math.inf
        return min(min(shedding_scales, default=self.time_scale), motion_scale, run_scale)

    # Resolution

    @cached_property
    def local_refinements(self) -> dict[int, LocalRefinement]:
        """The requests of the bodies that have mesh levels of their own, by body index."""
        requests = (body.get_local_refinement(self.re, self.stream) for body in self.bodies)
        return {index: request for index, request in enumerate(requests) if request}

    @property
    def wake_level_bodies(self) -> list[Body]:
        """The other bodies, which lie on the finest level that the wakes may use."""
        return [body for n, body in enumerate(self.bodies) if n not in self.local_refinements]

    @cached_property
    def _wake_level_conditions(self) -> Conditions:
        """These conditions with only the `wake_level_bodies`, at their default resolution."""
        changes: dict[str, Any] = {"bodies": self.wake_level_bodies, "resolution": None}
        changes["run_time"] = self.end_time
        return Conditions(**dict(self) | changes)

    @cached_property
    def default_resolution(self) -> float:
        """The cells per unit length that the most demanding body needs."""
        if self.local_refinements:
            resolutions = [request.body_resolution for request in self.local_refinements.values()]
            if self.wake_level_bodies:
                resolutions.append(self._wake_level_conditions.default_resolution)
            return max(resolutions)
        foil_resolutions = (
            _round_resolution(
                FOIL_BOUNDARY_LAYER_CELLS * math.sqrt(self.re * self.stream * body.size), body.size
            )
            for body in self.bodies
            if body.is_foil and not body.moves
        )
        return max([self._bluff_resolution, *foil_resolutions])

    @cached_property
    def _bluff_resolution(self) -> float:
        """The resolution that boundary layers, corners and wakes need, leading edges aside."""
        size = min((body.size for body in self.bodies), default=1.0)
        spin = max((abs(getattr(body, "spin", 0.0)) for body in self.bodies), default=0.0)
        speed = max([spin, self.stream, *(envelope.relative_speed for envelope in self.envelopes)])
        layer_cells = BOUNDARY_LAYER_CELLS * math.sqrt(self.re * size * speed)
        stokes_cells = STOKES_LAYER_CELLS * size * math.sqrt(math.pi * self.re / self.min_period)
        cells_across = max(layer_cells, min(stokes_cells, MAX_STOKES_BODY_CELLS), 1)
        if any(find_sharp_corners(body.polygon.exterior).any() for body in self.bodies):
            cells_across = max(cells_across, CORNER_BODY_CELLS)
        return _round_resolution(cells_across, size)

    @cached_property
    def cells_per_unit(self) -> float:
        """The resolution in use. A whole number is an int, as files and their names show it."""
        cells = self.resolution or self.default_resolution
        return cells if cells % 1 else int(cells)

    @cached_property
    def wake_coarsening(self) -> int:
        """The number of finest levels that only the `local_refinements` use."""
        if not self.local_refinements:
            return 0
        resolutions = [request.wake_resolution for request in self.local_refinements.values()]
        if self.wake_level_bodies:
            resolutions.append(0.75 * self._wake_level_conditions.default_resolution)
        level_count = math.floor(math.log2(self.cells_per_unit / max(resolutions)) + 1e-6)
        return min(max(level_count, 0), self.grids.finest)

    @property
    def tolerance(self) -> float:
        """The threshold of the refinement indicator, which is a speed.

        It falls with the cube of `resolution`, so a finer grid refines the whole wake equally.
        """
        if self.local_refinements and self.wake_level_bodies:
            wake_resolution = self.cells_per_unit / 2**self.wake_coarsening
            return self._wake_level_conditions.replace(resolution=wake_resolution).tolerance
        if self.local_refinements:  # such a body hardly depends on the mesh of its wake
            return REFINEMENT_TOLERANCE * self.reference_speed
        body_re = self.re * self.size * self.reference_speed
        viscous_factor = min(max(body_re / 400, 0.4), 1.0)  # viscous vortices are smoother
        # The cells that only a foil's leading edge needs do not refine the wake.
        baseline = min(max(self.cells_per_unit, self._bluff_resolution), self.default_resolution)
        resolution_factor = (baseline / self.cells_per_unit) ** 3
        return REFINEMENT_TOLERANCE * viscous_factor * self.reference_speed * resolution_factor

    @property
    def grids(self) -> NestedGrids:
        """The mesh geometry. Whole cells fit across the stream; the outlet moves out to a node."""
        left, right, bottom, top = self.domain
        length, width = right - left, top - bottom
        finest = max(0, int(math.log2(min(length, width) * self.cells_per_unit / MIN_ROOT_CELLS)))
        columns = 2 * math.ceil(width * self.cells_per_unit / 2 ** (finest + 1) - 1e-9)
        spacing = width / columns
        rows = math.ceil(length / spacing - 1e-9)
        root = IndexBox(0, rows, 0, columns)
        return NestedGrids(right - rows * spacing, bottom, spacing, root, finest)


def _round_resolution(cells_across: float, size: float) -> float:
    """Return cells per unit length, for a multiple of 32 cells across a body of this size."""
    cells = 32 * math.ceil(cells_across / 32) / size
    return 8 * math.ceil(cells / 8 - 1e-6) if cells >= 16 else float(f"{cells:.3g}")
