"""Advection of a passive point, for methods that split each step into advection and control."""

from solver.common.jit import inner_kernel
from wakes.sampler import VelocityField, velocity

MIN_STEP_FRACTION = 1 / 64  # of `dt`; it bounds the cost where the velocity is discontinuous


@inner_kernel
def advect_point(
    field: VelocityField, z: complex, t: float, dt: float, tolerance: float
) -> complex:
    """Return the position at t + dt of the fluid at `z`, in projected coordinates.

    Uses Kutta's third-order method, and halves the step until its estimated error is at most
    twice `tolerance`, a length. `dt` may be negative.
    """
    elapsed_fraction, step_fraction = 0.0, 1.0
    while elapsed_fraction < 1:
        h, k1, k2, k3 = step_fraction * dt, 0j, 0j, 0j
        for stage in range(3):  # a loop, so that the sampler is inlined only once
            point = z + h * (k3 / 2 if stage < 2 else 2 * k3 - k2)
            stage_time = t + elapsed_fraction * dt + stage * h / 2
            u, v = velocity(field, point.real, point.imag, stage_time)
            k1, k2, k3 = k2, k3, complex(u, v) * field.scale(point.imag)
        # The difference from the embedded midpoint rule, which far exceeds this step's own error.
        error = h / 6 * (k1 - 2 * k2 + k3)
        is_inaccurate = error.real**2 + error.imag**2 > (2 * tolerance) ** 2
        if is_inaccurate and step_fraction > MIN_STEP_FRACTION:
            step_fraction /= 2
        else:
            z, elapsed_fraction = z + h * k2 + error, elapsed_fraction + step_fraction
    return z
