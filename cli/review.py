"""`--interactive`: one question for each fix."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ampfix.cli import diff_view, report, terminal
from ampfix.cli.terminal import style
from ampfix.sources import writing
from ampfix.sources.discovery import root_of

if TYPE_CHECKING:
    from ampfix.engine import Offer, Reply, Reviewer

_KEYS = {
    "y": "make this fix",
    "n": "do not make this fix",
    "a": "make this fix and all later ones of this rule, unsafe ones too",
    "d": "make neither this fix nor any later one of this rule",
    "q": "quit, and keep the fixes accepted so far",
    "?": "show this help",
}
_REPLIES: dict[str, Reply] = {"y": "yes", "n": "no", "a": "all", "d": "none", "q": "quit"}
_END_OF_INPUT = ("", "\x04")
_MAX_FINDINGS = 5


class Review:
    """An engine `Reviewer` with the keys of `git add -p`."""

    def __init__(self, paths: Sequence[Path], progress: terminal.ProgressBar) -> None:
        self._show_path = partial(terminal.show_path, root_of(paths))
        self._progress = progress
        self._rule = ""

    def __call__(self, offer: Offer) -> Reply:
        self._progress.hide()
        if offer.rule.name != self._rule:
            self._rule = offer.rule.name
            _introduce(offer)
        self._show(offer)
        key = _ask(offer)
        terminal.echo()
        self._progress.hide()
        return _REPLIES[key]

    def _show(self, offer: Offer) -> None:
        for finding in offer.findings[:_MAX_FINDINGS]:
            terminal.echo("\n".join(report.describe(finding, self._show_path)))
        if more := offer.findings[_MAX_FINDINGS:]:
            terminal.echo(f"and {terminal.plural(len(more), 'more place')}")
        terminal.echo("\n".join(["", *diff_view.render(offer.files, self._show_path)]))


def reviewer(paths: Sequence[Path], progress: terminal.ProgressBar, in_place: bool) -> Reviewer:
    review = Review(paths, progress)
    return _if_replaceable(review, root_of(paths)) if in_place else review


def _if_replaceable(review: Reviewer, root: Path) -> Reviewer:
    """A fix that cannot be written is not offered: it would cost the user every other answer."""

    @cache
    def is_blocked(path: str) -> bool:
        if reason := writing.obstacle(root / path):
            terminal.warn(f"{terminal.show_path(root, path)} {reason}, so its fixes are left out")
        return bool(reason)

    return lambda offer: "no" if any(map(is_blocked, offer.files)) else review(offer)


def _introduce(offer: Offer) -> None:
    title = terminal.wrap(f"{offer.rule.name}: {offer.rule.summary}")
    why = terminal.wrap(" ".join(offer.rule.why.partition("\n\n")[0].split()))
    terminal.echo("\n".join([*(style(line, "cyan", bold=True) for line in title), *why, ""]))


def _ask(offer: Offer) -> str:
    is_unsafe = any(finding.fix == "unsafe" for finding in offer.findings)
    what = "UNSAFE fix" if is_unsafe else "fix"
    prompt = f"({offer.number}/{offer.total}) Make this {what} [{','.join(_KEYS)}]? "
    while True:
        key = _answer(style(prompt, "yellow" if is_unsafe else "blue", bold=True))
        key = "q" if key in _END_OF_INPUT else key
        terminal.echo(terminal.printable(key))
        if key in _KEYS and key != "?":
            return key
        for name, meaning in _KEYS.items():
            terminal.echo(f"{style(name, bold=True)} - {meaning}")
        terminal.echo(f"{style('Ctrl-C', bold=True)} - stop, and write nothing")


def _answer(prompt: str) -> str:
    """One key from a terminal, or the first letter of a line from a pipe."""
    if not (sys.stdin and sys.stdin.isatty()):
        terminal.echo(prompt, nl=False)
        line = sys.stdin.readline() if sys.stdin else ""
        return line and (line.strip().lower() or "?")[0]
    if sys.platform == "win32":
        terminal.echo(prompt, nl=False)
        return click.getchar()
    import termios
    import tty

    # Unlike `click.getchar`, this keeps keys that were typed ahead, and one read is one key.
    descriptor = sys.stdin.fileno()
    saved = termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor, termios.TCSANOW)
        terminal.echo(prompt, nl=False)
        while True:  # Enter after a key is a habit from git; other keys do nothing.
            key = os.read(descriptor, 1).decode("latin-1")
            if key in _KEYS or key in _END_OF_INPUT:
                return key
    finally:
        termios.tcsetattr(descriptor, termios.TCSANOW, saved)
