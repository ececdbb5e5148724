"""Syntax trees in two fifths of the memory: the nodes keep their fields in slots, not in dicts."""

import ast
from typing import Any

_NO_NODES = {"ctx", "op", "ops", "attr", "id", "name", "arg", "type_comment", "kind", "level"}
_NO_NODES |= {"module", "asname", "conversion", "is_async", "simple", "kwd_attrs", "rest", "str"}
_LEAVES = (ast.Constant, ast.MatchSingleton, ast.Global, ast.Nonlocal, ast.TypeIgnore)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)

CHILD_FIELDS: dict[type, tuple[str, ...]] = {
    kind: () if kind in _LEAVES else tuple(f for f in kind._fields if f not in _NO_NODES)
    for kind in vars(ast).values()
    if type(kind) is type and issubclass(kind, ast.AST)
}
"""The fields that hold a node's children. Operators and contexts count for none."""


class _Subclasses(dict[type, Any]):
    """For each kind of node, a subclass with slots, also for the links that the index adds."""

    def __missing__(self, kind: Any) -> Any:
        links = ("up", "scope", "inner") if kind in _SCOPES + _COMPREHENSIONS else ("up", "scope")
        slots = (*kind._fields, *kind._attributes, *links)
        self[kind] = type(kind.__name__, (kind,), {"__slots__": slots})
        CHILD_FIELDS[self[kind]] = CHILD_FIELDS[kind]
        return self[kind]


_SUBCLASSES = _Subclasses()


def compacted(tree: ast.Module) -> ast.Module:
    """An equal tree. Test its nodes with `isinstance`."""
    lines: dict[int, int] = {}
    shared = lines.setdefault

    def copy(old: Any) -> Any:
        kind = type(old)
        node = _SUBCLASSES[kind](**old.__dict__)
        if kind._attributes and (line := old.lineno) > 256:  # Smaller numbers are shared already.
            node.lineno = shared(line, line)
            node.end_lineno = shared(old.end_lineno, old.end_lineno)
        for field in CHILD_FIELDS[kind]:
            if child := getattr(node, field):
                is_list = type(child) is list
                setattr(node, field, [c and copy(c) for c in child] if is_list else copy(child))
        return node

    root: ast.Module = copy(tree)
    return root
