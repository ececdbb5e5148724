"""What `check`, `diff` and `migrate` have in common: from options to a finished run."""

from __future__ import annotations

import gc
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ampfix import api
from ampfix.cli import terminal

_REPEATED_OPTIONS = ("select", "ignore", "exclude", "target", "enable", "observed", "plugins")


def run(
    paths: tuple[Path, ...],
    observed: Path | None,
    plugins: tuple[Path, ...],
    *,
    branch: str | None = None,
    in_place: bool = False,
    interactive: bool = False,
    since: str | None = None,
    lays_out: bool = True,
    **settings: Any,
) -> api.Run:
    """Analyse the files on disk or, given `branch`, migrate HEAD to it."""
    chosen = replace(api.load_settings(paths, **settings), lays_out=lays_out)
    with terminal.waiting("reading"):
        recovered = api.recover(paths) if in_place else []
    for said in recovered:
        terminal.warn(said)
    with without_collection(), terminal.ProgressBar() as progress:
        progress("reading", 0)
        review = None
        if interactive:
            from ampfix.cli.review import reviewer

            review = reviewer(paths, progress, in_place)
        options: dict[str, Any] = {
            "plugins": api.load_plugins(plugins),
            "observed": observed,
            "review": review,
            "progress": progress,
        }
        if branch is None:
            done = api.analyse(paths, chosen, since=since, **options)
        else:
            done = api.migrate(paths, chosen, branch=branch, **options)
    for warning in done.warnings:
        terminal.warn(warning)
    return done


@contextmanager
def without_collection() -> Iterator[None]:
    """The process ends soon, and freeing a large run's syntax trees would take seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def again(command: str, *flags: str) -> str:
    """A command line that carries on with the paths and options of this one."""
    given = click.get_current_context().params
    words = ["ampfix", command, *flags]
    if given["unsafe"] is not None and "--unsafe" not in flags:
        words.append("--unsafe" if given["unsafe"] else "--no-unsafe")
    if given["inference"] is not None:
        words.append("--inference" if given["inference"] else "--no-inference")
    for name in _REPEATED_OPTIONS:
        values = given[name] if isinstance(given[name], tuple) else [given[name]]
        for value in filter(None, values):
            words += ["--plugin" if name == "plugins" else f"--{name}", str(value)]
    paths = [str(path) for path in given["paths"]]
    if paths != ["."]:
        words += [f"./{path}" if path.startswith("-") else path for path in paths]
    return shlex.join(words)
