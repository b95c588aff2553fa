"""`GriddedSource`: the output of every reader, and the input of `assembly.assemble_flow`."""

import dataclasses
import datetime
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Literal, NamedTuple, get_args

import numpy as np

from solver.errors import InputError

DistanceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # at (x, y); negative in a solid
Zeros = Literal["missing", "water"]
Holes = Literal["solid", "gap"]


@dataclasses.dataclass(frozen=True)
class MissingDataOptions:
    """The user's options for missing data; see docs/reference/missing-data.md.

    The `repr` of non-default options is part of an imported flow's hash.
    """

    zeros: Zeros | None = None
    holes: Holes | None = None
    max_fill_error: float = 0.15  # as a fraction of the rms speed

    def __post_init__(self) -> None:
        for name, choices in ("zeros", get_args(Zeros)), ("holes", get_args(Holes)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"`{name}={value!r}` is not valid; give {' or '.join(choices)}")
        if not (isinstance(self.max_fill_error, Real) and self.max_fill_error >= 0):
            raise InputError(
                f"`max_fill_error={self.max_fill_error!r}` is not valid; "
                "give a fraction of the rms speed, such as 0.3"
            )


class GridFrames(NamedTuple):
    """Velocities on a rectilinear grid, whose axes may be non-uniform and may decrease."""

    x: np.ndarray
    y: np.ndarray
    # Returns u and v for a frame index, each of shape (y, x), with NaN for invalid values. Frames
    # are requested in order, possibly in several passes, so a reader need not hold them all.
    read: Callable[[int], tuple[np.ndarray, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class GriddedSource:
    """Gridded velocities, with everything that their source states about them.

    Attributes
    ----------
    frames
        The grid that covers the whole domain, and its velocities.
    t
        The increasing times of the frames; None for a steady flow.
    units
        The key of `wakes.flow.UNITS` that all values are already in.
    on_globe
        Whether x and y are longitude and latitude, and u and v point east and north.
    epoch
        The date of the first frame in UTC, if the source has dates.
    period
        The period, if the source states one.
    solid, fluid
        Masks (y, x) of the nodes that the source states to be land or a body, and to be fluid
        whether or not they have data.
    land_is_marked
        Whether all land is in `solid` or is NaN, so that persistent zeros are velocities.
    fills_with_zeros
        Whether such sources write 0 for missing data, as ocean models do.
    missing_data
        The user's options.
    moving
        If the obstacles move, a mask or a distance function for each frame. `frames.read` must then
        return values inside the bodies too; see `extension.extend_into_body`.
    distance
        The signed distance to fixed walls, if the source knows them exactly.
    finer_layers
        Finer uniform grids over parts of the domain, the coarsest first.
    measured
        Whether the data come from PIV or a similar method, so that single vectors may be spurious.
    exact
        Whether to accept every finite value, and the period, without tests.
    identity
        Returns a hash of the reader's input, for a reader whose arithmetic may round differently on
        another machine. It is called after all frames have been read.
    notes
        Sentences that tell the user how the source was interpreted.
    """

    frames: GridFrames
    t: np.ndarray | None = None
    units: str = ""
    on_globe: bool = False
    epoch: datetime.datetime | None = None
    period: float | None = None
    solid: np.ndarray | None = None
    fluid: np.ndarray | None = None
    land_is_marked: bool = False
    fills_with_zeros: bool = False
    missing_data: MissingDataOptions = MissingDataOptions()
    moving: np.ndarray | Sequence[DistanceFunction] = ()
    distance: DistanceFunction | None = None
    finer_layers: Sequence[GridFrames] = ()
    measured: bool = False
    exact: bool = False
    identity: Callable[[], str] | None = None
    notes: Sequence[str] = ()

    def format_time(self, t: float) -> str:
        """Return the date at the time `t` after the first frame, or "t = …" without dates."""
        if self.epoch is None:
            return f"t = {t:g}"
        return (self.epoch + datetime.timedelta(seconds=round(t))).isoformat(timespec="minutes")
