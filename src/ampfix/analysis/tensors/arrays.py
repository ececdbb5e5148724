"""Dtypes of Python's values and operators, and of every operation that has a record."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from itertools import product

from ampfix.analysis.library import dtypes as table
from ampfix.analysis.library.ops import OPERANDS, PROMOTED, Op
from ampfix.analysis.syntax.nodes import argument, literal
from ampfix.analysis.tensors.dtype_names import dtype_source, spelled_dtypes
from ampfix.analysis.tensors.evaluator import Alternatives, Operator
from ampfix.analysis.tensors.facts import (
    COMPUTE,
    UNKNOWN,
    Fact,
    Facts,
    Kind,
    converted,
    first_of,
    floating,
    merged,
    promote,
)
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Field,
    Frame,
    Library,
    Part,
    Unknown,
    Value,
    Wildcard,
)
from ampfix.analysis.values.calls import spread_values
from ampfix.analysis.values.origins import constants, origin

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex", str: "str"}
_KINDS: dict[str, Kind] = {"numpy": "numpy", "torch": "torch", "tensorflow": "tf", "keras": "tf"}


class Arrays(Alternatives[Fact]):
    """What all libraries share. `Dtypes` adds the layers and objects of each."""

    unknown = UNKNOWN
    has_summaries = True

    def abstracted(self, element: Facts, parameter: ast.arg) -> Facts:
        return tuple(replace(fact, witness=parameter) for fact in element)

    def instantiated(self, element: Facts, passed: Callable[[ast.AST | None], Facts]) -> Facts:
        def restored(fact: Fact) -> Fact:
            given = passed(fact.witness) if isinstance(fact.witness, ast.arg) else ()
            source = first_of(given, fact.dtype) or next(iter(given), None)
            return replace(fact, witness=source.witness) if source else fact

        return tuple(map(restored, element))

    def leaf(self, value: Value) -> Facts:
        match value:
            case AllocationSite(node=ast.Constant(value=constant) as node):
                return (Fact("python", _PYTHON_TYPES.get(type(constant), "object"), node, True),)
            case AllocationSite(node=ast.JoinedStr() as node):
                return (Fact("python", "str", node, scalar=True),)
            case Library(name=name) if name in table.FLOAT_CONSTANTS:
                return (Fact("python", "float64", scalar=True),)
            case Unknown(node=ast.arg(annotation=ast.Name(id="int" | "float" as name)) as node):
                return (Fact("python", table.NAMES[name], node, scalar=True),)
        return UNKNOWN

    def container(self, site: AllocationSite) -> Facts:
        if containers.is_mapping(site):
            return UNKNOWN
        items = self.join(map(self.of_value, containers.item(site, Wildcard.EACH)))
        return merged(replace(fact, listed=True, scalar=False) for fact in items)

    def part(self, part: Part) -> Facts:
        key = part.key
        if isinstance(key, Field) and key.name in ("shape", "size", "ndim"):
            return (Fact("python", "int64", listed=key.name == "shape"),)
        whole = self.of_value(part.whole)
        if isinstance(key, Field):
            return merged(_attribute(fact, key.name) for fact in whole)
        if isinstance(key, str) or (part.subscript and type(literal(part.subscript.slice)) is str):
            return merged(fact if fact.kind == "pandas" else Fact(fact.kind) for fact in whole)
        if key is Wildcard.SLICE:
            return whole
        return merged(
            replace(f, listed=False, scalar=f.kind == "python") if f.listed else f for f in whole
        )

    def promote(self, a: Fact, b: Fact, at: ast.AST, is_keras: bool) -> Fact:
        return promote(a, b, at, is_keras=is_keras)

    def promoted(self, operands: Iterable[Facts], at: ast.AST, is_keras: bool = False) -> Facts:
        def both(left: Facts, right: Facts) -> Facts:
            return merged(self.promote(a, b, at, is_keras) for a, b in product(left, right))

        return reduce(both, operands)

    def operator(self, node: Operator, frame: Frame | None) -> Facts:
        match node:
            case ast.BinOp():
                return self._arithmetic(node, self.evaluate(node.left, frame), node.right, frame)
            case ast.AugAssign(target=target):
                # An array is changed in place, and keeps its dtype.
                array = target.value if isinstance(target, ast.Subscript) else target
                before = self.evaluate(array, frame)
                new = tuple(f for f in before if f.kind == "tf" or (f.scalar and f.kind != "torch"))
                kept = tuple(fact for fact in before if fact not in new)
                return self.join([kept, new and self._arithmetic(node, new, node.value, frame)])
            case ast.UnaryOp(op=ast.Not()):
                return (Fact("python", "bool", node, scalar=True),)
            case ast.UnaryOp():
                return self.evaluate(node.operand, frame)
        return merged(Fact(fact.kind, "bool", node) for fact in self.evaluate(node.left, frame))

    def _arithmetic(
        self, node: ast.BinOp | ast.AugAssign, left: Facts, other: ast.expr, frame: Frame | None
    ) -> Facts:
        right = self.evaluate(other, frame)
        result = self.promoted((left, right), node)
        if isinstance(node.op, ast.Sub) and all(
            any(f.large_source for f in s) for s in (left, right)
        ):
            result = merged(replace(fact, large_source=None) for fact in result)
        return floating(result, node) if isinstance(node.op, ast.Div) else result

    def builtin(self, call: ast.Call, api: str, frame: Frame | None) -> Facts | None:
        """The result of one of Python's own functions; None for any other."""
        if api in table.CLOCKS:
            return (Fact("python", "float64", call, scalar=True, large_source=call),)
        given = (fact for arg in call.args for fact in self.evaluate(arg, frame))
        if api in table.PYTHON_RESULTS or api.startswith("math."):
            dtype = table.PYTHON_RESULTS.get(api, "float64")
            large_source = (
                None
                if api == "builtins.len"
                else next((f.large_source for f in given if f.large_source), None)
            )
            return (Fact("python", dtype, call, scalar=True, large_source=large_source),)
        if api == "builtins.range":
            return (Fact("python", "int64", call, listed=True),)
        if api in ("builtins.abs", "builtins.sum", "builtins.max", "builtins.min"):
            return merged(replace(f, listed=False, scalar=f.kind == "python") for f in given)
        return None

    def named(self, value: Value) -> Facts:
        """The dtypes that a `dtype=` argument's value may name."""
        if (likes := dtype_source(value)) is not None:
            return self.of_values(likes)
        return tuple(Fact("", name) for name in spelled_dtypes(value))

    def explicit(
        self, kind: Kind, dtype: ast.AST | None, frame: Frame | None, at: ast.AST
    ) -> Facts:
        """The result of a call that has an explicit dtype; nothing if it has none."""
        return self.retyped(kind, self.join(map(self.named, origin(dtype, frame))), at)

    def retyped(self, kind: Kind, like: Facts, at: ast.AST) -> Facts:
        return merged(
            Fact(kind, f.dtype, f.witness if f.autocast else at, autocast=f.autocast) for f in like
        )

    def operand(self, node: ast.expr, kind: Kind, frame: Frame | None, at: ast.AST) -> Facts:
        """An argument. The items of a list that is written out are promoted together."""
        if not isinstance(node, ast.List | ast.Tuple):
            return self.evaluate(node, frame)
        items = [self.operand(item, kind, frame, at) for item in node.elts]
        if kind == "numpy":
            items = [merged(converted(fact, kind, at) for fact in item) for item in items]
        joined = self.promoted(items, at) if items else (Fact("python", "float64"),)
        return merged(replace(fact, scalar=False, listed=True) for fact in joined)

    def operation(self, op: Operation, frame: Frame | None, receiver: Facts = ()) -> Facts:
        """The result of a library's operation. A method's `receiver` is already evaluated."""
        record, call, kind = op.record, op.call, _KINDS[op.library]
        if explicit := self.explicit(kind, op.dtype_argument, frame, call):
            return self._cast(op, explicit, frame)
        options = self.join(map(self.named, spread_values(call, "dtype", frame)))
        if any(fact.dtype for fact in options):
            return self._cast(op, self.retyped(kind, options, call), frame)
        if record is None or ("infers" in record.traits and _has_explicit_dtype(op, record)):
            return (Fact(kind),)
        if not record.having(*OPERANDS) or (record.dtype != "same" and not record.exceptions):
            return (_fixed(op, record, kind),)
        # The tensors that torch wants in one dtype have the first one's.
        given = op.given(*(PROMOTED if kind == "torch" else OPERANDS)) or op.given("match")[:1]
        if "range" in record.traits:
            given = [node for node in call.args if node is not op.dtype_argument] or given
        operands = [self.operand(node, kind, frame, call) for node in given[bool(receiver) :]]
        operands = [receiver, *operands] if receiver else operands or [UNKNOWN]
        if "range" in record.traits:
            whole = Fact("python", "int64", scalar=True)
            operands = [merged(f if f.dtype else whole for f in facts) for facts in operands]
        if "arrays" in record.traits:
            operands = [merged(converted(f, kind, call) for f in facts) for facts in operands]
        joined = self.promoted(operands, call, is_keras=op.name.startswith("ops."))
        return self.recorded(record, op, joined)

    def recorded(self, record: Op, op: Operation, operands: Facts) -> Facts:
        """What a record says of an operation whose operands promote to `operands`."""
        kind, results = _KINDS[record.library], []
        axes = None if op.given("axis") else 0
        for fact in operands:
            fact = converted(fact, "numpy" if ".numpy." in record.name else kind, op.call)
            before = "float16" if fact.dtype == COMPUTE else fact.dtype
            if (after := record.result_dtype(before)) != before:
                fact = Fact(kind, after, op.call, fact.scalar, large_source=fact.large_source)
            ranks = [0 if fact.scalar else None, *(None for _ in record.having("index", "mask"))]
            rank = record.result_rank(ranks, axes, bool(op.given("keepdims")), None)
            results.append(replace(fact, kind=kind, scalar=rank == 0 and kind != "tf"))
        return merged(results)

    def _cast(self, op: Operation, explicit: Facts, frame: Frame | None) -> Facts:
        """A number stays a number, times stay times, and a datetime cast makes them."""
        data = op.given("x")[:1] if op.record and op.record.rank == "same" else []
        is_tf = explicit[0].kind == "tf"
        source = self.evaluate(data[0], frame) if data and not is_tf else ()
        scalar = bool(source) and all(fact.scalar for fact in source)
        large_source = next(
            (fact.large_source for fact in source if fact.large_source and op.library == "numpy"),
            None,
        )
        if any("datetime64" in str(name) for name in constants(op.dtype_argument, frame)):
            large_source = op.call
        return tuple(replace(fact, scalar=scalar, large_source=large_source) for fact in explicit)

    def first_argument(self, call: ast.Call, frame: Frame | None) -> Facts:
        return self.evaluate(argument(call, 0, "input"), frame)


def _has_explicit_dtype(op: Operation, record: Op) -> bool:
    """Whether a call has a `dtype` argument, be it `None`."""
    return any(op.argument(taken.position, taken.name) for taken in record.having("dtype"))


def _fixed(op: Operation, record: Op, kind: Kind) -> Fact:
    """The result of an operation whose dtype does not depend on its operands."""
    is_number = all(isinstance(literal(node), int | float) for node in op.call.args)
    if kind == "numpy" and record.rank == "shape" and is_number and not op.given("shape"):
        return Fact("python", record.dtype, op.call, scalar=True)  # As `np.random.rand()`.
    return Fact(kind, record.result_dtype(""), op.call)


def _attribute(fact: Fact, name: str) -> Fact:
    if name == "values":
        return replace(fact, kind="numpy") if fact.kind in ("pandas", "") else fact
    if name == "indices":
        return Fact(fact.kind, "int64", fact.witness)
    if name in ("real", "imag"):
        return Fact(fact.kind) if fact.dtype == "complex" else fact
    if name in table.SAME_DTYPE_ATTRIBUTES:
        return fact
    return Fact("pandas") if fact.kind == "pandas" else Fact()
