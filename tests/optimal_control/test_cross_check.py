"""The planner against an independent search, in seeded random flows.

`python -m benchmarks.cross_check` runs the same comparisons on many seeds.
"""

import numpy as np
import pytest

import wakes
from benchmarks import reference_search as reference
from benchmarks.cross_check import check_plan, compare_map, select_starts
from optimal_control.closed_forms import direct_time


@pytest.fixture(scope="module", params=["islands", "tidal-strait"])
def comparison(request):
    scenario = reference.make_scenario(request.param, seed=0)
    return scenario, select_starts(reference.search_backward(scenario), seed=0, count=500)


def test_reference_matches_the_closed_form_in_a_uniform_current():
    axes = [0, reference.WIDTH], [0, reference.HEIGHT]
    flow = wakes.from_arrays(*axes, np.full((2, 2), -0.5), np.zeros((2, 2)))
    x, y, _, time = reference.search_backward(reference.Scenario(flow, (6, 3), 50.0))
    expected = direct_time(2 * (6 - x), 2 * (3 - y), 2.0, 2 * reference.ARRIVAL_RADIUS)
    assert (time >= expected - 1e-6).all() and (time < 1.02 * expected + 0.2).all()


@pytest.mark.slow
def test_plan_lower_bound_and_reachable_agree_with_the_reference(comparison):
    scenario, starts = comparison
    _, disagreements = check_plan(scenario, *(float(column[0]) for column in starts))
    assert not disagreements


def test_map_agrees_with_the_reference_and_its_controller(comparison):
    ratios, controller_ratios = compare_map(*comparison)
    assert np.mean(ratios > 1.1) < 0.05 and np.median(ratios) < 1.02
    # The reference detects overestimates. Simulating the map's controller detects underestimates.
    assert np.isfinite(controller_ratios).mean() > 0.9 and np.median(controller_ratios) < 1.05
