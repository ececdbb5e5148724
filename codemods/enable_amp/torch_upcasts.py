"""Casts to float32 the half values that are used after their autocast region."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import ops
from ampfix.analysis.library.names import words
from ampfix.analysis.syntax.definitions import reads, reads_in
from ampfix.analysis.syntax.nodes import (
    Comprehension,
    Def,
    arguments,
    call_of,
    contains,
    enclosing,
    last_name,
    module_of,
    parent,
    passed_to,
    scope_of,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import FLOATS, INTEGERS
from ampfix.analysis.tensors.torch.operations import library_name
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import AllocationSite, Value
from ampfix.analysis.values.call_graph import entered_functions, own_calls
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.call_kinds import (
    applies_network,
    container_add,
    is_loss_call,
    is_tensor_method,
    makes_distribution,
)
from ampfix.codemods.enable_amp.forward_passes import Block
from ampfix.codemods.enable_amp.lookups import unless_cut_off
from ampfix.edits.casts import TORCH, Caster
from ampfix.edits.half_values import nested_caster
from ampfix.edits.statements import indent_step, insert_after
from ampfix.sources.source import Edit

_NO_FLOATS = words("item tolist shape size dim ndim numel device float int len print isnan")
_TENSOR_FIELDS = _NO_FLOATS | words("data T dtype numpy backward requires_grad")
_RETURNS_TUPLE = re.compile(
    r"LSTM|GRU$|RNN$|Attention|models\.|\.(split|chunk|unbind|max|min|topk|sort)$"
)
_DTYPE_PRESERVING = words("detach data cpu")


def _is_never_half(name: str) -> bool:
    """Whether an attribute or operation gives an integer or a Python value, never a half one."""
    record = ops.method("torch", name)
    return name in _NO_FLOATS or (record is not None and record.dtype in INTEGERS)


def _is_harmless(read: ast.AST) -> bool:
    """Whether a use works the same with a half value, so that it needs no cast."""
    above, passed = parent(read), passed_to(read)
    if isinstance(above, ast.Attribute) and above.attr in _DTYPE_PRESERVING:
        return _is_harmless(call_of(above) or above)
    is_item = isinstance(above, ast.Subscript) and above.value is read
    if above and (is_item or (_implies_container(read) and not call_of(above))):
        return _is_harmless(above)
    statement = statement_of(read)
    if isinstance(statement, ast.Expr) and any(map(steps.is_backward, own_calls(statement))):
        return True
    name = last_name(passed[0].func) if passed else getattr(above, "attr", "")
    return _is_never_half(name) or isinstance(above, ast.Compare | ast.FormattedValue)


def _implies_float(read: ast.AST, is_whole: bool) -> bool:
    """Whether a use implies a float tensor. `is_whole` means a network's entire result."""
    above, passed = parent(read), passed_to(read)
    name = above.attr if isinstance(above, ast.Attribute) and call_of(above) else ""
    if passed and passed[1] == 0:
        if is_loss_call(passed[0]):
            return True
        record = ops.find(api(passed[0]))
        name = record.short_name if record and not record.parameters[0].listed else ""
    if name in ("backward", "softmax", "log_softmax", "sigmoid", "mean"):
        return True
    return is_whole and (isinstance(above, ast.BinOp | ast.AugAssign) or is_tensor_method(name))


def _implies_container(read: ast.AST) -> bool:
    """Whether a use rules out a tensor, as `outputs.logits` and `losses["total"]` do."""
    match parent(read):
        case ast.Attribute(attr=name):
            return name == "values" or not (is_tensor_method(name) or name in _TENSOR_FIELDS)
        case ast.Subscript(slice=ast.Constant(value=str())):
            return True
    return False


def _is_float_tensor(value: Value) -> bool:
    """Whether an operation gives a float tensor whatever it is given, as a softmax does."""
    if not isinstance(value, AllocationSite):
        return False
    if isinstance(value.node, ast.BinOp):
        sides = (origin(side, value.frame) for side in (value.node.left, value.node.right))
        return any(side and all(map(_is_float_result, side)) for side in sides)
    return _is_float_result(value)


def _is_float_result(value: Value) -> bool:
    name = getattr(value, "api", "")
    record = ops.find(name) if name.startswith("torch.") else None
    if record is None or record.dtype != "same" or _RETURNS_TUPLE.search(name):
        return False
    return "int64" in record.refuses or record.exceptions.get("int64") in FLOATS


def _may_be_tuple(value: Value) -> bool:
    """Whether a value may be a tuple of tensors, as a recurrent layer's state is."""
    if not (isinstance(value, AllocationSite) and isinstance(value.node, ast.Call)):
        return not isinstance(value, AllocationSite)
    names = [value.api, *map(library_name, origin(value.node.func, value.frame))]
    return any(_RETURNS_TUPLE.search(name) for name in names)


def _caster_for(uses: list[ast.expr], value: ast.expr | None) -> Caster | None:
    """`.float()` for a float tensor, None for integers, and otherwise the `to_float32` helper.

    `value` is the expression that was assigned, unless it was unpacked.
    """
    answer = unless_cut_off(uses[0], lambda: (dtype_of(uses[0]), origin(uses[0])))
    facts, values = answer or ((), ())
    if any(map(containers.is_container, values)) or any(map(_implies_container, uses)):
        return nested_caster(uses[0])
    if facts and all(fact.dtype in INTEGERS for fact in facts):
        return None
    is_known = (
        facts
        and not any(map(_may_be_tuple, values))
        and all(f.kind == "torch" and f.dtype in FLOATS and not f.listed for f in facts)
    )
    is_implied = any(_implies_float(use, value is not None) for use in uses)
    is_always_float = values and all(map(_is_float_tensor, values))
    if is_known or is_always_float or is_implied or isinstance(value, ast.BinOp):
        return TORCH
    return nested_caster(uses[0])


