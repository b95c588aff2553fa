"""Two-dimensional flows that can be sampled at any point and time.

`load` returns a built-in, computed or stored `Flow` by name. `from_arrays`, `from_files` and
`from_dataset` import gridded data, and `formula` registers an analytic flow. `tiled` and
`perturbed` derive one flow from another.
"""

from importlib.util import find_spec

# Python searches the directory of a user's script first, and `solver.py` is a common name.
if (_solver := find_spec("solver")) and not _solver.submodule_search_locations:
    raise ImportError(f"{_solver.origin} hides wakenav's package 'solver'; rename that file")

from wakes.analytic.formulas import formula
from wakes.catalog import load
from wakes.flow import Flow
from wakes.readers.arrays import from_arrays
from wakes.readers.files import from_dataset, from_files
from wakes.transforms.perturbations import perturbed
from wakes.transforms.tiling import tiled

__all__ = [
    "Flow",
    "formula",
    "from_arrays",
    "from_dataset",
    "from_files",
    "load",
    "perturbed",
    "tiled",
]
