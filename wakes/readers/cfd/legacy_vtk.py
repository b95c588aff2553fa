"""Read legacy VTK files (.vtk) with meshio, which needs no optional package."""

import re
import tempfile
from pathlib import Path

import numpy as np

from wakes.readers.cfd.snapshot import Snapshot
from wakes.readers.cfd.vtk_conventions import find_time

_PIXEL, _QUAD = 8, 9  # VTK's cell type codes
_HEADER_BYTES = 999  # the dataset type and any field data precede the points


def read_legacy_vtk(path: Path) -> Snapshot:
    """Read a .vtk file. Damage or an unsupported feature raises any error.

    meshio reads neither pixel cells nor the structured grids of format 5.1, so it receives an
    equivalent temporary file without them.
    """
    content = original = path.read_bytes()
    if re.search(rb"TimeValue|TIME ", content[:_HEADER_BYTES]):
        raise NotImplementedError("meshio discards the time")
    is_pixel = None
    if re.search(rb"\nDATASET +(STRUCTURED|RECTILINEAR)", content[:_HEADER_BYTES]):
        content = content.replace(b"Version 5.1", b"Version 4.2", 1)  # identical for these grids
    else:
        content, is_pixel = _replace_pixels_by_quads(content)
    import meshio  # slow to import

    with tempfile.TemporaryDirectory() as directory:
        if content != original:
            (path := Path(directory, path.name)).write_bytes(content)
        mesh = meshio.vtk.read(path)  # `meshio.read` would exit the process on failure

    cells = [(block.type, block.data) for block in mesh.cells]
    if is_pixel is not None:
        ends = np.cumsum([len(corners) for _, corners in cells])
        if ends[-1] != len(is_pixel) or any(name.startswith("polyhedron") for name, _ in cells):
            raise NotImplementedError("meshio omits cells of unknown types")
        for (_, corners), selection in zip(cells, np.split(is_pixel, ends[:-1]), strict=True):
            if selection.any():  # a pixel numbers its corners row by row
                corners[selection] = corners[selection][:, [0, 1, 3, 2]]
    cell_data = {name: np.concatenate(blocks) for name, blocks in mesh.cell_data.items()}
    return Snapshot(mesh.points, cells, mesh.point_data, cell_data, find_time(mesh.field_data))


def _replace_pixels_by_quads(content: bytes) -> tuple[bytes, np.ndarray]:
    """Return the file with its CELL_TYPES section rewritten, and which cells were pixels."""
    if not (match := re.search(rb"CELL_TYPES +(\d+)[ \r]*\n", content)):
        raise NotImplementedError("not an unstructured grid")
    head, body, count = content[: match.end()], content[match.end() :], int(match[1])
    is_binary = content.split(b"\n", 3)[2].strip().upper() == b"BINARY"
    if is_binary:
        codes, tail = np.frombuffer(body, ">i4", count).copy(), body[4 * count :]
    else:
        tokens = body.split(maxsplit=count)
        codes, tail = np.array(tokens[:count], int), b"\n" + b"".join(tokens[count:])
    is_pixel = codes == _PIXEL
    if not is_pixel.any():
        return content, is_pixel
    codes[is_pixel] = _QUAD
    section = codes.tobytes() if is_binary else "\n".join(map(str, codes.tolist())).encode()
    return head + section + tail, is_pixel
