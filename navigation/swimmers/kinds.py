"""The built-in swimmer models.

In their equations, u is the flow's velocity, ω its vorticity and E its rate of strain. V is the
task's speed, a the commanded turn rate, p = (cos θ, sin θ) the heading, and n its left normal.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from navigation.swimmers.base import HEADING, Control, Degrees, Swimmer, swimmer
from solver.common.quantities import Duration, Rate


@swimmer
class Point(Swimmer):
    """The paper's swimmer, which the flow advects but does not rotate: x' = u + V p, θ' = a."""

    def rates(self, state: Any, control: Any, water: Any) -> tuple[Any, ...]:
        return (
            water.u + self.speed * np.cos(state.theta),
            water.v + self.speed * np.sin(state.theta),
            control.turn_rate,
        )

    def top_speed(self) -> float:
        return self.speed

    def top_turn_rate(self) -> float:
        return self.turn_limit


@swimmer
class Direct(Point):
    """A point swimmer whose action is its heading, as in Zermelo's navigation problem."""

    def controls(self) -> list[Control]:
        return [HEADING]

    def top_turn_rate(self) -> float:
        return np.inf


@swimmer
class Throttled(Point):
    """A point swimmer that also chooses a speed s in [0, V]: x' = u + s p, θ' = a."""

    def controls(self) -> list[Control]:
        return [*super().controls(), Control("speed", 0.0, self.speed, nominal=self.speed)]

    def rates(self, state: Any, control: Any, water: Any) -> tuple[Any, ...]:
        return (
            water.u + control.speed * np.cos(state.theta),
            water.v + control.speed * np.sin(state.theta),
            control.turn_rate,
        )


@swimmer
class Spheroid(Swimmer):
    """A spheroid that rotates by Jeffery's (1922) equation, with optional gyrotaxis.

    x' = u + V p,  θ' = a + ω / 2 + λ n·E p + gyrotaxis sin(up − θ),  λ = (r² − 1) / (r² + 1).

    Parameters
    ----------
    aspect_ratio : float
        r, the length divided by the width.
    gyrotaxis : float
        1 / (2 B), where B is the gyrotactic reorientation time.
    up : float
        The preferred heading, in degrees counterclockwise from +x.
    """

    aspect_ratio: float = Field(default=2.0, gt=0)
    gyrotaxis: Rate = Field(default=0.0, ge=0)
    up: Degrees = 90.0

    def rates(self, state: Any, control: Any, water: Any) -> tuple[Any, ...]:
        cos, sin = np.cos(state.theta), np.sin(state.theta)
        elongation = (self.aspect_ratio**2 - 1) / (self.aspect_ratio**2 + 1)  # λ
        spin = (water.dv_dx - water.du_dy) / 2
        shear, stretch = (water.dv_dx + water.du_dy) / 2, water.dv_dy - water.du_dx
        strain = shear * (cos * cos - sin * sin) + stretch * cos * sin  # n·E p
        reorientation = self.gyrotaxis * np.sin(self.up * np.pi / 180 - state.theta)
        return (
            water.u + self.speed * cos,
            water.v + self.speed * sin,
            control.turn_rate + spin + elongation * strain + reorientation,
        )

    def top_speed(self) -> float:
        return self.speed

    def longest_step(self) -> float:
        return 0.5 / self.gyrotaxis if self.gyrotaxis else np.inf


@swimmer
class Inertial(Swimmer):
    """A swimmer whose velocity w relaxes toward that of a point swimmer.

    x' = w,  w' = (u + V p − w) / τ,  θ' = a. It has no `top_speed`, since it moves through the
    water faster than V when it coasts out of a fast current.

    Parameters
    ----------
    response_time : float
        The relaxation time τ.
    """

    extra_states: ClassVar[tuple[str, ...]] = ("velocity_x", "velocity_y")
    dimensional: ClassVar[tuple[str, ...]] = ("response_time",)
    response_time: Duration = Field(default=0.2, gt=0)

    def rates(self, state: Any, control: Any, water: Any) -> tuple[Any, ...]:
        return (
            state.velocity_x,
            state.velocity_y,
            control.turn_rate,
            (water.u + self.speed * np.cos(state.theta) - state.velocity_x) / self.response_time,
            (water.v + self.speed * np.sin(state.theta) - state.velocity_y) / self.response_time,
        )

    def initial(self, state: Any, water: Any) -> tuple[Any, ...]:
        """Return the equilibrium velocity u + V p."""
        cos, sin = np.cos(state.theta), np.sin(state.theta)
        return water.u + self.speed * cos, water.v + self.speed * sin

    def longest_step(self) -> float:
        return self.response_time / 2


@swimmer
class Undulating(Swimmer):
    """A reduced model of a fish, whose extra states are its surge speed s and its yaw rate r.

    Its actions are the body's bend κ and the tail beat's relative amplitude b::

        x' = u + s p,  θ' = r,
        s' = (V b² / (1 + bend_drag κ²) − s) / surge_time,
        r' = (κ (beat_turning b + glide_turning s) + spin ω / 2 + strain n·E p − r) / yaw_time.

    The defaults are fitted to the fish of `WakeFish-v0` in the Re 400 wake; see `reduce_fish`.
    """

    extra_states: ClassVar[tuple[str, ...]] = ("surge", "yaw")
    dimensional: ClassVar[tuple[str, ...]] = (
        "surge_time",
        "yaw_time",
        "beat_turning",
        "glide_turning",
    )
    surge_time: Duration = Field(default=1.08, gt=0)
    yaw_time: Duration = Field(default=0.118, gt=0)
    bend_drag: float = Field(default=0.009, ge=0)
    beat_turning: Rate = Field(default=0.625, ge=0)
    glide_turning: float = Field(default=0.706, ge=0)
    spin: float = Field(default=0.66, ge=0)
    strain: float = Field(default=0.633, ge=0)

    def controls(self) -> list[Control]:
        return [Control("bend", -2.0, 2.0), Control("beat", 0.0, 1.0, nominal=0.9)]

    def rates(self, state: Any, control: Any, water: Any) -> tuple[Any, ...]:
        cos, sin = np.cos(state.theta), np.sin(state.theta)
        shear, stretch = (water.dv_dx + water.du_dy) / 2, water.dv_dy - water.du_dx
        flow_yaw = self.strain * (shear * (cos * cos - sin * sin) + stretch * cos * sin)
        flow_yaw += self.spin * (water.dv_dx - water.du_dy) / 2
        commanded_yaw = control.bend * (
            self.beat_turning * control.beat + self.glide_turning * state.surge
        )
        steady_surge = self.speed * control.beat**2 / (1 + self.bend_drag * control.bend**2)
        return (
            water.u + state.surge * cos,
            water.v + state.surge * sin,
            state.yaw,
            (steady_surge - state.surge) / self.surge_time,
            (commanded_yaw + flow_yaw - state.yaw) / self.yaw_time,
        )

    def top_speed(self) -> float:
        return self.speed

    def longest_step(self) -> float:
        return min(self.surge_time, self.yaw_time)
