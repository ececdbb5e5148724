"""Writes new code with a file's own import names and quotes."""

import ast
import builtins
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras.backends import keras_package
from ampfix.analysis.library.names import CONVENTIONAL
from ampfix.analysis.syntax.nodes import (
    end_of,
    function_of,
    module_of,
    parent,
    position,
    scope_of,
    start_of,
    statement_of,
)
from ampfix.analysis.values.abstract import Library
from ampfix.analysis.values.origins import bound, is_none, library_names
from ampfix.edits.expressions import replace, splice
from ampfix.edits.new_imports import add_import, add_local_import
from ampfix.edits.visibility import is_builtin, is_starred_in, meaning, overwritten_by_star
from ampfix.sources.source import Edit

_ALIASES = {"tensorflow": "tf", "numpy": "np"}


@dataclass(frozen=True, slots=True)
class Spelling:
    text: str
    edits: tuple[Edit, ...] = ()
    """The import that the text needs, if the file lacks it."""
    imported_as: str = ""
    """The dotted name by which the file imports what the text begins with."""


def _libraries_in_scope(at: ast.AST) -> Iterator[tuple[str, Library]]:
    module = module_of(at)
    imported = (alias.asname or alias.name.partition(".")[0] for alias in module.all(ast.alias))
    for name in dict.fromkeys([*imported, *CONVENTIONAL, "backend"]):
        values = meaning(at, name)
        libraries = [value for value in values if isinstance(value, Library)]
        if libraries and len(libraries) == len(values) and len({v.name for v in libraries}) == 1:
            yield name, libraries[0]


def available(at: ast.AST, dotted: str) -> Spelling | None:
    """The shortest way to write a canonical name at `at` with what the file already imports."""
    options = []
    uses_tf_keras = keras_package(module_of(at)) in ("", "tensorflow.keras")
    for name, library in _libraries_in_scope(at):
        if dotted == library.name or dotted.startswith(f"{library.name}."):
            options.append(Spelling(name + dotted[len(library.name) :], (), library.spelled))
        elif library.name == "tensorflow" and dotted.startswith("keras.") and uses_tf_keras:
            options.append(Spelling(f"{name}.{dotted}", (), f"{library.spelled}.keras"))
    return min(options, key=lambda option: option.text.count("."), default=None)


def spell(at: ast.AST, dotted: str) -> Spelling:
    """A canonical name as it can be written at `at`, adding an import if there is no other way."""
    package, _, rest = dotted.partition(".")
    if package == "builtins" and is_builtin(at, rest):
        return Spelling(rest)
    if found := available(at, dotted):
        return found
    if package == "keras":
        package, _, rest = f"{keras_package(module_of(at)) or package}.{rest}".partition(".")
    return imported(at, package, rest)


def imported(at: ast.AST, package: str, rest: str) -> Spelling:
    """A name within a package, with a new import of that package."""
    name = _ALIASES.get(package, package)
    bindings = scope_of(at).owner(name).bindings.get(name, ())
    exported = overwritten_by_star(module_of(at), name)
    if not all(_is_import_of(package, binding) for binding in (*bindings, *exported)) or (
        not bindings and is_starred_in(module_of(at), name)
    ):
        name, bindings = fresh_name(at, name), ()
    # If the file imports the package only conditionally, the new import is local too.
    is_guarded = any(
        scope_of(b).parent or parent(statement_of(b)) is not module_of(at).tree for b in bindings
    )
    if is_guarded and _is_read_in_function(at, name):
        name = fresh_name(at, name)
    line = f"import {package}" if name == package else f"import {package} as {name}"
    edits = add_local_import(at, line) if is_guarded else add_import(at, line, package)
    return Spelling(f"{name}.{rest}".rstrip("."), tuple(edits), package)


def _is_import_of(package: str, binding: ast.AST) -> bool:
    values = (value for value in bound(binding, None) if not is_none(value))
    return all(isinstance(value, Library) and value.spelled == package for value in values)


def _is_read_in_function(at: ast.AST, name: str) -> bool:
    """Whether the function reads `name` before `at`, which a local import would break."""
    function = function_of(at)
    reads = (read for read in module_of(at).names.get(name, ()) if function_of(read) is function)
    return function is not None and any(position(read) < position(at) for read in reads)


def with_builtins(at: ast.AST, code: str) -> Spelling:
    """Rewrite new code to use `builtins.name` for each built-in that is shadowed at `at`."""
    rows = [bytearray(row) for row in code.encode().split(b"\n")]
    edits: tuple[Edit, ...] = ()
    found = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
    for node in sorted(found, key=position, reverse=True):
        if hasattr(builtins, node.id):
            name = spell(at, f"builtins.{node.id}")
            rows[node.lineno - 1][node.col_offset : node.end_col_offset] = name.text.encode()
            edits = edits or name.edits
    return Spelling(b"\n".join(rows).decode(), edits)


def fresh_name(at: ast.AST, wanted: str) -> str:
    """`wanted`, or the nearest name that code at `at` does not already use."""
    module = module_of(at)

    def taken(name: str) -> bool:
        if name in scope_of(at).owner(name).bindings:
            return True
        reads = module.names.get(name, ())
        is_shared = is_starred_in(module, name) or any(overwritten_by_star(module, name))
        return is_shared or any(scope_of(read).owner(name) is module.scope for read in reads)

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
    package, _, old = library_names(node)[0].rpartition(".")
    new = spell(node, f"{package}.{new_names[old]}")
    return [*replace(node, new.text), *new.edits]
