"""Keras' modules as values: a library that runs on several Keras lines passes them around.

`api` looks at no callers, which keeps it cheap. In such a repository it has to.
"""

import ast

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import call_of, last_name, module_of, parent, passed_to, scope_of
from ampfix.analysis.values import names
from ampfix.analysis.values.abstract import Kind, Library, Merged, Unknown, Value, Values, whole_of

_MODULES = {name: f"keras.{name}" for name in ("backend", "layers", "models", "ops")}
_INSPECTORS = ("getattr", "hasattr", "dir", "vars", "print")


def may_be_injected(read: ast.Attribute, local: Values) -> bool:
    """Whether callers could show that `read` is a member of a Keras module. `local` is what it, or
    its owner, is without them."""
    if not call_of(read) or Library in map(type, local):
        return False
    is_passed = not local or any(map(_may_be_parameter, map(whole_of, local)))
    return is_passed and module_of(read).project.invariant(_hands_out_modules)


def _may_be_parameter(value: Value) -> bool:
    if isinstance(value, Merged):
        return value.kind is Kind.OPAQUE
    return isinstance(value, Unknown) and isinstance(value.node, ast.arg)


def _hands_out_modules(project: Project) -> bool:
    paths = set(project.holding(_MODULES)).intersection(project.holding(["keras", "tf_keras"]))
    modules = project.modules(path for path in sorted(paths) if not project.is_test(path))
    return any(_is_handed_out(node) for module in modules for node in _named_modules(module))


def _named_modules(module: Module) -> list[ast.expr]:
    spellings = {word for name in _MODULES for word in module.project.spellings(name)}
    found: list[ast.expr] = [
        node
        for word in spellings
        for node in (*module.names.get(word, ()), *module.attributes.get(word, ()))
        if not isinstance(parent(node), ast.Attribute)
    ]
    return [node for node in found if names.imported_name(node) in _MODULES.values()]


def _is_handed_out(node: ast.expr) -> bool:
    if passed := passed_to(node):
        return last_name(passed[0].func) not in _INSPECTORS
    match parent(node):
        case ast.Assign(targets=[ast.Name() as alias]):
            is_global = scope_of(alias).owner(alias.id) is not scope_of(alias)
            return is_global or not all(isinstance(parent(r), ast.Attribute) for r in reads(alias))
    return True
