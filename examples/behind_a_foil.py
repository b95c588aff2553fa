"""Train a custom swimmer with a custom reward behind a flapping foil, over five seeds.

python examples/behind_a_foil.py     # two minutes; --small only checks that it runs
wakenav train --plugin examples/behind_a_foil.py --config examples/behind_a_foil.toml \\
    --flow flapping-foil --seeds 5
"""

import sys
from pathlib import Path

import numpy as np

import navigation
import optimal_control
from solver.bodies import Naca
from solver.case import Case
from wakes.generate import generate
from workflows.train import train


@navigation.swimmer
class Boat(navigation.Swimmer):
    """Nomoto's model of steering: lag × r' = turn_limit × rudder − r, and θ' = r."""

    extra_states = ("yaw_rate",)
    dimensional = ("lag",)  # must be specified in a flow that has units
    lag: float = 0.2

    def controls(self):
        return [navigation.Control("rudder", -1, 1)]

    def rates(self, state, control, water):
        return (
            water.u + self.speed * np.cos(state.theta),
            water.v + self.speed * np.sin(state.theta),
            state.yaw_rate,
            (self.turn_limit * control.rudder - state.yaw_rate) / self.lag,
        )

    def top_speed(self):  # lets the planner compute a lower bound
        return self.speed

    def longest_step(self):  # keeps the integration stable for a short lag
        return self.lag


@navigation.reward
def gentle_pursuit(move):
    """Reward progress and arrival, with a quadratic penalty on the rudder."""
    return move.progress + 50 * move.arrived - 0.05 * move.action["rudder"] ** 2


if __name__ == "__main__":
    small, config = "--small" in sys.argv, Path(__file__).with_suffix(".toml")
    foil = Naca(
        pivot=(0.25, 0),
        heave={"amplitude": 0.35, "frequency": 0.4},
        pitch={"amplitude": 22, "frequency": 0.4, "phase": 90},
    )
    case = Case(re=500, domain=(-18, 4, -5, 5), bodies=[foil])
    wake = generate(case.replace(re=100, resolution=16) if small else case)

    result = train(flow=wake, config=config, seeds=5, steps=1e5 if small else 3e6)
    low, high = result["intervals"]["mean_value"]
    print(f"{result['success_rate']:.1%} arrive, after {result['mean_time']:.1f} on average")
    print(f"Discounted reward {result['mean_value']:.2f}, 95 % interval {low:.2f} to {high:.2f}")
    print(optimal_control.plan(wake, start=(-12, 1, 0), target=(-3, 0), task=config))
