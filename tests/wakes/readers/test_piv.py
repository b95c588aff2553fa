"""PIV text files in each program's layout, generated from an analytic field."""

import contextlib

import numpy as np
import pandas as pd
import pytest

import wakes
from solver.errors import InputError
from wakes.readers.file_listing import list_files
from wakes.readers.piv.reader import read_piv

X, Y = 2.0 + 1.5 * np.arange(12), -4.0 + 1.5 * np.arange(10)
INVALID_NODE = 3, 4  # the row and column of an invalid vector
DAVIS_8 = '#DaVis 8.1.6 2D-vector 32 12 10 "position" "mm" "position" "mm" "velocity" "m/s"'
DAVIS_10 = '#DaVis 10.x 2C vector field 4 10 12 "x [mm]";"y [mm]";"Vx [m/s]";"Vy [m/s]"'
INSIGHT = (
    'TITLE="run" VARIABLES="X {0}", "Y {0}", "U {1}", "V {1}", "CHC", '
    'DATASETAUXDATA MicrosecondsPerDeltaT="2000.000000" ZONE I=12, J=10, F=POINT'
)
PIVLAB = (
    "PIVlab, ASCII chart output - 01-Jan-2024\nFRAME: 1, filenames: A: a.tif & B: b.tif, "
    "conversion factor xy (px -> m): 0.0001, conversion factor uv (px/frame -> m/s): 0.1"
)
METRES = "x [m],y [m],u [m/s],v [m/s],Vector type [-]"
PIXELS = "x [px] y [px] u [px/frame] v [px/frame] Vector type [-]"
# Each layout has a header, a separator, the columns after a valid v, the columns of an invalid
# vector from u on, and the length unit in metres.
LAYOUTS = {
    "openpiv": ("# x\ty\tu\tv\tflags\tmask", "\t", [0, 0], [80, 9, 1, 0], 1),
    "openpiv bare": ("", "\t", [0, 0], [80, 9, 1, 0], 1),
    "openpiv old mask": ("", " ", [0], [80, 9, 1], 1),
    "openpiv signal to noise": ("", " ", [51.2], [np.nan, np.nan, 1.1], 1),
    "pivlab": (f"{PIVLAB}\n{METRES}", ",", [1], [80, 9, 2], 1),
    "pivlab no headings": (PIVLAB, ",", [1], [np.nan, np.nan, 0], 1),
    "pivlab pixels": (PIXELS, " ", [1], [80, 9, 2], 1),
    "pivlab bare": ("", ",", [1], [np.nan, np.nan, 0], 1),
    "davis 8": (DAVIS_8, "\t", [], [0, -0.0], 1e-3),
    "davis 10": (DAVIS_10, ";", [], [0, -0.0], 1e-3),
    "insight": (INSIGHT.format("mm", "m/s"), ", ", [1], [80, 9, -1], 1e-3),
    "full width": ("x（µm）,y（µm）,u（m s⁻¹）,v（m s⁻¹）", ",", [], [np.nan, np.nan], 1e-6),
    "table": ("x (cm),y (cm),u (m/s),v (m/s)", ",", [], [np.nan, np.nan], 1e-2),
}


def compute_field():
    x, y = np.meshgrid(X, Y)
    return x, y, 2 + np.sin(x / 4) * np.cos(y / 4), -np.cos(x / 4) * np.sin(y / 4)


def write_vector_file(
    path, name="openpiv", gain=(1, 1), header=None, rows=slice(None), decimal_mark="."
):
    """Write the field in the layout `name`, scaled by `gain`, with one invalid vector."""
    default_header, separator, valid_flags, invalid_columns, _ = LAYOUTS[name]
    x, y, u, v = compute_field()
    table = np.stack([x, y, gain[0] * u, gain[1] * v, *(0 * x + n for n in valid_flags)], axis=-1)
    table[INVALID_NODE][2:] = invalid_columns
    lines = [separator.join(f"{n:.6f}" for n in row) for row in table.reshape(x.size, -1)[rows]]
    text = f"{header or default_header}\n" + "\n".join(lines).replace(".", decimal_mark) + "\n"
    path.write_text(text.lstrip("\n"))
    return path


