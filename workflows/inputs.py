"""Identifies the positional FILE argument of `plot`, `export` and `evaluate`."""

from pathlib import Path
from typing import Any

from solver.common.files import get_base_name
from solver.common.storage import open_result
from solver.errors import FileError, InputError


def detect_input_kind(file: str | Path, *kinds: str) -> str:
    """Return the kind of a result file, which must be one of `kinds`.

    A directory is a "plan". A name that is not a path is a "wake", for `wakes.load` to resolve.
    """
    if Path(file).is_dir():
        return "plan"
    if not Path(file).is_file():
        return "wake"
    try:
        with open_result(file, *kinds) as result_file:
            return str(result_file.attrs["kind"])
    except FileError:
        from wakes.readers.files import reject_unimported_file  # slow to import

        if "wake" in kinds:
            reject_unimported_file(Path(file))
        raise


def reject_inapplicable_options(kind: str, **options: tuple[Any, ...]) -> None:
    """Raise `InputError` for an option that would be ignored for an input of this `kind`.

    Each keyword is a tuple: the option's value (None if unset), then the kinds that accept it.
    """
    for option, (value, *applicable_kinds) in options.items():
        if value is not None and kind not in applicable_kinds:
            name, expected = option.replace("-", "_"), " or ".join(applicable_kinds)
            raise InputError(f"`{name}` is for a {expected}, not a {kind}; omit it")


def get_output_stem(file: str | Path) -> str:
    """Return the stem of default output names: a file's base name, or a flow's name."""
    return get_base_name(file) if Path(file).is_file() else str(file).lower()
