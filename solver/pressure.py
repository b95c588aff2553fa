"""The pressure of a simulation's flow, from  ∇²p = 2 (ψ_xx ψ_yy − ψ_xy²) + ∇·f.

Time stepping does not need the pressure, so it is solved only on request. It uses a second mesh
with the flow's layout, on which the solver for ∇²ψ = −ω gives p from a source in place of ω.
"""

import numpy as np

from solver.bodies.wall_extrapolation import WallExtrapolator
from solver.common.jit import inner_kernel
from solver.mesh.hierarchy import Mesh
from solver.mesh.patch import STREAMFUNCTION, VORTICITY, Patch
from solver.simulation import Simulation

SOURCE, PRESSURE = VORTICITY, STREAMFUNCTION  # the quantities of the pressure mesh; source = −∇²p


class PressureSolver:
    """Computes (p − p∞) / (ρ U²) at the nodes.

    p∞ is the mean across the inlet or, without a free stream, across both ends of the domain.

    Attributes
    ----------
    mesh
        After `solve`, its two quantities are ψ and p, to be sampled at t = 0.
    pressure_patches
        After `solve`, the patch of `mesh` that corresponds to each patch of the simulation.
    """

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self.mesh = Mesh(simulation.mesh.grids, simulation.backend)
        self.pressure_patches: dict[Patch, Patch] = {}
        self._extrapolators: dict[tuple[int, int], WallExtrapolator] = {}  # by body and level

    def solve(self) -> None:
        """Solve for the current pressure. Collective, and valid only between coarse steps.

        Near a rigid body the pressure is extrapolated from the outer fluid. Within two cells of a
        deforming body it is not; read it there with `wall_extrapolation.fit_normal_profiles`.
        """
        flow_mesh, mesh = self.simulation.mesh, self.mesh
        mesh.copy_layout(flow_mesh.layout)
        self.pressure_patches = {
            flow_patch: patch
            for flow_level, level in zip(flow_mesh.levels, mesh.levels, strict=True)
            for flow_patch, patch in zip(flow_level.patches, level.patches, strict=True)
        }
        self._assemble_source()
        self._solve_root_level(flow_mesh.levels[0].patches[0], mesh.levels[0].patches[0])
        mesh.solve_poisson(mesh.levels[1:])
        self._extrapolate_to_walls()
        for flow_patch, patch in self.pressure_patches.items():
            patch.current[SOURCE] = flow_patch.current[STREAMFUNCTION]

    def _assemble_source(self) -> None:
        for patch in self.pressure_patches.values():
            patch.current[SOURCE] = 0
        for surface in self.simulation.surfaces:  # the curl of f rotated by −90° is −∇·f
            surface.spread_forces(self.pressure_patches[surface.patch], -1j)
        self.mesh.restrict_vorticity(self.mesh.levels)
        # Each level uses its own ψ, so that this term sums to zero; a restricted one would not.
        for flow_patch, patch in self.pressure_patches.items():
            psi, spacing = flow_patch.current[STREAMFUNCTION], patch.level.spacing
            for slab in flow_patch.slabs:
                _add_strain_source(psi, *slab, spacing, patch.current[SOURCE])

    def _solve_root_level(self, flow_patch: Patch, patch: Patch) -> None:
        """Solve the Neumann problem by a cosine transform. Only the outlet has ∂p/∂n ≠ 0."""
        from scipy import fft  # slow to import

        read_block, h = self.simulation.backend.read_block, patch.level.spacing
        rows, columns = patch.box.rows, patch.box.columns
        source = np.pad(h**2 * read_block(patch, 0, rows, columns)[SOURCE, 1:-1, 1:-1], 1, "edge")
        # Vortices cross the outlet unchanged, so there ∂p/∂x = ψ_x ψ_yy − ψ_y ψ_xy.
        slot = flow_patch.level.newest_slot
        outlet_rows = read_block(flow_patch, slot, rows[:3], columns)[STREAMFUNCTION]
        psi, psi_x = outlet_rows[0], np.array([-1.5, 2, -0.5]) @ outlet_rows
        slope = psi_x * np.gradient(np.gradient(psi)) - np.gradient(psi) * np.gradient(psi_x)
        source[0] -= 2 * slope / h**2
        modes = fft.dctn(source.astype(float), 1)
        modes[:, 0] -= modes[0, 0]  # solvability: the small net source is removed at the outlet
        x_eigenvalues, y_eigenvalues = (
            2 - 2 * np.cos(np.linspace(0, np.pi, count)) for count in source.shape
        )
        pressure = fft.idctn(modes / np.maximum(x_eigenvalues[:, None] + y_eigenvalues, 1e-30), 1)
        pressure -= pressure[-1 if self.simulation.case.stream else [0, -1]].mean()
        patch.nodes[0, PRESSURE] = pressure[patch.held_rows.start : patch.held_rows.stop]

    def _extrapolate_to_walls(self) -> None:
        for surface in self.simulation.surfaces:
            if not surface.is_rigid:
                continue
            patch, level = self.pressure_patches[surface.patch], surface.level
            for index, pose in surface.poses.items():
                if (index, level) not in self._extrapolators:
                    extrapolator = WallExtrapolator(surface.bodies[index], self.mesh.grids, level)
                    self._extrapolators[index, level] = extrapolator
                self._extrapolators[index, level].extrapolate_inward(patch, PRESSURE, pose)


@inner_kernel
def _add_strain_source(
    psi: np.ndarray, start: int, stop: int, spacing: float, out: np.ndarray
) -> None:
    """Add 2 (ψ_xy² − ψ_xx ψ_yy), differenced so that it sums to zero as the exact term does."""
    scale, two, quarter = np.float32(2 / spacing**4), np.float32(2), np.float32(0.25)
    for i in range(start, stop):
        west, row, east, result = psi[i - 1], psi[i], psi[i + 1], out[i]
        for j in range(np.uint64(2), np.uint64(len(row) - 2)):
            north, south = j + np.uint64(1), j - np.uint64(1)
            xy_squares = (  # at the centres of the four adjacent cells
                (east[north] - east[j] - row[north] + row[j]) ** 2
                + (east[south] - east[j] - row[south] + row[j]) ** 2
                + (west[north] - west[j] - row[north] + row[j]) ** 2
                + (west[south] - west[j] - row[south] + row[j]) ** 2
            )
            xx_yy = (east[j] - two * row[j] + west[j]) * (row[north] - two * row[j] + row[south])
            result[j] += scale * (quarter * xy_squares - xx_yy)
