"""CFD files with each type of mesh, generated from analytic fields."""

import dataclasses
import datetime
import json
import sys

import meshio
import numpy as np
import pytest
from vtkmodules import vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkMultiBlockDataSet, vtkRectilinearGrid

import wakes
from solver.errors import InputError
from wakes.paraview import export_series
from wakes.preprocessing.assembly import assemble_flow
from wakes.preprocessing.source import GriddedSource, GridFrames
from wakes.readers.cfd.reader import read_meshes
from wakes.readers.cfd.snapshot import build_structured_cells


def compute_linear_field(points, t=0.0):
    x, y = points.T[:2]
    return np.column_stack([1 + t + 0.3 * x - 0.2 * y, 0.5 * x - 0.3 * y, 0 * x])


def make_box_mesh(x, y, z=(0.0,)):
    points = np.stack(np.meshgrid(z, y, x, indexing="ij")[::-1], axis=-1).reshape(-1, 3)
    return points, build_structured_cells(len(z), len(y), len(x))


def make_annular_mesh(angle_count=96, radius_count=40):
    """Return quadrilaterals from a cylinder of radius 0.5 out to a square of side 12."""
    circle = np.exp(2j * np.pi * np.arange(angle_count + 1) / angle_count)
    outer_ratio = 12 / np.maximum(abs(circle.real), abs(circle.imag))
    z = (0.5 * circle * outer_ratio ** np.linspace(0, 1, radius_count)[:, None]).ravel()
    return np.c_[z.real, z.imag, 0 * z.real], build_structured_cells(radius_count, angle_count + 1)


def make_hanging_node_mesh():
    """Return coarse cells on the left that share no points with the fine cells on the right."""
    (a, [(_, coarse)]), (b, [(_, fine)]) = (
        make_box_mesh(np.linspace(x, x + 1, n), np.linspace(0, 1, n)) for x, n in ((0, 5), (1, 9))
    )
    return np.vstack([a, b]), [("quad", np.vstack([coarse, fine + len(a)]))]


def make_stretched_mesh(z=(0.0,)):
    return make_box_mesh(np.linspace(0, 1.4, 9) ** 2, np.linspace(0, 1, 6), z)


def make_mixed_mesh():
    """Return a mesh of triangles, quadrilaterals and one hexagon."""
    points, [(_, quads)] = make_stretched_mesh()
    triangles = np.vstack([quads[2:20, :3], quads[2:20, [0, 3, 2]]])
    hexagon = np.array([[*quads[0, :2], *quads[1, 1:], quads[0, 3]]])
    return points, [("triangle", triangles), ("quad", quads[20:]), ("polygon", hexagon)]


def compute_centroids(corners):
    """Return the centroids of triangles or axis-aligned boxes, from (cell, corner, 3)."""
    if corners.shape[1] == 3:
        return corners.mean(axis=1)
    return (corners.min(axis=1) + corners.max(axis=1)) / 2


def write_mesh(path, points, cells, on_cells=False, t=0.0, name="U"):
    if on_cells:
        centroids = [compute_centroids(points[corners]) for _, corners in cells]
        values = [compute_linear_field(each, t) for each in centroids]
        mesh = meshio.Mesh(points, cells, cell_data={name: values})
    else:
        mesh = meshio.Mesh(points, cells, {name: compute_linear_field(points, t)})
    mesh.write(path)
    return path


def assert_linear_field(source, frame=0, t=0.0):
    x, y = np.meshgrid(source.frames.x, source.frames.y)
    expected = compute_linear_field(np.c_[x.ravel(), y.ravel()], t)[:, :2].T.reshape(2, *x.shape)
    np.testing.assert_allclose(source.frames.read(frame), expected, atol=1e-4)
    assert source.distance is None


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".xdmf"])
@pytest.mark.parametrize("on_cells", [False, True])
@pytest.mark.parametrize(
    "make_mesh",
    [
        make_stretched_mesh,
        make_hanging_node_mesh,
        make_mixed_mesh,
        lambda: make_stretched_mesh((0.0, 5.0)),
    ],
)
def test_linear_field_is_exact_on_any_mesh(tmp_path, make_mesh, on_cells, suffix):
    if make_mesh is make_mixed_mesh and suffix == ".xdmf":  # meshio cannot write it
        suffix = ".vtu"
    assert_linear_field(read_meshes(write_mesh(tmp_path / f"a{suffix}", *make_mesh(), on_cells)))


