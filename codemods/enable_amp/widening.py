"""Keeping half values inside their region: whatever is used afterwards is cast to float32."""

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
from ampfix.codemods.enable_amp.forwards import Block
from ampfix.codemods.enable_amp.networks import (
    applies_network,
    fill,
    is_loss_call,
    is_tensor_method,
    makes_distribution,
)
from ampfix.edits.casts import TORCH, Caster
from ampfix.edits.half_values import nested_caster
from ampfix.edits.statements import indent_step, insert_after
from ampfix.sources.source import Edit

_NO_FLOATS = words("item tolist shape size dim ndim numel device float int len print isnan")
_TENSOR_FIELDS = _NO_FLOATS | words("data T dtype numpy backward requires_grad")
_SEVERAL = re.compile(
    r"LSTM|GRU$|RNN$|Attention|models\.|\.(split|chunk|unbind|max|min|topk|sort)$"
)
_PASSING = words("detach data cpu")


def _ends_half(name: str) -> bool:
    """Whether an operation gives the same result, and no half one, for half as for float32."""
    record = ops.method("torch", name)
    return name in _NO_FLOATS or (record is not None and record.dtype in INTEGERS)


def _is_harmless(read: ast.AST) -> bool:
    above, passed = parent(read), passed_to(read)
    if isinstance(above, ast.Attribute) and above.attr in _PASSING:
        return _is_harmless(call_of(above) or above)
    is_item = isinstance(above, ast.Subscript) and above.value is read
    if above and (is_item or (_shows_container(read) and not call_of(above))):
        return _is_harmless(above)
    statement = statement_of(read)
    if isinstance(statement, ast.Expr) and any(map(steps.is_backward, own_calls(statement))):
        return True
    name = last_name(passed[0].func) if passed else getattr(above, "attr", "")
    return _ends_half(name) or isinstance(above, ast.Compare | ast.FormattedValue)


def _shows_float(read: ast.AST, is_whole: bool) -> bool:
    """Whether a use shows a float tensor. A network's whole result is one if it is any tensor."""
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


def _shows_container(read: ast.AST) -> bool:
    """Whether a use is one that no tensor has, as `outputs.logits` and `losses["total"]` are."""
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
    if record is None or record.dtype != "same" or _SEVERAL.search(name):
        return False
    return "int64" in record.refuses or record.exceptions.get("int64") in FLOATS


def _may_be_several(value: Value) -> bool:
    """Whether what has a tensor's dtype may be a tuple of them, as a recurrent layer's state is."""
    if not (isinstance(value, AllocationSite) and isinstance(value.node, ast.Call)):
        return not isinstance(value, AllocationSite)
    names = [value.api, *map(library_name, origin(value.node.func, value.frame))]
    return any(_SEVERAL.search(name) for name in names)


def cast(uses: list[ast.expr], value: ast.expr | None) -> Caster | None:
    """`.float()` for a float tensor, nothing for what holds no floats, or else the helper.

    `value` is the expression that was assigned, unless it was unpacked.
    """
    answer = module_of(uses[0]).solver.answer(lambda: (dtype_of(uses[0]), origin(uses[0])))
    facts, values = ((), ()) if answer.cut_off else answer.read()
    if any(map(containers.is_container, values)) or any(map(_shows_container, uses)):
        return nested_caster(uses[0])
    if facts and all(fact.dtype in INTEGERS for fact in facts):
        return None
    is_known = (
        facts
        and not any(map(_may_be_several, values))
        and all(f.kind == "torch" and f.dtype in FLOATS and not f.listed for f in facts)
    )
    is_shown = any(_shows_float(use, value is not None) for use in uses)
    is_made = values and all(map(_is_float_tensor, values))
    if is_known or is_made or is_shown or isinstance(value, ast.BinOp):
        return TORCH
    return nested_caster(uses[0])


def in_place(value: ast.expr) -> list[Edit]:
    """Widen an expression where it stands."""
    how = cast([value], value)
    return how.around(value) if how else []


class Boundary:
    """The casts for some regions, whose results may pass from one to another as they are."""

    def __init__(self, code: list[ast.AST]) -> None:
        self.code = code
        self.values: dict[str, list[ast.expr]] = defaultdict(list)
        for target, value in _assignments(code):
            self.values[text(target)].append(value)
        for call in filter(None, (fill(n) for node in code for n in walk_running(node))):
            self.values[text(receiver(call) or call)] += call.args

    def _operands(self, node: ast.AST) -> Iterable[ast.AST]:
        if isinstance(node, ast.Name | ast.Attribute) and text(node) in self.values:
            return self.values[text(node)]
        if isinstance(node, ast.Call) and (is_loss_call(node) or _ends_half(last_name(node.func))):
            return ()
        if (
            isinstance(node, ast.Compare)
            or makes_distribution(node)
            or _ends_half(getattr(node, "attr", ""))
        ):
            return ()
        return (inner for inner in ast.iter_child_nodes(node) if hasattr(inner, "scope"))

    def may_be_half(self, value: ast.AST) -> bool:
        made = reachable([value], self._operands)
        answer = module_of(value).solver.answer(lambda: any(map(applies_network, made)))
        return bool(answer.cut_off or answer.read())

    def _leaks(self, uses: Iterable[ast.expr]) -> bool:
        outside = (use for use in uses if not any(contains(node, use) for node in self.code))
        return not all(map(_is_harmless, outside))

    def _kept(self, statement: ast.AST) -> list[ast.expr]:
        """What a statement returns, or puts in a distribution or a container that outlives it."""
        holder: ast.expr | None = None
        values: list[ast.expr] = []
        match statement:
            case ast.Return(value=ast.expr() as value):
                return [value]
            case ast.Assign(targets=[ast.Subscript(value=holder)]):
                is_container = any(map(containers.is_container, origin(holder)))
                values = [statement.value] if is_container else []
            case ast.Call() if makes_distribution(statement):
                return arguments(statement)
            case _ if call := fill(statement):
                holder, values = receiver(call), arguments(call)
        if isinstance(holder, ast.Name):
            return (
                values
                if self._leaks(reads_in(scope_of(holder).owner(holder.id), holder.id))
                else []
            )
        return values

    def kept_edits(self, code: Iterable[ast.AST], returns: bool = True) -> list[Edit]:
        nodes = (
            n for s in code for n in walk_running(s) if returns or not isinstance(n, ast.Return)
        )
        kept = (item for node in nodes for value in self._kept(node) for item in _items(value))
        return [edit for value in filter(self.may_be_half, kept) for edit in in_place(value)]

    def edits(self, region: Block) -> list[Edit]:
        edits = self.kept_edits(region)
        lines: dict[str, None] = {}
        for target, value in _assignments(region):
            statement, name = statement_of(target), text(target)
            uses = _uses(target)
            if isinstance(statement, ast.For) or not (
                self._leaks(uses) and self.may_be_half(value)
            ):
                continue
            if not (how := cast(uses, value if parent(target) is statement else None)):
                continue
            line = f"{name} = {how.text(name)}"
            edits += how.imports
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
    """Have the distributions that a network makes itself sample and score in float32."""
    functions = reachable(code, entered_functions)
    found: list[Edit] = []
    for function in (inner for inner in functions if isinstance(inner, Def)):
        boundary = Boundary(list(function.body))
        given = (
            a for call in own_calls(function) if makes_distribution(call) for a in arguments(call)
        )
        found += (edit for value in filter(boundary.may_be_half, given) for edit in in_place(value))
    return found
