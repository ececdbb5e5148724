"""The packages that a requirements, project, lock or environment file asks for."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

Declaration = tuple[str, str]
"""A package's name as written, and its version specifier in the file's own syntax."""

_LINE = re.compile(r"\s*(?:[\w./:-]+::)?([A-Za-z][\w.-]*)\s*(?:\[[^\]]*\])?\s*(.*)")
_WHEEL = re.compile(r"/([A-Za-z][\w.]*)-(\d[\d.]*)[^/\s]*\.whl")
_SPECIFIER = re.compile(r"$|[(=~<>!\d]")


def _requirement(line: str) -> Iterator[Declaration]:
    """A line of PEP 508 or of conda, which also writes `name=1.2=build` and `name 1.2`."""
    line = re.split(r"(?:^|\s)#|;|\s--|\\$", line, maxsplit=1)[0].strip()
    if wheel := _WHEEL.search(line):
        yield wheel[1], f"=={wheel[2]}"
    elif (found := _LINE.fullmatch(line)) and _SPECIFIER.match(found[2]):
        yield found[1], re.sub(r"(?<=[\d*])[= ]+[A-Za-z*\d][^,|]*$", "", found[2])


def _lines(content: str) -> Iterator[Declaration]:
    return (found for line in content.splitlines() for found in _requirement(line))


def _conda(content: str) -> Iterator[Declaration]:
    if "dependencies" in content:
        import yaml

        with suppress(yaml.YAMLError):
            yield from _listed(_at(yaml.load(content, yaml.BaseLoader), "dependencies"))


def _listed(value: Any) -> Iterator[Declaration]:
    """Requirement strings, in a list or in lists by group."""
    if isinstance(value, str):
        yield from _lines(value)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _listed(inner)


def _table(table: Any) -> Iterator[Declaration]:
    """Specifiers by name, as Poetry, Pipenv and pixi have them."""
    for name, value in table.items() if isinstance(table, dict) else ():
        for option in value if isinstance(value, list) else [value]:
            version = option.get("version", "") if isinstance(option, dict) else option
            yield name, str(version)


def _at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key, {}) if isinstance(document, dict) else {}
    return document


def _toml(content: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads(content)


def _pyproject(content: str) -> Iterator[Declaration]:
    document = _toml(content)
    yield from _listed(_at(document, "project", "dependencies"))
    yield from _listed(_at(document, "project", "optional-dependencies"))
    yield from _listed(_at(document, "dependency-groups"))
    poetry, pixi = _at(document, "tool", "poetry"), _at(document, "tool", "pixi")
    for owner in (poetry, pixi, *(_at(poetry, "group", name) for name in _at(poetry, "group"))):
        for key in ("dependencies", "dev-dependencies", "pypi-dependencies"):
            yield from _table(_at(owner, key))


def script_dependencies(content: str) -> list[Declaration]:
    """What a script's own header asks for (PEP 723)."""
    header = re.search(r"(?m)^# /// script\s*\n((?:#(?: .*)?\r?\n)+?)# ///\s*$", content)
    try:
        document = _toml(re.sub(r"(?m)^# ?", "", header[1])) if header else {}
    except ValueError:
        return []
    return list(_listed(_at(document, "dependencies")))


def _pipfile(content: str) -> Iterator[Declaration]:
    document = json.loads(content) if content.lstrip().startswith("{") else _toml(content)
    for key in ("packages", "dev-packages", "default", "develop"):
        yield from _table(_at(document, key))


def _lock(content: str) -> Iterator[Declaration]:
    """These run to megabytes and tools write them, in one layout: so no TOML parser."""
    pattern = r'(?m)^\[\[packages?\]\]\nname = "([^"]+)"\nversion = "([^"]+)"'
    return ((name, f"=={version}") for name, version in re.findall(pattern, content))


def _setup_cfg(content: str) -> Iterator[Declaration]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(content)
    except configparser.Error:
        return
    yield from _lines(parser.get("options", "install_requires", fallback=""))
    if parser.has_section("options.extras_require"):
        yield from _listed(dict(parser["options.extras_require"]))


def _setup_py(content: str) -> Iterator[Declaration]:
    """The lists are often put together at run time, so any string that states a version counts."""
    for node in ast.walk(ast.parse(content)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (found for found in _lines(node.value) if re.match(r"\(?[=~<>!]", found[1]))


_READERS: dict[str, Callable[[str], Iterator[Declaration]]] = {
    r"[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)": _lines,
    r"pyproject\.toml": _pyproject,
    r"Pipfile(\.lock)?": _pipfile,
    r"(poetry|uv|pdm)\.lock|pylock(\.[^/.]+)?\.toml": _lock,
    r"setup\.cfg": _setup_cfg,
    r"setup\.py": _setup_py,
    r"[^/]+\.ya?ml": _conda,
}
_FILES = [(re.compile(rf"(?i)(?:^|/)(?:{name})$"), read) for name, read in _READERS.items()]


def is_declaring(path: str) -> bool:
    is_code = path.endswith((".py", ".ipynb")) and not path.endswith("setup.py")
    return not is_code and any(pattern.search(path) for pattern, _ in _FILES)


def is_lock(path: str) -> bool:
    return path.endswith(".lock") or path.rpartition("/")[2].startswith("pylock.")


def declarations(path: str, content: str) -> list[Declaration]:
    """A file that its own tool could not read declares nothing."""
    read = next(read for pattern, read in _FILES if pattern.search(path))
    try:
        return list(read(content))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return []
