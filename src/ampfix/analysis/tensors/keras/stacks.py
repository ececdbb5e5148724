"""The order of the layers in a `Sequential` (a stack), however they were added."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from ampfix.analysis.syntax.control_flow import are_exclusive, branches_to
from ampfix.analysis.syntax.nodes import (
    Loop,
    ancestors,
    argument,
    contains,
    function_of,
    method_call_on,
    module_of,
    position,
)
from ampfix.analysis.values import containers, members
from ampfix.analysis.values.abstract import AllocationSite, Frame
from ampfix.analysis.values.flow import Use, uses
from ampfix.analysis.values.frames import chain
from ampfix.analysis.values.origins import origin


@dataclass(frozen=True, slots=True)
class Entry:
    """An expression that adds a layer to a stack. `layer` is None for a change that is unknown."""

    layer: ast.expr | None
    frame: Frame | None
    call_chain: tuple[ast.AST, ...]
    """The calls that lead to the addition, from the stack's own function down into helpers."""
    repeated: bool = False
    """Whether a loop or a comprehension adds it."""


def entries(model: ast.Call | ast.ClassDef, initial: ast.expr | None) -> list[Entry]:
    """Everything that is put into a `Sequential`, in the order of the source."""
    found = list(listed_entries(initial, None, model)) if initial else []
    if isinstance(model, ast.ClassDef):
        adds = members.accesses(model, "add")
        own: Sequence[Use] = [u.at(u.node.value) for u in adds if isinstance(u.node, ast.Attribute)]
    else:
        own = uses(model)
    return found + _added(own, "add", model)


def listed_entries(listed: ast.expr, frame: Frame | None, at: ast.AST) -> Iterator[Entry]:
    for value in origin(listed, frame):
        if not isinstance(value, AllocationSite) or not containers.is_container(value):
            yield Entry(None, frame, (at,))
            continue
        match node := value.node:
            case ast.List() | ast.Tuple():
                for element in node.elts:
                    if isinstance(element, ast.Starred):
                        yield from listed_entries(element.value, value.frame, element)
                    else:
                        yield Entry(element, value.frame, (element,))
            case ast.BinOp(op=ast.Add()):
                yield from listed_entries(node.left, value.frame, node.left)
                yield from listed_entries(node.right, value.frame, node.right)
            case ast.AugAssign(op=ast.Add()):
                yield from listed_entries(node.value, value.frame, node)
            case ast.ListComp() | ast.GeneratorExp():
                yield Entry(node.elt, value.frame, (node,), repeated=True)
            case ast.Call(args=[]):
                pass
            case _:
                yield Entry(None, frame, (node,))
        yield from _added(uses(node), "append", node)


def _added(found: Sequence[Use], adder: str, stack: ast.AST) -> list[Entry]:
    added = []
    for use in found:
        name, call = method_call_on(use.node) or ("", None)
        if use.path or call is None:
            continue
        call_chain = (*reversed([frame.call for frame in chain(use.frame) if frame.call]), call)
        loops = (a for node in call_chain for a in ancestors(node) if isinstance(a, Loop))
        repeated = any(not contains(loop, stack) for loop in loops)
        if name == adder:
            added.append(Entry(argument(call, 0, "layer"), use.frame, call_chain, repeated))
        elif name == "extend" and call.args:
            added += listed_entries(call.args[0], use.frame, call)
        elif name == "pop":
            added.append(Entry(None, use.frame, call_chain))
    owner = function_of(stack)
    return sorted(
        dict.fromkeys(added),
        key=lambda entry: (
            function_of(entry.call_chain[0]) is not owner,
            [*map(position, entry.call_chain)],
        ),
    )


def last_entries(found: Sequence[Entry], before: Entry | None = None) -> list[Entry]:
    """The entries that come last on some path through the code, or last before `before`."""
    if before is not None:
        earlier = found[: found.index(before)]
        found = [e for e in earlier if not are_exclusive(e.call_chain[0], before.call_chain[0])]
    later = ((found[n] for n in range(start, len(found))) for start in count(1))
    return [entry for entry in found if not _is_always_followed(entry, next(later))]


def _branches(call_chain: Sequence[ast.AST]) -> list[tuple[ast.AST, bool]]:
    """The branches that must be taken for an entry to be added, outermost first."""
    return [branch for node in call_chain for branch in branches_to(node)]


def _is_always_followed(entry: Entry, later: Iterable[Entry]) -> bool:
    """Whether another layer is always added after `entry`."""
    own = set(_branches(entry.call_chain))
    here = module_of(entry.call_chain[0])
    conditions = []
    for other in later:
        if not are_exclusive(entry.call_chain[0], other.call_chain[0]):
            taken = _branches(other.call_chain)
            conditions.append([b for b in taken if b not in own and module_of(b[0]) is here])
            if not conditions[-1]:
                break
    return _cover_all_paths(conditions)


def _cover_all_paths(conditions: list[list[tuple[ast.AST, bool]]]) -> bool:
    """Whether, on every path, all the branches of at least one condition are taken."""
    if any(not condition for condition in conditions):
        return True
    for fork in dict.fromkeys(condition[0][0] for condition in conditions):
        sides = (
            [c[1:] for c in conditions if c[0] == (fork, side)] or _raising_branch(fork, side)
            for side in (True, False)
        )
        if all(map(_cover_all_paths, sides)):
            return True
    return False


def _raising_branch(fork: ast.AST, side: bool) -> list[list[tuple[ast.AST, bool]]]:
    """A branch that ends in `raise` counts as covered."""
    block = getattr(fork, "body" if side else "orelse")
    return [[]] if isinstance(block, list) and block and isinstance(block[-1], ast.Raise) else []
