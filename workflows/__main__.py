"""The entry point of `wakenav NAME` and `python -m workflows NAME`."""

import sys

from workflows import prepare_command

# Each is the module workflows.NAME, which defines `command`. It is imported only when it is run.
COMMANDS = {
    "generate_wake": "Compute a wake and store it.",
    "import_flow": "Import a flow from ocean, PIV or CFD files.",
    "swim": "Simulate a freely swimming fish, and measure its performance.",
    "train": "Train a policy, evaluate it and plot its trajectories.",
    "evaluate": "Evaluate a policy, a map or plans, in one flow or an ensemble.",
    "plan": "Compute optimal routes, or a map of the time to go.",
    "plot": "Plot or animate a flow, a policy, plans or a map.",
    "export": "Export a flow for ParaView, a policy as ONNX, or plans as waypoints.",
    "study": "Rerun the paper's studies, and compare the results with its claims.",
    "validate": "Compare the solver and the planner with published results.",
}


def main() -> None:
    """Run the command that `sys.argv` names, or list the commands."""
    prepare_command()  # before any import of `solver`, which a user's solver.py could shadow
    first, *arguments = sys.argv[1:] or ["--help"]
    if (name := first.replace("-", "_")) in COMMANDS:
        _run_command(name, arguments)
    elif first in ("help", "--help", "-h"):  # without Cyclopts, whose import would dominate
        print("Run a command as `wakenav NAME` or `python -m workflows.NAME`.")
        print("Add --help for its options.\n")
        for name, summary in COMMANDS.items():
            print(f"  {name:<15}{summary}")
    elif first == "--version":
        from solver import __version__

        print(f"wakenav {__version__}")
    else:
        from solver.common.settings import make_unknown_name_error

        error = make_unknown_name_error("command", first.lower(), list(COMMANDS))
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def _run_command(name: str, arguments: list[str]) -> None:
    import cyclopts

    # The outer application has no flags, so every argument reaches the command unparsed.
    app = cyclopts.App(help_flags=(), version_flags=(), end_of_options_delimiter="")
    for each in COMMANDS:
        app.command(f"workflows.{each}:command", name=each)
    app([name, *arguments])


if __name__ == "__main__":
    main()
