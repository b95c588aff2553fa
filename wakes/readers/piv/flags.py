"""Decode the flag columns of a vector file, which mark vectors as invalid or masked."""

from pathlib import Path

import numpy as np

from solver.errors import InputError

# The kinds of flag column, in order of precedence. `headings` and `layout` assign them.
_FLAG_ROLES = ("flags", "binary", "invalid", "valid", "type", "mask")
_MIN_BIT_FIELD_VALUE = 16  # programs that enumerate their flags use smaller codes
# If no empty vectors identify the invalid value of a binary flag, it must be at least this rare.
_MAX_INVALID_FRACTION = 0.25
# A bit marks outliers if their median speed exceeds the others' 90th percentile by this factor.
_OUTLIER_SPEED_RATIO = 3
_REMEDY = "set `reject_flags` to nonzero, zero, none, or the bit mask of invalid vectors"


def decode_flags(
    path: Path, program: str, columns: dict[str, np.ndarray], reject_flags: str | int | None
) -> tuple[np.ndarray, np.ndarray, str]:
    """Decode the flag columns of one file.

    Parameters
    ----------
    path, program
        The file, and the program that wrote it.
    columns
        The file's columns by role, such as "x", "u" or "mask", each of shape (row,).
    reject_flags
        "nonzero", "zero", "none" or a bit mask. It overrides the program's convention for the
        first flag column.

    Returns
    -------
    is_invalid, is_masked : numpy.ndarray
        Of shape (row,). A masked vector is also invalid.
    rule : str
        The `reject_flags` for the rest of the series; "" if the column has a fixed convention.
    """
    is_invalid, is_masked = np.zeros((2, len(columns["x"])), bool)
    roles = [role for role in _FLAG_ROLES if role in columns]
    if reject_flags is not None and not roles:
        raise InputError(f"{path} has no flag column; omit `reject_flags`")
    if "mask" in columns and "flags" in columns:  # before OpenPIV had flags, mask marked outliers
        is_masked |= columns["mask"] != 0
    if "type" in columns:
        is_masked |= columns["type"] == 0
    is_ambiguous = len(roles) == 1 and roles[0] in ("flags", "binary", "mask")
    if reject_flags is None and is_ambiguous and program != "DynamicStudio":
        reject_flags = _infer_rule(path, roles[0], columns)
    for role in roles:
        flags = columns[role]
        if role == roles[0] and reject_flags is not None:
            is_invalid |= _apply_rule(flags, str(reject_flags).lower())
        elif role == "valid":
            is_invalid |= ~(flags > 0)
        elif role == "type":  # PIVlab: 0 masked, 1 valid, 2 rejected, 3 second peak
            is_invalid |= ~np.isin(flags, (1, 3))
        else:
            is_invalid |= flags != 0
    return is_invalid | is_masked, is_masked, "" if reject_flags is None else str(reject_flags)


def _apply_rule(flags: np.ndarray, rule: str) -> np.ndarray:
    """Return which vectors are invalid under `rule`, a value of `reject_flags`."""
    if rule in ("nonzero", "zero"):
        return flags != 0 if rule == "nonzero" else flags == 0
    try:
        bits = np.int64(0 if rule == "none" else int(rule, 0))
    except ValueError, OverflowError:
        raise InputError(f"'{rule:.40}' is not a rule for flags; {_REMEDY}") from None
    return _has_bits(flags, bits)


def _has_bits(flags: np.ndarray, bits: int | np.int64) -> np.ndarray:
    return np.nan_to_num(flags).clip(-(2**62), 2**62).astype(np.int64) & bits != 0


def _check_bit_field(path: Path, flags: np.ndarray, speeds: np.ndarray) -> None:
    """Raise an `InputError` if a bit of `flags` marks outliers, and so cannot be ignored."""
    flags, speeds = flags[np.isfinite(speeds)], speeds[np.isfinite(speeds)]
    for bit in (2**n for n in range(16)):  # higher bits hold counts and quality measures
        if 0 < (is_set := _has_bits(flags, bit)).sum() < len(flags) / 2:
            median, limit = np.median(speeds[is_set]), np.quantile(speeds[~is_set], 0.9)
            if median > _OUTLIER_SPEED_RATIO * limit:
                raise InputError(
                    f"the flags in {path} are a bit field, and the {is_set.sum()} vectors with bit "
                    f"value {bit} have a median speed of {median:.3g}, where 90 % of the rest are "
                    f"below {limit:.3g}; set `reject_flags={bit}` to reject them, "
                    "or `reject_flags='none'` to keep them"
                )


def _infer_rule(path: Path, role: str, columns: dict[str, np.ndarray]) -> str:
    """Return the rule for a flag column whose program is unknown."""
    flags = columns[role]
    if (flags >= _MIN_BIT_FIELD_VALUE).all():  # its bits mean something else in each program
        _check_bit_field(path, flags, np.hypot(columns["u"], columns["v"]))
        return "none"
    is_set = flags != 0
    is_empty = ~(np.abs(columns["u"]) + np.abs(columns["v"]) > 0)
    if 3 < is_empty.sum() < len(flags):
        # The empty vectors carry the invalid flag, and most others do not.
        contrast = is_set[is_empty].mean() - is_set[~is_empty].mean()
        if abs(contrast) >= 0.5:
            return "nonzero" if contrast > 0 else "zero"
    if is_set.mean() <= (_MAX_INVALID_FRACTION if role == "binary" else 0.5):
        return "nonzero"
    if (flags == 1).all() or (role == "binary" and is_set.mean() >= 1 - _MAX_INVALID_FRACTION):
        return "zero"
    raise InputError(
        f"{is_set.mean():.0%} of the flags in {path} are nonzero, and the file does not state "
        f"which value is valid; {_REMEDY}"
    )
