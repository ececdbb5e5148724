"""The statements that compute a loss: the ones that belong under autocast."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.library.names import words
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import outermost_loop, precedes
from ampfix.analysis.syntax.nodes import (
    Def,
    Loop,
    block_of,
    call_of,
    contains,
    enclosing,
    function_of,
    last_name,
    module_of,
    position,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.tensors.torch.operations import is_module
from ampfix.analysis.values import calls, containers
from ampfix.analysis.values.abstract import Class, Field, Function, Library, Made, Part, Value
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.origins import origin

_PRODUCTS = words("matmul mm bmm einsum addmm linear conv1d conv2d conv3d checkpoint")
_PLAIN_METHODS = words("""
    to cuda cpu float long int bool double half type type_as contiguous clone detach item numpy
    view view_as reshape flatten squeeze unsqueeze permute transpose t expand expand_as repeat
    size dim numel split chunk unbind narrow gather scatter scatter_ index_select masked_fill flip
    sum mean max min argmax std var norm abs pow sqrt exp log clamp clip sigmoid tanh softmax
    add sub mul div neg add_ sub_ mul_ div_ eq ne gt lt ge le any all round fill_ zero_ copy_
    normal_ uniform_ requires_grad_ new_zeros new_ones new_full new_tensor tolist astype copy
    get pop items values keys append extend update format sample parameters named_parameters
    zero_grad train eval reset render
""")
_FILLERS = words("append extend update add add_ insert")

Block = tuple[ast.stmt, ...]


@dataclass(slots=True)
class Forward:
    """What leads up to the backward passes of one training."""

    regions: list[Block] = field(default_factory=list)
    inline: list[ast.Call] = field(default_factory=list)
    """The backward passes that hold their own forward pass, as `loss(model(x)).backward()`."""
    feeding: list[ast.stmt] = field(default_factory=list)
    """Every statement of the step that the loss depends on."""
    unseen: list[ast.Call] = field(default_factory=list)
    """The backward passes whose forward pass was not found."""

    @property
    def code(self) -> list[ast.AST]:
        wrapped: list[ast.AST] = [statement for region in self.regions for statement in region]
        return wrapped + [loss for call in self.inline if (loss := steps.loss_of(call))]


def is_criterion(value: Value) -> bool:
    return isinstance(value, Made) and value.api.endswith("Loss")


@query(bottom=False)
def runs_network(node: ast.AST) -> bool:
    """Whether running `node` may apply layers or multiply matrices."""
    for inner in walk_running(node):
        if isinstance(inner, ast.MatMult):
            return True
        if isinstance(inner, ast.Call) and any(_is_network(v) for v in origin(inner.func)):
            return True
    return False


def _is_network(callee: Value) -> bool:
    match callee:
        case Library():
            return callee.name.startswith("torch.") and callee.name.split(".")[-1] in _PRODUCTS
        case Function():
            return runs_network(callee.node)
        case Class():
            return False
        case Part(key=Field(name=name), whole=whole):
            return name not in _PLAIN_METHODS and not containers.is_container(whole)
        case Made() if callee.api.startswith(("torchvision.transforms.", "torch.distributions.")):
            return False
    return not is_criterion(callee)


def _is_loss_call(call: ast.Call) -> bool:
    return any(
        is_criterion(callee) or getattr(callee, "name", "").startswith("torch.nn.functional.")
        for callee in origin(call.func)
    )


def _place(node: ast.AST | None) -> str:
    """The variable, or attribute of `self`, that `x`, `x[0]`, `x.y` or `self.x[0]` belongs to."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        if isinstance(node, ast.Attribute) and last_name(node.value) == "self":
            return text(node)
        node = node.value
    return node.id if isinstance(node, ast.Name) and node.id != "self" else ""


def reads(node: ast.AST) -> set[str]:
    places = (n for n in walk_running(node) if isinstance(n, ast.Name | ast.Attribute))
    return {_place(n) for n in places if isinstance(n.ctx, ast.Load) and not call_of(n)} - {""}


