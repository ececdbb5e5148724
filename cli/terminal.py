"""Writing to the terminal: colour, wrapping, and a progress bar."""

import os
import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ampfix.escaping import printable as printable
from ampfix.results import Finding, Program

Citing = TypeVar("Citing", Finding, Program)

if TYPE_CHECKING:
    from rich.progress import Progress

TIE = "\xa0"
"""A space at which `wrap` does not break a line."""

_STYLE = r"(?:\x1b\[[\d;]*m)"
_WORKFLOW_COMMAND = re.compile(rf"(?m)^((?:[^\S\n]|{_STYLE})*+):(?={_STYLE}*:)")
_LOG_COMMAND = re.compile(r"#(?=#(?:vso)?\[)")

_BAR_DELAY = 0.7
"""Seconds before the progress bar appears."""


def is_terminal(err: bool = False) -> bool:
    stream = sys.stderr if err else sys.stdout
    return stream is not None and stream.isatty()  # A closed stream is None.


def has_colour(err: bool = False) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    return is_terminal(err) and os.environ.get("TERM") != "dumb"


def style(text: str, colour: str | None = None, **attributes: Any) -> str:
    """`text`, escaped, in a colour. `echo` takes the colour off again where it is not wanted."""
    return click.style(printable(text), fg=colour, **attributes)


def without_log_commands(text: str) -> str:
    """A CI runner obeys a line that starts with `::`, and `##[` anywhere. JSON keeps its value."""
    return _LOG_COMMAND.sub(r"\\u0023", _WORKFLOW_COMMAND.sub(r"\1\\x3a", text))


def echo(text: str = "", err: bool = False, nl: bool = True) -> None:
    """Print text in which whatever came from the user has been through `printable` or `style`."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(without_log_commands(text), err=err, nl=nl, color=has_colour(err))


def echo_lines(lines: Iterable[str]) -> None:
    """Print a long text in parts, as it is made."""
    remaining = iter(lines)
    while part := list(islice(remaining, 100)):
        echo("\n".join(part))


def width() -> int:
    columns = shutil.get_terminal_size().columns
    if not is_terminal() and is_terminal(err=True):  # `ampfix diff > file`
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or columns
    return max(min(columns, 120), 40)


def wrap(
    text: str, indent: str = "", hang: str | None = None, err: bool = False, always: bool = False
) -> list[str]:
    """`text`, escaped, in lines that fit the terminal. In a pipe, only if `always`."""
    lines = [indent + printable(text)]
    if always or is_terminal(err):
        lines = textwrap.wrap(
            printable(text),
            width(),
            initial_indent=indent,
            subsequent_indent=indent if hang is None else hang,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return [line.replace(TIE, " ") for line in lines]


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def error(message: str) -> None:
    echo(f"{style('error:', 'red', bold=True)} {printable(message)}", err=True)


def warn(message: str) -> None:
    text = "\n".join(wrap(f"warning: {message}", hang="  ", err=True))
    echo(style("warning:", "yellow", bold=True) + text.removeprefix("warning:"), err=True)


def show_path(root: os.PathLike[str], path: str) -> str:
    """A workspace's path as the user would type it from the current folder."""
    full = os.path.join(root, path)
    try:
        shown = os.path.relpath(full)
    except ValueError:  # Another drive.
        shown = full
    return shown.replace(os.sep, "/") + "/" * path.endswith("/")


def relocated(item: Citing, show_path: Callable[[str], str]) -> Citing:
    """`item`, with the paths in its message written as those of places are."""
    if not item.cited:
        return item
    paths = "|".join(map(re.escape, sorted(item.cited, key=len, reverse=True)))
    message = re.sub(rf"(?<![\w./-])({paths})(?![\w/])", lambda m: show_path(m[1]), item.message)
    return replace(item, message=message, cited=())


class ProgressBar:
    """An engine `Progress` that shows itself on a terminal, once a run has proved to be long.

    A timer starts it and a thread draws it, so it also moves during one long step.
    """

    def __init__(self) -> None:
        self._shows = is_terminal(err=True) and os.environ.get("TERM") != "dumb"
        self._timer: threading.Timer | None = None
        self._bar: Progress | None = None
        self._state: tuple[str, float | None] = "", None

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.hide()

    def __call__(self, what: str, share: float | None = None) -> None:
        """`share` is how much is done, if that is known."""
        self._state = printable(what), share
        if self._bar:
            self._update(self._bar)
        elif self._shows and not self._timer:
            self._timer = threading.Timer(_BAR_DELAY, self._show)
            self._timer.daemon = True
            self._timer.start()

    def hide(self) -> None:
        """Clear the bar, as before a question. It comes back if the run goes on for long."""
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.stop()
        self._timer = self._bar = None

    def stand_aside(self, what: str) -> None:
        """Say `what` in a plain line, for a step that may ask a question: a bar would erase it."""
        self.hide()
        if self._shows:
            echo(style(what, dim=True), err=True)

    def _update(self, bar: "Progress") -> None:
        what, share = self._state
        bar.tasks[0].total = None if share is None else 1
        bar.update(bar.task_ids[0], description=what, completed=share or 0)

    def _show(self) -> None:
        # An import gives the interpreter's lock away at each file. Beside a busy analysis, waiting
        # the usual 5 ms to get it back would delay the bar by a second.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)
        try:
            from rich import progress
            from rich.console import Console
        finally:
            sys.setswitchinterval(interval)

        bar = progress.Progress(
            progress.SpinnerColumn("line"),
            progress.TextColumn("{task.description:<16}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            console=Console(stderr=True),
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task("", total=1)
        self._update(bar)
        bar.start()
        self._bar = bar


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Show `what` if the block, which prints nothing, takes long."""
    with ProgressBar() as bar:
        bar(what)
        yield
