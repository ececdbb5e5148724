"""Adds, moves and indents statements, with the indentation of their neighbours."""

import ast
import re
from collections.abc import Sequence

from ampfix.analysis.syntax.nodes import Def, block_of, end_of, module_of, parent, start_of
from ampfix.edits.expressions import splice
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_OWN_COMMENT = re.compile(rb"[ \t]*#(?!!|\s*%%|\s*In\[|.*coding[:=]|\s*@title)")


def _code(node: ast.AST) -> bytes:
    return module_of(node).source.code


def _line_start(node: ast.AST, offset: int) -> int:
    return _code(node).rfind(b"\n", 0, offset) + 1


def _first_offset(statement: ast.stmt) -> int:
    if decorators := getattr(statement, "decorator_list", None):
        return _code(statement).rfind(b"@", 0, start_of(decorators[0]))
    return start_of(statement)


def _line_end(statement: ast.stmt) -> int:
    end = _code(statement).find(b"\n", end_of(statement))
    return len(_code(statement)) if end < 0 else end


def _line_prefix(statement: ast.stmt) -> bytes:
    offset = _first_offset(statement)
    return _code(statement)[_line_start(statement, offset) : offset]


def begins_line(statement: ast.stmt) -> bool:
    return not _line_prefix(statement).strip()


def _ends_line(statement: ast.stmt) -> bool:
    rest = _code(statement)[end_of(statement) : _line_end(statement)].strip(b" \t;")
    return not rest or rest.startswith(b"#")


def indentation(statement: ast.stmt) -> str:
    lead = _line_prefix(statement)
    return lead[: len(lead) - len(lead.lstrip())].decode()


def indent_step(statement: ast.stmt) -> str:
    """One level of indentation, as the file writes it."""
    for outer in (parent(statement), *module_of(statement).tree.body):
        body = getattr(outer, "body", None)
        if isinstance(outer, ast.stmt) and body and begins_line(body[0]):
            return indentation(body[0]).removeprefix(indentation(outer)) or "    "
    return "    "


def _with_comments(statement: ast.stmt) -> int:
    """The start of the comment lines directly above a statement, or of its own line."""
    source = module_of(statement).source
    start = _line_start(statement, _first_offset(statement))
    block = block_of(statement)
    index = block.index(statement)
    floor = end_of(block[index - 1]) if index else 0
    while start > floor:
        above = _line_start(statement, start - 1)
        line = source.code[above:start]
        same_cell = source.cell_at(above) == source.cell_at(start)
        aligned = line.startswith(_line_prefix(statement) + b"#")
        if above < floor or not (_OWN_COMMENT.match(line) and same_cell and aligned):
            break
        start = above
    return start


def _inline(lines: Sequence[str]) -> str:
    if any(line.endswith(":") or line.lstrip().startswith("#") for line in lines):
        raise EditError("the statement shares its line with another")
    return "; ".join(lines)


def insert_before(statement: ast.stmt, lines: Sequence[str]) -> list[Edit]:
    """Insert lines above a statement and its comments."""
    if not begins_line(statement):
        return [splice(statement, start_of(statement), start_of(statement), f"{_inline(lines)}; ")]
    at, indent = _with_comments(statement), indentation(statement)
    new = "".join(f"{indent}{line}\n" if line else "\n" for line in lines)
    return [splice(statement, at, at, new)]


def insert_after(statement: ast.stmt, lines: Sequence[str]) -> list[Edit]:
    if not (begins_line(statement) and _ends_line(statement)):
        return [splice(statement, end_of(statement), end_of(statement), f"; {_inline(lines)}")]
    at, indent = _line_end(statement), indentation(statement)
    new = "".join(f"\n{indent}{line}" if line else "\n" for line in lines)
    return [splice(statement, at, at, new)]


def first_in_body(function: Def) -> ast.stmt | None:
    """The statement after a function's docstring, its `global` lines and its imports."""
    body = function.body[ast.get_docstring(function, clean=False) is not None :]
    preamble = ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom
    return next((statement for statement in body if not isinstance(statement, preamble)), None)


def prepend_to_body(function: Def, lines: Sequence[str]) -> list[Edit]:
    """Insert lines before `first_in_body`."""
    first = first_in_body(function)
    if first is function.body[0] and not begins_line(first):
        start = start_of(first)
        gap = len(_line_prefix(first)) - len(_line_prefix(first).rstrip())
        indent = f"\n{indentation(function)}{indent_step(function)}"
        return [splice(first, start - gap, start, "".join(indent + line for line in [*lines, ""]))]
    return insert_before(first, lines) if first else insert_after(function.body[-1], lines)


def _in_strings(statements: Sequence[ast.stmt]) -> set[int]:
    """The numbers of the lines that begin inside a string, whose indentation is content."""
    return {
        line
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        and any(
            mark in _code(node)[start_of(node) : end_of(node)] for mark in (b'"""', b"'''", b"\\\n")
        )
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }


def _require_own_lines(statements: Sequence[ast.stmt]) -> None:
    if not (begins_line(statements[0]) and _ends_line(statements[-1])):
        raise EditError("the statement shares its line with another")


def lines_of(statement: ast.stmt) -> list[str]:
    """The lines of a statement and its comments, without their indentation."""
    _require_own_lines([statement])
    if _in_strings([statement]):
        raise EditError("the statement holds a string of several lines")
    span = _code(statement)[_with_comments(statement) : _line_end(statement)]
    return [line.removeprefix(indentation(statement)) for line in span.decode().split("\n")]


def remove(statements: Sequence[ast.stmt]) -> list[Edit]:
    """Remove statements and their comments. A block that would be empty gets `pass`."""
    edits = []
    for statement in statements:
        _require_own_lines([statement])
        block = block_of(statement)
        start, end = _with_comments(statement), _line_end(statement)
        emptied = all(other in statements for other in block)
        if emptied and statement is block[0] and not isinstance(parent(statement), ast.Module):
            edits.append(splice(statement, start, end, f"{indentation(statement)}pass"))
        elif end < len(_code(statement)):
            edits.append(splice(statement, start, end + 1, ""))
        else:
            edits.append(splice(statement, start, end, ""))
    return edits


def move(
    statements: Sequence[ast.stmt], before: ast.stmt, guards: Sequence[str] = ()
) -> list[Edit]:
    """Move statements above another, under `if` for each of `guards`."""
    step = indent_step(statements[-1])
    lines = [f"{step * depth}if {guard}:" for depth, guard in enumerate(guards)]
    for statement in statements:
        lines += (line and step * len(guards) + line for line in lines_of(statement))
    return [*insert_before(before, lines), *remove(statements)]


def enclose(statements: Sequence[ast.stmt], header: str) -> list[Edit]:
    """Indent consecutive statements under a line such as `with ...:`."""
    _require_own_lines(statements)
    first, source = statements[0], module_of(statements[0]).source
    start, end = _with_comments(first), _line_end(statements[-1])
    if source.cell_at(start) != source.cell_at(end - 1):
        raise EditError("the statements lie in different cells")
    indent, step = indentation(first), indent_step(first)
    edits = [splice(first, start, start, f"{indent}{header}\n")]
    strings = _in_strings(statements)
    offset, number = start, source.code.count(b"\n", 0, start) + 1
    for line in source.code[start:end].split(b"\n"):
        if line.strip() and number not in strings:
            at = offset + (len(indent) if line.startswith(indent.encode()) else 0)
            edits.append(splice(first, at, at, step))
        offset, number = offset + len(line) + 1, number + 1
    return edits
