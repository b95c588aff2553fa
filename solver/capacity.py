"""The check, before any work, that a case fits in memory."""

from collections import Counter

from solver.case import Case
from solver.common.machine import get_memory_limits
from solver.errors import InputError
from solver.mesh.backend import Backend
from solver.placement import group_bodies

MAX_PERIMETER_CELLS = 5200  # of one surface, whose response matrix is dense
BYTES_PER_CELL = 70  # including the pressure solver's mesh


def check_capacity(case: Case, backend: Backend) -> None:
    """Raise `InputError` if the case at its full resolution is too large. Collective."""
    grids = case.grids
    h = grids.get_spacing(grids.finest)
    for group in group_bodies(case.bodies, grids, grids.finest):
        perimeter = sum(case.bodies[index].polygon.length for index in group) / h
        if perimeter > MAX_PERIMETER_CELLS:
            raise InputError(
                f"a body, or a group of nearby bodies, has {perimeter:.0f} cells of perimeter, "
                f"over the limit of {MAX_PERIMETER_CELLS}; lower the resolution or move them apart"
            )
    cell_count = grids.root.cell_count + sum(
        body.mesh_area_factor * (body.bounding_diameter / h) ** 2 for body in case.bodies
    )
    limits_by_rank = backend.all_gather(get_memory_limits())
    rank_counts = Counter(limit for limits in limits_by_rank for limit in limits.items())
    for (_, available_bytes), rank_count in rank_counts.items():
        required_bytes = BYTES_PER_CELL * cell_count * rank_count / backend.ranks
        if required_bytes > available_bytes:
            raise InputError(
                f"this grid needs about {required_bytes / 1e9:.1f} GB, but "
                f"{available_bytes / 1e9:.1f} GB are available; lower the resolution, or use more "
                "memory or more nodes"
            )
