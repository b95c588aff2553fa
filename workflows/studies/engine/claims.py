"""Claims, and their verdicts from hypothesis tests on one value for each seed.

A claim is accepted if a one-sided t-test at the 5 % level supports it, and rejected if the same
test supports its opposite. Otherwise its verdict is "unsettled".
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from solver.common.quantities import select_time_unit

SIGNIFICANCE_LEVEL = 0.05
UNSETTLED = "unsettled"
# The verdicts (accepted, rejected) for a claim of the paper, an open question, and a design target.
AGREEMENT, ANSWER, REQUIREMENT = ("agrees", "disagrees"), ("yes", "no"), ("met", "missed")
SUCCESS_THRESHOLD = 0.7  # the success rate between "learns" and "fails"; the paper gives none
NON_INFERIORITY_MARGIN = 0.05  # a success rate within this of another is "as successful"


class Claim(NamedTuple):
    """A tested claim. The field names are the columns of claims.csv."""

    text: str
    paper: str  # the paper's value or statement
    learner: str  # a key of `scales.METHOD_LABELS`, or "none"
    ours: str  # the measured values
    test: str  # the criterion, with its p-value
    verdict: str


class Statement(NamedTuple):
    """A claim before it is tested. Each method tests it and returns a `Claim`.

    Parameters
    ----------
    text
        The claim or question.
    paper
        The paper's value or statement, or "open".
    learner
        The learner of the policies that the claim is about, or "none".
    verdicts
        The verdicts for acceptance and for rejection: `AGREEMENT`, `ANSWER` or `REQUIREMENT`.
    unit
        "%" shows fractions as percentages. Any other unit is appended to the values.
    """

    text: str
    paper: str
    learner: str = "none"
    verdicts: tuple[str, str] = AGREEMENT
    unit: str = "%"

    def above(self, values: ArrayLike, limit: float) -> Claim:
        """Test that the mean of `values`, one for each seed, is above `limit`."""
        p_value = compute_welch_p_value(values, [limit, limit])
        criterion = f"mean above {self._format_value(limit)}"
        return self._build_claim(format_mean_and_range(values, self.unit), criterion, p_value)

    def below(self, values: ArrayLike, limit: float) -> Claim:
        """Test that the mean of `values`, one for each seed, is below `limit`."""
        p_value = compute_welch_p_value([limit, limit], values)
        criterion = f"mean below {self._format_value(limit)}"
        return self._build_claim(format_mean_and_range(values, self.unit), criterion, p_value)

    def exceeds(self, first: ArrayLike, second: ArrayLike, *, by: float = 0.0) -> Claim:
        """Test that the mean of `first` is above the mean of `second` plus `by`.

        With a negative `by` this is a non-inferiority test.
        """
        p_value = compute_welch_p_value(first, np.asarray(second, float) + by)
        measured = " against ".join(
            format_mean_and_range(values, self.unit) for values in (first, second)
        )
        criterion = "first above second"
        if by < 0:
            criterion = f"first at most {self._format_value(-by)} below second"
        elif by > 0:
            criterion += f" by {self._format_value(by)}"
        return self._build_claim(measured, criterion, p_value)

    def exactly(self, is_true: Any, measured: str, criterion: str) -> Claim:
        """Decide the claim without a test, for a result that does not depend on a seed."""
        verdict = self.verdicts[0] if is_true else self.verdicts[1]
        return Claim(self.text, self.paper, self.learner, measured, criterion, verdict)

    def _build_claim(self, measured: str, criterion: str, p_value: float) -> Claim:
        verdict = UNSETTLED
        if p_value < SIGNIFICANCE_LEVEL:
            verdict = self.verdicts[0]
        elif p_value > 1 - SIGNIFICANCE_LEVEL:
            verdict = self.verdicts[1]
        criterion += ": too few runs to test" if math.isnan(p_value) else f": p = {p_value:.2g}"
        return Claim(self.text, self.paper, self.learner, measured, criterion, verdict)

    def _format_value(self, value: float) -> str:
        unit_size, unit = _select_display_unit(value, self.unit)
        return f"{100 * value:g} %" if unit == "%" else f"{value / unit_size:.4g} {unit}".strip()


def compute_welch_p_value(first: ArrayLike, second: ArrayLike) -> float:
    """Return the p-value of Welch's one-sided t-test that the mean of `first` is the larger.

    Non-finite values are dropped. The result is NaN unless two values of each sample remain.
    """
    a, b = _drop_non_finite(first), _drop_non_finite(second)
    if min(len(a), len(b)) < 2:
        return math.nan
    if np.ptp(a) == np.ptp(b) == 0:  # the t statistic is infinite or undefined
        return 0.5 - 0.5 * float(np.sign(a[0] - b[0]))
    moments = [value for x in (a, b) for value in (x.mean(), x.std(ddof=1), len(x))]
    return float(stats.ttest_ind_from_stats(*moments, False, "greater").pvalue)


def format_mean_and_range(values: ArrayLike, unit: str = "%") -> str:
    """Format the mean and the range of the finite values, as in "98.2 % (97.5–99.0)"."""
    numbers = _drop_non_finite(values) * (100 if unit == "%" else 1)
    if not len(numbers):
        return "none"
    unit_size, unit = _select_display_unit(numbers.max(), unit)
    numbers = numbers / unit_size
    decimals = 1 if unit == "%" or numbers.max() >= 10 else 2
    if unit != "%" and 0 < numbers.max() < 0.1:
        decimals = 1 - math.floor(math.log10(numbers.max()))
    mean = f"{numbers.mean():.{decimals}f} {unit}".strip()
    minimum, maximum = (f"{value:.{decimals}f}" for value in (numbers.min(), numbers.max()))
    return mean if minimum == maximum else f"{mean} ({minimum}–{maximum})"


def _select_display_unit(value: float, unit: str) -> tuple[int, str]:
    """Return the size and name of a readable unit: km for many metres, days for many seconds."""
    return (1000, "km") if unit == "m" and value >= 1000 else select_time_unit(value, unit)


def _drop_non_finite(values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, float)
    return numbers[np.isfinite(numbers)]
