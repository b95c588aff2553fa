"""The flow quantities that a resolved fish senses along its flanks."""

import numpy as np

from solver.bodies.delta_kernel import DeltaKernel
from solver.bodies.fish_surface import FishSurface
from solver.bodies.wall_extrapolation import fit_normal_profiles
from solver.pressure import PRESSURE, PressureSolver

VELOCITY_PROBE_HEIGHT = 0.05  # above the skin, in body lengths
SHEAR_PROBE_HEIGHTS = np.array([2.0, 3.5])  # in cells: outside the support of the delta kernel


def sample_lateral_line(
    fish: FishSurface, pressure: PressureSolver, stations: np.ndarray
) -> dict[str, np.ndarray]:
    """Sample the flow on both flanks of a fish. Collective.

    Parameters
    ----------
    fish
        A surface of the simulation that `pressure` belongs to.
    pressure
        Its `solve` must have been called at the current time.
    stations
        Arc lengths from the nose, in body lengths.

    Returns
    -------
    dict of ndarray, shape (2, len(stations))
        The rows are the left flank and the right. "along" and "across" are the fluid's velocity
        relative to the skin, toward the nose and away from the skin. "pressure" and "shear" are
        the stresses on the skin, the latter toward the nose.
    """
    points, tangents = fish.sample_flanks(stations)
    normals = np.array([[1j], [-1j]]) * tangents
    simulation, markers = pressure.simulation, fish.markers
    nearest_markers = abs(points[..., None] - fish.centre - fish.offsets).argmin(axis=-1)
    heights = np.array(
        [*SHEAR_PROBE_HEIGHTS * markers.spacing, VELOCITY_PROBE_HEIGHT * fish.fish.length]
    )
    probes = DeltaKernel(
        (points + heights[:, None, None] * normals).ravel(), simulation.mesh.grids, fish.level
    )
    velocity = probes.interpolate_velocity(fish.patch).reshape(3, *points.shape)
    relative_velocity = velocity - fish.target_velocity[nearest_markers]
    # Tangential velocity over height, extrapolated linearly to the wall.
    near, far = (relative_velocity[:2] / tangents).real / heights[:2, None, None]
    shear_rate = near + (near - far) * heights[0] / (heights[1] - heights[0])
    points_in_cells = (points.ravel() - markers.origin) / markers.spacing
    patch = pressure.pressure_patches[fish.patch]
    wall_pressure = fit_normal_profiles(patch, PRESSURE, points_in_cells, normals.ravel())[0]
    return {
        "along": (relative_velocity[2] / tangents).real,
        "across": (relative_velocity[2] / normals).real,
        "pressure": wall_pressure.reshape(points.shape),
        "shear": shear_rate / simulation.case.re,
    }
