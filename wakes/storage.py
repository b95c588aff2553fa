"""Reads and writes wake files. docs/reference/files.md describes the format.

`Flow.save` calls this module, so readers return the arguments of a `Flow` and not the object.
"""

import datetime
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from solver.common.provenance import Provenance
from solver.common.storage import create_result, open_result, read_provenance
from wakes.fields import LAYER_DTYPE, ScalarSplines, TiledSplines, VectorSplines
from wakes.kinds import FlowKind
from wakes.projection import GlobeSplines, Mercator
from wakes.sampler import VelocityField
from wakes.street import Street

if TYPE_CHECKING:
    from wakes.flow import Flow


def write_flow(flow: Flow, path: Path, force: bool = False) -> None:
    """Write a `Flow` as a wake file, subject to the overwrite rule of `create_result`."""
    with create_result(path, Provenance("wake", flow.settings, flow.code), force) as file:
        write_flow_group(file, flow)


def read_flow_fields(path: Path) -> dict[str, Any]:
    """Return the arguments of the `Flow` in a wake file."""
    with open_result(path, "wake") as file:
        return {"name": str(path.resolve())} | read_flow_group(file)


def write_flow_group(group: h5py.Group, flow: Flow) -> None:
    """Write a `Flow` into `group`, except for its name and its provenance."""
    extent = {
        "period": flow.period,
        "duration": flow.duration,
        "bounds": flow.bounds,
        "units": flow.unit_system,
        "epoch": flow.epoch and flow.epoch.isoformat(),
    }
    group.attrs.update(extent=json.dumps(extent), results=json.dumps(flow.results))
    _write_field(group.create_group("velocity"), flow.field)
    _write_field(group.create_group("obstacles"), flow.obstacles)
    if flow.pressure_field:
        _write_field(group.create_group("pressure"), flow.pressure_field)
    group.create_group("tables").update(flow.tables)


def read_flow_group(group: h5py.Group) -> dict[str, Any]:
    """Return the arguments of the `Flow` in `group`, except for its name."""
    extent, provenance = json.loads(group.attrs["extent"]), read_provenance(group)
    field = _read_field(group["velocity"])
    splines, epoch = getattr(field, "splines", field), extent.get("epoch")
    time_span = extent["period"] or extent["duration"] or 0.0
    frame_count = getattr(splines, "frames", 0)
    if frame_count and not math.isclose(time_span * splines.frame_rate, frame_count):
        raise ValueError("the frame count does not match the period or duration")
    return {
        "field": field,
        "period": extent["period"],
        "duration": extent["duration"],
        "bounds": tuple(extent["bounds"]),
        "obstacles": _convert_to_scalar(_read_field(group["obstacles"])),
        "pressure_field": _read_field(group["pressure"]) if "pressure" in group else None,
        "settings": provenance.settings,
        "code": provenance.code,
        "kind": FlowKind.from_settings(provenance.settings),
        "unit_system": extent.get("units", ""),
        "epoch": epoch and datetime.datetime.fromisoformat(epoch),
        "results": json.loads(group.attrs["results"]),
        "tables": {name: table[:] for name, table in group["tables"].items()},
    }


def _write_field(group: h5py.Group, field: VelocityField | ScalarSplines) -> None:
    """The field names of the named tuples are the keys in the file."""
    if isinstance(field, GlobeSplines):
        group.attrs["mercator"], field = field.projection, field.splines
    if isinstance(field, TiledSplines):
        group.attrs.update(tile=field.tile, repeats=field.repeats, top_speed=field.top_speed)
        field = field.splines
    group.attrs["street"] = isinstance(field, Street)
    for name, value in field._asdict().items():
        if name == "wraps" and not value:  # only global flows have this attribute
            continue
        (group if isinstance(value, np.ndarray) else group.attrs)[name] = value


def _read_field(group: h5py.Group) -> Any:
    constant = group.attrs["constant"].tolist()
    if group.attrs["street"]:
        default = Street.from_parameters()  # version 1 stored no parameters, and had only this one
        names = default._fields[1:]
        parameters = (float(group.attrs.get(name, getattr(default, name))) for name in names)
        return Street._make([tuple(constant), *parameters])
    spline_arguments = (
        group["layers"][:].astype(LAYER_DTYPE),
        np.asarray(group["coefficients"], np.float32),
        int(group.attrs["frames"]),
        float(group.attrs["frame_rate"]),
        bool(group.attrs["periodic"]),
        bool(group.attrs.get("wraps", False)),
    )
    # The sampler does not check its indices, and version 1 has no checksum of its metadata.
    layers, coefficients, frame_count = spline_arguments[:3]
    time_coefficient_count = frame_count + 3 if frame_count else 1
    sizes = np.size(constant) * layers["rows"] * layers["columns"] * time_coefficient_count
    if [*layers["start"], coefficients.size] != [0, *np.cumsum(sizes)]:
        raise ValueError("the layers do not match the coefficients")
    if not isinstance(constant, list):
        return ScalarSplines(constant, *spline_arguments)
    splines = VectorSplines(tuple(constant), *spline_arguments)
    if "mercator" in group.attrs:
        return GlobeSplines(splines, Mercator(*group.attrs["mercator"].tolist()))
    if "tile" in group.attrs:
        tile, repeats = (tuple(group.attrs[name].tolist()) for name in ("tile", "repeats"))
        return TiledSplines(splines, tile, repeats, float(group.attrs["top_speed"]))
    return splines


def _convert_to_scalar(field: VectorSplines | ScalarSplines) -> ScalarSplines:
    """Version 1 stored the distance to the obstacles as the first of two components."""
    if isinstance(field, ScalarSplines):
        return field
    layers = field.layers.copy()
    layers["start"] //= 2
    return ScalarSplines(field.constant[0], layers, field.coefficients[::2].copy())
