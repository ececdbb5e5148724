"""YAML and JSON files: finding an option in them, and setting it with no other byte changed."""

from __future__ import annotations

import ast
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeGuard

from ampfix.analysis.graphs import reachable
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.imports import upwards
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import module_of, parent
from ampfix.analysis.values.abstract import AllocationSite, Field, Part, Unknown, Value
from ampfix.analysis.values.origins import origin
from ampfix.errors import EditError
from ampfix.rule import Site
from ampfix.sources.kinds import is_config
from ampfix.sources.source import Edit

if TYPE_CHECKING:
    import yaml

TRUE = ("true", "yes", "on", "1")
_ALIAS = re.compile(r"\*[^\s,\]}]+")
_OF_OTHER_TOOLS = re.compile(
    r"""(?x) (?:^|/) (?: \.[^/]* | dvc\.yaml | (?:docker-)?compose[^/]*\.ya?ml | mkdocs\.ya?ml
    | (?:azure|bitbucket)-pipelines[^/]* | cloudbuild[^/]* | action\.ya?ml ) (?:/|$)"""
)
_OF_PAST_RUNS = re.compile(
    r"""(?x) (?:^|/) (?: (?:lightning_)?logs | outputs? | multirun | runs | results | saved | wandb
    | mlruns | dvclive | checkpoints? | checkpoint-\d+ | version_\d+ | \d{4}-\d\d-\d\d[^/]* ) /"""
)


def _kind(node: yaml.Node | None) -> str:
    """Tells nodes apart without their classes, so that only reading a config imports `yaml`."""
    return getattr(node, "id", "")


def _is_mapping(node: yaml.Node | None) -> TypeGuard[yaml.MappingNode]:
    return _kind(node) == "mapping"


@dataclass(frozen=True, slots=True)
class Section:
    """A mapping in a config file."""

    path: str
    content: str
    name: str
    """Its key; for a whole file, the name of its folder, as in Hydra's groups."""
    node: yaml.MappingNode
    is_root: bool

    def _own(self, key: str) -> tuple[yaml.Node, yaml.Node] | None:
        """Of two entries with one key, a loader keeps the last."""
        return next((pair for pair in reversed(self.node.value) if pair[0].value == key), None)

    def _entry(self, key: str) -> yaml.Node | None:
        """Also one that is merged in with `<<`."""
        merged = reachable([self], Section._merged)
        return next((pair[1] for section in merged if (pair := section._own(key))), None)

    def _merged(self) -> Iterator[Section]:
        source = (self._own("<<") or (None, None))[1]
        for node in source.value if source and _kind(source) == "sequence" else [source]:
            if _is_mapping(node):
                yield replace(self, node=node)

    def get(self, key: str) -> str | None:
        entry = self._entry(key)
        return entry.value if entry and _kind(entry) == "scalar" else None

    def section(self, key: str) -> Section | None:
        entry = self._entry(key)
        if not _is_mapping(entry):
            return None
        return Section(self.path, self.content, key, entry, is_root=False)

    def _offset(self, index: int) -> int:
        return len(self.content[:index].encode())

    def site(self, key: str) -> Site:
        return Site(self.path, self._offset((self._entry(key) or self.node).start_mark.index))

    def set(self, key: str, value: str | int | bool) -> Edit:
        is_json = self.path.lower().endswith(".json")
        new = value if isinstance(value, str) and not is_json else json.dumps(value)
        if pair := self._own(key):
            start, end = pair[1].start_mark.index, pair[1].end_mark.index
            if start < pair[0].end_mark.index:  # An alias has its anchor's place.
                alias = _ALIAS.search(self.content, pair[0].end_mark.index)
                start, end = alias.span() if alias else (start, end)
            old = self.content[start:end]
            if old[:1] in ("'", '"') and not is_json and isinstance(value, str):
                new = f"{old[0]}{new}{old[0]}"
            elif old.startswith("&"):
                anchor = old.split()[0]
                users = re.findall(rf"([\w-]*)\W*\*{re.escape(anchor[1:])}(?![\w-])", self.content)
                if other := next((user for user in users if key not in user), None):
                    raise EditError(
                        f"`{other}` shares its value with `{key}` in {self.path}; part them"
                    )
                new = f"{anchor} {new}"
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
            (k, v)
            for k, v in pairs
            if k.start_mark.line == v.end_mark.line and v.value != "" and k.value != "<<"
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
    if _is_mapping(node):
        yield from ((str(key.value), value) for key, value in node.value)
    elif _kind(node) == "sequence":
        yield from ((name, item) for item in node.value)


