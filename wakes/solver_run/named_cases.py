"""The computed wakes that have names: "re400" and its like, and "flapping-foil"."""

from typing import Any

from solver.case import Case

FLAPPING_FOIL_NAME = "flapping-foil"
# Its Strouhal number, based on the trailing edge's excursion, is 0.32, as is typical of fish.
FLAPPING_FOIL: dict[str, Any] = {
    "re": 500,
    "bodies": [
        {
            "shape": "naca",
            "pivot": (0.25, 0),
            "heave": {"amplitude": 0.35, "frequency": 0.4},
            "pitch": {"amplitude": 22, "frequency": 0.4, "phase": 90},
        }
    ],
}


def get_named_case(name: str) -> Case:
    """Return the case for a name that `wakes.catalog.COMPUTED_FLOW_PATTERN` matches."""
    if name.lower() == FLAPPING_FOIL_NAME:
        return Case(**FLAPPING_FOIL)
    return Case(re=float(name[2:]))


def get_case_name(case: Case) -> str:
    """Return the prefix of the case's default file name."""
    is_flapping_foil = case.moves and case.replace(resolution=None) == Case(**FLAPPING_FOIL)
    return FLAPPING_FOIL_NAME if is_flapping_foil else f"re{case.re:.15g}"
