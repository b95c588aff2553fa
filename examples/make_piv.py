"""Write piv/B0001.txt etc.: synthetic PIV behind a 10 mm cylinder in a stream of 0.1 m/s.

It is the Re 400 wake at 25 frames per second, with noise and missing vectors.
"""

from pathlib import Path

import numpy as np

import wakes


def write_series(directory: Path, frame_count: int = 60) -> None:
    wake, rng = wakes.load("re400"), np.random.default_rng(0)
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(0, 161, 2.5), np.arange(-45, 46, 2.5)))
    directory.mkdir(exist_ok=True)
    for n in range(frame_count):
        u, v = wake.velocity(-3 - x / 10, y / 10, 0.4 * n)  # here the stream runs toward +x
        vectors = 0.1 * np.array([-u, v]) + rng.normal(0, 0.002, (2, len(x)))
        vectors[:, rng.random(len(x)) < 0.01] = np.nan
        table, header = np.column_stack([x, y, *vectors]), "x [mm]\ty [mm]\tu [m/s]\tv [m/s]"
        np.savetxt(directory / f"B{n + 1:04d}.txt", table, "%.5g", "\t", header=header, comments="")


if __name__ == "__main__":
    write_series(Path("piv"))
