"""Loops that rebuild a batch item by item, as in `{k: v.cuda() for k, v in batch.items()}`."""

import ast
from collections import defaultdict

from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import ancestors, parent
from ampfix.analysis.values.abstract import Key, Path, Wildcard

_Loop = ast.For | ast.comprehension


def _loop_of(variable: ast.AST) -> ast.AST | None:
    """The loop that gives `variable` its values."""
    bindings = definitions(variable) if isinstance(variable, ast.Name) else []
    if len(bindings) != 1:
        return None
    holder = next(
        (above for above in ancestors(bindings[0]) if not isinstance(above, ast.Tuple)), None
    )
    return holder if isinstance(holder, _Loop) else None


class LoopKeys:
    """The keys under which a followed value went into loops, and so comes out of them again."""

    def __init__(self) -> None:
        self._keys: dict[ast.AST | None, dict[Key, None]] = defaultdict(dict)

    def _note(self, loop: ast.AST | None, path: Path) -> None:
        if isinstance(loop, _Loop) and path and isinstance(path[0], int | str):
            self._keys[loop][path[0]] = None

    def iterated(self, iterable: ast.AST, path: Path) -> None:
        self._note(parent(iterable), path)

    def looked_up(self, index: ast.AST, path: Path) -> None:
        self._note(_loop_of(index), path)

    def under(self, index: ast.AST) -> list[Key]:
        """The keys that a loop's variable `index` has when the followed value passes."""
        return list(self._keys[_loop_of(index)]) or [Wildcard.ANY]

    def within(self, listing: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> list[Key]:
        first, *others = listing.generators
        keys = [] if others or first.ifs else list(self._keys[first])
        return keys if keys and all(isinstance(key, int) for key in keys) else [Wildcard.ANY]
