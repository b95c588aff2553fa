"""A fish's speed and cost against the resolution, and the cost of refining its wake too.

Usage: python -m benchmarks.fish. Run nothing else meanwhile.
"""

import time

import workflows  # noqa: F401  (keeps BLAS on one thread)
from solver.bodies import Fish
from solver.case import Case
from solver.cruise import cruise, in_tank
from solver.mesh.backend import Backend

BEAT_COUNT = 12


class RefinedWakeCase(Case):
    """The wake may use every level, with the tolerance of a rigid body at the same resolution."""

    @property
    def wake_coarsening(self):
        return 0

    @property
    def tolerance(self):
        return Case(re=self.re, resolution=self.resolution).tolerance


def time_cruise(case, label):
    """Print the speed and the CPU seconds of a run, and return the latter."""
    start_time = time.process_time()
    speed = cruise(case, Backend(1)).fish[0]["lengths_per_beat"]
    seconds = time.process_time() - start_time
    print(f"{label:<24}{speed:7.3f} lengths per beat {seconds:7.1f} CPU s", flush=True)
    return seconds


if __name__ == "__main__":
    fish = Fish(frequency=3.2)
    cruise(in_tank(fish, resolution=48, run_time=1))  # compiles the kernels
    cases = {
        cells: in_tank(fish, re=400, resolution=cells, run_time=BEAT_COUNT / fish.frequency)
        for cells in (64, 128, 192, 256, 384)
    }
    seconds = {cells: time_cruise(case, f"{cells} cells") for cells, case in cases.items()}
    refined_seconds = time_cruise(RefinedWakeCase(**dict(cases[192])), "192, in the wake too")
    print(f"A coarser wake is {refined_seconds / seconds[192]:.1f} times cheaper")
