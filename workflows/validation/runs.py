"""The two ways in which a validation case runs the solver."""

import wakes
from solver.case import Case
from solver.simulation import Simulation
from wakes.generate import generate


def load_wake(case: Case) -> wakes.Flow:
    """Return the case's wake, which is computed and stored in runs/ if necessary."""
    return wakes.load(generate(case).resolve())


def simulate_until(case: Case, end_time: float, *, kick: bool = True) -> Simulation:
    """Return a simulation that has reached or passed `end_time`, without storing a wake."""
    simulation = Simulation(case, kick=kick)
    while simulation.time < end_time:
        simulation.advance()
    return simulation
