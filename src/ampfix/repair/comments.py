"""Writes the one-line comments that say why some code is kept in float32."""

import ast

from ampfix.analysis.syntax.nodes import module_of, parent, start_of, statement_of
from ampfix.edits.expressions import splice
from ampfix.edits.statements import indentation
from ampfix.repair.run_fixes import Change, edited

PREFIX = "# float32:"
_WIDTH = 88


def comment(statement: ast.stmt, why: str) -> str:
    """The comment line that explains a fix. It stays one line, whatever names are in `why`."""
    words = " ".join(f"{PREFIX} {why}".split())
    width = max(_WIDTH - len(indentation(statement)), 60)
    return words if len(words) <= width else f"{words[: width - 3]}..."


def commented(node: ast.AST, why: str) -> Change:
    """Add that comment above `node` if it begins a line, or else above its statement."""
    code, statement = module_of(node).source.code, statement_of(node)
    # The body of `if training: y = f(x)` begins no line, and its comment goes above the `if`.
    outer = [above for above in [parent(statement)] if isinstance(above, ast.stmt)]
    for start in map(start_of, (node, statement, *outer)):
        at = code.rfind(b"\n", 0, start) + 1
        if not (code[at:start].strip() or code.endswith(b"\\\n", 0, at)):
            line = f"{code[at:start].decode()}{comment(statement, why)}\n"
            return edited([splice(node, at, at, line)])
    return Change()
