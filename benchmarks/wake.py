"""The cost of wakes: against Gerris, with motion or pressure, by Re and threads, without AMR.

Usage: python -m benchmarks.wake [gerris] [heaving] [range] [pressure] [threads] [uniform].
Run nothing else meanwhile. Gerris is in Debian: apt-get install gerris libgfs-dev openmpi-bin
"""

import cProfile
import json
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workflows  # noqa: F401  (keeps BLAS on one thread)
from solver.case import Case
from solver.mesh.backend import Backend
from solver.simulation import Simulation
from wakes.generate import generate
from wakes.solver_run.driver import WakeRun

# Left, bottom, right and top of the finest patches, once the Re 400 wake has developed at 1/256.
DEVELOPED_WAKE_REGIONS = [
    (-1.3, -1, 1, 1),
    (-5.25, -1.5, 1.25, 1.5),
    (-19.5, -2, 1.75, 2),
    (-23.5, -2.75, 2.5, 2.75),
]
GERRIS_END_TIME = 4
# The same cylinder, mirrored, in two boxes of side 16: level 10 has a cell size of 1/64.
GERRIS_CASE = f"""2 1 GfsSimulation GfsBox GfsGEdge {{}} {{
  PhysicalParams {{ L = 16 }}
  Time {{ end = {GERRIS_END_TIME} }}
  Refine 5
  RefineSolid 10
  Solid (x*x + y*y - 0.5*0.5)
  SourceViscosity {1 / 400}
  Init {{}} {{ U = 1  V = 0.3*exp(-2*(pow(x - 1.5, 2) + y*y)) }}
  AdaptError {{ istep = 1 }} {{ cmax = 1e-3 minlevel = 5 maxlevel = 10 }} U
  AdaptError {{ istep = 1 }} {{ cmax = 1e-3 minlevel = 5 maxlevel = 10 }} V
}}
GfsBox {{ left = Boundary {{ BcDirichlet U 1 BcDirichlet V 0 }} }}
GfsBox {{ right = BoundaryOutflow }}
1 2 right
"""
# The cylinder heaving by 0.2 at its shedding frequency. Gerris moves only triangulated surfaces.
HEAVING_BODY = "[[bodies]]\nheave = { amplitude = 0.2, frequency = 0.22 }"
GERRIS_HEAVING_CASE = GERRIS_CASE.replace("GfsSimulation", "GfsSimulationMoving").replace(
    "Solid (x*x + y*y - 0.5*0.5)",
    "SolidMoving { istep = 1 } circle.gts { scale = 2 } { level = 10 }\n"
    "  SurfaceBc V Dirichlet (0.2*0.44*M_PI*cos(0.44*M_PI*t))",
)


def measure_process(command: list[str], directory: str) -> tuple[float, float, str]:
    """Run `command`, and return its CPU seconds, peak memory in megabytes and standard output."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=directory, env=environment, text=True, **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, output


def time_generate_wake(re: int, settings: str = "") -> float:
    """Return the CPU seconds of the whole command, with further TOML `settings`."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "case.toml").write_text(f"re = {re}\n{settings}")
        arguments = ["-m", "workflows.generate_wake", "--config", "case.toml", "--json"]
        seconds, megabytes, output = measure_process([sys.executable, *arguments], directory)
    result = json.loads(output)
    print(
        f"Re {re}: {seconds:.1f} CPU s, {megabytes:.0f} MB, {result['cells']:,} cells, "
        f"t = {result['end_time']:.0f}, St {result['strouhal'] or 0:.4f}"
    )
    return seconds


def compare_with_gerris(gerris_case: str, wakenav_seconds: float) -> None:
    with tempfile.TemporaryDirectory() as directory:
        surface = measure_process(["shapes", "-n", "400", "ellipse"], directory)[2]
        Path(directory, "circle.gts").write_text(surface)
        Path(directory, "cylinder.gfs").write_text(gerris_case)
        seconds = (
            measure_process(["gerris2D", "cylinder.gfs"], directory)[0] * 100 / GERRIS_END_TIME
        )
    ratio = seconds / wakenav_seconds
    print(f"Gerris to t = 100, extrapolated: {seconds:.0f} CPU s, {ratio:.0f} times wakenav's")


def benchmark_gerris() -> None:
    compare_with_gerris(GERRIS_CASE, statistics.median(time_generate_wake(400) for _ in range(3)))


