"""Extrapolation of a field from the outer fluid to a body's wall.

Within two cells of the markers, the delta kernel blends the outer fluid's value with the enclosed
fluid's. So the field is sampled further out along each normal, and a cubic continues it inward.
"""

import cmath

import numpy as np
import shapely

from solver.bodies.body import Body
from solver.bodies.delta_kernel import apply_stencils
from solver.bodies.geometry import to_complex
from solver.bodies.markers import sample_ring
from solver.common.jit import inner_kernel
from solver.mesh.grids import NestedGrids
from solver.mesh.patch import Patch

PROBE_HEIGHTS = np.array([1.5, 2.75, 4.0, 5.25])  # cells above the wall
MAX_DEPTH = 1.0  # cells below the wall, beyond which the extrapolated value is constant
_INVERSE_VANDERMONDE = np.linalg.inv(np.vander(PROBE_HEIGHTS, increasing=True))


class WallExtrapolator:
    """Overwrites a field on and near a rigid body by its extrapolation from the outer fluid.

    Attributes
    ----------
    points, normals
        Wall points of the body at rest, as x + iy in cells from its pivot, and outward normals.
    nearest_point
        A raster with one entry for each cell, starting at `raster_origin`: the index of the
        nearest wall point, or −1 where the field is left unchanged.
    """

    def __init__(self, body: Body, grids: NestedGrids, level: int) -> None:
        self.spacing = h = grids.get_spacing(level)
        self.origin, pivot = complex(grids.x, grids.y), complex(*body.pivot_point)
        self.points = (to_complex(sample_ring(body.polygon.exterior, h)) - pivot) / h
        chords = np.roll(self.points, -1) - np.roll(self.points, 1)
        self.normals = -1j * chords / abs(chords)

        z = (body.outline_points - pivot) / h
        x, y = (np.arange(part.min() - 3, part.max() + 4) for part in (z.real, z.imag))
        self.raster_origin = complex(x[0], y[0])
        outline = shapely.Polygon(np.column_stack([z.real, z.imag]))
        is_near = shapely.contains_xy(outline.buffer(PROBE_HEIGHTS[0] - 0.25), x[:, None], y)
        raised = self.points + self.normals / 2  # which separates the two sides of a plate
        tree, (i, j) = shapely.STRtree(shapely.points(raised.real, raised.imag)), is_near.nonzero()
        self.nearest_point = np.full(is_near.shape, -1)
        self.nearest_point[is_near] = tree.nearest(shapely.points(x[i], y[j]))

    def extrapolate_inward(self, patch: Patch, quantity: int, pose: np.ndarray) -> None:
        """Overwrite `quantity` on and near the body in `pose`. Collective."""
        pivot, rotation = (complex(*pose[:2]) - self.origin) / self.spacing, cmath.rect(1, pose[2])
        coefficients = fit_normal_profiles(
            patch, quantity, pivot + rotation * self.points, rotation * self.normals
        )
        pivot -= complex(patch.first_row, patch.first_column)
        wall = self.nearest_point, self.raster_origin, self.points, self.normals
        _evaluate_profiles(patch.current[quantity], pivot, rotation, *wall, coefficients)


def fit_normal_profiles(
    patch: Patch, quantity: int, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Fit a cubic in the wall distance to `quantity` along each normal. Collective.

    `points` are x + iy in cells from node (0, 0). The coefficients have shape (4, len(points)), in
    increasing powers, so the first row is the value on the wall.
    """
    probes = (points + PROBE_HEIGHTS[:, None] * normals).ravel()
    first_nodes = np.empty((len(probes), 2), np.int64)
    weights = np.zeros((len(probes), 4, 4), np.float32)
    _compute_bilinear_stencils(probes, first_nodes, weights)
    values = np.empty(len(probes), np.float32)
    apply_stencils(first_nodes, weights, patch, quantity, values)
    return _INVERSE_VANDERMONDE @ values.reshape(len(PROBE_HEIGHTS), -1)


@inner_kernel
def _compute_bilinear_stencils(
    points: np.ndarray, first_nodes: np.ndarray, weights: np.ndarray
) -> None:
    for m, z in enumerate(points):
        first_nodes[m, 0], first_nodes[m, 1] = np.floor(z.real) - 1, np.floor(z.imag) - 1
        x, y = z.real % 1, z.imag % 1
        weights[m, 1, 1], weights[m, 1, 2] = (1 - x) * (1 - y), (1 - x) * y
        weights[m, 2, 1], weights[m, 2, 2] = x * (1 - y), x * y


@inner_kernel
def _evaluate_profiles(
    values: np.ndarray,
    pivot: complex,
    rotation: complex,
    nearest: np.ndarray,
    origin: complex,
    points: np.ndarray,
    normals: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Set each node in the raster from the profiles of its two nearest wall points."""
    rows, columns = nearest.shape
    centre = pivot + rotation * (origin + complex(rows, columns) / 2)
    half_x = (abs(rotation.real) * rows + abs(rotation.imag) * columns) / 2
    half_y = (abs(rotation.imag) * rows + abs(rotation.real) * columns) / 2
    for i in range(max(int(centre.real - half_x), 0), min(int(centre.real + half_x), len(values))):
        for j in range(
            max(int(centre.imag - half_y), 0), min(int(centre.imag + half_y), values.shape[1])
        ):
            z = (complex(i, j) - pivot) * rotation.conjugate()
            row, column = round((z - origin).real), round((z - origin).imag)
            if not (0 <= row < rows and 0 <= column < columns and nearest[row, column] >= 0):
                continue
            k = nearest[row, column]
            local = (z - points[k]) * normals[k].conjugate()  # height + i × distance along the wall
            other = (k + (1 if local.imag > 0 else -1)) % len(points)
            blend = min(abs(local.imag) / abs(points[other] - points[k]), 1.0)
            height, value = max(local.real, -MAX_DEPTH), 0.0
            for n in range(len(coefficients) - 1, -1, -1):
                value = (
                    value * height
                    + (1 - blend) * coefficients[n, k]
                    + blend * coefficients[n, other]
                )
            values[i, j] = value
