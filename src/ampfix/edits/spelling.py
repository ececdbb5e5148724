"""Writing new code in a file's own import names and quotes."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ampfix.analysis.library.names import CONVENTIONAL
from ampfix.analysis.syntax.nodes import (
    ancestors,
    end_of,
    function_of,
    module_of,
    position,
    scope_of,
    start_of,
    statement_of,
)
from ampfix.analysis.values import names
from ampfix.analysis.values.abstract import Library, Values
from ampfix.analysis.values.origins import bound, is_none, library_names
from ampfix.edits.expressions import replace, splice
from ampfix.edits.statements import insert_after, insert_before
from ampfix.sources.source import Edit

_ALIASES = {"tensorflow": "tf", "numpy": "np"}


@dataclass(frozen=True, slots=True)
class Spelling:
    text: str
    edits: tuple[Edit, ...] = ()
    """The import that the text needs, if the file lacks it."""
    imported_as: str = ""
    """The dotted name by which the file imports what the text begins with."""


def _meaning(at: ast.AST, name: str) -> Values:
    """What `name` would mean if it were written at `at`."""
    owner = scope_of(at).owner(name)
    bindings = owner.bindings.get(name)
    if not bindings:
        return names.unbound(at, name) if name in module_of(at).names else ()
    if owner.function is function_of(at):
        bindings = [binding for binding in bindings if position(binding) < position(at)]
    return tuple(v for binding in bindings for v in bound(binding, None) if not is_none(v))


def _libraries_in_scope(at: ast.AST) -> Iterator[tuple[str, Library]]:
    module = module_of(at)
    imported = (alias.asname or alias.name.partition(".")[0] for alias in module.all(ast.alias))
    for name in dict.fromkeys([*imported, *CONVENTIONAL, "backend"]):
        values = _meaning(at, name)
        libraries = [value for value in values if isinstance(value, Library)]
        if libraries and len(libraries) == len(values) and len({v.name for v in libraries}) == 1:
            yield name, libraries[0]


def available(at: ast.AST, dotted: str) -> Spelling | None:
    """The shortest way to write a canonical name at `at` with what the file already imports."""
    options = []
    for name, library in _libraries_in_scope(at):
        if dotted == library.name or dotted.startswith(f"{library.name}."):
            options.append(Spelling(name + dotted[len(library.name) :], (), library.spelled))
        elif library.name == "tensorflow" and dotted.startswith("keras."):
            options.append(Spelling(f"{name}.{dotted}", (), f"{library.spelled}.keras"))
    return min(options, key=lambda option: option.text.count("."), default=None)


def spell(at: ast.AST, dotted: str) -> Spelling:
    """A canonical name as it can be written at `at`, adding an import if there is no other way."""
    if found := available(at, dotted):
        return found
    package, _, rest = dotted.partition(".")
    name = _ALIASES.get(package, package)
    if scope_of(at).owner(name).bindings.get(name) and not _is_imported_later(at, name):
        name = fresh_name(at, name)
    line = f"import {package}" if name == package else f"import {package} as {name}"
    return Spelling(f"{name}.{rest}".rstrip("."), tuple(add_import(at, line, package)), package)


def _is_imported_later(at: ast.AST, name: str) -> bool:
    owner = scope_of(at).owner(name)
    return not owner.parent and all(isinstance(b, ast.alias) for b in owner.bindings[name])


def add_import(at: ast.AST, line: str, package: str) -> list[Edit]:
    """Put an import beside the others of its package, or after the file's first run of imports."""
    body = module_of(at).tree.body
    top = next((s for s in (at, *ancestors(at)) if s in body), body[0])
    earlier = body[: body.index(top)] if isinstance(top, ast.stmt) else []
    imports = [s for s in earlier if isinstance(s, ast.Import | ast.ImportFrom)]
    for statement in imports:
        source = getattr(statement, "module", None) or statement.names[0].name
        if source.partition(".")[0] == package and not getattr(statement, "level", 0):
            return insert_before(statement, [line])
    if imports:
        run = [s for s in imports if body.index(s) - body.index(imports[0]) == imports.index(s)]
        plain = [s for s in run if isinstance(s, ast.Import)]
        return insert_after((plain or run)[-1], [line])
    if earlier and ast.get_docstring(module_of(at).tree, clean=False) is not None:
        return insert_after(body[0], ["", line])
    return insert_before(body[0], [line, ""])


def fresh_name(at: ast.AST, wanted: str) -> str:
    """`wanted`, or the nearest name that code at `at` does not already use."""
    module = module_of(at)

    def taken(name: str) -> bool:
        return name in scope_of(at).owner(name).bindings or any(
            scope_of(read).owner(name) is module.scope for read in module.names.get(name, ())
        )

    options = (wanted, f"amp_{wanted}", *(f"{wanted}_{number}" for number in range(2, 100)))
    return next(name for name in options if not taken(name))


def quoted(at: ast.AST, content: str) -> str:
    """A string literal in the quotes that its statement, or else its file, mostly uses."""
    module = module_of(at)

    def balance(constants: list[ast.AST]) -> int:
        strings = [c for c in constants if isinstance(getattr(c, "value", None), str)]
        starts = [module.source.code[start_of(c) : start_of(c) + 3] for c in strings]
        marks = [start[:1] for start in starts if start not in (b'"""', b"'''")]
        return marks.count(b"'") - marks.count(b'"')

    if "quotes" not in module.cache:
        module.cache["quotes"] = balance(list(module.all(ast.Constant)))
    statement = statement_of(at)
    own = [] if hasattr(statement, "body") else list(ast.walk(statement))
    single = (
        balance([n for n in own if isinstance(n, ast.Constant)]) or module.cache["quotes"]
    ) > 0
    return f"'{content}'" if single else f'"{content}"'


def rename(node: ast.expr, new_names: Mapping[str, str]) -> list[Edit]:
    """Change the last name of `a.b`, of a string, or of a name imported from a library."""
    if isinstance(node, ast.Attribute):
        end = end_of(node)
        return [splice(node, end - len(node.attr.encode()), end, new_names[node.attr])]
    if isinstance(node, ast.Constant):
        return replace(node, quoted(node, new_names[str(node.value)]))
    home, _, old = library_names(node)[0].rpartition(".")
    new = spell(node, f"{home}.{new_names[old]}")
    return [*replace(node, new.text), *new.edits]
