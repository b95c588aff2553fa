"""CFD output in several blocks, with thin boundary layers, or in an unsupported format."""

import sys
from xml.etree import ElementTree

import h5py
import meshio
import numpy as np
import pytest
from vtkmodules import vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkMultiBlockDataSet, vtkMultiPieceDataSet
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkIOCore import vtkLZ4DataCompressor, vtkLZMADataCompressor

import wakes
from solver.errors import InputError
from wakes.readers.cfd.reader import read_meshes
from wakes.readers.cfd.snapshot import build_structured_cells


def make_points(x_origin):
    x, y = np.meshgrid(x_origin + np.arange(9) / 4, np.arange(5) / 2)
    return np.column_stack([x.ravel(), y.ravel(), 0 * x.ravel()])


def assert_linear_field(source, x_max, frame=0, t=0):
    """The blocks hold u = x + 1 + t and v = y."""
    x, y = np.meshgrid(source.frames.x, source.frames.y)
    assert (x.min(), x.max(), y.max(), source.distance) == (0, x_max, 2, None)
    np.testing.assert_allclose(source.frames.read(frame), [x + 1 + t, y], atol=1e-5)


def make_block(x_origin, t=0, name="velocity", unstructured=True):
    image = vtkImageData(dimensions=(9, 5, 1), origin=(x_origin, 0, 0), spacing=(0.25, 0.5, 1))
    array = numpy_to_vtk(make_points(x_origin) + np.array([1 + t, 0, 0]), deep=True)
    array.SetName(name)
    image.GetPointData().SetVectors(array)
    return vtkAppendFilter()(image) if unstructured else image


def write_vtk(path, data, writer_class=vtkIOXML.vtkXMLUnstructuredGridWriter, **settings):
    writer = writer_class(file_name=str(path), **settings)
    writer.SetInputData(data)
    writer.Write()
    return path


@pytest.fixture
def without_vtk(monkeypatch):
    """Makes the product's import of VTK fail. The writers in this module still work."""
    monkeypatch.setitem(sys.modules, "vtkmodules.vtkIOXML", None)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"encode_appended_data": 0},
        {"compressor": None},
        {"compressor": None, "encode_appended_data": 0, "header_type": 64},
        {"compressor": vtkLZMADataCompressor()},
        {"block_size": 64, "byte_order": 0},
        {"data_mode": 0},
        {"data_mode": 1},
        {"data_mode": 1, "compressor": None},
    ],
    ids=[
        *("default", "raw", "uncompressed", "raw 64-bit header", "lzma", "big-endian blocks"),
        *("ascii", "inline", "inline uncompressed"),
    ],
)
def test_vtu_encodings_are_read_without_vtk(tmp_path, without_vtk, settings):
    assert_linear_field(read_meshes(write_vtk(tmp_path / "a.vtu", make_block(0), **settings)), 2)


def test_vtu_pieces_are_joined_without_vtk(tmp_path, without_vtk):
    left, right = (
        ElementTree.parse(write_vtk(tmp_path / "a.vtu", make_block(x), data_mode=1)) for x in (0, 2)
    )
    left.find("UnstructuredGrid").append(right.find("UnstructuredGrid/Piece"))
    left.write(tmp_path / "a.vtu")
    assert_linear_field(read_meshes(tmp_path / "a.vtu"), 4)


def test_unsupported_vtu_compression_falls_back_to_vtk(tmp_path):
    path = write_vtk(tmp_path / "a.vtu", make_block(0), compressor=vtkLZ4DataCompressor())
    assert_linear_field(read_meshes(path), 2)


@pytest.mark.parametrize("is_unstructured", [False, True], ids=["image", "pixels"])
@pytest.mark.parametrize("file_type", [1, 2], ids=["ascii", "binary"])
def test_legacy_files_are_read_without_vtk(tmp_path, without_vtk, is_unstructured, file_type):
    block = make_block(0, unstructured=is_unstructured)
    path = write_vtk(tmp_path / "a.vtk", block, vtkIOLegacy.vtkDataSetWriter, file_type=file_type)
    assert_linear_field(read_meshes(path), 2)


def test_vtm_pieces_are_joined(tmp_path):
    blocks, pieces = vtkMultiBlockDataSet(), vtkMultiPieceDataSet()
    blocks.SetBlock(0, make_block(0))
    for index in 0, 1:
        pieces.SetPiece(index, make_block(2 + 2 * index))
    blocks.SetBlock(1, pieces)
    path = write_vtk(tmp_path / "a.vtm", blocks, vtkIOXML.vtkXMLMultiBlockDataWriter)
    assert_linear_field(read_meshes(path), 6)


