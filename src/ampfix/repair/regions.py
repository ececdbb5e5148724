"""Float32 regions round a statement that goes wrong in half, from the smallest up."""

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
    parameters,
    parent,
    scope_of,
    statement_of,
    walk_running,
)
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.calls import argument_for, callers
from ampfix.analysis.values.origins import api
from ampfix.edits import rename
from ampfix.edits.casts import float32_name
from ampfix.edits.expressions import as_operand, replace
from ampfix.edits.temporaries import Simple
from ampfix.errors import EditError
from ampfix.repair import casts
from ampfix.repair.code import Code, operand_node
from ampfix.repair.run_fixes import Change, RunFix, edited, joined
from ampfix.verify.operations import Operand, Seen
from ampfix.verify.probe.variants import RECEIVER
from ampfix.verify.runs import HALF

_DEPTH = 3
"""How many assignments a region reaches back, before it takes in all that lead to the fault."""

_CONVERSIONS = ("cast", "to", "type", "type_as", "astype", "half", "bfloat16")

_IN_PLACE = re.compile(r"^assign|[a-z]_$")

_Use = tuple[ast.expr, Operand, Seen]
"""An operand's expression, what it was, and all the runs of its operation."""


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
    def __init__(self, code: Code, seen: Mapping[int, Seen]) -> None:
        self.code = code
        self.seen = seen

    def around(self, statement: ast.stmt, why: str, evidence: str) -> Iterator[RunFix]:
        """For a simple statement, or else for all that a function or a block holds."""
        if isinstance(statement, Simple):
            regions: list[list[ast.stmt]] = [[statement]]
            while (wider := _feeding(regions[-1])) != regions[-1]:
                regions.append(wider)
            regions[_DEPTH:] = regions[_DEPTH:][-1:]
        else:
            body = statement.body if isinstance(statement, Def) else [statement]
            regions = [[n for part in body for n in walk_running(part) if isinstance(n, Simple)]]
        every = {name for seen in self.seen.values() for name in seen.layers}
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
        """It takes in the calls of the torch `layers`, and with `with_calls` those of other
        libraries' functions, which may hold a matmul.

        A cast to half whose result leaves the region stays: in the statements `ends`, or in all.
        """
        inside = {
            node: seen
            for number, node in self.code.operations_in(region)
            if (seen := self.seen.get(number))
            and (not seen.layers or (not seen.layers.isdisjoint(layers) and seen.under_autocast))
            and any("float" in dtype or dtype == "bool" for dtype in seen.gave)
        }
        has_layer = any(seen.layers for seen in inside.values())
        lowered = [
            node
            for node, seen in inside.items()
            if _is_lowered(node, seen) or (with_calls and _is_foreign(node, seen))
        ]
        calls = [] if has_layer else self._beside_layers(lowered)
        fences = in_order({statement_of(node) for node in lowered if node not in calls})
        # With autocast off, a layer that is called in the same statement needs float32 too.
        for number, node in self.code.operations_in(fences):
            if number in self.seen and self.seen[number].layers:
                inside[node] = self.seen[number]
        once = _cast_once([pair for n in inside for pair in _half_operands(n, inside)], fences)
        changes = {
            node: self._widened(node, inside, once, ends is None or statement_of(node) in ends)
            for node in inside
        }
        for call in calls:
            changes[call] += casts.fenced_call(
                call, _tensors(call, inside), inside[call].device or "cpu"
            )
        touched = in_order({*fences, *(statement_of(node) for node in changes if changes[node])})
        if not touched:
            return
        change = Change() if touched[0] in fences else casts.commented(touched[0], why)
        for block in _neighbours(fences):
            own = [node for node in lowered if statement_of(node) is block[0]]
            nodes = (node for _, node in self.code.operations_in(block[:1]) if node in inside)
            tensors = [tensor for node in (*own, *nodes) for tensor in _tensors(node, inside)]
            device = inside[own[0]].device or "cpu"
            change += casts.fenced(block, tensors, device, why if block[0] is touched[0] else "")
        count = f"{len(touched)} statements are" if touched[1:] else "This statement is"
        yield RunFix(
            change + joined(changes.values()),
            touched[0],
            f"{evidence}. {count} kept in float32.",
            float32_operations=frozenset(self.code.numbers[node] for node in inside),
        )

    def _beside_layers(self, lowered: Sequence[ast.AST]) -> list[ast.Call]:
        """The calls that are fenced alone, since a layer in their statement can stay in half."""
        whole = {statement_of(node) for node in lowered if not isinstance(node, ast.Call)}

        def calls_layer(statement: ast.stmt) -> bool:
            numbers = (number for number, _ in self.code.operations_in([statement]))
            return any(self.seen.get(number, Seen()).layers for number in numbers)

        calls = (node for node in lowered if isinstance(node, ast.Call))
        return [c for c in calls if statement_of(c) not in whole and calls_layer(statement_of(c))]

    def _widened(
        self,
        node: ast.AST,
        inside: Mapping[ast.AST, Seen],
        once: Mapping[ast.expr, Change],
        is_end: bool,
    ) -> Change:
        """Cast the half operands that come from outside, and ask for no half result."""
        seen, change = inside[node], Change()
        is_half_source = bool(seen.gave & set(HALF)) and (not is_end or _is_used(node, inside))
        if isinstance(node, ast.Call) and is_half_source:
            change = _asking_for_float32(node, seen)
        for given, operand, _ in _half_operands(node, inside):
            change += once.get(given) or casts.widened(given, operand, seen)
        if _is_conversion(node) and is_half_source and not change:
            assert isinstance(node, ast.Call)
            change += casts.cast(node, seen.library)
        return change