def test_mesh_in_the_xz_plane_with_named_components_and_units(tmp_path):
    points, cells = make_stretched_mesh()
    u, v, _ = compute_linear_field(points).T
    swapped = 1000 * points[:, [0, 2, 1]]
    meshio.Mesh(swapped, cells, {"a": u, "b": v}).write(path := tmp_path / "a.vtu")
    with pytest.raises(InputError, match=r"it has a, b.*`u`"):
        read_meshes(path)
    assert_linear_field(read_meshes(path, u="a", v="b", units="mm,m/s"))
    meshio.Mesh(points[:, [0, 2, 1]], cells, {"Velocity": np.c_[u, 0 * u, v]}).write(path)
    assert_linear_field(read_meshes(path))
    density = 1 + points[:, :1]
    meshio.Mesh(
        points, cells, {"Momentum": density * compute_linear_field(points), "Density": density}
    ).write(path)
    assert_linear_field(read_meshes(path))


@pytest.mark.parametrize("on_cells", [False, True])
def test_hole_is_a_body_and_the_flow_near_it_is_resolved(tmp_path, on_cells):
    def compute_potential_flow(z):
        return np.conj(1 - 0.25 / z**2)

    points, cells = make_annular_mesh()
    positions = points[cells[0][1]].mean(axis=1) if on_cells else points
    w = compute_potential_flow(positions @ [1, 1j, 0])
    data = np.c_[w.real, w.imag, 0 * w.real]
    fields = {"cell_data": {"U": [data]}} if on_cells else {"point_data": {"U": data}}
    meshio.Mesh(points, cells, **fields).write(tmp_path / "a.vtu")
    flow = assemble_flow(read_meshes(tmp_path / "a.vtu"))
    circle = np.exp(1j * np.linspace(0, 6.2, 200))
    for radius in 0.3, 0.5, 0.56, 0.8:
        z = radius * circle
        np.testing.assert_allclose(flow.clearance(z.real, z.imag), radius - 0.5, atol=2e-3)
    for z in 0.56 * circle, circle, 5 * circle:
        error = [1, 1j] @ flow.velocity(z.real, z.imag) - compute_potential_flow(z)
        assert np.abs(error).max() < 0.02
    assert flow.clearance(5.99, 5.99) > 0.4


def test_times_come_from_the_index_or_from_dt_and_meshes_may_change(tmp_path):
    times = {2: 10.0, 3: 10.5, 4: 11.5}
    meshes = (
        make_stretched_mesh(),
        make_box_mesh(np.linspace(0, 1.96, 7), np.linspace(0, 1, 9)),
        make_mixed_mesh(),
    )
    files = [
        write_mesh(tmp_path / f"f{n}.vtu", *mesh, t=t)
        for (n, t), mesh in zip(times.items(), meshes, strict=True)
    ]
    datasets = "".join(f'<DataSet timestep="{times[n]}" file="f{n}.vtu"/>' for n in (3, 2, 4))
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{datasets}</Collection></VTKFile>")
    entries = [{"name": f"f{n}.vtu", "time": t} for n, t in times.items()]
    (tmp_path / "a.vtu.series").write_text(json.dumps({"files": entries}))
    for index in "a.pvd", "a.vtu.series":
        source = read_meshes(tmp_path / index)
        np.testing.assert_allclose(source.t, [0, 0.5, 1.5])
        for n, t in enumerate(times.values()):
            assert_linear_field(source, n, t)
    np.testing.assert_allclose(read_meshes(tmp_path / "a.pvd", units="km/h").t, [0, 1800, 5400])
    with pytest.raises(InputError, match="`dt`"):
        read_meshes(files)
    np.testing.assert_allclose(read_meshes(files, dt="2 ms").t, [0, 0.002, 0.004])


def test_meshio_time_series_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # meshio writes the data to the working directory
    points, cells = make_stretched_mesh()
    with meshio.xdmf.TimeSeriesWriter("a.xdmf") as writer:
        writer.write_points_cells(points, cells)
        for t in 0.0, 0.25:
            writer.write_data(t, point_data={"velocity": compute_linear_field(points, t)})
    assert_linear_field(source := read_meshes("a.xdmf"), 1, 0.25)
    assert list(source.t) == [0, 0.25]


