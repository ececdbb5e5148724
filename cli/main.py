"""The `ampfix` command. Each subcommand is imported only when it is run."""

import importlib
import io
import os
import sys
from typing import Any

import click

from ampfix import __version__
from ampfix.errors import AmpfixError

_COMMANDS = {
    "check": "List mixed-precision hazards; exit 1 if there are any.",
    "diff": "Show the fixes as a patch; write nothing.",
    "migrate": "Commit the fixes to a new branch, or make them in place.",
    "pr": "Push the fixes and open or update a pull request.",
    "verify": "Run a program in float32 and in mixed precision, and compare.",
    "repair": "Switch mixed precision on, and fix the program until it verifies.",
    "rules": "List the rules, or explain one.",
}
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            from ampfix.config import unknown

            raise AmpfixError(unknown("command", cmd_name, _COMMANDS))
        command: click.Command = getattr(
            importlib.import_module(f"ampfix.cli.{cmd_name}"), cmd_name
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Bad input ends in one line and exit status 2."""
        _buffer_output()
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            _drop_unwritten_output()
            ctx.exit(2)
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
            raise
        except Exception as error:
            from ampfix.cli import terminal

            _drop_unwritten_output()
            terminal.error(_explain(error))
            ctx.exit(2)


def _buffer_output() -> None:
    """Under `PYTHONUNBUFFERED`, Python passes over a write that the system has cut short."""
    stream = sys.stdout
    if isinstance(getattr(stream, "buffer", None), io.RawIOBase):
        whole = io.BufferedWriter(io.FileIO(stream.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(whole, stream.encoding, stream.errors, line_buffering=True)


def _drop_unwritten_output() -> None:
    """Python would try it again as it exits, and then end with the status 120."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, AmpfixError | OSError):
        return str(error)
    import traceback

    # Python would exit with 1, which means "findings".
    traceback.print_exception(error)
    return "this is a fault in ampfix; please report it with the traceback above"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ampfix", message="%(prog)s %(version)s")
def main() -> None:
    """Make a Keras, TensorFlow or PyTorch repository ready for mixed precision.

    Start with `ampfix diff` to see the fixes, then `ampfix migrate` for a branch to review.
    """
