"""`generate`: compute a case's wake and store it, with reuse, locking and checkpoints."""

import dataclasses
import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from solver.bodies.motions import FunctionMotion
from solver.case import Case
from solver.common.checkpoints import Checkpoint
from solver.common.code_hash import hash_code
from solver.common.files import RUNS_DIRECTORY
from solver.common.progress import create_progress_bar
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance, hash_json
from solver.common.registry import is_built_in
from solver.common.storage import claim_result, has_result
from solver.errors import InputError
from solver.mesh.backend import Backend
from wakes.solver_run.driver import WakeRun, serialize_case
from wakes.solver_run.named_cases import FLAPPING_FOIL_NAME, get_case_name, get_named_case
from wakes.storage import write_flow

_log = logging.getLogger(__name__)


class WakeProvenance(Provenance):
    """The provenance of a computed wake, whose `settings` are its `Case`."""

    @classmethod
    def from_case(cls, case: Case) -> WakeProvenance:
        """A user's shape or motion is identified by the values that the solver takes from it."""
        code = {BUILT_IN_CODE_KEY: hash_code(WakeRun)}
        walls = []
        for body in case.bodies:
            if not is_built_in(type(body)):
                points = np.array(body.polygon.exterior.coords)
                walls.append(
                    [_round_for_hash(points), _round_for_hash(body.surface_velocity(points))]
                )
        if walls:
            code["shapes"] = hash_json(walls)
        if any(isinstance(motion, FunctionMotion) for motion in case.motions):
            poses = [body.compute_kinematics(case.sample_times)[0] for body in case.bodies]
            code["motions"] = hash_json(_round_for_hash(np.array(poses)))
        return cls("wake", case.model_copy(update={"resolution": case.cells_per_unit}), code)


def _round_for_hash(values: np.ndarray) -> list:
    return (values.round(9) + 0.0).tolist()  # adding 0.0 turns −0.0 into 0.0


def generate(
    case: Case,
    out: str | Path | None = None,
    *,
    force: bool = False,
    backend: Backend | None = None,
) -> Path:
    """Compute the wake of a case and store it, unless it is stored already.

    An interrupted run resumes from its checkpoint. If several processes request the same wake, one
    computes it and the others wait.

    Parameters
    ----------
    case
        The flow problem.
    out
        The wake file. Default: a name under runs/ that is unique to the settings.
    force
        Recompute the wake, and replace whatever is at `out`.
    backend
        The threads or MPI ranks to use. Default: one thread for each core.

    Returns
    -------
    Path
        The wake file, which `wakes.load` opens.

    Raises
    ------
    InputError
        If the case cannot give a meaningful wake, or `out` holds something else.
    ComputationError
        If the flow diverges, or is still in a transient at the time limit.
    """
    if not case.bodies:
        raise InputError("the case has no bodies; add one, or use the flow 'uniform'")
    if case.has_self_propelled_body:
        raise InputError("a case with a self-propelled fish has no stored wake; use swim")
    backend, provenance = backend or Backend(), WakeProvenance.from_case(case)
    if out:
        path = Path(out)
    else:
        path, is_stored = backend.run_on_root(lambda: _search_default_paths(provenance, force))
        if is_stored and not force:
            return path

    with ExitStack() as stack:
        if backend.run_on_root(lambda: stack.enter_context(claim_result(path, provenance, force))):
            return path
        stack.enter_context(threadpool_limits(1))
        checkpoint = Checkpoint(path, provenance, "wake checkpoint", force=force, backend=backend)
        stack.enter_context(checkpoint)
        run = WakeRun(case, backend)
        if not checkpoint.restore(run):
            run.start()
        elif backend.rank == 0:
            _log.info("resuming from t = %.1f", run.simulation.time)
        _run_to_completion(run, checkpoint)

        def store_flow() -> None:
            flow = dataclasses.replace(run.build_flow(), code=provenance.code)
            write_flow(flow, path, force=force)

        backend.run_on_root(store_flow)
    return path


def _run_to_completion(run: WakeRun, checkpoint: Checkpoint) -> None:
    simulation = run.simulation
    with create_progress_bar(
        desc=f"Re {simulation.case.re:g}",
        bar_format="{desc}: t = {n:.1f}{postfix} [{elapsed}]",
        disable=simulation.backend.rank > 0 or not _log.isEnabledFor(logging.INFO),
    ) as bar:
        while not run.classification:
            checkpoint.save_if_due(run)
            run.advance()
            cell_count = simulation.mesh.cell_count
            bar.set_postfix_str(f"{run.status}, {cell_count:,} cells", refresh=False)
            bar.update(simulation.time - bar.n)


def find_default_wake_path(case: Case) -> Path:
    """Return the path where the case's wake is stored, or where `generate` would store it."""
    return _search_default_paths(WakeProvenance.from_case(case))[0]


def _search_default_paths(provenance: WakeProvenance, force: bool = False) -> tuple[Path, bool]:
    """Return the default path, and whether the wake is stored there.

    A named case gets runs/NAME.h5 if that is free, and any other runs/NAME-HASH.h5.
    """
    name, is_named = get_case_name(provenance.settings), _is_named_case(provenance.settings)
    named_path, hashed_path = RUNS_DIRECTORY / f"{name}.h5", provenance.get_default_path(name)
    is_taken = named_path.exists()
    candidates = [named_path, hashed_path] if is_named else [hashed_path]
    for directory in RUNS_DIRECTORY, Path():  # the working directory may be runs/ itself
        for candidate in candidates:
            if has_result(directory / candidate.name, provenance):
                return directory / candidate.name, True
    if is_named and is_taken and not force:
        _log.warning(
            "%s has other settings or code, or is damaged, so it is left alone", named_path
        )
    return named_path if is_named and (force or not is_taken) else hashed_path, False


def _is_named_case(case: Case) -> bool:
    name = get_case_name(case)
    # With other bodies, this Re could be out of range for the named case's cylinder.
    is_candidate = case.has_paper_geometry or name == FLAPPING_FOIL_NAME
    return is_candidate and serialize_case(case) == serialize_case(get_named_case(name))
