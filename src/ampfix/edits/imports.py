"""Edits to import statements."""

import ast
import re

from ampfix.analysis.syntax.nodes import end_of, module_of, start_of
from ampfix.analysis.values.references import readers
from ampfix.edits.expressions import replace, splice
from ampfix.errors import EditError
from ampfix.sources.source import Edit


def set_source(statement: ast.ImportFrom, dotted: str) -> list[Edit]:
    """Change the module in `from module import ...`."""
    code = module_of(statement).source.code
    found = re.compile(rb"from[\s\\]+([\w.]+)").match(code, start_of(statement), end_of(statement))
    if found is None or found[1].decode() != statement.module:
        raise EditError("the module's name is split")
    return [splice(statement, found.start(1), found.end(1), dotted)]


def import_instead(alias: ast.alias, name: str) -> list[Edit]:
    """Import `name` instead, under the alias that the file already uses."""
    bound = alias.asname or alias.name
    return replace(alias, name if bound == name else f"{name} as {bound}")


def rename_imported(alias: ast.alias, name: str) -> list[Edit]:
    """Import an object by its new name. Uses are renamed too, unless other files have some."""
    module, reads = module_of(alias), readers(alias)
    if alias.asname or name in module.names or any(module_of(r) is not module for r in reads):
        return import_instead(alias, name)
    return [edit for node in (alias, *reads) for edit in replace(node, name)]
