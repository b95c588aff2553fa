"""The mapping between node indices and coordinates on each mesh level."""

import math
from typing import NamedTuple

from solver.mesh.boxes import IndexBox


class NestedGrids(NamedTuple):
    """Uniform square grids over the whole domain, each with half the spacing of the last.

    Node (i, j) of a level with spacing h lies at (x + i h, y + j h). It coincides with node
    (2 i, 2 j) of the next finer level.

    Attributes
    ----------
    x, y
        Coordinates of node (0, 0): the corner between the outlet and the lower wall.
    root_spacing
        Spacing of level 0.
    root
        The whole domain, in the indices of level 0.
    finest
        Index of the finest level.
    """

    x: float
    y: float
    root_spacing: float
    root: IndexBox
    finest: int

    def get_spacing(self, level: int) -> float:
        return self.root_spacing / 2**level

    def get_domain(self, level: int) -> IndexBox:
        """Return the whole domain in the indices of `level`."""
        return IndexBox(*(side << level for side in self.root))

    def get_covering_box(
        self, level: int, bounds: tuple[float, float, float, float], margin: float = 0
    ) -> IndexBox:
        """Return the nodes that cover `bounds` (left, bottom, right, top) plus `margin`.

        The box is clipped to the domain.
        """
        left, bottom, right, top = bounds
        h = self.get_spacing(level)
        return IndexBox(
            math.floor((left - margin - self.x) / h + 1e-9),
            math.ceil((right + margin - self.x) / h - 1e-9),
            math.floor((bottom - margin - self.y) / h + 1e-9),
            math.ceil((top + margin - self.y) / h - 1e-9),
        ).clip_to(self.get_domain(level))

    def get_extent(self, level: int, box: IndexBox) -> tuple[float, float, float, float]:
        """Return the coordinates (x_min, x_max, y_min, y_max) of `box`."""
        h = self.get_spacing(level)
        return self.x + box[0] * h, self.x + box[1] * h, self.y + box[2] * h, self.y + box[3] * h
