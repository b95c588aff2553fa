"""Import PIV files as a periodic flow, train a policy in it, and export it to ONNX for a robot.

python examples/piv.py     # half a minute; --small only checks that it runs
"""

import sys
from pathlib import Path

from make_piv import write_series

import navigation
import wakes

write_series(Path("piv"))
tank = wakes.from_files("piv", dt="40 ms", period="auto").save("runs/tank.h5")
print(f"The period is {tank.period:.3f} s; {tank.results['filled_share']:.1%} was filled in")

task = navigation.Task(
    speed="9 cm/s",
    start={"centre": ["90 mm", "-20 mm"], "radius": "10 mm"},
    target={"centre": ["90 mm", "20 mm"], "radius": "10 mm"},
    probe_spacing="5 mm",
    noise="2 mm/s",
)
policy = navigation.train(tank, task, steps=5e5 if "--small" in sys.argv else 1e7)
evaluation = navigation.evaluate(policy, tank)
print(f"{evaluation.success_rate:.1%} arrive, after {evaluation.mean_time:.2f} s")
print("wrote", navigation.export_onnx(policy, "runs/robot.onnx", force=True))
