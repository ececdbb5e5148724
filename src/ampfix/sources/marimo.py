"""A marimo notebook as the program that it runs: the bodies of its cells, at the top level.

The file keeps each cell in a function whose parameters are the names that other cells define.
Nothing calls those functions, so as written no value could be followed from cell to cell.
"""

import ast
from collections.abc import Iterator

from ampfix.errors import UnreadableError

Cell = ast.FunctionDef | ast.AsyncFunctionDef


def is_notebook(code: bytes) -> bool:
    return b"\n@app.cell" in code and b"marimo" in code


def _is_app(node: ast.expr, member: str) -> bool:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node) == f"app.{member}"


def _cell(statement: ast.stmt) -> Cell | None:
    if isinstance(statement, Cell) and any(_is_app(d, "cell") for d in statement.decorator_list):
        return statement
    return None


def _body(statement: ast.stmt) -> list[ast.stmt]:
    """What a statement at the top of the file runs."""
    match statement:
        case ast.With(items=[item]) if _is_app(item.context_expr, "setup"):
            return statement.body
        case ast.Expr(value=call) if _is_app(call, "_unparsable_cell"):
            raise UnreadableError(f"the marimo cell at line {statement.lineno} has a syntax error")
    if cell := _cell(statement):
        return cell.body[:-1] if isinstance(cell.body[-1], ast.Return) else cell.body
    return [statement]


def _definitions(cell: Cell) -> Iterator[str]:
    """The names, imports aside, that a cell hands to the others."""
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for statement in cell.body
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names
    }
    if isinstance(last := cell.body[-1], ast.Return):
        names = (node.id for node in ast.walk(last) if isinstance(node, ast.Name))
        yield from (name for name in names if name not in imported)


def _check_order(cells: list[Cell]) -> None:
    """marimo runs a cell after those that it uses, but analysis goes from top to bottom."""
    first_use: dict[str, Cell] = {}
    for cell in cells:
        for name in _definitions(cell):
            if user := first_use.get(name):
                raise UnreadableError(
                    f"the marimo cell at line {user.lineno} uses {name} from the cell at line "
                    f"{cell.lineno}; move that one above it"
                )
        for parameter in cell.args.args:
            first_use.setdefault(parameter.arg, cell)


def flatten(tree: ast.Module) -> None:
    """Put the statements of each cell in the place of its function."""
    _check_order(list(filter(None, map(_cell, tree.body))))
    tree.body = [inner for statement in tree.body for inner in _body(statement)]


def outline(tree: ast.Module) -> list[int]:
    """How many statements each cell of a notebook has, less those in its functions and classes.

    No edit may change this: marimo lets only one cell define a name, and no cell sees the imports
    at the top of the file.
    """

    def count(node: ast.AST) -> int:
        inner = () if isinstance(node, Cell | ast.ClassDef) else ast.iter_child_nodes(node)
        return 1 + sum(count(child) for child in inner if not isinstance(child, ast.expr))

    return [sum(map(count, _body(statement))) for statement in tree.body]