def test_pvd_entries_are_blocks_fields_or_restarts(tmp_path):
    def read_pvd(*entries):
        lines = []
        for index, (labels, block) in enumerate(entries):
            write_vtk(tmp_path / f"{index}.vtu", block)
            lines.append(f'<DataSet {labels} file="{index}.vtu"/>')
        (tmp_path / "a.pvd").write_text(f"<VTKFile>{''.join(lines)}</VTKFile>")
        return read_meshes(tmp_path / "a.pvd")

    left, right, time_label = make_block(0), make_block(2), 'timestep="0"'
    assert_linear_field(
        read_pvd((f'{time_label} group="a"', left), (f'{time_label} group="b"', right)), 4
    )
    assert_linear_field(read_pvd((time_label, left), (time_label, right)), 4)
    assert_linear_field(
        read_pvd((time_label, left), (time_label, make_block(0, 5, "vorticity"))), 2
    )
    assert_linear_field(read_pvd((time_label, make_block(0, 5)), (time_label, left)), 2)
    with pytest.raises(InputError, match="different values of 'velocity'"):
        read_pvd(("", left), ("", make_block(0, 5)))
    with pytest.raises(InputError, match=r"velocity \(in some blocks only\)"):
        read_pvd((time_label, left), (time_label, make_block(2, 0, "stress")))
    with pytest.raises(InputError, match="2 blocks and the next 1, with 50% of the area"):
        read_pvd((time_label, left), (time_label, right), ('timestep="1"', left))


def format_item(values):
    numbers = " ".join(map(str, np.ravel(values)))
    return f'<DataItem Dimensions="{" ".join(map(str, np.shape(values)))}">{numbers}</DataItem>'


def format_mesh(x_origin):
    geometry = f"<Geometry>{format_item(make_points(x_origin))}</Geometry>"
    return f'<Topology TopologyType="3DSMesh" Dimensions="1 5 9"/>{geometry}'


def format_grid(x_origin, t=None, mesh=None, item=None, extra=""):
    time = "" if t is None else f'<Time Value="{t}"/>'
    item = item or format_item(make_points(x_origin) + np.array([1 + (t or 0), 0, 0]))
    field = f'<Attribute Name="velocity">{item}</Attribute>'
    return f"<Grid>{time}{mesh or format_mesh(x_origin)}{field}{extra}</Grid>"


def format_collection(kind, *grids):
    return f'<Grid GridType="Collection" CollectionType="{kind}">{"".join(grids)}</Grid>'


@pytest.fixture
def read_xdmf(tmp_path):
    def write_and_read(*grids):
        root = '<Xdmf xmlns:xi="http://www.w3.org/2001/XInclude">'
        (tmp_path / "a.xmf").write_text(f"{root}<Domain>{''.join(grids)}</Domain></Xdmf>")
        return read_meshes(tmp_path / "a.xmf")

    return write_and_read


def test_xdmf_blocks_keep_their_own_meshes(read_xdmf):
    assert_linear_field(read_xdmf(format_grid(0), format_grid(2)), 4)
    by_block = [format_collection("Temporal", format_grid(x, 0), format_grid(x, 3)) for x in (0, 2)]
    by_time = [format_collection("Spatial", format_grid(0, t), format_grid(2, t)) for t in (0, 3)]
    meshes = [f'<Grid Name="m{x}">{format_mesh(x)}</Grid>' for x in (0, 2)]
    pointer = "xpointer(//Grid[@Name='m0']/*[self::Topology or self::Geometry])"
    reference = "<{1} Reference=\"/Xdmf/Domain/Grid[@Name='m{0}']/{1}\"/>"
    links = {
        0: f'<xi:include xpointer="{pointer}"/>',
        2: reference.format(2, "Topology") + reference.format(2, "Geometry"),
    }
    linked = [format_grid(x, t, links[x]) for t in (0, 3) for x in (0, 2)]
    for grids in (
        by_block,
        [format_collection("Spatial", *by_block)],
        [format_collection("Temporal", *by_time)],
        meshes + linked,
    ):
        assert_linear_field(source := read_xdmf(*grids), 4, 1, 3)
        assert source.t.tolist() == [0, 3]
    with pytest.raises(InputError, match="which Topology"):
        read_xdmf(*meshes, format_grid(2, mesh=" "))


def test_block_without_vectors_is_solid_only_within_the_domain(read_xdmf):
    solid = (
        f'<Grid>{format_mesh(2)}<Attribute Name="T">{format_item(np.ones(45))}</Attribute></Grid>'
    )
    source = read_xdmf(format_grid(0), solid, format_grid(4))
    assert source.distance(np.array([1.5, 3]), 1).tolist() == pytest.approx([0.5, -1])
    with pytest.raises(InputError, match="in some blocks only"):
        read_xdmf(format_grid(0), solid)


