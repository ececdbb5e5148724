"""torch scatter and gather calls whose index has one axis fewer, or one more, than the tensor."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import call_of, method_call_on
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.ranks import rank_of
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.origins import constant

_SCATTERS = ("scatter", "scatter_add", "scatter_reduce")
WORDS = ("gather", *_SCATTERS, *(f"{name}_" for name in _SCATTERS))


@dataclass(frozen=True, slots=True)
class Scatter:
    call: ast.Call
    is_gather: bool
    index: ast.expr
    dim: int
    """Counted from the front."""
    rank: int
    source: ast.expr | None
    source_rank: int | None
    has_extra_axis: bool

    @property
    def has_number_source(self) -> bool:
        """Whether the value written is a Python number, as far as anything shows."""
        by_name = any(keyword.arg == "value" for keyword in self.call.keywords)
        return by_name or all(fact.kind == "python" for fact in dtype_of(self.source))

    @property
    def is_squeezed(self) -> bool:
        return (method_call_on(self.call) or ("",))[0] in ("squeeze", "view", "reshape", "flatten")


def faulty_indices(module: Module) -> Iterator[Scatter]:
    """The calls whose index is proved to have one axis fewer or more than the tensor."""
    named = (
        node
        for word in WORDS
        for node in (*module.attributes.get(word, ()), *module.names.get(word, ()))
    )
    for call in in_order(filter(None, map(call_of, named))):
        op = operation(call)
        if op is None or op.name not in WORDS or not (index := op.argument(2, "index")):
            continue
        dim = constant(op.argument(1, "dim"))
        if not isinstance(dim, int) or (index_rank := rank_of(index)) is None:
            continue
        rank = rank_of(op.argument(0, "input"))
        if rank and index_rank and abs(rank - index_rank) == 1:
            source = op.argument(3, "src", "value")
            ranks = rank, source, rank_of(source), index_rank > rank
            yield Scatter(call, op.name == "gather", index, dim % rank, *ranks)
