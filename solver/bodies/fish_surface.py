"""The immersed boundary of a freely swimming fish.

The fish is neutrally buoyant, so the enclosed fluid represents its mass. It swims freely exactly
when the markers exert no net force and no net torque. Those three equations determine its rigid
motion, and are solved together with the forces in each step.
"""

import cmath
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from solver.bodies.body import Body
from solver.bodies.collisions import DeformedOutlines
from solver.bodies.delta_kernel import DeltaKernel
from solver.bodies.fish import MAX_BEND, STATIONS, Fish, GaitCommand
from solver.bodies.geometry import to_complex, to_polygon
from solver.bodies.immersed_boundary import Bounds, Surface
from solver.bodies.markers import generate_markers
from solver.bodies.moving_surface import POSE, VELOCITY, get_midpoint
from solver.bodies.response import compute_response_matrix, invert_regularized
from solver.common.checkpoints import State
from solver.mesh.boxes import IndexBox
from solver.mesh.communicator import Communicator
from solver.mesh.grids import NestedGrids
from solver.mesh.patch import SLOT_COUNT
from solver.time_integration import (
    compute_effective_step,
    compute_history_weights,
    compute_lagrange_weights,
)

# Distance to the patch's boundary, in body lengths. It can be far smaller than a rigid body's,
# since there is no net force to feed back through the boundary values.
FISH_MARGIN = 0.1