def upcast(value: ast.expr) -> list[Edit]:
    """Cast an expression to float32 where it stands."""
    caster = _caster_for([value], value)
    return caster.around(value) if caster else []


class Boundary:
    """Finds the casts for a set of regions. A value that passes between them needs none."""

    def __init__(self, code: list[ast.AST]) -> None:
        self.code = code
        self.values: dict[str, list[ast.expr]] = defaultdict(list)
        for target, value in _assignments(code):
            self.values[text(target)].append(value)
        for call in filter(None, (container_add(n) for node in code for n in walk_running(node))):
            self.values[text(receiver(call) or call)] += call.args

    def _operands(self, node: ast.AST) -> Iterable[ast.AST]:
        if isinstance(node, ast.Name | ast.Attribute) and text(node) in self.values:
            return self.values[text(node)]
        if isinstance(node, ast.Compare) or (isinstance(node, ast.Call) and is_loss_call(node)):
            return ()
        name = last_name(node.func) if isinstance(node, ast.Call) else getattr(node, "attr", "")
        if _is_never_half(name) or makes_distribution(node):
            return ()
        return (inner for inner in ast.iter_child_nodes(node) if hasattr(inner, "scope"))

    def may_be_half(self, value: ast.AST) -> bool:
        sources = reachable([value], self._operands)
        return unless_cut_off(value, lambda: any(map(applies_network, sources))) is not False

    def _escapes(self, uses: Iterable[ast.expr]) -> bool:
        outside = (use for use in uses if not any(contains(node, use) for node in self.code))
        return not all(map(_is_harmless, outside))

    def _stored_values(self, statement: ast.AST) -> list[ast.expr]:
        """The values that a statement returns, or puts in a distribution or a lasting container."""
        container: ast.expr | None = None
        values: list[ast.expr] = []
        match statement:
            case ast.Return(value=ast.expr() as value):
                return [value]
            case ast.Assign(targets=[ast.Subscript(value=container)]):
                is_container = any(map(containers.is_container, origin(container)))
                values = [statement.value] if is_container else []
            case ast.Call() if makes_distribution(statement):
                return arguments(statement)
            case _ if call := container_add(statement):
                container, values = receiver(call), arguments(call)
        if isinstance(container, ast.Name):
            uses = reads_in(scope_of(container).owner(container.id), container.id)
            return values if self._escapes(uses) else []
        return values

    def escaping_casts(self, code: Iterable[ast.AST], returns: bool = True) -> list[Edit]:
        nodes = (
            n for s in code for n in walk_running(s) if returns or not isinstance(n, ast.Return)
        )
        escaping = (
            item for node in nodes for value in self._stored_values(node) for item in _items(value)
        )
        return [edit for value in filter(self.may_be_half, escaping) for edit in upcast(value)]

    def edits(self, region: Block) -> list[Edit]:
        edits = self.escaping_casts(region)
        lines: dict[str, None] = {}
        for target, value in _assignments(region):
            statement, name = statement_of(target), text(target)
            uses = _uses(target)
            if isinstance(statement, ast.For) or not (
                self._escapes(uses) and self.may_be_half(value)
            ):
                continue
            if not (caster := _caster_for(uses, value if parent(target) is statement else None)):
                continue
            line = f"{name} = {caster.text(name)}"
            edits += caster.imports
            inner = (
                above for above in enclosing(statement) if any(contains(s, above) for s in region)
            )
            if isinstance(statement, ast.AugAssign) or all(isinstance(n, ast.With) for n in inner):
                lines[line] = None
            else:  # The name may be unbound at the end of the region.
                edits += insert_after(statement, [indent_step(region[0]) + line])
        return [*edits, *(insert_after(region[-1], list(lines)) if lines else ())]


def _items(value: ast.expr) -> list[ast.expr]:
    return getattr(value, "elts", None) or (
        value.values if isinstance(value, ast.Dict) else [value]
    )


def _assignments(code: Iterable[ast.AST]) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in (inner for outer in code for inner in walk_running(outer)):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            statement = statement_of(node)
            value = getattr(statement, "value", None) or getattr(statement, "iter", None)
            if value and not isinstance(scope_of(node).node, Comprehension):
                yield node, value


def _uses(target: ast.expr) -> list[ast.expr]:
    if not isinstance(target, ast.Attribute):
        return list(reads(target))
    project = module_of(target).project
    modules = project.modules(project.mentioning(target.attr))
    found = (node for module in modules for node in module.attributes.get(target.attr, ()))
    loads = [node for node in found if isinstance(node.ctx, ast.Load) and not call_of(node)]
    return sorted(loads, key=lambda node: text(node) != text(target))


def inner_distributions(code: Iterable[ast.AST]) -> list[Edit]:
    """Cast the parameters of the distributions that a network creates itself."""
    functions = reachable(code, entered_functions)
    found: list[Edit] = []
    for function in (inner for inner in functions if isinstance(inner, Def)):
        boundary = Boundary(list(function.body))
        given = (
            a for call in own_calls(function) if makes_distribution(call) for a in arguments(call)
        )
        found += (edit for value in filter(boundary.may_be_half, given) for edit in upcast(value))
    return found
