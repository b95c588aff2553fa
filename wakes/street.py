"""A vortex street: two staggered rows of point vortices in a stream.

These are equations 2 and 3 of Jiao et al. (2025). The names of `Street`'s fields are keys of wake
files, and `wakes.sampler` describes the methods of a field.
"""

import math
from typing import Any, NamedTuple

from solver.common.jit import inner_kernel

CLIP = 0.6  # the paper's limit on each component of the induced velocity, in units of U


class Street(NamedTuple):
    """The velocity field of a vortex street. Create one with `from_parameters`."""

    constant: tuple[float, float]  # the free stream
    wavelength: float  # the spacing of the vortices in a row
    row_offset: float  # the distance of each row from the axis
    circulation: float  # positive as behind a bluff body, and negative as behind a propulsor
    clip: float  # the limit on each component of the induced velocity
    drift: float  # the velocity of the pattern along x
    row_factor: float  # exp(2π row_offset / wavelength)

    @classmethod
    def from_parameters(
        cls,
        wavelength: float = 4.0,
        row_offset: float = 0.2,
        circulation: float = 3.0,
        clip: float = CLIP,
        stream: float = 1.0,
    ) -> Street:
        """Return a street, by default the paper's, in a stream of speed `stream` toward −x."""
        exponent = 2 * math.pi * row_offset / wavelength
        drift = circulation / (2 * wavelength) * math.tanh(exponent) - stream
        return cls(
            (-stream, 0.0), wavelength, row_offset, circulation, clip, drift, math.exp(exponent)
        )

    @property
    def has_uniform_scale(self) -> bool:
        return True

    def evaluate(
        self, x: float, y: float, t: float, nx: int, ny: int, nt: int
    ) -> tuple[float, float]:
        u, v = self.constant if nx + ny + nt == 0 else (0.0, 0.0)
        du, dv = _compute_induced_velocity(self, x, y, t, nx, ny, nt)
        return u + du, v + dv

    def scale(self, y: float) -> float:
        return 1.0


class StreetPressure(NamedTuple):
    """A street's pressure, by Bernoulli's equation in the frame where the pattern is steady.

    It is exact outside the vortex cores, and inside them follows the clipped velocity. Its
    derivatives are not implemented, and evaluate to NaN.
    """

    street: Street
    constant: float = 0.0

    def evaluate(self, x: float, y: float, t: float, nx: int, ny: int, nt: int) -> tuple[float]:
        u, v = _compute_induced_velocity(self.street, x, y, t, 0, 0, 0)
        relative_stream = self.street.constant[0] - self.street.drift
        return (-relative_stream * u - (u * u + v * v) / 2 if nx + ny + nt == 0 else math.nan,)


@inner_kernel
def _compute_induced_velocity(
    street: Street, x: float, y: float, t: float, nx: int, ny: int, nt: int
) -> tuple[float, float]:
    """Return a derivative, of total order 0 to 2, of the clipped induced velocity.

    The complex velocity of an infinite row of vortices is a cotangent of z = x + iy.
    """
    k, clip = math.pi / street.wavelength, street.clip
    max_y = 20 * street.wavelength  # the induced velocity is 0 there, and exp must not overflow
    modulus = math.exp(-2 * k * min(max(y, -max_y), max_y))
    angle = 2 * k * (x - street.drift * t)
    phase = complex(modulus * math.cos(angle), modulus * math.sin(angle))  # exp(2ik z)
    lower = _compute_cotangent(phase * (1 / street.row_factor))
    upper = _compute_cotangent(-phase * street.row_factor)
    strength = 0.5j * street.circulation / street.wavelength
    w = strength * (lower - upper)  # u - iv
    order = nx + ny + nt
    if order == 0:
        return min(max(w.real, -clip), clip), min(max(-w.imag, -clip), clip)
    if order == 1:
        dw = strength * k * (upper * upper - lower * lower)
    else:
        dw = 2 * strength * k**2 * (lower + lower**3 - upper - upper**3)
    for _ in range(ny):
        dw *= 1j
    for _ in range(nt):
        dw *= -street.drift
    return (dw.real if abs(w.real) < clip else 0.0), (-dw.imag if abs(w.imag) < clip else 0.0)


@inner_kernel
def _compute_cotangent(e: complex) -> complex:
    """Return cot(a) from e = exp(2ia), or 0 at a pole, since a vortex does not advect itself."""
    divisor = e - 1
    return 1j * (e + 1) * divisor.conjugate() * (1 / (divisor.real**2 + divisor.imag**2 + 1e-30))


def compute_smoothed_velocity(
    street: Street, x: Any, y: Any, t: Any, width: Any, math_module: Any = math
) -> tuple[Any, Any]:
    """Return a smooth approximation of the induced velocity (u, v), for Newton's method.

    Parameters
    ----------
    street
        The vortex street. Its free stream is not included in the result.
    x, y, t
        The point, as numbers, arrays or symbols.
    width
        The scale over which the clipping's kinks and jumps are smoothed. The result tends to the
        exact velocity as it tends to 0.
    math_module
        The module that supplies the elementary functions, such as NumPy or CasADi.
    """
    # The two cotangents sum to u - iv = i strength / (p + iq).
    k, pattern_x = 2 * math.pi / street.wavelength, x - street.drift * t
    strength = street.circulation / street.wavelength * math.cosh(k * street.row_offset)
    p = math_module.sin(k * pattern_x) * math_module.cosh(k * y)
    q = math_module.cos(k * pattern_x) * math_module.sinh(k * y) + math.sinh(k * street.row_offset)
    limit, width = street.clip * (p * p + q * q), width * (street.clip / CLIP)

    def clip_smoothly(n: Any) -> Any:
        """Return clip(n / d, ±c) = 2cn / (|n + cd| + |n - cd|), with both moduli smoothed."""
        above, below = (math_module.sqrt(a * a + width * width) for a in (n + limit, n - limit))
        return 2 * street.clip * n / (above + below)

    return clip_smoothly(strength * q), clip_smoothly(-strength * p)
