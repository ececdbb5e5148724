"""The list of programs that `--enable` prints: what became of each, and what to do about it."""

from functools import partial

from ampfix.api import Run
from ampfix.cli import terminal
from ampfix.results import State

_LABELS: dict[State, tuple[str, str | None]] = {
    "enabled": ("Enabled", "green"),
    "partly-enabled": ("Partly enabled", "yellow"),
    "already-on": ("Already on", "green"),
    "flag": ("Pass this flag", "yellow"),
    "refused": ("Refused", "red"),
    "not-training": ("Not training", None),
}


def show(run: Run, err: bool) -> None:
    show_path = partial(terminal.show_path, run.workspace.root)
    for state, (label, colour) in _LABELS.items():
        if programs := [program for program in run.result.programs if program.state == state]:
            terminal.echo(terminal.style(f"{label} ({len(programs)})", colour, bold=True), err=err)
        for program in programs:
            line = f"{show_path(program.path)}: {terminal.relocated(program, show_path).message}"
            terminal.echo("\n".join(terminal.wrap(line, "  ", "    ", err)), err=err)
    if run.result.programs:
        terminal.echo(err=err)
