"""Read VTK's XML unstructured grids (.vtu) without the optional package vtk.

meshio 5.3.5 cannot read what VTK writes by default: it has no pixel cells, and its decoding of
appended data relies on base64 behaviour that CPython has changed (gh-145264).
"""

import base64
import itertools
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from wakes.readers.cfd.snapshot import Snapshot, join_blocks
from wakes.readers.cfd.vtk_conventions import find_time, group_cells

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "vtkZLibDataCompressor": zlib.decompress,
    "vtkLZMADataCompressor": lzma.decompress,
}
_APPENDED_DATA = re.compile(rb"<AppendedData\b([^>]*)>\s*_")


def read_vtu(path: Path) -> Snapshot:
    """Read a .vtu file, and join its pieces.

    A damaged file or an unsupported feature may raise an exception of any type.
    """
    file = _VtuFile(path.read_bytes())
    (grid,) = file.root.findall("UnstructuredGrid")
    pieces = [
        file.read_piece(piece)
        for piece in grid.findall("Piece")
        if int(piece.attrib["NumberOfCells"])
    ]
    if not pieces:  # as from a process that owns no part of a slice
        return Snapshot(np.empty((0, 3)), [], {}, {})
    return join_blocks(pieces)._replace(time=find_time(file.read_arrays(grid, "FieldData")))


class _VtuFile:
    """Decodes the arrays of one file, which may be ASCII, base64 or raw, and compressed."""

    def __init__(self, content: bytes) -> None:
        self.appended_data, self.is_raw = b"", False
        if match := _APPENDED_DATA.search(content):  # raw bytes are not valid XML
            self.appended_data = content[match.end() : content.rindex(b"</AppendedData>")]
            self.is_raw = b"raw" in match[1]
            content = content[: match.start()] + b"</VTKFile>"
        self.root = ElementTree.fromstring(content)
        offsets = sorted({int(e.attrib["offset"]) for e in self.root.iterfind(".//*[@offset]")})
        self.end_offsets = dict(zip(offsets, [*offsets[1:], None], strict=False))
        self.is_big_endian = self.root.get("byte_order") == "BigEndian"
        self.header_dtype = self._get_dtype(self.root.get("header_type", "UInt32"))

    def read_piece(self, piece: Element) -> Snapshot:
        point_count, cell_count = (int(piece.attrib[f"NumberOf{n}"]) for n in ("Points", "Cells"))
        (points,) = self.read_arrays(piece, "Points", point_count).values()
        topology = self.read_arrays(piece, "Cells")
        type_codes, ends, connectivity = (
            topology[name].ravel().astype(np.int64) for name in ("types", "offsets", "connectivity")
        )
        corner_counts = np.diff(ends, prepend=0)
        if not len(type_codes) == len(ends) == cell_count or corner_counts.min() < 0:
            raise ValueError("the cell offsets are inconsistent")
        return Snapshot(
            points.reshape(point_count, -1),
            group_cells(type_codes, ends - corner_counts, corner_counts, connectivity),
            self.read_arrays(piece, "PointData", point_count),
            self.read_arrays(piece, "CellData", cell_count),
        )

    def read_arrays(
        self, parent: Element, tag: str, expected_length: int | None = None
    ) -> dict[str, np.ndarray]:
        """Return the numeric arrays under `tag` by name, as (item,) or (item, component)."""
        arrays = {}
        for element in parent.iterfind(f"{tag}/DataArray"):
            if element.get("type") not in ("String", "Bit"):
                values = self._decode_array(element)
                if component_count := element.get("NumberOfComponents"):
                    values = values.reshape(-1, int(component_count))
                if expected_length not in (None, len(values)):
                    raise ValueError(f"an array has {len(values)} of {expected_length} items")
                arrays[element.get("Name", "")] = values
        return arrays

    def _decode_array(self, element: Element) -> np.ndarray:
        dtype = self._get_dtype(element.attrib["type"])
        array_format = element.get("format", "ascii")
        if array_format == "ascii":
            return np.fromstring((element.text or "").strip(), dtype.newbyteorder("="), sep=" ")
        if array_format == "appended":
            offset = int(element.attrib["offset"])
            data = self.appended_data[offset : self.end_offsets[offset]]
        else:
            data = (element.text or "").encode()
        if array_format != "appended" or not self.is_raw:
            # The header and the values may be encoded separately, each with its own padding.
            data = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", data)))
        return np.frombuffer(self._extract_payload(data), dtype).astype(dtype.newbyteorder("="))

    def _extract_payload(self, data: bytes) -> bytes:
        """Remove the header of a binary array, and decompress its blocks."""
        item_size = self.header_dtype.itemsize
        count = int(np.frombuffer(data, self.header_dtype, 1)[0])
        if not (compressor := self.root.get("compressor")):
            return data[item_size : item_size + count]  # the header is the byte count
        # The header is the block count, two uncompressed sizes, and each compressed size.
        sizes = np.frombuffer(data, self.header_dtype, 3 + count)[3:].tolist()
        bounds = itertools.accumulate(sizes, initial=(3 + count) * item_size)
        decompress = _DECOMPRESSORS[compressor]
        return b"".join(decompress(data[start:end]) for start, end in itertools.pairwise(bounds))

    def _get_dtype(self, vtk_type: str) -> np.dtype:
        return np.dtype(vtk_type.lower()).newbyteorder(">" if self.is_big_endian else "<")
