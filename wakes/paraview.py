"""Export of a flow as an XDMF time series for ParaView."""

import errno
import json
import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import contourpy
import h5py
import numpy as np

from solver.common import outputs
from solver.common.files import lock_output
from solver.common.interrupts import raise_if_interrupted
from solver.common.provenance import hash_json
from solver.common.storage import create_hdf5
from solver.errors import InputError
from wakes.catalog import load
from wakes.flow import UNITS, Flow
from wakes.splines import Grid, get_layer_grid

DATA_FILE, OUTLINES_FILE, SERIES_FILE = "series.h5", "bodies.vtu", "series.xdmf"
MAX_FRAME_COUNT = 5000
DEFAULT_FRAME_COUNT = 64  # for the vortex street, which has no frames of its own
BYTES_PER_NODE = 40  # in each frame, before compression
_VTK_LINE = 3  # the cell type
_UNBOUNDED_GRID = Grid(np.linspace(-24, 0, 385), np.linspace(-6, 6, 193))  # the paper's wake


def export_series(
    flow: Flow | str | Path, folder: str | Path, frames: int | None = None, force: bool = False
) -> list[Path]:
    """Write a flow as an XDMF series, with the outlines of any fixed bodies.

    Parameters
    ----------
    flow
        A flow, or anything that `wakes.load` accepts.
    folder
        The output directory, which can be moved afterwards.
    frames
        The number of frames; by default, as many as the flow stores. A steady flow has one.
    force
        Whether to replace files that came from anything else.

    Returns
    -------
    list of pathlib.Path
        The files written.
    """
    flow = load(flow)
    frame_count = _count_stored_frames(flow) if frames is None or flow.steady else frames
    if not 1 <= frame_count <= MAX_FRAME_COUNT:
        raise InputError(
            f"cannot export {frame_count} frames; set `frames` from 1 to {MAX_FRAME_COUNT}"
        )
    # The end of a period duplicates its start.
    times = np.linspace(0, flow.period or flow.duration or 0, frame_count, endpoint=not flow.period)
    directory, source_key = Path(folder).resolve(), get_series_key(flow)
    with lock_output(directory / SERIES_FILE):
        for name in DATA_FILE, OUTLINES_FILE, SERIES_FILE:
            outputs.check_replaceable(directory / name, source_key, force)
        byte_count = (frame_count + 1) * BYTES_PER_NODE * len(_build_mesh(flow)[0]) + 2**20
        if byte_count > shutil.disk_usage(directory).free:
            raise OSError(
                errno.ENOSPC, f"the series needs {byte_count / 1e6:.0f} MB, more than is free"
            )
        with outputs.create_output(directory / DATA_FILE, source_key, force) as temporary_path:
            with create_hdf5(temporary_path) as file:
                _write_data(file, flow, times)
                texts = {
                    OUTLINES_FILE: _format_outlines(flow),
                    SERIES_FILE: _format_series(file, flow),
                }
            for name in texts:  # so that old XML never describes the new data
                outputs.remove_output(directory / name)
        text_paths = [
            outputs.write_text(directory / name, text, source_key, force)
            for name, text in texts.items()
            if text
        ]
    return [directory / DATA_FILE, *text_paths]


def get_series_key(flow: Flow) -> str:
    """Return the source key of a flow's exported files; see `solver.common.outputs`."""
    return hash_json([flow.settings, flow.code])


def _count_stored_frames(flow: Flow) -> int:
    if flow.steady:
        return 1
    interval_count = flow.splines.frames if flow.splines else DEFAULT_FRAME_COUNT
    return min(interval_count + (flow.period is None), MAX_FRAME_COUNT)


