"""From a NetCDF forecast to a glider's waypoints, with the best departure and minimum energy.

python examples/glider.py     # half a minute; --small plans a shorter route
"""

import sys

from make_forecast import forecast

import optimal_control
import wakes
from navigation import Task

forecast().to_netcdf("forecast.nc")
sea = wakes.from_files("forecast.nc").save("runs/sea.h5")

start, target = (-20, -35), (-21.5, -36) if "--small" in sys.argv else (-28, -34.5)
glider = Task(speed="0.4 m/s", power={"idle": 0.2, "drag": 20, "exponent": 3})  # in watts
window = "2030-03-01", "2030-03-10"
objectives = {"minimum-time": {}, "minimum-energy": {"objective": "energy", "within": "30 days"}}
for name, options in objectives.items():
    plan = optimal_control.plan(sea, start, target, task=glider, depart_between=window, **options)
    print(
        f"The {name} route departs on {sea.date_of(plan.t0)} and takes {plan.time / 86400:.1f} days"
    )
print(f"It needs {plan.energy / 3600:.0f} Wh")
print("wrote", *optimal_control.export_waypoints(plan, "runs/glider.gpx", force=True))
