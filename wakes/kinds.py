"""`FlowKind`: how a flow's velocities were obtained."""

import enum
from collections.abc import Mapping
from typing import Any


class FlowKind(enum.StrEnum):
    """The origin of a flow. Tiling it, or adding a margin or random eddies, keeps the kind."""

    UNIFORM = "uniform"
    STREET = "street"
    COMPUTED = "computed"  # by the Navier–Stokes solver
    TURBULENCE = "turbulence"
    FORMULA = "formula"
    IMPORTED = "imported"  # from arrays or files

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> FlowKind:
        """Decode the kind of a stored flow, which a wake file records only in its settings."""
        if "flow" in settings:
            return cls.UNIFORM if settings["flow"] == "uniform" else cls.STREET
        kinds = {"bodies": cls.COMPUTED, "turbulence": cls.TURBULENCE, "formula": cls.FORMULA}
        return next((kind for key, kind in kinds.items() if key in settings), cls.IMPORTED)

    @property
    def is_nondimensional(self) -> bool:
        """Whether lengths are in body diameters D, and speeds in units of the free stream U."""
        return self in (FlowKind.UNIFORM, FlowKind.STREET, FlowKind.COMPUTED)

    @property
    def missing_pressure_reason(self) -> str:
        """Why a flow of this kind may lack a pressure, and the remedy."""
        match self:
            case FlowKind.COMPUTED:
                return "an earlier release computed it; run generate_wake again with `force=True`"
            case FlowKind.TURBULENCE:
                return "only its velocity is recorded; choose a computed wake"
            case FlowKind.FORMULA:
                return "its formula returns only (u, v); return (u, v, p) if it has a pressure"
            case _:
                return (
                    "it was given as velocities alone; choose a computed wake, or a formula with p"
                )
