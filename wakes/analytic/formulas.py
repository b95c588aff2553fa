"""Flows defined by a formula, which is sampled on finer grids until splines reproduce it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from solver.common.provenance import hash_json
from solver.common.registry import Registry, get_registry_name
from solver.errors import InputError
from wakes.fields import ScalarSplines
from wakes.flow import Flow
from wakes.kinds import FlowKind
from wakes.readers.arrays import from_arrays
from wakes.splines import fit_scalar_field, get_frame_timing, get_layer_grid
from wakes.transforms.tiling import tiled

# Interpolation errors, relative to the largest velocity. The maximum lies along the edges.
TARGET_ERROR = 1e-4  # refinement stops here
MAX_ERROR = 1e-2  # accepted on the largest grid, for a formula with kinks
MAX_NODES = 20_000_000  # in x, y and t together; the splines then take 160 MB
_INITIAL_CELL_COUNT = 16  # along each axis
_SAMPLE_COUNT = 4000  # random points at which the error is measured and the formula is hashed

VelocityFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]


@dataclasses.dataclass
class Formula:
    """A function from (x, y, t) to (u, v) or (u, v, p), with the arguments of `formula`."""

    velocity: VelocityFunction
    x: tuple[float, float]
    y: tuple[float, float]
    period: float | None = None
    duration: float | None = None
    tiled: str = ""

    def __post_init__(self) -> None:
        self.__module__ = self.velocity.__module__  # `is_built_in` reads this attribute

    def build_flow(self) -> Flow:
        """Fit splines, halving the step along each axis whose error at the midpoints is large."""
        name, time_span = get_registry_name(self.velocity), self.period or self.duration or 0.0
        low, high = np.array([self.x, self.y, (0, time_span)], float).T
        fractions = np.random.default_rng(0).random((_SAMPLE_COUNT, 3))
        velocities, pressures = np.split(
            self._evaluate_components(*(low + fractions * (high - low)).T), [2]
        )
        cell_counts = np.array(
            [_INITIAL_CELL_COUNT, _INITIAL_CELL_COUNT, _INITIAL_CELL_COUNT if time_span else 0]
        )
        while True:
            flow = self._fit_velocity(low, high, cell_counts)
            flow = tiled(flow, self.tiled) if self.tiled else flow
            node_fractions = np.floor(fractions * cell_counts) / np.maximum(cell_counts, 1)
            axis_errors = []
            for half_step in np.eye(3) * 0.5 / np.maximum(cell_counts, 1):
                points = (low + (node_fractions + half_step) * (high - low)).T
                exact = self._evaluate_velocity(*points)
                axis_errors.append(np.abs(flow.velocity(*points) - exact).max())
            errors = np.array(axis_errors) / (np.abs(velocities).max() or 1)
            needs_refinement = errors > max(TARGET_ERROR, errors.max() / 4)
            refined_counts = np.where(needs_refinement, 2 * cell_counts, cell_counts)
            if (refined_counts == cell_counts).all() or np.prod(refined_counts + 1) > MAX_NODES:
                break
            cell_counts = refined_counts
        if errors.max() > MAX_ERROR:
            raise InputError(
                f"the formula '{name}' has an interpolation error of {errors.max():.0%} on the "
                "finest grid; smooth its jumps and singular points, check its period, or give it a "
                "smaller domain"
            )
        settings = {"formula": name, "bounds": flow.tile, "period": self.period, "span": time_span}
        settings |= {"tiled": self.tiled} if self.tiled else {}
        # First moments of the samples identify the formula by its values, not by its source.
        moments = [f"{value:.6g}" for value in (velocities @ fractions).ravel()]
        return dataclasses.replace(
            flow,
            name=name,
            settings=settings,
            code={"formula": hash_json(moments)},
            pressure_field=self._fit_pressure(flow) if len(pressures) else None,
            kind=FlowKind.FORMULA,
        )

    def _fit_pressure(self, flow: Flow) -> ScalarSplines:
        """Fit the pressure on the velocity's grid and frames."""
        assert flow.splines
        grid = get_layer_grid(flow.splines, 0)
        frame_count, frame_interval, periodic = get_frame_timing(flow.splines)

        def evaluate_frame(_: int, frame: int) -> np.ndarray:
            t = np.array(frame * frame_interval)
            return self._evaluate_components(grid.x[:, None], grid.y, t)[2]

        return fit_scalar_field([grid], evaluate_frame, frame_count, frame_interval, periodic)

    def _fit_velocity(self, low: np.ndarray, high: np.ndarray, cell_counts: np.ndarray) -> Flow:
        """Fit splines on a uniform grid. Each argument has shape (3,), for x, y and t."""
        x, y, t = map(np.linspace, low, high, cell_counts + 1, strict=True)
        if not cell_counts[2]:
            return from_arrays(x, y, *self._evaluate_velocity(x, y[:, None], t), exact=True)
        u, v = self._evaluate_velocity(x, y[:, None], t[:, None, None])
        return from_arrays(x, y, u, v, t, period=self.period, exact=True)

    def _evaluate_velocity(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self._evaluate_components(x, y, t)[:2]

    def _evaluate_components(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return u, v and any p, broadcast and stacked along a new first axis."""
        x, y, t = np.broadcast_arrays(x, y, t)
        components = np.array(np.broadcast_arrays(x, *self.velocity(x, y, t))[1:], float)
        if not np.isfinite(components).all():
            raise InputError(
                f"the formula '{get_registry_name(self.velocity)}' is NaN or infinite in its "
                "domain; smooth it there, or give it a smaller domain"
            )
        return components


FORMULAS: Registry[Formula] = Registry("flow")


def formula(
    x: tuple[float, float],
    y: tuple[float, float],
    *,
    period: float | None = None,
    duration: float | None = None,
    tiled: str = "",
) -> Callable[[VelocityFunction], VelocityFunction]:
    """Return a decorator that registers a function as a flow, under the function's name.

    The function takes NumPy arrays x, y and t, and returns (u, v) or (u, v, p). `wakes.load` fits
    splines to it.

    Parameters
    ----------
    x, y
        The domain's limits along each axis.
    period
        The period, if the flow is periodic in time.
    duration
        The length of time, if the flow is a record. With neither, the flow is steady.
    tiled
        "x", "y" or "xy", if the domain repeats periodically along those axes.

    Returns
    -------
    callable
        The decorator, which returns the function unchanged.
    """
    if period is not None and duration is not None:
        raise InputError("a formula has a `period` or a `duration`, not both; omit one")

    def register_formula(velocity: VelocityFunction) -> VelocityFunction:
        if (name := get_registry_name(velocity)) in ("street", "uniform"):
            raise InputError(f"the flow '{name}' is built in; give your function another name")
        FORMULAS[name] = Formula(velocity, x, y, period, duration, tiled)
        return velocity

    return register_formula
