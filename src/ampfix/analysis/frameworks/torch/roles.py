"""`Roles`: the consumers of a tensor, each with the way in which it uses the tensor."""

import ast
from collections.abc import Collection, Iterable, Iterator

from ampfix.analysis.frameworks.torch.consumers import (
    COPIED,
    DERIVED,
    SHARED,
    UNBATCHED,
    Consumer,
    Usage,
)
from ampfix.analysis.library import ops
from ampfix.analysis.library import torch as table
from ampfix.analysis.library.ops import OPERANDS, Op
from ampfix.analysis.syntax.nodes import arguments, brief, call_of, literal, parent, passed_to
from ampfix.analysis.tensors.dtypes import cast_to, dtype_of
from ampfix.analysis.tensors.facts import FLOATS, INTEGERS, all_are, first_of
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import (
    has_weights,
    holds_slices,
    layer_record,
    library_name,
    operation,
    possible_networks,
    sequence,
)
from ampfix.analysis.values import calls, containers
from ampfix.analysis.values.abstract import AllocationSite, Frame, Instance, Value, Wildcard
from ampfix.analysis.values.consumers import creators
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.origins import api, callees_of, is_none, origin
from ampfix.analysis.values.signatures import parameter_for

_HARMLESS = {"builtins.print", "builtins.len", "builtins.isinstance", "builtins.type"}
_PRECISION_SENSITIVE = ("builtins.int", "builtins.round", "builtins.sorted")
_INSPECTIONS = table.METADATA | {"is_tensor", "equal"}
_WRITE_NO_VALUES = ("squeeze_", "unsqueeze_", "requires_grad_", "share_memory_", "detach_")
_BITWISE = ast.BitAnd | ast.BitOr | ast.BitXor | ast.LShift | ast.RShift


