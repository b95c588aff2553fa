"""Case tables and task files, in the forms that editors and spreadsheets save."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import navigation
import wakes
from navigation import Box, Disc, Task
from navigation.task.cases import (
    COLUMNS,
    MAX_CASES,
    TRAINING_STREAM,
    VALIDATION_STREAM,
    draw_cases,
    make_random_stream,
    validate_cases,
)
from solver.errors import InputError

STREET = wakes.load("street")
HEADER = ",".join(COLUMNS)


def test_test_cases_are_fixed_uniform_and_disjoint_from_training():
    cases = navigation.test_cases(STREET)
    assert cases[0] == pytest.approx(
        [-12.786248, -0.374172, 1.397020, 0.567109, -12.777465, 1.107190]
    )
    assert (navigation.test_cases(STREET, count=200) == cases[:200]).all()
    assert (navigation.test_cases("street", Task()) == cases).all()
    large_sample = navigation.test_cases(STREET, count=50_000)
    for column, centre in (0, -2.15), (4, 2.15):
        distances = np.hypot(large_sample[:, column] + 12, large_sample[:, column + 1] - centre)
        assert distances.max() <= 2
        assert np.mean(distances < 1) == pytest.approx(1 / 4, abs=0.01)
    assert large_sample[:, 2:4].mean(axis=0) == pytest.approx([0, STREET.period / 2], abs=0.03)
    for stream in TRAINING_STREAM, VALIDATION_STREAM:
        other_cases = draw_cases(STREET, Task(), 1000, make_random_stream(stream))
        assert not np.isin(other_cases[:, 0], cases[:, 0]).any()


def test_cases_avoid_bodies():
    x, y = np.linspace(-24, 0, 97), np.linspace(-6, 6, 49)
    obstacle = np.hypot(x + 12, y[:, None] + 2) < 1
    flow = wakes.from_arrays(x, y, 0.0 * obstacle, 0.0 * obstacle, mask=obstacle)
    cases = navigation.test_cases(flow)
    assert np.hypot(cases[:, 0] + 12, cases[:, 1] + 2).min() > 0.8
    with pytest.raises(InputError, match=r"case 1 .* starts inside a body"):
        validate_cases([cases[0], [-12, -2, 0, 0, -12, 2]], flow, Task())


@settings(max_examples=100)
@given(
    rows=st.lists(st.lists(st.floats(-1e9, 1e9), min_size=6, max_size=6), min_size=1, max_size=4),
    order=st.permutations(range(6)),
    style=st.sampled_from([",.", ";.", ";,", "\t,", "\t.", " .", ",,"]),
    letter_case=st.sampled_from([str, str.upper, str.title]),
    preamble=st.sampled_from(["", "\ufeff", "My cases, x and y; 2nd try\n\n", "sep=;\n"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_case_table_is_read_in_any_dialect(
    tmp_path_factory, rows, order, style, letter_case, preamble, line_ending
):
    separator, decimal_mark = style
    rows = [*rows, [0.5] * 6]  # so that no draw leaves "1,000" ambiguous
    rows = [[*row[:2], row[2] % 6, *row[3:]] for row in rows]  # theta is in radians
    quote = '"' if separator == decimal_mark else ""
    lines = [[*(letter_case(COLUMNS[k]) for k in order), "note"]]
    lines += [
        [*(quote + repr(row[k]).replace(".", decimal_mark) + quote for k in order), "a.b"]
        for row in rows
    ]
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(
        (preamble + line_ending.join(map(separator.join, [*lines, [""] * 7]))).encode()
    )
    assert navigation.read_cases(path).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'x'"),
        ("x,y,theta,target_x,target_y\n1,2,3,4,5", "no column 't0'"),
        (f"{HEADER},X\n1,2,3,4,5,6,7", "more than one column 'x'"),
        (HEADER, "no rows"),
        (f"{HEADER}\n-12,5,-2,0,0,-12,2", "line 2 has 7 values"),
        (f"{HEADER}\n\n-12,-2,0,0,-12", "line 3: target_y is ''"),
        (f"{HEADER}\n-12,-2,,0,-12,2", "theta is ''"),
        (f"{HEADER}\n-12,-2,270,0,-12,2", r"line 2: theta=270 exceeds 2π.* 'theta \[deg\]'"),
        (f'{HEADER}\n-12.5,-2,0,"1,000",-12,2', "both points and commas"),
        (f"{HEADER}\n# a comment\n#N/A,-2,0,0,-12,2", "line 3: x is '#N/A'"),
        (f"{HEADER}\n-12,-2,nan,0,-12,2", "not finite"),
        (f"{HEADER}\n-12,-2,0,0,-12,9", "has its target inside a body or outside"),
        (HEADER + "\n1" * (3 * MAX_CASES), "over 1,000,000 rows"),
    ],
    ids=lambda value: value[-24:],
)
def test_invalid_table_error_names_cause(tmp_path, text, message):
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        validate_cases(tmp_path / "cases.csv", STREET, Task())


@pytest.fixture
def read_column(tmp_path):
    """Return a function that reads `cells` under `heading`, in a record from 2030-03-01."""

    def write_and_read(heading, *cells, days=10):
        name = heading.split()[0]
        dates = np.datetime64("2030-03-01") + np.array([0, days])
        u = np.ones((2, 4, 4))
        flow = wakes.from_arrays(range(4), range(4), u, u, dates, units="m/s")
        rows = [HEADER.replace(name, heading)]
        rows += [",".join(f'"{cell}"' if n == name else "1" for n in COLUMNS) for cell in cells]
        (tmp_path / "cases.csv").write_text("\n".join(rows), encoding="utf-8")
        return navigation.read_cases(tmp_path / "cases.csv", flow)[:, COLUMNS.index(name)].tolist()

    return write_and_read


def test_columns_and_cells_may_state_units(read_column):
    assert read_column("theta [deg]", 270, -45) == pytest.approx([1.5 * np.pi, -np.pi / 4])
    assert read_column("theta", "90°", 1) == pytest.approx([np.pi / 2, 1])
    assert read_column("theta [rad]", 30) == pytest.approx([30 - 8 * np.pi])
    assert read_column("t0 (h)", 2, "5 Mar 2030") == [7200, 4 * 86400]
    assert read_column("t0 (UTC)", "05.03.2030 06:00", "2030/03/02") == [4.25 * 86400, 86400]
    with pytest.raises(InputError, match="may be in degrees"):
        validate_cases([[-12, -2, 270, 0, -12, 2]], STREET, Task())


def test_numeric_dates_are_not_read_as_seconds(read_column):
    with pytest.raises(InputError, match=r"spreadsheet's date; write it as 2030-03-05T06:00:00"):
        read_column("t0", 47547.25)
    assert read_column("t0 [s]", 47547.25) == [47547.25]
    assert read_column("t0", 3600, 47547.25, 90000) == [3600, 47547.25, 90000]
    assert read_column("t0", 20300305, 20300302) == [4 * 86400, 86400]
    assert read_column("t0", 1898920800) == [4.25 * 86400]  # Unix time
    with pytest.raises(InputError, match="seconds or YYYYMMDD"):
        read_column("t0", 20300305, days=365)


def test_written_cases_read_back_exactly(tmp_path):
    cases = navigation.test_cases(STREET, count=20)
    navigation.write_cases(tmp_path / "wakenav.csv", cases, time=np.full(20, np.nan))
    np.savetxt(tmp_path / "numpy.txt", cases, header=" ".join(COLUMNS))
    frame = pd.DataFrame(cases, columns=COLUMNS)
    frame.to_csv(tmp_path / "pandas.csv")
    for source in *tmp_path.glob("[!.]*"), frame.iloc[:, ::-1]:
        assert (validate_cases(source, STREET, Task()) == cases).all()
    with pytest.raises(InputError, match="force=True"):
        navigation.write_cases(tmp_path / "wakenav.csv", cases[:5])


def test_task_file_accepts_any_case_and_spelling(tmp_path):
    text = """\ufeffSpeed = 0.6
        turn-limit = 3
        Probes = [[0.1, 0], [0, 0.05]]
        [Start]
        Center = [-10, -1]
        radius = 1
        [target]
        X = [-8, -12]
        y = [1, 2]
        [reward]
        Arrival = 50
    """
    (tmp_path / "task.toml").write_bytes(text.replace("\n", "\r\n").encode())
    task = Task.from_toml(tmp_path / "task.toml")
    assert task == Task(
        speed=0.6,
        turn_limit=3,
        sensors="probes",
        probes=((0.1, 0), (0, 0.05)),
        start=Disc(centre=(-10, -1), radius=1),
        target=Box(x=(-12, -8), y=(1, 2)),
        reward=navigation.Reward(arrival=50),
    )
    assert Task(**task.model_dump(mode="json")) == task


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sped = 1", "did you mean 'speed'"),
        ("speed = 0,6", "not valid TOML"),
        ("speed = -1", "speed: input should be greater than 0"),
        ("noise = nan", "noise"),
        ("start = [1, 2]", "start: give a disc"),
        ("[start]\ncentre = [1, 2]", "radius: this is missing"),
        ("sensors = 'geo'\nprobes = [[0, 1]]", "would ignore the probes"),
        ("sensors = 'probes'", "has no probes"),
    ],
)
def test_invalid_task_file_error_names_cause(tmp_path, text, message):
    (tmp_path / "task.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Task.from_toml(tmp_path / "task.toml")
