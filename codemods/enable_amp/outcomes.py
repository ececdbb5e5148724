"""What the rule did, or declined to do, for one loop, trainer or Keras program."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.nodes import brief
from ampfix.results import State
from ampfix.rule import Fix, Site


@dataclass(frozen=True, slots=True)
class Outcome:
    at: ast.AST
    state: State
    message: str
    fix: Fix | None = None
    evidence: Sequence[tuple[ast.AST | Site, str]] = ()
    trains: bool = True


def already_on(at: ast.AST) -> Outcome:
    return Outcome(at, "already-on", "Mixed precision is on.")


def not_training(at: ast.AST, why: str = "`--inference` would switch it on") -> Outcome:
    return Outcome(at, "not-training", f"It stays in float32: {why}.", trains=False)


def refused(at: ast.AST, reason: object, trains: bool = True) -> Outcome:
    message = f"Mixed precision is not switched on: {reason}."
    return Outcome(at, "refused", message, None, [(at, "this stays in float32")], trains)


def needs_flag(at: ast.AST, instruction: str, switch: ast.AST | None = None) -> Outcome:
    message = f"The program has its own switch for mixed precision: {instruction}."
    return Outcome(at, "flag", message, None, [(switch or at, "the precision is chosen here")])


def switched_on(at: ast.AST, switch: ast.AST, fix: Fix) -> Outcome:
    message = f"The program's own switch, `{brief(switch)}`, is now on."
    return Outcome(at, "enabled", message, fix, [(switch, "the precision is chosen here")])


def will_run(project: Project, rule: str) -> bool:
    settings = project.settings
    return rule not in settings.ignore and (not settings.select or rule in settings.select)
