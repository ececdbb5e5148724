"""Casts of torch tensors."""

import ast

from ampfix.edits.arguments import insert_first_argument
from ampfix.edits.expressions import append
from ampfix.edits.spelling import rename
from ampfix.sources.source import Edit


def cast_to(tensor: ast.expr, dtype: str) -> list[Edit]:
    """`.to(dtype)`, in the place of the author's `.float()` or `.double()` if there is one."""
    match tensor:
        case ast.Call(ast.Attribute(attr="float" | "double") as method, [], []):
            return [*rename(method, {method.attr: "to"}), *insert_first_argument(tensor, dtype)]
    return append(tensor, f".to({dtype})")
