"""From the operations that a run retried with other dtypes to the edits that do the same."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ampfix.analysis.frameworks.keras.positions import is_sum
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    brief,
    class_of,
    enclosing,
    function_of,
    last_name,
    parameters,
    parent,
    statement_of,
    text,
)
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.values import classes
from ampfix.analysis.values.calls import argument_for, callers
from ampfix.edits.expressions import append, wrap
from ampfix.edits.temporaries import Simple
from ampfix.errors import EditError
from ampfix.repair import casts, gradients
from ampfix.repair.code import Code, list_node, operand_node
from ampfix.repair.run_fixes import Change, RunFix, joined, wrapped
from ampfix.verify.operations import Operand, Retry, Seen
from ampfix.verify.runs import HALF, Crash, Run
from ampfix.verify.wording import magnitude

_EXACT_ENOUGH = {"bfloat16": (0.0, 16.0), "float16": (1e-4, 128.0)}
"""The sizes at which a value may be cast to half. Above, neighbours lie an eighth or more apart."""

_LONGEST_ERROR = 160


def _error(retry: Retry) -> str:
    summary = Crash(retry.type, retry.message).summary.rstrip(". ")
    return summary if len(summary) <= _LONGEST_ERROR else f"{summary[:_LONGEST_ERROR]}..."


def _named(operand: ast.expr) -> str:
    return f"`{brief(operand)}{'(...)' * isinstance(operand, ast.Call)}`"


def _is_tried(node: ast.AST) -> bool:
    return any(isinstance(above, ast.Try) and above.handlers for above in enclosing(node))


def _is_exact_enough(narrowing: Retry) -> bool:
    low, high = _EXACT_ENOUGH[str(narrowing.to)]
    return not narrowing.largest or low <= narrowing.largest <= high


def _entry(node: ast.expr) -> ast.expr:
    """The expression that a variable's value comes from, while there is only one way back."""
    passed = {node}
    while isinstance(node, ast.Name) and len(bindings := definitions(node)) == 1:
        binding, earlier = bindings[0], None
        if isinstance(above := parent(binding), ast.Assign) and above.targets == [binding]:
            earlier = above.value
        elif isinstance(binding, ast.arg) and (function := function_of(node)):
            frames = callers(function) if binding in parameters(function) else ()
            earlier = argument_for(frames[0], binding) if len(frames) == 1 else None
        if earlier is None or earlier in passed:
            break
        passed.add(node := earlier)
    return node


