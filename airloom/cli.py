"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import signal
import sys

import typer

from airloom.commands import describe, node, optimize, report, run, sweep
from airloom_core.errors import AirloomError

app = typer.Typer(
    help="An emulation testbed for learning over wireless links.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(run.resume)
app.command()(sweep.sweep)
app.command()(sweep.reproduce)
app.command()(optimize.optimize)
app.command()(report.report)
app.command()(describe.describe)
app.command()(run.scenarios)
app.command()(node.credentials)
app.add_typer(node.app, name="node")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except AirloomError as error:
        print(f"error: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # Python would search all loaded libraries for garbage before it exits
