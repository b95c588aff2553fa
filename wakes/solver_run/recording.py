"""Frames of ψ and p from a running simulation, and the splines that are fitted to them."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from solver.case import Case
from solver.common.checkpoints import State, StreamedArray
from solver.common.machine import get_memory_limits
from solver.errors import ComputationError
from solver.mesh.boxes import IndexBox, merge_boxes
from solver.mesh.grids import NestedGrids
from solver.pressure import PressureSolver
from solver.simulation import Simulation
from wakes.fields import ScalarSplines, VectorSplines
from wakes.preprocessing.axes import compute_cubic_weights
from wakes.splines import Grid, fit_scalar_field, fit_vector_field

# Thin filaments in the near wake need closely spaced frames, but a long record cannot afford them.
FRAME_INTERVAL, MAX_RECORD_INTERVAL = 0.05, 0.125
TARGET_FRAME_COUNT = 800  # sets a record's frame interval, between those two limits
DENSE_DURATION = 36.0  # for which every frame is kept: two periods of two slow cycles each
RECORD_DURATION = 100.0  # of a wake that does not repeat: an episode's 59.5, and a range of starts
MIN_RECORD_DURATION = 70.0  # on the time scale of the largest body, if there are smaller ones too
# Cells of the layer that covers the domain: at the wake's resolution, and if it must be coarser.
MAX_BASE_CELLS, MAX_COARSE_BASE_CELLS = 80_000, 25_000
MAX_MOVING_LAYER_CELLS = 40_000  # of a fine layer around a moving body; a larger one is coarsened
# The layers around each body: levels above the wake's, then the margin and the downstream length
# in breadths. They are the wake, the near wake and the boundary layer.
BODY_LAYERS = (0, 6, 150), (1, 1, 3), (3, 0.35, 0)
MOVING_WALL_MARGIN = 0.2  # in breadths around a swept region, where frames are not compared
BYTES_PER_VALUE = 20  # float32 ψ and p in a frame, and then u, v and p in the flow
PSI, P = 0, 1  # the quantities of a frame

Layer = tuple[int, IndexBox]  # a mesh level, and a box on it
Fields = tuple[VectorSplines, ScalarSplines]  # velocity and pressure


def get_record_duration(case: Case) -> float:
    """Return the duration to store of a wake that does not repeat."""
    max_scale = max(case.size, case.time_scale)
    default = max(RECORD_DURATION * case.min_time_scale, MIN_RECORD_DURATION * max_scale)
    run_time = case.end_time or math.inf
    max_duration = run_time if case.is_aperiodic else run_time / 2
    return case.record_time or min(round(default, 9), max_duration)


def choose_layers(case: Case) -> list[Layer]:
    """Return the layers to store, coarsest first: the domain, and then `BODY_LAYERS`."""
    grids = case.grids
    wake_level = min(_choose_wake_level(grids, envelope.breadth) for envelope in case.envelopes)
    base_level = wake_level
    while base_level and grids.get_domain(base_level).cell_count > (
        MAX_BASE_CELLS if base_level == wake_level else MAX_COARSE_BASE_CELLS
    ):
        base_level -= 1

    regions = defaultdict(list)  # (bounds, margin), by level
    for extra_levels, margin, length in BODY_LAYERS:
        for body, envelope in zip(case.bodies, case.envelopes, strict=True):
            (left, *other_sides), breadth = envelope.region.bounds, envelope.breadth
            region = (left - length * breadth * bool(case.stream), *other_sides), margin * breadth
            level = min(_choose_wake_level(grids, breadth) + extra_levels, grids.finest)
            while (
                body.moves
                and extra_levels
                and level
                and grids.get_covering_box(level, *region).cell_count > MAX_MOVING_LAYER_CELLS
            ):
                level -= 1
            regions[level].append(region)

    layers = [(base_level, grids.get_domain(base_level))]
    for level in sorted(level for level in regions if level > base_level):
        parent_level = layers[-1][0]  # each box consists of whole cells of the layer below
        boxes = [grids.get_covering_box(parent_level, *region) for region in regions[level]]
        layers += [
            (level, IndexBox(*(side << level - parent_level for side in box)))
            for box in merge_boxes(boxes, 0)
        ]
    return layers


def _choose_wake_level(grids: NestedGrids, breadth: float) -> int:
    """Return the level with about eight cells across `breadth`, which resolves its vortices."""
    return min(max(math.ceil(math.log2(7 * grids.root_spacing / breadth)), 0), grids.finest)


class Recording:
    """A sliding window of frames. Only rank 0 holds their values.

    Attributes
    ----------
    times
        The time of each frame.
    frames
        For each time and each of `layers`, ψ and p with shape (2, rows, columns).
    dense_duration, retained_duration
        The age up to which every frame is kept, and that up to which some are.
    """

    def __init__(self, simulation: Simulation) -> None:
        case, self.simulation = simulation.case, simulation
        self.grids, self.layers = case.grids, choose_layers(case)
        self.layer_grids = [self._get_layer_grid(*layer) for layer in self.layers]
        self.pressure = PressureSolver(simulation)
        self.times: list[float] = []
        self.frames: list[list[np.ndarray]] = []

        self.record_duration = get_record_duration(case)
        max_interval = MAX_RECORD_INTERVAL * case.min_time_scale
        period_interval = min((case.period or 0) / TARGET_FRAME_COUNT, max_interval)
        self.frame_interval = max(FRAME_INTERVAL * case.min_time_scale, period_interval)
        self.record_interval = min(
            max(self.record_duration / TARGET_FRAME_COUNT, self.frame_interval), max_interval
        )
        self.dense_duration = DENSE_DURATION * case.time_scale
        if case.period:  # enough to compare two loops of two periods each
            self.dense_duration = min(self.dense_duration, 5.2 * case.period)
        self.retained_duration = max(self.record_duration + (case.period or 0), self.dense_duration)

        # A wall moves a few cells between frames, which blurs it. The forces test that region.
        swept_regions = [
            envelope.region
            for body, envelope in zip(case.bodies, case.envelopes, strict=True)
            if body.moves
        ]
        blurred = shapely.union_all(swept_regions).buffer(MOVING_WALL_MARGIN * case.breadth)
        self.compared_masks = [
            ~shapely.contains_xy(blurred, x[:, None], y) for x, y in self.layer_grids
        ]
        memory = simulation.backend.run_on_root(lambda: min(get_memory_limits().values()))
        cell_count = sum(box.cell_count for _, box in self.layers)
        self.max_frame_count = memory / (BYTES_PER_VALUE * cell_count)

    def record_frame(self, is_last: bool = False) -> None:
        """Add a frame if one is due or `is_last`, and thin out the older ones. Collective."""
        t, mesh, times = self.simulation.time, self.pressure.mesh, self.times
        if times and t < times[-1] + self.frame_interval and not is_last:
            return
        if len(times) > self.max_frame_count:
            raise ComputationError(
                f"the record fills the memory after {t - times[0]:.3g} units of time; "
                "set a shorter `record_time`, or use a smaller domain"
            )
        self.pressure.solve()
        frame = []
        for level, box in self.layers:
            rows = box.rows if mesh.backend.rank == 0 else range(0)
            frame.append(mesh.sample_finest(level, rows, box.columns, 0.0))
        times.append(t)
        self.frames.append(frame)

        first_dense = bisect.bisect(times, t - self.dense_duration)
        for k in reversed(range(max(1, first_dense - 4), first_dense)):
            if times[k + 1] - times[k - 1] < 1.5 * self.record_interval:
                del times[k], self.frames[k]
        while len(times) > 4 and times[3] < t - self.retained_duration:
            del times[0], self.frames[0]

    def measure_mismatch(self, lag: float, duration: float) -> float:
        """Return the largest difference between velocities `lag` apart, over the last `duration`.

        It is in units of the reference speed, and infinite if the frames do not reach back so far.
        """
        if lag + duration > min(self.times[-1] - self.times[0], self.dense_duration):
            return math.inf
        changes = (
            self._measure_layer_change(layer, t, lag)
            for t in self.times[-1] - np.linspace(0, duration, 12 if duration else 1)
            for layer in range(len(self.layers))
        )
        return max(changes) / self.simulation.case.reference_speed

    def fit_steady_fields(self) -> Fields:
        """Fit the latest frame."""
        return self._fit_fields(
            lambda layer, _, quantity: self.frames[-1][layer][quantity], 1, 0.0, False
        )

    def fit_periodic_fields(self, period: float, end: float) -> Fields:
        """Fit the period before `end`, blended with the one before it so that it has no seam."""
        count = math.ceil(period / self._latest_interval - 1e-6)

        def get_values(layer: int, frame: int, quantity: int) -> np.ndarray:
            return blend_periods(
                lambda t: self._interpolate_frames(layer, t, quantity), frame / count, period, end
            )

        return self._fit_fields(get_values, count, period / count, True)

    def fit_record_fields(self, end: float) -> Fields:
        """Fit the `record_duration` before `end`."""
        duration = self.record_duration
        count = max(3, round(duration / max(self.record_interval, self._latest_interval)))

        def get_values(layer: int, frame: int, quantity: int) -> np.ndarray:
            return self._interpolate_frames(layer, end - (1 - frame / count) * duration, quantity)

        return self._fit_fields(get_values, count + 1, duration / count, False)

    def state_dict(self) -> State:
        frames = [list(map(StreamedArray.from_array, frame)) for frame in self.frames]
        return {"times": self.times, "frames": frames}

    def load_state_dict(self, state: State) -> None:
        is_root = self.simulation.backend.rank == 0
        self.times = state["times"]
        self.frames = [[layer[:] for layer in frame if is_root] for frame in state["frames"]]

    @property
    def _latest_interval(self) -> float:
        return self.times[-2] - self.times[-3]  # the final frame may have been early

    def _measure_layer_change(self, layer: int, t: float, lag: float) -> float:
        later, earlier = (self._interpolate_frames(layer, time, PSI) for time in (t, t - lag))
        change = self._compute_velocity(layer, later - earlier)
        squares = change[..., 0] ** 2 + change[..., 1] ** 2
        return math.sqrt(squares.max(where=self.compared_masks[layer], initial=0))

    def _interpolate_frames(self, layer: int, t: float, quantity: int) -> np.ndarray:
        """Evaluate the cubic through the four frames nearest to `t`."""
        first = min(max(bisect.bisect_left(self.times, t) - 2, 0), len(self.times) - 4)
        times = np.array(self.times[first : first + 4])
        _, (weights,) = compute_cubic_weights(times, np.array([t]))
        a, b, c, d = (
            weight * self.frames[k][layer][quantity]
            for k, weight in enumerate(weights.tolist(), first)
        )
        return a + b + c + d

    def _compute_velocity(self, layer: int, psi: np.ndarray) -> np.ndarray:
        """Return (∂ψ/∂y, −∂ψ/∂x) by sixth-order differences, with shape (rows, columns, 2)."""
        padded = np.pad(psi, 3, "reflect", reflect_type="odd")  # exact at a free-slip wall

        def difference_rows(p: np.ndarray) -> np.ndarray:
            return 45 * (p[4:-2] - p[2:-4]) - 9 * (p[5:-1] - p[1:-5]) + (p[6:] - p[:-6])

        u, v = difference_rows(padded[3:-3].T).T, -difference_rows(padded[:, 3:-3])
        return np.stack([u, v], axis=-1) / (60 * self.grids.get_spacing(self.layers[layer][0]))

    def _get_layer_grid(self, level: int, box: IndexBox) -> Grid:
        left, right, bottom, top = self.grids.get_extent(level, box)
        return Grid(
            np.linspace(left, right, len(box.rows)), np.linspace(bottom, top, len(box.columns))
        )

    def _fit_fields(
        self,
        get_values: Callable[[int, int, int], np.ndarray],
        frame_count: int,
        frame_interval: float,
        is_periodic: bool,
    ) -> Fields:
        """Fit splines to `get_values(layer, frame, quantity)`."""

        def get_velocity(layer: int, frame: int) -> np.ndarray:
            return self._compute_velocity(layer, get_values(layer, frame, PSI))

        def get_pressure(layer: int, frame: int) -> np.ndarray:
            return get_values(layer, frame, P)

        timing = frame_count, frame_interval, is_periodic
        velocity = fit_vector_field(self.layer_grids, get_velocity, *timing)
        pressure = fit_scalar_field(self.layer_grids, get_pressure, *timing)
        return velocity._replace(constant=(-self.simulation.case.stream, 0.0)), pressure


def blend_periods(
    get_value: Callable[[Any], np.ndarray], phase: Any, period: float, end: float
) -> np.ndarray:
    """Return a history's value at `phase`, from 0 to 1, of a seamless loop.

    The loop fades linearly from the period before `end` to the period before that one.
    """
    t = end - (1 - phase) * period
    return (1 - phase) * get_value(t) + phase * get_value(t - period)
