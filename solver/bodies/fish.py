"""`Fish`: an undulating body whose rigid motion is determined by the fluid's forces."""

import math
from functools import cached_property
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pydantic
from pydantic import Field, PositiveFloat

from solver.bodies.airfoils import compute_naca_half_thickness
from solver.bodies.body import Body, LocalRefinement, MotionEnvelope, shape
from solver.common.registry import NAME_NORMALIZER
from solver.errors import InputError

STATIONS = np.linspace(0, 1, 257)  # arc length s of the midline from the nose, in body lengths
MAX_BEND = 3.0  # of the steady curvature times the length
MAX_WAVE_SLOPE = 0.95  # the sine of the angle between the midline and the body axis must be below 1
DEFAULT_BEAT_COUNT = 40  # the length of a run without `run_time`
SWIMMING_REYNOLDS_LIMITS = (100, 8000)  # of frequency × length² × Re
# Cells along the body: inside the moderate range of that Reynolds number, and otherwise. They keep
# the speed within about 4 % of the converged value, as `validate` shows.
BODY_CELLS, FINE_BODY_CELLS = 192, 256
MODERATE_REYNOLDS_RANGE = (300, 2500)
MIN_WAKE_CELLS = 32  # in a body length; the speed hardly depends on the wake's resolution


class GaitCommand(NamedTuple):
    """The control inputs of a fish."""

    bend: float = 0.0  # steady curvature times the length; a positive value turns left
    beat: float = 1.0  # fraction of the gait's amplitude


