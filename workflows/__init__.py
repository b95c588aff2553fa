"""Commands, studies and figures. Run `wakenav` for the list of commands."""

import io
import os
import re
import signal
import sys
from pathlib import Path

# The matrices here are small: more BLAS threads only spin, and compete with other commands.
for _variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")


def prepare_command() -> None:
    """Set up a process that runs a wakenav command, before its slow imports."""
    # `python -m` searches the working directory first, where a user's solver.py would shadow the
    # package. Workers inherit this path.
    working_directory = os.path.realpath(os.curdir)
    if working_directory != str(Path(__file__).resolve().parents[1]):
        sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != working_directory]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy encoding lacks the Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit_during_imports)  # until `Command.main` replaces it


def _exit_during_imports(*_: object) -> None:
    """No file is open yet, and libraries swallow or wrap an exception raised in their imports."""
    os.write(2, b"error: interrupted\n")
    os._exit(128 + signal.SIGINT)


# While Python locates the module of `-m`, only the original command line has its name.
if sys.argv[:1] == ["-m"] and re.fullmatch(
    r"(-\w*m)?workflows(\.\w+)?", sys.orig_argv[-len(sys.argv)]
):
    prepare_command()
