"""Which versions of a framework the repository says that it runs on."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from ampfix.analysis.frameworks.dated_code import dated_code
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.imports import closure, upwards
from ampfix.analysis.syntax.module import Module
from ampfix.rule import Site
from ampfix.sources.kinds import is_dockerfile

Version = tuple[int, ...]

_PACKAGES = {
    **dict.fromkeys(("torch", "pytorch", "pytorch-cpu", "pytorch-gpu"), "torch"),
    **{
        f"tensorflow{build}": "tensorflow"
        for build in ("", "-cpu", "-gpu", "-macos", "-intel", "-rocm", "-aarch64")
    },
    "keras": "keras",
    "transformers": "transformers",
    "tf-keras": "tf_keras",
    **dict.fromkeys(("lightning", "pytorch-lightning"), "lightning"),
}
_MENTION = re.compile(rb"(?i)torch|tensorflow|keras|lightning|transformers")
# `packaging` reads neither Poetry's `^` and `~` nor conda's `=`, and gives no bounds.
_CLAUSE = re.compile(r"(===?|~=|>=?|<=?|!=|\^|~|=)?\s*v?(\d+(?:\.\d+)*)[\w.+*!-]*")


@dataclass(frozen=True, slots=True)
class Requirement:
    """The versions from `lowest` up to, and not including, `below`."""

    lowest: Version | None
    below: Version | None
    site: Site | None
    """Where the repository says so; None for `--target`."""

    def allows_older_than(self, version: Version) -> bool:
        """Whether a pin or a bound shows that an older version is in use."""
        stated = self.lowest is not None and _padded(self.lowest) < _padded(version)
        return stated or self.is_older_than(version)

    def is_older_than(self, version: Version) -> bool:
        return self.below is not None and _padded(self.below) <= _padded(version)

    def is_at_least(self, version: Version) -> bool:
        return self.lowest is not None and _padded(self.lowest) >= _padded(version)


def _padded(version: Version) -> Version:
    return (*version, 0, 0, 0)[:3]


def _after(version: Version) -> Version:
    return (*version[:-1], version[-1] + 1)


def _end(operator: str, version: Version) -> Version | None:
    """The first version that a clause no longer allows."""
    if operator == "<":
        return version
    if operator in (">", ">="):
        return None
    kept = {
        "<=": _padded(version),
        "^": version[: 1 if version[0] else 2],
        "~": version[:2],
        "~=": version[:-1] or version,
    }
    return _after(kept.get(operator, version))


def _requirement(specifier: str, site: Site | None) -> Requirement:
    starts: list[Version | None] = []
    ends: list[Version | None] = []
    for alternative in re.split(r"\|+", specifier):
        found = _CLAUSE.findall(alternative)
        clauses = [(op, tuple(map(int, digits.split(".")))) for op, digits in found if op != "!="]
        starts.append(max((v for op, v in clauses if not op.startswith("<")), default=None))
        ends.append(min(filter(None, (_end(*clause) for clause in clauses)), default=None))
    lowest = min(filter(None, starts)) if all(starts) else None
    return Requirement(lowest, max(filter(None, ends)) if all(ends) else None, site)


def _offset(code: bytes, name: str, specifier: str) -> int:
    """Where a declaration stands: the parsers keep no positions."""
    word = rb"(?<![\w.-])" + re.escape(name.encode()) + rb"(?![\w.]|-\D)"
    digits = re.search(r"\d[\d.]*", specifier)
    version = re.escape(digits[0].encode()) if digits else b""
    patterns = (word + rb'"\nversion', word + rb"[^\n]*" + version, word)
    found = (match.start() for pattern in patterns if (match := re.search(pattern, code)))
    return next(found, 0)


def _all_declared(project: Project) -> dict[str, dict[str, list[Requirement]]]:
    """By package, and by the folder that the file speaks for."""
    from ampfix.analysis.frameworks.declarations import declarations, is_declaring
    from ampfix.analysis.frameworks.dockerfiles import installed

    declared: dict[str, dict[str, list[Requirement]]] = defaultdict(dict)
    with_code = {folder for path in project.overlay.sources for folder in _folders_above(path)}
    support = project.workspace.support
    dockerfiles = dict.fromkeys(filter(is_dockerfile, support))
    for path in (*filter(is_declaring, (*support, *project.overlay.sources)), *dockerfiles):
        code = support[path].code if path in support else project.code(path)
        content = code.decode(errors="replace") if _MENTION.search(code) else ""
        found = installed(content) if path in dockerfiles else declarations(path, content)
        # A file speaks for the nearest folder that holds code, as `envs/gpu.yml` does.
        governed = next((folder for folder in _folders_above(path) if folder in with_code), "")
        for package, requirement in _stated(path, code, found):
            declared[package].setdefault(governed, []).append(requirement)
    return declared


def _stated(
    path: str, code: bytes, found: Iterable[tuple[str, str]]
) -> Iterator[tuple[str, Requirement]]:
    for name, specifier in dict.fromkeys(found):
        if package := _PACKAGES.get(re.sub(r"[_.]", "-", name.lower())):
            requirement = _requirement(specifier, Site(path, _offset(code, name, specifier)))
            if requirement.lowest or requirement.below:
                yield package, requirement


def _headers(project: Project) -> dict[str, list[tuple[str, Requirement]]]:
    """By the path of each file, what the PEP 723 headers of the scripts that load it ask for."""
    found: dict[str, list[tuple[str, Requirement]]] = defaultdict(list)
    for script in project.mentioning("dependencies"):
        if b"# /// script" in (code := project.code(script)):
            from ampfix.analysis.frameworks.declarations import script_dependencies

            stated = list(_stated(script, code, script_dependencies(code.decode(errors="replace"))))
            for path in closure([script], project.imports.imported):
                found[path] += stated
    return found


def _folders_above(path: str) -> Iterator[str]:
    return upwards(posixpath.dirname(path))


def _declared(project: Project, package: str, near: str) -> list[Requirement]:
    """A lock file says what is installed, and so outranks the ranges beside it."""
    from ampfix.analysis.frameworks.declarations import is_lock

    declared = project.repository.once(_all_declared).get(package, {})
    ranks = {
        requirement: (-len(folder) if near else len(folder), not is_lock(requirement.site.path))
        for folder in (_folders_above(near) if near else declared)
        for requirement in declared.get(folder, ())
        if requirement.site
    }
    best = min(ranks.values(), default=None)
    return [requirement for requirement, rank in ranks.items() if rank == best]


@cache
def _dated(package: str) -> Callable[[Project], list[Requirement]]:
    return lambda project: [
        _requirement(specifier, project.site(node))
        for node, specifier in dated_code(project, package)
    ]


def requirements(project: Project, package: str, near: str = "") -> list[Requirement]:
    """What `--target` says of a package or, failing that, the files that govern the path `near`.

    Code that runs with `near` and uses something since removed outranks a file that allows newer
    versions. A package that is named with no version gives no requirement. With no path, the
    outermost files speak.
    """
    if target := project.settings.target.get(package):
        return [_requirement(target, None)]
    part = project.repository.part_of.get(near)
    own = part.once(_headers).get(near, ()) if part else ()
    declared = [r for name, r in own if name == package] or _declared(project, package, near)
    shown = part.once(_dated(package)) if part else []
    together = project.imports.together(near) if shown else ()
    shown = [found for found in shown if found.site and found.site.path in together]
    if oldest := min((r for r in shown if r.below), key=lambda r: r.below or (), default=None):
        return [r for r in declared if r.is_older_than(oldest.below or ())] or [oldest]
    return declared or shown[:1]


def is_older_than(module: Module, package: str, version: Version) -> bool:
    """Whether every version of `package` that is allowed for this file is older."""
    stated = requirements(module.project, package, module.path)
    return bool(stated) and all(requirement.is_older_than(version) for requirement in stated)


def may_be_older_than(module: Module, package: str, version: Version) -> bool:
    stated = requirements(module.project, package, module.path)
    return any(requirement.allows_older_than(version) for requirement in stated)
