"""Each swimmer model, compared with exact solutions and independent integrations."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.integrate import solve_ivp

import navigation
import wakes
from navigation import Box, Control, Swimmer, Task
from solver.errors import InputError

KINDS = ["point", "direct", "spheroid", "inertial", "throttled"]
AXIS = np.linspace(-60, 60, 5)
DISTANT_TARGET = [59, 59]  # never reached


def make_linear_flow(matrix):
    return wakes.from_arrays(AXIS, AXIS, *np.tensordot(matrix, np.meshgrid(AXIS, AXIS), 1))


def simulate_path(flow, swimmer, action, pose=(0, 0, 0.3), **settings):
    def repeat_action(readings):
        return np.tile(action, (len(readings), 1))

    settings = {"max_steps": 30, "swimmer": swimmer, "record": True} | settings
    return navigation.evaluate(repeat_action, flow, [*pose, 0, *DISTANT_TARGET], **settings).paths[
        0
    ]


@pytest.mark.parametrize("ratio", [0.5, 1, 3])
def test_spheroid_in_shear_follows_jeffery_orbit(ratio):
    period, swimmer = (
        2 * np.pi * (ratio + 1 / ratio) / 0.5,
        {"kind": "spheroid", "aspect_ratio": ratio},
    )
    shear = make_linear_flow([[0, 0.5], [0, 0]])
    path = simulate_path(
        shear, swimmer, 0, (0, 0, 0), speed=1e-3, time_step=period / 400, max_steps=400
    )
    assert path.theta[-1] == pytest.approx(-2 * np.pi, abs=1e-4)
    phase = 2 * np.pi * path.t[:99] / period
    assert np.tan(path.theta[:99]) == pytest.approx(-np.tan(phase) / ratio, rel=1e-3)


def test_rod_aligns_with_extensional_axis():
    rod = {"kind": "spheroid", "aspect_ratio": 1000}
    path = simulate_path(make_linear_flow([[0.5, 0], [0, -0.5]]), rod, 0, (0, 0, 1.2))
    assert np.tan(path.theta) == pytest.approx(np.tan(1.2) * np.exp(-path.t), rel=1e-4)


def test_gyrotaxis_balances_the_vorticity():
    sphere = {"kind": "spheroid", "aspect_ratio": 1, "gyrotaxis": 2}
    path = simulate_path(make_linear_flow([[0, -1], [1, 0]]), sphere, 0, max_steps=100)
    assert np.sin(path.theta[-1] - np.pi / 2) == pytest.approx(1 / 2, abs=1e-4)


@pytest.mark.parametrize("response_time", [0.004, 0.7])
def test_inertial_swimmer_matches_reference_solution(response_time):
    matrix = np.array([[0.2, -1], [0.6, -0.2]])

    def compute_equilibrium_velocity(x, y, t):
        return matrix @ (x, y) + 0.8 * np.array([np.cos(0.3 + 2 * t), np.sin(0.3 + 2 * t)])

    def compute_rates(t, z):
        return [*z[2:], *(compute_equilibrium_velocity(*z[:2], t) - z[2:]) / response_time]

    swimmer = {"kind": "inertial", "response_time": response_time}
    path = simulate_path(make_linear_flow(matrix), swimmer, 2, (1, 0, 0.3))
    exact = solve_ivp(
        compute_rates,
        (0, 3.01),
        [1, 0, *compute_equilibrium_velocity(1, 0, 0)],
        "Radau",
        path.t,
        rtol=1e-9,
    )
    assert np.array([path.x, path.y]) == pytest.approx(exact.y[:2], abs=2e-5)


def test_direct_swimmer_uses_compass_frame():
    path = simulate_path(
        make_linear_flow(np.zeros((2, 2))), "direct", 2.0, sensors="geo-blind", rotation=30
    )
    end = 0.8 * 3 * np.exp(1j * (2 - np.pi / 6))
    assert (path.x[-1], path.y[-1]) == pytest.approx((end.real, end.imag))
    assert path.readings[-1, 2] == pytest.approx(2)
    for sensors in "geo-blind", "ego-gradient":  # both read in the compass frame
        result = navigation.evaluate(
            lambda r: np.arctan2(r[:, 1], r[:, 0]), "uniform", [-5, 0, 0, 0, -15, 1],
            swimmer="direct", sensors=sensors, rotation=30,
        )  # fmt: skip
        assert result.arrived.all()


def test_throttled_swimmer_is_charged_for_clipped_speed():
    settings = {"swimmer": "throttled", "max_steps": 20, "reward": {"progress": 0, "energy": 2}}
    settings["power"] = {"idle": 0.1, "drag": 3, "exponent": 3}
    for commanded, speed in (0.5, 0.5), (7, 0.8), (-1, 0):
        result = navigation.evaluate(
            lambda r, commanded=commanded: np.tile([0, commanded], (len(r), 1)),
            "uniform", [-5, 0, 0, 0, -12, 5], record=True, **settings,
        )  # fmt: skip
        assert result.paths[0].x[-1] == pytest.approx(-5 + 2 * (speed - 1))
        assert result.energy[0] == pytest.approx(2 * (0.1 + 3 * speed**3))
        assert result.reward[0] == pytest.approx(-2 * result.energy[0])


@pytest.mark.parametrize(
    ("kind", "learner", "steps", "min_success_rate"),  # a random policy's success rate is 0.1
    [
        *((kind, "ppo", 4e5, 0.9) for kind in KINDS),
        ("direct", "vracer", 1, 0),  # only storage and export, since V-RACER learns slowly
        ("throttled", "vracer", 1, 0),
        pytest.param("direct", "vracer", 3e5, 0.9, marks=pytest.mark.slow),
        pytest.param("throttled", "vracer", 3e5, 0.9, marks=pytest.mark.slow),
    ],
)
def test_each_kind_trains_is_stored_and_exports(kind, learner, steps, min_success_rate, tmp_path):
    x, area = np.linspace(0, 6, 13), Box(x=(2, 4), y=(2, 4))
    flow = wakes.from_arrays(x, x, *np.broadcast_arrays(0.1 * (x[:, None] - 3), 0.1 + 0 * x))
    task = Task(swimmer=kind, start=area, target=area, max_steps=60, history=learner == "ppo")
    navigation.train(flow, task, learner=learner, steps=steps, width=32, out=tmp_path / "p.h5")
    policy = navigation.load_policy(tmp_path / "p.h5")
    result = navigation.evaluate(policy, flow, navigation.test_cases(flow, task, 200), record=True)
    assert result.success_rate >= min_success_rate

    readings = np.concatenate([path.readings for path in result.paths]).astype(np.float32)
    session = onnxruntime.InferenceSession(navigation.export_onnx(policy, tmp_path / "p.onnx"))
    names = [control.name for control in policy.controls]
    exported_actions = np.column_stack(session.run(names, {"readings": readings}))
    errors = np.abs(
        np.sin((exported_actions - policy.act(readings).reshape(exported_actions.shape)) / 2)
    )
    assert np.quantile(errors, 0.999) < 1e-3  # atan2 is ill-conditioned near (0, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_kind_is_a_gymnasium_environment(kind):
    env = gymnasium.make("navigation:WakeNav-v0", flow="uniform", swimmer={"kind": kind}, history=1)
    check_env(env.unwrapped)
    assert env.action_space.shape == (1 + (kind == "throttled"),)


def test_custom_swimmer_is_recompiled_when_redefined():
    def simulate_sinker(factor):
        @navigation.swimmer
        class Sinker(Swimmer):
            sinking: float = 0.1

            def controls(self):
                return [Control("lift", 0, 1)]

            def rates(self, state, control, water):
                return water.u, control.lift - factor * self.sinking * water.t, 0

        return simulate_path(
            make_linear_flow(np.zeros((2, 2))), {"kind": "sinker", "sinking": 0.2}, 0.5
        ).y[-1]

    assert (simulate_sinker(1), simulate_sinker(2)) == pytest.approx((1.5 - 0.9, 1.5 - 1.8))


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        (lambda self, state, control, water: (1, 2), "returns 2 rates"),
        (lambda self, state, control, water: (water.w, 0, 0), "water has no attribute w"),
        (lambda self, state, control, water: (float(np.polyval([1, 2], 3)), 0, 0), "compiled"),
    ],
)
def test_invalid_rates_are_rejected(rates, message):
    faulty = type("Faulty", (Swimmer,), {"rates": rates, "__module__": __name__})
    with pytest.raises(InputError, match=message):
        simulate_path(make_linear_flow(np.zeros((2, 2))), faulty(), 0)


@pytest.mark.parametrize(
    ("swimmer", "message"),
    [
        ({"kind": "spheriod"}, "did you mean 'spheroid'"),
        ({"kind": "point", "aspect_ratio": 2}, "unknown setting 'aspect_ratio'"),
        ({"kind": "inertial", "response_time": 0}, "greater than 0"),
        ({"speed": 1}, "a setting of the task"),
    ],
)
def test_invalid_swimmer_settings_are_rejected(swimmer, message):
    with pytest.raises(InputError, match=message):
        Task(swimmer=swimmer)


def test_swimmers_with_other_limits_are_not_equal():
    point = Task().swimmer
    assert point.with_limits(1, 4) == point.with_limits(1, 4) != point.with_limits(2, 4)
