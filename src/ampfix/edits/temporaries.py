"""Extracts part of a statement into a variable, and removes such a variable."""

import ast
from collections.abc import Collection

from ampfix.analysis.syntax.nodes import (
    Comprehension,
    ancestors,
    block_of,
    contains,
    end_of,
    module_of,
    start_of,
    statement_of,
    text,
)
from ampfix.edits.expressions import replace, splice, unwrap
from ampfix.edits.statements import insert_before
from ampfix.sources.source import Edit

Simple = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr
_CONDITIONAL = ast.IfExp | ast.BoolOp | ast.Lambda | Comprehension


def always_runs(node: ast.AST) -> bool:
    """Whether `node` is evaluated exactly once each time that its simple statement runs."""
    statement = statement_of(node)
    between = (above for above in ancestors(node) if contains(statement, above))
    return isinstance(statement, Simple) and not any(isinstance(n, _CONDITIONAL) for n in between)


def can_extract(node: ast.AST, harmless: Collection[ast.AST] = ()) -> bool:
    """Whether `node` can be evaluated first: no call precedes it, except the `harmless` ones."""
    return always_runs(node) and not any(
        isinstance(other, ast.Call | ast.NamedExpr)
        and other not in harmless
        and end_of(other) <= start_of(node)
        for other in ast.walk(statement_of(node))
    )


def assignment(name: str, code: str) -> str:
    """`name = code`, in parentheses if the code needs them to span its lines."""
    try:
        ast.parse(f"{name} = {code}")
    except SyntaxError:
        return f"{name} = ({code})"
    return f"{name} = {code}"


def extract_variable(node: ast.AST, name: str) -> list[Edit]:
    line = assignment(name, text(node))
    return [*insert_before(statement_of(node), [line]), *replace(node, name)]


def remove_assignment(value: ast.expr, instead: tuple[str, ast.expr] | None = None) -> list[Edit]:
    """Remove the assignment of `value`. With `instead`, assign that part to that name."""
    statement = statement_of(value)
    assert isinstance(statement, ast.Assign)
    if instead:
        return [*replace(statement.targets[0], instead[0]), *unwrap(value, instead[1])]
    return drop(statement)


def drop(statement: ast.stmt) -> list[Edit]:
    """Remove a statement, and keep the comments around it."""
    code, start, end = module_of(statement).source.code, start_of(statement), end_of(statement)
    line_start, line_end = code.rfind(b"\n", 0, start) + 1, code.find(b"\n", end)
    rest = code[end:line_end].lstrip()
    is_alone = line_end >= 0 and not code[line_start:start].strip() and rest[:1] in b"#"
    if not is_alone or len(block_of(statement)) == 1:
        return replace(statement, "pass")
    span = (start, line_end - len(rest)) if rest else (line_start, line_end + 1)
    return [splice(statement, *span, "")]
