"""Compute the wake of custom bodies, train a swimmer, and animate it beside the optimal route.

    python examples/two_cylinders.py        # about half a minute; --small only checks that it runs

Each call is also a command, such as `python -m workflows.train --config slow_swimmer.toml …`.
"""

import sys
from pathlib import Path

from workflows.evaluate import evaluate
from workflows.generate_wake import generate_wake
from workflows.plot import plot
from workflows.train import train

if __name__ == "__main__":
    directory, small = Path(__file__).parent, "--small" in sys.argv
    wake = generate_wake(config=directory / "two_cylinders.toml", resolution=16 if small else None)
    for body in wake["bodies"]:
        print(f"drag {body['drag_mean']:.3f}, mean lift {body['lift_mean']:+.3f}")

    steps = 1e6 if small else None
    training = train(flow=[wake["wake"]], config=directory / "slow_swimmer.toml", steps=steps)
    print(
        f"{training['success_rate']:.1%} arrive, after {training['mean_time']:.1f} D/U on average"
    )

    evaluation = evaluate(training["policy"], first=4 if small else 20, optimal=True)
    print(f"they take {evaluation['time_ratio']:.2f} times the optimal time")
    print(*plot(training["policy"], optimal=True, animate=True)["paths"], sep="\n")
