"""The quantities that the studies measure, against known answers, and the studies' scales."""

import numpy as np
import pytest

import wakes
from navigation import Task, Trajectory
from workflows.studies import (
    BUILT_IN_STUDIES,
    decay,
    load_study_definition,
    preferred,
    rotation,
    sensors,
    trajectories,
)
from workflows.studies.engine.jobs import TrainJob
from workflows.studies.engine.runner import expand_dependencies
from workflows.studies.engine.scales import FIGURE_2_SENSORS, SCALES
from workflows.studies.engine.start_grid import StartGrid


def test_default_start_grid_has_the_papers_cases():
    grid = StartGrid()
    cases, (x, y) = grid.build_cases(), grid.build_positions()
    assert len(np.unique(cases, axis=0)) == 34_020
    assert (cases[:, 3:] == [0, -12, 2.15]).all()
    assert (grid.reshape_to_grid(cases[:, 0])[..., 7] == x).all()
    assert (grid.reshape_to_grid(cases[:, 1])[..., 7] == y).all()


def test_stable_zeros_are_found_across_the_periodic_boundary():
    theta = np.linspace(-np.pi, np.pi, 120, endpoint=False)
    turn_rates = np.array([np.sin(3.12 - theta), np.sin(2 * (0.5 - theta)), 2 + np.sin(theta)])
    row_indices, headings = preferred.find_stable_zeros(turn_rates)
    assert row_indices.tolist() == [0, 1, 1]
    assert headings == pytest.approx([3.12, 0.5 - np.pi, 0.5], abs=1e-3)


def test_slalom_stage_requires_two_crossings_of_the_axis():
    x = np.array([0, -1, -2, -1, 0, 1, 2, 1.0])
    y = np.array([-3, -2, -0.5, 0.5, -0.5, 0.5, 1, 3])
    trajectory = Trajectory(np.arange(len(x)), x, y, np.zeros(len(x)))
    assert trajectories.find_slalom(trajectory) == (2, 6)
    assert trajectories.has_three_stages(trajectory, target_x=1)
    assert not trajectories.has_three_stages(trajectory.with_positions(x, np.sort(y)), target_x=1)


def test_tracked_oseen_vortex_has_exact_peak_and_circulation():
    re, circulation = 200, 3.0
    x, y, times = np.arange(-23, 0, 0.1), np.arange(-3, 3, 0.1), np.arange(0, 24, 0.1)

    def compute_velocity(t):
        dx, dy = x - (-3 - 0.85 * t), y[:, None] - 0.2
        r2 = dx**2 + dy**2 + 1e-12
        angular_velocity = circulation / (2 * np.pi * r2) * -np.expm1(-r2 / (4 * (t + 12) / re))
        return -0.85 - angular_velocity * dy, angular_velocity * dx

    u, v = np.swapaxes([compute_velocity(t) for t in times], 0, 1)
    track = decay.track_vortex(wakes.from_arrays(x, y, u, v, t=times), re)
    exact_peak = circulation * re / (4 * np.pi * (track.age + 1 / 0.85 + 12))
    assert track.x.iloc[-1] < -19
    assert track.circulation.to_numpy() == pytest.approx(circulation, rel=0.01)
    assert track.peak.to_numpy() == pytest.approx(exact_peak, rel=0.02)
    assert track.oseen_peak.to_numpy() == pytest.approx(exact_peak, rel=0.02)


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_sensor_sets_get_equal_budgets_from_each_learner(scale):
    budgets, sensor_sets = {}, {}
    for job in sensors.create_train_jobs(scale):
        key = job.method, job.flows
        budgets.setdefault(key, set()).add(job.training.replace(seed=0).model_dump_json())
        sensor_sets.setdefault(key, set()).add(job.task.sensors)
    assert all(len(budget) == 1 for budget in budgets.values())
    assert sensor_sets["vracer", ("re400",)] >= set(FIGURE_2_SENSORS)
    assert len(sensor_sets["ppo", ("re400",)]) == 8


def test_default_scale_has_three_or_more_seeds_per_condition():
    seeds = {}
    for name in BUILT_IN_STUDIES:
        for job in expand_dependencies(load_study_definition(name).jobs(SCALES["default"])):
            if isinstance(job, TrainJob):
                key = job.flows, job.task.model_dump_json(), job.method
                seeds.setdefault(key, set()).add(job.training.seed)
    assert min(map(len, seeds.values())) >= 3


def test_paper_scale_has_the_papers_seeds_and_budgets():
    scale = SCALES["paper"]
    assert [len(scale.policies(name)) for name in FIGURE_2_SENSORS] == [6, 17, 10, 16]
    assert [len(scale.policies("geo", flow)) for flow in ("street", "re1000")] == [4, 5]
    wake, street = (scale.policies("geo", flow)[0].training for flow in ("re400", "street"))
    assert (wake.learner, wake.steps_per_update) == ("vracer", 1)
    assert (wake.steps, street.steps) == (20_000_000, 5_000_000)


def test_rotated_flow_keeps_its_units():
    x, ones = np.linspace(-1, 1, 9), np.ones((9, 9))
    eastward = wakes.from_arrays(x, x, ones, 0 * ones, units="m/s")
    northward = rotation.rotate_flow(eastward, Task(), 1j)
    assert northward.units == eastward.units
    assert northward.velocity(0, 0, 0) == pytest.approx((0, 1), abs=1e-6)
