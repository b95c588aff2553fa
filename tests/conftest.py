import importlib
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import workflows  # noqa: F401  (before NumPy, to keep BLAS on one thread)

# isort: split
import pytest
from hypothesis import settings

from solver.common.registry import Registry, get_user_extensions, install_extensions

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Subprocesses must import the same code as the tests.
os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)


def remove_user_extensions():
    for category, entries in get_user_extensions().items():
        for name in entries:
            del Registry(category)[name]


@pytest.fixture(autouse=True)
def isolated_registries():
    """Unregisters whatever a test has registered."""
    yield
    remove_user_extensions()


@pytest.fixture(autouse=True)
def small_diagnosis_sample(monkeypatch):
    """Briefly trained policies fail, and the diagnosis of their failure would dominate the time."""
    monkeypatch.setattr("workflows.runners.diagnosis.SAMPLE_SIZE", 3)


@pytest.fixture
def ctrl_c():
    """Makes SIGINT raise KeyboardInterrupt, even if the parent shell ignores it."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    """Changes to a temporary working directory, and returns it."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@contextmanager
def isolate_plugins():
    """Undo the effects of --plugin, as the end of a process would."""
    search_path, extensions = sys.path[:], get_user_extensions()
    try:
        yield
    finally:
        plugin_directories = [entry for entry in sys.path if entry not in search_path]
        for name, module in list(sys.modules.items()) if plugin_directories else ():
            if str(Path(getattr(module, "__file__", None) or "").parent) in plugin_directories:
                del sys.modules[name]
        sys.path[:] = search_path
        remove_user_extensions()
        install_extensions(extensions)


@pytest.fixture
def workflow(in_scratch):
    """Runs a command in this process. Returns its JSON result or, if it must fail, its error."""

    def run_command(name, *options, status=0):
        command = importlib.import_module(f"workflows.{name}").command
        with isolate_plugins(), redirect_stdout(io.StringIO()) as stdout:
            outcome = command.execute([*map(str, options), "--json"])
        assert outcome.status == status, outcome.text
        assert not stdout.getvalue()  # it is reserved for the result
        assert "\n" not in outcome.text
        return outcome.text if status else json.loads(outcome.text)

    return run_command


@pytest.fixture
def workflow_process(in_scratch):
    """Like `workflow`, in a subprocess, for tests that need a launcher or another environment."""

    def run_command(name, *options, status=0, launcher=(), environment=None):
        arguments = [sys.executable, "-m", f"workflows.{name}", *map(str, options), "--json"]
        process = subprocess.run(
            [*launcher, *arguments],
            capture_output=True,
            text=True,
            env=os.environ | (environment or {}),
            timeout=600,
        )
        assert process.returncode == status, process.stderr
        if status == 0:
            return json.loads(process.stdout)
        assert "Traceback" not in process.stderr and not process.stdout
        (message,) = [line for line in process.stderr.splitlines() if line.startswith("error")]
        return message

    return run_command


@pytest.fixture(scope="session")
def wake_400(tmp_path_factory):
    """The default wake, computed once for all test processes."""
    import wakes
    from solver.case import Case
    from wakes.generate import generate

    directory = tmp_path_factory.getbasetemp()
    shared_directory = directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory
    return wakes.load(generate(Case(), shared_directory / "re400.h5"))
