"""Published reference values. docs/results/validation.md gives their sources."""

import math
from typing import Any, NamedTuple

import numpy as np

from wakes.analytic.formulas import VelocityFunction

# The circle in the paper's domain. St is from the authors' IBAMR runs, except at Re 400, where
# theirs is rounded. The rest is from an independent fixed-grid solver, and is not grid-converged.
PAPER_CYLINDER: dict[float, dict[str, float]] = {
    200: {"strouhal": 0.2026, "drag_mean": 1.388, "lift_amplitude": 0.716},
    300: {"strouhal": 0.2160, "drag_mean": 1.425, "lift_amplitude": 0.933},
    400: {"strouhal": 0.223, "drag_mean": 1.45, "lift_amplitude": 1.10},
    500: {"strouhal": 0.2296, "drag_mean": 1.474, "lift_amplitude": 1.174},
    600: {"strouhal": 0.2358, "drag_mean": 1.480, "lift_amplitude": 1.231},
    1000: {"strouhal": 0.2445, "drag_mean": 1.574, "lift_amplitude": 1.472},
}
AXIS_AT_RE_400 = {"mean_u": -0.73, "rms_v": 0.62}  # at x = -12, from the fixed-grid solver

# Two circles 5 apart across a channel 10 wide, at Re 100: PetIBM's example multicylinders2dRe100.
CYLINDER_PAIR = {"drag_mean": 1.760, "lift_amplitude": 0.4887}

# NACA 0012 at Re 1000, by angle of attack, as commonly quoted (Kurtulus 2015 and 2022).
FOIL: dict[float, dict[str, float]] = {
    0: {"drag_mean": 0.12},
    9: {"strouhal": 0.89},
    10: {"drag_mean": 0.165, "lift_mean": 0.418},
}

# Drag after an impulsive start at Re 550, by time (Koumoutsakos & Leonard 1995).
IMPULSIVE_START = {1.0: 1.113, 1.5: 1.287, 2.0: 1.207, 3.0: 1.063}

# Cp on the circle at Re 40, every 10° from the front (Li et al. 2016). This and Dütsch's profiles
# are read from the digitised figures in Olivier Mesnard's petibm-examples (BSD 3-Clause).
SURFACE_PRESSURE = (
    *(1.13, 1.06, 0.86, 0.54, 0.18, -0.19, -0.50, -0.73, -0.85, -0.89),
    *(-0.86, -0.80, -0.72, -0.66, -0.60, -0.56, -0.53, -0.50, -0.49),
)

# A circle that surges in fluid at rest, at Re 100 and KC 5 (Dütsch et al. 1998).
MORISON_COEFFICIENTS = {"drag": 2.09, "added mass": 1.45}
# By t and x: the measured u and v, in per cent, at y = -0.9, -0.7, … 0.9.
SURGE_PROFILES = {
    (17.5, -0.6): (
        (-15, -37, -38, 57, None, None, 87, -20, -62, -41),
        (24, 35, 58, 30, None, None, -10, -47, -43, -24),
    ),
    (17.5, 0.0): (
        (-32, -61, None, None, None, None, None, None, -59, -30),
        (2, -11, None, None, None, None, None, None, 17, 1),
    ),
    (17.5, 0.6): (
        (-3, 5, 17, 39, 64, 70, 40, 16, 1, -7),
        (None, -17, -28, -35, -24, 21, 36, 28, 18, 11),
    ),
    (17.5, 1.2): (
        (6, 14, 20, 29, 33, 28, 29, 22, 11, 5),
        (-9, -7, -10, -9, -6, 5, 4, 7, 9, 6),
    ),
    (17.916, -0.6): (
        (-4, -11, -24, 14, 70, 94, 30, -28, -34, -18),
        (24, 32, 47, 53, 27, -21, -48, -49, -40, -29),
    ),
    (17.916, 0.0): (
        (-29, -44, 30, None, None, None, None, 29, -45, -26),
        (17, 20, 10, None, None, None, None, -15, -16, -15),
    ),
    (17.916, 0.6): (
        (-19, -20, 48, None, None, None, None, 43, -27, -22),
        (-9, -23, -7, None, None, None, None, None, 22, 10),
    ),
    (17.916, 1.2): (
        (3, 11, 25, 38, 47, 41, 39, 26, 12, 2),
        (-14, -16, -20, -16, -10, 10, 14, 18, 17, 13),
    ),
    (19.584, -0.6): (
        (5, -4, -10, -21, -20, -16, -20, -12, -7, -1),
        (1, 1, 2, 3, 0, -2, -2, -3, -1, -1),
    ),
    (19.584, 0.0): (
        (8, 19, 36, None, None, None, None, 33, 26, None),
        (-10, -29, -76, None, None, None, None, 62, 26, 7),
    ),
    (19.584, 0.6): (
        (40, 90, None, None, None, None, None, None, 84, 39),
        (6, 13, None, None, None, None, None, None, -14, -7),
    ),
    (19.584, 1.2): (
        (11, 13, 6, -22, -51, -54, -24, 8, 13, 10),
        (19, 30, 42, 40, 15, -14, -45, -47, -32, -21),
    ),
}