@shape
class Fish(Body):
    """A neutrally buoyant, undulating swimmer.

    Its nose points toward +x before `angle` is applied, and its centre of mass is at `centre`. At
    the fraction s of its length from the nose, its midline is displaced to the left by
    length × (head + (tail − head) s) × sin 2π (s / wavelength − frequency t). The default gait is
    that of Kern and Koumoutsakos (2006).

    Parameters
    ----------
    profile
        "naca0012", "eel", or rows of s and the half-width in body lengths.
    length
        In reference lengths.
    frequency
        Tail beats per unit time.
    head, tail
        Amplitudes of the wave at the nose and at the tail, in body lengths.
    wavelength
        In body lengths.
    bend
        A steady curvature times the length, from −3 to 3. A positive value turns left.
    """

    is_self_propelled: ClassVar[bool] = True
    mesh_area_factor: ClassVar[float] = 2  # its wake is on coarser levels

    shape: Literal["fish"] = "fish"
    profile: (
        Annotated[Literal["naca0012", "eel"], NAME_NORMALIZER] | tuple[tuple[float, float], ...]
    ) = "naca0012"
    length: PositiveFloat = 1.0
    frequency: PositiveFloat = 1.0
    head: float = Field(default=1 / 264, ge=0)
    tail: float = Field(default=1 / 8, ge=0)
    wavelength: PositiveFloat = 1.0
    bend: float = Field(default=0.0, ge=-MAX_BEND, le=MAX_BEND)

    def compute_half_width(self, s: np.ndarray) -> np.ndarray:
        """Return the half-width at the arc lengths `s`, both in body lengths."""
        if self.profile == "naca0012":
            return compute_naca_half_thickness(s, 0.12).clip(0)
        if self.profile == "eel":  # Kern and Koumoutsakos (2006)
            head = np.sqrt(np.abs(0.08 * s - s**2))
            return np.where(s < 0.04, head, np.interp(s, [0.04, 0.95, 1], [0.04, 0.01, 0]))
        return np.interp(s, *np.transpose(self.profile))

    def corners(self) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
        s = (1 + np.cos(angles)) / 2
        y = np.copysign(self.compute_half_width(s), np.sin(angles))
        return (self.length * np.column_stack([self.centroid_station - s, y])).round(9)

    @cached_property
    def mass_fractions(self) -> np.ndarray:
        """The fraction of the mass at each of `STATIONS`."""
        widths = self.compute_half_width(STATIONS)
        return widths / widths.sum()

    @cached_property
    def centroid_station(self) -> float:
        """The arc length s of the centre of mass."""
        return float(self.mass_fractions @ STATIONS)

    def compute_midline(self, t: float, command: GaitCommand) -> tuple[np.ndarray, np.ndarray]:
        """Return the midline in the body frame, whose origin is the centre of mass.

        The positions are integrated from the tangent angle, so the length is constant.

        Returns
        -------
        positions, tangents : ndarray
            Complex, one for each of `STATIONS`. The unit tangents point toward the nose.
        """
        phase = 2 * np.pi * (STATIONS / self.wavelength - self.frequency * t)
        amplitude = self.head + (self.tail - self.head) * STATIONS
        slope = (self.tail - self.head) * np.sin(phase)
        slope += 2 * np.pi / self.wavelength * amplitude * np.cos(phase)
        angle = -np.arcsin(command.beat * slope) - command.bend * (STATIONS - self.centroid_station)
        tangents = np.exp(1j * angle)
        half_step = -self.length * STATIONS[1] / 2
        positions = np.append(0, np.cumsum(tangents[1:] + tangents[:-1])) * half_step
        return positions - self.mass_fractions @ positions, tangents

    @property
    def moves(self) -> bool:
        return True

    @property
    def is_aperiodic(self) -> bool:
        return True

    @property
    def default_run_time(self) -> float:
        return DEFAULT_BEAT_COUNT / self.frequency

    def compute_envelope(self, times: np.ndarray, stream: float) -> MotionEnvelope:
        """Return the bounds of undulating at the initial position; the path is not known yet."""
        speed = 2 * math.pi * self.frequency * self.length * max(self.head, self.tail)
        region = self.polygon.buffer(self.length * self.tail)
        return MotionEnvelope(region, self.length / 2, speed, speed, speed, 1 / self.frequency)

    def get_local_refinement(self, re: float, stream: float) -> LocalRefinement:
        """Resolve the Stokes layer on the skin, which sets the speed, far finer than the wake."""
        speed_scale, (low, high) = self.frequency * self.length, MODERATE_REYNOLDS_RANGE
        is_moderate = low <= re * speed_scale * self.length <= high and stream <= 0.75 * speed_scale
        cells = BODY_CELLS if is_moderate else FINE_BODY_CELLS
        return LocalRefinement(float(f"{cells / self.length:.4g}"), MIN_WAKE_CELLS / self.length)

    def check_reynolds_number(self, re: float) -> None:
        swimming_re, (low, high) = re * self.frequency * self.length**2, SWIMMING_REYNOLDS_LIMITS
        if not low <= round(swimming_re, 6) <= high:
            raise InputError(
                f"the fish's frequency × length² × Re is {swimming_re:g}, which is outside the "
                f"solver's range; keep it from {low} to {high}"
            )

    @pydantic.model_validator(mode="after")
    def _check_gait_and_profile(self) -> Fish:
        if self.motions or self.spring or any(self.pivot):
            raise InputError(
                "a fish is moved only by the fluid; omit surge, heave, pitch, pivot and spring"
            )
        amplitude = max(self.head, self.tail)
        slope = math.hypot(self.tail - self.head, 2 * math.pi * amplitude / self.wavelength)
        if slope > MAX_WAVE_SLOPE:
            raise InputError(
                f"the wave's slope is {slope:.3g}, over the limit of {MAX_WAVE_SLOPE} for a fish "
                "of constant length; reduce tail or head, or increase wavelength"
            )
        if not isinstance(self.profile, str):
            s, width = np.reshape(self.profile, (-1, 2)).T
            is_increasing = len(s) > 1 and (s[0], s[-1]) == (0, 1) and (np.diff(s) > 0).all()
            if not (is_increasing and width.min() >= 0 and 0 < width.max() <= 0.15):
                raise InputError(
                    "a profile is rows of s and the half-width, in body lengths; s must increase "
                    "from 0 to 1, and the half-width must be from 0 to 0.15"
                )
        return self
