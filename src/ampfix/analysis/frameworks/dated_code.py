"""Names and keywords that only some versions of a framework have."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library.releases import KERAS_1_KEYWORDS, NAMES
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import ancestors, function_of, is_main_guard, parent
from ampfix.analysis.values.abstract import Library
from ampfix.analysis.values.names import imported_names
from ampfix.analysis.values.origins import api, origin


def _mentions(module: Module, name: str) -> Iterator[ast.AST]:
    yield from (at for found, at in imported_names(module) if f"{found}.".startswith(f"{name}."))
    last = name.rpartition(".")[2]
    for node in module.attributes.get(last, ()):
        root = node.value
        while isinstance(root, ast.Attribute):
            root = root.value
        is_import = isinstance(root, ast.Name) and any(
            isinstance(binding, ast.alias) for binding in module.scope.bindings.get(root.id, ())
        )
        values = origin(node) if is_import else ()
        if values and all(isinstance(v, Library) and v.spelled == name for v in values):
            yield node


def _is_unconditional(node: ast.AST) -> bool:
    guards = (a for a in ancestors(node) if isinstance(a, ast.If | ast.IfExp | ast.Try))
    return all(map(is_main_guard, guards))


def _keras_1_calls(module: Module) -> Iterator[ast.AST]:
    for keyword in module.all(ast.keyword):
        if keyword.arg in KERAS_1_KEYWORDS and (call := parent(keyword)):
            prefixes = (
                ("keras.Model",) if keyword.arg in ("input", "output") else ("keras.layers.",)
            )
            is_current = keyword.arg == "output_dim" and not api(call).endswith(("Dense", "LSTM"))
            if api(call).startswith(prefixes) and not is_current:
                yield call


def dated_code(project: Project, package: str) -> Iterator[tuple[ast.AST, str]]:
    """The code that needs certain versions of a package, each with their specifier."""
    for (owner, specifier), names in NAMES.items():
        for name in sorted(names) if owner == package else ():
            paths = set.intersection(*({*project.mentioning(word)} for word in name.split(".")))
            found = (node for m in project.modules(sorted(paths)) for node in _mentions(m, name))
            for node in filter(_is_unconditional, found):
                # A function that needs a newer version may be optional.
                if "<" in specifier or function_of(node) is None:
                    yield node, specifier
    if package == "keras":
        paths = {*project.mentioning("keras")} & {*project.holding(KERAS_1_KEYWORDS)}
        calls = (call for m in project.modules(sorted(paths)) for call in _keras_1_calls(m))
        yield from ((call, ">=1,<2.4") for call in filter(_is_unconditional, calls))
