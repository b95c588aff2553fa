"""The adaptive mesh: nested patches that follow the bodies and the vorticity."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from solver.common.checkpoints import State, StreamedArray
from solver.mesh.backend import Backend, EllipticSolver
from solver.mesh.boxes import IndexBox, cover_boxes, intersect_ranges, merge_boxes, range_to_slice
from solver.mesh.grids import NestedGrids
from solver.mesh.patch import SLOT_COUNT, VORTICITY, Level, Patch
from solver.mesh.transfer import (
    DomainBoundary,
    ParentCoupling,
    compute_cubic_stencils,
    prolong_block,
)
from solver.stencils import tag_nodes
from solver.time_integration import compute_lagrange_weights

TAG_MARGIN = 5  # cells around a tagged node: as far as the flow moves between two regrids
# A patch is kept unchanged while this fraction of it is in use, since regridding perturbs the flow.
MIN_USED_FRACTION = 0.75
NESTING_MARGIN = 4  # cells of a level between its patch boundary and that of the next finer level
MAX_TAG_BOXES = 1000  # for one patch; beyond that, the last box grows
CHECKPOINT_BLOCK_NODES = 250_000  # that pass through rank 0 at once, so it holds no whole level

Layout = list[list[IndexBox]]  # the boxes of each level, coarsest first


class Mesh:
    """A hierarchy of properly nested patches with a refinement ratio of 2.

    Level 0 is one patch over the whole domain. Every other patch lies inside one patch of the
    next coarser level, and is disjoint from the others of its level. All methods are collective.

    Parameters
    ----------
    grids
        The geometry of the levels.
    backend
        Runs the elliptic solves and the communication.
    stream
        Free-stream speed U, for the convective outlet condition.
    """

    def __init__(self, grids: NestedGrids, backend: Backend, stream: float = 1.0) -> None:
        self.grids, self.backend, self.stream = grids, backend, stream
        self.levels = [Level(grids.get_spacing(index)) for index in range(grids.finest + 1)]
        self.couplings: dict[Patch, ParentCoupling | DomainBoundary] = {}
        self.elliptic_solvers: dict[Patch, EllipticSolver] = {}
        self.requested_boxes: Layout = [[] for _ in self.levels]  # since `drop_unused_patches`

    @property
    def layout(self) -> Layout:
        return [[patch.box for patch in level.patches] for level in self.levels]

    @property
    def cell_count(self) -> int:
        return sum(box.cell_count for boxes in self.layout for box in boxes)

    def refine_by_error(self, tolerance: float, max_level: int, outlet_zone: float) -> bool:
        """Refine where h (|δx² ω| + |δy² ω|) > `tolerance`, and return whether the mesh changed.

        No level above `max_level` is requested. Nodes within the distance `outlet_zone` of the
        outlet are not tagged, since the outlet condition's own small errors need no resolving.
        """
        tagged: Layout = [[] for _ in self.levels]
        for index, level in enumerate(self.levels[:max_level]):
            taggable = range(round(outlet_zone / level.spacing), self.grids.get_domain(index).east)
            threshold = tolerance / level.spacing
            for patch in level.patches:
                interior = intersect_ranges(patch.owned_rows, patch.box.rows[1:-1])
                rows = patch.to_local_rows(intersect_ranges(interior, taggable))
                boxes: np.ndarray = np.empty((MAX_TAG_BOXES, 4), int)
                count = tag_nodes(patch.current[VORTICITY], *rows, threshold, boxes)
                boxes = boxes[:count] + ([patch.first_row] * 2 + [patch.first_column] * 2)
                tagged[index + 1] += [
                    IndexBox(*box).expand_by(TAG_MARGIN).to_finer_level() for box in boxes.tolist()
                ]
        by_level = zip(*self.backend.all_gather(tagged), strict=True)
        return self.require_boxes(
            [[box for rank_boxes in by_rank for box in rank_boxes] for by_rank in by_level]
        )

    def require_boxes(self, boxes: Layout) -> bool:
        """Extend the mesh to cover `boxes`, and return whether it changed."""
        requested = [
            merge_boxes(old + new) for old, new in zip(self.requested_boxes, boxes, strict=True)
        ]
        if requested == self.requested_boxes:
            return False
        self.requested_boxes = requested
        return self._regrid_to_cover(
            [old + new for old, new in zip(self.layout, requested, strict=True)]
        )

    def drop_unused_patches(
        self, min_used_fraction: float = MIN_USED_FRACTION, first_level: int = 1
    ) -> None:
        """From `first_level` up, shrink the mesh to the boxes requested since the last call."""
        retained = self.layout[:first_level] + self.requested_boxes[first_level:]
        self.requested_boxes[first_level:] = [[] for _ in self.levels[first_level:]]
        for index, boxes in enumerate(self.layout[first_level:], first_level):
            used = cover_boxes(retained[index], self.grids.get_domain(index))
            retained[index] += [
                box
                for box in boxes
                if sum(part.cell_count for part in used if box.contains_box(part))
                >= min_used_fraction * box.cell_count
            ]
        self._regrid_to_cover(retained)

    def _regrid_to_cover(self, boxes: Layout) -> bool:
        """Adopt the properly nested layout that covers `boxes`; return whether it is new."""
        layout: Layout = [[]]
        for index in reversed(range(1, len(self.levels))):
            around_finer = [box.to_coarser_level().expand_by(NESTING_MARGIN) for box in layout[0]]
            layout.insert(0, cover_boxes(boxes[index] + around_finer, self.grids.get_domain(index)))
        layout = [[self.grids.root], *layout[:-1]]
        if layout == self.layout:
            return False
        self.rebuild_patches(layout)
        self.couple_levels()
        return True

    def copy_layout(self, layout: Layout) -> None:
        """Adopt another mesh's `layout`. If it differs from this one's, the fields are zeroed."""
        if layout != self.layout:
            self.rebuild_patches([[] for _ in layout])
            self.rebuild_patches(layout)
            self.couple_levels()

    def rebuild_patches(self, layout: Layout) -> None:
        """Change to `layout`, filling every time slot of the new patches from the old mesh.

        Call `couple_levels` afterwards.
        """
        self.couplings.clear()
        # Finest first, since a level is filled from its own old patches and from coarser ones.
        for index, level in reversed(list(enumerate(self.levels))):
            old_patches = {patch.box: patch for patch in level.patches}
            patches = [
                old_patches.get(box) or Patch(box, level, self.backend) for box in layout[index]
            ]
            for patch in patches:
                if patch.box not in old_patches:
                    self.elliptic_solvers[patch] = self.backend.create_elliptic_solver(patch)
                    self._fill_patch(index, patch)
            level.patches = patches
            for patch in old_patches.values():
                if patch not in patches:
                    del self.elliptic_solvers[patch]

    def _fill_patch(self, level: int, patch: Patch) -> None:
        times = self.levels[level].times
        for slot in np.flatnonzero(~np.isnan(times)) if self.levels[0].patches else ():
            patch.nodes[slot] = self.sample_level(
                level, patch.held_rows, patch.box.columns, times[slot]
            )

    def couple_levels(self) -> None:
        """Build the operators that transfer values between each patch and its parent."""
        (root,) = self.levels[0].patches
        self.couplings[root] = DomainBoundary(root, self.stream)
        for parent_level, level in enumerate(self.levels[1:]):
            parent_domain = self.grids.get_domain(parent_level)
            for patch in level.patches:
                parent = self.find_patch(parent_level, patch.box.to_coarser_level())
                self.couplings[patch] = ParentCoupling(
                    patch, parent, parent_domain, self.backend, self.stream
                )

    def restrict_vorticity(self, levels: Sequence[Level]) -> None:
        """Restrict ω from the finest of the consecutive `levels` down to the coarsest."""
        for level in reversed(levels[1:]):
            for patch in level.patches:
                self.couplings[patch].restrict_vorticity()

    def solve_poisson(self, levels: Sequence[Level]) -> None:
        """Solve ∇²ψ = −ω on `levels`, coarsest first, with boundary values from each parent."""
        for level in levels:
            for patch in level.patches:
                self.couplings[patch].set_boundary()
                vorticity, streamfunction = patch.current
                self.elliptic_solvers[patch].solve(vorticity, level.spacing**2, 0.0, streamfunction)
                self.backend.exchange_halo(patch, level.newest_slot)

    def find_patch(self, level: int, box: IndexBox) -> Patch:
        """Return the patch of `level` that contains `box`."""
        return next(patch for patch in self.levels[level].patches if patch.box.contains_box(box))

    def sample_level(self, level: int, rows: range, columns: range, t: float) -> np.ndarray:
        """Return ω and ψ at time `t` on any block of `level`, with shape (2, rows, columns).

        Nodes outside the level's patches are interpolated cubically from coarser levels.
        """
        if level == 0:
            values = np.zeros((2, len(rows), len(columns)), np.float32)
        else:
            domain = self.grids.get_domain(level - 1)
            coarse_rows, *row_stencils = compute_cubic_stencils(rows, domain.east)
            coarse_columns, *column_stencils = compute_cubic_stencils(columns, domain.north)
            coarse = self.sample_level(level - 1, coarse_rows, coarse_columns, t)
            values = prolong_block(coarse, *row_stencils, *column_stencils)
        self._copy_from_patches(values, level, rows, columns, t)
        return values

    def sample_finest(self, level: int, rows: range, columns: range, t: float) -> np.ndarray:
        """Like `sample_level`, but take each node from the finest patch that contains it."""
        values = self.sample_level(level, rows, columns, t)
        for finer_level in range(level + 1, len(self.levels)):
            rows, columns = (range(2 * r.start, 2 * r.stop, 2 * r.step) for r in (rows, columns))
            self._copy_from_patches(values, finer_level, rows, columns, t)
        return values

    def _copy_from_patches(
        self, values: np.ndarray, level_index: int, rows: range, columns: range, t: float
    ) -> None:
        """Overwrite `values` where the level has patches, interpolating their slots in time."""
        level = self.levels[level_index]
        weights = [
            (slot, weight)
            for slot, weight in enumerate(compute_lagrange_weights(level.times, t))
            if abs(weight) > 1e-12
        ]
        for patch in level.patches:
            i = intersect_ranges(rows, patch.box.rows)
            j = intersect_ranges(columns, patch.box.columns)
            block = (
                range_to_slice(i, rows.start, rows.step),
                range_to_slice(j, columns.start, columns.step),
            )
            values[:, *block] = sum(
                weight * self.backend.read_block(patch, slot, i, j) for slot, weight in weights
            )

    def state_dict(self) -> State:
        """Return the layout and the fields, in a form that is the same for any number of ranks."""
        levels = [
            {
                "times": level.times,
                "newest_slot": level.newest_slot,
                "fields": [self._stream_patch(patch) for patch in level.patches],
            }
            for level in self.levels
        ]
        return {"layout": self.layout, "requested_boxes": self.requested_boxes, "levels": levels}

    def _stream_patch(self, patch: Patch) -> StreamedArray:
        rows, columns = patch.box.rows, patch.box.columns
        row_count = max(1, CHECKPOINT_BLOCK_NODES // len(columns))

        def read_blocks() -> Iterator[tuple[Any, np.ndarray]]:
            for start in range(0, len(rows), row_count):
                block = slice(start, start + row_count)
                block_rows = rows[block] if self.backend.rank == 0 else range(0)
                for slot in range(SLOT_COUNT):
                    values = self.backend.read_block(patch, slot, block_rows, columns)
                    yield np.s_[slot, :, block], values

        return StreamedArray((SLOT_COUNT, 2, len(rows), len(columns)), np.float32, read_blocks())

    def load_state_dict(self, state: State) -> None:
        """Restore a `state_dict`. Each rank reads only the rows that it holds."""
        layout, self.requested_boxes = (
            [[IndexBox(*box) for box in boxes] for boxes in state[key]]
            for key in ("layout", "requested_boxes")
        )
        self.rebuild_patches(layout)
        for level, saved in zip(self.levels, state["levels"], strict=True):
            level.times, level.newest_slot = saved["times"], saved["newest_slot"]
            for patch, fields in zip(level.patches, saved["fields"], strict=True):
                patch.nodes[:] = fields[:, :, range_to_slice(patch.held_rows, patch.box.west)]
        self.couple_levels()