def _write_data(file: h5py.File, flow: Flow, times: np.ndarray) -> None:
    """Write the mesh once, and the fields at each of `times`."""
    points, quads = _build_mesh(flow)
    x, y = points.T
    centres = points[quads].mean(axis=1)

    def write_array(name: str, values: np.ndarray) -> None:
        file.create_dataset(name, data=values, compression="gzip")

    write_array("times", times)
    write_array("points", _pad_to_3d(points))  # in double precision, for flows far from the origin
    write_array("quads", quads)
    for n, t in enumerate(times):
        raise_if_interrupted()
        write_array(f"velocity/{n}", _pad_to_3d(flow.velocity(x, y, t).T).astype(np.float32))
        write_array(f"vorticity/{n}", flow.vorticity(x, y, t).astype(np.float32))
        if flow.has_pressure:
            write_array(f"pressure/{n}", flow.pressure(x, y, t).astype(np.float32))
        if flow.obstacles_move or not n:
            write_array(f"clearance/{n}", clearance := flow.clearance(x, y, t).astype(np.float32))
            write_array(f"body/{n}", (clearance < 0).astype(np.int32))
        write_array(f"level/{n}", _find_refinement_levels(flow, centres, t))


def _format_series(file: h5py.File, flow: Flow) -> str:
    """Return the XDMF for the arrays in `file`, which must lie beside it as `DATA_FILE`."""

    def add_data_item(parent: Element, name: str) -> None:
        values = file[name]
        SubElement(
            parent,
            "DataItem",
            DataType="Float" if values.dtype.kind == "f" else "Int",
            Precision=str(values.dtype.itemsize),
            Dimensions=" ".join(map(str, values.shape)),
            Format="HDF",
        ).text = f"{DATA_FILE}:/{name}"

    root = Element("Xdmf", Version="3.0")
    domain = SubElement(root, "Domain")
    SubElement(domain, "Information", Name="wakenav", Value=json.dumps(_get_metadata(flow)))
    series = SubElement(
        domain, "Grid", Name="flow", GridType="Collection", CollectionType="Temporal"
    )
    cell_count = str(len(file["quads"]))
    # Each frame refers to the stored mesh. ParaView would also draw a separate Grid for the mesh.
    for n, t in enumerate(file["times"][:].tolist()):
        grid = SubElement(series, "Grid", Name="flow", GridType="Uniform")
        SubElement(grid, "Time", Value=repr(t))
        add_data_item(SubElement(grid, "Geometry", GeometryType="XYZ"), "points")
        add_data_item(
            SubElement(grid, "Topology", TopologyType="Quadrilateral", NumberOfElements=cell_count),
            "quads",
        )
        for name, attribute_type, centring in (
            (f"velocity/{n}", "Vector", "Node"),
            (f"vorticity/{n}", "Scalar", "Node"),
            *[(f"pressure/{n}", "Scalar", "Node")] * flow.has_pressure,
            (f"body/{n * flow.obstacles_move}", "Scalar", "Node"),
            (f"clearance/{n * flow.obstacles_move}", "Scalar", "Node"),
            (f"level/{n}", "Scalar", "Cell"),
        ):
            label = name.partition("/")[0]
            attribute = SubElement(
                grid, "Attribute", Name=label, AttributeType=attribute_type, Center=centring
            )
            add_data_item(attribute, name)
    return _serialize_xml(root)


def _get_metadata(flow: Flow) -> dict[str, Any]:
    """Return what XDMF cannot express, and `wakes.readers.cfd` needs to restore the same flow."""
    return {
        "units": next(key for key, units in UNITS.items() if units == flow.units),
        "period": flow.period,
        "on_globe": flow.on_globe,
        "epoch": flow.epoch and flow.epoch.isoformat(),
        "grids": [[[axis[0], axis[-1], len(axis)] for axis in grid] for grid in _get_grids(flow)],
    }


