"""One view of `library.f(x, ...)` and `x.f(...)`: a call, matched with its operation's record."""

import ast
from functools import cache
from typing import NamedTuple

from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import Op, Parameter
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.values.abstract import AllocationSite


@cache
def _record(library: str, name: str, is_method: bool, arguments: int) -> Op | None:
    if is_method:
        return ops.method(library, name, arguments + 1)
    found = ops.find(f"{library}.{name}", arguments)
    return found if found and found.constructor is None else None


class Operation(NamedTuple):
    """`name` is the function's, less its library. A method's receiver is its argument 0."""

    name: str
    call: ast.Call
    receiver: ast.expr | None = None
    library: str = "torch"

    @property
    def record(self) -> Op | None:
        """None for a call that makes a layer: a layer's record is about applying it."""
        name, call, receiver, library = self
        return _record(library, name, receiver is not None, len(call.args) + len(call.keywords))

    def has(self, *traits: str) -> bool:
        return (record := self.record) is not None and record.traits.issuperset(traits)

    def argument(self, index: int | None, *names: str) -> ast.expr | None:
        if self.receiver is None or index is None:
            return argument(self.call, index, *names)
        return self.receiver if index == 0 else argument(self.call, index - 1, *names)

    @property
    def operands(self) -> list[ast.expr]:
        return [*([self.receiver] if self.receiver else []), *self.call.args]

    def passed(self, parameter: Parameter) -> list[ast.expr]:
        """What one parameter is given: nothing, an argument, or the several of a variadic one."""
        if parameter.variadic and (several := self.operands[parameter.position :]):
            return several
        found = self.argument(parameter.position, parameter.name)
        is_none = isinstance(found, ast.Constant) and found.value is None
        return [found] if found and not is_none else []

    def given(self, *roles: str) -> list[ast.expr]:
        """The arguments for the parameters that have one of `roles`."""
        parameters = record.having(*roles) if (record := self.record) else []
        return [node for one in parameters for node in self.passed(one)] if parameters else []

    def tensors(self, *roles: str) -> list[ast.expr]:
        """The same, with the items of a list of tensors in its place, if it is written out."""
        is_listed = (record := self.record) and any(p.listed for p in record.having(*roles))
        found = self.given(*roles)
        if is_listed and found and isinstance(found[0], ast.List | ast.Tuple):
            return [*found[0].elts, *found[1:]]
        return found

    @property
    def dtype_argument(self) -> ast.expr | None:
        return next(iter(self.given("dtype")), None) or self.argument(None, "dtype")


def function_call(call: ast.Call, api: str) -> Operation:
    library, _, name = api.partition(".")
    return Operation(name, call, None, library)


def method_call(call: ast.Call, library: str = "torch") -> Operation:
    """A method that is called through a variable has no name here, and so no record."""
    if isinstance(call.func, ast.Attribute):
        return Operation(call.func.attr, call, call.func.value, library)
    return Operation("", call, None, library)


def operation_of(site: AllocationSite) -> Operation:
    """The call that made a value. A method counts as torch's."""
    assert isinstance(site.node, ast.Call)
    return (
        method_call(site.node) if site.api.startswith(".") else function_call(site.node, site.api)
    )
