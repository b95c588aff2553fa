"""Hashes of source code, which decide whether a stored result is reused or recomputed.

wakenav's own code is hashed by package. A user's code is hashed by definition, together with
the values that it captures, since one definition gives different functions in different runs.
"""

import dis
import hashlib
import inspect
import itertools
import re
import sys
import time
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from solver.common.registry import PACKAGES, Registry
from solver.common.settings import Settings

_PROJECT = Path(__file__).parents[2]
# A user's file that was modified later may differ from the loaded code. Workers inherit the value.
source_load_time = time.time()


def _hash_packages() -> dict[str, str]:
    """Hash each package's source together with that of the packages that it may import."""
    digest, hashes = hashlib.sha256(), {}
    for package in PACKAGES:
        for path in sorted((_PROJECT / package).rglob("[!.]*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
        hashes[package] = digest.hexdigest()
    return hashes


# At import, so that an edit made while the process runs is not attributed to its results.
_PACKAGE_HASHES = _hash_packages()


def hash_code(*roots: Any) -> str:
    """Return a hash of the code of functions or classes, as 16 hexadecimal digits.

    A built-in root is hashed as its entire package. A user's root is traversed through its
    calls, defaults, closures and globals; the traversal stops at wakenav and installed libraries.
    """
    packages = sorted({_get_package(getattr(root, "__module__", None)) for root in roots})
    hasher = _DefinitionHasher(set(packages).difference(PACKAGES))
    hasher.update((roots, [_PACKAGE_HASHES.get(package) for package in packages]))
    return hasher.digest.hexdigest()[:16]


class _DefinitionHasher:
    """Depth-first hash of an object graph. Pickle is no substitute: its bytes vary between runs."""

    def __init__(self, user_packages: set[str]) -> None:
        self.user_packages = user_packages
        self.digest = hashlib.sha256()
        self.visited: dict[int, Any] = {}  # holding each object keeps its id from being reused

    def update(self, value: Any) -> None:
        if value is None or isinstance(value, str | int | float | complex | np.generic):
            self.digest.update(f"{value!r},".encode())
        elif isinstance(value, bytes):
            self.digest.update(value)
        elif hasattr(value, "__wrapped__") and not isinstance(value, FunctionType | type):
            self.update(value.__wrapped__)  # a kernel, a class method, a cached function
        elif id(value) not in self.visited:
            if not isinstance(value, tuple | frozenset | slice | CodeType):  # may be interned
                self.visited[id(value)] = value
            self.digest.update(b"(")
            for child in self._list_children(value):
                self.update(child)
            self.digest.update(b")")

    def _list_children(self, value: Any) -> Iterable[Any]:
        match value:
            case Registry():  # the entry that is used is hashed as a separate root
                return ()
            case tuple() | list():
                return value
            case dict():
                return list(value.items())
            case set() | frozenset():
                return sorted(value, key=repr)
            case np.ndarray() if not value.dtype.hasobject:
                return str(value.dtype), value.shape, value.tobytes()
            case Settings():
                return type(value), value.model_dump(exclude_defaults=True)
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case ModuleType():
                return (value.__name__,)
            case FunctionType() | type() if not self._is_user_module(value.__module__):
                return value.__module__, value.__qualname__
            case FunctionType():
                return self._list_function_parts(value)
            case type():
                return _list_class_parts(value)
            case property():
                return (value.fget,)
            case cached_property():
                return (value.func,)
        try:
            state = value.__reduce_ex__(4)  # the state that pickle would store
        except Exception:  # not picklable, such as a lock or an open file
            return (type(value),)
        parts = [list(part) if isinstance(part, Iterator) else part for part in state]
        return getattr(value, "__func__", None), parts

    def _list_function_parts(self, function: FunctionType) -> Iterator[Any]:
        yield _read_source(function) or function.__code__
        yield function.__defaults__, function.__kwdefaults__
        yield [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        global_names, all_names = _list_names(function.__code__)
        # Only the globals that it loads, since a worker process receives no others.
        scopes = [function.__globals__]
        for scope in scopes:  # extended below by each user module that the function names
            names = global_names if scope is scopes[0] else all_names
            for value in (scope[name] for name in names if name in scope):
                yield value
                is_module = isinstance(value, ModuleType) and self._is_user_module(value.__name__)
                if is_module and id(vars(value)) not in map(id, scopes):
                    scopes.append(vars(value))

    def _is_user_module(self, module: str | None) -> bool:
        package = _get_package(module)
        if package in self.user_packages:
            return True
        if package in PACKAGES or package in sys.stdlib_module_names:
            return False
        return not _is_installed(getattr(sys.modules.get(package), "__file__", None) or "")


def _list_class_parts(cls: type) -> Iterator[Any]:
    yield cls.__bases__
    for name, value in sorted(vars(cls).items()):
        is_generated = name.startswith(("__", "_abc", "model_config"))
        is_method = isinstance(value, FunctionType) and name != "__annotate_func__"
        if is_method or not is_generated:
            yield name, value


def _read_source(function: FunctionType) -> str:
    """Return a function's source, or "" if it cannot be identified reliably.

    That is the case in a notebook, in a file that was edited after it was loaded, and for a
    lambda, whose line may hold other lambdas.
    """
    # cloudpickle sends a worker the module's file name, but erases that of the code.
    path = function.__globals__.get("__file__") or ""
    with suppress(OSError, SyntaxError, tokenize.TokenError):
        if Path(path).is_file() and Path(path).stat().st_mtime < source_load_time:
            source = inspect.getsource(function.__code__.replace(co_filename=str(path)))
            has_definition = re.search(rf"def {re.escape(function.__code__.co_name)}\b", source)
            return source if has_definition else ""
    return ""


@cache
def _list_names(code: CodeType) -> tuple[list[str], list[str]]:
    """Return the global names that `code` and its nested functions load, and all their names."""
    instructions = dis.get_instructions(code)
    global_names = [i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    nested = [_list_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return (
        sorted(set(itertools.chain(global_names, *(names for names, _ in nested)))),
        sorted(set(itertools.chain(code.co_names, *(names for _, names in nested)))),
    )


@cache
def _is_installed(module_path: str) -> bool:
    """Return whether a module is a library's. `pip install --target` leaves only a RECORD."""
    if not module_path or "-packages" in module_path:
        return bool(module_path)
    path = Path(module_path).absolute()
    directory = path.parents[path.stem == "__init__"]
    entry = f"\n{path.relative_to(directory).as_posix()},".encode()
    records = directory.glob("*.dist-info/RECORD")
    return any(entry in b"\n" + record.read_bytes() for record in records)


def _get_package(module: str | None) -> str:
    return str(module).partition(".")[0]
