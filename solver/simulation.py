"""`Simulation`: time stepping of two-dimensional incompressible flow past bodies.

Equations
---------
Lengths are in units of a reference diameter D, and the free stream U runs toward −x. The unknowns
are the vorticity ω and the streamfunction ψ of the perturbation to the free stream:

    ∂ω/∂t + u·∇ω = ∇²ω / Re + ∇ × f,        ∇²ψ = −ω,        u = (∂ψ/∂y − U, −∂ψ/∂x).

The force f acts at markers on the bodies' walls, and enforces no slip. On the inlet and the
free-slip side walls ω = ψ = 0. The outlet is convective: ∂/∂t = U ∂/∂x.

Discretisation
--------------
ω and ψ are collocated at the nodes of square grids, in float32. Nothing is staggered, and velocity
is not stored. The mesh levels subcycle: each takes two steps for one of its parent's.

==========================================  =====================================
Array layout and shapes                     `solver.mesh.patch`
Time scheme: extrapolated BDF3              `solver.time_integration`
Advection and explicit diffusion            `solver.stencils`
Poisson and Helmholtz solves                `solver.mesh.poisson`
Boundary conditions, transfers of levels    `solver.mesh.transfer`
No slip and forces                          `solver.bodies.immersed_boundary`
Step size                                   `solver.time_step`
==========================================  =====================================
"""

import math
from collections.abc import Callable

import numpy as np

from solver import stencils
from solver.bodies.collisions import DeformedOutlines
from solver.bodies.immersed_boundary import LOAD_NAMES, POSE_NAMES, Surface
from solver.capacity import check_capacity
from solver.case import Case, describe_collision
from solver.common.checkpoints import State, Stateful
from solver.errors import CollisionError
from solver.mesh.backend import Backend
from solver.mesh.hierarchy import MIN_USED_FRACTION, Mesh
from solver.mesh.patch import SLOT_COUNT, STREAMFUNCTION, VORTICITY, Patch
from solver.placement import compute_required_boxes, create_surfaces
from solver.time_integration import compute_effective_step
from solver.time_step import TimeStepController, compute_step_limit, count_substeps

MAX_EXPLICIT_DIFFUSION = 0.065  # ν Δt / h² above which diffusion is solved implicitly
# The fraction of the slip that a step removes if any body moves. Overshooting by a sixth would be
# unstable, and the response of a moving body and of its neighbours is not known that accurately.
MOVING_BODY_GAIN = 0.5
MIN_PATCH_CLEARANCE = 8  # cells between a body's markers and a finer patch that excludes them
OUTLET_ZONE = 1.0  # in breadths: the distance from the outlet within which nothing is refined

# These times are for a unit circle, and scale with `Case.time_scale`.
PERTURBATION_TIME = 3.0  # duration of the initial perturbation that starts the shedding
# Interval at which unused patches are dropped and the step may grow. It is about one shedding
# period, so that a periodic wake keeps a fixed mesh.
REVIEW_INTERVAL = 5.0
PATCH_RESET_TIME = 60.0  # all start-up patches are dropped: unequal ones detune identical bodies

BODY_HISTORY_COLUMNS = (*LOAD_NAMES[2:], *POSE_NAMES)


