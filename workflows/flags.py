"""Rewrites the parameter names in library messages as command-line flags."""

import ast
import re
from collections.abc import Mapping

_PARAMETER = re.compile(r"`(\w+)(?:\s*=\s*([^`]+))?`")


def replace_parameters_with_flags(text: str, flags: Mapping[str, str]) -> str:
    """Rewrite each `name` or `name=value` in `text` whose name is a key of `flags`.

    Examples
    --------
    >>> replace_parameters_with_flags('set `holes="solid"`', {"holes": "--holes"})
    'set --holes solid'
    """

    def replace_match(match: re.Match[str]) -> str:
        name, value = match.groups()
        return _format_option(flags[name], value) if name in flags else match[0]

    return _PARAMETER.sub(replace_match, text)


def _format_option(flag: str, literal: str | None) -> str:
    if literal in (None, "True"):
        return flag
    if literal == "False":
        return f"--no-{flag.removeprefix('--')}"
    try:
        value = ast.literal_eval(str(literal))
    except ValueError, SyntaxError:  # a placeholder, such as INDEX
        return f"{flag} {literal}"
    if isinstance(value, int | float):
        return f"{flag} {literal}"
    words = map(str, value if isinstance(value, tuple | list) else [value])
    return " ".join([flag, *(f'"{word}"' if " " in word else word for word in words)])
