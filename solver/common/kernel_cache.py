"""A disk cache for compiled kernels that is never stale, and whose faults are only cache misses.

Numba's own cache has three gaps. It misses edits to the modules that a kernel imports, it executes
damaged machine code, and it raises if the disk is full. So each kernel and signature gets its own
directory, named by a hash of the source and of all that it imports. The directory is verified by
a checksum before Numba reads it, and is locked while Numba fills it, so that concurrent processes
compile a kernel only once.

Numba is directed there through its cache locator setting. It has no hook between reading a file and
executing it, so the check wraps the dispatcher's public `compile` method. If Numba ever bypassed
that method, kernels would only be left uncached.
"""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import numba
import platformdirs
from llvmlite import binding
from numba.core.caching import UserProvidedCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError

_PROJECT = Path(__file__).parents[2]
_PACKAGES = ("solver", "wakes", "navigation", "optimal_control")
_IMPORT = re.compile(r"^(?:from|import) (\.*)([\w.]*)", re.MULTILINE)
_CODE_GENERATION_VARIABLES = ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")
_CHECKSUM_FILE = "checksum"
_LOCK_TIMEOUT = 120  # seconds; bounds the wait for a process that was suspended while compiling


def enable_cache(dispatcher: Any) -> None:
    """Cache each signature that an `njit` function compiles. A user's function is not cached."""
    function = dispatcher.py_func
    # Hashed now, so that a later edit is not attributed to the code that was imported.
    module_directory = _get_module_directory(Path(function.__code__.co_filename))
    if module_directory is None:
        return
    compile_signature = dispatcher.compile
    active_directories: list[Path] = []  # a kernel may call itself with another signature

    def select_directory(directory: Path) -> None:
        with _redirect_numba_cache(directory):
            dispatcher.enable_caching()

    def compile_cached(signature: Any) -> Any:
        argument_types = tuple(getattr(signature, "args", signature))
        if argument_types in dispatcher.overloads:
            return compile_signature(signature)
        directory = _get_entry_directory(module_directory, function, argument_types)

        def compile_in_directory() -> Any:
            select_directory(directory)
            active_directories.append(directory)
            try:
                return compile_signature(signature)
            finally:
                active_directories.pop()
                if active_directories:
                    select_directory(active_directories[-1])

        return _compile_entry(directory, compile_in_directory, lambda: compile_signature(signature))

    dispatcher.compile = compile_cached


def compile_cfunc(
    function: Callable, signature: Any, dependencies: Iterable[Callable], options: dict[str, Any]
) -> Any:
    """Return `numba.cfunc` of `function`, cached unless a dependency is a user's function."""
    sources = [Path(each.__code__.co_filename) for each in (function, *dependencies)]

    def compile_uncached() -> Any:
        return numba.cfunc(signature, **options)(function)

    if (module_directory := _get_module_directory(*sources)) is None:
        return compile_uncached()
    directory = _get_entry_directory(module_directory, function, signature.args)

    def compile_in_directory() -> Any:
        with _redirect_numba_cache(directory):
            return numba.cfunc(signature, cache=True, **options)(function)

    return _compile_entry(directory, compile_in_directory, compile_uncached)


def _compile_entry[T](
    directory: Path, compile_in_directory: Callable[[], T], compile_fallback: Callable[[], T]
) -> T:
    """Verify `directory`, let Numba load from it or fill it, and update its checksum."""
    # Numba's lock always comes first, and file locks follow the call graph, so none deadlock.
    with global_compiler_lock, ExitStack() as stack:
        if not _is_intact(directory):
            with suppress(OSError):  # a timeout, or no locks: at worst the work is repeated
                lock = filelock.FileLock(f"{directory}.lock", mode=0o666, is_singleton=True)
                stack.enter_context(lock.acquire(timeout=_LOCK_TIMEOUT))
            if not _is_intact(directory):  # the lock's last holder may have filled it
                shutil.rmtree(directory, ignore_errors=True)
                if _list_cache_files(directory):  # damaged, and not removable
                    return compile_fallback()
        files_before = _list_cache_files(directory)
        try:
            result = compile_in_directory()
        except NumbaError:
            raise
        except Exception:  # the directory is unwritable, the disk is full, or unpickling failed
            shutil.rmtree(directory, ignore_errors=True)
            return compile_fallback()
        if _list_cache_files(directory) != files_before:
            with suppress(OSError):
                (directory / _CHECKSUM_FILE).write_bytes(_compute_checksum(directory))
        return result


