"""The built-in rigid shapes. Each also takes the parameters of `solver.bodies.Body`."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat

from solver.bodies.airfoils import compute_naca_section, read_outline
from solver.bodies.body import Body, shape
from solver.bodies.geometry import build_solid_polygon
from solver.errors import InputError

MAX_OUTLINE_POINTS = 20_000
_ANGLES = np.linspace(0, 2 * np.pi, 256, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@shape
class Circle(Body):
    """A circular cylinder.

    Parameters
    ----------
    diameter
        In reference lengths.
    spin
        Speed of the surface, anticlockwise, from −4 to 4.
    """

    shape: Literal["circle"] = "circle"
    diameter: PositiveFloat = 1.0
    spin: float = Field(default=0.0, ge=-4, le=4)

    def corners(self) -> np.ndarray:
        return _UNIT_CIRCLE * self.diameter / 2

    def surface_velocity(self, points: np.ndarray) -> np.ndarray:
        x, y = (points - self.centre).T
        return 2 * self.spin / self.diameter * np.column_stack([-y, x])


@shape
class Ellipse(Body):
    """An ellipse.

    Parameters
    ----------
    length, width
        The axes along x and along y, before rotation.
    """

    shape: Literal["ellipse"] = "ellipse"
    length: NonNegativeFloat
    width: NonNegativeFloat

    def corners(self) -> np.ndarray:
        return _UNIT_CIRCLE * (self.length / 2, self.width / 2)


@shape
class Rectangle(Body):
    """A rectangle.

    Parameters
    ----------
    length, width
        The sides along x and along y, before rotation. Either may be 0, for a flat plate.
    """

    shape: Literal["rectangle"] = "rectangle"
    length: NonNegativeFloat = 1.0
    width: NonNegativeFloat = 1.0

    def corners(self) -> np.ndarray:
        return np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * (self.length / 2, self.width / 2)


@shape
class Naca(Body):
    """A NACA four-digit section, with its leading edge upstream and its mid-chord at the centre.

    Parameters
    ----------
    digits
        The designation, such as "2412".
    chord
        In reference lengths.
    """

    shape: Literal["naca"] = "naca"
    digits: str = "0012"
    chord: PositiveFloat = 1.0

    def corners(self) -> np.ndarray:
        return self.chord * compute_naca_section(self.digits)

    @pydantic.field_validator("digits", mode="before")
    @classmethod
    def _normalize_digits(cls, value: Any) -> Any:
        digits = f"{value:04}" if isinstance(value, int) else str(value).lower().strip("nac ")
        if not re.fullmatch("[0-9]{4}", digits):
            raise InputError(
                f"NACA {digits} does not have four digits; use an outline for any other section"
            )
        return digits


@shape
class Outline(Body):
    """A polygon. Two points make a flat plate.

    Parameters
    ----------
    points
        The vertices (x, y) relative to the centre, in order around the body; or the path of an
        airfoil file, or of a table with the columns x and y.
    """

    shape: Literal["outline"] = "outline"
    points: tuple[tuple[float, float], ...] = Field(min_length=2, max_length=MAX_OUTLINE_POINTS)

    def corners(self) -> np.ndarray:
        return np.array(self.points)

    @pydantic.field_validator("points", mode="before")
    @classmethod
    def _read_points(cls, value: Any) -> Any:
        return read_outline(value, MAX_OUTLINE_POINTS) if isinstance(value, str | Path) else value

    @pydantic.model_validator(mode="after")
    def _check_polygon(self) -> Outline:
        build_solid_polygon(self.corners())
        return self
