"""Identify the fields of a mesh that hold the velocity."""

import re
from typing import NamedTuple

import numpy as np

from solver.errors import InputError
from wakes.readers.cfd.snapshot import Snapshot

# In order of preference, as `_normalize_name` spells them.
_VECTOR_NAMES = (
    "velocity", "u", "vel", "v", "velocities", "velocityvector", "velocityvectors",
    "fluidvelocity", "uv",
    "ux",  # Basilisk names a vector after its first component
    "physvelocity",  # OpenLB
)  # fmt: skip
_COMPONENT_TEMPLATES = ("u{}", "v{}", "vel{}", "velocity{}", "{}velocity", "{}vel")
_CONSERVED_NAMES = ["momentum", "density"]  # of a compressible solver


class VelocityVariables(NamedTuple):
    """The fields that hold the velocity: one vector, two components, or momentum and density."""

    names: list[str]
    on_cells: bool  # otherwise on the points
    axes: list[int]  # the two components of a three-dimensional vector that lie in the plane

    def extract_values(self, snapshot: Snapshot) -> np.ndarray:
        """Return the in-plane velocity, of shape (point or cell, 2), in the file's units."""
        fields = snapshot.cell_data if self.on_cells else snapshot.point_data
        if not fields.keys() >= set(self.names):
            raise InputError(
                f"some frames lack the field {' or '.join(self.names)}; import only the others"
            )
        values = np.column_stack([np.asarray(fields[name], float) for name in self.names])
        if len(self.names) == 2 and values.shape[1] > 2:
            momentum, density = values[:, :-1], values[:, -1:]
            values = momentum / np.where(density > 0, density, np.nan)
        return values[:, self.axes] if values.shape[1] == 3 else values


def find_velocity(
    snapshot: Snapshot, axes: list[int], u: str | None, v: str | None
) -> VelocityVariables:
    """Return the fields that `u` and `v` name or, by default, that have a conventional name."""
    for names in _list_candidates(axes, u, v):
        valid_sizes = [[2, 1], [3, 1]] if names[1:] == ["density"] else [[2], [3], [1, 1]]
        # Points come first: where both exist, as from OpenFOAM, only they have the wall values.
        for on_cells, fields in (False, snapshot.point_data), (True, snapshot.cell_data):
            lookup = {_normalize_name(name): name for name in fields} | {n: n for n in fields}
            matches = [lookup.get(name) or lookup.get(_normalize_name(name), "") for name in names]
            sizes = [np.size(fields[name][0]) if name in fields else 0 for name in matches]
            if sizes in valid_sizes:
                return VelocityVariables(matches, on_cells, axes)
    available = [*snapshot.point_data, *snapshot.cell_data, *snapshot.unread_fields]
    if not (listing := ", ".join(dict.fromkeys(available))):
        raise InputError(
            "the mesh has no fields on its points or cells; export the velocity with it "
            "(in FEniCS with write, not write_checkpoint)"
        )
    description = f"named {' and '.join(filter(None, (u, v)))}" if u else "with a conventional name"
    raise InputError(
        f"the mesh has no velocity {description} (it has {listing:.300}); "
        "select the vector with `u`, or its components with `u` and `v`"
    )


def _list_candidates(axes: list[int], u: str | None, v: str | None) -> list[list[str]]:
    if u:
        return [[u, v] if v else [u]]
    if v:
        return []
    return [
        *([name] for name in _VECTOR_NAMES),
        ["uvw"[axis] for axis in axes],
        *([template.format("xyz"[axis]) for axis in axes] for template in _COMPONENT_TEMPLATES),
        _CONSERVED_NAMES,
    ]


def _normalize_name(name: str) -> str:
    """Return `name` in lower case, without punctuation or a unit in brackets."""
    return re.sub(r"\[.*\]|[\W_]", "", name.lower())
