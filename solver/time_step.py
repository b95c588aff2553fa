"""The choice of the finest level's time step, and of the number of them in a coarse step."""

import math

import numpy as np

from solver.case import Case
from solver.common.checkpoints import Stateful
from solver.errors import ComputationError
from solver.mesh.hierarchy import Mesh
from solver.mesh.patch import STREAMFUNCTION
from solver.stencils import compute_max_speed

COURANT_NUMBER = 0.6  # the scheme is stable for pure advection up to 0.63
# Fourth-order differences advect the fastest discrete wave at this multiple of the free stream.
# Stability needs a step for that speed, and for this much more than the flow beside the wake.
WAVE_SPEED_FACTOR, WAVE_SPEED_EXCESS = 1.4, 0.3
DIVERGENCE_SPEED = 50.0  # in reference speeds
MAX_SUBSTEPS = 16
# For a unit circle, scaled with `Case.min_time_scale`: the coarsest level must resolve shedding.
MAX_COARSE_STEP = 0.34
# Minimum steps in a cycle of the fastest motion, and in a run whose prescribed motion does not
# repeat. The forces take about twenty steps to settle after the start.
MIN_STEPS_PER_CYCLE, MIN_STEPS_PER_RUN = 200, 400


def count_substeps(case: Case, finest: int) -> int:
    """Return the number of steps of level `finest` in one coarse step: a power of two."""
    # A stored wake's frames are a coarse step apart, and must follow a fast wall. A case with a
    # self-propelled body stores no wake.
    has_fast_wall = case.wall_speed > case.reference_speed / 2 and not case.has_self_propelled_body
    count = min(MAX_SUBSTEPS // 2 if has_fast_wall else MAX_SUBSTEPS, 2**finest)
    max_distance = MAX_COARSE_STEP * case.min_time_scale * case.reference_speed
    while count > 1 and count * case.grids.get_spacing(finest) > max_distance:
        count //= 2
    return count


def compute_step_limit(case: Case, mesh: Mesh, finest: int, t: float) -> float:
    """Return the largest step of level `finest` that is stable and resolves the motion.

    Collective. Raises `ComputationError` if the flow has diverged.
    """
    slab_speeds = [
        compute_max_speed(patch.current[STREAMFUNCTION], *slab, level.spacing, case.stream)
        for level in mesh.levels
        for patch in level.patches
        for slab in patch.slabs
    ]
    speed = max(mesh.backend.all_gather(max(_estimate_wave_speed(case, mesh), *slab_speeds)))
    if speed > DIVERGENCE_SPEED * case.reference_speed:
        raise ComputationError(
            f"the flow diverged at t = {t:.2f}; raise the resolution or lower Re"
        )
    limit = COURANT_NUMBER * mesh.levels[finest].spacing / speed
    limit = min(limit, case.min_period / MIN_STEPS_PER_CYCLE)
    if case.is_aperiodic and case.end_time and not case.has_self_propelled_body:
        limit = min(limit, case.end_time / MIN_STEPS_PER_RUN)
    return limit


def _estimate_wave_speed(case: Case, mesh: Mesh) -> float:
    """Short waves travel with the flow beside the wake, which blockage accelerates."""
    (root,), speed = mesh.levels[0].patches, case.reference_speed
    min_wave_speed = WAVE_SPEED_FACTOR * speed
    if 0 not in root.owned_rows:
        return min_wave_speed
    outlet = root.nodes[root.level.newest_slot, STREAMFUNCTION, 0]
    bypass_speed = 1 - float(np.median(np.diff(outlet))) / root.level.spacing / speed
    return max(min_wave_speed, case.stream * (bypass_speed + WAVE_SPEED_EXCESS))


class TimeStepController(Stateful):
    """Follows the step limit with hysteresis, so that a periodic flow settles on one step.

    Attributes
    ----------
    step
        The current step of the finest level; infinite until the first update.
    min_recent_limit
        The smallest limit since the last review.
    """

    REMEMBER = "step", "min_recent_limit"

    def __init__(self, case: Case) -> None:
        self.period = case.period
        self.has_hysteresis = not case.has_self_propelled_body  # whose flow never settles
        self.step = self.min_recent_limit = math.inf

    def update_step(self, limit: float, substep_count: int, is_review_due: bool) -> None:
        """Shorten the step at once if it exceeds `limit`, but lengthen it only at a review."""
        self.min_recent_limit = min(self.min_recent_limit, limit)
        if self.step > limit:
            self.step = self._align_to_period(0.98 * limit, substep_count)
        elif not self.has_hysteresis:
            self.step = min(0.98 * limit, 1.1 * self.step)
        elif is_review_due:
            if self.step < 0.94 * self.min_recent_limit:
                longer_step = min(0.98 * self.min_recent_limit, 1.3 * self.step)
                self.step = self._align_to_period(longer_step, substep_count)
            self.min_recent_limit = limit

    def _align_to_period(self, step: float, substep_count: int) -> float:
        """Shorten `step` until coarse steps divide the period, so the discrete flow repeats."""
        if not self.period:
            return step
        period_per_substep = self.period / substep_count
        return period_per_substep / math.ceil(period_per_substep / step)