class FishSurface(Surface):
    """The markers of one fish.

    Each marker has a local frame that rotates with the midline. In those frames bending hardly
    changes the response between neighbours, so one response matrix serves for every posture.

    Attributes
    ----------
    state
        Shape (2, 3): `POSE` and `VELOCITY` of the centre of mass, by x, y and angle.
    history, shape_history
        `state` and `shape` at the times of the level's slots.
    straight_shape, shape
        The markers' positions in the body frame: of the straight fish, and now.
    tangents, frames
        The direction of the midline at each marker: in the body frame, and in the domain.
    deformation_velocity
        The rate of change of `shape`.
    commands
        Two rows of (t, bend, beat), between which the command changes smoothly.
    """

    REMEMBER = (
        "forces",
        "history",
        "state",
        "shape_history",
        "shape",
        "tangents",
        "deformation_velocity",
        "commands",
        "time",
    )
    moves = True
    is_rigid = False
    trim_cycles = 0.5

    def __init__(
        self,
        bodies: dict[int, Body],
        grids: NestedGrids,
        level: int,
        comm: Communicator,
        stream: float,
    ) -> None:
        ((self.body_index, fish),) = bodies.items()
        assert isinstance(fish, Fish)
        self.fish, self.initial_angle = fish, np.radians(fish.angle)
        # The markers are generated at the origin, so that they do not depend on the initial pose.
        self.fish_at_origin = fish.replace(centre=(0, 0), angle=0)
        super().__init__({self.body_index: self.fish_at_origin}, grids, level, comm, stream)
        self.bodies, self.straight_shape = bodies, self.offsets
        self.state = np.array(
            [[*fish.centre, 0.0], [-stream, 0.0, 0.0]]
        )  # it moves with the stream
        self.history = np.array([self.state] * SLOT_COUNT)
        self.shape, self.tangents = self.straight_shape.copy(), np.ones_like(self.straight_shape)
        self.shape_history = np.array([self.shape] * SLOT_COUNT)
        self.deformation_velocity = np.zeros_like(self.shape)
        self.commands = np.array([[0, 0, 0], [1 / fish.frequency, fish.bend, 1]])  # over one beat
        self.time = self.power_sum = 0.0
        self.step_poses: list[np.ndarray] = []  # since `prepare_steps`
        self._update_markers()
        self.prepare_steps(np.empty(0))

    def _invert_response(self) -> np.ndarray:
        return _invert_mean_response(self.fish_at_origin, self.markers.spacing)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._update_markers()

    @property
    def poses(self) -> dict[int, np.ndarray]:
        return {self.body_index: self.state[POSE]}

    @property
    def centre(self) -> complex:
        """The position of the centre of mass."""
        return complex(*self.state[POSE, :2])

    @property
    def heading(self) -> float:
        """The direction of the body frame's axis, in radians anticlockwise from +x."""
        return self.initial_angle + self.state[POSE, 2]

    @property
    def outlines(self) -> dict[int, np.ndarray]:
        left, right = self.sample_flanks(np.linspace(0, 1, 41) ** 1.5)[0]  # denser at the nose
        return {self.body_index: np.append(left, right[::-1])}

    @property
    def deformed_outlines(self) -> DeformedOutlines:
        return {self.body_index: lambda: to_polygon(self.outlines[self.body_index])}

    def get_refinement_regions(self) -> list[tuple[Bounds, float]]:
        z = self.offsets + self.centre
        bounds = z.real.min(), z.imag.min(), z.real.max(), z.imag.max()
        return [(bounds, FISH_MARGIN * self.fish.length)]

    def sample_flanks(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return points on the skin at the arc lengths `s`, and unit tangents toward the nose.

        Both are complex, with shape (2, len(s)): the left flank, then the right.
        """
        fish, rotation = self.fish, cmath.rect(1, self.heading)
        midline, tangents = fish.compute_midline(self.time, self.get_command(self.time))

        def locate_skin(s: np.ndarray) -> np.ndarray:
            left = 1j * fish.length * fish.compute_half_width(s) * np.interp(s, STATIONS, tangents)
            return self.centre + rotation * (np.interp(s, STATIONS, midline) + [[1], [-1]] * left)

        chords = locate_skin(np.maximum(s - 0.005, 0)) - locate_skin(np.minimum(s + 0.005, 1))
        return locate_skin(s), chords / abs(chords)

    def set_command(self, command: GaitCommand, end_time: float) -> None:
        """Change smoothly from the current command to `command`, reaching it at `end_time`."""
        self.commands = np.array([[self.time, *self.get_command(self.time)], [end_time, *command]])

    def get_command(self, t: float) -> GaitCommand:
        """Return the command at time `t`, on a half-cosine ramp."""
        (start_time, *start), (end_time, *end) = self.commands.tolist()
        blend = (1 - np.cos(np.pi * min((t - start_time) / (end_time - start_time), 1))) / 2
        return GaitCommand(*(a + blend * (b - a) for a, b in zip(start, end, strict=True)))

    def prepare_steps(self, times: np.ndarray) -> None:
        # An approximation suffices for these, so they are updated once in a coarse step.
        modes = self._compute_rigid_modes()
        self.rigid_impulses = np.array([self._solve_impulses(mode) for mode in modes])
        self.step_poses = []

    def advance_markers(self, times: np.ndarray, slot: int, t: float) -> None:
        previous_frames, self.slot, self.time = self.frames, slot, t
        weights = np.array(compute_history_weights(times, t))
        self.effective_step = compute_effective_step(times, t)
        self.shape, self.tangents = _deform_markers(
            self.fish, self.straight_shape, t, self.get_command(t)
        )
        shape_change = self.shape - weights @ self.shape_history
        self.deformation_velocity = shape_change / self.effective_step
        self.pose_history_term = weights @ self.history[:, POSE]
        self._set_velocity(compute_lagrange_weights(times, t) @ self.history[:, VELOCITY])
        self._update_markers()
        self.forces *= self.frames / previous_frames

    def _update_markers(self) -> None:
        """Set the markers' positions and target velocities from `state` and `shape`."""
        (x, y, angle), (u, v, rate) = self.state.tolist()
        rotation = cmath.rect(1, self.initial_angle + angle)
        self.offsets, self.frames = rotation * self.shape, rotation * self.tangents
        self.markers.move_to(self.offsets + complex(x, y))
        self.target_velocity = (
            rotation * self.deformation_velocity
            + 1j * rate * self.offsets
            + complex(u + self.stream, v)
        )

    def remove_slip(self, gain: float) -> None:
        impulses, velocity_change = self._solve_free_motion(0.0)
        self.markers.spread_impulses(self.patch, impulses, gain)
        self.state[VELOCITY] += velocity_change
        self.history[:] = self.state
        self._update_markers()

    def correct_forces(self, gain: float, perturbation: float, effective_step: float) -> None:
        impulses, velocity_change = self._solve_free_motion(effective_step / gain)
        self.markers.spread_impulses(self.patch, impulses, gain)
        self.forces += impulses * (gain / effective_step)
        self._set_velocity(self.state[VELOCITY] + velocity_change)
        self.history[self.slot], self.shape_history[self.slot] = self.state, self.shape
        self.power_sum += np.vdot(self.target_velocity, self.forces).real
        self.step_poses.append(self.state[POSE].copy())

    def collect_loads(self, duration: float) -> np.ndarray:
        """Return zero force and torque, the power of the deformation, and the pose."""
        self._update_markers()  # to the pose after the last correction
        power, self.power_sum = 2 * self.power_sum / len(self.step_poses), 0.0
        return np.array([[0.0, 0.0, 0.0, power, *get_midpoint(self.step_poses)]])

    def _compute_rigid_modes(self) -> np.ndarray:
        """Return the markers' velocities for unit u, v and angular velocity, shape (3, markers)."""
        offsets = self.offsets
        return np.array([np.ones_like(offsets), np.full_like(offsets, 1j), 1j * offsets])

    def _solve_free_motion(self, force_duration: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the impulses that remove the slip, and the change in the rigid velocity.

        That change cancels the net force and torque of the impulses together with the current
        forces, which count for `force_duration`.
        """
        impulses = self._solve_impulses(self._compute_slip(0.0))
        modes = self._compute_rigid_modes().conj()
        residual = (modes @ (impulses + force_duration * self.forces)).real
        velocity_change = -np.linalg.solve((modes @ self.rigid_impulses.T).real, residual)
        return impulses + velocity_change @ self.rigid_impulses, velocity_change

    def _solve_impulses(self, velocity_change: np.ndarray) -> np.ndarray:
        return self.frames * super()._solve_impulses(velocity_change / self.frames)

    def _set_velocity(self, velocity: np.ndarray) -> None:
        self.state[VELOCITY] = velocity
        self.state[POSE] = self.pose_history_term + self.effective_step * velocity


def select_fish_surfaces(surfaces: Iterable[Surface]) -> list[FishSurface]:
    """Return the fish among a simulation's `surfaces`, in the order of the case's bodies."""
    return [surface for surface in surfaces if isinstance(surface, FishSurface)]


def _deform_markers(
    fish: Fish, straight_shape: np.ndarray, t: float, command: GaitCommand
) -> tuple[np.ndarray, np.ndarray]:
    """Return the markers' positions in the body frame, and the midline's tangent at each."""
    midline, midline_tangents = fish.compute_midline(t, command)
    s = fish.centroid_station - straight_shape.real / fish.length
    tangents = np.interp(s, STATIONS, midline_tangents)
    return np.interp(s, STATIONS, midline) + 1j * straight_shape.imag * tangents, tangents


@lru_cache(maxsize=4)
def _invert_mean_response(fish: Fish, spacing: float) -> np.ndarray:
    """Invert the mean response, in the markers' local frames, of four fully bent postures.

    A straight fish responds far less to a lateral force, so its inverse would overshoot.
    """
    straight_shape = to_complex(generate_markers(fish.polygon, spacing))
    grids = NestedGrids(0.0, 0.0, spacing, IndexBox(0, 0, 0, 0), 0)
    mean = np.zeros((len(straight_shape), 2) * 2)
    for quarter in range(4):
        t, command = quarter / 4 / fish.frequency, GaitCommand(MAX_BEND * (-1) ** quarter)
        points, tangents = _deform_markers(fish, straight_shape, t, command)
        response = compute_response_matrix(DeltaKernel(points, grids, 0)).reshape(mean.shape)
        frames = np.array([[tangents.real, -tangents.imag], [tangents.imag, tangents.real]])
        mean += np.einsum("iam,minj,jbn->manb", frames, response, frames, optimize=True) / 4
    return invert_regularized(mean.reshape(2 * len(straight_shape), -1), straight_shape / spacing)
