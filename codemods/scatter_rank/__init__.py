"""Give scatter and gather indices the right number of axes.

`tensor_scatter_nd_update` and its relatives want one row of coordinates for each update, and
torch's `scatter` and `gather` want an index with as many axes as the tensor. A flat index raises,
or, once an axis is added in the wrong place, runs and writes to the wrong rows. The fix changes the
indices and the updates together, and holds in graph mode. Indices that number columns get a
transposition round the call. An axis too many, as on what `tf.where` gives, is taken away.

Before:
    import tensorflow as tf

    def drop_large(losses, limit):
        over = tf.reshape(tf.where(losses > limit), [-1])
        return tf.tensor_scatter_nd_update(losses, over, tf.zeros_like(losses))

After:
    import tensorflow as tf

    def drop_large(losses, limit):
        over = tf.where(losses > limit)
        return tf.tensor_scatter_nd_update(losses, over, tf.zeros_like(tf.gather_nd(losses, over)))

Declines:
    It leaves calls that take flat indices, a flat literal that is one coordinate, and torch calls
    whose ranks the source does not prove. It reports a per-row `argmax` on a matrix, which needs
    (row, column) pairs, and torch calls that can be read in two ways.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, contains, is_simple, literal, text
from ampfix.analysis.tensors.ranks import rank_of
from ampfix.analysis.values.origins import api
from ampfix.codemods.scatter_rank import keras_scatters, torch_scatters
from ampfix.codemods.scatter_rank.extra_axes import UnitAxis, unit_axis
from ampfix.codemods.scatter_rank.keras_scatters import Fault
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit


def _wrapped(node: ast.expr, function: str, *more: str) -> list[Edit]:
    name = edits.spell(node, function)
    return [
        *edits.wrap(node, f"{name.text}(", "".join(f", {arg}" for arg in more) + ")"),
        *name.edits,
    ]


def _keras_fix(scatter: keras_scatters.Scatter) -> Fix | None:
    indices, namespace = scatter.indices, scatter.namespace
    reshape = f"{namespace}.reshape"
    if scatter.fault is Fault.PER_ROW:
        return None
    if scatter.fault is Fault.EXTRA_AXIS:
        return _keras_squeeze(scatter)
    if scatter.fault is Fault.COLUMNS:
        if scatter.target is None or not api(scatter.call):
            return None  # A variable is updated in place.
        transposed = (scatter.target, scatter.updates, scatter.call)
        return Fix.of(
            _wrapped(indices, reshape, "[-1, 1]"),
            *(_wrapped(node, f"{namespace}.transpose") for node in transposed),
        )
    if scatter.fault is Fault.LITERAL and isinstance(indices, ast.List | ast.Tuple):
        return Fix.of(*(edits.wrap(element, "[", "]") for element in indices.elts))
    if scatter.fault is Fault.TRANSPOSED:
        rows_first = _wrapped(indices, "keras.ops.transpose")
        return None if scatter.full_size_source else Fix.of(rows_first)
    if scatter.fault is Fault.SCALAR:
        whole_row = rank_of(scatter.updates) not in (0, None)
        updates = [] if whole_row else _wrapped(scatter.updates, reshape, "[-1]")
        if literal(scatter.updates) is not ...:
            updates = edits.wrap(scatter.updates, "[", "]")
        return Fix.of(_wrapped(indices, reshape, "[-1, 1]"), updates)
    if scatter.fault is Fault.FLATTENED and scatter.coordinates:
        if scatter.owns_indices:
            fixed = edits.unwrap(scatter.creator, scatter.coordinates)
            rows = text(indices if isinstance(indices, ast.Name) else scatter.coordinates)
        elif scatter.target and is_simple(scatter.target):
            rank = edits.spell(indices, "tensorflow.rank")
            shape = f"[-1, {rank_of(scatter.target) or f'{rank.text}({text(scatter.target)})'}]"
            fixed = _wrapped(indices, reshape, shape)
            rows = f"{edits.spell(indices, reshape).text}({text(indices)}, {shape})"
        else:
            return None
    else:
        fixed = _wrapped(indices, reshape, "[-1, 1]")
        rows = f"{edits.spell(indices, reshape).text}({text(indices)}, [-1, 1])"
    source = scatter.full_size_source
    if source and namespace == "keras.ops":
        return Fix.of(fixed, _wrapped(source, "keras.ops.take", text(indices), "axis=0"))
    return Fix.of(fixed, _wrapped(source, "tensorflow.gather_nd", rows) if source else [])


def _keras_squeeze(scatter: keras_scatters.Scatter) -> Fix | None:
    indices, source = scatter.indices, scatter.full_size_source
    if (added := unit_axis(indices)) is None or (source and scatter.namespace == "keras.ops"):
        return None
    if added.inner and scatter.owns_indices:
        fixed = edits.unwrap(added.creator, added.inner)
        rows = text(indices if isinstance(indices, ast.Name) else added.inner)
    else:
        squeeze, axis = f"{scatter.namespace}.squeeze", f"axis={added.axis}"
        fixed = _wrapped(indices, squeeze, axis)
        rows = f"{edits.spell(indices, squeeze).text}({text(indices)}, {axis})"
    return Fix.of(fixed, _wrapped(source, "tensorflow.gather_nd", rows) if source else [])


def _squeezed(tensor: ast.expr, added: UnitAxis | None) -> list[Edit]:
    if added and added.inner and contains(tensor, added.creator):
        return edits.unwrap(added.creator, added.inner)
    return edits.append(tensor, f".squeeze({added.axis})") if added else []


def _torch_squeeze(scatter: torch_scatters.Scatter) -> Fix | None:
    """A result that the author squeezes may have been meant to have the extra axis."""
    index, source = _squeezed(scatter.index, unit_axis(scatter.index)), scatter.source
    if not index or (scatter.is_gather and scatter.rank == 1 and scatter.is_squeezed):
        return None
    if source and scatter.source_rank == scatter.rank + 1:
        values = _squeezed(source, unit_axis(source))
        return Fix.of(index, values) if values else None
    return Fix.of(index)


def _torch_fix(scatter: torch_scatters.Scatter) -> Fix | None:
    if scatter.has_extra_axis:
        return _torch_squeeze(scatter)
    axis = f".unsqueeze({scatter.dim})"
    is_last = scatter.dim == scatter.rank - 1
    if scatter.is_gather:
        squeeze = (
            [] if scatter.is_squeezed else edits.append(scatter.call, f".squeeze({scatter.dim})")
        )
        return Fix.of(edits.append(scatter.index, axis), squeeze) if scatter.dim else None
    source = scatter.source
    if (
        source
        and scatter.source_rank == scatter.rank == 2
        and not scatter.dim
        and is_simple(source)
    ):
        return Fix.of(edits.append(scatter.index, f".unsqueeze(1).expand_as({text(source)})"))
    if source and scatter.source_rank == scatter.rank - 1 and (is_last or scatter.rank > 2):
        return Fix.of(edits.append(scatter.index, axis), edits.append(source, axis))
    if scatter.dim and (scatter.source_rank in (0, scatter.rank) or scatter.has_number_source):
        return Fix.of(edits.append(scatter.index, axis))
    return None


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for scatter in keras_scatters.faulty_scatters(module):
        indices = f"`{brief(scatter.creator)}` ({cite(scatter.creator)})"
        is_extra = scatter.fault is Fault.EXTRA_AXIS
        fault = "has an axis too many" if is_extra else "is flat"
        message = (
            f"`{brief(scatter.call)}` needs a row of coordinates per update; {indices} {fault}."
        )
        if not (fix := _keras_fix(scatter)):
            pairs = "Stack the row and column numbers into pairs, with one update for each."
            message += " Give the indices one row for each update." if is_extra else f" {pairs}"
        yield Proposal(scatter.call, message, fix, [(scatter.creator, "the indices are made here")])
    for found in torch_scatters.faulty_indices(module):
        message = f"`{brief(found.call)}` needs an index of rank {found.rank}, like its tensor."
        if not (fix := _torch_fix(found)):
            verb = "Remove" if found.has_extra_axis else "Add"
            message += f" {verb} the axis that you mean, or use `index_select` for whole rows."
        fault = "has an axis too many" if found.has_extra_axis else "is one axis short"
        yield Proposal(found.call, message, fix, [(found.index, f"this index {fault}")])


RULE = Rule(
    "scatter-rank",
    __doc__,
    check,
    triggers=(*keras_scatters.WORDS, *torch_scatters.WORDS),
    severity="crash",
)