# A circle that heaves by 0.2 at Re 185, by its frequency over 0.195 (Guilmineau & Queutey 2002).
HEAVING_CYLINDER = {
    0.8: {"drag_mean": 1.195, "lift_rms": 0.080},
    1.1: {"drag_mean": 1.420, "lift_rms": 0.897},
}

# A circle on a spring at Re 150, by U / (f D) (Ahn & Kallinderis 2006; Borazjani & Sotiropoulos
# 2009).
SPRING_AMPLITUDE, LOCK_IN_RANGE = {4: 0.56}, (4, 7)

# A NACA 0015 that extracts power from the stream, at Re 1100 (Kinsey & Dumas 2008).
TURBINE = {"efficiency": 0.337, "mean drag": 2.014, "peak lift": 1.910}

# Lengths per beat of the eel at f L² / ν = 7143, in two dimensions (Kern & Koumoutsakos 2006).
EEL_SPEED = 0.54


class PublishedRoute(NamedTuple):
    """A minimum-time problem for a swimmer of speed 1 whose control is its heading."""

    velocity: VelocityFunction
    start: tuple[float, float]
    target: tuple[float, float]
    published: float  # the time, to two decimals
    exact: float  # the time, by shooting on Zermelo's equation
    box: tuple[float, float]  # limits of both x and y, which do not constrain the route
    duration: float | None = None  # of an unsteady flow; longer than the route takes


def _evaluate_circular(x: Any, y: Any, t: Any) -> Any:
    return 0.9 * y, -0.9 * x


def _evaluate_techy(x: Any, y: Any, t: Any) -> Any:
    return -0.3 * x - (t - 0.5) * y, (t - 0.5) * x - 0.3 * y


def _evaluate_gyres(x: Any, y: Any, t: Any) -> Any:
    x, y = np.pi * x, np.pi * y
    return -0.1 * np.pi * np.sin(x) * np.cos(y), 0.1 * np.pi * np.cos(x) * np.sin(y)


def _evaluate_vortices(x: Any, y: Any, t: Any) -> Any:
    def evaluate_vortex(a: float, b: float) -> np.ndarray:
        return np.array([b - y, x - a]) / (3 * ((x - a) ** 2 + (y - b) ** 2) + 1)

    return 1.7 * (
        evaluate_vortex(5, 1)
        - evaluate_vortex(2, 2)
        - evaluate_vortex(4, 4)
        - evaluate_vortex(2, 5)
    )


# The four problems of the routetools benchmark.
_AT_30_DEGREES = math.sqrt(3) / 2, 0.5
ROUTES = {
    "circular": PublishedRoute(_evaluate_circular, _AT_30_DEGREES, (0, 1), 1.98, 1.97494, (-3, 3)),
    "techy": PublishedRoute(_evaluate_techy, _AT_30_DEGREES, (0, 1), 1.03, 1.03008, (-3, 3), 3),
    "gyres": PublishedRoute(_evaluate_gyres, (1.5, 0.5), (0.5, 0.5), 1.01, 1.00578, (-1, 3)),
    "vortices": PublishedRoute(_evaluate_vortices, (0, 0), (6, 2), 8.95, 8.94946, (-2, 8)),
}
