"""Read one VTK file as a `Snapshot`, with the optional package vtk only where it is needed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from solver.common.files import require_readable_file
from solver.errors import FileError
from wakes.readers.cfd.legacy_vtk import read_legacy_vtk
from wakes.readers.cfd.snapshot import Snapshot, join_blocks
from wakes.readers.cfd.vtk_conventions import find_time, group_cells
from wakes.readers.cfd.vtu import read_vtu
from wakes.readers.formats import VTK_SUFFIXES

MAX_FILE_BYTES = 2_000_000_000
_BUILT_IN_READERS = {".vtu": read_vtu, ".vtk": read_legacy_vtk}


def read_vtk_file(path: Path) -> Snapshot:
    """Read a legacy or XML VTK file, and join its pieces or blocks."""
    if require_readable_file(path).stat().st_size > MAX_FILE_BYTES:
        raise FileError(f"{path} is over {MAX_FILE_BYTES / 1e9:g} GB", "export a slice or a part")
    if path.suffix.lower() not in VTK_SUFFIXES:
        raise FileError(f"{path} is not a VTK file", "export .vtu, .vtk, .vti, .vtr or .vts files")
    if read_file := _BUILT_IN_READERS.get(path.suffix.lower()):
        # VTK then decides whether the file is damaged or only has an unsupported feature.
        with suppress(Exception):
            return read_file(path)
    return _read_with_vtk(path)


def _read_with_vtk(path: Path) -> Snapshot:
    try:
        from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
        from vtkmodules.vtkIOLegacy import vtkDataSetReader
        from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader, vtkXMLMultiBlockDataReader
    except ImportError:
        raise FileError(
            f"{path} is damaged, or has a layout that only the package vtk reads",
            "install it with pip install vtk",
        ) from None
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)  # failures are reported below
    readers = {".vtk": vtkDataSetReader, ".vtm": vtkXMLMultiBlockDataReader}
    reader: Any = readers.get(path.suffix.lower(), vtkXMLGenericDataObjectReader)()
    reader.SetFileName(str(path))
    if path.suffix.lower() == ".vtk":
        reader.ReadAllScalarsOn()
        reader.ReadAllVectorsOn()
    # For a truncated file, VTK only prints an error, and returns uninitialised memory.
    previous_window, messages = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(messages)
    reader.Update()
    vtkOutputWindow.SetInstance(previous_window)
    output = reader.GetOutputDataObject(0)
    datasets = _list_leaf_datasets(output)
    if "error" in messages.GetOutput().lower() or not datasets:
        raise FileError(f"{path} is damaged or contains no mesh", "export or copy it again")
    snapshot = join_blocks([_convert_dataset(dataset) for dataset in datasets])
    time = find_time(_copy_arrays(output.GetFieldData()))
    return snapshot if time is None else snapshot._replace(time=time)


def _list_leaf_datasets(data: Any) -> list[Any]:
    """Return the datasets with cells in a VTK data object, which may be composite."""
    if data is not None and data.IsA("vtkCompositeDataSet"):
        leaves, iterator = [], data.NewIterator()
        iterator.InitTraversal()
        while not iterator.IsDoneWithTraversal():
            leaves += _list_leaf_datasets(iterator.GetCurrentDataObject())
            iterator.GoToNextItem()
        return leaves
    return [data] if data is not None and data.IsA("vtkDataSet") and data.GetNumberOfCells() else []


def _convert_dataset(dataset: Any) -> Snapshot:
    """Convert any vtkDataSet, by way of an unstructured grid."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

    converter = vtkAppendFilter()
    converter.SetOutputPointsPrecision(converter.DOUBLE_PRECISION)
    converter.AddInputData(dataset)
    converter.Update()
    grid = converter.GetOutput()
    offsets = vtk_to_numpy(grid.GetCells().GetOffsetsArray())
    connectivity = vtk_to_numpy(grid.GetCells().GetConnectivityArray())
    type_codes = np.fromiter(map(grid.GetCellType, range(len(offsets) - 1)), int)
    corner_counts = np.diff(offsets)
    order = np.lexsort((type_codes, corner_counts))  # so that a mixed mesh has few blocks
    return Snapshot(
        vtk_to_numpy(grid.GetPoints().GetData()).copy(),
        group_cells(type_codes[order], offsets[order], corner_counts[order], connectivity),
        _copy_arrays(grid.GetPointData()),
        {name: values[order] for name, values in _copy_arrays(grid.GetCellData()).items()},
        find_time(_copy_arrays(dataset.GetFieldData())),
    )


def _copy_arrays(field_data: Any) -> dict[str, Any]:
    """Return the numeric arrays of a vtkFieldData by name."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    arrays = (field_data.GetArray(n) for n in range(field_data.GetNumberOfArrays()))
    return {array.GetName() or "": vtk_to_numpy(array).copy() for array in arrays if array}
