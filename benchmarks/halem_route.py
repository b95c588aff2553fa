"""Routes by HALEM, run by `benchmarks.ocean`. It needs halem, xarray, netCDF4 and numpy<2.4."""

import json
import os
import sys
import time

import halem
import numpy as np
import xarray as xr

request = json.loads(sys.argv[1])


class Roadmap(halem.BaseRoadmap):
    def load(self):
        with xr.open_dataset(request["file"]) as data:
            lat, lon = np.meshgrid(data.latitude, data.longitude, indexing="ij")
            u, v = (data[name].values.reshape(len(data.time), -1) for name in ("uo", "vo"))
            seconds = data.time.values.astype("datetime64[s]").astype(float)
        self.nodes_index = np.arange(lat.size)  # all nodes: thinning costs more than it saves
        return {
            "time": seconds,
            "nodes": np.column_stack([lat.ravel(), lon.ravel()]),
            "u": np.nan_to_num(u),
            "v": np.nan_to_num(v),
            # Deep for this speed, but not so deep that HALEM's tanh(g h / V²) overflows.
            "water_depth": np.where(np.isnan(u), 0.01, 30 * request["speed"] ** 2),
        }


os.environ["TZ"] = "UTC"  # HALEM reads dates as local time
time.tzset()
np.seterr(all="ignore")
speed = np.array([[request["speed"]]])
# The vessel is so small that the depth does not slow it.
vessel = {"WD_min": np.array([0.05]), "WVPI": np.array([1.0]), "WWL": 0.2, "LWL": 1.0, "ukc": 0.0}
roadmap = Roadmap(
    request["layers"], speed, **vessel, optimization_type=["time"], dx_min=0, blend=1, nl=(1, 1)
)
roadmap.parse()
routes = []
for start, target in request["legs"]:
    path, times, _ = halem.HALEM_time(start, target, request["depart"], request["speed"], roadmap)
    routes.append({"path": path.tolist(), "time": times[-1] - times[0], "cpu": time.process_time()})
print(json.dumps(routes))
