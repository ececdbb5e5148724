"""Positions, counts, sums and angles: the values that need more than half precision."""

import ast
from collections.abc import Iterable, Iterator

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import arguments, module_of, text
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.evaluator import Domain, Operator
from ampfix.analysis.tensors.facts import all_are
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.tensors.operations import operation_of
from ampfix.analysis.values.abstract import AllocationSite, Frame, Part, Value, whole_of
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import origin


class _Counts(Domain[bool]):
    """Whether numbers are positions, a sum or a product of sizes."""

    unknown = False
    has_summaries = True

    def join(self, options: Iterable[bool]) -> bool:
        return any(options)

    def part(self, part: Part) -> bool:
        return self.of_value(whole_of(part))

    def operator(self, node: Operator | ast.Call, frame: Frame | None) -> bool:
        inner = (operations.keeps_dtype(node, frame) and operations.operands(node, frame)) or []
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Sub):
            sides = [dtype_of(side, frame) for side in inner]
            if isinstance(node.op, ast.Mult) and all(all_are(side, "int64") for side in sides):
                return True
            if any(fact.kind == "numpy" for side in sides for fact in side):
                return False  # Positions times frequencies, for a table of sines.
        return any(self.evaluate(operand, frame) for operand in inner)

    def apply(self, call: ast.Call, site: AllocationSite) -> bool:
        if site.api.startswith("numpy."):
            op = operation_of(site)
            given = call.args if op.name == "meshgrid" else op.tensors(*OPERANDS)
            moves = op.name == "meshgrid" or op.has("selects")
            return op.has("range") or (moves and any(self.evaluate(n, site.frame) for n in given))
        if site.api in ("builtins.float", "builtins.int"):
            return any(self.evaluate(given, site.frame) for given in call.args)
        counts = site.api == "builtins.range" or operations.has_trait(call, site.frame, "count")
        return counts or self.operator(call, site.frame)


is_count = _Counts("counts").evaluate


def _sources(node: ast.AST, frame: Frame | None) -> list[Value]:
    """A tensor's values, and those that operations and casts compute them from."""

    def inputs(value: Value) -> Iterator[Value]:
        if isinstance(value, Part) and value.subscript and _is_slicing(value.subscript):
            yield value.whole
        elif isinstance(value, AllocationSite):
            op = operations.operation(value.node, value.frame)
            if op and op.has("cast"):
                yield from (v for given in op.given("x") for v in origin(given, value.frame))
            elif not (op and (op.has("range") or op.name == "shape")):
                yield from operations.operand_values(value)

    return list(reachable(origin(node, frame), inputs))


def _is_slicing(subscript: ast.Subscript) -> bool:
    return isinstance(subscript.slice, ast.Tuple | ast.Slice)


def _spelling(value: Value) -> str:
    """Two sizes count as equal if their source text is."""
    node = value.subscript if isinstance(value, Part) else getattr(value, "node", None)
    return text(node) if node else repr(value)


def is_fraction(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` divides a range of positions by its limit, as in `range(n) / n`."""
    match operations.operands(node, frame):
        case [positions, divisor] if operations.divides(node, frame):
            limits = {
                _spelling(size)
                for site in _sources(positions, frame)
                if isinstance(site, AllocationSite) and isinstance(site.node, ast.Call)
                if operations.has_trait(site.node, site.frame, "range")
                for limit in arguments(site.node)
                for size in _sources(limit, site.frame)
            } - {"0", "1"}
            return any(_spelling(size) in limits for size in _sources(divisor, frame))
    return False


PERIODIC = sorted({op.short_name for op in ops.mentioning(" periodic").values()})


def mentions_sines(module: Module) -> bool:
    return any(name in module.attributes or name in module.names for name in PERIODIC)


@query(bottom=False)
def becomes_angle(node: ast.AST, frame: Frame | None) -> bool:
    """Whether the result of an operation goes on into a sine or a cosine of the same file."""
    if not mentions_sines(module := module_of(node)):
        return False

    def continues(at: ast.AST, use: Use) -> bool:
        return module_of(at) is module and not operations.has_trait(at, use.frame, "bounded")

    steps = operations.ForwardSlice(Use(node, (), frame)).steps(continues)
    return any(operations.has_trait(at, use.frame, "periodic") for use, at, _ in steps)


def is_sum(node: ast.AST, frame: Frame | None) -> bool:
    """Whether an operation adds up many values."""
    record = operations.record(node, frame)
    return bool(record and "range" not in record.traits and {"count", "squares"} & record.traits)


def standardises(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` is the difference in `(x - mean) / deviation`."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Sub):
        return False
    match operations.operation_on(node, frame):
        case quotient, [dividend, *_]:
            return operations.divides(quotient, frame) and dividend is node
    return False
