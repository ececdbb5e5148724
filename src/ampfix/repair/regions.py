"""Builds float32 regions round a statement that goes wrong in half, from the smallest up."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby

from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    arguments,
    block_of,
    function_of,
    is_simple,
    last_name,
    parent,
    scope_of,
    statement_of,
    walk_running,
)
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.origins import api
from ampfix.edits import rename
from ampfix.edits.casts import float32_name
from ampfix.edits.expressions import as_operand, replace
from ampfix.edits.temporaries import Simple
from ampfix.errors import EditError
from ampfix.repair import autocast_off, casts, comments
from ampfix.repair.code import Code, Traces, operand_node
from ampfix.repair.producers import producers_of
from ampfix.repair.run_fixes import Change, RunFix, edited, joined
from ampfix.verify.operations import Operand, OpTrace
from ampfix.verify.probe.variants import RECEIVER
from ampfix.verify.runs import HALF

_DEPTH = 3
"""How many assignments a region grows backwards, before it takes in all of them at once."""

_CONVERSIONS = ("cast", "to", "type", "type_as", "astype", "half", "bfloat16")

_IN_PLACE = re.compile(r"^assign|[a-z]_$")

_Use = tuple[ast.expr, Operand, OpTrace]
"""An operand's expression, its recorded facts, and the trace of its operation."""

_Region = Mapping[ast.AST, OpTrace]
"""The operations inside a float32 region."""


