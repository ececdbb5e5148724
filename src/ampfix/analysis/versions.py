"""Which versions of a framework the repository says that it runs on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.project import Project
from ampfix.rule import Site

Version = tuple[int, ...]

_NAMES = {
    "torch": r"(?:py)?torch",
    "tensorflow": r"tensorflow(?:[-_](?:cpu|gpu|macos|intel))?",
    "keras": r"keras",
    "tf_keras": r"tf[-_]keras",
    "lightning": r"(?:pytorch[-_])?lightning",
}
_DECLARING = re.compile(
    r"(?i)(requirements|constraints|environment|conda)[^/]*(/[^/]*)?\.(txt|in|ya?ml)$"
    r"|(pyproject\.toml|setup\.cfg|setup\.py|Pipfile|\.lock)$"
)
_CLAUSE = re.compile(r"(===?|~=|>=?|<=?|!=|\^|~|=)?\s*v?(\d+(?:\.\d+)*)")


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


def _requirement(specifier: str, site: Site | None) -> Requirement:
    lowest = below = None
    for operator, digits in _CLAUSE.findall(re.sub(r"\+\w+|(?<=\d)=\w.*", "", specifier)):
        version = tuple(map(int, digits.split(".")))
        if operator in ("<", "<="):
            below = version if operator == "<" else _after(version)
        elif operator != "!=":
            lowest = version
            kept = {"^": version[:1], "~": version[:2], "~=": version[:-1] or version}
            below = below if operator.startswith(">") else _after(kept.get(operator, version))
    return Requirement(lowest, below, site)


def _declared(project: Project, package: str) -> Iterator[Requirement]:
    name = _NAMES[package]
    pattern = re.compile(
        (
            # Lock files, then Poetry and Pipenv tables, then PEP 508 and conda lines.
            rf'(?im)^name = "{name}"\nversion = "([^"]+)"'
            rf'|^\s*"{name}": \{{[^}}]*?"version": "([^"]+)"'
            rf'|^{name} *= *(?:\{{[^}}\n]*?version *= *)?"([^"]*)"'
            rf"""|(?:^[ \t]*(?:- +(?:[\w-]+::)?)?|["']){name}(?:\[[\w, -]*\])?"""
            r"""[ \t]*\(?((?:[=~<>!][^#;"'\n]*)?)(?=[#;"']|[ \t]*$)"""
        ).encode()
    )
    files = {**project.workspace.support, **project.overlay.sources}
    for path in filter(_DECLARING.search, files):
        code = files[path].code if path in project.workspace.support else project.code(path)
        if not path.endswith((".lock", "Pipfile.lock")) or package.encode() in code.replace(
            b"-", b"_"
        ):
            for match in pattern.finditer(code):
                if path.endswith(".lock") and not (match[1] or match[2]):
                    continue
                specifier = next((group for group in match.groups() if group), b"").decode()
                yield _requirement(specifier, Site(path, match.start()))


def requirements(project: Project, package: str, near: str = "") -> list[Requirement]:
    """What `--target` says of a package or, failing that, the files that govern the path `near`."""
    if target := project.settings.target.get(package):
        return [_requirement(target, None)]
    found = [r for r in project.once(_all_declared)[package] if r.site]

    def distance(requirement: Requirement) -> int:
        assert requirement.site
        folder = re.sub(r"(requirements/)?[^/]*$", "", requirement.site.path, count=1)
        return -len(folder) if near.startswith(folder) else 1

    nearest = min(map(distance, found), default=0)
    return [requirement for requirement in found if distance(requirement) == nearest]


def _all_declared(project: Project) -> dict[str, list[Requirement]]:
    return {package: list(_declared(project, package)) for package in _NAMES}
