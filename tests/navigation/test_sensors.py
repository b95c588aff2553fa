"""Every sensor set, compared with its definition in terms of `Flow.velocity`."""

import numpy as np
import pytest

import navigation
import wakes
from navigation import Task
from navigation.rollout.batch import SwimmerBatch
from solver.errors import InputError

STREET = wakes.load("street")
CASES = navigation.test_cases(STREET, count=50)
CASES[:, 2] *= 3  # headings beyond ±π too


def read_sensors(cases=CASES, flow=STREET, **settings):
    return SwimmerBatch(flow, Task(**settings), cases, np.random.default_rng(0)).readings.T


def compute_expected_readings(case, half_spacing=0.05):
    x, y, theta, t0, *target = case
    t, n = np.array([np.cos(theta), np.sin(theta)]), np.array([-np.sin(theta), np.cos(theta)])
    body, delta = np.array([t, n]), np.subtract(target, (x, y))

    def sample_velocity(offset):
        return body @ STREET.velocity(x + offset[0], y + offset[1], t0)

    velocity, angle = STREET.velocity(x, y, t0), np.angle(np.exp(1j * theta))
    left, right, front, back = (sample_velocity(half_spacing * side) for side in (n, -n, t, -t))
    across, along = (left - right) / (2 * half_spacing), (front - back) / (2 * half_spacing)
    body_delta = body @ delta
    return {
        "geo-blind": [*delta, angle],
        "geo-no-heading": [*delta, *velocity],
        "geo": [*delta, angle, *velocity],
        "ego-velocity": [*body_delta, *body @ velocity],
        "ego-gradient": [*body_delta, *(left + right) / 2, *across],
        "ego-gradient-along": [*body_delta, *(front + back) / 2, *along],
        "ego-gradient-both": [*body_delta, *(left + right + front + back) / 4, *across, *along],
        "ego-bearing": [np.arctan2(body_delta[1], body_delta[0]), *(left + right) / 2, *across],
        "probes": [*body_delta, *front, *right],
    }


@pytest.mark.parametrize("name", compute_expected_readings(CASES[0]))
@pytest.mark.parametrize("spacing", [0.1, 0.3])
def test_readings_follow_their_definition(name, spacing):
    probes = [(spacing / 2, 0), (0, -spacing / 2)] if name == "probes" else []
    expected = np.array([compute_expected_readings(case, spacing / 2)[name] for case in CASES])
    actual = read_sensors(sensors=name, probe_spacing=spacing, probes=probes)
    assert actual == pytest.approx(expected, abs=1e-9)


def test_rotation_setting_equals_rotated_flow():
    rotation = np.exp(1j * np.radians(40))
    x = np.linspace(-30, 30, 7)

    def compute_shear(z):
        return -1 + 0.1 * z.imag + 0.02j * z.real

    def make_flow(w):
        return wakes.from_arrays(x, x, w.real, w.imag)

    z = x + 1j * x[:, None]
    start, target = ((CASES[:, k] + 1j * CASES[:, k + 1]) * rotation for k in (0, 4))
    heading = CASES[:, 2] + np.angle(rotation)
    rotated_cases = np.column_stack(
        [start.real, start.imag, heading, CASES[:, 3], target.real, target.imag]
    )
    for sensors in "geo", "ego-gradient":
        expected = read_sensors(
            rotated_cases, make_flow(rotation * compute_shear(z / rotation)), sensors=sensors
        )
        actual = read_sensors(CASES, make_flow(compute_shear(z)), sensors=sensors, rotation=40)
        assert actual == pytest.approx(expected, abs=1e-4)


def test_gradient_noise_scales_inversely_with_probe_spacing():
    cases = np.tile(CASES[0], (20_000, 1))
    deviations = read_sensors(cases, noise=0.02, probe_spacing=0.2).std(axis=0)
    mean, gradient = 0.02 / np.sqrt(2), 0.02 * np.sqrt(2) / 0.2
    assert deviations == pytest.approx([0, 0, mean, mean, gradient, gradient], rel=0.03, abs=1e-9)


