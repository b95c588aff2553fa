"""Fuzz the parsers with corrupted copies of valid files: each is read or raises `InputError`."""

import contextlib
import random
import re
from pathlib import Path

import meshio
import numpy as np
import pytest

import navigation
import wakes
from solver.bodies import Circle, Outline
from solver.bodies.airfoils import compute_naca_section
from solver.case import Case
from solver.common.dates import parse_date
from solver.common.quantities import convert_quantity
from solver.errors import InputError
from wakes.paraview import export_series

REGRESSION_SEEDS = 192, 290, 472, 981, 1124  # each of these once caused a crash
REPLACEMENT_TOKENS = [
    "",
    "nan",
    "inf",
    "-1",
    "0",
    "1e308",
    "1e-300",
    "99999999999",
    "x",
    '"',
    "[]",
    "true",
    "é",
]
X, Y = (axis.ravel() for axis in np.meshgrid(np.arange(6.0), np.arange(5.0)))


def format_table(header, *columns, separator=" "):
    lines = (separator.join(f"{value:.4g}" for value in row) for row in zip(*columns, strict=True))
    return "\n".join([header, *lines, ""])


def corrupt_text(text, rng):
    """Replace a token, insert or delete a character, or cut or repeat a span, 1 to 3 times."""
    for _ in range(rng.randint(1, 3)):
        first, second = sorted(rng.randrange(len(text) + 1) for _ in range(2))
        token_spans = [token.span() for token in re.finditer(r"[\w.+-]+", text)] or [(0, 0)]
        start, end = rng.choice(token_spans)
        text = rng.choice(
            [
                *[text[:start] + rng.choice(REPLACEMENT_TOKENS) + text[end:]] * 4,
                text[:first] + rng.choice(",;\t\n #=<>/\0") + text[first:],
                text[:first] + text[first + 1 :],
                text[:first] + text[second:],
                text[:second] + text[first:],
                text[:first],
            ]
        )
    return text


def write_mesh_series():
    corners = np.array([[n, n + 1, n + 7, n + 6] for n in range(23) if n % 6 < 5])
    velocity = {"U": np.column_stack([Y, X, 0 * X])}
    for n in range(2):
        mesh = meshio.Mesh(np.column_stack([X, Y, 0 * X]), [("quad", corners)], velocity)
        mesh.write(f"{n}.vtu")
    datasets = "".join(f'<DataSet timestep="{n}" part="0" file="{n}.vtu"/>\n' for n in range(2))
    return f'<VTKFile type="Collection"><Collection>\n{datasets}</Collection></VTKFile>'


def write_ascii_vtu():
    write_mesh_series()
    meshio.vtu.write("mesh.vtu", meshio.vtu.read("0.vtu"), binary=False)
    return Path("mesh.vtu").read_text()


def export_flow():
    u = np.ones((3, 5, 6))
    flow = wakes.from_arrays(range(6), range(5), u, u, range(3), units="m/s")
    return export_series(flow, ".")[-1].read_text()


def read_quantities(path):
    for line in path.read_text("utf-8").splitlines():
        with contextlib.suppress(InputError):
            parse_date(line) or convert_quantity(line, "m/s")


DAVIS = '#DaVis 8.1.6 2D-vector 16 6 5 "position" "mm" "position" "mm" "velocity" "m/s"'
INSIGHT = (
    'TITLE="a" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", '
    'DATASETAUXDATA MicrosecondsPerDeltaT="2000" ZONE I=6, J=5, F=POINT'
)
CASE = """re = 100\nstream = 1\nresolution = 32\nrun_time = 20\ndomain = [-9, 4, -4, 4]\n[[bodies]]
shape = "naca"\ndigits = "0015"\npitch = { amplitude = 9, frequency = 0.2, phase = 90 }\n[[bodies]]
shape = "fish"\ncentre = [-4, 0]\nprofile = [[0, 0], [0.3, 0.1], [1, 0]]\nfrequency = 2\n[[bodies]]
centre = [-3, 2]\nspring = { mass = 2, frequency = 0.2 }\nsurge = [[0, 0], [9, 1], [20, 0]]"""
TASK = """speed = "0.8 knot"\ngoal = "upstream"\ndirection = [1, 0]\nprobes = [[0.1, 0]]
start = { centre = [-12, 2], radius = 1 }\nregion = { x = [-20, 0], y = [-3, 3] }\n[swimmer]
kind = "spheroid"\naspect_ratio = 3\n[reward]\nfailure = -5\n[power]\nexponent = 3"""
T = np.linspace(0, 4, 9)
SAMPLES = {
    "cases.csv": (
        format_table("x,y,theta,t0,target_x,target_y", X, Y, X, X, Y, X, separator=","),
        navigation.read_cases,
    ),
    "rig.csv": (
        format_table("t;heave", T, np.sin(T), separator=";"),
        lambda path: Circle(heave=path),
    ),
    "foil.dat": (
        format_table(
            "NACA", *(compute_naca_section("2412")[np.r_[:200:10, 0]] * (-1, 1) + (0.5, 0)).T
        ),
        lambda path: Outline(points=path),
    ),
    "openpiv.txt": (
        format_table("# x y u v flags mask", X, Y, Y + 1, X, 0 * X, 0 * X),
        wakes.from_files,
    ),
    "davis.txt": (format_table(DAVIS, X, Y, Y + 1, X, separator="\t"), wakes.from_files),
    "insight.vec": (
        format_table(INSIGHT, X, Y, Y + 1, X, 0 * X + 1, separator=", "),
        wakes.from_files,
    ),
    "series.pvd": (write_mesh_series, wakes.from_files),
    "mesh.vtu": (write_ascii_vtu, wakes.from_files),
    "series.xdmf": (export_flow, wakes.from_files),
    "case.toml": (CASE, Case.from_toml),
    "task.toml": (TASK, navigation.Task.from_toml),
    "quantities.txt": ("0.8 knot\n3 km/h\n40 cm s-1\n2030-03-01T06:00+02:00", read_quantities),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    "seeds",
    [[*range(40), *REGRESSION_SEEDS], pytest.param(range(40, 150), marks=pytest.mark.slow)],
    ids=["first seeds", "further seeds"],
)
def test_corrupted_file_is_read_or_rejected(name, seeds, in_scratch):
    (valid_text, read_file), path, rejected_count = SAMPLES[name], Path(name), 0
    valid_text = valid_text() if callable(valid_text) else valid_text
    path.write_text(valid_text, "utf-8")
    read_file(path)
    for seed in seeds:
        path.write_text(corrupt_text(valid_text, random.Random(seed)), "utf-8")
        try:
            read_file(path)
        except InputError as error:
            rejected_count += 1
            assert len(str(error)) < 1000, seed
    assert rejected_count or name == "quantities.txt"
