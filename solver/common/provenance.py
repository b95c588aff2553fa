"""`Provenance`: the settings and code of a result, which decide its reuse and its default path."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from solver import __version__
from solver.common.files import RUNS_DIRECTORY, compute_checksum, make_overwrite_error
from solver.common.settings import Settings
from solver.errors import InputError

BUILT_IN_CODE_KEY = f"wakenav {__version__}"  # the entry of `Provenance.code` for wakenav's source
# Entries of `Provenance.code` that hash the values of a user's geometry or flow, not its source.
_SAMPLED_INPUTS = ("shapes", "motions", "formula")
_MAX_DIFFERENCE_LENGTH = 80  # characters; of a longer difference only the setting is named


@dataclasses.dataclass(frozen=True)
class Provenance:
    """Everything that a result depends on.

    Attributes
    ----------
    kind
        The type of result, such as "wake" or "policy".
    settings
        A JSON value, which may contain `Settings` at any depth.
    code
        Hashes of code: wakenav's under `BUILT_IN_CODE_KEY`, and a user's under its role.
    """

    kind: str
    settings: Any
    code: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def short_hash(self) -> str:
        """Eight hexadecimal digits that identify the settings and the code."""
        return hash_json([self.settings, self.code])

    def get_default_path(
        self, name: str, suffix: str = ".h5", directory: Path = RUNS_DIRECTORY
    ) -> Path:
        """Return DIRECTORY/NAME-HASH.SUFFIX, which no other settings or code share."""
        return directory / f"{name}-{self.short_hash}{suffix}"

    def check_reusable(self, stored: Provenance, path: Path) -> bool:
        """Apply the overwrite rule to the result at `path`, whose provenance is `stored`.

        Returns
        -------
        bool
            True if the result can be reused. False if only the code differs: the caller then
            recomputes it and keeps a backup.

        Raises
        ------
        FileError
            If the inputs differ, so that only `force` may replace it.
        """
        if difference := self.find_input_difference(stored):
            raise make_overwrite_error(path, f"was made with {difference}")
        return self._has_same_code(stored)

    def find_difference(self, stored: Provenance) -> str:
        """Describe why `stored` cannot be reused, or return "" if it can."""
        code_difference = "" if self._has_same_code(stored) else "other code"
        return self.find_input_difference(stored) or code_difference

    def find_input_difference(self, stored: Provenance) -> str:
        """Describe the first input in which `stored` differs, or return "" if there is none.

        Source code is not an input: other code gives a newer solution of the same problem.
        """
        if setting := next(_list_differences(stored.settings, self.settings), ""):
            return f"other settings ({setting})"
        expected, actual = (set(_list_sampled_inputs(each.code)) for each in (self, stored))
        return next((f"other code (for its {name})" for name, _ in sorted(expected ^ actual)), "")

    def _has_same_code(self, stored: Provenance) -> bool:
        return to_json_value(stored.code) == to_json_value(self.code)


def to_json_value(value: Any) -> Any:
    """Return `value` after a round trip through JSON, so `Settings` become dicts."""
    return json.loads(json.dumps(value, default=lambda settings: settings.model_dump(mode="json")))


def hash_json(value: Any) -> str:
    """Return eight hexadecimal digits that identify a JSON value, regardless of key order."""
    return compute_checksum(json.dumps(to_json_value(value), sort_keys=True).encode(), 8)


def _list_sampled_inputs(code: Any) -> Iterator[tuple[str, str]]:
    """Recurse, since the `code` of a policy or a plan contains that of its flows."""
    if isinstance(code, dict):
        yield from ((name, code[name]) for name in _SAMPLED_INPUTS if name in code)
    if isinstance(code, dict | list):
        for child in code.values() if isinstance(code, dict) else code:
            yield from _list_sampled_inputs(child)


def _list_differences(stored: Any, expected: Any, name: str = "its kind") -> Iterator[str]:
    if isinstance(expected, Settings):
        expected_values = to_json_value(expected)
        if stored != expected_values:
            with suppress(InputError, TypeError):  # settings added since then take their defaults
                stored = to_json_value(expected.restore(stored))
        expected = expected_values
    if isinstance(stored, dict) and isinstance(expected, dict):
        for key in expected | stored:
            yield from _list_differences(stored.get(key), expected.get(key), key)
    elif stored != (expected := to_json_value(expected)):
        description = f"{name} = {json.dumps(stored)}, not {json.dumps(expected)}"
        yield description if len(description) < _MAX_DIFFERENCE_LENGTH else name
