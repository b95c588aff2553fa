"""A view of a running simulation's vorticity and bodies, for figures and animations."""

from typing import NamedTuple

import numpy as np

from solver.mesh.patch import VORTICITY
from solver.simulation import Simulation

MAX_SNAPSHOT_NODES = 100_000


class Snapshot(NamedTuple):
    """The vorticity in a rectangular window, and the bodies' outlines, at time `t`."""

    t: float
    extent: tuple[float, float, float, float]  # x_min, x_max, y_min, y_max
    vorticity: np.ndarray  # float16, indexed by x and then y
    outlines: list[np.ndarray]  # of each body, as x + iy


def capture_snapshot(
    simulation: Simulation, centre: complex, width: float, height: float
) -> Snapshot:
    """Sample a window, clipped to the domain, on the finest level that has few enough nodes."""
    grids, level = simulation.mesh.grids, simulation.finest
    while level and width * height / grids.get_spacing(level) ** 2 > MAX_SNAPSHOT_NODES:
        level -= 1
    low, high = centre - complex(width, height) / 2, centre + complex(width, height) / 2
    box = grids.get_covering_box(level, (low.real, low.imag, high.real, high.imag))
    values = simulation.mesh.sample_finest(level, box.rows, box.columns, simulation.time)
    outlines = {
        index: outline
        for surface in simulation.surfaces
        for index, outline in surface.outlines.items()
    }
    return Snapshot(
        simulation.time,
        grids.get_extent(level, box),
        values[VORTICITY].astype(np.float16),
        [outlines[index] for index in sorted(outlines)],
    )
