"""Shapes: their names, airfoil files, and the markers on thin bodies."""

import numpy as np
import pytest
import shapely

from solver import bodies
from solver.bodies import Body, Circle, Ellipse, Outline, Rectangle
from solver.bodies.markers import generate_markers
from solver.case import Case
from solver.errors import InputError

CHORD = (1 - np.cos(np.linspace(0, np.pi, 31))) / 2
HALF_WIDTH = 0.15 * np.sqrt(CHORD) * (1 - CHORD)  # a round nose at 0, and a sharp tail at 1
CAMBER = 0.2 * CHORD * (1 - CHORD)
UPPER, LOWER = (np.column_stack([CHORD, CAMBER + side * HALF_WIDTH]).round(6) for side in (1, -1))
SELIG = np.vstack([UPPER[::-1], LOWER[1:]])


def format_rows(points, row_format=" {:.6f}  {:.6f}"):
    return "".join(row_format.format(*point) + "\n" for point in points)


def load_outline(directory, text):
    (directory / "foil.dat").write_bytes(text.encode())
    return Outline(points=directory / "foil.dat")


AIRFOIL_FILES = {
    "selig": "CLARK Y 12\n" + format_rows(SELIG),
    "tabs-crlf": format_rows(SELIG, "{}\t{}").replace("\n", "\r\n"),
    "commas": format_rows(SELIG, "{},{}"),
    "notes": "4412\n -2.0 3.0 -2.5 3.5\n" + format_rows(SELIG) + "\nMeasured from a model\n",
    "per-cent": format_rows(100 * SELIG),
    "decimal-commas": format_rows(SELIG, "{};{}").replace(".", ","),
    "lednicer": "A FOIL\n  31.  31.\n\n" + format_rows(UPPER) + "\n" + format_rows(LOWER),
    "lednicer-compact": "31 31\n" + format_rows(UPPER) + format_rows(LOWER),
}


@pytest.mark.parametrize("text", AIRFOIL_FILES.values(), ids=AIRFOIL_FILES)
def test_airfoil_file_is_read_with_leading_edge_upstream(tmp_path, text):
    points = load_outline(tmp_path, text).points
    np.testing.assert_allclose(points, SELIG * (-1, 1) + (0.5, 0), atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A FOIL\n" + format_rows(SELIG[:45]), "not a complete airfoil"),
        ("A FOIL\n31. 31.\n" + format_rows(UPPER) + format_rows(LOWER[:20]), "not a complete"),
        ("A FOIL\n" + format_rows(SELIG[:5]) + "0.9 O.01\n" + format_rows(SELIG[6:]), "line 7"),
        ("0.5 0\n-0.5 0.5\n-0.5 -0.5\n", "header x,y"),
        ("", "header x,y"),
    ],
    ids=["truncated-selig", "truncated-lednicer", "damaged-row", "triangle", "empty"],
)
def test_incomplete_airfoil_file_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_outline(tmp_path, text)


def test_table_with_header_is_not_mirrored(tmp_path):
    np.testing.assert_allclose(load_outline(tmp_path, "x y\n" + format_rows(SELIG)).points, SELIG)


def test_replace_does_not_copy_cached_polygon():
    wedge = Outline(points=[(0.5, 0), (-0.5, 0.5), (-0.5, -0.5)])
    assert wedge.polygon.bounds[1] == -0.5
    assert wedge.replace(centre=(0, 2)).polygon.bounds[1] == 1.5


class Diamond(Body):
    def corners(self):
        return np.array([[0.5, 0], [0, 0.5], [-0.5, 0], [0, -0.5]])


class Egg(Circle):
    def corners(self):
        return super().corners() * (1.2, 1)


@pytest.mark.parametrize("shape", [Diamond, Egg])
def test_custom_shape_is_deserialized_only_if_registered(shape, monkeypatch):
    case = Case(bodies=[shape()])
    with pytest.raises(InputError, match=f"unknown shape .*{shape.__name__}"):
        Case(**case.model_dump(mode="json"))
    monkeypatch.setitem(bodies.SHAPES, "custom", shape)
    assert type(Case(**case.model_dump(mode="json")).bodies[0]) is shape
    assert shape(**shape(angle=5).model_dump()).replace(angle=0) == shape()


SYMMETRIC_FOIL = np.column_stack([[*CHORD, *CHORD[::-1]], [*HALF_WIDTH, *-HALF_WIDTH[::-1]]])
SYMMETRIC_BODIES = [
    *(Rectangle(width=width) for width in (0, 0.005, 0.012, 0.02, 0.03, 0.05, 0.3)),
    *(Rectangle(length=length) for length in (0, 0.01, 0.02, 0.04)),
    Ellipse(length=1, width=0.02),
    Outline(points=SYMMETRIC_FOIL.tolist()),
]
ARC = np.column_stack([CHORD, CAMBER]).tolist()
ASYMMETRIC_BODIES = [
    Outline(points=ARC + ARC[::-1]),
    Outline(points=[(0, 0), (0.8, 0.6)], centre=(9, 9)),
]


@pytest.mark.parametrize("body", SYMMETRIC_BODIES + ASYMMETRIC_BODIES)
def test_markers_cover_thin_body_with_minimum_spacing(body):
    h = 1 / 64
    markers = generate_markers(body.polygon, h)
    outline = shapely.points(shapely.segmentize(body.polygon.exterior, h / 4).coords)
    assert shapely.distance(outline, shapely.multipoints(markers)).max() < 1.5 * h
    gaps = np.linalg.norm(markers[:, None] - markers, axis=2) + np.eye(len(markers))
    assert gaps.min() > 0.6 * h


@pytest.mark.parametrize("body", SYMMETRIC_BODIES)
@pytest.mark.parametrize("resolution", [50, 64, 72])
def test_symmetric_body_has_symmetric_markers(body, resolution):
    markers = generate_markers(body.polygon, 1 / resolution)
    assert np.linalg.norm(markers[:, None] * (1, -1) - markers, axis=2).min(0).max() < 1e-5
