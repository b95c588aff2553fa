"""Read XDMF series. meshio reads only the layout that it writes, so this module walks the XML."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from solver.common.files import read_text
from solver.errors import FileError
from wakes.readers.cfd.snapshot import (
    CellBlocks,
    Frame,
    Snapshot,
    build_structured_cells,
    join_blocks,
)

# By XDMF topology: meshio's name, and the corner count (0 if the file states it).
_CELL_TYPES = {
    "line": ("line", 0),
    "polygon": ("polygon", 0),
    "triangle": ("triangle", 3),
    "triangle_6": ("triangle6", 6),
    "tri_6": ("triangle6", 6),
    "quadrilateral": ("quad", 4),
    "quadrilateral_8": ("quad8", 8),
    "quadrilateral_9": ("quad9", 9),
    "tetrahedron": ("tetra", 4),
    "wedge": ("wedge", 6),
    "hexahedron": ("hexahedron", 8),
}
_MIXED_TOPOLOGY_CODES = {
    1: "line", 2: "line", 3: "polygon", 4: "triangle", 5: "quadrilateral", 6: "tetrahedron",
    8: "wedge", 9: "hexahedron", 36: "triangle_6",
}  # fmt: skip
_CACHED_DATASETS = 4  # consecutive frames usually share the datasets of their mesh


def list_xdmf_frames(path: Path) -> tuple[list[Frame], dict[str, str]]:
    """Return the frames of an XDMF file, and its domain's `Information` elements by name."""
    root = ElementTree.fromstring(read_text(path))
    if any(each.get("href") for each in root.iterfind(".//{*}include")):
        raise FileError(f"{path} includes other XML files", "import those, or save it as .pvd")
    file = _XdmfFile(path, root)
    frames = [
        Frame(time, functools.partial(file.read_snapshot, grids))
        for domain in root.findall("Domain")
        for time, grids in file.group_grids_by_time(domain)
    ]
    elements = root.findall("Domain/Information")
    return frames, {each.get("Name", ""): each.get("Value", "") for each in elements}


class _UnsupportedItemError(FileError):
    """A data item is a function or a selection that this module does not evaluate."""


