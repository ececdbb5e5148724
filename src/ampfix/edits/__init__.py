"""The edits that rules are built from. Each returns byte ranges to replace; none writes a file."""

from ampfix.edits.arguments import insert_first_argument, remove_argument, set_keyword
from ampfix.edits.casts import Caster, caster
from ampfix.edits.expressions import append, as_operand, replace, unwrap, wrap
from ampfix.edits.spelling import (
    Spelling,
    available,
    fresh_name,
    quoted,
    rename,
    spell,
    with_builtins,
)
from ampfix.edits.statements import (
    enclose,
    insert_after,
    insert_before,
    move,
    prepend_to_body,
    remove,
)

__all__ = [
    "Caster",
    "Spelling",
    "append",
    "as_operand",
    "available",
    "caster",
    "enclose",
    "fresh_name",
    "insert_after",
    "insert_before",
    "insert_first_argument",
    "move",
    "prepend_to_body",
    "quoted",
    "remove",
    "remove_argument",
    "rename",
    "replace",
    "set_keyword",
    "spell",
    "unwrap",
    "with_builtins",
    "wrap",
]