def _is_conversion(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in _CONVERSIONS


def _asking_for_float32(call: ast.Call, seen: Seen) -> Change:
    """A cast of a conversion's result would come too late, so the conversion itself changes."""
    method, given = last_name(call.func), arguments(call)
    named = (
        a for a in given if is_simple(a) and last_name(a).endswith(("dtype", "float16", "half"))
    )
    dtype = argument(call, None, "dtype") or next(named, None)
    if method in ("half", "bfloat16") and not given:
        return edited(rename(call.func, {method: "float"}))
    if not (dtype or (_is_conversion(call) and call.args)):
        return Change()
    name, last = float32_name(call, seen.library), len(call.args) - 1
    is_like_tensor = any(operand.slot == last for operand in seen.operands)
    if not dtype and method in ("to", "type_as") and is_like_tensor:
        like = f"{as_operand(call.args[last])}.device, {name.text}"
        return edited(rename(call.func, {method: "to"}), replace(call.args[last], like), name.edits)
    return edited(replace(dtype or call.args[last], name.text), name.edits)


def _half_operands(node: ast.AST, inside: Mapping[ast.AST, Seen]) -> Iterator[_Use]:
    """Those that come from outside the region."""
    operands = inside[node].operands
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
        # torch promotes the other side of an operator, once a side with any axes is float32.
        sides = filter(None, (operand_node(node, o) for o in operands if o.library == "torch"))
        if any(all(m in inside and not inside[m].is_scalar for m in _makers(s)) for s in sides):
            return
    if isinstance(node, ast.Call) and _IN_PLACE.search(last_name(node.func)):
        operands = [o for o in operands if o.slot != RECEIVER]  # A cast would change a copy.
    for operand in () if _is_conversion(node) else operands:
        given = operand_node(node, operand)
        if given and operand.dtype in HALF and not _comes_from(given, inside):
            yield given, operand, inside[node]


def _cast_once(operands: Sequence[_Use], fences: Collection[ast.stmt]) -> dict[ast.expr, Change]:
    """One new binding serves a local variable that only the region reads, and several times."""
    inside, found = {given for given, _, _ in operands}, dict[ast.expr, Change]()
    for name, operand, seen in operands:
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
        if is_local and is_together and is_same and first not in fences:
            found[name] = casts.widened(uses[0], operand, seen, rebinds=True)
    return found


def _is_lowered(node: ast.AST, seen: Seen) -> bool:
    """Whether autocast runs an operation in half, whatever its operands are."""
    if not (seen.under_autocast and seen.gave & set(HALF)):
        return False
    if seen.layers or isinstance(getattr(node, "op", None), ast.MatMult):
        return True
    found = operation(node)
    if record := found and found.record:
        return "half" in record.autocast.values()
    return (
        bool(seen.operands)
        and not _is_conversion(node)
        and all(o.dtype not in HALF for o in seen.operands)
    )


def _is_foreign(node: ast.AST, seen: Seen) -> bool:
    """Whether torch's tensors go to a function that is neither torch's nor the user's."""
    given = (o for o in seen.operands if o.library == "torch")
    is_function = {operand.slot == RECEIVER for operand in given} == {False}
    is_unknown = isinstance(node, ast.Call) and not api(node).startswith("torch.")
    return seen.under_autocast and is_function and is_unknown and not seen.layers


def _tensors(node: ast.AST, inside: Mapping[ast.AST, Seen]) -> Iterator[ast.expr]:
    """An operation's operands, and then theirs."""
    given = list(filter(None, (operand_node(node, o) for o in inside[node].operands)))
    yield from given
    for operand in (operand for operand in given if operand in inside):
        yield from _tensors(operand, inside)


def _source(node: ast.AST) -> ast.AST:
    while isinstance(node, ast.Subscript | ast.UnaryOp) or last_name(node) in ("T", "mT"):
        node = node.operand if isinstance(node, ast.UnaryOp) else node.value  # type: ignore[attr-defined]
    return node


def _local_makers(node: ast.AST) -> list[ast.AST]:
    node = _source(node)
    if not isinstance(node, ast.Name):
        return [node]
    found: list[ast.AST] = []
    for binding in definitions(node):
        statement = statement_of(binding) if isinstance(binding, ast.Name) else binding
        found.append(_source(statement.value) if isinstance(statement, ast.Assign) else statement)
    return found or [node]


def _makers(node: ast.AST) -> list[ast.AST]:
    """The operations that give an expression its value, in its function and in the callers."""
    found: list[ast.AST] = []
    for maker in _local_makers(node):
        function = function_of(node) if isinstance(maker, ast.arg) else None
        frames = callers(function) if function and maker in parameters(function) else ()
        given = [argument_for(frame, maker) for frame in frames if isinstance(maker, ast.arg)]
        found += [each for value in given for each in _local_makers(value or maker)] or [maker]
    return found


def _comes_from(node: ast.AST, inside: Mapping[ast.AST, Seen]) -> bool:
    """A number, from which a sum starts, takes the dtype of what is added, and has no `.float`."""
    makers = [maker for maker in _makers(node) if not isinstance(maker, ast.Constant)]
    return all(maker in inside for maker in makers)


def _is_used(node: ast.AST, inside: Mapping[ast.AST, Seen]) -> bool:
    """Whether the region goes on computing with a result. A last cast to half stays."""
    given = (operand_node(user, o) for user, seen in inside.items() for o in seen.operands)
    return any(node in _makers(operand) for operand in given if operand)


def _neighbours(statements: Sequence[ast.stmt]) -> Iterator[list[ast.stmt]]:
    def run_of(entry: tuple[int, ast.stmt]) -> tuple[int, int]:
        block = block_of(entry[1])
        return id(block), block.index(entry[1]) - entry[0]

    for _, entries in groupby(enumerate(statements), run_of):
        yield [statement for _, statement in entries]