def test_xdmf_items_may_be_computed(read_xdmf):
    x, y, _ = make_points(0).T
    function = '<DataItem ItemType="Function" Function="{}">{}</DataItem>'.format
    join = function("JOIN($0, $1, 0*$1)", format_item(x + 1) + format_item(y))
    pressure = f'<Attribute Name="p">{function("2 * $0", format_item(x))}</Attribute>'
    assert_linear_field(read_xdmf(format_grid(0, item=join, extra=pressure)), 2)
    items = format_item([[0, 1], [1, 1], [45, 2]]) + format_item(np.c_[y, x + 1, y, x])
    slab = f'<DataItem ItemType="HyperSlab">{items}</DataItem>'
    assert_linear_field(read_xdmf(format_grid(0, item=slab)), 2)
    with pytest.raises(InputError, match=r"velocity \(a function"):
        read_xdmf(format_grid(0, item=function("2 * $0", format_item(x))))


def test_xdmf_hyperslab_reads_only_its_selection(read_xdmf, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:  # 1 PB if it were loaded whole
        dataset = file.create_dataset("u", (10**12, 45, 3), float, chunks=(1, 45, 3))
        dataset[7] = make_points(0) + np.array([1, 0, 0])
    selection = format_item([[7, 0, 0], [1, 1, 1], [1, 45, 3]])
    data_item = '<DataItem Format="HDF">a.h5:/u</DataItem>'
    slab = f'<DataItem ItemType="HyperSlab">{selection}{data_item}</DataItem>'
    assert_linear_field(read_xdmf(format_grid(0, item=slab)), 2)


def write_boundary_layer(path, positions, distance, thickness):
    """Write a structured mesh of complex `positions`, with u = 1 - exp(-distance / thickness)."""
    points = np.c_[positions.real.ravel(), positions.imag.ravel(), np.zeros(positions.size)]
    u = 1 - np.exp(-np.broadcast_to(distance, positions.shape).ravel() / thickness)
    meshio.Mesh(
        points, build_structured_cells(*positions.shape), {"U": np.c_[u, 0 * u, 0 * u]}
    ).write(path)
    return path


def test_thin_layer_along_a_straight_wall_is_resolved(tmp_path):
    y = np.append(0, np.geomspace(2e-5, 1, 70))[:, None]
    path = write_boundary_layer(tmp_path / "a.vtu", np.linspace(0, 20, 21) + 1j * y, y, 1e-3)
    flow = wakes.from_files(path)
    y = np.geomspace(1e-5, 0.9, 200)
    np.testing.assert_allclose(flow.velocity(7.3, y)[0], 1 - np.exp(-y / 1e-3), atol=0.02)


def test_unresolved_layer_on_a_curved_wall_is_reported(tmp_path):
    distance = np.append(0, np.geomspace(1e-6, 2, 40))[:, None]
    positions = (1 + distance) * np.exp(2j * np.pi * np.arange(33) / 32)
    for thickness, is_reported in (1e-4, True), (0.5, False):
        notes = read_meshes(
            write_boundary_layer(tmp_path / "a.vtu", positions, distance, thickness)
        ).notes
        assert any("do not resolve" in note for note in notes) == is_reported


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("case.foam", b"", "OpenFOAM case.* foamToVTK"),
        ("U", b"/* banner */\nFoamFile\n{", "OpenFOAM case"),
        ("a.case", b"FORMAT\ntype: ensight gold", "EnSight"),
        ("a.nek5000", b"filetemplate: a%01d.f%05d", "Nek5000"),
        ("a0.f00001", b"#std 4 8 8 1\0", "Nek5000"),
        ("a.cgns", b"\x89HDF", "CGNS"),
        ("a.dat", b"#!TDV112\0", "binary Tecplot"),
        ("a.dat", b"VARIABLES=x y u v\nZONE N=1, E=1, F=FEPOINT\n0 0 1 1\n", "finite elements"),
        ("a.bin", b"GRIB\0", "GRIB.*from_dataset"),
        ("a.txt", "x y u v".encode("utf-16"), "UTF-16"),
        ("a.vtu", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_unsupported_format_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        wakes.from_files(tmp_path / name)


@pytest.mark.parametrize(("marker", "cause"), [("zarr.json", "Zarr"), ("case.foam", "OpenFOAM")])
def test_unsupported_directory_is_named(tmp_path, marker, cause):
    (tmp_path / marker).touch()
    with pytest.raises(InputError, match=cause):
        wakes.from_files(tmp_path)
