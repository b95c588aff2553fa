"""`perturbed`: a flow with random eddies added, as a model of forecast error.

The eddies have the streamfunction  ψ = tanh²(d / size) Σ cos(k·x + ω t + φ),  where d is the
clearance. They are therefore divergence-free, and vanish on obstacles. With normally distributed k
and ω, the sum's autocorrelation is exp(−r² / 2 size² − τ² / 2 lifetime²).
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from solver.common.quantities import convert_quantity, has_unit
from solver.errors import InputError
from wakes.catalog import load
from wakes.fields import VectorSplines
from wakes.flow import Flow
from wakes.projection import GlobeSplines, Limits, project_limits
from wakes.splines import Grid, fit_vector_field, get_frame_timing
from wakes.transforms.margins import extend_capped_distance

MODE_COUNT = 400  # terms in the sum, whose correlation has a sampling error of about 1 / √count
NODES_PER_SIZE = 6  # the resolution of the eddies' grid
MAX_VALUES = 100_000_000  # nodes × frames; the eddies then take 800 MB
STREET_CELL, STREET_FRAMES = 1 / 16, 64  # the resolution at which the analytic street is gridded


def perturbed(
    flow: Flow | str | Path,
    rms: float | str,
    size: float | str,
    lifetime: float | str = math.inf,
    seed: int = 0,
    bounds: Limits | None = None,
) -> Flow:
    """Return a flow with random, divergence-free eddies added.

    The eddies share the flow's frames, so they are steady or periodic if the flow is. In a flow
    with SI units, `rms`, `size` and `lifetime` may be strings with a unit, such as "10 cm/s".

    Parameters
    ----------
    flow
        A flow, or anything that `wakes.load` accepts.
    rms
        The eddies' root-mean-square speed over all the fluid and all times.
    size
        Their correlation length.
    lifetime
        Their correlation time. It is raised to the interval between frames if it is shorter.
    seed
        The seed of the random modes.
    bounds
        The part of an unbounded flow to keep: x min, x max, y min, y max. It is required for such a
        flow, and not allowed for any other.

    Returns
    -------
    Flow
        The sum, which has no pressure.
    """
    flow = load(flow)
    if any(map(has_unit, (rms, size, lifetime))) and flow.unit_system != "SI":
        raise InputError(
            "`rms`, `size` or `lifetime` has a unit, but this flow is not in metres; give numbers"
        )
    speed, length, correlation_time = (
        convert_quantity(rms, "m/s"),
        convert_quantity(size, "m"),
        convert_quantity(lifetime, "s"),
    )
    if not (0 <= speed < math.inf and 0 < length < math.inf and correlation_time > 0 and seed >= 0):
        raise InputError(
            f"the eddies have rms = {rms}, size = {size}, lifetime = {lifetime} and seed = {seed}; "
            "give a size and a lifetime above 0, and the others 0 or more"
        )
    settings = build_perturbed_settings(
        flow.settings, speed, length, correlation_time, seed, bounds
    )
    if not np.isfinite(flow.bounds).all():
        flow = _crop_unbounded_flow(flow, bounds)
    elif bounds is not None:
        raise InputError(f"this flow has its own bounds, {flow.bounds}; omit `bounds`")
    base = flow.field.splines if isinstance(flow.field, GlobeSplines) else flow.field
    assert isinstance(base, VectorSplines)

    frame_count, frame_interval, _ = get_frame_timing(base)
    grid = _build_eddy_grid(flow, length, frame_count)
    is_fluid, compute_velocity = _create_eddies(
        flow, grid, length, max(correlation_time, frame_interval), seed
    )
    mean_squares = np.empty(frame_count)

    def compute_frame(_: int, frame: int) -> np.ndarray:
        velocity = compute_velocity(frame * frame_interval)
        mean_squares[frame] = (velocity[is_fluid] ** 2).sum(axis=1).mean()
        return velocity

    # The eddies become one more layer of the flow's splines.
    eddies = fit_vector_field([grid], compute_frame, frame_count, frame_interval, base.periodic)
    eddies.layers["start"] += len(base.coefficients)
    coefficients = eddies.coefficients * np.float32(speed / math.sqrt(mean_squares.mean()))
    total = base._replace(
        layers=np.append(base.layers, eddies.layers),
        coefficients=np.append(base.coefficients, coefficients),
    )
    field = flow.field._replace(splines=total) if isinstance(flow.field, GlobeSplines) else total
    return dataclasses.replace(flow, name="", field=field, pressure_field=None, settings=settings)


def build_perturbed_settings(
    settings: dict[str, Any],
    rms: float,
    size: float,
    lifetime: float,
    seed: int,
    bounds: Limits | None,
) -> dict[str, Any]:
    """Return the settings that `perturbed` gives a flow with `settings`, without computing it."""
    eddies: dict[str, Any] = {"rms": float(rms), "size": float(size), "seed": int(seed)}
    eddies |= {"lifetime": float(lifetime)} if lifetime < math.inf else {}
    eddies |= {} if bounds is None else {"bounds": np.asarray(bounds, float).tolist()}
    return settings | {"errors": [*settings.get("errors", ()), eddies]}


def _crop_unbounded_flow(flow: Flow, bounds: Limits | None) -> Flow:
    """Return the part of a street, a uniform stream or a tiled flow within `bounds`, as splines."""
    if bounds is None or np.shape(bounds) != (4,) or min(np.diff(bounds)[::2]) <= 0:
        raise InputError(
            f"this flow has no edge, and `bounds` is {bounds}; give (x min, x max, y min, y max)"
        )
    field = flow.field
    if not isinstance(field, VectorSplines):
        tile = flow.splines  # a tiled flow keeps its resolution
        cell = 1 / tile.layers[0]["per_dx"] if tile else STREET_CELL
        interval_count = tile.frames if tile else STREET_FRAMES * (not flow.steady)
        frame_count, frame_interval = (
            max(interval_count + (not flow.period), 1),
            (flow.period or flow.duration or 0) / max(interval_count, 1),
        )
        grid = _build_uniform_grid(bounds, cell, cell)
        _check_value_count(len(grid.x) * len(grid.y) * frame_count, "give smaller bounds")

        def sample_frame(_: int, frame: int) -> np.ndarray:
            velocity = flow.velocity(grid.x, grid.y[:, None], frame * frame_interval)
            return velocity.T - flow.field.constant

        field = fit_vector_field(
            [grid], sample_frame, frame_count, frame_interval, bool(flow.period)
        )
        field = field._replace(constant=flow.field.constant)
    left, right, bottom, top = map(float, bounds)
    return dataclasses.replace(flow, field=field, bounds=(left, right, bottom, top))


def _build_eddy_grid(flow: Flow, size: float, frame_count: int) -> Grid:
    """Return a grid in user coordinates, padded since a swimmer's last step may leave the flow."""
    left, right, bottom, top = flow.bounds
    west, east, south, north = project_limits(flow.projection, flow.bounds)
    x_size, y_size = size * (right - left) / (east - west), size * (top - bottom) / (north - south)
    node_count = NODES_PER_SIZE**2 * ((east - west) / size + 2) * ((north - south) / size + 2)
    _check_value_count(node_count * frame_count, "give a larger size")
    x_size, y_size = min(x_size, (right - left) / 4), min(y_size, (top - bottom) / 4)
    limits = left - x_size, right + x_size, bottom - y_size, top + y_size
    return _build_uniform_grid(limits, x_size / NODES_PER_SIZE, y_size / NODES_PER_SIZE)