def _sections(path: str, content: str) -> Iterator[Section]:
    import yaml

    try:  # JSON is YAML, but for its tabs.
        is_json = path.lower().endswith(".json")
        root = yaml.compose(content.replace("\t", " ") if is_json else content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return
    folder = posixpath.basename(posixpath.dirname(path))
    for name, node in reachable([(folder, root)] if root else [], _children):
        if _is_mapping(node):
            yield Section(path, content, name, node, node is root)


def _strings(module: Module) -> set[str]:
    """The file and folder names that the programs which run a file may mention."""
    project = module.project
    together = project.imports.together(module.path)
    paths = together.intersection(project.holding(("yaml", "yml", "json", "config_path")))
    nodes = (node for file in project.modules(sorted(paths)) for node in file.all(ast.Constant))
    found = set()
    for node in (node for node in nodes if isinstance(node.value, str)):
        name, keyword = posixpath.normpath(str(node.value)), getattr(parent(node), "arg", "")
        if is_config(name) or keyword == "config_path":
            # An option whose default lies in a folder of configs is there to choose among them.
            found.add((keyword == "default" and posixpath.dirname(name)) or name)
    return found


def _loaded(module: Module, paths: list[str]) -> list[str]:
    """Of these config files, those that the program names, or else all that it could be given."""
    folder, named = posixpath.dirname(module.path), _strings(module) if paths else set()
    places = {posixpath.normpath(posixpath.join(base, n)) for n in named for base in (folder, "")}
    own = [path for path in paths if not _OF_OTHER_TOOLS.search(path)]
    exact = [p for p in own if p in places or any(p.startswith(f"{place}/") for place in places)]
    # Only the folders below the code can be those that its runs have made.
    current = [p for p in own if not _OF_PAST_RUNS.search(p.removeprefix(f"{folder}/"))]
    endings = tuple(f"/{name.lstrip('./')}" for name in named)
    by_name = [path for path in current if f"/{path}".endswith(endings)]
    return [p for p in exact if p in current or p in places] or by_name or current


def _configs_by_home(project: Project) -> dict[str, list[str]]:
    code = project.holding(("torch", "lightning", "hydra", "transformers"))
    homes = {folder for path in code for folder in upwards(posixpath.dirname(path))}
    found = defaultdict(list)
    for path in filter(is_config, project.overlay.support):
        above = upwards(posixpath.dirname(path))
        found[next((folder for folder in above if folder in homes), "")].append(path)
    return found


def sections(module: Module, word: str, name: str = "") -> list[Section]:
    """The mappings in the program's config files that hold `word`, or stand in a folder of that
    name. With `name`, only the mappings under that key.

    A config belongs to the code in the nearest folder above it that uses a framework.
    """
    repository, found = module.project.repository, dict[str, list[Section]]()
    above = [*upwards(posixpath.dirname(module.path))]
    by_home = repository.once(_configs_by_home)
    for path in sorted(path for folder in above for path in by_home.get(folder, ())):
        code = repository.overlay.support[path].code
        if word.encode() in code or f"{word}/" in path:
            own = _sections(path, code.decode())
            found[path] = [section for section in own if name in ("", section.name)]
    paths = _loaded(module, [path for path in found if found[path]])
    return [section for path in paths for section in found[path]]


def key_of(value: Value) -> str:
    """The name under which a value is read from parsed arguments or a config."""
    match value:
        case Unknown(node=ast.Attribute(attr=key)) | Part(key=Field(name=key) | (str() as key)):
            return key
        case AllocationSite(api=".get", node=ast.Call(args=[ast.Constant(value=str() as key), *_])):
            return key
    return ""


def sections_for(options: ast.expr) -> list[Section]:
    """The sections that `cfg.trainer` may be, or the files that the code names and reads whole."""
    module = module_of(options)
    sources = [
        options,
        *(value.node for value in origin(options) if isinstance(value, AllocationSite)),
    ]
    values = (
        v
        for source in sources
        for n in ast.walk(source)
        if isinstance(n, ast.expr)
        for v in origin(n)
    )
    for key in filter(None, map(key_of, values)):
        if found := sections(module, key, key):
            return found
    names = {posixpath.basename(str(node.value)) for node in module.all(ast.Constant)}
    every = sections(module, "")
    return [s for s in every if s.is_root and posixpath.basename(s.path) in names]
