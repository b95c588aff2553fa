"""`--plugin FILE`: imports a user's script, so that a command can use what it registers."""

import importlib.util
import sys
import traceback
from pathlib import Path

import cloudpickle

from solver.common.files import require_readable_file
from solver.errors import InputError


def load_plugin(path: str | Path) -> None:
    """Import a script. As on any import, its `if __name__ == "__main__"` block does not run.

    Raises
    ------
    InputError
        If the script raises an exception. The message gives the script's line number.
    """
    path = require_readable_file(path).resolve()
    spec = importlib.util.spec_from_file_location(f"wakenav_plugin_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python script; give a .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # last, so that the script's neighbours shadow no package
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        location = f"{path}, line {frames[-1].lineno}" if frames else path
        raise InputError(f"{location}: {type(error).__name__}: {error}; fix the script") from error
    cloudpickle.register_pickle_by_value(module)  # workers cannot import it by that name
