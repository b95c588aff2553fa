"""The bodies on the mesh: their immersed surfaces, and the patches that those require."""

from collections.abc import Iterable, Sequence
from functools import reduce

from solver.bodies import Body, Fish
from solver.bodies.fish_surface import FishSurface
from solver.bodies.immersed_boundary import Surface
from solver.bodies.moving_surface import MovingSurface
from solver.case import Case
from solver.mesh.backend import Backend
from solver.mesh.boxes import IndexBox, merge_boxes
from solver.mesh.grids import NestedGrids
from solver.mesh.hierarchy import Layout

MARGIN_GROWTH = 1.5  # factor by which a body's margin grows on each coarser level


def group_bodies(bodies: Sequence[Body], grids: NestedGrids, level: int) -> list[list[int]]:
    """Return the indices of the bodies on each surface, those of fixed bodies first.

    Fixed bodies within about two sizes of each other share a surface, which couples their forces
    implicitly. Each moving body has its own.
    """
    boxes = {
        index: grids.get_covering_box(level, body.polygon.bounds, body.size)
        for index, body in enumerate(bodies)
        if not body.moves
    }
    fixed_groups = [
        [index for index, box in boxes.items() if cluster.contains_box(box)]
        for cluster in merge_boxes(boxes.values(), 0)
    ]
    return fixed_groups + [[index] for index, body in enumerate(bodies) if body.moves]


def create_surfaces(
    case: Case, level: int, backend: Backend, previous_surfaces: Sequence[Surface]
) -> list[Surface]:
    """Return the surfaces on `level`, or on the finest for bodies with levels of their own.

    Bodies continue the motion that they have in `previous_surfaces`.
    """
    grids, surfaces = case.grids, []
    previous_by_body = {min(surface.bodies): surface for surface in previous_surfaces}
    for group in group_bodies(case.bodies, grids, level):
        first, previous = group[0], previous_by_body.get(group[0])
        surface_level = grids.finest if first in case.local_refinements else level
        if previous and previous.level == surface_level:
            surfaces.append(previous)
            continue
        bodies = {index: case.bodies[index] for index in group}
        surface_type = _get_surface_type(bodies[first])
        surfaces.append(surface_type(bodies, grids, surface_level, backend, case.stream))
        if previous:
            surfaces[-1].inherit_motion(previous)
    return surfaces


def _get_surface_type(body: Body) -> type[Surface]:
    # Not a method of `Body`, so that reading a case does not import the compiled kernels.
    if isinstance(body, Fish):
        return FishSurface
    return MovingSurface if body.moves else Surface


def compute_required_boxes(surfaces: Iterable[Surface], grids: NestedGrids) -> Layout:
    """Return the boxes that each level must cover around `surfaces`, in their current poses."""
    layout: Layout = [[] for _ in range(grids.finest + 1)]
    for surface in surfaces:
        regions = surface.get_refinement_regions()
        for level in range(1, surface.level + 1):
            growth = MARGIN_GROWTH ** (surface.level - level)
            boxes = [
                grids.get_covering_box(level, bounds, growth * margin) for bounds, margin in regions
            ]
            layout[level].append(reduce(IndexBox.merge_with, boxes))
    return layout
