"""Runs rules on files given as text."""

import textwrap
from pathlib import Path

from ampfix import api, engine
from ampfix.settings import Settings
from ampfix.sources.kinds import kind_of
from ampfix.sources.source import Source
from ampfix.sources.workspace import Workspace


def workspace(files, editable=None):
    """`files` is a text, for main.py, or texts by path."""
    files = {"main.py": files} if isinstance(files, str) else files
    sources = {
        path: Source(path, textwrap.dedent(text).lstrip("\n").encode())
        for path, text in sorted(files.items())
    }
    support = {path: sources.pop(path) for path in [*sources] if kind_of(path) == "support"}
    return Workspace(Path("repository"), sources, frozenset(editable or sources), support)


def migrate(files, *select, editable=None, **options):
    settings = Settings(select, **options)
    return engine.run(workspace(files, editable), api.choose_rules(settings), settings)


def after(result, path="main.py"):
    return result.files[path].after.decode()
