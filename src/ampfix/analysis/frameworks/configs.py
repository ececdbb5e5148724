"""YAML and JSON files: finding an option in them, and setting it with no other byte changed."""

import ast
import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import yaml

from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import module_of
from ampfix.analysis.values.abstract import Field, Made, Part, Unknown, Value
from ampfix.analysis.values.origins import origin
from ampfix.rule import Site
from ampfix.sources.kinds import is_config
from ampfix.sources.source import Edit

TRUE = ("true", "yes", "on", "1")


@dataclass(frozen=True, slots=True)
class Section:
    """A mapping in a config file."""

    path: str
    content: str
    name: str
    """Its key; for a whole file, the name of its folder, as in Hydra's groups."""
    node: yaml.MappingNode
    is_root: bool

    def _entry(self, key: str) -> yaml.Node | None:
        return next((value for name, value in self.node.value if name.value == key), None)

    def get(self, key: str) -> str | None:
        entry = self._entry(key)
        return entry.value if isinstance(entry, yaml.ScalarNode) else None

    def _offset(self, index: int) -> int:
        return len(self.content[:index].encode())

    def site(self, key: str) -> Site:
        return Site(self.path, self._offset((self._entry(key) or self.node).start_mark.index))

    def set(self, key: str, value: str | bool) -> Edit:
        is_json = self.path.lower().endswith(".json")
        new = json.dumps(value) if is_json or isinstance(value, bool) else value
        if entry := self._entry(key):
            start, end = entry.start_mark.index, entry.end_mark.index
            old = self.content[start:end]
            if old[:1] in ("'", '"') and not is_json and isinstance(value, str):
                new = f"{old[0]}{new}{old[0]}"
            elif old.startswith("&"):
                new = f"{old.split()[0]} {new}"
            return Edit(
                self.path, self._offset(start), self._offset(end), new if old else f" {new}"
            )
        line = f"{json.dumps(key) if is_json else key}: {new}"
        if not self.node.value:
            at = self._offset(self.node.end_mark.index - 1)
            return Edit(self.path, at, at, line)
        # After the first entry of one line: comments belong to the entries that they stand beside.
        pairs = self.node.value
        one_line = (
            (k, v) for k, v in pairs if k.start_mark.line == v.end_mark.line and v.value != ""
        )
        name, entry = next(one_line, (pairs[0][0], None))
        start = name.start_mark.index
        lead = self.content[self.content.rfind("\n", 0, start) + 1 : start]
        indent = "\n" + (" " * len(lead) if lead.strip() else lead)
        if self.node.flow_style:
            at, line = start, f"{line},{' ' if lead.strip() else indent}"
        elif entry:
            at, line = self.content.index("\n", entry.end_mark.index), indent + line
        else:
            at, line = start, line + indent
        return Edit(self.path, self._offset(at), self._offset(at), line)


def _children(named: tuple[str, yaml.Node]) -> Iterator[tuple[str, yaml.Node]]:
    name, node = named
    if isinstance(node, yaml.MappingNode):
        yield from ((str(key.value), value) for key, value in node.value)
    elif isinstance(node, yaml.SequenceNode):
        yield from ((name, item) for item in node.value)


def _sections(path: str, content: str) -> Iterator[Section]:
    try:  # JSON is YAML, but for its tabs.
        is_json = path.lower().endswith(".json")
        root = yaml.compose(content.replace("\t", " ") if is_json else content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return
    folder = posixpath.basename(posixpath.dirname(path))
    for name, node in reachable([(folder, root)] if root else [], _children):
        if isinstance(node, yaml.MappingNode):
            yield Section(path, content, name, node, node is root)


def sections(module: Module, word: str) -> list[Section]:
    """The mappings in those config files that hold `word`, or stand in a folder of that name.

    A config belongs to the code in the nearest folder above it that uses a framework.
    """
    overlay = module.project.overlay
    found: list[Section] = []
    code = module.project.repository.holding(("torch", "lightning", "hydra", "transformers"))
    code.append(module.path)
    folders = {folder for path in code for folder in PurePosixPath(path).parents}
    for path, source in overlay.support.items():
        if is_config(path) and (word.encode() in source.code or f"{word}/" in path):
            home = next(above for above in PurePosixPath(path).parents if above in folders)
            if home in PurePosixPath(module.path).parents:
                found += _sections(path, source.code.decode())
    return found


def key_of(value: Value) -> str:
    """The name under which a value is read from parsed arguments or a config."""
    match value:
        case Unknown(node=ast.Attribute(attr=key)) | Part(key=Field(name=key) | (str() as key)):
            return key
        case Made(api=".get", node=ast.Call(args=[ast.Constant(value=str() as key), *_])):
            return key
    return ""


def sections_for(options: ast.expr) -> list[Section]:
    """The sections that `cfg.trainer` may be, or the files that the code names and reads whole."""
    module = module_of(options)
    sources = [options, *(value.node for value in origin(options) if isinstance(value, Made))]
    values = (
        v
        for source in sources
        for n in ast.walk(source)
        if isinstance(n, ast.expr)
        for v in origin(n)
    )
    for key in filter(None, map(key_of, values)):
        if found := [section for section in sections(module, key) if section.name == key]:
            return found
    names = {posixpath.basename(str(node.value)) for node in module.all(ast.Constant)}
    every = sections(module, "")
    return [s for s in every if s.is_root and posixpath.basename(s.path) in names]
