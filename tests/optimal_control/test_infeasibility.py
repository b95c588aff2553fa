"""A plan is `unreachable` only if a bound proves it, and its reason names the cause."""

import math

import numpy as np
import pytest

import wakes
from navigation import Task
from optimal_control import plan, reachable
from optimal_control.objectives import minimum_time


def build_still_flow(is_solid, half_width=2, node_count=81):
    axis = np.linspace(-half_width, half_width, node_count)
    mask = is_solid(*np.meshgrid(axis, axis))
    return wakes.from_arrays(axis, axis, 0.0 * mask, 0.0 * mask, mask=mask)


def test_target_disc_that_extends_across_a_wall_is_reachable():
    flow = build_still_flow(lambda x, y: abs(x) < 0.01)
    assert plan(flow, (-1, 0, 0), (0.05, 0)).time == pytest.approx(0.9 / 0.8, rel=1e-4)
    assert reachable(flow, [-1, 1], 0, (0.05, 0), task=Task(max_steps=20)).all()


def test_region_of_the_paper_does_not_restrict_another_flow():
    flow = build_still_flow(lambda x, y: (abs(x + 12) < 1.1) & (abs(y) < 7.1), 30, 61)
    result = plan(flow, (-18, 0, 0), (-6, 0))
    assert np.abs(result.route.y).max() > 7
    assert 0 < result.gap < 0.05


def test_reason_names_enclosing_obstacles():
    flow = build_still_flow(lambda x, y: abs(np.hypot(x, y) - 1) < 0.05)
    result = plan(flow, (-1.5, 0, 0), (0, 0))
    assert (result.status, result.lower_bound) == ("unreachable", math.inf)
    assert result.reason.startswith("obstacles separate the start from the target")
    is_reachable = reachable(flow, [-1.5, -1, -0.5, 9], 0, (0, 0), task=Task(max_steps=60))
    assert is_reachable.tolist() == [False, False, True, False]


def test_reason_names_the_region(linear_flow):
    task = Task(region={"x": (-2, 2), "y": (-0.5, 0.5)})
    flow = build_still_flow(lambda x, y: (abs(x) < 0.2) & (abs(y) < 1))
    assert "leave the region" in plan(flow, (-1, 0, 0), (1, 0), task=task).reason
    task = Task(speed=0.1, region={"x": (-3, 3), "y": (-1, 1)})
    rotation = linear_flow([[0, -1], [1, 0]])
    assert "leave the region" in plan(rotation, (2, 0, 0), (-2, 0), task=task).reason


def test_reason_names_the_time_limit_or_the_end_of_the_record(still):
    reason = plan(still, (0, 0, 0), (4, 0), task=Task(max_steps=20)).reason
    assert "time limit of 2; raise `time_limit`" in reason
    record = wakes.from_arrays([-6, 6], [-6, 6], *np.zeros((2, 2, 2, 2)), [0, 3])
    reason = plan(record, (0, 0, 0), (4, 0), t0=1).reason
    assert "record ends 2 after" in reason and "limit" not in reason


def test_reason_names_the_current():
    assert "the current" in plan("uniform", (-8, 0, 0), (-8, 4.3)).reason


def test_failed_search_is_unreachable_only_with_a_proof(still, monkeypatch):
    # The target is inside the turning circle, so the route takes most of a full turn of 12.6.
    task = Task(turn_limit=0.5, max_steps=80)
    result = plan(still, (0, 0, 0), (0, 1), task=task)
    assert result.status == "unreachable" and "raise `turn_limit`" in result.reason

    monkeypatch.setattr(minimum_time, "search_arrival_seeds", lambda *arguments: [])
    result = plan(still, (0, 0, 0), (4, 0), task=task)
    assert result.status == "failed" and result.lower_bound < 3.85 / 0.8