class Clashes:
    def __init__(self, code: Code, run: Run, casts_late: bool = False) -> None:
        self.code = code
        self.casts_late = casts_late
        self.retries = run.retries
        self.seen: Mapping[int, Seen] = run.operations
        uses = {(h.number, maker) for h in run.retries for o in h.operands for maker in o.makers}
        self._clashes_from = Counter(maker for _, maker in uses)

    def wrongly_narrowed(self) -> dict[int, Retry]:
        """The operations whose float32 operand is not fit for half, or has no dtype to match."""

        def is_fit(retry: Retry) -> bool:
            # One item of a list that is not written out cannot be cast alone.
            nodes = (operand_node(self.code.nodes[retry.number], o) for o in retry.operands)
            return all(nodes) and _is_exact_enough(retry)

        narrowed = (
            retry for retry in self.retries if retry.to in HALF and not self._is_store(retry)
        )
        return {h.number: h for h in narrowed if not (is_fit(h) and self._half_dtype(h))}

    def fixes(self, made: Collection[RunFix], unfit: Mapping[int, Retry]) -> list[RunFix]:
        """For each retried operand, the best fix that has not been made already."""
        found: list[RunFix] = []
        regions = {function_of(fix.at) for fix in made if fix.float32_operations}
        # Where a region has made the large values, its comment has said why.
        unfit = {n: h for n, h in unfit.items() if function_of(self.code.nodes[n]) not in regions}
        for retry in self.retries:
            is_tried = _is_tried(self.code.nodes[retry.number])
            for turn, options in enumerate(self._options(retry, unfit.get(retry.number))):
                with suppress(EditError):
                    if best := next((fix for fix in options if fix not in made), None):
                        key = retry.number, retry.to, turn
                        found.append(replace(best, retries=key, may_be_caught=is_tried))
        return list(dict.fromkeys(found))

    def _options(self, retry: Retry, unfit: Retry | None) -> Iterator[Iterator[RunFix]]:
        node = self.code.nodes[retry.number]
        if retry.kind == "fence":
            yield self._fences(retry, node)
        for operand in retry.operands if retry.kind != "fence" else ():
            if retry.kind == "axis":
                yield self._axes(retry, node, operand)
            elif retry.to in HALF or self._is_store(retry):
                yield self._matches(retry, node, operand)
            else:
                yield self._widenings(retry, node, operand, unfit)

    def _is_store(self, retry: Retry) -> bool:
        node = self.code.nodes[retry.number]
        name = last_name(node.func) if isinstance(node, ast.Call) else ""
        return retry.kind == "cast" and (isinstance(node, ast.Assign) or name.endswith("_"))

    def _half_dtype(self, retry: Retry) -> str:
        """Code for the dtype to cast to, which is float32 once mixed precision is off."""
        node, seen = self.code.nodes[retry.number], self.seen.get(retry.number, Seen())
        cast = {(operand.slot, operand.index) for operand in retry.operands}
        others = (o for o in seen.operands if o.dtype == retry.to and (o.slot, o.index) not in cast)
        for other in filter(None, (casts.variable(operand_node(node, o)) for o in others)):
            return f"{text(other)}.dtype"
        function = function_of(node)
        if function and (cls := class_of(function)) and classes.is_keras(cls):
            return "".join(f"{own.arg}.compute_dtype" for own in parameters(function)[:1])
        return ""

    def _matches(self, retry: Retry, node: ast.AST, operand: Operand) -> Iterator[RunFix]:
        given, dtype = operand_node(node, operand), self._half_dtype(retry)
        if given is None or not (dtype or retry.to == "float32"):
            return
        size = f", of up to {magnitude(retry.largest)}," if retry.largest else ""
        message = f"{operand.dtype} {_named(given)}{size} met {retry.to} ({_error(retry)})."
        places = [*self._definition(given, dtype), given]
        for place in places:
            change = casts.cast(place, operand.library, dtype)
            yield RunFix(change, place, f"{message} It is cast to match.", retry.number)

    def _definition(self, given: ast.expr, dtype: str) -> Iterator[ast.expr]:
        """The value of a local variable that clashes at each of its several uses."""
        bindings = definitions(given) if isinstance(given, ast.Name) else []
        assignment = parent(bindings[0]) if len(bindings) == 1 else None
        function = function_of(given)
        if not isinstance(assignment, ast.Assign) or function_of(assignment) is not function:
            return
        uses = reads(bindings[0])
        narrowed = [retry for retry in self.retries if retry.to in HALF]
        clashing = {
            operand_node(self.code.nodes[h.number], o) for h in narrowed for o in h.operands
        }
        is_known = function and dtype.partition(".")[0] in (p.arg for p in parameters(function)[:1])
        if len(uses) > 1 and clashing.issuperset(uses) and is_known:
            yield assignment.value

    def _sources(self, operand: Operand, is_hidden: bool) -> Iterator[ast.expr]:
        """Where to cast a value once for all its uses. Such an operation gives no other dtype."""
        makers = [n for n in operand.makers if self.seen.get(n, Seen()).gave == {operand.dtype}]
        if operand.dtype == "float64":
            makers = [n for n in makers[:1] if not (self.seen[n].operands or self.casts_late)]
        else:
            shared = max((self._clashes_from[number] for number in makers), default=0)
            makers = [n for n in reversed(makers) if self._clashes_from[n] == shared]
            makers = makers if shared > 1 or is_hidden else []
        nodes = (self.code.nodes[number] for number in makers if self.seen[number].library)
        yield from [node for node in nodes if isinstance(node, ast.expr)][:1]

    def _varying_dtype(self, retry: Retry, cast: Operand) -> str:
        """Code for the other operand's dtype, if that is half for some callers and not for all."""
        node, seen = self.code.nodes[retry.number], self.seen.get(retry.number, Seen())
        others = [o for o in seen.operands if (o.slot, o.index) != (cast.slot, cast.index)]
        for other in others:
            if other.dtype == cast.dtype and replace(other, dtype=str(retry.to)) in others:
                for variable in self._variables(operand_node(node, other)):
                    return f"{text(variable)}.dtype"
        return ""

    def _variables(self, node: ast.expr | None) -> Iterator[ast.expr]:
        """Those within an expression that had its dtype in each run."""
        if found := casts.variable(node):
            yield found
        elif node and (seen := self.seen.get(self.code.numbers.get(node, -1))) and not seen.layers:
            for operand in seen.operands:
                if all(replace(operand, dtype=dtype) in seen.operands for dtype in seen.gave):
                    yield from self._variables(operand_node(node, operand))

    def _summed(self, node: ast.expr) -> ast.expr | None:
        """The half tensor that an expression adds up. A cast of the sum would come too late."""
        has_sum = False
        while (seen := self.seen.get(self.code.numbers.get(node, -1))) and not seen.layers:
            halves = [operand_node(node, o) for o in seen.operands if o.dtype in HALF]
            is_plain = len(seen.operands) == 1 and operations.operands(node, None)
            if not (is_plain and halves and halves[0]):
                break
            has_sum |= is_sum(node, None)
            node = halves[0]
        return node if has_sum else None

    def _widenings(
        self, retry: Retry, node: ast.AST, operand: Operand, unfit: Retry | None
    ) -> Iterator[RunFix]:
        yield from gradients.custom_function(
            node, self.seen.get(retry.number, Seen()), _error(retry)
        )
        given = operand_node(node, operand)
        name = _named(given) if given else "data"
        user = f"`{brief(node)}`" if isinstance(node, ast.Call) else "an operator"
        message = (
            f"{operand.dtype} {name} made {user} fail ({_error(retry)}). It is cast to float32."
        )
        note = Change()
        if unfit and unfit.largest and given and not _is_exact_enough(unfit):
            why = f"values of up to {magnitude(unfit.largest)} are not exact enough in {unfit.to}"
            message += f" The other side stays float32: {why}."
            note = casts.commented(statement_of(given), why)
        sources = self._sources(operand, given is None) if not note else ()
        summed = self._summed(given) if given and operand.library != "torch" else None
        entry = _entry(given) if given and operand.dtype == "float64" else None
        for place in filter(None, (*sources, entry, summed, given)):
            dtype = self._varying_dtype(retry, operand) if place is given else ""
            if dtype or place is not given:
                change = casts.cast(place, operand.library, dtype)
            else:
                change = casts.widened(given, operand, self.seen.get(retry.number, Seen()))
            is_float64 = operand.dtype == "float64"
            yield RunFix(change + note, place, message, changes_float32=is_float64)
        if given is None and (items := list_node(node, operand)):
            yield RunFix(casts.cast_each(items, operand.library), items, message)

    def _fences(self, retry: Retry, node: ast.AST) -> Iterator[RunFix]:
        statement, seen = statement_of(node), self.seen.get(retry.number, Seen())
        if not isinstance(statement, Simple):
            return
        given = [(operand_node(node, operand), operand) for operand in retry.operands]
        widened = joined(casts.cast(part, o.library) for part, o in given if part)
        why = f"`{brief(node)}` does not run under autocast"
        tensors = [operand_node(node, operand) for operand in seen.operands]
        if "ONEDNN" in retry.message:  # Other devices have their own kernels, and stay in half.
            why = f"some CPUs have no half kernel for `{brief(node)}`"
            fence = casts.fenced_on_cpus(statement, why)
        else:
            fence = casts.fenced([statement], tensors, seen.device or "cpu", why)
        message = f"{why} ({_error(retry)}). It runs in float32."
        yield RunFix(
            fence + widened, statement, message, float32_operations=frozenset([retry.number])
        )

    def _axes(self, retry: Retry, node: ast.AST, operand: Operand) -> Iterator[RunFix]:
        if (given := operand_node(node, operand)) is None:
            return
        if operand.library:
            edits = append(given, "[None]" if retry.to == 0 else "[..., None]")
        else:
            edits = wrap(given, "[[index] for index in (", ")]")
        message = f"The index `{brief(given)}` lacked an axis ({_error(retry)}), and gets it."
        yield RunFix(wrapped(given, edits), given, message, changes_float32=True)
