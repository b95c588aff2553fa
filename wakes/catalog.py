"""Loads a flow by name or path, and finds the flow that a stored policy or plan refers to."""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from solver.common.files import RUNS_DIRECTORY, require_readable_file
from solver.common.provenance import Provenance
from solver.common.registry import normalize_name, parse_name_and_options
from solver.errors import FileError, InputError
from wakes.analytic import standard_flows
from wakes.analytic.formulas import FORMULAS
from wakes.flow import Flow
from wakes.kinds import FlowKind
from wakes.readers.files import reject_unimported_file
from wakes.storage import read_flow_fields
from wakes.turbulence import Turbulence

# The names of the wakes that the solver computes on first use.
COMPUTED_FLOW_PATTERN = re.compile(r"re(\d+\.?\d*)|flapping-foil", re.IGNORECASE)
BUILT_IN_FLOWS: dict[str, type[standard_flows.BuiltInFlow]] = {
    "street": standard_flows.VortexStreet,
    "reversed-street": standard_flows.ReversedStreet,
    "uniform": standard_flows.Uniform,
    "taylor-green": standard_flows.TaylorGreen,
    "double-gyre": standard_flows.DoubleGyre,
    "turbulence": Turbulence,
}
_MAX_PARENT_LEVELS = 3  # how far above a policy or plan directory its flow is searched for


def load(flow: str | Path | Flow, **options: float) -> Flow:
    """Return a flow from its name or its file.

    Parameters
    ----------
    flow
        One of these:

        - the path of a wake file;
        - a built-in flow: street, reversed-street, uniform, taylor-green, double-gyre or
          turbulence, optionally with options, as in "street,wavelength=5";
        - a wake that is computed on first use and stored in runs/: "re400", for any Reynolds
          number, or "flapping-foil";
        - the name of a function registered with `wakes.formula`;
        - a `Flow`, which is returned unchanged.
    **options
        Options of a built-in flow.

    Raises
    ------
    InputError
        If the name is unknown, or the file is not an intact wake file.
    """
    if isinstance(flow, Flow) and not options:
        return flow
    name = ",".join([str(flow).lower(), *(f"{key}={value}" for key, value in options.items())])
    if is_built_in_flow(name if options else str(flow)):
        return _build_built_in_flow(name)
    if options:
        raise InputError(f"only these flows take options: {', '.join(BUILT_IN_FLOWS)}; omit them")
    if COMPUTED_FLOW_PATTERN.fullmatch(name):
        return _load_computed_flow(name)
    if normalize_name(name) in FORMULAS:
        return FORMULAS[name].build_flow()
    path = Path(str(flow))
    if not (path.suffix or path.exists()):
        remedy = f"give a wake file, {', '.join(BUILT_IN_FLOWS)}, flapping-foil, or e.g. re400"
        raise FileError(f"unknown flow '{flow}'", remedy)
    try:
        return Flow(**read_flow_fields(path))
    except FileError:
        reject_unimported_file(require_readable_file(path))
        raise


def is_built_in_flow(name: str) -> bool:
    """Return whether `name`, with any options, refers to one of `BUILT_IN_FLOWS`.

    A user's file or formula of the same name takes precedence, except over street and uniform.
    """
    base_name = parse_name_and_options(name)[0]
    is_user_defined = base_name in FORMULAS or Path(name).is_file()
    is_reserved = name.lower() in ("street", "uniform")
    return is_reserved or (base_name in BUILT_IN_FLOWS and not is_user_defined)


def find_flow(
    name: str, settings: dict[str, Any], code: dict[str, Any], directory: Path | None
) -> Flow:
    """Return the flow that a policy or a plan was computed in, even if both have been moved.

    Parameters
    ----------
    name, settings, code
        Of the flow, as the policy or plan stored them.
    directory
        Where the policy or plan is now. A matching flow near it takes precedence over `name`.

    Raises
    ------
    FileError
        If no flow with these inputs is found.
    """
    recomputed_flows = []  # with the same inputs, but other code
    for path in _list_candidate_paths(name, directory) if directory else ():
        with suppress(InputError):
            if is_same_flow(flow := load(path), settings, code):
                if COMPUTED_FLOW_PATTERN.fullmatch(name):
                    flow = dataclasses.replace(flow, name=name)
                if flow.code == code:
                    return flow
                recomputed_flows.append(flow)
    if recomputed_flows:
        return recomputed_flows[0]
    if not name:
        raise FileError("its flow had no file", "give the flow with `flow`")
    try:
        flow = load(name)
    except FileError as error:
        raise FileError(f"its flow is missing ({error.cause})", "give it with `flow`") from None
    if not is_same_flow(flow, settings, code):
        raise FileError(f"its flow {name} has changed", "to use it anyway, give it with `flow`")
    return flow


def is_same_flow(flow: Flow, settings: dict[str, Any], code: dict[str, Any]) -> bool:
    """Return whether `flow` has these stored inputs, even if other code has recomputed it."""
    flow_settings: Any = flow.settings
    if flow_settings != settings and flow.kind is FlowKind.COMPUTED:
        from solver.case import Case

        with suppress(InputError):  # `Case` supplies the defaults of settings added since then
            flow_settings = Case.restore(flow_settings)
    stored = Provenance("wake", settings, code)
    return not Provenance("wake", flow_settings, flow.code).find_input_difference(stored)


def _build_built_in_flow(name: str) -> Flow:
    """The flow gets a canonical name, which lists only the options that differ from the default."""
    base_name, options = parse_name_and_options(name)
    settings = BUILT_IN_FLOWS[base_name](**options)
    changes = settings.non_default_options.items()
    option_texts = (f"{key}={value}".removesuffix(".0") for key, value in changes)
    return settings.build_flow(",".join([base_name, *option_texts]))


def _load_computed_flow(name: str) -> Flow:
    from wakes.generate import generate  # the solver is slow to import
    from wakes.solver_run.named_cases import get_case_name, get_named_case

    case = get_named_case(name)
    return dataclasses.replace(Flow(**read_flow_fields(generate(case))), name=get_case_name(case))


def _list_candidate_paths(name: str, directory: Path) -> Iterator[Path]:
    """Try each trailing part of the stored path under `directory` and its nearest parents."""
    parts = PureWindowsPath(name).parts  # which accepts both kinds of slash
    for root in directory, *directory.parents[:_MAX_PARENT_LEVELS]:
        if COMPUTED_FLOW_PATTERN.fullmatch(name):
            yield from (*root.glob(f"{name}.h5"), *root.glob(f"{name}-????????.h5"))
            yield from (root / RUNS_DIRECTORY).glob(f"{name}.h5")
        elif len(parts) > 1:
            paths = (root.joinpath(*parts[-count:]) for count in range(1, len(parts)))
            yield from filter(Path.is_file, paths)
