"""`Report`: the checks and curves of a validation case."""

import dataclasses
from typing import Any

Curves = dict[str, tuple[Any, Any]]  # (x, y) by label


@dataclasses.dataclass
class Report:
    """The result of a validation case.

    Attributes
    ----------
    axis_labels, title
        Of its plot.
    checks
        Dicts with the keys "quantity", "value", "reference", "tolerance" and "verdict".
    lines, points
        The curves to plot.
    panels
        Further plots, which are drawn below it.
    """

    axis_labels: tuple[str, str]
    checks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    lines: Curves = dataclasses.field(default_factory=dict)
    points: Curves = dataclasses.field(default_factory=dict)
    title: str = ""
    panels: list[Report] = dataclasses.field(default_factory=list)

    def check_relative(self, quantity: str, value: float, reference: float, rtol: float) -> None:
        """Record whether `value` is within the fraction `rtol` of `reference`."""
        verdict = "pass" if abs(value - reference) <= rtol * abs(reference) else "fail"
        self._add_row(quantity, value, reference, f"{100 * rtol:g} %", verdict)

    def check_absolute(self, quantity: str, value: float, reference: float, atol: float) -> None:
        """Record whether `value` is within `atol` of `reference`."""
        verdict = "pass" if abs(value - reference) <= atol else "fail"
        self._add_row(quantity, value, reference, f"{atol:g}", verdict)

    def add_measurement(self, quantity: str, value: float, reference: float | None = None) -> None:
        """Record a value that has no tolerance."""
        self._add_row(quantity, value, reference, None, "reported")

    def _add_row(
        self,
        quantity: str,
        value: float,
        reference: float | None,
        tolerance: str | None,
        verdict: str,
    ) -> None:
        self.checks.append(
            {
                "quantity": quantity,
                "value": float(value),
                "reference": reference,
                "tolerance": tolerance,
                "verdict": verdict,
            }
        )
