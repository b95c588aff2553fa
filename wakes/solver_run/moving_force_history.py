"""The force histories of moving bodies, whose cycles are defined by the motion, not the lift."""

import math
from functools import cached_property

import numpy as np

from solver.simulation import Simulation
from wakes.solver_run.force_history import ForceHistory


def create_force_history(simulation: Simulation, start_time: float) -> ForceHistory:
    """Return the history since `start_time`, of the class that suits the bodies' motion."""
    if simulation.case.motions:
        return PrescribedMotionHistory.from_simulation(simulation, start_time)
    if simulation.case.moves:
        return SpringHistory.from_simulation(simulation, start_time)
    return ForceHistory.from_simulation(simulation, start_time)


class PrescribedMotionHistory(ForceHistory):
    """Under prescribed motion the flow is never steady, and repeats only when the motion does."""

    cycle_time: float

    @classmethod
    def from_simulation(cls, simulation: Simulation, start_time: float) -> PrescribedMotionHistory:
        case, history = simulation.case, super().from_simulation(simulation, start_time)
        history.cycle_time = case.period or case.motion_periods[-1]
        history.may_be_periodic = bool(case.period)
        history.signal = history.select_strongest(history.forces)
        return history

    @cached_property
    def crossings(self) -> np.ndarray:
        first, last = self.times[[0, -1]] / self.cycle_time
        cycle_indices = np.arange(math.ceil(first), math.floor(last) + 1)
        return cycle_indices * self.cycle_time if self.cycle_time < math.inf else np.empty(0)

    @property
    def is_constant(self) -> bool:
        return False


class SpringHistory(ForceHistory):
    """For a body on a spring, the heave defines the cycles and is compared instead of the forces.

    The heave is smooth and has one peak in a cycle. The lift may have three, and has grid noise.
    """

    @classmethod
    def from_simulation(cls, simulation: Simulation, start_time: float) -> SpringHistory:
        history = super().from_simulation(simulation, start_time)
        heaves = simulation.column("y", len(history.times))
        history.signal = history.select_strongest(heaves)
        free = np.flatnonzero([bool(body.spring) for body in simulation.case.bodies])
        history.compared = history.forces.copy()
        history.compared[:, 2 * free], history.compared[:, 2 * free + 1] = 0, heaves[:, free]
        return history