def test_history_stacks_readings_and_actions_and_is_reset_on_restart():
    task = Task(sensors="geo-blind", history=2, max_steps=3)
    assert navigation.reading_names(task)[3:8] == [
        *("dx[-1]", "dy[-1]", "theta[-1]", "turn_rate[-1]", "dx[-2]")
    ]
    swimmers = SwimmerBatch(STREET, task, CASES[:1], np.random.default_rng(0))
    past_readings = [swimmers.readings[:3, 0].tolist()]
    initial_readings = swimmers.readings[:, 0].tolist()
    assert initial_readings == [*past_readings[0], *past_readings[0], 0, *past_readings[0], 0]
    for rate in 1, 2, 30:
        swimmers.step(np.array([rate]))
        past_readings.append(swimmers.readings[:3, 0].tolist())
    assert swimmers.readings[:, 0].tolist() == [
        *past_readings[3],
        *past_readings[2],
        4,
        *past_readings[1],
        2,
    ]
    swimmers.step(np.array([1.0]), lambda count: CASES[:count])
    assert swimmers.readings[:, 0].tolist() == initial_readings


def test_custom_sensor_set_trains_and_is_required_for_evaluation(tmp_path):
    @navigation.sensor
    def ego_vorticity(context):
        dx, dy = context.target()
        front, back = context.flow(ahead=1e-6), context.flow(ahead=-1e-6)
        left, right = context.flow(left=1e-6), context.flow(left=-1e-6)
        return {"dx_b": dx, "dy_b": dy, "spin": (front[1] - back[1] - left[0] + right[0]) / 2e-6}

    x = np.linspace(-24, 2, 53)
    u, v = np.sin(x[:, None] + 12) + 0 * x, 3 * x + 0 * x[:, None]
    shear_flow = wakes.from_arrays(x, x + 12, u, v)  # the street has no vorticity to compare
    actual = read_sensors(flow=shear_flow, sensors="ego-vorticity")[:, 2]
    assert actual == pytest.approx(3 - np.cos(CASES[:, 1]), abs=0.01)
    navigation.train(STREET, sensors="ego-vorticity", steps=1, max_steps=9, out=tmp_path / "p.h5")
    del navigation.SENSORS["ego-vorticity"]
    with pytest.raises(InputError, match="unknown sensor set 'ego-vorticity'"):
        navigation.evaluate(tmp_path / "p.h5")


def test_pressure_sensors_match_flow_pressure():
    x, y, theta, t0 = CASES.T[:4]

    def sample_pressure(ahead, left):
        z = x + 1j * y + complex(ahead, left) * np.exp(1j * theta)
        return STREET.pressure(z.real, z.imag, t0)

    ahead, behind, left, right = (
        sample_pressure(*p) for p in ((0.05, 0), (-0.05, 0), (0, 0.05), (0, -0.05))
    )
    expected = [(ahead + behind + left + right) / 4, 10 * (ahead - behind), 10 * (left - right)]
    np.testing.assert_allclose(read_sensors(sensors="ego-pressure").T[4:], expected, atol=1e-9)
    np.testing.assert_allclose(read_sensors(sensors="ego-pressure-only").T[2:], expected, atol=1e-9)
    flanks = [(a, b) for b in (0.05, -0.05) for a in (0.2, 0, -0.2)]
    lateral_line = read_sensors(sensors="lateral-line")
    np.testing.assert_allclose(
        lateral_line.T[14:], [sample_pressure(*offset) for offset in flanks], atol=1e-9
    )
    np.testing.assert_array_equal(lateral_line, read_sensors(probes=flanks, pressure_probes=flanks))
    noise = read_sensors(pressure_probes=[(0, 0)] * 40, noise=0.1).T[2:] - sample_pressure(0, 0)
    assert noise.std() == pytest.approx(0.1 * 0.8, rel=0.1)


def test_pressure_sensors_need_a_flow_with_pressure():
    with pytest.raises(InputError, match="no pressure"):
        read_sensors(
            flow=wakes.perturbed(STREET, 0.1, 2, bounds=(-24, 0, -6, 6)), sensors="lateral-line"
        )


def test_source_goal_hides_target_readings():
    np.testing.assert_array_equal(read_sensors(goal="source"), read_sensors()[:, 2:])
