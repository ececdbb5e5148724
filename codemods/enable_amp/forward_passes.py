"""Finds the statements that compute a loss, and groups them into regions for autocast."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.project import is_in_test
from ampfix.analysis.syntax.control_flow import has_jump, in_order, outermost_loop
from ampfix.analysis.syntax.definitions import reads_in
from ampfix.analysis.syntax.nodes import (
    Def,
    Loop,
    ancestors,
    block_of,
    call_of,
    enclosing,
    function_of,
    is_store,
    last_name,
    module_of,
    scope_of,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.tensors.torch.operations import is_forward
from ampfix.analysis.values import calls
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.origins import api
from ampfix.analysis.values.signatures import argument_for, parameter_for
from ampfix.codemods.enable_amp.call_kinds import (
    container_add,
    has_side_effects,
    leaves_torch,
    only_computes,
    runs_network,
)
from ampfix.codemods.enable_amp.entry_points import modules_with

Block = tuple[ast.stmt, ...]


@dataclass(slots=True)
class Forward:
    """The forward pass of one training loop."""

    regions: list[Block] = field(default_factory=list)
    inline: list[ast.Call] = field(default_factory=list)
    """The backward calls that contain their forward pass, as `loss(model(x)).backward()` does."""
    feeding: list[ast.stmt] = field(default_factory=list)
    """Every simple statement that the loss depends on."""
    unresolved: list[ast.Call] = field(default_factory=list)
    """The backward passes whose forward pass was not found."""

    @property
    def code(self) -> list[ast.AST]:
        wrapped: list[ast.AST] = [statement for region in self.regions for statement in region]
        return wrapped + [loss for call in self.inline if (loss := steps.loss_of(call))]


def _variable_of(node: ast.AST | None) -> str:
    """The variable, or attribute of `self`, that `x`, `x[0]`, `x.y` or `self.x[0]` belongs to."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        if isinstance(node, ast.Attribute) and last_name(node.value) == "self":
            return text(node)
        node = node.value
    return node.id if isinstance(node, ast.Name) and node.id != "self" else ""


def reads(node: ast.AST) -> set[str]:
    places = (n for n in walk_running(node) if isinstance(n, ast.Name | ast.Attribute))
    loads = (node for node in places if isinstance(node.ctx, ast.Load) and not call_of(node))
    return set(map(_variable_of, loads)) - {""}


def _stores(node: ast.AST) -> set[str]:
    stores = (n for n in walk_running(node) if is_store(n))
    fills = (calls.receiver(call) for call in map(container_add, walk_running(node)) if call)
    return set(map(_variable_of, (*stores, *fills))) - {""}