def writes(statement: ast.AST) -> set[str]:
    found = set()
    for node in walk_running(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            found.add(_place(node))
        elif isinstance(node, ast.Call) and calls.statement_call(node):
            if last_name(node.func) in _FILLERS:
                found.add(_place(calls.receiver(node)))
            elif last_name(calls.receiver(node)) == "self":
                methods = (frame.function for frame in calls.targets(node))
                stores = (
                    n for m in methods for n in walk_running(m) if isinstance(n, ast.Attribute)
                )
                found |= {_place(n) for n in stores if isinstance(n.ctx, ast.Store)}
    return found - {""}


def _earlier_blocks(start: ast.stmt) -> Iterator[list[ast.stmt]]:
    """What runs before a statement in the same turn of its loop, block by block, nearest first."""
    for above in (start, *enclosing(start)):
        if isinstance(above, Loop):
            return
        if isinstance(above, ast.stmt):
            block = block_of(above)
            yield block[: block.index(above)]


def _scan(block: list[ast.stmt], needed: set[str], runs: list[list[ast.stmt]]) -> set[str]:
    """Collect what feeds `needed`, in runs that no step interrupts; return what is needed then."""
    runs.append([])
    for statement in reversed(block):
        if isinstance(statement, Def | ast.ClassDef):
            continue
        if steps.trains(statement):
            if isinstance(statement, ast.If):
                branches = (statement.body, statement.orelse)
                needed = {name for branch in branches for name in _scan(branch, needed, runs)}
            runs.append([])
        elif needed & (written := writes(statement)):
            runs[-1].insert(0, statement)
            targets = statement.targets if isinstance(statement, ast.Assign) else []
            if targets and not any(isinstance(t, ast.Subscript | ast.Attribute) for t in targets):
                needed = needed - written
            needed = needed | reads(statement)
    return needed


def _trace(
    start: ast.stmt, needed: set[str], forward: Forward, inner: tuple[ast.AST, ...] = ()
) -> bool:
    """Add the regions that compute `needed`, and say whether there is a network in them."""
    runs: list[list[ast.stmt]] = []
    for block in _earlier_blocks(start):
        needed = _scan(block, needed, runs)
    feeding = [statement for run in runs for statement in run]
    forward.feeding += feeding
    found = any(map(runs_network, feeding))
    if not found and start not in inner and not outermost_loop(start):
        found = _trace_callers(start, needed, forward, (*inner, start))
    for run in runs if found else ():
        firsts = [s for s in run if runs_network(s)] or [
            s for s in run if any(map(_is_loss_call, own_calls(s))) and _follows(s, feeding)
        ]
        if firsts:
            block = block_of(run[0])
            forward.regions.append(tuple(block[block.index(firsts[0]) : block.index(run[-1]) + 1]))
    return found


def _follows(statement: ast.stmt, feeding: list[ast.stmt]) -> bool:
    networks = [other for other in feeding if runs_network(other)]
    return not networks or any(precedes(other, statement) for other in networks)


def _trace_callers(
    start: ast.stmt, needed: set[str], forward: Forward, inner: tuple[ast.AST, ...]
) -> bool:
    """The loss, or the prediction, is handed to the function that takes the step."""
    function = function_of(start)
    found = []
    for frame in calls.callers(function) if function else ():
        named = (calls.parameter_for(frame, name) for name in needed)
        given = [a for p in named if p and (a := calls.argument_for(frame, p))]
        outer = {name for a in given for name in reads(a)} | {n for n in needed if "." in n}
        if any(runs_network(a) or any(map(_is_loss_call, own_calls(a))) for a in given):
            found.append(False)  # It could not be wrapped without the step.
        elif frame.call and module_of(frame.call) is module_of(start):
            found.append(_trace(statement_of(frame.call), outer, forward, inner))
    return bool(found) and all(found)


def _merged(regions: list[Block]) -> list[Block]:
    merged: list[Block] = []
    for region in sorted(regions, key=lambda region: position(region[0])):
        if merged and region[0] in merged[-1]:
            merged[-1] = tuple(dict.fromkeys((*merged[-1], *region)))
        elif not any(contains(s, region[0]) for outer in merged for s in outer):
            merged.append(region)
    return merged


def forward_of(training: steps.Training) -> Forward:
    forward = Forward()
    for backward in training.backwards:
        loss = steps.loss_of(backward)
        found = loss is not None and _trace(statement_of(backward), reads(loss), forward)
        if loss and (runs_network(loss) or (found and any(map(_is_loss_call, own_calls(loss))))):
            forward.inline.append(backward)
        elif not found:
            forward.unseen.append(backward)
    forward.regions = _merged(forward.regions)
    return forward


def networks(forward: Forward) -> Iterator[ast.Call]:
    """The calls under autocast that may apply a network, in order."""
    for call in (call for node in forward.code for call in own_calls(node)):
        if any(map(_is_network, origin(call.func))):
            yield call


def applies_layers(call: ast.Call) -> bool:
    """Whether a call is known to apply a network that has weights."""
    return any(
        is_module(callee) and not is_criterion(callee) and _has_weights(callee)
        for callee in origin(call.func)
    )


def _has_weights(network: Value) -> bool:
    weighted = ("Linear", "Conv", "Sequential", "LSTM", "GRU", "Transformer", "models.")
    if isinstance(network, Made):
        return any(word in network.api for word in weighted)
    cls = getattr(network, "cls", None)
    return cls is not None and any(word in text(cls) for word in weighted)
