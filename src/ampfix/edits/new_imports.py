"""Where a new import goes: with the others, and never before the program has configured it."""

import ast
import re

from ampfix.analysis.frameworks.start_up import choosing_files, loaded, makes_choice
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
    block_of,
    end_of,
    module_of,
    parent,
    statement_of,
    text,
)
from ampfix.edits.arguments import insert_item_after, insert_item_before
from ampfix.edits.statements import begins_line, insert_after, insert_before
from ampfix.sources.source import Edit

_Import = ast.Import | ast.ImportFrom
_CONFIGURED = {
    "keras": ("keras", "tensorflow.keras"),
    "tensorflow": ("tensorflow", "keras", "tf_keras"),
    "tf_keras": ("tf_keras",),
    "torch": ("torch",),
}
"""The packages that read the environment when imported, each with the imports that load it."""
_LATE_IMPORT = re.compile(rb"[ \t]*#\s*noqa(?::\s*E402)?(?=[ \t]*\n)")


def _source(statement: ast.stmt) -> str:
    """The module that an absolute import begins with."""
    match statement:
        case ast.Import(names=[first, *_]):
            return first.name
        case ast.ImportFrom(module=str() as source, level=0):
            return source
    return ""


def add_import(at: ast.AST, line: str, package: str) -> list[Edit]:
    """Put an import beside the others of its package, or else in the first run that can take it."""
    module = module_of(at)
    body = module.tree.body
    top = next((s for s in (at, *ancestors(at)) if parent(s) is module.tree), body[0])
    earlier = body[: body.index(top)] if isinstance(top, ast.stmt) else []
    for statement in earlier:
        if _source(statement).partition(".")[0] == package:
            return insert_before(statement, [line + _excuse(statement)])
    if (first := _first_safe_place(module, earlier, package)) is None:
        return add_local_import(at, line)
    if run := _first_run(earlier[first:]):
        plain = [statement for statement in run if isinstance(statement, ast.Import)]
        return insert_after((plain or run)[-1], [line + _excuse(run[-1])])
    if first:
        return _after_or_before(earlier[:first], body[first], line)
    if earlier and ast.get_docstring(module.tree, clean=False) is not None:
        return insert_after(body[0], ["", line])
    return insert_before(body[0], [line, ""])


def _excuse(neighbour: ast.stmt) -> str:
    """The `# noqa: E402` of an import that stands below other code."""
    found = _LATE_IMPORT.match(module_of(neighbour).source.code, end_of(neighbour))
    return found[0].decode() if found else ""


def _first_run(statements: list[ast.stmt]) -> list[ast.stmt]:
    run: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, _Import):
            run.append(statement)
        elif run:
            break
    return run


def _chooses(statement: ast.stmt) -> bool:
    return makes_choice(text(statement).encode())


def _first_safe_place(module: Module, earlier: list[ast.stmt], package: str) -> int | None:
    """From which of the `earlier` statements on the package may be imported; None if from none."""
    project = module.project
    choosers = project.once(choosing_files) if package in _CONFIGURED else set()
    if not (choosers := choosers and choosers & project.imports.together(module.path)):
        return 0
    for number, statement in enumerate(earlier):
        if any(f"{_source(statement)}.".startswith(f"{name}.") for name in _CONFIGURED[package]):
            return number
    users = closure([module.path], project.imports.importers) - {module.path}
    if not all(map(_chooses_first, project.modules(sorted(choosers & users)))):
        return None
    own = [statement for statement in module.tree.body if _chooses(statement)]
    pending = choosers - users - {module.path}
    for statement in (s for s in earlier if pending and isinstance(s, _Import)):
        files = [module.path for module in loaded(statement)]
        if reached := pending & closure(files, project.imports.imported):
            own.append(statement)
            pending -= reached
    may_choose_late = any(
        _is_deferred(other) for other in project.modules(sorted(choosers - users))
    )
    if pending or may_choose_late or not set(own) <= set(earlier):
        return None
    last = max((earlier.index(statement) for statement in own), default=-1)
    return last + 1


def _is_deferred(module: Module) -> bool:
    """Whether a file makes a choice in a function, at a time that its place does not show."""
    return any(_chooses(s) for s in module.tree.body if isinstance(s, Def | ast.ClassDef))


def _chooses_first(module: Module) -> bool:
    """Whether a file has made its choices by the time that it imports any of the repository."""
    body = module.tree.body
    last = max((number for number, s in enumerate(body) if _chooses(s)), default=0)
    imports = (node for s in body[:last] for node in ast.walk(s) if isinstance(node, _Import))
    return not _is_deferred(module) and not any(m for node in imports for m in loaded(node))


def add_local_import(at: ast.AST, line: str) -> list[Edit]:
    """At the head of the function or branch of `at`, but after any choice that is made there."""
    statement = statement_of(at)
    while True:
        block, above = block_of(statement), parent(statement)
        earlier = block[: block.index(statement)]
        if above is None or isinstance(above, ast.Module):
            return _after_or_before(earlier, statement, line)
        barriers = [number for number, other in enumerate(earlier, 1) if _must_stay_ahead(other)]
        first = block[max(barriers, default=0)]
        is_passed = not barriers and isinstance(above, ast.For | ast.While | ast.With)
        is_closed = isinstance(above, ast.ClassDef) or text(first).startswith("elif ")
        if begins_line(first) and not (is_passed or is_closed):
            return insert_before(first, [line])
        statement = statement_of(above)


def _after_or_before(earlier: list[ast.stmt], statement: ast.stmt, line: str) -> list[Edit]:
    """Ahead of whatever else is put between `statement` and the one before it."""
    if not earlier:
        return insert_before(statement, [line, ""])
    last = earlier[-1]
    return insert_after(last, [line + _excuse(last)] if isinstance(last, _Import) else ["", line])


def _must_stay_ahead(statement: ast.stmt) -> bool:
    """A docstring, a declaration, a choice, or a guard that leaves before the package is needed."""
    match statement:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal():
            return True
        case ast.If(body=[*_, ast.Return() | ast.Raise()]):
            return True
    return _chooses(statement)


def add_imported_name(statement: ast.ImportFrom, name: str) -> list[Edit]:
    """Take one more name from a module, in the statement that takes the others if it can."""
    if statement.names[0].name == "*":
        dotted = "." * statement.level + (statement.module or "")
        return insert_before(statement, [f"from {dotted} import {name}"])

    def order(name: str) -> tuple[bool, bool, str]:
        """isort's: constants, classes, and the rest."""
        return not name.isupper(), not name[0].isupper(), name.lower()

    later = [alias for alias in statement.names if order(alias.name) > order(name)]
    return (
        insert_item_before(later[0], name)
        if later
        else insert_item_after(statement.names[-1], name)
    )
