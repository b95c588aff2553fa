"""The input of PPO's full-state critic: the swimmer's true state, in a frame fitted to the flow.

The frame's origin is where the flow varies most and its axis points downstream. The features
therefore do not depend on a wake's position, its orientation or the units.
"""

import math
from typing import NamedTuple

import numpy as np

from navigation.rollout.batch import SwimmerBatch
from navigation.swimmers.state import COS, EXTRA, SIN, TARGET_X, TARGET_Y, TIME, X, Y
from solver.common.jit import kernel
from wakes.fields import TiledSplines
from wakes.sampler import VelocityField, derivative, velocity
from wakes.statistics import compute_flow_statistics

# Rows 0-5 are the pose, 6-11 the target, 12-15 the flow velocity and 16-17 the flow's phase.
FEATURE_COUNT = 18
RELATIVE_TARGET_ROWS = slice(6, 11)
# Added in quadrature to the target's distance, in length scales, to keep its logarithm finite.
DISTANCE_FLOOR = 0.05


class FlowFrame(NamedTuple):
    """A frame of reference and scales, in projected coordinates. Points are complex, x + iy."""

    origin: complex
    axis: complex  # a unit vector
    length: float
    speed: float
    width: float  # of the region in which the flow varies
    slowness: float  # the inverse of the speed at which the flow pattern travels along the axis
    angular_frequency: float  # 0 unless the flow is periodic

    @classmethod
    def from_batch(cls, batch: SwimmerBatch) -> FlowFrame:
        """Fit the frame to the statistics of the batch's flow within its task's region."""
        flow, task = batch.flow, batch.task
        statistics = compute_flow_statistics(flow, task.get_limits(flow))
        return cls(
            origin=statistics.centre,
            axis=statistics.downstream or batch.goal_geometry.axis or 1 + 0j,
            length=task.scales.length,
            speed=task.scales.speed,
            width=statistics.width or task.scales.length,
            slowness=statistics.slowness,
            angular_frequency=2 * math.pi / flow.period if flow.period else 0.0,
        )


def compute_critic_features(batch: SwimmerBatch, frame: FlowFrame) -> np.ndarray:
    """Return dimensionless float32 features, of shape (FEATURE_COUNT + extra states, swimmers)."""
    field, goal_type = batch.flow.field, batch.task.goal_type
    features = _compute_frame_features(field, frame, batch.state)
    if isinstance(field, TiledSplines):
        _write_tile_features(field, frame, batch.state, features)
    if not goal_type.senses_target and not goal_type.target:
        features[RELATIVE_TARGET_ROWS] = 0  # the stored target is only the start position
    if not batch.task.swimmer.extra_states:
        return features
    return np.concatenate([features, batch.state[EXTRA:] / frame.speed], dtype=np.float32)


@kernel
def _compute_frame_features(
    field: VelocityField, frame: FlowFrame, state: np.ndarray
) -> np.ndarray:
    """Return the pose, the target, the velocity at the swimmer and on the axis, and the phase."""
    features = np.empty((FEATURE_COUNT, state.shape[1]), np.float32)
    rotation = frame.axis.conjugate()
    for n in range(state.shape[1]):
        position, t = complex(state[X, n], state[Y, n]), state[TIME, n]
        z = (position - frame.origin) * rotation
        heading = complex(state[COS, n], state[SIN, n]) * rotation
        along, across = z.real / frame.length, z.imag / frame.length
        side = z.imag / math.sqrt(frame.width**2 + z.imag**2)  # a smoothed sign of `across`
        pose = along, across, abs(across), side, heading.real, heading.imag

        target = complex(state[TARGET_X, n], state[TARGET_Y, n])
        offset = (target - position) * rotation * (1 / frame.length)
        dx, dy = offset.real, offset.imag
        distance = math.sqrt(dx * dx + dy * dy + DISTANCE_FLOOR**2)
        goal = dx, dy, dx / distance, dy / distance, math.log(distance), across + dy

        axis_point = frame.origin + z.real * frame.axis
        u, v = velocity(field, position.real, position.imag, t)
        axis_u, axis_v = velocity(field, axis_point.real, axis_point.imag, t)
        local, on_axis = complex(u, v) * rotation, complex(axis_u, axis_v) * rotation
        flow = local.real, local.imag, on_axis.real, on_axis.imag
        phase = frame.angular_frequency * (t - z.real * frame.slowness)
        for row, value in enumerate(pose + goal + flow + (math.cos(phase), math.sin(phase))):
            features[row, n] = value / frame.speed if 12 <= row < 16 else value
    return features


@kernel
def _write_tile_features(
    field: TiledSplines, frame: FlowFrame, state: np.ndarray, features: np.ndarray
) -> None:
    """Replace the rows that refer to the axis, which a spatially periodic flow does not have.

    They get the position within the tile, as two angles, and the velocity gradient.
    """
    left, right, bottom, top = field.tile
    for n in range(state.shape[1]):
        x, y, t = state[X, n], state[Y, n], state[TIME, n]
        angle_x, angle_y = 2 * math.pi * x / (right - left), 2 * math.pi * y / (top - bottom)
        features[0, n], features[1, n] = math.cos(angle_x), math.sin(angle_x)
        features[2, n], features[3, n] = math.cos(angle_y), math.sin(angle_y)
        du_dx, dv_dx = derivative(field, x, y, t, 1, 0, 0)
        du_dy, _ = derivative(field, x, y, t, 0, 1, 0)
        gradient_scale = frame.speed / frame.length
        features[11, n] = du_dx / gradient_scale
        features[14, n] = dv_dx / gradient_scale
        features[15, n] = du_dy / gradient_scale