def test_xdmf_frames_may_include_the_first_structured_grid(tmp_path):
    points, _ = make_box_mesh(1 + 0.25 * np.arange(9), 0.2 * np.arange(6))
    mesh = (
        '<Topology TopologyType="2DCoRectMesh" Dimensions="6 9"/>'
        '<Geometry GeometryType="ORIGIN_DXDY"><DataItem>0 1</DataItem>'
        "<DataItem>0.2 0.25</DataItem></Geometry>"
    )
    grids = "".join(
        f'<Grid>{part}<Time Value="{t}"/><Attribute Name="u" Center="Node"><DataItem>'
        f"{' '.join(map(str, compute_linear_field(points, t).ravel()))}"
        "</DataItem></Attribute></Grid>"
        for t, part in ((1, mesh), (3, '<xi:include xpointer="xpointer(//Grid/Grid[1]/*)"/>'))
    )
    (tmp_path / "a.xmf").write_text(
        '<Xdmf xmlns:xi="http://www.w3.org/2001/XInclude"><Domain>'
        f'<Grid GridType="Collection" CollectionType="Temporal">{grids}</Grid></Domain></Xdmf>'
    )
    assert_linear_field(source := read_meshes(tmp_path / "a.xmf"), 1, 3)
    assert list(source.t) == [0, 2] and source.frames.x[0] == 1


def make_vtk_array(name, values):
    array = numpy_to_vtk(np.array(values), deep=True)
    array.SetName(name)
    return array


@pytest.mark.parametrize("suffix", [".vti", ".vtr", ".vtk", ".vtm"])
def test_vtk_grids_state_their_own_times(tmp_path, suffix):
    x, y = np.linspace(1, 3, 9), np.linspace(0, 1, 6)
    for t in 2, 10:
        grid = vtkImageData(origin=(1, 0, 0), spacing=(0.25, 0.2, 1))
        if suffix == ".vtr":
            grid = vtkRectilinearGrid(
                x_coordinates=make_vtk_array("x", x),
                y_coordinates=make_vtk_array("y", y),
                z_coordinates=make_vtk_array("z", [0.0]),
            )
        grid.SetDimensions(9, 6, 1)
        centres, _ = make_box_mesh(x[1:] - 0.125, y[1:] - 0.1)
        grid.GetCellData().AddArray(make_vtk_array("U", compute_linear_field(centres, t)))
        grid.GetFieldData().AddArray(make_vtk_array("TimeValue", [float(t)]))
        writer = (
            vtkIOLegacy.vtkDataSetWriter() if suffix == ".vtk" else vtkIOXML.vtkXMLDataSetWriter()
        )
        if suffix == ".vtm":
            block, grid = grid, vtkMultiBlockDataSet()
            writer = vtkIOXML.vtkXMLMultiBlockDataWriter()
            grid.SetBlock(0, block)
        writer.SetFileName(str(tmp_path / f"f{t}{suffix}"))
        writer.SetInputData(grid)
        writer.Write()
    assert_linear_field(source := read_meshes(tmp_path.glob(f"*{suffix}")), 1, 10)
    assert list(source.t) == [0, 8]


def test_moving_holes_are_moving_bodies(tmp_path):
    points, cells = make_annular_mesh(32, 12)
    shift = np.maximum(0, 1 - np.abs(points).max(axis=1, keepdims=True) / 6) * [0.3, 0, 0]
    files = [write_mesh(tmp_path / f"m{n}.vtu", points + n * shift, cells) for n in range(6)]
    flow = assemble_flow(read_meshes(files, dt=1))
    t = np.array([0, 2.5, 5])
    centre = 0.3 * t * (1 - 0.45 / 6)
    assert flow.clearance(centre, 0.8, t) == pytest.approx(0.3, abs=0.03)
    expected = compute_linear_field(np.column_stack([centre, 0 * t + 1.5]))[:, :2].T
    np.testing.assert_allclose(flow.velocity(centre, 1.5, t), expected, atol=0.01)


def test_unsupported_or_truncated_mesh_is_rejected(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="three-dimensional"):
        read_meshes(write_mesh(tmp_path / "a.vtu", *make_stretched_mesh((0.0, 0.1, 0.2))))
    for suffix in ".vtu", ".vtk", ".xdmf":
        data = (path := write_mesh(tmp_path / f"cut{suffix}", *make_stretched_mesh())).read_bytes()
        for fraction in 0, 0.3, 0.6, 0.9:
            path.write_bytes(data[: int(fraction * len(data))])
            with pytest.raises(InputError):
                read_meshes(path)
    monkeypatch.setitem(sys.modules, "vtkmodules.vtkIOXML", None)
    (tmp_path / "a.vti").touch()
    with pytest.raises(InputError, match=r"pip install"):
        read_meshes(tmp_path / "a.vti")


X, Y = np.linspace(0, 6, 31), np.linspace(0, 4, 21)
ISLAND = np.hypot(X - 3, Y[:, None] - 2) < 0.7


def make_source(x=X, y=Y, **fields):
    def read_frame(n):
        return np.sin(X + n * np.pi / 4) * np.cos(Y[:, None]), np.cos(X) * np.sin(Y[:, None] + n)

    return GriddedSource(GridFrames(x, y, read_frame), solid=ISLAND, **fields)


