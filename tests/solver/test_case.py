"""Cases: reading, validation, and the grids and scales that are derived from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.bodies import Circle, Ellipse, Naca, Rectangle
from solver.case import Case
from solver.errors import InputError
from solver.simulation import Simulation

CASE_TOML = """re = 150
[[bodies]]
centre = [0, 2]
[[bodies]]
shape = "ellipse"
length = 2
width = 0.5
"""


@pytest.mark.parametrize(
    "text",
    [
        CASE_TOML,
        "\ufeff" + CASE_TOML.replace("\n", "\r\n\r\n"),
        CASE_TOML.upper(),
        CASE_TOML.replace("centre", "center"),
    ],
    ids=["canonical", "bom-crlf", "upper-case", "us-spelling"],
)
def test_toml_variants_give_the_same_case(tmp_path, text):
    (tmp_path / "case.toml").write_bytes(text.encode())
    expected = Case(re=150, bodies=[Circle(centre=(0, 2)), Ellipse(length=2, width=0.5)])
    assert Case.from_toml(tmp_path / "case.toml").model_dump() == expected.model_dump()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"re": 1e5}, "Re from"),
        ({"re": 1e5, "bodies": []}, "Re from 5 to 2000"),
        ({"re": float("nan")}, "finite"),
        ({"resolutoin": 64}, "did you mean 'resolution'"),
        ({"domain": (8, -24, -8, 8)}, "x_min, x_max"),
        ({"bodies": [{"centre": (9, 0)}]}, "outside the domain"),
        ({"re": 2000, "domain": (-240, 80, -80, 80), "bodies": [{"diameter": 10}]}, "0.5 to 200"),
        ({"resolution": 32, "bodies": [{"diameter": 0.1}]}, "raise the resolution to 40"),
        ({"bodies": [{"shape": "rectangle", "length": 0, "width": 0}]}, "no size"),
        ({"run_time": 50, "record_time": 60}, "longer than `run_time=50`"),
        ({"bodies": [{"points": [(0, 0), (1, 1), (1, 0), (0, 1)]}]}, "crosses itself"),
        ({"bodies": [{}, {"centre": (0.5, 0)}]}, "overlap"),
        ({"bodies": [{"shape": "cirlce"}]}, "did you mean 'circle'"),
        ({"bodies": [{"radius": 1}]}, "unknown setting 'radius'"),
        ({"resolution": 4000}, "cells of perimeter"),
        ({"resolution": 1500, "domain": (-500, 8, -8, 8),
          "bodies": [{"centre": (-5 * n, 0)} for n in range(99)]}, "GB"),
    ],
)  # fmt: skip
def test_invalid_case_is_rejected_with_its_cause(settings, message):
    with pytest.raises(InputError, match=message):
        Simulation(Case(**settings))


def test_empty_toml_file_is_rejected(tmp_path):
    (tmp_path / "case.toml").touch()
    with pytest.raises(InputError, match="no settings"):
        Case.from_toml(tmp_path / "case.toml")


@given(st.floats(2, 200), st.floats(2, 200), st.integers(16, 300))
def test_grids_cover_domain_at_requested_resolution_or_finer(length, width, resolution):
    grids = Case(domain=(-length, 0, 0, width), resolution=resolution, bodies=()).grids
    left, *other_sides = grids.get_extent(0, grids.root)
    np.testing.assert_allclose(other_sides, [0, 0, width], atol=1e-9)
    assert -length - grids.root_spacing < left <= -length + 1e-6
    assert resolution * (1 - 1e-9) <= 1 / grids.get_spacing(grids.finest) < 1.07 * resolution


@pytest.mark.parametrize(
    "table",
    [
        "x,y\n0.5,0\n-0.5,0.5\n-0.5,-0.5\n",
        "\ufeffMy wedge\r\nY;X\r\n\r\n0;0,5\r\n0,5;-0,5\r\n-0,5;-0,5\r\n",
    ],
    ids=["csv", "european-spreadsheet"],
)
def test_outline_path_is_relative_to_toml_file(tmp_path, table):
    (tmp_path / "wedge.csv").write_bytes(table.encode())
    (tmp_path / "case.toml").write_text('[[bodies]]\npoints = "wedge.csv"')
    (body,) = Case.from_toml(tmp_path / "case.toml").bodies
    assert body.points == ((0.5, 0), (-0.5, 0.5), (-0.5, -0.5))


def test_reynolds_limit_is_based_on_body_size():
    assert Case(re=20_000, bodies=[Circle(diameter=0.05)]).cells_per_unit == 96 * 20


def test_paper_geometry_is_recognized_by_value():
    assert Case(re=100, bodies=[{"diameter": 1}], domain=[-24, 8, -8, 8]).has_paper_geometry
    assert not Case(re=1, bodies=[Circle(diameter=8)]).has_paper_geometry


def test_blockage_counts_overlapping_projections_once():
    bodies = [Circle(), Circle(centre=(-3, 0.5)), Ellipse(length=2, width=0.5, centre=(0, 4))]
    assert Case(bodies=bodies).blockage == pytest.approx(2 / 16)


def test_blockage_is_maximum_over_motion():
    tank = {"re": 50, "domain": (-6, 4, -2, 2), "resolution": 32, "run_time": 1}
    plate = Rectangle(width=0.02, pitch={"rate": 45})
    assert Case(bodies=[plate], **tank).blockage == pytest.approx(1.02 * 0.5**0.5 / 4, rel=1e-3)
    # Heaving does not widen one circle's projection, but moves it out of the other's.
    heaving = Circle(centre=(-3, 0), heave={"amplitude": 0.5, "frequency": 0.2})
    assert Case(bodies=[heaving]).blockage == pytest.approx(1 / 16, rel=3e-3)
    assert Case(bodies=[Circle(), heaving]).blockage == pytest.approx(1.5 / 16, rel=3e-3)


def test_foil_gets_finer_grid_than_bluff_body_with_same_wake_tolerance():
    foil, stalled = (Case(re=1000, bodies=[Naca(angle=angle)]) for angle in (10, 60))
    assert foil.default_resolution == 200 > 1.5 * stalled.default_resolution
    assert foil.tolerance == foil.replace(resolution=104).tolerance == stalled.tolerance