def _feeding(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The statements, and the assignments in their function whose variables they read."""
    found = list(statements)
    for name in (
        n for statement in statements for n in ast.walk(statement) if isinstance(n, ast.Name)
    ):
        is_read = isinstance(name.ctx, ast.Load) or isinstance(parent(name), ast.AugAssign)
        for binding in definitions(name) if is_read else ():
            if isinstance(binding, ast.Name) and function_of(binding) is function_of(name):
                found += [s for s in [statement_of(binding)] if isinstance(s, Simple)]
    return in_order(set(found))


class Regions:
    def __init__(self, code: Code, traces: Mapping[int, OpTrace]) -> None:
        self.code = code
        self.traces = Traces(code, traces)

    def around(self, statement: ast.stmt, why: str, evidence: str) -> Iterator[RunFix]:
        """The regions for a simple statement, or else for all of a function or a block."""
        if isinstance(statement, Simple):
            regions: list[list[ast.stmt]] = [[statement]]
            while (larger := _feeding(regions[-1])) != regions[-1]:
                regions.append(larger)
            regions[_DEPTH:] = regions[_DEPTH:][-1:]
        else:
            body = statement.body if isinstance(statement, Def) else [statement]
            regions = [[n for part in body for n in walk_running(part) if isinstance(n, Simple)]]
        every = {name for trace in self.traces.values() for name in trace.layers}
        for with_calls, layers in ((False, ()), (True, ()), (True, every)):
            for region in regions:
                with suppress(EditError):
                    yield from self.of(region, layers, why, evidence, with_calls)

    def of(
        self,
        region: Sequence[ast.stmt],
        layers: Collection[str],
        why: str,
        evidence: str,
        with_calls: bool = False,
        ends: Collection[ast.stmt] | None = None,
    ) -> Iterator[RunFix]:
        """The fix that keeps `region` in float32, if anything has to change for that.

        Calls of the torch `layers` are included. With `with_calls`, so are calls of other
        libraries' functions, which may contain a matmul. A cast to half whose result leaves the
        region is kept in the statements `ends`, or in all statements if that is None.
        """
        inside = {
            node: trace
            for number, node in self.code.operations_in(region)
            if (trace := self.traces.get(number))
            and (not trace.layers or (not trace.layers.isdisjoint(layers) and trace.under_autocast))
            and any("float" in dtype or dtype == "bool" for dtype in trace.result_dtypes)
        }
        has_layer = any(trace.layers for trace in inside.values())
        half_ops = [
            node
            for node, trace in inside.items()
            if _runs_in_half(node, trace) or (with_calls and _is_third_party_call(node, trace))
        ]
        calls = [] if has_layer else self._calls_beside_layers(half_ops)
        no_autocast = in_order({statement_of(node) for node in half_ops if node not in calls})
        # With autocast off, a layer that is called in the same statement needs float32 too.
        for number, node in self.code.operations_in(no_autocast):
            if self.traces[number].layers:
                inside[node] = self.traces[number]
        once = _cast_once([pair for n in inside for pair in _half_operands(n, inside)], no_autocast)
        changes = {
            node: self._upcast(node, inside, once, ends is None or statement_of(node) in ends)
            for node in inside
        }
        for call in calls:
            changes[call] += autocast_off.for_call(
                call, _tensors(call, inside), inside[call].device or "cpu"
            )
        touched = in_order(
            {*no_autocast, *(statement_of(node) for node in changes if changes[node])}
        )
        if not touched:
            return
        change = Change() if touched[0] in no_autocast else comments.commented(touched[0], why)
        for block in _consecutive_groups(no_autocast):
            own = [node for node in half_ops if statement_of(node) is block[0]]
            nodes = (node for _, node in self.code.operations_in(block[:1]) if node in inside)
            tensors = [tensor for node in (*own, *nodes) for tensor in _tensors(node, inside)]
            device = inside[own[0]].device or "cpu"
            change += autocast_off.for_statements(
                block, tensors, device, why if block[0] is touched[0] else ""
            )
        count = f"{len(touched)} statements are" if touched[1:] else "This statement is"
        yield RunFix(
            change + joined(changes.values()),
            touched[0],
            f"{evidence}. {count} kept in float32.",
            float32_operations=frozenset(self.code.numbers[node] for node in inside),
        )

    def _calls_beside_layers(self, half_ops: Sequence[ast.AST]) -> list[ast.Call]:
        """The calls to put under their own `autocast`, so that a layer beside them stays half."""
        whole = {statement_of(node) for node in half_ops if not isinstance(node, ast.Call)}
        calls = (n for n in half_ops if isinstance(n, ast.Call) and statement_of(n) not in whole)
        return [call for call in calls if self.traces.layers_called_in(statement_of(call))]

    def _upcast(
        self, node: ast.AST, inside: _Region, once: Mapping[ast.expr, Change], is_end: bool
    ) -> Change:
        """Cast the half operands that come from outside the region, and ask for no half result."""
        trace, change = inside[node], Change()
        gives_half = bool(trace.result_dtypes & set(HALF)) and (
            not is_end or _is_used(node, inside)
        )
        if isinstance(node, ast.Call) and gives_half:
            change = _asking_for_float32(node, trace)
        for given, operand, _ in _half_operands(node, inside):
            change += once.get(given) or casts.upcast(given, operand, trace)
        if _is_conversion(node) and gives_half and not change:
            assert isinstance(node, ast.Call)
            change += casts.cast(node, trace.library)
        return change


def _is_conversion(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in _CONVERSIONS


def _asking_for_float32(call: ast.Call, trace: OpTrace) -> Change:
    """Change a conversion's dtype to float32. Casting its result would be too late."""
    method, given = last_name(call.func), arguments(call)
    named = (
        a for a in given if is_simple(a) and last_name(a).endswith(("dtype", "float16", "half"))
    )
    dtype = argument(call, None, "dtype") or next(named, None)
    if method in ("half", "bfloat16") and not given:
        return edited(rename(call.func, {method: "float"}))
    if not (dtype or (_is_conversion(call) and call.args)):
        return Change()
    name, last = float32_name(call, trace.library), len(call.args) - 1
    is_like_tensor = any(operand.slot == last for operand in trace.operands)
    if not dtype and method in ("to", "type_as") and is_like_tensor:
        like = f"{as_operand(call.args[last])}.device, {name.text}"
        return edited(rename(call.func, {method: "to"}), replace(call.args[last], like), name.edits)
    return edited(replace(dtype or call.args[last], name.text), name.edits)


def _half_operands(node: ast.AST, inside: _Region) -> Iterator[_Use]:
    """The half operands of an operation that come from outside the region."""
    operands = inside[node].operands
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
        # torch promotes the other operand if one is float32 and not zero-dimensional.
        sides = filter(None, (operand_node(node, o) for o in operands if o.library == "torch"))
        if any(
            all(m in inside and not inside[m].is_scalar for m in producers_of(s)) for s in sides
        ):
            return
    if isinstance(node, ast.Call) and _IN_PLACE.search(last_name(node.func)):
        operands = [o for o in operands if o.slot != RECEIVER]  # A cast would change a copy.
    for operand in () if _is_conversion(node) else operands:
        given = operand_node(node, operand)
        if given and operand.dtype in HALF and not _comes_from(given, inside):
            yield given, operand, inside[node]


def _cast_once(
    operands: Sequence[_Use], no_autocast: Collection[ast.stmt]
) -> dict[ast.expr, Change]:
    """Cast a local variable once, if only the region reads it and does so several times."""
    inside, found = {given for given, _, _ in operands}, dict[ast.expr, Change]()
    for name, operand, trace in operands:
        if not isinstance(name, ast.Name):
            continue
        bindings = definitions(name)
        uses = in_order({read for binding in bindings for read in reads(binding)})
        if not uses[1:] or not inside.issuperset(uses):
            continue
        first = statement_of(uses[0])
        is_local = all(scope_of(node) is scope_of(first) for node in (*bindings, *uses))
        is_together = all(statement_of(use) in block_of(first) for use in uses)
        is_same = all(definitions(use) == bindings for use in uses)
        if is_local and is_together and is_same and first not in no_autocast:
            found[name] = casts.upcast(uses[0], operand, trace, rebinds=True)
    return found


def _runs_in_half(node: ast.AST, trace: OpTrace) -> bool:
    """Whether autocast runs an operation in half, whatever its operands are."""
    if not (trace.under_autocast and trace.result_dtypes & set(HALF)):
        return False
    if trace.layers or isinstance(getattr(node, "op", None), ast.MatMult):
        return True
    found = operation(node)
    if record := found and found.record:
        return record.is_lowered
    return (
        bool(trace.operands)
        and not _is_conversion(node)
        and all(o.dtype not in HALF for o in trace.operands)
    )


def _is_third_party_call(node: ast.AST, trace: OpTrace) -> bool:
    """Whether torch's tensors go to a function that is neither torch's nor the user's."""
    given = (o for o in trace.operands if o.library == "torch")
    is_function = {operand.slot == RECEIVER for operand in given} == {False}
    is_unknown = isinstance(node, ast.Call) and not api(node).startswith("torch.")
    return trace.under_autocast and is_function and is_unknown and not trace.layers


def _tensors(node: ast.AST, inside: _Region) -> Iterator[ast.expr]:
    """An operation's operands, and then theirs."""
    given = list(filter(None, (operand_node(node, o) for o in inside[node].operands)))
    yield from given
    for operand in (operand for operand in given if operand in inside):
        yield from _tensors(operand, inside)


def _comes_from(node: ast.AST, inside: _Region) -> bool:
    """Whether all of a value's producers are inside. A constant, such as a sum's 0, is ignored."""
    producers = [each for each in producers_of(node) if not isinstance(each, ast.Constant)]
    return all(producer in inside for producer in producers)


def _is_used(node: ast.AST, inside: _Region) -> bool:
    """Whether the region computes further with a result. If not, a cast to half stays."""
    given = (operand_node(user, o) for user, trace in inside.items() for o in trace.operands)
    return any(node in producers_of(operand) for operand in given if operand)


def _consecutive_groups(statements: Sequence[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Split statements into groups of consecutive ones."""

    def group_key(entry: tuple[int, ast.stmt]) -> tuple[int, int]:
        block = block_of(entry[1])
        return id(block), block.index(entry[1]) - entry[0]

    for _, entries in groupby(enumerate(statements), group_key):
        yield [statement for _, statement in entries]
