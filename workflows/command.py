"""`Command`: turns a function into a command, with shared options, output and exit statuses."""

import _thread
import dataclasses
import errno
import inspect
import json
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn

import cyclopts

from solver.common.interrupts import STOP_SIGNALS
from solver.errors import ComputationError, InputError
from workflows.flags import replace_parameters_with_flags
from workflows.options import INPUT, OUTPUT
from workflows.plugins import load_plugin

Result = dict[str, Any]
# An option that takes several numbers, each of which may have a unit.
Quantities = Annotated[list[str] | None, cyclopts.Parameter(consume_multiple=True)]

_FAILURE_STATUS, _INPUT_ERROR_STATUS, _SIGPIPE_STATUS = 1, 2, 141
_SIGNAL_STATUS_OFFSET = 128  # shells report a signal as this plus its number
_NEGATIVE_QUANTITY = re.compile(r"^(?=-[\d.]+\s*[^\d\s.eE])")  # such as "-5 mm"
_INDENTED_BLOCK = re.compile(r"^ {4}\S.*(?:\n {4}\S.*)+", re.MULTILINE)
_JsonOption = Annotated[
    bool, OUTPUT, cyclopts.Parameter(help="Print the result as one JSON object.")
]
_PluginOption = Annotated[
    list[Path] | None,
    INPUT,
    cyclopts.Parameter(
        help="A script with your own swimmers, sensors, rewards, flows, shapes, learners or "
        "studies.",
        env_var="WAKENAV_PLUGIN",
    ),
]


class Outcome(NamedTuple):
    """An exit status, with the text for standard output if it is 0, or else for standard error."""

    status: int
    text: str


