"""Short forms of the analysis queries that this rule asks in many places."""

import ast
from collections.abc import Callable, Iterable
from typing import TypeVar

from ampfix.analysis.frameworks.versions import Version, is_older_than
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import module_of, statement_of
from ampfix.analysis.values.origins import origin
from ampfix.errors import EditError

_T = TypeVar("_T")


def unless_cut_off(at: ast.AST, question: Callable[[], _T]) -> _T | None:
    """The answer, or None if the analysis hit a limit. That limit makes no fix unsafe."""
    answer = module_of(at).solver.answer(question)
    return None if answer.cut_off else answer.read()


def origin_nodes(node: ast.expr | None) -> list[ast.AST | None]:
    """The node that creates each possible value of an expression; None for a value with none."""
    return [getattr(value, "node", None) for value in origin(node)]


def by_statement(calls: Iterable[ast.Call]) -> dict[ast.stmt, list[ast.Call]]:
    groups: dict[ast.stmt, list[ast.Call]] = {}
    for call in calls:
        groups.setdefault(statement_of(call), []).append(call)
    return groups


def require_version(module: Module, package: str, version: Version, feature: str) -> None:
    if is_older_than(module, package, version):
        raise EditError(
            f"{feature} needs {package} {'.'.join(map(str, version))}, and an older one is "
            "required. Upgrade, or override that with --target"
        )
