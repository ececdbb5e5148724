"""The settings of a project's formatters and linters. They are read as data, and nothing is run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from ampfix.sources.source import Source

Table = dict[str, Any]
"""Keys are spelled with hyphens."""

_FILES = (
    *(".ruff.toml", "ruff.toml", ".isort.cfg", ".flake8", ".pylintrc", "pylintrc", ".style.yapf"),
    *("pyproject.toml", "setup.cfg", "tox.ini"),
)
"""Where two in one folder configure a tool, the first wins."""
_SECTIONS = {
    (".isort.cfg", "settings"): "isort",
    (".style.yapf", "style"): "yapf",
    (".pylintrc", "format"): "pylint",
    ("pylintrc", "format"): "pylint",
}
_ALIASES = {
    **dict.fromkeys(("pycodestyle", "pep8", "flake8p"), "flake8"),
    **dict.fromkeys(("ruff-format", "ruff-check"), "ruff"),
    **dict.fromkeys(("black-jupyter", "nbqa-black"), "black"),
    "pylint.format": "pylint",
}
_SHORT_OPTIONS = {
    "l": "line-length",
    "S": "skip-string-normalization",
    "C": "skip-magic-trailing-comma",
}
_OPTION = re.compile(r"(?<!\S)(?:--([\w-]+)|-(\w))[= ]*([^\s-]\S*)?")
_MAX_EXTENDS = 8


@dataclass(frozen=True, slots=True)
class Tool:
    folder: str
    table: Table


def table_at(table: Any, *keys: str) -> Table:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    found = table.items() if isinstance(table, dict) else ()
    return {str(key).replace("_", "-"): value for key, value in found}


def _merged(base: Table, over: Table) -> Table:
    inner = {k: _merged(table_at(base, k), v) for k, v in over.items() if isinstance(v, dict)}
    return base | over | inner


class Tools:
    """A file that its own tool could not read configures nothing."""

    def __init__(self, files: Mapping[str, Source]) -> None:
        self._files = files
        self.at = cache(self._at)
        self._ini = cache(self._read_ini)

    def _text(self, path: str) -> str:
        return self._files[path].code.decode(errors="replace") if path in self._files else ""

    def _toml(self, path: str) -> Table:
        import tomllib

        try:
            return tomllib.loads(self._text(path))
        except (ValueError, RecursionError):
            return {}

    def _read_ini(self, path: str) -> dict[str, Table]:
        if path not in self._files:
            return {}
        import configparser

        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
        try:
            parser.read_string(f"[top]\n{self._text(path)}")
        except configparser.Error:
            return {}
        return {name: table_at(dict(parser[name])) for name in parser.sections()}

    def _at(self, folder: str) -> dict[str, Tool]:
        """By name, the tools that govern a folder. The nearest configuration of each holds."""
        found = dict(self.at(posixpath.dirname(folder))) if folder else {}
        for name in reversed(_FILES):
            if (path := posixpath.join(folder, name)) in self._files:
                found |= {_ALIASES.get(n, n): Tool(folder, t) for n, t in self._tables(path)}
        for name, options in self._hooks(posixpath.join(folder, ".pre-commit-config.yaml")):
            tool = found.get(name, Tool(folder, {}))
            found[name] = Tool(tool.folder, tool.table | options)
        return found

    def _tables(self, path: str) -> Iterator[tuple[str, Table]]:
        name = posixpath.basename(path)
        if name.endswith("ruff.toml"):
            yield "ruff", self._ruff(path)
        elif name == "pyproject.toml":
            document = self._toml(path)
            yield from (
                (tool, table_at(document, "tool", tool)) for tool in table_at(document, "tool")
            )
            yield "project", table_at(document, "project")
            if "ruff" in table_at(document, "tool"):
                yield "ruff", self._ruff(path)
            for section in ("format", "FORMAT"):
                if table := table_at(document, "tool", "pylint", section):
                    yield "pylint", table
        else:
            for section, table in self._ini(path).items():
                section = section.lower().removeprefix("tool:")
                yield _SECTIONS.get((name, section), section), table

    def _ruff(self, path: str, depth: int = 0) -> Table:
        keys = ("tool", "ruff") if path.endswith("pyproject.toml") else ()
        table = table_at(self._toml(path), *keys)
        if isinstance(base := table.get("extend"), str) and depth < _MAX_EXTENDS:
            base = posixpath.normpath(posixpath.join(posixpath.dirname(path), base))
            return _merged(self._ruff(base, depth + 1), table)
        return table

    def _hooks(self, path: str) -> Iterator[tuple[str, Table]]:
        """The hooks of pre-commit, each with its command line as a table."""
        if path not in self._files:
            return
        import yaml

        try:
            repositories = yaml.load(self._text(path), yaml.BaseLoader)["repos"]
            for hook in (hook for repository in repositories for hook in repository["hooks"]):
                options = _OPTION.findall(" ".join([hook.get("entry", ""), *hook.get("args", ())]))
                table = {
                    long or _SHORT_OPTIONS.get(short, ""): v or True for long, short, v in options
                }
                yield _ALIASES.get(hook["id"], hook["id"]), table
        except (yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError):
            return

    def editorconfig(self, path: str) -> Table:
        """The properties that `.editorconfig` files give a file."""
        found: Table = {}
        folder = path
        while folder:
            folder = posixpath.dirname(folder)
            sections = self._ini(posixpath.join(folder, ".editorconfig"))
            for pattern, table in reversed(sections.items()):
                if _matches(pattern, path.removeprefix(f"{folder}/")):
                    found = table | found
            if is_true(sections.get("top", {}).get("root")):
                break
        return found


def _matches(pattern: str, path: str) -> bool:
    if braces := re.search(r"\{([^{}]*)\}", pattern) if pattern.count("{") < 4 else None:
        head, tail = pattern[: braces.start()], pattern[braces.end() :]
        return any(_matches(head + option + tail, path) for option in braces[1].split(","))
    subject = path if "/" in pattern else posixpath.basename(path)
    return fnmatchcase(subject, pattern.lstrip("/").replace("**/", "*"))


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1", "yes", "on")
