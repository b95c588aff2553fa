"""The built-in analytic flows: a uniform stream, vortex streets, and two textbook flows."""

import dataclasses
import math

import numpy as np
from pydantic import Field

from solver.common.settings import Settings
from solver.errors import InputError
from wakes.analytic.formulas import Formula
from wakes.fields import ScalarSplines, VectorSplines
from wakes.flow import Flow
from wakes.kinds import FlowKind
from wakes.street import Street

PAPER_STREET = Street.from_parameters()


class BuiltInFlow(Settings):
    """The options of a flow that `wakes.load` knows by name."""

    def build_flow(self, name: str) -> Flow:
        """Return the flow with these options, under `name`."""
        raise NotImplementedError

    @property
    def non_default_options(self) -> dict[str, float]:
        return self.model_dump(exclude_defaults=True)


class Uniform(BuiltInFlow):
    """A stream of unit speed toward −x."""

    def build_flow(self, name: str) -> Flow:
        return Flow(
            name,
            VectorSplines((-1.0, 0.0)),
            settings={"flow": "uniform"},
            pressure_field=ScalarSplines(0.0),
            kind=FlowKind.UNIFORM,
        )


class VortexStreet(BuiltInFlow):
    """The wake of a bluff body as point vortices. `Street` describes the options."""

    wavelength: float = Field(default=PAPER_STREET.wavelength, gt=0)
    row_offset: float = Field(default=PAPER_STREET.row_offset, ge=0)
    circulation: float = PAPER_STREET.circulation
    clip: float = Field(default=PAPER_STREET.clip, gt=0)
    stream: float = Field(default=1.0, ge=0)

    def build_flow(self, name: str) -> Flow:
        if self.row_offset > 2 * self.wavelength:
            raise InputError(
                f"row_offset = {self.row_offset:g} puts the rows over four wavelengths apart; "
                f"lower it to {2 * self.wavelength:g} or less"
            )
        street = Street.from_parameters(**dict(self))
        # Relative to this class, so that a reversed street's settings state its circulation.
        options = VortexStreet(**dict(self)).non_default_options
        period = self.wavelength / abs(street.drift) if street.drift else None
        settings = {"flow": "street"} | options
        return Flow(name, street, period, settings=settings, kind=FlowKind.STREET)


class ReversedStreet(VortexStreet):
    """The wake of a propulsor, with a jet along its axis."""

    circulation: float = -PAPER_STREET.circulation


class TaylorGreen(BuiltInFlow):
    """Steady Taylor–Green vortices, with a period of 2π in x and y."""

    speed: float = 0.5

    def build_flow(self, name: str) -> Flow:
        # This function's name is stored in the flow's settings.
        def taylor_green(x: np.ndarray, y: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, ...]:
            u, v = -self.speed * np.cos(x) * np.sin(y), self.speed * np.sin(x) * np.cos(y)
            return u, v, -(self.speed**2) / 4 * (np.cos(2 * x) + np.cos(2 * y))

        side = 0, 2 * math.pi
        return _build_named_flow(Formula(taylor_green, side, side, tiled="xy"), name, self)


class DoubleGyre(BuiltInFlow):
    """Shadden, Lekien and Marsden (2005): ψ = A sin πf sin πy, f = a x² + (1 − 2a) x."""

    amplitude: float = 2 / 3  # A
    sway: float = 0.3  # a = sway sin(2π t / period)
    period: float = Field(default=0.3, gt=0)

    def build_flow(self, name: str) -> Flow:
        # This function's name is stored in the flow's settings.
        def double_gyre(x: np.ndarray, y: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, ...]:
            a, speed = self.sway * np.sin(2 * np.pi * t / self.period), np.pi * self.amplitude
            f, df_dx = a * x**2 + (1 - 2 * a) * x, 2 * a * x + 1 - 2 * a
            return (
                -speed * np.sin(np.pi * f) * np.cos(np.pi * y),
                speed * np.cos(np.pi * f) * np.sin(np.pi * y) * df_dx,
            )

        return _build_named_flow(Formula(double_gyre, (0, 2), (0, 1), self.period), name, self)


def _build_named_flow(formula: Formula, name: str, options: BuiltInFlow) -> Flow:
    flow = formula.build_flow()
    settings = flow.settings | options.non_default_options
    return dataclasses.replace(flow, name=name, settings=settings)