class Roles:
    """Follows a tensor, and what is computed from it, as far as a layer or a cast."""

    def __init__(
        self,
        starts: Iterable[Use],
        *,
        own_float64: bool = False,
        within: Frame | None = None,
        ends: Collection[ast.AST] = (),
    ) -> None:
        """With `own_float64`, the tensor is explicitly float64, so promotion with another such
        tensor is not recorded. What is computed from an operand among `ends` is not followed."""
        self._starts, self._own_float64, self._ends = list(starts), own_float64, ends
        self.found: list[Consumer] = []
        self.unbatched_uses: list[ast.AST] = []
        """Where a Dataset's item is handled as it is, before any DataLoader makes it a tensor."""
        self.unknown_calls: list[tuple[Use, ast.Call, int | str]] = []
        self.flow = Flow(tensor=True, within=within)
        for start in self._starts:
            self.flow.push(start._replace(mark=start.mark or SHARED))
        for use in self.flow:
            if use.mark == UNBATCHED and _may_need_array(use):
                self.unbatched_uses.append(use.node)
            self._in_container(use) if use.path else self._classify(use)
        for node in self.flow.escapes:
            self.found.append(Consumer(Usage.UNKNOWN, node, brief(node), COPIED))
            if (passed := passed_to(node)) and passed[1] == "key":  # Of `sorted`, `min` or `max`.
                self._compared(Use(node, mark=COPIED), passed[0])

    def having(self, *usages: Usage) -> Iterator[Consumer]:
        return (one for usage in usages for one in self.found if one.usage is usage)

    def first(self, *usages: Usage, direct: bool = False) -> Consumer | None:
        """With `direct`, only a consumer that gets the tensor's values unchanged counts."""
        found = self.having(*usages)
        return next((one for one in found if not (direct and one.mark == DERIVED)), None)

    def until(self, ends: Collection[ast.AST]) -> "Roles":
        return Roles(self._starts, own_float64=self._own_float64, ends=ends)

    @property
    def may_need_cast(self) -> bool:
        """False if the consumers rule out a cast, whatever the tensor's dtype is."""
        if self.first(Usage.FLOAT32):
            return True
        return not self.first(Usage.INTEGER, Usage.CAST, Usage.FLOAT64)

    def seems_float(self) -> bool:
        """Whether it goes to an unknown network, and the candidates for that take floats."""
        if any(table.INDEX_KEYWORD.fullmatch(str(slot)) for _, _, slot in self.unknown_calls):
            return False
        inside = Roles(
            Use(parameter, use.path, frame, use.mark)
            for use, call, slot in self.unknown_calls
            for frame in possible_networks(call)
            if (parameter := parameter_for(frame, slot))
        )
        is_harmed = inside.first(Usage.INTEGER, Usage.DTYPE_TEST, Usage.SCALES, direct=True)
        return not is_harmed and inside.first(Usage.FLOAT32, Usage.FLOAT) is not None

    def _add(self, usage: Usage, use: Use, node: ast.AST, label: str = "") -> None:
        self.found.append(Consumer(usage, node, label or brief(node), use.mark, use))

    def _compared(self, use: Use, at: ast.AST, operands: Iterable[ast.expr] = ()) -> None:
        partners = tuple(node for node in operands if node is not use.node)
        self.found.append(Consumer(Usage.PRECISION, at, brief(at), use.mark, use, partners))

    def _follow(self, use: Use, node: ast.AST, mark: str) -> None:
        if use.node in self._ends:
            return
        if use.mark == DERIVED or (mark == SHARED and use.mark != SHARED):
            mark = use.mark
        self.flow.push(Use(node, (), use.frame, mark))

    def _classify(self, use: Use) -> None:
        node = use.node
        match above := parent(node):
            case ast.Attribute() if call := call_of(above):
                self._operation(use, Operation(above.attr, call, above.value), 0)
            case ast.Attribute(attr="dtype"):
                tested = isinstance(parent(above), ast.Compare | ast.Attribute)
                self._add(Usage.DTYPE_TEST if tested else Usage.CONVERTS, use, above)
            case ast.Attribute(attr="T" | "mT" | "data" | "values"):
                self._follow(use, above, SHARED)
            case ast.Attribute(attr=name) if name not in table.METADATA:
                self._add(Usage.UNKNOWN, use, above)
            case ast.Subscript() if node is above.value:
                self._written(use, above)
            case ast.Subscript() | ast.Slice() | ast.Tuple():
                self._add(Usage.INTEGER, use, above, "an index")
            case ast.UnaryOp(op=ast.Invert()):
                self._add(Usage.INTEGER, use, above, "`~`")
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                self._follow(use, above, DERIVED)
            case ast.BinOp() | ast.AugAssign():
                self._binary(use, above)
            case ast.Compare(ops=[test, *_]) if not isinstance(test, ast.Is | ast.IsNot):
                self._compared(use, above, [above.left, *above.comparators])
            case ast.Assign():
                self._assigned(use, above)
            case ast.Call() | ast.keyword() if passed := passed_to(node):
                self._argument(use, *passed)
            case ast.Starred():
                self._add(Usage.UNKNOWN, use, above)

    def _in_container(self, use: Use) -> None:
        if not (passed := passed_to(use.node)):
            if isinstance(above := parent(use.node), ast.Subscript | ast.Tuple):
                self._add(Usage.INTEGER, use, above, "an index")
            elif isinstance(above, ast.Starred):
                self._add(Usage.UNKNOWN, use, above)
            return
        call, slot = passed
        op = operation(call, use.frame)
        name = op.name if op else api(call, use.frame)
        if _takes_tensor_list(op) or name.startswith("nn.utils.rnn.") or name == "builtins.sum":
            displays = creators(use.node, use.frame)
            others = [e for d in displays if isinstance(d, ast.List | ast.Tuple) for e in d.elts]
            self._combine(use, call, others, strict=False)
            self.flow.push(Use(call, use.path[1:], use.frame, _at_least_copied(use.mark)))
        elif name in ("load_state_dict", "new_tensor"):
            self._add(Usage.CONVERTS, use, call)
        elif table.COMPOSE in calls.callee_kinds(call, use.frame):
            self._argument(use, call, slot)
        elif op is None and name not in _HARMLESS and len(use.path) == 1 and slot != 0:
            # The state of a recurrent layer comes as a tuple.
            self._argument(use, call, slot)
        elif name not in _HARMLESS:
            self._add(Usage.UNKNOWN, use, call)

    def _written(self, use: Use, at: ast.AST) -> None:
        if use.mark == SHARED:
            self._add(Usage.WRITES, use, at)

    def _binary(self, use: Use, node: ast.BinOp | ast.AugAssign) -> None:
        sides = (
            (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        )
        others = [side for side in sides if side is not use.node]
        if isinstance(node.op, _BITWISE):
            self._add(Usage.INTEGER, use, node, "a bitwise operator")
            return
        if isinstance(node.op, ast.Sub | ast.Mod | ast.FloorDiv):
            self._compared(use, node, others if isinstance(node.op, ast.Sub) else ())
        if isinstance(node, ast.AugAssign) and use.node is node.target:
            self._written(use, node)
        elif (
            isinstance(node, ast.AugAssign)
            and not any(f.scalar and f.kind != "torch" for f in dtype_of(node.target, use.frame))
        ) or (use.mark == DERIVED and _is_weak_scalar(use, others)):
            self._add(Usage.CONVERTS, use, node)
            return
        self._combine(use, node, others, strict=isinstance(node.op, ast.MatMult))
        self._follow(use, node, DERIVED)

    def _combine(self, use: Use, at: ast.AST, others: Iterable[ast.expr], *, strict: bool) -> None:
        """The tensor is combined with `others`: by promotion, or (`strict`) in one dtype."""
        label = "" if isinstance(at, ast.Call) else "float32 arithmetic"
        if strict and isinstance(at, ast.BinOp | ast.AugAssign):
            label = "`@`"
        for other in others:
            facts = tuple(f for f in dtype_of(other, use.frame) if f.kind != "python")
            tensors = tuple(fact for fact in facts if not fact.scalar)
            if other is use.node or not tensors:
                continue
            if (double := first_of(tensors, "float64")) and _is_explicit_float64(double.witness):
                if strict or not self._own_float64:
                    self._add(Usage.FLOAT64, use, double.witness or at)
            elif first_of(tensors, *FLOATS - {"float64"}) and not double:
                self._add(Usage.FLOAT32 if strict else Usage.PROMOTES, use, at, label)
            elif strict:
                self._add(Usage.SAME_DTYPE, use, other)

    def _assigned(self, use: Use, statement: ast.Assign) -> None:
        for target in statement.targets:
            if not isinstance(target, ast.Subscript):
                continue
            index = target.slice
            parts = index.elts if isinstance(index, ast.Tuple) else [index]
            facts = [f for part in parts if not _is_basic(part) for f in dtype_of(part, use.frame)]
            facts = [fact for fact in facts if fact.dtype in INTEGERS or fact.kind == "torch"]
            sources = (node for part in parts for node in creators(part, use.frame))
            by_list = facts and any(isinstance(node, ast.List | ast.ListComp) for node in sources)
            if holds_slices(index, use.frame) and not isinstance(index, ast.Tuple):
                self._add(Usage.CONVERTS, use, target)
            elif by_list or any(fact.kind in ("torch", "numpy") for fact in facts):
                self._combine(use, target, [target.value], strict=True)
            elif any(fact.kind == "torch" for fact in dtype_of(target.value, use.frame)) or all(
                isinstance(part, ast.Slice) for part in parts[:1]
            ):
                self._add(Usage.CONVERTS, use, target)
            else:
                self.flow.store(use.at(target.value, (containers.key_of(index, use.frame),)))

    def _argument(self, use: Use, call: ast.Call, slot: int | str) -> None:
        if op := operation(call, use.frame):
            self._operation(use, op, slot + 1 if op.receiver and isinstance(slot, int) else slot)
            return
        name = api(call, use.frame)
        if name in _HARMLESS:
            return
        if name in _PRECISION_SENSITIVE:
            self._compared(use, call)
        if name.startswith("numpy.") or name in ("builtins.float", "builtins.int"):
            self._add(Usage.INTEGER if name == "builtins.int" else Usage.EXPORTS, use, call)
        elif name in ("builtins.abs", "builtins.sum", "builtins.max", "builtins.min"):
            if name in ("builtins.max", "builtins.min"):
                self._compared(use, call, call.args)
            self._follow(use, call, DERIVED)
        else:
            callees = [value for value in callees_of(call, use.frame) if not is_none(value)]
            for callee in callees:
                if not calls.frames_into(callee, call, use.frame):
                    self._layer(use, callee, call, slot)
            if not callees:
                self._add(Usage.UNKNOWN, use, call)

    def _layer(self, use: Use, layer: Value, call: ast.Call, slot: int | str) -> bool:
        """Record how a layer uses the tensor. False if the layer only passes the tensor on."""
        name = library_name(layer)
        at = layer.node if isinstance(layer, AllocationSite) else call
        label, record = name.removeprefix("torch."), layer_record(layer)
        formal = record.parameter(slot) if record else None
        if name == "torch.nn.Sequential" and isinstance(layer, AllocationSite):
            steps = sequence(layer)
            for alternatives in steps:
                settled = [self._layer(use, value, call, 0) for value in alternatives]
                if settled and all(settled):
                    return True
            if not steps:
                self._add(Usage.UNKNOWN, use, call)
        elif name == table.COMPOSE and isinstance(at, ast.Call) and at.args:
            for step in containers.items(origin(at.args[0], use.frame), Wildcard.EACH):
                self._layer(use, step, call, 0)
        elif isinstance(layer, Instance) and (frames := calls.frames_into(layer, None, None)):
            for frame in frames:
                self.flow.enter(use, frame, 0)
        elif record and "loss" in record.traits:
            self._loss(use, record, call, slot, label)
        elif formal and formal.role == "mask":
            self._add(_mask_usage(use), use, call, f"`{formal.name}`")
        elif formal and formal.role == "index":
            self._add(Usage.INTEGER, use, at, label)
        elif has_weights(layer):
            is_data = record or slot in (0, 1, "x")
            self._add(Usage.FLOAT32 if is_data else Usage.INTEGER, use, at, label)
        elif table.SCALES_BY_DTYPE.fullmatch(name):
            self._add(Usage.SCALES, use, at, label)
            self._follow(use, call, COPIED)
        elif record or name.startswith(table.TRANSFORMS):
            self._follow(use, call, COPIED)
            return False
        else:
            self.unknown_calls.append((use, call, slot))
            others = (
                f for a in arguments(call) if a is not use.node for f in dtype_of(a, use.frame)
            )
            doubles = (fact.witness for fact in others if fact.dtype == "float64")
            if double := next(filter(_is_explicit_float64, doubles), None):
                self._add(Usage.FLOAT64, use, double)
            self._add(Usage.UNKNOWN, use, call)
        return True

    def _loss(self, use: Use, loss: Op, call: ast.Call, slot: int | str, label: str) -> None:
        formal, target = loss.parameter(slot), loss.parameters[1].role
        name = formal.name if formal else slot
        if name in ("weight", "pos_weight"):
            is_strict = target == "index"
            usage = Usage.FLOAT32 if is_strict else Usage.CONVERTS
            self._add(usage, use, call, f"the weights of {label}" if is_strict else "")
        elif target == "index":
            # Class probabilities are floats, and then spread float64 like any other target.
            is_soft = use.mark == DERIVED or slot in (0, "input")
            self._add(
                Usage.UNKNOWN if is_soft else Usage.INTEGER, use, call, f"the target of {label}"
            )
        else:
            usage = {"match": Usage.FLOAT32, "floats": Usage.FLOAT}.get(target, Usage.LOSS_TARGET)
            self._add(usage, use, call, label)

    def _operation(self, use: Use, op: Operation, slot: int | str) -> None:
        name, call = op.name, op.call
        record = op.record
        if (layer := ops.find(f"torch.{name}")) and not record and "loss" in layer.traits:
            record, slot = layer, slot or "weight"  # An argument of a loss's constructor.
        formal = record.parameter(slot) if record else None
        role = formal.role if formal else ""
        is_input = slot in (0, "input", "data")
        if name in table.COMPARISONS or (name in ("add", "add_") and op.argument(None, "alpha")):
            self._compared(use, call, op.operands[:2])
        elif is_input and name in table.PRECISION_SENSITIVE:
            self._compared(use, call)
        if record and "loss" in record.traits:
            self._loss(use, record, call, slot, name)
        elif formal and formal.name == "attn_mask":
            self._add(_mask_usage(use), use, call)
        elif role in ("index", "mask") or (record and "float32" in record.refuses and role == "x"):
            self._add(Usage.INTEGER, use, call)
        elif is_input and (cast := cast_to(op, use.frame)) is not None:
            self._add(
                Usage.INTEGER if set(cast) <= INTEGERS else Usage.CAST, use, call, f".{name}()"
            )
        elif _is_sparse_index(name, slot):
            self._add(Usage.INTEGER, use, call)
        elif is_input and name != "Tensor" and name.endswith("Tensor"):
            # Given a tensor, the typed constructors raise on another dtype.
            usage = {"FloatTensor": Usage.FLOAT32, "DoubleTensor": Usage.FLOAT64}
            self._add(usage.get(name.rpartition(".")[2], Usage.INTEGER), use, call)
        elif is_input and op.argument(None, "dtype"):
            self._add(Usage.CAST, use, call)
        elif record and role in OPERANDS and len(op.given(*OPERANDS)) > 1:
            self._among_operands(use, op, record, is_input)
        elif name in ("max", "min") and not is_input:
            self._combine(use, call, op.operands, strict=False)
            self._follow(use, call, DERIVED)
        elif name.endswith("_as") and not is_input:
            return
        elif role in ("any", "fill") or name == "load_state_dict" or name.endswith("Sampler"):
            self._add(Usage.CONVERTS, use, call)
        elif name == "log_prob" and not is_input:
            self._log_prob(use, op)
        elif name == "nn.Embedding.from_pretrained":
            self._add(Usage.PROMOTES, use, call)
        elif is_input:
            self._as_input(use, op)
        elif name not in ("to", "equal"):
            self._add(Usage.UNKNOWN, use, call)

    def _among_operands(self, use: Use, op: Operation, record: Op, is_input: bool) -> None:
        """The tensor is one of several operands."""
        strict, stores = bool(record.having("match")), bool(record.having("index", "mask"))
        if is_input and (op.name.endswith("_") or (strict and stores and record.rank == "same")):
            self._as_input(use, op)
            return
        if strict or record.dtype != "bool":
            self._combine(use, op.call, op.given(*OPERANDS), strict=strict)
        if record.dtype == "same" and not (strict and record.rank == "same" and stores):
            self._follow(use, op.call, DERIVED)

    def _log_prob(self, use: Use, op: Operation) -> None:
        for distribution in origin(op.receiver, use.frame):
            name = library_name(distribution)
            if not name.startswith("torch.distributions."):
                self._add(Usage.UNKNOWN, use, op.call)
            else:
                self._add(
                    Usage.INTEGER if "Categorical" in name else Usage.LOSS_TARGET, use, op.call
                )

    def _as_input(self, use: Use, op: Operation) -> None:
        name, call, record = op.name, op.call, op.record
        if name.endswith("_") and name not in _WRITE_NO_VALUES:
            self._written(use, call)
        if name == "nn.Parameter":
            self._add(Usage.PARAMETER, use, call)
        if op.has("view") or name in ("to", "Tensor") or name.endswith("_"):
            self._follow(use, call, SHARED)
        elif op.has("pair") and (op.given("axis") or name not in ("max", "min", "median")):
            self.flow.push(Use(call, (0,), use.frame, DERIVED))
        elif name in ("cuda", "pin_memory") or (record and record.having("like")):
            self._follow(use, call, COPIED)
        elif record and record.dtype == "same":
            is_copy = "selects" in record.traits and record.rank != "reduce"
            self._follow(use, call, COPIED if is_copy else DERIVED)
        elif name in ("numpy", "tolist", "item"):
            self._add(Usage.EXPORTS, use, call)
        elif name in ("is_floating_point", "is_complex", *table.RAW_MEMORY, *table.TEXT_METHODS):
            self._add(Usage.DTYPE_TEST, use, call)
        elif name not in _INSPECTIONS and not (record and record.dtype in ("int64", "bool")):
            self._add(Usage.UNKNOWN, use, call)


def _is_weak_scalar(use: Use, others: list[ast.expr]) -> bool:
    """Whether a tensor with no axes, such as a mean, meets floats that have some, and so takes
    their dtype."""
    facts = dtype_of(use.node, use.frame)
    if not (facts and all(fact.scalar for fact in facts)):
        return False
    theirs = tuple(fact for other in others for fact in dtype_of(other, use.frame))
    return all_are(theirs, *FLOATS) and all(f.kind == "torch" and not f.scalar for f in theirs)


def _takes_tensor_list(op: Operation | None) -> bool:
    record = op.record if op else None
    return record is not None and any(p.listed for p in record.having(*OPERANDS))


def _is_sparse_index(name: str, slot: int | str) -> bool:
    """The indices come before the values: one tensor of them, or two in a compressed layout."""
    count = 2 if name.startswith("sparse_") and "coo" not in name else 1
    is_index = slot < count if isinstance(slot, int) else slot.endswith("indices")
    return is_index and table.SPARSE_MAKER.fullmatch(name) is not None


def _mask_usage(use: Use) -> Usage:
    """An attention mask is boolean, or else is added to the scores in their dtype."""
    return Usage.FLOAT32 if all_are(dtype_of(use.node, use.frame), "float64") else Usage.INTEGER


def _may_need_array(use: Use) -> bool:
    """Whether what is done with a value could depend on its being an array and not a tensor."""
    if passed := passed_to(use.node):
        return api(passed[0], use.frame) not in _HARMLESS
    above = parent(use.node)
    return isinstance(above, ast.Attribute) and above.attr not in ("shape", "dtype", "ndim")


def _at_least_copied(mark: str) -> str:
    return DERIVED if mark == DERIVED else COPIED


def _is_basic(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice | ast.Constant) or literal(index) is not ...


def _is_explicit_float64(witness: ast.AST | None) -> bool:
    """Whether torch code names the dtype, as `.double()` and `dtype=` do."""
    op = operation(witness)
    if op is None:
        return False
    return op.name in ("double", "to", "type", "DoubleTensor") or (
        op.receiver is None and op.argument(None, "dtype") is not None
    )
