"""The edits that keep one Keras layer out of half precision."""

import ast
from collections.abc import Sequence

from ampfix.analysis.frameworks.keras.pinning import lacking_dtype
from ampfix.analysis.frameworks.keras.policy import other_precision
from ampfix.analysis.library.tensorflow import POLICY_SETTERS
from ampfix.analysis.syntax.nodes import Def, arguments, end_of
from ampfix.analysis.tensors.keras.graph import End
from ampfix.analysis.values.origins import api
from ampfix.edits.arguments import insert_item_after, set_keyword
from ampfix.edits.expressions import splice
from ampfix.edits.spelling import fresh_name, quoted, spell
from ampfix.sources.source import Edit


def pin_layer(end: End) -> list[Edit]:
    call = end.constructor
    assert call
    opened = [edit for found in lacking_dtype(end) for edit in _forward_keywords(*found)]
    if (setter := other_precision(call)) is None:
        return [*opened, *set_keyword(call, "dtype", quoted(call, "float32"))]
    # Another program runs the same layer in float64, and must go on doing so.
    if api(setter) in POLICY_SETTERS:
        name, trailer = spell(call, "keras.mixed_precision.global_policy"), "().variable_dtype"
    else:
        name, trailer = spell(call, "keras.backend.floatx"), "()"
    return [*opened, *set_keyword(call, "dtype", name.text + trailer), *name.edits]


def _forward_keywords(constructor: Def, forwards: list[ast.Call]) -> list[Edit]:
    spread = f"**{fresh_name(constructor.body[0], 'kwargs')}"
    own = [n for n in ast.iter_child_nodes(constructor.args) if isinstance(n, ast.arg | ast.expr)]
    edits = _add_last(own, spread)
    for call in forwards:
        given, end = arguments(call), end_of(call) - 1
        edits += _add_last(given, spread) if given else [splice(call, end, end, spread)]
    return edits


def _add_last(items: Sequence[ast.AST], new: str) -> list[Edit]:
    return insert_item_after(max(items, key=end_of), new)
