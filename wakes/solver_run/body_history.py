"""The bodies' torque, power and poses over a run, and their statistics."""

import numpy as np

from solver.simulation import BODY_HISTORY_COLUMNS, Simulation
from wakes.solver_run.force_history import Statistics, interpolate_history


class BodyHistory:
    """A simulation's `body_history`, as one array of shape (steps, bodies) for each quantity."""

    def __init__(self, simulation: Simulation) -> None:
        self.bodies = simulation.case.bodies
        self.times = np.array([row[0] for row in simulation.body_history])
        self.columns = {name: simulation.column(name) for name in BODY_HISTORY_COLUMNS}

    @property
    def table(self) -> np.ndarray:
        """Rows of t, then each body's torque, power, x, y and pitch in degrees."""
        columns = self.columns | {"angle": np.degrees(self.columns["angle"])}
        values = np.stack(list(columns.values()), axis=-1)
        return np.column_stack([self.times, values.reshape(len(values), -1)])

    def get_poses(self, t: np.ndarray) -> np.ndarray:
        """Return shape (bodies, 3, len(t)). Only the heave on a spring is interpolated."""
        poses = np.array([body.compute_kinematics(t)[0] for body in self.bodies])
        free = [index for index, body in enumerate(self.bodies) if body.spring]
        poses[free, 1] = self._interpolate_column("y", t).T[free]
        return poses

    def compute_statistics(self, t: np.ndarray) -> Statistics:
        """Return each body's statistics over the sample times `t`."""
        torque, power, y = (self._interpolate_column(key, t).T for key in ("torque", "power", "y"))
        return [
            {"torque_mean": torque[index].mean(), "power_mean": power[index].mean()}
            | ({"amplitude": np.ptp(y[index]) / 2} if body.spring else {})
            for index, body in enumerate(self.bodies)
        ]

    def _interpolate_column(self, name: str, t: np.ndarray) -> np.ndarray:
        return interpolate_history(self.times, self.columns[name], t)
