"""`Registry`: maps the names used in settings to built-in and user-defined functions or classes."""

import re
from typing import Any

import pydantic

from solver.common.settings import make_unknown_name_error
from solver.errors import InputError

PACKAGES = ("solver", "wakes", "navigation", "optimal_control", "workflows")  # in import order


def is_built_in(definition: Any) -> bool:
    """Return whether a function or class is defined by wakenav, rather than by a user."""
    return definition.__module__.partition(".")[0] in PACKAGES


def normalize_name(name: str) -> str:
    """Return the canonical spelling of a name: my_sensor and "My Sensor" become my-sensor."""
    return re.sub(r"[\s_]+", "-", name.strip().lower())


# For a field of `Settings`: Annotated[str, NAME_NORMALIZER].
NAME_NORMALIZER = pydantic.BeforeValidator(
    lambda name: normalize_name(name) if isinstance(name, str) else name
)


def parse_name_and_options(text: str) -> tuple[str, dict[str, str]]:
    """Split text such as "street,wavelength=5,clip=1" into the name and its options."""
    name, *options = text.split(",")
    pairs = (option.partition("=") for option in options)
    return normalize_name(name), {key.strip(): value.strip() for key, _, value in pairs}


def get_registry_name(definition: Any) -> str:
    """Return the name under which a function or class is registered: MyGlider is my-glider."""
    return normalize_name(re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", definition.__name__))


class Registry[Entry](dict[str, Entry]):
    """The definitions of one category, such as "sensor", by name.

    There is one instance per category, so a worker process can fill a registry before the module
    that declares it is imported. Looking up an unknown name raises `InputError`.
    """

    category: str

    def __new__(cls, category: str) -> Registry[Entry]:
        return _registries.setdefault(category, super().__new__(cls))

    def __init__(self, category: str) -> None:
        self.category = category

    def __missing__(self, name: str) -> Entry:
        if normalize_name(name) not in self:
            error = make_unknown_name_error(self.category, name, list(self))
            raise InputError(f"{error}, or define yours first (for a command, with --plugin FILE)")
        return self[normalize_name(name)]

    def add(self, definition: Any) -> Any:
        """Register a function or a class under its own name. Use it as a decorator."""
        name = get_registry_name(definition)
        if name in self and is_built_in(self[name]) and not is_built_in(definition):
            raise InputError(f"the {self.category} '{name}' is built in; give yours another name")
        self[name] = definition
        return definition


_registries: dict[str, Registry] = {}


def get_user_extensions() -> dict[str, dict[str, Any]]:
    """Return the user-defined entries of every registry, by category and name."""
    return {
        category: {name: entry for name, entry in registry.items() if not is_built_in(entry)}
        for category, registry in _registries.items()
    }


def install_extensions(extensions: dict[str, dict[str, Any]]) -> None:
    """Register the result of another process's `get_user_extensions`."""
    for category, entries in extensions.items():
        Registry(category).update(entries)