@dataclasses.dataclass
class Command:
    """A command-line interface to a function.

    Attributes
    ----------
    function
        Its parameters are the options, and its NumPy-style docstring is the help. The options
        --plugin and --json are added.
    format_summary
        Formats the function's result for standard output, unless --json is set.
    is_silent
        Returns whether this process is an MPI rank that leaves the result, any error and the exit
        status to rank 0.
    option_names
        Maps a parameter that the library's messages name to the option that sets it, where the two
        names differ.
    """

    function: Callable[..., Result]
    format_summary: Callable[[Result], str]
    is_silent: Callable[[], bool] = lambda: False
    option_names: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __call__(
        self, *arguments: Annotated[str, cyclopts.Parameter(allow_leading_hyphen=True)]
    ) -> NoReturn:
        """Run as a subcommand of `wakenav`, which passes its arguments on unparsed."""
        self.main(arguments)

    def main(self, arguments: Sequence[str] | None = None) -> NoReturn:
        """Run as the main program, by default on `sys.argv`: print the result, and exit."""
        show_progress()
        for handler in logging.getLogger().handlers:
            handler.addFilter(self._show_flags_in_record)
        outcome = self._execute_interruptibly(sys.argv[1:] if arguments is None else arguments)
        if self.is_silent():
            sys.exit(0)
        try:
            if outcome.text:
                print(outcome.text, file=sys.stderr if outcome.status else sys.stdout, flush=True)
        except OSError as error:
            # Otherwise Python's final flush would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            outcome = self._describe_error(error)
            sys.stderr.write(outcome.text and f"{outcome.text}\n")
        sys.exit(outcome.status)

    def execute(self, arguments: Sequence[str]) -> Outcome:
        """Parse `arguments` and call the function, without exiting or installing signal handlers.

        An exception that is not an expected failure is a bug, and propagates.
        """
        # A leading space keeps a negative quantity from being parsed as an option.
        tokens = [_NEGATIVE_QUANTITY.sub(" ", argument) for argument in arguments]
        try:
            return Outcome(0, self._app(tokens, exit_on_error=False, print_error=False) or "")
        except Exception as error:
            return self._describe_error(error)

    def _execute_interruptibly(self, arguments: Sequence[str]) -> Outcome:
        received_signals: list[int] = []
        try:
            with _raise_on_stop_signals(received_signals):
                outcome = self.execute(arguments)
            if outcome.status == 0 or not received_signals:
                return outcome
        except KeyboardInterrupt:
            pass
        except Exception:
            if not received_signals:  # otherwise a library has wrapped the KeyboardInterrupt
                raise
        status = _SIGNAL_STATUS_OFFSET + (received_signals or [signal.SIGINT])[0]
        message = "interrupted; run the same command again to resume from the last checkpoint"
        return Outcome(status, f"error: {message}")

    @cached_property
    def _app(self) -> cyclopts.App:
        def call_function(
            *values: Any, plugin: Any = None, json: bool = False, **options: Any
        ) -> str:
            for path in plugin or ():
                load_plugin(path)
            result = self.function(*values, **options)
            if self.is_silent():
                return ""
            return _format_json(result) if json else self._show_flags(self.format_summary(result))

        signature = inspect.signature(self.function)
        keyword_only = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            *signature.parameters.values(),
            inspect.Parameter("plugin", keyword_only, default=None, annotation=_PluginOption),
            inspect.Parameter("json", keyword_only, default=False, annotation=_JsonOption),
        ]
        parameters.sort(key=lambda parameter: parameter.kind)  # **options must stay last
        call_function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call_function.__annotations__ = {each.name: each.annotation for each in parameters}
        call_function.__doc__ = _unwrap_descriptions(inspect.getdoc(self.function) or "")
        return cyclopts.App(
            name=f"python -m workflows.{self.function.__name__}",
            default_command=call_function,
            default_parameter=cyclopts.Parameter(negative=()),
            help_format="plaintext",
            version_flags=(),
            suppress_keyboard_interrupt=False,
            result_action="return_value",
        )

    @cached_property
    def _flags(self) -> dict[str, str]:
        """The flag of each option, by its parameter name."""
        flags = {
            name.removeprefix("--").replace("-", "_"): name
            for argument in self._app.assemble_argument_collection()
            for name in argument.names
            if name.startswith("--")
        }
        return flags | {name: flags[option] for name, option in self.option_names.items()}

    def _show_flags(self, text: str) -> str:
        return replace_parameters_with_flags(text, self._flags) if "`" in text else text

    def _show_flags_in_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._show_flags(record.getMessage()), None
        return True

    def _describe_error(self, error: Exception) -> Outcome:
        status, message = _FAILURE_STATUS, str(error)
        match error:
            case cyclopts.CycloptsError():
                status = _INPUT_ERROR_STATUS
                message = f"{' '.join(message.split()).rstrip('.')}; see --help"
            case InputError():
                status = _INPUT_ERROR_STATUS
            case MemoryError():
                message = "out of memory; make the job smaller"
            case BrokenPipeError():  # the reader, such as `head`, has all that it needs
                return Outcome(_SIGPIPE_STATUS, "")
            case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
                message += "; free some space or choose another --out, then run it again"
            case ComputationError() | OSError():
                pass
            case _:
                raise error
        return Outcome(status, f"error: {self._show_flags(message)}")


@contextmanager
def _raise_on_stop_signals(received_signals: list[int]) -> Iterator[None]:
    """Turn Ctrl-C, or a scheduler's SIGTERM, into `KeyboardInterrupt` during the block.

    Afterwards they are ignored, since all that remains is to report the outcome and exit.
    """

    def handle_signal(number: int, _: object) -> None:
        received_signals.append(number)
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        # A finalizer or a callback cannot propagate the interrupt, so deliver it again.
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main, received_signals[-1:]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = handle_unraisable
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle_signal)
    try:
        yield
    finally:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def show_progress() -> None:
    """Show the solver's and the importers' progress messages on standard error."""
    logging.basicConfig(format="%(message)s")
    for package in "solver", "wakes":
        logging.getLogger(package).setLevel(logging.INFO)


def format_paths(result: Result) -> str:
    """Summarise a result that is only a list of written `paths`."""
    return "\n".join(f"Wrote {path}" for path in result["paths"])


def _unwrap_descriptions(docstring: str) -> str:
    """Join the lines of each parameter's description, so that --help wraps it to the terminal."""
    summary, heading, parameters = docstring.partition("\nParameters\n")
    parameters = _INDENTED_BLOCK.sub(lambda match: "    " + " ".join(match[0].split()), parameters)
    return summary + heading + parameters


def _format_json(result: Result) -> str:
    text = json.dumps(result, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return json.dumps(json.loads(text, parse_constant=lambda _: None))  # JSON has no NaN