def _writes(statement: ast.stmt) -> set[str]:
    """The variables that a statement stores, and the attributes set by its calls on `self`."""
    own = (call for call in own_calls(statement) if last_name(calls.receiver(call)) == "self")
    methods = (frame.function for call in own for frame in calls.targets(call))
    inner = (name for m in methods if not is_forward(m) for name in _stores(m))
    return _stores(statement) | {name for name in inner if "." in name}


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The bodies of a compound statement, unless its own header applies a network."""
    header = getattr(statement, "iter", None) or getattr(statement, "test", None)
    if header and runs_network(header) and not has_side_effects(statement):
        return []
    clauses = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    names = ("body", "orelse", "finalbody")
    return [block for c in clauses for name in names if (block := getattr(c, name, None))]


def _leaves(statement: ast.stmt) -> Iterator[ast.stmt]:
    """The simple statements within a statement."""
    if not isinstance(statement, Def | ast.ClassDef):
        blocks = _blocks(statement)
        yield from (leaf for block in blocks for inner in block for leaf in _leaves(inner))
        yield from () if blocks else [statement]


class _Slice:
    """A backward slice from a loss, along the data flow that carries gradients."""

    def __init__(self) -> None:
        self.feeding: dict[ast.stmt, None] = {}
        self._entered: set[tuple[ast.AST, frozenset[str]]] = set()

    @property
    def has_network(self) -> bool:
        return any(map(runs_network, self.feeding))

    def _is_new(self, node: ast.AST, needed: set[str]) -> bool:
        is_new = (node, frozenset(needed)) not in self._entered
        self._entered.add((node, frozenset(needed)))
        return is_new

    def _scan(self, block: list[ast.stmt], needed: set[str], returns: bool = False) -> set[str]:
        """Collect the statements that define the `needed` variables; return those needed before."""
        for statement in reversed(block):
            if isinstance(statement, Def | ast.ClassDef):
                continue
            if blocks := _blocks(statement):
                after = needed
                for _ in range(2 if isinstance(statement, Loop) else 1):
                    needed = {name for b in blocks for name in self._scan(b, needed, returns)}
                    needed |= set() if isinstance(statement, ast.If) and blocks[1:] else after
                if isinstance(statement, ast.For) and needed & _stores(statement.target):
                    needed |= reads(statement.iter)
            elif (returns and isinstance(statement, ast.Return)) or needed & _writes(statement):
                inputs = self._add(statement, needed)
                targets = statement.targets if isinstance(statement, ast.Assign) else []
                if targets and all(isinstance(t, ast.Name | ast.Tuple) for t in targets):
                    needed = needed - _stores(statement)
                needed = needed | inputs
        return needed

    def _add(self, statement: ast.stmt, needed: set[str]) -> set[str]:
        """Add a statement, or the slice of the function that it calls, and return its inputs."""
        value = getattr(statement, "value", None)
        if isinstance(value, ast.Call) and (
            last_name(value.func) in ("item", "sample") or leaves_torch(value)
        ):
            return set()
        if not has_side_effects(statement):
            self.feeding[statement] = None
            return reads(statement)
        attributes = {name for name in needed if "." in name}
        for frame in calls.targets(value) if isinstance(value, ast.Call) else ():
            function = frame.function
            is_plain = isinstance(function, Def) and not steps.trains(function)
            if is_plain and isinstance(function.body, list) and self._is_new(function, attributes):
                self._scan(function.body, attributes, not isinstance(statement, ast.Expr))
        return set()

    def trace(self, start: ast.stmt, needed: set[str]) -> None:
        """Slice back from `start` through one iteration of its loop, then through the callers."""
        if not self._is_new(start, needed):
            return
        for above in (start, *enclosing(start)):
            if isinstance(above, Loop) and self.has_network:
                return
            if isinstance(above, ast.For) and needed & _stores(above.target):
                needed = needed | reads(above.iter)
            if isinstance(above, ast.stmt):
                if above is outermost_loop(start) and not function_of(start):
                    return
                block = block_of(above)
                needed = self._scan(block[: block.index(above)], needed)
        function, found = function_of(start), self.has_network
        for frame in calls.callers(function) if function else ():
            named = () if found else (parameter_for(frame, name) for name in needed)
            given = [a for p in named if p and (a := argument_for(frame, p))]
            outer = {name for a in given for name in reads(a)}
            if frame.call and last_name(calls.receiver(frame.call)) == "self":
                outer |= {name for name in needed if "." in name}
            if frame.call and outer and not is_in_test(frame.call):
                self.trace(statement_of(frame.call), outer)

    def trace_collected(self, loss: ast.expr) -> None:
        """Slice back from each `append` to an attribute or a list that the loss reads."""
        nodes = [node for code in (loss, *self.feeding) for node in walk_running(code)]
        loops = (
            above for s in self.feeding for above in enclosing(s) if isinstance(above, ast.For)
        )
        for node in (*nodes, *(n for loop in loops for n in ast.walk(loop.iter))):
            places: list[ast.expr] = []
            if isinstance(node, ast.Attribute) and not call_of(node):
                modules = modules_with(module_of(node).project, node.attr)
                places += (a for module in modules for a in module.attributes.get(node.attr, ()))
            elif isinstance(node, ast.Name):
                places += reads_in(scope_of(node).owner(node.id), node.id)
            for place in places:
                statement = statement_of(place)
                if (call := container_add(statement)) and calls.receiver(call) is place:
                    self.trace(statement, self._add(statement, set()))


def _may_join(statement: ast.stmt, feeding: list[ast.stmt], written: set[str]) -> bool:
    """Whether a statement may be added to a region that has assigned the `written` variables."""
    if isinstance(statement, Def | ast.ClassDef) or has_side_effects(statement):
        return False
    if _blocks(statement):
        inner = written | _stores(statement)
        fits = (
            _may_join(s, feeding, inner) or (container_add(s) and s in feeding)
            for s in _leaves(statement)
        )
        return all(fits) and not has_jump([statement])
    if statement in feeding and runs_network(statement):
        return True
    names = map(api, own_calls(statement))
    if container_add(statement) or any(
        name.startswith(("torch.distributions.", "numpy.")) for name in names
    ):
        return False
    if statement in feeding:
        is_loss = bool(written & reads(statement)) and only_computes(statement, or_loss=True)
        return not isinstance(statement, ast.Return) and (is_loss or only_computes(statement))
    return isinstance(statement, ast.Assign | ast.Expr) and only_computes(statement)


def _regions(block: list[ast.stmt], feeding: list[ast.stmt]) -> Iterator[Block]:
    """The unbroken sequences from a network call to the last statement that feeds the loss."""
    region: list[ast.stmt] = []
    length = 0
    source = module_of(block[0]).source
    containing = {node for statement in feeding for node in (statement, *ancestors(statement))}
    held = [number for number, statement in enumerate(block) if statement in containing]
    for statement in block[held[0] : held[-1] + 1] if held else ():
        fed = [leaf for leaf in _leaves(statement) if leaf in feeding]
        joins = (region or fed) and _may_join(
            statement, feeding, {n for s in region for n in _stores(s)}
        )
        cells = {source.cell_at(source.offset(s.lineno, 0)) for s in (*region[:1], statement)}
        if region and (not joins or len(cells) > 1):
            yield tuple(region[:length])
            region = []
        if joins and (region or any(map(runs_network, fed))):
            region.append(statement)
            length = len(region) if fed else length
        elif fed:
            yield from (r for inner in _blocks(statement) for r in _regions(inner, feeding))
    if region:
        yield tuple(region[:length])


def forward_of(training: steps.Training) -> Forward:
    forward = Forward()
    for backward in training.backwards:
        walk = _Slice()
        if loss := steps.loss_of(backward):
            if runs_network(loss):
                forward.inline.append(backward)
                walk.feeding[statement_of(backward)] = None
            walk.trace(statement_of(backward), reads(loss))
            if not walk.has_network:
                walk.trace_collected(loss)
        forward.unresolved += [] if walk.has_network else [backward]
        forward.feeding += (s for s in in_order(walk.feeding) if s not in forward.feeding)
    for scope in dict.fromkeys(function_of(s) or module_of(s).tree for s in forward.feeding):
        if isinstance(scope.body, list):
            forward.regions += _regions(scope.body, forward.feeding)
    return forward