def _format_outlines(flow: Flow) -> str:
    """Return the fixed bodies' outlines as a VTU file of line segments, or "" if there are none."""
    outlines = _trace_outlines(flow)
    if not outlines:
        return ""
    ends = np.cumsum([len(outline) for outline in outlines])
    starts = np.setdiff1d(np.arange(ends[-1]), ends - 1)

    def add_data_array(parent: Element, values: np.ndarray, **attributes: str) -> None:
        data_type = "Float64" if values.dtype.kind == "f" else "Int32"
        array = SubElement(parent, "DataArray", attributes, type=data_type, format="ascii")
        array.text = " ".join(map(str, values.ravel()))

    root = Element("VTKFile", type="UnstructuredGrid", version="0.1")
    sizes = {"NumberOfPoints": str(ends[-1]), "NumberOfCells": str(len(starts))}
    piece = SubElement(SubElement(root, "UnstructuredGrid"), "Piece", sizes)
    points = _pad_to_3d(np.vstack(outlines))
    add_data_array(SubElement(piece, "Points"), points, NumberOfComponents="3")
    cells = SubElement(piece, "Cells")
    add_data_array(cells, np.column_stack([starts, starts + 1]), Name="connectivity")
    add_data_array(cells, 2 * np.arange(1, len(starts) + 1), Name="offsets")
    add_data_array(cells, np.full(len(starts), _VTK_LINE), Name="types")
    return _serialize_xml(root)


def _serialize_xml(root: Element) -> str:
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _pad_to_3d(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, [(0, 0), (0, 1)])


def _get_grids(flow: Flow) -> list[Grid]:
    """Return the flow's layers, coarsest first, or a default grid if it has none."""
    if field := flow.splines:
        if flow.is_tiled:  # without the nodes that overlap the next tile
            cells = np.diff(flow.tile)[::2] * [field.layers[0][n] for n in ("per_dx", "per_dy")]
            ends = np.reshape(flow.tile, (2, 2))
            return [Grid(*map(np.linspace, *ends.T, cells.round().astype(int) + 1, strict=True))]
        return [get_layer_grid(field, n) for n in range(len(field.layers))]
    if not np.isfinite(flow.bounds).all():
        return [_UNBOUNDED_GRID]
    left, right, bottom, top = flow.bounds
    return [Grid(np.linspace(left, right, 257), np.linspace(bottom, top, 257))]


def _build_mesh(flow: Flow) -> tuple[np.ndarray, np.ndarray]:
    """Return the points (n, 2) and quads (m, 4) of the cells that no finer layer covers."""
    grids = _get_grids(flow)
    points, quads, point_count = [], [], 0
    for n, (x, y) in enumerate(grids):
        nodes = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)
        centres = (nodes[:-1, :-1] + nodes[1:, 1:]) / 2
        is_visible = np.ones(centres.shape[:2], bool)
        for finer in grids[n + 1 :]:
            is_visible &= ~_is_inside(centres, finer.x[0], finer.x[-1], finer.y[0], finer.y[-1])
        index = point_count + np.arange(len(x) * len(y), dtype=np.int32).reshape(len(x), len(y))
        corners = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
        quads.append(np.stack(corners, axis=-1)[is_visible])
        points.append(nodes.reshape(-1, 2))
        point_count += index.size
    return np.vstack(points), np.vstack(quads)


def _is_inside(
    points: np.ndarray, left: float, right: float, bottom: float, top: float
) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    return (left < x) & (x < right) & (bottom < y) & (y < top)


def _find_refinement_levels(flow: Flow, centres: np.ndarray, t: float) -> np.ndarray:
    levels = np.zeros(len(centres), np.int32)
    for level, *limits in flow.get_mesh_patches(t):
        levels[_is_inside(centres, *limits)] = level
    return levels


def _trace_outlines(flow: Flow) -> Any:
    """Return the zero contours of the clearance as arrays (n, 2); none if the obstacles move."""
    if not len(flow.obstacles.layers) or flow.obstacles_move:
        return []
    x, y = flow.projection.unproject(*get_layer_grid(flow.obstacles, 0))
    x, y = x.clip(*flow.bounds[:2]), y.clip(*flow.bounds[2:])
    return contourpy.contour_generator(x, y, flow.clearance(x, y[:, None])).lines(0.0)