def _is_intact(directory: Path) -> bool:
    with suppress(OSError):
        return (directory / _CHECKSUM_FILE).read_bytes() == _compute_checksum(directory)
    return False


def _compute_checksum(directory: Path) -> bytes:
    digest = hashlib.sha256()
    for path in _list_cache_files(directory):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.digest()


def _list_cache_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("*.nb[ic]"))  # Numba's index and data files


class EntryLocator(UserProvidedCacheLocator):
    """Makes Numba use exactly `CACHE_DIR`, so that identical installations share their entries."""

    def __init__(self, py_func: Callable, py_file: str) -> None:
        super().__init__(py_func, py_file)
        config: Any = numba.config
        self.directory = config.CACHE_DIR

    def get_cache_path(self) -> str:
        return self.directory

    def get_source_stamp(self) -> Any:
        return None  # the directory's name already identifies the source


@contextmanager
def _redirect_numba_cache(directory: Path) -> Iterator[None]:
    """With a single locator, Numba cannot fall back on `__pycache__`, where code goes stale."""
    config: Any = numba.config
    previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(directory), f"{__name__}.EntryLocator"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous


def _get_entry_directory(module_directory: Path, function: Callable, argument_types: Any) -> Path:
    line_number = function.__code__.co_firstlineno
    key = [function.__module__, function.__qualname__, line_number, *map(str, argument_types)]
    digest = hashlib.sha256(repr([_describe_target(), key]).encode())
    return module_directory / f"{function.__name__.strip('<>')}-{digest.hexdigest()[:16]}"


@cache
def _describe_target() -> list[Any]:
    """Nodes with different processors or libraries may share one cache."""
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return [sys.version, numba.__version__, *processor]


@cache
def _get_module_directory(*sources: Path) -> Path | None:
    """Return the cache directory for these source files, or None if one is not wakenav's."""
    if not all(_is_project_file(source) for source in sources):
        return None  # the imports of a user's module are not tracked
    variables = [os.environ.get(name) for name in _CODE_GENERATION_VARIABLES]
    digest = hashlib.sha256(repr(variables).encode())
    for path in sorted(_find_transitive_imports(sources)):
        digest.update(_read_source(path).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("wakenav")
    return Path(root, digest.hexdigest()[:16]).absolute()


def _is_project_file(source: Path) -> bool:
    return any(source.is_relative_to(_PROJECT / package) for package in _PACKAGES)


def _find_transitive_imports(sources: Iterable[Path]) -> set[Path]:
    """Return `sources` and every project file that they import at module level."""
    visited, pending = set(sources), list(sources)
    while pending:
        imports = set(_list_direct_imports(pending.pop())) - visited
        visited |= imports
        pending += imports
    return visited


@cache
def _list_direct_imports(source: Path) -> list[Path]:
    return [
        path
        for dots, module in _IMPORT.findall(_read_source(source))
        if dots or module.partition(".")[0] in _PACKAGES
        for path in _list_module_files(source.parents[len(dots) - 1] if dots else _PROJECT, module)
    ]


@cache
def _list_module_files(root: Path, module: str) -> list[Path]:
    """An imported package counts with every file inside it."""
    stem = root.joinpath(*module.split("."))
    return list(filter(Path.is_file, [*stem.rglob("*.py"), stem.with_suffix(".py")]))


@cache
def _read_source(source: Path) -> str:
    return source.read_text(encoding="utf-8")