def benchmark_heaving() -> None:
    for end, run_time in ("convergence", ""), ("t = 100", "run_time = 100\n"):
        settings = run_time + "resolution = 64\n"
        repeats = [
            [time_generate_wake(400, settings + body) for body in ("", HEAVING_BODY)]
            for _ in range(2)
        ]
        fixed, moving = map(statistics.median, zip(*repeats, strict=True))
        print(f"To {end}, heaving costs {moving / fixed:.2f} times as much as fixed")
    compare_with_gerris(GERRIS_HEAVING_CASE, moving)


def benchmark_pressure() -> None:
    """Compare the pressure's solves, its fit and a third of the writing with all the rest."""
    for re in 100, 400, 800:
        with tempfile.TemporaryDirectory() as directory, cProfile.Profile() as profile:
            generate(Case(re=re), Path(directory, "wake.h5"), backend=Backend(1))
        seconds = {
            (Path(file).stem, name): row[3]
            for (file, _, name), row in pstats.Stats(profile).stats.items()
        }
        pressure = seconds["pressure", "__init__"] + seconds["pressure", "solve"]
        pressure += seconds["splines", "fit_scalar_field"] + seconds["storage", "write_flow"] / 3
        print(
            f"Re {re}: pressure adds {pressure / (seconds['generate', 'generate'] - pressure):.0%}"
        )


def benchmark_reynolds_range() -> None:
    seconds = {re: time_generate_wake(re) for re in (20, 100, 200, 300, 400, 500, 600, 800, 1000)}
    print(f"the most expensive costs {max(seconds.values()) / seconds[400]:.1f} times Re 400")


def start_with_regions(resolution: int, regions: list[tuple], backend: Backend) -> Simulation:
    """Start the cylinder's flow, with one region kept refined on each level from the finest."""
    simulation = Simulation(Case(resolution=resolution), backend)
    for level, bounds in zip(range(simulation.finest, 0, -1), regions, strict=False):
        simulation.fixed_boxes[level].append(simulation.mesh.grids.get_covering_box(level, bounds))
    simulation.start()
    return simulation


def time_steps(simulation: Simulation, step_count: int) -> tuple[float, float]:
    """Return the wall seconds per unit of simulated time, and nanoseconds per cell update."""
    simulation.advance()
    t, updates, start_time = simulation.time, simulation.cell_updates, time.perf_counter()
    for _ in range(step_count):
        simulation.advance()
    seconds = time.perf_counter() - start_time
    return seconds / (simulation.time - t), 1e9 * seconds / (simulation.cell_updates - updates)


def benchmark_threads() -> None:
    for resolution, step_count in (256, 8), (512, 2):
        simulations = [
            start_with_regions(resolution, DEVELOPED_WAKE_REGIONS, Backend(threads))
            for threads in (1, 2)
        ]
        repeats = [[time_steps(run, step_count)[1] for run in simulations] for _ in range(5)]
        serial, threaded = map(statistics.median, zip(*repeats, strict=True))
        print(
            f"1/{resolution}, {simulations[0].mesh.cell_count:,} cells: {serial:.1f} ns per cell "
            f"update on one thread; two are {serial / threaded:.2f} times as fast"
        )


def benchmark_uniform_grid() -> None:
    run = WakeRun(Case(), Backend(1))
    while not run.recording.times:
        run.advance()
    adaptive = run.simulation
    adaptive_seconds, nanoseconds = time_steps(adaptive, 100)
    print(f"adaptive: {adaptive.mesh.cell_count:,} cells, {nanoseconds:.1f} ns per cell update")
    uniform = start_with_regions(64, [(-24, -8, 8, 8)], Backend(1))
    _, nanoseconds = time_steps(uniform, 4)
    cell_count = uniform.mesh.layout[-1][0].cell_count  # a uniform solver has no coarser levels
    ratio = 1e-9 * nanoseconds * cell_count / adaptive.step_controller.step / adaptive_seconds
    print(f"uniform: {cell_count:,} cells, {nanoseconds:.1f} ns; {ratio:.0f} times the cost")


BENCHMARKS = {
    "gerris": benchmark_gerris,
    "heaving": benchmark_heaving,
    "range": benchmark_reynolds_range,
    "pressure": benchmark_pressure,
    "threads": benchmark_threads,
    "uniform": benchmark_uniform_grid,
}

if __name__ == "__main__":
    WakeRun(Case(re=20), Backend(1)).advance()  # compiles the kernels
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
