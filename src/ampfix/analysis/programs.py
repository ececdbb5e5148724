"""Evidence that holds for a whole program: a script with everything that it imports."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.nodes import module_of


@dataclass(frozen=True, slots=True)
class Programs:
    """The programs that hold some piece of evidence."""

    project: Project
    evidence: dict[str, ast.AST]
    """For each file that runs in such a program, one such piece."""

    @classmethod
    def holding(cls, project: Project, nodes: Iterable[ast.AST]) -> "Programs":
        evidence: dict[str, ast.AST] = {}
        scripts: set[str] = set()
        for node in nodes:
            if (path := module_of(node).path) not in scripts:
                users = closure([path], project.imports.importers)
                scripts |= users
                evidence = dict.fromkeys(closure(users, project.imports.imported), node) | evidence
        return cls(project, evidence)

    def at(self, node: ast.AST) -> ast.AST | None:
        """The evidence, if `node` can run in one of these programs."""
        return self.evidence.get(module_of(node).path)

    def only(self, node: ast.AST) -> bool:
        """Whether `node` runs in no other program."""
        importers = self.project.imports.importers
        users = closure([module_of(node).path], importers)
        scripts = {path for path in users if not importers.get(path)}
        return (scripts or users) <= self.evidence.keys()