def assert_field_matches(source, length=1.0, gain=1.0, frame=0):
    expected = gain * np.array(compute_field()[2:])
    expected[:, *INVALID_NODE] = np.nan
    np.testing.assert_allclose(source.frames.x, X * length, atol=1e-5 * length)
    np.testing.assert_allclose(source.frames.y, Y * length, atol=1e-5 * length)
    np.testing.assert_allclose(source.frames.read(frame), expected, atol=1e-5 * gain)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_read_in_any_row_order_with_either_decimal_mark(tmp_path, name):
    rng, index = np.random.default_rng(1), np.arange(120).reshape(10, 12)
    for rows in index, index[::-1], index.T, rng.permutation(120):
        for decimal_mark in "." if "," in LAYOUTS[name][1] else ".,":
            source = read_piv(
                write_vector_file(
                    tmp_path / "a.txt", name, rows=rows.ravel(), decimal_mark=decimal_mark
                )
            )
            assert_field_matches(source, LAYOUTS[name][-1])
            assert source.t is None and source.measured


def test_missing_rows_are_gaps_and_rounded_positions_are_uniform(tmp_path):
    assert_field_matches(
        read_piv(write_vector_file(tmp_path / "a.txt", rows=np.delete(np.arange(120), 40)))
    )
    x, y, u, v = (part.ravel() for part in compute_field())
    np.savetxt(tmp_path / "b.txt", np.c_[x * 0.941, y * 0.941, u, v], "%.1f")
    np.testing.assert_allclose(np.diff(read_piv(tmp_path / "b.txt").frames.x), 1.41, atol=0.01)


def test_series_is_ordered_by_number_and_needs_dt(tmp_path):
    files = [write_vector_file(tmp_path / f"f{n}.vec", "insight", (n, n)) for n in (10, 12, 8, 9)]
    with pytest.raises(InputError, match="`dt`"):  # the header's interval is between pulses
        read_piv(files)
    source = read_piv(files, dt="5 ms")
    np.testing.assert_allclose(source.t, [0, 0.005, 0.01, 0.02])
    for frame, n in enumerate([8, 9, 10, 12]):
        assert_field_matches(source, 1e-3, n, frame)
    assert source.units == "SI"


def test_displacements_and_dt_share_one_time_unit(tmp_path):
    files = [write_vector_file(tmp_path / f"{n}.txt", "pivlab pixels") for n in range(2)]
    assert read_piv(files, dt=2).units == read_piv(files[0]).units == "pixel-frame"
    for dt in 0.1, "2 s":
        with pytest.raises(InputError, match="`pulse`"):
            read_piv(files, dt=dt)
    assert_field_matches(source := read_piv(files, dt=0.1, pulse="4 ms"), gain=250)
    assert source.units == "pixel"
    header = INSIGHT.format("pixel", "pixel")
    assert_field_matches(
        read_piv([write_vector_file(path, "insight", header=header) for path in files], dt=0.1),
        gain=500,
    )
    assert_field_matches(read_piv(write_vector_file(files[0]), units="mm,cm/s"), 1e-3, 1e-2)


def write_columns(path, header, *columns, separator=" "):
    table = np.column_stack([np.ravel(column) for column in np.broadcast_arrays(*columns)])
    np.savetxt(path, table, "%.8g", separator, header=header, comments="")
    return path


def assert_velocity(source, u, v, frame=0):
    np.testing.assert_allclose(source.frames.read(frame), [u, v], atol=1e-5)


def test_v_is_reversed_only_on_request(tmp_path):
    path = write_vector_file(tmp_path / "a.txt", gain=(1, -1))
    with pytest.raises(InputError, match=r"flip_v=True.*flip_v=False"):
        read_piv(path)
    assert_field_matches(read_piv(path, flip_v=True))
    for source in (
        read_piv(path, flip_v=False),
        read_piv(write_vector_file(path, "insight", gain=(1, -1))),
    ):
        assert source.frames.read(0)[1][0, 0] == pytest.approx(-compute_field()[3][0, 0])


