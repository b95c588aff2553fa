"""The cache of compiled kernels only saves time: no fault in it changes a result."""

import errno
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.caching import IndexDataCacheFile

from solver.common import kernel_cache

ROOT = Path(__file__).parents[2]
KERNEL_SOURCE = """
from solver.common.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def count_cache_hits(tmp_path, monkeypatch):
    """Defines a kernel afresh, as a new process would, checks it, and returns its cache hits."""
    monkeypatch.setattr(kernel_cache, "_PROJECT", tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "solver" / "toy.py"
    source.parent.mkdir()
    source.write_text(KERNEL_SOURCE)

    def call_new_kernel(x=3):
        double = runpy.run_path(str(source), run_name=__name__)["double"]
        assert double(x) == 2 * x
        return len(double.stats.cache_hits)

    return call_new_kernel


def flip_middle_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "checksum"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-20], flip_middle_bit])
def test_a_damaged_entry_is_recompiled_and_replaced(count_cache_hits, tmp_path, pattern, damage):
    assert count_cache_hits() == 0
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_a_full_disk_neither_raises_nor_confuses_signatures(count_cache_hits, monkeypatch):
    def fail_to_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    count_cache_hits(3)
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", fail_to_write)
    assert [count_cache_hits(x) for x in (0.25, 0.25, 3)] == [0, 0, 1]


def test_an_unwritable_cache_does_not_fall_back_on_pycache(count_cache_hits, tmp_path):
    (tmp_path / "cache").touch()
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_key_follows_imports_into_nested_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_PROJECT", tmp_path)
    sources = {
        "navigation/step.py": "import solverlike\nfrom navigation.swimmer import x",
        "navigation/swimmer/__init__.py": "",
        "navigation/swimmer/kinds/point.py": "from ...rules import y\nfrom wakes.a.b import z",
        "navigation/rules.py": "",
        "wakes/a/b.py": "",
    }
    for name, text in (sources | {"wakes/a/unused.py": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    imports = kernel_cache._find_transitive_imports([tmp_path / "navigation/step.py"])
    assert imports == {tmp_path / name for name in sources}


def test_concurrent_processes_compile_once_and_an_edit_to_a_callee_takes_effect(tmp_path):
    shutil.copytree(ROOT / "solver/common", tmp_path / "solver/common")
    (tmp_path / "solver/__init__.py").touch()
    callee = tmp_path / "solver/callee.py"
    callee.write_text(KERNEL_SOURCE)
    (tmp_path / "solver/caller.py").write_text(
        "from solver.callee import double, kernel\n@kernel\ndef call_double(x): return double(x)"
    )
    program = "from solver.caller import call_double as f; print(f(3), len(f.stats.cache_hits))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": "cache"}

    def run_processes(count):
        command = [sys.executable, "-B", "-c", program]
        options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
        processes = [subprocess.Popen(command, **options) for _ in range(count)]
        return sorted(process.communicate()[0].strip() for process in processes)

    assert run_processes(2) == ["6 0", "6 1"]
    callee.write_text(KERNEL_SOURCE.replace("2 * x", "5 * x"))
    assert run_processes(1) == ["15 0"]