@pytest.mark.parametrize(
    "original",
    [
        make_source(),
        make_source(X + 6e6, Y - 4e6, t=np.arange(8) * 1e-3, units="SI"),
        make_source(t=np.arange(8) * 0.0025, period=0.02, units="pixel"),
        make_source(
            X + 177,
            Y - 60,
            t=np.arange(8) * 86400.0 * 6,
            units="SI",
            on_globe=True,
            epoch=datetime.datetime(2002, 1, 3),
        ),
    ],
    ids=["steady", "large offset", "short period", "globe"],
)
def test_export_round_trips(tmp_path, original):
    flow = assemble_flow(dataclasses.replace(original, exact=True))
    imported = assemble_flow(read_meshes(export_series(flow, tmp_path)[-1]))
    for name in "bounds", "period", "duration":
        np.testing.assert_allclose(
            getattr(imported, name) or 0, getattr(flow, name) or 0, 1e-12, 1e-12
        )
    for name in "units", "on_globe", "epoch":
        assert getattr(imported, name) == getattr(flow, name)
    x, y, t = np.random.default_rng(4).random((3, 2000))
    x, y = original.frames.x[0] + 6 * x, original.frames.y[0] + 4 * y
    t, is_fluid = t * (flow.period or flow.duration or 0), flow.clearance(x, y) > 0
    error = np.abs(imported.velocity(x, y, t) - flow.velocity(x, y, t))
    assert error[:, is_fluid].max() < 1e-3
    assert np.mean((imported.clearance(x, y) > 0) != is_fluid) < 0.002


@pytest.mark.parametrize("on_cells", [False, True])
def test_immersed_bodies_and_walls_are_solid_but_still_fluid_is_not(tmp_path, on_cells):
    points, cells = make_box_mesh(np.linspace(-3, 3, 61), np.linspace(-2, 2, 41))
    x, y, _ = (points[cells[0][1]].mean(axis=1) if on_cells else points).T

    def import_field(u):
        data = np.c_[u, 0 * u, 0 * u]
        fields = {"cell_data": {"u.x": [data]}} if on_cells else {"point_data": {"u.x": data}}
        meshio.Mesh(points, cells, **fields).write(tmp_path / "a.vtu")
        return wakes.from_files(tmp_path / "a.vtu")

    cylinder = import_field((np.hypot(x, y) - 0.5).clip(0))
    one_cell = 0.1 + 1e-4  # a body that is written as zeros may be this much too small
    np.testing.assert_allclose(cylinder.clearance([0.2, 1, 1.5], 0), [-0.3, 0.5, 1], atol=one_cell)
    assert 0.4 < cylinder.results["solid_share"] / (np.pi / 4 / 24) < 1.1
    channel = import_field(1.0 * (y > -1.45))
    np.testing.assert_allclose(channel.clearance(0, [-1.8, -1]), [-0.3, 0.5], atol=0.11)
    assert import_field((1.5 - np.hypot(x, y)).clip(0) ** 2).clearance(2.5, 1.5) > 1


def test_point_copies_that_differ_by_rounding_are_merged(tmp_path):
    points, [(_, quads)] = make_annular_mesh(48, 12)
    copies = points[quads].reshape(-1, 3).astype(np.float32)
    copies[::3, :2] = np.nextafter(copies[::3, :2], np.float32(99))
    cells = [("quad", np.arange(len(copies)).reshape(-1, 4))]
    flow = wakes.from_files(write_mesh(tmp_path / "a.vtu", copies, cells))
    np.testing.assert_allclose(flow.clearance([0.3, 1, 2], 0), [-0.2, 0.5, 1.5], atol=0.02)
    np.testing.assert_allclose(flow.velocity(2, 1), [1.4, 0.7], atol=1e-3)


def test_pattern_may_match_an_index_and_its_data_but_not_two_series(tmp_path):
    write_mesh(tmp_path / "a.xdmf", *make_stretched_mesh())
    write_mesh(tmp_path / "bodies.vtu", *make_stretched_mesh(), name="p")
    for paths in tmp_path, tmp_path / "*":
        np.testing.assert_allclose(wakes.from_files(paths).velocity(1, 1), [1.1, 0.2], atol=1e-4)
    for name in "p", "u":
        entry = '<DataSet timestep="0" file="bodies.vtu"/>'
        (tmp_path / f"{name}.pvd").write_text(f"<VTKFile>{entry}</VTKFile>")
    with pytest.raises(InputError, match="only the velocity's series"):
        wakes.from_files(tmp_path)
