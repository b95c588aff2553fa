"""The commands that compute, plot, export and validate wakes."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import wakes
from solver.common.provenance import Provenance
from solver.common.storage import create_result
from solver.errors import InputError
from workflows.figures.wake import create_wake_figure

SMALL_WAKE = "--re", 100, "--resolution", 16


def test_generate_wake_reuses_matching_file_and_protects_others(workflow):
    result = workflow("generate_wake", *SMALL_WAKE)
    keys = "wake strouhal drag_mean lift_amplitude lift_rms period loop_mismatch cells ranks"
    assert set(keys.split()) <= set(result)
    path = Path(result["wake"])
    with Image.open(result["figure"]) as figure:
        assert path.name != "re100.h5" and figure.width > 1000
    modification_time = path.stat().st_mtime_ns
    assert workflow("generate_wake", *SMALL_WAKE) == result
    other_wake = "--re", 20, "--resolution", 8, "--out", path
    assert "--force" in workflow("generate_wake", *other_wake, status=2)
    assert path.stat().st_mtime_ns == modification_time
    assert workflow("generate_wake", *other_wake, "--force")["regime"] == "steady"


@pytest.mark.slow
def test_concurrent_commands_compute_wake_once(in_scratch):
    arguments = [sys.executable, "-m", "workflows.generate_wake", *map(str, SMALL_WAKE)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(arguments, **pipes) for _ in range(3)]
    summaries, progress_logs = zip(*(process.communicate() for process in processes), strict=True)
    assert len(set(summaries)) == 1 and "repeats" in summaries[0]
    assert sum("recording" in log for log in progress_logs) == 1


def test_wake_figure_shows_stored_forces_and_mesh(wake_400):
    flow_axes, force_axes = create_wake_figure(wake_400).axes
    table, lines = wake_400.tables["forces"], force_axes.lines
    assert [line.get_label() for line in lines] == ["drag", "lift"]
    for column, line in enumerate(lines, 1):
        np.testing.assert_array_equal(line.get_xydata(), table[:, [0, column]])
    boxes = [patch.get_bbox().get_points().T.ravel() for patch in flow_axes.patches]
    np.testing.assert_allclose(boxes, np.array(wake_400.get_mesh_patches(0))[:, 1:])
    assert "Re 400" in flow_axes.get_title(loc="left")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("generate_wake --re fast", "--re"),
        ("generate_wake --re -5", "Re from"),
        ("generate_wake --run-time 2", "--run-time 2"),
        ("generate_wake --config none.toml", "no file none.toml"),
        ("validate re40", "unknown case"),
        ("plot none.h5", "no file none.h5"),
        ("plot street --optimal", "a policy"),
        ("export streat", "unknown flow"),
    ],
)
def test_invalid_input_gives_one_line_error(workflow, command_line, message):
    assert message in workflow(*command_line.split(), status=2)


def test_damaged_wrong_kind_and_newer_files_are_rejected(wake_400, in_scratch):
    intact = Path(wake_400.name).read_bytes()
    middle = len(intact) // 2
    corrupted = intact[:middle] + b"oops" + intact[middle + 4 :]
    for contents in b"", intact[:500], intact[:-100], corrupted:
        Path("wake.h5").write_bytes(contents)
        with pytest.raises(InputError, match="damaged"):
            wakes.load("wake.h5")
    with create_result("wake.h5", Provenance("policy", {}), force=True):
        pass
    with pytest.raises(InputError, match="is a policy file"):
        wakes.load("wake.h5")
    shutil.copy(wake_400.name, "wake.h5")
    with h5py.File("wake.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="upgrade"):
        wakes.load("wake.h5")


def test_vtk_reads_export_after_directory_is_moved(workflow, wake_400):
    from vtkmodules.util.numpy_support import vtk_to_numpy  # slow to import
    from vtkmodules.vtkIOXdmf2 import vtkXdmfReader
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    workflow("export", wake_400.name, "--frames", 3, "--out", "series")
    shutil.move("series", "moved")
    reader = vtkXdmfReader(file_name="moved/series.xdmf")
    reader.UpdateInformation()
    t = wake_400.period / 3
    reader.UpdateTimeStep(t)
    grid = reader.GetOutputDataObject(0)
    assert grid.IsA("vtkUnstructuredGrid")  # one mesh, not a set of blocks
    x, y, _ = vtk_to_numpy(grid.GetPoints().GetData()).T
    velocity, vorticity, body = (
        vtk_to_numpy(grid.GetPointData().GetArray(name))
        for name in ("velocity", "vorticity", "body")
    )
    np.testing.assert_allclose(velocity[:, :2].T, wake_400.velocity(x, y, t), atol=1e-4)
    np.testing.assert_allclose(vorticity, wake_400.vorticity(x, y, t), atol=1e-2)
    assert np.hypot(x, y)[body == 1].max() < 0.501 < np.hypot(x, y)[body == 0].min() + 0.002
    assert set(vtk_to_numpy(grid.GetCellData().GetArray("level"))) == {0, 1, 2, 3, 4}

    outlines = vtkXMLUnstructuredGridReader(file_name="moved/bodies.vtu")
    outlines.Update()
    points = vtk_to_numpy(outlines.GetOutput().GetPoints().GetData())
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 0.5, atol=1e-3)
    assert outlines.GetOutput().GetNumberOfCells() == len(points) - 1
    assert "--force" in workflow("export", "street", "--out", "moved", status=2)


def test_plot_animates_street_with_distinct_frames(workflow):
    _, path = workflow("plot", "street", "--animate")["paths"]
    with Image.open(path) as animation:
        assert animation.n_frames > 40  # Pillow merges consecutive frames that are equal


def test_validate_reports_value_reference_and_verdict(workflow):
    cases = workflow("validate", "impulsive", "circular")["cases"]
    (drag, *_), (time, *_) = cases["impulsive"], cases["circular"]
    assert time["verdict"] == "pass" and time["value"] == pytest.approx(1.98, abs=0.01)
    assert drag["verdict"] == "pass" and drag["value"] == pytest.approx(drag["reference"], rel=0.03)


@pytest.mark.skipif(sys.platform == "win32", reason="uses ulimit")
@pytest.mark.parametrize("block_limit", [2, 600])
@pytest.mark.slow
def test_full_disk_gives_error_and_preserves_old_wake(workflow, workflow_process, block_limit):
    options = "--re", 20, "--out", "wake.h5"
    workflow("generate_wake", *options)
    original = Path("wake.h5").read_bytes()
    launcher = ["sh", "-c", f'ulimit -f {block_limit} && exec "$@"', "sh"]
    error = workflow_process("generate_wake", *options, "--force", launcher=launcher, status=1)
    assert "free some space" in error
    assert Path("wake.h5").read_bytes() == original and not list(Path().glob(".*partial*"))


@pytest.mark.parametrize("arguments", [("plot", "sea.nc"), ("train", "--flow", "sea.nc")])
def test_unimported_file_error_suggests_import_flow(workflow, in_scratch, arguments):
    (in_scratch / "sea.nc").write_bytes(b"CDF\1")
    assert "import_flow" in workflow(*arguments, status=2)
