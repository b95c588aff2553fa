"""Every data row of a table is read exactly, or the error names the line."""

import csv
import io
import random

import pytest

from solver.bodies.airfoils import read_outline
from solver.common.tables import read_columns
from solver.errors import InputError

COLUMNS = "x", "y", "z"


@pytest.fixture
def read_table_text(tmp_path):
    def write_and_read(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_columns(tmp_path / "table.csv", COLUMNS, 50).tolist()

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        'x,y,z,note\n1,2,3,"two\nlines, ""quoted"""\n4,5,6,b',
        'note,x,y,z\n"two\n\n# lines",1,2,3\nb,4,5,6',
        'x,y,z,note\n1,2,3,a 5" pipe\n4,5,6,"big" one',
        "x,y,z,note\n1,2,3,a\fb\x85c\u2028d\x1ce\n4,5,6,total failure",
        'x,y,z\n# say,"when\n1,2,3\n# 7,8,9\n"# so, there",,\n4,5,6',
        "id,x,y,z\n# from run 2\na,1,2,3\nb,4,5,6",
        "#,x,y,z\n#1,1,2,3\n#2,4,5,6",
        'id,x,y,z\n"# 1",1,2,3\n2,4,5,6',
        "x,y,z,note\n1,2,3\n4,5,6",
        "x,y,z,colour\n1,2,3\n4,5,6,red",
        "x,y,z,time\n1,2,3,7,\n4,5,6,8,",
        "# x y z in metres\nx y z\n1   2 3\n 4 5 6",
        "Of x y z\n\nz,y,x\n3,2,1\n6,5,4",
        'id x y z note\n"run 1" 1 2 3 7\nb 4 5 6 c',
        "id,x,y,z\nmin,1,2,3\nmax,4,5,6",
        "x,y,z,x (mm)\n1,2,3,1000\n4,5,6,4000",
        'x,y,z\n"1,000",2,3\n"4,0",5,6',
    ],
)
def test_unambiguous_table_is_read(read_table_text, text):
    assert read_table_text(text) == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y,z,note\n1,2,3,a\n4,5,6,"\n7,8,9,"', "line 3: a quote"),
        ('note,x,y,z\n",1,2,3\n",4,5,6', "line 2: a quote"),
        ('x,y,z,note\n1,2,3,"open\n4,,6,b', "line 2: a quote"),
        ('x,y,z,note\n1,2,3,"open' + "\nword" + "w" * 200_000, "line 2: a quote"),
        ('x,y,z,note\n1,2,3,"a\nb"\n4,five,6,c', "line 4: y is 'five'"),
        ("id,x,y,z\n# 1,1,2,3\n2,4,5,6", "line 2: '#'"),
        ("id,x,y,z\na,1,2,3\n#b,4,5,6", "line 3: '#'"),
        ("id x y z note\nrun 1 1 2 3 a", "line 2 has 6 values"),
        ("x,y,z,time\n1,2,3,9\n4,6,9", "line 3 has 3 values"),
        ("x,y,z,note\n1,2,3\n4,5,5,6", "line 2 has 3 values"),
        ("x,y,z,note\n1,2,3,\n4,000,5,6,", "line 3 has 5 values"),
        ("x,y,z\n1,2,3\nTotal,2,3", "line 3: x is 'Total'"),
        ("x,y,z\n1,2,3\n\nz,y,x\n6,5,4", "line 4: x is 'z'.* only one header"),
        ('x,y,z,note\n1,2,3,"a\nb"\n4,5,6,c,d', "line 4 has 5 values"),
        ("x [mm],y,z\n1,2,3", "line 1: column 'x' states the unit 'mm'"),
        ("# x y z\n1 2 3\n# z y x\n6 5 4", "line 3: this is a second header"),
        ("1,2,3\nx,y,z\n4,5,6", "line 1: this row is above"),
        ("x,y,z\n1,2,3\n4,1e999,6", "line 3: y is 'inf', not finite"),
        ("x\ty\tz\n1\t2\t3\n4\t1,250\t6", "line 3: '1,250' may be in thousands"),
        ("x;y;z\n1.250;2;3", "line 2: '1.250' may be in thousands"),
        ("x;y;z\n1.250,5;2;3", "line 2: x is '1.250,5'"),
        ("x,y,z" + "\n1,2,3" * 51, "over 50 rows"),
    ],
    ids=lambda value: value[:40],
)
def test_ambiguous_line_is_reported(read_table_text, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table_text(text)


@pytest.mark.parametrize("last_row", [[3, 5, 7], [9, 15, 21]], ids=["mean", "sum"])
def test_values_do_not_make_a_row_a_summary(read_table_text, last_row):
    rows = [[1, 2, 3], [3, 5, 7], [5, 8, 11], last_row]
    assert read_table_text("x,y,z\n" + "\n".join(",".join(map(str, row)) for row in rows)) == rows


def make_random_table(rng, notes):
    """Return a header and rows of cells, with columns in random order, and their numbers."""
    names = rng.sample([*COLUMNS, "label", "note"], 5)
    values = [[rng.uniform(-9, 9) for _ in COLUMNS] for _ in range(rng.randint(1, 6))]
    rows = [dict(zip(COLUMNS, map(repr, row), strict=True)) for row in values]
    return [names, *([row.get(n) or rng.choice(notes) for n in names] for row in rows)], values


def test_csv_writer_output_is_read(read_table_text):
    rng = random.Random(0)
    for _ in range(300):
        table, values = make_random_table(
            rng, ["a", "", '"', "b, c; d", "two\nlines", "e\u2028f", "7"]
        )
        text = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting).writerows(table)
        assert read_table_text(text.getvalue()) == values


@pytest.mark.parametrize("table_count", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_malformed_quoting_never_changes_the_rows_silently(read_table_text, table_count):
    rng, rejected_count = random.Random(0), 0
    for _ in range(table_count):
        table, values = make_random_table(rng, [*"abcdefgh", '"', '"open', 'shut"', "run 1"])
        try:
            assert read_table_text("\n".join(map(rng.choice(",;\t ").join, table))) == values
        except InputError as error:
            assert ", line " in str(error)
            rejected_count += 1
    assert 0.1 < rejected_count / table_count < 0.9


@pytest.mark.parametrize(
    "note", ["01/02/2003 revised", "2003-02-01", "1.2.2003", "12 % thick", "Edits\n0.5 0.1 -> 0.2"]
)
def test_airfoil_notes_may_start_with_digits(tmp_path, note):
    path, section = tmp_path / "foil.dat", "title\n1 0\n0.5 0.1\n0 0\n0.5 -0.1\n1 0\n"
    path.write_text(section + note)
    assert read_outline(path, 9).tolist() == [[-0.5, 0], [0, 0.1], [0.5, 0], [0, -0.1], [-0.5, 0]]
    path.write_text(section + "1.0 O.001\n" + note)
    with pytest.raises(InputError, match="line 7"):
        read_outline(path, 9)


def test_airfoil_may_have_a_zero_z_column(tmp_path):
    (tmp_path / "foil.txt").write_text("1 0 0\n0.5 0.1 0\n0 0 0\n0.5 -0.1 0\n1 0 0")
    assert read_outline(tmp_path / "foil.txt", 9)[:3].tolist() == [[-0.5, 0], [0, 0.1], [0.5, 0]]
