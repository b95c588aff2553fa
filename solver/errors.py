"""Exception types. Each message has the form "cause; remedy".

A message names a parameter in backticks, in its Python spelling: `max_fill_error`, `force=True`.
A command that has the matching option shows its flag instead (see `workflows.flags`).
"""


class InputError(ValueError):
    """A parameter or an input file is invalid. Commands exit with status 2."""


class ComputationError(RuntimeError):
    """The input is valid, but the computation failed. Commands exit with status 1."""


class CollisionError(ComputationError):
    """A freely moving body has touched another body or the boundary of the domain."""


class FileError(InputError):
    """A file is missing, damaged or of the wrong kind, or must not be overwritten.

    `cause` and `remedy` are separate, so that a caller can substitute a more specific remedy.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"
