"""Places a new import with the others, but never before the program has set its environment."""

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
"""The packages that read the environment on import, each with the imports that load it."""
_LATE_IMPORT = re.compile(rb"[ \t]*#\s*noqa(?::\s*E402)?(?=[ \t]*\n)")


def _module_name(statement: ast.stmt) -> str:
    """The module that an absolute import begins with."""
    match statement:
        case ast.Import(names=[first, *_]):
            return first.name
        case ast.ImportFrom(module=str() as source, level=0):
            return source
    return ""


def add_import(at: ast.AST, line: str, package: str) -> list[Edit]:
    """Add an import beside others of its package, or else to the first safe import block."""
    module = module_of(at)
    body = module.tree.body
    top = next((s for s in (at, *ancestors(at)) if parent(s) is module.tree), body[0])
    earlier = body[: body.index(top)] if isinstance(top, ast.stmt) else []
    for statement in earlier:
        if _module_name(statement).partition(".")[0] == package:
            return insert_before(statement, [line + _noqa_of(statement)])
    if (first := _first_safe_place(module, earlier, package)) is None:
        return add_local_import(at, line)
    if imports := _first_import_block(earlier[first:]):
        plain = [statement for statement in imports if isinstance(statement, ast.Import)]
        return insert_after((plain or imports)[-1], [line + _noqa_of(imports[-1])])
    if first:
        return _after_or_before(earlier[:first], body[first], line)
    if earlier and ast.get_docstring(module.tree, clean=False) is not None:
        return insert_after(body[0], ["", line])
    return insert_before(body[0], [line, ""])


def _noqa_of(neighbour: ast.stmt) -> str:
    """The `# noqa: E402` comment of a neighbouring import, if it has one."""
    found = _LATE_IMPORT.match(module_of(neighbour).source.code, end_of(neighbour))
    return found[0].decode() if found else ""


def _first_import_block(statements: list[ast.stmt]) -> list[ast.stmt]:
    imports: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, _Import):
            imports.append(statement)
        elif imports:
            break
    return imports


def _sets_env(statement: ast.stmt) -> bool:
    """Whether a statement sets a variable such as `KERAS_BACKEND` or `CUDA_VISIBLE_DEVICES`."""
    return makes_choice(text(statement).encode())


def _first_safe_place(module: Module, earlier: list[ast.stmt], package: str) -> int | None:
    """The index in `earlier` from which the package may be imported, or None if none is safe."""
    project = module.project
    setters = project.once(choosing_files) if package in _CONFIGURED else set()
    if not (setters := setters and setters & project.imports.together(module.path)):
        return 0
    for number, statement in enumerate(earlier):
        if any(
            f"{_module_name(statement)}.".startswith(f"{name}.") for name in _CONFIGURED[package]
        ):
            return number
    importers = closure([module.path], project.imports.importers) - {module.path}
    if not all(map(_sets_env_first, project.modules(sorted(setters & importers)))):
        return None
    own = [statement for statement in module.tree.body if _sets_env(statement)]
    pending = setters - importers - {module.path}
    for statement in (s for s in earlier if pending and isinstance(s, _Import)):
        files = [module.path for module in loaded(statement)]
        if reached := pending & closure(files, project.imports.imported):
            own.append(statement)
            pending -= reached
    may_set_late = any(
        _sets_env_late(other) for other in project.modules(sorted(setters - importers))
    )
    if pending or may_set_late or not set(own) <= set(earlier):
        return None
    last = max((earlier.index(statement) for statement in own), default=-1)
    return last + 1


def _sets_env_late(module: Module) -> bool:
    """Whether a file sets the environment inside a function, so at an unknown time."""
    return any(_sets_env(s) for s in module.tree.body if isinstance(s, Def | ast.ClassDef))


def _sets_env_first(module: Module) -> bool:
    """Whether a file sets the environment before it imports any file of the repository."""
    body = module.tree.body
    last = max((number for number, s in enumerate(body) if _sets_env(s)), default=0)
    imports = (node for s in body[:last] for node in ast.walk(s) if isinstance(node, _Import))
    return not _sets_env_late(module) and not any(m for node in imports for m in loaded(node))


def add_local_import(at: ast.AST, line: str) -> list[Edit]:
    """Import at the top of the function or branch of `at`, after any environment setting."""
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
    """Insert a line before `statement`, and before anything else that is inserted there."""
    if not earlier:
        return insert_before(statement, [line, ""])
    last = earlier[-1]
    return insert_after(last, [line + _noqa_of(last)] if isinstance(last, _Import) else ["", line])


def _must_stay_ahead(statement: ast.stmt) -> bool:
    """Whether it is a docstring, a declaration, an environment setting or an early exit."""
    match statement:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal():
            return True
        case ast.If(body=[*_, ast.Return() | ast.Raise()]):
            return True
    return _sets_env(statement)


def add_imported_name(statement: ast.ImportFrom, name: str) -> list[Edit]:
    """Add a name to a `from` import, or add a new statement beside a star import."""
    if statement.names[0].name == "*":
        dotted = "." * statement.level + (statement.module or "")
        return insert_before(statement, [f"from {dotted} import {name}"])

    def order(name: str) -> tuple[bool, bool, str]:
        """isort's order: constants, classes, and then the rest."""
        return not name.isupper(), not name[0].isupper(), name.lower()

    later = [alias for alias in statement.names if order(alias.name) > order(name)]
    return (
        insert_item_before(later[0], name)
        if later
        else insert_item_after(statement.names[-1], name)
    )
