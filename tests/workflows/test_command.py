"""What all commands share: flags in messages, exit statuses, signals and output streams."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from solver.errors import ComputationError, InputError
from workflows.command import Command
from workflows.flags import replace_parameters_with_flags

COMMAND_PROGRAM = """
import logging, signal, time, weakref
from workflows import prepare_command
from workflows.command import Command

def compute(*, max_error: float = 0.0):
    {body}

signal.signal(signal.SIGINT, signal.default_int_handler)
prepare_command()
Command(compute, lambda result: "θ = 1").main()
"""


def run_program(body, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", COMMAND_PROGRAM.format(body=body)], **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("raise `max_error`", "raise --max-error"),
        ("`max_error=1e-3` or `max_error = 2`", "--max-error 1e-3 or --max-error 2"),
        ("`max_error=True`, `max_error=False`", "--max-error, --no-max-error"),
        ("`max_error='none'`, `max_error='1 h'`", '--max-error none, --max-error "1 h"'),
        ("`max_error=(0, -1.5)`", "--max-error 0 -1.5"),
        ("`max_error=LIMIT`", "--max-error LIMIT"),
        ("`rates` and `max_error`, `noise=0`", "`rates` and --max-error, `noise=0`"),
    ],
)
def test_a_parameter_is_shown_as_its_flag(text, expected):
    assert replace_parameters_with_flags(text, {"max_error": "--max-error"}) == expected


@pytest.mark.parametrize(("error_type", "status"), [(InputError, 2), (ComputationError, 1)])
def test_an_error_sets_the_status_and_names_the_commands_own_flags(error_type, status):
    def reject_input(*, radius: float = 1.0, max_error: float = 0.0):
        raise error_type("raise `arrival_radius`, `max_error` or `noise`")

    command = Command(reject_input, str, option_names={"arrival_radius": "radius"})
    assert command.execute([]) == (status, "error: raise --radius, --max-error or `noise`")


def test_the_summary_shows_flags_but_json_keeps_parameter_names():
    def echo_depth(*, depth: str = ""):
        return {"note": "see `depth`", "depth": depth.strip(), "missing": float("nan")}

    command = Command(echo_depth, lambda result: result["note"])
    assert command.execute([]).text == "see --depth"
    expected = '{"note": "see `depth`", "depth": "-5 mm", "missing": null}'
    assert command.execute(["--depth", "-5 mm", "--json"]).text == expected


def test_help_rewraps_a_parameters_description(capsys):
    def do_nothing(*, depth: float = 0.0):
        """Do nothing.

        Parameters
        ----------
        depth
            First
            second.
        """

    Command(do_nothing, str).execute(["--help"])
    assert "First second." in capsys.readouterr().out


def test_an_unexpected_exception_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        Command(lambda: 1 / 0, str).execute([])


def test_log_messages_show_flags_and_a_legacy_encoding_is_not_an_error():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = run_program("logging.warning('raise `%s`', 'max_error')", env=environment)
    assert process.stdout.strip().endswith(b" = 1")
    assert (process.returncode, process.stderr.strip()) == (0, b"raise --max-error")


def test_a_closed_pipe_exits_silently_with_141():
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = run_program("pass", stdout=write_end)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_a_finalizer_still_stops_the_command(number):
    # Python cannot propagate an exception from a finalizer.
    raise_signal = f"weakref.finalize(set(), signal.raise_signal, {int(number)})"
    process = run_program(f"{raise_signal}; [time.sleep(0.1) for _ in range(600)]", text=True)
    assert process.returncode == 128 + number
    assert process.stderr.startswith("error: interrupted") and process.stderr.count("\n") == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="uses ulimit")
@pytest.mark.parametrize(
    "command_line",
    [
        "export street --frames 3",
        "plot uniform",
        "train --flow uniform --steps 2e4",
        "evaluate toward-target --flow uniform --out table.csv",
        "plan --flow uniform --start -5 0 3 --target -15 1",
    ],
)
def test_a_full_disk_gives_one_error_and_no_partial_file(workflow_process, command_line):
    launcher = ["sh", "-c", 'ulimit -f 4 && exec "$@"', "sh"]
    assert "free some space" in workflow_process(*command_line.split(), launcher=launcher, status=1)
    assert all(path.stat().st_size < 2048 for path in Path().rglob("*") if path.is_file())