class _XdmfFile:
    """Resolves the references in one XDMF document, and reads its heavy data."""

    def __init__(self, path: Path, root: Element) -> None:
        self.path, self.root = path, root
        self._read_cached_dataset = functools.lru_cache(_CACHED_DATASETS)(self._read_dataset)

    def group_grids_by_time(self, element: Element) -> list[tuple[float | None, list[Element]]]:
        """Return each time, with its uniform grids, in a grid, a collection or the domain."""
        time_element = element.find("Time[@Value]")
        time = None if time_element is None else float(time_element.attrib["Value"])
        children = [self.group_grids_by_time(child) for child in element.findall("Grid")]
        if not children:
            return [(time, [element])] if element.tag == "Grid" else []
        if element.get("CollectionType", "").lower() == "temporal":
            frames = [frame for child in children for frame in child]
            if (time_item := element.find("Time/DataItem")) is None:
                return frames
            times = self._read_item(time_item).ravel().tolist()
            if element.find("Time[@TimeType='HyperSlab']") is not None:  # start, stride, count
                times = [times[0] + times[1] * n for n in range(len(frames))]
            return [(t, grids) for t, (_, grids) in zip(times, frames, strict=False)]
        # The children are blocks or, as from FEniCS, one series for each field. A child without
        # a time belongs to every frame.
        static_grids: list[Element] = []
        grids_by_time: dict[tuple[float | None, int], list[Element]] = {}
        for frames in children:
            if len(frames) == 1 and frames[0][0] is None:
                static_grids += frames[0][1]
                continue
            for index, (t, grids) in enumerate(frames):
                grids_by_time.setdefault((t, index if t is None else 0), []).extend(grids)
        merged = [(t, grids + static_grids) for (t, _), grids in grids_by_time.items()]
        return merged or [(time, static_grids)]

    def read_snapshot(self, grids: list[Element]) -> Snapshot:
        """Read and join the uniform grids of one time."""
        # A grid without fields only defines a mesh for the others to include.
        blocks = [grid for grid in grids if grid.find("Attribute") is not None] or grids
        return join_blocks([self._read_block(grid) for grid in blocks])

    def _read_block(self, grid: Element) -> Snapshot:
        topology, geometry = (self._find_definition(grid, tag) for tag in ("Topology", "Geometry"))
        topology_type = (topology.get("TopologyType") or topology.attrib["Type"]).lower()
        if topology_type.endswith("mesh"):  # structured
            dimensions = topology.get("Dimensions") or topology.attrib["NumberOfElements"]
            shape = [int(count) for count in dimensions.split()]
            points, cells = self._read_points(geometry, shape), build_structured_cells(*shape)
        else:
            points = self._read_points(geometry, [])
            cells = self._read_cells(topology, topology_type)
        sizes = {"Node": len(points), "Cell": sum(len(corners) for _, corners in cells)}
        fields: dict[str, dict] = {"Node": {}, "Cell": {}}
        unread_fields = []
        for attribute in grid.findall("Attribute"):
            centre, name = attribute.get("Center", "Node"), attribute.get("Name", "")
            if centre in fields and not attribute.get("ItemType"):
                try:
                    values = self._read_item(attribute.findall("DataItem")[0])
                    fields[centre][name] = values.reshape(sizes[centre], -1)
                except _UnsupportedItemError:
                    unread_fields.append(f"{name} (a function, which is not supported)")
        return Snapshot(
            points, cells, fields["Node"], fields["Cell"], unread_fields=tuple(unread_fields)
        )

    def _find_definition(self, grid: Element, tag: str) -> Element:
        """Return the grid's Topology or Geometry: its own, or the one that it refers to."""
        element = grid.find(tag)
        if element is not None and not element.get("Reference"):
            return element
        targets = [] if element is None else self._follow_reference(element)
        for include in grid.iterfind("{*}include"):
            targets += self._resolve_pointer(include.get("xpointer", ""))
        targets = [each for each in targets if each.tag == tag and not each.get("Reference")]
        definitions = targets[:1] or [e for e in self.root.iter(tag) if not e.get("Reference")]
        if len(definitions) != 1:
            raise FileError(
                f"{self.path} does not determine which {tag} the grid '{grid.get('Name', '')}' has",
                "save it as .pvd",
            )
        return definitions[0]

    def _follow_reference(self, element: Element) -> list[Element]:
        reference = element.get("Reference", "")
        pointer = (element.text or "") if reference.upper() == "XML" else reference
        return self._resolve_pointer(pointer)

    def _resolve_pointer(self, pointer: str) -> list[Element]:
        """Return the elements that an XPath or XPointer selects, as far as ElementTree can."""
        if child_numbers := re.fullmatch(r"element\(/1((?:/\d+)*)\)", pointer):
            element = self.root
            for number in child_numbers[1].split("/")[1:]:
                element = element[int(number) - 1]
            return [element]
        xpath = re.sub(r"^xpointer\((.*)\)$", r"\1", pointer.strip())
        xpath = re.sub(r"\[self::.*?\]|^//?Xdmf(?=/)", "", xpath)
        try:
            return self.root.findall(f".{xpath}")
        except SyntaxError, KeyError, TypeError:
            return []

    def _read_points(self, geometry: Element, shape: list[int]) -> np.ndarray:
        """Return the points as (point, 2 or 3). `shape` is that of a structured grid."""
        geometry_type = (geometry.get("GeometryType") or geometry.get("Type", "XYZ")).upper()
        items = [self._read_item(item).ravel() for item in geometry.findall("DataItem")]
        if geometry_type in ("XY", "XYZ"):
            return items[0].reshape(-1, len(geometry_type))
        if geometry_type in ("X_Y", "X_Y_Z"):
            return np.column_stack(items)
        axes = items[::-1]  # the slowest-varying first, like origins, spacings and `shape`
        if geometry_type.startswith("ORIGIN"):
            axes = [x + dx * np.arange(n) for x, dx, n in zip(*items, shape, strict=True)]
        return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")[::-1]])

    def _read_cells(self, topology: Element, topology_type: str) -> CellBlocks:
        connectivity = self._read_item(topology.findall("DataItem")[0]).ravel().astype(int)
        if topology_type == "mixed":
            return _parse_mixed_topology(connectivity.tolist())
        cell_type, corner_count = _CELL_TYPES[topology_type]
        corners = connectivity.reshape(-1, corner_count or int(topology.attrib["NodesPerElement"]))
        return [(cell_type, corners - int(topology.get("BaseOffset", 0)))]

    def _read_item(self, item: Element) -> np.ndarray:
        """Return the values of a DataItem, which are inline, in HDF5 or in a raw binary file."""
        text, item_format = (item.text or "").strip(), item.get("Format", "XML").upper()
        if item.get("Reference"):
            return self._read_item(self._follow_reference(item)[0])
        if item.get("ItemType", "Uniform").lower() != "uniform":
            return self._evaluate_item(item)
        if item_format == "XML":
            return np.array(text.split(), float)
        if item_format == "HDF":
            return self._read_cached_dataset(text)
        kind = (item.get("DataType") or item.get("NumberType", "Float"))[0].lower()
        byte_order = ">" if item.get("Endian") == "Big" else "<"
        count = int(np.prod([int(n) for n in item.attrib["Dimensions"].split()]))
        dtype = f"{byte_order}{kind}{item.get('Precision', '4')}"
        return np.fromfile(self.path.parent / text, dtype, count, offset=int(item.get("Seek", 0)))

    def _evaluate_item(self, item: Element) -> np.ndarray:
        """Return a hyperslab of another item, or a vector that JOIN builds from components."""
        operands = item.findall("DataItem")
        if item.attrib["ItemType"].lower() == "hyperslab":
            start, stride, count = self._read_item(operands[0]).astype(int).reshape(3, -1)
            slices = tuple(map(slice, start, start + stride * count, stride, strict=True))
            return self._read_hyperslab(operands[1], slices)
        join = re.fullmatch(r"JOIN\((.*)\)", re.sub(r"\s", "", item.get("Function", "")), re.I)
        arguments = join[1].split(",") if join else []
        terms = [re.fullmatch(r"(?:([\d.]+)\*)?\$(\d+)", each) for each in arguments]  # 0*$1
        if not terms or not all(terms):
            raise _UnsupportedItemError(
                f"{self.path} defines its mesh by an unsupported function", "save it as .pvd"
            )
        return np.column_stack(
            [float(t[1] or 1) * self._read_item(operands[int(t[2])]).ravel() for t in terms if t]
        )

    def _read_hyperslab(self, item: Element, slices: tuple[slice, ...]) -> np.ndarray:
        if item.get("Reference"):
            return self._read_hyperslab(self._follow_reference(item)[0], slices)
        if item.get("Format", "").upper() == "HDF" and not len(item):
            # The dataset may hold every frame, so only the selection is read.
            with self._open_dataset((item.text or "").strip()) as dataset:
                if dataset.ndim == len(slices):
                    return dataset[slices]
        values = self._read_item(item)
        if values.ndim != len(slices):
            values = values.reshape([int(n) for n in item.attrib["Dimensions"].split()])
        return values[slices]

    def _read_dataset(self, address: str) -> np.ndarray:
        with self._open_dataset(address) as dataset:
            return dataset[()]

    @contextlib.contextmanager
    def _open_dataset(self, address: str) -> Iterator[h5py.Dataset]:
        """Open the HDF5 dataset at FILE:PATH, where FILE is relative to the XDMF file."""
        file_name, _, dataset_name = address.rpartition(":")
        if not (data_path := self.path.parent / file_name).is_file():
            raise FileError(
                f"{self.path} refers to {data_path}, which is missing", "restore that file"
            )
        with h5py.File(data_path, "r") as file:
            yield file[dataset_name]


def _parse_mixed_topology(numbers: list[int]) -> CellBlocks:
    """Group consecutive cells of one type. Each is a code, perhaps a count, and its corners."""
    blocks: list[tuple[str, list[list[int]]]] = []
    position = 0
    while position < len(numbers):
        cell_type, corner_count = _CELL_TYPES[_MIXED_TOPOLOGY_CODES[numbers[position]]]
        position += 1
        if not corner_count:
            corner_count = max(numbers[position], 0)
            position += 1
        if not blocks or (blocks[-1][0], len(blocks[-1][1][0])) != (cell_type, corner_count):
            blocks.append((cell_type, []))
        blocks[-1][1].append(numbers[position : position + corner_count])
        position += corner_count
    return [(cell_type, np.array(rows)) for cell_type, rows in blocks]
