"""The immersed boundary of a rigid body with prescribed motion or on a spring."""

import cmath
from collections.abc import Iterator

import numpy as np
import shapely

from solver.bodies.body import Body
from solver.bodies.delta_kernel import DeltaKernel
from solver.bodies.immersed_boundary import Surface, to_load_coefficients
from solver.bodies.response import compute_response_matrix, invert_regularized
from solver.common.checkpoints import State
from solver.mesh.communicator import Communicator
from solver.mesh.grids import NestedGrids
from solver.mesh.patch import SLOT_COUNT, Patch
from solver.time_integration import (
    compute_effective_step,
    compute_history_weights,
    compute_lagrange_weights,
)

POSE, VELOCITY, MOMENTUM = range(3)  # rows of a body's state; the momentum is the enclosed fluid's
Y, ANGLE = 1, 2  # its columns, after x
INTERIOR_POINT_SPACING = 1.5  # cells between the points that rotate the enclosed fluid
_ACCELERATION_STEP = 1e-3  # in time, for the finite difference that gives the first acceleration


def get_midpoint(samples: list[np.ndarray]) -> np.ndarray:
    """Return the middle one of `samples`, or the mean of the middle two."""
    return (samples[(len(samples) - 1) // 2] + samples[len(samples) // 2]) / 2


class MovingSurface(Surface):
    """The markers of one rigid body that moves through the grid.

    The response matrix is that of the body at rest, applied in the body frame, so it is inverted
    only once. It is then approximate, since the markers' positions within their cells change. So
    it is regularised, and each step removes only a fraction of the slip.

    Attributes
    ----------
    state
        Shape (3, 3): `POSE`, `VELOCITY` and `MOMENTUM`, by x, y and angle.
    history
        The states at the times of the level's slots, shape (3, 3, 3).
    history_term
        Their weighted sum in the current step's backward difference.
    rotation
        exp(i × pitch).
    excess_angular_momentum
        That of the enclosed fluid beyond rigid rotation, at the last `collect_loads`.
    """

    REMEMBER = "forces", "history", "state", "angular_acceleration", "excess_angular_momentum"
    moves = True

    def __init__(
        self,
        bodies: dict[int, Body],
        grids: NestedGrids,
        level: int,
        comm: Communicator,
        stream: float,
    ) -> None:
        super().__init__(bodies, grids, level, comm, stream)
        ((self.body_index, self.body),) = bodies.items()
        self.enclosed = _EnclosedFluid(self.body, grids, level)
        self.state = np.zeros((3, 3))
        self.state[:MOMENTUM] = self.body.compute_kinematics(np.zeros(1))[..., 0]
        self.state[MOMENTUM] = self.enclosed.compute_momentum(*self.state[:MOMENTUM])
        self.history = np.array([self.state] * SLOT_COUNT)
        self.excess_angular_momentum = 0.0
        self.prescribed_states: Iterator[np.ndarray] = iter(())
        # Since `collect_loads`: the summed force, torque and power on the outer fluid, and each
        # step's pose and velocity.
        self.load_sums = np.zeros(4)
        self.step_states: list[np.ndarray] = []
        # The impulses for a unit velocity along each axis of the body frame.
        self.unit_impulses = [
            Surface._solve_impulses(self, np.full_like(self.offsets, axis)) for axis in (1, 1j)
        ]
        # A step only corrects the forces, so the first ones are estimated from the acceleration.
        times = np.array([_ACCELERATION_STEP, 2 * _ACCELERATION_STEP])
        velocities = self.body.compute_kinematics(times)[VELOCITY]
        du, dv, self.angular_acceleration = np.diff(velocities)[:, 0] / _ACCELERATION_STEP
        self._update_markers()
        self.forces = self._solve_impulses(
            complex(du, dv) + 1j * self.angular_acceleration * self.rotation * self.offsets
        )

    def _invert_response(self) -> np.ndarray:
        response = compute_response_matrix(self.markers)
        return invert_regularized(response, self.offsets / self.markers.spacing)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._update_markers()

    def inherit_motion(self, previous: Surface) -> None:
        assert isinstance(previous, MovingSurface)
        self.state, self.history[:] = previous.state, previous.state
        self.excess_angular_momentum = previous.excess_angular_momentum
        self._update_markers()

    @property
    def poses(self) -> dict[int, np.ndarray]:
        return {self.body_index: self.state[POSE]}

    def initialize_enclosed_fluid(self) -> None:
        self.enclosed.add_rotation(self.patch, self.rotation * self.state[VELOCITY, ANGLE])

    def prepare_steps(self, times: np.ndarray) -> None:
        self.prescribed_states = iter(self.body.compute_kinematics(times).transpose(2, 0, 1))

    def advance_markers(self, times: np.ndarray, slot: int, t: float) -> None:
        previous_rotation, self.slot = self.rotation, slot
        self.effective_step = compute_effective_step(times, t)
        weights = compute_history_weights(times, t)
        self.history_term = (weights @ self.history.reshape(SLOT_COUNT, -1)).reshape(3, 3)
        self.state[:MOMENTUM] = next(self.prescribed_states)
        if self.body.spring:  # predict the free heave by extrapolation
            heave_speeds = self.history[:, VELOCITY, Y]
            self._set_heave_speed(np.dot(compute_lagrange_weights(times, t), heave_speeds))
        rate_change = self.state[VELOCITY, ANGLE] - self.history_term[VELOCITY, ANGLE]
        self.angular_acceleration = rate_change / self.effective_step
        self._update_markers()
        self.forces *= self.rotation / previous_rotation

    def _update_markers(self) -> None:
        """Set the markers' positions and target velocities from `state`."""
        (x, y, angle), (u, v, rate), _ = self.state.tolist()
        self.rotation = cmath.rect(1, angle)
        offsets = self.rotation * self.offsets
        self.markers.move_to(offsets + complex(x, y))
        self.target_velocity = (
            1j * rate * offsets
            + self.rotation * self.sliding_velocity
            + complex(u + self.stream, v)
        )
        if self.body.pitch:
            self.enclosed.points.move_to(self.rotation * self.enclosed.offsets + complex(x, y))

    def spread_forces(self, patch: Patch, scale: complex) -> None:
        super().spread_forces(patch, scale)
        if self.body.pitch:
            self.enclosed.add_rotation(patch, self.rotation * self.angular_acceleration, scale)

    def correct_forces(self, gain: float, perturbation: float, effective_step: float) -> None:
        impulses = self._solve_impulses(self._compute_slip(perturbation))
        if self.body.spring:
            impulses += self._solve_spring(impulses)
        self.markers.spread_impulses(self.patch, impulses, gain)
        self.forces += impulses * (gain / effective_step)

        self.state[MOMENTUM] = self.enclosed.compute_momentum(*self.state[:MOMENTUM])
        if self.body.spring:
            # The spring has reacted to the full impulses, so the part that is deferred to the next
            # step must not count again.
            self.state[MOMENTUM, Y] -= (1 - gain) * impulses.sum().imag
        self.history[self.slot] = self.state
        self._accumulate_loads(effective_step)

    def _accumulate_loads(self, effective_step: float) -> None:
        """Add this step's loads on the outer fluid: the markers' less the enclosed inertia."""
        body_frame_forces = self.forces / self.rotation
        force, torque = self.forces.sum(), np.vdot(self.offsets, body_frame_forces).imag
        torque += self.enclosed.lattice_inertia * self.angular_acceleration
        momentum_rates = (self.state[MOMENTUM] - self.history_term[MOMENTUM]) / effective_step
        inertial_x, inertial_y, inertial_torque = momentum_rates
        inertial_force = complex(inertial_x, inertial_y)
        centroid_offset = self.rotation * self.enclosed.centroid_offset
        torque -= inertial_torque + (centroid_offset.conjugate() * inertial_force).imag
        loads = (force - inertial_force).real, (force - inertial_force).imag, torque
        sliding_power = np.vdot(self.sliding_velocity, body_frame_forces).real
        self.load_sums += *loads, self.state[VELOCITY] @ loads + sliding_power
        self.step_states.append(self.state[:MOMENTUM].copy())

    def collect_loads(self, duration: float) -> np.ndarray:
        force_x, force_y, torque, power = self.load_sums / len(self.step_states)
        pose, velocity = get_midpoint(self.step_states)
        self.load_sums, self.step_states = np.zeros(4), []
        previous_excess = self.excess_angular_momentum
        self.excess_angular_momentum = self._measure_excess_angular_momentum()
        inner_torque = (self.excess_angular_momentum - previous_excess) / duration
        torque, power = torque - inner_torque, power - inner_torque * velocity[ANGLE]
        return np.array([[*to_load_coefficients(force_x, force_y, torque, power), *pose]])

    def _measure_excess_angular_momentum(self) -> float:
        """The regularised forces also drive a thin layer inside the wall, beyond rigid rotation."""
        (u, v, rate), enclosed = self.state[VELOCITY].tolist(), self.enclosed
        rigid_velocity = 1j * rate * self.rotation * enclosed.offsets + complex(u + self.stream, v)
        excess_velocity = enclosed.points.interpolate_velocity(self.patch) - rigid_velocity
        return np.vdot(self.rotation * enclosed.unit_impulses, excess_velocity).real

    def _solve_impulses(self, velocity_change: np.ndarray) -> np.ndarray:
        return self.rotation * super()._solve_impulses(velocity_change / self.rotation)

    def _set_heave_speed(self, speed: float) -> None:
        self.state[VELOCITY, Y] = speed
        self.state[POSE, Y] = self.history_term[POSE, Y] + self.effective_step * speed

    def _solve_spring(self, impulses: np.ndarray) -> np.ndarray:
        """Correct the heave to satisfy the spring's equation, and return the extra impulses.

        The fluid's reaction to the correction is part of the equation. The added mass is therefore
        implicit, and a body much lighter than the fluid is stable.
        """
        spring, step, state = self.body.spring, self.effective_step, self.state
        assert spring
        up = 1j / self.rotation  # +y in the body frame
        impulses_per_speed = self.rotation * (
            up.real * self.unit_impulses[0] + up.imag * self.unit_impulses[1]
        )
        speed, displacement = state[VELOCITY, Y], state[POSE, Y] - self.body.pivot_point[Y]
        enclosed_momentum = self.enclosed.compute_momentum(*state[:MOMENTUM])[Y]
        enclosed_change = enclosed_momentum - self.history_term[MOMENTUM, Y]
        residual = (
            spring.mass * (speed - self.history_term[VELOCITY, Y])
            + step * (spring.damping_coefficient * speed + spring.stiffness * displacement)
            + (step * self.forces.sum() + impulses.sum()).imag
            - enclosed_change
        )
        inertia = spring.mass + step * (spring.damping_coefficient + step * spring.stiffness)
        correction = -residual / (inertia + impulses_per_speed.sum().imag - self.enclosed.area)
        self._set_heave_speed(speed + correction)
        return correction * impulses_per_speed


class _EnclosedFluid:
    """The fluid inside a body. The markers accelerate it too, which is not a load on the body."""

    def __init__(self, body: Body, grids: NestedGrids, level: int) -> None:
        polygon, pivot = body.polygon, complex(*body.pivot_point)
        centroid = complex(*polygon.centroid.coords[0])
        self.area, self.centroid_offset = polygon.area, centroid - pivot
        a, b = body.outline_points[:-1] - centroid, body.outline_points[1:] - centroid
        squares = abs(a) ** 2 + abs(b) ** 2 + (a.conj() * b).real
        self.inertia = abs((a.conj() * b).imag @ squares) / 12  # about the centroid

        # The markers alone would rotate this fluid only by friction, and its shear would displace
        # the effective wall. So in a body that pitches, a lattice of points rotates it rigidly.
        spacing = INTERIOR_POINT_SPACING * grids.get_spacing(level)
        half_count = (int(body.bounding_diameter / spacing) + 1) * bool(body.pitch)
        axis = spacing * (np.arange(-half_count, half_count) + 0.5)
        lattice = (centroid + axis[:, None] + 1j * axis).ravel()
        inside = lattice[shapely.contains_xy(polygon, lattice.real, lattice.imag)]
        self.offsets, self.points = inside - pivot, DeltaKernel(inside, grids, level)
        # The impulses at those points for a unit angular velocity, and their moment.
        self.unit_impulses = 1j * spacing**2 * (inside - inside.sum() / max(len(inside), 1))
        self.lattice_inertia = np.vdot(self.offsets, self.unit_impulses).imag

    def add_rotation(self, patch: Patch, rate: complex, scale: complex = 1.0) -> None:
        """Add the vorticity of a rigid rotation. `rate` is its angular velocity × exp(i pitch)."""
        self.points.spread_impulses(patch, rate * self.unit_impulses, scale)

    def compute_momentum(
        self, pose: np.ndarray, velocity: np.ndarray
    ) -> tuple[float, float, float]:
        """Return the momentum along x and y, and the angular momentum about the centroid."""
        u, v, rate = velocity.tolist()
        linear = self.area * (
            complex(u, v) + 1j * rate * cmath.rect(1, pose[2]) * self.centroid_offset
        )
        return linear.real, linear.imag, self.inertia * rate
