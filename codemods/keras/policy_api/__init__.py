"""Replace the removed `mixed_precision.experimental` API.

The namespace is gone from both Keras 3 and `tf_keras`, so a program that uses it stops with an
ImportError or AttributeError. Its contents moved up to `mixed_precision`, and `set_policy` became
`set_global_policy`. The present names need TensorFlow 2.4 or later.

Before:
    import tensorflow as tf

    tf.keras.mixed_precision.experimental.set_policy("mixed_float16")

After:
    import tensorflow as tf

    tf.keras.mixed_precision.set_global_policy("mixed_float16")

Declines:
    It leaves a repository that pins TensorFlow below 2.4, and code that falls back on the old
    names. It reports what has no successor, such as `loss_scale=`, and then leaves that file alone.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import position, statement_of
from ampfix.codemods.keras.policy_api.old_policy import OldUses, names_namespace, old_uses
from ampfix.edits.imports import import_instead, rename_imported, set_source
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit

_GONE = "`mixed_precision.experimental` and its `set_policy` no longer exist."
_NOTE = "this names the removed API"


def _parent_module(dotted: str) -> str:
    return dotted.rpartition(".")[0]


def _import(statement: ast.Import | ast.ImportFrom) -> Iterator[list[Edit]]:
    if isinstance(statement, ast.Import):
        for alias in (alias for alias in statement.names if names_namespace(alias.name)):
            bound = f" as {alias.asname}" if alias.asname else ""
            yield edits.replace(alias, _parent_module(alias.name) + bound)
        return
    yield set_source(statement, _parent_module(statement.module or ""))
    for alias in statement.names:
        if alias.name == "experimental":
            yield import_instead(alias, "mixed_precision")
        elif alias.name == "set_policy":
            yield rename_imported(alias, "set_global_policy")


def _edits(uses: OldUses) -> Iterator[list[Edit]]:
    for statement in uses.imports:
        yield from _import(statement)
    yield from (edits.unwrap(node, node.value) for node in uses.namespaces)
    yield from (edits.rename(node, {"set_policy": "set_global_policy"}) for node in uses.setters)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    everywhere = project.once(old_uses)
    own = everywhere[module.path]
    # A file that takes the namespace from another can only change together with it.
    is_shared = any(not uses.imports and not uses.namespaces for uses in everywhere.values())
    group = list(everywhere.values()) if is_shared else [own]
    if any(uses.obstacles for uses in group):
        for at, advice in own.obstacles:
            message = f"{_GONE} First, {advice}; the renames can then be made."
            yield Proposal(at, message, None, [(node, _NOTE) for node in own.places or [at]])
        return
    fix = Fix.of(*(edit for uses in group for edit in _edits(uses)))
    first = {statement_of(node): node for node in sorted(own.places, key=position, reverse=True)}
    yield from (Proposal(node, _GONE, fix, [(node, _NOTE)]) for node in first.values())


RULE = Rule(
    "policy-api",
    __doc__,
    check,
    starts_in=lambda project: sorted(project.once(old_uses)),
    crosses_files=True,
    severity="crash",
)
