"""The studies. A built-in study is a module, and a user's is a class. `engine` has the shared code.

A study's docstring is its title and description in the report. It has two functions of a `Scale`:
`jobs` lists the expensive results that it needs, and `findings` analyses them. These optional
attributes restrict the custom flows and tasks in which it can run:

GOAL
    The goal that the task must have.
NEEDS_PRESSURE
    True if the flow must have a pressure field.
PAPER_FLOWS_ONLY
    True if it cannot run with a custom flow or task at all.
"""

import importlib
from typing import Any

from solver.common.registry import Registry, get_registry_name
from solver.errors import InputError

PAPER_STUDIES = (
    "sensors",
    "trajectories",
    "optimal",
    "rotation",
    "reynolds",
    "start-map",
    "preferred",
    "everywhere",
    "bearing",
    "upstream",
    "decay",
)
ADDITIONAL_STUDIES = ("memory", "noise", "generalist", "forecast", "trail", "pressure", "fish")
BUILT_IN_STUDIES = PAPER_STUDIES + ADDITIONAL_STUDIES
USER_STUDIES: Registry[type] = Registry("study")


def study(definition: type) -> type:
    """Register a class as a study. The class `FasterSwimmers` gets the name "faster-swimmers"."""
    if (name := get_registry_name(definition)) in ("all", *BUILT_IN_STUDIES):
        raise InputError(f"the study '{name}' is built in; rename the class")
    return USER_STUDIES.add(definition)


def list_study_names() -> list[str]:
    """Return the built-in and the registered studies, in the order of the report."""
    return [*BUILT_IN_STUDIES, *USER_STUDIES]


def load_study_definition(name: str) -> Any:
    """Return a study's class or module. Modules are imported lazily, since they need Matplotlib."""
    if name in USER_STUDIES:
        return USER_STUDIES[name]
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
