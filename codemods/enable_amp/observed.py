"""Facts from a real run of the program. Only `repair` supplies them."""

import ast

from ampfix.analysis.syntax.nodes import ancestors, block_of, module_of, parent
from ampfix.settings import Line


def _line(node: ast.AST) -> Line:
    place = module_of(node).project.place(node)
    return place.path, place.cell, place.line


def calls_model(call: ast.Call) -> bool:
    """Whether the run called a model with weights on this call's line."""
    seen = module_of(call).project.settings.observed.model_calls
    return bool(seen) and _line(call) in seen


def may_run(node: ast.AST) -> bool:
    """False in a branch that the run did not take."""
    untaken = module_of(node).project.settings.observed.untaken
    statements = (n for n in (node, *ancestors(node)) if isinstance(n, ast.stmt)) if untaken else ()
    branches = (block_of(each) for each in statements if isinstance(parent(each), ast.If))
    return not any(_line(branch[0]) in untaken for branch in branches)
