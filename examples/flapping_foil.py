"""Thrust and efficiency of a heaving and pitching foil, as functions of its frequency.

The units are the chord and the free-stream speed. It takes about a minute; --small takes seconds.

    python examples/flapping_foil.py [--small]
"""

import sys

import wakes
from solver.bodies import Naca
from solver.case import Case
from wakes.generate import generate

small = "--small" in sys.argv
for frequency in (0.5,) if small else (0.3, 0.4, 0.5):
    foil = Naca(
        pivot=(0.25, 0),
        heave={"amplitude": 0.35, "frequency": frequency},
        pitch={"amplitude": 22, "frequency": frequency, "phase": 90},
    )
    case = Case(re=500, domain=(-8, 4, -6, 6), bodies=[foil])
    flow = wakes.load(generate(case.replace(re=200, resolution=32) if small else case))
    thrust, power = -flow.results["drag_mean"], flow.results["power_mean"]
    print(f"f = {frequency}: thrust {thrust:.3f}, efficiency {thrust / power:.0%}")
print(f"The pressure one chord behind it, at t = 0, is {flow.pressure(-1.5, 0):.3f}")