class Simulation(Stateful):
    """The flow of a case, started impulsively at t = 0.

    Under MPI, every method that changes the flow is collective.

    Parameters
    ----------
    case
        The problem to solve.
    backend
        The threads or MPI ranks to use. Default: one thread for each core.
    kick
        Perturb the flow by sliding the walls briefly, which starts the shedding. It has no effect
        if the bodies' motion breaks the symmetry already.
    coarsening
        Number of finest levels to omit until `refine` is called.

    Attributes
    ----------
    time : float
        The current time, in D/U.
    force_history : list of ndarray
        One row for each coarse step: its mid-time, then each body's mean drag and lift
        coefficients.
    body_history : list of ndarray
        Likewise, with each body's `BODY_HISTORY_COLUMNS`. See `column`.
    mesh : solver.mesh.hierarchy.Mesh
        Holds ω and ψ.
    surfaces : list of solver.bodies.immersed_boundary.Surface
        The immersed boundaries.
    finest, wake_level : int
        The finest level in use, and the finest that the error indicator may request.
    cell_updates : int
        The sum over all steps so far of the cells updated.
    """

    REMEMBER = (
        "time",
        "last_review_time",
        "last_trim_time",
        "cell_updates",
        "step_controller",
        "surfaces",
        "mesh",
    )

    def __init__(
        self, case: Case, backend: Backend | None = None, *, kick: bool = True, coarsening: int = 0
    ) -> None:
        self.case, self.backend = case, backend or Backend()
        self.mesh = Mesh(case.grids, self.backend, case.stream)
        self.step_controller = TimeStepController(case)
        self.tolerance = case.tolerance
        self.slip_gain = MOVING_BODY_GAIN if case.moves else 1.0
        is_perturbed = kick and case.needs_perturbation
        self.perturbation_end_time = PERTURBATION_TIME * case.time_scale if is_perturbed else 0.0
        self.time = self.last_review_time = self.last_trim_time = 0.0
        self.cell_updates = 0
        self.force_history: list[np.ndarray] = []
        self.body_history: list[np.ndarray] = []
        self.surfaces: list[Surface] = []
        check_capacity(case, self.backend)
        self._create_surfaces(coarsening, case.wake_coarsening)

    def start(
        self,
        vorticity: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        outflow: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """Build the mesh and the flow at t = 0. `advance` calls this if you have not.

        Parameters
        ----------
        vorticity
            A function of broadcastable arrays x and y that gives the initial ω. Default: 0.
        outflow
            A function of y that gives u on the outlet, if the initial vorticity reaches it.
        """
        mesh, grids = self.mesh, self.mesh.grids
        mesh.rebuild_patches([[grids.root]] + [[] for _ in mesh.levels[1:]])
        mesh.couple_levels()
        self._regrid_mesh()
        while vorticity:  # until the mesh resolves it
            for level in mesh.levels:
                for patch in level.patches:
                    x = grids.x + level.spacing * np.array(patch.held_rows)[:, None]
                    y = grids.y + level.spacing * np.array(patch.box.columns)
                    patch.nodes[level.newest_slot, VORTICITY] = vorticity(x, y)
            if not self._regrid_mesh():
                break
        (root,) = mesh.levels[0].patches
        if outflow and 0 in root.held_rows:
            faces = grids.y + grids.root_spacing * (np.array(root.box.columns[1:]) - 0.5)
            u = outflow(faces) + self.case.stream
            root.nodes[0, STREAMFUNCTION, 0, 1:] = grids.root_spacing * np.cumsum(u - u.mean())
        for surface in self.surfaces:
            surface.initialize_enclosed_fluid()
        self._project_no_slip()

    def advance(self, until: float = math.inf) -> None:
        """Take one step of the coarsest level, which is `substep_count` steps of the finest.

        Parameters
        ----------
        until
            Shorten the step so that a whole number of equal steps ends at this time.

        Raises
        ------
        ComputationError
            If the flow diverges.
        CollisionError
            If a freely moving body reaches another body or the edge of the domain.
        """
        if not self.mesh.levels[0].patches:
            self.start()
        if self._is_finer_patch_near_surface():
            self.refine()
        self._update_time_step()
        self._drop_unused_patches()

        duration, times = self._choose_substep_times(until)
        for surface in self.surfaces:
            surface.prepare_steps(times)
        for substep, t in enumerate(times.tolist(), 1):
            self.time = t
            levels = self._get_active_levels(substep)
            # 1. Advect and diffuse ω, with the previous step's forces as a predictor.
            effective_steps = {level: self._advance_vorticity(level) for level in reversed(levels)}
            # 2. Restrict ω from fine to coarse, and solve ∇²ψ = −ω from coarse to fine.
            self._solve_streamfunction(levels)
            # 3. Correct the forces, and ω with them, to remove the remaining slip.
            self._correct_forces(effective_steps)

        self._record_loads((times[0] + times[-1]) / 2, duration)
        self._check_collisions()
        self._regrid_mesh()

    def advance_to(self, t: float) -> None:
        """Advance in steps that end exactly at time `t`."""
        while t - self.time > 1e-9 * self.case.time_scale:
            self.advance(t)

    def refine(self) -> None:
        """Continue with all bodies at the case's full resolution."""
        self._create_surfaces(0, 0)
        # The markers shift slightly, so the time scheme restarts at first order.
        for level in self.mesh.levels:
            level.times[:] = np.nan
            level.times[level.newest_slot] = self.time
        self.step_controller.step = math.inf
        self._regrid_mesh()
        self._project_no_slip()

    def column(self, name: str, rows: int = 0) -> np.ndarray:
        """Return the history of one quantity for every body.

        Parameters
        ----------
        name
            "torque" or "power", as coefficients; "x" or "y" of the pivot; or "angle", in radians.
        rows
            Number of most recent coarse steps to return. Default: all.

        Returns
        -------
        ndarray, shape (steps, bodies)
        """
        first, stride = 1 + BODY_HISTORY_COLUMNS.index(name), len(BODY_HISTORY_COLUMNS)
        return np.array(self.body_history[-rows:])[:, first::stride]

    def state_dict(self) -> State:
        """Return the state for a checkpoint, which any number of ranks can restore."""
        return super().state_dict() | {
            "coarsening": [self.coarsening, self.surface_coarsening],
            "force_history": np.array(self.force_history),
            "body_history": np.array(self.body_history),
        }

    def load_state_dict(self, state: State) -> None:
        """Restore a checkpoint of a simulation with the same `case` and `kick`."""
        if state["coarsening"] != [self.coarsening, self.surface_coarsening]:
            self._create_surfaces(*state["coarsening"])
        super().load_state_dict(state)
        self.force_history = list(state["force_history"])
        self.body_history = list(state["body_history"])
        self._attach_surfaces()

    # The stages of a step

    def _update_time_step(self) -> None:
        limit = compute_step_limit(self.case, self.mesh, self.finest, self.time)
        self.step_controller.update_step(limit, self.substep_count, self._is_review_due)

    def _choose_substep_times(self, until: float) -> tuple[float, np.ndarray]:
        """Return the coarse step's duration, and the end times of the finest level's steps."""
        count = self.substep_count
        duration = count * self.step_controller.step
        if until < math.inf:
            duration = (until - self.time) / math.ceil((until - self.time) / duration - 1e-6)
        return duration, self.time + duration / count * np.arange(1, count + 1)

    def _get_active_levels(self, substep: int) -> range:
        """The k-th level below the finest steps at every 2^k-th substep, and all at the last."""
        if substep == self.substep_count:
            return range(self.finest + 1)
        depth = (substep & -substep).bit_length() - 1  # the largest k for which 2^k divides it
        return range(self.finest - depth, self.finest + 1)

    def _advance_vorticity(self, level_index: int) -> float:
        """Advance one level's ω and bodies to `time`, and return the effective step."""
        level, t = self.mesh.levels[level_index], self.time
        times, slot = level.times, (level.newest_slot + 1) % SLOT_COUNT
        effective_step = compute_effective_step(times, t)
        viscosity, h = 1 / self.case.re, level.spacing
        is_implicit = viscosity * (t - times[level.newest_slot]) / h**2 > MAX_EXPLICIT_DIFFUSION
        surfaces = [surface for surface in self.surfaces if surface.level == level_index]
        near_wall = level_index in self.near_wall_levels

        for patch in level.patches:
            self._apply_explicit_terms(patch, slot, 0.0 if is_implicit else viscosity, near_wall)
            self.cell_updates += patch.box.cell_count
        for surface in surfaces:
            surface.advance_markers(times, slot, t)
        level.newest_slot, times[slot] = slot, t
        for surface in surfaces:
            surface.spread_forces(surface.patch, effective_step)
        if is_implicit:  # solve (1 − effective_step ν ∇²) ω_new = ω
            shift = round(h**2 / (viscosity * effective_step), 9)
            for patch in level.patches:
                self.mesh.couplings[patch].set_boundary()
                vorticity = patch.current[VORTICITY]
                self.mesh.elliptic_solvers[patch].solve(vorticity, shift, shift, vorticity)
        return effective_step

    def _apply_explicit_terms(
        self, patch: Patch, slot: int, viscosity: float, near_wall: bool
    ) -> None:
        t, times, predicted = self.time, patch.level.times, patch.scratch
        spacing, stream, speed = patch.level.spacing, self.case.stream, self.case.reference_speed
        coefficients = spacing, viscosity, stream, speed, near_wall

        def extrapolate_slab(rows: tuple[int, int]) -> None:
            stencils.extrapolate_fields(
                patch.fields, times, t, *rows, *patch.boundary_rows, predicted
            )

        def transport_slab(rows: tuple[int, int]) -> None:
            start, stop = rows
            stencils.transport_vorticity(
                patch.flat_fields, times, t, slot, predicted, start, stop, *coefficients
            )

        patch.comm.run_threaded(extrapolate_slab, patch.held_slabs)
        patch.comm.run_threaded(transport_slab, patch.slabs)

    def _solve_streamfunction(self, level_indices: range) -> None:
        levels = self.mesh.levels[level_indices.start : level_indices.stop]
        self.mesh.restrict_vorticity(levels)
        self.mesh.solve_poisson(levels)

    def _correct_forces(self, effective_steps: dict[int, float]) -> None:
        """Correct the surfaces on the levels that have just stepped."""
        perturbation = 0.0
        if self.time < self.perturbation_end_time:
            perturbation = math.sin(math.pi * (self.time / self.perturbation_end_time)) ** 2
        for surface in self.surfaces:
            if surface.level in effective_steps:
                surface.correct_forces(self.slip_gain, perturbation, effective_steps[surface.level])

    def _project_no_slip(self) -> None:
        """Add the vortex sheets that remove the slip instantly, as an impulsive start does."""
        levels = range(self.finest + 1)
        self._solve_streamfunction(levels)
        for _ in range(round(4 / self.slip_gain**2) if self.surfaces else 0):
            for surface in self.surfaces:
                surface.remove_slip(self.slip_gain)
            self._solve_streamfunction(levels)

    def _record_loads(self, t: float, duration: float) -> None:
        rows = np.empty((len(self.case.bodies), len(LOAD_NAMES + POSE_NAMES)))
        for surface in self.surfaces:
            rows[list(surface.bodies)] = surface.collect_loads(duration)
        self.force_history.append(np.append(t, rows[:, :2]))
        self.body_history.append(np.append(t, rows[:, 2:]))

    def _check_collisions(self) -> None:
        if not self.case.moves:
            return
        poses: dict[int, np.ndarray] = {}
        outlines: DeformedOutlines = {}
        for surface in self.surfaces:
            poses |= surface.poses
            outlines |= surface.deformed_outlines
        samples = [poses[index][:, None] for index in range(len(poses))]
        if message := describe_collision(self.case, np.array([self.time]), samples, outlines):
            raise CollisionError(message)

    # Mesh adaptation

    def _create_surfaces(self, coarsening: int, surface_coarsening: int) -> None:
        """Use all but `coarsening` levels, with markers `surface_coarsening` below the finest.

        The markers of a body that has levels of its own always lie on the finest.
        """
        case, grids = self.case, self.mesh.grids
        self.coarsening, self.surface_coarsening = coarsening, surface_coarsening
        self.finest = grids.finest - coarsening
        self.wake_level = self.finest - case.wake_coarsening
        self.substep_count = count_substeps(case, self.finest)
        level = self.finest - surface_coarsening
        self.surfaces = create_surfaces(case, level, self.backend, self.surfaces)
        fixed_surfaces = [surface for surface in self.surfaces if not surface.moves]
        self.fixed_boxes = compute_required_boxes(fixed_surfaces, grids)
        # The two finest levels of those bodies at full resolution; see `transport_vorticity`.
        wall_level = grids.finest - surface_coarsening
        self.near_wall_levels = (wall_level - 1, wall_level) if case.wake_level_bodies else ()

    def _is_finer_patch_near_surface(self) -> bool:
        """Return whether one body's own levels are about to cover a body on a coarser level."""
        return any(
            patch.box.is_near(surface.markers.box.to_finer_level(), MIN_PATCH_CLEARANCE)
            for surface in self.surfaces
            if surface.level < self.finest
            for patch in self.mesh.levels[surface.level + 1].patches
        )

    @property
    def _is_review_due(self) -> bool:
        return self.time >= self.last_review_time + REVIEW_INTERVAL * self.case.time_scale

    def _drop_unused_patches(self) -> None:
        """Shrink the bodies' own levels often, and the whole mesh at each review."""
        trim_cycles = min((surface.trim_cycles for surface in self.surfaces), default=math.inf)
        if self.time >= self.last_trim_time + trim_cycles * self.case.min_period:
            self.last_trim_time = self.time
            self.mesh.drop_unused_patches(first_level=self.wake_level + 1)
            self._regrid_mesh()
        if self._is_review_due:
            reset_time = PATCH_RESET_TIME * self.case.time_scale
            is_reset = len(self.case.bodies) > 1 and self.last_review_time < reset_time <= self.time
            self.last_review_time = self.time
            self.mesh.drop_unused_patches(1.0 if is_reset else MIN_USED_FRACTION)
            self._regrid_mesh()

    def _regrid_mesh(self) -> bool:
        """Extend the mesh over the bodies and the tagged nodes, and return whether it changed."""
        moving_surfaces = [surface for surface in self.surfaces if surface.moves]
        moving_boxes = compute_required_boxes(moving_surfaces, self.mesh.grids)
        changed = self.mesh.require_boxes(
            [fixed + moving for fixed, moving in zip(self.fixed_boxes, moving_boxes, strict=True)]
        )
        tolerance = self.tolerance * 8**self.coarsening  # the error indicator scales with h³
        outlet_zone = OUTLET_ZONE * self.case.breadth * bool(self.case.stream)
        changed |= self.mesh.refine_by_error(tolerance, self.wake_level, outlet_zone)
        self._attach_surfaces()
        return changed

    def _attach_surfaces(self) -> None:
        for surface in self.surfaces:
            surface.patch = self.mesh.find_patch(surface.level, surface.markers.box)