def _build_uniform_grid(limits: Limits, dx: float, dy: float) -> Grid:
    spans = (*limits[:2], dx), (*limits[2:], dy)
    return Grid(*(np.linspace(a, b, math.ceil((b - a) / step) + 1) for a, b, step in spans))


def _check_value_count(count: float, remedy: str) -> None:
    if count > MAX_VALUES:
        raise InputError(
            f"the eddies need {count:.2g} nodes × frames, over the limit of {MAX_VALUES:,}; "
            f"{remedy}"
        )


def _create_eddies(
    flow: Flow, grid: Grid, size: float, lifetime: float, seed: int
) -> tuple[np.ndarray, Callable[[float], np.ndarray]]:
    """Return the mask (x, y) of fluid nodes, and the unnormalised velocity (x, y, 2) at a time."""
    rng = np.random.default_rng(seed)
    kx, ky = rng.normal(0, 1 / size, (2, MODE_COUNT))
    omega = rng.normal(size=MODE_COUNT) / lifetime
    phase = rng.uniform(0, math.tau, MODE_COUNT)
    west, east = project_limits(flow.projection, flow.bounds)[:2]
    # Round the modes to harmonics of any period in space or time.
    if flow.is_global:
        kx = np.round(kx * (east - west) / math.tau) * math.tau / (east - west)
    if flow.period:
        omega = np.round(omega * flow.period / math.tau) * math.tau / flow.period

    x = grid.x * (east - west) / np.ptp(flow.bounds[:2])  # projected, but never wrapped
    y = np.asarray(flow.projection.project(flow.bounds[0], grid.y)[1])
    clipped_x, clipped_y = grid.x.clip(*flow.geometry.x_range), grid.y.clip(*flow.bounds[2:])

    @functools.lru_cache(maxsize=1)
    def compute_clearance_and_taper(t: float) -> tuple[np.ndarray, Any]:
        clearance = flow.clearance(clipped_x[:, None], clipped_y, min(t, flow.end))
        if not len(flow.obstacles.layers):
            return clearance, 1.0
        return clearance, np.tanh(extend_capped_distance(clearance, x, y, size).clip(0) / size) ** 2

    is_inside = (clipped_x == grid.x)[:, None] & (clipped_y == grid.y)
    is_fluid = (compute_clearance_and_taper(0.0)[0] > 0) & is_inside
    x_modes, y_modes = np.exp(1j * np.outer(x, kx)), np.exp(1j * np.outer(ky, y))

    def compute_velocity(t: float) -> np.ndarray:
        taper = compute_clearance_and_taper(t * flow.obstacles_move)[1]
        psi = taper * (x_modes * np.exp(1j * (omega * t + phase)) @ y_modes).real
        dpsi_dx, dpsi_dy = np.gradient(psi, x, y)
        scale = flow.projection.get_scale(y)
        return np.stack([-dpsi_dy * scale, dpsi_dx * scale], axis=-1)

    return is_fluid, compute_velocity
