"""Detection of bodies that approach each other or the edge of the domain."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import shapely

from solver.bodies.body import Body

# For each deforming body, by index: a function that returns its current outline.
DeformedOutlines = dict[int, Callable[[], shapely.Polygon]]


class Collision(NamedTuple):
    """When a collision occurs, and which bodies are involved."""

    sample: int  # index of the first pose in which it occurs
    bodies: list[int]  # indices of two bodies, or of one that leaves the allowed region


def find_first_collision(
    bodies: Sequence[Body],
    poses: Sequence[np.ndarray],
    allowed_region: shapely.Polygon,
    min_gap: float,
    deformed_outlines: DeformedOutlines,
) -> Collision | None:
    """Find the first sample at which a body leaves `allowed_region` or two are within `min_gap`.

    `poses` has one array of shape (3, samples) for each body. Bounding circles select the
    candidates, and only those are tested with exact polygons.
    """
    centres = [
        body.transform_points(np.array([body.bounding_centre]), pose)[:, 0]
        for body, pose in zip(bodies, poses, strict=True)
    ]
    radii = [  # a body that deforms may reach a little beyond its circle at rest
        body.bounding_diameter * (0.6 if index in deformed_outlines else 0.5)
        for index, body in enumerate(bodies)
    ]
    left, bottom, right, top = allowed_region.bounds
    candidates: list[tuple[int, list[int]]] = []
    for n, z in enumerate(centres):
        clearance = np.min([z.real - left, right - z.real, z.imag - bottom, top - z.imag], axis=0)
        candidates += [(sample, [n]) for sample in np.flatnonzero(clearance <= radii[n]).tolist()]
    for m, n in combinations(range(len(bodies)), 2):
        if bodies[m].moves or bodies[n].moves:
            is_near = abs(centres[m] - centres[n]) <= min_gap + radii[m] + radii[n]
            candidates += [(sample, [m, n]) for sample in np.flatnonzero(is_near).tolist()]

    def get_outline(index: int, sample: int) -> shapely.Polygon:
        if index in deformed_outlines:
            return deformed_outlines[index]()
        return bodies[index].get_polygon(poses[index][:, sample])

    for sample, indices in sorted(candidates):
        first, *others = (get_outline(index, sample) for index in indices)
        if first.dwithin(others[0], min_gap) if others else not allowed_region.contains(first):
            return Collision(sample, indices)
    return None
