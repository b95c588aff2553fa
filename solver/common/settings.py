"""Validated, immutable settings, from Python or a TOML file."""

import contextlib
import difflib
import tomllib
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self

import pydantic

from solver.common.files import read_text
from solver.errors import InputError


class Settings(pydantic.BaseModel):
    """Base class of every group of settings. An invalid value or key raises `InputError`."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise InputError(_format_validation_error(error)) from None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        values = cls._apply_dependent_defaults(normalize_keys(data))
        for key in values.keys() - cls.model_fields.keys():
            known_keys = [name for name, field in cls.model_fields.items() if not field.exclude]
            raise make_unknown_name_error("setting", key, known_keys)
        return values

    @classmethod
    def _apply_dependent_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Return `values` with any defaults that depend on them. Subclasses override this."""
        return values

    @classmethod
    def from_toml(cls, path: str | Path, **overrides: Any) -> Self:
        """Read settings from a TOML file.

        Parameters
        ----------
        path
            A file whose keys are the field names. Paths in it are relative to its directory.
        **overrides
            Values that take precedence over the file's.
        """
        values = normalize_keys(read_toml(path)) | overrides
        try:
            with contextlib.chdir(Path(path).parent):
                return cls(**values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        """Construct from the settings in a file of any release.

        A subclass overrides this if a missing key must mean an earlier behaviour than its default.
        """
        return cls(**stored)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. Fields that were not set remain unset."""
        return type(self)(**(self.get_explicit_values() | normalize_keys(changes)))

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the fields that were set, as opposed to left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    # Pydantic's `__iter__` and `__eq__` would include the values of cached properties.
    def __iter__(self) -> Generator[tuple[str, Any]]:
        return ((name, getattr(self, name)) for name in type(self).model_fields)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        return (dict(other), other.__pydantic_private__) == (dict(self), self.__pydantic_private__)

    def __hash__(self) -> int:
        return hash(tuple(self))


def normalize_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with canonical keys: lower case, underscores, and "centre" for "center"."""
    normalized = {
        key.lower().replace("-", "_").replace("center", "centre"): value
        for key, value in values.items()
    }
    if len(normalized) < len(values):
        raise InputError("a setting is given twice in different spellings; keep one")
    return normalized


def read_toml(path: str | Path) -> dict[str, Any]:
    """Parse a TOML file, or raise `InputError` if it is invalid or empty."""
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}; correct that line") from None
    if not values:
        raise InputError(f"{path} holds no settings; add some, or omit the file")
    return values


def make_unknown_name_error(category: str, name: str, known_names: list[str]) -> InputError:
    """Return the error for a `name` that is not in `known_names`, suggesting the closest one."""
    matches = difflib.get_close_matches(name, known_names, n=1)
    hint = f"did you mean '{matches[0]}'? Choose" if matches else "choose"
    return InputError(f"unknown {category} '{name}'; {hint} from {', '.join(known_names)}")


def _format_validation_error(error: pydantic.ValidationError) -> str:
    """Describe the first error in one line. List positions count from 1."""
    first = error.errors()[0]
    location = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
    if first["type"] == "value_error":
        message = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        message = "this is missing; add it"
    else:
        message = f"{first['msg'][0].lower()}{first['msg'][1:]}, not {first['input']!r:.60}"
    return f"{location}: {message}" if location else message
