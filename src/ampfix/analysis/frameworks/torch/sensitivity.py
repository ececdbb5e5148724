"""Where float64 data needs its full precision, and where it can be cast to float32 instead.

Near 1.7e9, a Unix time, float32 moves in steps of 128. The source does not show what a data file
holds, so data that is subtracted, compared or counted stays float64 until it reaches the model.
"""

import ast
from collections.abc import Iterable, Iterator

from ampfix.analysis.frameworks.torch.consumers import Consumer, Usage
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.syntax.nodes import arguments, is_store
from ampfix.analysis.tensors.dtypes import cast_to, dtype_of
from ampfix.analysis.tensors.evaluator import Domain, Operator
from ampfix.analysis.tensors.facts import FLOATS, all_are
from ampfix.analysis.tensors.operations import operation_of
from ampfix.analysis.tensors.torch.operations import is_forward
from ampfix.analysis.values.abstract import AllocationSite, Frame, Part, Value
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.frames import chain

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

    def container(self, site: AllocationSite) -> bool:
        return bool(getattr(site.node, "elts", ())) and super().container(site)

    def part(self, part: Part) -> bool:
        return self.of_value(part.whole)

    def operator(self, node: Operator, frame: Frame | None) -> bool:
        grows = isinstance(getattr(node, "op", None), ast.Div | ast.Pow)
        return not grows and all(self.evaluate(side, frame) for side in _operands(node))

    def apply(self, call: ast.Call, site: AllocationSite) -> bool:
        op = operation_of(site)
        if op.has("random") and not op.given(*OPERANDS):
            others = op.given("shape", "dtype")
            settings = (node for node in arguments(call) if node not in others)
            return all(self.evaluate(node, site.frame) for node in settings)
        if op.receiver and (op.name == "astype" or cast_to(op, site.frame)):
            return self.evaluate(op.receiver, site.frame)
        given = op.given(*OPERANDS) if op.has("selects") else []
        return bool(given) and all(self.evaluate(node, site.frame) for node in given)


class _FromLayer(Domain[bool]):
    """Whether a value is computed from a layer's result, and so has at most float32's precision."""

    unknown = False

    def join(self, options: Iterable[bool]) -> bool:
        return any(options)

    def part(self, part: Part) -> bool:
        return self.of_value(part.whole)

    def operator(self, node: Operator, frame: Frame | None) -> bool:
        return any(self.evaluate(side, frame) for side in _operands(node))

    def apply(self, call: ast.Call, site: AllocationSite) -> bool:
        op = operation_of(site)
        return any(self.evaluate(node, site.frame) for node in op.given(*OPERANDS))

    def layer(self, call: ast.Call, site: AllocationSite) -> bool:
        return True


is_small, _is_from_layer = _Small("small").evaluate, _FromLayer("from_layer").evaluate


def first_sensitive_use(roles: Roles) -> Consumer | None:
    """The first use whose result could change by more than a rounding on float32 data."""
    for consumer in roles.having(Usage.PRECISION):
        if use := consumer.use:
            if consumer.partners and all(is_small(node, use.frame) for node in consumer.partners):
                continue
            if not any(_is_from_layer(node, use.frame) for node in (use.node, *consumer.partners)):
                return consumer
    return None


def first_export(roles: Roles) -> Consumer | None:
    """Where the data goes on as an array or as Python numbers, whose uses are not followed."""
    exports = roles.having(Usage.EXPORTS)
    return next((r for r in exports if r.use and not _is_from_layer(r.use.node, r.use.frame)), None)


def cast_sites(roles: Roles, *, promotions: bool) -> dict[ast.expr, Consumer]:
    """The expressions to cast, one on each path, so that only layers and losses get float32.
    With `promotions`, so does arithmetic with float32 values."""
    usages = {Usage.FLOAT32, Usage.FLOAT, Usage.LOSS_TARGET}
    usages |= {Usage.PROMOTES} if promotions else set()
    sites = {one: _cast_site(roles, one) for one in roles.found if one.usage in usages}
    operands = {consumer.use.node for consumer, site in sites.items() if site and consumer.use}
    first = roles.until(operands).found if len(operands) > 1 else roles.found
    reached = {(consumer.usage, consumer.use) for consumer in first}
    found: dict[ast.expr, Consumer] = {}
    for consumer, site in sites.items():
        if site and (consumer.usage, consumer.use) in reached:
            found.setdefault(site, consumer)
    return found


def _cast_site(roles: Roles, consumer: Consumer) -> ast.expr | None:
    """The argument of the outermost network that is not sensitive, or else the operand itself."""
    assert consumer.use
    node, path, frame, mark = consumer.use
    facts = dtype_of(node, frame)
    if all_are(facts, *FLOATS - {"float64"}) or any(fact.large_source for fact in facts):
        return None
    for outer in reversed(list(chain(frame))):
        given = arguments(outer.call) if outer.call and is_forward(outer.function) else []
        carriers = [node for node in given if roles.flow.passes(node, outer.caller)]
        if len(carriers) == 1 and _only_feeds_layers(Use(carriers[0], (), outer.caller, mark)):
            return carriers[0]
    if path or not isinstance(node, ast.expr) or is_store(node):
        return None
    if consumer.usage is not Usage.PROMOTES:
        return node
    is_tensor = all(fact.kind == "torch" for fact in dtype_of(node))
    return node if is_tensor and _only_feeds_layers(consumer.use) else None


def _only_feeds_layers(use: Use) -> bool:
    onward = Roles([use])
    return not (
        onward.first(Usage.INTEGER, Usage.FLOAT64, Usage.WRITES) or first_sensitive_use(onward)
    )
