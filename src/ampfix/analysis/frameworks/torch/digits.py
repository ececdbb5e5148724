"""Where float64 data needs all its digits, and where it can be narrowed after that.

Near 1.7e9, a Unix time, float32 moves in steps of 128. Reading cannot tell what a file holds, so
data that is subtracted, compared or counted stays float64 until it meets the model.
"""

import ast
from collections.abc import Iterable, Iterator

from ampfix.analysis.frameworks.torch.needs import Need, Role
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.syntax.nodes import arguments, is_store
from ampfix.analysis.tensors.dtypes import cast_to, dtype_of
from ampfix.analysis.tensors.evaluator import Domain, Operator
from ampfix.analysis.tensors.facts import FLOATS, all_are
from ampfix.analysis.tensors.operations import operation_of
from ampfix.analysis.tensors.torch.operations import is_forward
from ampfix.analysis.values.abstract import AllocationSite, Frame, Part, Value, chain
from ampfix.analysis.values.flow import Use

_SMALL = 10


def _operands(node: Operator) -> Iterator[ast.expr]:
    return (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


class _Small(Domain[bool]):
    """Whether the source shows values to be of the order of one: literals and random draws."""

    unknown = False

    def join(self, options: Iterable[bool]) -> bool:
        return all(options)

    def leaf(self, value: Value) -> bool:
        number = getattr(value.node, "value", None) if isinstance(value, AllocationSite) else None
        return isinstance(number, int | float) and abs(number) <= _SMALL

    def container(self, made: AllocationSite) -> bool:
        return bool(getattr(made.node, "elts", ())) and super().container(made)

    def part(self, part: Part) -> bool:
        return self.of_value(part.whole)

    def operator(self, node: Operator, frame: Frame | None) -> bool:
        grows = isinstance(getattr(node, "op", None), ast.Div | ast.Pow)
        return not grows and all(self.evaluate(side, frame) for side in _operands(node))

    def apply(self, call: ast.Call, made: AllocationSite) -> bool:
        op = operation_of(made)
        if op.has("random") and not op.given(*OPERANDS):
            others = op.given("shape", "dtype")
            settings = (node for node in arguments(call) if node not in others)
            return all(self.evaluate(node, made.frame) for node in settings)
        if op.receiver and (op.name == "astype" or cast_to(op, made.frame)):
            return self.evaluate(op.receiver, made.frame)
        given = op.given(*OPERANDS) if op.has("selects") else []
        return bool(given) and all(self.evaluate(node, made.frame) for node in given)


class _Predicted(Domain[bool]):
    """Whether a value is computed from a layer's result, and so has float32's digits at best."""

    unknown = False

    def join(self, options: Iterable[bool]) -> bool:
        return any(options)

    def part(self, part: Part) -> bool:
        return self.of_value(part.whole)

    def operator(self, node: Operator, frame: Frame | None) -> bool:
        return any(self.evaluate(side, frame) for side in _operands(node))

    def apply(self, call: ast.Call, made: AllocationSite) -> bool:
        op = operation_of(made)
        return any(self.evaluate(node, made.frame) for node in op.given(*OPERANDS))

    def layer(self, call: ast.Call, made: AllocationSite) -> bool:
        return True


is_small, _is_predicted = _Small("small").evaluate, _Predicted("predicted").evaluate


def need_of_digits(roles: Roles) -> Role | None:
    """The first use whose result could change by more than a rounding if the data were narrowed."""
    for role in roles.found:
        if role.need is Need.DIGITS and (use := role.use):
            if role.partners and all(is_small(node, use.frame) for node in role.partners):
                continue
            if not any(_is_predicted(node, use.frame) for node in (use.node, *role.partners)):
                return role
    return None


def leaves_torch(roles: Roles) -> Role | None:
    """Where the data goes on as an array or as Python numbers, whose uses are not followed."""
    exports = (role for role in roles.found if role.need is Need.NUMPY)
    return next((r for r in exports if r.use and not _is_predicted(r.use.node, r.use.frame)), None)


def meetings(roles: Roles, *, spreads: bool) -> dict[ast.expr, Role]:
    """The expressions to cast, so that float32 code gets the data narrowed and no other code does.
    There is one on each path. Float32 arithmetic is such code only with `spreads`."""
    needs = (Need.FLOAT32, Need.FLOAT, Need.TARGET, *([Need.SPREADS] if spreads else ()))
    places = {role: _place(roles, role) for role in roles.found if role.need in needs}
    operands = {role.use.node for role, place in places.items() if place and role.use}
    first = roles.until(operands).found if len(operands) > 1 else roles.found
    reached = {(role.need, role.use) for role in first}
    found: dict[ast.expr, Role] = {}
    for role, place in places.items():
        if place and (role.need, role.use) in reached:
            found.setdefault(place, role)
    return found


def _place(roles: Roles, role: Role) -> ast.expr | None:
    """The argument of the outermost network that needs no digits, or else the operand itself."""
    assert role.use
    node, path, frame, mark = role.use
    facts = dtype_of(node, frame)
    if all_are(facts, *FLOATS - {"float64"}) or any(fact.large_source for fact in facts):
        return None
    for run in reversed(list(chain(frame))):
        given = arguments(run.call) if run.call and is_forward(run.function) else []
        carriers = [node for node in given if roles.flow.passes(node, run.caller)]
        if len(carriers) == 1 and _only_feeds_layers(Use(carriers[0], (), run.caller, mark)):
            return carriers[0]
    if path or not isinstance(node, ast.expr) or is_store(node):
        return None
    if role.need is not Need.SPREADS:
        return node
    is_tensor = all(fact.kind == "torch" for fact in dtype_of(node))
    return node if is_tensor and _only_feeds_layers(role.use) else None


def _only_feeds_layers(use: Use) -> bool:
    onward = Roles([use])
    return not (onward.first(Need.INTEGER, Need.FLOAT64, Need.WRITES) or need_of_digits(onward))
