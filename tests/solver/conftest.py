import h5py
import pytest

from solver.common.checkpoints import read_state, write_state
from solver.mesh.backend import Backend
from solver.simulation import Simulation


@pytest.fixture
def restore_copy(tmp_path):
    """Returns a function that copies a simulation through its stored `state_dict`."""

    def copy_simulation(simulation):
        restored = Simulation(simulation.case, Backend(1))
        with h5py.File(tmp_path / "state.h5", "w") as file:
            write_state(file, simulation.state_dict())
            restored.load_state_dict(read_state(file))
        return restored

    return copy_simulation
