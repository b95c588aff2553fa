"""The built-in sensor sets. Each function's name is its registered name, with hyphens.

Geocentric sets (geo) read in the compass frame, and egocentric sets (ego) in the body frame. In a
reading's name, _b marks a body-frame component. The derivatives _dt and _dn are along the body's
tangent (ahead) and normal (left), so du_dt is not a time derivative.
"""

from collections.abc import Sequence

import numpy as np

from navigation.sensors.base import Readings, SensorContext, Vector, sensor

ProbeOffsets = Sequence[tuple[float, float]]  # (ahead, left) in the body frame


@sensor
def geo_target(context: SensorContext) -> Readings:
    """The vector to the target."""
    dx, dy = context.by_compass(context.target())
    return {"dx": dx, "dy": dy}


@sensor
def geo_blind(context: SensorContext) -> Readings:
    """The target and the heading, with no measurement of the flow."""
    return geo_target(context) | {"theta": context.heading()}


@sensor
def geo_no_heading(context: SensorContext) -> Readings:
    """The target and the flow's velocity."""
    return geo_target(context) | _read_compass_velocity(context)


@sensor
def geo(context: SensorContext) -> Readings:
    """The target, the heading and the flow's velocity."""
    return geo_blind(context) | _read_compass_velocity(context)


@sensor
def geo_vorticity(context: SensorContext) -> Readings:
    """The target and the vorticity."""
    (_, du_dy), (dv_dx, _) = context.gradient()
    return geo_target(context) | {"vorticity": dv_dx - du_dy}


@sensor
def geo_du(context: SensorContext) -> Readings:
    """The target and the gradient of u."""
    (du_dx, du_dy), _ = context.gradient()
    return geo_target(context) | {"du_dx": du_dx, "du_dy": du_dy}


@sensor
def geo_gradient(context: SensorContext) -> Readings:
    """The target and the three independent components of an incompressible flow's gradient."""
    (du_dx, du_dy), (dv_dx, _) = context.gradient()
    return geo_target(context) | {"du_dx": du_dx, "du_dy": du_dy, "dv_dx": dv_dx}


@sensor
def geo_all_gradients(context: SensorContext) -> Readings:
    """The target, the heading and all four components of the velocity gradient."""
    names = "du_dx", "du_dy", "dv_dx", "dv_dy"
    return geo_blind(context) | dict(zip(names, context.gradient().reshape(4, -1), strict=True))


@sensor
def ego_velocity(context: SensorContext) -> Readings:
    """The target and the flow's velocity."""
    return _build_ego_readings(context, context.flow())


@sensor
def ego_gradient(context: SensorContext) -> Readings:
    """The target, the velocity and its lateral gradient, from two probes."""
    mean, (du, dv) = _read_probe_pair(context, ahead=0, left=1)
    return _build_ego_readings(context, mean) | {"du_dn": du, "dv_dn": dv}


@sensor
def ego_gradient_along(context: SensorContext) -> Readings:
    """The target, the velocity and its longitudinal gradient, from two probes."""
    mean, (du, dv) = _read_probe_pair(context, ahead=1, left=0)
    return _build_ego_readings(context, mean) | {"du_dt": du, "dv_dt": dv}


@sensor
def ego_gradient_both(context: SensorContext) -> Readings:
    """The target, the velocity and both its gradients, from four probes."""
    across, along = ego_gradient(context), ego_gradient_along(context)
    return across | along | {name: (across[name] + along[name]) / 2 for name in ("u_b", "v_b")}


@sensor
def ego_bearing(context: SensorContext) -> Readings:
    """The same as `ego_gradient`, with the target's bearing but not its distance."""
    readings = ego_gradient(context)
    return {"bearing": np.arctan2(readings.pop("dy_b"), readings.pop("dx_b"))} | readings


@sensor
def ego_pressure(context: SensorContext) -> Readings:
    """The target, the velocity, the pressure and its gradient."""
    return ego_velocity(context) | _read_pressure_and_gradient(context)


@sensor
def ego_pressure_only(context: SensorContext) -> Readings:
    """The target, the pressure and its gradient."""
    return _read_ego_target(context) | _read_pressure_and_gradient(context)


@sensor
def lateral_line(context: SensorContext) -> Readings:
    """The target, and the velocity and pressure at the head, middle and tail of each flank."""
    width = context.task.probe_spacing
    offsets = [(ahead * width, side * width / 2) for side in (1, -1) for ahead in (2, 0, -2)]
    return _read_probe_array(context, offsets, offsets)


@sensor
def probes(context: SensorContext) -> Readings:
    """The target, and the task's `probes` and `pressure_probes`."""
    return _read_probe_array(context, context.task.probes, context.task.pressure_probes)


def _read_compass_velocity(context: SensorContext) -> Readings:
    u, v = context.by_compass(context.flow())
    return {"u": u, "v": v}


def _read_ego_target(context: SensorContext) -> Readings:
    dx, dy = context.target()
    return {"dx_b": dx, "dy_b": dy}


def _build_ego_readings(context: SensorContext, velocity: np.ndarray) -> Readings:
    dx, dy = context.target()
    return {"dx_b": dx, "dy_b": dy, "u_b": velocity[0], "v_b": velocity[1]}


def _read_probe_array(
    context: SensorContext, velocity_offsets: ProbeOffsets, pressure_offsets: ProbeOffsets
) -> Readings:
    """Return the target, and the velocity or pressure at each probe, numbered from 1."""
    readings = _read_ego_target(context)
    for number, offset in enumerate(velocity_offsets, 1):
        readings[f"u_b{number}"], readings[f"v_b{number}"] = context.flow(*offset)
    for number, offset in enumerate(pressure_offsets, 1):
        readings[f"p_{number}"] = context.pressure(*offset)
    return readings


def _read_pressure_and_gradient(context: SensorContext) -> Readings:
    """Return the mean of four pressure probes around the centre, and their central differences."""
    spacing = context.task.probe_spacing
    ahead, behind, left, right = (
        context.pressure(a * spacing / 2, b * spacing / 2)
        for a, b in ((1, 0), (-1, 0), (0, 1), (0, -1))
    )
    mean = (ahead + behind + left + right) / 4
    return {"p": mean, "dp_dt": (ahead - behind) / spacing, "dp_dn": (left - right) / spacing}


def _read_probe_pair(context: SensorContext, ahead: float, left: float) -> Vector:
    """Return the mean and the central difference of two probes along the given unit vector."""
    spacing = context.task.probe_spacing
    first = context.flow(ahead * spacing / 2, left * spacing / 2)
    second = context.flow(-ahead * spacing / 2, -left * spacing / 2)
    return (first + second) / 2, (first - second) * (1 / spacing)
