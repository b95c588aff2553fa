"""Compare the cost of importing a NetCDF file with that of loading it in xarray.

Run `python -m benchmarks.importing`. Each figure is in CPU seconds, and is the minimum over three
fresh processes.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np

AXIS_NODE_COUNT = 500
REPEAT_COUNT = 3
XARRAY_SETUP = "import netCDF4, xarray"
XARRAY_LOAD = "xarray.load_dataset(path).nbytes"
WAKENAV_IMPORT = "wakes.from_files(path).splines.coefficients.nbytes"
# A warm-up call on a small file excludes imports and the loading of compiled kernels.
TIMING_SCRIPT = """
import json, resource, sys, time
{setup}
load = lambda path: {expression}
load(sys.argv[2])
initial_usage, start_time = resource.getrusage(resource.RUSAGE_SELF), time.process_time()
result_bytes = load(sys.argv[1])
growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_usage.ru_maxrss
growth *= 1 if sys.platform == "darwin" else 1024
print(json.dumps([time.process_time() - start_time, growth / result_bytes]))
"""


def write_currents(path: Path, frame_count: int, axis_node_count: int, is_packed: bool) -> None:
    """Write eddies beside a coast. A packed file is 16-bit and compressed, like Copernicus's."""
    lon = np.linspace(10, 50, axis_node_count)
    lat = np.linspace(-50, -10, axis_node_count)[:, None]
    is_land = np.hypot(lon - 30, lat + 10) < 18
    rng = np.random.default_rng(0)
    dtype, fill_value = ("i2", -32767) if is_packed else ("f4", 1e20)
    storage = {"zlib": True, "complevel": 1, "chunksizes": (1, *is_land.shape)} if is_packed else {}
    packing = {"scale_factor": np.float32(6e-4)} if is_packed else {}
    with netCDF4.Dataset(path, "w") as file:
        for name, values in ("time", np.arange(frame_count)), ("latitude", lat), ("longitude", lon):
            file.createDimension(name, values.size)
            file.createVariable(name, "f8", name)[:] = values.ravel()
        file["time"].units = "hours since 2024-01-01"
        for name, phase in ("uo", 0), ("vo", np.pi / 2):
            component = file.createVariable(
                name, dtype, tuple(file.dimensions), fill_value=fill_value, **storage
            )
            component.setncatts({"units": "m s-1"} | packing)
            for index in range(frame_count):
                eddies = np.sin(lon + phase + index / 20) * np.cos(lat + phase)
                noise = rng.normal(0, 0.01, is_land.shape)
                component[index] = np.ma.array(eddies + noise, mask=is_land)


def measure_call(setup: str, expression: str, path: Path, warm_up_path: Path) -> list[float]:
    """Return the CPU seconds of `expression`, and its peak memory over the result's size."""
    script = TIMING_SCRIPT.format(setup=setup, expression=expression)
    command = [sys.executable, "-c", script, str(path), str(warm_up_path)]
    return min(json.loads(subprocess.check_output(command)) for _ in range(REPEAT_COUNT))


def measure_process(*arguments: str | Path) -> float:
    """Return the CPU seconds of a whole Python process."""

    def measure_once() -> float:
        before = os.times()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        after = os.times()
        return (after.children_user - before.children_user) + (
            after.children_system - before.children_system
        )

    return min(measure_once() for _ in range(REPEAT_COUNT))


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print("frames  file    xarray  from_files  ratio  memory | xarray's process  command  ratio")
    with tempfile.TemporaryDirectory() as directory:
        warm_up_path, path, output_path = (
            Path(directory, name) for name in ("small.nc", "large.nc", "flow.h5")
        )
        for frame_count, is_packed in (240, False), (240, True), (24, False), (24, True):
            write_currents(warm_up_path, 4, 20, is_packed)
            write_currents(path, frame_count, AXIS_NODE_COUNT, is_packed)
            load_time, _ = measure_call(XARRAY_SETUP, XARRAY_LOAD, path, warm_up_path)
            import_time, memory = measure_call("import wakes", WAKENAV_IMPORT, path, warm_up_path)
            script_time = measure_process(
                "-c", f"{XARRAY_SETUP}; path = {str(path)!r}; {XARRAY_LOAD}"
            )
            command_time = measure_process(
                "-m", "workflows.import_flow", path, "--out", output_path, "--force"
            )
            print(
                f"{frame_count:6}  {'packed' if is_packed else 'plain':6}{load_time:8.2f}"
                f"{import_time:12.2f}{import_time / load_time:7.1f}{memory:8.2f} |"
                f"{script_time:17.2f}{command_time:9.2f}{command_time / script_time:7.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
