"""No slip by forces at markers: the immersed-boundary projection of Colonius and Taira (2008).

In each time step the previous step's forces are applied as a predictor. The remaining slip at the
markers, times the inverse of `solver.bodies.response`, gives the correction to the forces.

Positions, velocities and forces are complex numbers x + iy, in arrays of shape (markers,).
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from solver.bodies.body import Body
from solver.bodies.collisions import DeformedOutlines
from solver.bodies.delta_kernel import DeltaKernel
from solver.bodies.geometry import to_complex
from solver.bodies.markers import generate_markers
from solver.bodies.response import compute_response_matrix
from solver.common.checkpoints import Stateful
from solver.mesh.boxes import partition_range, range_to_slice
from solver.mesh.communicator import Communicator
from solver.mesh.grids import NestedGrids
from solver.mesh.patch import Patch

# Distance from a body to its patch's boundary, in bounding diameters. The boundary values are
# extrapolated in time, and a closer boundary feeds that error back through the body's force.
BODY_MARGIN = 0.5
PERTURBATION_ANGLE = 0.5  # radians of apparent rotation while the stream passes a body's length
_ENTRIES_PER_TASK = 1_000_000  # of the inverse response matrix, for one thread at a time
# The columns of `Surface.collect_loads`. Loads are coefficients, and the pose is the pivot's.
LOAD_NAMES = "drag", "lift", "torque", "power"
POSE_NAMES = "x", "y", "angle"

Bounds = tuple[float, float, float, float]  # left, bottom, right, top


class Surface(Stateful):
    """The markers of a group of fixed bodies, which lie on one patch.

    This is also the interface through which `solver.simulation.Simulation` handles every body.
    For each coarse step it calls `prepare_steps`; then `advance_markers`, `spread_forces` and
    `correct_forces` in each step of the surface's level; and then `collect_loads`. Methods that
    read the flow or compute impulses are collective.

    Parameters
    ----------
    bodies
        The bodies, by their indices in the case.
    grids, level
        The mesh geometry, and the level on which the markers lie.
    comm
        Divides the rows of the inverse response matrix among ranks and threads.
    stream
        Free-stream speed U.

    Attributes
    ----------
    patch
        The patch that contains the markers. The simulation sets it after each regrid.
    offsets
        The markers' positions relative to their body's pivot.
    target_velocity
        The wall velocity plus U, which is what ψ must give, since ψ excludes the free stream.
    forces
        The markers' forces on the fluid.
    """

    REMEMBER: tuple[str, ...] = ("forces",)
    moves: ClassVar[bool] = False
    is_rigid: ClassVar[bool] = True
    # Cycles of the fastest motion after which levels finer than the wake's drop unused patches.
    trim_cycles: ClassVar[float] = math.inf
    patch: Patch

    def __init__(
        self,
        bodies: dict[int, Body],
        grids: NestedGrids,
        level: int,
        comm: Communicator,
        stream: float,
    ) -> None:
        self.bodies, self.stream, self.comm, self.level = bodies, stream, comm, level
        spacing = grids.get_spacing(level)
        positions = [generate_markers(body.polygon, spacing) for body in bodies.values()]
        pairs = list(zip(bodies.values(), positions, strict=True))
        self.first_markers = np.cumsum([0, *map(len, positions[:-1])])  # of each body
        self.offsets = _concatenate_rows([points - body.pivot_point for body, points in pairs])
        self.sliding_velocity = _concatenate_rows(
            [body.surface_velocity(points) for body, points in pairs]
        )
        self.perturbation_velocity = stream * _concatenate_rows(
            [_compute_perturbation(body, points) for body, points in pairs]
        )
        self.markers = DeltaKernel(_concatenate_rows(positions), grids, level)
        self.target_velocity = self.sliding_velocity + stream
        self.forces = np.zeros(len(self.offsets), complex)
        self.force_sum, self.step_count = np.zeros_like(self.forces), 0  # since `collect_loads`

        inverse = self._invert_response()
        own_rows = partition_range(range(len(inverse)), comm.rank, comm.ranks)
        self.matrix_rows = range_to_slice(own_rows, 0)
        self.inverse = (inverse[self.matrix_rows] * self.markers.spacing**2).astype(np.float32)
        task_count = 1 + self.inverse.size // _ENTRIES_PER_TASK
        self.row_blocks = [
            range_to_slice(partition_range(range(len(self.inverse)), task, task_count), 0)
            for task in range(task_count)
        ]

    def _invert_response(self) -> np.ndarray:
        response = compute_response_matrix(self.markers)
        # The matrix is nearly singular, since a uniform pressure moves no fluid.
        response[np.diag_indices_from(response)] *= 1.001
        return np.linalg.inv(response)

    @property
    def poses(self) -> dict[int, np.ndarray]:
        """The current pose of each body, by its index."""
        return {index: np.array([*body.pivot_point, 0.0]) for index, body in self.bodies.items()}

    @property
    def outlines(self) -> dict[int, np.ndarray]:
        """The current outline of each body, by its index."""
        return {
            index: self.bodies[index].transform_points(self.bodies[index].outline_points, pose)
            for index, pose in self.poses.items()
        }

    @property
    def deformed_outlines(self) -> DeformedOutlines:
        """The outlines that do not follow from a pose alone."""
        return {}

    def get_refinement_regions(self) -> list[tuple[Bounds, float]]:
        """Return each body's current bounds, and the margin that its patch needs around them."""
        return [
            (
                self.bodies[index].get_bounds(pose),
                BODY_MARGIN * self.bodies[index].bounding_diameter,
            )
            for index, pose in self.poses.items()
        ]

    def inherit_motion(self, previous: Surface) -> None:
        """Continue the motion of `previous`, the same bodies' surface on another level."""

    def initialize_enclosed_fluid(self) -> None:
        """Give the fluid inside the bodies their angular velocity at t = 0."""

    def prepare_steps(self, times: np.ndarray) -> None:
        """Prepare for the steps that end at `times`."""

    def advance_markers(self, times: np.ndarray, slot: int, t: float) -> None:
        """Move the bodies to time `t`, which will replace `times[slot]` in their level's slots."""

    def spread_forces(self, patch: Patch, scale: complex) -> None:
        """Add the curl of `scale` × `forces` to the ω of `patch`."""
        self.markers.spread_impulses(patch, self.forces, scale)

    def remove_slip(self, gain: float) -> None:
        """Remove the fraction `gain` of the slip by an impulse, without changing the forces."""
        impulses = self._solve_impulses(gain * self._compute_slip(0.0))
        self.markers.spread_impulses(self.patch, impulses)

    def correct_forces(self, gain: float, perturbation: float, effective_step: float) -> None:
        """Remove the fraction `gain` of the slip at the end of a step, and update the forces.

        The predicted forces have acted for `effective_step`. With a `perturbation`, from 0 to 1,
        the walls slide as if the bodies rotated anticlockwise.
        """
        impulses = self._solve_impulses(gain * self._compute_slip(perturbation))
        self.markers.spread_impulses(self.patch, impulses)
        self.forces += impulses / effective_step
        self.force_sum += self.forces
        self.step_count += 1

    def collect_loads(self, duration: float) -> np.ndarray:
        """Return the mean loads and pose over the `duration` since the last call, and reset them.

        The shape is (bodies, 7), and the columns are `LOAD_NAMES` and `POSE_NAMES`.
        """
        forces = self.force_sum / self.step_count
        self.force_sum, self.step_count = np.zeros_like(self.force_sum), 0
        torque = (self.offsets.conj() * forces).imag
        power = (self.sliding_velocity.conj() * forces).real
        by_marker = np.array([forces.real, forces.imag, torque, power])
        by_body = np.add.reduceat(by_marker, self.first_markers, axis=1)
        return np.column_stack([*to_load_coefficients(*by_body), list(self.poses.values())])

    def _compute_slip(self, perturbation: float) -> np.ndarray:
        """Return the wall's velocity minus the fluid's."""
        target = self.target_velocity
        if perturbation:
            target = target + perturbation * self.perturbation_velocity
        return target - self.markers.interpolate_velocity(self.patch)

    def _solve_impulses(self, velocity_change: np.ndarray) -> np.ndarray:
        """Return the impulses that change the fluid's velocity at the markers by this much."""
        components = velocity_change.astype(np.complex64).view(np.float32)
        impulses = np.zeros(len(components))

        def multiply_block(rows: slice) -> None:
            impulses[self.matrix_rows][rows] = self.inverse[rows] @ components

        self.comm.run_threaded(multiply_block, self.row_blocks)
        self.comm.all_reduce(impulses)
        return impulses.view(complex)


def to_load_coefficients(
    force_x: np.ndarray, force_y: np.ndarray, torque: np.ndarray, power: np.ndarray
) -> list[np.ndarray]:
    """Convert what a body exerts on the fluid to `LOAD_NAMES`. Drag is toward −x, downstream."""
    return [2 * force_x, -2 * force_y, -2 * torque, 2 * power]


def _concatenate_rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return to_complex(np.vstack(arrays))


def _compute_perturbation(body: Body, markers: np.ndarray) -> np.ndarray:
    """Return the markers' peak velocity in the initial perturbation, over U, shape (markers, 2)."""
    if body.polygon.area > 0.99 * np.pi * body.bounding_diameter**2 / 4:  # circular: tangential
        chords = np.roll(markers, -1, 0) - np.roll(markers, 1, 0)
        return chords / np.linalg.norm(chords, axis=1, keepdims=True)
    # A tangential velocity would be discontinuous at a corner or across a thin part.
    x, y = (markers - markers.mean(axis=0)).T
    return PERTURBATION_ANGLE * np.column_stack([-y, x]) / body.bounding_diameter
