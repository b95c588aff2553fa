"""The hypothesis tests behind the studies' verdicts, and the formatting of their values."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from workflows.studies.engine.claims import (
    REQUIREMENT,
    Statement,
    compute_welch_p_value,
    format_mean_and_range,
)

STATEMENT = Statement("a claim", "the paper's value")
RATES = st.lists(st.integers(0, 1000).map(lambda count: count / 1000), min_size=2, max_size=8)


def test_p_values_match_scipy_one_and_two_sample_tests():
    a, b = [0.91, 0.97, 0.95], [0.80, 0.93, 0.71, 0.85]
    two_sample = stats.ttest_ind(a, b, equal_var=False, alternative="greater")
    assert compute_welch_p_value(a, b) == pytest.approx(two_sample.pvalue)
    one_sample = stats.ttest_1samp(a, 0.9, alternative="greater")
    assert compute_welch_p_value(a, [0.9, 0.9]) == pytest.approx(one_sample.pvalue)


def test_verdict_changes_at_tabulated_critical_value():
    """With three seeds, the one-sided critical value at 5 % is t = 2.920."""
    deviations = np.array([-0.01, 0, 0.01])
    for t, verdict in (2.93, "agrees"), (2.91, "unsettled"), (-2.93, "disagrees"):
        assert STATEMENT.above(0.7 + t * 0.01 / math.sqrt(3) + deviations, 0.7).verdict == verdict


def test_each_comparison_gives_expected_verdict():
    high, low = [0.99, 1.0, 0.98], [0.3, 0.35, 0.2]
    assert STATEMENT.exceeds(high, low).verdict == "agrees"
    assert STATEMENT.below(low, 0.7).verdict == "agrees"
    assert STATEMENT.exceeds(low, high).verdict == "disagrees"
    assert STATEMENT.exceeds(high, low, by=0.9).verdict == "disagrees"
    assert STATEMENT.exceeds([0.97, 0.98, 0.97], high, by=-0.05).verdict == "agrees"
    assert STATEMENT._replace(verdicts=REQUIREMENT).above(low, 0.95).verdict == "missed"
    assert STATEMENT.exactly(False, "", "").verdict == "disagrees"


def test_single_and_constant_samples_get_a_verdict():
    assert STATEMENT.above([1.0], 0.7).verdict == "unsettled"
    assert STATEMENT.above([math.nan, math.nan, 1.0], 0.7).verdict == "unsettled"
    assert STATEMENT.above([1.0, 1.0, 1.0], 0.7).verdict == "agrees"
    assert STATEMENT.exceeds([1.0, 1.0], [1.0, 1.0]).verdict == "unsettled"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(RATES, RATES)
def test_swapping_the_samples_reverses_the_verdict(a, b):
    opposite = {"agrees": "disagrees", "disagrees": "agrees", "unsettled": "unsettled"}
    assert STATEMENT.exceeds(a, b).verdict == opposite[STATEMENT.exceeds(b, a).verdict]


@pytest.mark.parametrize(
    ("values", "unit", "expected"),
    [
        ([0.9, 1.0, 0.98], "%", "96.0 % (90.0–100.0)"),
        ([1.05, math.nan], "×", "1.05 ×"),
        ([math.nan], "%", "none"),
        ([864_000, 1_728_000], "s", "15.0 days (10.0–20.0)"),
        ([133_000], "m", "133.0 km"),
        ([0.0021], "m", "0.0021 m"),
    ],
)
def test_mean_and_range_are_formatted_in_a_readable_unit(values, unit, expected):
    assert format_mean_and_range(values, unit) == expected