@pytest.mark.parametrize("seed", range(5))
def test_radial_flow_keeps_v_and_reversed_eddies_are_rejected(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, y = np.meshgrid(np.linspace(-2, 2, 50), np.linspace(-1.5, 1.5, 40))
    rate = random.choice([-1, 1]) * np.exp(-(x**2 + y**2) / random.uniform(1, 2))
    u, v = rate * x, rate * y
    assert_velocity(read_piv(write_columns(tmp_path / "a.txt", "x y u v", x, y, u, v)), u, v)
    kx, ky = 3 * random.normal(size=(2, 20, 1, 1))
    waves = np.cos(kx * x + ky * y + random.uniform(0, 7, (20, 1, 1)))
    u, v = (ky * waves).sum(axis=0), -(kx * waves).sum(axis=0)
    assert_velocity(read_piv(write_columns(tmp_path / "a.txt", "x y u v", x, y, u, v)), u, v)
    with pytest.raises(InputError, match="flip_v=True"):
        read_piv(write_columns(tmp_path / "a.txt", "x y u v", x, y, u, -v))


def test_flags_of_unknown_convention_are_inferred_or_rejected(tmp_path):
    x, y, u, v = compute_field()
    is_invalid, path = x + y > 19, tmp_path / "a.dat"
    expected = np.where(is_invalid, np.nan, [u, v])
    write_columns(path, "x y u v flag", x, y, u, v, 4096 + 32 * (y > 0) + 4 * is_invalid)
    assert_velocity(read_piv(path), u, v)
    write_columns(path, "x y u v flag", x, y, u + 50 * is_invalid, v, 4096 + 4 * is_invalid)
    with pytest.raises(InputError, match="`reject_flags=4`"):
        read_piv(path)
    assert_velocity(read_piv(path, reject_flags=4), *expected)
    write_columns(path, "x y u v flag", x, y, u, v, ~is_invalid)
    with pytest.raises(InputError, match="`reject_flags`"):
        read_piv(path)
    assert_velocity(read_piv(path, reject_flags="zero"), *expected)
    assert_velocity(
        read_piv(write_columns(path, "x y u v mask", x, y, *expected, ~is_invalid)), *expected
    )
    with pytest.raises(InputError, match="`reject_flags`"):
        read_piv(write_columns(path, "", x, y, u, v, x > 10))


def test_vector_type_that_first_occurs_in_a_later_file_is_rejected(tmp_path):
    x, y, u, v = compute_field()
    is_rejected = (x == X[4]) & (y == Y[3])
    write_columns(tmp_path / "1.txt", "", x, y, u, v, 1 + 0 * x)
    write_columns(tmp_path / "2.txt", "", x, y, u + 0.01 * is_rejected, v, 1 + is_rejected)
    source = read_piv([tmp_path / "1.txt", tmp_path / "2.txt"], dt=1)
    actual_u, _ = source.frames.read(1)
    np.testing.assert_array_equal(np.isnan(actual_u), is_rejected)


def test_pivlab_tecplot_export_marks_zeros_as_missing(tmp_path):
    x, y, u, v = compute_field()
    is_body = np.hypot(x - 10, y - 3) < 4.2
    is_nan = is_body | ((x < 6) & (y < 0))  # and a dropout of 3 × 3
    header = (
        "# PIVlab by W.Th. & E.J.S., TECPLOT output\n# x [m] y [m] u [m/s] v [m/s] isNaN?\n"
        'VARIABLES = "x", "y", "u", "v", "isNaN"\nZONE I=12, J=10, K=1, F=POINT, T="1"'
    )
    source = read_piv(
        write_columns(tmp_path / "a.dat", header, x, y, u * ~is_nan, v * ~is_nan, is_nan)
    )
    assert_velocity(source, *np.where(is_nan, np.nan, [u, v]))
    assert source.units == "SI" and (source.solid[:, 3:] == is_body[:, 3:]).all()
    assert not source.solid[0].any() and read_piv(tmp_path / "a.dat", holes="gap").solid is None


def test_headings_of_other_programs_are_recognized(tmp_path):
    x, y, u, v = compute_field()
    path = tmp_path / "a.csv"
    dynamic_studio = (
        'TITLE="DynamicStudio Exported Data"\nVARIABLES= "x" "y" "x (pix)[pix]" "y (pix)[pix]" '
        '"x (mm)[mm]" "y (mm)[mm]" "U pix[pix]" "V pix[pix]" "U[m/s]" "V[m/s]" "Status"'
    )
    for header, columns in {
        dynamic_studio: (x + 1, y + 1, 7 * x, 7 * y, 1000 * x, 1000 * y, 3 * u, 3 * v, u, v, 0),
        '"U:0","U:1","U:2","Points:0","Points:1","Points:2"': (u, v, 0, x, y, 5),
        "nodenumber, x-coordinate, y-coordinate, x-velocity, y-velocity": (1, x, y, u, v),
        '"Velocity[i] (m/s)","Velocity[j] (m/s)","X (m)","Y (m)"': (u, v, x, y),
        "x,y,u_mean,v_mean,u,v": (x, y, 1, 0, u, v),
        "x,y,Vx,Vy,|V|": (x, y, u, v, np.hypot(u, v)),
        "x,y,U,Ux,Uy": (x, y, np.hypot(u, v), u, v),
        "x,y,V,u,v": (x, y, np.hypot(u, v), u, v),
        "x,y,u',v',u,v": (x, y, u - 2, 0, u, v),
        "x,y,z,u,v,w": (x, 3, y, u, 9, v),
        "": (x, y, 35, u, v, 0.1),
    }.items():
        source = read_piv(write_columns(path, header, *columns, separator=","))
        assert_velocity(source, u, v)
        np.testing.assert_allclose(source.frames.y, Y)
    write_columns(path, "x y a b", x, y, u, v)
    with pytest.raises(InputError, match=r"x, y, a, b.* `u` and `v`"):
        read_piv(path)
    assert_velocity(read_piv(path, u="a", v="b"), u, v)
    header = 'VARIABLES = "X" "Y" "U" "V"\nZONE I=12, J=10, DATAPACKING=BLOCK'
    np.savetxt(path, np.reshape([x, y, u, v], (-1, 5)), header=header, comments="")
    assert_velocity(read_piv(path), u, v)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_extra_columns_may_hold_text(tmp_path, separator):
    x, y, u, v = compute_field()
    table = pd.DataFrame({"run": "run 1", "x": x.flat, "y": y.flat, "u": u.flat, "v": v.flat})
    table["note"] = ["", "dim, reflective", "ok"] * 40
    table["valid"] = True
    table.to_csv(tmp_path / "a.csv", sep=separator)
    assert_velocity(read_piv(tmp_path / "a.csv"), u, v)


def test_openfoam_samples_have_times_and_bodies(tmp_path):
    x, y, u, v = compute_field()
    is_fluid = np.hypot(x - 10, y - 3) > 2
    header = f"# Ub  FACE_DATA {is_fluid.sum()}\n#  x  y  z  Ub_x  Ub_y  Ub_z"
    for time in "5e-05", "0.0001", "0.0002":
        (tmp_path / time).mkdir()
        columns = (each[is_fluid] for each in (x, y, 0 * x, u + float(time), v, u))
        write_columns(tmp_path / time / "Ub_plane.raw", header, *columns)
    source = read_piv(tmp_path.glob("*/*.raw"))
    np.testing.assert_allclose(source.t, [0, 5e-5, 1.5e-4])
    assert_velocity(source, *np.where(is_fluid, [u + 5e-5, v], np.nan))
    assert (source.solid == ~is_fluid).all() and not source.measured


@pytest.mark.parametrize("extra_name", ["run_mean_004.csv", "run_004_rms.csv", "mean.csv"])
def test_file_outside_the_naming_pattern_is_rejected(tmp_path, extra_name):
    for name in "run_001.csv", "run_002.csv", "run_003.csv", extra_name:
        write_vector_file(tmp_path / name)
    with pytest.raises(InputError, match=f"{extra_name} is not named like") as error:
        wakes.from_files(tmp_path, dt=1)
    pattern = str(error.value).split("'")[-2]
    assert len(list_files(pattern)) == 3


@pytest.mark.parametrize("name", ["openpiv", "davis 8", "insight", "table"])
def test_truncation_or_stray_line_is_reported_with_its_line_number(tmp_path, name):
    text = (path := write_vector_file(tmp_path / "a.txt", name)).read_text()
    lines = text.splitlines(keepends=True)
    for damaged, line in (
        (text[:-4], 121),
        (text[:-14], 121),
        ("".join(lines[:100]), 100),
        ("".join([*lines[:50], "Warning: low seeding\n", *lines[50:]]), 51),
        (text.replace("2.000000", "#DIV/0!", 1), 2),
    ):
        path.write_text(damaged)
        with pytest.raises(InputError, match=rf"a\.txt.* line {line}\b"):
            read_piv(path)


@pytest.mark.parametrize("name", LAYOUTS)
def test_corrupted_byte_is_rejected_or_affects_one_vector(tmp_path, name):
    rng, path = np.random.default_rng(3), write_vector_file(tmp_path / "a.txt", name)
    data, expected = path.read_bytes(), np.array(read_piv(path).frames.read(0))
    insertions = [
        b"",
        b"\n",
        b"\0",
        b"\xff",
        b",",
        b";",
        b" ",
        b'"',
        b"x",
        b"#",
        b"[",
        b"nan",
        b"\t",
    ]
    for _ in range(120):
        offset = rng.integers(len(data) if rng.random() < 0.6 else 250)
        path.write_bytes(
            data[:offset]
            + insertions[rng.integers(len(insertions))]
            + data[offset + rng.integers(2) :]
        )
        try:
            x, y, read_frame = read_piv(path).frames
        except InputError:
            continue
        # A damaged position may happen to continue the grid.
        i, j = (np.isin((a / LAYOUTS[name][-1]).round(3), b) for a, b in ((x, X), (y, Y)))
        actual = np.array(read_frame(0))
        if (len(y), len(x)) != (10, 12):
            actual = actual[:, j][:, :, i]
        assert (~np.isclose(actual, expected, equal_nan=True)).any(axis=0).sum() <= 1


def test_dot_before_a_counter_is_not_a_decimal_point(tmp_path):
    for suffixes in ("1.8", "1.9", "1.10", "1.11"), ("0.1", "0.15", "0.2", "0.25"):
        files = [
            write_vector_file(tmp_path / f"run{m}.txt", gain=(n, n))
            for n, m in enumerate(suffixes, 1)
        ]
        source = read_piv(files[::-1], dt=2)
        np.testing.assert_allclose(source.t, [0, 2, 4, 6])
        assert_field_matches(source, gain=3, frame=2)


def test_units_come_from_a_unit_row_a_title_or_the_option(tmp_path):
    path = tmp_path / "a.txt"
    assert_field_matches(
        read_piv(write_vector_file(path, "table", header="x,y,u,v\nmm,mm,m/s,m/s")), 1e-3
    )
    assert_field_matches(
        read_piv(write_vector_file(path, "davis 8", header=DAVIS_8.replace("mm", "[mm]"))), 1e-3
    )
    assert_field_matches(read_piv(write_vector_file(path), units="mm/s"), 1e-3, 1e-3)
    write_vector_file(path, "table", header="x [?m],y [?m],u [m/s],v [m/s]")
    path.write_bytes(path.read_bytes().replace(b"?", "µ".encode("cp1252")))
    with pytest.raises(InputError, match="not a unit"):
        read_piv(path)
    assert_field_matches(read_piv(path, units="um"), 1e-6)


def test_stereo_table_without_headings_is_recognized(tmp_path):
    x, y, u, v = (part.ravel() for part in compute_field())
    np.savetxt(tmp_path / "a.txt", np.c_[x, y, 0 * x, u, v, 0 * x])
    np.testing.assert_allclose(
        read_piv(tmp_path / "a.txt").frames.read(0), compute_field()[2:], atol=1e-5
    )


def test_names_without_numbers_keep_their_order(tmp_path):
    files = [
        write_vector_file(tmp_path / f"{name}.txt", gain=(n, n)) for n, name in enumerate("ba", 1)
    ]
    with contextlib.chdir(tmp_path):
        assert_field_matches(read_piv([file.name for file in files], dt=1), gain=2, frame=1)
