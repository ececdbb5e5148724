"""Turns the operations that a run retried with other dtypes into fixes that do the same."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ampfix.analysis.frameworks.keras.numerics import is_sum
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
from ampfix.analysis.values.calls import callers
from ampfix.analysis.values.signatures import argument_for
from ampfix.edits.expressions import append, wrap
from ampfix.edits.temporaries import Simple
from ampfix.errors import EditError
from ampfix.repair import autocast_off, casts, comments, gradients
from ampfix.repair.code import Code, Traces, list_node, operand_node
from ampfix.repair.run_fixes import Change, RunFix, joined, wrapped
from ampfix.verify.operations import Operand, Retry
from ampfix.verify.runs import HALF, Crash, Run
from ampfix.verify.wording import magnitude

_SAFE_RANGE = {"bfloat16": (0.0, 16.0), "float16": (1e-4, 128.0)}
"""The magnitudes that may be cast to half. Above them, the spacing is an eighth or more."""

_LONGEST_ERROR = 160


def _error(retry: Retry) -> str:
    summary = Crash(retry.type, retry.message).summary.rstrip(". ")
    return summary if len(summary) <= _LONGEST_ERROR else f"{summary[:_LONGEST_ERROR]}..."


def _quoted(operand: ast.expr) -> str:
    return f"`{brief(operand)}{'(...)' * isinstance(operand, ast.Call)}`"


def _is_in_try(node: ast.AST) -> bool:
    return any(isinstance(above, ast.Try) and above.handlers for above in enclosing(node))


def _is_in_safe_range(downcast: Retry) -> bool:
    low, high = _SAFE_RANGE[str(downcast.to)]
    return not downcast.largest or low <= downcast.largest <= high


def _unique_source(node: ast.expr) -> ast.expr:
    """The expression that a variable's value comes from, as far back as that is unambiguous."""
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
        self.traces = Traces(code, run.operations)
        uses = {(r.number, p) for r in run.retries for o in r.operands for p in o.producers}
        self._clashes_from = Counter(p for _, p in uses)

    def bad_downcasts(self) -> dict[int, Retry]:
        """The retries that cast to half an operand that is out of range or cannot be edited."""

        def is_safe(retry: Retry) -> bool:
            # An item of a list can be cast alone only if the list is a literal.
            nodes = (operand_node(self.code.nodes[retry.number], o) for o in retry.operands)
            return all(nodes) and _is_in_safe_range(retry)

        retries = (
            retry for retry in self.retries if retry.to in HALF and not self._is_store(retry)
        )
        return {r.number: r for r in retries if not (is_safe(r) and self._half_dtype(r))}

    def fixes(self, applied: Collection[RunFix], bad: Mapping[int, Retry]) -> list[RunFix]:
        """For each retried operand, the best fix that is not among those already `applied`."""
        found: list[RunFix] = []
        regions = {function_of(fix.at) for fix in applied if fix.float32_operations}
        # A function that has a float32 region already has a comment on its large values.
        bad = {n: r for n, r in bad.items() if function_of(self.code.nodes[n]) not in regions}
        for retry in self.retries:
            is_in_try = _is_in_try(self.code.nodes[retry.number])
            for index, options in enumerate(self._options(retry, bad.get(retry.number))):
                with suppress(EditError):
                    if best := next((fix for fix in options if fix not in applied), None):
                        key = retry.number, retry.to, index
                        found.append(replace(best, clash=key, may_be_caught=is_in_try))
        return list(dict.fromkeys(found))

    def _options(self, retry: Retry, bad_downcast: Retry | None) -> Iterator[Iterator[RunFix]]:
        node = self.code.nodes[retry.number]
        if retry.kind == "autocast-off":
            yield self._autocast_off_fixes(retry, node)
        for operand in retry.operands if retry.kind != "autocast-off" else ():
            if retry.kind == "axis":
                yield self._axis_fixes(retry, node, operand)
            elif retry.to in HALF or self._is_store(retry):
                yield self._matching_casts(retry, node, operand)
            else:
                yield self._upcasts(retry, node, operand, bad_downcast)

    def _is_store(self, retry: Retry) -> bool:
        node = self.code.nodes[retry.number]
        name = last_name(node.func) if isinstance(node, ast.Call) else ""
        return retry.kind == "cast" and (isinstance(node, ast.Assign) or name.endswith("_"))

    def _half_dtype(self, retry: Retry) -> str:
        """Code for the half dtype to cast to. It gives float32 when mixed precision is off."""
        node, trace = self.code.nodes[retry.number], self.traces[retry.number]
        cast = {(operand.slot, operand.index) for operand in retry.operands}
        others = (
            o for o in trace.operands if o.dtype == retry.to and (o.slot, o.index) not in cast
        )
        for other in filter(None, (casts.variable(operand_node(node, o)) for o in others)):
            return f"{text(other)}.dtype"
        function = function_of(node)
        if function and (cls := class_of(function)) and classes.is_keras(cls):
            return "".join(f"{own.arg}.compute_dtype" for own in parameters(function)[:1])
        return ""

    def _matching_casts(self, retry: Retry, node: ast.AST, operand: Operand) -> Iterator[RunFix]:
        given, dtype = operand_node(node, operand), self._half_dtype(retry)
        if given is None or not (dtype or retry.to == "float32"):
            return
        size = f", of up to {magnitude(retry.largest)}," if retry.largest else ""
        message = f"{operand.dtype} {_quoted(given)}{size} met {retry.to} ({_error(retry)})."
        places = [*self._definition(given, dtype), given]
        for place in places:
            change = casts.cast(place, operand.library, dtype)
            yield RunFix(change, place, f"{message} It is cast to match.", retry.number)

    def _definition(self, given: ast.expr, dtype: str) -> Iterator[ast.expr]:
        """The value assigned to a local variable that has several uses, all of which clash."""
        bindings = definitions(given) if isinstance(given, ast.Name) else []
        assignment = parent(bindings[0]) if len(bindings) == 1 else None
        function = function_of(given)
        if not isinstance(assignment, ast.Assign) or function_of(assignment) is not function:
            return
        uses = reads(bindings[0])
        retries = [retry for retry in self.retries if retry.to in HALF]
        clashing = {operand_node(self.code.nodes[r.number], o) for r in retries for o in r.operands}
        is_known = function and dtype.partition(".")[0] in (p.arg for p in parameters(function)[:1])
        if len(uses) > 1 and clashing.issuperset(uses) and is_known:
            yield assignment.value

    def _sources(self, operand: Operand, has_no_expression: bool) -> Iterator[ast.expr]:
        """The operation at which one cast serves all uses of a value. It has one result dtype."""
        numbers = [n for n in operand.producers if self.traces[n].result_dtypes == {operand.dtype}]
        if operand.dtype == "float64":
            numbers = [n for n in numbers[:1] if not (self.traces[n].operands or self.casts_late)]
        else:
            shared = max((self._clashes_from[number] for number in numbers), default=0)
            numbers = [n for n in reversed(numbers) if self._clashes_from[n] == shared]
            numbers = numbers if shared > 1 or has_no_expression else []
        nodes = (self.code.nodes[number] for number in numbers if self.traces[number].library)
        yield from [node for node in nodes if isinstance(node, ast.expr)][:1]

    def _varying_dtype(self, retry: Retry, cast: Operand) -> str:
        """Code for the other operand's dtype, if that is half for only some callers."""
        node, trace = self.code.nodes[retry.number], self.traces[retry.number]
        others = [o for o in trace.operands if (o.slot, o.index) != (cast.slot, cast.index)]
        for other in others:
            if other.dtype == cast.dtype and replace(other, dtype=str(retry.to)) in others:
                for variable in self._variables(operand_node(node, other)):
                    return f"{text(variable)}.dtype"
        return ""

    def _variables(self, node: ast.expr | None) -> Iterator[ast.expr]:
        """The variables within an expression that had its dtype in every execution."""
        if found := casts.variable(node):
            yield found
        elif node and not (trace := self.traces.of(node)).layers:
            for operand in trace.operands:
                if all(
                    replace(operand, dtype=dtype) in trace.operands for dtype in trace.result_dtypes
                ):
                    yield from self._variables(operand_node(node, operand))

    def _summed(self, node: ast.expr) -> ast.expr | None:
        """The half tensor that an expression sums up. Casting the sum would be too late."""
        has_sum = False
        while not (trace := self.traces.of(node)).layers:
            halves = [operand_node(node, o) for o in trace.operands if o.dtype in HALF]
            is_plain = len(trace.operands) == 1 and operations.operands(node, None)
            if not (is_plain and halves and halves[0]):
                break
            has_sum |= is_sum(node, None)
            node = halves[0]
        return node if has_sum else None

    def _upcasts(
        self, retry: Retry, node: ast.AST, operand: Operand, bad_downcast: Retry | None
    ) -> Iterator[RunFix]:
        error = _error(retry)
        yield from gradients.custom_function(node, self.traces[retry.number], error)
        given = operand_node(node, operand)
        name = _quoted(given) if given else "data"
        user = f"`{brief(node)}`" if isinstance(node, ast.Call) else "an operator"
        message = f"{operand.dtype} {name} made {user} fail ({error}). It is cast to float32."
        note = Change()
        if bad_downcast and bad_downcast.largest and given and not _is_in_safe_range(bad_downcast):
            size = magnitude(bad_downcast.largest)
            why = f"values of up to {size} are not exact enough in {bad_downcast.to}"
            message += f" The other side stays float32: {why}."
            note = comments.commented(statement_of(given), why)
        sources = self._sources(operand, given is None) if not note else ()
        summed = self._summed(given) if given and operand.library != "torch" else None
        entry = _unique_source(given) if given and operand.dtype == "float64" else None
        for place in filter(None, (*sources, entry, summed, given)):
            dtype = self._varying_dtype(retry, operand) if place is given else ""
            if dtype or place is not given:
                change = casts.cast(place, operand.library, dtype)
            else:
                change = casts.upcast(given, operand, self.traces[retry.number])
            is_float64 = operand.dtype == "float64"
            yield RunFix(change + note, place, message, changes_float32=is_float64)
        if given is None and (items := list_node(node, operand)):
            yield RunFix(casts.cast_each(items, operand.library), items, message)

    def _autocast_off_fixes(self, retry: Retry, node: ast.AST) -> Iterator[RunFix]:
        statement, trace = statement_of(node), self.traces[retry.number]
        if not isinstance(statement, Simple):
            return
        given = [(operand_node(node, operand), operand) for operand in retry.operands]
        upcasts = joined(casts.cast(part, o.library) for part, o in given if part)
        why = f"`{brief(node)}` does not run under autocast"
        tensors = [operand_node(node, operand) for operand in trace.operands]
        if "ONEDNN" in retry.message:  # Other devices have their own kernels, and stay in half.
            why = f"some CPUs have no half kernel for `{brief(node)}`"
            block = autocast_off.for_cpus(statement, why)
        else:
            block = autocast_off.for_statements([statement], tensors, trace.device or "cpu", why)
        message = f"{why} ({_error(retry)}). It runs in float32."
        yield RunFix(
            block + upcasts, statement, message, float32_operations=frozenset([retry.number])
        )

    def _axis_fixes(self, retry: Retry, node: ast.AST, operand: Operand) -> Iterator[RunFix]:
        if (given := operand_node(node, operand)) is None:
            return
        if operand.library:
            edits = append(given, "[None]" if retry.to == 0 else "[..., None]")
        else:
            edits = wrap(given, "[[index] for index in (", ")]")
        message = f"The index `{brief(given)}` lacked an axis ({_error(retry)}), and gets it."
        yield RunFix(wrapped(given, edits), given, message, changes_float32=True)
